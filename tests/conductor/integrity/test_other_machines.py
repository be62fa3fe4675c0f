"""``verify`` on a machine whose maths library rounds otherwise than the one that ran the cases."""

import math

import numpy as np
import pytest

from tests.conductor.project import Project
from tests.kernels.language.rig import write_spec
from tests.kernels.rig import EPS
from weatherproof.conductor.integrity import verifying
from weatherproof.conductor.integrity.sealing import host_id
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.kernels.reference import pointwise

HIGHER = """
def higher(a: Cell["Pa"], b: Cell["Pa"]):
    return max(a, b)
"""
APPLIED = """
x = axis(cells=6, length=1, boundary=even)
given = 1e5 * "Pa" * exp(-x)
found = apply(higher, given, given / 2)
"""
AIR = """
x = axis(cells=6, length=1, boundary=even)
aloft = 1e5 * "Pa" * exp(-x)
surface = 1e5 * "Pa" * exp(0.3 + eps)
y = axis(cells=2, length=1, boundary=periodic)
at_rest = 1e5 * "Pa" * exp(x)
p: State[Cell["Pa"]] = at_rest
copied: State[Cell["Pa"]] = 0
level: State[Real["Pa"]] = 0
q: State[Cell["1"]] = 1 + x

def step(state, t, dt, n):
    p, _, _, q = state
    return higher(p, aloft), aloft, surface, max(tanh(q), 1e4 * eps)

integrate(step, steps=2, dt=1 * "s")
conserved(mass=integral(p), tolerance=1e4 * eps)
bounded(p <= max(start(p)))
"""
AIR_TESTS = """
cases: {base: {}}
tests:
  copies:
    cases: base
    needs: float64
    require:
      - linf(p - start(p)) == linf(p - at_rest) == linf(copied - aloft) == 0
      - level == surface
  agrees: {cases: base, require: [cross_target(q) <= 1e4 * eps]}
"""


@pytest.fixture(scope="module")
def judged(tmp_path_factory, one_ray):
    root = tmp_path_factory.mktemp("air")
    exact = "cases: {base: {}}\ntests: {picks: {cases: base, require: [linf(found - given) == 0]}}"
    write_spec(root / "spec", "higher", HIGHER, kind="component", test_code=APPLIED, tests=exact)
    write_spec(root / "spec", "air", AIR, uses=["higher"], tests=AIR_TESTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        run = Project(root).run("air", targets=["numpy_cpu", "fortran_cpu_f32"])
    assert run.result.status == "pass"
    return root


def faults():
    return [finding.message for finding in verify().findings if finding.status == "fail"]


def rounding(monkeypatch, name, by):
    usual = pointwise._PLAIN[name]
    monkeypatch.setitem(pointwise._PLAIN, name, lambda a: usual(a) * (1 + by * EPS))


@pytest.mark.parametrize(
    ("name", "by", "words"),
    [
        ("exp", -2, "input whose last digits differ"),
        ("tanh", 2, "for `agrees_with_the_reference` it has 0.0, and the evidence gives"),
    ],
)
def test_other_rounding_is_one_note_elsewhere_and_a_fault_here(here, monkeypatch, name, by, words):
    whole = verify()
    assert (whole.status, whole.findings) == ("pass", ())
    rounding(monkeypatch, name, by)
    assert verify().status == "fail" and words in verify().findings[0].message
    monkeypatch.setattr(verifying, "host_id", lambda: "another")
    found = verify()
    assert [(f.status, f.message[:15]) for f in found.findings] == [
        ("not-applicable", "another machine")
    ]
    assert (found.status, found.tests) == ("pass", whole.tests)


def test_a_kernel_must_still_agree_with_numpy_or_the_c_library(here, monkeypatch):
    monkeypatch.setattr(verifying, "host_id", lambda: "another")
    rounding(monkeypatch, "tanh", 1500)
    assert verify().status == "pass"
    monkeypatch.setattr(math, "tanh", pointwise._PLAIN["tanh"])
    assert "it says pass for `agrees_with_the_reference`" in faults()[0]


def test_an_input_that_differs_by_more_than_rounding_is_not_taken_as_stored(here, monkeypatch):
    monkeypatch.setattr(verifying, "host_id", lambda: "another")
    rounding(monkeypatch, "exp", -1e5)
    assert any("it says pass for `picks`" in fault for fault in faults())


def test_a_machine_of_the_same_name_with_another_cpu_is_another(monkeypatch):
    ours, config = host_id(), np.show_config("dicts")
    assert host_id.__wrapped__() == ours
    monkeypatch.setitem(config["SIMD Extensions"], "found", ["another"])
    assert host_id.__wrapped__() != ours
