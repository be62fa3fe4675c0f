"""``verify``: check a run's chain, its hashes and its verdicts. It only reads the workspace."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from weatherproof.conductor.integrity import chain, reading
from weatherproof.conductor.integrity.reading import Record
from weatherproof.conductor.integrity.sealing import host_id
from weatherproof.conductor.planning.identity import JUDGE, code_id
from weatherproof.conductor.store.workspace import NOTES, read_bytes, read_record
from weatherproof.schemas.artifacts import BinaryMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.events import (
    Event,
    JobFinished,
    LeafFinished,
    NodeFinished,
    RunStarted,
    VerdictStored,
)
from weatherproof.schemas.findings import Finding, FindingStatus
from weatherproof.schemas.integrity import RUN_META, RunMeta, Verification
from weatherproof.schemas.verdicts import AggregateVerdict, Verdict

_GRAVITY = ("fail", "warn", "not-applicable")
_LISTS = ("source_meta.json", "binary_meta.json", "case_meta.json")
_OTHER_DIGITS = (
    "another machine or version made it, and last digits differ here: in an input, which was then "
    "taken as stored, or in how closely a kernel agrees with the reference"
)


def verify(
    run: str | None = None, *, workspace: str | os.PathLike[str] = "workspace"
) -> Verification:
    """Check that a run's record is whole, and that each verdict follows from its evidence.

    ``run`` is an orchestration's id, by default the latest. A run that failed verifies too: the
    status is that of the record, not of the science. No site, model, Ray or spec is needed.
    """
    root = reading.open_root(workspace)
    name, check = reading.find_run(root, run), _Check(root)
    check.run(name)
    check.notes()
    statuses = {finding.status for finding in check.findings}
    if check.too_new and "fail" not in statuses:  # a version may be what was edited
        raise check.too_new
    return Verification(
        status="fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass",
        orchestrations={key: record.head for key, record in check.records.items() if record},
        entries=sum(len(record.events) for record in check.records.values() if record),
        files=len(check.hashed),
        verdicts=len(check.folders),
        tests=check.tests,
        findings=tuple(sorted(check.findings, key=lambda one: _GRAVITY.index(one.status))),
    )


@dataclass
class _Check:
    root: Path
    findings: list[Finding] = field(default_factory=list)
    said: set[str] = field(default_factory=set)
    records: dict[str, Record | None] = field(default_factory=dict)
    hashed: dict[Path, str | None] = field(default_factory=dict)
    folders: set[Path] = field(default_factory=set)
    tests: int = 0
    too_new: WeatherproofError | None = None

    def say(
        self,
        kind: str,
        path: Path,
        message: str,
        line: int | None = None,
        status: FindingStatus = "fail",
    ) -> None:
        where = Location(path=str(path), line=line)
        finding = Finding(type=kind, status=status, message=message, location=where)
        if (said := finding.model_dump_json()) not in self.said:
            self.said.add(said)
            self.findings.append(finding)

    @contextmanager
    def reading(self, kind: str, path: Path) -> Iterator[None]:
        """What cannot be read is one more finding; but a newer format is no fault of the record."""
        try:
            yield
        except WeatherproofError as error:
            problem = error.problem
            if problem.reason == "format_too_new":
                self.too_new = self.too_new or error
            elif problem.reason == "evidence_damaged" and problem.location:
                self.say(kind, Path(problem.location.path), problem.message, problem.location.line)
            else:
                self.say(kind, path, problem.message)

    def run(self, name: str) -> None:
        if (record := self.ledger(name)) is None:
            return
        if record.finished is None and not any(f.type == "chain" for f in self.findings):
            message = "the run was killed, or is still going: its ledger is whole, but has no end"
            self.say("chain", record.folder / chain.LEDGER, message, status="warn")
        for call in record.of(LeafFinished):
            self.files(Path(call.path), call.files)
        for node in record.of(NodeFinished):
            if node.verdict is not None:
                self.verdict(node.path, node)
        for stored in record.of(VerdictStored):  # such as those of a model's earlier attempts
            if (self.root / stored.run).is_dir():
                self.verdict(self.root / stored.run)

    def ledger(self, name: str) -> Record | None:
        if name not in self.records:
            self.records[name] = None
            folder = self.root / "orchestrations" / name
            self.chain(folder)
            with self.reading("chain", folder):
                record = self.records[name] = reading.read_orchestration(self.root, name)
                if record.finished and chain.has_half_a_line(folder):
                    self.say("chain", folder / chain.LEDGER, "text was added after its last entry")
                for first in record.of(RunStarted):
                    if first.orchestration_id != name:
                        message = f"this is the ledger of another run, {first.orchestration_id}"
                        self.say("chain", folder / chain.LEDGER, message)
                    self.files(folder, {"orchestration_meta.json": first.meta_id})
        return self.records[name]

    def chain(self, folder: Path) -> None:
        with self.reading("chain", folder):
            for line, message in chain.faults(folder):
                self.say("chain", folder / chain.LEDGER, message, line)

    def notes(self) -> None:
        if not (folder := self.root / NOTES).exists():
            return
        self.chain(folder)
        with self.reading("chain", folder):
            for line, note in enumerate(reading.read_notes(self.root), 1):
                cited = self.root / "orchestrations" / note.orchestration_id
                if not cited.is_dir():
                    message = f"this {note.kind} cites the run {cited.name}, which is gone"
                    self.say("chain", folder / chain.LEDGER, message, line)
                elif self.records.get(cited.name) and note.head not in {
                    entry.chain for entry in chain.entries(cited)
                }:
                    message = f"it is no longer the ledger that an {note.kind} cites"
                    self.say("chain", cited / chain.LEDGER, message)

    def files(self, base: Path, ids: Mapping[str, str]) -> bool:
        """Whether all are as they were stored, and all that they list in turn."""
        sound = True
        for path, wanted in ((base / name, wanted) for name, wanted in ids.items()):
            if path not in self.hashed:
                self.hashed[path] = _id_of(path)
            if self.hashed[path] != wanted and not self._built_twice(path):
                gone = self.hashed[path] is None
                self.say(
                    "hash", path, "it is gone" if gone else "it was edited after it was stored"
                )
                sound = False
            elif path.name in _LISTS:
                sound &= self.files(path.parent, json.loads(read_bytes(path))["files"])
        return sound

    def _built_twice(self, path: Path) -> bool:
        """Results that are fetched leave a binary that was built here in its place."""
        if path.name != "binary_meta.json" or not path.is_file():
            return False
        with self.reading("hash", path):
            names, place = reading.orchestration_ids(self.root), path.relative_to(self.root)
            runs = [reading.read_orchestration(self.root, name) for name in names]
            seals = (one.files for run in runs for one in run.of(VerdictStored))
            if any(files.get(place.as_posix()) == self.hashed[path] for files in seals):
                return True
            built = path.parent.name, read_record(path, BinaryMeta).files
            # Or it was built here and never judged, and the verdict came from another workspace.
            return any(
                (job.binary_id, job.outputs) == built
                for run in runs
                if run.meta.phase == "build"
                for job in run.of(JobFinished)
            )
        return False

    def verdict(self, folder: Path, announced: NodeFinished | None = None) -> None:
        path = folder / "verdict.json"
        pending = [folder]
        while pending:
            if not (one := pending.pop()).is_dir():
                self.say("hash", one, "the verdict and its evidence are gone")
            elif one not in self.folders:
                self.folders.add(one)
                with self.reading("verdict", one / path.name):
                    self._from_its_maker(one, pending)
        with self.reading("verdict", path):
            if announced and announced.verdict and folder.is_dir():
                stored = read_record(path, Verdict)
                if (announced.status, content_id(announced.verdict)) != (
                    stored.status,
                    content_id(stored),
                ):
                    message = f"it is not the verdict ({announced.status}) that the ledger has"
                    self.say("verdict", path, message)

    def _from_its_maker(self, folder: Path, cited: list[Path]) -> None:
        """Adds to ``cited`` the run folders on which it rests."""
        path, meta = folder / "verdict.json", read_record(folder / RUN_META, RunMeta)
        if not (self.root / "orchestrations" / meta.orchestration_id).is_dir():
            self.say("chain", path, f"the run that made it, {meta.orchestration_id}, is gone")
            return
        if (maker := self.ledger(meta.orchestration_id)) is None:
            return
        run = folder.relative_to(self.root).as_posix()
        if run not in maker.stored:
            self.say("verdict", path, f"the ledger of {meta.orchestration_id} has no entry for it")
            return
        entry, before = maker.stored[run]
        if not self.files(self.root, entry.files):
            return
        for added in sorted(one for one in folder.rglob("*") if one not in self.hashed):
            hidden = any(part.startswith(".") for part in added.relative_to(folder).parts)
            if not (hidden or added.is_dir()):
                self.say("hash", added, "it was added, and is no part of the record", status="warn")
        aggregate = read_record(folder / "aggregate_verdict.json", AggregateVerdict)
        cited += (self.root / member.run for member in aggregate.dependencies)
        self._judge_again(folder, meta, maker, before)

    def _judge_again(
        self, folder: Path, meta: RunMeta, maker: Record, before: Sequence[Event]
    ) -> None:
        """Its hashes are sound, so where other code judges otherwise, either may be right."""
        from weatherproof.conductor.integrity.rejudging import rejudge  # it needs NumPy

        path, ours = folder / "verdict.json", meta.judge == code_id(JUDGE)
        status: FindingStatus = "fail" if ours else "warn"
        why = f"; other code judged it, of Weatherproof {maker.meta.weatherproof}" * (not ours)
        try:
            again = rejudge(self.root, folder, meta, before)
        except Exception as error:
            if ours:
                raise
            cause = error.problem.message if isinstance(error, WeatherproofError) else repr(error)
            self.say("verdict", path, f"it cannot be judged again ({cause}){why}", status=status)
            return
        self.tests += again.tests
        for difference in again.differences:
            self.say("verdict", path, difference + why, status=status)
        if ours and meta.host != host_id():
            status, why = "warn", "; it was judged on another machine, or by another NumPy"
        for difference in again.figures:
            self.say("verdict", path, difference + why, status=status)
        for difference in again.draws:
            self.say("verdict", path, difference + why, status="not-applicable" if why else "fail")
        for difference in again.last_digits:
            if why:
                self.say("verdict", self.root, _OTHER_DIGITS, status="not-applicable")
            else:
                self.say("verdict", path, difference)
        for test in again.left:
            message = f"`{test}` was not judged again: stored evidence cannot decide it"
            self.say("verdict", path, message, status="not-applicable")


def _id_of(path: Path) -> str | None:
    return content_id(read_bytes(path)) if os.path.isfile(path) else None  # noqa: PTH113 (never raises)
