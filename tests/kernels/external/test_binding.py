"""Bindings: adapters that give what the reference does, and mistakes shown where they are."""

import ctypes.util
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.kernels.external.rig import (
    DOCS,
    Own,
    bundle,
    from_library,
    place,
    quick,
    refusal,
    write,
)
from tests.kernels.rig import compiled, inputs_of, interpret, profile
from weatherproof.kernels.external.describing import describe
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.targets import Libraries

SPEC = """
def slope(q: Cell["K"], w: Field["m s-1"]):
    rise = (q[k + 1] - q) * w
    return rise

def total(q: Cell["K"], scale: Real["1"]):
    running = 0 * "K"
    for k in upward(z):
        running = scale * running[k - 1] + q
    return running

def warm(q: Cell["K"]):
    return q * q / "K"
"""
APPLIED = """
x = axis(cells=3, length=1, boundary=periodic)
y = axis(cells=2, length=1, boundary=periodic)
z = axis(cells=5, length=1, boundary=periodic if False else even)
scale: Real["1"] = 0.5
q: Cell["K"] = (270 + 20 * random(1)) * "K"
w: Field["m s-1", z] = random(2, z) * "m s-1"
r1 = apply(slope, extend(q, z=even), w)
r2 = apply(total, q, scale)
r3 = apply(warm, q)
r0 = r3 / "K"
""".replace("periodic if False else ", "")

# Each file has a habit of its own; `monitors` and `drawn_kernel` are also names of ours.
UNTIDY = {
    "z/kernel.f90": """module drawn_kernel
  use monitors
  interface
    module subroutine slope(dp, up, rise, label)
      real(wp), intent(in) :: dp(0:, :), up(:)
      real(wp), intent(out) :: rise(:, :)
      character(*), intent(in) :: label
    end subroutine
  end interface
contains
  elemental real(wp) function square(t)
    real(wp), intent(in) :: t
    square = t * t
  end function
end module
program demonstration
  stop 9
end
""",
    "a b/body.F": b"""! 20 \xb0C\r
submodule (drawn_kernel) body\r
#include "sign.h"\r
contains\r
  module procedure slope\r
    integer :: k\r
    if (label /= 'a "b" & ! dp $(x) that is longer than a piece') error stop label\r
    do k = 1, size(rise, 1)\r
      rise(k, :) = SIGN_OF_UP * up(k) * (dp(k - 1, :) - dp(k, :))\r
    end do\r
  end procedure\r
end submodule\r
""",
    "inc/sign.h": "#define SIGN_OF_UP (-1)\n",
    "harness.f90": "module monitors\n  integer, parameter :: wp = kind(1d0)\nend\n",
    "old/TOTAL.f": """C     CALL NOWHERE
      SUBROUTINE SUMUP(N, Q,                                            OLD00010
     &                 S, WORK)
      IMPLICIT NONE
      INTEGER N, K
      DOUBLE PRECISION Q(N), S, WORK(N), ADD
      DO 10 K = 2, N
         WORK(K) = S * Q(K - 1)
         Q(K) = ADD(WORK(K), Q(K))
   10 CONTINUE
      END
""",
    "old/add.f": """      DOUBLE PRECISION FUNCTION ADD(A, B)
      DOUBLE PRECISION A, B
      INCLUDE 'ONE.COM'
      ADD = ONE * A + B
      END
""",
    "old/data.f": "      BLOCK DATA\n      INCLUDE 'ONE.COM'\n      DATA ONE /1D0/\n      END\n",
    "old/ONE.COM": "      DOUBLE PRECISION ONE\n      COMMON /UNITY/ ONE\n",
    "driver.f90": "program driver\n  use netcdf\nend\n",
    "binding.yaml": """spec: drawn
kind: wp
functions:
  slope:
    routine: slope
    dimensions: [levels, columns]
    arguments:
      dp: {in: q, units: degC, vertical: top_down}
      up: {in: w, units: cm/s, negated: true, vertical: top_down}
      rise: {out: rise, units: K cm/s, vertical: top_down}
      label: {text: 'a "b" & ! dp $(x) that is longer than a piece'}
  total:
    routine: SumUp
    each: column
    dimensions: [levels]
    arguments:
      s: scale
      work: {scratch: true}
      q: {in: q, out: running}
      n: {size: levels}
  warm:
    routine: square
    arguments: {t: q}
    returns: {out: result}
""",
}


def agree(found, scheme, inputs, within=1e-13):
    for name, field in interpret(scheme, inputs).states[-1].items():
        np.testing.assert_allclose(found[name], field, rtol=0, atol=within * np.abs(field).max())


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("spec"), SPEC, applied=APPLIED)


def test_an_untidy_folder_of_every_style_gives_what_the_reference_does(drawn, tmp_path):
    own = Own(drawn, write(tmp_path / "my code", UNTIDY), tmp_path)
    found, status, _ = own.run(inputs_of(drawn))
    assert status == 0
    agree(found, drawn, inputs_of(drawn))
    assert own.backend.supplied(drawn.kernel.program) == ["slope", "total", "warm"]
    assert own.source["own/drawn/a b/body.F"] == UNTIDY["a b/body.F"]


