"""Plan one loop nest: its tiles, its buffers, and the statements of each pass."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from sys import maxsize

from weatherproof.kernels.lowering.extremes import take_extremes_early
from weatherproof.kernels.lowering.fusing import fuse, group_levels
from weatherproof.kernels.lowering.keeping import Kept, Placement, place_terms
from weatherproof.kernels.lowering.naming import name_of
from weatherproof.kernels.lowering.plan import (
    AtStart,
    Buffer,
    Expression,
    Local,
    Nest,
    Operation,
    Pass,
    Read,
    Span,
    Statement,
    parts,
)
from weatherproof.kernels.lowering.regions import place_in_rows
from weatherproof.kernels.lowering.terms import (
    HERE,
    Recurrence,
    Rim,
    Store,
    Term,
    Use,
    beneath,
    minus,
)
from weatherproof.schemas.targets import Lowering

_LONGEST_LINE = 24
"""An expression with more parts than this is given a name, so that source stays readable."""
_BUFFER_VALUES = 1 << 16
"""Buffers live on a thread's stack, and should stay in its cache."""
_SWEPT_STRIP = 512
"""A sweep cannot share out its own axis, so its tiles are narrow enough for there to be many."""


@dataclass(frozen=True)
class Write:
    store: Store
    value: Use
    reduction: str | None = None


def plan_nest(
    over: str,
    writes: Sequence[Write],
    stored: Mapping[Term, Write],
    options: Lowering,
    recurrence: Recurrence | None = None,
    topology: str = "www",
) -> Nest:
    """``stored`` holds the terms that an earlier nest has left in memory.

    Without a ``topology``, any axis may end in walls.
    """
    axes = [axis for axis in range(3) if over[axis] != "-"]
    results = [write.value for write in writes]
    terms = [term for term in beneath(results, leaves=stored) if term.args and term not in stored]
    eligible = {t for t in terms if len(t.axes) == len(axes) and not (t.logical or recurrence)}
    in_rows = len(axes) == 2 and options.roll and options.fuse_below > 0
    if in_rows:
        fields = [write.value for write in writes if not write.reduction] or results
        checks = [value for value in results if value not in fields]
        placement = place_in_rows(terms, fields, checks, eligible, options.threshold)
    else:
        placement = place_terms(terms, results, eligible, options.threshold)

    rolling = axes[-1] if len(axes) > 1 and placement.kept and options.roll else None
    written = sum(not write.reduction for write in writes)
    loops = group_levels(placement, axes[1], options.fuse_below, written) if in_rows else []
    spans = placement.spans(axes, loops)
    buffers = {term: _buffer(term, one, spans, rolling) for term, one in placement.kept.items()}
    writer = _Statements(terms, placement, stored, buffers)
    passes = [writer.one_pass(level, spans[level], writes) for level in reversed(range(len(spans)))]
    if in_rows:
        unkept = take_extremes_early(passes, topology)
        buffers = {term: buffer for term, buffer in buffers.items() if buffer not in unkept}
    fused = []
    for levels in (levels for levels in loops if len(levels) > 1):
        first, stop = len(passes) - levels.stop, len(passes) - levels.start
        fused.append(fuse(passes[first:stop], passes[:first] + passes[stop:], axes[1]))
    in_place = {buffer for one in fused for buffer in one.in_place}
    depths = {buffer: 1 if buffer in in_place else buffer.depth for buffer in buffers.values()}
    tile = _tile(axes, depths, rolling, options)
    if recurrence is not None:
        tile |= {axes[0]: min(options.strip, _SWEPT_STRIP), recurrence.axis: None}
    return Nest(over, tile, rolling, writer.invariants, passes, recurrence, fused, (writes, stored))


def plan_rim(over: str, writes: Sequence[Write], rim: Rim, options: Lowering) -> Nest:
    """One pass that also writes past the ends, along axes with no tiles, which would overlap."""
    nest = plan_nest(over, writes, {}, options.model_copy(update={"store_above": maxsize}))
    (only,), nest.planned_from = nest.passes, None
    only.span = tuple((-low, high) for low, high in rim)
    nest.tile |= {axis: None for axis in nest.tile if any(rim[axis])}
    return nest


def _buffer(term: Term, kept: Kept, spans: Sequence[Span], rolling: int | None) -> Buffer:
    depth = 1
    if rolling is not None:
        newest = spans[kept.level][rolling][1] + kept.anchor[rolling]
        depth += newest - min(
            spans[reader][rolling][1] + at[rolling] for reader, at in kept.readers
        )
    return Buffer(name_of(Use(term)), spans[kept.level], depth)


