"""Print the checked adapter's search for a wrong column index on an input that is repeated.

A spec has one ``dz`` for all columns, and a routine may want a copy for each. Whichever copy it
reads, its results are right; in a model with terrain they would not be. So the call is made again
with the copies changed in half of the columns, and the rest must give what they gave. Two columns
differ in some bit of their numbers, so each value of each bit picks one such half.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from weatherproof.kernels.external.copying import each_point
from weatherproof.kernels.external.layouts import AXES_OF, VERTICAL, Grid, Layout
from weatherproof.kernels.external.matching import Matched
from weatherproof.kernels.external.passing import Passed
from weatherproof.kernels.external.spelling import Text
from weatherproof.kernels.fortran.routines import head, print_arguments
from weatherproof.kernels.lowering.terms import axes_of
from weatherproof.kernels.printing import Namer
from weatherproof.kernels.routines import Argument
from weatherproof.schemas.graph import AXES

WRONG_COLUMN = "in one column depends on another column's"
"""In the message of a routine that is found out, between an output and the arguments."""
HALF = "weatherproof_half"
"""A variable of the module. 2b + v changes the columns whose bit b is v; and -1 changes none."""
_BITS = 8
"""As many as the first call of a run tries. Later ones try the lowest alone, to save time."""
_LONGEST = 500
"""A kernel has room for a message of 512 letters."""


class Varying:
    def __init__(self, grid: Grid, calls: Sequence[Matched]) -> None:
        self.grid = grid
        self.axes = {*grid.axes} - grid.signature.axes - {VERTICAL}
        """Those along which columns have nothing to do with each other."""
        passed = (one for call in calls if not call.each for one in call.passed)
        self.repeated = [one for one in passed if self._is_repeated(one)]

    def _spans_the_columns(self, argument: Argument) -> bool:
        return self.axes <= {*axes_of(self.grid.place(argument))}

    def _is_repeated(self, one: Passed) -> bool:
        if one.type != "real" or one.input is None or one.layout is None:
            return False
        copied = {axis for word in one.layout.dimensions for axis in AXES_OF[word]}
        return self.axes <= copied and not self._spans_the_columns(one.input)

    def _half(self, turn: str) -> str:
        """It equals ``turn`` in the columns that are changed in that turn."""
        grid, number = self.grid, ""
        for axis in sorted(self.axes, reverse=True):
            number = f"{grid.index(axis)} - 1" + f" + {grid.count(axis)} * ({number})" * bool(
                number
            )
        return f"{turn} / 2 * 2 + modulo(({number}) / 2**({turn} / 2), 2)"

    def vary(self, text: Text, one: Passed, name: str) -> None:
        """All by one factor, so that heights and thicknesses still agree."""
        if one in self.repeated and one.layout:
            held = name + one.layout.subscripts()
            with each_point(text, one.layout, with_halo=True):
                text.line(f"if ({self._half(HALF)} == {HALF}) {held} = {held} - {held} / 64")

    def print(self, text: Text, names: Namer, once: str) -> None:
        """The plain routine. ``once`` has its arguments, and makes one call."""
        grid, signature, body = self.grid, self.grid.declared, Text(2)
        again = {one: replace(one, name=f"{one.name} again") for one in grid.signature.outputs}
        turn, limit, last = (names.of(object(), name) for name in ("turn", "limit", "last_turn"))
        columns = " * ".join(map(grid.count, sorted(self.axes)))

        def call(outputs: Iterable[Argument]) -> str:
            actuals = ", ".join(map(grid.name, (*grid.signature.inputs, *outputs)))
            return f"call {once}({actuals}, status, message)"

        body.line(call(grid.signature.outputs), "if (status /= 0) return")
        for one in (one for one in again if axes_of(one.place)):
            body.line(f"allocate({grid.name(again[one])}, mold={grid.name(one)})")
        with body.block(f"do {turn} = -1, {last}", "end do"):
            body.line(f"if (2**({turn} / 2) >= {columns}) exit")
            body.line(f"{HALF} = {turn}", call(again.values()), f"{HALF} = -1")
            with body.block("if (status /= 0) then", "end if"):
                body.comment("A routine may refuse what was changed, and that shows nothing.")
                body.line("status = 0", 'message = ""', "cycle")
            for one in filter(self._spans_the_columns, again):
                self._compare(body, one, again[one], turn, limit)
        body.line(f"{last} = 1")

        with text.block(head(signature), f"end subroutine {signature.name}"):
            print_arguments(text, signature)
            for other in again.values():
                rank = len(axes_of(other.place))
                shape = f"({', '.join(':' * rank)})" * bool(rank)
                text.line(f"real(dp){', allocatable' * bool(rank)} :: {grid.name(other)}{shape}")
            text.line(f"real(dp) :: {limit}", f"integer, save :: {last} = {2 * _BITS - 1}")
            text.declare("integer", [*grid.counts, *map(grid.index, grid.axes), turn])
            text.blank()
            text.line(*(f"{count} = {value}" for count, value in grid.counts.items()))
            text.include(body)
        text.blank()

    def _compare(self, text: Text, one: Argument, again: Argument, turn: str, limit: str) -> None:
        grid = self.grid
        layout = Layout(grid, [AXES[a] for a in axes_of(grid.place(one))], one, top_down=False)
        gap = f"abs({grid.element(again)} - {grid.element(one)})"
        changed = " or ".join(f"`{given.name}`" for given in self.repeated)
        text.line(f"{limit} = 1024 * epsilon({limit}) * maxval(abs({grid.name(one)}))")
        with (
            each_point(text, layout, with_halo=False),
            text.block(f"if ({self._half(turn)} /= {turn} .and. {gap} > {limit}) then", "end if"),
        ):
            text.comment("If nothing was changed, it keeps state. Another test says so.")
            text.line(f"if ({turn} < 0) return", "status = -1")
            text.assign("message", f"`{one.name}` {WRONG_COLUMN} {changed}"[:_LONGEST])
            text.line("return")
