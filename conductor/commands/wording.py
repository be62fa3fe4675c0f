"""Findings and verdicts, as lines for a person."""

import math
from collections.abc import Iterable

from weatherproof.conductor.commands.output import local
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.sites import describe_place
from weatherproof.schemas.verdicts import TestVerdict, Verdict

_MOST_FINDINGS = 3
_MOST_FIGURES = 5
_MOST_ADVICE = 3


def explain(finding: Finding) -> list[str]:
    """A finding, as lines to indent under a heading."""
    lines = [f"{finding.probe}: " * bool(finding.probe) + finding.message]
    if finding.location:
        what = finding.relation or (finding.location.text or "").strip()
        lines.append(f"  {finding.location}" + f": {what}" * bool(what))
    if finding.remediation_hint:
        lines.append(f"  hint: {finding.remediation_hint}")
    return [local(line) for line in lines]


def troubles(verdict: Verdict) -> list[str]:
    """What went wrong. Tests that one cause has sunk together are listed together."""
    lines = local(verdict.problem).splitlines() if verdict.problem else []
    causes: dict[tuple[str, ...], list[str]] = {}
    for test in verdict.tests:
        bad = [f for f in test.findings if f.status in ("warn", "fail", "error")]
        cause = [line for finding in bad[:_MOST_FINDINGS] for line in explain(finding)]
        cause = [
            one for at, one in enumerate(cause) if not (_is_hint(one) and one in cause[at + 1 :])
        ]
        cause += [f"and {len(bad) - _MOST_FINDINGS} more"] * (len(bad) > _MOST_FINDINGS)
        cause += local(test.problem).splitlines() if test.problem else []
        if cause:
            causes.setdefault(tuple(cause), []).append(test.name)
    for shown, names in causes.items():
        lines += [", ".join(names), *(f"  {line}" for line in shown)]
    return lines


def _is_hint(line: str) -> bool:
    return line.startswith("  hint: ")


def own_code(verdict: Verdict) -> list[str]:
    """Which routines were the user's, and the start of what the linter says of them."""
    whose = "the model's" if verdict.authorship else "your"
    lines = [
        f"{whose} code: {', '.join(own.functions)} of {spec_id}, from {own.folder}"
        for spec_id, own in verdict.own_code.items()
    ]
    lines += [f"advice: {line}" for line in verdict.advice[:_MOST_ADVICE]]
    if (more := len(verdict.advice) - _MOST_ADVICE) > 0:
        lines.append(f"advice: and {more} more, in verdict.json; none changes the status")
    return [local(line) for line in lines]


def attempts(verdict: Verdict) -> list[str]:
    """A model's earlier attempts, and why it was not asked again."""
    if (by := verdict.authorship) is None:
        return []
    lines = [f"attempt {number}: {one.summary}" for number, one in enumerate(by.failed, 1)]
    return [*map(local, lines), *(local(by.escalation).splitlines() if by.escalation else ())]


def figures(verdict: Verdict) -> list[str]:
    """What each test of a passing verdict measured."""
    width = max(len(test.name) for test in verdict.tests)
    return [
        local(f"{'' if number else test.name:<{width}}  {line}")
        for test in verdict.tests
        for number, line in enumerate(_measured(test))
    ]


def _measured(test: TestVerdict) -> list[str]:
    if not test.findings:
        return [test.status]
    first = test.findings[0]
    if test.status == "not-applicable":
        return [f"not applicable: {first.message}"]
    if test.status == "xfail":
        return [f"stopped by the {first.type} check at step {first.details['step']}, as expected"]
    if first.type == test.name and not test.name.isidentifier():  # a check of the spec's paper
        return [finding.message for finding in test.findings]
    if first.type == "checked":
        count, cut = len(test.findings), sum(bool(f.details["cut"]) for f in test.findings)
        return [
            f"no fault in {count} case{'s' * (count != 1)}"
            + f", {cut} of them cut short" * bool(cut)
        ]
    if first.type == "columns":
        gap = max(finding.observation or 0.0 for finding in test.findings)
        how = f"to {gap:.3g} eps" if gap else "bit for bit"
        return [f"{how}, when permuted and when split"]
    if first.type == "reference":
        gaps = [finding.observation for finding in test.findings if finding.observation is not None]
        gap, undrawn = max(gaps), len(test.findings) - len(gaps)
        how = f"to {gap:.3g} eps" if gap else "bit for bit"
        return [
            f"{how}, on {len(gaps)} drawn inputs"
            + f"; {undrawn} could not be drawn" * bool(undrawn)
        ]
    compared = [finding for finding in test.findings if "peer" in finding.details]
    largest = [_difference(max(compared, key=_size))] if compared else []
    if first.type == "comparison":
        absent = (f.message for f in test.findings if f.status == "not-applicable")
        return [*largest, *dict.fromkeys(absent)]
    if any("quantity" not in f.details for f in test.findings if f.observation is not None):
        return list(dict.fromkeys(finding.message for finding in test.findings))[:_MOST_FINDINGS]
    seen: dict[tuple[str, str], list[str]] = {}
    for finding in (f for f in test.findings if f.observation is not None):
        what = str(finding.details["quantity"]), str(finding.details.get("unit") or "1")
        seen.setdefault(what, []).append(f"{finding.observation:.5g}")
    return [
        f"{name} = {', '.join(values[:_MOST_FIGURES])}"
        + ", ..." * (len(values) > _MOST_FIGURES)
        + f" {unit}" * (unit != "1")
        for (name, unit), values in seen.items()
    ] + largest


def largest_difference(verdicts: Iterable[Verdict]) -> str | None:
    """Over all that a run compared, if it compared anything."""
    compared = [
        (verdict, finding)
        for verdict in verdicts
        for test in verdict.tests
        for finding in test.findings
        if "peer" in finding.details
    ]
    if not compared:
        return None
    ours, finding = max(compared, key=lambda pair: _size(pair[1]))
    if not _size(finding):
        return "largest difference: none; all that was compared is equal"
    place = describe_place(ours.target, ours.site, ours.toolchain, emulated=ours.emulated)
    return local(f"largest difference: {ours.spec_id} on {place} {_difference(finding)}")


def _size(finding: Finding) -> float:
    size = float(str(finding.details["difference"] or 0))
    return math.inf if math.isnan(size) else size


def _difference(finding: Finding) -> str:
    details = finding.details
    if not _size(finding):
        return f"does not differ from {details['peer']}"
    return (
        f"differs from {details['peer']} by {_size(finding):.3g} of its scale, "
        f"in case {finding.probe}, in {details['field']} at {details['cell']}"
    )
