"""An unwritten test of a user's own code: a call keeps nothing for the next.

A component's other cases each call it once, in a new process, which a model never does. A problem
with a reference needs no such test, since it is compared after each of several steps.
"""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from weatherproof.conductor.judging.agreement import TOLERANCE
from weatherproof.conductor.judging.bench import Bench, conclude
from weatherproof.conductor.judging.draws import single_steps
from weatherproof.conductor.judging.observation import Observation, point
from weatherproof.kernels.cases import Prepared
from weatherproof.kernels.protocol import Snapshot
from weatherproof.kernels.reference.setup import Start
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import CLOCK, Call, Input, Program
from weatherproof.schemas.precision import EPS
from weatherproof.schemas.verdicts import TestVerdict

TEST = "calls_are_independent"

_TRIES = 3
_failed = partial(
    Finding,
    type="calls",
    status="fail",
    relation=f"difference <= {TOLERANCE} eps × scale",
    remediation_hint="look for a variable that outlives a call: one of a module or a common "
    "block, or one that is saved (as is any that is set in its declaration)",
)


async def judge(bench: Bench) -> TestVerdict | None:
    program = bench.scheme.kernel.program
    if not bench.subject.has_own_code or (program.stepping and not bench.scheme.bodiless):
        return None
    if program.stepping and not _can_restart(program):
        why = "the step is adaptive, or reads `t` or `n`, so a new run cannot take it up"
        return conclude(TEST, [_not_applicable(why)], ())
    seen: dict[str, Observation] = {}
    findings: list[Finding] = []
    try:
        for seed in bench.seeds:
            findings += (found := await _with_seed(bench, seed, seen))
            if any(finding.status == "fail" for finding in found):
                bench.remember(seed)
    except WeatherproofError as error:
        return conclude(TEST, findings, seen.items(), error.problem)
    return conclude(TEST, findings, seen.items())


def _not_applicable(why: str) -> Finding:
    return Finding(type="calls", status="not-applicable", message=why)


def _can_restart(program: Program) -> bool:
    read: list[set[int]] = []  # for each function, the inputs that it does more than pass on
    for function in program.functions:
        nodes, used = function.nodes, set(function.results)
        for node in nodes:
            positions = read[node.function] if isinstance(node, Call) else range(len(node.args))
            used |= {node.args[position] for position in positions}
        read.append({one.position for at in used if isinstance(one := nodes[at], Input)})
    return program.stepping == "fixed" and not read[-1] & {CLOCK.index("t"), CLOCK.index("n")}


async def _with_seed(bench: Bench, seed: int, seen: dict[str, Observation]) -> list[Finding]:
    """Every case that it runs is added to ``seen``."""

    async def run(prepared: Prepared) -> Observation:
        name = bench.launch(prepared)
        seen.update(await bench.seen([name]))
        return seen[name]

    program, eps = bench.scheme.kernel.program, EPS[bench.scheme.precision]
    inputs = islice(single_steps(bench.scheme, seed, f"calls-{seed}"), _TRIES)
    while prepared := await bench.on_host(partial(next, inputs, None)):
        name = prepared.start.case.name
        first = await run(_renamed(prepared, f"{name}-once"))
        if first.problem or first.cancelled:
            return []
        if first.failures:
            continue  # a fault in one call is for the other tests to report
        twice = await run(_renamed(prepared, f"{name}-twice").rescheduled(steps=2))
        if program.stepping:
            state = [first.snapshots[-1].fields[port.name] for port in program.results]
            taken_up = replace(prepared, inputs=replace(prepared.inputs, arguments=state))
            first = await run(_renamed(taken_up, f"{name}-restart"))
        if any(one.problem or one.cancelled for one in (first, twice)):
            return []
        if first.failures:
            continue
        if twice.failures:
            failure = twice.failures[0]
            message = f"in a second call, and only then, {failure.message}"
            found = _failed(message=message, location=failure.location)
        else:
            found = _compare(program, first.snapshots[-1], twice.snapshots[-1], eps)
        return [found.model_copy(update={"probe": f"{name}-twice"})]
    return [_not_applicable("the code fails on every drawn input, even in a first call")]


def _renamed(prepared: Prepared, name: str) -> Prepared:
    start = prepared.start
    case = start.case.model_copy(update={"name": name})
    return replace(prepared, start=Start(start.scheme, case, start.given))


def _compare(program: Program, first: Snapshot, second: Snapshot, eps: float) -> Finding:
    largest = 0.0
    for port in program.results:
        wanted, values = first.fields[port.name], second.fields[port.name]
        gaps = np.abs(values - wanted) / (float(np.abs(wanted).max()) or 1.0) / eps
        largest = max(largest, float(gaps.max()))
        if (wrong := ~(gaps <= TOLERANCE)).any():
            at = int(wrong.argmax())
            cell, got, want = point(port.place, values, at), values.flat[at], wanted.flat[at]
            return _failed(
                message=f"from the same input, {port.name} at {cell} is {float(got)!r} in a second "
                f"call, and {float(want)!r} in a first; {int(wrong.sum())} of {wrong.size} differ",
                observation=float(gaps.flat[at]),
                threshold=TOLERANCE,
            )
    same = f"to {largest:.3g} eps" if largest else "bit for bit"
    message = f"{same}, in a first call and in a second"
    return _failed(status="pass", message=message, observation=largest, remediation_hint=None)
