"""Each mistake gives its reason, its place in the Markdown (marked «so» here) and a way forward."""

from pathlib import Path

import pytest

from tests.kernels.language.rig import Run, compiled, write_spec
from weatherproof.schemas.errors import Problem, WeatherproofError

HEAD = """\
nx: Int = 8
a: Real["m s-1"] = 1
mode: Choice["wave", "bump"] = "wave"
x = axis(cells=nx, length=1 * "m", boundary=periodic)
z = axis(cells=4, length=1 * "km", boundary=even)
u: State[Cell["K"]] = 280
"""
STEP = 'integrate(lambda u, t, dt, n: u, steps=1, dt=1 * "s")'
RATE = '\nintegrate(advance, rate, steps=1, dt=1 * "s")'
UNTIL = "\n    if s > 9: break"
FAN_OUT = "".join(f"def f{n + 1}(v): return f{n}(v) + f{n}(v)\n" for n in range(25))
CHAIN = "".join(f"def f{n + 1}(v): return f{n}(v)\n" for n in range(200))

# fmt: off
IN_A_PROBLEM = [
    ("v = «u + a»", "unit_mismatch", "a factor in s K m-1"),
    ("θ = u; v = 2 * («θ - 273.15»)", "unit_mismatch", '* "K"'),
    ("v = «exp(u)»", "unit_mismatch", '/ "K"'),
    ("v = «u**0.286»", "unit_mismatch", "divide it by a scale"),
    ('v: Real["m"] = «a»', "unit_mismatch", "off by a factor in s-1"),
    ('v = «2 * "meeter"»', "unit_unknown", "meter"),
    ('def f(p: Real["hPa"]): return p\nv = «f(1000)»', "unit_mismatch", '1000 * "hPa"'),
    ('def f(q: Real["g/kg"]): return q\nv = «f(14)»', "unit_mismatch", '14 * "g/kg"'),
    ('q: Cell["g/kg"] = «14 * exp(-z / "km")»', "unit_mismatch", 'by `"g/kg"` or by `"1"`'),
    ('latitude: Real["degree"] = «pi / 4»', "unit_mismatch", "say which"),
    ('«v»: Real["km" / "h"] = 0', "unknown_type", "km h-1"),
    ("v = «(0 * a)**0 + a»", "unit_mismatch", "a factor in"),
    ("def rate(u, t):\n    «return a * u»" + RATE, "unit_mismatch", "off by a factor in m"),
    ("«integrate(lambda u, t, dt, n: u, steps=1, dt=0.1)»", "unit_mismatch", '0.1 * "s"'),
    ("v = «u + u[i + 1/2]»", "place_mismatch", "[i - 1/2]"),
    ('v: XFace["K"] = «u»', "place_mismatch", "half a cell"),
    ('v: Field["K", x] = «u»', "place_mismatch", "drop an axis"),
    ("v = «sum(dz, axis=z)»", "place_mismatch", "give it a place"),
    ('integrate(lambda u, t, dt, n: «u[i + 1/2]», steps=1, dt="s")', "place_mismatch", "half"),
    ("«conserved(heat=integral(start(u)))»", "test_cannot_fail", "the state"),
    ("v = «u[j + 1]»", "unknown_axis", "y = axis"),
    ("v = u[«i + 1/3»]", "bad_index", "never interpolates"),
    ("v = «u[0]»", "bad_index", "first(u, x)"),
    ("v = «x[i + 1]» - x", "bad_index", "`dx` for a distance"),
    ("v = «random(1)[k + 1]»", "past_the_wall", "extend(field, z=even)"),
    ("bed = z**2\ndef f(u): return «(u * bed)[k + 1/2]»\nv = f(u)", "past_the_wall", "extend"),
    ("v = «extend(u, x=odd)»", "bad_boundary", "periodic"),
    ("v = «extend(1, z=fixed(0))»", "bad_boundary", "give it a place"),
    ("v = «extend(u, z=fixed(a))»", "unit_mismatch", "a factor in"),
    ("v = «sqr»(u)", "unknown_name", "`sqrt`"),
    ("v = «dy»", "unknown_name", "y = axis"),
    ("v = «u.max»()", "unknown_name", "max(u)"),
    ("v = «stepper_euler.advanse»", "unknown_name", "`advance`"),
    ("v = [m for m in range(2)]\nw = «m»", "unknown_name", ""),
    ('v = «mode == "waves"»', "unknown_choice", "`wave`"),
    ("v = «(u > 0) * 2»", "type_mismatch", "where(condition, 1, 0)"),
    ("v = «sqrt(u, u)»", "bad_arguments", ""),
    ("v = «first(u)»", "bad_arguments", "first(value, axis)"),
    ("v = «max(u, axis=x, axis=z)»", "bad_arguments", "remove one"),
    ("def f(v): return «f(v)»\nw = f(u)", "recursion", "for _ in range(N)"),
    ("def f(v): return g(v)\ndef g(v): return «f(v)»\nw = f(u)", "recursion", "range"),
    ("«while a > 0: pass»", "unsupported_syntax", "needs a bound"),
    ("v = «u ^ 2»", "unsupported_syntax", "`**`"),
    ("if «a > 0»: v = 1", "unsupported_syntax", "where("),
    ("v = 1 «2»", "syntax_error", "in quotes"),
    ("«u > 0»", "unused_value", "require"),
    ('«v: Real["m"]»', "missing_value", "add `="),
    ('v: «Cel["m"]» = 1', "unknown_type", "`Cell`"),
    ("s = 0\nfor _ in range(«nx»):\n    s = s + 1" + UNTIL, "type_mismatch", "a parameter"),
    ("s = 1\n«for _ in range(9):»\n    s = s * a\n    if a > 0: break", "unit_mismatch", "m s-1"),
    ("s = 0\ndef f(v):\n  for _ in range(9):\n    s = «s» + 1\n    v = s" + UNTIL + "\nw = f(1)",
     "bad_loop", "just before the loop"),
    ("s, m = 0, 5\nfor m in range(99):\n    s = s + m" + UNTIL + "\nv = «m»",
     "unknown_name", "before the loop"),
    (("s, v = 0, 0\nfor _ in range(9):\n    for s in range(2):\n        v = v + 1\n"
     "        if v > 0: break\n    if «v > 9»: break"), "unknown_name", "before the loop"),
    ("s = 0\nfor k in upward(z):\n    s = «s» + u", "bad_loop", "s[k - 1]"),
    ("s = 0\nfor k in upward(z):\n    s = s[k - 1] + 1\n    v = «s[k + 1]»",
     "sweep_not_pointwise", "before the sweep"),
    ("s = u\n«for k in upward(z):»\n    s = s[k - 1]", "bad_loop", "first(s, z)"),
    ("v = «derivative(lambda x: u, x)»", "not_differentiable", "pass the variable on"),
    ("v = «derivative(lambda s: max(s), u)»", "not_differentiable", "outside the function"),
    ("«a» = 2 * a", "reserved_name", "another name"),
    ('«dt»: Real["s"] = 0.1', "reserved_name", "another name"),
    ("«eps» = 0.622", "reserved_name", "another name"),
    ("«conserved(u=integral(u))»", "reserved_name", "another name"),
    ('v = (1, # f"a\n  "f", «rf"{u}»")', "unsupported_syntax", "written out in full"),
    ('v: «Field["K", x, x.faces]» = 0', "unknown_type", "remove one"),
    ("«nx»: Int = 4", "duplicate_name", "another name"),
    ('def f(): \n    v: State[Real["m"]] = «1»\nf()', "misplaced", "leave out"),
    ("def f(): «bounded(u > 0)»\nf()", "misplaced", "controlled_spec.md"),
    ("v = «drift»(integral(u))", "misplaced", "tests.md"),
    ("def f(v):\n    return v\n    «require(v > 0)»\nw = f(u)", "misplaced", "move it up"),
    ("def f(v):\n    require(«v > 0»)\n    return v\nbounded(f(u) > 0)", "misplaced", "top level"),
    ("y = «axis(cells=2, length=1, boundary=even)»", "bad_axis", "move this line up"),
    ('v: State[Cell["K"]] = «u»', "not_constant", "start(h)"),
    ("«integrate(lambda u, t, dt, n: u, steps=1, dt=dt / 2)»", "not_constant", "other names"),
    ("«integrate(lambda u, dt, t, n: u, steps=1, dt=dx / a)»", "bad_arguments", "t, dt, n"),
    ('def rate(q, t): return -«u» / "s"' + RATE, "stale_value", "tendency's arguments"),
    ('heat = t * "K s-2"\ndef rate(u, t): return «heat»' + RATE, "stale_value", "arguments"),
    ('def rate(u, t): return «roll(u, 1, x)» / "s"' + RATE, "host_only", "set-up and tests"),
    ("«bounded(u > 0 or a > 0)»", "bad_arguments", "inequality"),
    ("«conserved(heat=u)»", "type_mismatch", "integral(h)"),
    ("«sample(a=(2, 1))»", "bad_arguments", "a=(0.5, 1.5)"),
    ("v = «9**9**9»", "not_finite", "overflows"),
    ("v = «(a**16)**16»", "unit_out_of_range", "divide by a scale"),
    ("v = «u[i + 17]»", "spec_too_large", "roll"),
    ("v = «range(257)»", "bad_loop", "if done: break"),
    ("v = range(200)\nw = «zip(v, v)»", "spec_too_large", "in a field"),
    ("v = «[[[[[[[[[1]]]]]]]]]»", "spec_too_large", "in a field"),
    ("s = 0\n«for _ in range(100001):»\n    s = s + 1" + UNTIL, "bad_loop", "100,000"),
    ("s = 0\nfor _ in range(1000):\n    «for _ in range(101):»\n        s = s + 1\n"
     "        if s > 9: break" + UNTIL, "bad_loop", "multiply"),
]
BLOW_UPS = {
    "call tree": f"def f0(v): return v\n{FAN_OUT}w = f25(u)",
    "call chain": f"def f0(v): return v\n{CHAIN}w = f200(u)",
    "long sum": "v = " + " + ".join(["u"] * 2000),
    "signs": "v = " + "-" * 50_000 + "1",
    "loops": "v = u\nfor b in range(99):\n for c in range(99):\n  for d in range(99): v = v + u",
    "new functions": "def f(g): return f(lambda: g())\nv = f(sin)",
    "derivatives": "v = " + "derivative(lambda s: sin(s) * " * 14 + "s" + ", s)" * 13 + ", 0 * u)",
}
CASE = """\
cases: {base: {}, pair: {nx: [4, 8]}}
tests:
  all: {cases: [base, pair], require: [n > 0]}
"""
IN_TESTS = [
    (CASE + "  one: {cases: base, require: [«max(u) < 300»]}", "unit_mismatch", '* "K"'),
    (CASE + '  one: {cases: base, require: ["0 < «u»"]}', "type_mismatch", "`linf`"),
    (CASE + "  one: {cases: base, require: [«max(u)»]}", "bad_test", "near("),
    (CASE + "  one: {cases: base, require: [«order(max(u)) > 1»]}", "bad_test", "sweep"),
    (CASE + "  one: {cases: base, require: [«speedup() <= 2»]}", "bad_test", ">= 0.9"),
    (CASE + "  one: {cases: base, require: [2 * «speedup»() >= 1]}", "misplaced", "whole"),
    (CASE + "  one: {cases: pair, require: [«n == each(1)»]}", "bad_test", "each case"),
    (CASE + "  one: {cases: pair, require: [«max(base.u) > 0»]}", "bad_test", "`cases`"),
    (CASE + "  «one»: {cases: base, require: [max(start(u)) > 0]}", "test_cannot_fail", "state"),
    *((CASE + f"  one:\n    cases: base\n    require: «{one}»", "test_cannot_fail", "`start(")
      for one in ("l2(u - u) / l2(u) < 1", "abs(mean(u) / mean(u) - 1) < eps", "max(u) <= max(u)",
                  'near(2 * u, 2 * u, within=1 * "K")')),
    (CASE + "  one: {cases: base, xfail: «cfl»}", "bad_test", "`stability`"),
    (CASE + "  one: {cases: base, xfail: «gaurd»}", "bad_test", "`guard`"),
    (CASE.replace("all", "«all»") + "  one: {cases: base, xfail: non-finite}", "bad_test", "own"),
    (CASE + "metrics: {u: «max(u)»}", "reserved_name", "another name"),
    (CASE.replace("{}", "{Nx: «4»}"), "unknown_name", "`nx`"),
    (CASE.replace("{}", "{mode: «bumb»}"), "unknown_choice", "`bump`"),
    (CASE.replace("{}", "{nx: «2.5»}"), "type_mismatch", ""),
    (CASE.replace("{}", "{u: «2 * u»}"), "not_constant", "start(h)"),
    (CASE.replace("base: {}", "«base»: {nx: 0}"), "bad_case", ""),
    (CASE.replace("base: {}", "«base»: {nx: 1e9}"), "case_too_large", ""),
    (CASE.replace("base: {}", "«base»: {nx: 2 * nx}"), "bad_case", ""),
    (CASE.replace("base: {}", "«base»: {nx: sum(random(1)) // 1}"), "bad_case", ""),
]
# fmt: on


