"""Signatures, refusals, and routines written by hand."""

from functools import cache

import numpy as np
import pytest

from tests.kernels import rig
from tests.kernels.opaque.rig import InCuda, InFortran
from tests.kernels.rig import assert_same, compiled, inputs_of, interpret
from weatherproof.kernels.fortran.routines import head, print_arguments
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.lowering import lower
from weatherproof.kernels.routines import routines
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.targets import Lowering

library = cache(rig.library)


def own(spec):
    program = library(spec).kernel.program
    return program, routines(program, spec)


def within(problem, spec):
    return routines(library(problem).kernel.program, spec, tested=own(spec)[1].signatures)


def test_a_signature_has_the_functions_own_names_and_the_halo_that_it_reads():
    along_x, along_y = own("reconstruction_mc")[1].signatures
    text = Text()
    print_arguments(text, along_x)
    assert head(along_x) == "subroutine face_states_x(q, left, right, status, message)"
    assert "real(dp), intent(in) :: q(-1:, :)" in str(text)
    assert "x cells with 2 before and 2 after" in str(text)
    assert (along_y.axes, along_y.inputs[0].halo[0]) == ({1}, (0, 0))


def test_a_call_that_no_tested_routine_fits_gets_one_named_after_its_problem():
    (flux,) = within("shallow_water2d", "flux_rusanov").signatures  # one serves x and y
    assert flux.name == "flux_in_shallow_water2d"
    assert within("heat3d", "kessler").signatures == ()


def test_a_problem_on_a_plane_uses_the_routines_that_were_tested_on_a_line(tmp_path):
    scheme, found = library("warm_rain_column"), within("warm_rain_column", "kessler")
    assert set(found.signatures) == set(own("kessler")[1].signatures)
    built = InFortran(scheme, found, tmp_path, homes=[own("kessler")])
    inputs = inputs_of(scheme, at_most=2)
    assert_same(built.run(inputs), interpret(scheme, inputs, c_library=True))
    assert built.asked >= 4  # fall_speed is called inside the loop that sediments


def test_a_routine_cannot_be_given_a_function():
    with pytest.raises(WeatherproofError, match="cannot call back"):
        within("heat3d", "stepper_euler")


GRID = """
x = axis(cells=5, length=1, boundary=even)
z = axis(cells=4, length=1, boundary=even)
q0: State[Cell["1"]] = 1 + random(1)
"""
STEP = "def step(q, t, dt, n):\n    {}\nintegrate(step, steps=3, dt=1 * 's')\n"
LOOP = "for _ in range(9):\n        q = f(q)\n        if q < 1:\n            break\n    return q"
SWEEP = "r = 0\n    for k in upward(z):\n        r = f(q) + r[k - 1]\n    return r"


@pytest.mark.parametrize(
    ("body", "use", "named", "words"),
    [
        ("return q / max(q)", "return f(q)[i + 1]", "f", "past an end of x"),
        ("require(q > 0)\n    return q / 2", "return f(q)[k - 1]", "f", "guards hold only"),
        ("require(q > 0)\n    return q / 2", LOOP, "f", "leave one by one"),
        ("return q / 2", SWEEP, "f", "in a sweep"),
        ("return q / 2", "return f(q)", "g", "no function `g`"),
    ],
)
def test_a_call_that_no_routine_could_match_is_refused(tmp_path, body, use, named, words):
    program = compiled(tmp_path, f"{GRID}def f(q):\n    {body}\n{STEP.format(use)}").kernel.program
    with pytest.raises(WeatherproofError, match=words) as caught:
        lower(program, Lowering(), routines(program, "drawn", [named]).calls)
    assert caught.value.problem.reason == "not_replaceable"


PAST_WALLS = """
x = axis(cells=5, length=1, boundary=periodic)
y = axis(cells=2, length=1, boundary=odd)
z = axis(cells=4, length=1, boundary=(fixed(0.5), even))
q0: State[Cell["1"]] = random(1)

def squash(q):
    return q / (1 + q * q), q > 0.5

def slope(q, gain):
    return gain * (q[k + 1/2] - q[k - 1/2])

def peak(q):
    require(q < 9)
    return max(q)

def step(q, t, dt, n):
    s, high = squash(2 * q[j + 1])
    F = slope(s[i - 1] + where(high, q, 0), 0.25)
    return (F[k + 3/2] - F[k - 1/2, j - 2, i + 1]) / (1 + peak(q))

integrate(step, steps=2, dt=1 * "s")
"""


