"""Find the verdict that stands for each node of a closure, or say why it cannot be released."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from weatherproof.actors.checks.narration import CAVEAT
from weatherproof.conductor.paper.review import TRIANGULATION
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.store.verdicts import Stored, read_stored, seeds_for
from weatherproof.conductor.store.workspace import read_checked, read_record
from weatherproof.schemas.artifacts import CaseMeta, Lineage
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import AggregateVerdict, Verdict, is_sound

_SHOWN = 3


@dataclass(frozen=True)
class Admitted:
    verdicts: dict[Node, Stored]
    warnings: tuple[str, ...]
    caveats: tuple[str, ...]


def admit(nodes: Sequence[Node], rerun: str, *, allow_warn: bool) -> Admitted:
    """``nodes`` have their dependencies first. ``rerun`` is the command that judges them."""
    for problem in filter(None, (node.compiled.problem for node in nodes)):
        raise WeatherproofError.of(problem)
    current = {node: _current(node) for node in nodes}
    for node in nodes:
        _refuse_a_failure(node, current[node], rerun)
    for node in (node for node in reversed(nodes) if not current[node]):
        raise _never_or_no_longer(node, rerun)
    verdicts = {node: _fullest(node, current[node], rerun) for node in nodes}
    _refuse_tests_left_out(verdicts, rerun)
    for stored in verdicts.values():
        for folder in sorted(stored.folder.glob("cases/*")):
            case_files(folder)
    caveats = [caveat for node in nodes for caveat in _caveats(node, verdicts[node].verdict)]
    warnings = [
        f"{node.spec_id}, {warning}"
        for node in nodes
        for warning in _warnings(verdicts[node].verdict, [one.verdict for one in current[node]])
    ]
    if warnings and not allow_warn:
        raise WeatherproofError(
            "not_certified",
            f"`{nodes[-1].spec_id}` passed with a warning",
            hint="mend it; or add `--allow-warn`, and the release will record the warning",
            notes=tuple(warnings[:_SHOWN]),
        )
    return Admitted(verdicts, tuple(dict.fromkeys(warnings)), tuple(dict.fromkeys(caveats)))


def case_files(folder: Path) -> dict[str, bytes]:
    return read_checked(folder, read_record(folder / "case_meta.json", CaseMeta).files)


def _current(node: Node) -> list[Stored]:
    """The verdicts on the node as it is now, whichever other targets they were compared with."""
    held_to = node.baseline.release_id if node.baseline else None
    found = []
    for folder in sorted((node.pipeline / "runs").glob("*")):
        path = folder / "verdict.json"
        verdict = read_record(path, Verdict)
        if verdict.basis == node.basis and verdict.baseline in (None, held_to):
            found.append(read_stored(folder))
    return found


def _findings(verdict: Verdict, status: str) -> Iterator[tuple[str, Finding]]:
    for test in (test for test in verdict.tests if test.status == status):
        yield from ((test.name, finding) for finding in test.findings if finding.status == status)


def _warnings(verdict: Verdict, current: Sequence[Verdict]) -> Iterator[str]:
    """Its own; and each failure against a peer, unless that test has been passed as well."""
    own = [f"{test}: {finding.message}" for test, finding in _findings(verdict, "warn")]
    yield from own or [verdict.headline()] * (verdict.status == "warn")
    passed = {test.name for one in current for test in one.tests if test.status == "pass"}
    for test, finding in (pair for one in current for pair in _findings(one, "fail")):
        if test not in passed:
            yield f"{test}: it failed beside another target: {finding.message}"


def _refuse_a_failure(node: Node, current: Sequence[Stored], rerun: str) -> None:
    """A failure stands against any pass, unless the fault may be another target's."""
    passed = any(is_sound(one.verdict.status) for one in current)
    for one in (one for one in current if one.verdict.status == "fail"):
        findings = [finding for _, finding in _findings(one.verdict, "fail")]
        peers = [str(finding.details.get("peer", "release ")) for finding in findings]
        if passed and peers and not any(peer.startswith("release ") for peer in peers):
            continue
        raise WeatherproofError(
            "not_certified",
            f"`{node.spec_id}` failed on {node.placement.label} ({one.verdict.headline()})",
            hint=f"mend it, and run `{rerun}`",
            notes=(*(f.message for f in findings[:_SHOWN]), f"the evidence is in {one.folder}"),
        )


