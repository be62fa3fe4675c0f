"""`benchmarks/from_prose.py`, against a scripted server. This measures no model."""

import json
import runpy
from pathlib import Path

import pytest

from tests.actors.leaves.model_server import TOKENS, serving
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.kernels.reading import read_spec

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "from_prose.py"
PLAIN = {"question": "", "assumptions": []}
APPLIED = """\
nx: Int = 8
x = axis(cells=nx, length=1, boundary=periodic)
q: Cell["1"] = 1
still = apply(NAME, q, lambda q, t: 0 * q / "s", 0 * "s", 1 * "s")
"""
WEAK_TEST = """\
cases: {base: {}}
tests:
  stays: {cases: base, require: ["linf(still - q) <= 1e-12"]}
"""
EULER = "def NAME(q, tendency, t, dt):\n    return q + dt * tendency(q, t)\n"
FLUX = """\
module flux_upwind_central_1d_routines
  use, intrinsic :: iso_c_binding, only: dp => c_double
  implicit none (type, external)
  private
  public :: flux
contains
  subroutine flux(u, a, nu, dx, result, status, message)
    real(dp), intent(in) :: u(0:), a, nu, dx
    real(dp), intent(out) :: result(:)
    integer, intent(out) :: status
    character(len=*), intent(inout) :: message
    integer :: m

    m = size(result)
    status = merge(0, 1, nu >= 0.0_dp)
    result = a * merge(u(0:m - 1), u(1:m), a > 0.0_dp) - nu * (u(1:m) - u(0:m - 1)) / dx
  end subroutine flux
end module flux_upwind_central_1d_routines
"""


@pytest.fixture(scope="module")
def main():
    return runpy.run_path(str(SCRIPT))["main"]


def test_it_says_which_specs_are_thin_with_no_model(main, empty, capsys):
    assert main(["--dry-run", "--only", "kessler", "--only", "stepper_euler"]) == 0
    assert "Thin: 1 of 2" in capsys.readouterr().out and not list(empty.root.iterdir())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"stepper_ssprk2": "advance"}, ["fail"]),
        pytest.param(
            {"stepper_euler": "advance", "stepper_rk4": "rk4"},
            ["pass", "names differ"],
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_the_librarys_tests_catch_what_a_models_own_let_through(
    main, empty, monkeypatch, capsys, one_ray, names, expected
):
    # Each is answered with forward Euler, which is right for only one of them.
    with serving(empty.root, monkeypatch) as server:
        for spec_id, name in names.items():
            applied = APPLIED.replace("NAME", name)
            server.script(
                "compile.generate",
                {"withhold": []},
                PLAIN | {"scheme": EULER.replace("NAME", name), "trial": applied},
                PLAIN | {"monitors": "", "definitions": applied, "suite": WEAK_TEST},
                when=f"The spec is the component `{spec_id}`",
            )
        server.script("compile.verify", {"faults": []}, always=True)
        only = [f"--only={name}" for name in (*names, "reconstruction_constant")]
        assert main([*only, "--target=numpy_cpu", f"--llm-config={server.config}", "--json"]) == 0
    *trials, wordless = json.loads(capsys.readouterr().out)
    assert [one["result"] for one in trials] == ["pass"] * len(names)
    by_library = [one["by_library_tests"].partition(":")[0] for one in trials]
    assert by_library == expected
    assert wordless["result"] == "not run: tests.md has no prose"
    assert sum(one["calls"] for one in trials) == len(server.requests)
    assert all(
        one["input_tokens"] + one["output_tokens"] == one["calls"] * TOKENS for one in trials
    )
    original = read_spec(LIBRARY / "component" / "stepper_ssprk2").blocks[0].code
    asked = [part["text"] for one in server.requests for part in one["messages"][0]["content"]]
    assert not any(original in text or "has_its_order" in text for text in asked)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("working_sandbox")
def test_it_counts_the_repairs_of_a_models_kernel(main, empty, monkeypatch, capsys, one_ray):
    spec_id = "flux_upwind_central_1d"
    wrong, right = (
        {"files": [{"name": f"{spec_id}_routines.f90", "text": text}]}
        for text in (FLUX.replace("- nu", "+ nu"), FLUX)
    )
    with serving(empty.root, monkeypatch) as server:
        server.configure(judge="after_a_model")
        server.script("generate.generate", wrong, right)
        server.script("generate.verify", {"objections": []}, always=True)
        server.script("validate.judge", {"findings": [], "verdict": "pass"})
        asked = [f"--only={spec_id}", "--strip=nothing", "--producer=model"]
        assert main([*asked, f"--llm-config={server.config}"]) == 0
    printed = capsys.readouterr().out
    assert "Passed: 1 of 1" in printed and f"In all: {5 * TOKENS:,} tokens" in printed
    assert len(server.asked("validate.judge")) == 1