@pytest.mark.parametrize(
    ("old", "new", "sign"),
    [("K = 2, N", "K = 2, N + 1", "above upper bound"), ("{size: levels}", "6", "heap-buffer")],
)
def test_the_checked_build_sees_a_stray_index_even_within_a_false_bound(
    drawn, tmp_path, old, new, sign
):
    files = {name: UNTIDY[name] for name in UNTIDY if name.startswith("old/")}
    binding = UNTIDY["binding.yaml"]
    files["binding.yaml"] = (
        "spec: drawn\nfunctions:\n" + binding[binding.index("  total") : binding.index("  warm")]
    )
    folder = write(
        tmp_path / "code", {name: text.replace(old, new) for name, text in files.items()}
    )
    own = Own(drawn, folder, tmp_path, replace(quick(), flags="checked"))
    if (
        "heap" in sign
        and not own.backend.build_notes(own.source, own.result, own.tools)["sanitized"]
    ):
        pytest.skip("this gfortran has no AddressSanitizer")
    said = own.backend.user_paths(own.attempt(inputs_of(drawn)).stderr)
    assert sign in said and f" {folder}/old/TOTAL.f" in said


HEIGHTS = {
    "binding.yaml": """spec: drawn
dimensions: [columns, levels]
functions:
  slope:
    routine: slope
    arguments: {q: q, w: w, rise: {out: rise}}
""",
    "slope.f90": """subroutine slope(q, w, rise)
  real(8) :: q(:, :), w(:, :), rise(:, :)
  do k = 1, size(rise, 2)
    do i = 1, size(rise, 1)
      rise(i, k) = (q(i, k + 1) - q(i, k)) * w(i, k)
    end do
  end do
end
""",
}


@pytest.mark.parametrize(
    "column", ["i", "1", "modulo(i + 1, size(w, 1)) + 1", "merge(1, i, i == 5)"]
)
def test_the_checked_build_sees_a_wrong_column_of_what_all_columns_share(drawn, tmp_path, column):
    files = {name: text.replace("w(i,", f"w({column},") for name, text in HEIGHTS.items()}
    own = Own(drawn, write(tmp_path / "code", files), tmp_path, replace(quick(), flags="checked"))
    found, status, said = own.run(inputs_of(drawn))
    if column == "i":
        assert status == 0
        agree(found, drawn, inputs_of(drawn))
    else:
        assert status != 0 and "`rise` in one column depends on another column's `w`" in said


def test_a_routine_that_keeps_state_is_not_accused_of_a_wrong_column(drawn, tmp_path):
    text = HEIGHTS["slope.f90"].replace("  do k", "  integer :: calls = 0\n  do k")
    text = text.replace("\nend\n", "\n  rise = rise + calls\n  calls = calls + 1\nend\n")
    folder = write(tmp_path / "code", HEIGHTS | {"slope.f90": text})
    found, status, _ = Own(drawn, folder, tmp_path, replace(quick(), flags="checked")).run(
        inputs_of(drawn)
    )
    assert status == 0
    agree(found, drawn, inputs_of(drawn))


# No name here may hide one that the adapter needs, nor be changed with its kind.
NAMED = {
    "binding.yaml": """spec: drawn
functions:
  Field:
    routine: scaled
    arguments:
      text: {text: 'real(dp) :: a = 1.0_dp ! "dp"'}
      sp: {out: result}
      why: {error: message}
      dp: len
      real64: turn
      n: {size: points}
""",
    "scaled.F90": """#ifndef _SCALED_
subroutine scaled(n, real64, dp, sp, text, why)
  integer, parameter :: wp = kind(1.0), long = 900
  real(wp) :: real64, dp(n), sp(n)
  character(len=long) :: text, why
  why = ""
  if (text /= 'real(dp) :: a = 1.0_dp ! "dp"') why = text
  sp = dp * real64
end
#endif
""",
}


def test_awkward_names_and_text_in_float32_and_arguments_out_of_order(tmp_path):
    spec = 'def Field(len: Cell["1"], turn: Real["1"]):\n    return len * turn'
    applied = APPLIED[: APPLIED.index("q:")] + "r0 = apply(Field, random(1), scale)"
    scheme = narrowed(compiled(tmp_path, spec, applied=applied), "float32")
    own = Own(scheme, write(tmp_path / "code", NAMED), tmp_path, quick(precision="float32"))
    found, status, said = own.run(inputs_of(scheme))
    assert (status, said) == (0, "")
    agree(found, scheme, inputs_of(scheme), within=0)
    skeleton = describe(scheme.kernel.program, profile("cpp_gpu", precision="float32")).skeleton
    assert "int Field(" in skeleton


