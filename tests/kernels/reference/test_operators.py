"""Boundary rules, derivatives, reductions and NaN, each against what it should be."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.language.rig import problem, setup
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.pointwise import apply
from weatherproof.schemas.graph import ARITY, LIBRARY_CALLS, TRANSCENDENTALS

EPS = np.finfo(float).eps

RULES = ("even", "odd", "fixed(2.5)", "zero_gradient")
WALL = {"odd": 0.0, "fixed(2.5)": 2.5}


def _continued(values: Array, at: int, rules: tuple[str, str], *, faces: bool) -> float:
    """The value at any index, by reflecting until it lies inside."""
    last = len(values) - 1
    if 0 <= at <= last:
        pinned = faces and at in (0, last) and rules[at > 0] in WALL
        return WALL[rules[at > 0]] if pinned else float(values[at])
    rule = rules[at > 0]
    if rule == "zero_gradient":
        return float(values[last if at > 0 else 0])
    mirror = 2 * last + (not faces) - at if at > 0 else -at - (not faces)
    image = _continued(values, mirror, rules, faces=faces)
    return 2 * WALL[rule] - image if rule in WALL else image


@pytest.mark.parametrize("cells", [1, 5])
@pytest.mark.parametrize("at", ["x", "x.faces"])
@pytest.mark.parametrize("rules", list(product(RULES, repeat=2)), ids="-".join)
def test_a_stencil_reads_each_rule_past_each_wall(
    tmp_path: Path, rules: tuple[str, str], at: str, cells: int
) -> None:
    code = f"""
    x = axis(cells={cells}, length=1, boundary=({", ".join(rules)}))
    drawn = random(1, {at})
    u: State[Field["1", {at}]] = drawn
    integrate(lambda u, t, dt, n: u[i - 3] + 10 * u[i + 2], steps=1, dt=1 * "s")
    """
    run, faces = problem(tmp_path, code), at != "x"
    before = np.atleast_1d(run["drawn"])

    def read(values: Array, offset: int) -> Array:
        points = range(offset, offset + len(values))
        return np.array([_continued(values, p, rules, faces=faces) for p in points])

    run.advance()
    expected = read(read(before, -3) + 10 * read(before, 2), 0)
    np.testing.assert_allclose(run.kernel.export_state()[0].ravel(), expected, rtol=1e-14)


def test_corners_follow_the_rules_of_both_axes(tmp_path: Path) -> None:
    code = """
    x = axis(cells=4, length=1, boundary=odd)
    y = axis(cells=3, length=1, boundary=even)
    z = axis(cells=2, length=1, boundary=periodic)
    u = random(1)
    corner = extend(u)[i + 1/2, j - 3/2, k + 1]
    """
    run = setup(tmp_path, code)
    padded = np.pad(np.roll(run["u"], -1, axis=0), ((0, 0), (2, 0), (0, 1)), mode="symmetric")
    padded[..., -1] *= -1
    np.testing.assert_array_equal(run["corner"], padded[:, :4, :])


def test_every_stage_is_given_the_boundaries_of_the_state(tmp_path: Path) -> None:
    code = """
    x = axis(cells=8, length=pi, boundary=even)
    u: State[Cell["1"]] = extend(sin(x), x=odd)
    integrate(advance, lambda u, t: (u[i - 1] - 2 * u + u[i + 1]) / "s", steps=1, dt=0.3 * "s")
    """
    run = problem(tmp_path, code, "stepper_ssprk2")
    run.advance()
    w = 0.3 * 4 * np.sin(np.pi / 16) ** 2
    np.testing.assert_allclose(run["u"], (1 - w + w**2 / 2) * np.sin(run["x"]), rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_c_library_differs_from_numpy_only_by_rounding_even_at_the_edges(dtype):
    edges = np.array([0, -0.0, 0.3, 1, -1, -2.5, 88.7, 709.7, 710, -800, 1e30, np.inf, -np.inf])
    values = np.append(edges, np.nan).astype(dtype)
    for name in LIBRARY_CALLS:
        args = [values[None, None, :], values[None, :, None]][: ARITY[name]]
        with np.errstate(all="ignore"):
            ours, usual = apply(name, args, c_library=True), apply(name, args)
        assert ours.dtype == dtype
        np.testing.assert_allclose(ours, usual, rtol=8 * np.finfo(dtype).eps, err_msg=name)


FORMULAS: dict[str, Callable[[Array], Array]] = {
    **{
        f"{name}(s * s)": lambda s, name=name: getattr(np, name)(s * s)  # type: ignore[misc]
        for name in (*TRANSCENDENTALS, "sqrt")
    },
    "3 - s + -s * s": lambda s: 3 - s - s * s,
    "s / (1 + s * s) + 2 / s": lambda s: s / (1 + s * s) + 2 / s,
    "s**3 + s**-2 + s**1.7 + s**20": lambda s: s**3 + s**-2 + s**1.7 + s**20,
    "s**s + 2**s": lambda s: s**s + 2**s,
    "abs(s - 0.5)": lambda s: np.abs(s - 0.5),
    "atan2(s, 1 - 2 * s)": lambda s: np.arctan2(s, 1 - 2 * s),
    "min(s, 1 - s) + 3 * max(s * s, 0.3)": lambda s: (
        np.minimum(s, 1 - s) + 3 * np.maximum(s * s, 0.3)
    ),
    "where(s > 0.5, sqrt(s - 0.5), s)": lambda s: np.where(s > 0.5, np.abs(s - 0.5) ** 0.5, s),
    "s * floor(3 * s) + s % 0.3": lambda s: s * np.floor(3 * s) + s % 0.3,
    "derivative(lambda r: sin(r * s), s)": lambda s: s * np.cos(s * s),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_derivatives_match_finite_differences(tmp_path: Path, formula: str) -> None:
    code = f"""
    x = axis(cells=8, length=0.8, start=0.1, boundary=even)
    def f(s):
        return {formula}
    value, slope = f(x), derivative(f, x)
    """
    run, function = setup(tmp_path, code), FORMULAS[formula]
    x = run["x"]
    np.testing.assert_allclose(run["value"], function(x), rtol=1e-13)
    differenced = (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(run["slope"], differenced, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("n", [1.5, 0.25, -0.5])
def test_the_slope_of_a_power_keeps_its_unit_and_its_limit_at_zero(
    tmp_path: Path, n: float
) -> None:
    code = f"""
    x = axis(cells=2, length=4 * "m", boundary=even)
    slope = derivative(lambda s: s**{n}, x.faces) * (1 * "m")**{1 - n}
    capped: Field["1", x.faces] = max(-9, min(9, slope))
    """
    with np.errstate(divide="ignore"):
        expected = n * np.array([0.0, 2.0, 4.0]) ** (n - 1)
    np.testing.assert_allclose(setup(tmp_path, code)["capped"], expected.clip(-9, 9), rtol=1e-14)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("min(bad, 0)", [np.nan, 0]),
        ("max(5, bad)", [np.nan, 5]),
        ("min(bad) + x", [np.nan, np.nan]),
        ("max(bad, axis=x) + x", [np.nan, np.nan]),
        ("where(bad > 0, 1, 2)", [np.nan, 1]),
        ("where(not bad != 1, 1, 2)", [np.nan, 1]),
        ("where(x > 0, bad, 7)", [7, 1]),
        ("where(x > 0 and bad > 0, 1, 2)", [2, 1]),
        ("where(x < 0 and bad > 0, 1, 2)", [np.nan, 2]),
        ("where(x < 0 or bad > 2, 1, 2)", [1, 2]),
        ("where(finite(bad), 1, 2)", [2, 1]),
    ],
)
def test_nan_is_carried_unless_it_is_not_selected(
    tmp_path: Path, formula: str, expected: list[float]
) -> None:
    code = f"x = axis(cells=2, length=4, start=-2, boundary=even)\nbad = sqrt(x)\nv = {formula}"
    np.testing.assert_array_equal(setup(tmp_path, code)["v"], expected)


def test_nan_fails_a_guard(tmp_path: Path) -> None:
    code = """
    u: State[Real["1"]] = 1.5
    require(not sqrt(u) > 9)
    integrate(lambda u, t, dt, n: u - 1, steps=5, dt=1 * "s")
    """
    run = problem(tmp_path, code)
    assert (run.advance(), run.clock.step) == ("not sqrt(u) > 9", 2)


def test_reductions_weigh_stretched_cells_and_wall_faces(tmp_path: Path) -> None:
    code = """
    x = axis(cells=3, length=6, boundary=periodic)
    z = axis(cells=4, length=16, boundary=even, stretch=lambda s: s**2)
    u = random(1) - 0.5
    total, average, norm, deepest = integral(u), mean(u), l2(u), min(u, axis=z)
    height, top, rows = integral(1 + 0 * z.faces), last(u, z), sum(u, axis=x)
    """
    run = setup(tmp_path, code)
    u, areas = run["u"], 2.0 * np.array([[1], [3], [5], [7]])
    expected = {
        "total": (u * areas).sum(),
        "average": (u * areas).sum() / 96,
        "norm": np.sqrt((u**2 * areas).sum() / 96),
        "deepest": u.min(axis=0),
        "height": 16,
        "top": u[-1],
        "rows": u.sum(axis=1),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(run[name], value, rtol=1e-13, err_msg=name)


def test_only_ties_that_rounding_could_decide_are_flipped() -> None:
    a, b = np.array([[0.1, 0.1 + EPS / 8, 0.2, 2, 0, np.inf], [0.1, 0.1, 0.1, 2, 0, 1]])
    assert apply("ge", (a, b)).tolist() == [1, 1, 1, 1, 1, 1]
    assert apply("ge", (a, b), flip_ties=True).tolist() == [0, 0, 1, 1, 1, 1]
    near_three = np.array([3 - 2 * EPS, 3, 3.5])
    assert apply("floor", (near_three,), flip_ties=True).tolist() == [3, 3, 3]
