"""Where an option takes effect, it gives the plain lowering's bits, whatever the others are.

Few specs drawn at random can share a sweep or go in blocks, so these are drawn until one does.
For a longer hunt, set ``WEATHERPROOF_EXAMPLES`` and ``WEATHERPROOF_SEED``.
"""

import os
from dataclasses import replace
from itertools import count, islice
from random import Random

import numpy as np
import pytest
import yaml

from tests.kernels import drawn_bodies, drawn_specs
from tests.kernels.fortran.rig import PLAIN, Built, toolbox
from tests.kernels.fortran.test_random_programs import draw_lowering
from tests.kernels.rig import assert_same, compiled, generate, inputs_of, interpret, is_exact
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.errors import WeatherproofError

_QUICK = ("-O0", "-fcheck=all", "-finit-real=snan")
_CALLS = (
    "exp(-abs({a})) - 0.5 * {b}",
    "max({a}, 0)**0.7 - abs({b})**1.5",
    "where({a} > 0, log(1 + {a}), sin({b})) * exp(min({c}, 0))",
    "where({a} < 0.1 or (1 + abs({b}))**{c} > 1, {c}, (2 + cos({a}))**-p)",
)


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


class _Whole(drawn_bodies.Body):
    """Every field varies along every axis."""

    def spread(self, place):
        return "".join("c" if a in self.axes and at == "-" else at for a, at in enumerate(place))

    def place(self):
        return self.spread(super().place())

    def likely_place(self):
        return self.spread(super().likely_place())


# For each aim: the bodies to draw, whether they call the maths library, and what the source holds.
_AIMS = {
    "sweeps": (_Whole, False, ["call take_sweeps(", "call show("]),
    "sweeps with shared arrays": (_Whole, False, ["call take_sweeps(", "share an array"]),
    "sweeps with row calls": (_Whole, True, ["call take_sweeps(", "call row_"]),
    "sweeps of one guarded step": (_Whole, False, ["call sweep_step(", "!$omp atomic"]),
    "blocks with row calls": (_Columns, True, ["call step_columns(", "call row_"]),
}


def _aimed(aim, folder):
    for seed in count(int(os.environ.get("WEATHERPROOF_SEED", "0"))):
        random = Random(f"{aim} {seed}")
        drawn = drawn_specs.draw_spec(random, random.randint(0, 5))
        if drawn.slack or len(drawn.cases[0]) < 1 + ("sweeps" in aim):
            continue  # tiles change how a sum rounds
        try:
            scheme = compiled(
                folder / str(seed), drawn.block, applied=drawn.applied, cases=drawn.cases
            )
        except WeatherproofError as error:
            if error.problem.reason != "place_mismatch":  # as in the test against the interpreter
                raise
            continue
        precision = "float32" if random.random() < 0.25 else "float64"
        forced = {"steps_per_sweep": random.randint(2, 4), "columns": random.randint(1, 5)}
        lowering = draw_lowering(random).model_copy(update=forced)
        source = generate(narrowed(scheme, precision), toolbox(lowering, precision=precision))
        if not all(sign.encode() in source["kernel.f90"] for sign in _AIMS[aim][2]):
            continue
        if "sweeps" in aim:
            # The plan names a grid that one thread sweeps. These leave room for more pieces.
            several = yaml.safe_load(source["lowering_plan.yaml"])["kernel"]["several_steps"]
            inner, *others = drawn.cases[0]
            sides = list(zip(others, several["used_on_a_grid_of"][1:], strict=True))
            if np.prod([side for _, side in sides]) > 2000:
                continue
            cases = [
                {inner: random.randint(1, 9)}
                | {name: random.randint(side, 2 * side) for name, side in sides}
                for _ in range(2)
            ]
            scheme = compiled(folder / str(seed) / "large", drawn.block, cases=cases)
        yield random, narrowed(scheme, precision), lowering, folder / str(seed)


@pytest.mark.parametrize(
    "aim", [pytest.param(aim, marks=[pytest.mark.exhaustive] * ("guarded" in aim)) for aim in _AIMS]
)
def test_drawn_specs_agree_with_the_plain_lowering(aim, tmp_path, monkeypatch):
    body, calls, _ = _AIMS[aim]
    monkeypatch.setattr(drawn_bodies, "_EXACT", (*_CALLS * 2 * calls, *drawn_bodies._EXACT))
    for module in (drawn_bodies, drawn_specs):
        monkeypatch.setattr(module, "Body", body)
    examples, compared = int(os.environ.get("WEATHERPROOF_EXAMPLES", "1")), 0
    for random, scheme, lowering, folder in islice(_aimed(aim, tmp_path), examples):
        built = Built(scheme, folder, lowering, _QUICK)
        plain = None if is_exact(scheme) else Built(scheme, folder / "plain", PLAIN, ("-O0",))
        for number in range(len(scheme.cases)):
            try:
                inputs = inputs_of(scheme, number, every=random.choice([3, 4]))
            except SetupGuardError:
                continue
            if scheme.kernel.program.stepping:
                inputs = replace(inputs, schedule=inputs.schedule.model_copy(update={"steps": 5}))
            expected = plain.run(inputs) if plain else interpret(scheme, inputs)
            found = built.run(inputs, threads=1 + number)
            assert_same(found, expected)
            np.testing.assert_array_equal(found.frames, expected.frames)
            compared += 1
    assert compared
