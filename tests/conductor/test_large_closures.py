"""Closures of many nodes. Work is counted, and never timed."""

import importlib.util
import json
import sys
from collections import Counter
from pathlib import Path

import pytest

import weatherproof
from weatherproof.conductor.commands import browse, view
from weatherproof.conductor.integrity.reading import read_run
from weatherproof.conductor.phases import orchestration
from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning import compiling
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.report.story import Story
from weatherproof.conductor.running import request_for
from weatherproof.conductor.store.workspace import Workspace

_SCRIPT = Path(__file__).parents[2] / "benchmarks" / "generated_closures.py"
_FOUND = importlib.util.spec_from_file_location("generated_closures", _SCRIPT)
generated = importlib.util.module_from_spec(_FOUND)
_FOUND.loader.exec_module(generated)


def calls_made(work):
    """Of Python's functions and built-in ones, on this thread; and how deep they went."""
    seen = Counter()

    def count(_, event, callee):
        seen["depth"] += (event == "call") - (event == "return")
        seen["deepest"] = max(seen["deepest"], seen["depth"])
        seen["calls"] += event in ("call", "c_call")
        seen["opened"] += event == "c_call" and callee.__name__ == "open"

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return seen


def chain_of_errors(folder, nodes):
    """Its first spec does not compile, so that all others get a stored verdict without a job."""
    generated.write(folder, "chain", nodes)
    path = folder / "c00000" / "controlled_spec.md"
    path.write_text(path.read_text().replace("u + 0", "u + missing"))


@pytest.fixture
def few_listed(monkeypatch):
    for module in (compiling, orchestration):
        monkeypatch.setattr(module, "MOST_LISTED", 2)


def assert_linear(counts, step):
    """Of three sizes a step apart. One call for each pair of nodes would add ``step`` squared."""
    for kind in ("calls", "opened"):
        small, middle, large = (one[kind] for one in counts)
        assert large > middle and (large - middle) - (middle - small) < step**2, kind
    assert len({one["deepest"] for one in counts}) == 1


@pytest.mark.parametrize("shape", ["wide", "chain"])
def test_planning_does_the_same_for_each_further_node(empty, shape):
    def plan():
        project = Project(shape)
        placements = project.place((), None, None)
        request = request_for(project, [project.find("top")], placements, Options(), None)
        with Workspace(empty.workspace) as workspace:
            return request.remembered(workspace, None)

    counts = []
    for nodes in (5, 15, 25):
        generated.write(shape, shape, nodes)
        assert len(plan()) == nodes
        counts.append(calls_made(plan))
    assert_linear(counts, 10)


def test_a_deep_chain_stores_and_prints_little(empty, capsys, few_listed, monkeypatch):
    monkeypatch.setattr(view, "_MANY", 10)
    chain_of_errors(empty.root / "spec", 20)
    with view.RunView() as shown:
        run = empty.run("top", "compile", listener=shown.show)
    printed = capsys.readouterr().out
    assert "not listed: 18 blocked" in printed and "`missing`" in printed
    assert len(printed.splitlines()) < 18

    near, far = (run.file(name, "aggregate_verdict.json") for name in ("c00001", "top"))
    assert [one["spec_id"] for one in near["dependencies"]] == ["c00000"] and not near["abridged"]
    assert [one["spec_id"] for one in far["dependencies"]] == ["c00017"] and far["abridged"]
    assert far["status"] == near["status"] == "error"


def test_the_tree_of_a_deep_chain_begins_again_at_the_margin(empty, capsys):
    dependencies = generated.write("spec", "chain", 40)
    browse.graph("top")
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) < 80
    assert [line.split()[0] for line in lines if line[0].isalpha()] == [
        "top", "c00028", "c00018", "c00008",
    ]  # fmt: skip
    assert all(any(name in line for line in lines) for name in dependencies)


def test_large_closures_pass_verify_and_rerun_only_dependents(empty, few_listed):
    project, dependencies = empty, generated.write("spec", "chain", 5)
    project.write_sites({"local": {"toolchains": {"quick": {"flags": ["-O0"]}}}})
    first = project.run("top")
    assert first.result.status == "pass"
    aggregate = first.file("top", "aggregate_verdict.json")
    assert aggregate["abridged"]
    assert [one["spec_id"] for one in aggregate["dependencies"]] == ["harness", "c00002"]
    (graph,) = project.workspace.glob("ir/top/*/dependency_graph.json")
    assert [node["spec_id"] for node in json.loads(graph.read_text())["nodes"]] == ["top"]
    drawn = Story(read_run(project.workspace)).dependencies()
    assert {name: list(drawn[name]) for name in dependencies} == dependencies
    assert weatherproof.verify().status == "pass"

    counts = []
    for profiles in (60, 75, 90):  # past all that a report lists
        generated.write_profiles(Path("spec", "profiles"), profiles, 3)
        assert project.run(all_specs=True).result.status == "pass"
        counts.append(calls_made(lambda: weatherproof.run(all_specs=True)))
    assert_linear(counts, 15)

    project.edit("c00001", "# Component", "# The component")
    again = project.run("top")
    rerun = {node.spec_id for node in again.result.nodes if not node.cached}
    assert rerun == generated.dependents(dependencies, "c00001") and not again.did("build")

    # No verdict is taken on trust, however many times it has been reused.
    path = again.path("c00000") / "verdict.json"
    path.write_text(path.read_text().replace('"complete": true', '"complete": false'))
    with pytest.raises(weatherproof.WeatherproofError, match="has changed since it was stored"):
        project.run("top")
