"""The content-addressed workspace. A folder appears whole, by one rename, and never changes."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from weatherproof.conductor.store.paths import absolute
from weatherproof.schemas.artifacts import WorkspaceMeta
from weatherproof.schemas.base import Model, content_id
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.yaml_files import load_model

M = TypeVar("M", bound=Model)
Content = bytes | str | Model | Path
"""A path is a file of the workspace, to be linked rather than copied."""
NOTES = "notes"
"""The folder of the workspace's one ledger of audits and insights."""
RELEASED = "released"
"""It has a file named for the ``basis`` of each verdict that was promoted, to any folder."""


class Workspace:
    """Use it with ``with``. Several conductors may share one, and any may be killed."""

    def __init__(self, root: Path) -> None:
        self.root = absolute(root)
        self._staging = self.root / ".staging" / secrets.token_hex(8)
        self._lock = FileLock(self._staging.with_suffix(".lock"), thread_local=False)

    def __enter__(self) -> Self:
        meta = self.root / "workspace.json"
        if os.path.lexists(meta):
            load_model(meta, WorkspaceMeta, reason="evidence_damaged")
        with self.writing():
            self._staging.parent.mkdir(parents=True, exist_ok=True)
            with self._door():
                self._lock.acquire()
            self._sweep()
            self._staging.mkdir()
        if not meta.exists():
            self.replace(meta, WorkspaceMeta())
        return self

    def __exit__(self, *_: object) -> None:
        with self.writing():
            _discard(self._staging)
            self._lock.release()

    def _door(self) -> FileLock:
        return FileLock(self.root / ".door")

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Refused if another command is in the workspace. One that comes later waits."""
        with self.writing(), self._door():
            for other in self._staging.parent.glob("*.lock"):
                if other.stem != self._staging.name and _is_held(other):
                    message = "another command is using the workspace"
                    where = Location(path=str(self.root))
                    raise WeatherproofError("workspace_busy", message, where, "wait for it to end")
            yield

    def remove(self, path: Path) -> None:
        """It goes whole, by one rename."""
        with self.scratch() as away, self.writing():
            path.rename(away / "removed")

    def _sweep(self) -> None:
        """Remove what killed conductors were writing. A living one holds its lock."""
        for folder in self._staging.parent.iterdir():
            if folder.is_dir():
                with suppress(Timeout), FileLock(folder.with_suffix(".lock"), blocking=False):
                    _discard(folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WeatherproofError(
                "workspace_unwritable",
                f"cannot write to the workspace: {error.strerror}",
                Location(path=str(error.filename or self.root)),
                "free some room, or name another folder with --workspace",
            ) from error

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for a while, from which files can be linked into the workspace."""
        folder = self._staging / secrets.token_hex(8)
        with self.writing():
            folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    def publish(
        self, folder: Path, files: Mapping[str, Content], executables: Sequence[str] = ()
    ) -> None:
        """If another conductor got there first, its folder stands."""
        staged = self._staging / secrets.token_hex(8)
        with self.writing():
            for name, content in files.items():
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                _write(staged / name, content)
            for path in (staged / name for name in executables):
                path.chmod(path.stat().st_mode | (path.stat().st_mode & 0o444) >> 2)
            folder.parent.mkdir(parents=True, exist_ok=True)
            try:
                staged.rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
                shutil.rmtree(staged)

    def replace(self, path: Path, content: Content) -> None:
        """Write one of the few files that do change, so that no reader sees half of it."""
        staged = self._staging / secrets.token_hex(8)
        with self.writing():
            _write(staged, content)
            try:
                staged.replace(path)
            except FileNotFoundError:
                path.parent.mkdir(parents=True, exist_ok=True)
                staged.replace(path)


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            lock.unlink(missing_ok=True)
    except Timeout:
        return True
    return False


def _discard(staging: Path) -> None:
    with suppress(FileNotFoundError):  # another conductor's sweep may have been quicker
        shutil.rmtree(staging)
    staging.with_suffix(".lock").unlink(missing_ok=True)


def _write(path: Path, content: Content) -> None:
    if isinstance(content, Path):
        try:
            path.hardlink_to(content)
        except OSError:  # not every file system has links
            shutil.copyfile(content, path)
    else:
        path.write_bytes(as_bytes(content))


def as_bytes(content: Content) -> bytes:
    if isinstance(content, Path):
        return read_bytes(content)
    if isinstance(content, Model):
        content = content.model_dump_json(indent=2) + "\n"
    return content.encode() if isinstance(content, str) else content


def ids_of(files: Mapping[str, Content]) -> dict[str, str]:
    return {name: content_id(as_bytes(content)) for name, content in files.items()}


def damaged(path: Path, cause: str, line: int | None = None) -> WeatherproofError:
    hint = f"delete the folder {path.parent}, and run again"
    if path.parent.name == NOTES or path.name == "workspace.json":  # no run makes these again
        hint = "restore it from a copy"
    elif path.parent.parent.name == "orchestrations":
        hint = f"restore it from a copy; or give up that run's record, and delete {path.parent}"
    return WeatherproofError("evidence_damaged", cause, Location(path=str(path), line=line), hint)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise damaged(path, f"cannot read it: {error.strerror}") from error


def names_in(folder: Path) -> list[str]:
    """Sorted; none if there is no such folder. It is much quicker than a pattern."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise damaged(folder / "*", f"cannot list them: {error.strerror}") from error


def read_record(path: Path, model: type[M]) -> M:
    try:
        return model.model_validate_json(read_bytes(path))
    except ValidationError as error:
        refuse_a_newer_format(error, Location(path=str(path)))
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise damaged(path, f"{key or 'the file'}: {first['msg']}") from None


def refuse_a_newer_format(error: ValidationError, where: Location) -> None:
    """Its version need not be the first thing that this one finds wrong with it."""
    for one in (one for one in error.errors() if one["type"] == "literal_error" and one["loc"]):
        key, found = str(one["loc"][-1]), one["input"]
        if key.endswith("_version") and type(found) is int and found > 1:
            message = f"`{key}` is {found}, which is newer than this Weatherproof can read"
            raise WeatherproofError("format_too_new", message, where, "upgrade") from None


def read_checked(folder: Path, ids: Mapping[str, str]) -> dict[str, bytes]:
    files = {name: read_bytes(folder / name) for name in ids}
    for name, content in files.items():
        if content_id(content) != ids[name]:
            raise damaged(folder / name, "it has changed since it was stored")
    return files