def _refusal(root: Path) -> Problem:
    """Takes the marks out of the files, and holds the error to the place that they gave."""
    marked = None
    for path in root.glob("*/*.md"):
        for number, line in enumerate(path.read_text().split("\n"), 1):
            if "«" in line:
                marked = str(path), number, line.index("«") + 1
        path.write_text(path.read_text().replace("«", "").replace("»", ""))
    with pytest.raises(WeatherproofError) as caught:
        Run(compiled(root / "trial"))
    problem = caught.value.problem
    assert problem.location is not None
    if marked:
        assert (problem.location.path, problem.location.line, problem.location.column) == marked
        assert problem.location.text == Path(marked[0]).read_text().split("\n")[marked[1] - 1]
    return problem


def _in_problem(root: Path, code: str) -> Problem:
    ending = "" if "integrate" in code else STEP
    write_spec(root, "trial", f"{HEAD}{code}\n{ending}", uses=["stepper_euler"])
    return _refusal(root)


@pytest.mark.parametrize(("code", "reason", "hint"), IN_A_PROBLEM)
def test_a_mistake_in_a_problem(tmp_path: Path, code: str, reason: str, hint: str) -> None:
    problem = _in_problem(tmp_path, code)
    assert problem.reason == reason and hint in (problem.hint or "")


