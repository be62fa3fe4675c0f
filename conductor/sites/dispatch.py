"""Send jobs to one site's actor, with a critic on each run, and let the site go when it is idle."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from weatherproof.conductor.phases.pace import Pace
from weatherproof.conductor.sites.crew import Crew, wind_down
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.events import SiteReady, SiteTrouble, SiteWaiting
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.jobs import Job, JobResult, Machine
from weatherproof.schemas.telemetry import Expectations

ATTEMPTS = 3
PASSING_TROUBLE = (
    "site_lost",
    "critic_lost",
    "job_killed",
    "link_lost",
    "allocation_lost",
    "node_lost",
)
"""The only errors that are tried again. A refused login never is, since that locks accounts."""
IDLE_SEC = 60.0
_PAUSES = (1 / 30, 1 / 10, 1 / 3)
"""Before each further try to reach a site, as shares of its ``link_timeout_sec``."""
_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Watching:
    expectations: Expectations
    on_signal: Callable[[Finding], None]


class OtherMachineError(Exception):
    """Jobs would run on other processors than they were planned for, so plan them again."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine.cpu)
        self.machine = machine


class Dispatcher:
    def __init__(self, site: str, crew: Crew, ledger: Ledger, patience_sec: float) -> None:
        self._pauses = [share * patience_sec for share in _PAUSES]
        self._site, self._crew, self._ledger = site, crew, ledger
        self.pace = Pace()
        self._acquiring: asyncio.Task[Machine] | None = None
        self._machine: Machine | None = None
        self._hopeless: Problem | None = None
        self._changes = 0
        self._busy, self._held = 0, False
        self._idling: asyncio.Task[None] | None = None
        self._releases: list[asyncio.Task[None]] = []

    async def run(
        self,
        job: Job,
        planned: Machine,
        on_start: Callable[[float], None],
        watching: Watching | None = None,
    ) -> JobResult:
        """``on_start`` is told how long the job waited. Cancelling this call kills the job."""
        began = time.monotonic()
        self._busy, self._held = self._busy + 1, True
        if self._idling is not None:
            self._idling.cancel()
        try:
            if self._acquiring is None or self._acquiring.done():
                self._acquiring = asyncio.create_task(self._acquire())
            machine = await asyncio.shield(self._acquiring)
            if machine.processors != planned.processors:
                raise OtherMachineError(machine)
            actor = await self._crew.actor(self._site)
            job = job.model_copy(update={"job_id": f"{job.kind}-{next(_NUMBERS)}"})
            serving = asyncio.create_task(
                self._serve(actor, job, lambda: on_start(time.monotonic() - began), watching)
            )
            try:
                return await asyncio.shield(serving)
            except asyncio.CancelledError:
                actor.cancel.options(name=f"cancel {job.label}").remote(job.job_id)
                await wind_down(serving)
                raise
        finally:
            self._busy -= 1
            if not self._busy:
                self._idling = asyncio.create_task(self._release_when_idle())

    async def _acquire(self) -> Machine:
        """The machine that will take the next job. A site that refuses is not asked again."""
        began, pauses = time.monotonic(), list(self._pauses)
        while self._hopeless is None:
            try:
                return self._take(await self._ask_for_machine(), time.monotonic() - began)
            except WeatherproofError as error:
                # It answered the probe, and a host that does not answer has refused no login.
                if pauses and error.problem.reason in (*PASSING_TROUBLE, "site_unreachable"):
                    self._ledger.record(SiteWaiting(site=self._site, state="out of reach"))
                    await asyncio.sleep(pauses.pop(0))
                else:
                    self._hopeless = error.problem
        raise WeatherproofError.of(self._hopeless)

    async def _ask_for_machine(self) -> Machine:
        site, crew, said = self._site, self._crew, ""
        actor = await crew.actor(site)
        call = actor.machine.options(name=f"hold {site}").remote()
        answer: asyncio.Task[Machine] = asyncio.create_task(crew.ask(site, actor, call))
        try:
            while not (await asyncio.wait([answer], timeout=2))[0]:
                asked = actor.state.options(enable_task_events=False).remote()
                if (state := await crew.ask(site, actor, asked)) not in (said, "idle"):
                    self._ledger.record(SiteWaiting(site=site, state=(said := state)))
            return answer.result()
        finally:
            answer.cancel()
            await wind_down(answer)

    def _take(self, machine: Machine, waited: float) -> Machine:
        if machine == self._machine:
            return machine
        self._changes += (
            self._machine is not None and machine.processors != self._machine.processors
        )
        if self._changes >= ATTEMPTS:
            raise WeatherproofError(
                "site_changed",
                f"site `{self._site}` keeps giving nodes with different processors",
                hint="ask for one kind of node, as with a `--constraint` among its directives",
            )
        self._machine = machine
        self._ledger.record(SiteReady(site=self._site, machine=machine, waited_sec=waited))
        self.pace.widen(machine.slots)
        return machine

    async def _serve(
        self, actor: Any, job: Job, on_start: Callable[[], None], watching: Watching | None
    ) -> JobResult:
        crew, site, job_id, label = self._crew, self._site, job.job_id, job.label

        async def follow(critic: Any = None) -> JobResult:
            await crew.ask(site, actor, actor.start.options(name=f"queue {label}").remote(job))
            on_start()
            call = actor.finish.options(name=f"{job.kind} {label}").remote(job_id, critic)
            result: JobResult = await crew.ask(site, actor, call)
            return result

        if watching is None:
            return await follow()
        seat = next(_NUMBERS) % crew.critics
        critic = await crew.actor(seat)
        opening = critic.open.options(enable_task_events=False)
        await crew.ask(seat, critic, opening.remote(job_id, watching.expectations))
        call = critic.signal.options(name=f"watch {label}").remote(job_id)

        async def heed() -> None:
            try:
                finding = await crew.ask(seat, critic, call)
            except WeatherproofError:
                actor.cancel.remote(job_id)  # a run that no critic can watch must not go on
                raise
            if finding is not None:
                actor.cancel.options(name=f"stop {label}").remote(job_id)
                watching.on_signal(finding)

        heeding = asyncio.create_task(heed())
        try:
            result = await follow(critic)
        except WeatherproofError:
            critic.feed.remote(job_id, b"", last=True)
            await wind_down(heeding)
            raise
        await heeding
        return result

    async def _release_when_idle(self) -> None:
        await asyncio.sleep(IDLE_SEC)
        self._begin_release()

    def _begin_release(self) -> None:
        self._held = False
        self._releases.append(asyncio.create_task(self._release()))

    async def _release(self) -> None:
        if (actor := self._crew.serving(self._site)) is None:
            return
        try:
            await self._crew.ask(self._site, actor, actor.release.remote())
        except WeatherproofError as error:  # no verdict rests on it, but something may be left
            self._ledger.record(SiteTrouble(site=self._site, problem=error.problem))

    async def close(self) -> None:
        for task in (self._idling, self._acquiring):
            if task is not None:
                task.cancel()
                await wind_down(task)
        if self._held:
            self._begin_release()
        if self._releases:
            await asyncio.shield(asyncio.gather(*self._releases))
