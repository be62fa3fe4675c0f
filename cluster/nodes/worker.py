"""The actor that runs a site's jobs on one Ray node, and the handle by which it is called."""

import asyncio
import os
import platform
from dataclasses import dataclass
from typing import Any

from weatherproof.cluster.local import LocalLease
from weatherproof.cluster.nodes.launcher import versions
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult, Machine
from weatherproof.schemas.sites import Site


@dataclass(frozen=True)
class RayNode:
    node_id: str
    hostname: str
    cpus: int
    gpus: int


class NodeWorker:
    """It holds no resource itself: each job comes with a reservation of its own."""

    def __init__(self, name: str, site: Site, node: RayNode) -> None:
        # What is set here speaks of this actor, and the lease would put it over each job's own.
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        self._name = name
        here: dict[str, object] = {
            "transport": None,
            "host": None,
            "scheduler": "none",
            "slots": node.cpus,
        }
        here |= {"executes": site.executes if node.gpus else ("cpu",)}
        self._lease = LocalLease(name, site.model_copy(update=here))

    def __repr__(self) -> str:
        return f"Worker({self._name} on {platform.node()})"

    async def describe(self) -> tuple[dict[str, str], Machine]:
        return versions(), await self._lease.machine()

    async def start(self, job: Job) -> None:
        await self._lease.start(job)

    async def read(self, job_id: str, name: str, offset: int) -> bytes:
        return await self._lease.read(job_id, name, offset)

    async def wait(self, job_id: str) -> None:
        await self._lease.wait(job_id)

    async def collect(self, job_id: str) -> JobResult:
        return await self._lease.collect(job_id)

    async def cancel(self, job_id: str) -> None:
        await self._lease.cancel(job_id)

    async def close(self) -> None:
        await self._lease.close()


class Worker:
    """The actor belongs to the process that makes this, and ends with it."""

    def __init__(self, name: str, site: Site, node: RayNode) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.node, self._name = node, name
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Comes out as the cause."""
        options: dict[str, Any] = {
            "num_cpus": 0,
            "max_concurrency": 1 << 16,  # so that a cancel never queues behind a run
            # Unlike a label selector, this fails once the node is dead.
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node.node_id, soft=False),
        }
        self._actor: Any = ray.remote(NodeWorker).options(**options).remote(name, site, node)

    async def call(self, method: str, *arguments: object, title: str | None = None) -> Any:
        """The dashboard lists only calls with a ``title``: reads come many times a second."""
        self.require_alive()
        options = {"name": title} if title else {"enable_task_events": False}
        return await self.answer(getattr(self._actor, method).options(**options).remote(*arguments))

    async def answer(self, reference: Any) -> Any:
        """The outcome of a call that runs on this node."""
        from ray import exceptions

        answer = asyncio.wrap_future(reference.future())
        try:
            await asyncio.wait([answer, self.lost], return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, WeatherproofError):
                raise WeatherproofError.of(error.cause.problem) from None
            raise
        except exceptions.RayError as error:  # the actor is dead, unavailable or cannot be placed
            last_line = str(error).strip().rpartition("\n")[2]
            self.give_up(f"{type(error).__name__}: {last_line}")
        finally:
            answer.cancel()
        raise self._loss()

    def require_alive(self) -> None:
        if self.lost.done():
            raise self._loss()

    def give_up(self, cause: str) -> None:
        """One that is only out of reach must not go on with jobs that will be run elsewhere."""
        import ray

        if not self.lost.done():
            self.lost.set_result(cause)
            ray.kill(self._actor)

    async def close(self) -> None:
        try:
            await self.call("close")
        except WeatherproofError:
            if not self.lost.done():  # if it is, its watchdog clears up
                raise
        finally:
            self.give_up("its lease was closed")

    def _loss(self) -> WeatherproofError:
        return WeatherproofError(
            "node_lost",
            f"site `{self._name}` lost its worker on {self.node.hostname}",
            hint="see `weatherproof cluster status`, and look there for an out-of-memory killer",
            notes=(self.lost.result(),),
        )


def visible_gpus() -> str:
    """Run inside a reservation, as a task: only to a task does Ray say which GPU it has got."""
    return os.environ["CUDA_VISIBLE_DEVICES"]
