"""`multimodal-triangulation`: each claim against its formula, its figure and a measured value."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from weatherproof.actors.checks import figure_diff
from weatherproof.actors.checks.claims import is_nearly_a_number, relative_error, tolerance_of
from weatherproof.actors.checks.figure_diff.paper import Reference, references
from weatherproof.actors.checks.formulas import evaluate_formula
from weatherproof.actors.checks.inputs import Inputs, pending
from weatherproof.actors.checks.narration.numbers import read_quantity
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.findings import Finding, FindingStatus
from weatherproof.schemas.physics_units import is_celsius, parse_physics_unit
from weatherproof.schemas.simspec import Claim
from weatherproof.schemas.simspec_files import Document

NAME = "multimodal-triangulation"
LEAST_SSIM = 0.7
_AXES = ("formula", "figure", "measured")
_STATUSES: dict[str, FindingStatus] = {
    "unverified": "fail",
    "partially-verified": "warn",
    "verified": "pass",
    "not-applicable": "pass",
}


@dataclass(frozen=True)
class Axis:
    status: Literal["pass", "fail", "n/a"]
    message: str
    observation: float | None = None
    """A relative error, or an SSIM."""
    threshold: float | None = None


def check(inputs: Inputs) -> Finding:
    document = inputs.document
    claims = document.spec.paper.numerical_claims
    _refuse_unknown_names(inputs)
    if not claims:
        return pending(NAME, "the paper has no claims", "list them in `paper.numerical_claims`")
    figure = _figure_axis(inputs)
    results = [
        (_formula(claim, document), figure(claim.figure_ref), _measured(claim, inputs))
        if isinstance(claim.value, float)
        else (Axis("n/a", "the claim is qualitative"),) * len(_AXES)
        for claim in claims
    ]
    words = [
        _verification(axes) if isinstance(claim.value, float) else "not-applicable"
        for claim, axes in zip(claims, results, strict=True)
    ]
    worst = next(words.index(word) for word in _STATUSES if word in words)
    status, hint = _STATUSES[words[worst]], None
    message = ", ".join(f"{words.count(word)} {word}" for word in _STATUSES if word in words)
    if status != "pass":
        failed = [axis.message for axis in results[worst] if axis.status == "fail"]
        message += f". `{claims[worst].label}`: {'; '.join(failed) or 'nothing bears on it'}"
        hint = (
            "check the claim's value and unit against the paper, and then the simulation"
            if failed
            else "give the claim a `formula`, a `figure_ref` with `--render`, or `--measured`"
        )
    elif unread := [n for n, claim in enumerate(claims) if is_nearly_a_number(claim)]:
        worst, status, hint = (
            unread[0],
            "warn",
            "write `value` as one number, and its unit in `unit`",
        )
        message += f". `{claims[worst].label}` is not judged: `{claims[worst].value}` is no number"
    return Finding(
        type=NAME,
        status=status,
        message=message,
        details={
            "claims": [
                {
                    "id": claim.id,
                    "quantity": claim.quantity,
                    "verification": word,
                    "axes": {name: asdict(axis) for name, axis in zip(_AXES, axes, strict=True)},
                }
                for claim, word, axes in zip(claims, words, results, strict=True)
            ]
        },
        location=document.locate("paper", "numerical_claims", worst) if hint else None,
        relation="a claim agrees with its formula, its figure and its measured value",
        remediation_hint=hint,
    )


def _verification(axes: tuple[Axis, ...]) -> str:
    statuses = {axis.status for axis in axes}
    if "pass" not in statuses:
        return "unverified"
    return "partially-verified" if "fail" in statuses else "verified"


def _against(claim: Claim, subject: str, value: float, unit: str | None) -> Axis:
    error = relative_error(claim, value, unit)
    tolerance = tolerance_of(claim)
    if not math.isfinite(error):
        return Axis("fail", f"{subject} is {value}")
    shown = f"{value:.6g} {unit or claim.unit or ''}".rstrip().removesuffix(" 1")
    message = f"{subject} is {shown}, a relative error of {error:.3g} against {tolerance:g}"
    return Axis("pass" if error <= tolerance else "fail", message, error, tolerance)


def _formula(claim: Claim, document: Document) -> Axis:
    if not claim.formula:
        return Axis("n/a", "the claim has no formula")
    try:
        value, dimension = evaluate_formula(claim.formula, document)
        unit = parse_physics_unit(claim.unit) if claim.unit else None
        if unit is not None and unit.dimension != dimension:
            return Axis("fail", f"the formula is in `{dimension}`, and the claim in `{claim.unit}`")
        if unit is not None and is_celsius(claim.unit or ""):
            return _against(claim, "the formula's value", value, "K")
        return _against(claim, "the formula's value", value / (unit.scale if unit else 1), None)
    except WeatherproofError as error:
        hint = f" ({error.problem.hint})" if error.problem.hint else ""
        return Axis("fail", f"the formula has no value: {error.problem.message}{hint}")


def _measured(claim: Claim, inputs: Inputs) -> Axis:
    given = inputs.measured.get(claim.label, inputs.measured.get(claim.quantity))
    if given is None:
        return Axis("n/a", "no value was measured")
    quantity = read_quantity(given) if isinstance(given, str) else (float(given), None)
    if quantity is None:
        raise WeatherproofError(
            "usage",
            f"the measured value of `{claim.label}`, `{given}`, is not a number",
            hint="write it like `0.78` or `3.1 mm`",
        )
    if quantity[1] == "%" and not claim.unit:
        quantity = quantity[0] / 100, None
    return _against(claim, "the measured value", *quantity)


def _refuse_unknown_names(inputs: Inputs) -> None:
    claims = inputs.document.spec.paper.numerical_claims
    known = [name for claim in claims for name in (claim.id, claim.quantity) if name]
    for name in inputs.measured:
        if name not in known:
            hint = near_miss(name, known) or "use a claim's `id` or `quantity`"
            raise WeatherproofError("usage", f"`{name}` is measured, and is no claim", hint=hint)


def _figure_axis(inputs: Inputs) -> Callable[[str | None], Axis]:
    """The axis for each `figure_ref`. A figure is compared once, however many claims cite it."""
    figures = references(inputs.document)

    @cache
    def similarity(figure: Reference, render: Path) -> float:
        return figure_diff.structure_ssim(figure.path, render)

    @cache
    def axis(name: str | None) -> Axis:
        render = inputs.render
        if not name or render is None:
            return Axis("n/a", "no render was given" if name else "the claim cites no figure")
        figure = next((each for each in figures if each.is_called(name)), None)
        if figure is None or not figure.path.exists():
            return Axis("n/a", f"the figure `{name}` has no file")
        found = similarity(figure, render)
        # One render shows one figure, and says nothing of the paper's others.
        shown = [each for each in figures if render.name in each.mapped_to]
        if not shown and found < LEAST_SSIM:
            on_disk = [each for each in figures if each.path.exists()]
            shown = [each for each in on_disk if similarity(each, render) >= LEAST_SSIM]
        if shown and figure not in shown:
            return Axis("n/a", f"the render shows `{shown[0].name}`, not `{name}`")
        agrees, message = found >= LEAST_SSIM, f"the SSIM with `{name}` is {found:.3g}"
        if agrees and inputs.llm_config is not None:
            opinion = figure_diff.compare(figure.path, render, figure.context, inputs.llm_config)
            agrees, message = opinion.status == "pass", f"{message}; {opinion.message}"
        return Axis("pass" if agrees else "fail", message, found, LEAST_SSIM)

    return axis
