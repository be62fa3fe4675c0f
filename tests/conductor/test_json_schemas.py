"""The schemas accept the files that we read and write, and refuse what we refuse."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from weatherproof import WeatherproofError
from weatherproof.conductor.json_schemas import STORED, WRITTEN, json_schema
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.kernels.reading.dependencies import parse_dependencies
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.reports import Report
from weatherproof.schemas.specs import Metadata

ROOT = LIBRARY.resolve().parents[1]


def complaints(name, data):
    return [error.message for error in Draft202012Validator(json_schema(name)).iter_errors(data)]


@pytest.mark.parametrize("name", [*WRITTEN, *STORED])
def test_each_is_a_valid_schema(name):
    Draft202012Validator.check_schema(json_schema(name))


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("deps", "kernels/library/*/*/deps.yaml"),
        ("target", "kernels/targets/*.yaml"),
        ("sites", "sites.yaml"),
        ("simspec", "docs/double_slit/*.yaml"),
    ],
)
def test_the_bundled_files_fit(name, pattern):
    found = [complaints(name, yaml.safe_load(path.read_text())) for path in ROOT.glob(pattern)]
    assert found and not any(found)


@pytest.mark.parametrize(
    ("more", "fits"),
    [
        ("dependencies:\n  components:\n  profiles: [{profile_id: p}]", True),
        ("dependencies: {components: [{component_id: c, version_constraint: '>=1'}]}", True),
        ("dependencies: {components: [{profile_id: p}]}", False),
        ("dependencies: {component: []}", False),
        ("depends: {}", False),
        ("deps_version: 2", False),
    ],
)
def test_the_schema_of_deps_agrees_with_its_reader(more, fits):
    text = f"spec_id: a\nspec_kind: problem\n{more}"
    assert (not complaints("deps", yaml.safe_load(text))) == fits
    metadata = Metadata(spec_id="a", spec_kind="problem", spec_version="1.0.0")
    if fits:
        assert parse_dependencies(text.splitlines(), "deps.yaml", metadata)
    else:
        with pytest.raises(WeatherproofError):
            parse_dependencies(text.splitlines(), "deps.yaml", metadata)


def test_a_simspec_may_have_keys_of_its_own_except_under_watch():
    assert not complaints("simspec", {"mine": 1, "physics": {"mine": 2}})
    assert complaints("simspec", {"watch": {"bonds": {}}})
    assert complaints("simspec", {"physics": {"constants": [{"name": "c", "unit": []}]}})


def test_a_value_that_is_not_finite_fits_as_it_is_stored():
    finding = Finding(type="non-finite", status="fail", message="", observation=float("nan"))
    report = Report(checks=[finding], overall="fail", eligibility={})
    assert not complaints("report", json.loads(report.model_dump_json()))


def test_keys_are_described():
    site = json_schema("sites")["$defs"]["Site"]["properties"]
    assert "threads may run at once" in site["slots"]["description"]
