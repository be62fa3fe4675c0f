"""A run goes round again when a model's code is repaired, yet each node is announced once."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.schemas.events import NodeFinished
from weatherproof.schemas.verdicts import is_sound


@dataclass
class Rounds:
    several: bool = False
    """Whether another round may follow."""
    held: dict[str, tuple[Node, NodeFinished]] = field(default_factory=dict)
    """The latest word on each node that another round could change."""
    _announced: set[str] = field(default_factory=set)
    _open: set[Node] = field(default_factory=set)
    """Those that rest on a model's code, or may be compared with code that does."""
    _judged: set[tuple[str, str]] = field(default_factory=set)

    def has_judged(self, node: Node) -> bool:
        """Whether an earlier round did the work, so that it is neither cached nor forced again."""
        return (str(node.name), node.key) in self._judged

    def finish(self, ledger: Ledger, node: Node, event: NodeFinished) -> None:
        name = str(node.name)
        if not self.several:
            ledger.record(event)
            return
        if node.written or node.peers or not self._open.isdisjoint(node.dependencies):
            self._open.add(node)
        if not event.cached and (is_sound(event.status) or event.status == "fail"):
            self._judged.add((name, node.key))
        self.held.pop(name, None)
        if name in self._announced:
            return
        if is_sound(event.status) and node not in self._open:
            self._announced.add(name)
            ledger.record(event)
        else:
            self.held[name] = node, event

    def end(self, ledger: Ledger) -> None:
        for _, event in self.held.values():
            ledger.record(event.model_copy(update={"time": datetime.now(UTC)}))
        self.held.clear()
