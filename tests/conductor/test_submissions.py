"""Runs that go to a real Ray cluster through its Jobs API, and results that come back."""

import json
import signal
import socket
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

import weatherproof
from tests.cluster.leftovers import PATIENCE_SEC, eventually, living, mentioning
from tests.cluster.ray_cluster import ray_cluster  # noqa: F401
from tests.cluster.sshd import Sshd
from weatherproof import WeatherproofError
from weatherproof.cluster.nodes.jobs_api import JobsAPI
from weatherproof.cluster.nodes.record import write_record
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.schemas.clusters import Route

ENDLESS = "good_for: 100000000, steps: 100000000"


@pytest.fixture
def cluster(ray_cluster, empty, monkeypatch):  # noqa: F811
    monkeypatch.setenv("XDG_STATE_HOME", str(ray_cluster.state))
    return ray_cluster


def refusal(call, *args, **options):
    with pytest.raises(WeatherproofError) as caught:
        call(*args, **options)
    return caught.value.problem


def read_until(process, name):
    return next(event for event in map(json.loads, process.stdout) if event["event"] == name)


def start_endless(project):
    """Gives the job, a `follow` of it, and its case's processes, once those are running."""
    project.write_slow_leak(ENDLESS)
    workdir = project.root / "jobs"
    sites = {"sites": {"local": {"workdir": str(workdir)}}}
    (project.root / "sites.yaml").write_text(json.dumps(sites))
    job = weatherproof.submit("slow_leak", with_deps=False)
    follower = project.start("jobs", "follow", job.job_id)
    while read_until(follower, "job_started")["case"] != "long":
        pass
    eventually(lambda: mentioning(str(workdir)))
    return job, follower, workdir


def test_a_pass_comes_home_and_the_cluster_remembers_it(cluster, empty):
    folder = empty.adopt("stepper_euler")
    (folder / "notes.txt").write_text("private")
    empty.adopt("heat3d")
    remote = empty.root / "far $(touch pwned) 'away'"
    where = ("--remote-workspace", str(remote))
    job_id = empty.command("submit", "stepper_euler", *where).stdout.strip()

    followed = empty.command("jobs", "follow", job_id)
    assert followed.returncode == 0, followed.stdout + followed.stderr
    assert "PASS  2 pass" in followed.stdout and not empty.workspace.exists()
    (project,) = {
        notes.parents[2]
        for notes in cluster.state.glob("weatherproof/submissions/projects/*/*/stepper_euler/*")
    }
    sent = {path.name for path in project.rglob("[!.]*") if path.is_file()}
    assert sent == {"controlled_spec.md", "deps.yaml", "tests.md"}
    assert not (project / "spec" / "heat3d").exists() and not list(project.glob("pwned"))

    fetched = empty.command("jobs", "fetch", job_id)
    assert fetched.returncode == 0, fetched.stderr
    (run,) = empty.workspace.glob("pipelines/stepper_euler/*/*/runs/*")
    assert f"pass      {run.relative_to(empty.root)}" in fetched.stdout
    for path in (path for path in empty.workspace.rglob("*/*") if path.is_file()):
        assert path.read_bytes() == (remote / path.relative_to(empty.workspace)).read_bytes()
    checked = verify()
    assert (checked.status, checked.verdicts) == ("pass", 2)
    assert list(run.glob("cases/*/states.bin")) and list(run.parents[1].glob("binary/*/runner"))
    logs = Path(cluster.head.process.folder).glob(f"session_2*/logs/*fetch-{job_id}*.log")
    (left,) = (log.read_bytes() for log in logs if "driver" in log.name)
    # None of the parcel stays. If Ray polls the job just as it is forgotten, it adds its own note.
    assert left.partition(b"Job supervisor actor died: ")[0] == b""

    again = json.loads(empty.command("submit", "stepper_euler", *where, "--json").stdout)
    last = json.loads(empty.command("jobs", "follow", again["job_id"], "--json").stdout)
    assert last["status"] == "pass" and all(node["cached"] for node in last["nodes"])
    listed = json.loads(empty.command("jobs", "--json").stdout)["jobs"]
    assert [(job["job_id"], job["status"]) for job in listed[-2:]] == [
        (job_id, "pass"),
        (again["job_id"], "pass"),
    ]


@pytest.mark.exhaustive
def test_a_failure_can_be_fetched_after_ray_has_forgotten_the_job(cluster, empty):
    empty.write_slow_leak("nx: 100, steps: 2000")
    cluster.write_sites(empty.root / "sites.yaml")
    job = weatherproof.submit("slow_leak", with_deps=False, site="ray_cpu")
    followed = empty.command("jobs", "follow", job.job_id)
    assert followed.returncode == 2 and " spec/slow_leak/controlled_spec.md:" in followed.stdout
    assert job.state().status == job.stop().status == "fail"

    JobsAPI(None).forget(job.job_id)
    assert refusal(job.follow).reason == "job_unknown"
    fetched = job.fetch()
    (node,) = fetched.nodes
    assert (fetched.status, node.site) == ("fail", "ray_cpu") and node.path.is_relative_to(
        empty.workspace
    )
    assert json.loads((node.path / "verdict.json").read_text())["status"] == "fail"


