"""Steps that share a sweep give the interpreter's bits, and a step that cannot share says why."""

import os
from dataclasses import replace
from itertools import count
from random import Random

import numpy as np
import pytest
import yaml

from tests.kernels.drawn_specs import draw_spec, stepper
from tests.kernels.fortran.rig import Built, toolbox
from tests.kernels.rig import (
    assert_same,
    compiled,
    execute,
    generate,
    inputs_of,
    interpret,
    library,
)
from weatherproof.kernels.fortran import backend
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.targets import Lowering

QUICK = ("-O0", "-fcheck=bounds")

BOX = """
nx: Int = 4
ny: Int = 4
nz: Int = 4
x = axis(cells=nx, length=1, boundary=periodic)
y = axis(cells=ny, length=1, boundary={y})
z = axis(cells=nz, length=1, boundary={z})
"""
PLANE = """
nx: Int = 4
ny: Int = 4
x = axis(cells=nx, length=1, boundary=even)
y = axis(cells=ny, length=1, boundary={y})
"""

# It reads corners and a constant field, is forced by the clock, and counts in a scalar.
FORCED = """
stop: Real["1"] = 99
weight: Field["1", x, y, z] = random(1, x, y, z)
q0: State[Field["1", x, y, z]] = random(2, x, y, z)
tally: State[Real["1"]] = 0
def step(q, t, dt, n):
    q0, tally = q
    require(tally < stop)
    near = q0[i + 1, j - 1, k + 1] + q0[j + 1, k - 2] * weight[i + 1] + q0[i - 1]
    return 0.3 * near + 0.01 * (t / "s" + n + tally) * y, tally + 1
integrate(step, steps=11, dt=0.25 * "s")
bounded(q0 < 50)
"""

# Two stages on a staggered grid, with faces that the walls set; the end time cuts a step short.
STAGGERED = """
q0: State[Field["1", x, y]] = random(1, x, y)
v: State[Field["1", x, y.faces]] = extend(random(2, x, y.faces), y=(odd, fixed(0.25)))
def tendency(q, t):
    q0, v = q
    root = sqrt(1 + q0 * q0)
    dq = v[j - 1/2] - v[j + 1/2] + root[i + 1] - root[i - 1]
    return dq / "s", (root[j - 1/2] - root[j + 1/2] + t / "s" - v[j + 1]) / "s"
def pace(q):
    return 0.11 * "s"
{stepper}
integrate(advance, tendency, until=1 * "s", dt=pace)
"""


def chosen(scheme, **options):
    source = generate(scheme, toolbox(Lowering(**options)))
    return yaml.safe_load(source["lowering_plan.yaml"])["kernel"]["several_steps"]


def sizes(*grids, **others):
    return [dict(zip(("nx", "ny", "nz"), grid, strict=False)) | others for grid in grids]


def agrees(built, number, *, every, threads):
    inputs = inputs_of(built.scheme, number, at_most=99, every=every)
    found, expected = built.run(inputs, threads), interpret(built.scheme, inputs)
    assert_same(found, expected)
    np.testing.assert_array_equal(found.frames, expected.frames)
    return found


@pytest.mark.parametrize(
    ("y", "z"), [("periodic", "(fixed(0.5), zero_gradient)"), ("(odd, even)", "periodic")]
)
def test_a_box_of_any_size_agrees_for_any_count_of_steps_and_threads(tmp_path, y, z):
    cases = sizes((3, 1, 2), (1, 2, 4), (5, 7, 13), (9, 19, 26), (2, 8, 41))
    cases += sizes((3, 17, 25), stop=6)
    scheme = compiled(tmp_path, BOX.format(y=y, z=z) + FORCED, cases=cases)
    built = Built(scheme, tmp_path, Lowering(steps_per_sweep=4, cache_kib=1, rows=3), QUICK)
    for number in range(len(cases)):
        for every, threads in ((11, 1), (7, 2), (4, 3)):
            found = agrees(built, number, every=every, threads=threads)
    assert (found.frames[-1, 0], found.status) == (6, 1)


