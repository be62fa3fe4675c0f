"""Blocks of columns, calls set apart and terms reused change no bit of the plain lowering."""

import os
from dataclasses import replace
from itertools import count, islice
from random import Random

import numpy as np
import pytest
import yaml

from tests.kernels import drawn_bodies, drawn_specs
from tests.kernels.fortran.rig import Built, toolbox
from tests.kernels.rig import assert_same, compiled, generate, inputs_of, interpret, library
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.targets import Lowering

PLAIN = Lowering(columns=0, calls_apart=False, store_above=10**6)
_QUICK = ("-O0", "-fcheck=all", "-finit-real=snan")
_CALLS = (
    "exp(-abs({a})) - 0.5 * {b}",
    "max({a}, 0)**0.7 - abs({b})**1.5",
    "where({a} > 0, log(1 + {a}), sin({b})) * exp(min({c}, 0))",
    "where({a} < 0.1 or (1 + abs({b}))**{c} > 1, {c}, (2 + cos({a}))**-p)",
)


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


class _Columns(drawn_bodies.Body):
    """Every field varies along the first axis, and nothing looks along it."""

    def __init__(self, *args):
        super().__init__(*args)
        self.across, self.axes = self.axes[:1], self.axes[1:]

    def spread(self, place):
        return "".join("c" if axis in self.across else at for axis, at in enumerate(place))

    def place(self):
        return self.spread(super().place())

    def likely_place(self):
        return self.spread(super().likely_place())

    def reduction(self, depth):
        self.loop(depth) if depth == 0 else self.plain(depth)


def _drawn_in_blocks(folder):
    for seed in count(int(os.environ.get("WEATHERPROOF_SEED", "0"))):
        random = Random(seed)
        drawn = drawn_specs.draw_spec(random, random.randint(1, 5))
        try:
            scheme = compiled(
                folder / str(seed), drawn.block, applied=drawn.applied, cases=drawn.cases
            )
        except WeatherproofError as error:
            if error.problem.reason != "place_mismatch":  # as in the test against the interpreter
                raise
            continue
        lowering = Lowering(columns=random.randint(1, 5), strip=random.choice([3, 2048]))
        if "columns_in_a_block" in plan_of(scheme, lowering):
            yield folder / str(seed), scheme, lowering


def test_column_programs_drawn_at_random_agree_with_the_plain_lowering(tmp_path, monkeypatch):
    monkeypatch.setattr(drawn_bodies, "_EXACT", (*_CALLS, *_CALLS, *drawn_bodies._EXACT))
    for module in (drawn_bodies, drawn_specs):
        monkeypatch.setattr(module, "Body", _Columns)
    examples, compared = int(os.environ.get("WEATHERPROOF_EXAMPLES", "2")), 0
    for folder, scheme, lowering in islice(_drawn_in_blocks(tmp_path), examples):
        plain = Built(scheme, folder / "plain", PLAIN, ("-O0",))
        blocked = Built(scheme, folder / "blocked", lowering, _QUICK)
        for number in range(len(scheme.cases)):
            try:
                inputs = inputs_of(scheme, number)
            except SetupGuardError:
                continue
            assert_same(blocked.run(inputs, threads=2), plain.run(inputs))
            compared += 1
    assert compared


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
