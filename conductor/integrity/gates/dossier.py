"""All that a gate may read: one verdict's claims, and the record that they are held to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from weatherproof.conductor.integrity.reading import node_key
from weatherproof.conductor.store.workspace import read_record
from weatherproof.schemas.artifacts import CaseMeta, IRMeta
from weatherproof.schemas.events import CaseJudged, Event, NodeName, PhaseStarted
from weatherproof.schemas.findings import Finding, FindingStatus
from weatherproof.schemas.ir import Scheme, Test
from weatherproof.schemas.specs import Metadata
from weatherproof.schemas.verdicts import AggregateVerdict, Diagnostics, TestVerdict, Verdict

E = TypeVar("E", bound=NodeName)


@dataclass(frozen=True)
class Dossier:
    root: Path
    pipeline: Path
    orchestration_id: str
    ledger: Sequence[Event]
    """At least the node's part of it, as far as it went when the verdict was stored."""
    metadata: Metadata
    scheme: Scheme
    """With the tests of every level."""
    verdict: Verdict
    aggregate: AggregateVerdict
    diagnostics: Diagnostics
    evidence: Mapping[str, Path]

    @property
    def ir(self) -> Path:
        return self.root / "ir" / self.verdict.spec_id / str(self.verdict.ir_id)

    @cached_property
    def ir_meta(self) -> IRMeta:
        return read_record(self.ir / "ir_meta.json", IRMeta)

    @cached_property
    def events(self) -> list[NodeName]:
        """The node's own, since it last began to validate."""
        name, own = node_key(self.verdict), list[NodeName]()
        for one in self.ledger:
            if isinstance(one, NodeName) and node_key(one) == name:
                if isinstance(one, PhaseStarted) and one.phase == "validate":
                    own.clear()
                own.append(one)
        return own

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def judged(self) -> dict[str, CaseJudged]:
        return {event.case: event for event in self.of(CaseJudged)}

    @cached_property
    def tests(self) -> list[tuple[Test, TestVerdict]]:
        """Those of the spec's own that the verdict speaks of."""
        claimed = {test.name: test for test in reversed(self.verdict.tests)}
        return [(test, claimed[test.name]) for test in self.scheme.tests if test.name in claimed]

    def kept(self, case: str) -> dict[str, str]:
        """The files of a case that go with the verdict."""
        folder = self.evidence.get(case)
        return read_record(folder / "case_meta.json", CaseMeta).files if folder else {}


def said(status: FindingStatus, message: str, **more: Any) -> Finding:
    """The gate's name is filled in later."""
    return Finding(type="", status=status, message=message, **more)


def breaches(messages: Sequence[str], hint: str | None = None) -> list[Finding]:
    return [said("fail", message, remediation_hint=hint) for message in dict.fromkeys(messages)]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
