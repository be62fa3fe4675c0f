"""``gc``: remove what is old, and what nothing that must be kept rests on."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from weatherproof.conductor.integrity import chain, reading
from weatherproof.conductor.planning.plan import RIVAL
from weatherproof.conductor.releases.shelf import Shelf
from weatherproof.conductor.store.workspace import RELEASED, Workspace, read_bytes, read_record
from weatherproof.schemas.artifacts import BinaryMeta, CaseMeta, Lineage
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import DataWritten, NodeFinished, VerdictStored
from weatherproof.schemas.integrity import RUN_META, Pruning, RunMeta
from weatherproof.schemas.verdicts import AggregateVerdict, Verdict

KEEP_DAYS = 14
_PIPELINE = "pipelines/*/*/*"
_ID = "[0-9a-f]" * 16
_VERDICTS = f"{_PIPELINE}/runs/{_ID}-*"
_ARTIFACTS = (
    *(f"{_PIPELINE}/{kind}/{_ID}" for kind in ("cases", "library", "binary", "source")),
    f"ir/*/{_ID}",
    f"checks/{_ID}",
    f"drawings/{_ID}.json",
)
"""Only what has a name that we gave: a workspace may share its folder with its user's files."""


def gc(
    *,
    keep_days: float = KEEP_DAYS,
    dry_run: bool = False,
    workspace: str | os.PathLike[str] = "workspace",
    releases: str | os.PathLike[str] = "releases",
) -> Pruning:
    """Prune a workspace. It is refused while any other command is using that workspace.

    Kept, with all that they rest on: the latest run and each node's latest verdict, what is newer
    than ``keep_days``, every failure, and whatever a release, an audit or an insight cites.
    """
    if not keep_days >= 0:
        raise WeatherproofError("usage", "`--keep-days` cannot be less than 0")
    if str(releases) != "releases" and not Path(releases).is_dir():  # a slip would cost evidence
        raise WeatherproofError("usage", f"there is no folder of releases `{releases}`")
    root = reading.open_root(workspace)
    with Workspace(root) as store, store.alone():
        since = time.time() - keep_days * 86400
        marks = _Marks(root)
        marks.all(since, Shelf(Path(releases)))
        # Verdicts first: if a kill left one without its ledger, later runs would reuse it.
        ours = sorted(root.glob(_VERDICTS))
        ours += [root / "orchestrations" / name for name in reading.orchestration_ids(root)]
        ours += [path for pattern in _ARTIFACTS for path in sorted(root.glob(pattern))]
        doomed = [
            path
            for path in ours
            if path not in marks.kept and not path.is_symlink() and _made(path) < since
        ]
        freed = _bytes_in(doomed)
        for path in () if dry_run else doomed:
            store.remove(path)
    removed = tuple(path.relative_to(root).as_posix() for path in doomed)
    return Pruning(dry_run=dry_run, removed=removed, bytes_freed=freed)


def _made(path: Path) -> float:
    if path.parent.name == "orchestrations":  # its folder changes whenever a report is drawn
        try:
            began = datetime.strptime(path.name[:15], "%Y%m%dT%H%M%S").replace(tzinfo=UTC)
        except ValueError:
            return float("inf")  # it is not ours
        return began.timestamp()
    return path.stat().st_mtime


@dataclass
class _Marks:
    root: Path
    kept: set[Path] = field(default_factory=set)
    _due: list[Path] = field(default_factory=list)

    def all(self, since: float, shelf: Shelf) -> None:
        self._due += self._roots(since, shelf)
        while self._due:
            if (path := self._due.pop()) not in self.kept and path.is_dir():
                self.kept.add(path)
                if path.parent == self.root / "orchestrations":
                    self._due += self._behind_a_run(path.name)
                elif path.parent.name == "runs" and path.parents[4] == self.root / "pipelines":
                    self._due += self._behind_a_verdict(path)
        # A case's folder is the cache from which its run folders were linked.
        used = {
            read_bytes(path)
            for folder in self.kept
            for path in folder.glob("cases/*/case_meta.json")
        }
        for path in self.root.glob(f"{_PIPELINE}/cases/*/case_meta.json"):
            folder = path.parent
            rivals = folder.name.endswith(RIVAL) or folder.with_name(folder.name + RIVAL).is_dir()
            if rivals or read_bytes(path) in used:
                binary_id = read_record(path, CaseMeta).binary_id
                self.kept |= {folder, folder.parents[1] / "binary" / binary_id}
        for path in self.root.glob(f"{_PIPELINE}/binary/*/binary_meta.json"):
            if path.parent in self.kept or _made(path.parent) >= since:
                self.kept.add(path.parents[2] / "source" / read_record(path, BinaryMeta).source_id)

    def _roots(self, since: float, shelf: Shelf) -> Iterator[Path]:
        root, runs = self.root, self.root / "orchestrations"
        yield from (runs / note.orchestration_id for note in reading.read_notes(root))
        if names := reading.orchestration_ids(root):
            yield runs / reading.find_run(root)
        for name in names:
            # The gates read model calls and the origins of data, and a call was paid for.
            if (
                _made(runs / name) >= since
                or (runs / name / "model_calls").exists()
                or reading.read_orchestration(root, name).of(DataWritten)
            ):
                yield runs / name
        for path in root.glob(f"{_PIPELINE}/lineage.json"):
            yield path.parent / "runs" / read_record(path, Lineage).run_id
        shelved = shelf.root.glob(f"{'*/' * 6}evidence/*/verdict.json")  # in its catalog or not
        cited = {read_record(path, Verdict).basis for path in shelved}
        cited |= {path.name for path in root.glob(f"{RELEASED}/*")}
        for path in root.glob(f"{_PIPELINE}/runs/*/verdict.json"):
            verdict = read_record(path, Verdict)
            if verdict.status == "fail" or verdict.basis in cited or _made(path.parent) >= since:
                yield path.parent

    def _behind_a_run(self, name: str) -> Iterator[Path]:
        chain.refuse_if_broken(self.root / "orchestrations" / name)
        record = reading.read_orchestration(self.root, name)
        yield from (event.path for event in record.of(NodeFinished))
        yield from (self.root / event.run for event in record.of(VerdictStored))

    def _behind_a_verdict(self, folder: Path) -> Iterator[Path]:
        verdict, pipeline = read_record(folder / "verdict.json", Verdict), folder.parents[1]
        yield self.root / "ir" / verdict.spec_id / str(verdict.ir_id)
        yield pipeline / "source" / str(verdict.source_id)
        yield from (pipeline / kind / str(verdict.binary_id) for kind in ("binary", "library"))
        if (folder / RUN_META).exists():
            maker = read_record(folder / RUN_META, RunMeta).orchestration_id
            yield self.root / "orchestrations" / maker
        aggregate = read_record(folder / "aggregate_verdict.json", AggregateVerdict)
        yield from (self.root / member.run for member in aggregate.dependencies)


def _bytes_in(paths: list[Path]) -> int:
    """A file counts once, and only if its last link goes."""
    files = [one.lstat() for path in paths for one in (path, *path.rglob("*")) if one.is_file()]
    links = Counter(one.st_ino for one in files)
    return sum({f.st_ino: f.st_size for f in files if links[f.st_ino] >= f.st_nlink}.values())
