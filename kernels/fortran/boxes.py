"""Print a stage's work on a box of whole rows: its tiles, and the halos that mirror those rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from weatherproof.kernels.fortran.boundaries import layer_indices, print_layer, print_pin
from weatherproof.kernels.fortran.nest import show, tile_arguments
from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text, cell_counts
from weatherproof.kernels.fortran.tile import TilePrinter
from weatherproof.kernels.lowering.plan import Action, Fill, Nest
from weatherproof.kernels.lowering.terms import Store, axes_of, pins, points_of
from weatherproof.schemas.graph import AXES, SCALAR


def ends(axes: Iterable[str]) -> list[str]:
    return [f"{end}_{axis}" for axis in axes for end in ("first", "last")]


class BoxPrinter:
    def __init__(self, text: Text, shapes: Shapes, routines: Mapping[Action, str]) -> None:
        self.text, self.shapes, self.routines = text, shapes, routines
        plan = shapes.plan
        self.axes = axes_of(plan.program.topology)
        self.box = ends(AXES[axis] for axis in self.axes[1:])
        self.filled = {s for one in plan.actions if isinstance(one, Fill) for s in one.stores}
        handed_on = [] if plan.several and plan.several.one_step else plan.ports.results
        self.becomes = dict(zip(handed_on, plan.ports.arguments, strict=False))
        self.stages: dict[Nest, str] = {}
        self.mended: list[Store] = []

    def _mender(self, store: Store, axis: int | None = None) -> str:
        along = "" if axis is None else f"_{AXES[axis]}"
        return self.shapes.names.of((store, "mend", axis), f"mend_{self.shapes.name(store)}{along}")

    def _box_of(self, place: str) -> str:
        """The face on a far wall goes with the last cell."""
        box = list(self.box)
        for number, axis in enumerate(self.axes[1:]):
            if points_of(place, self.shapes.plan.program.topology)[axis] == "f":
                last = box[2 * number + 1]
                box[2 * number + 1] = f"{last} + merge(1, 0, {last} == at(1)%n{AXES[axis]})"
        return ", ".join(box)

    def call(self, nest: Nest, late: Sequence[Store]) -> None:
        """From a routine that has the box, ``at`` for each step, and ``now`` for this one."""
        name = self.stages[nest] = self.shapes.names.of((nest, "box"), f"{self.routines[nest]}_box")
        self.text.line(f"call {name}(at(now), {self._box_of(nest.over)})")
        for store in nest.made():
            self._call_mender(store, "", "now")
        self.hand_on([s for s in nest.made() if s in self.becomes and s not in late])

    def hand_on(self, results: Sequence[Store]) -> None:
        """The next step applies the state's boundaries, with its own values at the walls."""
        for result in results:
            self._call_mender(self.becomes[result], "if (now < size(at)) ", "now + 1")

    def _call_mender(self, store: Store, lead: str, step: str) -> None:
        if store in self.filled:
            self.mended.append(store)
            args = f"at({step}), {self._box_of(store.place)}"
            self.text.line(f"{lead}call {self._mender(store)}({args})")

    def print(self, tiles: Mapping[Nest, TilePrinter]) -> None:
        """The routines that have been called."""
        for nest, name in self.stages.items():
            self._tiles(tiles[nest], name)
        for store in self.mended:
            self._mend(store)

    @contextmanager
    def _routine(self, name: str, counters: Sequence[str], totals: int = 0) -> Iterator[None]:
        text = self.text
        with text.subroutine(name, f"self, {', '.join(self.box)}", threaded=True):
            text.line("type(kernel_t), intent(inout) :: self")
            text.declare("integer, intent(in)", self.box)
            text.declare("integer", counters)
            text.declare("real(dp)", [f"partial({totals})"] * bool(totals))
            text.blank()
            yield

    def _tiles(self, tile: TilePrinter, name: str) -> None:
        text, shapes, nest, (inner, *cut) = self.text, self.shapes, tile.nest, self.axes
        starts = {inner: "0"} | {axis: f"first_{AXES[axis]} - 1" for axis in cut}
        lasts = {inner: f"self%{shapes.count(nest.over, inner)}"}
        lasts |= {axis: f"last_{AXES[axis]}" for axis in cut}
        arrays = [shapes.name(s) for s in (*tile.read, *tile.written) if s.place != SCALAR]
        text.comment(f"Compute {', '.join(map(shapes.name, nest.made()))} in a box.")
        args = [*tile_arguments(tile, tile.origins, lasts), *["partial"] * bool(tile.totals)]
        with self._routine(name, [*tile.origins.values()], len(tile.totals)), ExitStack() as loops:
            loops.enter_context(text.aliases(arrays))
            for axis, origin in reversed(tile.origins.items()):
                loop = f"do {origin} = {starts[axis]}, {lasts[axis]} - 1, {nest.tile[axis]}"
                loops.enter_context(text.block(loop, "end do"))
            text.line(f"call {tile.name}({', '.join(args)})")
            for number, guard in enumerate(map(shapes.section, tile.totals), 1):
                text.line("!$omp atomic update", f"{guard} = max({guard}, partial({number}))")
            if nest.shown:
                box = [
                    (f"{origin} + 1", f"min({origin} + {nest.tile[axis]}, {lasts[axis]})")
                    for axis, origin in tile.origins.items()
                ]
                text.line(show(box))

    def _mend(self, store: Store) -> None:
        """Axis by axis, as a fill goes. Rows made past one wall are mended along the next."""
        name, (*inner, outer) = self.shapes.name(store), self.axes
        groups = [inner, [outer]] if len(inner) > 1 else [self.axes]
        routines = [self._mender(store), self._mender(store, outer)][: len(groups)]
        self.text.comment(f"Apply the boundaries of {name}, wherever they draw on a box of it.")
        for axes, routine, onward in zip(groups, routines, [*routines[1:], None], strict=True):
            layered = any(self.shapes.plan.halo[axis] for axis in axes)
            with self._routine(routine, ["layer"] * layered), self.text.aliases(cell_counts(axes)):
                for axis in axes:
                    self._sides(store, axis, onward)
                if onward:
                    self.text.line(f"call {onward}(self, {', '.join(self.box)})")

    def _sides(self, store: Store, axis: int, onward: str | None) -> None:
        text, shapes, whole = self.text, self.shapes, axis == self.axes[0]
        within = {a: f"first_{AXES[a]}:last_{AXES[a]}" for a in self.axes[1:]}

        def if_in_box(index: str) -> ExitStack:
            scope = ExitStack()
            if not whole:
                inside = f"first_{AXES[axis]} <= {index} .and. {index} <= last_{AXES[axis]}"
                scope.enter_context(text.block(f"if ({inside}) then", "end if"))
            return scope

        for wall in store.walls_on(axis):
            if pins(store.place, [wall]):
                with if_in_box(shapes.count(store.place, axis) if wall.high else "1"):
                    print_pin(text, shapes, store, wall, within)
        if not shapes.plan.halo[axis]:
            return
        with text.block(f"do layer = 1, halo_{AXES[axis]}", "end do"):
            for wall in store.walls_on(axis):
                ghost, image = layer_indices(shapes, store, wall)
                with if_in_box(image):
                    print_layer(text, shapes, store, wall, within)
                    if onward and not whole:
                        text.line(
                            f"call {onward}(self, {ghost}, {ghost}, {', '.join(self.box[2:])})"
                        )
