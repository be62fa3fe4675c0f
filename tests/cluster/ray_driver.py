"""Programs that use an embedded Ray, for tests to run in a process of their own."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from weatherproof.cluster.engine.session import Engine, open_engine
from weatherproof.schemas.errors import WeatherproofError


class Holder:
    async def ask(self):
        import weatherproof.cluster.lease

        return weatherproof.cluster.lease.__file__

    async def hold_a_job(self):
        from weatherproof.cluster.lease import Job, Site, open_lease

        self.lease = open_lease("here", Site())
        await self.lease.start(Job(job_id="a", kind="run", commands=(("sleep", "600"),)))

    async def where(self):
        import ray

        return ray.get_runtime_context().get_node_id(), os.getpid()

    async def die(self):
        os._exit(1)


def holder():
    import ray

    return ray.remote(num_cpus=0)(Holder).remote()


def caught_by_handlers():
    """As the kernel sees it: Python does not know of handlers that Ray's core installs."""
    mask = Path("/proc/self/status").read_text().partition("SigCgt:")[2].split()[0]
    return [int(mask, 16) >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM)]


async def use_twice():
    before = dict(os.environ), caught_by_handlers()
    engine = Engine(cpus=1, workers=1)
    engine.stop()
    for _ in range(2):
        await asyncio.gather(engine.start(), engine.start())
        import ray

        assert caught_by_handlers() == before[1]
        assert not ray._private.state.workers().keys() - {ray.get_runtime_context().get_worker_id()}
        assert Path(await holder().ask.remote()).is_file()
        guest = Engine(cpus=1)
        await guest.start()
        guest.stop()
        doomed = holder()
        (death,) = await asyncio.gather(doomed.die.remote(), return_exceptions=True)
        assert isinstance(death, ray.exceptions.ActorDiedError)
        engine.stop()
        engine.stop()
        assert not psutil.Process().children() and dict(os.environ) == before[0]
        assert not any(Path(os.environ["TMPDIR"]).iterdir())
    try:
        holder()
    except ray.exceptions.RaySystemError:
        return
    raise AssertionError("a stray call started Ray")


async def use_after_import():
    import ray  # noqa: F401

    await asyncio.to_thread(asyncio.run, use_twice())


async def refuse_a_stranger():
    engine = Engine(cpus=1, workers=0)
    await engine.start()
    import ray

    address = ray.get_runtime_context().gcs_address
    code = f"import ray._raylet as r; r.GcsClient({address!r}).internal_kv_get(b'k', None)"
    for token, accepted in ((os.environ["RAY_AUTH_TOKEN"], True), ("wrong", False)):
        client = subprocess.run(
            [sys.executable, "-I", "-c", code],
            env=os.environ | {"RAY_AUTH_TOKEN": token},
            capture_output=True,
            text=True,
            check=False,
        )
        assert (client.returncode == 0) == accepted, client.stderr
    assert "Authentication" in client.stderr
    engine.stop()


async def borrow():
    """The owner stands for a caller's own Ray, which the class then knows nothing of."""
    owner, guest = Engine(cpus=1, workers=1), Engine(cpus=1)
    await owner.start()
    Engine._shared = None
    await guest.start()
    guest.stop()
    assert await holder().ask.remote()
    owner.stop()


async def stop_while_starting():
    for children in (0, 1, 2):
        engine = Engine(cpus=1, workers=1)
        starting = asyncio.create_task(engine.start())
        await asyncio.sleep(0)
        while len(psutil.Process().children()) < children and not starting.done():
            await asyncio.sleep(0.005)
        engine.stop()
        (outcome,) = await asyncio.gather(starting, return_exceptions=True)
        assert outcome is None or outcome.problem.reason == "ray_stopped", outcome
        assert not psutil.Process().children()
    await engine.start()
    assert await holder().ask.remote()  # and we exit without stopping it


async def fail_to_start():
    engine = Engine(cpus=-1)
    try:
        await engine.start()
    except WeatherproofError as error:
        print(error.problem.reason)
    engine.stop()


async def join_twice():
    before = dict(os.environ)
    for _ in range(2):
        engine = open_engine(address=sys.argv[2], dashboard=True, workers=0)
        await engine.start()
        import ray

        actor = ray.remote(Holder).options(num_cpus=0, **engine.actor_options()).remote()
        node, pid = await actor.where.remote()
        token = Path(engine.dashboard.sign_in.split()[-1])
        assert token.stat().st_mode & 0o777 == 0o600
        assert token.read_text().strip() not in repr(engine.dashboard)
        other = open_engine(address=None, dashboard=False, workers=0)
        (refusal,) = await asyncio.gather(other.start(), return_exceptions=True)
        assert refusal.problem.reason == "ray_in_use"
        process = psutil.Process(pid)
        engine.stop()
        process.wait(90)
        assert dict(os.environ) == before and not token.exists()
    print(node)


async def fail_to_join():
    engine = open_engine(address=sys.argv[2], dashboard=False, workers=0)
    try:
        await engine.start()
    except WeatherproofError as error:
        print(error.problem.reason)
    engine.stop()


async def fail_as_another_ray():
    import ray

    ray.__version__ = "2.0.0"
    await fail_to_join()


async def hold():
    engine = Engine(cpus=1, workers=1)
    try:
        await engine.start()
        actor = holder()
        await actor.hold_a_job.remote()
        print("holding", flush=True)
        await asyncio.sleep(600)
    except asyncio.CancelledError:
        assert await actor.ask.remote()  # Ray is still there, to cancel jobs with
        print("interrupted")
    finally:
        engine.stop()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    asyncio.run(globals()[sys.argv[1]]())
