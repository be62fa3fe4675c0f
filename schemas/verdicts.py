"""Verdicts, and the other records that a run leaves in its folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.specs import Level, SpecKind
from weatherproof.schemas.tuning import Options, describe

Status = Literal["pass", "warn", "fail", "blocked", "cancelled", "error"]
TestStatus = Literal["pass", "warn", "fail", "xfail", "not-applicable", "cancelled", "error"]
Phase = Literal["compile", "generate", "build", "validate"]
Producer = Literal["builtin", "external", "model"]

REFERENCE_TEST = "agrees_with_the_reference"
GATES_TEST = "keeps_the_gates"
"""A verdict has this test only if it breached a gate."""
ADDED_TESTS = frozenset({
    REFERENCE_TEST, GATES_TEST, "agrees_with_its_peers", "agrees_with_its_release",
    "calls_are_independent", "columns_are_independent", "is_accepted_by_its_author",
    "runs_in_a_checked_build", "semantic_review",
})  # fmt: skip
"""Those that we add to a verdict, whose names no test of a spec may take."""

_GRAVITY: tuple[Status, ...] = ("pass", "warn", "cancelled", "blocked", "error", "fail")
"""A failure outranks an error: what was shown to be wrong is wrong, whatever else went unjudged."""


def exit_code(status: Status, *, allow_warn: bool = False) -> int:
    return {"pass": 0, "warn": 0 if allow_warn else 1, "fail": 2}.get(status, 3)


def worst(statuses: Iterable[str]) -> Status:
    """Anything that is no node's status, such as ``xfail``, changes nothing."""
    seen = set(statuses)
    return next((status for status in reversed(_GRAVITY) if status in seen), "pass")


def is_sound(status: Status) -> bool:
    """Whether dependents may build on it."""
    return status in ("pass", "warn")


class TestVerdict(Model):
    name: str
    level: str
    status: TestStatus
    cases: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    problem: Problem | None = None


class OwnCode(Model):
    """Source that stands in a kernel for functions of one spec."""

    folder: str
    digest: str
    functions: tuple[str, ...]
    """Those that the kernel calls. The verdict says nothing of the rest of the folder."""


class FailedAttempt(Model):
    summary: str
    source: str
    """Its folder, from the top of the workspace."""
    evidence: str | None
    """Likewise its run folder, if it came to a run."""


class Authorship(Model):
    """How a model came by a kernel's routines."""

    model: str
    attempts: int
    failed: tuple[FailedAttempt, ...] = ()
    """All but the attempt that this verdict judges."""
    final: bool = False
    """No repair would follow a failure."""
    escalation: Problem | None = None
    """If the last attempt failed too."""


