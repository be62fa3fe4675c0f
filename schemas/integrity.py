"""The gates' names, and the small records by which evidence is anchored, rated and cited."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from weatherproof.schemas.base import Model
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.specs import CaseSource
from weatherproof.schemas.targets import Target

GATES = (
    "tests-fixed-first",
    "thresholds-sealed",
    "tool-use-verified",
    "source-kind-true",
    "not-hard-coded",
    "nothing-swallowed",
    "nothing-discarded",
    "held-out-data",
)
"""Each is the ``type`` of its findings."""
BEST_RATING = 10
RUN_META = "run_meta.json"


class Anchor(Model):
    """``anchor.json``: how long the ledger beside it was, when it was last written to."""

    anchor_version: Literal[1] = 1
    entries: int = 0
    head: str = ""
    """The hash of the last entry."""


class PeerEvidence(Model):
    """What another target showed. ``peers/N/CASE/`` in the run folder holds it, N from 1."""

    precision: Precision = "float64"
    cases: tuple[str, ...] = ()
    inapplicable: tuple[str, ...] = ()


class RunMeta(Model):
    """``run_meta.json``: who made a run folder, and what else it takes to judge it again."""

    run_meta_version: Literal[1] = 1
    orchestration_id: str
    judge: str
    """The id of the code that judged."""
    host: str = ""
    """Of the machine and the maths libraries that it ran on. Any other may round differently."""
    target: Target
    peers: dict[str, PeerEvidence] = {}
    cases: tuple[CaseSource, ...] = ()
    """As they were written, if they were held to a release. ``release/`` has what that showed."""
    figures_by_model: bool = False


class _Note(Model):
    note_version: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    orchestration_id: str
    head: str
    """Of that run's ledger, so that the note is about this record and no other."""
    author: str
    model_labelled: bool = False


class Audit(_Note):
    kind: Literal["audit"] = "audit"
    rating: int
    reason: str
    breached: tuple[str, ...] = ()
    score: int
    """The rating, or 0 if a gate was breached."""


class Insight(_Note):
    kind: Literal["insight"] = "insight"
    lesson: str
    negative: bool = False
    """It says what did not work."""


class Verification(Model):
    """What ``verify`` gives back."""

    status: Literal["pass", "warn", "fail"]
    orchestrations: dict[str, str]
    """Each whose ledger was checked, with the hash of its last entry."""
    entries: int
    files: int
    verdicts: int
    tests: int
    """Those that were judged again."""
    findings: tuple[Finding, ...]


class Pruning(Model):
    """What ``gc`` gives back."""

    dry_run: bool
    removed: tuple[str, ...]
    """Folders, from the top of the workspace."""
    bytes_freed: int
