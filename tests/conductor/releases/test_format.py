"""A release of format 1, written out here. Every later Weatherproof must open it and use it."""

import asyncio
import hashlib
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest

import weatherproof
from tests.kernels.language.rig import compiled, write_spec
from weatherproof.conductor.judging import regression
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.releases import examples
from weatherproof.conductor.releases.face import Face
from weatherproof.conductor.releases.shelf import Shelf
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.protocol import Snapshot
from weatherproof.kernels.reference.kernel import Clock

PATH = "problem/general/general/pond/fortran_cpu/1.0.0-0123456789abcdef"
# Never edit this text: add another for a new format.
RECORD = """{
  "release_version": 1, "release_id": "1.0.0-0123456789abcdef", "spec_id": "pond",
  "spec_kind": "problem", "spec_version": "1.0.0", "target": "fortran_cpu",
  "precision": "float64", "producer": "builtin", "weatherproof": "0.1.0",
  "promoted": "2026-01-01T00:00:00Z", "compiler": "gfortran 12.2.0 -O3", "cpu": "A CPU",
  "device": null, "source_id": "00", "basis": "00",
  "closure": [{"spec_id": "pond", "spec_kind": "problem", "spec_version": "1.0.0",
               "digest": "00", "status": "pass"}],
  "warnings": [], "caveats": ["\x7f\x92\u2028 \U0001f327"],
  "cases": {
    "wave": {"values": {}, "step": 4, "time": 4.0, "dt": 1.0, "fields": ["h", "flow"]},
    "lake": {"values": {"tilt": "0 * 1"}, "step": 4, "time": 4.0, "dt": 1.0,
             "fields": ["h", "flow"]}
  }
}"""
CATALOG = """{"catalog_version": 1, "releases": [{
  "release_id": "1.0.0-0123456789abcdef", "spec_id": "pond", "spec_version": "1.0.0",
  "target": "fortran_cpu", "status": "pass", "promoted": "2026-01-01T00:00:00Z",
  "path": "PATH", "sha256": "SUM"}]}"""
ENDS = {"wave": ([1.0, 2.0], [0.5, -0.5]), "lake": ([1.0, 1.0], [1e-17, 0.0])}
POND = """
tilt: Real["1"] = 1
x = axis(cells=2, length=1, boundary=periodic)
h: State[Cell["1"]] = 1 + tilt * x
flow: State[Cell["1"]] = 0
integrate(lambda state, t, dt, n: (state[0] + state[1], state[1] / 2), steps=4, dt=1 * "s")
"""
TESTS = """
cases: {wave: {}, lake: {tilt: 0*1}}
tests:
  stays_wet: {cases: [wave, lake], require: [min(h) > 0]}
"""


@pytest.fixture
def shelf(tmp_path):
    files = {"release.json": RECORD.encode()}
    for case, fields in ENDS.items():
        np.savez(stream := io.BytesIO(), arr_0=fields[0], arr_1=fields[1])
        files[f"baseline/{case}.npz"] = stream.getvalue()
    sums = "".join(f"{hashlib.sha256(one).hexdigest()}  {name}\n" for name, one in files.items())
    root = tmp_path / "releases"
    (root / PATH / "baseline").mkdir(parents=True)
    for name, content in {**files, "SHA256SUMS": sums.encode()}.items():
        (root / PATH / name).write_bytes(content)
    digest = hashlib.sha256(sums.encode()).hexdigest()
    (root / "catalog.json").write_text(CATALOG.replace("SUM", digest).replace("PATH", PATH))
    return Shelf(root)


def end(fields):
    h, flow = map(np.array, fields)
    return Snapshot(Clock(dt=1.0, time=4.0, step=4), {"h": h, "flow": flow})


def pond(shelf, tests=TESTS, precision="float64"):
    folder = write_spec(shelf.root.parent / "spec", "pond", POND, tests=tests)
    spec = Project(folder.parent).find("pond")
    return spec, narrowed(compiled(folder), precision)


