"""The nodes of a kernel that its spec answers for, each with the text that it came from."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Origin, Trace
from weatherproof.schemas.graph import Call, Function, Loop, Node, Program, Sweep, cone

_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Body:
    """One function of a kernel."""

    number: int
    function: Function
    origins: Sequence[Origin]
    live: frozenset[int]
    """The nodes that a result depends on. Others serve guards, or nothing."""
    pointwise: bool


@dataclass(frozen=True)
class Site:
    body: Body
    position: int
    scope: Scope
    syntax: ast.expr | ast.stmt

    @property
    def node(self) -> Node:
        return self.body.function.nodes[self.position]

    def quote(self, part: ast.expr) -> str:
        text = self.scope.quote(part)
        half = _LONGEST_QUOTE // 2
        return f"`{text}`" if len(text) <= _LONGEST_QUOTE else f"`{text[:half]}...{text[-half:]}`"

    def shares_its_text(self, position: int) -> bool:
        origin = self.body.origins[position]
        return origin is not None and origin[1] is self.syntax


def bodies(program: Program, trace: Trace) -> list[Body]:
    """Follow the calls of the program and of the trace side by side, from the entry."""
    found: dict[int, Body] = {}

    def visit(
        number: int, traced: Sequence[Node], origins: Sequence[Origin], *, pointwise: bool
    ) -> None:
        function = program.functions[number]
        live = frozenset(cone(function.nodes, function.results))
        found[number] = Body(number, function, origins, live, pointwise)
        for node, twin in ((function.nodes[at], traced[at]) for at in sorted(live)):
            if isinstance(node, Call | Sweep | Loop) and node.function not in found:
                assert isinstance(twin, Call | Sweep | Loop)
                callee = trace.instances[twin.function]
                within = pointwise or isinstance(node, Sweep)
                visit(node.function, callee.function.nodes, callee.origins, pointwise=within)

    root, kept = trace.root, trace.kernel_nodes
    nodes, origins = [root.nodes[at] for at in kept], [root.origins[at] for at in kept]
    visit(len(program.functions) - 1, nodes, origins, pointwise=False)
    return [found[number] for number in sorted(found)]


def own_sites(body: Body, spec_id: str) -> Iterator[Site]:
    """Those written in the spec's scheme: not in its tests, nor in what it depends on."""
    for position in sorted(body.live):
        origin = body.origins[position]
        if origin is None or body.function.nodes[position].op == "input":
            continue
        scope, syntax = origin
        if scope.spec_id == spec_id and not scope.source.location.path.endswith("tests.md"):
            yield Site(body, position, scope, syntax)
