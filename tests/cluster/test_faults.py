"""A remote lease under faults: each gives its reason code, and leaves nothing behind."""

import asyncio
import functools
import os
import shutil
import signal
import subprocess
import threading

import psutil
import pytest

from tests.cluster.jobs import holder, job, start_brood, until
from tests.cluster.leftovers import PATIENCE_SEC, eventually, mentioning
from weatherproof.cluster.lease import open_lease
from weatherproof.cluster.remote.agent import Agent
from weatherproof.cluster.transports import log_in
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

SHORT = {"link_timeout_sec": 5}
NEVER = {"scheduler_directives": ["-p closed"]}
by_slurm = pytest.mark.parametrize("scheduler", ["slurm-srun", "slurm"])
by_any = pytest.mark.parametrize("scheduler", ["none", "slurm-srun", "slurm"])


def in_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE_SEC))

    return run


@pytest.fixture
def workdir(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def remote(request, make_sshd, workdir):
    """An sshd with ``remote.lease(...)``. Afterwards no process, job or folder may be left."""
    parameters = getattr(request.node, "callspec", None)
    scheduler = parameters.params.get("scheduler", "slurm") if parameters else "slurm"
    slurm = None if scheduler == "none" else request.getfixturevalue("slurm")
    sshd = make_sshd(slurm=slurm, relayed=True)

    def lease(transport="fabric", claim="mine", **keys):
        site = Site(**sshd.site(transport, scheduler=scheduler, workdir=str(workdir)) | keys)
        log_in(site, interactive=False)
        return open_lease("there", site, claim=claim)

    def is_clean():
        return not (mentioning(str(workdir)) or list(workdir.iterdir()) or (slurm and slurm.jobs()))

    sshd.lease, sshd.is_clean = lease, is_clean
    yield sshd
    eventually(is_clean)


async def expect_loss(lease, job_id, said):
    calls = (lease.wait, lambda name: lease.read(name, "flag", 0), lease.cancel, lease.collect)
    for call in calls:
        with pytest.raises(WeatherproofError, match=said):
            await call(job_id)


async def queued(lease):
    waiting = asyncio.create_task(lease.machine())
    await until(lambda: waiting.done() or "(Partition" in lease.state())
    assert not waiting.done(), waiting.result()
    return waiting, lease.state().split()[2]


@pytest.mark.parametrize(
    ("fault", "transport", "scheduler"),
    [
        *(("drop", "fabric", scheduler) for scheduler in ("none", "slurm-srun", "slurm")),
        *(("silence", "fabric", scheduler) for scheduler in ("none", "slurm-srun", "slurm")),
        ("kill", "fabric", "none"),
        ("kill", "openssh", "slurm"),
    ],
)
@in_loop
async def test_a_lost_link_ends_its_jobs_and_is_made_anew(remote, fault, transport, scheduler):
    async with remote.lease(transport, **SHORT if fault == "silence" else {}) as lease:
        brood = await start_brood(lease)
        getattr(remote if fault == "kill" else remote.relay, fault)()
        await expect_loss(lease, brood, f"{'silent' if fault == 'silence' else 'drop'}.*link_lost")
        await until(remote.is_clean)
        if fault == "kill":
            down = "ssh_login_needed" if transport == "openssh" else "site_unreachable"
            with pytest.raises(WeatherproofError, match=down):
                await lease.machine()
            remote.start()
            remote.lease(transport)  # logs in
        assert (await lease.run(job("true"))).ending == "finished"


@pytest.mark.parametrize("scheduler", ["none"])
@pytest.mark.parametrize("part", ["whole", "supervisor"])
@in_loop
async def test_a_killed_agent_takes_its_jobs_with_it(remote, scheduler, part, workdir):
    async with remote.lease() as lease:
        brood = await start_brood(lease)
        waiting = (each for each in mentioning(str(workdir)) if each.name() == "sh")
        pid = next(waiting).pid
        supervisor = psutil.Process(os.getpgid(pid)).parent()
        os.kill(os.getsid(pid) if part == "whole" else supervisor.pid, signal.SIGKILL)
        await expect_loss(lease, brood, "link_lost")


@by_slurm
@pytest.mark.parametrize("state", ["CANCELLED", "PREEMPTED"])
@in_loop
async def test_a_lost_allocation_is_named_and_taken_anew(remote, slurm, scheduler, state):
    async with remote.lease() as lease:
        brood, first = await start_brood(lease), (await lease.machine()).allocation
        fault = slurm.preempt if state == "PREEMPTED" else lambda: slurm.command("scancel", first)
        await asyncio.to_thread(fault)
        await expect_loss(lease, brood, rf"job {first} .*({state}|COMPLETING) \[allocation_lost")
        assert (await lease.machine()).allocation != first


@by_slurm
@in_loop
async def test_last_words_are_told_by_whoever_reports_the_end(
    slurm, scheduler, workdir, tmp_path, monkeypatch
):
    # Several helpers notice an end. The first to ask how it came about is kept waiting.
    (slow := tmp_path / "squeue").write_text(
        '#!/bin/bash\n[[ $* == *--states=all ]] && mkdir "$0.asked" && sleep 2\n'
        f'exec {shutil.which("squeue")} "$@"\n'
    )
    slow.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    async with open_lease("there", Site(scheduler=scheduler, workdir=str(workdir))) as lease:
        brood, words = await start_brood(lease), "srun: "
        if scheduler == "slurm":
            words = "the node is on fire"
            with next(workdir.glob("*.queue/log")).open("a") as log:
                log.write("smoke\n" * 500 + f"{words}\n")
        slurm.command("scancel", (await lease.machine()).allocation)
        await expect_loss(lease, brood, rf"(?s)(CANCELLED|COMPLETING) \[allocation_lost.*{words}")


@by_slurm
@in_loop
async def test_a_job_that_is_never_scheduled_is_cancelled(remote, slurm, scheduler):
    async with remote.lease(**NEVER, queue_timeout_sec=1) as lease:
        with pytest.raises(WeatherproofError, match="queue_timeout"):
            await lease.run(job("true"))
        assert not slurm.jobs()


@by_slurm
@in_loop
async def test_a_queued_job_can_be_cancelled_by_either_side(remote, slurm, scheduler):
    async with remote.lease(**NEVER) as lease:
        waiting, first = await queued(lease)
        slurm.command("scancel", first)
        with pytest.raises(WeatherproofError, match=r"CANCELLED \[allocation_lost"):
            await waiting
        waiting, second = await queued(lease)
        assert slurm.jobs() == {second: "PENDING"}
    assert not slurm.jobs()
    with pytest.raises(WeatherproofError, match="lease_closed"):
        await waiting


@in_loop
async def test_a_queued_job_is_picked_up_only_when_its_holder_is_dead(remote, slurm, workdir):
    with holder(Site(**remote.site(scheduler="slurm", workdir=str(workdir), **NEVER))):
        await until(lambda: list(workdir.glob("*/*.held.*")))
        (first,) = slurm.jobs()
        async with remote.lease(**NEVER) as rival:
            waiting, other = await queued(rival)
            waiting.cancel()
    await until(lambda: list(workdir.glob("*/*.free")))
    async with remote.lease(claim="another's", **NEVER) as stranger:
        waiting, another = await queued(stranger)
        waiting.cancel()
    assert first not in (other, another)
    assert next(workdir.glob("*/*.free")).read_text() == f"{first}\n"
    async with remote.lease(**NEVER) as heir:
        await queued(heir)
        slurm.open_partition()
        assert (await heir.machine()).allocation == first
        assert (await heir.run(job("true"))).ending == "finished"


@pytest.mark.parametrize("then", ["retry", "close"])
@in_loop
async def test_a_place_in_the_queue_survives_the_link(remote, slurm, then):
    async with remote.lease(**NEVER) as lease:
        waiting, first = await queued(lease)
        remote.relay.drop()
        with pytest.raises(WeatherproofError, match="link_lost"):
            await waiting
        if then == "retry":
            waiting, second = await queued(lease)
            waiting.cancel()
            assert list(slurm.jobs()) == [first] == [second]
    assert not slurm.jobs()


@in_loop
async def test_a_claim_that_nobody_renews_is_picked_up(remote, slurm, workdir):
    with holder(Site(**remote.site(scheduler="slurm", workdir=str(workdir), **NEVER))):
        await until(lambda: list(workdir.glob("*/*.held.*")))
    await until(lambda: list(workdir.glob("*/*.free")))
    (record,) = workdir.glob("*/*.free")  # make it what a crashed login node would leave
    os.utime(record.rename(record.with_suffix(".held.gone")), (0, 0))
    async with remote.lease(**NEVER) as heir:
        waiting, number = await queued(heir)
        waiting.cancel()
        assert list(slurm.jobs()) == [number]


def test_a_job_that_nobody_comes_back_for_ends_by_itself(remote, slurm, workdir):
    with holder(Site(**remote.site(scheduler="slurm", workdir=str(workdir), **NEVER, **SHORT))):
        eventually(lambda: list(workdir.glob("*/*.held.*")))
    eventually(lambda: list(workdir.glob("*/*.free")))
    slurm.open_partition()


@by_slurm
@in_loop
async def test_directives_are_checked_and_reach_the_scheduler(remote, scheduler):
    for step in ("check", "machine"):
        async with remote.lease(scheduler_directives=["--partition=absent"]) as lease:
            with pytest.raises(WeatherproofError, match=r"(?s)scheduler_refused.*absent"):
                await getattr(lease, step)()
    async with remote.lease(scheduler_directives=["--gres=gpu:1", "-c 3"]) as lease:
        assert (await lease.machine()).slots == 3
        for device, seen in (("gpu", "0\n"), ("cpu", "\n")):
            result = await lease.run(job('echo "$CUDA_VISIBLE_DEVICES"', device=device))
            assert result.commands[0].stdout == seen
        with pytest.raises(WeatherproofError, match="job_too_wide"):
            await lease.run(job("true", threads=4))


@in_loop
async def test_a_host_without_slurm_says_so(tmp_path, monkeypatch):
    for name in ("bash", "dd", "mkdir", "tail", "base64"):
        (tmp_path / name).symlink_to(shutil.which(name))
    (tmp_path / ".bash_profile").write_text(f"PATH={tmp_path}\n")
    for name in ("PATH", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    async with open_lease("there", Site(scheduler="slurm")) as lease:
        with pytest.raises(WeatherproofError, match=r"(?s)scheduler_missing.*sbatch"):
            await lease.machine()
        with pytest.raises(WeatherproofError, match=r"(?s)site_shell_failed.*sha256sum"):
            await lease.check()


@pytest.fixture
def small_disk(workdir):
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "none", workdir]
    if subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("cannot mount a small file system")
    yield
    subprocess.run(["umount", "--lazy", workdir], check=True)


@by_any
@in_loop
async def test_a_full_disk_is_an_error(small_disk, remote, scheduler, workdir):
    quiet = "head -c 3000000 /dev/zero >big 2>/dev/null; exit 0"
    # As a compiler does, it complains while the disk is full, and then removes what it wrote.
    tidy = "head -c 3000000 /dev/zero >big; rm big; exit 1"
    async with remote.lease() as lease:
        for doomed in (job(files={"big": bytes(3 << 20)}), job(quiet, outputs=("big",)), job(tidy)):
            with pytest.raises(WeatherproofError, match="disk_full"):
                await lease.run(doomed)
    await until(remote.is_clean)
    with pytest.raises(OSError, match="No space"):
        (workdir / "full").write_bytes(bytes(3 << 20))
    async with remote.lease() as lease:
        with pytest.raises(WeatherproofError, match="disk_full"):
            await lease.check()
    (workdir / "full").unlink()


@in_loop
async def test_a_disk_that_stays_full_is_named(small_disk, slurm, workdir):
    def hog():  # takes any room as soon as it is freed
        with (workdir / "another's").open("ab", buffering=0) as file:
            while not over.is_set():
                try:
                    file.write(bytes(4096))
                except OSError:
                    full.set()
                    over.wait(0.001)

    over, full = threading.Event(), threading.Event()
    async with open_lease("there", Site(scheduler="slurm", workdir=str(workdir))) as lease:
        await lease.start(large := job("head -c 100000 /dev/zero >out", outputs=("out",)))
        await lease.wait(large.job_id)
        hogging = asyncio.create_task(asyncio.to_thread(hog))
        try:
            await until(full.is_set)
            with pytest.raises(WeatherproofError, match=r"No space left on device \[disk_full"):
                await lease.collect(large.job_id)
        finally:
            over.set()
            await hogging


@pytest.mark.parametrize("scheduler", ["none"])
@in_loop
async def test_a_damaged_transfer_is_refused(remote, scheduler, monkeypatch):
    async def cut_short(*_):
        return b"who"

    monkeypatch.setattr(Agent, "read", cut_short)
    async with remote.lease() as lease:
        with pytest.raises(WeatherproofError, match="transfer_damaged"):
            await lease.run(job("echo whole >out", outputs=("out",)))


@in_loop
async def test_a_long_stream_through_files_is_removed_as_it_is_read(remote, workdir):
    data = os.urandom(10 << 20)
    async with remote.lease() as lease:
        result = await lease.run(job(files={"a": data}, outputs=("a",)))
        assert result.outputs == {"a": data} and not list(workdir.glob("*.queue/*.0"))
