"""Functions with a signature and no body: what is declared, and what is refused."""

import pytest

from tests.kernels.language.rig import ANY_TEST, Run, compiled, write_spec
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import Reads

PROBLEM = '''
x = axis(cells=4, length=1, boundary=even)
z = axis(cells=3, length=1, boundary=even)

@columnwise
def heat(T: Cell[U], dt: Real["s"]) -> {T_new: Cell[U], lost: Field[U * "m", x]}:
    """The old code."""
    ...

warmth: State[Cell["K"]] = 280

def step(warmth, t, dt, n):
    return heat(warmth, dt)[0]

integrate(step, steps=2, dt=1 * "s")
'''
CALL = "return heat(warmth, dt)[0]"


def test_the_ir_holds_the_signature_whoever_calls_it(tmp_path):
    code = PROBLEM.replace("@columnwise", "@columnwise\n@halo(x=2)")
    scheme = compiled(write_spec(tmp_path, "old", code))
    heat = scheme.kernel.program.functions[0]
    assert scheme.bodiless == ("old.heat",)
    assert heat.reads == Reads(halo=(2, 0, 0), column=True)
    assert [(n.op, n.name, n.place, n.unit) for n in heat.nodes] == [
        ("input", "T", "c-c", "K"),
        ("input", "dt", "---", "s"),
        ("foreign", "T_new", "c-c", "K"),
        ("foreign", "lost", "c--", "m K"),
    ]
    with pytest.raises(WeatherproofError, match="no body") as caught:
        Run(scheme).advance()
    assert "--source" in caught.value.problem.hint


@pytest.mark.parametrize(
    ("old", "new", "reason", "words"),
    [
        ("@columnwise\n", "", "bad_signature", "which points it reads"),
        ("@columnwise", "@columns", "bad_signature", "not a mark"),
        ("@columnwise", "@columnwise\n@pointwise", "bad_signature", "marked twice"),
        ("@columnwise", "@halo(x=0)", "bad_signature", "from 1 to 16"),
        ("@columnwise", "@columnwise\n@halo(y=1)", "unknown_axis", "no y axis"),
        ("@columnwise", "@pointwise", "place_mismatch", "varies along z"),
        ("def step", "@pointwise\ndef step", "unsupported_syntax", "only a function with no body"),
        ("T: Cell[U],", "T,", "bad_signature", "`T` needs a type"),
        (' -> {T_new: Cell[U], lost: Field[U * "m", x]}', "", "bad_signature", "need types"),
        ("T_new:", "T:", "duplicate_name", "called `T`"),
        ("T_new:", '"T_new":', "bad_signature", "not the types"),
        ("T_new: Cell[U]", "T_new: XFace[U]", "place_mismatch", "must read neighbours"),
        ("T_new: Cell[U]", "T_new: Bool", "bad_signature", "a field or a `Real`"),
        ("    ...", "    ...\n    return T", "bad_signature", "both `...` and statements"),
        (CALL, 'return heat(warmth, dt * "m")[0]', "unit_mismatch", "`dt` of `heat`"),
        (CALL, "return heat(warmth[i + 1/2], dt)[0]", "place_mismatch", "`T` of `heat`"),
        (CALL, "return heat(warmth, dt)[1]", "unit_mismatch", "the new `warmth`"),
        (
            CALL,
            (
                "for _ in range(1):\n        warmth = heat(warmth, dt)[0]\n"
                "        if warmth > 0:\n            break\n    return warmth"
            ),
            "misplaced",
            "cannot call it",
        ),
        ("= 280", '= heat(280 * "K", 1 * "s")[0]', "no_body", "start value of `warmth`"),
        ("integrate", "bounded(heat(warmth, dt)[0] > 0)\nintegrate", "no_body", "a monitor"),
        (
            CALL,
            'return warmth + gain\ngain = heat(1 * "K", 1 * "s")[0]',
            "no_body",
            "does not change during the run",
        ),
    ],
)
def test_a_mistake_is_refused_where_it_stands(tmp_path, old, new, reason, words):
    assert PROBLEM.count(old) == 1
    with pytest.raises(WeatherproofError) as caught:
        compiled(write_spec(tmp_path, "old", PROBLEM.replace(old, new)))
    problem = caught.value.problem
    assert (problem.reason, words in problem.message) == (reason, True), problem.message
    assert problem.location.line and problem.hint


def test_a_halo_must_have_values(tmp_path):
    code = PROBLEM.replace("@columnwise", "@columnwise\n@halo(x=1)")
    code = code.replace(CALL, "return heat(heat(warmth, dt)[0], dt)[0]")
    with pytest.raises(WeatherproofError, match="`heat` reads `T` past a wall in x"):
        compiled(write_spec(tmp_path, "old", code))
    compiled(write_spec(tmp_path, "old", code.replace("(heat(warmth, dt)[0]", "(extend(warmth)")))


def test_a_test_cannot_call_it_even_through_another_function(tmp_path):
    tests = ANY_TEST.replace("n >= 1", '"max(step(warmth, t, dt, n)) > 0"')
    with pytest.raises(WeatherproofError, match="the test `runs` calls `heat`") as caught:
        compiled(write_spec(tmp_path, "old", PROBLEM, tests=tests))
    assert caught.value.problem.location.path.endswith("tests.md")
    assert "apply(heat, ...)" in caught.value.problem.hint
