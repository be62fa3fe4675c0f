"""The set-up graph with its calls written out, in which equal formulas are one node."""

from collections.abc import Callable, Container, Sequence

from weatherproof.schemas.graph import Call, Function, Given, Input, Node, Result


class Formulas:
    """Grows as it is asked. A sweep, a loop and a function with no body stay closed."""

    def __init__(self, setup: Sequence[Node], function: Callable[[int], Function]) -> None:
        self._setup, self._function = setup, function
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._written: dict[int, Sequence[int]] = {}

    def of(self, positions: Sequence[int]) -> list[int]:
        """Where some values of the set-up graph stand among ``nodes``."""
        return self._write(self._setup, positions, (), self._written)

    def _write(
        self,
        nodes: Sequence[Node],
        wanted: Sequence[int],
        actuals: Sequence[int],
        written: dict[int, Sequence[int]],
    ) -> list[int]:
        """``written`` has one value for each node, or all the results of a call that is open."""
        for at in _unwritten(nodes, wanted, written):
            node = nodes[at]
            if isinstance(node, Input):
                written[at] = [actuals[node.position]]
            elif isinstance(node, Result) and self._opened(nodes[node.args[0]]):
                written[at] = [written[node.args[0]][node.position]]
            else:
                args = tuple(written[arg][0] for arg in node.args)
                callee = self._opened(node)
                written[at] = (
                    self._write(callee.nodes, callee.results, args, {})
                    if callee
                    else [self._number(node.model_copy(update={"args": args, "name": None}))]
                )
        return [written[at][0] for at in wanted]

    def _opened(self, node: Node) -> Function | None:
        callee = self._function(node.function) if isinstance(node, Call) else None
        return None if callee is None or callee.reads else callee

    def _number(self, node: Node) -> int:
        new = len(self.nodes)
        number = new if isinstance(node, Given) else self._numbers.setdefault(node, new)
        if number == new:
            self.nodes.append(node)
        return number


def _unwritten(nodes: Sequence[Node], wanted: Sequence[int], written: Container[int]) -> list[int]:
    """In order. It stops at what is written, so that many questions cost no more than one."""
    found, pending = set[int](), list(wanted)
    while pending:
        if (at := pending.pop()) not in found and at not in written:
            found.add(at)
            pending += nodes[at].args
    return sorted(found)
