"""A real MPI program under a real Slurm: in a batch script, attached to, and sent over SSH."""

import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.cluster import daemons
from tests.cluster.leftovers import eventually, mentioning
from tests.conductor.watch.rig import (
    FOR_EVER,
    HEALTHY,
    LEAKING,
    MASS,
    WEATHERPROOF,
    among,
    bash,
    holds,
    spec,
    troubles,
    until,
)
from weatherproof import WeatherproofError, watch
from weatherproof.cluster.schedulers import SCHEDULERS
from weatherproof.cluster.schedulers.scheduler import Scheduler
from weatherproof.conductor.watch import host


@pytest.fixture(scope="session")
def ring(tmp_path_factory):
    binary = tmp_path_factory.mktemp("mpi") / "ring"
    source = Path(__file__).with_name("ring.c")
    subprocess.run([daemons.program("mpicc.mpich"), "-o", binary, source], check=True)
    return lambda leak, gate="-": ["srun", "--mpi=pmi2", "-n2", str(binary), str(leak), gate]


def submit(slurm, *lines, options=()):
    Path("job.sh").write_text("\n".join(["#!/bin/bash", *lines, ""]))
    return slurm.command("sbatch", "--parsable", "-n2", "-olog", *options, "job.sh").strip()


def guarded(command):
    return shlex.join([WEATHERPROOF, "watch", "spec.yaml", "--", *command])


def sites(entry):
    Path("sites.yaml").write_text(json.dumps({"sites": {"hpc": entry}}))


def test_in_a_batch_script_a_leak_is_stopped_and_the_script_goes_on(slurm, ring):
    submit(slurm, guarded(ring(10)), 'echo "watch gave $?"')
    eventually(lambda: not slurm.jobs())
    log = Path("log").read_text()
    assert "ring of 2 ranks" in log and "the run was stopped" in log and "watch gave 2" in log


def test_in_a_batch_script_scancel_ends_that_job_alone(slurm, ring):
    Path("spec.yaml").write_text(json.dumps(spec(stop={"scancel": True})))
    other = submit(slurm, "sleep 600", options=["-o/dev/null"])
    job = submit(slurm, guarded(ring(10)), "sleep 600")
    eventually(lambda: job not in slurm.jobs())
    assert slurm.jobs() == {other: "RUNNING"}
    assert f"cancelling job {job}" in Path("log").read_text()


@pytest.mark.parametrize("whole", [False, True])
def test_in_a_batch_script_the_model_runs_to_its_end_when_the_watcher_is_killed(slurm, ring, whole):
    submit(slurm, "echo $$ >script", guarded(ring(10, "go")) + " | cat" * whole)
    holds("log", "\n5,")
    family = psutil.Process(int(Path("script").read_text())).children(recursive=True)
    (watcher,) = among(family, "weatherproof watch")
    (watcher.parent() if whole else watcher).kill()
    Path("go").touch()
    eventually(lambda: not slurm.jobs())
    assert "the end\n" in Path("log").read_text()


def test_attached_it_stops_a_leak_by_scancel(slurm, ring):
    job = submit(slurm, shlex.join(ring(10)))
    holds("log", "\n5,")
    report = watch(MASS, file="log", job=job)
    assert (report.status, report.stopped, report.job) == ("fail", True, job)
    assert report.actions[0].finding.details["step"] == 10 and not slurm.jobs()


def test_attached_it_signals_a_script_that_has_no_steps(slurm):
    job = submit(slurm, "trap 'touch saved; exit' USR1", LEAKING, FOR_EVER)
    holds("log", "0.25")
    assert watch(spec(stop={"signal": "USR1"}), file="log", job=job).stopped
    assert Path("saved").exists()


def test_attached_to_a_queued_job_it_ignores_an_old_log_and_ends_with_the_job(slurm, monkeypatch):
    Path("log").write_text("step,mass\n0,1\n1,NaN\n")
    job = submit(slurm, HEALTHY, options=["-pclosed"])
    monkeypatch.setattr(
        "weatherproof.conductor.watch.jobs.BatchJob.start", lambda _: slurm.open_partition()
    )
    report = watch(MASS, file="log", job=job)
    assert (report.status, report.rows, report.exit_code) == ("pass", 3, 0)


