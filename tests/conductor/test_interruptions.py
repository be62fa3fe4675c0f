"""Conductors, actors and jobs that die at chosen moments. tests/stress has the random ones."""

import json
import os
import signal

import pytest

from tests.cluster.leftovers import eventually, living
from tests.cluster.network import run_traced
from tests.conductor.project import (
    COMMAND,
    CRITIC_ACTOR,
    RUNNER,
    SITE_ACTOR,
    family,
    read_until,
    titled,
    to_the_end,
)

SPEC = "stepper_euler"


def work(events, name):
    return {
        (e["spec_id"], e.get("phase") or e["case"] or e["kind"])
        for e in events
        if e["event"] == name
    }


@pytest.mark.parametrize("every", [2, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_a_killed_conductor_leaves_no_process_and_a_rerun_redoes_no_finished_work(empty, every):
    moments = [
        lambda events: events[-1]["event"] == "run_started",
        lambda events: events[-1].get("phase") == "generate",
        lambda events: events[-1]["event"] == "ray_started",
        lambda events: events[-1]["event"] == "phase_finished" and events[-1]["phase"] == "build",
        lambda events: len(work(events, "case_finished")) == 4,
        lambda events: events[-1]["event"] == "node_finished",
        lambda events: events[-1].get("kind") == "run",
    ]
    finished = set()
    for moment in moments[::every]:
        process = empty.start("run", "advdiff1d_linear")
        events = read_until(process, moment)
        children = family(process)
        process.kill()
        events += map(json.loads, process.stdout)
        eventually(lambda children=children: not living(children))
        assert finished.isdisjoint(work(events, "phase_started") | work(events, "job_started"))
        finished |= work(events, "phase_finished") | work(events, "case_finished")

    last = empty.start("run", "advdiff1d_linear")
    events = to_the_end(last)
    assert finished.isdisjoint(work(events, "phase_started") | work(events, "job_started"))
    assert events[-1]["status"] == "pass" and last.wait() == 0
    assert not [path for path in (empty.workspace / ".staging").iterdir() if path.is_dir()]


def test_ctrl_c_cancels_the_run_and_exits_with_130(project):
    project.write_slow_leak("good_for: 1000000")
    process = project.start("run", "slow_leak")
    read_until(process, lambda events: events[-1].get("case") == "long")
    children = family(process)
    os.killpg(process.pid, signal.SIGINT)
    rest = to_the_end(process)
    assert process.wait() == 130 and rest[-1]["status"] == "cancelled"
    assert process.stderr.read() == "" and not living(children)


@pytest.mark.parametrize(
    ("victim", "reason"),
    [
        (SITE_ACTOR, "site_lost"),
        (CRITIC_ACTOR, "critic_lost"),
        (RUNNER, "job_killed"),
    ],
)
def test_a_case_whose_actor_or_process_dies_is_run_again(empty, paused, victim, reason):
    empty.write_sites({"local": {"slots": 2, "toolchains": paused.toolchains}})
    process = paused.start()

    def only_the_long_case_is_left(events):
        return len(work(events, "case_finished")) == 4 and ("slow_leak", "long") in work(
            events, "job_started"
        )

    def victims():
        return titled(victim, family(process))

    read_until(process, only_the_long_case_is_left)
    eventually(victims)
    children = family(process)
    victims()[0].kill()
    rest = paused.go_on_once_retried(process)
    assert [e["problem"]["reason"] for e in rest if e["event"] == "job_retried"] == [reason]
    assert rest[-1]["status"] == "pass" and process.wait() == 0
    eventually(lambda: not living(children))


def test_a_whole_run_contacts_nothing_but_loopback(empty):
    done, traffic = run_traced([COMMAND, "run", SPEC, "--no-deps"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert traffic.inside and not traffic.outside


def test_a_reader_that_leaves_does_not_end_the_run(project):
    process = project.start("run", SPEC, "--force", "--no-deps")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait() == 0 and process.stderr.read() == ""
    ledger = max(project.workspace.glob("orchestrations/*/ledger.jsonl"))
    assert json.loads(ledger.read_text().splitlines()[-1])["status"] == "pass"


@pytest.mark.parametrize(
    "part", ["raylet", pytest.param("gcs_server", marks=pytest.mark.exhaustive)]
)
def test_a_dead_ray_is_an_error_and_no_hang(empty, paused, part):
    empty.write_sites({"local": {"link_timeout_sec": 1, "toolchains": paused.toolchains}})
    process = paused.start()
    read_until(process, lambda events: events[-1].get("case") == "long")
    children = family(process)
    titled(rf"\S*/{part} ", children)[0].kill()
    rest = to_the_end(process)
    assert rest[-1]["status"] == "error" and process.wait() == 3 and "ray_lost" in str(rest)
    eventually(lambda: not living(children))
