"""Steps that share a sweep give the interpreter's bits, and a step that cannot share says why."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from tests.kernels.drawn_specs import stepper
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
from weatherproof.conductor.judging.draws import draws
from weatherproof.kernels.fortran import backend
from weatherproof.kernels.fortran.loading import FortranKernel
from weatherproof.kernels.lowering.record import RECORD, swept_grid
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.reference import harness
from weatherproof.kernels.reference.kernel import Clock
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

# The new flow is a result, and is also read, under other rules than the state's.
FORWARD_BACKWARD = """
q0: State[Field["1", x, y]] = random(1, x, y)
v: State[Field["1", x, y.faces]] = extend(random(2, x, y.faces), y=fixed(0.25))
def step(q, t, dt, n):
    q0, v = q
    flow = extend(0.5 * (v[j + 1] + q0[j - 1/2] - q0[j + 1/2]), y=(even, fixed(t / "s")))
    return 0.5 * (q0 + flow[j - 3/2] - flow[j + 3/2]), flow
integrate(step, steps=10, dt=0.1 * "s")
"""

# A guard on faces, in both stages. A spike grows in one row until it fails.
GUARDED = """
spike: Real["1"] = 9
q0: State[Field["1", x, y]] = random(1, x, y)
def tendency(q, t):
    root = sqrt(1 + q * q)
    face = (q / root)[j - 1/2] + q[j + 1/2] / (1 + root[j - 1/2])
    require(face < 2)
    flux = sqrt(1 + face * face) + where(spike > 10, exp(q[j + 1/2])**sin(face), 0.5)
    return (0.1 * (flux[j - 1/2] - flux[j + 1/2]) + where(abs(y - spike) < 0.02, 5, 0)) / "s"
{stepper}
integrate(advance, tendency, steps=9, dt=0.2 * "s")
"""

STEPPED = """
q0: State[Field["1", x, y]] = random(1, x, y)
def step(q, t, dt, n):
    {body}
integrate(step, steps=3, dt=1 * "s")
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


@pytest.mark.parametrize(
    "step",
    [STAGGERED.format(stepper="\n".join(stepper("heun"))), FORWARD_BACKWARD],
    ids=["staggered", "forward-backward"],
)
def test_stages_between_walls_agree_up_to_the_end_time(tmp_path, step):
    cases = sizes((3, 2), (4, 19), (7, 45), (2, 97))
    block = PLANE.format(y="even") + step
    scheme, options = compiled(tmp_path, block, cases=cases), {"steps_per_sweep": 3, "band": 5}
    assert chosen(scheme, **options)["stages_a_step"] > 2
    built = Built(scheme, tmp_path, Lowering(**options), QUICK)
    for number in range(len(cases)):
        for every, threads in ((50, 1), (4, 2)):
            found = agrees(built, number, every=every, threads=threads)
            assert list(found.frames[-1, :3]) == [10, 0, 1]


@pytest.mark.parametrize("y", ["odd", pytest.param("periodic", marks=pytest.mark.exhaustive)])
def test_the_stages_of_a_guarded_step_share_a_sweep_and_leave_the_state_if_it_fails(tmp_path, y):
    cases = [sizes((3, 41), spike=at)[0] for at in (9, 0.04, 0.5, 0.99)] + sizes((2, 3))
    block = PLANE.format(y=y) + GUARDED.format(stepper="\n".join(stepper("heun")))
    scheme, options = compiled(tmp_path, block, cases=cases), {"steps_per_sweep": 2, "band": 5}
    built = Built(scheme, tmp_path, Lowering(**options, fuse_stages=False), QUICK)
    for sign in (b"call sweep_step(", b"holds this already"):
        assert sign in built.source["kernel.f90"]
    for threads in (1, 3):
        ends = [agrees(built, n, every=4, threads=threads) for n in range(len(cases))]
        assert [end.status for end in ends] == [0, 1, 1, 1, 0]


def test_validation_draws_a_grid_that_is_swept_and_small_ones_are_left_alone(tmp_path):
    """With the sweep cut out of the source, a state goes wrong just where it was used."""
    scheme, lowering = library("heat3d"), Lowering(strip=8, rows=4, band=4)
    built = Built(scheme, tmp_path, lowering, QUICK)
    drawn = list(draws(scheme, 1, lowering, swept_grid(built.source[RECORD].decode())))

    def agreeing():
        ends = (built.run(draw.prepared.inputs).states[-1]["u"] for draw in drawn)
        pairs = zip(ends, drawn, strict=True)
        return [np.array_equal(end, draw.expected[-1].fields["u"]) for end, draw in pairs]

    drawn.insert(0, replace(drawn[0], prepared=drawn[0].prepared.rescheduled(every=4)))
    assert all(agreeing())
    cut = built.source["kernel.f90"].replace(b"call sweep_grid(", b"if (.false.) call sweep_grid(")
    job = backend.build(built.source | {"kernel.f90": cut}, built.tools)
    built.result = execute(job, tmp_path / "cut")
    assert agreeing() == [True] * (len(drawn) - 1) + [False]


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_loaded_library_sweeps_and_goes_on_from_where_it_stopped(tmp_path, precision):
    block = BOX.format(y="periodic", z="even") + FORCED
    scheme = narrowed(compiled(tmp_path, block, cases=sizes((3, 17, 50), stop=9)), precision)
    tools, inputs = toolbox(Lowering(steps_per_sweep=4), QUICK, precision), inputs_of(scheme)
    execute(backend.build_library(generate(scheme, tools), tools), tmp_path)
    program, given = scheme.kernel.program, inputs.kernels[0]
    ours = FortranKernel(
        tmp_path / "kernel.so", program, inputs.cells, given.scalars, given.constants,
        threads=2, precision=precision,
    )  # fmt: skip
    ours.import_state(inputs.arguments)
    (reference,) = harness.start([program], inputs)
    clocks = [Clock(dt=inputs.schedule.dt) for _ in range(2)]
    for steps, status in ((5, 0), (1, 0), (7, 1)):
        assert ours.advance(steps, clocks[0]) == reference.advance(steps, clocks[1]) == status
        assert clocks[0] == clocks[1]
        for found, expected in zip(ours.export_state(), reference.export_state(), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_the_cost_model_takes_what_memory_bounds_and_leaves_what_arithmetic_does(tmp_path):
    heat = library("heat3d")
    assert chosen(heat)["at_most"] > 4
    assert chosen(heat, steps_per_sweep=1)["at_most"] == 1
    block = PLANE.format(y="periodic") + STEPPED.format(body="return exp(q[j + 1]) / (3 + sin(q))")
    costly = chosen(compiled(tmp_path, block))
    assert (costly["permitted"], costly["at_most"]) == (True, 1)
    assert "bound by arithmetic" in costly["why"]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("require(q > -1)\n    return q[i + 1]", "a guard on a field"),
        ("top = max(q)\n    return q / top", "`top` is a reduction"),
    ],
)
def test_a_step_that_needs_a_whole_field_says_so(tmp_path, body, why):
    block = PLANE.format(y="periodic") + STEPPED.format(body=body)
    refused = chosen(compiled(tmp_path, block), steps_per_sweep=4)
    assert (refused["permitted"], refused["at_most"]) == (False, 1)
    assert why in refused["why"]
