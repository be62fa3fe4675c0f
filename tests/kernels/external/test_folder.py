"""A folder of Fortran as people keep it: what is read, what is compiled, and in what order."""

import random

import pytest

from tests.kernels.external.rig import backend, from_library, place, refusal, write
from tests.kernels.rig import profile
from weatherproof.kernels.external import folder, read_sources
from weatherproof.kernels.external.ordering import Code
from weatherproof.kernels.external.preprocessing import Conditions
from weatherproof.schemas.targets import Libraries


def module(name, *uses):
    return f"module {name}\n" + "".join(f"  use {used}\n" for used in uses) + "end module\n"


def order(root, files, **libraries):
    target = profile("fortran_cpu", libraries=Libraries(**libraries))
    code = Code(read_sources(write(root, files)), target)
    return [unit.name for unit in code.order([code.module("top")])]


@pytest.mark.parametrize("seed", range(5))
def test_each_module_comes_after_those_that_it_uses(tmp_path, seed):
    draw = random.Random(seed)
    names = [f"m{number}" for number in draw.sample(range(100), 12)]
    uses = {name: draw.sample(names[:at], min(at, 3)) for at, name in enumerate(names)}
    files = {f"{name}.f90": module(name, *used) for name, used in uses.items()}
    found = order(tmp_path, files | {"top.f90": module("top", *names)})
    for name, used in uses.items():
        assert all(found.index(f"{one}.f90") < found.index(f"{name}.f90") for one in used)


def test_a_use_is_found_however_it_is_written_and_only_where_it_is_one(tmp_path):
    top = """MODULE Top ! use nothing_1
      USE, NON_INTRINSIC :: a; use :: b, only: x
      us&
        ! between
        &e c
      use, intrinsic :: nothing_2
      character(*), parameter :: s = 'it''s; use nothing_3 &
        &; use nothing_4'
      include 'more.com'
    END"""
    files = {f"{name}.f90": module(name) for name in ("a", "b", "c", "d", "unused")}
    found = order(tmp_path, files | {"top.f90": top, "inc/more.com": "use d\n"})
    assert found == ["a.f90", "b.f90", "c.f90", "d.f90", "top.f90"]


def test_the_targets_defines_decide_what_is_needed(tmp_path):
    top = (
        '#include "config.h"\nmodule top\n#if defined(MPI) && LEVEL > 1\nuse parallel\n'
        "#else\nuse serial\n#endif\n#ifdef __INTEL_COMPILER\nuse not_here\n#endif\nend\n"
    )
    files = {"top.F90": top, "top.f90": "litter", "h/config.h": "#define LEVEL 2\n"}
    files |= {"parallel.f90": module("parallel"), "serial.f90": module("serial")}
    assert order(tmp_path, files) == ["serial.f90", "top.F90"]
    assert order(tmp_path, files, defines=("MPI",)) == ["parallel.f90", "top.F90"]


@pytest.mark.parametrize(
    ("condition", "truth"),
    [
        ("A", True), ("B", False), ("!defined B", True), ("(A == 1) && (N >= 3)", True),
        ("B || _OPENMP", None), ("B && _OPENMP", False), ("N + 1 > 2", None), ("!(A || B)", False),
    ],
)  # fmt: skip
def test_a_condition_is_true_false_or_left_to_the_compiler(condition, truth):
    conditions = Conditions(["A", "N=3"])
    conditions.follow(f"#if {condition}")
    assert conditions.seen is truth


def test_litter_and_the_way_that_a_file_is_saved_change_nothing(tmp_path):
    clean = {"top.f90": module("top", "a"), "a.f90": module("a")}
    untidy = {
        "top.f90": module("top", "a").replace("\n", "\r").encode("utf-16"),
        "a.f90": b"! \xb0C\r\n" + module("a").replace("\n", "\r\n").encode(),
        "._a.f90": b"\0\5\26\7",
        "a.mod": b"\x1f\x8b\0",
        "a.f90~": module("a", "gone"),
        "build/CMakeCache.txt": "",
        "build/a.f90": module("a", "gone"),
        "driver.f90": "program driver\nuse netcdf\nend\n",
    }
    assert order(tmp_path / "untidy", untidy) == order(tmp_path / "clean", clean)
    assert read_sources(tmp_path / "untidy").files["a.f90"] == untidy["a.f90"]


def test_a_missing_module_is_placed_unless_a_library_may_have_it(tmp_path):
    files = {"top.f90": module("top", "kinds", "constnats"), "c.f90": module("constants")}
    files["k.f90"] = module("kinds")
    problem = refusal(order, tmp_path, files)
    assert (problem.reason, place(problem)) == ("module_missing", ("top.f90", 3))
    assert problem.hint == "did you mean `constants`?"
    assert order(tmp_path, files, include_folders=("/usr/include",)) == ["k.f90", "top.f90"]


def test_a_cycle_names_each_of_its_steps(tmp_path):
    files = {"top.f90": module("top", "a"), "a.f90": module("a", "b"), "b.f90": module("b", "a")}
    problem = refusal(order, tmp_path, files)
    assert problem.reason == "module_cycle"
    steps = {note.removeprefix(f"{tmp_path}/") for note in problem.notes}
    assert steps == {"a.f90:2 uses `b`", "b.f90:2 uses `a`"}


def test_two_modules_of_one_name_are_refused_until_one_is_excluded(tmp_path):
    files = {"top.f90": module("top", "a"), "a.f90": module("a"), "old/a.f90": "\n" + module("a")}
    assert refusal(order, tmp_path, files).reason == "source_ambiguous"
    files["binding.yaml"] = "spec: any\nexclude: [old/]\n"
    assert order(tmp_path, files) == ["a.f90", "top.f90"]


def test_what_is_past_a_limit_or_is_no_source_is_refused(tmp_path, monkeypatch):
    assert refusal(read_sources, tmp_path).reason == "source_invalid"
    assert refusal(read_sources, tmp_path / "absent").reason == "source_invalid"
    files = {"top.f90": "module top\ninclude 'a.h'\nend\n", "a.h": "include 'a.h'\n"}
    assert refusal(order, tmp_path, files).reason == "source_too_large"
    monkeypatch.setattr(folder, "MAX_FILES", 1)
    assert refusal(read_sources, tmp_path).reason == "source_too_large"
    write(tmp_path, {"bindings.yml": "spec: any\n"})
    assert refusal(read_sources, tmp_path).hint == "call it `binding.yaml`"


@pytest.mark.parametrize(
    ("edited", "counts"),
    [("near.inc", True), ("sub/far.h", True), ("k.mod", True), ("libm.a", True), ("b.h", False)],
)
def test_an_edit_in_a_folder_that_the_profile_names_counts(tmp_path, edited, counts):
    theirs = {"near.inc": '#include "sub/a.h"', "sub/a.h": '#include "far.h"\n#include "a.h"'}
    shared = write(tmp_path / "shared", theirs | {edited: theirs.get(edited, "")})
    code = write(tmp_path / "code", {"top.f90": "module top\nuse K\ninclude 'near.inc'\nend"})
    folders = (str(shared),)
    libraries = Libraries(include_folders=folders, library_folders=folders, link=("m",))
    made = (from_library("kessler"), code, profile("fortran_cpu", libraries=libraries))
    before = backend(*made).identity
    write(shared, {edited: theirs.get(edited, "") + "\n! changed"})
    assert (backend(*made).identity != before) == counts