def test_text_that_is_too_long_for_its_argument_is_refused(drawn, tmp_path):
    files = {name: text.replace("w, rise)", "w, rise, way)") for name, text in HEIGHTS.items()}
    files["binding.yaml"] = files["binding.yaml"].replace("q: q", "way: {text: upwind}, q: q")
    files["slope.f90"] = files["slope.f90"].replace("  do k", "  character*2 way\n  do k")
    problem = refusal(bundle, drawn, write(tmp_path, files))
    assert problem.message == "`way` holds 2 characters, and this has 6"


def edited(tmp_path, old, new, name="binding.yaml"):
    folder = shutil.copytree(DOCS / "own_kessler", tmp_path / "code")
    text = (folder / name).read_text()
    line = text[: text.index(old)].count("\n") + 1
    return write(folder, {name: text.replace(old, new, 1)}), line


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("dtp: dt", "dtpp: dt", "did you mean `dtp`?"),
        ("dtp: dt", "dtp: dtt", "did you mean `dt`?"),
        ("dtp: dt", "dtp: qv_new", "write `{out: qv_new}`"),
        ("dtp: dt", "dtp: {in: dt, size: x}", "give `in`, `out` or both"),
        ("dtp: dt", "dtp: 'dt); stop; (dt'", "should match pattern"),
        ("dtp: dt", "dtp: rho", "`rho` varies along x, and `dtp` does not"),
        ("dtp: dt", "dtp: {size: levels}", "declared `real`, and this needs `integer`"),
        ("dtp: dt", "dtp: {in: dt, out: T_new}", "`intent(in)`"),
        ("rho: rho", "rho: {in: rho, dimensions: [points]}", "declared with 2 dimensions"),
        ("rho: rho", "rho: {in: rho, dimensions: [z, levels]}", "one axis twice"),
        ("units: hPa", "units: km", "cannot be in `km`"),
        ("units: hPa", "unit: hPa", "did you mean `units`?"),
        ("out: qc_new", "out: qv_new", "already comes from `qv`"),
        ("{2: 1}", "{2: 3}", "no guard 3"),
        ("mp_kessler_run", "mp_kesler_run", "did you mean `mp_kessler_run`?"),
        ("  convert:", "  konvert:", "did you mean `convert`?"),
        ("kind_phys", "kind_fys", "did you mean `kind_phys`?"),
        ("top_down", "topdown", "did you mean `top_down`?"),
        ("con_rv: 461.5", "con_rv: rho", "called once"),
        ("con_rv: 461.5", "con_rv: 461,5", "con_rv"),
        ("binding_version: 1", "binding_version: 2", "reads up to 1"),
    ],
)
def test_a_mistake_is_shown_at_its_line(tmp_path, old, new, words):
    folder, line = edited(tmp_path, old, new)
    problem = refusal(bundle, from_library("kessler"), folder)
    assert words in str(problem)
    assert place(problem) == ("binding.yaml", line)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("      dtp: dt\n", "", "given for `dtp`"), (", out: qr_new", "", "gives `qr_new`")],
)
def test_what_is_left_out_is_named(tmp_path, old, new, words):
    folder, _ = edited(tmp_path, old, new)
    assert words in refusal(bundle, from_library("kessler"), folder).message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("binding.yaml", "units: hPa", "units: hPa, kind: float32"),
        ("physics/moist_thermo.f90", "cliq = cliq_in", "cliq = cliq_inn"),
    ],
)
def test_a_compilers_error_points_to_the_users_line(tmp_path, name, old, new):
    folder, line = edited(tmp_path, old, new, name)
    problem = Own(from_library("kessler"), folder, tmp_path).problem
    assert (problem.reason, place(problem)) == ("compile_failed", (name.rpartition("/")[2], line))


LAPACK = {
    "binding.yaml": """spec: drawn
functions:
  total:
    routine: solve
    each: column
    arguments: {b: {in: q, out: running}, s: scale, info: {error: flag}}
""",
    "solve.f90": """subroutine solve(b, s, info)
  real(8) :: b(:), s, below(size(b)), on(size(b)), above(size(b))
  below = -s; on = 1; above = 0
  call dgtsv(size(b), 1, below, on, above, b, size(b), info)
end
""",
}


def test_a_library_is_linked_if_the_profile_names_it(drawn, tmp_path):
    if ctypes.util.find_library("lapack") is None:
        pytest.skip("LAPACK is not installed")
    folder = write(tmp_path / "code", LAPACK)
    own = Own(drawn, folder, tmp_path, quick(libraries=Libraries(link=("lapack",))))
    if own.problem and own.problem.reason == "library_missing":
        pytest.skip("LAPACK is installed without its files for linking")
    agree(own.run(inputs_of(drawn))[0], drawn, inputs_of(drawn))


def test_a_routine_or_a_library_that_is_not_there_is_named(drawn, tmp_path):
    own = Own(drawn, write(tmp_path / "code", LAPACK), tmp_path)
    assert own.problem.message == "nothing defines `dgtsv`"
    assert place(own.problem) == ("solve.f90", 4)
    own = Own(drawn, tmp_path / "code", tmp_path, quick(libraries=Libraries(link=("absent",))))
    assert own.problem.reason == "library_missing"
