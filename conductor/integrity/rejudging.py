"""Hold a stored verdict to what its evidence shows when it is judged again."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.integrity import gates
from weatherproof.conductor.integrity.replaying import Replayed, judge_again
from weatherproof.conductor.planning.compiling import read_ir
from weatherproof.conductor.store.workspace import read_record
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.events import Event
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import RunMeta
from weatherproof.schemas.precision import EPS
from weatherproof.schemas.verdicts import (
    GATES_TEST,
    AggregateVerdict,
    Diagnostics,
    TestVerdict,
    Verdict,
    is_sound,
    worst,
)

_ROUNDING = 1e-6
"""Two figures are the same if they agree to this, or differ by a few thousand eps."""


@dataclass
class Rejudged:
    tests: int = 0
    differences: list[str] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)
    """Differences that another machine could make: in a figure, a tie, or how a case is set up."""
    draws: list[str] = field(default_factory=list)
    """Differences in what was drawn. Other code, or another NumPy, is free to draw otherwise."""
    last_digits: list[str] = field(default_factory=list)
    """Those that another maths library is bound to make, and that change no status."""
    left: list[str] = field(default_factory=list)
    """The tests that stored evidence cannot decide."""


def rejudge(root: Path, folder: Path, meta: RunMeta, ledger: Sequence[Event]) -> Rejudged:
    """``ledger`` is that of the run that made it, as far as it then went."""
    verdict = read_record(folder / "verdict.json", Verdict)
    aggregate = read_record(folder / "aggregate_verdict.json", AggregateVerdict)
    found = Rejudged(differences=list(_sums(root, verdict, aggregate)))
    if verdict.level is None and not is_sound(verdict.status):
        return found
    ir_folder = root / "ir" / verdict.spec_id / str(verdict.ir_id)
    ir = read_ir(ir_folder)
    if ir.scheme is None or verdict.level is None:
        found.differences += ["it passes with no test judged"] * (ir.scheme is not None)
        return found

    again = run_to_end(lambda: judge_again(folder, ir_folder, ir, verdict, meta))
    _hold(verdict.tests, again, {case.name for case in ir.scheme.cases}, found)
    dossier = gates.Dossier(
        root,
        folder.parents[1],
        meta.orchestration_id,
        ledger,
        ir.metadata,
        narrowed(ir.scheme, verdict.precision),
        verdict,
        aggregate,
        read_record(folder / "diagnostics.json", Diagnostics),
        {path.name: path for path in folder.glob("cases/*")},
    )
    admitted = {gate.type for gate in verdict.gates if gate.status == "fail"}
    for gate in gates.evaluate(dossier):
        if gate.status == "fail" and gate.type not in admitted:
            found.differences.append(f"it hides a breach of {gate.type}: {gate.message}")
    return found


def _hold(tests: Sequence[TestVerdict], again: Replayed, stated: set[str], found: Rejudged) -> None:
    """A spec's own test comes first, should a later version add one of the same name."""
    found.last_digits += (
        f"its case `{case}` was run on input whose last digits differ from what is set up here"
        for case in sorted(again.rounded_inputs)
    )
    waiting: defaultdict[str, list[TestVerdict]] = defaultdict(list)
    for test in again.tests:
        waiting[test.name].append(test)
    for test in tests:
        now = waiting[test.name].pop(0) if waiting[test.name] else None
        if test.status in ("cancelled", "error") or (now is None and test.name == GATES_TEST):
            continue
        if now is None or _rests_on_another_run(test):
            found.left.append(test.name)
        elif why := _other_cases(test, now, again.other_inputs):
            kind = found.figures if stated.issuperset(now.cases) else found.draws
            kind.append(f"`{test.name}` was not judged again: {why}")
        elif now.status == test.status:
            found.tests += 1
            for one, shown in _other_figures(test, now):
                agrees = one.type == "reference" and one.status == shown.status == "pass"
                (found.last_digits if agrees else found.figures).append(
                    f"for `{test.name}` it has {_figures(one)}, and the evidence gives "
                    f"{_figures(shown)}: {shown.message}"
                )
        else:
            found.tests += 1
            why = next((f": {f.message}" for f in now.findings if f.status == now.status), "")
            (found.figures if _is_a_tie(test, now) else found.differences).append(
                f"it says {test.status} for `{test.name}`, and the evidence says {now.status}{why}"
            )
    for now in (one for rest in waiting.values() for one in rest if one.status == "fail"):
        found.differences.append(f"it leaves out `{now.name}`, which the evidence fails")


