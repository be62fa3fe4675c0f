"""What every lease promises, shown at every kind of site. Most tests share the site's one lease."""

import asyncio
import functools
import json
import random
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.jobs import AWKWARD_FOLDER, BROOD, holder, job, start_brood, until_ready
from tests.cluster.leftovers import PATIENCE_SEC, eventually, mentioning
from tests.cluster.places import PLACES, Place
from weatherproof.cluster.command import KEPT_BYTES
from weatherproof.cluster.lease import open_lease
from weatherproof.cluster.runtime import describe_cpu
from weatherproof.cluster.sandbox import find_sandbox
from weatherproof.cluster.transports import log_in
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import CommandRecord, render_command_log
from weatherproof.schemas.sites import Site

TOOLCHAINS = {
    "plain": {},
    "loaded": {"setup": ["echo a banner", "export GREETING=$'two\\nlines'"]},
    "broken": {"setup": ["true", "no-such-module load"]},
}


MARKS = {
    "ray": pytest.mark.xdist_group("ray_cluster"),
    # Without these, each transport and each scheduler still stands in a pair of its own.
    **dict.fromkeys(
        ("fabric-srun", "openssh-none", "openssh-sbatch", "login-sbatch"), pytest.mark.exhaustive
    ),
}


@pytest.fixture(scope="module", params=[pytest.param(n, marks=MARKS.get(n, ())) for n in PLACES])
def place(request, tmp_path_factory):
    with ExitStack() as stack:
        place = Place(request, stack, folder := tmp_path_factory.mktemp("place"))
        place.workdir = folder / AWKWARD_FOLDER
        keys = PLACES[request.param](place)
        written = str(place.workdir).replace("$", "$$")
        place.site = Site(**keys, slots=2, workdir=written, toolchains=TOOLCHAINS)
        log_in(place.site, interactive=False)
        place.loop = stack.enter_context(asyncio.Runner())
        place.lease = open_lease("here", place.site)
        yield place
        place.loop.run(place.lease.close())
        assert not list(place.workdir.glob("*"))
        eventually(lambda: not mentioning(str(folder)) and not (place.slurm and place.slurm.jobs()))


@pytest.fixture
def lease(place):
    yield place.lease
    assert not list(place.workdir.glob("*/jobs/*"))


def in_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        fixtures["place"].loop.run(asyncio.wait_for(test(**fixtures), PATIENCE_SEC))

    return run


def processes_of(place, job_id):
    return mentioning(f"{next(place.workdir.glob('*/jobs'))}/{job_id}")


@in_loop
async def test_the_site_is_checked_and_described(place, lease, tmp_path):
    await lease.check()
    assert not (place.slurm and lease.state() == "idle" and place.slurm.jobs())
    machine = await lease.machine()
    assert (machine.cpu, machine.slots) == (describe_cpu(Path("/proc/cpuinfo").read_text()), 2)
    assert machine.sandbox == find_sandbox(tmp_path).description
    assert place.sandboxed or machine.sandbox.startswith("none: ")
    assert lease.state().startswith("running on ")
    assert not place.slurm or place.slurm.jobs() == {machine.allocation: "RUNNING"}


@in_loop
async def test_files_go_out_and_outputs_and_records_come_home(place, lease):
    program = b'#!/bin/sh\ncat "data/i n" >-; echo "$1"; echo note >&2'
    data, word = random.Random(0).randbytes((1 << 20) + 7), "$(touch x); '\n\x01é"
    result = await lease.run(
        job(
            commands=(("./a=b", word),),
            files={"a=b": program, "data/i n": data, "em\\pty": b""},
            executables=("a=b",),
            outputs=("-", "x", "em\\pty"),
        )
    )
    assert (result.ending, result.outputs) == ("finished", {"-": data, "em\\pty": b""})
    (line,) = render_command_log(result.commands).splitlines()
    record = CommandRecord(**json.loads(line))
    assert (record.site, record.stdout, record.stderr) == ("here", f"{word}\n", "note\n")
    assert record.sandbox == (await lease.machine()).sandbox


@pytest.mark.parametrize(
    ("argv", "code", "cause"),
    [
        (("sh", "-c", "echo oops >&2; exit 3"), 3, "oops"),
        (("sh", "-c", "kill -SEGV $$"), -signal.SIGSEGV, ""),
        (("no-such-program",), 127, "cannot run no-such-program: No such file"),
        (("./text",), 126, "cannot run ./text: Permission denied"),
    ],
    ids=["exit", "signal", "absent", "text"],
)
@in_loop
async def test_a_job_stops_at_its_first_failure(place, lease, argv, code, cause):
    result = await lease.run(
        job(commands=(("true",), argv, ("true",)), files={"text": b"x"}, outputs=("text",))
    )
    assert (result.ending, result.outputs) == ("failed", {"text": b"x"})
    assert [record.exit_code for record in result.commands] == [0, code]
    assert cause in result.commands[-1].stderr


