"""Kernels in single precision: what the compilers make of them, and what float32 must refuse."""

import re
from functools import partial

import numpy as np
import pytest

from tests.kernels.cuda import rig as cuda
from tests.kernels.fortran import rig as fortran
from tests.kernels.rig import (
    Runner,
    assert_same,
    compiled,
    execute,
    generate,
    inputs_of,
    interpret,
    profile,
)
from tests.kernels.small_specs import problem, with_guard_text
from weatherproof import Kernel, WeatherproofError
from weatherproof.kernels.backend import Toolbox, backend_for
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.fortran import backend
from weatherproof.kernels.fortran.loading import FortranKernel
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.jobs import Job

# Names that look like a kind or a literal, a wall's value, a reduction, a clock that adapts.
EXACT = """
x = axis(cells=37, length=1, boundary=periodic)
y = axis(cells=5, length=1, boundary=fixed(0.3))
dp: Real["1"] = 0.7
q0: State[Cell["1"]] = 0.1 + x * y
top_dp: State[Real["1"]] = 0

def step(state, t, dt, n):
    q, _ = state
    double = sqrt(abs(q[i + 1, j - 1] - q)) / 3 + floor(7.3 * q) * 1e-5
    require(finite(double))
    return min(dp * q + double, 1e20) + dt * (t + n * "s") / "s2" / 100, max(q)

integrate(step, until=1.1 * "s", dt=lambda state: 0.25 * "s" / (1 + max(state[0])))
conserved(stock=sum(q0), tolerance=10)
"""
LIBRARY_CALLS = """
x = axis(cells=9, length=1, boundary=periodic)
q0: State[Cell["1"]] = 0.1 + x / 2

def step(q, t, dt, n):
    waves = sin(q) + cos(q) + tan(q) + asin(q) + acos(q) + atan(q) + atan2(q, 0.3)
    return (waves + exp(q) + log(q) + log10(q) + sinh(q) + cosh(q) + tanh(q) + q**0.3) / sum(q)

integrate(step, steps=1, dt=1 * "s")
"""
CREEP = """
q0: State[Real["1"]] = 0
integrate(lambda q0, t, dt, n: t / "s", until=1e4 * "s", dt=lambda q0: (0.1 + 0 * q0) * "s")
"""


def single(folder, block, **options):
    return narrowed(compiled(folder, block, **options), "float32")


class Fortran(Runner):
    def __init__(self, scheme, folder):
        self.scheme, self.folder = scheme, folder
        self.tools = Toolbox(profile("fortran_cpu_f32"), fortran.toolbox().site)
        self.source = generate(scheme, self.tools)
        execute(backend.gate(self.source, self.tools.site.fortran), folder / "gate")
        self.result = execute(backend.build(self.source, self.tools), folder / "build")


@pytest.mark.parametrize("build", [Fortran, partial(cuda.Built, precision="float32")])
def test_it_is_the_float32_reference_bit_for_bit_and_monitors_sum_in_float64(build, tmp_path):
    scheme = single(tmp_path, EXACT)
    inputs = inputs_of(scheme, at_most=99)
    found = build(scheme, tmp_path).run(inputs)
    assert_same(found, interpret(scheme, inputs))
    assert found.frames[-1, 2] == 1.1 and len(found.frames) > 5
    last = found.states[-1]["q0"]
    assert np.array_equal(last, last.astype(np.float32))
    assert found.frames[-1, 4] == pytest.approx(last.sum(), rel=1e-14)


@pytest.mark.parametrize("block", [EXACT, LIBRARY_CALLS], ids=["exact", "library"])
def test_gfortran_sees_no_double_but_the_clock(block, tmp_path):
    tools = Toolbox(
        profile("fortran_cpu_f32", flags=("-O0", "-fdump-tree-original=tree")),
        fortran.toolbox().site,
    )
    execute(backend.build_library(generate(single(tmp_path, block), tools), tools), tmp_path)
    routines = re.split(r"(?m)^}$", (tmp_path / "tree").read_text())
    assert sum("real(kind=4)" in routine for routine in routines) > 3
    (wide,) = (routine for routine in routines if "real(kind=8)" in routine)
    assert " advance (" in wide


