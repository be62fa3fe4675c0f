"""What ``tune`` finds and stores, and the timings that a required speed is judged from."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from weatherproof.schemas.base import Model

Outcome = Literal["leads", "no_better", "same_source", "rejected"]
Setting = bool | int | None
Options = dict[Annotated[str, Field(pattern=r"^(threads|(lowering|block)\.\w+)$")], Setting]
"""Those that differ from the target's, by their keys in a profile: ``threads``, ``block.x``."""


def describe(options: Mapping[str, Setting]) -> str:
    def word(value: Setting) -> str:
        return "auto" if value is None else str(value).lower()

    named = (f"{key.removeprefix('lowering.')}={word(options[key])}" for key in options)
    return " ".join(named) or "the defaults"


class Speedup(Model):
    """How many times as fast one program is as another, and what noise leaves possible."""

    estimate: float
    low: float
    high: float
    rounds: int

    def __str__(self) -> str:
        return f"{self.estimate:.2f} times as fast ({self.low:.2f} to {self.high:.2f})"


class Workload(Model):
    """The case that was timed."""

    parameters: dict[str, str]
    cells: tuple[int, ...]
    """Along each axis that the spec has."""
    steps: int

    def __str__(self) -> str:
        return f"{' × '.join(map(str, self.cells))} cells, {self.steps} steps"


class Attempt(Model):
    options: Options
    outcome: Outcome
    speedup: float | None = None
    """Over the best so far. It rests on a few rounds, and is no claim."""
    why: str | None = None
    """If it is rejected."""


class Tuning(Model):
    """``tuned/<binary_id>.json``: a winner, and all that it holds for."""

    tuning_version: Literal[1] = 1
    spec_id: str
    target: str
    site: str
    toolchain: str
    options: Options
    speedup: Speedup
    over: Options
    """What it beat: nothing but the defaults, or an earlier winner."""
    workload: Workload
    foreign_cores: float | None = None
    """If the site was busy, the most that others were using."""
    cpu: str
    gpu: str | None
    compiler: str
    kernel_id: str
    binary_id: str
    """Of the untuned kernel. It hashes the four above, the profile and our generator."""
    time: str
    """When it was found, in UTC."""


class TuneResult(Model):
    """What ``tune`` gives back."""

    status: Literal["pass", "warn"]
    message: str
    winner: Tuning | None = None
    """What later runs use, if this search found it."""
    tuned: Options = {}
    """The options that later runs use, whichever search found them."""
    workload: Workload | None = None
    attempts: tuple[Attempt, ...] = ()
    unsearched: tuple[str, ...] = ()
    """The options that the budget did not reach."""
    pinned: tuple[str, ...] = ()
    """Those that the user has set, and so were left alone."""
    foreign_cores: float | None = None
    seconds: float = 0


class StoredTuning(Model):
    tuning: Tuning
    lapsed: str | None
    """Why it is not used, if it is not."""


class Timings(Model):
    """``speed/<case>.json``: the seconds of a kernel and of its release, round by round."""

    timings_version: Literal[1] = 1
    release: str
    threads: int
    ours: tuple[float, ...] = ()
    theirs: tuple[float, ...] = ()
    foreign_cores: float | None = None
    """If the site was busy, the most that others were using."""
    same_source: bool = False
    untimed: str | None = None
    """Why the release could not be timed."""
