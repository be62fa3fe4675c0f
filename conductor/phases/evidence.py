"""Run one case under the critics, or find that it has been run. Either way, give its evidence."""

from collections.abc import Mapping
from pathlib import Path

from weatherproof.conductor.judging import faults
from weatherproof.conductor.judging.observation import (
    FAULT_FILE,
    REFUSAL_FILE,
    STATES_FILE,
    Observation,
    judged_part,
    observe,
)
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.producing import COMMAND_LOG
from weatherproof.conductor.planning.plan import RIVAL, Node
from weatherproof.conductor.sites.dispatch import Watching
from weatherproof.conductor.store.workspace import ids_of, read_checked, read_record
from weatherproof.kernels.backend import Files
from weatherproof.kernels.cases import Prepared
from weatherproof.kernels.protocol import encode_case
from weatherproof.schemas.artifacts import CaseMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import CaseFinished, CaseJudged, CriticSignal
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import PeerEvidence
from weatherproof.schemas.jobs import JobResult, render_command_log
from weatherproof.schemas.telemetry import FRAMES_FILE

CASE_FILE = "case.bin"
_META = "case_meta.json"
_UNREADABLE = ("telemetry_invalid", "evidence_damaged")


async def execute(
    context: Context,
    node: Node,
    binary: Files,
    prepared: Prepared,
    threads: int,
    *,
    folder: Path | None = None,
    xfail: bool = False,
) -> dict[str, bytes]:
    """The case's input, and what it gave through its first failing frame; kept in ``folder``."""
    name, target, ledger = prepared.start.case.name, node.placement.target, context.ledger
    encoded = await context.on_host(lambda: encode_case(prepared.inputs))
    job = node.backend.run(binary, node.tools)
    job = job.model_copy(
        update={
            "files": {**job.files, CASE_FILE: encoded},
            "outputs": (FRAMES_FILE, STATES_FILE, "run.json"),
            "threads": threads,
            "needs_sandbox": node.needs_sandbox,
            "device": target.executes,
            "devices": target.devices,
            "variables": target.variables,
            "time_limit_sec": target.time_limit_sec,
            "memory_limit_mb": target.memory_limit_mb,
        }
    )
    if node.sources:
        prepared = faults.with_statuses(prepared)
        job = faults.limited(job, faults.cpu_limit_sec(prepared, target, threads))

    def signalled(finding: Finding) -> None:
        ledger.record(CriticSignal(**node.name, case=name, finding=finding, expected=xfail))

    watching = Watching(prepared.expectations, signalled)

    async def attempt() -> dict[str, bytes]:
        result = JobResult(ending="cancelled", commands=(), outputs={})
        try:
            result = await context.dispatch(node, job, name, watching)
            kept = await context.on_host(lambda: _kept(node, prepared, result, threads))
        except WeatherproofError as error:
            # The harness has passed its own tests, so it was not what wrote that.
            if not node.sources or error.problem.reason not in _UNREADABLE:
                raise
            kept = _as_files(faults.tampering(error.problem))
        if kept is None:
            raise context.failure(node, job, result, "run_failed", f"case `{name}`")
        log = render_command_log(result.commands).encode()
        files = {CASE_FILE: encoded, **kept, COMMAND_LOG: log}
        if folder is not None:
            _keep(context, node, folder, files)
        ledger.record(CaseFinished(**node.name, case=name, ending=result.ending))
        return files

    return await context.retrying(node, attempt)


def _kept(
    node: Node, prepared: Prepared, result: JobResult, threads: int
) -> dict[str, bytes] | None:
    if not node.sources:
        return judged_part(prepared, result)
    if fault := faults.error_flag(prepared, result) or faults.printed_frame(prepared, result):
        return _as_files(fault)
    if (kept := judged_part(prepared, result)) is not None:
        words = faults.refusal(result)
        return kept | ({REFUSAL_FILE: words.encode()} if words else {})
    if node.backend.explain(result, node.tools):  # the site's fault
        return None
    limit = faults.cpu_limit_sec(prepared, node.placement.target, threads)
    paths = node.external.paths
    files = {name: (paths[name], content) for name, content in node.external.own_files().items()}
    fault = faults.unfinished(prepared, result, files, limit)
    return _as_files(fault) if fault else None


def _as_files(fault: Finding) -> dict[str, bytes]:
    return {FAULT_FILE: fault.model_dump_json(indent=2).encode() + b"\n"}


def case_folder(node: Node, prepared: Prepared, threads: int) -> Path:
    """Where a rule stands in its spec is no part of what a case gives."""
    rules = prepared.expectations.model_dump_json(exclude={"rules": {"__all__": {"location"}}})
    case_id = content_id(str(node.binary_id), encode_case(prepared.inputs), rules, str(threads))
    if node.sources:
        case_id = content_id(case_id, str(node.placement.target.own_code_cpu_sec))
    return node.pipeline / "cases" / case_id


def _rival(folder: Path) -> Path:
    return folder.with_name(folder.name + RIVAL)


def _outcome(ids: Mapping[str, str]) -> tuple[str | None, ...]:
    return ids.get(FRAMES_FILE), ids.get(STATES_FILE)


def _keep(context: Context, node: Node, folder: Path, files: dict[str, bytes]) -> None:
    """Store a case's evidence. If it was run before and gave something else, keep both."""
    meta = CaseMeta(binary_id=str(node.binary_id), files=ids_of(files))
    context.workspace.publish(folder, {**files, _META: meta})
    if _outcome(read_record(folder / _META, CaseMeta).files) != _outcome(meta.files):
        context.workspace.publish(_rival(folder), {**files, _META: meta})


def recall(folder: Path, prepared: Prepared) -> Observation:
    seen = observe(prepared, read_checked(folder, read_record(folder / _META, CaseMeta).files))
    seen.folder = folder
    if _rival(folder).is_dir():
        seen.findings.insert(
            0,
            Finding(
                type="reproducibility",
                status="fail",
                message="the same binary has given two results for the same input",
                details={"first": str(folder), "other": str(_rival(folder))},
                remediation_hint="look for a race between threads, or a value that is never set",
            ),
        )
    return seen


def judged(node: Node, case: str, seen: Observation) -> CaseJudged:
    return CaseJudged(
        **node.name,
        case=case,
        files=read_record(seen.folder / _META, CaseMeta).files if seen.folder else {},
        failures=tuple(finding.type for finding in seen.failures),
        floating_point_flags=seen.flags,
    )


def of_a_peer(shown: Mapping[str, Observation]) -> PeerEvidence:
    starts = [one.start for one in shown.values() if one.start]
    return PeerEvidence(
        precision=starts[0].scheme.precision if starts else "float64",
        cases=tuple(sorted(case for case, one in shown.items() if one.folder)),
        inapplicable=tuple(sorted(case for case, one in shown.items() if not one.folder)),
    )