def test_a_job_that_failed_is_no_pass_and_one_that_is_unknown_is_refused(slurm):
    report = watch(MASS, file="log", job=submit(slurm, HEALTHY, "exit 4"))
    assert report.status == "error" and "FAILED" in troubles(report)[0]
    with pytest.raises(WeatherproofError, match="job_unknown"):
        watch(MASS, file="log", job=999999)


def test_a_warning_of_squeue_is_no_second_job(folder, monkeypatch):
    for name in ("squeue", "scancel"):
        Path(name).write_text("#!/bin/sh\necho squeue: error: a stale key >&2; echo COMPLETED 1\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    Path("log").write_text("step,mass\n0,1\n1,1\n")
    assert watch(MASS, file="log", job=7).status == "pass"


def test_a_scheduler_that_lacks_the_functions_is_not_taken_for_slurm(monkeypatch):
    monkeypatch.setitem(SCHEDULERS, "slurm-srun", Scheduler)
    sites({"scheduler": "slurm-srun"})
    with pytest.raises(WeatherproofError, match="cannot follow a job of slurm-srun"):
        watch(MASS, ["true"], site="hpc")


@pytest.fixture
def hpc(slurm, make_sshd, folder):
    sshd = make_sshd(slurm=slurm, relayed=True, csh=True)
    workdir = str(folder / "100% work")
    sites(sshd.site(scheduler="slurm", scheduler_directives=["--ntasks=2"], workdir=workdir))
    return sshd


def test_at_a_site_a_leak_is_stopped_even_after_the_link_has_dropped(hpc, slurm, ring, folder):
    with ThreadPoolExecutor() as threads:
        watching = threads.submit(watch, MASS, ring(10, "go"), site="hpc", folder=folder)
        eventually(lambda: any("\n5," in log.read_text() for log in folder.glob("*/*/output.log")))
        hpc.relay.drop()
        Path("go").touch()
        eventually(lambda: hpc.connections() > 1)
    assert watching.result().actions[0].finding.details["step"] == 10


def test_at_a_site_the_model_runs_to_its_end_when_the_link_is_cut(
    hpc, slurm, ring, folder, monkeypatch
):
    monkeypatch.setattr(host, "_PAUSES_SEC", (0.01,))
    report = watch(MASS, ring(10, "go"), site="hpc", folder=folder, on_event=lambda _: hpc.kill())
    assert report.status == "error" and f"--job {report.job}" in report.findings[0].remediation_hint
    holds(report.output, "\n5,")
    Path("go").touch()
    eventually(lambda: not slurm.jobs())
    assert Path(report.output).read_text().endswith("the end\n")
    hpc.start()
    again = watch(MASS, site="hpc", job=report.job, file=report.output)
    assert (again.status, again.stopped, again.rows) == ("fail", False, 21)


def test_a_host_with_no_scheduler_is_stopped_through_its_own_files(make_sshd, folder):
    sshd = make_sshd()
    (sshd.home / ".bash_profile").write_text(f"export STORE='{folder}'\n")
    sites(sshd.site(workdir="$STORE/work"))
    model = bash(f"({LEAKING}) >log.csv", "trap 'echo $0 >saved; exit 5' TERM", FOR_EVER)
    simspec = spec(source="log.csv", stop={"file": "STOP", "grace_sec": 0.3})
    report = watch(simspec, [*model, "it's $0"], site="hpc", folder=folder)
    assert (report.status, report.stopped, report.exit_code) == ("fail", True, 5)
    assert Path("saved").read_text() == "it's $0\n" and Path("STOP").exists()
    assert any(folder.glob("work/watch-*")) and not mentioning(str(folder / "work"))


def test_a_command_sent_to_a_site_outlives_a_killed_watcher(start, folder):
    sites({"workdir": "work"})
    command = start("--site", "hpc", "--", *bash(HEALTHY, until("go"), "echo the end"))
    holds("err", "sent to site")
    command.process.kill()
    command.wait()
    Path("go").touch()
    (place,) = folder.glob("work/*")
    holds(place / "exit_code", "0")
    assert (place / "output.log").read_text().endswith("2,1\nthe end\n")


def test_ctrl_c_ends_the_watch_of_a_job_and_not_the_job(slurm):
    def interrupt(event):
        if not isinstance(event, str):
            raise KeyboardInterrupt

    job = submit(slurm, HEALTHY, "echo 3,bad; echo 4,1", FOR_EVER)
    report = watch(MASS, file="log", job=job, on_event=interrupt)
    assert (report.status, report.interrupted) == ("error", True)
    assert slurm.jobs() == {job: "RUNNING"}
