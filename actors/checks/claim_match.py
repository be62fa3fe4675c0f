"""The ``claim-match`` check: each claim of the paper against its column of the telemetry."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weatherproof.actors.checks.claims import (
    in_claim_unit,
    is_nearly_a_number,
    relative_error,
    tolerance_of,
)
from weatherproof.actors.checks.inputs import Inputs, no_telemetry, pending
from weatherproof.actors.critics.intake import Intake
from weatherproof.actors.critics.series import first_of
from weatherproof.actors.critics.telemetry.columns import Wanted, find, key
from weatherproof.actors.critics.telemetry.rows import Rows
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.findings import Detail, Finding, FindingStatus, with_unit
from weatherproof.schemas.simspec import Claim, Statistic

NAME = "claim-match"
_PEAK = re.compile(r"(?i)(?<![a-z])(?:reach(?:es|ed|ing)?|peak(?:s|ed|ing)?|max(?:imum)?)(?![a-z])")
_WORDS = {
    "last": "last value",
    "first": "first value",
    "max": "maximum",
    "min": "minimum",
    "mean": "mean",
}


@dataclass
class _Tally:
    """Every statistic of one column."""

    name: str
    unit: str | None
    first: float
    last: float = math.nan
    max: float = -math.inf
    min: float = math.inf
    total: float = 0.0
    count: int = 0
    last_row: int = 0
    not_finite: tuple[int, int] | None = None
    """The first row that is not, and its line."""

    @property
    def mean(self) -> float:
        return self.total / self.count

    @np.errstate(all="ignore")
    def add(self, rows: Rows, place: int) -> None:
        values = rows.values[place]
        if not self.not_finite and (index := first_of(~np.isfinite(values))) is not None:
            self.not_finite = rows.first + index, int(rows.lines[place, index])
        self.last, self.count = float(values[-1]), self.count + len(values)
        self.last_row = rows.first + len(rows) - 1
        self.max = float(values.max(initial=self.max))
        self.min = float(values.min(initial=self.min))
        self.total = float(np.cumsum(np.append(self.total, values))[-1])  # in order, however cut


class _Outcome(NamedTuple):
    status: FindingStatus
    message: str
    hint: str | None = None
    value: float | None = None
    error: float | None = None
    location: Location | None = None


def check(inputs: Inputs) -> Finding:
    if inputs.telemetry is None:
        return no_telemetry(NAME)
    claims = inputs.document.spec.paper.numerical_claims
    names = {name for claim in claims if isinstance(claim.value, float) for name in _names(claim)}
    intake = Intake(inputs.document, str(inputs.telemetry), Wanted(names), mixed=False)
    tallies = _tally(intake.file(inputs.telemetry), names) if names else {}
    outcomes = [_judge(claim, tallies, intake) for claim in claims]
    found = _report(inputs, claims, outcomes, intake)
    if claims:
        return found
    lacking = pending(NAME, "the paper has no claims", "list them in `paper.numerical_claims`")
    return lacking.model_copy(update={"details": found.details})


def _tally(items: Iterable[Rows | Finding], names: set[str]) -> dict[str, _Tally]:
    tallies: dict[str, _Tally] = {}
    for rows in (item for item in items if isinstance(item, Rows)):
        for name in names:
            if len(found := find(rows.columns, name)) == 1:
                place, unit = found[0]
                fresh = _Tally(rows.columns[place].name, unit, float(rows.values[place, 0]))
                tally = tallies.setdefault(name, fresh)
                if key(tally.name) == key(fresh.name):  # `total mass` is no more of `mass`
                    tally.add(rows, place)
    return tallies


def _names(claim: Claim) -> list[str]:
    """What its column may be called, best first. A `peak height` may be that of `height`."""
    if claim.column:
        return [claim.column]
    return [name for name in (claim.quantity, claim.id, _PEAK.sub("", claim.quantity)) if name]


def _statistic(claim: Claim) -> Statistic:
    peaks = _PEAK.search(f"{claim.quantity} {claim.source_quote}")
    return claim.statistic or ("max" if peaks else "last")


def _judge(claim: Claim, tallies: dict[str, _Tally], intake: Intake) -> _Outcome:
    if is_nearly_a_number(claim):
        hint = "write the `value` as a bare number with a decimal point, and its `unit` apart"
        return _Outcome(
            "warn", f"`{claim.label}` is not judged: `{claim.value}` is no number", hint
        )
    if not isinstance(claim.value, float):
        return _Outcome("not-applicable", f"`{claim.label}` is qualitative")
    tally = next((tallies[name] for name in _names(claim) if name in tallies), None)
    if tally is None:
        cause, hint = intake.lacks(_names(claim)[0])
        return _Outcome("warn", cause, f"name the claim's `column`; {hint}")
    if tally.not_finite:
        row, line = tally.not_finite
        where = Location(path=intake.location.path, line=line or None)
        hint = "find what broke the run before comparing it with the paper"
        return _Outcome("fail", f"{tally.name} is not finite at row {row}", hint, location=where)
    statistic = _statistic(claim)
    try:
        value = in_claim_unit(claim, getattr(tally, statistic), tally.unit)
    except WeatherproofError as error:
        problem = error.problem
        status: FindingStatus = "fail" if problem.reason == "unit_mismatch" else "warn"
        return _Outcome(status, problem.message, problem.hint)
    off, tolerance, unit = relative_error(claim, value), tolerance_of(claim), claim.unit or "1"
    message = (
        f"the {_WORDS[statistic]} of {tally.name} is {with_unit(value, unit)}, and the paper has "
        f"{with_unit(claim.value, unit)}: an error of {off:.3g} against {tolerance:g}"
    )
    if off <= tolerance:
        if statistic != "first" and (gap := intake.gap(tally.name, tally.count, tally.last_row)):
            hint = "see why it stops; of a value that is written once, say `statistic: first`"
            return _Outcome("warn", f"{message}, but {gap}", hint, value, off)
        return _Outcome("pass", message, None, value, off)
    hint = "compare the simulation's parameters with the paper's, and check the claim's `statistic`"
    if unit != "1" and not tally.unit:
        hint += f"; the column names no unit, so it was taken to be in {unit}"
    return _Outcome("fail", message, hint, value, off)


def _report(
    inputs: Inputs, claims: Sequence[Claim], outcomes: list[_Outcome], intake: Intake
) -> Finding:
    entries: list[Detail] = [
        {
            "id": claim.id,
            "quantity": claim.quantity,
            "paper_value": claim.value,
            "sim_value": outcome.value,
            "unit": claim.unit,
            "statistic": _statistic(claim),
            "rel_error": outcome.error,
            "tolerance": tolerance_of(claim),
            "status": outcome.status,
            "message": outcome.message,
        }
        for claim, outcome in zip(claims, outcomes, strict=True)
    ]
    statuses = [outcome.status for outcome in outcomes]
    details: dict[str, Detail] = {"claims": entries}
    for status in ("pass", "warn", "fail", "not-applicable"):
        details[f"n_{status.replace('-', '_')}"] = statuses.count(status)
    judged = len(claims) - statuses.count("not-applicable")
    said = [f"{statuses.count('pass')} of {judged} numerical claims match"]
    said += [outcome.message for outcome in outcomes if outcome.status in ("fail", "warn")]
    faults = intake.faults()
    said += [faults.message] if faults else []
    found = (faults or Finding(type=NAME, status="pass", message="")).model_copy(
        update={
            "type": NAME,
            "message": "; ".join(said + intake.notes()) if judged else "no claim gives a number",
            "details": details | intake.summary(),
            "relation": "|simulated - claimed| / |claimed| <= tolerance",
            "probe": str(inputs.telemetry),
        }
    )
    worst = next((statuses.index(s) for s in ("fail", "warn") if s in statuses), None)
    if worst is None:
        return found
    outcome = outcomes[worst]
    return found.model_copy(
        update={
            "status": outcome.status,
            "location": outcome.location
            or inputs.document.locate("paper", "numerical_claims", worst),
            "observation": outcome.error,
            "threshold": tolerance_of(claims[worst]),
            "remediation_hint": outcome.hint,
        }
    )
