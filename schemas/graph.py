"""The IR's dataflow graphs: typed nodes, functions, and the programs that become kernels.

Every value is a whole field in SI units. Its *place* has a letter for each of x, y and z: ``c`` at
cells, ``f`` at faces, ``-`` where it does not vary. A node's ``args`` are positions of earlier
nodes in the same function, and the graph fixes the order in which arithmetic is done.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from weatherproof.schemas.base import Model

AXES = "xyz"
SCALAR = "---"

Place = Annotated[str, Field(pattern=r"^[cf-]{3}$")]
Topology = Annotated[str, Field(pattern=r"^[pw-]{3}$")]
"""For each of x, y and z: ``p`` periodic, ``w`` between walls, ``-`` absent."""
RuleName = Literal["even", "odd", "fixed", "zero_gradient"]

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
TRANSCENDENTALS = (
    "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh",
)  # fmt: skip
LIBRARY_CALLS = frozenset({*TRANSCENDENTALS, "pow", "atan2"})
"""The operators that each maths library rounds in its own way."""
ARITY = {
    **dict.fromkeys(("copy", "neg", "abs", "sqrt", "floor", "finite", "not", *TRANSCENDENTALS), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "pow", "atan2", "min", "max", "and", "or"), 2),
    **dict.fromkeys(COMPARISONS, 2),
    "where": 3,
}


class Typed(Model):
    """What every node has."""

    args: tuple[int, ...] = ()
    place: Place = SCALAR
    unit: str = "1"
    logical: bool = False
    name: str | None = None
    """What the author called the value, kept so that generated code can call it the same."""


class Constant(Typed):
    op: Literal["constant"] = "constant"
    value: float


class Input(Typed):
    op: Literal["input"] = "input"
    position: int
    argument: str | None = None
    """The argument that it is, or is a member of. None for what the function captures."""


class Map(Typed):
    """Pointwise arithmetic. ``copy`` also spreads its argument over a wider place."""

    op: Literal["map"] = "map"
    operator: str

    @model_validator(mode="after")
    def _has_its_operands(self) -> Self:
        if ARITY.get(self.operator) != len(self.args):
            raise ValueError(f"no operator {self.operator} takes {len(self.args)} operands")
        return self


class Shift(Typed):
    """The argument, read ``halves`` half cells further along each axis."""

    op: Literal["shift"] = "shift"
    halves: tuple[int, int, int]


class Side(Model):
    axis: int
    high: bool
    rule: RuleName
    value: int | None = None
    """For ``fixed``: which of the node's ``args`` is the value at the wall."""


class Extend(Typed):
    """The argument inside the walls, continued past them by rules, first in x, then y, then z.

    An ``odd`` or ``fixed`` rule also sets a face that lies on its wall.
    """

    op: Literal["extend"] = "extend"
    sides: tuple[Side, ...]


class Reduce(Typed):
    """Over every point inside the walls, to a scalar."""

    op: Literal["reduce"] = "reduce"
    operator: Literal["sum", "min", "max"]
    over: Place


class Edge(Typed):
    """The first or last level along an axis."""

    op: Literal["edge"] = "edge"
    over: Place
    axis: int
    high: bool


class Require(Typed):
    """A guard: its argument must be true at every point inside the walls."""

    op: Literal["require"] = "require"
    guard: str


class Call(Typed):
    op: Literal["call"] = "call"
    function: int


class Sweep(Typed):
    """A recurrence along an axis, with a pointwise function for one level.

    The function takes the previous level of each result, then the remaining ``args``. The leading
    ``args`` stand in for the level before the first.
    """

    op: Literal["sweep"] = "sweep"
    function: int
    axis: int
    upward: bool


class Loop(Typed):
    """Repeat a function, whose last result says where it is done; there, values stop changing.

    The leading ``args`` start the other results. Not to be done everywhere after ``limit`` rounds
    fails the guard.
    """

    op: Literal["loop"] = "loop"
    function: int
    limit: int
    guard: str


class Result(Typed):
    """One result of a call, sweep or loop."""

    op: Literal["result"] = "result"
    position: int


