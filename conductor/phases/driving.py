"""Drive a settled plan at all its sites. Each goes at its own pace, and holds back no other."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from weatherproof.conductor.blocking import together
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.meeting import Meeting
from weatherproof.conductor.phases.orchestration import Orchestration
from weatherproof.conductor.phases.rounds import Rounds
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.planning.settling import Request, Settled
from weatherproof.conductor.sites.dispatch import OtherMachineError
from weatherproof.conductor.sites.fingerprints import Fingerprints
from weatherproof.schemas.jobs import sandbox_required
from weatherproof.schemas.verdicts import NodeResult

T = TypeVar("T")


class Driver:
    def __init__(self, context: Context, request: Request) -> None:
        self.rounds = Rounds()
        self._context, self._options = context, request.options
        self._placements = request.placements
        self._probed: set[str] = set()
        self._fingerprints: Fingerprints = {}
        self._sites: dict[str, Orchestration] = {}

    def results(self) -> tuple[NodeResult, ...]:
        return tuple(result for site in self._sites.values() for result in site.results())

    def undecided(self) -> list[Node]:
        return [node for site in self._sites.values() for node in site.undecided()]

    def _plan(self, settled: Settled, site: str) -> Orchestration:
        nodes = settled.nodes(self._context.workspace.root, site, self._fingerprints)
        self._sites[site] = Orchestration(nodes, set(settled.asked), self._options, self.rounds)
        return self._sites[site]

    async def prepare(self, settled: Settled) -> None:
        """Plan from what is remembered, and probe only the sites that have work to do."""
        self._fingerprints = self._context.memory.recall(self._placements)
        while True:  # a new compiler at one site gives work to those that compare with it
            busy = {s for s in self._context.dispatchers if self._plan(settled, s).has_work}
            if busy <= self._probed or self._options.phase == "compile":
                return
            await self.probe(busy)

    async def probe(self, sites: set[str]) -> None:
        if self._options.phase == "compile":
            return
        fresh = sites - self._probed
        due = [p for p in self._placements if p.site_name in fresh]
        if self._options.phase == "generate":  # only Fortran's gate, here, can use a compiler
            due = [p for p in due if p.site.is_local and p.language == "fortran"]
        self._fingerprints |= await self._context.preflight(due)
        self._probed |= sites

    def require_sandboxes(self, placements: Sequence[Placement]) -> None:
        """Behind a queue it was another machine that was probed, so there the job itself asks."""
        for one in placements if self._options.phase in ("build", "validate") else ():
            known = self._fingerprints.get(one.key) if one.site.scheduler == "none" else None
            sandbox = known.machine.sandbox if known else ""
            if sandbox.startswith("none") and not one.site.unsandboxed_model_code:
                raise sandbox_required(one.site_name, sandbox)

    async def run(self, settled: Settled) -> None:
        """Straight after ``prepare``, whose plans are the first to be tried."""
        context, meeting = self._context, Meeting()

        async def one(site: str) -> None:
            prepared = [self._sites[site]]

            async def attempt() -> None:
                planned = prepared.pop() if prepared else self._plan(settled, site)
                await planned.run(context, meeting)

            here = [placement for placement in self._placements if placement.site_name == site]
            await on_the_real_machine(context, here, self._fingerprints, attempt)
            await context.dispatchers[site].close()

        await together(map(one, context.dispatchers))


async def on_the_real_machine(
    context: Context,
    placements: Sequence[Placement],
    fingerprints: Fingerprints,
    attempt: Callable[[], Awaitable[T]],
) -> T:
    """A binary belongs to its processors. If a site turns out to have others, plan for those."""
    while True:  # the dispatcher gives up on a site that keeps changing
        try:
            return await attempt()
        except OtherMachineError as other:
            for placement in placements:
                real = fingerprints[placement.key].model_copy(update={"machine": other.machine})
                fingerprints[placement.key] = real
                context.memory.remember(placement.site, real)
