"""The site actor: it holds one site's lease, takes jobs, and passes their telemetry to a critic."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from weatherproof.cluster.lease import open_lease
from weatherproof.cluster.tools.gpu import CHOOSING_VARIABLES
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult, Machine
from weatherproof.schemas.sites import Site
from weatherproof.schemas.telemetry import FRAMES_FILE

POLL_SEC = 0.04
"""Frames go in batches: often enough to stop a run at once, seldom enough to cost it little."""


class SiteActor:
    def __init__(self, name: str, site: Site, claim: str, environment: dict[str, str]) -> None:
        for variable in CHOOSING_VARIABLES:  # Ray's speak of this actor, and not of its jobs
            os.environ.pop(variable, None)
        os.environ.update(environment)
        self._name, self._site, self._claim = name, site, claim
        self._lease = open_lease(name, site, claim=claim)

    def __repr__(self) -> str:
        return f"site {self._name}"

    async def pulse(self) -> None:
        """Answering is all that is asked."""

    async def machine(self) -> Machine:
        """Returns when the lease can take jobs, which at a scheduler may be hours away."""
        return await self._lease.machine()

    async def state(self) -> str:
        return self._lease.state()

    async def start(self, job: Job) -> None:
        """Returns when the job has its slots and has begun."""
        await self._lease.start(job)

    async def finish(self, job_id: str, critic: Any = None) -> JobResult:
        """Follow a started job to its end. One that its critic can no longer watch is killed."""
        lease = self._lease
        try:
            if critic is not None:
                # Unlisted: in minutes these calls would crowd all others out of the dashboard.
                await self._relay(job_id, critic.feed.options(enable_task_events=False))
        except BaseException:
            await self.cancel(job_id)
            await lease.collect(job_id)
            raise
        return await lease.collect(job_id)

    async def _relay(self, job_id: str, feed: Any) -> None:
        lease, offset, last = self._lease, 0, False
        ending = asyncio.ensure_future(lease.wait(job_id))
        try:
            while not last:
                await asyncio.wait([ending], timeout=POLL_SEC)
                if last := ending.done():
                    ending.result()
                data = await lease.read(job_id, FRAMES_FILE, offset)
                offset += len(data)
                if data or last:
                    await feed.remote(job_id, data, last=last)
        finally:
            ending.cancel()

    async def cancel(self, job_id: str) -> None:
        """Returns when the job's processes are dead."""
        with suppress(WeatherproofError):  # a lost job says so when it is collected
            await self._lease.cancel(job_id)

    async def release(self) -> None:
        """Let go of the site. A later job takes it up again."""
        held, self._lease = self._lease, open_lease(self._name, self._site, claim=self._claim)
        await held.close()
