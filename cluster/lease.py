"""A hold on a site's slots, within which jobs are started, read, cancelled and collected."""

import asyncio
import sys
from abc import ABC, abstractmethod
from typing import Self

from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult, Machine
from weatherproof.schemas.sites import Site


class Lease(ABC):
    """Use it from one event loop. Its jobs and their folders end with the process holding it.

    When the link or the allocation is lost, every call on the jobs that were there raises
    ``link_lost`` or ``allocation_lost``, and the next ``start`` or ``machine`` begins afresh.
    """

    @abstractmethod
    async def check(self) -> None:
        """Raise unless the site can be reached and used. Never waits in a scheduler's queue."""

    @abstractmethod
    async def machine(self) -> Machine:
        """Take the allocation, waiting in the queue if need be, and describe where jobs run."""

    @abstractmethod
    def state(self) -> str:
        """For people, and free of cost: ``queued as 1234 (Resources)``, ``running on n1``."""

    @abstractmethod
    async def start(self, job: Job) -> None:
        """Wait in turn for ``job.threads`` free slots; return once the job has begun.

        It also returns if the job is cancelled first. If it raises, or the awaiting task is
        cancelled, the job is gone and there is nothing to collect.
        """

    @abstractmethod
    async def read(self, job_id: str, name: str, offset: int) -> bytes:
        """A file in the job's folder from ``offset`` on; empty if absent. Works until collected."""

    @abstractmethod
    async def wait(self, job_id: str) -> None:
        """Return once the job has ended. Cancelling this call leaves the job alone."""

    @abstractmethod
    async def collect(self, job_id: str) -> JobResult:
        """Wait for the end, bring the outputs home and remove the job's folder."""

    @abstractmethod
    async def cancel(self, job_id: str) -> None:
        """Kill the job and return when all its processes are dead. Safe at any time.

        A job that has not begun, or not even been started yet, ends as ``cancelled`` with no
        commands. One that has ended keeps its ending.
        """

    @abstractmethod
    async def close(self) -> None:
        """Cancel every job, remove every folder and let go of the site."""

    async def run(self, job: Job) -> JobResult:
        """Start and collect. Cancelling the awaiting task cancels the job."""
        await self.start(job)
        try:
            await self.wait(job.job_id)
        except asyncio.CancelledError:
            await asyncio.shield(self._abandon(job.job_id))
            raise
        except WeatherproofError:
            await self.collect(job.job_id)  # forgets the job, and raises the same
            raise
        return await self.collect(job.job_id)

    async def _abandon(self, job_id: str) -> None:
        try:
            await self.cancel(job_id)
        finally:
            await self.collect(job_id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def require_supported(name: str, site: Site) -> None:
    if site.is_local and sys.platform != "linux":
        raise WeatherproofError(
            "site_unsupported",
            f"site `{name}` runs {sys.platform}",
            hint="jobs run on Linux only; use a container, WSL or a remote site",
        )


def open_lease(name: str, site: Site, *, claim: str = "") -> Lease:
    """Nothing is taken up until it is needed.

    A place in a scheduler's queue outlives a killed holder if there is a ``claim``, and the next
    lease with the same one takes it over.
    """
    require_supported(name, site)
    # Each of these builds on this module, and some are slow to import.
    if site.transport == "ray":
        from weatherproof.cluster.nodes.lease import RayLease

        return RayLease(name, site)
    if site.is_local:
        from weatherproof.cluster.local import LocalLease

        return LocalLease(name, site)
    from weatherproof.cluster.remote.lease import RemoteLease

    return RemoteLease(name, site, claim)
