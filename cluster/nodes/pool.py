"""Keep a worker on each living Ray node of a site that has the same processors as the first."""

import asyncio
import logging
import sys

from weatherproof.cluster.nodes.launcher import require_same_versions
from weatherproof.cluster.nodes.worker import RayNode, Worker
from weatherproof.schemas.clusters import SITE_LABEL
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.jobs import Gpu, Machine
from weatherproof.schemas.sites import Site

_LOG = logging.getLogger(__name__)
_ENLIST_SEC = 180.0


class Pool:
    def __init__(self, name: str, site: Site) -> None:
        self._name, self._site = name, site
        self._cpu: str | None = None
        """That of the first node. A binary is built for it, and may then run on any node."""
        self._gpu: Gpu | None = None
        """Likewise, that of the first node that has one."""
        self._workers: dict[str, Worker] = {}
        self._enlisting: dict[str, asyncio.Task[None]] = {}
        self._left_out: set[str] = set()

    @property
    def workers(self) -> list[Worker]:
        return [worker for worker in self._workers.values() if not worker.lost.done()]

    @property
    def nodes(self) -> list[RayNode]:
        return [worker.node for worker in self.workers]

    async def open(self) -> Machine:
        """The first node's description. If it raises or is cancelled, it leaves no worker."""
        workers = [Worker(self._name, self._site, node) for node in self.labelled()]
        try:
            answers = await asyncio.gather(*map(_describe, workers), return_exceptions=True)
            machines = {}
            for worker, answer in zip(workers, answers, strict=True):
                if isinstance(answer, Machine):
                    machines[worker] = answer
                elif not worker.lost.done() or all(other.lost.done() for other in workers):
                    raise answer
                else:
                    self._leave_out(worker, answer)
        except BaseException:
            for worker in workers:
                worker.give_up("the site could not be opened")
            raise
        for worker, machine in machines.items():
            self._take_on(worker, machine)
        return next(iter(machines.values())).model_copy(update={"gpu": self._gpu})

    async def close(self) -> None:
        enlisting = list(self._enlisting.values())
        for task in enlisting:
            task.cancel()
        if enlisting:
            await asyncio.wait(enlisting)
        closing = (worker.close() for worker in self._workers.values())
        for outcome in await asyncio.gather(*closing, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def replace_lost(self) -> None:
        if len(self.workers) < len(self._workers):
            self.look_at_nodes()

    async def wait_for_newcomer(self) -> bool:
        """False at once if no worker is on its way. Else true, when one may have come."""
        self.look_at_nodes()
        if not self._enlisting:
            self._left_out.clear()  # the next job gives them another chance
            return False
        await asyncio.wait(self._enlisting.values(), return_when=asyncio.FIRST_COMPLETED)
        return True

    def look_at_nodes(self) -> None:
        """Give up the workers of dead nodes, and start one on each living node that has none."""
        living = {node.node_id: node for node in _living().get(self._name, ())}
        for node_id, worker in list(self._workers.items()):
            if node_id not in living:
                worker.give_up("Ray has found its node dead")
            if worker.lost.done():
                del self._workers[node_id]
        for node_id in living.keys() - {*self._workers, *self._enlisting, *self._left_out}:
            self._enlisting[node_id] = asyncio.create_task(self._enlist(living[node_id]))

    async def _enlist(self, node: RayNode) -> None:
        worker = Worker(self._name, self._site, node)
        try:
            self._take_on(worker, await _describe(worker))
        except WeatherproofError as error:
            self._leave_out(worker, error)
        except BaseException as error:
            self._leave_out(worker, repr(error))
            raise
        finally:
            del self._enlisting[node.node_id]

    def _take_on(self, worker: Worker, machine: Machine) -> None:
        self._cpu = self._cpu or machine.cpu
        if machine.cpu != self._cpu:
            self._leave_out(worker, f"its CPU is {machine.cpu}, and not {self._cpu}")
        elif machine.gpu and self._gpu and machine.gpu != self._gpu:
            self._leave_out(worker, f"its GPU is {machine.gpu}, and not {self._gpu}")
        else:
            self._gpu = self._gpu or machine.gpu
            self._workers[worker.node.node_id] = worker

    def _leave_out(self, worker: Worker, cause: object) -> None:
        _LOG.info("site `%s` does without %s: %s", self._name, worker.node.hostname, cause)
        self._left_out.add(worker.node.node_id)
        worker.give_up(str(cause))

    def labelled(self) -> list[RayNode]:
        """Ray would wait for ever for a label that no node has."""
        sites = _living() if _joined() else {}
        if self._name in sites:
            return sites[self._name]
        raise WeatherproofError(
            "site_has_no_node",
            f"no living Ray node with a CPU has the label `{SITE_LABEL}={self._name}`"
            if _joined()
            else f"site `{self._name}` is made of Ray nodes, and no cluster has been joined",
            hint="run `weatherproof cluster up`, and then add `--address default`",
            notes=(f"other sites have nodes: {near_miss(self._name, sites)}",)
            if near_miss(self._name, sites)
            else (),
        )


def no_gpu(site: str) -> WeatherproofError:
    return WeatherproofError(
        "site_unsuitable",
        f"Ray has found no GPU on the nodes of site `{site}`",
        hint="check `nvidia-smi` there, or take `gpu` out of the site's `executes`",
    )


def _joined() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _living() -> dict[str, list[RayNode]]:
    """By site, in an order that every run agrees on."""
    import ray

    sites: dict[str, list[RayNode]] = {}
    listed = ray.nodes()  # type: ignore[no-untyped-call]
    for node in sorted(listed, key=lambda node: (node["NodeManagerHostname"], node["NodeID"])):
        cpus, gpus = (int(node.get("Resources", {}).get(kind, 0)) for kind in ("CPU", "GPU"))
        if node["Alive"] and cpus and (site := node["Labels"].get(SITE_LABEL)):
            found = RayNode(node["NodeID"], node["NodeManagerHostname"], cpus, gpus)
            sites.setdefault(site, []).append(found)
    return sites


async def _describe(worker: Worker) -> Machine:
    cause = f"it did not start within {_ENLIST_SEC:g} s"
    alarm = asyncio.get_running_loop().call_later(_ENLIST_SEC, worker.give_up, cause)
    try:
        theirs, machine = await worker.call("describe")
    finally:
        alarm.cancel()
    require_same_versions(worker.node.hostname, theirs)
    assert isinstance(machine, Machine)
    return machine
