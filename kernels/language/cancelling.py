"""Find what the run cannot move, such as a value that is set against itself.

A name follows the run, so after ``before = integral(u)`` a test of ``integral(u) - before`` looks
at the state, and yet holds whatever the kernel does.
"""

from collections.abc import Callable, Container, Sequence
from itertools import pairwise

from weatherproof.kernels.language.formulas import Formulas
from weatherproof.schemas.graph import Elsewhere, Function, Given, Map, Node, Reduce, Shift

_KEEP_ZERO = ("abs", "add", "copy", "max", "min", "neg", "sqrt", "sub")
"""Each gives 0 if all its arguments are 0."""


def follows_the_run(node: Node, varying: Container[int]) -> bool:
    if isinstance(node, Given):
        return node.role in ("state", "result", "clock")
    if isinstance(node, Elsewhere):
        return node.where != "start"
    return any(arg in varying for arg in node.args)


class Influence:
    """What the run does to values of a set-up graph, which are asked for by their positions."""

    def __init__(self, setup: Sequence[Node], function: Callable[[int], Function]) -> None:
        self._formulas = Formulas(setup, function)
        self._varying: set[int] = set()
        self._looking: set[int] = set()
        """Computed from something that the run gives."""
        self._moving: set[int] = set()
        """Of those, the ones from which it has not dropped out."""
        self._zero: set[int] = set()
        """Of the rest, the ones that are 0."""

    def looks_at(self, values: Sequence[int]) -> bool:
        return not self._looking.isdisjoint(self._of(values))

    def moves(self, value: int) -> bool:
        return not self._moving.isdisjoint(self._of([value]))

    def movers(self, values: Sequence[int]) -> list[Given]:
        """What the run gives that can change them."""
        nodes, found, pending = self._formulas.nodes, set[int](), self._of(values)
        while pending:
            if (at := pending.pop()) in self._moving and at not in found:
                found.add(at)
                pending += nodes[at].args
        return [node for at in sorted(found) if isinstance(node := nodes[at], Given)]

    def cancels(self, sides: Sequence[int]) -> bool:
        """Whether one side is the next with a margin at most, or the run drops out of them all."""
        pairs = list(pairwise(formulas := self._of(sides)))
        return any(self._echoes(a, b) or self._echoes(b, a) for a, b in pairs) or (
            self.looks_at(sides) and self._moving.isdisjoint(formulas)
        )

    def vanishes(self, sides: Sequence[int]) -> bool:
        """Whether one is a value less itself, which meets even a bound that follows the run."""
        return not self._zero.isdisjoint(self._of(sides))

    def _echoes(self, value: int, other: int) -> bool:
        """``other`` is ``value``, or that with a fixed margin or factor."""
        node = self._formulas.nodes[other]
        following = [arg for arg in node.args if arg in self._varying]
        if isinstance(node, Map) and following == [value]:
            is_first = node.args[0] == value
            return node.operator in ("add", "mul") or (is_first and node.operator in ("sub", "div"))
        return value == other and value in self._varying

    def _of(self, values: Sequence[int]) -> list[int]:
        nodes = self._formulas.nodes
        known, formulas = len(nodes), self._formulas.of(values)
        for at in range(known, len(nodes)):
            if follows_the_run(nodes[at], self._varying):
                self._sort(at, nodes[at])
        return formulas

    def _sort(self, at: int, node: Node) -> None:
        self._varying.add(at)
        if isinstance(node, Given) or not self._looking.isdisjoint(node.args):
            self._looking.add(at)
        operator, zero = node.operator if isinstance(node, Map) else None, self._zero
        keeps_zero = operator in _KEEP_ZERO or isinstance(node, Reduce | Shift | Elsewhere)
        is_same = operator in ("sub", "div") and node.args[0] == node.args[1]
        if (
            (is_same and operator == "sub")
            or (keeps_zero and zero.issuperset(node.args))
            or (operator == "mul" and not zero.isdisjoint(node.args))
            or (operator == "div" and node.args[0] in zero)
        ):
            zero.add(at)
        elif isinstance(node, Given) or not (is_same or self._moving.isdisjoint(node.args)):
            self._moving.add(at)
