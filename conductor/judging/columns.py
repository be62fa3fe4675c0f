"""An unwritten test of a user's own code: points that the spec keeps apart do not meet.

The same columns are run in another order, and in separate runs. That needs no reference, and shows
a saved variable, a neighbour that is read, and a result that follows the number of columns.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from weatherproof.conductor.judging.agreement import TOLERANCE
from weatherproof.conductor.judging.bench import Bench, conclude
from weatherproof.conductor.judging.draws import HINT, single_steps
from weatherproof.conductor.judging.observation import Observation, point
from weatherproof.kernels.cases import Prepared
from weatherproof.kernels.protocol import shapes
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Start
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import AXES, Edge, Extend, Program, Reduce, Shift, Sweep
from weatherproof.schemas.precision import EPS
from weatherproof.schemas.verdicts import TestVerdict

TEST = "columns_are_independent"

_TRIES = 3
_HINT = (
    "look for a variable that is saved (as is any that is set in its declaration), a neighbour "
    "that is read, or a use of the number of columns; the inputs are in the two cases' case.bin"
)

Picks = Mapping[int, NDArray[np.int_]]
"""For some axes, which of the points to take, and in what order."""


@dataclass(frozen=True)
class _Variant:
    suffix: str
    how: str
    picks: Picks


def independent_axes(program: Program) -> list[int]:
    """Those along which results vary, and no point depends on another or on where the walls are."""
    ports = (*program.constants, *program.arguments, *program.results)
    bound = {axis for port in ports for axis in range(3) if port.place[axis] == "f"}
    for function in program.functions:
        if reads := function.reads:
            bound |= {axis for axis in range(3) if reads.halo[axis] or (reads.column and axis == 2)}
        for node in function.nodes:
            if isinstance(node, Shift):
                bound |= {axis for axis in range(3) if node.halves[axis]}
            elif isinstance(node, Reduce):
                bound |= {axis for axis in range(3) if node.over[axis] != "-"}
            elif isinstance(node, Edge | Sweep):
                bound.add(node.axis)
            elif isinstance(node, Extend):
                bound |= {side.axis for side in node.sides if node.place[side.axis] == "f"}
    varying = {axis for port in program.results for axis in range(3) if port.place[axis] != "-"}
    return sorted(varying - bound)


async def judge(bench: Bench) -> TestVerdict | None:
    if not bench.subject.has_own_code:
        return None
    seen: dict[str, Observation] = {}
    findings: list[Finding] = []
    if not (axes := independent_axes(bench.scheme.kernel.program)):
        why = "the kernel reads neighbours along every axis, so it has no columns to move"
        return conclude(TEST, [_not_applicable(why)], ()) if bench.scheme.bodiless else None
    try:
        for seed in bench.seeds:
            found = await _with_seed(bench, seed, axes, seen)
            findings += found
            if any(finding.status == "fail" for finding in found):
                bench.remember(seed)
                bench.give_up()
    except WeatherproofError as error:
        return conclude(TEST, findings, seen.items(), error.problem)
    return conclude(TEST, findings, seen.items())


def _not_applicable(why: str) -> Finding:
    return Finding(type="columns", status="not-applicable", message=why)


async def _with_seed(
    bench: Bench, seed: int, axes: Sequence[int], seen: dict[str, Observation]
) -> list[Finding]:
    """Every case that it runs is added to ``seen``."""
    inputs = islice(single_steps(bench.scheme, seed, f"columns-{seed}"), _TRIES)
    refusal: Problem | None = None
    while prepared := await bench.on_host(partial(next, inputs, None)):
        name = bench.launch(prepared)
        seen |= await bench.seen([name])
        whole = seen[name]
        if whole.problem or whole.cancelled:
            return []
        if not whole.failures:
            break
        failure = whole.failures[0]
        if failure.type not in ("guard", "non-finite"):
            return [failure.model_copy(update={"probe": name})]
        message = f"the code refuses every drawn input: in case `{name}`, {failure.message}"
        refusal = Problem(reason="sample_invalid", message=message, hint=HINT)
    else:
        assert refusal is not None
        raise WeatherproofError.of(refusal)

    variants = {
        bench.launch(_rearranged(prepared, f"{name}-{variant.suffix}", variant.picks)): variant
        for variant in _variants(prepared.inputs.cells, axes, np.random.default_rng(seed))
    }
    seen |= await bench.seen(list(variants))
    eps = EPS[bench.scheme.precision]
    return [
        _compare(bench.scheme.kernel.program, whole, seen[case], variant, eps).model_copy(
            update={"probe": case}
        )
        for case, variant in variants.items()
        if not (seen[case].problem or seen[case].cancelled)
    ] or [_not_applicable("the grid has one column, and no parameter sets its size")] * (
        not variants
    )


def _variants(
    cells: Sequence[int], axes: Sequence[int], rng: np.random.Generator
) -> list[_Variant]:
    """One shuffle that moves every point; and along each axis, the first point and the rest."""
    shuffles, parts = {}, []
    for axis in (axis for axis in axes if cells[axis] > 1):
        order = rng.permutation(cells[axis])
        shuffles[axis] = np.empty_like(order)
        shuffles[axis][order] = np.roll(order, 1)
        index, points = "ijk"[axis], np.arange(cells[axis])
        parts += [
            _Variant(f"{AXES[axis]}-first", f"with {index} = 1 run alone", {axis: points[:1]}),
            _Variant(f"{AXES[axis]}-rest", f"with {index} = 1 left out", {axis: points[1:]}),
        ]
    along = " and ".join(AXES[axis] for axis in shuffles)
    return [_Variant("permuted", f"permuted along {along}", shuffles), *parts] if parts else []


def _taken(values: Array, place: str, picks: Picks) -> Array:
    for axis, chosen in picks.items():
        if place[axis] != "-":
            values = values.take(chosen, axis=2 - axis)
    return values


def _rearranged(prepared: Prepared, name: str, picks: Picks) -> Prepared:
    """Coordinates and spacings are inputs like any other, so each column takes its own along."""
    start, inputs = prepared.start, prepared.inputs
    scheme, program = start.scheme, start.scheme.kernel.program
    cells = tuple(len(picks[a]) if a in picks else count for a, count in enumerate(inputs.cells))

    def moved(fields: Sequence[Array], places: Sequence[str]) -> list[Array]:
        taken = []
        for values, place in zip(fields, places, strict=True):
            # Only a monitor can have faces here, and its readings are not judged.
            faces = [a for a in picks if place[a] == "f" and scheme.topology[a] == "w"]
            wider = {a: np.append(picks[a], picks[a][-1] + 1) for a in faces}
            taken.append(_taken(values, place, {**picks, **wider}))
        return taken

    bounds = [bound for bound in (scheme.kernel, scheme.monitors) if bound]
    changed = replace(
        inputs,
        cells=cells,
        arguments=moved(inputs.arguments, [port.place for port in program.arguments]),
        result_values=sum(map(math.prod, shapes(program, program.results, cells))),
        kernels=[
            replace(one, constants=moved(one.constants, [p.place for p in bound.program.constants]))
            for one, bound in zip(inputs.kernels, bounds, strict=True)
        ],
    )
    renamed = Start(scheme, start.case.model_copy(update={"name": name}), start.given)
    return Prepared(renamed, changed, prepared.expectations)


def _compare(
    program: Program, whole: Observation, other: Observation, variant: _Variant, eps: float
) -> Finding:
    """The room is for a maths library whose vector and scalar routines differ."""
    failed = partial(
        Finding,
        type="columns",
        status="fail",
        relation=f"difference <= {TOLERANCE} eps × scale",
        remediation_hint=_HINT,
    )
    if other.failures:
        return failed(message=f"{variant.how}, and only then, {other.failures[0].message}")
    largest = 0.0
    for port in program.results:
        before, after = (one.snapshots[-1].fields[port.name] for one in (whole, other))
        wanted = _taken(before, port.place, variant.picks)
        gaps = np.abs(after - wanted) / (float(np.abs(before).max()) or 1.0) / eps
        largest = max(largest, float(gaps.max()))
        if (wrong := gaps > TOLERANCE).any():
            numbered = np.arange(before.size, dtype=np.float64).reshape(before.shape)
            origins = _taken(numbered, port.place, variant.picks)
            first = int(np.where(wrong, origins, before.size).argmin())
            cell = point(port.place, before, int(origins.flat[first]))
            got, want = float(after.flat[first]), float(wanted.flat[first])
            return failed(
                message=f"{variant.how}, {port.name} at {cell} becomes {got!r}, and was "
                f"{want!r}; {int(wrong.sum())} of {wrong.size} differ",
                details={"quantity": port.name, "cell": cell, "value": got, "expected": want},
                observation=float(gaps.flat[first]),
                threshold=TOLERANCE,
            )
    same = f"to {largest:.3g} eps" if largest else "bit for bit"
    message = f"{variant.how}, the results are the same {same}"
    return failed(status="pass", message=message, observation=largest, remediation_hint=None)
