"""Whole runs over a real sshd, Slurm and Ray of several nodes, and the faults that they meet."""

import json
import os
import shutil
import signal
import socket
from collections import Counter
from datetime import datetime, timedelta

import pytest

import weatherproof
from tests.cluster.leftovers import PATIENCE_SEC, eventually, mentioning
from tests.cluster.ray_cluster import ray_cluster
from tests.cluster.servers import make_sshd, slurm, slurm_daemons, sshd
from tests.conductor import cuda_tools
from tests.conductor.project import RUNNER, SITE_ACTOR, family, read_until, titled, to_the_end

__all__ = ["make_sshd", "ray_cluster", "slurm", "slurm_daemons", "sshd"]

pytestmark = pytest.mark.usefixtures("one_ray")
SPEC = "stepper_euler"


@pytest.fixture
def workdir(tmp_path_factory):
    """Awkward to quote; and when the test ends, empty of job folders and of processes."""
    folder = tmp_path_factory.mktemp("site") / """it's "my" `dir`"""
    folder.mkdir()
    yield str(folder)
    eventually(
        lambda: not mentioning(str(folder)) and not any(p.is_file() for p in folder.rglob("*"))
    )


def named(events, name, **fields):
    return [e for e in events if e["event"] == name and fields.items() <= e.items()]


def verdicts(events):
    return [event["verdict"] for event in named(events, "node_finished")]


def until_the_long_case_runs(process, workdir):
    events = read_until(process, lambda events: named(events, "job_started", case="long"))
    eventually(lambda: titled(RUNNER, mentioning(workdir)))
    return events


