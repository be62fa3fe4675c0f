"""What the interpreter would spend on some nodes, reckoned from their places alone."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from weatherproof.kernels.reference.layout import Layout
from weatherproof.schemas.graph import Function, Node

_OVERHEAD = 2000
"""An operation on fewer points takes about as long as one on this many."""


class Weight(NamedTuple):
    values: int
    """The most that are held at once."""
    operations: int
    """One for each node at each point, with every round of every loop."""


class Scales:
    def __init__(self, functions: Sequence[Function], layout: Layout) -> None:
        self._functions, self._layout = functions, layout
        self._points: dict[str, int] = {}
        self._weighed: dict[tuple[int, int | None], tuple[Weight, int]] = {}

    def weigh(
        self,
        nodes: Sequence[Node],
        order: Iterable[tuple[int, Sequence[int]]],
        level: int | None = None,
    ) -> Weight:
        """Each position comes with those that it needs. A value is let go after its last use.

        Within a sweep, ``level`` is the axis along which values have only one.
        """
        order = list(order)
        uses = Counter(need for _, needs in order for need in needs)
        sizes: dict[int, int] = {}
        held = most = operations = 0
        for position, needs in order:
            (within, work), sizes[position] = self._node(nodes[position], level)
            most, operations = max(most, held + within), operations + work
            held += sizes[position]
            for need in needs:
                uses[need] -= 1
                held -= 0 if uses[need] else sizes.pop(need, 0)
        return Weight(most, operations)

    def _node(self, node: Node, level: int | None) -> tuple[Weight, int]:
        """Its own weight, and how many values it leaves."""
        points = self._count(node.place, level)
        if node.op == "call":
            return self._function(node.function, level)
        if node.op == "loop":
            (values, work), left = self._function(node.function, level)
            return Weight(values + left, work * node.limit), left
        if node.op == "sweep":
            (values, work), _ = self._function(node.function, node.axis)
            left = points * len(self._functions[node.function].results)
            return Weight(values + left, work * points // self._count(node.place, node.axis)), left
        if node.op in ("input", "require"):
            return Weight(0, _OVERHEAD), 0
        return Weight(points, max(points, _OVERHEAD)), points

    def _function(self, number: int, level: int | None) -> tuple[Weight, int]:
        if (number, level) not in self._weighed:
            function = self._functions[number]
            nodes = function.nodes
            weight = self.weigh(nodes, enumerate(node.args for node in nodes), level)
            left = sum(self._count(nodes[result].place, level) for result in function.results)
            self._weighed[number, level] = weight, left
        return self._weighed[number, level]

    def _count(self, place: str, level: int | None) -> int:
        if level is not None:
            place = place[:level] + "-" + place[level + 1 :]
        if place not in self._points:
            self._points[place] = math.prod(self._layout.shape(place))
        return self._points[place]
