"""Print the routines by which the harness and the monitors reach a kernel's arrays with no copy."""

from collections.abc import Iterable, Sequence

from weatherproof.kernels.fortran.nest import TOTAL, tile_arguments
from weatherproof.kernels.fortran.shapes import LINE_BYTES, Shapes
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.fortran.tile import TilePrinter
from weatherproof.kernels.lowering.plan import Nest, Plan
from weatherproof.kernels.lowering.terms import Store, axes_of

NAMES = (
    "view", "view_t", "views", "state_views", "constant_views", "watch", "watcher", "show",
    "shown", "shown_i", "shown_step", "borrow", "point_at", "take_block", "total_blocks",
    "block_number", "block_clock", "block_owner", "lbound", "ubound", "size_blocks",
    *(f"{verb}_{rank}d" for verb in ("locate", "point") for rank in range(4)),
)  # fmt: skip
"""What these routines need for themselves."""
_HANDLE = "type(c_ptr), value, intent(in) :: handle"
_SELF = "type(kernel_t), pointer :: self"
_VIEWS = "type(view_t), intent(in) :: views(:)"
_BOX = "integer, intent(in) :: first(3), last(3)"


def routines_of(plan: Plan) -> list[str]:
    """Those that a module has beyond the five. They are for Fortran alone."""
    if plan.borrowed is not None:
        blocks = ["size_blocks", "take_block", "total_blocks"]
        return ["view", "borrow", *blocks * bool(plan.blocked)]
    return ["view", *["watch"] * plan.shows] * bool(plan.program.stepping)


def _three(values: Iterable[object]) -> str:
    return f"[{', '.join(map(str, [*values, 1, 1, 1][:3]))}]"


def _pointer(rank: int, intent: str) -> str:
    return f"real(dp), pointer, contiguous, intent({intent}) :: field({', '.join(':' * rank)})"


