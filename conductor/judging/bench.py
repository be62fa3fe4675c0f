"""What a test that the spec did not write may use. Each such test is a module beside this one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.kernels.cases import Prepared
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.targets import Target
from weatherproof.schemas.verdicts import TestStatus, TestVerdict

T = TypeVar("T")

_ORDER: tuple[TestStatus, ...] = ("fail", "error", "cancelled", "warn", "pass", "not-applicable")


@dataclass(frozen=True)
class Subject:
    """What is judged. A workspace keeps all of it, so that it can be judged again."""

    spec: Spec
    whole: Scheme
    """In its target's precision, with the tests of every level."""
    target: Target
    source: Path
    """The folder from which it was built."""
    has_own_code: bool
    """Its kernel calls code that we did not write."""
    baseline: Baseline | None


class Bench(Protocol):
    """One node, while it is being validated; or while ``verify`` judges its evidence again."""

    subject: Subject
    seeds: Sequence[int]
    scheme: Scheme
    """With the tests of this run's level. Its cases are launched before any test begins."""

    async def on_host(self, work: Callable[[], T]) -> T:
        """Compute off the event loop."""

    def launch(self, prepared: Prepared) -> str:
        """Run one more case, and keep it as evidence under its name, which must be new."""

    async def seen(self, names: Sequence[str]) -> dict[str, Observation]:
        """Wait for cases. Any of them may have failed, been cancelled or met a problem."""

    def give_up(self) -> None:
        """The node has failed, so its other cases can no longer matter."""

    def remember(self, seed: int) -> None:
        """It has failed, so all later runs of the spec must use it."""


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
