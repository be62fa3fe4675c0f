"""Reserve CPUs and a GPU on one of a site's Ray nodes, for as long as a job runs.

A reservation is a placement group. So runs share a node job by job, and one that waits for a node
holds nothing that another could be waiting for.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from weatherproof.cluster.nodes.pool import Pool
from weatherproof.cluster.nodes.worker import Worker, visible_gpus
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job

_LOOK_EVERY_SEC = 1.0
_SPARE_SEC = 0.5
"""Ray takes about a second to give out again what was given back, so our next job may inherit."""
_INHERIT_SEC = 30.0
"""An older reservation is given back all the same, so that a long queue shuts no one out."""


@dataclass(eq=False)
class _Room:
    group: Any
    worker: Worker
    needs: dict[str, float]
    made: float = field(default_factory=time.monotonic)
    gpus: str | None = None


class Rooms:
    def __init__(self, name: str, pool: Pool, queue_timeout_sec: float) -> None:
        self._name, self._pool, self._timeout = name, pool, queue_timeout_sec
        self._spare: dict[_Room, asyncio.TimerHandle] = {}
        self._held = 0
        self.waiting = 0

    @asynccontextmanager
    async def reserve(self, job: Job) -> AsyncIterator[tuple[Worker, Job]]:
        """A worker whose node has set room aside, and the job as it must be run there."""
        needs = {"CPU": float(job.threads)} | ({"GPU": 1.0} if job.device == "gpu" else {})
        room = self._inherit(needs)
        if room is None:
            self.give_back_spares()
            self.waiting += 1
            try:
                room = await self._wait_for_room(job, needs)
            finally:
                self.waiting -= 1
        self._held += 1
        try:
            if job.device == "gpu":
                room.gpus = room.gpus or await room.worker.answer(_ask_for_gpus(room.group))
                chosen = {"CUDA_VISIBLE_DEVICES": room.gpus}
                job = job.model_copy(update={"environment": job.environment | chosen})
            yield room.worker, job
        finally:
            self._held -= 1
            loop = asyncio.get_running_loop()
            self._spare[room] = loop.call_later(_SPARE_SEC, self._give_back, room)
            if self.waiting or time.monotonic() - room.made > _INHERIT_SEC:
                self._give_back(room)

    def give_back_spares(self) -> None:
        for room in list(self._spare):
            self._give_back(room)

    def _give_back(self, room: _Room) -> None:
        from ray.util import remove_placement_group

        self._spare.pop(room).cancel()
        remove_placement_group(room.group)

    def _inherit(self, needs: dict[str, float]) -> _Room | None:
        for room in self._spare:
            if room.needs == needs and not room.worker.lost.done():
                self._spare.pop(room).cancel()
                return room
        return None

    async def _wait_for_room(self, job: Job, needs: dict[str, float]) -> _Room:
        from ray.util import placement_group, placement_group_table, remove_placement_group

        def fitting() -> dict[str, Worker]:
            return {
                worker.node.node_id: worker
                for worker in self._pool.workers
                if worker.node.cpus >= job.threads and worker.node.gpus >= needs.get("GPU", 0)
            }

        since = time.monotonic()
        self._pool.replace_lost()
        while True:
            while not (candidates := fitting()):
                if not await self._pool.wait_for_newcomer():
                    raise WeatherproofError(
                        "node_lost",
                        f"site `{self._name}` has no node left that can run job `{job.job_id}`",
                        hint="see `weatherproof cluster status`",
                    )
            selector = {"ray.io/node-id": f"in({','.join(candidates)})"}
            group = placement_group([needs], bundle_label_selector=[selector])
            ready, worker = asyncio.wrap_future(group.ready().future()), None
            try:
                while not ready.done() and fitting() == candidates:
                    if self._held:  # to wait behind our own jobs is not to wait in a queue
                        since = time.monotonic()
                    elif time.monotonic() - since > self._timeout:
                        raise self._timed_out(job)
                    if not (await asyncio.wait([ready], timeout=_LOOK_EVERY_SEC))[0]:
                        self._pool.look_at_nodes()
                if ready.done():
                    ready.result()
                    node_id = placement_group_table(group)["bundles_to_node_id"][0]
                    if worker := fitting().get(node_id):
                        return _Room(group, worker, needs)
            finally:
                ready.cancel()
                if worker is None:
                    remove_placement_group(group)

    def _timed_out(self, job: Job) -> WeatherproofError:
        return WeatherproofError(
            "queue_timeout",
            f"site `{self._name}` had no room for job `{job.job_id}` within {self._timeout:g} s",
            hint="see on the dashboard what holds its nodes, or raise `queue_timeout_sec`",
        )


def _ask_for_gpus(group: Any) -> Any:
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    # By default a task with a GPU costs a new Python each time.
    task = ray.remote(num_cpus=0, num_gpus=1, max_calls=0, max_retries=0)(visible_gpus)
    return task.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group)).remote()
