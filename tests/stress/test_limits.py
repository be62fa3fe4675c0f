"""Each limit that the manual states is refused by name, in a process with little memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stress.limits import ATTEMPTS
from weatherproof.cluster import toolchain
from weatherproof.conductor.commands.shared import FinishedError, refusing
from weatherproof.conductor.planning.project import Project
from weatherproof.schemas.jobs import Job

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def outcomes():
    argv = [sys.executable, "-m", "tests.stress.limits"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("row", ATTEMPTS)
def test_a_limit_is_refused_by_name(outcomes, row):
    found = [outcome for outcome in outcomes if outcome["row"] == row]
    for (reason, words, _), outcome in zip(ATTEMPTS[row], found, strict=True):
        assert outcome["reason"] == reason and words in outcome["message"], outcome


def test_each_is_refused_before_the_memory_is_spent(outcomes):
    assert outcomes[-1]["peak_mb"] < 500


def test_every_stated_limit_is_tried():
    def rows(text):
        tables = (part.split("\n\n")[0] for part in text.split("| Of | At most")[1:])
        return [line.split("|")[1].strip() for table in tables for line in table.splitlines()[2:]]

    pages = (ROOT / "docs/language.md", ROOT / "docs/limits.md")
    assert [row for page in pages for row in rows(page.read_text())] == list(ATTEMPTS)


def test_the_limits_that_were_lowered_to_try_them_are_those_stated():
    page, job = (ROOT / "docs/limits.md").read_text(), Job(job_id="a", kind="build", commands=())
    target = Project(None).target("fortran_cpu")
    for row, seconds, mebibytes in (
        ("a build", job.time_limit_sec, job.memory_limit_mb),
        ("A case, a lint or a build", target.time_limit_sec, target.memory_limit_mb),
        ("`setup`", toolchain.SETUP_LIMIT_SEC, toolchain.SETUP_LIMIT_BYTES >> 20),
    ):
        assert f"{row} | {seconds:g} s; {mebibytes} MiB resident" in page


def test_memory_that_runs_out_all_the_same_is_an_error_with_a_name(capsys):
    with pytest.raises(FinishedError, match="3"), refusing(as_json=False):
        bytes(1 << 60)
    assert "[out_of_memory]" in capsys.readouterr().err