def test_a_closure_is_validated_at_three_sites_at_once(
    empty, make_sshd, slurm, ray_cluster, workdir, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", ray_cluster.environment["XDG_STATE_HOME"])
    common = {"workdir": workdir, "slots": 2}
    sites = {
        "lab": make_sshd(csh=True).site(**common, toolchains={"gnu": {}}),
        "hpc": make_sshd(slurm=slurm).site("openssh", **slurm.site(), **common),
        "ray_cpu": {"transport": "ray", **common},
    }
    slurm.open_partition("DOWN")
    sites["hpc"]["scheduler_directives"] = ["--partition=closed"]
    empty.write_sites(sites, fortran_cpu=list(sites))
    compared = "tests:\n  agrees: {cases: base, require: [cross_target(decayed) == 0]}\n"
    empty.edit(SPEC, "tests:\n", compared, "tests.md")
    process = empty.start("run", "advdiff1d_linear")

    # The others reach the top of the closure while Slurm still holds its site in the queue.
    top = {"spec_id": "advdiff1d_linear", "case": "refine-3"}
    events = read_until(process, lambda events: len(named(events, "case_finished", **top)) == 2)
    assert {event["site"] for event in named(events, "node_finished")} == {"lab", "ray_cpu"}
    assert list(slurm.jobs().values()) == ["PENDING"] and named(events, "site_waiting", site="hpc")
    slurm.open_partition()
    events += to_the_end(process)

    assert process.wait() == 0 and len(named(events, "site_ready", site="hpc")) == 1
    judged = verdicts(events)
    assert Counter((v["site"], v["toolchain"], v["status"]) for v in judged) == {
        ("lab", "gnu", "pass"): 5,
        ("hpc", "default", "pass"): 5,
        ("ray_cpu", "default", "pass"): 5,
    }
    for verdict in (verdict for verdict in judged if verdict["spec_id"] == "advdiff1d_linear"):
        (compared,) = (test for test in verdict["tests"] if test["name"] == "agrees_across_targets")
        assert compared["status"] == "pass" and verdict["compiler"].startswith("gfortran")
    eventually(lambda: not slurm.jobs())
    for site in sites:
        assert most_at_once(empty.workspace, site) <= 2

    again = to_the_end(empty.start("run", "advdiff1d_linear"))
    assert {event["event"] for event in again} == {"run_started", "node_finished", "run_finished"}


@pytest.mark.usefixtures("system_gfortran")
def test_a_gpu_target_goes_to_the_ray_node_with_a_gpu(empty, ray_cluster, workdir, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", ray_cluster.environment["XDG_STATE_HOME"])
    common = {"transport": "ray", "workdir": workdir}
    toolchains = {"mine": {"cuda": cuda_tools.pretend_nvcc(empty.root / "toolkit")}}
    gpu_site = {**common, "executes": ["gpu"], "toolchains": toolchains}
    empty.write_sites({"ray_cpu": common, "ray_gpu": gpu_site})
    targets = ("--target", "fortran_cpu", "--target", "cpp_gpu")
    events = to_the_end(empty.start("run", SPEC, "--no-deps", *targets))
    places = {(event["target"], event["site"]) for event in named(events, "job_started")}
    assert places == {("fortran_cpu", "ray_cpu"), ("cpp_gpu", "ray_gpu")}
    assert events[-1]["status"] == "pass"


def test_a_gpu_target_is_built_for_the_device_that_slurm_gives(empty, slurm, workdir, monkeypatch):
    cuda_tools.pretend_driver(empty.root / "bin", ("Pretended A40", "8.6"))
    monkeypatch.setenv("PATH", f"{empty.root / 'bin'}:{os.environ['PATH']}")
    gpu_site = slurm.site(
        "slurm-srun",
        workdir=workdir,
        executes=["gpu"],
        scheduler_directives=["--gres=gpu:1"],
        toolchains={"mine": {"cuda": cuda_tools.pretend_nvcc(empty.root / "toolkit")}},
    )
    empty.write_sites({"hpc": gpu_site, "local": {}})
    run = empty.run(SPEC, targets=["cpp_gpu", "fortran_cpu"], with_deps=False)
    places = {(event.target, event.site) for event in run.named("job_started")}
    assert places == {("cpp_gpu", "hpc"), ("fortran_cpu", "local")}
    ready = {event.site: event.machine.gpu for event in run.named("site_ready")}
    assert ready["hpc"].name == "Pretended A40" and ready["local"] is None

    (folder,) = (node.path for node in run.result.nodes if node.target == "cpp_gpu")
    verdict, perf = (json.loads((folder / f"{n}.json").read_text()) for n in ("verdict", "perf"))
    assert run.result.status == "pass" and "sm_86" in verdict["compiler"]
    assert verdict["device"] and verdict["device"] == perf["device"]
    assert perf["cases"]["base"]["bandwidth_gb_per_second"] > 0


def most_at_once(workspace, site):
    edges = []
    for log in workspace.glob("pipelines/*/*/*/[bc]*/*/command_log.jsonl"):
        for record in map(json.loads, log.read_text().splitlines()):
            if record["site"] == site:
                began = datetime.fromisoformat(record["started"])
                rounding = 0.002
                edges += [(began, 1), (began + timedelta(seconds=record["seconds"] - rounding), -1)]
    assert edges
    running = [0]
    for _, change in sorted(edges):
        running.append(running[-1] + change)
    return max(running)


@pytest.mark.parametrize("scheduler", ["none", "slurm"])
def test_a_critic_stops_a_bad_run_on_a_remote_node(empty, make_sshd, slurm, workdir, scheduler):
    empty.write_slow_leak()
    empty.write_sites(
        {"far": make_sshd(slurm=slurm).site(scheduler=scheduler, workdir=workdir, slots=2)}
    )
    run = empty.run("slow_leak", with_deps=False)
    (stopped,) = run.named("critic_signal")
    assert (stopped.site, stopped.finding.details["step"]) == ("far", 1024)
    assert [e.ending for e in run.named("case_finished") if e.case == "long"] == ["cancelled"]
    assert run.result.status == "fail"
    eventually(lambda: not slurm.jobs())


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("link", "link_lost"),
        pytest.param("outage", "link_lost", marks=pytest.mark.exhaustive),
        ("preemption", "allocation_lost"),
        pytest.param("actor", "site_lost", marks=pytest.mark.exhaustive),
    ],
)
def test_a_passing_fault_is_retried(empty, paused, make_sshd, slurm, workdir, fault, reason):
    server = make_sshd(slurm=slurm, relayed=True)
    scheduler = "none" if fault in ("link", "outage") else "slurm"
    site = server.site(scheduler=scheduler, workdir=workdir, slots=2, link_timeout_sec=10)
    empty.write_sites({"far": site | {"toolchains": paused.toolchains}})
    process = paused.start()
    events = until_the_long_case_runs(process, workdir)
    if fault == "link":
        server.relay.drop()
    elif fault == "outage":
        server.kill()
        events += read_until(
            process, lambda events: named(events, "site_waiting", state="out of reach")
        )
        server.start()
    elif fault == "preemption":
        slurm.preempt()
    else:
        titled(SITE_ACTOR, family(process))[0].kill()
    events += paused.go_on_once_retried(process, events)
    assert {event["problem"]["reason"] for event in named(events, "job_retried")} == {reason}
    assert events[-1]["status"] == "pass"
    eventually(lambda: not slurm.jobs())