def _never_or_no_longer(node: Node, rerun: str) -> WeatherproofError:
    name, hint = f"`{node.spec_id}`", f"run `{rerun}`"
    if not (path := node.pipeline / "lineage.json").exists():
        message = f"{name} has not been validated on {node.placement.label} in this workspace"
        return WeatherproofError("not_certified", message, hint=hint)
    last = read_record(path, Lineage)
    folder = node.pipeline / "runs" / last.run_id
    if not folder.is_dir():
        return WeatherproofError("not_certified", f"the verdict on {name} is gone", hint=hint)
    if not read_record(folder / "aggregate_verdict.json", AggregateVerdict).with_dependencies:
        message = f"{name} was validated with `--no-deps`, and a release needs its whole closure"
        return WeatherproofError("not_certified", message, hint=hint)
    verdict = read_record(folder / "verdict.json", Verdict)
    if last.ir_id != node.compiled.ir_id:
        changed = "the spec, a dependency or Weatherproof has changed"
    elif verdict.tuned != node.placement.tuned:
        changed = "its tuning has changed"
        hint += "; or promote what passed, with `--no-tuning`" * (not verdict.tuned)
    elif last.source_id not in (None, node.source_id) or verdict.producer != node.producer:
        changed = "its source or the target has changed"
        hint += "; give both commands the same `--source` or `--producer`"
    elif last.binary_id not in (None, node.binary_id):
        changed = "the target, the toolchain or the site has changed"
    elif verdict.basis == node.basis:
        changed = f"release {verdict.baseline} has ceased to be its baseline"
    else:
        changed = "the target, the harness or Weatherproof has changed"
    message = f"{changed} since {name} was validated on {node.placement.label}"
    return WeatherproofError("verdict_stale", message, hint=hint)


def _fullest(node: Node, current: Sequence[Stored], rerun: str) -> Stored:
    name, hint = f"`{node.spec_id}`", f"run `{rerun}`"
    seeds = set(seeds_for(node))
    judged = [one for one in current if is_sound(one.verdict.status) and one.verdict.complete]
    if not judged:
        verdict = current[0].verdict
        cause = "incomplete" if is_sound(verdict.status) else verdict.status
        message = f"{name} has not been judged: its verdict is {cause} ({verdict.headline()})"
        raise WeatherproofError("not_certified", message, hint=hint)
    if not (judged := [one for one in judged if seeds <= set(one.verdict.seeds)]):
        message = f"{name} was validated without an input that has since failed it"
        raise WeatherproofError("verdict_stale", message, hint=hint)
    # A release need not be compared with the very run from which it was made.
    baseline = node.baseline
    must_compare = baseline is not None and baseline.record.basis != node.basis
    if baseline and must_compare and not (judged := [o for o in judged if o.verdict.baseline]):
        message = f"{name} has not been compared with its release {baseline.release_id}"
        raise WeatherproofError("verdict_stale", message, hint=hint)
    return min(
        judged,
        key=lambda one: (
            len(one.verdict.left_out),
            one.verdict.status == "pass",
            -len(one.verdict.tests),
        ),
    )


def _refuse_tests_left_out(verdicts: dict[Node, Stored], rerun: str) -> None:
    left_out = {
        f"`{test}` of `{node.spec_id}`": level
        for node, stored in verdicts.items()
        for test, level in stored.verdict.left_out.items()
    }
    if left_out:
        more = f" and {len(left_out) - 1} more" * (len(left_out) > 1)
        message = f"a release needs every test, and the run left out {next(iter(left_out))}{more}"
        raise WeatherproofError("not_certified", message, hint=f"run `{rerun}`")


def _caveats(node: Node, verdict: Verdict) -> Iterator[str]:
    for gate in (gate for gate in verdict.gates if gate.status == "warn"):
        yield f"In `{node.spec_id}`, {gate.message}."
    if by := verdict.authorship:
        yield f"The routines of `{node.spec_id}` were written by a model, {by.model}."
    if verdict.without_reference:
        bodiless = ", ".join(f"`{name}`" for name in verdict.without_reference)
        yield f"`{node.spec_id}` was compared with no reference: there is no body for {bodiless}."
    if verdict.precision != "float64" and node.compiled.kernel_id:
        unrun = [f"`{test.name}`" for test in node.scheme.tests if test.needs]
        if unrun:
            yield f"Tests of `{node.spec_id}` that need float64 were not run: {', '.join(unrun)}."
    if not node.compiled.has_paper or (paper := node.compiled.scheme.paper) is None:
        return
    narration = paper.narration.text if paper.narration else None
    caveats = narration.caveats if narration else ()
    words = " ".join(re.findall(r"[^\W_]+", " ".join(caveats).lower()))
    for test, finding in _findings(verdict, "warn"):
        if test != TRIANGULATION:
            continue
        if CAVEAT not in words:
            raise WeatherproofError(
                "caveat_missing",
                f"the claim {finding.message}, and no caveat says so",
                finding.location,
                f'say in the paper\'s `narration.caveats` that it is "{CAVEAT}", and run again',
            )
        yield f"In `{node.spec_id}`, the claim {finding.message}. It is {CAVEAT}."
    yield from caveats
