"""Judge ``speedup() >= LIMIT`` from the timings of a kernel and its release, allowing for noise."""

from collections.abc import Mapping
from pathlib import Path

from weatherproof.conductor.judging.bench import conclude
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.store.workspace import read_record
from weatherproof.conductor.tuning.statistics import speedup
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Requirement, Test
from weatherproof.schemas.telemetry import HOLDS
from weatherproof.schemas.tuning import Timings
from weatherproof.schemas.verdicts import TestVerdict

Seen = Mapping[str, Observation]

QUANTITY = "speedup()"


def judge_again(folder: Path, test: Test, verdict: TestVerdict, seen: Seen) -> TestVerdict:
    """From the timings in a run folder. It has the record of a release, if there was one."""
    if not is_due(test, verdict):
        return verdict
    paths = {case: folder / file_of(case) for case in test.cases if (folder / "release").is_dir()}
    if not all(path.exists() for path in paths.values()):
        return verdict.model_copy(update={"status": "cancelled"})
    timings = {case: read_record(path, Timings) for case, path in paths.items()}
    return with_speed(test, verdict, seen, timings)


def file_of(case: str) -> str:
    return f"speed/{case}.json"


def is_due(test: Test, verdict: TestVerdict) -> bool:
    """What gives a wrong answer is not timed."""
    unspoilt = verdict.status in ("pass", "warn", "not-applicable")
    return unspoilt and any(requirement.timed for requirement in test.require)


def limit_of(requirement: Requirement, seen: Observation) -> float:
    return seen.end().number(requirement.operands[1])


def with_speed(
    test: Test, verdict: TestVerdict, seen: Seen, timings: Mapping[str, Timings]
) -> TestVerdict:
    findings = (
        *verdict.findings,
        *(
            finding(requirement, case, limit_of(requirement, seen[case]), timings.get(case))
            for requirement in test.require
            for case in test.cases
            if requirement.timed
        ),
    )
    status = conclude(test.name, findings, ()).status
    return verdict.model_copy(update={"status": status, "findings": findings})


def finding(requirement: Requirement, case: str, limit: float, timings: Timings | None) -> Finding:
    """It passes or fails only if all that the noise leaves possible does."""

    def said(status: str, message: str, **more: object) -> Finding:
        head = {"type": "requirement", "location": requirement.location, "probe": case}
        details = {"quantity": QUANTITY}
        rest = {"relation": requirement.text, "details": details, "status": status}
        return Finding.model_validate({**head, **rest, "message": message, **more})

    if timings is None:
        return said("not-applicable", "there is no release to be timed against")
    label, holds = f"release {timings.release}", HOLDS[requirement.relations[0]]
    if timings.untimed:
        hint = "raise the minor `spec_version`, and promote that, for a release that can be"
        return said("warn", f"{label} was not timed: {timings.untimed}", remediation_hint=hint)
    if timings.same_source:
        message = f"the source is that of {label}, so it is exactly as fast"
        return said("pass" if holds(1, limit) else "fail", message, observation=1, threshold=limit)
    found = speedup(timings.theirs, timings.ours)
    message = f"against {label} it is {found}, over {found.rounds} rounds"
    figures = {"observation": found.estimate, "threshold": limit}
    if holds(found.low, limit):
        return said("pass", message, **figures)
    if timings.foreign_cores:  # a failure stands for ever, so it needs a quiet site
        message += f"; others were using {timings.foreign_cores:g} cores, so that decides nothing"
        return said("error", message, **figures, remediation_hint="run again when the site is idle")
    if holds(found.high, limit):
        hint = "time a longer case, or leave more room under the limit, as with `speedup() >= 0.9`"
        return said(
            "error", f"{message}, which is too noisy to judge", **figures, remediation_hint=hint
        )
    hint = (
        "if the release was tuned, `weatherproof tune` this; if the cost is meant, lower the limit"
    )
    return said("fail", f"{message}, and {limit:g} is required", **figures, remediation_hint=hint)
