"""Store a node's verdict with its evidence, and find the one that stands."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weatherproof.conductor.integrity.sealing import host_id, seal
from weatherproof.conductor.planning.identity import JUDGE, code_id
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.releases.shelf import RECORD
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import (
    Content,
    Workspace,
    as_bytes,
    damaged,
    names_in,
    read_record,
)
from weatherproof.schemas.artifacts import Lineage, SourceMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.events import VerdictStored
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import RUN_META, PeerEvidence, RunMeta
from weatherproof.schemas.specs import Level
from weatherproof.schemas.verdicts import (
    GATES_TEST,
    REFERENCE_TEST,
    AggregateVerdict,
    Authorship,
    ClosureMember,
    Diagnostics,
    Performance,
    Status,
    Summary,
    TestVerdict,
    Verdict,
    is_sound,
    worst,
)


@dataclass(frozen=True)
class Outcome:
    status: Status
    tests: tuple[TestVerdict, ...] = ()
    level: Level | None = None
    left_out: dict[str, Level] = field(default_factory=dict)
    complete: bool = True
    seeds: tuple[int, ...] = ()
    problem: Problem | None = None
    cause: str | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    performance: Performance = field(default_factory=Performance)
    evidence: Mapping[str, Path] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    """More for the run folder."""
    peers: Mapping[str, PeerEvidence] = field(default_factory=dict)
    peer_evidence: Mapping[str, Path] = field(default_factory=dict)
    """By its place in the run folder."""


@dataclass(frozen=True)
class Stored:
    verdict: Verdict
    folder: Path
    overall: Status
    """That of its aggregate."""


def made_by(folder: Path) -> str:
    return read_record(folder / RUN_META, RunMeta).orchestration_id


def _suffix(verdict: Content, aggregate: Content) -> str:
    """It ends a run folder's name. Of the bytes, since another pydantic may write other ones."""
    return content_id(as_bytes(verdict), as_bytes(aggregate))[:8]


def read_stored(folder: Path) -> Stored:
    paths = folder / "verdict.json", folder / "aggregate_verdict.json"
    verdict, aggregate = read_record(paths[0], Verdict), read_record(paths[1], AggregateVerdict)
    if not folder.name.endswith(_suffix(*paths)):
        raise damaged(paths[0], "the verdict has changed since it was stored")
    return Stored(verdict, folder, aggregate.status)


def seeds_for(node: Node, *, force: bool = False) -> list[int]:
    """The source's own seed, every one that has ever failed this spec, and if forced a new one."""
    if node.generated_id is None:
        return []
    failed = [int(name) for name in names_in(_seed_folder(node)) if name.isdecimal()]
    # Each version of a user's code meets the same inputs, so failed seeds do not pile up.
    seeds = [int(node.generated_id[:8], 16), *sorted(failed), *[secrets.randbits(32)] * force]
    return list(dict.fromkeys(seeds))


def read_source_meta(node: Node) -> SourceMeta:
    return read_record(node.source / "source_meta.json", SourceMeta)


def _seed_folder(node: Node) -> Path:
    return node.root.joinpath("seeds", node.spec_id)


def remember_failed_seed(workspace: Workspace, node: Node, seed: int) -> None:
    workspace.replace(_seed_folder(node) / str(seed), f"{node.binary_id}\n")


def standing(node: Node, level: Level, *, keep_going: bool = False) -> Stored | None:
    """A failure stands against any pass, at any level. Only pass, warn and fail are ever reused."""
    runs = node.pipeline / "runs"
    stored = [
        read_stored(runs / name) for name in names_in(runs) if name.startswith(f"{node.key}-")
    ]
    stored.sort(key=lambda one: (not one.verdict.complete, len(one.verdict.left_out)))
    if node.binary.is_dir():  # what a site lacked for the build has since been installed
        stored = [one for one in stored if one.verdict.binary_id]
    if failed := [one for one in stored if one.verdict.status == "fail"]:
        tells_all = failed[0].verdict.complete and failed[0].verdict.covers(level)
        return failed[0] if tells_all or not keep_going else None
    seeds = set(seeds_for(node))
    for one in stored:
        if (
            is_sound(one.verdict.status)
            and one.verdict.complete
            and one.verdict.covers(level)
            and seeds <= set(one.verdict.seeds)
        ):
            return one
    return None


def _unaccepted(node: Node) -> TestVerdict:
    findings = (
        Finding(
            type="unaccepted",
            status="warn",
            message=f"a model formalised `{name}`, and its author has not accepted that",
            remediation_hint=f"read its formal blocks, and then `weatherproof accept {name}`",
        )
        for name in node.compiled.unaccepted
    )
    return TestVerdict(
        name="is_accepted_by_its_author", level="L0", status="warn", findings=tuple(findings)
    )


def _authorship(node: Node, outcome: Outcome) -> Authorship | None:
    if node.written is None:
        return None
    authorship = node.written.authorship
    if outcome.status != "fail" or not authorship.final:
        return authorship
    hint = "`--force` asks the model afresh"
    statuses = {test.name: test.status for test in outcome.tests}
    if statuses.get(REFERENCE_TEST) == "pass":
        hint = f"its last code agrees with the reference, so suspect the spec; or {hint}"
    message = f"the model has failed {authorship.attempts} times, and is not asked again"
    escalation = Problem(reason="repairs_exhausted", message=message, hint=hint)
    return authorship.model_copy(update={"escalation": escalation})


