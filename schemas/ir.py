"""``spec.ir.yaml``: a compiled spec. It names no target, and is all that later phases read.

A plain integer here is the position of a node in the set-up graph, which the host evaluates.
"""

import math
from typing import Literal, NamedTuple

from pydantic import Field

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location
from weatherproof.schemas.graph import Elsewhere, Function, Program, Topology, cone
from weatherproof.schemas.paper import StatedClaim, StatedFigure, StatedNarration
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.specs import Level, Metadata

Relation = Literal["<", "<=", ">", ">=", "==", "!="]
Check = Literal["guard", "non-finite", "cfl", "bounds", "conservation"]


class Declared(NamedTuple):
    statement: str
    breach: str
    """In words that give away no limit."""


DECLARED: dict[Check, Declared] = {
    "cfl": Declared("stability", "the stability number passed its limit"),
    "bounds": Declared("bounded", "a value passed its bound"),
    "conservation": Declared("conserved", "a conserved total drifted"),
}
"""The checks that a problem asks for by a statement, which gives a limit."""
MONITOR_STATEMENTS = tuple(one.statement for one in DECLARED.values())


class Axis(Model):
    axis: int
    cells: int
    centres: int
    faces: int
    spacing: int
    """The mean spacing."""


class Variable(Model):
    """A parameter, or a variable of the state."""

    name: str
    kind: Literal["int", "real", "choice", "state"]
    node: int
    default: int
    """For the state, its start."""
    unit: str = "1"
    """As declared; ``scale`` is one of it in SI."""
    scale: float = 1.0
    choices: tuple[str, ...] = ()
    sample: tuple[float, float] | None = None
    """The range, in SI, from which the reference check draws it."""
    columns: int | None = None
    """Or the saved field from which it draws whole columns."""
    location: Location


class Saved(Model):
    """A variable of one of the spec's NetCDF files, at one time."""

    file: str
    variable: str
    node: int
    shape: tuple[int, int, int]
    values: str
    """In SI units, as (z, y, x): little-endian 64-bit floats in base64."""
    digest: str = ""
    """The content id of the whole file."""
    source: str = ""
    """The file's own word on where it came from: its ``source`` attribute."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Bound(Model):
    """A program, and the set-up nodes that fill its ports."""

    program: Program
    scalars: tuple[int, ...]
    constants: tuple[int, ...]
    arguments: tuple[int, ...]


class Integration(Model):
    dt: int
    """The step before it is fitted to ``until``; if adaptive, the first one."""
    until: int | None
    steps: int | None
    location: Location


class Watch(Model):
    """What a critic must hold one result of the monitor program to."""

    check: Check
    column: str
    quantity: str
    unit: str
    relation: Relation | None = None
    limit: int | None = None
    """The other side of the relation; for conservation, the tolerance."""
    scale: int | None = None
    location: Location


class Case(Model):
    name: str
    values: dict[str, int]
    location: Location


class Requirement(Model):
    """A chain of comparisons, such as ``0.5 <= order(error) <= 1.5``.

    Its operands are scalars; those of ``near`` may be fields, and it then holds at every point.
    """

    text: str
    operands: tuple[int, ...]
    relations: tuple[Relation, ...]
    measured: int
    """Which of the operands is the figure to report; ``quantity`` is its text."""
    quantity: str
    unit: str
    location: Location
    timed: bool = False
    """It is ``speedup() >= LIMIT``, which a stopwatch judges. Both operands are the limit."""


class Test(Model):
    name: str
    level: Level
    cases: tuple[str, ...]
    require: tuple[Requirement, ...] = ()
    xfail: Check | None = None
    xfail_quantity: str | None = None
    needs: Literal["float64"] | None = None
    location: Location


class Claim(Model):
    stated: StatedClaim
    quantity: int
    formula: int | None = None
    location: Location


class Figure(Model):
    stated: StatedFigure
    quantity: int
    slice: dict[str, int] = {}
    """For an axis, the coordinate at which it is cut."""
    location: Location


class Paper(Model):
    claims: dict[str, Claim] = {}
    figures: dict[str, Figure] = {}
    narration: StatedNarration | None = None


class Scheme(Model):
    """Everything formal about a spec that has a kernel."""

    topology: Topology
    axes: tuple[Axis, ...]
    variables: tuple[Variable, ...]
    integration: Integration | None
    kernel: Bound
    monitors: Bound | None
    watches: tuple[Watch, ...]
    guards: dict[str, Location]
    preconditions: tuple[int, ...]
    """Guards on the set-up, checked before a case is sent anywhere."""
    cases: tuple[Case, ...]
    metrics: dict[str, int]
    tests: tuple[Test, ...]
    paper: Paper | None = None
    saved: tuple[Saved, ...] = ()
    extremes: tuple[tuple[float, Location], ...] = ()
    """Magnitudes that float32 cannot hold, and where each is first written."""
    precision: Precision = Field(default="float64", exclude=True)
    """Never stored: ``kernels.narrowing`` sets it, for one target."""
    setup: tuple[Function, ...]
    """The last is the set-up graph; the others are what it calls."""

    @property
    def bodiless(self) -> tuple[str, ...]:
        """Its functions with no body, as ``spec_id.name``. With any, no reference exists."""
        functions = self.kernel.program.functions
        return tuple(dict.fromkeys(f"{f.spec_id}.{f.name}" for f in functions if f.reads))

    def compared(self, requirement: Requirement, where: str = "targets") -> list[int]:
        """The fields that it sets against those of ``where``, directly or through a metric."""
        nodes = self.setup[-1].nodes
        used = (nodes[at] for at in sorted(cone(nodes, requirement.operands), reverse=True))
        return [n.args[0] for n in used if isinstance(n, Elsewhere) and n.where == where]

    def compares_targets(self, test: Test) -> bool:
        return any(map(self.compared, test.require))

    def compares_release(self, test: Test) -> bool:
        return any(self.compared(requirement, "release") for requirement in test.require)

    def through(self, level: Level) -> "Scheme":
        """Without the tests of higher levels, and the cases that only those use."""
        tests = tuple(test for test in self.tests if test.level <= level)
        paper = self.paper or Paper()
        needed = {case for test in tests for case in test.cases}
        needed |= {claim.stated.case for claim in paper.claims.values()}
        needed |= {figure.stated.case for figure in paper.figures.values()}
        cases = tuple(case for case in self.cases if case.name in needed)
        return self.model_copy(update={"tests": tests, "cases": cases})


class SpecIR(Model):
    ir_version: Literal[1] = 1
    metadata: Metadata
    dependencies: dict[str, str]
    """Every spec that it was compiled against, with its version."""
    scheme: Scheme | None
    """None for a profile, which has no kernel."""
