"""The lowering plan: which loops run, in what order, and what each stores or recomputes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from weatherproof.kernels.lowering.opaque import Invocation
from weatherproof.kernels.lowering.terms import HERE, Level, Offset, Recurrence, Store, Term, Terms
from weatherproof.schemas.graph import SCALAR, Program

if TYPE_CHECKING:
    from weatherproof.kernels.lowering.nest import Write

Span = tuple[tuple[int, int], ...]
"""For each axis, how far past a tile's low and high ends something reaches, as offsets."""


@dataclass(eq=False)
class Local:
    name: str
    logical: bool = False


@dataclass(eq=False)
class Buffer:
    """A term kept for one tile: a few rows of it at a time, where the nest rolls."""

    name: str
    span: Span
    depth: int


@dataclass(frozen=True)
class Read:
    source: Store | Buffer
    offset: Offset


@dataclass(frozen=True)
class AtStart:
    """True on the first level of a recurrence."""

    recurrence: Recurrence


@dataclass(frozen=True)
class Operation:
    operator: str
    args: tuple[Expression, ...]


Expression = float | Local | Read | AtStart | Operation


@dataclass(frozen=True)
class Statement:
    target: Local | Buffer | Store
    value: Expression
    reduction: str | None = None
    at: Offset = HERE
    """Where the target is written."""


@dataclass(eq=False)
class Pass:
    """One vector loop over a tile, widened by ``span``."""

    span: Span
    statements: list[Statement]
    by_rows: bool = False
    """Each statement is instead a call of a routine, which takes a buffer's row and fills one."""
    switch: Expression | None = None
    """A condition that is the same at every point, and is worth testing outside the loop."""

    def given(self, *, holds: bool) -> Pass:
        """What is left to do once the switch is known."""

        def chosen(value: Expression) -> Expression:
            if not isinstance(value, Operation):
                return value
            if value.operator == "where" and value.args[0] == self.switch:
                return chosen(value.args[1 if holds else 2])
            return Operation(value.operator, tuple(map(chosen, value.args)))

        needed, left = set[Local](), []
        for statement in reversed(self.statements):
            if not isinstance(statement.target, Local) or statement.target in needed:
                left.append(replace(statement, value=chosen(statement.value)))
                needed.update(part for part in parts(left[-1].value) if isinstance(part, Local))
        return Pass(self.span, left[::-1])

    def reads(self) -> list[Read]:
        return [part for s in self.statements for part in parts(s.value) if isinstance(part, Read)]


@dataclass(eq=False)
class Fused:
    """Consecutive passes as one loop, in which each works on its own row.

    It covers what they all do. They are left the rest of their rims, and the rows that fill rings.
    """

    passes: list[Pass]
    loop: Pass
    in_place: frozenset[Buffer]
    """The loop reads each point's last value, then overwrites it: it uses one row of the ring."""


@dataclass(eq=False)
class Nest:
    """A trip through memory, in tiles that threads share out. Their size ignores the threads."""

    over: str
    tile: dict[int, int | None]
    """For each axis of ``over``, innermost first: the size of a tile; None for the whole axis."""
    rolling: int | None
    """The axis along which passes follow one another, row by row."""
    invariants: list[Statement]
    passes: list[Pass]
    recurrence: Recurrence | None = None
    fused: Sequence[Fused] = ()
    planned_from: tuple[Sequence[Write], Mapping[Term, Write]] | None = None
    """What it writes and the terms that it finds stored, if it may be planned again with more."""
    shown: bool = False
    """It finishes fields of the new state, and shows each tile to whoever has asked to see it."""

    def statements(self) -> list[Statement]:
        return [*self.invariants, *(s for one in self.passes for s in one.statements)]

    def reads(self) -> list[Read]:
        return [p for s in self.statements() for p in parts(s.value) if isinstance(p, Read)]

    def read(self) -> list[Store]:
        return [read.source for read in self.reads() if isinstance(read.source, Store)]

    def made(self) -> list[Store]:
        return [*dict.fromkeys(s.target for s in self.statements() if isinstance(s.target, Store))]


