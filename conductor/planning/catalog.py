"""Find specs in the project's folders and in the bundled library."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from packaging.version import Version

import weatherproof.kernels
from weatherproof.conductor.store.paths import absolute
from weatherproof.kernels.reading import SPEC_FILES, atmofab, declared_ids, read_metadata, read_spec
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location, Problem, WeatherproofError, near_miss
from weatherproof.schemas.specs import Metadata, Spec

LIBRARY = Path(weatherproof.kernels.__file__).parent / "library"

Origin = Literal["project", "library"]


class Entry(Model):
    metadata: Metadata
    directory: Path
    origin: Origin


@dataclass
class _Shelf:
    """All that claims one id."""

    entries: list[Entry] = field(default_factory=list)
    errors: list[WeatherproofError] = field(default_factory=list)


class Catalog:
    """Folders are searched on first need. A project folder that does not exist is empty."""

    def __init__(self, project: Sequence[Path], *, library: Path = LIBRARY) -> None:
        self.project, self.library = tuple(project), library
        self._given: dict[str, _Shelf] = {}
        self._specs: dict[Path, Spec] = {}
        self._unsearched: list[WeatherproofError] = []

    def find(self, spec: str | Path) -> Spec:
        """By id (its highest version) or by path. From then on, a path's spec stands for its id."""
        path = Path(spec)
        directory = path.parent if path.name in SPEC_FILES else path
        if directory != path or any(os.path.lexists(path / name) for name in SPEC_FILES[:2]):
            for harness in filter(atmofab.is_harness, sorted(declared_ids(directory))):
                raise self.unknown(harness)
            found = read_spec(directory)
            inside = Path(os.path.realpath(directory)).is_relative_to(self.library.resolve())
            origin: Origin = "library" if inside else "project"
            entry = Entry(metadata=found.metadata, directory=directory, origin=origin)
            self._given[found.spec_id], self._specs[directory] = _Shelf([entry]), found
            return found
        if versions := self.versions(str(spec)):
            return self.read(versions[0])
        raise self.unknown(str(spec))

    def entries(self) -> list[Entry]:
        """Every spec with readable metadata that is not shadowed: by id, highest version first."""
        shelves = self._shelves | self._given
        return [entry for spec_id in sorted(shelves) for entry in shelves[spec_id].entries]

    def versions(self, spec_id: str) -> list[Entry]:
        """Highest first. Raises the error of any broken folder that claims the id."""
        shelf = self._given.get(spec_id) or self._shelves.get(spec_id) or _Shelf()
        if shelf.errors:
            raise shelf.errors[0]
        return shelf.entries

    def read(self, entry: Entry) -> Spec:
        if entry.directory not in self._specs:
            self._specs[entry.directory] = read_spec(entry.directory)
        return self._specs[entry.directory]

    @cached_property
    def problems(self) -> list[Problem]:
        """What is wrong with each broken spec or folder. This reads every spec in full."""
        errors = [error for shelf in self._shelves.values() for error in shelf.errors]
        for entry in self.entries():
            try:
                self.read(entry)
            except WeatherproofError as error:
                errors.append(error)
        return list(dict.fromkeys(error.problem for error in self._unsearched + errors))

    def unknown(self, name: str, location: Location | None = None) -> WeatherproofError:
        if atmofab.is_harness(name):
            message = f"`{name}` is atmofab's harness, and ours stands in its place"
            hint = "every run tests its target's harness; `weatherproof run harness` does only that"
            return WeatherproofError("spec_unknown", message, location, hint)
        known = self._shelves | self._given
        hint = near_miss(Path(name).name, known) or (
            "`weatherproof list` shows what there is; `--specs DIR` says where yours are"
        )
        message = f"there is no spec `{name}`"
        if location is None and os.path.isdir(name):  # noqa: PTH112 (never raises)
            message = f"the folder `{name}` has no {SPEC_FILES[0]}"
        places = ", ".join([*map(str, self.project), "the bundled library"])
        notes = [f"looked in {places}"]
        notes += [f"could not search {error.problem.location}" for error in self._unsearched]
        # One of these may be the spec that is wanted, with its id mistyped or unreadable.
        broken = (shelf.errors[0].problem for shelf in known.values() if shelf.errors)
        notes += [f"could not use {p.location}: {p.message}" for p in list(broken)[:3]]
        return WeatherproofError("spec_unknown", message, location, hint, tuple(notes))

    @cached_property
    def _shelves(self) -> dict[str, _Shelf]:
        seen: set[tuple[int, int]] = set()
        library = self._shelve([self.library], "library", seen)
        return library | self._shelve(self.project, "project", seen)

    def _shelve(
        self, roots: Sequence[Path], origin: Origin, seen: set[tuple[int, int]]
    ) -> dict[str, _Shelf]:
        shelves: dict[str, _Shelf] = {}
        for directory in self._spec_folders(roots, seen):
            try:
                absolute(directory)  # refuses a name that no record could hold
                metadata = read_metadata(directory)
            except WeatherproofError as error:
                for spec_id in sorted(declared_ids(directory)):
                    shelves.setdefault(spec_id, _Shelf()).errors.append(error)
            else:
                entry = Entry(metadata=metadata, directory=directory, origin=origin)
                shelves.setdefault(metadata.spec_id, _Shelf()).entries.append(entry)
        for shelf in shelves.values():
            by_version: dict[Version, Entry] = {}
            for entry in shelf.entries:
                first = by_version.setdefault(Version(entry.metadata.spec_version), entry)
                if first is not entry:
                    shelf.errors.append(_duplicate(first, entry))
            shelf.entries = [by_version[version] for version in sorted(by_version, reverse=True)]
        return {name: shelf for name, shelf in shelves.items() if not atmofab.is_harness(name)}

    def _spec_folders(self, roots: Sequence[Path], seen: set[tuple[int, int]]) -> Iterator[Path]:
        """Each folder once, however many links or roots lead to it."""
        stack = [root for root in reversed(roots) if os.path.lexists(root)]
        while stack:
            folder = stack.pop()
            try:
                status = folder.stat()
                if (identity := (status.st_dev, status.st_ino)) in seen:
                    continue
                seen.add(identity)
                with os.scandir(folder) as listing:
                    children = {child.name: _is_folder(child) for child in listing}
            except OSError as error:
                message = f"cannot search this folder: {error.strerror}"
                where, hint = Location(path=str(folder)), "check the path and its permissions"
                self._unsearched.append(WeatherproofError("file_unreadable", message, where, hint))
                continue
            # With `deps.yaml` alone it is a broken spec, for which the library must not stand in.
            if any(name in children for name in SPEC_FILES[:2]):
                yield folder
            names = (name for name, is_folder in children.items() if is_folder and name[0] != ".")
            stack += [folder / name for name in sorted(names, reverse=True)]


def _is_folder(child: os.DirEntry[str]) -> bool:
    # `is_dir` raises on a link that leads to itself.
    return os.path.isdir(child) if child.is_symlink() else child.is_dir()  # noqa: PTH112


def _duplicate(first: Entry, second: Entry) -> WeatherproofError:
    metadata = second.metadata
    return WeatherproofError(
        "spec_duplicate",
        f"`{metadata.spec_id}` {metadata.spec_version} is also in {first.directory}",
        Location(path=str(second.directory / SPEC_FILES[0])),
        "change the `spec_id` or `spec_version` of one, or remove it",
    )
