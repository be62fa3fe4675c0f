"""What only a lease on Ray nodes has to show: placement, shared nodes and lost ones."""

import asyncio
import functools
import subprocess
import sys

import psutil
import pytest

from tests.cluster.leftovers import PATIENCE_SEC, eventually, living, mentioning
from tests.cluster.ray_cluster import ray_cluster
from weatherproof.cluster.lease import open_lease
from weatherproof.cluster.nodes import pool as ray_pool
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.sites import Site

__all__ = ["ray_cluster"]
BROOD = "sleep 600 & (setsid sleep 600 &); echo ready >flag; wait"


def job(job_id, script="true", **fields):
    return Job(job_id=job_id, kind="run", commands=(("sh", "-c", script),), **fields)


def in_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 3 * PATIENCE_SEC))

    return run


async def run_until_ready(lease, job_id, **fields):
    await lease.start(job(job_id, BROOD, **fields))
    while not await lease.read(job_id, "flag", 0):
        await asyncio.sleep(0.005)


def reservations():
    import ray

    groups = ray.util.placement_group_table().values()
    return [group for group in groups if group["state"] != "REMOVED"]


def busy_nodes():
    return sorted(group["bundles_to_node_id"][0] for group in reservations())


@pytest.fixture(scope="module")
def cluster(ray_cluster):
    with ray_cluster.joined() as joined:
        yield joined


@pytest.fixture
def lease_on(cluster, tmp_path):
    yield lambda name, **keys: open_lease(
        name, Site(transport="ray", workdir=str(tmp_path), **keys)
    )
    eventually(lambda: not mentioning(str(tmp_path)) and not list(tmp_path.iterdir()))
    eventually(lambda: not reservations())


@pytest.fixture(scope="module")
def pair(cluster):
    nodes = cluster.add_nodes(*[{"site": "pair", "cpus": 1}] * 2)
    yield sorted(nodes, key=lambda node: node.ready.node_id)
    for node in nodes:
        node.stop()


def test_with_no_cluster_a_lease_is_refused_and_ray_is_not_started():
    program = """if True:
        import asyncio, sys
        from weatherproof.cluster.lease import Site, WeatherproofError, open_lease
        try:
            asyncio.run(open_lease("far", Site(transport="ray")).check())
        except WeatherproofError as error:
            print(error.problem.reason, "ray" in sys.modules)
    """
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said == "site_has_no_node False\n"


@in_loop
async def test_a_label_that_no_node_has_is_refused(lease_on):
    async with lease_on("ray_cpus") as lease:
        for call in (lease.check(), lease.start(job("a"))):
            with pytest.raises(WeatherproofError, match=r"(?s)site_has_no_node.*`ray_cpu`\?"):
                await call


@in_loop
async def test_a_gpu_job_gets_the_gpu_and_waits_for_it(lease_on, cluster):
    show = "echo ${CUDA_VISIBLE_DEVICES-unset}"
    async with lease_on("ray_gpu", executes=("cpu", "gpu")) as lease:
        await lease.check()
        await run_until_ready(lease, "first", device="gpu")
        (gpu_node,) = (node for node in cluster.nodes if node.site == "ray_gpu")
        assert busy_nodes() == [gpu_node.ready.node_id]
        assert reservations()[0]["bundles"][0] == {"CPU": 1, "GPU": 1}
        second = asyncio.create_task(lease.run(job("second", show, device="gpu")))
        await asyncio.sleep(0)
        assert (await lease.run(job("build", show))).commands[0].stdout == "unset\n"
        assert not second.done()
        await lease.cancel("first")
        assert (await second).commands[0].stdout == "0\n"
        while reservations():  # an idle lease holds nothing
            await asyncio.sleep(0.05)


@in_loop
async def test_a_site_without_a_gpu_says_so(lease_on):
    async with lease_on("ray_cpu", executes=("gpu",)) as lease:
        for call in (lease.check(), lease.start(job("a", device="gpu"))):
            with pytest.raises(WeatherproofError, match="site_unsuitable"):
                await call


