"""Where a node whose tests compare targets waits for its peers' evidence."""

import asyncio
from collections import defaultdict

from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import Placement


class Meeting:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], Node] = {}
        self._arrivals: dict[tuple[str, str], asyncio.Event] = defaultdict(asyncio.Event)

    def arrive(self, node: Node) -> None:
        """The node will run no more cases, whatever became of it."""
        key = node.spec_id, node.placement.label
        self._nodes[key] = node
        self._arrivals[key].set()

    async def wait_for(self, spec_id: str, placement: Placement) -> Node:
        await self._arrivals[spec_id, placement.label].wait()
        return self._nodes[spec_id, placement.label]
