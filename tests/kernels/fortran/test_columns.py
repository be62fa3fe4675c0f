"""Blocks of columns, calls set apart and terms reused change no bit of the plain lowering."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from tests.kernels.fortran.rig import PLAIN, Built, toolbox
from tests.kernels.rig import assert_same, compiled, generate, inputs_of, interpret, library
from weatherproof.schemas.targets import Lowering

_QUICK = ("-O0", "-fcheck=all", "-finit-real=snan")


def plan_of(scheme, lowering=None):
    return yaml.safe_load(generate(scheme, toolbox(lowering))["lowering_plan.yaml"])["kernel"]


def operations(actions, wanted):
    """How many of these operations the actions hold, and how many of them are in loops."""
    passes = (one for action in actions for one in action.get("passes", ()))
    own = sum(one["operations"].get(name, 0) for one in passes for name in wanted)
    looped = sum(operations(action.get("actions", ()), wanted)[0] for action in actions)
    return own + looped, looped


def test_warm_rain_makes_each_call_of_its_formulas_once():
    plan = plan_of(library("warm_rain_column"))
    assert plan["columns_in_a_block"] == {"x": 64}
    assert operations(plan["actions"], ["exp", "row_exp"]) == (3, 1)
    assert operations(plan["actions"], ["pow", "row_pow"]) == (7, 2)


def test_blocks_change_neither_the_rain_nor_the_guard_that_stops_it(tmp_path):
    scheme = library("warm_rain_column")
    plain = Built(scheme, tmp_path / "plain", PLAIN, ("-O0",))
    blocked = Built(scheme, tmp_path / "blocked", Lowering(columns=5), _QUICK)
    inputs, random = inputs_of(scheme, at_most=3), np.random.default_rng(0)
    warmth, vapour, cloud, rain, fallen = inputs.arguments
    rain = np.maximum(random.uniform(-3e-3, 3e-3, rain.shape), 0) * np.linspace(0, 1, 16)
    wet = replace(inputs, arguments=[warmth, vapour, cloud, rain, fallen])
    expected = plain.run(wet)
    assert expected.status == 0
    assert expected.states[-1]["rain"].max() > 0
    for threads in (1, 2):
        assert_same(blocked.run(wet, threads), expected)

    # The first block fails a later guard than the last block, which is a single column.
    warmth, rain = warmth.copy(), rain.copy()
    warmth[..., 0], rain[..., -1] = -1, -1e-3
    broken = replace(inputs, arguments=[warmth, vapour, cloud, rain, fallen])
    found = blocked.run(broken, threads=2)
    assert scheme.kernel.program.guards[found.status - 1].endswith("min(qv, qc, qr) >= 0")
    assert_same(found, plain.run(broken))
    np.testing.assert_array_equal(found.states[-1]["qr"], rain)


@pytest.mark.parametrize(
    ("ending", "block"),
    [
        ("a", {"x": 8, "y": 1}),
        ("a + a[j + 1]", {"x": 8}),
        ("a + a[i + 1]", None),
        ("a - max(a)", None),
        ("a - first(a, x)", None),
        ("a - sum(a, axis=x)", None),
    ],
)
def test_only_independent_columns_are_cut_into_blocks(ending, block, tmp_path):
    axes = "".join(f"{axis} = axis(cells=4, length=1, boundary=periodic)\n" for axis in "xy")
    text = f"""{axes}z = axis(cells=4, length=1, boundary=even)
q0: State[Cell["1"]] = x + y + z
def step(q, t, dt, n):
    a = q - first(q, z) + sum(q, axis=z)
    return {ending}
integrate(step, steps=1, dt=1 * "s")"""
    plan = plan_of(compiled(tmp_path, text), Lowering(columns=8))
    assert plan.get("columns_in_a_block") == block


_SWEPT = """\
x = axis(cells=70, length=1, boundary=periodic)
z = axis(cells=9, length=1, boundary=even)
q0: State[Cell["1"]] = where(x > 0.95, x * z, 0)
def step(q, t, dt, n):
    above = 0
    for k in upward(z):
        above = above[k - 1] + 1 + q
        require(above > 8 * z)
    return where(q > 0.5, exp(-q), q**0.7 * above)
integrate(step, steps=2, dt=1 * "s")"""


def test_vector_maths_agrees_and_a_guard_in_a_sweep_holds_past_a_tile(tmp_path, monkeypatch):
    tools = toolbox(Lowering(columns=0, band=2), ("-O1",))
    tools = replace(tools, target=tools.target.model_copy(update={"vector_maths": True}))
    monkeypatch.setattr("tests.kernels.fortran.rig.toolbox", lambda *_: tools)
    built = Built(compiled(tmp_path, _SWEPT), tmp_path)
    assert b"call vector_pow(" in built.source["kernel.f90"]
    inputs = inputs_of(built.scheme)
    expected = interpret(built.scheme, inputs)
    assert expected.status == 0
    assert_same(built.run(inputs), expected, {"q0": 64})
