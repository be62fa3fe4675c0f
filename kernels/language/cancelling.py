"""Find a requirement that sets a value against itself.

A name follows the run, so after ``before = integral(u)`` a test of ``integral(u) - before`` looks
at the state, and yet holds whatever the kernel does.
"""

from collections.abc import Sequence
from itertools import pairwise

from weatherproof.kernels.language.trace import Trace
from weatherproof.schemas.graph import Elsewhere, Given, Map, Reduce, Shift, cone

_KEEP_ZERO = ("abs", "add", "copy", "max", "min", "neg", "sqrt", "sub")
"""Each gives 0 if all its arguments are 0."""


def cancels(trace: Trace, sides: Sequence[int]) -> bool:
    """Whether two sides of a comparison are one formula, or the run drops out of them all."""
    nodes, varying = trace.root.nodes, trace.root.varying
    if any(a in varying and _are_same(trace, a, b) for a, b in pairwise(sides)):
        return True
    zero: set[int] = set()
    moving: set[int] = set()
    is_looked_at = False
    for at in sorted(cone(nodes, sides, through_start=False) & varying):
        node = nodes[at]
        operator = node.operator if isinstance(node, Map) else None
        keeps_zero = operator in _KEEP_ZERO or isinstance(node, Reduce | Shift | Elsewhere)
        is_same = operator in ("sub", "div") and _are_same(trace, *node.args)
        is_looked_at |= isinstance(node, Given)
        if (
            (is_same and operator == "sub")
            or (keeps_zero and zero.issuperset(node.args))
            or (operator == "mul" and not zero.isdisjoint(node.args))
            or (operator == "div" and node.args[0] in zero)
        ):
            zero.add(at)
        elif isinstance(node, Given) or not (is_same or moving.isdisjoint(node.args)):
            moving.add(at)
    return is_looked_at and moving.isdisjoint(sides)


def _are_same(trace: Trace, first: int, second: int) -> bool:
    """The same operations on the same values, whatever their names."""
    nodes, pending, seen = trace.root.nodes, [(first, second)], set[tuple[int, int]]()
    while pending:
        if (pair := pending.pop()) in seen or pair[0] == pair[1]:
            continue
        seen.add(pair)
        trace.spend(int(len(seen) % 50 == 0))
        one, other = (nodes[at] for at in pair)
        shaped = other.model_copy(update={"args": one.args, "name": one.name})
        if len(one.args) != len(other.args) or one != shaped:
            return False
        pending += zip(one.args, other.args, strict=True)
    return True
