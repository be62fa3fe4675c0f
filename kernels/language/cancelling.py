"""Find a requirement that the run cannot move, such as one that sets a value against itself.

A name follows the run, so after ``before = integral(u)`` a test of ``integral(u) - before`` looks
at the state, and yet holds whatever the kernel does.
"""

from collections.abc import Sequence
from itertools import pairwise

from weatherproof.kernels.language.trace import Trace, follows_the_run
from weatherproof.schemas.graph import Elsewhere, Given, Map, Reduce, Shift, cone

_KEEP_ZERO = ("abs", "add", "copy", "max", "min", "neg", "sqrt", "sub")
"""Each gives 0 if all its arguments are 0."""


def cancels(trace: Trace, sides: Sequence[int]) -> bool:
    """Whether two sides of a comparison are one formula, or the run drops out of them all."""
    nodes, sides = trace.formulas.nodes, trace.formulas.of(sides)
    varying: set[int] = set()
    zero: set[int] = set()
    moving: set[int] = set()
    is_looked_at = False
    for at in _walk(trace, sides):
        if not follows_the_run(node := nodes[at], varying):
            continue
        varying.add(at)
        operator = node.operator if isinstance(node, Map) else None
        keeps_zero = operator in _KEEP_ZERO or isinstance(node, Reduce | Shift | Elsewhere)
        is_same = operator in ("sub", "div") and node.args[0] == node.args[1]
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
    is_mirrored = any(a == b and a in varying for a, b in pairwise(sides))
    return is_mirrored or (is_looked_at and moving.isdisjoint(sides))


def looks_at(trace: Trace, roots: Sequence[int]) -> bool:
    """Whether they follow a value that the run computes."""
    used = (trace.formulas.nodes[at] for at in _walk(trace, trace.formulas.of(roots)))
    return any(isinstance(node, Given) and follows_the_run(node, set()) for node in used)


def _walk(trace: Trace, formulas: Sequence[int]) -> list[int]:
    positions = cone(trace.formulas.nodes, formulas, through_start=False)
    trace.spend(len(positions) // 50)  # a walk is cheap, but every requirement makes one
    return sorted(positions)
