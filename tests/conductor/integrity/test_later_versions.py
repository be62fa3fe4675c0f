"""What a stored workspace needs of the code that opens it later."""

import os

import pytest

from tests.conductor.integrity.decay import ALONE, write
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.ir import SpecIR

LEFT_OUT = {
    "place": "---",
    "unit": "1",
    "width": 1,
    "domain": "general",
    "family": "general",
    "halo": [0, 0, 0],
    "precision": "float64",
    "statistic": "last",
    "scale": 1.0,
}


def test_the_defaults_that_a_stored_ir_leaves_out_stay_as_they_are():
    """A key may be added here. To change one would change what every stored IR means."""
    models = SpecIR.model_json_schema()["$defs"].values()
    fields = (pair for model in models for pair in model.get("properties", {}).items())
    found = {(key, str(one["default"])) for key, one in fields if one.get("default")}
    assert {pair for pair in found if pair[0] != "op"} == {(k, str(v)) for k, v in LEFT_OUT.items()}


def test_a_pydantic_that_writes_other_json_finds_no_damage(here, monkeypatch):
    here.run("decay", **ALONE)
    dump = Model.model_dump_json

    def spaced(self, **options):
        moved = type(self).__name__ in ("Verdict", "Program")
        return dump(self, **options) + " " * moved

    monkeypatch.setattr(Model, "model_dump_json", spaced)
    assert here.run("decay", **ALONE).result.nodes[0].cached
    assert here.run("decay", force=True, **ALONE).result.status == "pass"


@pytest.mark.parametrize("option", ["spec", "specs", "workspace"])
def test_a_path_that_no_record_could_hold_is_refused(empty, option):
    name = os.fsdecode(b"caf\xe9")
    folder = write(empty.root)
    if option != "workspace":
        folder.rename(folder.with_name(name))
    options = {"spec": {}, "specs": {"specs": f"spec/{name}"}, "workspace": {"workspace": name}}
    with pytest.raises(WeatherproofError, match=r"caf\\xe9.*file_not_text"):
        empty.run("decay", "compile", **ALONE, **options[option])