@pytest.mark.parametrize("name", BLOW_UPS)
def test_a_blow_up_is_refused(tmp_path: Path, name: str) -> None:
    assert _in_problem(tmp_path, BLOW_UPS[name]).reason == "spec_too_large"


@pytest.mark.parametrize(("tests", "reason", "hint"), IN_TESTS)
def test_a_mistake_in_the_tests(tmp_path: Path, tests: str, reason: str, hint: str) -> None:
    write_spec(tmp_path, "trial", HEAD + STEP, tests=tests)
    problem = _refusal(tmp_path)
    assert problem.reason == reason and hint in (problem.hint or "")


@pytest.mark.parametrize(
    ("code", "reason"), [("«u» = 2 * u", "reserved_name"), ("require(«u > 0»)", "misplaced")]
)
def test_tests_cannot_change_what_they_judge(tmp_path: Path, code: str, reason: str) -> None:
    write_spec(tmp_path, "trial", HEAD + STEP, test_code=code)
    assert _refusal(tmp_path).reason == reason


def test_a_slip_in_a_dependency_shows_the_calls_that_led_to_it(tmp_path: Path) -> None:
    write_spec(tmp_path, "inner", "def drag(u, a):\n    return «u - a»", kind="component")
    outer = "def loss(u, a):\n    return drag(u, a)"
    write_spec(tmp_path, "outer", outer, kind="component", uses=["inner"])
    write_spec(tmp_path, "trial", f"{HEAD}v = loss(u, a)", uses=["outer"])
    assert _refusal(tmp_path).notes == (
        f"in `drag`, called from {tmp_path}/outer/controlled_spec.md:10:12",
        f"in `loss`, called from {tmp_path}/trial/controlled_spec.md:15:5",
    )


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("«eps» = 1e-6", "reserved_name"),
        ("«n» = 3", "reserved_name"),
        ("«def mean(u): return u»", "reserved_name"),
        ("def f(u): return u * «dt»", "unknown_name"),
        ("def f(u): return u * «a»", "unknown_name"),
    ],
)
def test_no_name_leaks_between_specs(tmp_path: Path, code: str, reason: str) -> None:
    write_spec(tmp_path, "part", code, kind="component")
    write_spec(tmp_path, "trial", f"{HEAD}v = f(u)", uses=["part"])
    assert _refusal(tmp_path).reason == reason


