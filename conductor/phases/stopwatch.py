"""Time a kernel and its release in turns, for the tests that require a speed."""

import asyncio
from functools import partial

from weatherproof.actors.critics.panel import Panel
from weatherproof.conductor.judging import speed
from weatherproof.conductor.judging.bench import Bench
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.producing import read_binary
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.releases import timing
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.conductor.store.verdicts import read_source_meta
from weatherproof.conductor.store.workspace import as_bytes, read_checked
from weatherproof.conductor.tuning.racing import Lane, race
from weatherproof.kernels.backend import Files, backend_for
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.protocol import encode_case
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.ir import Test
from weatherproof.schemas.jobs import JobResult
from weatherproof.schemas.tuning import Timings
from weatherproof.schemas.verdicts import TestVerdict

ROUNDS = (10, 14, 24)
"""It times so many more, until the answer is clear."""


class Stopwatch:
    """It times each of a node's cases at most once, and keeps the timings for the run folder."""

    def __init__(self, context: Context, node: Node, bench: Bench) -> None:
        self.files: dict[str, bytes] = {}
        self._context, self._node, self._bench = context, node, bench
        self._turn = asyncio.Lock()
        self._timings: dict[str, Timings] = {}
        self._released: Files | None = None

    async def judge(self, test: Test, verdict: TestVerdict, seen: speed.Seen) -> TestVerdict:
        """Add the test's requirements on speed to the verdict on its others."""
        if not speed.is_due(test, verdict):
            return verdict
        bench, baseline = self._bench, self._node.baseline
        try:
            if baseline:
                await bench.seen([case.name for case in bench.scheme.cases])  # for a quiet site
            async with self._turn:
                for case in (case for case in test.cases if case not in self._timings):
                    if baseline:
                        self._timings[case] = await self._time(baseline, case, seen[case])
                        self.files[speed.file_of(case)] = as_bytes(self._timings[case])
        except WeatherproofError as error:
            return verdict.model_copy(update={"status": "error", "problem": error.problem})
        return speed.with_speed(test, verdict, seen, self._timings)

    async def _time(self, baseline: Baseline, name: str, seen: Observation) -> Timings:
        context, node = self._context, self._node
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
            said = (speed.finding(one, name, speed.limit_of(one, seen), found) for one in required)
            if all(one.status != "error" for one in said):
                break
        return found

    async def _build(self, baseline: Baseline) -> Files:
        """With today's tools, so that the two differ in their source alone."""
        context, node = self._context, self._node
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
