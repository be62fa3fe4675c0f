"""Evaluate a spec's requirements and metrics on the states that its cases ended in."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from weatherproof.conductor.judging.agreement import TOLERANCE
from weatherproof.conductor.judging.comparison import (
    ABSENT_HINT,
    Difference,
    Peers,
    largest_difference,
)
from weatherproof.conductor.judging.observation import Observation, point
from weatherproof.kernels.reference.interpreter import scalar
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Moment
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Detail, Finding, with_unit
from weatherproof.schemas.graph import SCALAR, Elsewhere, Given
from weatherproof.schemas.ir import Requirement, Scheme, Test
from weatherproof.schemas.precision import EPS, Precision
from weatherproof.schemas.telemetry import HOLDS

Observations = Mapping[str, Observation]
Released = Callable[[str, Observation], tuple[str, Observation] | None]
"""From a case's name and what it showed here: a release's name and what that showed, if any."""

_ABSENT = {
    "targets": "there is no other target to compare with",
    "release": "there is no release of this case to compare with",
}


class _NothingToCompareError(Exception):
    """There is no earlier case, no other target, or no release."""

    def __init__(self, where: str) -> None:
        super().__init__(where)
        self.where = where


def _near_miss(requirement: Requirement, values: Sequence[float], eps: float) -> str | None:
    """For a bound that is a few eps, or 0, and is missed by no more than rounding can explain."""
    if (
        len(values) != 2
        or requirement.unit not in ("", "1")
        or max(map(abs, values)) > TOLERANCE * eps
    ):
        return None
    found, bound = values[requirement.measured], values[1 - requirement.measured]
    is_tight = eps < 1e-10 or (bound and re.search(r"\beps\b", requirement.text))
    if not (is_tight and found):
        return None
    return (
        f"this is {found / eps:.3g} eps against {bound / eps:.3g}, the size of rounding: the same "
        "formula in another order, or in other units, can miss by that. If the code agrees with "
        "the reference, follow the spec's order of arithmetic, or widen the bound in your own spec"
    )


class Evaluation:
    def __init__(
        self,
        test: Test,
        cases: Observations,
        peers: Peers,
        released: Released | None,
        precision: Precision,
    ) -> None:
        self._cases, self._released, self._eps = cases, released, EPS[precision]
        self._names, self._peers = list(test.cases), peers
        self._ends = {name: seen.end() for name, seen in cases.items()}
        self._differences: dict[tuple[str, str, int], Difference] = {}
        for end in self._ends.values():
            end.elsewhere, end.eps = self._elsewhere, self._eps

    def check(self, requirement: Requirement) -> list[Finding]:
        """One finding for each case; where all say the very same, one for all."""
        findings = [self._in_case(requirement, name) for name in self._names]
        found = [finding for finding in findings if finding is not None]
        if not found:
            message = "it looks back past the first case in every case, so it is never evaluated"
            return [
                Finding(
                    type="requirement",
                    status="error",
                    message=message,
                    location=requirement.location,
                    relation=requirement.text,
                    remediation_hint="give the test more cases",
                )
            ]
        if len(found) > 1 and len({(f.status, f.message, f.observation) for f in found}) == 1:
            return [found[0].model_copy(update={"probe": ", ".join(str(f.probe) for f in found)})]
        return found

    def _in_case(self, requirement: Requirement, case: str) -> Finding | None:
        end = self._ends[case]
        finding = Finding(
            type="requirement",
            status="not-applicable",
            message="",
            location=requirement.location,
            details={"quantity": requirement.quantity, "unit": requirement.unit},
            relation=requirement.text,
            probe=case,
        )
        try:
            values, cell = _deciding_values(end, requirement)
        except _NothingToCompareError as absent:
            why = _ABSENT.get(absent.where)
            return finding.model_copy(update={"message": why}) if why else None
        except WeatherproofError as error:
            said = {"message": error.problem.message, "remediation_hint": error.problem.hint}
            return finding.model_copy(update={"status": "error", **said})
        if guard := next(iter(end.start.failed_guards), None):
            message = f"the guard `{guard}` fails in the test's own formulas"
            return finding.model_copy(update={"status": "error", "message": message})

        links = list(zip(requirement.relations, pairwise(values), strict=True))
        broken = [pair for relation, pair in links if not HOLDS[relation](*pair)]
        chain, measured = _shown(values, requirement), requirement.measured
        status, message = ("fail", f"{chain} is false") if broken else ("pass", chain)
        bounds = (value for at, value in enumerate(values) if at != measured)
        if any(map(math.isnan, values)) or (not broken and any(map(math.isinf, bounds))):
            status, message = "error", f"{chain} cannot be decided"
        details = finding.details | cell
        if cell:
            count = f"{cell['wrong']} of {cell['points']} points are outside"
            where = f"{requirement.quantity} at {cell['cell']}"
            message = (
                f"{where}: {message}; {count}"
                if cell["wrong"]
                else f"{message}, closest to a limit for {where}"
            )
        compared = (
            (case, where, operand)
            for where in _ABSENT
            for operand in end.start.scheme.compared(requirement, where)
        )
        if differences := [self._differences[key] for key in compared if key in self._differences]:
            largest = max(differences, key=Difference.size)
            message, details = f"{message}; {largest}", details | largest.details()
        observed = values[measured]
        limits = [value for pair in broken or [links[-1][1]] for value in pair if value != observed]
        if cell:  # of a field, one point's value says less than its distance from what is expected
            observed, limits = (
                abs(observed - (values[0] + values[2]) / 2),
                [(values[2] - values[0]) / 2],
            )
            details |= {"field": requirement.quantity, "quantity": f"gap in {requirement.quantity}"}
        return finding.model_copy(
            update={
                "status": status,
                "message": message,
                "details": details,
                "observation": observed,
                "threshold": limits[0] if limits else observed,
                "remediation_hint": _near_miss(requirement, values, self._eps) if broken else None,
            }
        )

    def _elsewhere(self, moment: Moment, node: Elsewhere) -> Array:
        case = moment.start.case.name
        position = self._names.index(case)
        if node.where == "each":
            return moment.padded(node.args[position])
        if node.where in _ABSENT:
            return self._against(moment, node.where, node.args[0])
        if node.where == "previous":
            if position == 0:
                raise _NothingToCompareError(node.where)
            return self._ends[self._names[position - 1]].padded(node.args[0])
        other = self._ends[str(node.case)]
        layout, values = moment.start.layout, other.field(node.args[0])
        if values.shape != layout.interior(scalar(0), node.place).shape:
            raise moment.start.refuse(f"a field of case `{node.case}` is on another grid")
        return layout.padded(values, node.place)

    def _others(self, moment: Moment, where: str) -> Observations:
        case = moment.start.case.name
        if where == "release":
            found = self._released(case, self._cases[case]) if self._released else None
            return dict([found] if found else [])
        for peer in (peer for peer, seen in self._peers.items() if case not in seen):
            message = f"in case `{case}`, {peer} gave no state to compare with"
            raise WeatherproofError("bad_case", message, hint=ABSENT_HINT)
        return {peer: seen[case] for peer, seen in self._peers.items()}

    def _against(self, moment: Moment, where: str, operand: int) -> Array:
        case, ours = moment.start.case.name, moment.field(operand)
        theirs = {who: one.end().field(operand) for who, one in self._others(moment, where).items()}
        if not theirs:
            raise _NothingToCompareError(where)
        scheme = moment.start.scheme
        name, place = _name_of(scheme, operand), scheme.setup[-1].nodes[operand].place
        found = largest_difference(name, place, ours, theirs)
        self._differences[case, where, operand] = found
        return scalar(found.relative)


def _deciding_values(
    end: Moment, requirement: Requirement
) -> tuple[list[float], dict[str, Detail]]:
    """Of fields, the values at the first point that fails, else at the closest; and that point."""
    nodes = end.start.scheme.setup[-1].nodes
    place = "".join(map(max, SCALAR, *(nodes[operand].place for operand in requirement.operands)))
    if place == SCALAR:
        return [end.number(operand) for operand in requirement.operands], {}
    low, value, high = np.broadcast_arrays(*map(end.field, requirement.operands))
    room = np.minimum(value - low, high - value)
    wrong = ~((low <= value) & (value <= high))
    at = int(wrong.argmax() if wrong.any() else room.argmin())
    cell: dict[str, Detail] = {"cell": point(place, value, at), "wrong": int(wrong.sum())}
    return [float(one.flat[at]) for one in (low, value, high)], cell | {"points": value.size}


def _name_of(scheme: Scheme, operand: int) -> str:
    if isinstance(node := scheme.setup[-1].nodes[operand], Given):
        return node.key
    return next((name for name in scheme.metrics if scheme.metrics[name] == operand), "a formula")


def _shown(values: Sequence[float], requirement: Requirement) -> str:
    """With as many digits as it takes for different numbers to look different."""
    digits = next(
        (d for d in range(6, 17) if len({f"{v:.{d}g}" for v in values}) >= len(set(values))), 17
    )
    words = [with_unit(values[0], requirement.unit, digits)]
    for relation, value in zip(requirement.relations, values[1:], strict=True):
        words += [relation, with_unit(value, requirement.unit, digits)]
    return " ".join(words)


def metrics(scheme: Scheme, seen: Observation) -> dict[str, float]:
    """Those of the spec's metrics that one case is enough for."""
    if not seen.snapshots:
        return {}
    end = seen.end()

    def nowhere(_: Moment, node: Elsewhere) -> Array:
        raise _NothingToCompareError(node.where)

    end.elsewhere = nowhere
    found = {}
    for name, node in scheme.metrics.items():
        try:
            found[name] = end.number(node)
        except _NothingToCompareError:
            continue  # it is shown where a test uses it
        except WeatherproofError:
            found[name] = math.nan  # it has no value in this case; a test that needs it says why
    return found
