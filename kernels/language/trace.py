"""Record what a spec computes: one graph for the set-up, and one for each call of a function."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from weatherproof.kernels.language.cancelling import Influence, follows_the_run
from weatherproof.kernels.language.values import (
    EVERYWHERE,
    Margins,
    Number,
    Quantity,
    SpecError,
    Traced,
)
from weatherproof.schemas.errors import Location
from weatherproof.schemas.graph import (
    SCALAR,
    Call,
    Constant,
    Extend,
    Function,
    Given,
    Input,
    Loop,
    Node,
    Require,
    Sweep,
)
from weatherproof.schemas.ir import Saved
from weatherproof.schemas.units import DIMENSIONLESS, Dimension

if TYPE_CHECKING:
    from weatherproof.kernels.language.scope import Scope

MAX_WORK = 100_000
MAX_DEPTH = 120

HostWork = tuple[str, Location]
"""Something that no kernel can compute, and where the spec asks for it."""
Origin = tuple["Scope", ast.expr | ast.stmt] | None
"""The innermost syntax that was being compiled when a node was made. The IR does not keep it."""


@dataclass(frozen=True)
class Instance:
    """A finished function, with what is known of all that it calls."""

    function: Function
    guards: tuple[str, ...]
    """In the order in which they are met, so that a cause is numbered before its effects."""
    host_work: HostWork | None
    bodiless: tuple[str, Location] | None
    origins: Sequence[Origin]


class Graph:
    """The nodes of one function. A value from an enclosing graph becomes one more input."""

    def __init__(
        self, parent: Graph | None, *, pointwise: bool = False, repeated: bool = False
    ) -> None:
        self.parent = parent
        self.pointwise: bool = pointwise or (parent is not None and parent.pointwise)
        """Within a sweep, where a value exists on one level only."""
        self.repeated: bool = repeated or (parent is not None and parent.repeated)
        """Within a sweep, or a loop with ``break``."""
        self.nodes: list[Node] = []
        self.origins: list[Origin] = []
        self.actuals: list[Quantity] = []
        """What the caller passes for each input."""
        self.captured: dict[tuple[Graph, int], Traced] = {}
        self.varying: set[int] = set()
        """In the set-up graph: the nodes that change during a run, and so belong to a kernel."""
        self.instantaneous: set[int] = set()
        """Of those, the ones that follow the state or the time, and so change within a step."""
        self.host_work: dict[int, HostWork] = {}
        self.bodiless: dict[int, tuple[str, Location]] = {}
        """The calls that lead to a function with no body: its name, and where it is called."""


class Trace:
    """The state of one compilation."""

    def __init__(self) -> None:
        self.root = self.graph = Graph(None)
        self.topology = "---"
        self.instances: list[Instance] = []
        self.influence = Influence(self.root.nodes, lambda at: self.instances[at].function)
        self.origin: Origin = None
        self.kernel_nodes: list[int] = []
        """For each node of the kernel's entry, the one of the set-up graph that it was cut from."""
        self.guards: dict[str, Location] = {}
        self.extremes: dict[float, Location] = {}
        """Magnitudes that float32 cannot hold, and where each is first written."""
        self.required: set[str] = set()
        """The guards that a spec asked for with ``require``."""
        self.guarded: list[str] = []
        """The place of every guard so far."""
        self.active: list[object] = []
        """The functions being traced, to find recursion."""
        self.called: set[object] = set()
        """The body of every function called so far."""
        self.staged = False
        """Within a tendency, which must see the state and the time through its arguments."""
        self.rounds = 1
        """The product of the bounds of the enclosing loops."""
        self.files: dict[str, dict[str, bytes]] = {}
        """For each spec, its NetCDF files."""
        self.saved: dict[str, tuple[Saved, Traced]] = {}
        """What has been taken from them."""
        self._numbers: dict[Function, int] = {}
        self._work = 0
        self._depth = 0

    def spend(self, work: int = 1) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise SpecError(
                "spec_too_large",
                f"the spec expands to more than {MAX_WORK:,} operations",
                "a loop with no `break` is written out in full, and so is every call",
            )

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.spend()
        if self._depth >= MAX_DEPTH:
            raise SpecError(
                "spec_too_large",
                f"expressions and calls are nested more than {MAX_DEPTH} deep",
                "give parts of the expression names",
            )
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def inside(self, graph: Graph) -> Iterator[None]:
        outer, self.graph = self.graph, graph
        try:
            yield
        finally:
            self.graph = outer

    def interior(self, place: str) -> Margins:
        """The margins of a field that is known inside the walls alone."""
        reach = {"c": -1.0, "f": 0.0, "-": math.inf}
        return tuple(
            (reach[letter],) * 2 if kind == "w" else (math.inf, math.inf)
            for letter, kind in zip(place, self.topology, strict=True)
        )

    def emit(
        self,
        kind: type[Node],
        args: Sequence[Quantity] = (),
        place: str = SCALAR,
        dimension: Dimension | None = DIMENSIONLESS,
        *,
        logical: bool = False,
        margins: Margins | None = None,
        **attributes: Any,
    ) -> Traced:
        """Add a node to the current graph. By default it is known inside the walls alone."""
        self.spend()
        graph = self.graph
        operands = tuple(self.own(arg).node for arg in args)
        unit = str(dimension or DIMENSIONLESS)
        node = kind(args=operands, place=place, unit=unit, logical=logical, **attributes)
        position = len(graph.nodes)
        graph.nodes.append(node)
        graph.origins.append(self.origin)
        if isinstance(node, Call | Sweep | Loop):
            callee = self.instances[node.function]
            if callee.host_work:
                graph.host_work[position] = callee.host_work
            if callee.bodiless:
                graph.bodiless[position] = callee.bodiless
        if graph is self.root:
            if follows_the_run(node, graph.varying):
                graph.varying.add(position)
                if _is_instantaneous(node, graph.instantaneous):
                    graph.instantaneous.add(position)
            elif not isinstance(node, Extend):
                margins = None  # a static field reaches the kernel without a halo
        return Traced(graph, position, place, dimension, logical, margins or self.interior(place))

    def own(self, value: Quantity) -> Traced:
        """The value as a node of the current graph."""
        if isinstance(value, Number):
            return self.emit(
                Constant, dimension=value.dimension, logical=value.logical, value=value.value
            )
        if value.graph is self.graph:
            return value
        key = (value.graph, value.node)
        if key not in self.graph.captured:
            self.graph.captured[key] = self.input(value)
        return replace(value, graph=self.graph, node=self.graph.captured[key].node)

    def input(self, actual: Quantity, name: str | None = None) -> Traced:
        """A new input of the current graph, which the caller will fill with ``actual``."""
        argument = name
        if isinstance(actual, Traced):
            name = actual.graph.nodes[actual.node].name or name
        inner = self.emit(
            Input,
            place=actual.place,
            dimension=actual.dimension,
            logical=actual.logical,
            margins=EVERYWHERE,
            position=len(self.graph.actuals),
            argument=argument,
            name=name,
        )
        self.graph.actuals.append(actual)
        if isinstance(actual, Number):
            return inner
        return replace(actual, graph=inner.graph, node=inner.node, summand=None)

    def name(self, value: Traced, name: str) -> None:
        """Remember what the author called a value. The first name stays."""
        node = value.graph.nodes[value.node]
        if node.name is None and value.graph is self.graph:
            value.graph.nodes[value.node] = node.model_copy(update={"name": name})

    def finish(
        self,
        name: str,
        spec_id: str,
        results: Sequence[Quantity],
        direction: str | None = None,
        **origin: Any,
    ) -> int:
        """Close the current graph as a function, and give its number. Equal instances share one."""
        self.spend(8)  # about what closing a function costs, beside one operation
        positions = tuple(self.own(result).node for result in results)
        nodes = tuple(self.graph.nodes)
        function = Function(
            name=name,
            spec_id=spec_id,
            direction=direction,
            nodes=nodes,
            results=positions,
            **origin,
        )
        number = self._numbers.setdefault(function, len(self.instances))
        if number == len(self.instances):
            host_work = next(iter(self.graph.host_work.values()), None)
            bodiless = next(iter(self.graph.bodiless.values()), None)
            guards, origins = self.guards_in(nodes), self.graph.origins
            self.instances.append(Instance(function, guards, host_work, bodiless, origins))
        return number

    def guards_in(self, nodes: Sequence[Node]) -> tuple[str, ...]:
        """The guards of some nodes and of all that they call, in the order met."""
        guards: list[str] = []
        for node in nodes:
            if isinstance(node, Call | Sweep | Loop):
                guards += self.instances[node.function].guards
            if isinstance(node, Require | Loop):
                guards.append(node.guard)
        return tuple(dict.fromkeys(guards))

    def guard(self, held: Quantity, guard: str, where: Location) -> None:
        self.guards.setdefault(guard, where)
        if not (isinstance(held, Number) and held.value):
            self.guarded.append(held.place)
            self.emit(Require, (held,), held.place, guard=guard)

    def varies(self, value: Quantity) -> bool:
        """Whether a value of the set-up graph changes during a run."""
        return isinstance(value, Traced) and value.node in self.root.varying


def _is_instantaneous(node: Node, instantaneous: set[int]) -> bool:
    if isinstance(node, Given):
        return node.role == "state" or node.key == "t"
    return any(arg in instantaneous for arg in node.args)
