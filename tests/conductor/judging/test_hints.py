"""What a failed requirement says of its likely cause."""

import pytest

from tests.kernels.language.rig import Run, compiled, write_spec
from weatherproof.conductor.judging import requirements
from weatherproof.conductor.judging.observation import Observation
from weatherproof.kernels.protocol import Snapshot
from weatherproof.schemas.findings import Finding

PROBLEM = """
x = axis(cells=2, length=1, boundary=periodic)
q: State[Cell["1"]] = 1
integrate(lambda q, t, dt, n: q * (1 + 8 * eps), steps=1, dt=1 * "s")
"""
TESTS = """
cases: {base: {}, b: {q: 2}}
tests:
  bounds:
    cases: base
    require: [linf(q - 1) <= 4 * eps, linf(q - 1) == 0, linf(q) <= 4 * eps, linf(q - 1) <= 8 * eps]
  refuses: {cases: b, xfail: guard}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    code = PROBLEM + "require(q > 0)\n"
    run = Run(compiled(write_spec(tmp_path_factory.mktemp("hints"), "near", code, tests=TESTS)))
    run.advance()
    return run


def test_only_a_miss_of_the_size_of_rounding_is_called_one(run):
    seen = Observation(run.prepared.start, snapshots=[Snapshot(run.clock, run.now.given)])
    found = requirements.judge(run.scheme.tests[0], {"base": seen}, {}).findings
    assert [one.status for one in found] == ["fail", "fail", "fail", "pass"]
    assert [(one.remediation_hint or "").partition(",")[0] for one in found] == [
        "this is 8 eps against 4",
        "this is 8 eps against 0",
        "",
        "",
    ]


def test_a_flag_that_names_no_guard_is_told_how_to(run):
    seen = Observation(findings=[Finding(type="error-flag", status="fail", message="errflg = 1")])
    (found,) = requirements.judge(run.scheme.tests[1], {"b": seen}, {}).findings
    assert found.status == "fail" and "guards: {VALUE: NUMBER}" in found.remediation_hint


@pytest.mark.parametrize(
    ("requirement", "status"),
    [
        ("order(linf(q - 2), 1 / q0) >= 1", "error"),  # the error falls to exactly 0
        ("linf(q) <= abs(1 / (q0 - 1) / (q0 - 2))", "error"),
        ('"near(q, 5, within=abs(1 / (q0 - 1) / (q0 - 2)))"', "error"),
        ("1 / linf(q - q0) >= 1", "pass"),
    ],
)
def test_an_infinite_order_or_limit_passes_nothing(tmp_path, requirement, status):
    code = 'q0: Real["1"] = 1' + PROBLEM.replace('"]] = 1', '"]] = q0')
    tests = f"cases: {{two: {{q0: [1, 2]}}}}\ntests:\n t:\n  cases: two\n  require: {requirement}"
    scheme = compiled(write_spec(tmp_path, "near", code, tests=tests))
    runs = {case.name: Run(scheme, case.name) for case in scheme.cases}
    seen = {
        name: Observation(one.prepared.start, snapshots=[Snapshot(one.clock, one.now.given)])
        for name, one in runs.items()
    }
    assert requirements.judge(scheme.tests[0], seen, {}).status == status
