"""Results cross between workspaces whole or not at all, and displace nothing."""

import io
import json
import os

import pytest

from weatherproof import WeatherproofError
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.submissions import parcels
from weatherproof.schemas.submissions import PARCEL_MARK, JobNote


@pytest.fixture
def far(project):
    run = project.run("stepper_euler")
    note = JobNote(workspace=str(project.workspace), orchestration_id=run.result.orchestration_id)
    return note, run.path("stepper_euler").relative_to(project.workspace)


def lines_of(note):
    out = io.BytesIO()
    parcel = parcels.pack(note, out)
    return [*out.getvalue().splitlines(True), PARCEL_MARK + parcel.model_dump_json().encode()]


def unpack(lines, folder):
    with Workspace(folder) as workspace:
        parcels.unpack(lines, workspace)


def test_what_is_here_already_stays(far, tmp_path):
    (note, run), home = far, tmp_path / "home"
    lines = lines_of(note)
    unpack(lines, home)
    (runner,) = (home / run).parents[1].glob("binary/*/runner")
    assert os.access(runner, os.X_OK) and list(home.glob("ir/harness/*/spec.ir.yaml"))
    ours = [home / run / "perf.json", (home / run).parents[1] / "lineage.json"]
    for path in ours:
        path.write_text("ours")
    unpack(lines, home)
    assert [path.read_text() for path in ours] == ["ours", "ours"]


def renamed(lines, folder, name):
    parcel = json.loads(lines[-1].removeprefix(PARCEL_MARK))
    parcel["folders"][folder] = {name: next(iter(parcel["files"].values()))}
    return [*lines[:-1], PARCEL_MARK + json.dumps(parcel).encode()]


def test_a_parcel_that_is_damaged_or_reaches_outside_stores_nothing(far, tmp_path):
    lines, home = lines_of(far[0]), tmp_path / "deep" / "home"
    for spoiled in (
        lines[1:],
        [lines[0], *lines],
        [lines[0][:-41] + b"\n", *lines[1:]],
        [b"chunk ../../x AAAA\n", *lines],
        lines[:-1],
        renamed(lines, "ir/../../out", "x"),
        renamed(lines, "ir/x/y", "../../../../x"),
        renamed(lines, "ir/x/y", str(tmp_path / "deep" / "x")),
        renamed(lines, "sites/x", "x"),
    ):
        with pytest.raises(WeatherproofError, match="results_damaged"):
            unpack(spoiled, home)
        files = [path.name for path in home.parent.rglob("*") if path.is_file()]
        assert sorted(files) == [".door", "workspace.json"]


def test_evidence_that_changed_on_the_cluster_is_not_sent(far, project):
    note, run = far
    next((project.workspace / run).glob("cases/*/states.bin")).write_bytes(b"changed")
    with pytest.raises(WeatherproofError, match="evidence_damaged"):
        lines_of(note)
