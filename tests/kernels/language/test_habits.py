"""What people write out of habit, from NumPy, Fortran or a paper, is told what to write instead."""

import pytest

from tests.kernels.language.rig import compiled, write_spec
from weatherproof.schemas.errors import WeatherproofError

PROBLEM = """\
x = axis(cells=8, length=1 * "m", boundary=periodic)
u: State[Cell["K"]] = 280
rate = 0.5
def step(u, t, dt, n):
    {}
    return u
integrate(step, steps=1, dt=1 * "s")
"""
TESTS = "cases: {{base: {}}}\ntests:\n  holds:\n    cases: base\n    require:\n      - {}"


def hint_for(folder, line="v = u", case="{}", requirement="min(u) > 0"):
    write_spec(folder, "trial", PROBLEM.format(line), tests=TESTS.format(case, requirement))
    with pytest.raises(WeatherproofError) as caught:
        compiled(folder / "trial")
    return caught.value.problem.hint


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("v = u^2 + u**2", "`**`"),
        ("v = np.sqrt(u)", "no prefix"),
        ("v = maximum(u, 0)", "`max(a, b)`"),
        ("v = sign(u)", "where(a < 0"),
        ("v = face_states(u)", "deps.yaml"),
        ("v = 1.0d-6 * u", "`1e-6`"),
        ("v = u(i - 1)", "`u[i + 1]`"),
        ("u = roll(u, 1)", "`[i + 1]`"),
        ("v = lambda a, power=2: a", "at each call"),
    ],
)
def test_a_habit_in_a_step(tmp_path, line, hint):
    assert hint in hint_for(tmp_path, line)


def test_the_drift_of_a_field(tmp_path):
    assert "`integral(u)`" in hint_for(tmp_path, requirement="drift(u) <= 1e-9")


def test_a_case_sets_a_name_that_has_no_type(tmp_path):
    assert "`rate: Real[" in hint_for(tmp_path, case="{rate: 2}")
