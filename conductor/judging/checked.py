"""The unwritten test of code that we did not write: each case runs first in a checked build."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

from weatherproof.conductor.judging import faults
from weatherproof.conductor.judging.bench import conclude
from weatherproof.conductor.judging.observation import Observation
from weatherproof.kernels.cases import Prepared
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import TestVerdict

TEST = "runs_in_a_checked_build"
MOST_CELL_STEPS = 200_000
"""A checked build is slow, so a longer case is cut short; but never to less than one step."""
PREFIX = "checked-"
"""Of the name under which a checked run is kept."""


@dataclass
class Screening:
    observe: Callable[[Prepared], Awaitable[Observation]] | None
    """Runs a case in the checked build, if there is one."""
    _seen: dict[str, Observation] = field(default_factory=dict)
    _cut: dict[str, int] = field(default_factory=dict)

    async def finds_a_fault(self, prepared: Prepared) -> bool:
        if self.observe is None:
            return False
        name = prepared.start.case.name
        # The limits and totals of the spec are for the optimised build to be held to.
        rules = (r for r in prepared.expectations.rules if r.check in ("guard", "non-finite"))
        expectations = prepared.expectations.model_copy(update={"rules": tuple(rules)})
        steps = max(MOST_CELL_STEPS // math.prod(prepared.inputs.cells), 1)
        steps = min(steps, prepared.inputs.schedule.steps)
        short = replace(prepared, expectations=expectations).rescheduled(steps=steps, capture=0)
        if steps < prepared.inputs.schedule.steps:
            self._cut[name] = steps
        self._seen[name] = await self.observe(short)
        return any(map(faults.is_fault, self._seen[name].failures))

    def evidence(self) -> dict[str, Observation]:
        return {PREFIX + name: seen for name, seen in self._seen.items()}

    def verdict(self, optimised: Mapping[str, Observation]) -> TestVerdict:
        if self.observe is None:
            message = "this target and toolchain have no checked build apart from the usual one"
            return conclude(
                TEST, [Finding(type="checked", status="not-applicable", message=message)], ()
            )
        findings = [
            found
            for name, usual in optimised.items()
            if name in self._seen and (found := self._finding(name, usual))
        ]
        lost = {name: one for name, one in optimised.items() if one.cancelled or one.problem}
        # A case that was lost after its checked run leaves no record for a pass to rest on.
        return conclude(TEST, findings, (self._seen | lost).items())

    def _finding(self, name: str, usual: Observation) -> Finding | None:
        if (seen := self._seen[name]).cancelled:
            return None
        if not seen.failures:
            steps = seen.snapshots[-1].clock.step
            cut = steps == self._cut.get(name)
            message = f"no fault in its first {steps} steps" if cut else "no fault"
            return Finding(
                type="checked", status="pass", message=message, details={"cut": cut}, probe=name
            )
        first = seen.failures[0]
        if faults.is_fault(first) or first.type == "reproducibility":
            return first.model_copy(update={"probe": name})
        if usual.failures:
            return None  # both builds fail a critic, which the case's own test reports
        return first.model_copy(
            update={
                "message": f"where unset values start as NaN, {first.message}",
                "probe": name,
                "remediation_hint": "look for a variable that is read before it is set",
            }
        )
