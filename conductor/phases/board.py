"""Which nodes are decided, and what each decision settles for the others. No effects."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from weatherproof.schemas.verdicts import Status, is_sound

N = TypeVar("N", bound=Hashable)


class Stop(NamedTuple, Generic[N]):
    node: N
    status: Literal["blocked", "cancelled"]
    cause: N
    """The node whose failure began it."""


class Board(Generic[N]):
    def __init__(
        self, dependencies: Mapping[N, Sequence[N]], wanted: Collection[N], *, keep_going: bool
    ) -> None:
        """``dependencies`` lists dependencies before dependents."""
        self.statuses: dict[N, Status] = {}
        self._dependencies, self._wanted, self._keep_going = dependencies, wanted, keep_going
        self._dependents: dict[N, list[N]] = {node: [] for node in dependencies}
        for node, beneath in dependencies.items():
            for dependency in beneath:
                self._dependents[dependency].append(node)
        self._waiting = {node: len(above) for node, above in self._dependents.items()}

    def undecided(self) -> list[N]:
        return [node for node in self._dependencies if node not in self.statuses]

    def open(self, known: Callable[[N], Status | None]) -> tuple[list[N], list[Stop[N]]]:
        """Take in what is known already, before anything is cancelled for want of a use.

        A sound status or a failure counts only on sound dependencies, since it was reached on them.
        """
        taken: list[N] = []
        tainted: set[N] = set()
        for node, beneath in self._dependencies.items():
            statuses = [self.statuses.get(dependency) for dependency in beneath]
            if not tainted.isdisjoint(beneath):
                tainted.add(node)
            elif (status := known(node)) and (status == "error" or None not in statuses):
                self._mark(node, status)
                taken.append(node)
                if not is_sound(status):
                    tainted.add(node)
        return taken, self._consequences([n for n in taken if not is_sound(self.statuses[n])])

    def decide(self, node: N, status: Status) -> list[Stop[N]]:
        """Record a status; give the nodes that it blocks, and those that can no longer matter."""
        self._mark(node, status)
        if is_sound(status):
            return []
        # An error cancels nothing: whether a sibling's failure came out would depend on timing.
        return self._consequences([node], cancel=status == "fail")

    def _mark(self, node: N, status: Status) -> None:
        self.statuses[node] = status
        for dependency in self._dependencies[node]:
            self._waiting[dependency] -= 1

    def _consequences(self, failed: Sequence[N], *, cancel: bool = True) -> list[Stop[N]]:
        stops: list[Stop[N]] = []

        def spread(
            starts: list[tuple[N, N]],
            neighbours: Callable[[N], Sequence[N]],
            status: Literal["blocked", "cancelled"],
        ) -> None:
            pending = deque(starts)
            while pending:
                node, cause = pending.popleft()
                for other in neighbours(node):
                    if other not in self.statuses:
                        self._mark(other, status)
                        stops.append(Stop(other, status, cause))
                        pending.append((other, cause))

        def useless(node: N) -> list[N]:
            return [
                d for d in self._dependencies[node] if not (self._waiting[d] or d in self._wanted)
            ]

        origins = [(node, node) for node in failed]
        spread(origins, self._dependents.__getitem__, "blocked")
        if cancel and not self._keep_going:
            spread([*origins, *((stop.node, stop.cause) for stop in stops)], useless, "cancelled")
        return stops
