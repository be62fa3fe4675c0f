"""Set the states that one target captured against those of other targets, sites and toolchains."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from weatherproof.conductor.judging.agreement import TOLERANCE
from weatherproof.conductor.judging.draws import sizes_of_terms
from weatherproof.conductor.judging.observation import Observation, point
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.reference.layout import Array
from weatherproof.schemas.findings import Detail, Finding
from weatherproof.schemas.ir import Case, Scheme
from weatherproof.schemas.precision import EPS, Precision, coarsest
from weatherproof.schemas.verdicts import TestStatus, TestVerdict

TEST = "agrees_with_its_peers"
"""The test that a spec gets when it has peers, and no ``cross_target`` test of its own."""
_HINT = (
    "if the scheme magnifies rounding, say how much is right with a test that requires "
    "`cross_target(FIELD) <= LIMIT`, which takes the place of this one"
)
ABSENT_HINT = "see its verdict; if another machine cached that as a pass, run again with `--force`"

Peers = Mapping[str, Mapping[str, Observation]]
"""By each peer's name, what it showed in the cases for which it gave a state. A case that
does not apply in its precision is there, and empty."""


@dataclass(frozen=True)
class Difference:
    peer: str
    field: str
    cell: str | None
    """None if no cell differs."""
    relative: float
    """Over the field's scale."""

    def size(self) -> float:
        return math.inf if math.isnan(self.relative) else self.relative

    def details(self) -> dict[str, Detail]:
        where: dict[str, Detail] = {"peer": self.peer, "field": self.field, "cell": self.cell}
        return where | {"difference": self.relative}

    def __str__(self) -> str:
        where = f", most at {self.cell} of {self.field}" if self.cell else ""
        return f"compared with {self.peer}{where}"


def largest_difference(
    field: str, place: str, ours: Array, theirs: Mapping[str, Array], least_scale: float = 0.0
) -> Difference:
    """The scale is our field's largest magnitude."""
    scale = max(float(np.abs(ours).max()), least_scale) or 1.0

    def against(peer: str) -> Difference:
        gap = np.abs(theirs[peer] - ours)
        cell = point(place, gap, int(gap.argmax())) if gap.any() else None
        return Difference(peer, field, cell, float(gap.max()) / scale)

    return max(map(against, theirs), key=Difference.size)


def judge(scheme: Scheme, seen: Mapping[str, Observation], peers: Peers) -> TestVerdict:
    """Every field at the end of every case. It can only warn: each side has tests of its own,
    and only a spec's author knows how far a long run may carry a difference in rounding.
    """
    cases = [case for case in scheme.cases if case.name in seen and seen[case.name].snapshots]
    findings = []
    for case in cases:
        theirs = {peer: shown[case.name] for peer, shown in peers.items() if case.name in shown}
        groups = by_precision(scheme, theirs).items()
        findings += [_in_case(scheme, case, seen[case.name], *group) for group in groups]
        findings += [
            Finding(
                type="comparison",
                status="not-applicable",
                message=f"{peer} gave no state to compare with",
                details={"absent": peer},
                probe=case.name,
                remediation_hint=ABSENT_HINT,
            )
            for peer in peers
            if peer not in theirs
        ]
    if not findings:
        message = "no case ends with a state"
        findings.append(Finding(type="comparison", status="not-applicable", message=message))
    order: tuple[TestStatus, ...] = ("warn", "pass", "not-applicable")
    return TestVerdict(
        name=TEST,
        level="L0",
        status=next(status for status in order if any(f.status == status for f in findings)),
        cases=tuple(case.name for case in cases),
        findings=tuple(findings),
    )


def by_precision(
    scheme: Scheme, theirs: Mapping[str, Observation]
) -> dict[Precision, dict[str, Observation]]:
    """Two targets are compared in the coarser of their precisions, whatever a third is in."""
    groups: dict[Precision, dict[str, Observation]] = {}
    for peer, one in theirs.items():
        if one.start is not None:
            precision = coarsest(scheme.precision, one.start.scheme.precision)
            groups.setdefault(precision, {})[peer] = one
    return groups


def lacks_a_peer(test: TestVerdict) -> bool:
    return any("absent" in finding.details for finding in test.findings)


def _in_case(
    scheme: Scheme,
    case: Case,
    ours: Observation,
    precision: Precision,
    theirs: Mapping[str, Observation],
) -> Finding:
    program, end = scheme.kernel.program, ours.snapshots[-1]
    allowed = TOLERANCE * EPS[precision] * max(end.clock.step, 1)

    def over_fields(scales: Mapping[str, float]) -> Difference:
        differences = (
            largest_difference(
                port.name,
                port.place,
                end.fields[port.name],
                {peer: one.snapshots[-1].fields[port.name] for peer, one in theirs.items()},
                scales.get(port.name, 0.0),
            )
            for port in program.results
        )
        return max(differences, key=Difference.size)

    largest = over_fields({})
    if largest.size() > allowed:
        gross = sizes_of_terms(program, prepare(scheme, case).inputs)
        largest = over_fields({name: float(sizes.max()) for name, sizes in gross.items()})
    close = largest.size() <= allowed
    relation = f"{largest.relative:.3g} {'<=' if close else '>'} {allowed:.3g}"
    return Finding(
        type="comparison",
        status="pass" if close else "warn",
        message=f"the difference over the field's scale is {relation}; {largest}",
        details=largest.details(),
        relation=f"difference <= {TOLERANCE} eps × scale for each step",
        probe=case.name,
        observation=largest.relative,
        threshold=allowed,
        remediation_hint=None if close else _HINT,
    )
