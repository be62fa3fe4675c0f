"""The lease on the Ray nodes that carry a site's label. They need share no file system."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from weatherproof.cluster.bookkeeping import BookedLease, mark_seen
from weatherproof.cluster.nodes.pool import Pool, no_gpu
from weatherproof.cluster.nodes.rooms import Rooms
from weatherproof.cluster.nodes.worker import Worker
from weatherproof.cluster.slots import Slots
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult, Machine, check_file_name
from weatherproof.schemas.sites import Site


@dataclass(frozen=True)
class _Capacity:
    machine: Machine
    threads: Slots
    gpus: Slots
    widest: dict[str, int]
    """For each device, the most CPUs on a node that has it."""


@dataclass
class _Placement:
    """A job from ``start`` to ``collect``."""

    job: Job
    serving: asyncio.Task[None] = field(init=False)
    """Cancelled to withdraw a job that has not been sent yet."""
    worker: Worker | None = None
    """Set as the job is sent. From then on it is the worker that cancels it."""
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    """Set too when it is clear that the job never will begin."""
    has_folder: bool = False
    stopping: asyncio.Task[None] | None = None
    collection: asyncio.Task[JobResult] | None = None

    def interrupt(self) -> None:
        if self.worker is None:
            if not self.serving.cancelling():
                self.serving.cancel()
        elif self.stopping is None and not self.serving.done():
            self.stopping = asyncio.create_task(self.ask("cancel"))
            self.stopping.add_done_callback(mark_seen)

    async def ask(self, method: str) -> Any:
        assert self.worker is not None
        title = self.job.label or self.job.job_id
        title = title if method == "wait" else f"{method} {title}"  # the wait spans the job's run
        return await self.worker.call(method, self.job.job_id, title=title)

    async def ended(self) -> None:
        await asyncio.wait([self.serving])
        if self.worker is not None and self.collection is None:
            self.worker.require_alive()


class RayLease(BookedLease[_Placement]):
    """Use it in a process that has joined the cluster: a driver, or an actor.

    When a node or its worker is lost, every call on the jobs that were there raises ``node_lost``,
    and later jobs go to the nodes that remain.
    """

    def __init__(self, name: str, site: Site) -> None:
        super().__init__(name, site)
        self._pool = Pool(name, site)
        self._rooms = Rooms(name, self._pool, site.queue_timeout_sec)
        self._opening: asyncio.Task[_Capacity] | None = None

    async def check(self) -> None:
        await self.machine()
        living = self._pool.labelled()  # some may have died since the lease was opened
        if "gpu" in self._site.executes and not any(node.gpus for node in living):
            raise no_gpu(self._name)

    async def machine(self) -> Machine:
        """``slots`` is the sum over the nodes. A job has one node, and so ``cores`` at the most."""
        self._require_open()
        await asyncio.wait([opening := self._open()])
        self._require_open()
        return opening.result().machine

    def state(self) -> str:
        if self._closing is not None:
            return "closed"
        if self._opening is not None and not self._opening.done():
            return "starting its workers"
        hosts = ", ".join(dict.fromkeys(node.hostname for node in self._pool.nodes))
        if not hosts:
            return "lost" if self._is_open() else "idle"
        return f"waiting for room on {hosts}" if self._rooms.waiting else f"running on {hosts}"

    async def start(self, job: Job) -> None:
        placement = self._admit(job)
        try:
            await placement.begun.wait()
        except asyncio.CancelledError:
            placement.interrupt()
            await self.collect(job.job_id)
            raise
        if not placement.has_folder and not placement.serving.cancelled():
            await self.collect(job.job_id)  # forgets the job, and raises

    async def read(self, job_id: str, name: str, offset: int) -> bytes:
        check_file_name(name)
        placement = self._find(job_id)
        if placement.worker is None or not placement.has_folder or self._closing is not None:
            return b""
        data: bytes = await placement.worker.call("read", job_id, name, offset)
        return data

    async def wait(self, job_id: str) -> None:
        await self._find(job_id).ended()

    async def collect(self, job_id: str) -> JobResult:
        collection = self._collection(self._find(job_id))
        collection.add_done_callback(lambda _: self._entries.pop(job_id, None))
        await asyncio.wait([collection])
        return collection.result()

    async def _stop(self, entry: _Placement) -> None:
        entry.interrupt()
        await entry.ended()

    def _is_open(self) -> bool:
        opening = self._opening
        return bool(
            opening and opening.done() and not opening.cancelled() and not opening.exception()
        )

    def _open(self) -> asyncio.Task[_Capacity]:
        if self._opening is None or (self._opening.done() and not self._is_open()):
            self._opening = asyncio.create_task(self._measure())
            self._opening.add_done_callback(mark_seen)
        return self._opening

    async def _measure(self) -> _Capacity:
        first = await self._pool.open()
        cpus = [node.cpus for node in self._pool.nodes]
        slots = min(sum(cpus), self._site.slots or sum(cpus))
        return _Capacity(
            first.model_copy(update={"cores": max(cpus), "slots": slots}),
            threads=Slots(slots),
            gpus=Slots(sum(node.gpus for node in self._pool.nodes)),
            widest={
                "cpu": max(cpus),
                "gpu": max((node.cpus for node in self._pool.nodes if node.gpus), default=0),
            },
        )

    def _admit(self, job: Job) -> _Placement:
        self._require_admissible(job)
        self._used.add(job.job_id)
        placement = self._entries[job.job_id] = _Placement(job)
        placement.serving = asyncio.create_task(self._serve(placement))
        placement.serving.add_done_callback(lambda _: placement.begun.set())
        placement.serving.add_done_callback(mark_seen)
        if job.job_id in self._cancelled_early:
            placement.interrupt()
        return placement

    async def _serve(self, placement: _Placement) -> None:
        job = placement.job
        capacity = await asyncio.shield(self._open())
        self._require_room(job, capacity)
        async with (
            # The GPU first, so that jobs which wait for one keep no build from its slots.
            _turn(capacity.gpus, int(job.device == "gpu")),
            _turn(capacity.threads, job.threads),
            self._rooms.reserve(job) as (worker, sent),
        ):
            placement.worker = worker
            await worker.call("start", sent, title=f"start {job.label or job.job_id}")
            placement.has_folder = True
            placement.begun.set()
            await placement.ask("wait")

    def _require_room(self, job: Job, capacity: _Capacity) -> None:
        if job.device == "gpu" and not capacity.gpus.total:
            raise no_gpu(self._name)
        most = min(capacity.threads.total, capacity.widest[job.device])
        if job.threads > most:
            raise WeatherproofError(
                "job_too_wide",
                f"job `{job.job_id}` needs {job.threads} threads, "
                f"and site `{self._name}` can give one job {most}",
                hint="ask for fewer threads: a job runs on one node, and within the site's `slots`",
            )

    def _collection(self, placement: _Placement) -> asyncio.Task[JobResult]:
        async def collect() -> JobResult:
            await asyncio.wait([placement.serving])
            if placement.serving.cancelled():
                return JobResult(ending="cancelled", commands=(), outputs={})
            if not placement.has_folder:
                placement.serving.result()
            result: JobResult = await placement.ask("collect")
            return result

        if placement.collection is None:
            placement.collection = asyncio.create_task(collect())
            placement.collection.add_done_callback(mark_seen)
        return placement.collection

    async def _close(self) -> None:
        placements = list(self._entries.values())
        for placement in placements:
            placement.interrupt()
        if placements:  # their endings are fetched now, while there is a worker to ask
            await asyncio.wait(map(self._collection, placements))
        if self._opening is not None:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        self._rooms.give_back_spares()
        await self._pool.close()


@asynccontextmanager
async def _turn(slots: Slots, count: int) -> AsyncIterator[None]:
    if not count:
        yield
        return
    turn = slots.request(count)
    try:
        await asyncio.shield(turn)
        yield
    finally:
        slots.withdraw(turn)
        if turn.result():
            slots.release(count)
