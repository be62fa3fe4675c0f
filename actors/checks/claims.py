"""How far a value lies from what a paper claims."""

import re

from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.physics_units import is_celsius, parse_physics_unit
from weatherproof.schemas.simspec import Claim

DEFAULT_TOLERANCE = 0.05
_ICE_POINT = 273.15
_NEARLY_A_NUMBER = re.compile(
    r"[\s~≈]*[-+\u2212]?(?:\d*[.,]\d|\d+(?:[eE][-+]?\d|[x*/^]-?\d|[\s%±×°]|$"
    r"|(?!st|nd|rd|th)[^\W\d]{2,3}\b))"
)
"""As `0,78`, `1/3` or `500nm`; but not `1/r`, `2D` or `2nd`."""


def is_nearly_a_number(claim: Claim) -> bool:
    """Such as `78%`, which is not meant as a qualitative claim."""
    return isinstance(claim.value, str) and _NEARLY_A_NUMBER.match(claim.value) is not None


def tolerance_of(claim: Claim) -> float:
    return DEFAULT_TOLERANCE if claim.tolerance is None else claim.tolerance


def in_claim_unit(claim: Claim, value: float, unit: str | None) -> float:
    """Where either side names no unit, or an arbitrary one, the two are taken to share one."""
    if not unit or not claim.unit or unit == claim.unit:
        return value
    given, wanted = parse_physics_unit(unit), parse_physics_unit(claim.unit)
    if given is None or wanted is None:  # such as `a.u.`
        return value
    if given.dimension != wanted.dimension:
        raise WeatherproofError(
            "unit_mismatch",
            f"`{claim.label}` is claimed in `{claim.unit}`, which `{unit}` does not convert to",
            hint="correct the claim's unit, or that of the value",
        )
    offset = _ICE_POINT * (is_celsius(unit) - is_celsius(claim.unit))
    return (value * given.scale + offset) / wanted.scale


def relative_error(claim: Claim, value: float, unit: str | None = None) -> float:
    """A fraction of the claimed value. From a claim of zero, the distance in the claim's unit.

    It has 12 digits, so that 1.05 is within 5% of 1 as it is on paper.
    """
    if not isinstance(claim.value, int | float):
        raise WeatherproofError("simspec_invalid", f"the claim `{claim.label}` is not a number")
    error = abs(in_claim_unit(claim, value, unit) - claim.value) / (abs(claim.value) or 1.0)
    return float(f"{error:.12g}")
