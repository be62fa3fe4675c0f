"""The harness and the monitors use a kernel's own arrays, and that changes no state or reading."""

import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml

from tests.kernels.fortran.rig import toolbox
from tests.kernels.rig import (
    Runner,
    assert_same,
    compiled,
    execute,
    generate,
    inputs_of,
    interpret,
    library,
)
from weatherproof.cluster.runtime import lacks_space
from weatherproof.conductor.judging.draws import draws
from weatherproof.kernels.fortran import backend
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.targets import Lowering

# A child starts with its parent's peak to its name, so the parent must be small.
_PEAK_KIB = "import os; print(os.wait4(os.posix_spawn('runner', ['runner'], {}), 0)[2].ru_maxrss)"

_BOX = """
nx: Int = 23
stop: Real["s"] = 100
x = axis(cells=nx, length=1 * "m", boundary=periodic)
y = axis(cells=37, length=1 * "m", boundary=periodic)
z = axis(cells=19, length=1 * "m", boundary=periodic)
source = sin(40 * (x + y * z / "m") / "m")
q0: State[Cell["1"]] = 2 + sin((7 * x + 3 * y - 5 * z) / "m")
q1: State[Cell["1"]] = cos((x + 9 * y + z) / "m")
count: State[Real["1"]] = 5

def step(q, t, dt, n):
    a, b, c = q
    require(t < stop)
    return (a[i - 1] + a[j + 1] + b[k + 1]) / 3 + source, b + a / 8, c + 1

integrate(step, steps=6, dt=1 * "s")
bounded(q0 * t / "s" < 1e9)
conserved(total=integral(q0 + q1), tolerance=1e9)
"""
_ODD_TILES = Lowering(strip=11, rows=5, band=3)


class Quick(Runner):
    """Without the gates and the optimiser, which other tests pay for."""

    def __init__(self, scheme, folder, lowering=None, edit=("", "")):
        self.scheme, self.folder = scheme, folder
        self.tools = toolbox(lowering, ("-O0", "-fcheck=bounds,pointer"), scheme.precision)
        source = generate(scheme, self.tools)
        harness = source["harness.f90"].decode()
        assert edit[0] in harness
        source = {**source, "harness.f90": harness.replace(*edit).encode()}
        self.result = execute(backend.build(source, self.tools), folder / "build")


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    cases = [{}, {"stop": 3}, {"stop": 2}, {"nx": 101}, {"nx": 3000}]
    return compiled(tmp_path_factory.mktemp("box"), _BOX, cases=cases)


@pytest.fixture(scope="module")
def fused(box, tmp_path_factory):
    return Quick(box, tmp_path_factory.mktemp("fused"), _ODD_TILES)


def _plan(scheme):
    return yaml.safe_load(generate(scheme, toolbox())["lowering_plan.yaml"])


def assert_as_interpreted(run, scheme, inputs):
    expected = interpret(scheme, inputs)
    assert_same(run, expected)
    np.testing.assert_allclose(run.frames, expected.frames, rtol=1e-12)


def test_readings_depend_on_no_option_and_no_thread(box, fused, tmp_path):
    apart = Quick(box, tmp_path, Lowering(fuse_monitors=False))
    inputs = inputs_of(box, every=2)
    expected = apart.run(inputs)
    assert_as_interpreted(expected, box, inputs)
    for threads in (1, 3):
        np.testing.assert_array_equal(fused.run(inputs, threads).frames, expected.frames)


@pytest.mark.parametrize(("case", "step"), [(1, 3), (2, 2)])
def test_after_a_failed_step_the_readings_are_of_the_state_before_it(box, fused, case, step):
    inputs = inputs_of(box, case, every=2)
    run = fused.run(inputs, 2)
    assert list(run.frames[-1, :2]) == [step, 1]
    assert_as_interpreted(run, box, inputs)


@pytest.mark.parametrize("steps", [1, 3])
def test_the_sweep_leaves_no_block_to_be_taken_at_the_frame(box, fused, steps, tmp_path):
    at_first = ("call complete(", "if (done == 0) call complete(")
    inputs = inputs_of(box, every=3)
    lowering = _ODD_TILES.model_copy(update={"steps_per_sweep": steps})
    run = Quick(box, tmp_path, lowering, at_first).run(inputs, 2)
    assert ("take_sweeps" in (tmp_path / "build/kernel.f90").read_text()) == (steps > 1)
    np.testing.assert_array_equal(run.frames, fused.run(inputs).frames)


