"""The local runtime's sandbox, toolchains and disk."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.jobs import job, start_brood
from weatherproof.cluster.lease import open_lease
from weatherproof.cluster.sandbox import find_sandbox
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.sites import Site, Toolchain


def run(site, *argv, **fields):
    async def body():
        async with open_lease("here", site) as lease:
            return await lease.run(Job(job_id="a", kind="run", commands=(argv,), **fields))

    return asyncio.run(body()).commands[0]


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def bubblewrap(tmp_path):
    sandbox = find_sandbox(tmp_path)
    if sandbox.bubblewrap is None:
        pytest.skip(sandbox.description)
    return sandbox.bubblewrap


def test_the_sandbox_lets_in_only_what_is_named_and_only_to_read(bubblewrap, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    note, link = str(tmp_path / "link/note"), (str(tmp_path / "link"),)
    Path(note).write_text("hello")
    assert "No such file" in run(Site(), "cat", note).stderr
    assert run(Site(), "cat", note, readable=link).stdout == "hello"
    assert "Read-only" in run(Site(), "rm", note, readable=link).stderr
    assert "Read-only" in run(Site(), "touch", "../beside").stderr
    network = run(Site(), "readlink", "/proc/self/ns/net").stdout.strip()
    assert network.startswith("net:") and network != str(Path("/proc/self/ns/net").readlink())


def test_a_job_gets_the_devices_and_variables_that_it_names(bubblewrap, tmp_path, monkeypatch):
    def listed(**fields):
        return set(run(Site(), "ls", "/dev", **fields).stdout.split())

    hidden = min(set(os.listdir("/dev")) - listed(), default=None)  # noqa: PTH208
    if hidden is None:
        pytest.skip("this machine has no device but those of every sandbox")
    assert hidden in listed(devices=(f"/dev/{hidden[:-1]}*",))

    (tmp_path / "libcuda.so").write_text("driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    site = Site(toolchains={"mine": Toolchain(setup=("export LD_LIBRARY_PATH=/toolkit",))})
    show = ("sh", "-c", f"echo $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH; cat {tmp_path}/libcuda.so")
    assert run(site, *show).stdout == "/toolkit\n"
    given = run(site, *show, device="gpu", variables=("LD_LIBRARY_PATH",))
    assert given.stdout == f"3 /toolkit:{tmp_path}\ndriver"


def test_gpu_jobs_take_turns_and_keep_no_other_job_waiting():
    async def body():
        async with open_lease("here", Site(slots=2)) as lease:
            first = await start_brood(lease, device="gpu")
            second = asyncio.create_task(lease.run(job("true", device="gpu")))
            await asyncio.sleep(0.2)
            await lease.run(job("true"))
            assert not second.done()
            await lease.cancel(first)
            assert (await second).ending == "finished"

    asyncio.run(asyncio.wait_for(body(), 60))


def test_a_virtual_environment_works_in_the_sandbox(bubblewrap):
    python = (sys.prefix, sys.base_prefix)
    assert run(Site(), sys.executable, "-c", "import numpy", readable=python).exit_code == 0


def test_so_does_one_that_reaches_its_python_by_way_of_a_link(bubblewrap, tmp_path):
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    subprocess.run(
        [tmp_path / "python3", "-m", "venv", "--without-pip", tmp_path / "v"], check=True
    )
    python = (str(tmp_path / "v"), sys.base_prefix)
    assert (
        run(Site(), f"{tmp_path}/v/bin/python", "-c", "import json", readable=python).stderr == ""
    )


def test_a_bubblewrap_that_cannot_work_is_recorded(tmp_path, monkeypatch):
    program(tmp_path / "bwrap", "echo 'bwrap: No permissions to create namespace' >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    record = run(Site(), "true")
    assert record.exit_code == 0
    assert record.sandbox == "none: bwrap: No permissions to create namespace"


@pytest.mark.parametrize("remote", [False, True])
def test_a_trial_of_the_sandbox_that_is_killed_is_made_again(
    bubblewrap, make_sshd, tmp_path, monkeypatch, remote
):
    once = f"mkdir {tmp_path}/struck 2>/dev/null && kill -KILL $$"
    program(tmp_path / "bwrap", f'PATH=/usr/bin:/bin; {once}; exec {bubblewrap} "$@"')
    monkeypatch.setenv("PATH", path := f"{tmp_path}:{os.environ['PATH']}")
    site = Site()
    if remote:
        sshd = make_sshd()
        (sshd.home / ".bashrc").write_text(f"PATH={path}\n")
        site = Site(**sshd.site())
    assert run(site, "true").sandbox == "bubblewrap" and (tmp_path / "struck").exists()


def test_a_sandbox_that_cannot_be_made_is_not_the_jobs_failure(bubblewrap, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(WeatherproofError, match="sandbox_failed"):
        run(Site(), "true", readable=(str(tmp_path / "loop"),))


def test_setup_lines_shape_the_environment(tmp_path):
    program(tmp_path / "bin/greet", 'echo "$GREETING"')
    setup = ("echo a banner", f"PATH='{tmp_path}/bin':$PATH", "export GREETING=$'two\\nlines'")
    site = Site(toolchains={"plain": Toolchain(), "mine": Toolchain(setup=setup)})
    assert run(site, "greet", toolchain="mine").stdout == "two\nlines\n"
    assert run(site, "greet").exit_code == 127


@pytest.mark.parametrize("line", ["no-such-module load", "false && true", "echo '", "exit 0"])
def test_setup_stops_at_a_line_that_fails(line, tmp_path):
    toolchains = {"t": Toolchain(setup=("true", line, f"touch '{tmp_path}/after'"))}
    with pytest.raises(WeatherproofError, match="toolchain_setup_failed") as raised:
        run(Site(workdir=str(tmp_path), toolchains=toolchains), "true")
    assert f"stopped at: {line}" in str(raised.value) and not list(tmp_path.iterdir())


def test_neither_cancel_nor_close_waits_for_setup():
    async def body():
        site = Site(toolchains={"slow": Toolchain(setup=("sleep 600",))})
        async with open_lease("here", site) as lease:
            task = asyncio.create_task(lease.run(Job(job_id="a", kind="run", commands=())))
            await asyncio.sleep(0.05)
            await lease.cancel("a")
            return await task

    assert asyncio.run(body()).ending == "cancelled"


def test_an_unusable_workdir_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WeatherproofError, match=r"file/jobs.*site_failed"):
        run(Site(workdir=str(tmp_path / "file/jobs")), "true")


@pytest.mark.parametrize(
    "fields",
    [
        "commands=(), files={'big': bytes(2 << 20)}",
        "commands=(('sh', '-c', 'head -c 2000000 /dev/zero >big 2>/dev/null; exit 0'),)",
    ],
)
def test_a_full_disk_is_an_error(tmp_path, fields):
    holder = f"""if True:
        import asyncio
        from weatherproof.cluster.lease import Job, Site, open_lease
        lease = open_lease("here", Site(workdir={str(tmp_path)!r}))
        asyncio.run(lease.run(Job(job_id="a", kind="run", {fields})))
    """
    assert "[disk_full]" in on_a_small_disk(tmp_path, holder).stderr


def test_a_disk_that_filled_under_ray_is_named_when_there_is_room_again(tmp_path):
    holder = f"""if True:
        import contextlib, pathlib
        from weatherproof.cluster.engine.disk import DiskWatch
        ballast = pathlib.Path({str(tmp_path)!r}, "ballast")
        with contextlib.ExitStack() as undo:
            disk = DiskWatch(ballast.with_name("ray"), undo)
            assert not disk.has_filled()
            ballast.write_bytes(bytes(1 << 20))
            disk._filled.wait(60)
            ballast.unlink()
            assert disk.has_filled()
        print(disk.error("site_lost", "it died"))
    """
    done = on_a_small_disk(tmp_path, holder)
    assert f"it died: the disk of the temporary folder {tmp_path} is full" in done.stdout, done


def on_a_small_disk(folder, program):
    small_disk = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c"]
    small_disk += ['mount -t tmpfs -o size=1m none "$0" && exec "$@"', folder]
    if subprocess.run([*small_disk, "true"], check=False).returncode != 0:
        pytest.skip("cannot mount a small file system")
    argv = [*small_disk, sys.executable, "-c", program]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("way", ["local", "ssh", "sbatch"])
def test_a_workdir_takes_the_sites_variables_as_text(way, tmp_path, request, monkeypatch):
    home, keys, scratch = tmp_path, {}, tmp_path / "$(touch ran) `touch ran` $HOME *"
    if way == "ssh":
        sshd = request.getfixturevalue("make_sshd")()
        home, keys = sshd.home, sshd.site()
    elif way == "sbatch":
        monkeypatch.setenv("SLURM_CONF", request.getfixturevalue("slurm").environment["SLURM_CONF"])
        keys = {"scheduler": "slurm"}
    monkeypatch.setenv("HOME", str(home))
    (home / ".bash_profile").write_text(f"echo Welcome; export STORE='{scratch}' NEAR=jobs\n")

    said = run(Site(workdir="${STORE}/;touch ran", **keys), "pwd").stdout
    assert said.startswith(f"{scratch}/;touch ran/wp-")
    assert not [*home.rglob("ran"), *tmp_path.rglob("ran"), *Path().glob("ran")]
    # The second is the name of a variable of our script, which the site does not export.
    for workdir, cause in (("/a/$silence", "silence is unset"), ("$NEAR", "no absolute path")):
        with pytest.raises(WeatherproofError, match=f"{cause}.*sites_invalid"):
            run(Site(workdir=workdir, **keys), "pwd")