@pytest.mark.parametrize("kind", [InFortran, InCuda])
def test_a_routine_whose_result_is_read_past_a_wall_is_called_on_a_larger_box(tmp_path, kind):
    scheme = compiled(tmp_path, PAST_WALLS)
    found = routines(scheme.kernel.program, "drawn", ["squash", "slope", "peak"])
    calls = lower(scheme.kernel.program, Lowering(), found.calls).invocations()
    assert sum(any(map(any, call.growth)) for call in calls) == 2
    inputs = inputs_of(scheme)
    assert_same(kind(scheme, found, tmp_path).run(inputs), interpret(scheme, inputs))


LEGACY = """
mode: Real["1"] = 0

@halo(x=1)
def smooth(q: Cell["1"], fault: Real["1"]) -> {mean: Cell["1"]}:
    ...
""" + STEP.format("return smooth(q, mode * n)")
FORTRAN = """
module drawn_routines
contains
  subroutine smooth(q, fault, mean, status, message)
    double precision, intent(in) :: q(0:, :), fault
    double precision, intent(out) :: mean(:, :)
    integer, intent(out) :: status
    character(len=*), intent(inout) :: message
    integer :: i

    status = merge(-30, 0, fault == 1)
    if (status /= 0) message = "too" // new_line("a") // "cold"
    do i = 1, size(mean, 1) - merge(1, 0, fault == 3) + merge(1, 0, fault == 5)
      mean(i, :) = (q(i - 1, :) + q(min(i + 1, ubound(q, 1)), :)) / 2
    end do
  end subroutine
end module
"""
CUDA = r"""
#include <string.h>
#include "routine.cuh"
using namespace weatherproof;

__global__ void average(In<double, 2> q, Out<double, 2> mean) {
  const Index i = threadIdx.x, k = threadIdx.y;
  mean(i, k) = (q(i - 1, k) + q(i + 1, k)) / 2;
}

int drawn_routines::smooth(In<double, 2> q, double fault, Out<double, 2> mean, Message& message) {
  if (fault == 1) return strcpy(message.text, "too\ncold"), -30;
  cudaLaunchConfig_t shape{};
  shape.gridDim = dim3(1);
  shape.blockDim = dim3(mean.size[0] - (fault == 3) + (fault == 5), mean.size[1]);
  return cudaLaunchKernelEx(&shape, average, q, mean);
}
"""


@pytest.fixture(scope="module")
def legacy(tmp_path_factory):
    cases = [{"mode": mode} for mode in (0, 1, 3, 5)]
    scheme = compiled(tmp_path_factory.mktemp("legacy"), GRID + LEGACY, cases=cases)
    return scheme, routines(scheme.kernel.program, "drawn", ["smooth"])


def test_a_function_with_no_body_needs_a_routine(legacy):
    with pytest.raises(WeatherproofError, match="no body") as caught:
        lower(legacy[0].kernel.program, Lowering())
    assert caught.value.problem.reason == "source_needed"


@pytest.mark.parametrize(
    ("kind", "source", "stray"),
    [(InFortran, FORTRAN, "Index '6' of dimension 1"), (InCuda, CUDA, "AddressSanitizer")],
    ids=["fortran", "cuda"],
)
def test_a_routine_that_refuses_or_errs_is_seen_to(legacy, tmp_path, kind, source, stray):
    scheme, found = legacy
    built = kind(scheme, found, tmp_path, source=source)
    sound, refusing, short, long = (inputs_of(scheme, case) for case in range(4))

    first, second, *_ = (state["q0"] for state in built.run(sound).states)
    wide = np.pad(first, [(0, 0), (0, 0), (1, 1)], mode="symmetric")
    np.testing.assert_array_equal(second, (wide[..., :-2] + wide[..., 2:]) / 2)
    assert built.said == ""

    refused = built.run(refusing)
    assert "routine smooth" in found.guards(scheme.kernel.program)[refused.status - 1]
    assert refused.frames[-1, 0] == 1
    np.testing.assert_array_equal(refused.states[-1]["q0"], second)
    assert built.said == "weatherproof: smooth reported error -30: too cold\n"

    unwritten = np.isnan(built.run(short).states[2]["q0"])
    assert unwritten[..., -1].all() and not unwritten[..., :-1].any()

    assert built.attempt(long) != 0 and stray in built.said


def test_nvcc_builds_a_kernel_with_a_routine(legacy, tmp_path):
    InCuda(*legacy, tmp_path, source=CUDA, target="cpp_gpu", architectures=("sm_80",))
    assert (tmp_path / "runner").exists()