class Verdict(Model):
    """``verdict.json``: one spec, on one target, at one site."""

    verdict_version: Literal[1] = 1
    spec_id: str
    spec_version: str
    spec_kind: SpecKind
    target: str
    site: str
    toolchain: str
    emulated: bool = False
    """CUDA source was run on the CPU. This says nothing of any device."""
    precision: Precision = "float64"
    producer: Producer = "builtin"
    tuned: Options = {}
    """The options of ``tune``'s winner, with which it was built and run."""
    own_code: dict[str, OwnCode] = {}
    """By the spec that it stands for. All else in the kernel was generated."""
    authorship: Authorship | None = None
    """If the producer is ``model``."""
    without_reference: tuple[str, ...] = ()
    """Functions with no body, as ``spec_id.name``. If there is any, no reference was compared."""
    advice: tuple[str, ...] = ()
    """What the linter says of that code. It changes no status."""
    status: Status
    tests: tuple[TestVerdict, ...] = ()
    level: Level | None = None
    """It covers the tests of this level and those below. None if no test was begun."""
    left_out: dict[str, Level] = {}
    """The spec's tests of higher levels, of which it says nothing."""
    complete: bool = True
    """False if a test was cancelled or could not be judged, or a peer gave nothing to compare."""
    seeds: tuple[int, ...] = ()
    problem: Problem | None = None
    cause: str | None = None
    """If blocked or cancelled: the spec whose failure did it."""
    compiler: str | None = None
    """With its version and flags."""
    cpu: str | None = None
    device: str | None = None
    """The GPU that ran its cases, as the runs themselves reported it."""
    ir_id: str | None = None
    source_id: str | None = None
    binary_id: str | None = None
    basis: str | None = None
    """Hashes what was judged, with its dependencies and the code that judged it."""
    baseline: str | None = None
    """The release with which it was compared."""
    gates: tuple[Finding, ...] = ()
    """Its claims against the ledger. A ``fail`` is a breach; a ``warn`` is only shown."""

    def covers(self, level: Level) -> bool:
        return all(level < higher for higher in self.left_out.values())

    def headline(self) -> str:
        unreferenced = ", no reference compared" * bool(self.without_reference and self.tests)
        narrow = f", in {self.precision}" * (self.precision != "float64")
        where = ", emulated" * self.emulated + f", on {self.device}" * bool(self.device)
        if (by := self.authorship) and by.attempts:
            where += f", written by {by.model} in {by.attempts} attempt{'s' * (by.attempts > 1)}"
        elif self.own_code:
            where += f", {self.producer} code for {' and '.join(self.own_code)}"
        where += f", tuned: {describe(self.tuned)}" * bool(self.tuned and self.tests)
        return self._gist() + narrow + where + unreferenced

    def _gist(self) -> str:
        if self.cause:
            return (
                f"by {self.cause}"
                if self.status == "blocked"
                else f"since {self.cause} did not pass"
            )
        if self.problem:
            return self.problem.reason
        if troubled := [test.name for test in self.tests if test.status == self.status != "pass"]:
            return troubled[0] + f" and {len(troubled) - 1} more" * (len(troubled) > 1)
        judged = sum(test.status != "not-applicable" for test in self.tests)
        tests = f"{judged} test{'s' * (judged != 1)}"
        if unmet := sum(test.status == "not-applicable" and not test.cases for test in self.tests):
            tests += f" ({unmet} not applicable)" * (self.precision != "float64")
        if self.left_out:
            return f"{tests} through {self.level}, {len(self.left_out)} left out"
        return tests if self.tests else self.spec_kind


class NodeResult(Model):
    spec_id: str
    target: str
    site: str
    toolchain: str
    emulated: bool = False
    status: Status
    cached: bool
    path: Path
    """The node's run folder; before Validate, the folder that the last phase made."""


class RunResult(Model):
    """What ``run`` gives back."""

    status: Status
    orchestration_id: str | None
    """None if the run was refused before it began."""
    nodes: tuple[NodeResult, ...] = ()


MOST_LISTED = 50
"""A node with more beneath it does not repeat them all, or a deep closure would fill the disk."""


class ClosureMember(Model):
    spec_id: str
    status: Status
    run: str
    """Its run folder, from the top of the workspace."""


class AggregateVerdict(Model):
    """``aggregate_verdict.json``: a node together with all that it depends on."""

    aggregate_verdict_version: Literal[1] = 1
    spec_id: str
    target: str
    site: str
    toolchain: str
    emulated: bool = False
    status: Status
    with_dependencies: bool
    dependencies: tuple[ClosureMember, ...]
    abridged: bool = False
    """Only its direct dependencies are listed, and their aggregates lead to the rest."""


class CaseDiagnostics(Model):
    steps: int | None = None
    time: float | None = None
    metrics: dict[str, float] = {}
    critics: tuple[Finding, ...] = ()
    floating_point_flags: tuple[str, ...] = ()


class Diagnostics(Model):
    diagnostics_version: Literal[1] = 1
    cases: dict[str, CaseDiagnostics] = {}
    compiler_warnings: str = ""


class CaseSpeed(Model):
    cells: int
    steps: int
    threads: int
    seconds: float
    cell_steps_per_second: float | None
    bandwidth_gb_per_second: float | None = None
    """On a device: the least traffic to its memory that the steps need, over their time."""


class Performance(Model):
    perf_version: Literal[1] = 1
    emulated: bool = False
    """If so it has no cases, whose speed could be taken for a device's."""
    cpu: str | None = None
    device: str | None = None
    build: dict[str, int] = {}
    cases: dict[str, CaseSpeed] = {}


class Summary(Model):
    summary_version: Literal[1] = 1
    spec_id: str
    emulated: bool = False
    producer: Producer = "builtin"
    own_code: tuple[str, ...] = ()
    status: Status
    tests: dict[str, int]
    headline: str
