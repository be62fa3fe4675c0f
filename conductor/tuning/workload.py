"""The case on which variants are timed: as the user set it, on a grid that outgrows the caches."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from weatherproof.conductor.simulating import case_from
from weatherproof.kernels.cases import MAX_FRAME_GAP, Prepared, SetupGuardError, prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.reference.setup import Start
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import Sweep, cone
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.targets import Target
from weatherproof.schemas.tuning import Workload

VALUES = {"cpu": 1 << 22, "gpu": 1 << 24}
"""In the state."""
_SMALLER = 4


@dataclass(frozen=True)
class Course:
    parameters: Mapping[str, float | str]
    whole: Prepared

    def first(self, steps: int) -> Prepared:
        """Its first steps; or all, if it has no more."""
        steps = min(steps, self.whole.inputs.schedule.steps)
        return self.whole.rescheduled(steps=steps, every=min(steps, MAX_FRAME_GAP))

    def workload(self, steps: int) -> Workload:
        cells = tuple(self.whole.inputs.cells[one.axis] for one in self.whole.start.scheme.axes)
        values = {name: str(value) for name, value in self.parameters.items()}
        return Workload(parameters=values, cells=cells, steps=steps)


class Courses:
    def __init__(
        self,
        closure: Mapping[str, Spec],
        spec_id: str,
        target: Target,
        parameters: Mapping[str, float | str],
    ) -> None:
        """Parameters that make no case are refused here, before any work."""
        self._closure, self._spec_id, self._target = closure, spec_id, target
        self._given, self._scheme = parameters, self._compiled(parameters)
        self._start = Start(self._scheme, self._scheme.cases[0])
        self._cells = math.prod(self._start.layout.cells)

    def __iter__(self) -> Iterator[Course]:
        """Ever smaller, since a scheme need not be stable on a large grid. Last, the user's own."""
        fields = len(self._scheme.kernel.arguments)
        sizes, cells = self._sizes(), VALUES[self._target.executes] // fields
        while sizes and cells >= 2 * self._cells:
            factor = (cells / self._cells) ** (1 / sum(axes for _, axes in sizes.values()))
            grown = {name: _round(size * factor) for name, (size, _) in sizes.items()}
            cells //= _SMALLER
            try:
                course = self._course({**self._given, **grown})
            except WeatherproofError:  # as when a field from a file fixes the grid
                continue
            yield course
        yield self._course(self._given)

    def _sizes(self) -> dict[str, tuple[float, int]]:
        """The parameters that count cells, with their values and numbers of axes.

        None if the user has set one. The levels of a column stay, as they would in a model.
        """
        scheme, nodes = self._scheme, self._scheme.setup[-1].nodes
        functions = scheme.kernel.program.functions
        swept = {node.axis for one in functions for node in one.nodes if isinstance(node, Sweep)}
        sizes = {}
        for variable in (one for one in scheme.variables if one.kind == "int"):
            axes = {one.axis for one in scheme.axes if variable.node in cone(nodes, [one.cells])}
            if axes and variable.name in self._given:
                return {}
            if axes and not axes & swept:
                sizes[variable.name] = self._start.number(variable.node), len(axes)
        return sizes

    def _compiled(self, parameters: Mapping[str, float | str]) -> Scheme:
        root = self._closure[self._spec_id]
        scheme = compile_spec(root, self._closure, case_from(parameters)).scheme
        assert scheme is not None
        return narrowed(scheme, self._target.precision)

    def _course(self, parameters: Mapping[str, float | str]) -> Course:
        scheme = self._compiled(parameters)
        try:
            return Course(parameters, prepare(scheme, scheme.cases[0]))
        except SetupGuardError as refusal:
            message = f"the guard `{refusal.guard}` fails for these parameters"
            raise WeatherproofError("guard_failed", message, scheme.guards[refusal.guard]) from None


def _round(size: float) -> int:
    return 8 * round(size / 8) if size >= 32 else max(round(size), 1)
