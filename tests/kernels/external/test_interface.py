"""``interface``, and plain routines in Fortran and in CUDA."""

import json
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

import weatherproof
from tests.kernels.cuda.rig import toolbox
from tests.kernels.external.rig import (
    DOCS,
    Own,
    backend,
    bundle,
    from_library,
    place,
    refusal,
    write,
)
from tests.kernels.rig import inputs_of, interpret, profile
from weatherproof.conductor.cli import app
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.kernels.external import read_sources
from weatherproof.kernels.external.cuda import for_emulator
from weatherproof.kernels.external.describing import describe
from weatherproof.schemas.binding import read_binding

SPECS = ("kessler", "vertical_diffusion", "advection_ppm", "advdiff1d_linear")


def described(spec, target="fortran_cpu", **changes):
    return describe(from_library(spec).kernel.program, profile(target, **changes))


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_skeletons_compile(tmp_path, precision):
    cuda = LIBRARY.parent / "cuda"
    commands = {
        "fortran_cpu": ["gfortran", "-std=f2018", "-Wall", "-Wno-unused-dummy-argument"],
        "cpp_gpu": ["g++", "-std=c++17", f"-I{cuda}/runtime", f"-I{cuda}/emulator", "-x", "c++"],
    }
    for target, command in commands.items():
        found = [described(spec, target, precision=precision) for spec in SPECS]
        write(tmp_path, {found[0].skeleton_name: "".join(one.skeleton for one in found)})
        argv = [*command, "-Werror", "-fsyntax-only", found[0].skeleton_name]
        subprocess.run(argv, cwd=tmp_path, check=True)


def test_a_skeleton_links_and_says_that_it_is_unwritten(tmp_path):
    scheme, found = from_library("vertical_diffusion"), described("vertical_diffusion")
    folder = write(tmp_path / "code", {found.skeleton_name: found.skeleton})
    assert read_sources(folder).stands_for(SPECS) == "vertical_diffusion"
    _, status, said = Own(scheme, folder, tmp_path).run(inputs_of(scheme))
    assert status != 0 and "diffuse reported error -1: this routine is not written yet" in said
    write(folder, {found.skeleton_name: found.skeleton.replace("diffuse", "difuse")})
    assert refusal(bundle, scheme, folder).reason == "routine_missing"


@pytest.mark.parametrize("target", ["fortran_cpu", "cpp_gpu"])
def test_a_misspelt_routine_is_not_quietly_generated(tmp_path, target):
    found = described("kessler", target)
    write(tmp_path, {found.skeleton_name: found.skeleton.replace("convert", "covnert")})
    problem = refusal(bundle, from_library("kessler"), tmp_path, profile(target))
    assert (problem.reason, problem.hint) == ("routine_missing", "did you mean `convert`?")


ELSEWHERE = """module only_rain
  {access}
contains
  subroutine {name}(q, ierr, why)
  end subroutine
end module
module between
  use only_rain
end module
"""


@pytest.mark.parametrize(
    ("head", "name", "access", "is_ours"),
    [
        ("use only_rain", "convert", "", True),
        ("use between", "convert", "private; public :: convert", True),
        ("use between, convert => mine", "mine", "", True),
        ("use between; private; public fall_speed, convert", "convert", "", True),
        ("interface; subroutine convert(q); end subroutine; end interface", "mine", "", True),
        # Each of these is a helper that has the function's name by chance.
        ("use between", "convert", "private :: convert", False),
        ("use between, helper => convert", "convert", "", False),
        ("use between; private; public :: fall_speed", "convert", "", False),
        ("use between, only: helper => convert", "convert", "", False),
    ],
)
def test_a_routine_is_found_however_its_module_comes_by_it(tmp_path, head, name, access, is_ours):
    files = {
        "a.f90": f"module kessler_routines\n{head}\ncontains\nsubroutine fall_speed\nend\nend",
        "b.f90": ELSEWHERE.format(name=name, access=access),
    }
    scheme = from_library("kessler")
    own = backend(scheme, write(tmp_path, files), profile("fortran_cpu"))
    assert sorted(own.supplied(scheme.kernel.program)) == ["convert"] * is_ours + ["fall_speed"]


