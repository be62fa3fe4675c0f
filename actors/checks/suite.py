"""The eight checks by name, and the two phases in which they run."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Literal

from weatherproof.actors.checks.inputs import Inputs, pending
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec import SimSpec

Check = Callable[[Inputs], Finding]
Phase = Literal["pre", "post"]


def _in_module(name: str) -> Check:
    """Imported when it is called, so that one check does not wait for another's libraries."""

    def check(inputs: Inputs) -> Finding:
        found: Finding = import_module(f"weatherproof.actors.checks.{name}").check(inputs)
        return found

    return check


PRE = {
    "units": _in_module("units"),
    "cfl": _in_module("cfl"),
    "conservation": _in_module("conservation"),
    "claim-match": _in_module("claim_match"),
    "eligibility": _in_module("eligibility"),
}
POST = {
    "figure-diff": _in_module("figure_diff"),
    "multimodal-triangulation": _in_module("triangulation"),
    "narration-bijection": _in_module("narration"),  # it reads what triangulation has verified
}
CHECKS = PRE | POST


def attempt(name: str, check: Callable[[], Finding]) -> Finding:
    """Input that is there and cannot be read raises. A crash is tried once more."""
    for _ in range(2):
        try:
            return check()
        except WeatherproofError as error:
            problem = error.problem
            if problem.reason != "file_missing":
                raise
            missing = pending(name, problem.message, problem.hint)
            return missing.model_copy(update={"location": problem.location})
        except Exception as error:  # noqa: BLE001 (kept whole in the finding)
            crash = traceback.format_exception(error)
    return Finding(
        type=name,
        status="error",
        message=f"the check crashed twice: {crash[-1].strip()}",
        details={"traceback": "".join(crash)},
        remediation_hint="this is a fault of the check: report it, with the traceback from --json",
    )


def run_check(name: str, inputs: Inputs, checks: Mapping[str, Check] = CHECKS) -> Finding:
    """Whatever happens, a finding."""
    try:
        return attempt(name, lambda: checks[name](inputs))
    except WeatherproofError as error:
        problem = error.problem
        return Finding(
            type=name,
            status="error",
            message=problem.message,
            details={"reason": problem.reason, "notes": list(problem.notes)},
            location=problem.location,
            remediation_hint=problem.hint,
        )


def run_phase(
    inputs: Inputs,
    phase: Phase | None = None,
    earlier: Sequence[Finding] = (),
    own: Mapping[str, Check] | None = None,
) -> tuple[list[Finding], SimSpec]:
    """A finding for each check, and the SimSpec with its claims' verification.

    With no ``phase``, both run. Checks of the user's ``own`` belong to the first.
    """
    pre = PRE | dict(own or {})
    found = {finding.type: finding for finding in earlier if not is_deferred(finding)}
    if phase != "post":
        found = {name: finding for name, finding in found.items() if finding.status != "pending"}
        found |= {finding.type: finding for finding in _before_render(inputs, pre)}
    failed = [name for name, f in found.items() if name not in POST and f.status == "fail"]
    if failed:
        reason = f"not run, since {' and '.join(failed)} failed"
        found |= {name: pending(name, reason) for name in POST}
    elif phase != "pre":
        inputs = _with_measurements(inputs, found.get("claim-match"))
        for name in POST:
            found[name] = run_check(name, inputs)
            if name == "multimodal-triangulation":
                inputs = _verified(inputs, found[name])
    order = dict.fromkeys([*pre, *POST, *found])
    return [found.get(name) or _deferred(name) for name in order], inputs.document.spec


def is_deferred(finding: Finding) -> bool:
    return finding.status == "pending" and finding.details.get("deferred") is True


def _deferred(name: str) -> Finding:
    waiting = pending(name, f"deferred to the {'post' if name in POST else 'pre'}-render phase")
    return waiting.model_copy(update={"details": {"deferred": True}})


def _before_render(inputs: Inputs, checks: Mapping[str, Check]) -> Iterator[Finding]:
    spec = inputs.document.spec
    given = spec.model_fields_set
    only_guards = ("watch" in given or spec.physics.conserved) and "paper" not in given
    for name in checks:
        if name == "eligibility" and only_guards:
            yield pending(name, "the SimSpec guards a run, and describes no paper to reproduce")
        else:
            yield run_check(name, inputs, checks)


def _with_measurements(inputs: Inputs, matched: Finding | None) -> Inputs:
    """What the telemetry gave for a claim is its measured value, unless the user gives another."""
    results, measured = matched.details.get("claims") if matched else None, dict(inputs.measured)
    for result in results if isinstance(results, list) else ():
        if isinstance(result, dict) and isinstance(value := result.get("sim_value"), float):
            names = [str(result[key]) for key in ("id", "quantity") if result.get(key)]
            if names and inputs.measured.keys().isdisjoint(names):
                measured[names[0]] = value
    return replace(inputs, measured=measured)


def _verified(inputs: Inputs, triangulation: Finding) -> Inputs:
    """A claim that this run has not verified keeps no word from an earlier one."""
    spec, results = inputs.document.spec, triangulation.details.get("claims")
    claims = spec.paper.numerical_claims
    if not claims:
        return inputs
    words = (
        [result["verification"] if isinstance(result, dict) else None for result in results]
        if isinstance(results, list) and results
        else ["unverified"] * len(claims)
    )
    marked = tuple(
        claim.model_copy(update={"verification": word})
        for claim, word in zip(claims, words, strict=True)
    )
    paper = spec.paper.model_copy(update={"numerical_claims": marked})
    document = replace(inputs.document, spec=spec.model_copy(update={"paper": paper}))
    return replace(inputs, document=document)
