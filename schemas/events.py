"""What happens in a run. The ledger, the JSONL stream and the terminal view are all these."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.jobs import Fingerprint, Machine
from weatherproof.schemas.leaves import LeafName, Repair, Spent, Usage
from weatherproof.schemas.specs import Level
from weatherproof.schemas.tuning import Attempt, Workload
from weatherproof.schemas.verdicts import NodeResult, Phase, RunResult, Verdict


class Timed(Model):
    event: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class NodeName(Model):
    spec_id: str
    target: str
    site: str
    toolchain: str
    emulated: bool = False


class RunStarted(Timed):
    event: Literal["run_started"] = "run_started"
    events_version: Literal[1] = 1
    orchestration_id: str
    meta_id: str = ""
    """The content id of ``orchestration_meta.json``, which has the command and its options."""
    specs: tuple[str, ...]
    """Those asked for."""
    nodes: tuple[NodeName, ...]
    notes: tuple[str, ...] = ()
    """Where the run does less than may have been meant."""


class SiteProbed(Timed):
    event: Literal["site_probed"] = "site_probed"
    fingerprint: Fingerprint


class RayStarted(Timed):
    event: Literal["ray_started"] = "ray_started"
    dashboard: str | None = None
    sign_in: str | None = None


class SiteWaiting(Timed):
    event: Literal["site_waiting"] = "site_waiting"
    site: str
    state: str


class SiteReady(Timed):
    event: Literal["site_ready"] = "site_ready"
    site: str
    machine: Machine
    waited_sec: float


class SiteTrouble(Timed):
    """A site could not be let go of cleanly. No verdict rests on that."""

    event: Literal["site_trouble"] = "site_trouble"
    site: str
    problem: Problem


class PhaseStarted(NodeName, Timed):
    event: Literal["phase_started"] = "phase_started"
    phase: Phase


class PhaseFinished(NodeName, Timed):
    event: Literal["phase_finished"] = "phase_finished"
    phase: Phase
    artifact_id: str


class JobStarted(NodeName, Timed):
    event: Literal["job_started"] = "job_started"
    kind: str
    case: str | None
    waited_sec: float
    """For its site, and then for a slot."""


class Command(Model):
    argv: tuple[str, ...]
    exit_code: int
    seconds: float
    sandbox: str


class JobFinished(NodeName, Timed):
    event: Literal["job_finished"] = "job_finished"
    kind: str
    case: str | None
    binary_id: str | None
    ending: str
    commands: tuple[Command, ...]
    inputs: dict[str, str]
    """Name to content id, as are ``outputs``."""
    outputs: dict[str, str]


class TestsFixed(NodeName, Timed):
    """What a node will be judged by, before any of its cases is begun."""

    event: Literal["tests_fixed"] = "tests_fixed"
    ir_id: str
    ir_digest: str
    """Of ``spec.ir.yaml``, which holds every case, test and threshold."""
    level: Level


class CaseJudged(NodeName, Timed):
    """The evidence that a case gave the tests, whether it was run now or earlier."""

    event: Literal["case_judged"] = "case_judged"
    case: str
    files: dict[str, str]
    """Empty if a guard on the set-up refused it."""
    failures: tuple[str, ...]
    floating_point_flags: tuple[str, ...]


class VerdictStored(NodeName, Timed):
    event: Literal["verdict_stored"] = "verdict_stored"
    run: str
    """Its folder, from the top of the workspace."""
    files: dict[str, str]
    """Likewise, each with its content id. A ``*_meta.json`` stands for the files that it lists."""


class DataWritten(Timed):
    """``simulate`` wrote a file, which is therefore no measurement."""

    event: Literal["data_written"] = "data_written"
    path: str
    digest: str


class CaseFinished(NodeName, Timed):
    event: Literal["case_finished"] = "case_finished"
    case: str
    ending: str
    """How its job ended: ``cancelled`` if a critic's signal killed it."""


class CriticSignal(NodeName, Timed):
    event: Literal["critic_signal"] = "critic_signal"
    case: str
    finding: Finding
    expected: bool
    """A test says that this case must fail."""


class JobRetried(NodeName, Timed):
    event: Literal["job_retried"] = "job_retried"
    problem: Problem


class LeafStarted(LeafName, Timed):
    event: Literal["leaf_started"] = "leaf_started"
    call: int
    """Requests are numbered through the run, from 1."""


class LeafFinished(LeafName, Timed):
    event: Literal["leaf_finished"] = "leaf_finished"
    call: int | None = None
    """None if the reply was in the workspace, and so nothing was sent."""
    cached: bool = False
    path: str
    """The record of the request and its reply."""
    files: dict[str, str] = {}
    """Those of that record, if this run made it, each with its content id."""
    usage: Usage = Usage()
    seconds: float = 0
    problem: Problem | None = None
    spent: Spent
    """By the whole run so far."""


class LeafWaiting(LeafName, Timed):
    event: Literal["leaf_waiting"] = "leaf_waiting"
    until: datetime
    problem: Problem


class RepairStarted(Timed):
    event: Literal["repair_started"] = "repair_started"
    spec_id: str
    target: str | None = None
    repair: Repair


class SpecFormalised(Timed):
    """A spec of the run is in prose, and a model's formal blocks stand for it."""

    event: Literal["spec_formalised"] = "spec_formalised"
    spec_id: str
    path: str
    """The folder of its pages, with those blocks."""
    cached: bool


class SearchStarted(NodeName, Timed):
    event: Literal["search_started"] = "search_started"
    workload: Workload


class VariantTried(NodeName, Timed):
    event: Literal["variant_tried"] = "variant_tried"
    attempt: Attempt


class NodeFinished(NodeResult, Timed):
    event: Literal["node_finished"] = "node_finished"
    verdict: Verdict | None = None
    """None if the run stops short of Validate and nothing went wrong."""
    made_by: str | None = None
    """The orchestration that stored that verdict: an earlier one, if it is cached."""


class RunFinished(RunResult, Timed):
    event: Literal["run_finished"] = "run_finished"
    problem: Problem | None = None


Event = (
    RunStarted | SiteProbed | RayStarted | SiteWaiting | SiteReady | SiteTrouble | PhaseStarted
    | PhaseFinished | JobStarted | JobFinished | TestsFixed | CaseJudged
    | VerdictStored | DataWritten
    | CaseFinished | CriticSignal | JobRetried | NodeFinished | RunFinished
    | LeafStarted | LeafFinished | LeafWaiting | RepairStarted | SpecFormalised
    | SearchStarted | VariantTried
)  # fmt: skip
