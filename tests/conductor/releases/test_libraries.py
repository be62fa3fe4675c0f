"""The other kinds of library that a release can hold: CUDA, float32, adaptive, and a user's own."""

import os

import pytest

import weatherproof
from tests.conductor.cuda_tools import compiler, pretend_driver, pretend_nvcc
from tests.conductor.releases.shop import Modeller, files, refusal, write_specs
from tests.kernels.language.rig import write_spec

pytestmark = pytest.mark.usefixtures("one_ray")

DECAY = """
x = axis(cells=5, length=1, boundary=periodic)
θ: State[Cell["K"]] = (1 + x) * "K"
status: Real["s-1"] = 0.3

def step(θ, t, dt, n):
    return max(θ * (1 - status * dt), eps * "K")

integrate(step, until=1 * "s", dt=lambda θ: 0.4 * "K s" / max(θ))
require(status >= 0)
bounded(θ > 0)
"""
DECAY_TESTS = """
cases: {base: {}}
tests:
  decays: {cases: base, require: [max(θ) < max(start(θ))]}
  finely: {cases: base, needs: float64, require: [min(θ) > 0]}
"""
OWN = {
    "binding.yaml": """
binding_version: 1
spec: heat
dimensions: [columns]
functions:
  warm:
    routine: warm_run
    arguments: {t: {in: T, out: result}, flag: {error: flag}, why: {error: message}}
finalise: {routine: warm_end}
""",
    "the scheme/warm.f90": """
module heat_kernel
  use iso_fortran_env
contains
  subroutine warm_end()
  end subroutine
  subroutine warm_run(t, flag, why)
    real(real64), intent(inout) :: t(:)
    integer, intent(out) :: flag
    character(*), intent(out) :: why
    flag = merge(7, 0, any(t > 1000))
    why = "too hot"
#include "gain.h"
    t = t * GAIN
    call shift(t, size(t))
  end subroutine
end module
""",
    "headers/gain.h": "#define GAIN 2\n",
    "shift.for": """
      subroutine shift(t, n)
      double precision t(n)
c     In fixed form, with implicit types.
      t = t + 1
      end
""",
    "unused.f90": "module unused\n  use netcdf\nend module\n",
}
TOO_HOT = """
use wp_heat
use heat_routines, only: weatherproof_finalise
type(heat_t) :: scheme
real(heat_real) :: warmer(1)
integer :: status
character(80) :: message
call scheme%initialise(nx=1, status=status)
call scheme%apply(T=[2d3], warmer=warmer, status=status)
print "(2a)", scheme%explain(), "."
call weatherproof_finalise(status, message)
end
"""


def test_a_user_s_own_code_is_released_with_both_builds(empty):
    write_spec(
        empty.root / "spec",
        "heat",
        'def warm(T: Cell["K"]):\n    return 2 * T + 1 * "K"',
        kind="component",
        test_code='x = axis(cells=5, length=1, boundary=periodic)\nT: Cell["K"] = x * "K"\n'
        "warmer = apply(warm, T)",
        tests="cases: {base: {}}\ntests: {warms: {cases: base, require: [min(warmer) > max(T)]}}",
    )
    for name, text in OWN.items():
        (empty.root / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (empty.root / "mine" / name).write_text(text)
    run = empty.run("heat", sources=["mine"])
    assert run.result.status == "pass", run.file("heat")
    assert "--source" in refusal("verdict_stale", "heat")
    release = weatherproof.promote("heat", sources=["mine"]).path
    assert not any(str(empty.root).encode() in content for content, _ in files(release).values())
    (empty.root / "mine/headers/gain.h").write_text("#define GAIN 3\n")
    assert "run heat --source mine`" in refusal("verdict_stale", "heat", sources=["mine"])

    fpm, cmake = 'fpm run --example --flag "$(sh flags.sh)"', "cmake -B b; cmake --build b"
    (release / "hot.f90").write_text(TOO_HOT)
    hot = "gfortran -fopenmp -Ib/modules hot.f90 b/*.a; ./a.out"
    said = Modeller(empty.root).run(f"{fpm}; {cmake}; b/example; {hot}", release)
    assert said.count("The answer is right.") == 2 and said.endswith("7: too hot.\n")
    assert "of the module `heat_routines`" in (release / "README.md").read_text()


def test_an_adaptive_problem_in_float32_with_awkward_names(empty):
    write_spec(empty.root / "spec", "decay", DECAY, tests=DECAY_TESTS)
    assert empty.run("decay", targets="fortran_cpu_f32").result.status == "pass"
    release = weatherproof.promote("decay", target="fortran_cpu_f32").path
    header, readme = ((release / name).read_text() for name in ("include/decay.h", "README.md"))
    assert "typedef float decay_real;" in header and "eps [1], which is 1.19209" in header
    assert "eps=" not in readme and "were not run: `finely`" in readme
    assert "- `status >= 0`\n- `θ > 0`" in readme and "the parameter `status`; by" in readme
    build = "gfortran $(sh flags.sh) -std=f2018 src/kernel.f90 src/wp_decay.f90 example/example.f90"
    said = Modeller(empty.root).run(f"{build}; ./a.out", release)
    assert said == "theta differs by 0.00E+00\nThe answer is right.\n"


def test_a_cuda_release_builds_with_nvcc_and_its_example_runs_when_emulated(empty, monkeypatch):
    nvcc, toolkit = compiler("cuda"), empty.root / "toolkit"
    write_specs(empty.root)
    with monkeypatch.context() as patch:
        pretend_nvcc(toolkit)
        pretend_driver(toolkit / "bin", ("Pretended", "8.0"))
        patch.setenv("PATH", f"{toolkit / 'bin'}:{os.environ['PATH']}")
        patch.setenv("CUDA_VISIBLE_DEVICES", "0")
        assert empty.run("smooth", targets="cpp_gpu").result.status == "pass"
        release = weatherproof.promote("smooth", target="cpp_gpu").path

    modeller, emulator = Modeller(empty.root), toolkit / "emulator"
    sources = f"-x c++ src/kernel.cu example/example.cpp {emulator}/emulator.cpp"
    said = modeller.run(f"g++ -std=c++17 -Iinclude -I{emulator} {sources}; ./a.out", release)
    assert said.endswith("twice differs by 0.00e+00\nThe answer is right.\n")
    variables = "".join(f"export {key}={value}; " for key, value in nvcc.environment.items())
    build = f"cmake -B build -DCMAKE_CUDA_COMPILER={nvcc.command}; cmake --build build -v"
    log = modeller.run(variables + build, release)
    assert "--fmad=false" in log and "sm_80" in log and (release / "build/example").exists()
