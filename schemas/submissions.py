"""What goes to a cluster with a submitted run, and what comes back."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.jobs import stays_inside
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level
from weatherproof.schemas.verdicts import Phase, RunResult, Status

JOB_ID = r"wp-[0-9]{8}-[0-9a-f]{8}"
REQUEST_FILE = "request.json"
SPECS_FOLDER = "spec"
SOURCES_FOLDER = "source"
SITES_FILE = "sites.yaml"
EXIT_CODES: dict[Status, int] = {"pass": 0, "warn": 11, "fail": 12, "cancelled": 130}
"""Of the job. Python and the shell have their own uses for 1 and 2."""
CHUNK_MARK, PARCEL_MARK = b"chunk ", b"parcel "
"""A parcel travels as lines of its files' chunks, and then one line of its ``Parcel``."""


def _stays_inside(path: str) -> str:
    if not stays_inside(path):
        raise ValueError("must be a path that stays inside its folder")
    return path


Inside = Annotated[str, AfterValidator(_stays_inside)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Stored = Annotated[
    str, Field(pattern=r"^(ir|pipelines|orchestrations|seeds)/"), AfterValidator(_stays_inside)
]


class Request(Model):
    request_version: Literal[1] = 1
    weatherproof: str
    job_id: Annotated[str, Field(pattern=f"^{JOB_ID}$")]


class RunRequest(Request):
    files: dict[Inside, str]
    """The project: each file's bytes in base64."""
    spec: str | None
    """None for all."""
    phase: Phase
    targets: tuple[str, ...]
    sources: tuple[Inside, ...] = ()
    """Folders of the project."""
    toolchains: tuple[str, ...]
    site: tuple[str, ...]
    level: Level = DEFAULT_LEVEL
    with_deps: bool
    force: bool
    keep_going: bool
    allow_warn: bool
    tuning: bool = True
    workspace: str | None


class JobNote(Model):
    """Left on the head's machine, so that a job's results can be found after Ray forgets it."""

    job_note_version: Literal[1] = 1
    workspace: str
    orchestration_id: str | None = None
    allow_warn: bool = False
    problem: Problem | None = None
    """Why the run was refused before it began."""


class Packed(Model):
    sha256: Digest
    executable: bool = False


class Parcel(Model):
    parcel_version: Literal[1] = 1
    note: JobNote | None = None
    folders: dict[Stored, dict[Inside, Packed]] = {}
    files: dict[Stored, Packed] = {}
    problem: Problem | None = None


class JobState(Model):
    job_id: str
    status: Literal["queued", "running"] | Status
    summary: str
    """What was asked for."""
    allow_warn: bool
    started: datetime | None
    ended: datetime | None


class FetchedRun(RunResult):
    """A submitted run's result, with the paths of this machine."""

    allow_warn: bool = False
    problem: Problem | None = None
