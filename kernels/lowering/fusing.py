"""Merge the passes over a row into a few loops, by an estimate of what each loop costs.

In one loop, values go from pass to pass in registers, and divisions overlap with other work. But a
loop that is too long runs out of registers, and of the instructions that a processor looks ahead.
"""

from collections import defaultdict
from collections.abc import Sequence
from operator import add

from weatherproof.kernels.lowering.keeping import Placement
from weatherproof.kernels.lowering.plan import (
    Buffer,
    Expression,
    Fused,
    Local,
    Operation,
    Pass,
    Read,
    Statement,
    parts,
)
from weatherproof.kernels.lowering.terms import COSTS, Offset, Term, Use

_DIVIDER = 3.2
"""Instructions that could issue while a division or a root takes one unit of its cost."""
_A_LOOP = 6
"""Instructions that it costs to have one more loop."""
_CROWDED = 160
"""A loop with this many operations takes twice as long over each as a short one does."""
_AN_ARRAY = 18
"""Instructions that could issue while a value of one array crosses to or from memory."""


def group_levels(placement: Placement, rolling: int, longest: int, written: int) -> list[range]:
    """The levels that are to share each loop, in the order that the loops run.

    Arithmetic, division and the traffic of the last pass, which has ``written`` arrays to fetch
    and put back, all overlap.
    """
    leads = [_along(rolling, span[rolling][1]) for span in placement.spans()]
    work: list[list[Term]] = [[] for _ in leads]
    reads: list[set[Use]] = [set() for _ in leads]
    for term, wants in placement.wanted.items():
        for level, at in wants if term.axes else ():
            if term.args:
                work[level].append(term)
            else:
                reads[level].add(Use(term, at).moved(leads[level]))
    for term, kept in placement.kept.items():
        for level, at in kept.readers:
            reads[level].add(Use(term, at).moved(leads[level]))
    newest = {Use(term, leads[kept.level]): kept.level for term, kept in placement.kept.items()}
    arrays = [{u.term for u in one if u.term.store and len(u.term.axes) == 2} for one in reads]
    traffic = _AN_ARRAY * (2 * written + len(arrays[0].difference(*arrays[1:])))

    def cost(levels: range) -> float:
        terms = [term for level in levels for term in work[level]]
        touched = {use for level in levels for use in reads[level]}
        loads = sum(newest.get(use, -1) not in levels for use in touched)
        dividing = sum(term.own_cost for term in terms if term.own_cost > 1)
        issuing = len(terms) * (1 + len(terms) / _CROWDED) + loads
        return _A_LOOP + max(issuing, _DIVIDER * dividing, traffic * (0 in levels))

    def can_share(levels: range) -> bool:
        """One call of the maths library would keep the whole loop scalar."""
        terms = [term for level in levels for term in work[level]]
        apart = any(term.own_cost > COSTS["sqrt"] for term in terms)
        apart |= any(level in placement.switches for level in levels)
        return len(levels) == 1 or (len(terms) < longest and not apart)

    best: list[tuple[float, list[range]]] = [(0, [])]
    for stop in range(1, len(leads) + 1):
        choices = []
        for start in reversed(range(stop)):
            if not can_share(levels := range(start, stop)):
                break
            choices.append((best[start][0] + cost(levels), [levels, *best[start][1]]))
        best.append(min(choices, key=lambda choice: choice[0]))
    return best[-1][1]


def _along(axis: int, by: int) -> Offset:
    return tuple(by * (other == axis) for other in range(3))


def fuse(passes: Sequence[Pass], others: Sequence[Pass], rolling: int) -> Fused:
    """``others`` are the passes of the nest that are not in this loop."""
    moved = []
    for one in passes:
        lead = _along(rolling, one.span[rolling][1])
        moved += [
            Statement(s.target, _ahead(s.value, lead), s.reduction, lead) for s in one.statements
        ]
    newest = {s.target: Read(s.target, s.at) for s in moved if isinstance(s.target, Buffer)}
    read_later: dict[Buffer, set[Read]] = defaultdict(set)
    last_read: dict[Buffer, int] = {}
    for position, statement in enumerate(moved):
        for read in (part for part in parts(statement.value) if isinstance(part, Read)):
            if isinstance(kept := read.source, Buffer) and newest.get(kept, read) != read:
                read_later[kept].add(read)
                last_read[kept] = position
    shared = {read.source for one in others for read in one.reads()}
    in_place = [
        buffer
        for buffer, reads in read_later.items()
        if buffer.depth == 2
        and buffer not in shared
        and all(_in_line(read.offset, rolling) for read in reads)
    ]

    statements: list[Statement] = []
    held: dict[Expression, Expression] = {}
    stores: dict[int, list[Statement]] = defaultdict(list)
    for position, statement in enumerate(moved):
        target, value = statement.target, _replaced(statement.value, held)
        if isinstance(target, Buffer):
            held[newest[target]] = local = Local(target.name)
            statements.append(Statement(local, value))
            if target in read_later or target in shared:
                after = last_read[target] if target in in_place else position
                stores[after].append(Statement(target, local, at=statement.at))
        else:
            statements.append(Statement(target, value, statement.reduction, statement.at))
        statements += stores[position]
    ends = zip(*(one.span for one in passes), strict=True)
    span = [(max(low for low, _ in each), min(high for _, high in each)) for each in ends]
    span[rolling] = max(one.span[rolling][0] - one.span[rolling][1] for one in passes), 0
    return Fused(list(passes), Pass(tuple(span), statements), frozenset(in_place))


def _in_line(offset: Offset, rolling: int) -> bool:
    return not any(by for axis, by in enumerate(offset) if axis != rolling)


def _ahead(value: Expression, by: Offset) -> Expression:
    if isinstance(value, Read):
        return Read(value.source, tuple(map(add, value.offset, by)))
    if isinstance(value, Operation):
        return Operation(value.operator, tuple(_ahead(arg, by) for arg in value.args))
    return value


def _replaced(value: Expression, held: dict[Expression, Expression]) -> Expression:
    if isinstance(value, Operation):
        return Operation(value.operator, tuple(_replaced(arg, held) for arg in value.args))
    return held.get(value, value)
