"""What every lease keeps track of: its jobs by their ids, and whether it is closed."""

import asyncio
from abc import abstractmethod
from typing import Any, Generic, TypeVar

from weatherproof.cluster.lease import Lease
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.sites import Site

Entry = TypeVar("Entry")


class BookedLease(Lease, Generic[Entry]):
    """A job has an entry from ``start`` to ``collect``, and its id is never used again."""

    def __init__(self, name: str, site: Site) -> None:
        self._name, self._site = name, site
        self._entries: dict[str, Entry] = {}
        self._used: set[str] = set()
        self._cancelled_early: set[str] = set()
        self._closing: asyncio.Task[None] | None = None

    @abstractmethod
    async def _stop(self, entry: Entry) -> None:
        """Return when the job has ended."""

    @abstractmethod
    async def _close(self) -> None:
        """Called once, and never cancelled."""

    async def cancel(self, job_id: str) -> None:
        if job_id in self._entries:
            await self._stop(self._entries[job_id])
        elif job_id not in self._used:
            self._cancelled_early.add(job_id)

    async def close(self) -> None:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    def _require_open(self) -> None:
        if self._closing is not None:
            raise WeatherproofError("lease_closed", f"the lease on site `{self._name}` is closed")

    def _require_admissible(self, job: Job) -> None:
        self._require_open()
        job.check()
        if job.job_id in self._used:
            raise WeatherproofError("job_invalid", f"job id `{job.job_id}` has been used already")
        self._site.toolchain(job.toolchain)  # a wrong name must not cost a wait in the queue

    def _find(self, job_id: str) -> Entry:
        if job_id not in self._entries:
            state = "has been collected" if job_id in self._used else "has not been started"
            raise WeatherproofError("job_unknown", f"job `{job_id}` {state} at `{self._name}`")
        return self._entries[job_id]


def mark_seen(task: asyncio.Task[Any]) -> None:
    """Its error goes to whoever asks. If all have left, asyncio need not log it."""
    if not task.cancelled():
        task.exception()
