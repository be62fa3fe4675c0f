"""Print the routines that take several steps in one sweep: its clock, its shape and its order."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from weatherproof.kernels.fortran.boxes import BoxPrinter, ends
from weatherproof.kernels.fortran.clock import ClockPrinter
from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.fortran.tile import TilePrinter
from weatherproof.kernels.lowering.plan import Action, Fill, Nest
from weatherproof.kernels.lowering.several import NEAR
from weatherproof.schemas.graph import AXES, SCALAR

NAMES = (
    "take_sweeps", "sweep_step", "shape_sweeps", "sweep_grid", "cut_piece", "sweep_piece",
    "piece_t", "most_steps", "stages_a_step", "slab", "reach_y", "reach_z",
    *(f"{end}_{axis}" for end in ("first", "last") for axis in "yz"),
)  # fmt: skip
"""What no field may be called."""
_SELF = "type(kernel_t), intent(inout) :: self"
_AT = "type(kernel_t), intent(inout) :: at(:)"
# For an array of fixed size, gfortran copies a default value whose pointers have no bounds, and
# version 16 warns of that. With no memory for these copies, steps are taken the plain way.
_COPIES = "type(kernel_t), allocatable :: at(:)"
_MAKE_COPIES = "allocate(at(depth), source=self, stat=status)"


class SeveralPrinter:
    def __init__(self, text: Text, shapes: Shapes, routines: Mapping[Action, str]) -> None:
        assert shapes.plan.several is not None
        self.text, self.shapes, self.routines = text, shapes, routines
        self.plan, self.several = shapes.plan, shapes.plan.several
        self.cut = [AXES[axis] for axis in self.several.reach]
        self.pieces = ", ".join(f"pieces_{axis}" for axis in self.cut)

    def declare(self) -> None:
        text, several = self.text, self.several
        who = "The loop nests of a step" if several.one_step else "The loop nests of several steps"
        text.comment(
            f"{who} share a sweep through memory. Each is a stage, which trails the one before "
            "by its reach, and works on a slab at a time."
        )
        sizes = {"most_steps": several.at_most, "stages_a_step": several.stages}
        sizes |= {f"reach_{AXES[axis]}": reach for axis, reach in several.reach.items()}
        sizes["slab"] = several.slab
        text.declare("integer, parameter", (f"{name} = {size}" for name, size in sizes.items()))
        text.blank()
        text.comment("A stretch of an axis. At each stage, both ends move inwards by the slope.")
        with text.block("type :: piece_t", "end type piece_t"):
            text.line("integer :: first = 1, last = 0, slope = 0")
        text.blank()

    def print(self, tiles: Mapping[Nest, TilePrinter]) -> None:
        boxes = BoxPrinter(self.text, self.shapes, self.routines)
        if self.several.one_step:
            self._take_one()
        else:
            self._take()
        self._shape()
        self._grid()
        self._cut()
        self._piece(boxes)
        boxes.print(tiles)

    def _scalars(self) -> None:
        for action in self.plan.actions:
            if isinstance(action, Nest) and action.over == SCALAR:
                self.text.line(f"call {self.routines[action]}(self)")

    def _fill_inputs(self) -> None:
        inputs = {*self.plan.ports.arguments, *self.plan.ports.constants}
        for action in self.plan.actions:
            if isinstance(action, Fill) and inputs.intersection(action.stores):
                self.text.line(f"call {self.routines[action]}(at(1))")

    def _take_one(self) -> None:
        text, shapes = self.text, self.shapes
        made = (store for nest in self.several.nests for store in nest.made())
        guards = [shapes.name(store) for store in made if store.place == SCALAR]
        text.comment("Do the work of a step in one sweep, if that suits the grid.")
        with text.subroutine("sweep_step", "self, swept", threaded=True):
            text.line(_SELF, "logical, intent(out) :: swept")
            text.annotated(_COPIES, "no array is copied")
            text.line(f"integer :: depth, status, {self.pieces}")
            text.blank()
            text.line(f"call shape_sweeps(self, depth, {self.pieces})")
            text.line("swept = depth > 0", "if (.not. swept) return")
            text.line(_MAKE_COPIES, "swept = status == 0", "if (.not. swept) return")
            self._scalars()
            text.line(*(f"self%{guard} = 0.0_dp" for guard in guards), "at(1) = self")
            self._fill_inputs()
            text.line(f"call sweep_grid(at, {self.pieces})")
            text.line(*(f"self%{guard} = at(1)%{guard}" for guard in guards))

    def _take(self) -> None:
        text, shapes, plan = self.text, self.shapes, self.plan
        clock = ClockPrinter(text, shapes)
        text.comment(
            "Take as many of the steps as can share sweeps. No scalar depends on a field, so those "
            "of each step are found first, and a step that a guard would refuse is left."
        )
        with text.subroutine("take_sweeps", "self, left, done, time, dt, until", threaded=True):
            clock.use()
            text.line(_SELF, "integer(c_int64_t), intent(inout) :: left")
            clock.declare()
            text.annotated(_COPIES, "as each step sees it; no array is copied")
            text.line(f"integer :: depth, wanted, steps, status, {self.pieces}")
            text.blank()
            text.line(f"call shape_sweeps(self, depth, {self.pieces})")
            text.line("if (depth < 2 .or. left < 2) return")
            text.line(_MAKE_COPIES, "if (status /= 0) return")
            with text.block("do while (left > 1)", "end do"):
                text.line("wanted = int((left - 1) / ((left - 1) / depth + 1) + 1)", "steps = 0")
                with text.block("do while (steps < wanted)", "end do"):
                    clock.start()
                    self._scalars()
                    for _, broken in plan.ports.guards:
                        text.line(f"if ({shapes.section(broken)} > 0.0_dp) exit")
                    text.line("steps = steps + 1", "at(steps) = self")
                    clock.finish()
                text.line("if (steps == 0) exit")
                self._fill_inputs()
                text.line(f"call sweep_grid(at(1:steps), {self.pieces})", "left = left - steps")

    def _shape(self) -> None:
        text, several = self.text, self.several
        *middle, outer = self.cut
        fewest = 1 if several.one_step else 2
        fitting = " with the rows in use kept in cache" * several.must_fit
        text.comment(
            f"How many steps a sweep can take{fitting}, and into how many pieces to cut each axis. "
            "Neither changes any result."
        )
        with text.subroutine("shape_sweeps", f"self, depth, {self.pieces}"):
            text.line("!$ use omp_lib, only: omp_get_max_threads")
            text.line("type(kernel_t), intent(in) :: self")
            text.line(f"integer, intent(out) :: depth, {self.pieces}")
            sized = bool(middle) or several.must_fit
            text.declare("integer", ["threads", "lag", *["rows"] * sized, *["room"] * bool(middle)])
            text.blank()
            text.line("threads = 1", "!$ threads = omp_get_max_threads()")
            text.line(*(f"pieces_{axis} = 1" for axis in self.cut))
            if sized:
                rows = f"rows = {several.cached} / min(threads, 2) / self%row_end"
                text.annotated(rows, "of each array, in a thread's share of cache")
            if several.must_fit:
                across = f"self%n{middle[0]}" if middle else ""
                small = f"self%n{outer} / threads <= rows / {NEAR}" + f" / {across}" * bool(middle)
                text.comment("A grid this small never waits for memory.")
                with text.block(f"if ({small}) then", "end if"):
                    text.line(f"depth = {fewest - 1}", "return")
            with text.block(f"do depth = most_steps, {fewest}, -1", "end do"):
                text.line("lag = depth * stages_a_step - 1")
                self._try_depth()

    def _try_depth(self) -> None:
        """A piece must be wide enough for both of its ends to move in by the whole lag."""
        text, must_fit = self.text, self.several.must_fit
        *middle, outer = self.cut
        planes = f"(lag + 2) * reach_{outer} + slab"
        if not middle:
            text.line(*[f"if ({planes} > rows) cycle"] * must_fit, f"pieces_{outer} = threads")
        else:
            (axis,) = middle
            count, lean = f"self%n{axis}", f"lag * reach_{axis}"
            text.line(f"room = rows / ({planes})", f"if ({count} < 2 * {lean}) cycle")
            text.line(*[f"if (room < min({count}, 2 * {lean})) cycle"] * must_fit)
            text.line(
                f"pieces_{axis} = 1 + ({count} - 1) / max(1, 2 * (room - {lean}))",
                f"pieces_{axis} = min(pieces_{axis}, {count} / max(1, 2 * {lean}))",
                f"pieces_{outer} = 1",
            )
            uneven = f"modulo(pieces_{axis} * pieces_{outer}, threads) /= 0"
            with text.block(f"do while ({uneven})", "end do"):
                text.line(f"pieces_{outer} = pieces_{outer} + 1")
        text.line(f"if (self%n{outer} / pieces_{outer} >= 2 * lag * reach_{outer}) exit")

    def _grid(self) -> None:
        text, cut = self.text, self.cut
        text.comment(
            "Pieces that narrow need nothing from their neighbours, and go first. Pieces that "
            "widen then fill the gaps. Those of one phase can be done at the same time."
        )
        with text.subroutine("sweep_grid", f"at, {self.pieces}"):
            text.line(_AT, f"integer, intent(in) :: {self.pieces}")
            text.declare("integer", ["lag", "phase", *(f"piece_{axis}" for axis in cut)])
            text.blank()
            text.line("lag = size(at) * stages_a_step - 1")
            with ExitStack() as loops:
                loops.enter_context(text.block(f"do phase = 0, {2 ** len(cut) - 1}", "end do"))
                text.line(f"!$omp parallel do{' collapse(2)' * (len(cut) > 1)} schedule(dynamic)")
                for axis in reversed(cut):
                    loop = f"do piece_{axis} = 0, pieces_{axis} - 1"
                    loops.enter_context(text.block(loop, "end do"))
                pieces = (
                    f"cut_piece(at(1)%n{a}, pieces_{a}, piece_{a}, reach_{a}, lag, "
                    f"btest(phase, {bit}))"
                    for bit, a in enumerate(cut)
                )
                text.line(f"call sweep_piece(at, {', '.join(pieces)})")

    def _cut(self) -> None:
        text = self.text
        text.comment("The piece that widens about a cut, or the one that narrows after it.")
        head = "pure function cut_piece(cells, pieces, number, reach, lag, widens) result(piece)"
        with text.block(head, "end function cut_piece"):
            text.line("integer, intent(in) :: cells, pieces, number, reach, lag")
            text.line("logical, intent(in) :: widens", "type(piece_t) :: piece")
            text.line("integer :: cut, next, gap")
            text.blank()
            text.line(
                "cut = number * (cells / pieces) + min(number, modulo(cells, pieces))",
                "next = cut + cells / pieces + merge(1, 0, number < modulo(cells, pieces))",
            )
            text.annotated("gap = (cells / pieces - 2 * lag * reach) / 4", "so both get as wide")
            text.line("piece = piece_t(cut + gap + 1, next - gap, reach)")
            text.line("if (widens) piece = piece_t(cut - gap + 1, cut + gap, -reach)")
        text.blank()

    def _piece(self, boxes: BoxPrinter) -> None:
        text, cut, outer = self.text, self.cut, self.cut[-1]
        text.comment(
            f"Move a front along {outer}, with every stage behind it. What a piece has before the "
            "first cell lies at the far end of the axis."
        )
        with text.subroutine("sweep_piece", f"at, {', '.join(cut)}", threaded=True):
            text.line(_AT, f"type(piece_t), intent(in) :: {', '.join(cut)}")
            spans = [f"{end}_{axis}" for axis in cut for end in ("low", "high", "wrap")]
            text.declare("integer", ["lag", "front", "stage", "now", *spans, *ends(cut)])
            text.blank()
            text.line("lag = size(at) * stages_a_step - 1")
            last = f"{outer}%last + lag * (reach_{outer} - {outer}%slope)"
            with ExitStack() as loops:
                for loop in (f"do front = {outer}%first, {last}, slab", "do stage = 0, lag"):
                    loops.enter_context(text.block(loop, "end do"))
                text.line("now = 1 + stage / stages_a_step")
                for axis in cut:
                    low, high = (
                        f"{axis}%{end} stage * {axis}%slope" for end in ("first +", "last -")
                    )
                    if axis == outer:
                        low = f"max({low}, front - stage * reach_{axis})"
                        high = f"min({high}, front - stage * reach_{axis} + slab - 1)"
                    text.line(f"low_{axis} = {low}", f"high_{axis} = {high}")
                for axis in reversed(cut):
                    count = f"at(1)%n{axis}"
                    loops.enter_context(text.block(f"do wrap_{axis} = 0, 1", "end do"))
                    text.line(
                        f"first_{axis} = max(low_{axis} + wrap_{axis} * {count}, 1)",
                        f"last_{axis} = min(high_{axis} + wrap_{axis} * {count}, {count})",
                        f"if (first_{axis} > last_{axis}) cycle",
                    )
                self._stages(boxes)

    def _stages(self, boxes: BoxPrinter) -> None:
        several = self.several
        stages = [partial(boxes.call, nest, several.late) for nest in several.nests]
        stages += [partial(boxes.hand_on, several.late)] * bool(several.late)
        if len(stages) == 1:
            stages[0]()
            return
        for number, stage in enumerate(stages):
            with self.text.block(f"if (modulo(stage, stages_a_step) == {number}) then", "end if"):
                stage()
