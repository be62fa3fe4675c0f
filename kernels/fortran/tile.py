"""Print the routine that computes one tile of a nest, pass by pass."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from weatherproof.kernels.fortran.expression import expression
from weatherproof.kernels.fortran.maths import print_row_calls
from weatherproof.kernels.fortran.rings import Rings, first_front
from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Names, Text
from weatherproof.kernels.lowering.plan import (
    AtStart,
    Buffer,
    Local,
    Nest,
    Pass,
    Read,
    Statement,
)
from weatherproof.kernels.lowering.terms import Store, axes_of
from weatherproof.kernels.printing import INDEX, offset

_EMPTY = {"sum": "0.0_dp", "min": "huge(1.0_dp)", "max": "-huge(1.0_dp)"}


class TilePrinter:
    def __init__(self, text: Text, shapes: Shapes, nest: Nest, name: str) -> None:
        self.text, self.shapes, self.nest, self.name = text, shapes, nest, name
        self.names = Names(shapes.names)
        statements = nest.statements()
        self.totals = {
            s.target: s.reduction for s in statements if s.reduction and isinstance(s.target, Store)
        }
        self.written = [store for store in nest.made() if store not in self.totals]
        self.read = [store for store in dict.fromkeys(nest.read()) if store not in self.written]
        self.origins = {axis: f"{INDEX[axis]}0" for axis, size in nest.tile.items() if size}
        self.inner = next(iter(nest.tile), 0)
        self.looped = [axis for axis in nest.tile if axis != nest.rolling]
        self.rings = Rings(nest, self.names, shapes.line)
        self.loop_of = {one: fused for fused in nest.fused for one in fused.passes}
        wishes: dict[Pass, str] = {}
        for number, one in enumerate(nest.passes if len(nest.passes) > 1 else [], 1):
            fused = self.loop_of.get(one)
            wider = fused and one.span[self.inner] != fused.loop.span[self.inner]
            if wider or not self._is_all_rim(one):
                wishes[one] = f"pass{number}"
            if fused and one is fused.passes[-1]:
                wishes[fused.loop] = f"passes{number + 1 - len(fused.passes)}_to_{number}"
        self.routines = {one: self.names.of(one, wish) for one, wish in wishes.items()}

    def _is_all_rim(self, one: Pass) -> bool:
        """Whether a shared loop does all of its rows, but for their ends."""
        fused, rolling = self.loop_of.get(one), self.nest.rolling or 0
        return fused is not None and first_front(one, rolling) == first_front(fused.loop, rolling)

    def print(self) -> None:
        text, nest, shapes = self.text, self.nest, self.shapes
        extents = [f"n{INDEX[axis]}" for axis in self.origins]
        sizes = [*shapes.sizes(nest.tile), *self.origins.values(), *extents]
        args = [*sizes, *map(shapes.name, (*self.read, *self.written))]
        args += ["partial"] * bool(self.totals)
        end = f"end subroutine {self.name}"
        head = f"recursive subroutine {self.name}({', '.join(args)})"
        with text.block(head, None if self.routines else end):
            text.declare("integer, intent(in)", sizes)
            self._declare()
            text.blank()
            self._body()
        if self.routines:
            text.blank()
            with text.block("contains", end):
                for one in self.routines:
                    text.blank()
                    self._routine(one)

    def _declare(self) -> None:
        text, nest, shapes = self.text, self.nest, self.shapes
        for intent, stores in (("in", self.read), ("inout", self.written)):
            alike: dict[str, list[str]] = {}
            for store in stores:
                bounds = shapes.bounds(store.place, self.origins)
                alike.setdefault(bounds and f", dimension{bounds}", []).append(shapes.name(store))
            for dimension, names in alike.items():
                text.declare(f"real(dp){dimension}, intent({intent})", names)
        if self.totals:
            text.line(f"real(dp), intent(out) :: partial({len(self.totals)})")
        self.rings.declare(text)
        lanes = f"({nest.tile.get(self.inner)})"  # a tile's part goes by the name of the whole
        text.declare(
            "real(dp)",
            (self.shapes.name(s) + lanes * (way == "sum") for s, way in self.totals.items()),
        )
        self._declare_locals(nest.invariants, self.names)
        own = [axis for axis in nest.tile if not (self.routines and axis in self.looped)]
        whole = [f"n{INDEX[axis]}" for axis in nest.tile if axis not in self.origins]
        counters = [*whole, *(INDEX[axis] for axis in own)]
        text.declare("integer", [*counters, *["front"] * (nest.rolling is not None)])

    def _declare_locals(self, statements: Sequence[Statement], names: Names) -> None:
        targets = [s.target for s in statements if isinstance(s.target, Local)]
        for kind, logical in (("real(dp)", False), ("logical", True)):
            self.text.declare(kind, (names.of(t, t.name) for t in targets if t.logical == logical))

    def _body(self) -> None:
        text, nest = self.text, self.nest
        for axis in (axis for axis in nest.tile if axis not in self.origins):
            text.line(f"n{INDEX[axis]} = {self.shapes.count(nest.over, axis)}")
        self.rings.place(text)
        self._statements(Pass((), nest.invariants), self.names)
        lanes = {"sum": f"(1:n{INDEX[self.inner]})"}
        totals = [(self.shapes.name(s) + lanes.get(way, ""), way) for s, way in self.totals.items()]
        text.line(*(f"{total} = {_EMPTY[way]}" for total, way in totals))
        if nest.rolling is not None:
            self._roll(nest.rolling)
        elif self.routines:
            for one in nest.passes:
                self._call(one)
        else:
            self._loops(nest.passes[0])
        for number, (total, way) in enumerate(totals, 1):
            text.line(f"partial({number}) = {f'sum({total})' if way == 'sum' else total}")

    def _roll(self, axis: int) -> None:
        text = self.text
        starts = [first_front(one, axis) for one in self.routines]
        reached = min(starts)
        text.comment("Earlier passes run a few rows ahead, and keep those rows in rings.")
        if self.nest.fused:
            text.comment("Once the rings are full, shared loops do all but the ends of each row.")
        with text.block(f"do front = {reached}, n{INDEX[axis]}", "end do"):
            for number, one in enumerate(self.routines):
                if min(starts[number:]) > reached:
                    reached = min(starts[number:])
                    text.line(f"if (front < {reached}) cycle")
                with ExitStack() as later:
                    if starts[number] > reached:
                        later.enter_context(
                            text.block(f"if (front >= {starts[number]}) then", "end if")
                        )
                    text.line(f"{INDEX[axis]} = {offset('front', one.span[axis][1])}")
                    self._call(one)

    def _call(self, one: Pass) -> None:
        """The rim goes apart, so that the long loop starts on a cache line."""
        (low, high), count = one.span[self.inner], f"n{INDEX[self.inner]}"
        last = offset(count, high)
        rows = "".join(f", {actual}" for *_, actual in self.rings.rows(one))

        def call(first: object, last: object, when: str = "") -> None:
            self.text.line(f"{when}call {self.routines[one]}({first}, {last}{rows})")

        if fused := self.loop_of.get(one):
            start = first_front(fused.loop, self.nest.rolling or 0)
            shared = fused.loop.span[self.inner]
            if low < shared[0]:
                call(1 + low, shared[0])
            if not self._is_all_rim(one):
                call(1 + shared[0], offset(count, shared[1]), f"if (front < {start}) ")
            if high > shared[1]:
                call(offset(count, shared[1] + 1), last)
        else:
            if low < 0:
                call(1 + low, "0" if high >= -1 else f"min(0, {last})")
            call(max(1, 1 + low), last)

    def _routine(self, one: Pass) -> None:
        text, name, rows = self.text, self.routines[one], self.rings.rows(one)
        made = [s.target for s in one.statements]
        verb, kind = (
            ("Give", Store) if any(isinstance(t, Store) for t in made) else ("Keep", Buffer)
        )
        listed = ", ".join(dict.fromkeys(t.name for t in made if isinstance(t, kind)))
        first = "Do as these passes do, each on its own row. " * (one not in self.nest.passes)
        text.comment(f"{first}{verb} {listed}.")
        args = ", ".join(["first_i", "last_i", *(row for row, *_ in rows)])
        with text.block(f"recursive subroutine {name}({args})", f"end subroutine {name}"):
            text.line("integer, value, intent(in) :: first_i, last_i")
            for declared in dict.fromkeys(its for _, its, _ in rows):
                text.declare(declared, (row for row, its, _ in rows if its == declared))
            text.declare("integer", (INDEX[axis] for axis in self.looped))
            text.blank()
            if one.switch is None:
                self._loops(one)
                return
            switch = expression(one.switch, partial(self._leaf, one, self.names))
            with text.block(f"if ({switch}) then", None):
                self._arm(one, holds=True)
            with text.block("else", "end if"):
                self._arm(one, holds=False)

    def _arm(self, one: Pass, *, holds: bool) -> None:
        arm, rolling = one.given(holds=holds), self.nest.rolling
        fields = [r for r in arm.reads() if isinstance(r.source, Buffer) or axes_of(r.source.place)]
        if rolling is not None and not fields:
            depth = max(s.target.depth for s in arm.statements if isinstance(s.target, Buffer))
            full = f"if ({INDEX[rolling]} > {one.span[rolling][0] + depth}) return"
            self.text.annotated(full, "every row of the ring holds this already")
        self._loops(arm)

    def _loops(self, one: Pass) -> None:
        text, recurrence, names = self.text, self.nest.recurrence, Names(self.names)
        with ExitStack() as loops:
            for axis in reversed(self.looped):
                ends = [str(1 + one.span[axis][0]), offset(f"n{INDEX[axis]}", one.span[axis][1])]
                if recurrence and axis == recurrence.axis:
                    ends = ends if recurrence.upward else [*reversed(ends), "-1"]
                elif axis == self.inner and one.by_rows:
                    print_row_calls(text, one, INDEX[axis], partial(self._leaf, one, names))
                    return
                elif axis == self.inner:
                    ends = ["first_i", "last_i"] if self.routines else ends
                    text.line(*["!$omp simd" + self._clauses(one)] * (not self._is_all_rim(one)))
                loops.enter_context(text.block(f"do {INDEX[axis]} = {', '.join(ends)}", "end do"))
            if any(isinstance(statement.target, Local) for statement in one.statements):
                loops.enter_context(text.block("block", "end block"))
                self._declare_locals(one.statements, names)
            self._statements(one, names)

    def _clauses(self, one: Pass) -> str:
        """An extreme is the same in any order. A sum is not, so it has a lane for each column."""
        made = {statement.target for statement in one.statements}
        totals = [(store, way) for store, way in self.totals.items() if store in made]
        return "".join(
            f" reduction({way}: {self.shapes.name(s)})" for s, way in totals if way != "sum"
        )

    def _statements(self, one: Pass, names: Names) -> None:
        leaf = partial(self._leaf, one, names)
        for statement in one.statements:
            target, value = statement.target, expression(statement.value, leaf)
            if not (isinstance(target, Store) and statement.reduction):
                left = leaf(target if isinstance(target, Local) else Read(target, statement.at))
            elif statement.reduction == "sum":
                left = f"{self.shapes.name(target)}({INDEX[self.inner]})"
                value = f"{left} + ({value})"
            else:
                left = self.shapes.name(target)
                value = f"{statement.reduction}({left}, {value})"
            self.text.line(f"{left} = {value}")

    def _leaf(self, one: Pass, names: Names, leaf: Local | Read | AtStart) -> str:
        if isinstance(leaf, Local):
            return names.of(leaf, leaf.name)
        if isinstance(leaf, AtStart):
            start = leaf.recurrence
            level = 1 if start.upward else self.shapes.count(start.place, start.axis)
            origin = f"{self.origins[start.axis]} + " if start.axis in self.origins else ""
            return f"{origin}{INDEX[start.axis]} == {level}"
        if isinstance(leaf.source, Store):
            name, axes = self.shapes.name(leaf.source), axes_of(leaf.source.place)
        else:
            name, axes = self.rings.member(one, leaf), self.looped
        indices = [offset(INDEX[axis], leaf.offset[axis]).replace(" ", "") for axis in axes]
        return f"{name}({','.join(indices)})" if indices else name