@pytest.mark.parametrize(
    ("result", "ending"),
    [("int", ") noexcept {"), ("auto", ") -> int {"), ("int", " __attribute__((unused))) {")],
)
def test_a_cuda_routine_is_found_however_its_head_is_written(tmp_path, result, ending):
    found, scheme = described("kessler", "cpp_gpu"), from_library("kessler")
    before, after = found.skeleton.split("int convert(")
    text = f"{before}{result} convert({after.replace(') {', ending, 1)}"
    own = backend(scheme, write(tmp_path, {found.skeleton_name: text}), profile("cpp_gpu"))
    assert sorted(own.supplied(scheme.kernel.program)) == ["convert", "fall_speed"]


def test_a_skeleton_says_what_every_argument_is():
    found = described("laplacian_central")
    assert "! u: [" in found.skeleton and "z cells with 1 before" in " ".join(
        found.skeleton.replace("!", "").split()
    )
    assert "<double, 3> result,\n" in described("laplacian_central", "cpp_gpu").skeleton


def test_a_function_that_is_passed_is_said_to_be_built_in():
    found = described("sedimentation")
    assert "`speed` is a function" in found.summary and "`speed` is a function" in found.skeleton
    problem = refusal(weatherproof.interface, "sedimentation", within="warm_rain_column")
    assert "leave `sediment` out of your source" in problem.hint


def test_the_command_writes_either_file_and_overwrites_neither(tmp_path):
    def invoke(*words):
        return CliRunner().invoke(app, ["interface", "kessler", "--out", str(tmp_path), *words])

    said = json.loads(invoke("--json", "--function", "convert").stdout)
    (routine,) = said["routines"]
    assert routine["guards"] == ["kessler: min(qv, qc, qr) >= 0"]
    assert {"name": "dt", "intent": "in", "unit": "s", "logical": False, "shape": []} in routine[
        "arguments"
    ]
    assert "wrote" in invoke("--binding").stdout
    assert set(read_binding(tmp_path / "binding.yaml").value.functions) == {"convert", "fall_speed"}
    assert invoke().exception.code == 3
    assert (tmp_path / "kessler_routines.f90").read_text() == said["skeleton"]


@pytest.mark.parametrize(
    ("spec", "options", "reason"),
    [
        ("kessler", {"target": "numpy_cpu"}, "source_language"),
        ("kessler", {"functions": ["konvert"]}, "not_replaceable"),
        ("rusanov_ssprk2", {}, "not_replaceable"),
        ("kessler", {"within": "advdiff1d_linear"}, "not_replaceable"),
    ],
)
def test_what_has_no_interface_is_refused(spec, options, reason):
    assert refusal(weatherproof.interface, spec, **options).reason == reason


def test_the_cuda_example_agrees_with_the_reference_in_the_emulator(tmp_path):
    scheme = from_library("kessler")
    own = Own(scheme, DOCS / "own_kessler_cuda", tmp_path, toolbox())
    cases = [case.name for case in scheme.cases]
    inputs = inputs_of(scheme, cases.index("mixed"))
    found, _, _ = own.run(inputs)
    for name, field in interpret(scheme, inputs).states[-1].items():
        np.testing.assert_allclose(found[name], field, rtol=0, atol=1e-13 * np.abs(field).max())
    _, status, said = own.run(inputs_of(scheme, cases.index("negative")))
    assert status == 1 and "negative water at 50 points" in said


def test_nvcc_builds_the_cuda_example(tmp_path):
    tools = toolbox("cpp_gpu", architectures=("sm_80",))
    own = Own(from_library("kessler"), DOCS / "own_kessler_cuda", tmp_path, tools)
    assert own.result.ending == "finished", own.problem


def test_only_launches_are_respelt_and_no_line_moves():
    text = '// a<<<1, 1>>>()\nns::k<2>\n <<<(n + 1) >> 1,\n 8>>>(a); puts("b<<<1, 1>>>()");\n'
    found = for_emulator(text)
    assert found.count("\n") == 4 and found.count("<<<") == 2
    assert "{ ns::k<2>\n (each...); }, (n + 1) >> 1,\n 8)(a);" in found


def test_the_emulator_refuses_shared_memory_at_its_line(tmp_path):
    found = described("kessler", "cpp_gpu")
    files = {found.skeleton_name: found.skeleton, "tile.cuh": "// __shared__\n__shared__ int a;\n"}
    problem = refusal(Own, from_library("kessler"), write(tmp_path, files), tmp_path, toolbox())
    assert (problem.reason, place(problem)) == ("not_emulated", ("tile.cuh", 2))
