"""A tree that is laid out as atmofab's are. Its run is in `advisory/test_judge.py`."""

import shutil
from pathlib import Path

import pytest

import weatherproof
from tests.conductor.atmofab import COMPONENT, PROFILE, TREE
from weatherproof.conductor.planning.project import Project


@pytest.fixture
def tree(empty):
    return Path(shutil.copytree(TREE, empty.root / "spec"))


def refusal(call, *args):
    with pytest.raises(weatherproof.WeatherproofError) as raised:
        call(*args)
    return raised.value.problem


def test_it_is_listed_and_graphed_without_its_harnesses_or_targets(tree):
    listing = weatherproof.list_specs()
    own = {e.spec_id: e.informal for e in listing.specs if e.origin == "project"}
    both = ("scheme", "tests")
    assert own == {"cooling1d": both, COMPONENT: both, PROFILE: ()} and not listing.problems
    closure = weatherproof.graph("cooling1d")
    drawn = [(node.spec_id, node.informal) for node in closure.nodes]
    assert drawn == [(COMPONENT, both), (PROFILE, ()), ("cooling1d", both)]
    assert Project().targets() == Project(TREE / "problem").targets()
    for harness in ("harness_fortran_cpu", *tree.glob("infrastructure/*/*/*")):
        assert "ours stands in its place" in refusal(weatherproof.graph, harness).message


def test_it_needs_a_model(tree):
    assert refusal(weatherproof.run, "cooling1d").reason == "llm_config_default_missing"
