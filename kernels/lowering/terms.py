"""Flat, shared expressions over stored fields, in which a shift is only an offset on a use.

Terms that differ by a translation are one term: the wave speeds left and right of a face are two
uses of the wave speed in a cell. That is what lets later passes compute shared work once.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from weatherproof.schemas.graph import COMPARISONS, TRANSCENDENTALS, RuleName

if TYPE_CHECKING:
    from weatherproof.kernels.lowering.opaque import Invocation

Offset = tuple[int, ...]
HERE: Offset = (0, 0, 0)
Rim = tuple[tuple[int, int], ...]
"""For each axis, a number of points before the first and a number after the last."""
NO_RIM: Rim = ((0, 0),) * 3

_LOGICAL = (*COMPARISONS, "and", "or", "not", "finite", "at_start")
COSTS = {"div": 6, "sqrt": 8, "pow": 40, "atan2": 40, **dict.fromkeys(TRANSCENDENTALS, 20)}
_DEAREST = 1000


@dataclass(eq=False)
class Store:
    """A field or scalar that lives in memory."""

    name: str
    place: str
    producer: Assignment | Level | Recurrence | Iteration | Invocation | None = None
    """None for what comes from outside."""
    walls: tuple[Wall, ...] = ()

    def walls_on(self, axis: int) -> list[Wall]:
        """With no rule, only the idle rim of a tile reads past a wall, and any value will do."""
        given = [wall for wall in self.walls if wall.axis == axis]
        return given or [Wall(axis, high, "zero_gradient", None) for high in (False, True)]


class Wall(NamedTuple):
    axis: int
    high: bool
    rule: RuleName
    value: Use | None
    """A constant, or a stored scalar."""


@dataclass(eq=False)
class Term:
    operator: str
    """An operator of the IR, or ``constant``, ``load`` or ``at_start``."""
    args: tuple[Use, ...]
    axes: frozenset[int]
    serial: int
    """Later than that of every argument."""
    cost: int
    """Roughly, in additions, to compute it from stored fields."""
    own_cost: int
    reach: tuple[tuple[int, int], ...] = ((0, 0),) * 3
    """For each axis, the least and greatest offset of the stored points that it reads."""
    value: float = 0.0
    store: Store | None = None
    starts: Recurrence | None = None
    called: str | None = None
    directions: set[str | None] = field(default_factory=set)
    """The axes of the function instances that named it."""

    @property
    def name(self) -> str | None:
        """The author's name, with its direction if it serves only one: ``F_x``."""
        only = next(iter(self.directions)) if len(self.directions) == 1 else None
        return f"{self.called}_{only}" if only else self.called

    @property
    def logical(self) -> bool:
        return self.operator in _LOGICAL


class Use(NamedTuple):
    term: Term
    offset: Offset = HERE

    def moved(self, by: Offset) -> Use:
        axes = self.term.axes
        return Use(self.term, tuple((self.offset[a] + by[a]) * (a in axes) for a in range(3)))


@dataclass(eq=False)
class Assignment:
    """``store = value`` at every point of ``over``, or the reduction of all those values."""

    value: Use
    over: str
    reduction: str | None = None
    rim: Rim = NO_RIM
    """Computed with the rest, for a routine that reads an expression past a wall."""


@dataclass(eq=False)
class Level:
    source: Store
    axis: int
    high: bool


@dataclass(eq=False)
class Recurrence:
    """Values that read the level before in their own stores."""

    axis: int
    upward: bool
    place: str
    outputs: list[tuple[Store, Use]] = field(default_factory=list)


@dataclass(eq=False)
class Iteration:
    limit: int
    carried: list[Store]
    starts: list[Use]
    following: list[Store]
    finished: Store
    """One of ``carried``: a scalar that is 1 once every point is done."""


class Terms:
    """Makes terms, and gives the same one back for the same work."""

    def __init__(self) -> None:
        self._known: dict[object, Term] = {}

    def _intern(
        self, key: object, operator: str, args: tuple[Use, ...], axes: Iterable[int]
    ) -> Term:
        if key not in self._known:
            along = frozenset(axes)
            own = _cost(operator, args) if along else 0
            cost = min(own + sum(arg.term.cost for arg in set(args)), _DEAREST)
            self._known[key] = Term(operator, args, along, len(self._known), cost, own)
        return self._known[key]

    def constant(self, value: float) -> Use:
        term = self._intern(float(value).hex(), "constant", (), ())
        term.value = float(value)
        return Use(term)

    def load(self, store: Store) -> Use:
        term = self._intern(store, "load", (), (a for a in range(3) if store.place[a] != "-"))
        term.store = store
        return Use(term)

    def at_start(self, recurrence: Recurrence) -> Use:
        term = self._intern(recurrence, "at_start", (), (recurrence.axis,))
        term.starts = recurrence
        return Use(term)

    def apply(self, operator: str, *args: Use) -> Use:
        """A term sits in the middle of what it reads, so a cell's terms have that cell's index."""
        ends = [
            [arg.offset[a] + end for arg in args if a in arg.term.axes for end in arg.term.reach[a]]
            or [0]
            for a in range(3)
        ]
        origin = tuple((min(along) + max(along) + 1) // 2 for along in ends)
        relative = tuple(arg.moved(tuple(-by for by in origin)) for arg in args)
        axes = {axis for arg in args for axis in arg.term.axes}
        term = self._intern((operator, relative), operator, relative, axes)
        term.reach = tuple((min(e) - at, max(e) - at) for e, at in zip(ends, origin, strict=True))
        return Use(term, origin)


def pins(place: str, walls: Sequence[Wall]) -> bool:
    """Whether the walls set points of the field itself."""
    return any(place[wall.axis] == "f" and wall.rule in ("odd", "fixed") for wall in walls)


def axes_of(place: str) -> list[int]:
    return [axis for axis in range(3) if place[axis] != "-"]


def points_of(place: str, topology: str) -> str:
    """Around a ring there are as many faces as cells, so the two can share a nest."""
    pairs = zip(place, topology, strict=True)
    return "".join("c" if (at, kind) == ("f", "p") else at for at, kind in pairs)


def widest(one: Rim, other: Rim) -> Rim:
    return tuple((max(a[0], b[0]), max(a[1], b[1])) for a, b in zip(one, other, strict=True))


def minus(offset: Offset, origin: Offset) -> Offset:
    return tuple(a - b for a, b in zip(offset, origin, strict=True))


def _cost(operator: str, args: Sequence[Use]) -> int:
    if operator == "div" and abs(math.frexp(args[1].term.value)[0]) == 0.5:
        return 1  # a compiler multiplies instead, since that is exact
    return COSTS.get(operator, 1) if args else 0


def beneath(uses: Sequence[Use], *, leaves: Iterable[Term] = ()) -> list[Term]:
    """Every term that the uses are computed from, arguments first, looking through no leaf."""
    stop, found, pending = set(leaves), set[Term](), [use.term for use in uses]
    while pending:
        term = pending.pop()
        if term not in found:
            found.add(term)
            if term not in stop:
                pending += [arg.term for arg in term.args]
    return sorted(found, key=lambda term: term.serial)


def loaded(uses: Sequence[Use]) -> list[Store]:
    """The stores that the uses are computed from."""
    return [term.store for term in beneath(uses) if term.store is not None]
