"""A run that was submitted to a cluster: its state, its events, stopping it, and its results."""

import re
import secrets
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from weatherproof.cluster.nodes.jobs_api import GRACE_SEC, JobsAPI, RayJob
from weatherproof.conductor.planning.project import PathLike
from weatherproof.conductor.store.ledger import Listener
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.submissions import parcels
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.events import Event, NodeFinished, RunFinished
from weatherproof.schemas.submissions import (
    EXIT_CODES,
    JOB_ID,
    PARCEL_MARK,
    REQUEST_FILE,
    FetchedRun,
    JobState,
    Parcel,
    Request,
    RunRequest,
)
from weatherproof.schemas.verdicts import NodeResult, RunResult, Status

_PROGRAM = "weatherproof.conductor.submissions.submitted"
_POLL_SEC = 0.3
_LOG_BYTES_PER_SEC = 250_000
"""The log can only be had whole, so a long one is asked for less often."""


def jobs(*, address: str | None = None) -> list[JobState]:
    """The runs that have been submitted since the cluster came up, oldest first."""
    ours = [job for job in JobsAPI(address).jobs() if re.fullmatch(JOB_ID, job.job_id)]
    return [_state(job) for job in sorted(ours, key=lambda job: job.started_ms or 0)]


def send(request: RunRequest, summary: str, address: str | None) -> "Submission":
    """The user's text travels in a file, so that none of it reaches the job's shell."""
    made = Submission(request.job_id, address=address)
    made._api.submit(  # by its own connection, since another could be another login
        request.job_id,
        (_PROGRAM, "run"),
        {REQUEST_FILE: request.model_dump_json()},
        {"summary": summary, "allow_warn": str(request.allow_warn)},
    )
    return made


class Submission:
    """A submitted run, by its id. It needs nothing of the process or folder that submitted it."""

    def __init__(self, job_id: str, *, address: str | None = None) -> None:
        self.job_id, self._api = job_id, JobsAPI(address)
        if not re.fullmatch(JOB_ID, job_id):
            raise self._unknown()

    def __repr__(self) -> str:
        return f"Submission({self.job_id!r})"

    def state(self) -> JobState:
        return _state(self._job())

    def follow(self, on_event: Listener | None = None) -> RunResult:
        """Hear every event from the first, and return at the end. An interrupt stops only this."""
        heard: list[Event] = []
        other: list[str] = []
        done = 0
        while True:
            job = self._job()  # first, so that the log of a job that is over is whole
            log = self._api.log(self.job_id)
            *lines, unfinished = log[done:].split("\n")
            done = max(done, len(log) - len(unfinished))
            for line in filter(None, lines):
                try:
                    event = parcels.read_event(line.encode())
                except ValidationError:
                    other.append(line)
                    continue
                heard.append(event)
                if on_event is not None:
                    on_event(event)
            if job.is_over:
                break
            time.sleep(_POLL_SEC + len(log) / _LOG_BYTES_PER_SEC)
        if heard and isinstance(heard[-1], RunFinished):
            last = heard[-1]
        else:
            last = _cut_short(heard, None if job.status == "STOPPED" else _died(job, other))
            if on_event is not None:
                on_event(last)
        if last.problem is not None:
            raise WeatherproofError.of(last.problem)
        return RunResult(**last.model_dump(include=set(RunResult.model_fields)))

    def stop(self) -> JobState:
        """End the run as Ctrl-C would, and return when it has. One that is over stays as it is."""
        return _state(self._stop(self.job_id))

    def fetch(
        self, workspace: PathLike = "workspace", on_event: Listener | None = None
    ) -> FetchedRun:
        """Copy the results here. ``on_event`` hears the run's events, with our own paths."""
        if (job := self._api.job(self.job_id)) is not None and not job.is_over:
            raise WeatherproofError(
                "job_unfinished",
                f"job {self.job_id} has not ended",
                hint=f"wait with `weatherproof jobs follow {self.job_id}`, or stop it",
            )
        with Workspace(Path(workspace)) as store:
            note = self._collect(store).note
        assert note is not None
        if note.orchestration_id is None:
            if note.problem is not None:
                raise WeatherproofError.of(note.problem)
            events: list[Event] = []
        else:
            events = parcels.ledger_events(store.root, note.orchestration_id)
        if not events or not isinstance(events[-1], RunFinished):
            stopped = job is not None and job.status == "STOPPED"
            events.append(_cut_short(events, None if stopped else _died(job, [])))

        def here(path: Path) -> Path:
            return store.root / path.relative_to(note.workspace)

        events = [_moved(event, here) for event in events]
        if on_event is not None:
            for event in events:
                on_event(event)
        last = events[-1]
        assert isinstance(last, RunFinished)
        return FetchedRun(**last.model_dump(exclude={"event", "time"}), allow_warn=note.allow_warn)

    def _collect(self, store: Workspace) -> Parcel:
        """By a second job, which reads the cluster's workspace and so outlasts Ray's memory."""
        courier = f"fetch-{self.job_id}-{secrets.token_hex(3)}"
        request = Request(weatherproof=version("weatherproof"), job_id=self.job_id)
        self._api.submit(courier, (_PROGRAM, "send"), {REQUEST_FILE: request.model_dump_json()}, {})
        try:
            with closing(self._api.log_lines(self._when_packed(courier))) as lines:
                parcel = parcels.unpack(lines, store)
        except BaseException:
            with suppress(WeatherproofError):  # the first error says more; it leaves by itself
                self._dismiss(courier)
            raise
        self._dismiss(courier)
        return parcel

    def _when_packed(self, courier: str) -> RayJob:
        begun = False
        while True:
            job = self._job(courier)
            if job.is_over:
                raise _died(job, [])
            begun = begun or self._api.has_log(job)
            tail = list(self._api.log_lines(job, last=1)) if begun else []
            if tail and tail[-1].startswith(PARCEL_MARK) and tail[-1].endswith(b"\n"):
                return job
            time.sleep(_POLL_SEC)

    def _dismiss(self, courier: str) -> None:
        self._stop(courier)
        self._api.forget(courier)

    def _stop(self, job_id: str) -> RayJob:
        deadline = time.monotonic() + 2 * GRACE_SEC
        while not (job := self._job(job_id)).is_over:
            if time.monotonic() > deadline:
                raise WeatherproofError(
                    "job_unfinished",
                    f"job {job_id} has not ended {2 * GRACE_SEC} s after it was told to stop",
                    hint="check `weatherproof cluster status`; `cluster down` ends every job",
                )
            self._api.stop(job_id)
            time.sleep(_POLL_SEC)
        return job

    def _job(self, job_id: str | None = None) -> RayJob:
        if (job := self._api.job(job_id or self.job_id)) is None:
            raise self._unknown()
        return job

    def _unknown(self) -> WeatherproofError:
        known = [job.job_id for job in self._api.jobs() if re.fullmatch(JOB_ID, job.job_id)]
        return WeatherproofError(
            "job_unknown",
            f"the cluster has no job `{self.job_id}`",
            hint=near_miss(self.job_id, known) or "`weatherproof jobs` lists them",
            notes=("a job from before the cluster was restarted can only be fetched",),
        )


