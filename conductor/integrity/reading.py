"""Read a run back from its ledger, with its gates, audit and score, wherever it now lies."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from weatherproof.conductor.integrity import chain
from weatherproof.conductor.store.paths import absolute
from weatherproof.conductor.store.workspace import (
    NOTES,
    damaged,
    read_record,
    refuse_a_newer_format,
)
from weatherproof.schemas.artifacts import OrchestrationMeta, WorkspaceMeta
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.events import (
    Event,
    LeafFinished,
    NodeFinished,
    NodeName,
    RunFinished,
    VerdictStored,
)
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import GATES, Audit, Insight
from weatherproof.schemas.sites import describe_place
from weatherproof.schemas.verdicts import NodeResult, Verdict

T = TypeVar("T")
NodeKey = tuple[str, str, str, str]

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
_NOTE: TypeAdapter[Audit | Insight] = TypeAdapter(
    Annotated[Audit | Insight, Field(discriminator="kind")]
)
_ID = re.compile(r"\d{8}T\d{12}-[0-9a-f]{4}")
_UNKNOWN = ("extra_forbidden", "union_tag_invalid", "literal_error")
_INSIDE = re.compile(
    r"(?:^|/)(pipelines(?:/[^/]+){5}|ir(?:/[^/]+){2}|orchestrations(?:/[^/]+){3})\Z"
)


def node_key(node: NodeName | NodeResult | Verdict) -> NodeKey:
    return node.spec_id, node.target, node.site, node.toolchain


@dataclass(frozen=True)
class Record:
    """One orchestration. The paths in its events lead into ``root``."""

    root: Path
    meta: OrchestrationMeta
    events: tuple[Event, ...]
    head: str
    """The hash of its last entry."""

    @property
    def orchestration_id(self) -> str:
        return self.meta.orchestration_id

    @property
    def folder(self) -> Path:
        return self.root / "orchestrations" / self.orchestration_id

    def of(self, kind: type[T]) -> list[T]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def stored(self) -> dict[str, tuple[VerdictStored, Sequence[Event]]]:
        """By run folder: the entry that seals it, and what had by then been said of its node."""
        found: dict[str, tuple[VerdictStored, Sequence[Event]]] = {}
        said: dict[NodeKey, list[Event]] = {}
        for event in self.events:
            if isinstance(event, NodeName):
                own = said.setdefault(node_key(event), [])
                if isinstance(event, VerdictStored):
                    found.setdefault(event.run, (event, tuple(own)))
                own.append(event)
        return found

    @cached_property
    def finished(self) -> RunFinished | None:
        """None if it was killed, or is still going."""
        return next(iter(self.of(RunFinished)), None)

    @cached_property
    def gates(self) -> tuple[Finding, ...]:
        return over_the_run([one.verdict for one in self.of(NodeFinished) if one.verdict])

    @property
    def breached(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.type for one in self.gates if one.status == "fail"))

    @cached_property
    def notes(self) -> list[Audit | Insight]:
        return [n for n in read_notes(self.root) if n.orchestration_id == self.orchestration_id]

    @property
    def audit(self) -> Audit | None:
        """The latest that rated this very ledger."""
        audits = (one for one in reversed(self.notes) if isinstance(one, Audit))
        return next((one for one in audits if one.head == self.head), None)

    @property
    def score(self) -> int | None:
        """None reads "unaudited"."""
        return None if self.audit is None else 0 if self.breached else self.audit.rating


def over_the_run(verdicts: Sequence[Verdict]) -> tuple[Finding, ...]:
    """For each gate in order: every breach and every ``warn``, or else one for all nodes."""
    found: list[Finding] = []
    for gate in GATES:
        each = [(v, one) for v in verdicts for one in v.gates if one.type == gate]
        shown = [
            one.model_copy(update={"probe": f"{v.spec_id} on {_place(v)}"})
            for status in ("fail", "warn")
            for v, one in each
            if one.status == status
        ]
        held = sum(one.status == "pass" for _, one in each)
        reasons = dict.fromkeys(one.message for _, one in each if one.status == "not-applicable")
        why = "; ".join(reasons) or "no test was judged"
        if held:
            message = f"held for {held} of {len(each)} verdicts"
            rest = f"; for the others, {why}" * (held < len(each))
            summary = Finding(type=gate, status="pass", message=message + rest)
        else:
            summary = Finding(type=gate, status="not-applicable", message=f"not evaluated: {why}")
        found += shown or [summary]
    return tuple(found)


def _place(verdict: Verdict) -> str:
    return describe_place(
        verdict.target, verdict.site, verdict.toolchain, emulated=verdict.emulated
    )


def open_root(workspace: str | os.PathLike[str]) -> Path:
    """An existing workspace, for reading: nothing is made in it."""
    root = absolute(workspace)
    if not os.path.lexists(root / "workspace.json"):
        message = f"nothing has been run in the workspace `{workspace}`"
        raise WeatherproofError("run_unknown", message, hint="name another with `--workspace`")
    read_record(root / "workspace.json", WorkspaceMeta)
    return root


def orchestration_ids(root: Path) -> list[str]:
    """Oldest first. A folder of any other name, such as a copy of one, is not ours."""
    folders = root.glob("orchestrations/*")
    return sorted(path.name for path in folders if _ID.fullmatch(path.name) and path.is_dir())


def find_run(root: Path, name: str | None = None) -> str:
    """By its id, or by enough of its start or end; by default the latest that `run` made."""
    ids = orchestration_ids(root)
    if name is None or name == "latest":
        runs = (one for one in reversed(ids) if _is_a_run(root, one))
        if latest := next(runs, ids[-1] if ids else None):
            return latest
        raise WeatherproofError(
            "run_unknown", "the workspace holds no run", Location(path=str(root))
        )
    name = Path(name).name
    match [one for one in ids if name and (one.startswith(name) or one.endswith(name))]:
        case [only]:
            return only
        case []:
            message, near = f"the workspace holds no run `{name}`", ids
        case several:
            message, near = f"`{name}` could be any of {len(several)} runs", several
    hint = f"the latest are {', '.join(near[-3:])}" if near else None
    raise WeatherproofError("run_unknown", message, hint=hint)


def _is_a_run(root: Path, orchestration_id: str) -> bool:
    """One that cannot be read may be: whoever goes on to read it will say what is wrong."""
    try:
        return read_meta(root, orchestration_id).command == "run"
    except WeatherproofError:
        return True


def read_run(workspace: str | os.PathLike[str], name: str | None = None) -> Record:
    """The chain is not checked here: that is for ``verify``."""
    root = open_root(workspace)
    return read_orchestration(root, find_run(root, name))


def read_meta(root: Path, orchestration_id: str) -> OrchestrationMeta:
    folder = root / "orchestrations" / orchestration_id
    return read_record(folder / "orchestration_meta.json", OrchestrationMeta)


def read_orchestration(root: Path, orchestration_id: str) -> Record:
    folder = root / "orchestrations" / orchestration_id
    meta, entries = read_meta(root, orchestration_id), chain.entries(folder)
    events = tuple(_here(root, event) for event in _parsed(folder, entries, _EVENT))
    return Record(root, meta, events, entries[-1].chain if entries else "")


def read_notes(root: Path) -> list[Audit | Insight]:
    """Refused if their chain is broken, since a score or a citation may then have been lost."""
    if not (folder := root / NOTES).exists():
        return []
    chain.refuse_if_broken(folder)
    return _parsed(folder, chain.entries(folder), _NOTE)


def _parsed(folder: Path, entries: Sequence[chain.Entry], kind: TypeAdapter[T]) -> list[T]:
    found = []
    for line, entry in enumerate(entries, 1):
        try:
            found.append(kind.validate_json(entry.body))
        except ValidationError as error:
            path, errors = folder / chain.LEDGER, error.errors()
            refuse_a_newer_format(error, where := Location(path=str(path), line=line))
            chain.refuse_if_broken(folder)
            if all(one["type"] in _UNKNOWN for one in errors):
                message = "this entry is sound, and has what only a newer Weatherproof can read"
                raise WeatherproofError("format_too_new", message, where, "upgrade") from None
            raise damaged(path, f"line {line} is not an entry: {errors[0]['msg']}") from None
    return found


def _here(root: Path, event: Event) -> Event:
    def moved(path: Path | str) -> Path:
        inside = _INSIDE.search(str(path))
        return root / inside[1] if inside else Path(path)

    if isinstance(event, NodeFinished):
        return event.model_copy(update={"path": moved(event.path)})
    if isinstance(event, LeafFinished):
        return event.model_copy(update={"path": str(moved(event.path))})
    if isinstance(event, RunFinished):
        nodes = tuple(one.model_copy(update={"path": moved(one.path)}) for one in event.nodes)
        return event.model_copy(update={"nodes": nodes})
    return event
