"""What ``qualify`` found of a spec's tests."""

import math
from typing import Literal

from pydantic import computed_field

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location, Problem

FaultKind = Literal[
    "sign", "dropped", "coefficient", "offset", "index", "branch", "boundary", "stale", "frozen"
]
Fate = Literal["killed", "survived", "equivalent"]

DEFAULT_SAMPLE = 300
DEFAULT_LIMIT = 2.0
_Z95 = 1.959964


class MutantResult(Model):
    kind: FaultKind
    location: Location
    change: str
    fate: Fate
    test: str | None = None
    """The test that killed it."""
    evidence: str | None = None
    """What that test said; for a survivor, a result that it changes."""


class SpecQualification(Model):
    spec_id: str
    possible: int = 0
    """How many mutants the spec has. If more than were tried, those are a sample."""
    mutants: tuple[MutantResult, ...] = ()
    left_out: dict[str, float] = {}
    """Tests too costly to run, with the seconds estimated. They might kill a survivor."""
    problem: Problem | None = None

    def count(self, fate: Fate) -> int:
        return sum(mutant.fate == fate for mutant in self.mutants)

    @property
    def interval(self) -> tuple[float, float] | None:
        """For a sample, Wilson's 95% interval for the share killed."""
        killed = self.count("killed")
        n = killed + self.count("survived")
        if not n or len(self.mutants) == self.possible:
            return None
        spread = _Z95 * math.sqrt(killed * (n - killed) / n + _Z95**2 / 4)
        low, high = ((killed + _Z95**2 / 2 + s) / (n + _Z95**2) for s in (-spread, spread))
        return max(low, 0), min(high, 1)


class Qualification(Model):
    seed: int
    at_least: float | None
    specs: tuple[SpecQualification, ...]

    def estimate(self, fate: Fate) -> float:
        """Each mutant of a sample stands for its share of those that were not tried."""
        tried = (spec for spec in self.specs if spec.mutants)
        return sum(spec.count(fate) * spec.possible / len(spec.mutants) for spec in tried)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def percent_killed(self) -> float | None:
        """Of the mutants that change a result."""
        killed, survived = self.estimate("killed"), self.estimate("survived")
        return 100 * killed / (killed + survived) if killed + survived else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["pass", "warn", "fail", "error"]:
        if self.percent_killed is None or any(spec.problem for spec in self.specs):
            return "error"
        if self.at_least is not None:
            return "pass" if self.percent_killed >= self.at_least else "fail"
        return "warn" if self.estimate("survived") else "pass"
