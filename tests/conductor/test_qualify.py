"""`qualify` finds what weak tests miss, and says where."""

import json

import pytest
import typer
from typer.testing import CliRunner

from weatherproof.conductor.commands import qualify as qualify_command
from weatherproof.conductor.qualifying.specs import qualify
from weatherproof.schemas.errors import WeatherproofError

DECAY = """---
spec_id: decay
spec_kind: problem
spec_version: 1.0.0
---
```python spec
rate: Real["s-1"] = 1
x = axis(cells=4, length=1, boundary=periodic)
u: State[Cell["1"]] = 1

def factor(dt):
    return 1 - dt * rate

def tendency(u, t):
    return -rate * where(2 * u > 0, u, 0)

integrate(advance, tendency, steps=3, dt=0.1 * "s")
sample(u=(-1, 1))
```
"""
DEPS = """spec_id: decay
spec_kind: problem
dependencies:
  components: [{component_id: stepper_euler}]
"""
EXACT = "near(u, factor(dt)**n, within=10 * eps)"


def decay(folder, requirement):
    (folder / "controlled_spec.md").write_text(DECAY)
    (folder / "deps.yaml").write_text(DEPS)
    tests = f"cases: {{base: {{}}}}\ntests:\n  decays: {{cases: base, require: ['{requirement}']}}"
    (folder / "tests.md").write_text(f"```yaml\n{tests}\n```\n")
    return folder


def fates(found):
    return {mutant.change: mutant.fate for mutant in found.specs[0].mutants}


def test_each_fate_follows_its_rule(tmp_path):
    weak = qualify(decay(tmp_path, "max(u) <= 1"))
    strong = qualify(decay(tmp_path, EXACT))
    assert fates(weak)["`u` never changes"] == "survived"
    assert fates(strong)["`u` never changes"] == "killed"
    assert fates(strong)["2 becomes 2.2 in `2 * u`"] == "equivalent"
    unreached = "`where(2 * u > 0, u, 0)` always takes its first arm"
    assert fates(strong)[unreached] == "survived"
    assert weak.percent_killed < strong.percent_killed < 100
    # Neither the stepper's text, nor a function that only the tests call.
    places = {(m.location.path, m.location.line) for m in strong.specs[0].mutants}
    assert places == {(str(tmp_path / "controlled_spec.md"), line) for line in (9, 15)}


def test_a_spec_that_fails_or_costs_too_much_is_refused(tmp_path):
    with pytest.raises(WeatherproofError, match="spec_fails"):
        qualify(decay(tmp_path, "max(u) >= 1"))
    with pytest.raises(WeatherproofError, match="tests_too_costly"):
        qualify(decay(tmp_path, EXACT), limit=1e-9)


def test_the_level_rises_to_the_first_test_that_expects_no_failure(tmp_path):
    (decay(tmp_path, EXACT) / "tests.md").write_text(
        "```yaml\ncases: {wild: {rate: -1e200}, base: {}}\ntests:\n"
        "  blows_up: {cases: wild, level: L0, xfail: non-finite}\n"
        f"  decays: {{cases: base, level: L3, require: ['{EXACT}']}}\n```\n"
    )
    assert "decays" in {mutant.test for mutant in qualify(tmp_path).specs[0].mutants}


def test_a_sample_is_seeded_and_has_an_interval():
    first, again, other = (qualify("stepper_rk4", sample=10, seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert fates(first) != fates(other)
    assert first.specs[0].interval == pytest.approx((0.7225, 1), abs=1e-4)


@pytest.mark.parametrize("spec", ["advection_ppm", "kessler", "shallow_water_physics"])
def test_the_library_kills_its_mutants(spec):
    assert qualify(spec).status == "pass"


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ([], 1, "controlled_spec.md:15\n"),
        (["--at-least", "10"], 0, "PASS  the tests kill"),
        (["--at-least", "100", "--json"], 2, '"status":"fail"'),
        (["--sample", "0"], 3, "at least 1"),
        (["--seeded", "a.py"], 3, "need a check file"),
    ],
)
def test_the_command(tmp_path, options, code, said):
    app = typer.Typer()
    app.command()(qualify_command.command)
    result = CliRunner().invoke(app, [str(decay(tmp_path, EXACT)), *options])
    assert result.exception.code == code
    assert said in result.output
    if "--json" in options:
        assert json.loads(result.stdout)["at_least"] == 100
