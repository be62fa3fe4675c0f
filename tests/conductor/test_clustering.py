"""``weatherproof cluster``, on this machine, over a real sshd and inside a real Slurm job."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import weatherproof
from tests.cluster.leftovers import PATIENCE_SEC, eventually, living, mentioning
from tests.cluster.network import run_traced
from tests.cluster.ray_cluster import ray_cluster
from tests.cluster.servers import make_sshd, slurm, slurm_daemons, sshd
from weatherproof.cluster.nodes.record import find_cluster, read_record
from weatherproof.schemas.errors import WeatherproofError

__all__ = ["make_sshd", "ray_cluster", "slurm", "slurm_daemons", "sshd"]
COMMAND = (str(Path(sys.executable).with_name("weatherproof")), "cluster")
CLUSTER = shlex.join(COMMAND)


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where this machine's nodes keep their folders. Nothing may be left in it, or of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # short, for the sake of sockets
        monkeypatch.setenv("TMPDIR", name)
        yield Path(name)
        left = read_record("default")
        weatherproof.ray_cluster("down")
        assert left is None
        eventually(lambda: not mentioning(name) and not any(Path(name).iterdir()))


def write_sites(**sites):
    ray_sites = {name: site | {"transport": "ray"} for name, site in sites.items()}
    Path("sites.yaml").write_text(json.dumps({"sites": {"local": {}, **ray_sites}}))


def script(name, text):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return str(path)


def cluster(*words, code=0):
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def family(node):
    launcher = psutil.Process(node.process.pid)
    return [launcher, *launcher.children(recursive=True)]


def ask_for_jobs(record, token):
    connection = HTTPConnection(urlsplit(record.dashboard_url).netloc, timeout=PATIENCE_SEC)
    try:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET", "/api/jobs/", headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_a_cluster_on_this_machine_uses_only_loopback():
    write_sites(desk={"slots": 3}, other={})
    steps = ("up --site desk --json", "up --site desk", "down --json", "status --json")
    done, traffic = run_traced(["sh", "-c", "; ".join(f"{CLUSTER} {step}" for step in steps)])
    assert (done.returncode, done.stderr) == (2, "")
    first, *again, down, status = done.stdout.splitlines()
    up = json.loads(first)
    assert [(node["site"], node["cpus"], node["alive"]) for node in up["nodes"]] == [
        (None, 0, True),
        ("desk", 3, True),
    ]
    assert again[0] == f"cluster `default` is up already, at {up['address']}"
    assert {
        f"dashboard: {up['dashboard_url']}",
        f"  sign in with the `token` in {os.path.relpath(up['record'])}",
    } <= set(again)
    assert [json.loads(line)["changed"] for line in (first, down, status)] == [True, True, False]
    assert traffic.inside and not traffic.outside


def test_a_cluster_over_ssh_from_start_to_finish(make_sshd, ray_cluster):
    bystander, far = ray_cluster, make_sshd(csh=True)
    (far.home / "my env's").mkdir()
    script(far.home / "my env's/python", f'exec {shlex.quote(sys.executable)} "$@"')
    write_sites(far=far.site(python="~/my env's/python", slots=1), desk={}, spare={})
    state = weatherproof.ray_cluster("up", site=("far", "desk"), head="far")
    assert (state.status, state.dashboard_host) == ("up", far.host)
    record = find_cluster(None)
    head, _, desk = record.nodes
    processes = [process for node in record.nodes for process in family(node)]

    assert record.dashboard_url != ray_cluster.record.dashboard_url
    assert not mentioning(record.token) and record.token not in state.model_dump_json()
    statuses = [ask_for_jobs(record, token) for token in (record.token, None, bystander.token)]
    assert statuses == [200, 401, 403]
    with pytest.raises(WeatherproofError, match="cluster_exists"):
        weatherproof.ray_cluster("up")

    os.kill(desk.process.pid, signal.SIGTERM)
    eventually(lambda: not Path(desk.process.folder).exists())
    assert "the node of site `desk` on" in cluster("status", code=1)

    far.kill()
    said = cluster("down", code=3)
    assert f"may still run on {far.host}" in said and f"process {head.process.pid} on" in said
    assert [node.site for node in find_cluster(None).nodes] == [None, "far"]
    assert ask_for_jobs(record, record.token) == 200  # it has outlived the connection

    far.start()
    cluster("down")
    assert not living(processes)
    assert not any(Path(node.process.folder).exists() for node in record.nodes)
    assert ask_for_jobs(bystander.record, bystander.token) == 200


def test_a_cluster_in_a_batch_job_has_the_allocation_s_cores(slurm):
    write_sites(allocation={})
    # Slurm lists a step for a moment after its srun has returned.
    names = "squeue -hs -o %j"
    listing = f"while [ $({names} | grep -c ray) -gt {{}} ]; do sleep .2; done; {names}"
    steps = f"{CLUSTER} up --json && {listing.format(2)} && {CLUSTER} down && {listing.format(0)}"
    slurm.command("sbatch", "--cpus-per-task=3", "--output=out", f"--wrap={steps}")
    eventually(lambda: read_record("default") or not slurm.jobs())
    eventually(lambda: "{" in Path("out").read_text() or not slurm.jobs())
    eventually(lambda: not slurm.jobs())
    up, *after = Path("out").read_text().splitlines()
    assert [(node["site"], node["cpus"]) for node in json.loads(up)["nodes"]] == [
        (None, 0),
        ("allocation", 3),
    ]
    down = after.index("cluster `default` is down")
    assert after[:down].count("weatherproof-ray") == 2 and "weatherproof-ray" not in after[down:]


@pytest.mark.exhaustive
def test_a_cluster_whose_batch_job_has_ended_is_down(slurm):
    write_sites(allocation={})
    job = slurm.command("sbatch", "--parsable", "--output=out", f"--wrap={CLUSTER} up").strip()
    eventually(lambda: (record := read_record("default")) and record.nodes)
    slurm.command("scancel", job)
    eventually(lambda: not slurm.jobs())
    assert weatherproof.ray_cluster("status").status == "down"
    assert weatherproof.ray_cluster("down").changed


def test_a_failed_up_takes_down_what_it_started():
    python = shlex.quote(sys.executable)
    once = script("once", f'mkdir asked && exec {python} "$@"\necho out of luck >&2')
    write_sites(good={}, bad={"python": once})
    with pytest.raises(WeatherproofError, match=r"(?s)cluster_launcher_failed.*out of luck"):
        weatherproof.ray_cluster("up")


@pytest.mark.exhaustive
def test_a_gpu_site_without_a_gpu_is_taken_down_again(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write_sites(desk={"executes": ["gpu"]})
    done, traffic = run_traced([*COMMAND, "up"])  # Ray looks for accelerators only here
    assert done.returncode == 3 and "found no GPU on the nodes of site `desk`" in done.stderr
    assert not traffic.outside


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_up_leaves_nothing_unrecorded(how):
    write_sites(desk={})
    with subprocess.Popen(["env", "--default-signal=INT", *COMMAND, "up"]) as up:
        eventually(lambda: read_record("default"))
        up.send_signal(how)
    if how == signal.SIGKILL:
        assert weatherproof.ray_cluster("down").changed
    else:
        assert up.returncode == 130


@pytest.mark.parametrize(
    ("python", "complaint"),
    [
        ('{python} "$@" | sed \'s/"Ray":"[^"]*/"Ray":"2.9.0/\'', "has Ray 2.9.0, and not"),
        ('exec {python} -S "$@"', "No module named 'weatherproof'"),
    ],
)
def test_a_host_with_the_wrong_software_is_refused_at_the_start(sshd, python, complaint):
    wrong = script("python", python.format(python=shlex.quote(sys.executable)))
    write_sites(far=sshd.site(python=wrong))
    said = cluster("up", code=3)
    assert complaint in said and "the site's `python`" in said


@pytest.mark.parametrize(
    ("action", "options", "reason"),
    [
        ("start", {}, "usage"),
        ("down", {"site": "desk"}, "usage"),
        ("up", {"head_address": "login:6379"}, "usage"),
        ("up", {"site": "dsek"}, "site_unknown"),
        ("up", {"head": "dsek"}, "site_unknown"),
        ("up", {"site": "local"}, "site_unsuitable"),
        ("up", {"name": "../desk"}, "cluster_unknown"),
    ],
)
def test_a_mistaken_request_is_refused(action, options, reason):
    write_sites(desk={})
    with pytest.raises(WeatherproofError, match=reason):
        weatherproof.ray_cluster(action, **options)
