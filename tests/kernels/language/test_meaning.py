"""What compiles means what it says: names, numbers, guards, and the slice that producers see."""

from pathlib import Path

import numpy as np
import pytest

from tests.kernels.language.rig import ANY_TEST, Run, compiled, problem, setup, write_spec
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.kernels.reference.interpreter import scalar
from weatherproof.schemas.graph import Constant

COLUMN = "z = axis(cells=3, length=3, boundary=even)\none = 1\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("s = 0\nfor k in upward(z):\n    s = s[k - 1] + 1\nv = extend(s)[k + 1]", [2, 3, 3]),
        ("v = 0\nfor k in upward(z):\n    v = v[k - 1] + [v[k - 1] for v in (z,)][0]",
         [-0.5, 0, 1.5]),
        ("v = 0\nfor k in downward(z):\n    v = (lambda d: v[k + 1] + d)(z)", [4.5, 4, 2.5]),
        ("v = 0\nfor k in upward(z):\n    v = v[k - 1] + sum([one for one in (z, z)])", [1, 4, 9]),
        ("v = sum([(lambda: m * z)() for m in range(3)])", [1.5, 4.5, 7.5]),
        ("def f(z, t, n):\n    return z + t + n\nv = f(1, 2, z)", [3.5, 4.5, 5.5]),
        ("def twice(f, s): return f(f(s))\nv = twice(lambda s: twice(sqrt, s), z**16)",
         [0.5, 1.5, 2.5]),
        ("v = z + sum(derivative(lambda s: s, z))", [3.5, 4.5, 5.5]),
    ],
)  # fmt: skip
def test_a_name_is_the_nearest_one(tmp_path: Path, code: str, expected: list[float]) -> None:
    np.testing.assert_allclose(setup(tmp_path, COLUMN + code)["v"], expected)


@pytest.mark.parametrize(
    ("unit", "default", "case", "si"),
    [
        ("hPa", "850", "{}", 85000),
        ("hPa", "850", "{v: 500}", 50000),
        ("hPa", "850", '{v: 2 * "kPa"}', 2000),
        ("km", "2 * pi", "{}", 2000 * np.pi),
        ("g/kg", "1", "{v: 14}", 0.014),
        ("g/kg", '0.5 * "1"', "{}", 0.5),
        ("g/kg", "2 * q0", "{}", 0.006),
        ("degree", "-90", "{}", -np.pi / 2),
    ],
)
def test_a_bare_number_is_in_the_declared_unit(
    tmp_path: Path, unit: str, default: str, case: str, si: float
) -> None:
    code = f"""
    q0: Real["g/kg"] = 3
    v: State[Real["{unit}"]] = {default}
    integrate(lambda v, t, dt, n: v, steps=1, dt=1 * "s")
    sample(v=(1, 2))
    """
    run = problem(tmp_path, code, case=case)
    variable = run.scheme.variables[-1]
    assert run["v"] == pytest.approx(si, rel=1e-15)
    assert variable.sample == (variable.scale, 2 * variable.scale)


@pytest.mark.parametrize("start", ["start(u)", "walled(z, 2)"])
def test_a_variable_takes_the_walls_of_its_start(tmp_path: Path, start: str) -> None:
    code = f"""{COLUMN}
def walled(field, wall: Real["1"]):
    return extend(field, z=fixed(wall))
u: State[Cell["1"]] = extend(z, z=fixed(2))
v: State[Cell["1"]] = {start}
integrate(lambda q, t, dt, n: q[k - 1], steps=1, dt=1 * "s")
"""
    run = problem(tmp_path, code)
    run.advance()
    assert run["v"].tolist() == [3.5, 0.5, 1.5]


@pytest.mark.parametrize(
    ("code", "guard"),
    [
        ("a: Int = -1\nrequire(a > 0)", "a > 0"),
        ("a: Int = -1\ndef f(b):\n    require(b > 0)\n    return b\nunused = f(a)", "b > 0"),
        ("z = axis(cells=3, length=1, boundary=even, stretch=sin)", "runs from 0 to 1"),
        ("s = 1\nfor _ in range(99999):\n    s = sqrt(s - 2)\n    if s > 0: break", "rounds"),
    ],
)
def test_a_guard_on_the_set_up_refuses_the_case(tmp_path: Path, code: str, guard: str) -> None:
    with pytest.raises(SetupGuardError, match=guard):
        setup(tmp_path, code)


