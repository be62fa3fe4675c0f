"""Find where one stage of a step ends, so that each can have a nest and arrays of its own.

A stage ends where a function that reads neighbours is given something made of its own results.
"""

from collections import defaultdict
from collections.abc import Sequence

from weatherproof.kernels.lowering.footprint import Footprints
from weatherproof.kernels.lowering.terms import Term, Use, beneath
from weatherproof.schemas.graph import Program


class Stages:
    def __init__(self, program: Program) -> None:
        self.program, self.footprints = program, Footprints(program).of
        self.given: dict[tuple[str, str], set[Term]] = defaultdict(set)

    def _results(self, number: int) -> set[Term]:
        function = self.program.functions[number]
        return self.given[function.spec_id, function.name]

    def note(self, number: int, results: Sequence[Use]) -> None:
        """A stage that is read past a wall is stored in any case."""
        shifted = self.footprints[number].shifted
        if shifted and all(self.program.topology[axis] == "p" for axis in shifted):
            self._results(number).update(u.term for u in results if u.term.args and u.term.axes)

    def is_a_stage(self, number: int, argument: Use) -> bool:
        results = self._results(number)
        return not argument.term.logical and not results.isdisjoint(beneath([argument]))
