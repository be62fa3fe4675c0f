"""The routines that vectorise ``exp`` and powers give the bits that the C library gives."""

import ctypes
import platform
import subprocess
from ctypes import c_double, c_int, c_void_p
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.fortran.rig import toolbox
from weatherproof.kernels.fortran import backend, maths

_MODULE = """\
module rows
use iso_c_binding, only: dp => c_double, c_int64_t
implicit none
contains
{}
subroutine plainly(n, x, b, y, z)
  integer, value :: n
  real(dp), value :: b
  real(dp) :: x(n), y(n), z(n)
  y = exp(x)
  z = x ** b
end subroutine
end module
"""
_ODD = [0.0, -0.0, 1.0, -1.0, 2.0, 5e-324, 1e-310, 1e308, 709.7, 710, -745, np.inf, -np.inf, np.nan]
_EXPONENTS = [0.1364, 0.875, -5.14, 1e-9, 0.0, -1.0, 17.0, 63.5, -300.5, np.inf, np.nan]


def _load(folder, *flags):
    routines = Path(maths.__file__).with_suffix(".f90").read_text()
    (folder / "rows.f90").write_text(_MODULE.format(routines))
    command = ["gfortran", *backend.flags_of(toolbox()), *flags, "-fPIC", "-c", "rows.f90"]
    for one in (command, ["gfortran", "-shared", "rows.o", "-o", "rows.so"]):
        subprocess.run(one, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "rows.so"))

    def call(name, x, *others, results=1):
        found = np.empty((results, x.size))
        rows = (c_void_p(row.ctypes.data) for row in found)
        given = c_int(x.size), c_void_p(x.ctypes.data), *others
        library[f"__rows_MOD_{name}"](*given, *rows)
        return found

    return call


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    return _load(tmp_path_factory.mktemp("rows"))


def _arguments(count):
    random = np.random.default_rng(0)
    signed = random.uniform(-1, 1, count) * random.choice([1e-9, 0.4, 3, 30, 708], count)
    return np.concatenate([_ODD, np.zeros(130), np.ones(130), signed, np.exp(signed)])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="another library may round worse")
@pytest.mark.parametrize("exponent", _EXPONENTS)
def test_they_give_the_bits_of_the_library(call, exponent):
    x = _arguments(100_000)
    found = np.concatenate([call("row_exp", x), call("row_pow", x, c_double(exponent))])
    expected = call("plainly", x, c_double(exponent), results=2)
    np.testing.assert_array_equal(found.view(np.int64), expected.view(np.int64))


def test_few_results_are_left_to_the_library(call):
    x, nothing = np.linspace(-20, 20, 6400), np.zeros(64)
    zeros = [c_void_p(nothing.ctypes.data)] * 2
    left = [call("rounded_exp", piece, *zeros) < 0 for piece in x.reshape(-1, 64)]
    assert 0.01 < np.mean(left) < 0.1


def test_a_host_model_s_fast_maths_costs_only_the_last_places(tmp_path):
    call, x = _load(tmp_path, "-Ofast"), np.linspace(1e-3, 30, 1001)
    np.testing.assert_allclose(call("row_exp", x)[0], np.exp(x), rtol=1e-13)
    np.testing.assert_allclose(call("row_pow", x, c_double(-2.7))[0], x**-2.7, rtol=1e-13)