def test_a_name_from_two_dependencies_must_be_chosen(tmp_path: Path) -> None:
    both = ["stepper_euler", "stepper_ssprk2"]
    write_spec(tmp_path, "trial", f"{HEAD}v = «advance»", uses=both)
    assert "stepper_ssprk2.advance" in str(_refusal(tmp_path).hint)
    write_spec(tmp_path, "choice", "", kind="profile", uses=both)
    write_spec(tmp_path, "trial", HEAD + STEP, profiles=["choice"])
    assert _refusal(tmp_path).reason == "ambiguous_name"


@pytest.mark.parametrize(
    ("code", "test_code", "reason"),
    [
        ("def f(u): «return u»", "def f(u): return 2 * u\nv = apply(f, a)", "untested_function"),
        ("def f(u): return u", "v = f(a)", "no_kernel"),
        ("def f(u): return u", "v = 2 * «apply(f, a)»", "misplaced"),
        ("def f(u): return u", "«v = apply(f, a)»\nw = apply(lambda a: f(v), a)", "host_only"),
        ("def f(u): return u", "w = «each(a)»\nv = apply(lambda a: f(a) + w, a)", "host_only"),
        ("def f(u): return u", "def g(u): return «cross_target(u)»\nv = g(a)", "misplaced"),
        ("def f(u): return u", "def g(u): return «regression(u)»\nv = g(a)", "misplaced"),
        ("def f(u): return u", "def g(u): return «each(u)»\nv = g(a)", "misplaced"),
        ("", "v = apply(f, a)", "no_formal_block"),
    ],
)
def test_a_mistake_in_a_component(tmp_path: Path, code: str, test_code: str, reason: str) -> None:
    write_spec(tmp_path, "trial", code, kind="component", test_code=f"a: Int = 1\n{test_code}")
    assert _refusal(tmp_path).reason == reason


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (f"v = u{'[k + 16]' * 5}", "past a wall"),
        ('integrate(lambda u, t, dt, n: u, steps=1, dt=-1 * "s")', "must be positive"),
        ('v: State[Cell["1"]] = random(1 / nx)', "a seed must be a whole number"),
    ],
)
def test_a_case_that_cannot_run(tmp_path: Path, code: str, words: str) -> None:
    problem = _in_problem(tmp_path, code)
    assert problem.reason == "bad_case" and words in problem.message
