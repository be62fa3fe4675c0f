"""A key that is nearly a rule's, and a column that is nearly the log's."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import weatherproof
from weatherproof.actors.checks.conservation import check
from weatherproof.actors.checks.inputs import Inputs
from weatherproof.actors.critics import own
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.simspec_files import read_simspec


@pytest.fixture
def log():
    (path := Path("log.csv")).write_text("step,mass\n0,1\n1,1.001\n")
    return path


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ({"physics": {"conserved": [{"name": "mass", "tolerence": 1e-6}]}}, "tolerence"),
        ({"physics": {"conserve": [{"name": "mass"}]}}, "conserve"),
        ({"Watch": {"bounds": {"mass": {"max": 1}}}}, "Watch"),
    ],
)
def test_it_is_refused_before_a_run_and_warns_after_one(log, spec, name):
    with pytest.raises(WeatherproofError, match=name):
        weatherproof.watch(spec, replay=log)
    found = check(Inputs(read_simspec(spec), log))
    assert found.status == "warn" and name in found.message


@pytest.mark.parametrize("step", ["", "step = 1, time = 2\n"])
@pytest.mark.parametrize("line", [" Total dry mass (kg) : 5\n", " Total dry mass .... 5\n"])
def test_a_label_that_was_passed_over_is_offered(step, line):
    (path := Path("model.log")).write_text((step + line) * 3)
    spec = {"physics": {"conserved": [{"name": "mass", "column": "Total dry mas"}]}}
    (found,) = weatherproof.watch(spec, replay=path).findings
    assert "did you mean `Total dry mass`" in found.remediation_hint


def test_other_unknown_keys_are_kept(log):
    spec = {"notes": "", "physics": {"domain": "", "conserved": [{"name": "mass", "unit": "kg"}]}}
    assert weatherproof.watch(spec, replay=log).status == "pass"


@pytest.mark.parametrize("option", ["file", "site"])
def test_an_unset_variable_starts_nothing_here(option):
    with pytest.raises(WeatherproofError, match=f"`--{option}` is empty"):
        weatherproof.watch({}, ["touch", "ran"], **{option: ""})
    assert not Path("ran").exists()


def test_a_critic_that_is_pending_is_no_pass(log, monkeypatch):
    waiting = SimpleNamespace(conclude=lambda: {"status": "pending", "message": "no depths"})
    monkeypatch.setattr(own, "_registered", {"depths": lambda _: waiting})
    assert weatherproof.watch({}, replay=log).status == "error"
