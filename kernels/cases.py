"""Work out all that one case needs before it runs: its inputs, its steps and its rules."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from weatherproof.kernels.narrowing import require_in_range
from weatherproof.kernels.protocol import CaseInput, KernelInput, shapes
from weatherproof.kernels.reference.kernel import Clock
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Start
from weatherproof.schemas.capacity import usable_memory
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import AXES, Port, Program
from weatherproof.schemas.ir import Bound, Case, Scheme, Watch
from weatherproof.schemas.telemetry import FRAME_COLUMNS, Expectations, Rule, Schedule

MAX_STEPS = 10**9
MAX_FRAME_GAP = 256
_LETTERS = 20
"""Of one number in a frame."""
_SHORT_RUN = 10**7
"""Cell-steps. In a longer run frames are as far apart as they may be, so that they cost little."""


@dataclass(frozen=True)
class Prepared:
    start: Start
    inputs: CaseInput
    expectations: Expectations

    def rescheduled(self, **changes: int) -> "Prepared":
        schedule = self.inputs.schedule.model_copy(update=changes)
        _require_room(self.start, schedule)
        expectations = self.expectations.model_copy(update={"schedule": schedule})
        return Prepared(self.start, replace(self.inputs, schedule=schedule), expectations)

    def as_run_on(self, inputs: CaseInput) -> "Prepared":
        """``inputs`` are this case's, as a machine that rounds otherwise set them up."""
        start = Start(self.start.scheme, self.start.case, self.start.given, inputs)
        schedule, checks = inputs.schedule, {rule.check for rule in self.expectations.rules}
        watches = (watch for watch in start.scheme.watches if watch.check in checks)
        update = {"schedule": schedule, "rules": _rules(start, schedule, watches)}
        return Prepared(start, inputs, self.expectations.model_copy(update=update))


class SetupGuardError(Exception):
    """A guard on the set-up refused the case, which is a finding and not a fault of ours."""

    def __init__(self, guard: str) -> None:
        super().__init__(guard)
        self.guard = guard


def prepare(
    scheme: Scheme,
    case: Case,
    drawn: Mapping[str, Array] | None = None,
    **overrides: int,
) -> Prepared:
    """``overrides`` replace fields of the schedule."""
    start = Start(scheme, case, drawn)
    _check_integers(start)
    _require_room(start)
    _check_widths(start)
    for guard in scheme.preconditions:
        start.evaluate(guard)
    _raise_failed_guard(start)
    schedule = schedule_of(start).model_copy(update=overrides)
    _require_room(start, schedule)
    require_in_range(start)
    columns = (
        () if scheme.monitors is None else tuple(p.name for p in scheme.monitors.program.results)
    )
    program, cells = scheme.kernel.program, start.layout.cells
    inputs = CaseInput(
        cells=cells,
        schedule=schedule,
        columns=columns,
        arguments=[start.field(node) for node in scheme.kernel.arguments],
        result_values=sum(math.prod(shape) for shape in shapes(program, program.results, cells)),
        kernels=[_ports(start, bound) for bound in (scheme.kernel, scheme.monitors) if bound],
        precision=scheme.precision,
    )
    rules = _rules(start, schedule, scheme.watches)
    _raise_failed_guard(start)
    return Prepared(start, inputs, Expectations(schedule=schedule, columns=columns, rules=rules))


def _bytes(start: Start, program: Program, ports: Iterable[Port]) -> int:
    return 8 * sum(map(math.prod, shapes(program, ports, start.layout.cells)))


def _in_and_out(start: Start) -> tuple[int, int]:
    """The bytes of a case's input, and of one state that it gives."""
    kernel, monitors = start.scheme.kernel.program, start.scheme.monitors
    given = _bytes(start, kernel, (*kernel.arguments, *kernel.constants))
    given += _bytes(start, monitors.program, monitors.program.constants) if monitors else 0
    return given, _bytes(start, kernel, kernel.results)


