"""A requirement that the run cannot move is refused, however its formula is wrapped."""

import pytest

from tests.kernels.language.rig import compiled, write_spec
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
    ],
)
def test_a_function_hides_nothing(tmp_path, blind, seeing):
    with pytest.raises(WeatherproofError, match="test_cannot_fail"):
        compile_with(tmp_path, blind)
    assert compile_with(tmp_path, seeing).tests[0].require[0].text == seeing


def test_a_total_must_follow_the_state(tmp_path):
    scheme = SCHEME + "def mass(now, then): return sum(then)\nconserved(m=mass({}))"
    with pytest.raises(WeatherproofError, match=r"cannot drift \[test_cannot_fail"):
        compile_with(tmp_path, "n > 0", scheme.format("u, start(u)"))
    watches = compile_with(tmp_path, "n > 0", scheme.format("start(u), u")).watches
    assert "conservation" in [watch.check for watch in watches]
