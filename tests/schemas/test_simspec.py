"""SimSpecs as people and programs write them."""

import json

import pytest

import weatherproof
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.simspec_files import read_simspec


def stepping(name, value, dt=1e-5):
    constants = [{"name": "c", "value": 1}, {"name": name, "value": value, "unit": "m/s"}]
    grid = {"solver_hints": {"scheme": "leapfrog"}, "space": {"dx": 1e-4}, "time": {"dt": dt}}
    return {"physics": {"constants": constants}, "simulation": grid}


def claiming(**claim):
    return {"paper": {"numerical_claims": [claim]}}


@pytest.mark.parametrize("value", ["2*pi", [1, 2], {"re": 1}])
def test_a_constant_that_is_no_number_matters_only_as_a_speed(value):
    assert weatherproof.check_cfl(stepping("k", value))["status"] == "pass"
    assert weatherproof.check_cfl(stepping("v_max", value))["status"] == "warn"
    assert weatherproof.check_cfl(stepping("v_max", value, dt=1e-3))["status"] == "fail"
    written = json.loads(read_simspec(stepping("k", value)).spec.model_dump_json())
    assert written["physics"]["constants"][1]["value"] == value


def test_a_constant_in_quotes_is_a_number_unless_it_has_a_comma():
    assert weatherproof.check_cfl(stepping("v_max", "1e2"))["cfl_number"] == 10
    with pytest.raises(WeatherproofError, match="decimal point"):
        read_simspec(stepping("k", "1,5"))


@pytest.mark.parametrize(
    ("value", "measured", "status"),
    [("0.78", 0.31, "fail"), ("0.78", 0.78, "pass"), ("78%", 0.31, "warn"), ([1, 2], 9, "warn")],
)
def test_a_claim_written_as_text_does_not_pass_unjudged(value, measured, status):
    spec = claiming(id="v", value=value)
    found = weatherproof.check_multimodal_triangulation(spec, measured={"v": measured})
    assert found["status"] == status


def test_a_total_needs_a_name():
    with pytest.raises(WeatherproofError, match=r"conserved\[0\]\.name"):
        read_simspec({"physics": {"conserved": [{"name": ""}]}})


def test_short_forms():
    data = claiming(id="v", tolerance="5%", statistic="Maximum")
    data["paper"]["figure_mapping"] = {"fig1": "a.png", "fig2": "b.png"}
    data["physics"] = {"governing_equations": ["F = m*a", {"variables": ["F"]}]}
    data["narration"] = {"try_it": ["a", "b"], "caveats": "c", "segments": ["d"]}
    spec = read_simspec(data).spec
    (claim,), told = spec.paper.numerical_claims, spec.narration
    assert (claim.quantity, claim.tolerance, claim.statistic) == ("v", 0.05, "max")
    assert spec.paper.figure_mapping == ({"fig1": "a.png"}, {"fig2": "b.png"})
    assert spec.physics.governing_equations[0].sympy == "F = m*a"
    assert (told.try_it, told.caveats, told.segments[0].markdown) == ("a\nb", ("c",), "d")
    with pytest.raises(WeatherproofError, match="needs a `quantity`"):
        read_simspec(claiming(value=1))
