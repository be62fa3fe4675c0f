"""What a test that the spec did not write may use. Each such test is a module beside this one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Protocol

from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.kernels.cases import Prepared
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.verdicts import TestStatus, TestVerdict

_ORDER: tuple[TestStatus, ...] = ("fail", "error", "cancelled", "warn", "pass", "not-applicable")


class Bench(Protocol):
    """One node, while it is being validated."""

    context: Context
    node: Node
    seeds: Sequence[int]
    scheme: Scheme
    """With the tests of this run's level. Its cases are launched before any test begins."""

    def launch(self, prepared: Prepared) -> str:
        """Run one more case, and keep it as evidence under its name, which must be new."""

    async def seen(self, names: Sequence[str]) -> dict[str, Observation]:
        """Wait for cases. Any of them may have failed, been cancelled or met a problem."""

    def give_up(self) -> None:
        """The node has failed, so its other cases can no longer matter."""


Unwritten = Callable[[Bench], Awaitable[TestVerdict | None]]
"""None if the test is not for this node."""


def conclude(
    name: str,
    findings: Sequence[Finding],
    seen: Iterable[tuple[str, Observation]],
    problem: Problem | None = None,
) -> TestVerdict:
    """A failure stands whatever else happened; a pass needs every case to have been judged."""
    cases = dict(seen)
    problem = problem or next((one.problem for one in cases.values() if one.problem), None)
    statuses = {
        *(finding.status for finding in findings),
        "error" * bool(problem),
        "cancelled" * any(one.cancelled for one in cases.values()),
    }
    return TestVerdict(
        name=name,
        level="L0",
        status=next((status for status in _ORDER if status in statuses), "not-applicable"),
        cases=tuple(cases),
        findings=tuple(findings),
        problem=problem,
    )