def test_a_large_state_and_its_constants_go_in_place(box, fused, tmp_path):
    inputs = inputs_of(box, 3, at_most=2)
    assert inputs.kernels[0].constants[0].size > 65536
    assert_as_interpreted(fused.run(inputs), box, inputs)
    narrow = narrowed(box, "float32")
    inputs = inputs_of(narrow, 3, at_most=2)
    assert_as_interpreted(Quick(narrow, tmp_path).run(inputs), narrow, inputs)


def test_validation_takes_the_state_in_both_ways(tmp_path):
    """With the way in place cut out of the harness, just the grid with long rows goes wrong."""
    scheme = library("advdiff1d_linear")
    cut = Quick(scheme, tmp_path, edit=("call move(input=input, to=state(i))", "continue"))
    agreeing = [
        np.array_equal(cut.run(one.prepared.inputs).states[-1]["u"], one.expected[-1].fields["u"])
        for one in draws(scheme, 1, Lowering())
    ]
    assert agreeing == [True] * (len(agreeing) - 1) + [False]


@pytest.mark.parametrize(
    ("watched", "in_place"), [("q1[j + 1] - q1", ["q0"]), ("q0[i + 3] - q1", [])]
)
def test_a_monitor_that_needs_a_halo_gets_a_copy(watched, in_place, tmp_path):
    scheme = compiled(tmp_path, f"{_BOX}bounded({watched} < 1e9)")
    assert _plan(scheme)["monitors"]["read_in_place"] == in_place
    inputs = inputs_of(scheme, every=3)
    assert_as_interpreted(Quick(scheme, tmp_path).run(inputs), scheme, inputs)


@pytest.mark.parametrize(
    "spec",
    [
        "dam_break1d",
        pytest.param("density_current2d", marks=pytest.mark.exhaustive),
        pytest.param("warm_rain_column", marks=pytest.mark.exhaustive),
    ],
)
def test_readings_with_an_adaptive_step_with_faces_and_with_columns(spec, tmp_path):
    scheme = library(spec)
    inputs = inputs_of(scheme, at_most=2)
    found = Quick(scheme, tmp_path).run(inputs)
    np.testing.assert_allclose(found.frames, interpret(scheme, inputs).frames, rtol=1e-9)


def test_a_large_run_holds_little_but_the_kernels_arrays(box, fused):
    inputs = inputs_of(box, 4, at_most=1)
    job, folder = fused.prepared(inputs)
    execute(job.model_copy(update={"commands": ()}), folder)
    said = subprocess.run(
        [sys.executable, "-ISc", _PEAK_KIB], cwd=folder, capture_output=True, check=True
    )
    field = inputs.arguments[0].size * 8
    assert (folder / "states.bin").stat().st_size == 2 * (24 + 2 * field + 8)
    # Two states of two fields, and a constant. On so thin a grid, halos add a sixth to each.
    assert 5 < int(said.stdout) * 1024 / field < 6.7


@pytest.mark.parametrize(
    ("spec", "arrays"),
    [("shallow_water2d_flat", 2 * 3), ("shallow_water2d", 2 * 3 + 1), ("dam_break1d", 3 * 2)],
)
def test_ssprk2_needs_at_most_three_copies_of_the_state(spec, arrays):
    plan = _plan(library(spec))
    assert len(plan["kernel"]["arrays"]) <= arrays
    assert plan["monitors"]["arrays"] == []
    assert plan["options"]["fuse_monitors"]


def test_the_stages_of_a_step_between_walls_share_arrays_and_a_sweep():
    plan = _plan(library("shallow_water2d_channel"))["kernel"]
    # Two coordinates; then, for three fields: the old state and the new, a stage, and three rates.
    assert len(plan["arrays"]) <= 2 + 3 * 6
    assert ["stage_h", "h_next"] in plan["share_an_array"]
    assert (plan["several_steps"]["at_most"], plan["several_steps"]["stages_a_step"]) == (1, 4)
    assert "fails" not in str(plan["actions"])  # a guard's flags have no ring


def test_the_kernel_is_the_same_whatever_is_watched(box):
    kernel, target = box.kernel.program, toolbox().target
    watched, alone = (backend.generate(kernel, m, target) for m in (box.monitors.program, None))
    assert watched["kernel.f90"] == alone["kernel.f90"]


@pytest.mark.parametrize("name", ["frames.csv", "states.bin"])
def test_a_write_that_gfortran_loses_ends_the_run_with_its_cause(box, fused, name):
    job, folder = fused.prepared(inputs_of(box, 3, at_most=1))
    execute(job, folder)
    room = 10 if name == "frames.csv" else (folder / name).stat().st_size - 1

    def leave_little_room():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    quietly = {"capture_output": True, "text": True, "preexec_fn": leave_little_room}
    done = subprocess.run(["./runner"], cwd=folder, check=False, **quietly)
    assert done.returncode == 3 and name in done.stderr and lacks_space(done.stderr)