def test_ctrl_c_leaves_a_job_and_stop_ends_it(cluster, empty):
    job, follower, workdir = start_endless(empty)
    follower.send_signal(signal.SIGINT)
    assert "goes on" in follower.communicate(timeout=PATIENCE_SEC)[1]
    assert follower.returncode == 130 and job.state().status == "running"
    assert refusal(job.fetch).reason == "job_unfinished"

    stopped = empty.command("jobs", "stop", job.job_id, "--json")
    assert json.loads(stopped.stdout)["status"] == "cancelled"
    assert not mentioning(str(workdir)) and not any(workdir.iterdir())
    last = json.loads(JobsAPI(None).log(job.job_id).splitlines()[-1])
    assert (last["event"], last["status"]) == ("run_finished", "cancelled")
    assert job.follow().status == "cancelled"


@pytest.mark.exhaustive
def test_a_killed_job_is_an_error_and_leaves_nothing(cluster, empty):
    job, follower, workdir = start_endless(empty)
    family = psutil.Process(cluster.head.process.pid).children(recursive=True)
    (driver,) = (
        p for p in living(family) if "weatherproof.conductor.submissions.submitted" in p.cmdline()
    )
    driver.kill()
    assert read_until(follower, "run_finished")["problem"]["reason"] == "submission_failed"
    assert follower.wait(PATIENCE_SEC) == 3 and job.state().status == "error"
    eventually(lambda: not mentioning(str(workdir)))


def test_a_spec_that_does_not_compile_is_not_sent(cluster, empty):
    before = weatherproof.jobs()
    empty.write_slow_leak()
    line = empty.edit("slow_leak", "2 + sin", "no_such_name + sin")
    problem = refusal(weatherproof.submit, "slow_leak")
    assert problem.location.line == line and weatherproof.jobs() == before


def test_the_jobs_api_refuses_a_client_without_the_token(cluster, empty, monkeypatch):
    url, address = cluster.record.dashboard_url, cluster.record.address
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        opener.open(f"{url}/api/jobs/", b'{"entrypoint": "true"}')

    monkeypatch.setenv("XDG_STATE_HOME", str(empty.root))
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", url)
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    assert refusal(weatherproof.jobs, address=address).reason == "cluster_token_missing"
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    done = empty.command("submit", "stepper_euler", "--address", address)
    assert done.returncode == 3 and "[cluster_token_refused]" in done.stderr
    assert "set RAY_AUTH_TOKEN" in done.stderr
    monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.token)
    assert isinstance(weatherproof.jobs(address=address), list)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_API_SERVER_ADDRESS", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert refusal(weatherproof.jobs, address=address).reason == "cluster_unreachable"


@pytest.mark.parametrize(
    ("words", "reason"),
    [(["stop"], "usage"), (["list", "x"], "usage"), (["follow", "../version"], "job_unknown")],
)
def test_a_wrong_id(cluster, empty, words, reason):
    done = empty.command("jobs", *words, "--json")
    assert (done.returncode, json.loads(done.stdout)["problem"]["reason"]) == (3, reason)


def test_a_head_on_another_machine_is_reached_by_one_login(cluster, empty, monkeypatch):
    with Sshd() as sshd:
        monkeypatch.setenv("XDG_STATE_HOME", str(empty.root))
        (head,) = cluster.record.nodes
        head = head.model_copy(
            update={"route": Route(python="python", host=sshd.host, ssh_config=str(sshd.config))}
        )
        write_record(cluster.record.model_copy(update={"nodes": (head,)}))

        job = weatherproof.submit("stepper_euler", "compile")
        assert job.follow().status == job.fetch().status == "pass"
        assert sshd.connections() == 1
        sshd.kill()
        problem = refusal(job.state)
        assert problem.reason == "cluster_unreachable" and sshd.host in problem.message
        assert "Connection refused" in refusal(job.state).notes[-1]


@pytest.mark.usefixtures("system_gfortran")
def test_a_run_that_joins_works_in_the_users_environment(cluster, empty, monkeypatch):
    monkeypatch.setenv("HOME", str(empty.root))
    seen = empty.root / "seen"
    toolchain = {"setup": [f"echo $HOME >> {seen}"]}
    sites = {"sites": {"local": {"toolchains": {"own": toolchain}}}}
    (empty.root / "sites.yaml").write_text(json.dumps(sites))
    done = empty.command("run", "stepper_euler", "build", "--no-deps", "--address", "default")
    assert done.returncode == 0, done.stdout + done.stderr
    homes = seen.read_text().splitlines()
    assert len(homes) > 1 and set(homes) == {str(empty.root)}  # the probe's, and the actor's


def test_the_users_own_code_travels_with_the_job(cluster, empty):
    example = Path(__file__).parents[2] / "docs" / "own_kessler"
    job = weatherproof.submit("kessler", "generate", sources=[example], with_deps=False)
    assert job.follow().status == "pass"
    (node,) = job.fetch().nodes
    (sent,) = node.path.rglob("mp_kessler.F90")
    assert sent.read_bytes() == (example / "physics" / sent.name).read_bytes()
