"""The attempts at one commission, as the workspace keeps them. A rerun goes on from the last."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Self

from weatherproof.conductor.planning.plan import Written
from weatherproof.conductor.store.workspace import Workspace, damaged, read_checked, read_record
from weatherproof.conductor.writing.commission import Commission
from weatherproof.kernels.external.screening import as_sources
from weatherproof.schemas.drafts import AttemptMeta, LatestSeries, Setback
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.leaves import MAX_RETRIES
from weatherproof.schemas.verdicts import Authorship, FailedAttempt

_META, _LATEST, _ESCALATED = "attempt.json", "latest.json", "escalated"


@dataclass(frozen=True)
class Attempt:
    meta: AttemptMeta
    texts: dict[str, str]


def _home(workspace: Workspace, commission: Commission) -> Path:
    name, target = commission.program.name, commission.target.target
    return workspace.root / "written" / name / target / commission.identity


@dataclass
class Series:
    workspace: Workspace
    commission: Commission
    folder: Path
    model: str
    attempts: list[Attempt] = field(default_factory=list)
    setback: Setback | None = None
    """Why the last attempt failed, if that is known."""
    trouble: Problem | None = None
    """Why no further attempt could be had in this run."""

    def __post_init__(self) -> None:
        while self.next_folder.is_dir():
            self._take()

    @classmethod
    def of(
        cls, workspace: Workspace, commission: Commission, model: str, author: str, *, force: bool
    ) -> Self:
        """``author`` hashes the models and prompts. ``force`` leaves a series that escalated."""
        home = _home(workspace, commission)
        number = next(n for n in count(1) if not (home / f"{author}-{n + 1}").exists())
        number += force and (home / f"{author}-{number}" / _ESCALATED).exists()
        return cls(workspace, commission, home / f"{author}-{number}", model)

    @classmethod
    def latest(cls, workspace: Workspace, commission: Commission) -> Self | None:
        path = _home(workspace, commission) / _LATEST
        if not path.exists():
            return None
        series = cls(
            workspace, commission, path.parent / read_record(path, LatestSeries).series, ""
        )
        if not series.attempts:
            raise damaged(path, "the attempts that it names are gone")
        return series

    @property
    def is_afresh(self) -> bool:
        return not self.folder.name.endswith("-1")

    @property
    def next_folder(self) -> Path:
        return self.folder / str(len(self.attempts) + 1)

    @property
    def wants_code(self) -> bool:
        is_open = self.setback is not None or not self.attempts
        return is_open and len(self.attempts) < MAX_RETRIES and self.trouble is None

    @property
    def setbacks(self) -> list[Setback]:
        """One for each attempt that has failed, in order."""
        return [*filter(None, [*(one.meta.answers for one in self.attempts), self.setback])]

    def add(self, meta: AttemptMeta, texts: dict[str, str]) -> None:
        self.workspace.publish(self.next_folder, {**texts, _META: meta})
        self._take()  # another conductor's may have been first
        self.mark()

    def judged(self, *, failed: bool) -> None:
        """Leave word for ``--force`` of whether the series has escalated."""
        if failed and len(self.attempts) >= MAX_RETRIES:
            self.workspace.replace(self.folder / _ESCALATED, "")
        elif (self.folder / _ESCALATED).exists():  # the tests have been mended since
            with self.workspace.writing():
                (self.folder / _ESCALATED).unlink(missing_ok=True)

    def mark(self) -> None:
        """Leave word for ``promote``."""
        if self.attempts:
            latest = LatestSeries(series=self.folder.name)
            self.workspace.replace(self.folder.parent / _LATEST, latest)

    def _take(self) -> None:
        meta = read_record(self.next_folder / _META, AttemptMeta)
        files = read_checked(self.next_folder, meta.files)
        self.attempts.append(Attempt(meta, {name: text.decode() for name, text in files.items()}))
        self.setback, self.model = meta.refused, meta.model

    def written(self) -> Written:
        folders = [self.folder / str(number + 1) for number in range(len(self.attempts))]
        failed = (
            FailedAttempt(
                summary=setback.summary,
                source=folder.relative_to(self.workspace.root).as_posix(),
                evidence=setback.evidence,
            )
            for setback, folder in zip(self.setbacks, folders, strict=False)
        )
        final = len(self.attempts) >= MAX_RETRIES
        authorship = Authorship(
            model=self.model,
            attempts=len(self.attempts),
            failed=tuple(failed)[: MAX_RETRIES - 1],
            final=final,
        )
        if self.wants_code or self.trouble:
            return Written(authorship, trouble=self.trouble)
        last = self.attempts[-1]
        if refused := last.meta.refused:
            notes = (f"the attempt is in {folders[-1]}",)
            refusal = Problem(reason="source_refused", message=refused.summary, notes=notes)
            return Written(authorship, refusal=refusal)
        return Written(authorship, (self.commission.supplied(as_sources(folders[-1], last.texts)),))
