"""Write specs as a user would, compile them, and run them in the interpreter."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import dedent

from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.conductor.planning.closure import resolve
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.reference.kernel import Clock, ReferenceKernel
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Moment
from weatherproof.schemas.ir import Scheme

ANY_TEST = "cases: {base: {}}\ntests: {runs: {cases: base, require: [n >= 1]}}"
STANDING_STILL = """
idle: State[Real["1"]] = 0
integrate(lambda idle, t, dt, n: idle, steps=1, dt=1 * "s")
"""


def fenced(code: str, info: str = "python spec") -> str:
    return f"```{info}\n{dedent(code).strip()}\n```\n" if code else ""


def write_spec(
    root: Path,
    spec_id: str,
    code: str,
    *,
    kind: str = "problem",
    uses: Sequence[str] = (),
    profiles: Sequence[str] = (),
    test_code: str = "",
    tests: str = ANY_TEST,
    prose: str = "A scheme.",
) -> Path:
    folder = root / spec_id
    folder.mkdir(parents=True, exist_ok=True)
    head = f"spec_id: {spec_id}\nspec_kind: {kind}\n"
    components = ", ".join(f"{{component_id: {name}}}" for name in uses)
    chosen = ", ".join(f"{{profile_id: {name}}}" for name in profiles)
    files = {
        "controlled_spec.md": f"---\n{head}spec_version: 1.0.0\n---\n{prose}\n\n{fenced(code)}",
        "deps.yaml": f"{head}dependencies: {{components: [{components}], profiles: [{chosen}]}}\n",
        "tests.md": f"# Tests\n\n{fenced(test_code)}\n{fenced(tests, 'yaml')}",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def compiled(folder: Path) -> Scheme:
    catalog = Catalog([folder.parent])
    spec = catalog.find(folder)
    scheme = compile_spec(spec, resolve(catalog, [spec])).scheme
    assert scheme is not None
    return scheme


class Run:
    """One case of a spec, ready for its first step."""

    def __init__(
        self, scheme: Scheme, case: str = "base", drawn: Mapping[str, Array] | None = None
    ) -> None:
        self.scheme, self.program = scheme, scheme.kernel.program
        self.prepared = prepare(scheme, next(c for c in scheme.cases if c.name == case), drawn)
        inputs = self.prepared.inputs
        ports = inputs.kernels[0]
        self.kernel = ReferenceKernel(self.program, inputs.cells, ports.scalars, ports.constants)
        self.kernel.import_state(inputs.arguments)
        self.clock = Clock(inputs.schedule.dt, inputs.schedule.until)

    def advance(self, steps: int | None = None) -> str | None:
        """By default to the end. Gives the guard that stopped it, if any."""
        status = self.kernel.advance(steps or self.prepared.inputs.schedule.steps, self.clock)
        return self.program.guards[status - 1].partition(": ")[2] if status else None

    @property
    def now(self) -> Moment:
        names = (port.name for port in self.program.results)
        state = dict(zip(names, self.kernel.export_state(), strict=True))
        return self.prepared.start.later(state, self.clock)

    def __getitem__(self, name: str) -> Array:
        """What a top-level name holds now, without the axes along which it has one point."""
        nodes = self.scheme.setup[-1].nodes
        position = max(at for at, node in enumerate(nodes) if node.name == name)
        return self.now.field(position).squeeze()


def problem(root: Path, code: str, *uses: str, case: str = "{}") -> Run:
    tests = ANY_TEST.replace("base: {}", f"base: {case}")
    return Run(compiled(write_spec(root, "trial", code, uses=uses, tests=tests)))


def setup(root: Path, code: str) -> Run:
    """Values that the host works out, in a problem that does nothing else."""
    return problem(root, dedent(code) + STANDING_STILL)
