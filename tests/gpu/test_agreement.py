"""On a device, every way of running a kernel gives what the interpreter gives on the host."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from tests.gpu.rig import ByCupy, ByNvcc, ByNvrtc, assert_agrees, odd, report, rough
from tests.kernels.drawn_specs import draw_spec
from tests.kernels.rig import (
    KERNELS,
    assert_same,
    compiled,
    inputs_of,
    interpret,
    is_exact,
    library,
)
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.reference import device
from weatherproof.schemas.targets import Block, Lowering

pytestmark = pytest.mark.gpu

BLOCKS = (
    Block(),
    Block(x=1, y=1, levels=1, march=1, replay=2),
    Block(x=7, y=3, levels=5, march=0, replay=0),
    Block(x=128, y=2, march=500),
)


@pytest.mark.parametrize("way", [ByNvcc, ByNvrtc, ByCupy])
@pytest.mark.parametrize("spec", KERNELS)
def test_the_library_agrees_at_odd_sizes(spec, way, tmp_path, cupy):
    scheme = library(spec)
    runner = way(scheme, tmp_path)
    drawn = rough(scheme)[: 1 if way is ByCupy else None]  # each run of it imports CuPy
    # In a case that starts at rest, a velocity is no larger than the rounding of the pressure.
    for inputs in [odd(scheme).inputs] * is_exact(scheme) + drawn:
        assert_agrees(runner.run(inputs), interpret(scheme, inputs), scheme)
    if way is not ByNvrtc:
        assert report(runner)["device"] == device.name(cupy) and report(runner)["seconds"] > 0


@pytest.mark.parametrize("way", [ByNvcc, ByNvrtc, ByCupy])
@pytest.mark.parametrize("spec", ["harness", "harness_cuda"])
def test_whole_runs_end_as_the_interpreters_do(spec, way, tmp_path):
    """Many steps are queued past a guard that fails, an overflow, or an adaptive run's end."""
    scheme = library(spec)
    runner, statuses = way(scheme, tmp_path), set()
    for number in range(len(scheme.cases)):
        inputs = inputs_of(scheme, number, at_most=1000, every=77)
        found = runner.run(inputs)
        assert_same(found, interpret(scheme, inputs))
        statuses.add(bool(found.status))
    assert statuses == {False, True}


@pytest.mark.parametrize("seed", range(48))
def test_drawn_programs_agree(seed, tmp_path):
    random, binding = Random(seed), []
    while not binding:  # only a finite reference is binding
        drawn = draw_spec(random, random.randint(0, 12))
        folder = tmp_path / str(random.getrandbits(32))
        scheme = compiled(folder, drawn.block, applied=drawn.applied, cases=drawn.cases)
        binding = list(finite_cases(scheme))
    print(drawn)
    lowering = Lowering(store_above=random.choice([None, 0, 6, 10**6]))
    options = {"block": random.choice(BLOCKS), "lowering": lowering}
    for runner in (ByNvcc(scheme, folder, **options), ByNvrtc(scheme, **options)):
        for inputs, expected in binding:
            assert_agrees(runner.run(inputs), expected, scheme, drawn.slack)
    if seed % 4 == 0:
        inputs, expected = binding[-1]
        assert_agrees(ByCupy(scheme, folder / "cupy").run(inputs), expected, scheme, drawn.slack)


@pytest.mark.parametrize("way", [ByNvcc, ByNvrtc])
@pytest.mark.parametrize("spec", ["shallow_water2d_flat", "shallow_water2d", "heat3d"])
def test_float32_agrees_to_the_last_bit(spec, way, tmp_path):
    scheme = narrowed(library(spec), "float32")
    inputs = odd(scheme).inputs
    assert_same(way(scheme, tmp_path).run(inputs), interpret(scheme, inputs))


@pytest.mark.parametrize("way", [ByNvcc, ByNvrtc])
def test_marches_and_graphs_change_no_bit_on_a_grid_that_fills_the_device(way, tmp_path):
    scheme = library("shallow_water2d_flat")
    inputs = odd(scheme, (1531, 1009)).inputs
    schedule = inputs.schedule.model_copy(update={"steps": 150, "every": 75})
    ours, plain = (
        way(scheme, tmp_path / str(block.replay), block=block).run(
            replace(inputs, schedule=schedule)
        )
        for block in (Block(), Block(march=0, replay=0))
    )
    assert ours.frames[-1, :2].tolist() == [150, 0]
    assert_same(ours, plain)


def finite_cases(scheme):
    for number in range(len(scheme.cases)):
        try:
            inputs = inputs_of(scheme, number, every=2)
        except SetupGuardError:
            continue
        expected = interpret(scheme, inputs)
        if all(np.isfinite(f).all() for state in expected.states for f in state.values()):
            yield inputs, expected


@pytest.mark.parametrize("spec", ["shallow_water2d", "heat3d", "advdiff1d_linear", "harness_cuda"])
def test_no_bit_of_a_state_or_a_sum_depends_on_the_block_or_the_run(spec, tmp_path):
    scheme, noise = library(spec), np.random.default_rng(0)
    inputs = odd(scheme, (523, 67, 19)).inputs
    fields = [field + 1e-3 * noise.random(field.shape) for field in inputs.arguments]
    inputs = replace(inputs, arguments=fields)
    first, *others = (
        ByNvcc(scheme, tmp_path / str(number), block=block) for number, block in enumerate(BLOCKS)
    )
    expected = first.run(inputs)
    for runner in (first, first, *others):
        found = runner.run(inputs)
        assert_same(found, expected)
        np.testing.assert_array_equal(found.frames, expected.frames)
    assert_same(ByNvrtc(scheme).run(inputs), expected)