@pytest.mark.parametrize(
    "body",
    [
        "unused = positive(u)",
        "unused = derivative(positive, u)",
        "s = 0\n    for k in upward(z):\n        s = s[k - 1] + positive(u)",
    ],
)
def test_a_guard_in_the_step_holds_though_nothing_uses_its_value(tmp_path: Path, body: str) -> None:
    code = f"""{COLUMN}
u: State[Cell["1"]] = z + 2
def positive(v):
    require(v > 0)
    return v
def step(u, t, dt, n):
    {body}
    return u - 1
integrate(step, steps=9, dt=1 * "s")
"""
    run = problem(tmp_path, code)
    assert (run.advance(), run.clock.step) == ("v > 0", 3)


def test_a_component_may_call_its_arguments_t_and_dt(tmp_path: Path) -> None:
    folder = write_spec(
        tmp_path,
        "part",
        'def later(t: Real["s"], dt: Real["s"], n): return t + n * dt',
        kind="component",
        test_code='dt: Real["s"] = 0.5\nn: Int = 3\nv = apply(later, 10 * "s", dt, n)',
        tests=ANY_TEST.replace("n >= 1", "v > 0"),
    )
    run = Run(compiled(folder))
    run.advance()
    assert run["v"] == 11.5


def _operand(run: Run) -> int:
    return run.scheme.tests[0].require[0].operands[0]


DECAY = f"""{COLUMN}
rate: Real["s-1"] = 0.125
def exact(t):
    return z * exp(-rate * t)
u: State[Cell["1"]] = exact(0)
integrate(advance, lambda u, t: -rate * u, steps=4, dt=1 * "s")
"""


def test_what_one_test_saw_of_other_cases_is_not_kept_for_the_next(tmp_path: Path) -> None:
    tests = ANY_TEST.replace("n >= 1", "n * each(1) > 0")
    run = Run(compiled(write_spec(tmp_path, "decay", DECAY, uses=["stepper_euler"], tests=tests)))
    run.advance()
    now = run.now
    for value in (2, 3):
        now.elsewhere = lambda *_, value=value: scalar(value)  # type: ignore[misc]
        assert now.number(_operand(run)) == 4 * value


def test_there_is_no_order_where_nothing_was_refined(tmp_path: Path) -> None:
    tests = """
    cases: {base: {}, other: {rate: 1}}
    tests: {converges: {cases: [base, other], require: [order(max(u)) >= 1]}}
    """
    scheme = compiled(write_spec(tmp_path, "decay", DECAY, uses=["stepper_euler"], tests=tests))
    base, other = Run(scheme), Run(scheme, "other")
    base.advance(), other.advance()
    now = other.now
    now.elsewhere = lambda _, node: base.now.padded(node.args[0])
    assert np.isnan(now.number(_operand(other)))


def test_a_producer_sees_the_step_and_nothing_that_judges_it(tmp_path: Path) -> None:
    plain = write_spec(tmp_path / "a", "decay", DECAY, uses=["stepper_euler"])
    judged = write_spec(
        tmp_path / "b",
        "decay",
        DECAY.replace("integrate(", "error = l2(u - exact(t))\nintegrate(")
        + "bounded(error < 0.777)\nconserved(stock=integral(u), tolerance=0.777)\nsample(u=(0, 1))",
        uses=["stepper_euler"],
        prose="Quite\nother\nwords.",
        test_code="def scaled(v): return 0.777 * v",
        tests="""
        cases: {base: {rate: 0.777}}
        metrics: {speed: rate}
        tests: {close: {cases: base, require: [scaled(error) < 0.777]}}
        """,
    )
    program = compiled(judged).kernel.program
    assert program == compiled(plain).kernel.program
    assert [function.name for function in program.functions] == ["lambda", "advance", "step"]
    nodes = [node for function in program.functions for node in function.nodes]
    assert 0.777 not in [node.value for node in nodes if isinstance(node, Constant)]


def test_a_negative_scale_does_not_excuse_a_drift(tmp_path: Path) -> None:
    run = problem(
        tmp_path,
        """
        f: Real["1"] = -4
        u: State[Real["1"]] = 1
        integrate(lambda u, t, dt, n: 2 * u, steps=1, dt=1 * "s")
        conserved(status=u, scale=f)
        """,
    )
    rule = run.prepared.expectations.rules[0]
    assert (rule.scale, rule.column) == (4, "status_2")  # a frame has a `status` of its own