@in_loop
async def test_the_environment_is_clean_but_for_the_jobs_toolchain(place, lease):
    result = await lease.run(job("env", threads=2, environment={"MINE": "a b"}))
    seen = dict(line.split("=", 1) for line in result.commands[0].stdout.splitlines())
    assert (seen["OMP_NUM_THREADS"], seen["MINE"], seen["LC_ALL"]) == ("2", "a b", "C")
    assert not {"SLURM_CONF", "SSH_CONNECTION", "PYTEST_VERSION", "GREETING"} & set(seen)
    with pytest.raises(WeatherproofError, match=r"(?s)toolchain_setup_failed.*at: no-such-module"):
        await lease.run(job("true", toolchain="broken"))
    result = await lease.run(job('echo "$GREETING"', toolchain="loaded"))
    assert result.commands[0].stdout == "two\nlines\n"


@in_loop
async def test_the_sandbox_lets_in_only_what_is_named(place, lease, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real/note").touch()
    look = {"commands": (("cat", str(tmp_path / "link/note")),)}
    sandboxed = (await lease.machine()).sandbox == "bubblewrap"
    assert (await lease.run(job(**look))).ending == ("failed" if sandboxed else "finished")
    assert (await lease.run(job(**look, readable=(str(tmp_path / "link"),)))).ending == "finished"


@in_loop
async def test_long_output_keeps_its_head_and_tail(place, lease):
    text = (await lease.run(job("seq 1000000"))).commands[0].stdout
    assert text.startswith("1\n2\n") and text.endswith("\n1000000\n")
    assert f"[{6888896 - 2 * KEPT_BYTES} bytes left out]" in text


@in_loop
async def test_files_can_be_read_from_an_offset_until_collected(place, lease):
    await lease.start(a := job("printf abcdef >log; mkfifo pipe; ln -s /etc dir; ln -s log in"))
    await lease.wait(a.job_id)
    read = functools.partial(lease.read, a.job_id)
    assert [await read("log", 2), await read("log", 9), await read("in", 5)] == [b"cdef", b"", b"f"]
    assert [await read(name, 0) for name in ("absent", "pipe", "dir/passwd")] == [b""] * 3
    await lease.collect(a.job_id)
    with pytest.raises(WeatherproofError, match="job_unknown"):
        await read("log", 0)


@in_loop
async def test_the_time_limit_fires(place, lease):
    result = await lease.run(job("sleep 600", time_limit_sec=0.2))
    assert (result.ending, result.commands[0].exit_code) == ("time_limit", -signal.SIGKILL)


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("held = b'x' * (150 << 20); time.sleep(600)", "memory_limit"),
        ("reserved = mmap.mmap(-1, 4 << 30); time.sleep(0.3)", "finished"),
    ],
    ids=["held", "reserved"],
)
@in_loop
async def test_only_resident_memory_is_limited(place, lease, code, ending):
    python = Path(sys.executable).resolve()  # a remote sandbox lacks any links on the way there
    grandchild = ("sh", "-c", '"$@"; exit', "sh", str(python), "-c", f"import mmap,time;{code}")
    readable = (str(python.parent), sys.base_prefix)
    result = await lease.run(job(commands=(grandchild,), readable=readable, memory_limit_mb=100))
    assert result.ending == ending


@in_loop
async def test_cancel_kills_the_whole_tree_and_no_other_job(place, lease):
    doomed, spared = [await start_brood(lease, outputs=("flag",)) for _ in range(2)]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lease.wait(spared), 0.01)
    await asyncio.gather(lease.cancel(doomed), lease.cancel(doomed))
    assert not processes_of(place, doomed) and len(processes_of(place, spared)) >= 4
    for name in (doomed, spared):
        await lease.cancel(name)
        result = await lease.collect(name)
        assert (result.ending, result.outputs) == ("cancelled", {"flag": b"ready\n"})
    await lease.cancel(doomed)


@in_loop
async def test_a_finished_job_leaves_nothing_running_and_keeps_its_ending(place, lease):
    await lease.start(a := job(f"{BROOD}; mkdir -p locked/in; chmod 0 locked"))
    await lease.wait(a.job_id)
    assert not processes_of(place, a.job_id)
    await lease.cancel(a.job_id)
    assert (await lease.collect(a.job_id)).ending == "finished"


