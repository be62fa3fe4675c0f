"""What ``watch`` found, and what it did about it."""

from weatherproof.schemas.base import Model
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import Status
from weatherproof.schemas.watching import Action


class Act(Model):
    """What was done about a finding, or in a replay would have been."""

    rule: str
    action: Action
    finding: Finding


class WatchReport(Model):
    status: Status
    rows: int
    findings: tuple[Finding, ...]
    actions: tuple[Act, ...]
    stopped: bool = False
    interrupted: bool = False
    exit_code: int | None = None
    """The model's own, where it is known."""
    job: str | None = None
    output: str | None = None
    """The file of the model's output, at a site."""