def _require_room(start: Start, schedule: Schedule | None = None) -> None:
    """What goes to a job and what comes back is each held twice on the way."""
    given, state = _in_and_out(start)
    start.require_memory(2 * (given + state), "the fields")
    if schedule is None:
        return
    steps = min(schedule.steps, schedule.until / schedule.dt if schedule.adaptive else math.inf)
    frames = steps / schedule.every
    states = 1 + math.ceil(frames / schedule.capture) if schedule.capture else 1
    monitors = start.scheme.monitors
    line = _LETTERS * (len(FRAME_COLUMNS) + len(monitors.program.results if monitors else ()))
    start.require_memory(
        2 * (given + states * state + frames * line),
        f"{states:,} kept state{'s' * (states > 1)} and {math.ceil(frames) + 1:,} frames",
        "keep fewer states, end the run sooner or make the grid smaller",
    )


def require_room_for_all(scheme: Scheme) -> None:
    """Tests compare cases, so the first and last states of all are held until the verdict."""
    held, largest = 0, 0
    for number, case in enumerate(scheme.cases, 1):
        start = Start(scheme, case)
        try:
            size = sum(_in_and_out(start))
        except WeatherproofError:
            continue  # it is refused on its own, when it is prepared
        if 2 * size <= usable_memory():  # likewise
            held, largest = held + size, max(largest, size)
            what = f"its fields and those of the {number - 1:,} cases before it"
            start.require_memory(held + largest, what, "run fewer cases, or smaller ones")


def _raise_failed_guard(start: Start) -> None:
    for guard in start.failed_guards:
        raise SetupGuardError(guard)


def _check_integers(start: Start) -> None:
    for variable in start.scheme.variables:
        if variable.kind == "int" and not start.number(variable.node).is_integer():
            value = start.number(variable.node)
            raise start.refuse(f"`{variable.name}` must be a whole number, not {value:g}")


def _check_widths(start: Start) -> None:
    for axis in start.scheme.axes:
        faces = start.field(axis.faces).ravel()
        if not (0 < start.number(axis.spacing) < math.inf and (faces[1:] > faces[:-1]).all()):
            raise start.refuse(f"the cells of {AXES[axis.axis]} must have positive widths")


def schedule_of(start: Start) -> Schedule:
    integration = start.scheme.integration
    if integration is None:
        return Schedule(steps=1, dt=0.0, until=0.0)
    where = integration.location
    dt = start.number(integration.dt)
    _raise_failed_guard(start)
    if not 0 < dt < math.inf:
        raise start.refuse(f"the step must be positive and finite, but is {dt:g} s", where)
    if integration.until is None:
        assert integration.steps is not None
        count = start.number(integration.steps)
        if not (count >= 1 and count.is_integer()):
            raise start.refuse(f"`steps` must be a whole number from 1, not {count:g}", where)
        until = count * dt
    else:
        until = start.number(integration.until)
        if not 0 < until < math.inf:
            raise start.refuse(f"`until` must be positive and finite, not {until:g} s", where)
        count = until / dt
    if count > MAX_STEPS:
        message = f"{count:.3g} steps are past the limit of {MAX_STEPS:,}"
        raise start.too_large(message, "end the run sooner, or take longer steps", where)
    steps = max(math.ceil(count), 1)
    short = steps * math.prod(start.layout.cells) <= _SHORT_RUN
    every = min(max(steps // 32, 1), MAX_FRAME_GAP) if short else MAX_FRAME_GAP
    if start.scheme.kernel.program.stepping == "adaptive":
        return Schedule(steps=MAX_STEPS, dt=min(dt, until), until=until, adaptive=True, every=every)
    fitted = dt if integration.until is None else until / steps
    return Schedule(steps=steps, dt=fitted, until=until, every=every)


def _ports(start: Start, bound: Bound) -> KernelInput:
    return KernelInput(
        [start.number(node) for node in bound.scalars],
        [start.field(node) for node in bound.constants],
    )


def guard_rule(scheme: Scheme, guard: str) -> Rule:
    return Rule(check="guard", quantity=guard.partition(": ")[2], location=scheme.guards[guard])


def _rules(start: Start, schedule: Schedule, watches: Iterable[Watch]) -> tuple[Rule, ...]:
    scheme, first = start.scheme, start.later({}, Clock(schedule.dt, schedule.until))
    watched = [
        Rule(
            **watch.model_dump(exclude={"limit", "scale"}),
            limit=None if watch.limit is None else first.number(watch.limit),
            scale=None if watch.scale is None else first.number(watch.scale),
        )
        for watch in watches
    ]
    return (*(guard_rule(scheme, guard) for guard in scheme.kernel.program.guards), *watched)
