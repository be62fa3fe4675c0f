"""What a running case reports, and what critics are told to expect of it."""

import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from pydantic import Field

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location
from weatherproof.schemas.ir import Check, Relation

FRAMES_FILE = "frames.csv"
FRAMES_TITLE = "# weatherproof frames 1"
FRAME_COLUMNS = ("frame", "step", "status", "time", "dt")

HOLDS: dict[Relation, Callable[[Any, Any], Any]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


class Frame(NamedTuple):
    number: int
    step: int
    status: int
    time: float
    dt: float
    readings: tuple[float, ...]


class Rule(Model):
    """A watch of the IR, with its limit worked out for one case."""

    check: Check
    quantity: str
    column: str | None = None
    unit: str = "1"
    relation: Relation | None = None
    limit: float | None = None
    scale: float | None = None
    location: Location | None = None


class Schedule(Model):
    """Frames fall at step 0, after every ``every`` steps, and at the last step."""

    steps: int
    """If adaptive, the most that may be taken."""
    dt: float
    until: float
    adaptive: bool = False
    every: int = 1
    capture: int = 0
    """The state is kept at the last frame, and at each multiple of this, unless it is 0."""


class Expectations(Model):
    schedule: Schedule
    columns: tuple[str, ...]
    rules: tuple[Rule, ...]
    """Guards come first, in the order of the kernel's status."""


class RunReport(Model):
    """``run.json``, which a harness writes as it ends."""

    run_version: Literal[1] = 1
    seconds: float
    """Spent advancing the kernel; no set-up, monitors or output."""
    threads: int = Field(ge=1, lt=2**31)
    flags: dict[str, bool] = {}
    device: str | None = None
    """The GPU that ran it, as its driver names it."""
    bytes_moved: int | None = Field(default=None, ge=0, lt=2**64)
    """The least traffic to device memory that those steps need: each kernel's fields, once."""