def test_stages_between_walls_agree_up_to_the_end_time(tmp_path):
    cases = sizes((3, 2), (4, 19), (7, 45), (2, 97))
    block = PLANE.format(y="even") + STAGGERED.format(stepper="\n".join(stepper("heun")))
    scheme, options = compiled(tmp_path, block, cases=cases), {"steps_per_sweep": 3, "band": 5}
    assert chosen(scheme, **options)["stages_a_step"] > 2
    built = Built(scheme, tmp_path, Lowering(**options), QUICK)
    for number in range(len(cases)):
        for every, threads in ((50, 1), (4, 2)):
            found = agrees(built, number, every=every, threads=threads)
            assert list(found.frames[-1, :3]) == [10, 0, 1]


def test_by_default_only_a_grid_too_big_for_the_cache_is_swept(tmp_path):
    """With the sweep cut out of the source, a state goes wrong just where it was used."""
    cases = sizes((8, 8, 8), (8, 40, 60))
    block = BOX.format(y="periodic", z="periodic") + FORCED
    built = Built(compiled(tmp_path, block, cases=cases), tmp_path, Lowering(cache_kib=64), QUICK)
    whole = [agrees(built, number, every=11, threads=1) for number in (0, 1)]
    cut = built.source["kernel.f90"].replace(b"call sweep_grid(", b"if (.false.) call sweep_grid(")
    job = backend.build(built.source | {"kernel.f90": cut}, built.tools)
    built.result = execute(job, tmp_path / "cut")
    runs = [built.run(inputs_of(built.scheme, n, at_most=99, every=11)) for n in (0, 1)]
    same = [
        np.array_equal(a.states[-1]["q0"], b.states[-1]["q0"])
        for a, b in zip(whole, runs, strict=True)
    ]
    assert same == [True, False]


def test_the_cost_model_takes_what_memory_bounds_and_leaves_what_arithmetic_does():
    heat = library("heat3d")
    assert chosen(heat)["at_most"] > 4
    assert chosen(heat, steps_per_sweep=1)["at_most"] == 1
    water = chosen(library("shallow_water2d_flat"))
    assert water["at_most"] == 1


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("require(q > -1)\n    return q[i + 1]", "a guard on a field"),
        ("top = max(q)\n    return q / top", "`top` is a reduction"),
    ],
)
def test_a_step_that_needs_a_whole_field_says_so(tmp_path, body, why):
    block = PLANE.format(y="periodic") + 'q0: State[Field["1", x, y]] = random(1, x, y)\n'
    block += f'def step(q, t, dt, n):\n    {body}\nintegrate(step, steps=3, dt=1 * "s")'
    refused = chosen(compiled(tmp_path, block), steps_per_sweep=4)
    assert (refused["permitted"], refused["at_most"]) == (False, 1)
    assert why in refused["why"]


def permitted(folder):
    """Drawn problems whose steps can share a sweep, on grids with room for several pieces."""
    for seed in count():
        random = Random(seed)
        drawn = draw_spec(random, random.randint(0, 6))
        if drawn.applied or drawn.slack or len(drawn.cases[0]) < 2:
            continue
        inner, *others = drawn.cases[0]
        cases = [
            {inner: random.randint(1, 5), **{name: random.randint(6, 60) for name in others}}
            for _ in range(2)
        ]
        try:
            scheme = compiled(folder / str(seed), drawn.block, cases=cases)
        except WeatherproofError as error:
            if error.problem.reason != "place_mismatch":  # see the test of random programs
                raise
            continue
        if chosen(scheme)["permitted"]:
            yield seed, random, scheme


def test_drawn_problems_agree(tmp_path):
    examples = int(os.environ.get("WEATHERPROOF_EXAMPLES", "3"))
    for _, (seed, random, scheme) in zip(range(examples), permitted(tmp_path), strict=False):
        options = Lowering(
            steps_per_sweep=random.randint(2, 5),
            cache_kib=random.choice([1, 16, 4096]),
            band=random.randint(1, 9),
            store_above=random.choice([0, 6]),
        )
        built = Built(scheme, tmp_path / str(seed), options, QUICK)
        for number in range(2):
            inputs = inputs_of(scheme, number, every=5)
            inputs = replace(inputs, schedule=inputs.schedule.model_copy(update={"steps": 7}))
            assert_same(built.run(inputs, random.randint(1, 3)), interpret(scheme, inputs))
