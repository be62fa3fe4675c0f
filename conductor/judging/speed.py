"""Judge ``speedup() >= LIMIT``: time a kernel and its release in turns, and allow for noise."""

import asyncio
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from weatherproof.actors.critics.panel import Panel
from weatherproof.conductor.judging.bench import Bench, conclude
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.phases.producing import read_binary
from weatherproof.conductor.releases import timing
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.conductor.store.verdicts import read_source_meta
from weatherproof.conductor.store.workspace import as_bytes, read_checked, read_record
from weatherproof.conductor.tuning.racing import Lane, race
from weatherproof.conductor.tuning.statistics import speedup
from weatherproof.kernels.backend import Files, backend_for
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.protocol import encode_case
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Requirement, Test
from weatherproof.schemas.jobs import JobResult
from weatherproof.schemas.telemetry import HOLDS
from weatherproof.schemas.tuning import Timings
from weatherproof.schemas.verdicts import TestVerdict

Seen = Mapping[str, Observation]

QUANTITY = "speedup()"
ROUNDS = (10, 14, 24)
"""It times so many more, until the answer is clear."""


class Stopwatch:
    """It times each of a node's cases at most once, and keeps the timings for the run folder."""

    def __init__(self, bench: Bench) -> None:
        self.files: dict[str, bytes] = {}
        self._bench, self._turn = bench, asyncio.Lock()
        self._timings: dict[str, Timings] = {}
        self._released: Files | None = None

    async def judge(self, test: Test, verdict: TestVerdict, seen: Seen) -> TestVerdict:
        """Add the test's requirements on speed to the verdict on its others."""
        if not _is_due(test, verdict):
            return verdict
        bench, baseline = self._bench, self._bench.node.baseline
        try:
            if baseline:
                await bench.seen([case.name for case in bench.scheme.cases])  # for a quiet site
            async with self._turn:
                for case in (case for case in test.cases if case not in self._timings):
                    if baseline:
                        self._timings[case] = await self._time(baseline, case, seen[case])
                        self.files[_file(case)] = as_bytes(self._timings[case])
        except WeatherproofError as error:
            return verdict.model_copy(update={"status": "error", "problem": error.problem})
        return _with_speed(test, verdict, seen, self._timings)

    async def _time(self, baseline: Baseline, name: str, seen: Observation) -> Timings:
        context, node = self._bench.context, self._bench.node
        threads = node.placement.target.threads
        found = blank = Timings(release=baseline.release_id, threads=threads)
        source = read_checked(node.source, read_source_meta(node).files)
        if timing.has_source(baseline, source):
            return found.model_copy(update={"same_source": True})
        case = next(case for case in node.scheme.cases if case.name == name)
        prepared = await context.on_host(partial(prepare, node.scheme, case))
        ours = await context.on_host(partial(encode_case, prepared.inputs))
        theirs = timing.input_for(baseline, node.compiled.spec, node.scheme, name, ours)
        if isinstance(theirs, str):
            return found.model_copy(update={"untimed": theirs})
        lanes = [
            Lane(read_binary(node)[1], threads, ours),
            Lane(await self._build(baseline), threads, theirs),
        ]
        tests = (test for test in self._bench.scheme.tests if name in test.cases)
        required = [one for test in tests for one in test.require if one.timed]
        for rounds in ROUNDS:
            heat = await race(context, node, f"{name} against the release", lanes, rounds)
            mine, other = heat.lanes
            if mine.failure:
                raise WeatherproofError("run_failed", f"when `{name}` was timed, {mine.failure}")
            panel = Panel(prepared.expectations)
            panel.feed(other.frames if theirs is ours and not other.failure else b"")
            if failure := other.failure or next((f.message for f in panel.failures), None):
                return blank.model_copy(update={"untimed": f"it cannot run this case: {failure}"})
            # What was timed at a busy site gives way to the next heat.
            kept = blank if found.foreign_cores else found
            times = {"ours": (*kept.ours, *mine.seconds), "theirs": (*kept.theirs, *other.seconds)}
            found = kept.model_copy(update={**times, "foreign_cores": heat.foreign_cores})
            if all(
                finding(one, name, _limit(one, seen), found).status != "error" for one in required
            ):
                break
        return found

    async def _build(self, baseline: Baseline) -> Files:
        """With today's tools, so that the two differ in their source alone."""
        context, node = self._bench.context, self._bench.node
        if self._released is None:
            backend = backend_for(node.placement.target)
            job = backend.build(timing.bundle(baseline), node.tools)
            if compiler := node.tools.site.compiler(backend.LANGUAGE):
                job = job.model_copy(update={"environment": compiler.environment | job.environment})

            async def attempt() -> JobResult:
                result = await context.dispatch(node, job)
                if result.ending != "finished":
                    what = f"the build of release {baseline.release_id}"
                    raise context.failure(node, job, result, "build_failed", what)
                return result

            self._released = (await context.retrying(node, attempt)).outputs
        return self._released


def judge_again(folder: Path, test: Test, verdict: TestVerdict, seen: Seen) -> TestVerdict:
    """From the timings in a run folder. It has the record of a release, if there was one."""
    if not _is_due(test, verdict):
        return verdict
    paths = {case: folder / _file(case) for case in test.cases if (folder / "release").is_dir()}
    if not all(path.exists() for path in paths.values()):
        return verdict.model_copy(update={"status": "cancelled"})
    timings = {case: read_record(path, Timings) for case, path in paths.items()}
    return _with_speed(test, verdict, seen, timings)


def _file(case: str) -> str:
    return f"speed/{case}.json"


def _is_due(test: Test, verdict: TestVerdict) -> bool:
    """What gives a wrong answer is not timed."""
    unspoilt = verdict.status in ("pass", "warn", "not-applicable")
    return unspoilt and any(requirement.timed for requirement in test.require)


def _limit(requirement: Requirement, seen: Observation) -> float:
    return seen.end().number(requirement.operands[1])


def _with_speed(
    test: Test, verdict: TestVerdict, seen: Seen, timings: Mapping[str, Timings]
) -> TestVerdict:
    findings = (
        *verdict.findings,
        *(
            finding(requirement, case, _limit(requirement, seen[case]), timings.get(case))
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
