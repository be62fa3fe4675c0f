"""Draw the inputs on which a kernel must agree with the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from weatherproof.kernels.cases import Prepared, SetupGuardError, prepare
from weatherproof.kernels.protocol import CaseInput, Snapshot
from weatherproof.kernels.reference import harness
from weatherproof.kernels.reference.interpreter import scalar
from weatherproof.kernels.reference.layout import Array, Layout, interior_shape
from weatherproof.kernels.reference.setup import Start, decode
from weatherproof.schemas.errors import Location, Problem, WeatherproofError
from weatherproof.schemas.findings import Finding, FindingStatus, with_unit
from weatherproof.schemas.graph import SCALAR, Given, Program, cone
from weatherproof.schemas.ir import Case, Saved, Scheme, Variable
from weatherproof.schemas.targets import Lowering
from weatherproof.schemas.telemetry import HOLDS

SHORT_RUN = 4
_SMALL_DRAWS = 3
_ATTEMPTS = 12
_ODD_SIZES = (5, 7, 9, 11, 13)
_DISTURBANCE = 0.05
HINT = "keep the ranges in `sample(...)` to where the scheme is valid, or add them"


@dataclass(frozen=True)
class Draw:
    prepared: Prepared
    expected: list[Snapshot]


def interpret(program: Program, inputs: CaseInput, **options: bool) -> list[Snapshot]:
    """The reference's state at each step, up to the first that a guard refuses."""
    (kernel,) = harness.start([program], inputs, **options)
    names = [port.name for port in program.results]
    return [
        Snapshot(clock, dict(zip(names, kernel.export_state(), strict=True)))
        for clock, status, _ in harness.frames(kernel, inputs.schedule)
        if status == 0
    ]


def sizes_of_terms(program: Program, inputs: CaseInput) -> dict[str, Array]:
    """A sum whose terms cancel is rounded at the size of its terms, which one step shows.

    A problem's fields are left out: where a sum feeds one, they would be allowed far too much.
    """
    if any(function.reads for function in program.functions):
        return {}  # a function with no body does not show its terms
    once = replace(inputs, schedule=inputs.schedule.model_copy(update={"steps": 1}))
    gross = interpret(program, once, gross_sums=True)[-1].fields
    names = [port.name for port in program.results if not program.stepping or port.place == SCALAR]
    return {name: np.abs(gross[name]) for name in names if np.isfinite(gross[name]).all()}