@dataclass(eq=False)
class Fill:
    """Give halos their values."""

    stores: list[Store]


@dataclass(eq=False)
class Pick:
    target: Store
    level: Level


@dataclass(eq=False)
class Repeat:
    """Run the body and swap the pairs, until ``finished`` is 1 or the limit is reached."""

    limit: int
    body: list[Action]
    swaps: list[tuple[Store, Store]]
    finished: Store


Action = Nest | Fill | Pick | Repeat | Invocation


@dataclass(frozen=True)
class Several:
    """Whether, and how, several steps share one sweep through memory."""

    why: str
    permitted: bool = True
    at_most: int = 1
    must_fit: bool = False
    """Whether the kernel takes fewer, or one, as the size of the grid and the cache advise."""
    cached: int = 0
    """How many values of each array fit in the cache."""
    nests: Sequence[Nest] = ()
    late: Sequence[Store] = ()
    """Results that their own step reads. The next step's boundaries wait for one more stage."""
    reach: Mapping[int, int] = field(default_factory=dict)
    """For each axis but the innermost, how far a stage trails the one before."""
    slab: int = 1
    """How much of the outermost axis a stage does at a time."""
    example: tuple[int, ...] = ()
    """The cells of a small grid on which one thread's steps do share sweeps."""

    @property
    def stages(self) -> int:
        return len(self.nests) + bool(self.late)

    @property
    def one_step(self) -> bool:
        """Whether steps go singly, but the nests of each share a sweep."""
        return self.at_most == 1 and bool(self.nests)


@dataclass
class Flat:
    """A program with its calls inlined: the stores that come in, and those that must be made."""

    clock: list[Store]
    scalars: list[Store]
    constants: list[Store]
    arguments: list[Store]
    terms: Terms
    results: list[Store] = field(default_factory=list)
    """After the program's results comes the step taken, if it is adaptive."""
    guards: list[tuple[int, Store]] = field(default_factory=list)
    """A status, and a scalar that is above zero when it applies. The first that does is given."""
    statuses: tuple[str, ...] = ()
    """What each status means, from 1."""
    inlined: set[int] = field(default_factory=set)

    @property
    def inputs(self) -> list[Store]:
        return [*self.clock, *self.scalars, *self.constants, *self.arguments]


@dataclass
class Plan:
    program: Program
    ports: Flat
    actions: list[Action]
    halo: tuple[int, ...]
    """One width for each axis, the same for every array, so that any two can be swapped."""
    stores: list[Store]
    undo: list[Pick]
    """The wall faces of the state as a step found them, to be put back if it fails."""
    block: dict[int, int] = field(default_factory=dict)
    """If one thread does all the actions to a block of columns: its size, along each axis cut."""
    borrowed: tuple[Store, ...] | None = None
    """For monitors beside a kernel: the fields that they read in that kernel's arrays."""
    blocked: Nest | None = None
    """Their nest of reductions that the harness takes block by block, before the actions."""
    several: Several | None = None
    held_in: dict[Store, Store] = field(default_factory=dict)
    """Temporaries with no array of their own, and the field whose array each uses."""

    @property
    def shares_sweeps(self) -> bool:
        """Whether nests do, be they of several steps or of one."""
        return self.several is not None and bool(self.several.nests)

    @property
    def shows(self) -> bool:
        return any(isinstance(action, Nest) and action.shown for action in self.actions)

    def arrays(self) -> list[Store]:
        """The fields that have an array of their own."""
        elsewhere = {*(self.borrowed or ()), *self.held_in}
        return [s for s in self.stores if s.place != SCALAR and s not in elsewhere]

    def invocations(self) -> list[Invocation]:
        calls = (action for action in walk(self.actions) if isinstance(action, Invocation))
        return list(dict.fromkeys(calls))


def walk(actions: Sequence[Action]) -> Iterator[Action]:
    for action in actions:
        yield action
        if isinstance(action, Repeat):
            yield from walk(action.body)


def parts(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Operation):
        for arg in expression.args:
            yield from parts(arg)
