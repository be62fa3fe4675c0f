"""A run's record, arranged for a reader: its nodes with the gravest first, and their specs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple, TypeVar

import yaml
from pydantic import ValidationError

from weatherproof.conductor.integrity.reading import Record
from weatherproof.conductor.paths import from_folder
from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.store.workspace import damaged, read_bytes, read_record
from weatherproof.schemas.artifacts import DependencyGraph
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import NodeFinished, NodeName, RunStarted, TestsFixed
from weatherproof.schemas.sites import describe_place
from weatherproof.schemas.specs import Metadata
from weatherproof.schemas.verdicts import NodeResult, Verdict

T = TypeVar("T")
TROUBLED = ("fail", "error", "warn")
GRAVITY = (*TROUBLED, "undecided", "blocked", "cancelled", "pass")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Key(NamedTuple):
    spec_id: str
    place: str

    @classmethod
    def of(cls, node: NodeName | NodeResult) -> "Key":
        place = describe_place(node.target, node.site, node.toolchain, emulated=node.emulated)
        return cls(node.spec_id, place)

    def __str__(self) -> str:
        return f"{self.spec_id} on {self.place}"


@dataclass(frozen=True)
class Entry:
    """One node, and how it ended, if it did."""

    name: NodeName
    end: NodeFinished | None
    anchor: str

    @cached_property
    def key(self) -> Key:
        return Key.of(self.name)

    @property
    def status(self) -> str:
        return self.end.status if self.end else "undecided"

    @property
    def verdict(self) -> Verdict | None:
        return self.end.verdict if self.end else None

    @property
    def headline(self) -> str:
        if self.end is None:
            return "the run ended first"
        return (self.verdict.headline() if self.verdict else "not validated") + (
            " (cached)" * self.end.cached
        )


@dataclass
class Story:
    record: Record
    compiled: Mapping[Path, Compiled] = field(default_factory=dict)
    """By their folders, the IRs that the run has in memory, which need not be read again."""
    faults: list[str] = field(default_factory=list)
    """What could not be drawn. The page lists them, and so must whoever asked for it."""

    def attempt(self, what: str, work: Callable[[], T]) -> T | None:
        """One part that cannot be drawn must not cost the reader the others."""
        try:
            return work()
        except WeatherproofError as error:
            self.faults.append(self.local(f"{what}: {error}"))
        except Exception as error:  # noqa: BLE001 (kept in `faults`, which is always shown)
            self.faults.append(f"{what}: {error!r} [internal_error]")
        return None

    def local(self, text: object) -> str:
        """With paths from the folder that holds the workspace."""
        return from_folder(str(text), self.record.root.parent)

    @cached_property
    def start(self) -> RunStarted | None:
        return next(iter(self.record.of(RunStarted)), None)

    @property
    def status(self) -> str:
        return self.record.finished.status if self.record.finished else "unfinished"

    @cached_property
    def entries(self) -> list[Entry]:
        """Dependencies first."""
        ends = {Key.of(end): end for end in self.record.of(NodeFinished)}
        nodes = self.start.nodes if self.start else ()
        return [Entry(node, ends.get(Key.of(node)), f"n{at}") for at, node in enumerate(nodes)]

    @cached_property
    def ranked(self) -> list[Entry]:
        """Trouble first; then the specs that were asked for, and problems before their parts."""
        asked = set(self.record.meta.specs)

        def rank(entry: Entry) -> tuple[int, bool, bool]:
            is_problem = entry.verdict is not None and entry.verdict.spec_kind == "problem"
            return GRAVITY.index(entry.status), entry.name.spec_id not in asked, not is_problem

        return sorted(self.entries, key=rank)

    @cached_property
    def statuses(self) -> dict[str, str]:
        """Each spec's gravest, in the order of ``ranked``."""
        found: dict[str, str] = {}
        for entry in self.ranked:
            found.setdefault(entry.name.spec_id, entry.status)
        return found

    @cached_property
    def verdicts(self) -> list[tuple[Entry, Verdict]]:
        return [(entry, entry.verdict) for entry in self.ranked if entry.verdict]

    @cached_property
    def irs(self) -> dict[str, Path]:
        """The IR's folder of each spec whose record names one, dependencies first."""
        found, fixed = {}, {one.spec_id: one.ir_id for one in self.record.of(TestsFixed)}
        for entry in self.entries:
            spec_id, verdict = entry.name.spec_id, entry.verdict
            if verdict and verdict.ir_id:
                found[spec_id] = self.record.root.joinpath("ir", spec_id, verdict.ir_id)
            elif entry.end and entry.end.path.parent == self.record.root / "ir" / spec_id:
                found[spec_id] = entry.end.path
            elif spec_id in fixed:
                found[spec_id] = self.record.root / "ir" / spec_id / fixed[spec_id]
        return found

    @cached_property
    def metadata(self) -> dict[str, Metadata]:
        def read() -> dict[str, Metadata]:
            return {
                spec_id: self.compiled[folder].spec.metadata
                if folder in self.compiled
                else _read_metadata(folder)
                for spec_id, folder in self.irs.items()
            }

        return self.attempt("the specs' titles and assumptions", read) or {}

    def dependencies(self) -> dict[str, tuple[str, ...]]:
        """Dependencies first. One file may give a whole closure, and then the rest are not read."""
        edges: dict[str, tuple[str, ...]] = {}
        for spec_id, folder in reversed(self.irs.items()):
            if spec_id not in edges:
                graph = read_record(folder / "dependency_graph.json", DependencyGraph)
                edges |= {node.spec_id: node.dependencies for node in reversed(graph.nodes)}
        order = TopologicalSorter(dict(reversed(edges.items()))).static_order()
        return {name: edges.get(name, ()) for name in order}


def _read_metadata(folder: Path) -> Metadata:
    """From the head of the IR alone, since the rest is slow to parse."""
    path = folder / "spec.ir.yaml"
    head = read_bytes(path).partition(b"\ndependencies:")[0]
    try:
        return Metadata.model_validate(yaml.load(head, Loader=_LOADER)["metadata"])  # noqa: S506
    except (yaml.YAMLError, ValidationError, LookupError, TypeError) as error:
        raise damaged(path, "it is not a valid IR") from error
