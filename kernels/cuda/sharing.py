"""Work out how a warp can go through a pass so that it computes each term once.

Its lanes lie side by side along the innermost axis, and march together along the outermost. A lane
gets a neighbour's value by a shuffle, and one from an earlier row out of its own registers. So
warps overlap a little, and each starts a few rows early. Across a third axis nothing is shared.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from weatherproof.kernels.cuda.launches import WARP
from weatherproof.kernels.lowering.plan import (
    AtStart,
    Buffer,
    Expression,
    Local,
    Nest,
    Operation,
    Pass,
    Read,
    Statement,
    parts,
)
from weatherproof.kernels.lowering.terms import Store, Term, Terms, Use, axes_of, beneath
from weatherproof.schemas.graph import SCALAR

_WHERE = re.compile(r"_([ijk][pm]\d+)+$")


@dataclass(eq=False)
class Value:
    """A term, as each lane computes it once in each row."""

    term: Term
    at: list[int]
    """Where, from the lane's point."""
    needed: list[tuple[int, int]]
    """For each axis, how far from the points of the pass it matters."""
    args: list[Fetch] = field(default_factory=list)
    kept: int = 0
    """For how many more rows."""
    rim: tuple[int, int] = (0, 0)
    """The lanes at each end of the warp in which it means nothing."""
    delay: int = 0
    """The rows before it means anything."""


class Fetch(NamedTuple):
    value: Value
    age: int
    """So many rows ago."""
    lane: int
    """So many lanes along."""


@dataclass
class March:
    values: list[Value]
    """Arguments first."""
    results: list[tuple[Statement, Fetch]]
    sources: dict[Store, Local | Store | Buffer]
    """What each load stands for."""

    def __post_init__(self) -> None:
        self.rim, self.delay = _reach([fetch for _, fetch in self.results])
        self.width = WARP - sum(self.rim)

    def fetches(self) -> Iterator[Fetch]:
        yield from (fetch for value in self.values for fetch in value.args)
        yield from (fetch for _, fetch in self.results)

    def shuffles(self) -> int:
        return len({fetch for fetch in self.fetches() if fetch.lane})

    def registers(self) -> int:
        """The most values that a lane holds at once, counting loads made a row ahead."""
        last = {fetch.value: at for at, value in enumerate(self.values) for fetch in value.args}
        last |= {fetch.value: len(self.values) for _, fetch in self.results}
        changes = [0] * (len(self.values) + 1)
        for at, value in enumerate(self.values):
            if value.term.store:
                changes[0] += 1 + bool(value.term.axes)
            elif value.term.args:
                changes[at] += 1
            if value.term.axes:
                changes[0] += value.kept
                changes[last[value]] -= 1
        held = most = 0
        for change in changes:
            most = max(most, held := held + change)
        return most


def plan_march(nest: Nest, one: Pass) -> March | None:
    """None if it cannot march: a sum's order is fixed, and a sweep has an order of its own."""
    axes = axes_of(nest.over)
    totals = any(s.reduction and not flag(one, s) for s in one.statements)
    swept = any(isinstance(part, AtStart) for s in one.statements for part in parts(s.value))
    if len(axes) < 2 or totals or swept or nest.recurrence:
        return None
    reader = _Reader(nest.over)
    written = [(s, use) for s in one.statements if (use := reader.read(s)) is not None]
    inner, *middle, outer = axes

    def key(use: Use) -> tuple[Term, tuple[int, ...]]:
        return use.term, tuple(use.offset[axis] for axis in middle)

    # Each term is computed as late as its readers allow, and as near as it can be to their lane.
    wanted: dict[Term, list[tuple[Use, list[tuple[int, int]]]]] = defaultdict(list)
    for _, use in written:
        wanted[use.term].append((use, [(by, by) for by in use.offset]))
    values: dict[tuple[Term, tuple[int, ...]], Value] = {}
    for term in reversed(beneath([use for _, use in written])):
        for place in dict.fromkeys(key(use) for use, _ in wanted[term]):
            uses, ranges = zip(*(it for it in wanted[term] if key(it[0]) == place), strict=True)
            at = list(uses[0].offset)
            at[inner] = min((use.offset[inner] for use in uses), key=abs)
            at[outer] = max(use.offset[outer] for use in uses)
            needed = [
                (min(r[a][0] for r in ranges), max(r[a][1] for r in ranges)) for a in range(3)
            ]
            values[place] = Value(term, at, needed)
            for arg in term.args:
                moved = [
                    (lo + by, hi + by) for (lo, hi), by in zip(needed, arg.offset, strict=True)
                ]
                wanted[arg.term].append((arg.moved(tuple(at)), moved))

    def fetch(use: Use) -> Fetch:
        value = values[key(use)]
        age = value.at[outer] - use.offset[outer]
        value.kept = max(value.kept, age)
        return Fetch(value, age, use.offset[inner] - value.at[inner])

    ordered = list(reversed(values.values()))
    for value in ordered:
        value.args = [fetch(arg.moved(tuple(value.at))) for arg in value.term.args]
        value.rim, value.delay = _reach(value.args)
    march = March(ordered, [(s, fetch(use)) for s, use in written], reader.sources)
    return march if march.width >= WARP // 4 else None


def flag(one: Pass, statement: Statement) -> tuple[float, float] | None:
    """For an extreme of two constants: its value until a point says otherwise, and after."""
    named = (s.value for s in one.statements if s.target is statement.value)
    match next(named, statement.value):
        case Operation("where", (_, float(a), float(b))) if a != b:
            pair = min(a, b), max(a, b)
            return {"max": pair, "min": pair[::-1]}.get(statement.reduction or "")
    return None


def _reach(fetches: list[Fetch]) -> tuple[tuple[int, int], int]:
    low = max([0, *(one.value.rim[0] - one.lane for one in fetches)])
    high = max([0, *(one.value.rim[1] + one.lane for one in fetches)])
    return (low, high), max([0, *(one.value.delay + one.age for one in fetches)])


class _Reader:
    """Turns statements back into terms, in which work that differs by a shift is one."""

    def __init__(self, over: str) -> None:
        self.over, self.terms = over, Terms()
        self.sources: dict[Store, Local | Store | Buffer] = {}
        self._loads: dict[Local | Store | Buffer, Use] = {}
        self._made: dict[Local | Store | Buffer, Use] = {}

    def read(self, statement: Statement) -> Use | None:
        """Its value, if it writes to memory."""
        target, use = statement.target, self._use(statement.value)
        if not isinstance(target, Store):
            self._made[target] = use
            use.term.called = use.term.called or _WHERE.sub("", target.name)
        return None if isinstance(target, Local) else use

    def _use(self, value: Expression) -> Use:
        match value:
            case float():
                return self.terms.constant(value)
            case Operation(operator, args):
                return self.terms.apply(operator, *map(self._use, args))
            case Read(source, offset):
                return self._leaf(source).moved(offset)
        assert isinstance(value, Local), "only a sweep asks where it starts"
        return self._leaf(value)

    def _leaf(self, source: Local | Store | Buffer) -> Use:
        if source in self._made:
            return self._made[source]
        if source not in self._loads:
            place = source.place if isinstance(source, Store) else SCALAR
            store = Store(source.name, self.over if isinstance(source, Buffer) else place)
            self.sources[store], self._loads[source] = source, self.terms.load(store)
        return self._loads[source]