@pytest.mark.usefixtures("system_gfortran")
def test_a_site_that_stays_away_is_an_error_with_its_cause(empty, paused, sshd, workdir):
    site = sshd.site(workdir=workdir, link_timeout_sec=10, toolchains=paused.toolchains)
    empty.write_sites({"far": site})
    process = paused.start()
    until_the_long_case_runs(process, workdir)
    sshd.kill()
    (verdict,) = verdicts(to_the_end(process))
    assert (verdict["status"], process.wait()) == ("error", 3)
    assert verdict["tests"][0]["problem"]["reason"] == "site_unreachable"


@pytest.mark.exhaustive
@pytest.mark.usefixtures("system_gfortran")
def test_the_death_of_the_only_ray_node_is_an_error(
    empty, paused, ray_cluster, workdir, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", ray_cluster.environment["XDG_STATE_HOME"])
    doomed = ray_cluster.add_node("mortal")
    site = {"transport": "ray", "workdir": workdir, "toolchains": paused.toolchains}
    empty.write_sites({"mortal": site})
    process = paused.start()
    until_the_long_case_runs(process, workdir)
    doomed.kill()
    events = to_the_end(process)
    (verdict,) = verdicts(events)
    assert named(events, "job_retried")[0]["problem"]["reason"] == "node_lost"
    assert verdict["status"] == "error"
    assert verdict["tests"][0]["problem"]["reason"] in ("site_has_no_node", "node_lost")


def test_a_job_that_is_never_scheduled_is_an_error(empty, slurm, workdir):
    slurm.open_partition("DOWN")
    directives = {"scheduler_directives": ["--partition=closed"], "queue_timeout_sec": 2}
    empty.write_sites({"hpc": slurm.site(workdir=workdir, **directives)})
    run = empty.run(SPEC)
    assert (
        run.result.status == "error" and run.file("harness")["problem"]["reason"] == "queue_timeout"
    )
    eventually(lambda: not slurm.jobs())


def test_a_rerun_picks_up_its_queued_job_and_ctrl_c_cancels_it(empty, slurm, workdir):
    slurm.open_partition("DOWN")
    empty.write_sites(
        {"hpc": slurm.site(workdir=workdir, scheduler_directives=["--partition=closed"])}
    )
    first = empty.start("run", SPEC, "--no-deps")
    read_until(first, lambda events: named(events, "site_waiting") and slurm.jobs())
    (queued,) = slurm.jobs()
    first.kill()
    second = empty.start("run", SPEC, "--no-deps")
    read_until(
        second, lambda events: any(queued in e["state"] for e in named(events, "site_waiting"))
    )
    assert list(slurm.jobs()) == [queued]
    os.killpg(second.pid, signal.SIGINT)
    assert second.wait() == 130 and second.stderr.read() == ""
    eventually(lambda: not slurm.jobs())


def test_a_verdict_is_reused_only_for_a_processor_that_an_allocation_has_shown(
    empty, slurm, workdir
):
    empty.write_sites({"hpc": slurm.site("slurm-srun", workdir=workdir)})
    run = empty.run(SPEC, with_deps=False)
    assert run.result.status == "pass" and len(run.named("site_ready")) == 1
    assert run.file(SPEC)["cpu"] == run.named("site_ready")[0].machine.cpu

    closed = {"scheduler_directives": ["--partition=closed"], "queue_timeout_sec": 2}
    empty.write_sites({"hpc": slurm.site(workdir=workdir, **closed)})
    assert empty.run(SPEC, with_deps=False).file(SPEC)["problem"]["reason"] == "queue_timeout"


def test_another_compiler_on_the_compute_node_is_an_error(empty, slurm, workdir):
    compiler = empty.root / "bin" / "fc"
    compiler.parent.mkdir()
    compiler.write_text(
        '#!/bin/sh\n[ "$1$QUEUED" = --versionyes ] && echo "GNU Fortran 99.1.0" && exit\n'
        f'exec {shutil.which("gfortran")} "$@"\n'
    )
    compiler.chmod(0o755)
    setup = [f"if [ -e {empty.root}/queued ]; then export QUEUED=yes; fi"]
    toolchains = {"mine": {"fortran": str(compiler), "setup": setup}}
    empty.write_sites({"hpc": slurm.site(workdir=workdir, toolchains=toolchains)})

    def after_the_probe(event):
        if event.event == "site_probed":
            (empty.root / "queued").touch()

    run = empty.run(SPEC, with_deps=False, listener=after_the_probe)
    assert run.file(SPEC)["problem"]["reason"] == "compiler_differs"


def test_a_host_that_refuses_a_login_is_asked_once_however_many_sites_it_has(empty, make_sshd):
    server = make_sshd(password=True)
    empty.write_sites({name: server.site() for name in ("cpu", "gpu", "big")})
    reports = weatherproof.probe_sites().sites
    assert {report.problem.reason for report in reports} == {"ssh_auth_failed"}
    assert server.connections() == 1


def test_ctrl_c_does_not_wait_for_a_silent_host(empty):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = empty.root / "ssh_config"
        config.write_text(f"Host far\n HostName 127.0.0.1\n Port {silent.getsockname()[1]}\n")
        site = {"host": "far", "ssh_config": str(config), "link_timeout_sec": 3600}
        empty.write_sites({"far": site})
        process = empty.start("run", SPEC)
        with silent.accept()[0]:
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(PATIENCE_SEC) == 130


@pytest.mark.usefixtures("system_gfortran")
def test_sites_reports_on_each_and_run_refuses_before_any_work(empty, make_sshd, workdir):
    good, changed = make_sshd(), make_sshd()
    changed.change_host_key()
    toolchains = {"gnu": {}, "absent": {"fortran": "no-such-fortran"}}
    sites = {
        "good": good.site(workdir=workdir, toolchains=toolchains),
        "changed": changed.site(workdir=workdir),
    }
    empty.write_sites(sites, fortran_cpu=list(sites))
    first, second = weatherproof.probe_sites().sites
    assert "fortran_cpu" in first.targets and first.toolchains[0].tested
    assert not {"numpy_cpu", "cpp_gpu"} & set(first.targets)
    assert first.toolchains[1].problem.reason == "compiler_missing"
    assert second.problem.reason == "ssh_host_key_changed" and not empty.workspace.exists()
    shown = empty.command("sites")
    assert (
        shown.returncode == 3
        and "[ssh_host_key_changed]" in shown.stdout
        and "hint:" in shown.stdout
    )

    refused = empty.command("run", SPEC)
    assert refused.returncode == 3 and "[ssh_host_key_changed]" in refused.stderr
    assert not (empty.workspace / "pipelines").exists()
    elsewhere = empty.command("run", SPEC, "--target", "numpy_cpu", "--site", "good")
    assert elsewhere.returncode == 3 and "[site_unsuitable]" in elsewhere.stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("schedular: slurm", "did you mean `scheduler`"),
        ("scheduler: slurm\n    transport: ray", "cannot queue for a Ray node"),
        ("scheduler_directives: [--comment my run]\n    scheduler: slurm", "is no option"),
    ],
)
def test_a_mistake_in_the_sites_file_is_refused_at_its_line(empty, keys, words):
    (empty.root / "sites.yaml").write_text(f"sites:\n  hpc:\n    {keys}\n")
    done = empty.command("run", SPEC)
    assert done.returncode == 3 and "sites.yaml:3:" in done.stderr and words in done.stderr


