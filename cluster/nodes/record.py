"""Keep the records of Ray clusters, and find the one that an address means.

A record holds the cluster's token, so it lies in the user's state folder and never in a workspace.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weatherproof.schemas.clusters import DEFAULT_CLUSTER, ClusterRecord
from weatherproof.schemas.errors import WeatherproofError, near_miss

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")
_ADDRESS = re.compile(r"(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})")


def find_cluster(address: str | None) -> ClusterRecord:
    """By a recorded cluster's name or address, or else as a foreign one. None means ``default``."""
    wanted = DEFAULT_CLUSTER if address is None else address
    if _NAME.fullmatch(wanted):
        record = read_record(wanted)
        if record is None or not record.address:
            option = "" if wanted == DEFAULT_CLUSTER else f" --name {wanted}"
            raise WeatherproofError(
                "cluster_unknown",
                f"no cluster named `{wanted}` is up",
                hint=near_miss(wanted, set(recorded_names()) - {wanted})
                or f"run `weatherproof cluster up{option}`, or give a Ray head's `host:port`",
            )
        return record
    parts = _ADDRESS.fullmatch(wanted)
    if parts is None or not 0 < int(parts[1]) < 1 << 16:
        raise WeatherproofError(
            "cluster_unknown",
            f"`{wanted}` is neither a cluster's name nor a `host:port`",
            hint="give the address that `ray start --address` takes, with no `ray://` or `http://`",
        )
    for name in recorded_names():
        if (record := read_record(name)) and record.address == wanted:
            return record
    return ClusterRecord(
        address=wanted,
        dashboard_url=os.environ.get("RAY_API_SERVER_ADDRESS") or None,
        token=_foreign_token(wanted),
    )


def record_path(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise WeatherproofError(
            "cluster_unknown",
            f"`{name}` cannot be a cluster's name",
            hint="use up to 63 letters, digits, `_`, `.` and `-`",
        )
    return _folder() / f"{name}.json"


def recorded_names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.json") if _NAME.fullmatch(path.stem))


def read_record(name: str) -> ClusterRecord | None:
    path = record_path(name)
    with _explaining(path):
        if not path.exists():
            return None
        content = path.read_bytes()
    version = 1
    try:
        fields = dict(json.loads(content))
        version = fields.get("cluster_version", version)
        return ClusterRecord.model_validate(fields)
    except (ValueError, TypeError):  # its text would show the token
        raise WeatherproofError(
            "cluster_record_unusable",
            f"{path} is damaged" if version == 1 else f"{path} has `cluster_version` {version}",
            hint="stop the processes that it names, and remove it"
            if version == 1
            else "use the Weatherproof that started this cluster",
        ) from None


def write_record(record: ClusterRecord) -> None:
    assert record.name is not None
    path = record_path(record.name)
    with _explaining(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")  # mode 0600
        try:
            with os.fdopen(descriptor, "w") as file:
                file.write(record.model_dump_json(indent=2) + "\n")
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)


def remove_record(name: str) -> None:
    path = record_path(name)
    with _explaining(path):
        path.unlink(missing_ok=True)


@contextmanager
def changing(name: str) -> Iterator[None]:
    """Wait for any other ``up`` or ``down`` of this cluster, and keep the next one waiting."""
    from filelock import FileLock

    path = record_path(name).with_suffix(".lock")
    lock = FileLock(path, mode=0o600)
    with _explaining(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def state_folder() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "weatherproof"


def _folder() -> Path:
    return state_folder() / "clusters"


def _foreign_token(address: str) -> str:
    token, why = os.environ.get("RAY_AUTH_TOKEN", "").strip(), "no token for it is set"
    if not token and (name := os.environ.get("RAY_AUTH_TOKEN_PATH")):
        try:
            token, why = Path(name).read_text().strip(), f"{name} is empty"
        except (OSError, UnicodeError) as error:
            why = f"its token cannot be read: {error}"
    if token:
        return token
    raise WeatherproofError(
        "cluster_token_missing",
        f"`weatherproof cluster up` did not start {address}, and {why}",
        hint="set RAY_AUTH_TOKEN to its token, or RAY_AUTH_TOKEN_PATH to a file that holds it",
    )


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WeatherproofError(
            "cluster_record_unusable",
            f"cannot use {path}: {error.strerror}",
            hint="set XDG_STATE_HOME to a folder of your own that has room",
        ) from error
