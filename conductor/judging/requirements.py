"""Judge one test of a spec from what its cases showed."""

from collections.abc import Mapping, Sequence

from weatherproof.conductor.judging.comparison import (
    Peers,
    by_precision,
)
from weatherproof.conductor.judging.evaluating import Evaluation, Observations, Released
from weatherproof.conductor.judging.observation import Observation
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Scheme, Test
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.verdicts import TestStatus, TestVerdict

_MEND = "a check that does not fire protects nothing: mend the check, or the case"


def judge(
    test: Test,
    seen: Observations,
    peers: Mapping[str, Observations],
    released: Released | None = None,
) -> TestVerdict:
    """``peers`` holds, by their names, what other targets showed in the same cases."""

    def verdict(
        status: TestStatus, findings: Sequence[Finding] = (), **more: object
    ) -> TestVerdict:
        head = test.model_dump(include={"name", "level", "cases"})
        return TestVerdict.model_validate({**head, "status": status, "findings": findings, **more})

    if test.needs and not test.cases:
        message = f"it needs {test.needs}"
        unmet = Finding(
            type="requirement", status="not-applicable", message=message, location=test.location
        )
        return verdict("not-applicable", [unmet])
    cases = {name: seen[name] for name in test.cases}
    judged = {name: one for name, one in cases.items() if not (one.problem or one.cancelled)}
    if test.xfail:
        findings = [_expected_failure(test, name, one) for name, one in judged.items()]
    else:
        findings = [
            finding.model_copy(update={"probe": name})
            for name, one in judged.items()
            for finding in one.failures or one.findings
            if finding.status != "pass"
        ]
    if any(finding.status == "fail" for finding in findings):
        return verdict("fail", findings)
    if problem := next((one.problem for one in cases.values() if one.problem), None):
        return verdict("error", findings, problem=problem)
    if len(judged) < len(cases):
        return verdict("cancelled")
    if test.xfail:
        return verdict("xfail", findings)
    if not test.cases:  # a paper's narration is read with none
        return verdict("pass", findings)

    scheme = cases[test.cases[0]].end().start.scheme
    alone = Evaluation(test, cases, {}, released, scheme.precision)
    groups = _by_precision(test, scheme, peers).items()
    together = [Evaluation(test, cases, group, released, width) for width, group in groups]
    for requirement in (one for one in test.require if not one.timed):
        for evaluation in together if together and scheme.compared(requirement) else [alone]:
            findings += evaluation.check(requirement)
    statuses = {finding.status for finding in findings} or {"pass"}
    order: tuple[TestStatus, ...] = ("fail", "error", "warn", "pass", "not-applicable")
    return verdict(next(status for status in order if status in statuses), findings)


def _by_precision(test: Test, scheme: Scheme, peers: Peers) -> dict[Precision, Peers]:
    """A peer that showed nothing goes with our own precision, where its absence is reported."""
    first = test.cases[0]
    shown = {peer: seen[first] for peer, seen in peers.items() if first in seen}
    groups = {precision: set(group) for precision, group in by_precision(scheme, shown).items()}
    groups.setdefault(scheme.precision, set()).update(peers.keys() - shown.keys())
    return {
        precision: {peer: seen for peer, seen in peers.items() if peer in group}
        for precision, group in groups.items()
        if group and test.needs in (None, precision)
    }


def _expected_failure(test: Test, case: str, seen: Observation) -> Finding:
    for failure in seen.failures:
        if failure.type == "reproducibility":
            return failure.model_copy(update={"probe": case})
        if failure.type == test.xfail and test.xfail_quantity in (
            None,
            failure.details["quantity"],
        ):
            message = f"as expected, {failure.message}"
            update = {"status": "pass", "message": message, "probe": case, "remediation_hint": None}
            return failure.model_copy(update=update)
    instead = f"first {seen.failures[0].message}" if seen.failures else "it ran to its end"
    return Finding(
        type="xfail",
        status="fail",
        message=f"the case should fail the {test.xfail} check, but {instead}",
        location=test.location,
        probe=case,
        remediation_hint=_xfail_hint(test, seen),
    )


def _xfail_hint(test: Test, seen: Observation) -> str:
    if test.xfail != "guard":
        return _MEND
    if any(failure.type == "error-flag" for failure in seen.failures):
        return (
            "the routine refused, but named none of the guards that `weatherproof interface` "
            "numbers: give that number as its status, or in a binding write "
            "`{error: flag, guards: {VALUE: NUMBER}}`"
        )
    return f"{_MEND}; a routine of your own must itself refuse what its function's guards refuse"