def judged(shelf, tests=TESTS, precision="float64", **ends):
    """The built-in test, were the cases to end so."""
    spec, scheme = pond(shelf, tests, precision)
    (baseline,) = shelf.baselines([spec], ["fortran_cpu"]).values()

    async def seen(cases):
        return {case: Observation(snapshots=[end((ENDS | ends)[case])]) for case in cases}

    subject = SimpleNamespace(baseline=baseline, whole=scheme, spec=spec)
    bench = SimpleNamespace(subject=subject, scheme=scheme, seen=seen, on_host=asyncio.to_thread)
    return asyncio.run(regression.judge(bench))


def test_it_is_a_baseline_even_if_the_catalog_has_lost_it(shelf):
    assert [finding.status for finding in judged(shelf).findings] == ["pass", "pass"]
    (shelf.root / "catalog.json").unlink()
    assert judged(shelf, wave=([1.0, 2.000001], [0.5, -0.5])).status == "fail"


def test_a_folder_that_cannot_be_read_is_not_taken_for_empty(tmp_path):
    (loop := tmp_path / "releases").symlink_to("releases")  # a permission would not stop root
    with pytest.raises(weatherproof.WeatherproofError, match="cannot read the folder of releases"):
        Shelf(loop).baselines([], [])


def test_a_newer_format_is_refused_by_name(shelf):
    (shelf.root / "catalog.json").unlink()
    record = json.dumps({"release_version": 2}).encode()
    (shelf.root / PATH / "release.json").write_bytes(record)
    sums = f"{hashlib.sha256(record).hexdigest()}  release.json\n"
    (shelf.root / PATH / "SHA256SUMS").write_text(sums)
    with pytest.raises(weatherproof.WeatherproofError, match="format_too_new"):
        judged(shelf)


@pytest.mark.parametrize(("flow", "status"), [(-3e-16, "pass"), (1e-10, "fail"), (np.nan, "fail")])
def test_a_field_of_pure_rounding_is_scaled_by_the_other_cases(shelf, flow, status):
    assert judged(shelf, lake=([1.0, 1.0], [flow, 0.0])).status == status


def test_the_example_is_not_a_case_that_only_rounds(shelf):
    def sample(name, cells):
        given = SimpleNamespace(cells=cells, arguments=[np.ones(2), np.zeros(2)])
        return examples.Sample(name, given, end(ENDS[name]))

    chosen = examples.choose(Face(pond(shelf)[1]), [sample("lake", [2]), sample("wave", [9])])
    assert chosen.name == "wave"


def test_a_target_that_has_lost_precision_has_regressed(shelf):
    assert judged(shelf, precision="float32", wave=([1, 2 + 2e-7], [0.5, -0.5])).status == "fail"


def test_no_edit_of_the_tests_hides_a_change(shelf):
    moved = {"wave": ([1.0, 3.0], [0.5, -0.5])}
    own = "  close: {cases: lake, require: [regression(h) < 1]}\n"
    assert judged(shelf, TESTS + own, **moved).status == "fail"
    own = own.replace("lake", "[lake, wave], needs: float64")
    assert judged(shelf, TESTS + own, **moved) is None
    assert judged(shelf, TESTS + own, "float32", **moved).status == "fail"
    rewritten = TESTS.replace("{}", "{tilt: 1}").replace("0*1", "0")
    assert judged(shelf, rewritten, **moved).status == "warn"


def test_a_components_step_keeps_its_name(tmp_path):
    folder = write_spec(
        tmp_path,
        "ageing",
        "def age(a, dt):\n    return a + dt\n",
        kind="component",
        test_code="x = axis(cells=2, length=1, boundary=periodic)\n"
        'dt: Real["s"] = 1\na: Cell["s"] = x * dt\nolder = apply(age, a, dt)\n',
        tests="cases: {base: {}}\ntests: {ages: {cases: base, require: [min(older) >= dt]}}\n",
    )
    assert [one.name for one in Face(compiled(folder)).passed] == ["a", "dt", "older"]
