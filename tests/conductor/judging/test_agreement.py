"""The reference check: what it draws, and what it will and will not excuse."""

import copy
import math

import numpy as np
import pytest

from tests.kernels import rig
from tests.kernels.small_specs import problem
from weatherproof.conductor.judging.agreement import TOLERANCE, compare
from weatherproof.conductor.judging.draws import Draw, draws, interpret
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.conductor.planning.closure import resolve
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.reference import pointwise
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.targets import Lowering

EPS = np.finfo(float).eps


def compiled(spec):
    catalog = Catalog([])
    found = catalog.find(spec)
    return compile_spec(found, resolve(catalog, [found])).scheme


def component(folder, body, declarations):
    head = "---\nspec_id: c\nspec_kind: component\nspec_version: 1.0.0\n---\n"
    (folder / "controlled_spec.md").write_text(f"{head}```spec\ndef f(u):\n    {body}\n```\n")
    (folder / "deps.yaml").write_text("spec_id: c\nspec_kind: component\n")
    (folder / "tests.md").write_text(
        "```spec\nnx: Int = 400\nx = axis(cells=nx, length=nx, boundary=periodic)\n"
        f"{declarations}\nv = apply(f, u)\n```\n"
        "```yaml\ncases: {a: {}}\ntests: {t: {cases: a, require: [linf(v) < 9]}}\n```\n"
    )
    return compiled(folder)


def as_written(scheme):
    prepared = prepare(scheme, scheme.cases[0], capture=1)
    return Draw(prepared, interpret(scheme.kernel.program, prepared.inputs))


def answer(draw, step, name, change):
    snapshots = copy.deepcopy(draw.expected)
    change(snapshots[step].fields[name])
    return compare(draw, Observation(snapshots=snapshots))


def test_draws_are_odd_uneven_of_both_signs_and_every_choice_and_cross_tiles():
    scheme = compiled("shallow_water2d")
    drawn = list(draws(scheme, 1, Lowering()))
    sizes = [draw.prepared.inputs.cells[:2] for draw in drawn]
    assert all(nx % 2 and ny % 2 and nx != ny for nx, ny in sizes)
    assert (
        max(nx for nx, _ in sizes) > Lowering().strip
        and max(ny for _, ny in sizes) > Lowering().band
    )
    assert {draw.prepared.start.given["initial"].item() for draw in drawn} == {0, 1}
    assert all(len(draw.expected) == 5 for draw in drawn)
    for seed in range(5):
        speeds = [
            d.prepared.start.given["a"].item()
            for d in draws(compiled("advdiff1d_linear"), seed, Lowering())
        ]
        assert min(speeds) < 0 < max(speeds)


def test_a_last_digit_that_only_numpy_has_fails_no_kernel(tmp_path, monkeypatch):
    scheme = component(tmp_path, "return 1 - exp(-u)", 'u: Cell["1"] = 1e-8 * x')
    in_c = np.vectorize(math.exp)
    monkeypatch.setitem(pointwise._PLAIN, "exp", in_c)
    compiled_code = as_written(scheme)
    monkeypatch.setitem(pointwise._PLAIN, "exp", lambda a: np.nextafter(in_c(a), 0))
    draw = as_written(scheme)
    ours, theirs = (one.expected[1].fields["v"] for one in (draw, compiled_code))
    assert np.abs(ours - theirs).min() > TOLERANCE * EPS * ours.max()
    assert compare(draw, Observation(snapshots=compiled_code.expected)).observation == 0
    assert answer(draw, 1, "v", lambda v: None).observation == 0
    assert answer(draw, 1, "v", lambda v: np.multiply(v, 1 + 1e-9, out=v)).status == "fail"


def test_a_seed_fixes_the_draws():
    scheme = compiled("heat3d")
    first, same, other = (
        next(draws(scheme, seed, Lowering())).expected[0].fields["u"] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, same) and not np.array_equal(first, other)


@pytest.mark.parametrize(("ulps", "status"), [(0.9, "pass"), (1.1, "fail"), (np.nan, "fail")])
@pytest.mark.parametrize("step", [1, 4])
def test_both_sides_of_the_tolerance(step, ulps, status):
    draw = next(draws(compiled("heat3d"), 1, Lowering()))

    def nudge(u):
        u[2, 1, 0] += ulps * step * TOLERANCE * EPS * np.abs(u).max()

    finding = answer(draw, step, "u", nudge)
    assert finding.status == status
    assert status == "pass" or f"after step {step}, u at i = 1, j = 2, k = 3" in finding.message


@pytest.mark.parametrize(
    ("on_threshold", "wrong", "status"),
    [(4, slice(4), "pass"), (5, slice(5), "fail"), (4, slice(9, 10), "fail")],
)
def test_only_a_few_points_that_sit_on_a_threshold_are_excused(
    tmp_path, on_threshold, wrong, status
):
    field = f'u: Cell["1"] = where(x < {on_threshold}, 0.7, 0.5)'
    draw = as_written(component(tmp_path, "return where(u > 0.7, 5, 2)", field))
    finding = answer(draw, 1, "v", lambda v: v[..., wrong].fill(5))
    assert finding.status == status, finding.message
    assert status == "fail" or finding.details["excused"] == 4


def test_a_sum_whose_terms_cancel_is_judged_at_the_size_of_its_terms(tmp_path):
    draw = as_written(component(tmp_path, "return sum(u)", 'u: Cell["1"] = sin(2 * pi * x / nx)'))
    assert answer(draw, 1, "v", lambda v: v.fill(1e-13)).status == "pass"
    assert answer(draw, 1, "v", lambda v: v.fill(1e-9)).status == "fail"


def test_so_is_a_problems_sum_but_not_a_field_that_it_feeds(tmp_path):
    state = ['net: State[Real["1"]] = 0']
    text = problem(
        ["wave = sin(2 * pi * x) + 0 * q0"],
        "1e-3 + 0 * q0 + sum(wave), sum(wave)",
        state,
        "q0, net",
    )
    draw = as_written(rig.compiled(tmp_path, text))
    assert answer(draw, 1, "net", lambda v: v.fill(1e-13)).status == "pass"
    assert answer(draw, 1, "net", lambda v: v.fill(1e-9)).status == "fail"
    assert answer(draw, 1, "q0", lambda v: v.fill(1e-3 + 1e-13)).status == "fail"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return sqrt(u)", "reference_not_finite"),
        ("require(u > 0)\n    return 2 * u", "sample_invalid"),
    ],
)
def test_a_reference_that_gives_nothing_is_an_error(tmp_path, body, reason):
    scheme = component(tmp_path, body, 'u: Cell["1"] = 1\nsample(u=(-2, -1))')
    with pytest.raises(WeatherproofError) as refusal:
        list(draws(scheme, 1, Lowering()))
    assert refusal.value.problem.reason == reason and "sample(" in refusal.value.problem.hint


def test_a_choice_that_cannot_be_drawn_is_owned_up_to(tmp_path):
    declared = 'way: Choice["up", "down"] = "up"\nrequire(way == "up")\nu: Cell["1"] = 1'
    drawn = list(draws(component(tmp_path, "return 2 * u", declared), 1, Lowering()))
    assert drawn[-1].status == "warn" and "`way` is `down`" in drawn[-1].message
