"""What a writer is shown of a kernel and of its failures. Nothing here needs a run."""

import pytest

from tests.conductor.writing.rig import SPECS
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.writing.sealing import told
from weatherproof.kernels.external.definition import define
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.routines import routines
from weatherproof.schemas import verdicts
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding

SECRET = 7.77123


def scheme_of(spec_id):
    project = Project(SPECS)
    spec = project.find(spec_id)
    return compile_spec(spec, resolve(project.catalog, [spec])).scheme


@pytest.fixture(scope="module")
def ring():
    return scheme_of("lax_ring")


def failing(kind, **details):
    """With the secret wherever a finding can hold a threshold or an expected value."""
    words = f"not {SECRET}"
    finding = Finding(
        type=kind,
        status="fail",
        message=words,
        details={"quantity": f"u - {SECRET}", "step": 3, "expected": SECRET} | details,
        relation=words,
        probe=words,
        observation=9.0,
        threshold=SECRET,
        remediation_hint=words,
    )
    test = verdicts.TestVerdict(name="below_7_77", level="L0", status="fail", findings=(finding,))
    return verdicts.Verdict.model_construct(tests=(test,), problem=None)


@pytest.mark.parametrize("through_the_reference", [False, True])
@pytest.mark.parametrize(
    "kind", ["non-finite", "cfl", "bounds", "conservation", "xfail", "columns", "calls", "checked"]
)
def test_no_kind_of_failure_gives_a_threshold_away(ring, kind, through_the_reference):
    verdict = failing("reference", cause=kind) if through_the_reference else failing(kind)
    (said,) = told(verdict, ring, ())
    assert said[0] == kind
    assert "7" not in str(said)


def test_a_figure_is_given_only_if_it_is_the_kernels_own(ring):
    (test,) = ring.tests
    (rule,) = test.require

    def said(measured):
        changed = rule.model_copy(update={"measured": measured, "text": f"not {SECRET}"})
        tests = (test.model_copy(update={"require": (changed,)}),)
        return told(failing("requirement"), ring.model_copy(update={"tests": tests}), ())[0][1]

    assert said(0) == "the test `below_#` failed; it was 9"
    assert said(1) == "the test `below_#` failed"


def test_a_guard_is_named_only_if_the_writer_was_shown_it(ring):
    verdict = failing("guard", quantity="a >= 0")
    assert "`a >= 0`" in told(verdict, ring, ["lax_ring: a >= 0"])[0][1]
    assert told(verdict, ring, ["lax_ring: a < 9"]) == []


@pytest.mark.parametrize(
    "verdict",
    [
        failing("bounds", step=0),
        failing("requirement", peer="numpy_cpu at local"),
        failing("regression"),
        failing("a-check-of-the-paper"),
    ],
)
def test_a_fault_that_may_lie_elsewhere_is_not_sent_back(ring, verdict):
    assert told(verdict, ring, ()) == []


def test_a_compiler_does_not_quote_the_kernel_around_the_code(ring):
    notes = ("kernel.f90:9:3:", f"    9 | call f({SECRET})", "Error: Rank mismatch")
    problem = Problem(reason="compile_failed", message="the code does not build", notes=notes)
    (said,) = told(verdicts.Verdict.model_construct(problem=problem), ring, ())
    assert said[1] == "the code does not build; Error: Rank mismatch"


def test_a_definition_gives_the_step_in_whole_indices(ring):
    program = ring.kernel.program
    flux = "((a * (u[i-1] + u[i])) / 2.0) - (((dx / dt) * (u[i] - u[i-1])) / 2.0)"
    assert define(program, routines(program, "lax_ring")).splitlines()[2:] == [
        "routine step(u, t, dt, n, a, dx):",
        "    require(a >= 0.0, status=1)",
        f"    flux = {flux}  # x faces",
        "    u_new = u - ((dt / dx) * (flux[i+1] - flux[i]))",
    ]


def test_a_definition_shows_sweeps_loops_and_walls():
    program = scheme_of("warm_rain_column").kernel.program
    text = define(program, routines(program, "warm_rain_column"))
    assert all(word in text for word in ("= sweep(", "= repeat(", "z_low=", "last(", "status="))
    assert "unused" not in text