def draws(
    scheme: Scheme, seed: int, lowering: Lowering, swept: Sequence[int] = ()
) -> Iterator[Draw | Finding]:
    """Small grids that take each choice in turn; then, for each axis, one longer than a tile.

    ``swept`` is a grid on which steps or stages share a sweep. No frame parts its steps.

    Inputs that the spec itself rules out are drawn again. A finding owns up to what is left
    undrawn all the same: a long grid, which a step that ignores one spacing rules out, or a choice.
    """
    small = max([_SMALL_DRAWS, *(len(variable.choices) for variable in scheme.variables)])
    across = max(lowering.strip, lowering.columns or 0)
    tiles = [across, lowering.rows, lowering.band][:: 1 if len(scheme.axes) == 3 else 2]
    longs = [
        {axis.cells: size // 2 * 2 + 3} for axis, size in zip(scheme.axes, tiles, strict=False)
    ]
    together = {axis.cells: size for axis, size in zip(scheme.axes, swept, strict=False)}
    longs += [together] * bool(together)
    untried = {(v.name, n): word for v in scheme.variables for n, word in enumerate(v.choices)}
    refusals: list[Problem] = []
    for number, sizes in enumerate([*[{}] * small, *longs]):
        name = f"reference-{seed}-{number + 1}"
        case = Case(name=name, values={}, location=scheme.tests[0].location)
        for attempt in range(_ATTEMPTS):
            rng = np.random.default_rng([seed, number, attempt])
            # The last tries give up on a set sign and choice, in case it is those that are refused.
            turn = number if attempt < _ATTEMPTS // 2 else number + attempt
            outcome = _try(scheme, case, rng, turn, sizes)
            if isinstance(outcome, Draw):
                given = outcome.prepared.start.given
                untried = {key: word for key, word in untried.items() if given[key[0]] != key[1]}
                yield _unbroken(outcome) if sizes is together else outcome
                break
        else:
            assert isinstance(outcome, Problem)
            refusals.append(outcome)
            yield _undrawn("not-applicable", f"no valid input was found: {outcome.message}", name)
    if len(refusals) == small + len(longs):
        raise _none_valid(refusals[0])
    for (name, _), word in untried.items():
        yield _undrawn("warn", f"no valid input was found in which `{name}` is `{word}`", None)


def _unbroken(draw: Draw) -> Draw:
    first, *_, last = draw.expected
    return Draw(draw.prepared.rescheduled(every=last.clock.step), [first, last])


def _undrawn(status: FindingStatus, message: str, probe: str | None) -> Finding:
    return Finding(
        type="reference", status=status, message=message, probe=probe, remediation_hint=HINT
    )


def _ruled_out(message: str, where: Location | None = None) -> Problem:
    return Problem(reason="sample_invalid", message=message, location=where)


def single_steps(scheme: Scheme, seed: int, name: str) -> Iterator[Prepared]:
    """Small drawn cases of one step. Only with a reference are they known to pass its guards."""
    refusals: list[Problem] = []
    for attempt in range(_ATTEMPTS):
        case = Case(name=f"{name}-{attempt + 1}", values={}, location=scheme.tests[0].location)
        rng = np.random.default_rng([seed, attempt])
        outcome = (_input if scheme.bodiless else _try)(scheme, case, rng, seed + attempt, {})
        if isinstance(outcome, Problem):
            refusals.append(outcome)
        else:
            prepared = outcome.prepared if isinstance(outcome, Draw) else outcome
            yield prepared.rescheduled(steps=1)
    if len(refusals) == _ATTEMPTS:
        raise _none_valid(refusals[0])


def require_drawable(scheme: Scheme) -> None:
    """Refuse ranges from which every input is ruled out before its first step. It takes no step."""
    case = Case(name="drawn", values={}, location=scheme.tests[0].location)
    for attempt in range(_SMALL_DRAWS * _ATTEMPTS):
        outcome = _input(scheme, case, np.random.default_rng(attempt), attempt, {})
        if not isinstance(outcome, Problem):
            return
    assert isinstance(outcome, Problem)
    raise _none_valid(outcome)


def _none_valid(first: Problem) -> WeatherproofError:
    message = f"no drawn input is valid: {first.message}"
    return WeatherproofError("sample_invalid", message, first.location, HINT)


def _input(
    scheme: Scheme, case: Case, rng: np.random.Generator, turn: int, sizes: dict[int, int]
) -> Prepared | Problem:
    """A drawn input, or why the spec rules it out before any step."""
    steps = SHORT_RUN if scheme.kernel.program.stepping else 1
    try:
        drawn = _draw(scheme, case, rng, turn, sizes)
        prepared = prepare(scheme, case, drawn, steps=steps, every=1, capture=1)
    except SetupGuardError as refusal:
        return _ruled_out(f"the guard `{refusal.guard}` fails", scheme.guards[refusal.guard])
    except WeatherproofError as error:
        return error.problem
    if broken := _broken_limit(prepared):
        return broken
    # Rough inputs may well break a bound or leak; here only agreement and guards are judged.
    guards = tuple(rule for rule in prepared.expectations.rules if rule.check == "guard")
    return replace(
        prepared, expectations=prepared.expectations.model_copy(update={"rules": guards})
    )


def _try(
    scheme: Scheme, case: Case, rng: np.random.Generator, turn: int, sizes: dict[int, int]
) -> Draw | Problem:
    """A valid input with the reference's answer to it, or why the spec rules it out."""
    program = scheme.kernel.program
    prepared = _input(scheme, case, rng, turn, sizes)
    if isinstance(prepared, Problem):
        return prepared
    expected = interpret(program, prepared.inputs)
    if len(expected) < 2:
        *_, (_, status, _) = harness.frames(
            harness.start([program], prepared.inputs)[0], prepared.inputs.schedule
        )
        guard = program.guards[status - 1]
        return _ruled_out(f"the guard `{guard}` fails in the first step", scheme.guards[guard])
    for snapshot in expected:
        for name, values in snapshot.fields.items():
            if not np.isfinite(values).all():
                message = f"on drawn inputs, the reference's `{name}` is not finite"
                raise WeatherproofError("reference_not_finite", message, hint=HINT)
    return Draw(prepared.rescheduled(steps=len(expected) - 1), expected)


def _broken_limit(prepared: Prepared) -> Problem | None:
    scheme = prepared.start.scheme
    if scheme.monitors is None:
        return None
    kernel, monitors = harness.start(
        [scheme.kernel.program, scheme.monitors.program], prepared.inputs
    )
    clock, _, _ = next(harness.frames(kernel, prepared.inputs.schedule))
    readings = dict(
        zip(prepared.inputs.columns, harness.readings(monitors, kernel, clock), strict=True)
    )
    for rule in prepared.expectations.rules:
        if rule.relation is None or rule.column is None or rule.limit is None:
            continue
        if not HOLDS[rule.relation](readings[rule.column], rule.limit):
            limit = f"{rule.quantity} {rule.relation} {with_unit(rule.limit, rule.unit)}"
            return _ruled_out(
                f"it breaks `{limit}`, with {readings[rule.column]:.6g}", rule.location
            )
    return None


def _draw(
    scheme: Scheme, case: Case, rng: np.random.Generator, turn: int, sizes: dict[int, int]
) -> dict[str, Array]:
    nodes = scheme.setup[-1].nodes
    odd = rng.permutation(_ODD_SIZES).tolist()
    counts = {axis.cells: size for axis, size in zip(scheme.axes, odd, strict=False)} | sizes
    saved = _saved_inputs(scheme)
    for record in saved:  # a column cannot be cut short, so the file sets the number of levels
        if (letter := nodes[record.node].place[2]) != "-":
            extra = letter == "f" and scheme.topology[2] == "w"
            counts[scheme.axes[-1].cells] = record.shape[0] - extra
    scalars = [variable for variable in scheme.variables if nodes[variable.node].place == SCALAR]
    drawn: dict[str, Array] = {}
    for position, variable in enumerate(scalars):
        if variable.choices:
            drawn[variable.name] = scalar((turn + position) % len(variable.choices))
        elif variable.sample is not None and not (saved and variable.node in counts):
            drawn[variable.name] = scalar(
                _from_range(variable, variable.sample, rng, turn + position)
            )
        elif variable.node in counts:
            drawn[variable.name] = scalar(counts[variable.node])
    if saved:
        drawn |= _columns(scheme, saved, Start(scheme, case, dict(drawn)).layout, rng)
    sized = Start(scheme, case, dict(drawn))
    for variable in scheme.variables:
        if variable.columns is not None:
            shape = interior_shape(scheme.topology, sized.layout.cells, nodes[variable.node].place)
            drawn[variable.name] = np.broadcast_to(sized.field(variable.columns), shape)
        if variable.columns is not None or variable in scalars:
            continue
        usual = sized.field(variable.node)
        low, high = variable.sample or (1 - _DISTURBANCE, 1 + _DISTURBANCE)
        drawn[variable.name] = rng.uniform(low, high, usual.shape) * (
            1 if variable.sample else usual
        )
    return drawn


def _saved_inputs(scheme: Scheme) -> list[Saved]:
    """The fields from files on which a drawn case rests."""
    if not scheme.saved:
        return []
    roots = [v.default if v.columns is None else v.columns for v in scheme.variables]
    for bound in filter(None, (scheme.kernel, scheme.monitors)):
        roots += [*bound.scalars, *bound.constants, *bound.arguments]
    roots += [n for watch in scheme.watches for n in (watch.limit, watch.scale) if n is not None]
    used = cone(scheme.setup[-1].nodes, [*roots, *scheme.preconditions])
    return [record for record in scheme.saved if record.node in used]


def _columns(
    scheme: Scheme, saved: Sequence[Saved], layout: Layout, rng: np.random.Generator
) -> dict[str, Array]:
    """Columns picked at random to fill the grid: the same ones from every field of one size."""
    picks = [rng.random(cells + 1) for cells in layout.cells[:2]]
    drawn = {}
    for record in saved:
        node, values = scheme.setup[-1].nodes[record.node], decode(record)
        for axis, pick in enumerate(picks):
            chosen = pick[: layout.count(node.place, axis)] * values.shape[2 - axis]
            values = values.take(chosen.astype(int), axis=2 - axis)
        assert isinstance(node, Given)
        drawn[node.key] = values
    return drawn


def _from_range(
    variable: Variable, span: Sequence[float], rng: np.random.Generator, turn: int
) -> float:
    low, high = span
    if low < 0 < high:
        low, high = (low, 0) if turn % 2 else (0, high)
    if variable.kind == "int":
        return float(rng.integers(int(low), int(high), endpoint=True))
    return float(rng.uniform(low, high))