class SharingPrinter:
    def __init__(self, text: Text, shapes: Shapes) -> None:
        self.text, self.shapes, self.plan = text, shapes, shapes.plan
        self.routines = routines_of(shapes.plan)

    def print_types(self) -> None:
        text = self.text
        if self.routines:
            text.comment("Where an array lies: its bounds, and the last point inside its walls.")
            with text.block("type, bind(c) :: view_t", "end type view_t"):
                text.line("type(c_ptr) :: address")
                text.line("integer(c_int) :: value_bytes, low(3), high(3), points(3)")
            text.blank()
        if self.plan.shows:
            with (
                text.block("abstract interface", "end interface"),
                text.block(
                    "subroutine shown_i(watcher, views, first, last)", "end subroutine shown_i"
                ),
            ):
                text.line("import :: c_ptr, view_t", "implicit none (type, external)")
                text.line("type(c_ptr), intent(in) :: watcher", _VIEWS, _BOX)
            text.blank()

    def print_components(self) -> None:
        if self.plan.shows:
            self.text.line(
                "procedure(shown_i), pointer, nopass :: shown => null()",
                "type(c_ptr) :: watcher = c_null_ptr",
                "integer(c_int64_t) :: shown_step = 0",
            )

    def print_routines(self) -> None:
        if self.routines:
            self._view()
        if self.plan.shows:
            self._show()
        if self.plan.borrowed is not None:
            self._borrow(self.plan.borrowed)
        if self.plan.blocked:
            self._blocks(self.plan.blocked)
        for rank in range(4):
            for name, printer in (f"locate_{rank}d", self._locate), (f"point_{rank}d", self._point):
                if self.text.calls(name):
                    printer(name, rank)

    def _fill(self, views: str, stores: Sequence[Store]) -> None:
        shapes = self.shapes
        for number, store in enumerate(stores, 1):
            if store in (self.plan.borrowed or ()):
                continue
            axes = axes_of(store.place)
            points = (f"self%{shapes.count(store.place, axis)}" for axis in axes)
            args = ", ".join([f"self%{shapes.name(store)}", *points, f"{views}({number})"])
            self.text.line(f"call locate_{len(axes)}d({args})")

    def _locate(self, name: str, rank: int) -> None:
        text, points = self.text, ["ni", "nj", "nk"][:rank]
        with text.subroutine(name, ", ".join(["field", *points, "place"]), threaded=True):
            text.line(_pointer(rank, "in") if rank else "real(dp), target, intent(in) :: field")
            text.declare("integer, value, intent(in)", points)
            text.line("type(view_t), intent(out) :: place")
            text.blank()
            lows, highs = ([f"{end}bound(field, {n + 1})" for n in range(rank)] for end in "lu")
            ends, size = (
                ", ".join(map(_three, (lows, highs, points))),
                LINE_BYTES // self.shapes.line,
            )
            text.line(f"place = view_t(c_loc(field), {size}, {ends})")

    def _point(self, name: str, rank: int) -> None:
        text = self.text
        with text.subroutine(name, "field, place", threaded=True):
            text.line(_pointer(rank, "out"), "type(view_t), intent(in) :: place")
            text.line("real(dp), pointer, contiguous :: values(:)")
            text.blank()
            length = "product(int(place%high - place%low + 1, c_int64_t))"
            bounds = ", ".join(f"place%low({n + 1}):place%high({n + 1})" for n in range(rank))
            text.line(f"call c_f_pointer(place%address, values, [{length}])")
            text.line(f"field({bounds}) => values")

    def _view(self) -> None:
        text, ports = self.text, self.plan.ports
        text.comment("The state moves at each step. The constants stay where they are.")
        with text.subroutine("view", "handle, state_views, constant_views"):
            both = "state_views(:), constant_views(:)"
            text.line(_HANDLE, f"type(view_t), allocatable, intent(out) :: {both}", _SELF)
            text.blank()
            text.line("call c_f_pointer(handle, self)")
            counts = f"state_views({len(ports.arguments)}), constant_views({len(ports.constants)})"
            text.line(f"allocate({counts})")
            if self.plan.borrowed:
                text.comment("Nothing of a borrowed field is ours.")
                text.line("state_views(:) = view_t(c_null_ptr, 0, 0, 0, 0)")
            self._fill("state_views", ports.arguments)
            self._fill("constant_views", ports.constants)

    def _show(self) -> None:
        text, results = self.text, self.plan.ports.results[: len(self.plan.ports.arguments)]
        text.comment("In that step, any thread may call `shown` with a box of the new state.")
        with text.subroutine("watch", "handle, shown_step, shown, watcher"):
            text.line(_HANDLE, "integer(c_int64_t), intent(in) :: shown_step")
            text.line("procedure(shown_i) :: shown", "type(c_ptr), intent(in) :: watcher", _SELF)
            text.blank()
            text.line("call c_f_pointer(handle, self)", "self%shown_step = shown_step")
            text.line("self%shown => shown", "self%watcher = watcher")
        text.comment("A box of the state after this step is finished. It may reach past the grid.")
        with text.subroutine("show", "self, first, last", threaded=True):
            text.line("type(kernel_t), intent(in), target :: self", _BOX)
            text.line(f"type(view_t) :: views({len(results)})")
            text.blank()
            text.line("if (int(self%n, c_int64_t) + 1 /= self%shown_step) return")
            self._fill("views", results)
            text.line("call self%shown(self%watcher, views, first, last)")

    def _borrow(self, borrowed: Sequence[Store]) -> None:
        text, state = self.text, self.plan.ports.arguments
        listed = ", ".join(map(self.shapes.name, borrowed)) or "no field"
        text.comment(f"From now on, read {listed} in the kernel's own arrays.")
        with text.subroutine("borrow", "handle, views"):
            text.line(_HANDLE, _VIEWS, _SELF)
            text.blank()
            text.line("call c_f_pointer(handle, self)", "call point_at(self, views)")
        with text.subroutine("point_at", "self, views", threaded=True):
            text.line("type(kernel_t), intent(inout) :: self", _VIEWS)
            text.blank()
            for store in borrowed:
                args = f"self%{self.shapes.name(store)}, views({state.index(store) + 1})"
                text.line(f"call point_{len(axes_of(store.place))}d({args})")

    def _blocks(self, nest: Nest) -> None:
        text, shapes = self.text, self.shapes
        tile = TilePrinter(text, shapes, nest, shapes.names.of((nest, "tile"), "take_block_tile"))
        totals, ends = tile.totals, {a: f"self%{shapes.count(nest.over, a)}" for a in nest.tile}
        with text.subroutine("size_blocks", "handle, points, sizes, totals"):
            text.line(_HANDLE, "integer, intent(out) :: points(3), sizes(3), totals", _SELF)
            text.blank()
            text.line("call c_f_pointer(handle, self)")
            text.line(f"points = {_three(ends.values())}", f"sizes = {_three(nest.tile.values())}")
            text.line(f"totals = {len(totals)}")
        text.comment(f"One block's part of {', '.join(map(shapes.name, totals))}.")
        args = "handle, views, block_clock, block_number, partial"
        with text.subroutine("take_block", args, threaded=True):
            text.line(_HANDLE, _VIEWS, "real(dp), intent(in) :: block_clock(3)")
            text.line("integer, intent(in) :: block_number(3)")
            text.line("real(dp), intent(out), contiguous :: partial(:)")
            text.line("type(kernel_t), pointer :: block_owner", "type(kernel_t) :: self")
            text.blank()
            text.line("call c_f_pointer(handle, block_owner)", "self = block_owner")
            text.line("call point_at(self, views)")
            for number, store in enumerate(self.plan.ports.clock, 1):
                text.line(f"{shapes.section(store)} = block_clock({number})")
            sizes = enumerate(nest.tile.items(), 1)
            origins = {axis: f"{size} * block_number({n})" for n, (axis, size) in sizes}
            call = f"call {tile.name}({', '.join(tile_arguments(tile, origins, ends))}, partial)"
            with text.aliases(shapes.name(store) for store in tile.read if axes_of(store.place)):
                text.line(call)
        tile.print()
        text.blank()
        with text.subroutine("total_blocks", "handle, partials"):
            text.line(_HANDLE, "real(dp), intent(in) :: partials(:, :, :, :)", _SELF)
            text.blank()
            text.line("call c_f_pointer(handle, self)")
            for number, (store, reduction) in enumerate(totals.items(), 1):
                text.line(
                    f"{shapes.section(store)} = {TOTAL[reduction]}(partials({number}, :, :, :))"
                )
