"""A queue of jobs in front of a build runtime, which is opened when needed and again if lost."""

import asyncio
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from weatherproof.cluster.bookkeeping import BookedLease, mark_seen
from weatherproof.cluster.runtime import Runtime
from weatherproof.cluster.slots import Slots
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult, Machine, check_file_name
from weatherproof.schemas.sites import Site


@dataclass
class _Admission:
    """A job from ``start`` to ``collect``."""

    job: Job
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    """Set too when it is clear that the job never will begin."""
    runtime: Runtime | None = None
    """Set once the job has a folder."""
    result: asyncio.Task[JobResult] = field(init=False)
    collection: asyncio.Task[JobResult] | None = None

    async def outlasts(self, step: asyncio.Future[Any]) -> bool:
        """Wait for the step, unless the job is cancelled first. The step itself goes on."""
        if not step.done():
            cancelled = asyncio.ensure_future(self.cancelled.wait())
            try:
                await asyncio.wait([step, cancelled], return_when=asyncio.FIRST_COMPLETED)
            finally:
                cancelled.cancel()
        return not self.cancelled.is_set()

    async def ended(self) -> None:
        await asyncio.wait([self.result])
        if self.runtime is not None and self.runtime.lost:
            raise WeatherproofError.of(self.runtime.lost.problem)


class RuntimeLease(BookedLease[_Admission]):
    def __init__(self, name: str, site: Site) -> None:
        super().__init__(name, site)
        self._opening: asyncio.Task[Runtime] | None = None
        self._runtime: Runtime | None = None

    @abstractmethod
    async def _open_runtime(self) -> Runtime:
        """If it raises or is cancelled, it leaves nothing behind."""

    async def _let_go(self) -> None:
        """The last step of closing."""

    async def machine(self) -> Machine:
        self._require_open()
        await asyncio.wait([opening := self._open()])
        self._require_open()
        return opening.result().node.machine

    def state(self) -> str:
        if self._closing is not None:
            return "closed"
        if self._runtime is None:
            return "idle"
        return "lost" if self._runtime.lost else f"running on {self._runtime.node.name}"

    async def start(self, job: Job) -> None:
        admission = self._admit(job)
        try:
            await admission.begun.wait()
        except asyncio.CancelledError:
            admission.cancelled.set()
            await self.collect(job.job_id)
            raise
        if admission.result.done() and admission.result.exception():
            await self.collect(job.job_id)  # removes the folder, and raises

    async def read(self, job_id: str, name: str, offset: int) -> bytes:
        check_file_name(name)
        runtime = self._find(job_id).runtime
        return b"" if runtime is None else await runtime.read(job_id, name, offset)

    async def wait(self, job_id: str) -> None:
        await self._find(job_id).ended()

    async def collect(self, job_id: str) -> JobResult:
        admission = self._find(job_id)
        if admission.collection is None:
            admission.collection = asyncio.create_task(self._collect(admission))
        return await asyncio.shield(admission.collection)

    async def _stop(self, entry: _Admission) -> None:
        entry.cancelled.set()
        await entry.ended()

    def _open(self) -> asyncio.Task[Runtime]:
        usable = self._runtime is not None and not self._runtime.lost
        if self._opening is None or (self._opening.done() and not usable):
            self._opening = asyncio.create_task(self._renew())
            self._opening.add_done_callback(mark_seen)
        return self._opening

    async def _renew(self) -> Runtime:
        if (old := self._runtime) is not None:
            self._runtime = None
            await asyncio.shield(old.close())
        self._runtime = await self._open_runtime()
        return self._runtime

    def _admit(self, job: Job) -> _Admission:
        self._require_admissible(job)
        self._require_room(job, self._site.slots)
        self._used.add(job.job_id)
        admission = _Admission(job)
        if job.job_id in self._cancelled_early:
            admission.cancelled.set()
        admission.result = asyncio.create_task(self._serve(admission))
        admission.result.add_done_callback(lambda _: admission.begun.set())
        admission.result.add_done_callback(mark_seen)
        self._entries[job.job_id] = admission
        return admission

    def _require_room(self, job: Job, slots: int | None) -> None:
        if slots is not None and job.threads > slots:
            raise WeatherproofError(
                "job_too_wide",
                f"job `{job.job_id}` needs {job.threads} threads, "
                f"and site `{self._name}` has slots for {slots}",
                hint="ask for fewer threads, or raise the site's `slots` in sites.yaml",
            )

    async def _serve(self, admission: _Admission) -> JobResult:
        job = admission.job
        never_begun = JobResult(ending="cancelled", commands=(), outputs={})
        if admission.cancelled.is_set() or not await admission.outlasts(opening := self._open()):
            return never_begun
        runtime = opening.result()
        self._require_room(job, runtime.slots.total)
        needs = [(runtime.slots, job.threads)]
        if job.device == "gpu":  # first, so that a job which waits for it holds no slot
            needs.insert(0, (runtime.gpus[job.environment.get("CUDA_VISIBLE_DEVICES")], 1))
        with ExitStack() as held:
            for slots, count in needs:
                turn = slots.request(count)
                held.callback(_give_back, slots, turn, count)
                if not await admission.outlasts(turn):
                    return never_begun
            if not await admission.outlasts(setup := runtime.setup(job.toolchain)):
                return never_begun
            setup.result()
            admission.runtime = runtime
            await runtime.stage(job)
            job = admission.job = job.model_copy(update={"files": {}})  # a case may be large
            admission.begun.set()
            return await runtime.execute(job, admission.cancelled)

    async def _collect(self, admission: _Admission) -> JobResult:
        try:
            await asyncio.wait([admission.result])
            runtime = admission.runtime
            outputs = await runtime.bring_home(admission.job) if runtime else {}
        finally:
            del self._entries[admission.job.job_id]
        return admission.result.result().model_copy(update={"outputs": outputs})

    async def _close(self) -> None:
        admissions = list(self._entries.values())
        for admission in admissions:
            admission.cancelled.set()
        if admissions:
            await asyncio.wait([admission.result for admission in admissions])
        if collections := [each.collection for each in admissions if each.collection]:
            await asyncio.wait(collections)
        for admission in admissions:
            admission.runtime = None  # its ending can still be collected, though not its outputs
        was_opening = False
        if self._opening is not None:
            was_opening = self._opening.cancel()
            await asyncio.wait([self._opening])
        try:
            if self._runtime is not None:
                await self._runtime.close()
            elif was_opening and self._opening and not self._opening.cancelled():
                self._opening.result()  # it could not undo what it had done
        finally:
            await self._let_go()


def _give_back(slots: Slots, turn: asyncio.Future[bool], count: int) -> None:
    slots.withdraw(turn)
    if turn.result():
        slots.release(count)