class Foreign(Typed):
    """One result of a function that has no body. Its ``args`` are all of the function's inputs."""

    op: Literal["foreign"] = "foreign"
    position: int


class Given(Typed):
    """Host only: a value that the case or the run supplies."""

    op: Literal["given"] = "given"
    role: Literal["parameter", "state", "result", "clock", "precision", "saved"]
    key: str


class Host(Typed):
    """Host only: make or rearrange a field in a way that no stencil can."""

    op: Literal["host"] = "host"
    operator: Literal["index", "random", "roll", "flip", "transpose"]
    axes: tuple[int, ...] = ()


class Elsewhere(Typed):
    """Host only: the argument at another time, in another case, or on other targets."""

    op: Literal["elsewhere"] = "elsewhere"
    where: Literal["start", "case", "previous", "each", "targets", "release"]
    case: str | None = None


Node = Annotated[
    Constant | Input | Map | Shift | Extend | Reduce | Edge | Require
    | Call | Sweep | Loop | Result | Foreign | Given | Host | Elsewhere,
    Field(discriminator="op"),
]  # fmt: skip


def cone(nodes: Sequence[Node], roots: Sequence[int], *, through_start: bool = True) -> set[int]:
    """The roots, and every node that they are computed from."""
    seen, pending = set[int](), list(roots)
    while pending:
        position = pending.pop()
        if position not in seen:
            seen.add(position)
            node = nodes[position]
            if through_start or not (isinstance(node, Elsewhere) and node.where == "start"):
                pending += node.args
    return seen


class Reads(Model):
    """All that a result of a function with no body may depend on. By default, its own point."""

    halo: tuple[int, int, int] = (0, 0, 0)
    """How many points each field argument has past both ends of x, y and z."""
    column: bool = False
    """Every level along z."""


class Function(Model):
    """One instance of a function: the places, units and callees of its arguments are settled."""

    name: str
    spec_id: str
    direction: str | None = None
    """The axis, where this instance was given one index; it tells instances apart in names."""
    nodes: tuple[Node, ...]
    results: tuple[int, ...]
    in_tests: bool = False
    """Whether it is written in ``tests.md``, and so is no part of the scheme."""
    given: tuple[str, ...] = ()
    """Its arguments that are functions. This instance calls those that it was given."""
    reads: Reads | None = None
    """Set if it has no body: its nodes are then its inputs, and a ``Foreign`` for each result."""

    @model_validator(mode="after")
    def _looks_only_backwards(self) -> Self:
        for position, node in enumerate(self.nodes):
            if any(not 0 <= arg < position for arg in node.args):
                raise ValueError(f"node {position} of {self.name} uses a node that is not earlier")
        if any(not 0 <= result < len(self.nodes) for result in self.results):
            raise ValueError(f"a result of {self.name} is no node")
        return self


class Port(Model):
    name: str
    place: Place
    unit: str


CLOCK = ("t", "dt", "n")


class Program(Model):
    """All that a producer may see: one step of a problem, or one application of a component.

    The last function is the entry. It takes ``CLOCK``, then ``scalars``, ``constants`` and
    ``arguments``, and gives ``results``. A stepping program's results are its next arguments. An
    adaptive one is given the time that remains as ``dt``, and gives its step as one more result.
    """

    name: str
    topology: Topology
    stepping: Literal["fixed", "adaptive"] | None
    scalars: tuple[Port, ...]
    constants: tuple[Port, ...]
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]
    guards: tuple[str, ...]
    """A kernel's status is 0, or the number, from 1, of the first of these that failed.

    A guard that is not listed is not checked.
    """
    functions: tuple[Function, ...]

    @model_validator(mode="after")
    def _has_no_recursion(self) -> Self:
        for position, function in enumerate(self.functions):
            for node in function.nodes:
                if isinstance(node, Given | Host | Elsewhere):
                    raise ValueError(f"{function.name} holds a node that only the host can run")
                if isinstance(node, Call | Sweep | Loop) and not 0 <= node.function < position:
                    raise ValueError(f"{function.name} calls a function that is not earlier")
        return self