@in_loop
async def test_a_job_cancelled_before_it_begins_runs_nothing(place, lease):
    hog, early, queued = await start_brood(lease, threads=2), job("true"), job("true")
    await lease.cancel(early.job_id)
    results = asyncio.gather(lease.run(early), lease.run(queued))
    await asyncio.sleep(0.01)
    await lease.cancel(queued.job_id)
    assert {(result.ending, result.commands) for result in await results} == {("cancelled", ())}
    await lease.cancel(hog)
    await lease.collect(hog)


@in_loop
async def test_cancelling_the_task_cancels_the_job(place, lease):
    await lease.machine()
    for pause in (0, 0.003, 0.01, 0.03, None):
        task = asyncio.create_task(lease.run(a := job(f"{BROOD}; wait", threads=2)))
        await asyncio.sleep(0)
        await (until_ready(lease, a.job_id) if pause is None else asyncio.sleep(pause))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not processes_of(place, a.job_id) and not list(place.workdir.glob("*/jobs/*"))


@in_loop
async def test_slots_go_in_order_and_are_never_oversubscribed(place, lease):
    first, wide, narrow = job("sleep 600"), job("sleep 600", threads=2), job("true")
    await lease.start(first)
    starts = [asyncio.create_task(lease.start(each)) for each in (wide, narrow)]
    for ahead in (first, wide):
        assert not (await asyncio.wait(starts, timeout=0.1))[0]
        await lease.cancel(ahead.job_id)
        await starts.pop(0)
    await asyncio.gather(*(lease.collect(each.job_id) for each in (first, wide, narrow)))


@in_loop
async def test_programs_staged_side_by_side_are_never_busy(place, lease):
    fields = {"files": {"true": Path("/bin/true").read_bytes()}, "executables": ("true",)}
    jobs = [job(commands=(("./true",),), **fields) for _ in range(8 + 32 * place.site.is_local)]
    assert {done.ending for done in await asyncio.gather(*map(lease.run, jobs))} == {"finished"}


@in_loop
async def test_an_impossible_job_is_refused(place, lease):
    await lease.run(used := job())
    refusals = [
        ({"threads": 3}, "job_too_wide"),
        ({"threads": 0}, "job_invalid"),
        ({"job_id": used.job_id}, "job_invalid"),
        ({"job_id": ".."}, "job_invalid"),
        ({"files": {"../x": b""}}, "job_invalid"),
        ({"outputs": ("/x",)}, "job_invalid"),
        ({"commands": ((),)}, "job_invalid"),
        ({"commands": (("a\0",),)}, "job_invalid"),
        ({"environment": {"A=": ""}}, "job_invalid"),
        ({"executables": ("absent",)}, "job_invalid"),
        ({"toolchain": "absent"}, "toolchain_unknown"),
        ({"files": {"a": b"12\n", "a/b": b"34\n"}}, "site_failed"),
    ]
    for fields, reason in refusals:
        with pytest.raises(WeatherproofError, match=reason):
            await lease.start(job("true", **fields))
    assert (await lease.run(job("true"))).ending == "finished"


@in_loop
async def test_closing_cancels_all_and_admits_no_more(place, tmp_path):
    lease = open_lease("here", place.site.model_copy(update={"workdir": str(tmp_path)}))
    jobs = [job(f"{BROOD}; wait") for _ in range(3)]
    tasks = [asyncio.create_task(lease.run(each)) for each in jobs]
    await asyncio.sleep(0)
    await until_ready(lease, jobs[0].job_id)
    await lease.close()
    assert {result.ending for result in await asyncio.gather(*tasks)} == {"cancelled"}
    assert not list(tmp_path.iterdir()) and not mentioning(f"{tmp_path}/wp-")
    with pytest.raises(WeatherproofError, match="lease_closed"):
        await lease.start(job())


def test_nothing_outlives_a_killed_holder(place, tmp_path):
    others = set(place.slurm.jobs()) if place.slurm else set()
    with holder(place.site.model_copy(update={"workdir": str(tmp_path)})):
        eventually(lambda: list(tmp_path.glob("*/jobs/*/flag")))
        assert len(mentioning(str(tmp_path))) >= 5
    eventually(lambda: not mentioning(str(tmp_path)) and not list(tmp_path.iterdir()))
    eventually(lambda: not place.slurm or set(place.slurm.jobs()) <= others)
