"""The program of a Ray job, on the cluster's head: do a submitted run, or send its results."""

import base64
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from weatherproof.cluster.nodes.jobs_api import CLUSTER_ADDRESS
from weatherproof.cluster.nodes.record import state_folder
from weatherproof.conductor.store.workspace import Workspace, read_record
from weatherproof.conductor.submissions import parcels
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import Event, RunFinished, RunStarted
from weatherproof.schemas.submissions import (
    EXIT_CODES,
    PARCEL_MARK,
    REQUEST_FILE,
    SPECS_FOLDER,
    JobNote,
    Parcel,
    Request,
    RunRequest,
)

_ERROR = 3
_LINGER_SEC = 6 * 3600


def _home() -> Path:
    return state_folder() / "submissions"


def _require_version(request: Request) -> None:
    if request.weatherproof != (ours := version("weatherproof")):
        raise WeatherproofError(
            "cluster_version_mismatch",
            f"the cluster runs Weatherproof {ours}, and the client {request.weatherproof}",
            hint="install the same version on both",
        )


def _settle(request: RunRequest, home: Workspace) -> Path:
    """An IR's id hashes its spec's path, so the same project must come to the same folder."""
    files = {name: base64.b64decode(text) for name, text in sorted(request.files.items())}
    project = home.root / "projects" / content_id(*(p for pair in files.items() for p in pair))
    home.publish(project, {f"{SPECS_FOLDER}/.submitted": "", **files})
    return project


def _run() -> int:
    request = read_record(Path(REQUEST_FILE), RunRequest)
    finished = False

    def announce(event: Event) -> None:
        nonlocal finished
        finished = isinstance(event, RunFinished)
        print(f"\n{event.model_dump_json()}", flush=True)  # the log is Ray's to write in, too

    try:
        _require_version(request)
        with Workspace(_home()) as home:
            return _conduct(request, home, announce)
    except WeatherproofError as error:
        if not finished:
            announce(RunFinished(status="error", orchestration_id=None, problem=error.problem))
        return _ERROR


def _conduct(request: RunRequest, home: Workspace, announce: Callable[[Event], None]) -> int:
    from weatherproof.conductor.running import run  # sending results needs none of it

    project = _settle(request, home)
    workspace = home.root / "workspace"
    if request.workspace is not None:
        workspace = Path.home() / os.path.expanduser(request.workspace)  # noqa: PTH111 (no raise)
    note = JobNote(workspace=os.path.normpath(workspace), allow_warn=request.allow_warn)

    def keep(**known: object) -> None:
        nonlocal note
        note = note.model_copy(update=known)
        home.replace(home.root / "jobs" / f"{request.job_id}.json", note)

    def hear(event: Event) -> None:
        if isinstance(event, RunStarted):
            keep(orchestration_id=event.orchestration_id)
        announce(event)

    keep()
    os.chdir(project)
    try:
        result = run(
            request.spec,
            request.phase,
            all_specs=request.spec is None,
            targets=request.targets,
            sources=request.sources,
            toolchains=request.toolchains,
            with_deps=request.with_deps,
            site=request.site,
            workspace=note.workspace,
            force=request.force,
            level=request.level,
            keep_going=request.keep_going,
            allow_warn=request.allow_warn,
            tuning=request.tuning,
            address=os.environ[CLUSTER_ADDRESS],
            on_event=hear,
        )
    except WeatherproofError as error:
        keep(problem=error.problem)
        raise
    return EXIT_CODES.get(result.status, _ERROR)


def _send() -> int:
    """The parcel goes in the job's log, the one way back that the Jobs API has."""
    out = sys.stdout.buffer
    try:
        out.write(b"\n")
        try:
            request = read_record(Path(REQUEST_FILE), Request)
            _require_version(request)
            path = _home() / "jobs" / f"{request.job_id}.json"
            if not path.exists():
                raise WeatherproofError(
                    "job_unknown",
                    f"the cluster has no results of a job `{request.job_id}`",
                    hint="`weatherproof jobs` lists them; one that never began has none",
                )
            parcel = parcels.pack(read_record(path, JobNote), out)
        except WeatherproofError as error:
            parcel = Parcel(problem=error.problem)
        out.write(b"\n" + PARCEL_MARK + parcel.model_dump_json().encode() + b"\n")
        out.flush()
        time.sleep(_LINGER_SEC)  # until the client has read it, and stops us
    except KeyboardInterrupt:
        with suppress(OSError):  # what is still buffered is not wanted
            out.flush()
    os.ftruncate(out.fileno(), 0)  # Ray keeps a log for as long as the cluster lives
    return 0


def _main() -> int:
    # Ray stops a job with SIGTERM, which must end the run just as Ctrl-C does.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        return {"run": _run, "send": _send}[sys.argv[1]]()
    except KeyboardInterrupt:
        return EXIT_CODES["cancelled"]


if __name__ == "__main__":
    sys.exit(_main())