@in_loop
async def test_two_runs_share_a_node_and_never_oversubscribe_it(lease_on):
    async with lease_on("ray_cpu") as ours, lease_on("ray_cpu", queue_timeout_sec=3) as theirs:
        await asyncio.gather(run_until_ready(ours, "a"), theirs.run(job("beside")))
        with pytest.raises(WeatherproofError, match="queue_timeout"):
            await theirs.start(job("wide", threads=2))
        waiting = asyncio.create_task(ours.run(job("withdrawn", threads=2)))
        await asyncio.sleep(0)
        await ours.cancel("withdrawn")
        assert (await waiting).commands == ()
        await run_until_ready(theirs, "b")
        waiting = asyncio.create_task(ours.run(job("patient")))
        while not ours.state().startswith("waiting for room"):
            await asyncio.sleep(0.005)
        assert not (await asyncio.wait([waiting], timeout=0.5))[0]
        await theirs.cancel("b")
        assert (await waiting).ending == "finished"


@in_loop
async def test_slots_cap_the_total_and_a_job_has_one_node(lease_on, pair):
    async with lease_on("pair", slots=1) as capped, lease_on("pair") as whole:
        machines = await asyncio.gather(capped.machine(), whole.machine())
        assert [(machine.slots, machine.cores) for machine in machines] == [(1, 1), (2, 1)]
        with pytest.raises(WeatherproofError, match="job_too_wide"):
            await whole.start(job("wide", threads=2))
        await run_until_ready(capped, "a")
        second = asyncio.create_task(capped.run(job("b")))
        await whole.run(job("c"))
        assert not second.done()
        await capped.cancel("a")
        assert (await second).ending == "finished"


@in_loop
async def test_a_node_with_another_cpu_is_left_out(lease_on, pair, monkeypatch):
    describe = ray_pool._describe

    async def as_if_unlike(worker):
        return (await describe(worker)).model_copy(update={"cpu": worker.node.node_id})

    monkeypatch.setattr(ray_pool, "_describe", as_if_unlike)
    async with lease_on("pair") as lease:
        machine = await lease.machine()
        assert (machine.cpu, machine.slots) == (pair[0].ready.node_id, 1)
        await run_until_ready(lease, "a")
        assert busy_nodes() == [machine.cpu]


@in_loop
async def test_a_killed_worker_loses_its_jobs_and_is_replaced(lease_on, tmp_path):
    async with lease_on("ray_cpu") as lease:
        await run_until_ready(lease, "a")
        (worker,) = {
            parent
            for process in mentioning(str(tmp_path))
            for parent in process.parents()
            if " ".join(parent.cmdline()).startswith("ray::")
        }
        worker.kill()
        with pytest.raises(WeatherproofError, match="node_lost"):
            await lease.collect("a")
        assert (await lease.run(job("b", threads=2))).ending == "finished"


def test_nothing_outlives_a_killed_holder(lease_on, cluster, tmp_path):
    holder = """if True:
        import asyncio, os, sys
        from weatherproof.cluster.engine.session import open_engine
        from weatherproof.cluster.lease import Job, Site, open_lease
        async def hold():
            await open_engine(address="default", dashboard=False, workers=0).start()
            lease = open_lease("ray_cpu", Site(transport="ray", workdir=os.environ["WORKDIR"]))
            await lease.run(Job(job_id="a", kind="run", commands=(sys.argv[1:],)))
        asyncio.run(hold())
    """
    environment = cluster.environment | {"WORKDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", holder, "sh", "-c", BROOD], env=environment) as it:
        try:
            eventually(lambda: list(tmp_path.glob("*/jobs/a/flag")))
        finally:
            it.kill()  # `lease_on` looks for processes, folders and reservations


@in_loop
async def test_a_killed_node_loses_only_its_own_jobs(lease_on, pair):
    """It comes last, since it uses up the pair."""
    async with lease_on("pair") as lease:
        await run_until_ready(lease, "doomed")
        (doomed,) = (node for node in pair if [node.ready.node_id] == busy_nodes())
        (spared,) = (node for node in pair if node is not doomed)
        await run_until_ready(lease, "spared")
        family = psutil.Process(doomed.launcher.pid).children(recursive=True)
        doomed.kill()
        eventually(lambda: not living(family))
        for call in (lease.wait, lambda name: lease.read(name, "flag", 0), lease.collect):
            with pytest.raises(WeatherproofError, match="node_lost"):
                await call("doomed")
        assert await lease.read("spared", "flag", 0) == b"ready\n"
        later = asyncio.create_task(lease.run(job("later")))
        await lease.cancel("spared")
        assert (await later).ending == "finished"
        spared.stop()
        for name in ("next", "last"):
            with pytest.raises(WeatherproofError, match="node_lost"):
                await lease.run(job(name))
