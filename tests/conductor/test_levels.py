"""Which tests a run takes, and what its verdict then stands for."""

import json

import pytest

import weatherproof
from tests.kernels.language.rig import compiled, write_spec
from weatherproof.conductor.store.verdicts import _suffix
from weatherproof.schemas.errors import WeatherproofError

pytestmark = pytest.mark.usefixtures("one_ray")
DOUBLING = """
steps: Int = 1
q: State[Real["1"]] = 1
integrate(lambda q, t, dt, n: 2 * q, steps=steps, dt=1 * "s")
"""
TESTS = """
cases: {short: {}, long: {steps: 10}}
tests:
  starts: {cases: short, require: [q == 2]}
  goes_on: {level: L3, cases: [short, long], require: ["q == each(2, 1024)"]}
"""


def test_a_verdict_covers_its_level_and_a_failure_stands_at_all(empty):
    def run(**options):
        done = empty.run("doubling", targets=["numpy_cpu"], with_deps=False, **options)
        return done, done.result.nodes[0]

    write_spec(empty.root / "spec", "doubling", DOUBLING, tests=TESTS.replace("1024", "1000"))
    usual, node = run()
    verdict = usual.file("doubling")
    assert (node.status, verdict["level"], verdict["left_out"]) == ("pass", "L2", {"goes_on": "L3"})
    assert set(usual.file("doubling", "diagnostics.json")["cases"]) == {"short"}
    shown = empty.command("run", "doubling", "--target=numpy_cpu", "--no-deps", "--level=L1").stdout
    assert "2 tests through L2, 1 left out (cached)" in shown and "--level L3 runs" in shown

    thorough, node = run(level="L3")
    assert (node.status, node.cached, thorough.file("doubling")["left_out"]) == ("fail", False, {})
    _, node = run()
    assert (node.status, node.cached) == ("fail", True)


def test_a_spec_cannot_pass_with_none_of_its_tests_run(empty):
    only_long = TESTS.replace("q == 2]", "q == 3], level: L3")
    write_spec(empty.root / "spec", "doubling", DOUBLING, tests=only_long)
    assert empty.run("doubling", targets=["numpy_cpu"], with_deps=False).result.status == "fail"


def test_keep_going_reaches_the_level_asked_for_and_hides_no_failure(empty):
    def run(spec, **options):
        return empty.run(spec, targets=["numpy_cpu"], with_deps=False, **options)

    write_spec(empty.root / "spec", "low", DOUBLING, tests=TESTS.replace("q == 2]", "q == 3]"))
    assert run("low", keep_going=True).file("low")["left_out"]
    assert not run("low", keep_going=True, level="L3").file("low")["left_out"]

    write_spec(empty.root / "spec", "high", DOUBLING, tests=TESTS.replace("1024", "1000"))
    path = run("high", level="L3").path("high") / "verdict.json"
    # As if the failure had cut another test short.
    path.write_text(json.dumps(json.loads(path.read_text()) | {"complete": False}))
    key, aggregate = path.parent.name.partition("-")[0], path.with_name("aggregate_verdict.json")
    path.parent.rename(path.parent.with_name(f"{key}-{_suffix(path, aggregate)}"))
    assert run("high", keep_going=True).result.status == "fail"


def test_a_case_that_the_paper_needs_is_never_left_out(tmp_path):
    paper = "paper: {claims: {grows: {case: long, quantity: q, value: 1024}}}"
    scheme = compiled(write_spec(tmp_path, "doubling", DOUBLING, tests=TESTS + paper))
    lowest = scheme.through("L0")
    assert not lowest.tests and [case.name for case in lowest.cases] == ["long"]


@pytest.mark.parametrize("start", [weatherproof.run, weatherproof.submit])
def test_an_unknown_level_is_refused(empty, start):
    with pytest.raises(WeatherproofError, match="`L4` is not a level"):
        start("heat3d", level="L4")