def test_nvcc_emits_no_double_outside_the_kernels_that_keep_the_clock(tmp_path):
    tools = cuda.toolbox("cpp_gpu", precision="float32")
    both = EXACT.replace("/ 3 +", "/ 3 + exp(q) + log10(q) + tanh(q) + atan2(q, 0.3) + q**0.3 +")
    source, nvcc = generate(single(tmp_path, both), tools), tools.site.cuda
    command = (nvcc.command, "-std=c++17", "-Werror=all-warnings", "-ptx", "kernel.cu")
    job = Job(job_id="", kind="build", commands=(command,), files=source, outputs=("kernel.ptx",))
    ptx = execute(job.model_copy(update={"environment": nvcc.environment}), tmp_path).outputs
    entries = ptx["kernel.ptx"].decode().split(".entry ")[1:]
    computing = [entry for entry in entries if not re.match(r"\w*(begin|end)_step", entry)]
    assert len(computing) >= 3 and any("div.rn.f32" in entry for entry in computing)
    assert not any(".f64" in entry for entry in computing)


def test_a_loaded_kernel_deals_in_float32_and_its_clock_does_not_creep(tmp_path):
    scheme = single(tmp_path, CREEP)
    tools = Toolbox(profile("fortran_cpu_f32"), fortran.toolbox().site)
    (name,) = execute(backend.build_library(generate(scheme, tools), tools), tmp_path).outputs
    start = partial(FortranKernel, tmp_path / name, scheme.kernel.program, precision="float32")
    kernel = Kernel(prepare(scheme, scheme.cases[0]), "fortran_cpu_f32", np, start)
    end = kernel(kernel.initial())
    # Added up in float32, these steps would reach only 9998.6 s.
    assert (end.time, end.step, end["q0"].dtype) == (1e4, 100_000, np.float32)
    with pytest.raises(WeatherproofError, match="must hold float32, not float64"):
        kernel({"q0": np.zeros(())})


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("1e20", "1e40", "a constant in the kernel is 1e+40 in SI units, and float32 overflows"),
        ("1e-5", "-1e-40", "is -1e-40 in SI units, and float32 underflows"),
        ("= 0.7", "= 1e-60", "`dp` is 1e-60"),
        ("0.1 + x * y", "exp(x * y - 99)", "`q0` peaks at 2.4"),
    ],
)
def test_a_number_that_float32_cannot_hold_is_refused_where_it_stands(old, new, said, tmp_path):
    scheme = compiled(tmp_path, EXACT.replace(old, new))
    prepare(scheme, scheme.cases[0])
    with pytest.raises(WeatherproofError) as caught:
        prepare(narrowed(scheme, "float32"), scheme.cases[0])
    found = caught.value.problem
    assert found.reason == "outside_float32" and said in found.message
    assert new in found.location.text


@pytest.mark.parametrize(
    ("target", "file"), [("fortran_cpu", "kernel.f90"), ("cpp_gpu", "kernel.cuh")]
)
def test_a_specs_own_words_are_not_narrowed(target, file, tmp_path):
    words = 'it\'s "dp" 1.0_dp double Field 2.5'
    names = ("dp", "sp", "x1_dp", "double", "float", "Field", "e1e5")
    declarations = [f'{name}: Real["1"] = 1' for name in names]
    scheme = single(
        tmp_path, problem(["require(q0 < 2)"], " + ".join(["q0", *names]), declarations)
    )
    program = with_guard_text(scheme.kernel.program, words)
    scalars = []
    for chosen in (profile(target), profile(target, precision="float32")):
        code = backend_for(chosen).generate(program, None, chosen)[file].decode()
        assert words in code
        scalars.append(
            re.findall(r"(?m)^ +(?:real\(.p\) ::|double|float) (\w+)[^,(\n]*\[1\]$", code)
        )
    assert scalars[0] == scalars[1] and len(set(scalars[0])) == len(names)
    assert not {"dp", "sp"} & {*scalars[0]} or target == "cpp_gpu"


def test_the_tail_of_a_field_may_round_to_zero(tmp_path):
    scheme = single(tmp_path, EXACT.replace("0.1 + x * y", "exp(-200 * x) + 0 * y"))
    start = prepare(scheme, scheme.cases[0]).inputs.arguments[0]
    assert start.min() == 0 < start.max()
