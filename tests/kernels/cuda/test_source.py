"""Whatever a legal spec holds, its CUDA compiles and computes the same."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from tests.kernels.cuda.rig import EMULATED, STRICT, Built, compile_by_nvrtc, toolbox
from tests.kernels.rig import (
    assert_same,
    attempt,
    compiled,
    execute,
    generate,
    inputs_of,
    interpret,
)
from tests.kernels.small_specs import problem, with_guard_text
from weatherproof.kernels.cuda import backend
from weatherproof.kernels.cuda.driver import device_code
from weatherproof.kernels.cuda.text import Names
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.targets import Block, Lowering

AWKWARD = """
    u U θ Θ theta Δt é _ _x x_ a__b 变量 double int new this template auto errno unix NULL EOF M_PI
    CFL CFL_v g s f grid scalar seat count layer clock Index Grid Kernel Fields FOLD plus shares
    threadIdx blockIdx values cells scalars left swap take launch sweep start open close undo
    begin_step end_step update_scalars compute_q0_next q0_next q0_parts fabs isfinite weatherproof
    drawn_kernel monitors main cudaSuccess y0 j1 gamma index rows lane owned within first_row i_read
""".split()  # noqa: SIM905


def agree(scheme, folder, block=None, **options):
    flags = (*STRICT[EMULATED], "-O0")
    built, inputs = (
        Built(scheme, folder, flags=flags, block=block, lowering=Lowering(**options)),
        inputs_of(scheme),
    )
    compile_by_nvrtc(built.source)
    assert_same(found := built.run(inputs), interpret(scheme, inputs))
    return found


def test_awkward_names_of_parameters(tmp_path):
    declarations = [f'{name}: Real["1"] = {n}' for n, name in enumerate(AWKWARD)]
    lines = ["w = sqrt(abs(floor(q0)))", *(f"w = w / 2 + {name}" for name in AWKWARD)]
    agree(compiled(tmp_path, problem(lines, "w[i + 1] + w", declarations)), tmp_path)


def test_awkward_names_of_state(tmp_path):
    declarations = [f'{name}: State[Cell["1"]] = random({n})' for n, name in enumerate(AWKWARD)]
    result = ", ".join([f"abs({' + '.join(AWKWARD)})", *(f"{name}[i - 1]" for name in AWKWARD)])
    text = problem([], result, declarations, ", ".join(["q0", *AWKWARD]))
    agree(compiled(tmp_path, text), tmp_path)


@pytest.mark.parametrize(
    "value",
    [
        "{0} / 2 + {0}[i + 1] / 3",
        pytest.param("q0 / 2 + max({0}) / 3", marks=pytest.mark.exhaustive),
    ],
)
def test_awkward_names_of_locals_buffers_and_totals(value, tmp_path):
    pairs = zip(AWKWARD, ["q0", *AWKWARD], strict=False)
    lines = [f"{name} = {value.format(before)}" for name, before in pairs]
    agree(compiled(tmp_path, problem(lines, AWKWARD[-1])), tmp_path, store_above=0)


def test_a_march_carries_and_shuffles_truths_and_awkward_names(tmp_path):
    names = AWKWARD[-8:]
    pairs = zip(names, ["q0", *names], strict=False)
    lines = [f"{name} = sqrt(abs({before}[i - 1, j + 1] + {before}))" for name, before in pairs]
    lines += ["high = extend(q0) > 0.5"]
    result = f"where(high[i + 1, j - 1] and not high, {names[-1]}, q0)"
    scheme = compiled(tmp_path, problem(lines, result))
    agree(scheme, tmp_path, Block(march=2), store_above=10**6)
    code = (tmp_path / "build/kernel.cuh").read_text()
    assert code.count("from_lane<") > len(names) and re.search(r"bool \w+ = from_lane", code)


def test_no_name_is_a_macro_of_either_compiler(tmp_path):
    scheme = compiled(tmp_path, problem([], "q0[i + 1]"))
    for name, content in generate(scheme, toolbox()).items():
        (tmp_path / name).write_bytes(content)
    nvcc = toolbox("cpp_gpu").site.cuda.command
    command = [nvcc, "-E", "-Xcompiler=-dM", "kernel.cu"]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    macros = set(re.findall(r"^#define (\w+)(?: |$)", listed.stdout, re.MULTILINE))
    assert len(macros) > 1000
    assert not macros & {Names().of(macro, macro) for macro in macros}


@pytest.mark.parametrize("name", ["monitors", "weatherproof"])
def test_awkward_spec_ids(name, tmp_path):
    agree(compiled(tmp_path, problem([], "q0[i + 1]"), name=name), tmp_path)


@pytest.mark.parametrize("text", ["q0 < 2\n}\r#include 'x'", "*/ \\", "??/", "θ \u202e\x00" * 99])
def test_the_text_of_a_guard_stays_in_its_comment(text, tmp_path):
    scheme, tools = compiled(tmp_path, problem(["require(q0 < 2)"], "q0[i + 1]")), toolbox()
    renamed = with_guard_text(scheme.kernel.program, text)
    lines = backend.generate(renamed, None, tools.target)["kernel.cuh"].decode("ascii").splitlines()
    plain = generate(scheme, tools)["kernel.cuh"].decode().splitlines()
    assert [it for it in lines if it[:3] != "// "] == [it for it in plain if it[:3] != "// "]
    assert not any(line.endswith(("\\", "??/")) for line in lines)


def test_extreme_constants_and_an_arm_that_is_never_chosen(tmp_path):
    lines = [
        'def ratio(a: Field["1"], b: Field["1"]):',
        "    return where(b > 0, a / b + sqrt(b - 1), 5e-324 * q0 + 1e-310)",
        "zero = extend(0 * q0)",
    ]
    result = "ratio(1, zero) + where(q0 > 2, 1.7976931348623157e308, -0.0) - -(-q0)"
    agree(compiled(tmp_path, problem(lines, result)), tmp_path)


def test_a_failed_step_leaves_even_the_wall_faces_alone(tmp_path):
    faces = ['v: State[YFace["1"]] = 1 + random(2, x, y.faces)']
    text = problem(["require(v > 9)"], "q0, v[i + 1]", faces, "q0, v")
    found = agree(compiled(tmp_path, text), tmp_path)
    assert found.status == 1 and found.states[-1]["v"].min() >= 1


def test_a_loop_that_does_not_converge_fails_its_guard(tmp_path):
    lines = ["w = q0", "for _ in range(3):", "    w = w / 2", "    if w < 0.1:", "        break"]
    assert agree(compiled(tmp_path, problem(lines, "w")), tmp_path).status == 1


def test_nvcc_does_not_take_the_levels_that_a_sweep_writes_for_read_only(tmp_path):
    """It then loads them past the writes, which the emulator cannot show."""
    lines = ['w = t / "s"', "for level in downward(y):", "    w = w[level + 1] / 3 + q0"]
    tools = toolbox("cpp_gpu")
    source, nvcc = generate(compiled(tmp_path, problem(lines, "w")), tools), tools.site.cuda
    job = Job(
        job_id="",
        kind="build",
        commands=((nvcc.command, "-std=c++17", "-w", "-ptx", "unit.cu"),),
        files={"unit.cu": device_code(source).encode()},
        outputs=("unit.ptx",),
        environment=nvcc.environment,
    )
    entries = execute(job, tmp_path / "build").outputs["unit.ptx"].decode().split(".entry ")
    (sweep,) = (entry for entry in entries if re.match(r"\w*compute_wE", entry))
    assert "st.global" in sweep and "ld.global.nc" not in sweep


def test_an_architecture_that_nvcc_does_not_know_has_a_remedy(tmp_path):
    tools = toolbox("cpp_gpu", architectures=("sm_12",))
    source = generate(compiled(tmp_path, problem([], "q0")), tools)
    problem_found = backend.explain(
        attempt(backend.build(source, tools), tmp_path / "build"), tools
    )
    assert problem_found.reason == "gpu_architecture" and "`architectures`" in problem_found.hint


def test_traffic_does_not_depend_on_how_many_steps_are_queued_in_vain(tmp_path):
    lines = ["require(n < 3)", "w = q0", "for _ in range(9):", "    w = w / 2"]
    scheme = compiled(tmp_path, problem([*lines, "    if w < 0.1:", "        break"], "q0 + 0 * w"))
    built, moved = Built(scheme, tmp_path, flags=("-O0",)), set()
    for every in (1, 64):
        inputs = inputs_of(scheme, every=every)
        built.run(replace(inputs, schedule=inputs.schedule.model_copy(update={"steps": 64})))
        moved.add(json.loads((tmp_path / "run/run.json").read_text())["bytes_moved"])
    assert len(moved) == 1 and min(moved) > 0


@pytest.mark.parametrize(
    ("flags", "fused"), [((), None), (("--fmad=true",), True), (("-fmad", "false", "-G"), False)]
)
def test_a_profile_chooses_contraction(flags, fused):
    assert backend.contraction(flags) is fused
    assert ("--fmad=false" in backend.describe_tools(toolbox("cpp_gpu", flags=flags))) == (
        not flags
    )