def _gated(
    ledger: Ledger, node: Node, outcome: Outcome, verdict: Verdict, aggregate: AggregateVerdict
) -> Verdict:
    """A breach fails the node. Disagreeing with the reference has failed it already."""
    from weatherproof.conductor.integrity.gates import Dossier, evaluate  # a cached run needs none

    gates = evaluate(
        Dossier(
            node.root,
            node.pipeline,
            ledger.orchestration_id,
            ledger.about(verdict),
            node.compiled.spec.metadata,
            node.scheme,
            verdict,
            aggregate,
            outcome.diagnostics,
            outcome.evidence,
        )
    )
    update: dict[str, object] = {"gates": gates}
    if breaches := tuple(g for g in gates if g.status == "fail" and g.type != "not-hard-coded"):
        test = TestVerdict(name=GATES_TEST, level="L0", status="fail", findings=breaches)
        update |= {"status": "fail", "tests": (*verdict.tests, test)}
    return verdict.model_copy(update=update)


def _for_judging_again(ledger: Ledger, node: Node, outcome: Outcome) -> dict[str, Content]:
    baseline = node.baseline if outcome.level is not None else None
    files: dict[str, Content] = {
        RUN_META: RunMeta(
            orchestration_id=ledger.orchestration_id,
            judge=code_id(JUDGE),
            host=host_id(),
            target=node.placement.target,
            peers=dict(outcome.peers),
            cases=node.compiled.spec.tests.cases if baseline else (),
            figures_by_model=node.model is not None,
        )
    }
    if baseline:
        states = (name for name in baseline.sums if name.startswith("baseline/"))
        files |= {f"release/{name}": baseline.read(name) for name in (RECORD, *states)}
    return files


def store(
    workspace: Workspace,
    ledger: Ledger,
    node: Node,
    outcome: Outcome,
    beneath: Sequence[Stored],
    *,
    with_deps: bool,
    abridged: bool,
) -> Stored:
    """``beneath`` holds the verdicts of its closure; if ``abridged``, of the nearest alone."""
    metadata = node.compiled.spec.metadata
    if node.compiled.unaccepted and is_sound(outcome.status):
        outcome = replace(outcome, status="warn", tests=(*outcome.tests, _unaccepted(node)))
    made = {"source_id": node.source, "binary_id": node.binary}
    ids: dict[str, Any] = {
        key: folder.name if folder.is_dir() else None for key, folder in made.items()
    }
    ids["ir_id"] = None if node.compiled.problem else node.compiled.ir_id
    advised = node.producer == "external"  # a model's code has had to pass the linter
    verdict = Verdict(
        **node.name,
        **ids,
        spec_version=metadata.spec_version,
        spec_kind=metadata.spec_kind,
        without_reference=node.compiled.bodiless,
        precision=node.placement.target.precision,
        producer=node.producer,
        tuned=node.placement.tuned,
        own_code={one.spec_id: one.record() for one in node.sources},
        authorship=_authorship(node, outcome),
        advice=read_source_meta(node).advice if advised and ids["source_id"] else (),
        status=outcome.status,
        tests=outcome.tests,
        level=outcome.level,
        left_out=outcome.left_out,
        complete=outcome.complete,
        seeds=outcome.seeds,
        problem=outcome.problem,
        cause=outcome.cause,
        compiler=node.compiler if ids["binary_id"] else None,
        cpu=node.tools.site.machine.cpu if ids["binary_id"] else None,
        device=outcome.performance.device,
        basis=node.basis,
        baseline=node.baseline.release_id if node.baseline else None,
    )
    members = tuple(
        ClosureMember(
            spec_id=one.verdict.spec_id,
            status=one.verdict.status,
            run=one.folder.relative_to(workspace.root).as_posix(),
        )
        for one in beneath
    )
    statuses = (one.overall if abridged else one.verdict.status for one in beneath)
    aggregate = AggregateVerdict(
        **node.name,
        status=worst([verdict.status, *statuses]),
        with_dependencies=with_deps,
        dependencies=members,
        abridged=abridged,
    )
    if outcome.level is not None:
        verdict = _gated(ledger, node, outcome, verdict, aggregate)
        aggregate = aggregate.model_copy(
            update={"status": worst([aggregate.status, verdict.status])}
        )
    summary = Summary(
        spec_id=node.spec_id,
        emulated=verdict.emulated,
        producer=verdict.producer,
        own_code=tuple(verdict.own_code),
        status=verdict.status,
        tests=Counter(test.status for test in verdict.tests),
        headline=verdict.headline(),
    )
    files: dict[str, Content] = {
        "verdict.json": verdict,
        "aggregate_verdict.json": aggregate,
        "summary.json": summary,
        "diagnostics.json": outcome.diagnostics,
        "perf.json": outcome.performance.model_copy(update={"emulated": verdict.emulated}),
        **outcome.files,
        **_for_judging_again(ledger, node, outcome),
    }
    linked = {f"cases/{case}": source for case, source in outcome.evidence.items()}
    for place, source in {**linked, **outcome.peer_evidence}.items():
        files |= {f"{place}/{path.name}": path for path in source.iterdir()}
    folder = node.pipeline / "runs" / f"{node.key}-{_suffix(verdict, aggregate)}"
    # The entry comes first, so that no kill can leave a verdict that no ledger knows of.
    run = folder.relative_to(workspace.root).as_posix()
    if not folder.is_dir():
        ledger.record(VerdictStored(**node.name, run=run, files=seal(node, folder, files)))
        workspace.publish(folder, files)
    workspace.replace(
        node.pipeline / "lineage.json", Lineage(**node.name, **ids, run_id=folder.name)
    )
    return Stored(verdict, folder, aggregate.status)
