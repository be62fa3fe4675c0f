"""The trial file, what is kept of each attempt, and the statistics."""

from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, PositiveInt, model_validator

from weatherproof.schemas.base import Model
from weatherproof.schemas.probes import ProbeReport

Arm = Literal["card", "callable", "first_report", "source"]
Action = Literal["run", "check", "submit"]
Ending = Literal["submitted", "responses", "tokens"]


class Task(Model):
    """Paths are from the trial file's folder."""

    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
    brief: str
    """What the program is for. Every arm is told it."""
    program: str
    checks: str
    hidden: str
    """The check file that grades, and that the model never sees."""
    solution: str | None = None
    """A sound program, to show that the hidden tests can be passed."""


class Allowance(Model):
    """What each attempt may spend, in every arm."""

    responses: Annotated[int, Field(gt=0, le=200)] = 8
    revisions: PositiveInt = 4
    tokens: PositiveInt = 200_000
    cpu_sec: Annotated[FiniteFloat, Field(gt=0)] = 120


class TrialFile(Model):
    trial_version: Literal[1]
    arms: tuple[Arm, ...] = ("card", "callable")
    repeats: Annotated[int, Field(gt=0, le=100)] = 2
    budget: Allowance = Allowance()
    tasks: Annotated[tuple[Task, ...], Field(min_length=1, max_length=1000)]

    @model_validator(mode="after")
    def _compares(self) -> Self:
        if not {"card", "callable"} <= set(self.arms):
            raise ValueError("`arms` must hold `card` and `callable`")
        for names in (self.arms, [task.id.lower() for task in self.tasks]):
            for name in (name for name in names if names.count(name) > 1):
                raise ValueError(f"`{name}` is listed twice")
        return self


class Turn(Model):
    """One usable response, and what came of it."""

    notes: str
    program: str | None = None
    """The revision, if one was offered."""
    saved: bool = False
    action: Action
    script: str | None = None
    answer: str | None = None
    """What the model is told of its action. None until that has been carried out."""


class Attempt(Model):
    """``attempt.json``, which is written again after every step."""

    attempt_version: Literal[1] = 1
    task: str
    arm: Arm
    repeat: int
    first_report: str | None = None
    turns: tuple[Turn, ...] = ()
    calls: int = 0
    responses: int = 0
    """Those that were of no use, too."""
    tokens: int = 0
    lost_tokens: int = 0
    """Of calls that an outage or an interrupt cut short. They are not held against the budget."""
    cpu_sec: float = 0
    ending: Ending | None = None
    grade: ProbeReport | None = None

    @property
    def revisions(self) -> list[str]:
        return [turn.program for turn in self.turns if turn.saved and turn.program is not None]


class ArmSummary(Model):
    arm: str
    attempts: int
    repaired: float
    """The sum of their scores."""
    cost: dict[str, float] = {}
    """Over all attempts, failed or not."""
    cost_per_repair: dict[str, float] = {}


class Comparison(Model):
    """An arm less the baseline, in percentage points."""

    arm: str
    baseline: str
    differences: dict[str, float]
    """For each task that both have."""
    mean_difference: float
    interval: tuple[float, float] | None
    """95%. None with one task."""
    resamples: int | None
    """None if the interval is of the exact distribution over all resamples."""
    better: int
    worse: int
    tied: int
    p_value: float
    """Of the two-sided sign test."""


class TrialReport(Model):
    table: str
    model: str | None = None
    """None for a table from elsewhere."""
    arms: tuple[ArmSummary, ...]
    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...] = ()
