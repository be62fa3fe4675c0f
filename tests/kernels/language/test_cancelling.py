"""A requirement that the run cannot move is refused, however its formula is wrapped."""

import pytest

from tests.kernels.language.rig import compiled, write_spec
from weatherproof.conductor.judging import unreferenced
from weatherproof.schemas.errors import WeatherproofError

SCHEME = """\
x = axis(cells=8, length=1 * "m", boundary=periodic)
u: State[Cell["1"]] = 2 + sin(2 * pi * x / "m")
v: State[Cell["1"]] = 1
integrate(lambda q, t, dt, n: q, steps=1, dt=1 * "s")
"""
HELPERS = """\
def gap(a, b): return a - b
def error(a, b): return l2(gap(a, b)) / l2(b)
def total(a): return sum(a * a)
def twin(b): return sum(b * b)
def swapped(a, b): return b, a
def deaf(a, b): return max(b)
def change(): return l2(u - before)
before = u
first = start(u)
"""


def compile_with(folder, requirement, scheme=SCHEME):
    tests = f"cases: {{base: {{}}}}\ntests:\n  one:\n    cases: base\n    require: {requirement}"
    return compiled(write_spec(folder, "trial", scheme, test_code=HELPERS, tests=tests))


@pytest.mark.parametrize(
    ("blind", "seeing"),
    [
        ("linf(gap(u, before)) < eps", "linf(gap(u, first)) < eps"),
        ("error(u, before) < eps", "error(u, v) < eps"),
        ("change() < eps", "change() + l2(u - first) < eps"),
        ("total(u) == twin(before)", "total(u) == twin(v)"),
        ("near(total(u), sum(u * u), within=eps)", "near(total(u), sum(u), within=eps)"),
        ("linf(swapped(u, v)[1] - u) < eps", "linf(swapped(u, v)[0] - u) < eps"),
        ("deaf(u, first) < 4", "deaf(first, u) < 4"),
        ("l2(gap(u, before)) <= eps * l2(u)", "l2(gap(u, first)) <= eps * l2(u)"),
        ("sum(u) <= sum(before) * (1 + eps)", "sum(u) - sum(first) <= eps * sum(u)"),
        ("sum(before) - eps <= sum(u)", "1 - sum(before) <= sum(u)"),
        ("near(v - v, u - u, within=eps)", "near(v - 1, u - u, within=eps)"),
    ],
)
def test_only_a_requirement_that_the_run_can_move_is_taken(tmp_path, blind, seeing):
    with pytest.raises(WeatherproofError, match="test_cannot_fail"):
        compile_with(tmp_path, blind)
    assert compile_with(tmp_path, seeing).tests[0].require[0].text == seeing


def test_a_total_must_follow_the_state(tmp_path):
    scheme = SCHEME + "def mass(now, then): return sum(then)\nconserved(m=mass({}))"
    for blind in ("u, start(u)", "u, u - u"):
        with pytest.raises(WeatherproofError, match=r"cannot drift \[test_cannot_fail"):
            compile_with(tmp_path, "n > 0", scheme.format(blind))
    watches = compile_with(tmp_path, "n > 0", scheme.format("start(u), u")).watches
    assert "conservation" in [watch.check for watch in watches]


def test_a_long_helper_is_paid_for_once(tmp_path):
    code = (
        "def series(t): return sum([sin(k * t) / k for k in range(1, 250)])\n"
        'miss = l2(u - series(t / "s"))'
    )
    many = "".join(f"  t{n}: {{cases: base, require: [miss < 1]}}\n" for n in range(900))
    tests = f"cases: {{base: {{}}}}\ntests:\n{many}"
    scheme = compiled(write_spec(tmp_path, "trial", SCHEME, test_code=code, tests=tests))
    assert len(scheme.tests) == 900


@pytest.mark.parametrize(
    ("judged", "is_enough"),
    [("known", False), ("known + linf(A - A)", False), ("unknown", True)],
)
def test_a_function_with_no_body_must_move_a_test(tmp_path, judged, is_enough):
    code = '@pointwise\ndef f(a: Cell["1"]) -> Cell["1"]: ...\ndef square(a): return a * a'
    test_code = """
        x = axis(cells=8, length=1, boundary=periodic)
        T: Cell["1"] = x
        A = apply(f, T)
        B = apply(square, T)
        def errors(a, b): return linf(a - T), linf(b - T * T)
        unknown, known = errors(A, B)
    """
    tests = f"cases: {{base: {{}}}}\ntests: {{one: {{cases: base, require: [{judged} < eps]}}}}"
    spec = write_spec(tmp_path, "trial", code, kind="component", test_code=test_code, tests=tests)
    problem = unreferenced.gap(compiled(spec))
    assert (problem and problem.reason) == (None if is_enough else "untested_function")