def _tile(
    axes: Sequence[int], depths: Mapping[Buffer, int], rolling: int | None, options: Lowering
) -> dict[int, int | None]:
    sizes = [options.strip, options.rows, options.band]
    tile = dict(zip(axes, sizes if len(axes) == 3 else sizes[::2], strict=False))
    flat = [axis for axis in axes if axis != rolling]

    def values() -> int:
        return sum(
            depth * prod(tile[a] + buffer.span[a][1] - buffer.span[a][0] for a in flat)
            for buffer, depth in depths.items()
        )

    while values() > _BUFFER_VALUES and any(tile[axis] > 1 for axis in flat):
        # Long rows matter more than many, so the outer axis gives way until it is much the shorter.
        axis = flat[-1] if tile[flat[-1]] * 16 > tile[flat[0]] and tile[flat[-1]] > 1 else flat[0]
        tile[axis] //= 2
    return dict(tile)


def _picks_a_place(condition: Expression, one: Expression, other: Expression) -> bool:
    if isinstance(condition, AtStart):  # there is no level before the first to read
        return False
    return isinstance(one, Read) and isinstance(other, Read) and one != other


class _Statements:
    """Turns terms into statements, naming those that are shared, long, or named by the author."""

    def __init__(
        self,
        terms: Sequence[Term],
        placement: Placement,
        stored: Mapping[Term, Write],
        buffers: Mapping[Term, Buffer],
    ) -> None:
        self.terms, self.stored, self.buffers = terms, stored, buffers
        self.wanted, self.kept, self.switches = placement.wanted, placement.kept, placement.switches
        self.invariants: list[Statement] = []
        self.scalars: dict[Use, Expression] = {}
        everywhere = Counter(arg for term in terms for arg in term.args)
        outside = {arg for term in terms if term.axes for arg in term.args}
        for term in terms:
            if not term.axes:
                shared = everywhere[Use(term)] > 1 or Use(term) in outside
                self.scalars[Use(term)] = self._compute(
                    Use(term), {}, self.invariants, shared=shared
                )

    def one_pass(self, level: int, span: Span, writes: Sequence[Write]) -> Pass:
        uses = [
            Use(term, offset)
            for term in self.terms
            if term.axes
            for its, offset in sorted(self.wanted[term])
            if its == level
        ]
        counts = Counter(arg.moved(use.offset) for use in uses for arg in use.term.args)
        counts.update(write.value for write in writes if level == 0)
        statements: list[Statement] = []
        known: dict[Use, Expression] = {}
        for use in uses:
            buffer = self.buffers.get(use.term)
            if buffer is None:
                known[use] = self._compute(use, known, statements, shared=counts[use] > 1)
            else:
                statements.append(Statement(buffer, self._operation(use, known, statements)))
                known[use] = Read(buffer, HERE)
        if level == 0:
            statements += [
                Statement(w.store, self._value(w.value, known), w.reduction) for w in writes
            ]
        switch = self.switches.get(level)
        return Pass(span, statements, switch=switch and self._value(switch, known))

    def _compute(
        self,
        use: Use,
        known: Mapping[Use, Expression],
        statements: list[Statement],
        *,
        shared: bool,
    ) -> Expression:
        value = self._operation(use, known, statements)
        if not (shared or use.term.name or sum(1 for _ in parts(value)) > _LONGEST_LINE):
            return value
        local = Local(name_of(use), use.term.logical)
        statements.append(Statement(local, value))
        return local

    def _operation(
        self, use: Use, known: Mapping[Use, Expression], statements: list[Statement]
    ) -> Operation:
        args = [self._value(arg.moved(use.offset), known) for arg in use.term.args]
        if all(isinstance(arg, float) for arg in args):
            # A compiler would fold this, and refuse a 1/0 even in an arm that is never chosen.
            statements.append(Statement(local := Local("constant"), args[0]))
            args[0] = local
        elif use.term.operator == "where" and _picks_a_place(*args):
            # Left in the arms, they become a gather, for which some processors have no vector form.
            for arm in (1, 2):
                read = use.term.args[arm].moved(use.offset)
                local = Local(name_of(read), read.term.logical)
                statements.append(Statement(local, args[arm]))
                args[arm] = local
        return Operation(use.term.operator, tuple(args))

    def _value(self, use: Use, known: Mapping[Use, Expression]) -> Expression:
        term = use.term
        if use in known:
            return known[use]
        if use in self.scalars:
            return self.scalars[use]
        if term in self.stored:
            return Read(self.stored[term].store, minus(use.offset, self.stored[term].value.offset))
        if term in self.buffers:
            return Read(self.buffers[term], minus(use.offset, self.kept[term].anchor))
        if term.store is not None:
            return Read(term.store, use.offset)
        return term.value if term.starts is None else AtStart(term.starts)
