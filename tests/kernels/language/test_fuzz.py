"""However a spec is mangled, it compiles and runs, or it is refused with a reason and a place."""

import ast
import contextlib
import copy
import os
import random
import re
from collections.abc import Iterator
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kernels.language.rig import Run
from tests.kernels.reference import test_columns, test_dynamics
from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.conductor.planning.closure import resolve
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.language.modules import LANGUAGE_NAMES
from weatherproof.kernels.reference import setup
from weatherproof.schemas import specs
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import CaseSource, Source, Spec

fuzz = settings(
    max_examples=int(os.environ.get("WEATHERPROOF_FUZZ_EXAMPLES", "150")),
    deadline=None,
    derandomize=True,
    database=None,
)
SEEDS = st.integers(0, 2**64).map(random.Random)
HERE = Location(path="spec.md", line=1, column=1)
NAMES = sorted(LANGUAGE_NAMES)
ATOMS = [
    *(
        "0",
        "1",
        "2",
        "-1",
        "0.5",
        "1e308",
        "1e-320",
        "True",
        "None",
        "1j",
        "()",
        "(1, 2)",
        "u",
        "u",
    ),
    *('"m"', '"g/kg"', '"\\ud800"', '""', "a", "nx", "mode", "F", "(u, F)", "u > 0", "u[k + 1]"),
    *("x", "z", "z.faces", "dz", "i", "k - 1/2", "t", "dt", "n", "odd", "fixed(u[0])", "fixed(t)"),
    *("lambda s: s", "lambda s: s * u", "lambda q, t: q / dt", "lambda q, t, dt, n: q", "sin"),
    *("require", "nothing()", "random(1)", "first(u, z)", "max(u)", "base.u", "start(F)", "s"),
]
TOKENS = [*ATOMS, *NAMES, *"+-*/%<>=,.:()[]\n\r\t\0θ", "**", "==", "if", "for", "break", "return"]
HEAD = """
nx: Int = 3
a: Real["m s-1"] = 1
mode: Choice["on", "off"] = "on"
x = axis(cells=nx, length=1 * "m", boundary=periodic)
z = axis(cells=2, length=1, boundary=even, stretch=lambda s: s**2)
u: State[Cell["1"]] = z
F, s = u[i + 1/2], 0
def nothing(): pass
"""
STEP = 'integrate(step, steps=1, dt=1 * "s")'
FRAMES = [
    "{0}",
    "v = {0}",
    'v: State[Cell["1"]] = {0}',
    'v: Field["g/kg"] = {0}',
    "y = {0}",
    f"def step(q, t, dt, n):\n v = {{0}}\n return q + v\n{STEP}",
    "for k in upward(z):\n v = {0}\n s = s[k - 1] + v",
    "for m in range(3):\n s = s + {0}\n if s >= 0: break",
    "v = derivative(lambda s: s * {0}, u)",
]


@pytest.fixture(autouse=True, scope="module")
def _small_grids() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(setup, "MAX_CELLS", 40_000)
        yield


def _source(code: str) -> Source:
    return Source(code=code, location=HERE)


def _problem(code: str, *requirements: str) -> Spec:
    test = specs.TestSource(
        name="runs",
        cases=("base",),
        require=tuple(map(_source, ("n > 0", *requirements))),
        location=HERE,
    )
    tests = specs.Tests(cases=(CaseSource(name="base", values={}, location=HERE),), tests=(test,))
    frame = _library()["shallow_water2d_flat"]
    return frame.model_copy(update={"blocks": (_source(code),), "tests": tests})


@cache
def _library() -> dict[str, Spec]:
    catalog = Catalog([])
    return resolve(catalog, [catalog.read(entry) for entry in catalog.entries()])


@cache
def _corpus() -> list[Spec]:
    written = [test_columns.DIFFUSION, test_columns.SEDIMENTATION, test_dynamics.DAM_BREAK]
    written.append(test_columns.ADJUSTMENT.replace("ROUNDS", "9"))
    return [*_library().values(), *map(_problem, written * 2)]


def _survives(spec: Spec) -> bool:
    try:
        scheme = compile_spec(spec, _library()).scheme
        if scheme is not None:
            run = Run(scheme, scheme.cases[0].name)
            run.advance(1)
            now = run.now
            for node in (n for t in scheme.tests for r in t.require for n in r.operands):
                with contextlib.suppress(WeatherproofError):
                    now.number(node)
    except WeatherproofError as error:
        return error.problem.location is not None and bool(str(error))
    except SetupGuardError as error:
        return bool(error.guard)
    return True


def _mutate_tokens(code: str, rng: random.Random) -> str:
    tokens = re.findall(r'"[^"\n]*"|[\w.]+|\s+|.', code)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(tokens))
        tokens[at] = rng.choice(["", tokens[at] * 2, rng.choice(tokens), rng.choice(TOKENS)])
    return "".join(tokens)


def _mutate_tree(code: str, rng: random.Random) -> str:
    """Put in a node's place another of its kind, or an odd call."""
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    kinds = (ast.expr, ast.expr, ast.stmt, ast.operator, ast.cmpop)
    kind = rng.choice([k for k in kinds if any(isinstance(node, k) for node in nodes)])
    target, other = rng.choices([node for node in nodes if isinstance(node, kind)], k=2)
    if kind is ast.expr and rng.random() < 0.4:
        other = ast.parse(_odd(rng, rng.randint(0, 1)), mode="eval").body
    replacement = copy.deepcopy(other)

    class Swap(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return replacement if node is target else self.generic_visit(node)

    return ast.unparse(Swap().visit(tree))


def _odd(rng: random.Random, depth: int) -> str:
    if not depth:
        return f"({rng.choice(ATOMS)})"
    parts = [_odd(rng, rng.randrange(depth)) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    if len(parts) == 2 and rng.random() < 0.3:
        return rng.choice(["({}[{}])", "({} ** {})", "({} == {})", "({} % {})"]).format(*parts)
    words = ["axis", "x", "z", "like", "dt", "steps", "until", "u", "a", "tolerance", "scale"]
    parts += [f"{rng.choice(words)}={_odd(rng, 0)}" for _ in range(rng.choice([0, 0, 0, 1, 2]))]
    return f"{rng.choice(NAMES)}({', '.join(parts)})"


@fuzz
@given(SEEDS)
def test_mutations_of_real_specs(rng: random.Random) -> None:
    spec = rng.choice(_corpus()).model_copy(deep=True)
    tests, mutate = spec.tests, rng.choice([_mutate_tokens, _mutate_tree, _mutate_tree])
    entries = [*tests.metrics.values(), *(r for test in tests.tests for r in test.require)]
    entries += [value for case in tests.cases[:1] for value in case.values.values()]
    source = rng.choice(entries if entries and rng.random() < 0.2 else spec.blocks + tests.blocks)
    object.__setattr__(source, "code", mutate(source.code, rng))
    assert _survives(spec), source.code


@fuzz
@given(SEEDS)
def test_odd_calls_of_every_built_in(rng: random.Random) -> None:
    call = _odd(rng, rng.randint(1, 2))
    code, requirement = rng.choice(FRAMES).format(call), "n > 0"
    if rng.random() < 0.2:
        code, requirement = "", f"max({call}) > 0"
    if STEP not in code:
        code += f"\ndef step(q, t, dt, n): return q\n{STEP}"
    assert _survives(_problem(HEAD + code, requirement)), (code, requirement)
