"""What a plan computes, and how often."""

from collections import Counter

import pytest

from tests.kernels.drawn_specs import stepper
from tests.kernels.rig import compiled, library
from weatherproof.kernels.lowering import lower
from weatherproof.kernels.lowering.plan import Buffer, Fill, Nest, Operation, parts, walk
from weatherproof.schemas.targets import Lowering


def plan_of(scheme, **options):
    return lower(scheme.kernel.program, Lowering(**options))


def nests(plan):
    return [action for action in walk(plan.actions) if isinstance(action, Nest)]


def work(plan):
    """Operations for each cell, leaving out those done once for a tile."""
    statements = [s for nest in nests(plan) for one in nest.passes for s in one.statements]
    found = (part for statement in statements for part in parts(statement.value))
    return Counter(part.operator for part in found if isinstance(part, Operation))


def test_both_stages_of_shallow_water_share_one_nest_and_take_one_root_each():
    plan = plan_of(library("shallow_water2d_flat"))
    assert len(nests(plan)) == 1 and plan.halo == (2, 2, 0)
    assert work(plan)["sqrt"] == 2


def test_what_is_kept_follows_from_what_it_saves():
    scheme = library("shallow_water2d_flat")
    faces = [work(plan_of(scheme, store_above=above))["max"] for above in (6, 40)]
    assert faces[0] == 2 * 2 + 1 < faces[1]  # and one to join the guards of the two stages


def test_stages_can_be_given_a_nest_each():
    scheme = library("shallow_water2d_flat")
    plan = plan_of(scheme, fuse_stages=False)
    assert len(nests(plan)) == 2 and work(plan)["sqrt"] == 2
    plain = plan_of(scheme, fuse_stages=False, store_above=10**6, fuse_below=0)
    assert [len(nest.passes) for nest in nests(plain)] == [1, 1] and work(plain)["sqrt"] == 5 + 5
    assert plain.halo == (1, 1, 0)


def test_without_rolling_a_buffer_holds_a_whole_smaller_tile():
    rolled, whole = (
        nests(plan_of(library("shallow_water2d_flat"), roll=roll))[0] for roll in (True, False)
    )
    assert (rolled.rolling, whole.rolling) == (1, None) and not whole.fused
    assert whole.tile[0] * whole.tile[1] < rolled.tile[0] * rolled.tile[1] / 16


def test_a_forcing_that_is_not_chosen_costs_nothing_and_guards_need_no_nest():
    plan = plan_of(library("shallow_water2d_channel"))
    assert [nest.over for nest in nests(plan)] == ["cc-"] * 4
    for nest in nests(plan):
        (forcing,) = (one for one in nest.passes if one.switch)
        assert [s.value for s in forcing.given(holds=False).statements] == [0.0] * 3


def test_with_nothing_worth_storing_there_are_no_buffers():
    plan = plan_of(library("shallow_water2d_flat"), store_above=10**6)
    (nest,) = nests(plan)
    assert not any(isinstance(statement.target, Buffer) for statement in nest.statements())
    assert work(plan)["sqrt"] == 13 + 5


@pytest.mark.parametrize("boundary", ["periodic", "even", "fixed(1)"])
def test_runge_kutta_computes_each_tendency_once(boundary, tmp_path):
    lines = [
        f"x = axis(cells=8, length=1, boundary={boundary})",
        f"y = axis(cells=8, length=1, boundary={boundary})",
        'q0: State[Cell["1"]] = 0',
        *stepper("classical"),
        'tendency = lambda q, t: tanh(q[i + 1] + q[j - 1] - 2 * q) / "s"',
        'integrate(advance, tendency, steps=1, dt=1 * "s")',
    ]
    plan = plan_of(compiled(tmp_path, "\n".join(lines)))
    assert work(plan)["tanh"] == 4
    assert len(nests(plan)) == (1 if boundary == "periodic" else 4)


def test_a_pointwise_step_has_no_halo_and_fills_none(tmp_path):
    lines = [
        "x = axis(cells=8, length=1, boundary=even)",
        'q0: State[Cell["1"]] = 1',
        'integrate(lambda q, t, dt, n: q / 2, steps=1, dt=1 * "s")',
    ]
    plan = plan_of(compiled(tmp_path, "\n".join(lines)))
    assert plan.halo == (0, 0, 0)
    assert not any(isinstance(action, Fill) for action in plan.actions)


@pytest.mark.parametrize("store_above", [0, 6])
def test_no_point_of_a_fused_loop_reads_what_its_neighbour_writes(store_above):
    scheme = library("shallow_water2d")
    (nest,) = nests(plan_of(scheme, store_above=store_above, fuse_below=10**6))
    assert nest.fused
    for fused in nest.fused:
        newest = {statement.target: statement.at for statement in fused.loop.statements}
        reads = [read for read in fused.loop.reads() if read.source in newest]
        assert all(read.offset[1] < newest[read.source][1] for read in reads)
        assert not any(read.offset[0] for read in reads if read.source in fused.in_place)
    assert not nests(plan_of(scheme, fuse_below=0))[0].fused