def _other_cases(then: TestVerdict, now: TestVerdict, other_inputs: Collection[str]) -> str | None:
    """A failure that is found again stands, whatever became of the test's other cases."""
    if now.status == "fail":
        return None
    for case in (case for case in then.cases if case in other_inputs):
        return f"its case `{case}` was run on another input than is set up here"
    if now.problem:  # such as too little memory
        return now.problem.message
    if now.status == "cancelled":
        return "it now takes a case of which there is no evidence"
    for case in (case for case in then.cases if case not in now.cases):
        return f"it no longer takes the case `{case}`"
    return None


def _by_subject(test: TestVerdict) -> dict[tuple[object, ...], list[Finding]]:
    found: dict[tuple[object, ...], list[Finding]] = {}
    for one in test.findings:
        subject = one.type, one.relation, one.probe, str(one.details.get("quantity"))
        found.setdefault(subject, []).append(one)
    return found


def _is_a_tie(then: TestVerdict, now: TestVerdict) -> bool:
    """Whether all that fails, on the side where it does, misses its threshold only by rounding."""
    failed = [one for one in (*then.findings, *now.findings) if one.status == "fail"]
    return (
        {then.status, now.status} == {"pass", "fail"}
        and bool(failed)
        and all(f.threshold is not None and _same(f.observation, f.threshold) for f in failed)
    )


def _other_figures(then: TestVerdict, now: TestVerdict) -> Iterator[tuple[Finding, Finding]]:
    again = _by_subject(now)
    for subject, stated in _by_subject(then).items():
        if subject not in again:  # a case may have ended after the test had failed
            continue
        for one in (one for one in stated if not any(_alike(one, it) for it in again[subject])):
            yield one, again[subject][0]


def _same(a: float | None, b: float | None) -> bool:
    if a is None or b is None or math.isnan(a):
        return repr(a) == repr(b)
    return math.isclose(a, b, rel_tol=_ROUNDING, abs_tol=4096 * EPS["float64"])


def _alike(one: Finding, other: Finding) -> bool:
    return _same(one.observation, other.observation) and _same(one.threshold, other.threshold)


def _figures(finding: Finding) -> str:
    limit = "" if finding.threshold is None else f" against {finding.threshold}"
    return f"{finding.observation}{limit}"


def _sums(root: Path, verdict: Verdict, aggregate: AggregateVerdict) -> Iterator[str]:
    statuses = [test.status for test in verdict.tests]
    statuses += [gate.status for gate in verdict.gates if gate.status == "fail"]
    if statuses and verdict.status != worst(statuses):
        yield f"it says {verdict.status}, and its tests and gates come to {worst(statuses)}"
    beneath = [
        read_record(root / member.run / "aggregate_verdict.json", AggregateVerdict).status
        if aggregate.abridged
        else read_record(root / member.run / "verdict.json", Verdict).status
        for member in aggregate.dependencies
    ]
    if aggregate.status != (whole := worst([verdict.status, *beneath])):
        yield f"its aggregate says {aggregate.status}, and its closure comes to {whole}"


def _rests_on_another_run(test: TestVerdict) -> bool:
    """A case gave two results, and the run folder has only the first."""
    return any("reproducibility" in (f.type, f.details.get("cause")) for f in test.findings)
