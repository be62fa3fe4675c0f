"""``post_judge``: hold each of the judge's findings against the results that it was shown."""

import math

from weatherproof.conductor.store.verdicts import Outcome
from weatherproof.schemas.advice import Citation, GradedRemark, Opinion, Remark
from weatherproof.schemas.base import Model
from weatherproof.schemas.verdicts import Status, TestStatus

MAX_FINDINGS = 10
_MAX_MESSAGES = 12
"""Of one test."""
_ROUNDING = 0.01
"""By how much a figure may be misquoted."""


class ShownTest(Model):
    status: TestStatus
    cases: tuple[str, ...]
    findings: tuple[str, ...]


class Results(Model):
    """All that the judge is told of a run, and so all that it can cite."""

    status: Status
    tests: dict[str, ShownTest]
    left_out: tuple[str, ...]
    cases: tuple[str, ...]
    figures: dict[str, float]


def results_of(outcome: Outcome) -> Results:
    tests = {}
    for test in outcome.tests:
        gravest = sorted(test.findings, key=lambda finding: finding.status == "pass")
        said = (
            f"{one.status}: " + "; ".join(filter(None, (one.probe, one.relation, one.message)))
            for one in gravest[:_MAX_MESSAGES]
        )
        tests[test.name] = ShownTest(status=test.status, cases=test.cases, findings=tuple(said))
    figures = {
        f"{case}.{name}": float(f"{value:.6g}")
        for case, seen in outcome.diagnostics.cases.items()
        for name, value in ({"steps": seen.steps, "time": seen.time} | seen.metrics).items()
        if value is not None
    }
    cases = (*outcome.diagnostics.cases, *(case for test in outcome.tests for case in test.cases))
    return Results(
        status=outcome.status,
        tests=tests,
        left_out=tuple(outcome.left_out),
        cases=tuple(dict.fromkeys(cases)),
        figures=figures,
    )


def grade(opinion: Opinion, results: Results) -> tuple[GradedRemark, ...]:
    graded: list[GradedRemark] = []
    for remark in opinion.findings:
        why = _fault(remark, results)
        if not why and sum(not one.discarded for one in graded) == MAX_FINDINGS:
            why = f"only the first {MAX_FINDINGS} findings count"
        graded.append(GradedRemark(**dict(remark), discarded=why))
    return tuple(graded)


def _fault(remark: Remark, results: Results) -> str | None:
    if not remark.message.strip():
        return "it says nothing"
    if not remark.cites:
        return "it cites no test, case or figure"
    return next(filter(None, (_false(citation, results) for citation in remark.cites)), None)


def _false(citation: Citation, results: Results) -> str | None:
    known = {
        "test": (*results.tests, *results.left_out),
        "case": results.cases,
        "figure": tuple(results.figures),
    }
    if citation.name not in known[citation.kind]:
        return f"there is no {citation.kind} `{citation.name}`"
    if citation.kind == "figure" and citation.value is not None:
        real = results.figures[citation.name]
        if not math.isclose(citation.value, real, rel_tol=_ROUNDING):
            return f"`{citation.name}` is {real:g}, and not {citation.value:g}"
    return None
