"""The check file, which says how to run a candidate and what to measure; and the answers."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from weatherproof.schemas.base import Model
from weatherproof.schemas.findings import Finding, FindingStatus
from weatherproof.schemas.jobs import stays_inside

MAX_PROBES = 64
FORMATS = (".nc", ".npz", ".csv")
Pattern = Literal["pde_residual", "incompressible_flow", "relation", "quadrature", "convergence"]
Answer = Literal["pass", "fail", "measured", "unavailable"]
STATUSES: dict[Answer, FindingStatus] = {
    "pass": "pass",
    "fail": "fail",
    "measured": "not-applicable",
    "unavailable": "error",
}

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Command = Annotated[tuple[str, ...], Field(min_length=1)]
Vector = tuple[int | FiniteFloat, ...]
Input = bool | int | FiniteFloat | str | Vector | tuple[Vector, ...]


def _as_input(value: object, read: ValidatorFunctionWrapHandler) -> object:
    try:
        return read(value)
    except ValidationError:
        raise ValueError("should be a number, text, or a vector or matrix of numbers") from None


Probe = dict[Name, Annotated[Input, WrapValidator(_as_input)]]
"""The inputs of one run of the candidate."""

KEYS: dict[Pattern, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "pde_residual": (("equation",), ("at", "scale", "tolerance")),
    "incompressible_flow": (("viscosity",), ("velocity", "force", "tolerance")),
    "relation": (("equation",), ("scale", "tolerance")),
    "quadrature": (("value", "integrand", "over"), ("tolerance",)),
    "convergence": (("step",), ("error", "value", "order")),
}
"""For each pattern: the keys that it needs, and those that it may have."""


class Candidate(Model):
    """All that a candidate's job is made from, beside a probe."""

    program: str
    """Its main file, relative to its folder."""
    files: tuple[str, ...] = ()
    """Patterns of the other files in that folder that it needs."""
    function: Name | None = None
    returns: tuple[Name, ...] = ("result",)
    """Names for what the function returns, unless that is a dictionary."""
    build: tuple[Command, ...] = ()
    command: Command | None = None
    output: str | None = None
    layout: tuple[Name, ...] = ()
    """The order of the axes in arrays that do not name theirs."""
    time_limit_sec: Annotated[FiniteFloat, Field(gt=0)] = 60
    memory_limit_mb: Annotated[int, Field(gt=0)] = 2048

    @model_validator(mode="after")
    def _runs_one_way(self) -> Self:
        if (self.function is None) == (self.command is None):
            raise ValueError("give either `function` or `command`")
        if (self.command is None) != (self.output is None):
            raise ValueError("a `command` needs an `output`, and a `function` has none")
        if self.output and not self.output.lower().endswith(FORMATS):
            raise ValueError(f"`output` should end in one of {', '.join(FORMATS)}")
        for name in (self.program, *self.files, self.output or "none"):
            if not stays_inside(name):
                raise ValueError(f"`{name}` is not a path inside the candidate's folder")
        return self


class Check(Model):
    """One requirement. Its formulas are text."""

    id: Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]
    pattern: Pattern
    rule: str | None = None
    """What it is for, in the author's words."""
    probes: Annotated[tuple[Probe, ...], Field(max_length=MAX_PROBES)] = ()
    """By default, the file's."""
    equation: str | None = None
    at: str | None = None
    scale: str | None = None
    viscosity: str | None = None
    velocity: tuple[Name, ...] | None = None
    force: tuple[str, ...] | None = None
    value: str | None = None
    integrand: str | None = None
    over: Annotated[dict[Name, tuple[str, str]], Field(min_length=1, max_length=3)] | None = None
    error: str | None = None
    step: str | None = None
    tolerance: Annotated[FiniteFloat, Field(ge=0)] | None = None
    """The largest observation that passes."""
    order: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """The least observed order that passes."""

    @model_validator(mode="after")
    def _fits_its_pattern(self) -> Self:
        needed, optional = KEYS[self.pattern]
        given = {key for key, value in self if value is not None}
        for key in (key for key in needed if key not in given):
            raise ValueError(f"a `{self.pattern}` check needs `{key}`")
        for key in sorted(given - {"id", "pattern", "rule", "probes", *needed, *optional}):
            takes = ", ".join((*needed, *optional))
            raise ValueError(f"a `{self.pattern}` check has no use for `{key}`; it takes {takes}")
        if self.pattern == "convergence" and (self.error is None) == (self.value is None):
            raise ValueError("give either `error` or `value`")
        bounded = self.pattern != "quadrature" and self.scale is None and self.at is None
        if bounded and (self.tolerance or 0) >= 1:
            raise ValueError("a residual is never above 1, so this `tolerance` passes anything")
        return self


class CheckFile(Model):
    probe_version: Literal[1]
    title: str = ""
    candidate: Candidate
    grid: Annotated[dict[Name, tuple[str, str]], Field(max_length=4)] = {}
    """Each axis, with its two ends."""
    let: dict[Name, str] = {}
    """Named formulas. Each may use those above it."""
    probes: Annotated[tuple[Probe, ...], Field(max_length=MAX_PROBES)] = ()
    checks: Annotated[tuple[Check, ...], Field(min_length=1, max_length=100)]

    def probes_of(self, check: Check) -> tuple[Probe, ...]:
        return check.probes or self.probes or ({},)


class ProbeReport(Model):
    status: Literal["pass", "warn", "fail", "error"]
    """``fail`` if one fails; else ``error`` if one is unavailable; ``warn`` if none passes."""
    findings: tuple[Finding, ...]
    """``type`` is the check's id, and ``details["answer"]`` an ``Answer``."""
    site: str
    seconds: float
    """That the candidate's commands ran for, summed."""
    notes: tuple[str, ...] = ()
