"""Each limit that the manual states is refused by name, in a process with little memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stress.limits import ATTEMPTS
from weatherproof.conductor.commands.shared import FinishedError, refusing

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
        table = text[text.index("| Of | At most") :].split("\n\n")[0]
        return [line.split("|")[1].strip() for line in table.splitlines()[2:]]

    pages = (ROOT / "docs/language.md", ROOT / "docs/limits.md")
    assert [row for page in pages for row in rows(page.read_text())] == list(ATTEMPTS)


def test_memory_that_runs_out_all_the_same_is_an_error_with_a_name(capsys):
    with pytest.raises(FinishedError, match="3"), refusing(as_json=False):
        bytes(1 << 60)
    assert "[out_of_memory]" in capsys.readouterr().err
