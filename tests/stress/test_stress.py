"""A few seeds of the stress driver; and that each of its checks can fail."""

import json
import os
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest

from tests.stress import checks
from tests.stress.faults import draw
from tests.stress.stage import in_namespaces

ROOT = Path(__file__).parents[2]
CROWD = 5
FAULTS = {20: "disk workspace", 2026: "kill conductor", 2011: "link drop"}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    refusal = subprocess.run(in_namespaces(["true"]), capture_output=True, check=False)
    if os.geteuid() != 0 or refusal.returncode != 0:
        pytest.skip("needs root, and the right to make mount and process namespaces")
    folder = tmp_path_factory.mktemp("records")
    seeds = ("--crowds", "1", "--seed", str(CROWD), "--also", *map(str, FAULTS))
    argv = [sys.executable, "-m", "tests.stress", folder, *seeds]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return {path.stem: json.loads(path.read_text()) for path in folder.iterdir()}


@pytest.fixture
def crowd(records):
    return deepcopy(records[f"crowd-{CROWD}"])


def test_four_conductors_and_gc_share_a_workspace(crowd):
    assert sorted(run["exit"] for run in crowd["runs"]) == [0, 2, 2, 2]
    assert not checks.breaches(crowd)


@pytest.mark.parametrize("seed", FAULTS, ids=FAULTS.get)
def test_a_run_that_is_struck_ends_clearly_and_loses_nothing(records, seed):
    plan = draw(seed)
    assert (f"{plan.kind} {plan.what}", plan.lasts_sec) == (FAULTS[seed], None)
    assert not checks.breaches(records[f"fault-{seed}"])


def events(seen, name, **fields):
    every = (event for run in seen["runs"] for event in run["events"])
    return [e for e in every if e["event"] == name and fields.items() <= e.items()]


def a_finished_case(seen):
    return events(seen, "job_finished", spec_id="right", case="long")[0]


DAMAGE = {
    "false_pass": [
        lambda seen: events(seen, "node_finished", spec_id="wrong")[0].update(status="pass"),
        lambda seen: seen["kept"].update(more={"spec_id": "wrong", "status": "warn"}),
        lambda seen: seen["rerun"].update(exit=1),
    ],
    "false_failure": [
        lambda seen: seen["kept"].update(more={"spec_id": "right", "status": "fail"}),
        lambda seen: seen["plan"].update(flaw="another"),
    ],
    "lost_result": [
        lambda seen: seen["kept"].popitem(),
        lambda seen: seen["rerun"]["events"].append(a_finished_case(seen)),
        lambda seen: seen["rerun"]["events"].append(a_finished_case(seen) | {"case": "renamed"}),
        lambda seen: seen.update(prunings=[], ledgers={}),
    ],
    "hang": [lambda seen: seen["verify"].update(exit=None)],
    "orphan": [lambda seen: seen["left"].append("process ./runner")],
    "litter": [lambda seen: seen["left"].append("file wp-0123456789")],
    "unclear_ending": [
        lambda seen: seen["runs"][0].update(stderr="Traceback (most recent call last):"),
        lambda seen: seen["runs"][0].update(exit=3),
        lambda seen: seen["runs"][0]["events"].pop(),
    ],
    "no_recovery": [lambda seen: seen["rerun"].update(events=[])],
    "unsound_record": [
        lambda seen: seen["verify"].update(exit=2),
        lambda seen: seen["ledgers"].update(more={"faults": ["entry 3 was removed"]}),
    ],
}


@pytest.mark.parametrize("check", checks.CHECKS)
def test_each_check_can_fail(crowd, check):
    for damage in DAMAGE[check.__name__]:
        damage(seen := deepcopy(crowd))
        assert list(check(seen))
