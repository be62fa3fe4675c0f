"""One search at one site, from holding it to a confirmed winner, all before a deadline."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.driving import on_the_real_machine
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.tuning import stored
from weatherproof.conductor.tuning.search import FINAL, Search
from weatherproof.conductor.tuning.space import space_of
from weatherproof.conductor.tuning.track import SiteTrack
from weatherproof.conductor.tuning.workload import Courses
from weatherproof.schemas.events import SearchStarted, VariantTried
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.tuning import Attempt, Options, Speedup, Workload

_LAPS_IN_A_BUDGET, _LAP_SEC = 1500, (0.02, 0.5)
_SLACK = 1.3
"""How much longer than the incumbent's first laps the last ones may take."""


@dataclass
class Contest:
    untuned: Node
    courses: Courses
    budget_sec: float
    validating_sec: float
    """What must be left over for Validate, beside the start of its Ray."""
    threads: int | None
    pinned: Collection[str]
    allow_busy: bool

    stood: Options = field(default_factory=dict)
    """What runs use now."""
    incumbent: Options = field(default_factory=dict)
    leader: Options = field(default_factory=dict)
    confirmed: Speedup | None = None
    workload: Workload | None = None
    attempts: list[Attempt] = field(default_factory=list)
    unsearched: list[str] = field(default_factory=list)
    foreign_cores: float | None = None

    async def conduct(self, context: Context) -> None:
        began, placement, spec_id = time.monotonic(), self.untuned.placement, self.untuned.spec_id
        with context.ledger.recording([spec_id], [placement.node_name(spec_id)]) as finish:
            async with context:
                fingerprints = await context.preflight([placement])

                async def attempt() -> None:
                    self.untuned = replace(self.untuned, fingerprint=fingerprints[placement.key])
                    await asyncio.shield(context.crew.warm_up())
                    starting = time.monotonic() - began
                    hold = Job(job_id="", kind="run", commands=(("true",),))
                    await context.dispatch(self.untuned, hold)
                    if placement.site.scheduler == "none":  # a wait in a queue is not ours
                        starting = time.monotonic() - began
                    reserve = min(starting + self.validating_sec, self.budget_sec / 3)
                    left = self.budget_sec - starting - reserve
                    await self._search(context, time.monotonic() + left)

                await on_the_real_machine(context, [placement], fingerprints, attempt)
            finish("pass")

    async def _search(self, context: Context, deadline: float) -> None:
        node = self.untuned

        def note(attempt: Attempt) -> None:
            self.attempts.append(attempt)
            context.ledger.record(VariantTried(**node.name, attempt=attempt))

        track = SiteTrack(context, node, note, allow_busy=self.allow_busy)
        self.stood = self.incumbent = stored.tuned(node).placement.tuned
        if self.threads:
            self.incumbent = track.changed(self.stood, "threads", self.threads)
        space = partial(space_of, node.placement.target, node.tools.site.machine.slots, self.pinned)
        search = Search(track, space(), self.incumbent, note)
        async with _until(deadline):
            lap_sec = min(max(self.budget_sec / _LAPS_IN_A_BUDGET, _LAP_SEC[0]), _LAP_SEC[1])
            self.workload = await track.begin(self.incumbent, self.courses, lap_sec)
            context.ledger.record(SearchStarted(**node.name, workload=self.workload))
            search = Search(track, space(max(self.workload.cells, default=1)), self.incumbent, note)
            round_sec = 2 * track.lap_sec * _SLACK
            async with _until(deadline - FINAL[0] * round_sec):
                await search.explore()
            affordable = (deadline - time.monotonic()) / round_sec
            self.confirmed = await search.confirm(int(min(max(affordable, FINAL[0]), FINAL[1])))
        self.leader, self.unsearched = search.leader, search.unsearched
        self.foreign_cores = track.foreign_cores


@asynccontextmanager
async def _until(deadline: float) -> AsyncIterator[None]:
    """What is still going then is cancelled, which kills its jobs."""
    limit = asyncio.timeout(deadline - time.monotonic())
    try:
        async with limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