@pytest.mark.skipif(not shutil.which("gfortran-11"), reason="needs a second compiler, gfortran-11")
def test_toolchains_form_a_matrix_and_own_flags_are_certified_as_given(project):
    toolchains = {
        "usual": {},
        "older": {"fortran": "gfortran-11", "flags": "checked"},
        "mine": {"flags": ["-O2", "-cpp", "-Dsqrt=abs"]},
    }
    project.write_sites({"local": {"toolchains": toolchains}})
    run = project.run("shallow_water_physics", toolchains="all", with_deps=False)
    judged = {event.toolchain: event.verdict for event in run.named("node_finished")}
    assert {name: v.status for name, v in judged.items()} == {
        "usual": "warn",
        "older": "warn",
        "mine": "fail",
    }
    (differing,) = (test for test in judged["usual"].tests if test.status == "warn")
    assert {f.details["peer"] for f in differing.findings if f.status == "warn"} == {
        "fortran_cpu at local with mine"
    }
    assert (
        judged["older"].compiler.startswith("gfortran 11") and "-fcheck" in judged["older"].compiler
    )
    assert judged["mine"].compiler.endswith(" -fopenmp -O2 -cpp -Dsqrt=abs")
    with pytest.raises(weatherproof.WeatherproofError, match="did you mean `older`"):
        project.run(SPEC, toolchains=["oldr"])
