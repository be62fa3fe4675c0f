"""All that a check may be given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec_files import Document


@dataclass(frozen=True)
class Inputs:
    document: Document
    telemetry: Path | None = None
    render: Path | None = None
    """The simulation's own figure."""
    measured: Mapping[str, float | str] = field(default_factory=dict)
    """By a claim's id or quantity: a number in the claim's unit, or text such as ``3.1 mm``."""
    llm_config: Path | None = None
    """Without it: ``./llm.yaml`` if it is there, and otherwise no model."""
    within: str | None = None
    """For ``units``: the one part of the SimSpec to report on, such as ``primitives[0]``."""


def pending(check: str, reason: str, hint: str | None = None) -> Finding:
    """An input is missing."""
    return Finding(type=check, status="pending", message=reason, remediation_hint=hint)


def no_telemetry(check: str) -> Finding:
    return pending(check, "there is no telemetry to judge", "give it with `--telemetry FILE`")
