"""The gates on how a run was conducted: all was used, all was reported, and all was kept."""

from collections.abc import Iterator

from weatherproof.conductor.integrity.gates.dossier import Dossier, breaches, counted, said
from weatherproof.conductor.store.workspace import read_record
from weatherproof.schemas.artifacts import BinaryMeta, DependencyGraph
from weatherproof.schemas.events import CriticSignal, JobFinished, TestsFixed
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.telemetry import FRAMES_FILE
from weatherproof.schemas.verdicts import REFERENCE_TEST, is_sound

_CLAIMED = ("pass", "warn", "xfail")
"""A test with any other status claims nothing of its cases."""


def tool_use_verified(dossier: Dossier) -> list[Finding]:
    message = f"{counted(len(dossier.judged), 'case')} on record"
    if not dossier.aggregate.with_dependencies:
        message += "; its dependencies were not judged, by request"
    return breaches(list(_unused(dossier))) or [said("pass", message)]


def _unused(dossier: Dossier) -> Iterator[str]:
    verdict = dossier.verdict
    for test in (test for test in verdict.tests if test.status in _CLAIMED):
        for case in (case for case in test.cases if case not in dossier.judged):
            yield f"`{test.name}` rests on the case `{case}`, of which there is no record"
    for declared, claimed in dossier.tests:
        checked = {finding.relation for finding in claimed.findings}
        for requirement in declared.require:
            if claimed.status == "pass" and declared.cases and requirement.text not in checked:
                yield f"`{declared.name}` passed, and `{requirement.text}` was never checked"
    if not is_sound(verdict.status):
        return
    named = {test.name for test in verdict.tests} | verdict.left_out.keys()
    for name in (*(test.name for test in dossier.scheme.tests), REFERENCE_TEST):
        if name not in named:
            yield f"the test `{name}` was never judged"
    if dossier.aggregate.with_dependencies:
        graph = read_record(dossier.ir / "dependency_graph.json", DependencyGraph)
        beneath = {member.spec_id for member in dossier.aggregate.dependencies}
        for node in (node for node in graph.nodes if node.spec_id == verdict.spec_id):
            for name in (name for name in node.dependencies if name not in beneath):
                yield f"the dependency `{name}` has no verdict"


def not_hard_coded(dossier: Dossier) -> list[Finding]:
    if dossier.verdict.without_reference:
        return [said("not-applicable", "a function has no body, so there is no reference")]
    tests = (test for test in dossier.verdict.tests if test.name == REFERENCE_TEST)
    findings = [one for test in tests for one in test.findings if one.type == "reference"]
    for wrong in (one for one in findings if one.status == "fail"):
        message = f"the kernel disagrees with the reference on a drawn input: {wrong.message}"
        return [said("fail", message, probe=wrong.probe)]
    agreed = [one for one in findings if one.status == "pass" and one.probe in dossier.judged]
    whole = any(t.name == REFERENCE_TEST and t.status in _CLAIMED for t in dossier.verdict.tests)
    if not (agreed and whole):
        return [said("not-applicable", "the comparison with the reference did not end")]
    return [said("pass", f"agrees with the reference on {counted(len(agreed), 'drawn input')}")]


def nothing_swallowed(dossier: Dossier) -> list[Finding]:
    cases, warnings = dossier.diagnostics.cases, dossier.diagnostics.compiler_warnings
    flags = sorted({flag for case in cases.values() for flag in case.floating_point_flags})
    message = "every failure on record is in the verdict"
    message += f"; floating-point flags were raised: {', '.join(flags)}" * bool(flags)
    message += "; the compiler's warnings are in diagnostics.json" * bool(warnings.strip())
    shown = {"floating_point_flags": flags, "compiler_warnings": bool(warnings.strip())}
    return breaches(list(_swallowed(dossier))) or [said("pass", message, details=shown)]


def _swallowed(dossier: Dossier) -> Iterator[str]:
    failures = {case: event.failures for case, event in dossier.judged.items() if event.failures}
    for declared, claimed in dossier.tests:
        for case in (case for case in declared.cases if case in failures):
            if claimed.status in ("pass", "warn") or (
                claimed.status == "xfail" and declared.xfail not in failures[case]
            ):
                yield f"`{claimed.name}` hides that `{case}` failed the {failures[case][0]} check"
    # The tests that draw inputs try again when a guard refuses one.
    own = {case.name for case in dossier.scheme.cases}
    for signal in dossier.of(CriticSignal):
        if signal.case in own and not signal.expected and is_sound(dossier.verdict.status):
            yield f"a critic stopped `{signal.case}`, unreported: {signal.finding.message}"
    for case, event in dossier.judged.items():
        shown = dossier.diagnostics.cases.get(case)
        lost = set(event.floating_point_flags) - set(shown.floating_point_flags if shown else ())
        if lost and case in own:
            yield f"`{case}` raised the flag {min(lost)}, which is not shown"
    path = dossier.pipeline / "binary" / str(dossier.verdict.binary_id) / "binary_meta.json"
    if read_record(path, BinaryMeta).warnings != dossier.diagnostics.compiler_warnings:
        yield "the compiler's warnings are not shown as it gave them"


def nothing_discarded(dossier: Dossier) -> list[Finding]:
    message = "every case and frame on record is kept"
    if left_out := len(dossier.verdict.left_out):
        message += f"; the level, fixed beforehand, left out {counted(left_out, 'test')}"
    return breaches(list(_discarded(dossier))) or [said("pass", message)]


def _discarded(dossier: Dossier) -> Iterator[str]:
    verdict = dossier.verdict
    for fixed in dossier.of(TestsFixed):
        for test in dossier.scheme.tests:
            if test.name in verdict.left_out and test.level <= fixed.level:
                yield f"`{test.name}` was left out, though the run was to go through {fixed.level}"
    for declared, claimed in dossier.tests:
        for case in (case for case in declared.cases if case not in claimed.cases):
            yield f"`{declared.name}` was judged without its case `{case}`"
    given: dict[str | None, set[str | None]] = {}
    for job in dossier.of(JobFinished):
        if job.ending == "finished" and job.binary_id == verdict.binary_id:
            given.setdefault(job.case, set()).add(job.outputs.get(FRAMES_FILE))
    for case, event in dossier.judged.items():
        if dossier.kept(case) != event.files:
            yield f"the evidence of `{case}` is not kept as it was judged"
        # The one rule fixed in advance: frames after the first that fails are dropped.
        if case in given and not event.failures and event.files.get(FRAMES_FILE) not in given[case]:
            yield f"the frames of `{case}` that were judged are not all that its run gave"
