"""The folder of releases and its catalog. A release appears whole, and is checked when read."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from packaging.version import InvalidVersion, Version
from pydantic import ValidationError

from weatherproof.conductor.store.paths import absolute
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.releases import CatalogEntry, Release, ReleaseCatalog
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.yaml_files import load_model

RECORD, SUMS, CATALOG = "release.json", "SHA256SUMS", "catalog.json"
_BUILT = ("src", "include")
"""A build would pick up a file that was added to these."""
_SOURCES = (".f", ".f90", ".c", ".cpp", ".h", ".inc", ".cu", ".cuh")
_FOR_GIT = {".gitignore": "/.lock\n/.staging/\n", ".gitattributes": "* -text\n"}
_RESTORE = (
    "restore it from version control or a copy; or withdraw the release, by deleting its folder "
    f"and its entry in {CATALOG}"
)


@dataclass(frozen=True)
class Baseline:
    """A release whose files have been checked against their hashes."""

    folder: Path
    record: Release
    sums: Mapping[str, str]

    @property
    def release_id(self) -> str:
        return self.record.release_id

    def read(self, name: str) -> bytes:
        return _checked(self.folder / name, self.sums.get(name))


class Shelf:
    def __init__(self, root: Path) -> None:
        self.root = absolute(root)

    def catalog(self) -> ReleaseCatalog:
        path = self.root / CATALOG
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return ReleaseCatalog()
        except OSError as error:  # taken for empty, it would hold no run to its baseline
            raise WeatherproofError(
                "file_unreadable",
                f"cannot read the folder of releases: {error.strerror}",
                Location(path=str(self.root)),
                "check its permissions, or name another with --releases",
            ) from error
        return load_model(path, ReleaseCatalog, reason="release_damaged")

    def baselines(
        self, specs: Iterable[Spec], targets: Collection[str]
    ) -> dict[tuple[str, str], Baseline]:
        """By spec and target: the first release with the spec's major and minor version.

        Not the latest, so that small changes cannot add up unseen, and so that promoting a spec
        does not move what it is held to. One that the catalog has lost counts all the same.
        """
        series = {spec.spec_id: _series(spec.metadata.spec_version) for spec in specs}
        listed = {self.root / entry.path: entry.sha256 for entry in self.catalog().releases}
        there = sorted(path.parent for path in self.root.glob(f"{'*/' * 6}{RECORD}"))
        found: dict[tuple[str, str], Baseline] = {}
        for folder in dict.fromkeys((*listed, *there)):
            spec_id, target = key = folder.parent.parent.name, folder.parent.name
            in_series = series.get(spec_id) == _series(folder.name.partition("-")[0])
            if not in_series or target not in targets or (key in found and folder in listed):
                continue
            release = _opened(folder, listed.get(folder) or _sha256(_read(folder / SUMS)))
            if key not in found or release.record.promoted < found[key].record.promoted:
                found[key] = release
        return found

    def publish(self, path: str, make: Callable[[], Mapping[str, bytes]]) -> tuple[Baseline, bool]:
        """The release at ``path``, and whether it is new. One that is there stands as it is."""
        folder = self.root / path
        for entry in (entry for entry in self.catalog().releases if entry.path == path):
            return _opened(folder, entry.sha256), False
        files = dict(make())
        files[SUMS] = "".join(f"{_sha256(files[n])}  {n}\n" for n in sorted(files)).encode()
        with self._alone() as staging:
            catalog = self.catalog()
            for entry in (entry for entry in catalog.releases if entry.path == path):
                return _opened(folder, entry.sha256), False
            # A folder with no entry was copied here, or its promoter was killed just too soon.
            if created := not os.path.lexists(folder):
                for name, content in files.items():
                    _write(staging / "release" / name, content)
                folder.parent.mkdir(parents=True, exist_ok=True)
                (staging / "release").rename(folder)
            digest = _sha256(_read(folder / SUMS))
            release = _opened(folder, digest)
            entry = CatalogEntry(
                **release.record.model_dump(include=set(CatalogEntry.model_fields)),
                status="warn" if release.record.warnings else "pass",
                path=path,
                sha256=digest,
            )
            listed = ReleaseCatalog(releases=(*catalog.releases, entry))
            _write(staging / CATALOG, f"{listed.model_dump_json(indent=2)}\n".encode())
            (staging / CATALOG).replace(self.root / CATALOG)
            for name in (name for name in _FOR_GIT if not os.path.lexists(self.root / name)):
                _write(self.root / name, _FOR_GIT[name].encode())
        return release, created

    @contextmanager
    def _alone(self) -> Iterator[Path]:
        """Keep other promoters out, and give an empty folder on the releases' file system."""
        staging = self.root / ".staging"
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / ".lock"):
                if staging.exists():
                    shutil.rmtree(staging)
                staging.mkdir()
                try:
                    yield staging
                finally:
                    shutil.rmtree(staging)
        except OSError as error:
            raise WeatherproofError(
                "releases_unwritable",
                f"cannot write the release: {error.strerror}",
                Location(path=str(error.filename or self.root)),
                "free some room, or name another folder with --releases",
            ) from error


def _series(version: str) -> tuple[int, int] | str:
    try:
        return Version(version).major, Version(version).minor
    except InvalidVersion:
        return version


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _damaged(path: Path, cause: str) -> WeatherproofError:
    return WeatherproofError("release_damaged", cause, Location(path=str(path)), _RESTORE)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise _damaged(path, f"cannot read this file of a release: {error.strerror}") from error


def _checked(path: Path, sha256: str | None) -> bytes:
    if _sha256(content := _read(path)) != sha256:
        raise _damaged(path, "it has changed since it was released")
    return content


def _opened(folder: Path, sha256: str) -> Baseline:
    lines = _checked(folder / SUMS, sha256).splitlines()
    pairs = (line.decode(errors="replace").partition("  ") for line in lines)
    sums = {name: digest for digest, _, name in pairs}
    for name in {RECORD: ""} | sums:
        _checked(folder / name, sums.get(name))
    for path in (path for part in _BUILT for path in sorted((folder / part).rglob("*"))):
        if path.suffix.lower() in _SOURCES and path.relative_to(folder).as_posix() not in sums:
            raise _damaged(path, "it has been added to a release")
    return Baseline(folder, _record(folder / RECORD), sums)


def _record(path: Path) -> Release:
    """JSON may hold letters that YAML may not, so YAML's reader only says what is wrong."""
    try:
        return Release.model_validate_json(_read(path))
    except ValidationError:
        return load_model(path, Release, reason="release_damaged")
