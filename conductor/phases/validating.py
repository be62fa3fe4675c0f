"""The Validate phase of one node: run its cases side by side, and judge each test as it can be."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from weatherproof.conductor.integrity.sealing import tests_fixed
from weatherproof.conductor.judging import (
    calls,
    columns,
    comparison,
    evaluating,
    faults,
    reference,
    regression,
    requirements,
)
from weatherproof.conductor.judging.bench import Subject, Unwritten
from weatherproof.conductor.judging.checked import Screening
from weatherproof.conductor.judging.comparison import Peers
from weatherproof.conductor.judging.observation import Observation, refused
from weatherproof.conductor.phases import evidence
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.meeting import Meeting
from weatherproof.conductor.phases.producing import read_binary
from weatherproof.conductor.phases.stopwatch import Stopwatch
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.store.verdicts import Outcome, remember_failed_seed
from weatherproof.kernels.cases import Prepared, SetupGuardError, prepare, require_room_for_all
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.ir import Case, Scheme, Test
from weatherproof.schemas.specs import Level
from weatherproof.schemas.verdicts import (
    CaseDiagnostics,
    Diagnostics,
    Performance,
    TestVerdict,
    is_sound,
    worst,
)

if TYPE_CHECKING:
    from weatherproof.conductor.paper.review import Review

T = TypeVar("T")

UNWRITTEN: tuple[Unwritten, ...] = (reference.judge, columns.judge, calls.judge, regression.judge)
"""The tests that a spec did not write, in the order in which a verdict lists them."""


@dataclass
class Validation:
    """It is the ``Bench`` of the unwritten tests."""

    context: Context
    node: Node
    seeds: Sequence[int]
    meeting: Meeting
    arrive: Callable[[], None]
    """Called when its own cases have ended, so that its peers can read what they gave."""
    clear: Callable[[], None]
    """Called when all is sound but for comparisons, which may have to wait for other sites."""
    force: bool
    keep_going: bool
    level: Level
    review: "Review | None"
    """If the spec states a paper."""
    subject: Subject = field(init=False)
    scheme: Scheme = field(init=False)
    _running: dict[str, asyncio.Task[Observation]] = field(default_factory=dict)
    _met: dict[str, dict[str, Observation]] = field(default_factory=dict)
    """What each peer showed."""
    _failed: bool = False
    _halted: bool = False
    _compared: Collection[str] = ()
    """The cases that peers need, whatever becomes of this node."""

    async def run(self) -> Outcome:
        context, node = self.context, self.node
        whole = await context.on_host(lambda: node.scheme)
        self.subject = Subject(
            node.compiled.spec,
            whole,
            node.placement.target,
            node.source,
            bool(node.sources),
            node.baseline,
        )
        # No spec passes with none of its own tests run.
        levels = (test.level for test in whole.tests if test.cases)
        level = max(self.level, min(levels, default=self.level))
        scheme = self.scheme = whole.through(level)
        await context.on_host(partial(require_room_for_all, scheme))
        context.ledger.record(tests_fixed(node, level))
        meta, binary = read_binary(node)
        self._binaries = {node: binary} | (
            {node.twin: read_binary(node.twin)[1]} if node.twin else {}
        )
        self._screening = Screening(partial(self._run_in, node.twin) if node.twin else None)
        self._stopwatch = Stopwatch(context, node, self)
        doomed = {case for test in scheme.tests if test.xfail for case in test.cases}
        comparing = [test for test in scheme.tests if node.peers and scheme.compares_targets(test)]
        self._compared = {case for test in comparing for case in test.cases}
        if unasked := bool(node.peers and not any(map(whole.compares_targets, whole.tests))):
            self._compared = [case.name for case in scheme.cases if case.name not in doomed]
        for case in scheme.cases:
            self._launch(case.name, partial(self._case, case, xfail=case.name in doomed))
        judges: list[asyncio.Task[TestVerdict | None]] = [
            *(asyncio.create_task(self._test(test)) for test in scheme.tests),
            *(asyncio.create_task(self._unwritten(judge)) for judge in UNWRITTEN),
        ]
        reviewing = asyncio.create_task(self._paper())
        try:
            await self.seen([case.name for case in scheme.cases])
            self.arrive()
            waits = [*(test in comparing for test in scheme.tests), *[False] * len(UNWRITTEN)]
            own_tests = await asyncio.gather(
                *(j for j, w in zip(judges, waits, strict=True) if not w)
            )
            checks = await reviewing
            ended = await self.seen(list(self._running))
            if node.sources:
                checks = [self._screening.verdict(ended), *checks]
            if node.peers and is_sound(worst(t.status for t in (*own_tests, *checks) if t)):
                self.clear()
                if unasked:
                    judges.append(asyncio.create_task(self._comparison(list(self._compared))))
            tests = [*filter(None, await asyncio.gather(*judges)), *checks]
            seen = await self.seen(list(self._running))
        finally:
            everything = [*judges, reviewing, *self._running.values()]
            for task in everything:
                task.cancel()
            await asyncio.gather(*everything, return_exceptions=True)  # the first is being raised

        own = {case.name: seen[case.name] for case in scheme.cases}
        cases = await context.on_host(lambda: {n: self._diagnose(one) for n, one in own.items()})
        timed = {} if node.placement.target.emulated else own
        speeds = {name: speed for name, one in timed.items() if (speed := one.speed())}
        ran = () if node.placement.target.emulated else seen.values()
        device = "; ".join(sorted({one.device for one in ran if one.device})) or None
        met = list(self._met.items())
        return Outcome(
            worst(test.status for test in tests),
            tests=tuple(tests),
            level=level,
            left_out={test.name: test.level for test in whole.tests if test.level > level},
            complete=not {"cancelled", "error"} & {t.status for t in tests}
            and not any(map(comparison.lacks_a_peer, tests)),
            seeds=tuple(self.seeds),
            diagnostics=Diagnostics(cases=cases, compiler_warnings=meta.warnings),
            performance=Performance(
                cpu=meta.fingerprint.machine.cpu, device=device, build=meta.notes, cases=speeds
            ),
            evidence={
                name: one.folder
                for name, one in (seen | self._screening.evidence()).items()
                if one.folder
            },
            files={**self._stopwatch.files, **(self.review.files() if self.review else {})},
            peers={label: evidence.of_a_peer(shown) for label, shown in met},
            peer_evidence={
                f"peers/{number}/{case}": one.folder
                for number, (_, shown) in enumerate(met, 1)
                for case, one in shown.items()
                if one.folder
            },
        )

    async def _unwritten(self, judge: Unwritten) -> TestVerdict | None:
        verdict = await judge(self)
        if verdict and verdict.status == "fail":
            self.give_up()
        return verdict

    async def _paper(self) -> list[TestVerdict]:
        return await self.review.judge(self.seen, self.give_up) if self.review else []

    def _prepare(self, case: Case, node: Node | None = None) -> Prepared:
        prepared = prepare((node or self.node).scheme, case)
        return self.review.keeping_history(prepared) if self.review else prepared

    async def on_host(self, work: Callable[[], T]) -> T:
        return await self.context.on_host(work)

    def remember(self, seed: int) -> None:
        remember_failed_seed(self.context.workspace, self.node, seed)

    def launch(self, prepared: Prepared) -> str:
        name = prepared.start.case.name
        self._launch(name, partial(self._observe, prepared))
        return name

    def _launch(self, name: str, observe: Callable[[], Awaitable[Observation]]) -> None:
        assert name not in self._running, name

        async def guarded() -> Observation:
            try:
                async with self.context.dispatchers[self.node.placement.site_name].pace.cases:
                    seen = await observe()
                if not seen.cancelled:
                    self.context.ledger.record(evidence.judged(self.node, name, seen))
            except WeatherproofError as error:
                return Observation(problem=error.problem)
            return seen

        self._running[name] = asyncio.create_task(guarded())
        if self._halted:
            self._running[name].cancel()

    async def seen(self, names: Sequence[str]) -> dict[str, Observation]:
        tasks = {name: self._running[name] for name in names}
        if tasks:
            await asyncio.wait(tasks.values())
        return {
            n: Observation(cancelled=True) if t.cancelled() else t.result()
            for n, t in tasks.items()
        }

    def give_up(self) -> None:
        """The node has failed, so its other cases can no longer matter."""
        if not self.node.sources:
            self._halt()
        elif not self._failed:
            # The unwritten tests are small, and it is they that say where the code went wrong.
            self._failed = True
            self._cancel(case.name for case in self.scheme.cases)

    def _halt(self) -> None:
        if not self._halted and not self.keep_going:
            self._halted = True
            self._cancel(self._running)

    def _cancel(self, names: Iterable[str]) -> None:
        for task in (self._running[name] for name in names if name not in self._compared):
            if not (self.keep_going or task is asyncio.current_task() or task.cancelling()):
                task.cancel()

    async def _case(self, case: Case, *, xfail: bool) -> Observation:
        scheme = self.node.scheme
        try:
            prepared = await self.on_host(partial(self._prepare, case))
        except SetupGuardError as refusal:
            seen = refused(scheme, refusal.guard)
        else:
            seen = await self._observe(prepared, xfail=xfail)
        if seen.failures and not xfail:
            self.give_up()
        return seen

    async def _observe(self, prepared: Prepared, *, xfail: bool = False) -> Observation:
        if not xfail and await self._screening.finds_a_fault(prepared) and not self.keep_going:
            self._halt()
            return Observation(cancelled=True)
        seen = await self._run_in(self.node, prepared, xfail=xfail)
        if any(map(faults.is_fault, seen.failures)):
            self._halt()
        return seen

    async def _run_in(self, node: Node, prepared: Prepared, *, xfail: bool = False) -> Observation:
        context, threads = self.context, node.placement.target.threads
        folder = await context.on_host(partial(evidence.case_folder, node, prepared, threads))
        if self.force or not folder.is_dir():
            await evidence.execute(
                context, node, self._binaries[node], prepared, threads, folder=folder, xfail=xfail
            )
        return await context.on_host(partial(evidence.recall, folder, prepared))

    async def _test(self, test: Test) -> TestVerdict:
        seen = await self.seen(test.cases)
        peers: Peers = {}
        try:
            if self.node.scheme.compares_targets(test) and all(
                one.snapshots for one in seen.values()
            ):
                peers = await self._peers(test.cases)
        except WeatherproofError as error:
            return TestVerdict(
                name=test.name, level=test.level, status="error", problem=error.problem
            )
        released = regression.released(self.node.baseline, self.node.compiled.spec)
        work = partial(requirements.judge, test, seen, peers, released)
        verdict = await self._stopwatch.judge(test, await self.on_host(work), seen)
        if verdict.status == "fail":
            self.give_up()
        return verdict

    async def _comparison(self, cases: Sequence[str]) -> TestVerdict:
        seen, scheme = await self.seen(cases), self.node.scheme
        try:
            peers = await self._peers(cases)
        except WeatherproofError as error:
            return TestVerdict(
                name=comparison.TEST, level="L0", status="error", problem=error.problem
            )
        return await self.on_host(partial(comparison.judge, scheme, seen, peers))

    async def _peers(self, cases: Sequence[str]) -> Peers:
        found = {}
        for place in self.node.peers:
            peer = await self.meeting.wait_for(self.node.spec_id, place)
            found[place.label] = await self.on_host(partial(self._recall, peer, cases))
            self._met.setdefault(place.label, {}).update(found[place.label])
        return found

    def _recall(self, peer: Node, cases: Sequence[str]) -> dict[str, Observation]:
        """What another target showed. If nothing, its own verdict says why."""
        try:
            its_own = {case.name: case for case in peer.scheme.cases if case.name in cases}
        except WeatherproofError:  # its precision cannot hold the kernel
            return {}
        found = {name: Observation() for name in cases if name not in its_own}
        for case in its_own.values():
            try:
                prepared = self._prepare(case, peer)
            except WeatherproofError:  # nor this case
                continue
            folder = evidence.case_folder(peer, prepared, peer.placement.target.threads)
            if folder.is_dir() and (seen := evidence.recall(folder, prepared)).snapshots:
                found[case.name] = seen
        return found

    def _diagnose(self, seen: Observation) -> CaseDiagnostics:
        clock = seen.snapshots[-1].clock if seen.snapshots else None
        return CaseDiagnostics(
            steps=clock.step if clock else None,
            time=clock.time if clock else None,
            metrics=evaluating.metrics(self.node.scheme, seen),
            critics=tuple(seen.findings),
            floating_point_flags=seen.flags,
        )
