"""How a check file fared on programs that are known to be sound, or faulty."""

from typing import Literal

from weatherproof.schemas.base import Model
from weatherproof.schemas.findings import Finding

Kind = Literal["accepted", "seeded", "real"]
Outcome = Literal["clear", "false_alarm", "caught", "missed", "unavailable"]


class ProgramOutcome(Model):
    program: str
    kind: Kind
    outcome: Outcome
    findings: tuple[Finding, ...]


class CheckQualification(Model):
    status: Literal["pass", "warn", "fail", "error"]
    checks: str
    counts: dict[Kind, dict[Outcome, int]]
    programs: tuple[ProgramOutcome, ...]
    notes: tuple[str, ...] = ()