def _state(job: RayJob) -> JobState:
    by_code = {code: status for status, code in EXIT_CODES.items()}
    ending: Status = "error" if job.exit_code is None else by_code.get(job.exit_code, "error")
    names = {"PENDING": "queued", "RUNNING": "running", "STOPPED": "cancelled", "SUCCEEDED": "pass"}
    started, ended = (
        datetime.fromtimestamp(ms / 1000, UTC) if ms else None
        for ms in (job.started_ms, job.ended_ms)
    )
    return JobState.model_validate(
        {
            "job_id": job.job_id,
            "status": names.get(job.status, ending),
            "summary": job.metadata.get("summary", ""),
            "allow_warn": job.metadata.get("allow_warn") == "True",
            "started": started,
            "ended": ended,
        }
    )


def _died(job: RayJob | None, printed: list[str]) -> WeatherproofError:
    said = job.message.splitlines() if job is not None else []
    return WeatherproofError(
        "submission_failed",
        "the job died before it had finished",
        hint="check that Weatherproof is installed on the cluster's head, and submit again",
        notes=tuple(line[:300] for line in dict.fromkeys([*said[:1], *(printed or said)[-8:]])),
    )


def _cut_short(events: list[Event], death: WeatherproofError | None) -> RunFinished:
    """The last event, for a run that was not left the time to write its own."""
    return RunFinished(
        status="error" if death else "cancelled",
        orchestration_id=getattr(events[0], "orchestration_id", None) if events else None,
        nodes=tuple(
            NodeResult(**event.model_dump(include=set(NodeResult.model_fields)))
            for event in events
            if isinstance(event, NodeFinished)
        ),
        problem=death.problem if death else None,
    )


def _moved(event: Event, here: Callable[[Path], Path]) -> Event:
    if isinstance(event, NodeFinished):
        return event.model_copy(update={"path": here(event.path)})
    if isinstance(event, RunFinished):
        nodes = tuple(node.model_copy(update={"path": here(node.path)}) for node in event.nodes)
        return event.model_copy(update={"nodes": nodes})
    return event
