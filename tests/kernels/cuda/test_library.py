"""Every bundled kernel builds cleanly for devices, and is right under emulation."""

import json
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from tests.kernels.cuda.rig import EMULATED, STRICT, Built, compile_by_nvrtc, toolbox
from tests.kernels.fortran.rig import Built as Fortran
from tests.kernels.rig import (
    KERNELS,
    assert_same,
    generate,
    inputs_of,
    interpret,
    is_exact,
    library,
)
from weatherproof.kernels.cases import SetupGuardError, prepare
from weatherproof.kernels.cuda import backend
from weatherproof.kernels.reference.interpreter import scalar
from weatherproof.schemas.targets import Block

ODD = (67, 13, 11)
"""More than a block along each axis, and a multiple of none."""
EACH_KIND = ("shallow_water2d", "heat3d", "warm_rain_column", "vertical_diffusion", "flux_rusanov")
QUICK = (*STRICT[EMULATED], "-O0")


def odd_inputs(scheme):
    sizes = {axis.cells: size for axis, size in zip(scheme.axes, ODD, strict=False)}
    odd = {v.name: scalar(sizes[v.node]) for v in scheme.variables if v.node in sizes}
    for case in scheme.cases:
        try:
            inputs = prepare(scheme, case, dict(odd), every=2, capture=1).inputs
        except SetupGuardError:
            continue
        steps = min(inputs.schedule.steps, 3)
        yield replace(inputs, schedule=inputs.schedule.model_copy(update={"steps": steps}))


@cache
def source_of(spec):
    return generate(library(spec), toolbox("cpp_gpu"))


def is_circular(spec):
    """CUDA's own sin, cos and tan keep 40 bytes of stack for huge arguments, which is no spill."""
    return bool(re.search(rb"\b(sin|cos|tan)\(", b"".join(source_of(spec).values())))


def adding(specs, source):
    """To one unit, since nvcc takes seconds to start on each."""
    for spec in specs:
        its = source_of(spec)
        for part in (part for part in ("kernel", "monitors") if f"{part}.cu" in its):
            code = its[f"{part}.cu"].replace(f'#include "{part}.cuh"'.encode(), its[f"{part}.cuh"])
            source["main.cu"] += re.sub(rb"\b(?=monitors \{|Monitors_)", f"{spec}_".encode(), code)
    return source


@pytest.mark.parametrize("circular", [False, True])
def test_nvcc_builds_them_all_for_sm_80_with_no_warning_or_spill(circular, tmp_path):
    first, *others = (spec for spec in KERNELS if is_circular(spec) == circular)
    flags = ("-Werror=all-warnings", "-Xptxas=-Werror") if circular else STRICT["cpp_gpu"]
    options = {"edit": partial(adding, others), "flags": flags, "architectures": ("sm_80",)}
    (command,) = Built(library(first), tmp_path, "cpp_gpu", **options).result.commands
    assert command.stderr == ""


def test_with_no_device_in_sight_nvcc_builds_for_two_architectures(tmp_path):
    built = Built(library("heat3d"), tmp_path, "cpp_gpu", flags=STRICT["cpp_gpu"])
    (command,) = built.result.commands
    assert "sm_80" in str(command.argv) and "sm_90" in str(command.argv)


def test_a_spill_is_noticed(tmp_path):
    cramped = {"block": Block(x=1024, y=1, march=0), "architectures": ("sm_80",)}

    def two_blocks_at_once(source):
        return source | {"kernel.cuh": source["kernel.cuh"].replace(b"__(1024, 1)", b"__(1024, 2)")}

    built = Built(
        library("shallow_water2d_flat"), tmp_path, "cpp_gpu", edit=two_blocks_at_once, **cramped
    )
    assert backend.build_notes(built.source, built.result, built.tools)["spilling"] > 0


@pytest.mark.parametrize(
    "spec",
    [s if s in EACH_KIND else pytest.param(s, marks=pytest.mark.exhaustive) for s in KERNELS],
)
def test_nvrtc_compiles_it_for_sm_90_with_no_warning_or_spill(spec):
    for part in ("kernel", "monitors")[: 1 + bool(library(spec).monitors)]:
        compile_by_nvrtc(source_of(spec), part, "--ptxas-options=-warn-spills")


@pytest.mark.parametrize("spec", KERNELS)
def test_emulation_agrees_to_the_last_bit_at_odd_sizes(spec, tmp_path):
    scheme = library(spec)
    cuda = Built(scheme, tmp_path / "c", flags=QUICK)
    # Fortran is held to the interpreter's bits elsewhere, but only it shares the maths library.
    if is_exact(scheme):
        expected = partial(interpret, scheme)
    else:
        expected = Fortran(scheme, tmp_path / "f", flags=("-O0",)).run
    cases = list(odd_inputs(scheme))
    assert cases and all(count % 2 for inputs in cases for count in inputs.cells)
    for inputs in cases:
        ours, theirs = cuda.run(inputs), expected(inputs)
        assert_same(ours, theirs)  # to the last bit; only the monitors' sums round otherwise
        np.testing.assert_allclose(ours.frames, theirs.frames, rtol=1e-12, atol=1e-12)


def test_a_device_and_the_emulator_get_the_same_source():
    spec = "shallow_water2d_flat"
    assert source_of(spec) == generate(library(spec), toolbox(EMULATED))


def test_the_block_changes_no_bit_of_a_state_or_a_sum(tmp_path):
    scheme = library("heat3d")
    inputs = next(odd_inputs(scheme))
    inputs = replace(inputs, arguments=[np.random.default_rng(0).random(ODD[::-1])])
    one, other = (
        Built(scheme, tmp_path / str(block.x), block=block, flags=QUICK).run(inputs)
        for block in (Block(), Block(x=5, y=3, levels=2, march=4))
    )
    assert_same(one, other)
    np.testing.assert_array_equal(one.frames, other.frames)


def test_queued_steps_stop_where_the_interpreter_does_and_count_as_no_traffic(tmp_path):
    scheme = library("harness_cuda")
    built = Built(scheme, tmp_path, flags=QUICK)
    bytes_a_point = set()
    for number in range(len(scheme.cases)):
        inputs = inputs_of(scheme, number, at_most=1000, every=150)
        assert_same(found := built.run(inputs), interpret(scheme, inputs))
        moved = json.loads((tmp_path / "run/run.json").read_text())["bytes_moved"]
        bytes_a_point.add(moved / found.frames[-1, 0] / inputs.arguments[0].size)
    assert bytes_a_point == {16}  # `mark` is read once and written once


def test_a_runge_kutta_stage_stays_in_registers_or_else_is_all_that_is_stored():
    def stored(**block):
        source = generate(library("shallow_water2d_flat"), toolbox(block=Block(**block)))
        return list(json.loads(source["kernel_launches.json"])["fields"])

    state = ["h", "hu", "hv", "h_next", "hu_next", "hv_next"]
    assert stored() == state
    assert stored(march=0) == [*state, "stage_h", "stage_hu", "stage_hv"]
    code = source_of("shallow_water2d_flat")["kernel.cuh"]
    assert code.count(b"sqrt(") == 2  # one for each stage
