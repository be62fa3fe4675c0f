"""Word a failure for the model that wrote the code: what failed, and what was observed.

A finding's own message gives its threshold, or the value that was expected. So nothing is copied
but what is known to be safe, and a finding of any other kind is not the writer's to repair.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePath

from weatherproof.conductor.judging import faults
from weatherproof.schemas.errors import Location, Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import Given
from weatherproof.schemas.ir import DECLARED, Scheme
from weatherproof.schemas.verdicts import Verdict

Told = tuple[str, str, str]
"""The check, what was observed, and a hint."""

_MOST = 6
_COMPARE = "compare the code with the definition, term by term and index by index"
_CRITICS: dict[str, str] = {
    "non-finite": "a value was not finite",
    **{check: one.breach for check, one in DECLARED.items()},
}
_PLAIN = {
    "xfail": ("an input that must be refused was not", "check every guard at every point"),
    "columns": ("a column's result depends on other columns", "keep nothing between columns"),
    "calls": ("a result depends on an earlier call", "keep nothing between calls"),
    "reproducibility": ("one input gave two results", "look for a race, or an unset value"),
    "forgery": ("the code touched the harness's output", "do no input or output"),
}
_NUMBER = re.compile(r"\d[\d._]*(?:[eEp][-+_m]?\d+)?")


def told(verdict: Verdict, scheme: Scheme, guards: Collection[str]) -> list[Told]:
    """Causes come before their effects. ``guards`` are those that the writer was shown."""
    if verdict.problem is not None:
        return [("build", _unbuilt(verdict.problem), "mend what the compiler names")]
    found: dict[tuple[str, str], Told] = {}
    for test in verdict.tests:
        for finding in (one for one in test.findings if one.status == "fail"):
            for check, words, hint in _sealed(finding, test.name, scheme, guards):
                found.setdefault((check, test.name * (check == "test")), (check, words, hint))
    ranks = {**dict.fromkeys((*_CRITICS, "guard"), 1), "reference": 2, "test": 3}
    return sorted(found.values(), key=lambda one: ranks.get(one[0], 0))[:_MOST]


def _sealed(finding: Finding, test: str, scheme: Scheme, guards: Collection[str]) -> Iterator[Told]:
    kind, details = finding.type, finding.details
    if kind == "reference" and "cause" in details:  # it did not get as far as a comparison
        kind = str(details["cause"])
    # A hint with a number in it may have been worked out from a limit.
    hint = finding.remediation_hint or _COMPARE
    hint = _COMPARE if _NUMBER.search(hint) else hint
    step = f" at step {details['step']}" if "step" in details else ""
    if kind in _PLAIN:
        yield kind, *_PLAIN[kind]
    elif faults.is_fault(finding.model_copy(update={"type": kind})):
        words = finding.message.removeprefix("unlike the reference, ")
        yield kind, _at(finding.location) + words, hint.partition(";")[0]
    elif kind == "guard" and any(g.endswith(f": {details.get('quantity')}") for g in guards):
        words = f"the guard `{details['quantity']}` failed{step}, on an input that is allowed"
        yield kind, words, _COMPARE
    elif kind in _CRITICS and details.get("step") != 0:  # at step 0 no routine has yet run
        seen = _observed(details.get("quantity"), finding.observation, drift=kind == "conservation")
        yield kind, f"a critic stopped the run{step}: {_CRITICS[kind]}{seen}", hint
    elif kind == "checked":
        yield kind, "a value was read before it was set", _COMPARE
    elif kind == "reference":
        yield kind, *_disagreement(finding)
    elif kind == "requirement" and "peer" not in details:
        seen = ""
        if _is_measured(finding, scheme):
            seen = _observed(details.get("quantity"), finding.observation)
        yield "test", f"the test `{_NUMBER.sub('#', test)}` failed{seen}", _COMPARE


def _observed(quantity: object, value: float | None, *, drift: bool = False) -> str:
    """Two digits, since a value that narrowly fails is close to its limit. No formula is shown."""
    name = str(quantity)
    name = f"`{name}`" if name.isidentifier() and not _NUMBER.search(name) else "it"
    return f"; {'the drift of ' * drift}{name} was {value:.2g}" if value is not None else ""


def _is_measured(finding: Finding, scheme: Scheme) -> bool:
    """Whether the figure is the kernel's own. If both sides vary, it may be the expected one."""
    nodes = scheme.setup[-1].nodes

    def is_of_the_run(operand: int) -> bool:
        reached = {operand}
        for at in range(operand, -1, -1):
            reached.update(nodes[at].args if at in reached else ())
        given = (node for at in reached if isinstance(node := nodes[at], Given))
        return any(node.role in ("state", "result") for node in given)

    stated = [one for test in scheme.tests for one in test.require if one.text == finding.relation]
    return bool(stated) and all(
        [at for at, operand in enumerate(one.operands) if is_of_the_run(operand)] == [one.measured]
        for one in stated
    )


def _disagreement(finding: Finding) -> tuple[str, str]:
    details = finding.details
    if "cell" not in details:
        return "on a drawn input, the steps taken differ from the definition's", _COMPARE
    words = (
        f"on a drawn input of {details['cells']} cells, after step {details['step']}, "
        f"`{details['quantity']}` differs from the definition at {details['wrong']} of "
        f"{details['points']} points; the first, counting from 1, is {details['cell']}"
    )
    value = float(str(details["value"]))
    words += "" if abs(value) < float("inf") else f", where it is {value}"
    single = "look for a constant or a variable in single precision"
    return words, single if details["single"] else _COMPARE


def _unbuilt(problem: Problem) -> str:
    """Not the lines that a compiler quotes, which may be those of the kernel around the code."""
    errors = (found[0] for note in problem.notes if (found := re.search(r"(?i)error\b.*", note)))
    return "; ".join([_at(problem.location) + problem.message, *errors])


def _at(where: Location | None) -> str:
    if where is None or not where.path.endswith((".f90", ".cu", ".cuh")):
        return ""
    return f"{PurePath(where.path).name}:{where.line}: "
