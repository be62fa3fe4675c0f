"""When amounts cannot be right: in a sum, as an exponent, or as a result that should be in SI."""

from dataclasses import replace
from functools import lru_cache

from weatherproof.actors.checks.formulas_terms import described
from weatherproof.actors.checks.units import lore
from weatherproof.actors.checks.units.amounts import PURE, Amount, Reading, is_si, merged
from weatherproof.schemas.units import DIMENSIONLESS, Dimension

_MASS, _MOMENTUM = Dimension.parse("kg"), Dimension.parse("kg m s-1")


class ClashError(Exception):
    """Two amounts cannot be in one unit. The arguments say how, and what to do."""


@lru_cache(maxsize=1024)
def agree(a: Amount | None, b: Amount | None) -> Amount | None:
    """The unit of a sum. Raises ``ClashError``."""
    if a is None or b is None:
        known = a or b
        return None if known is None or known.bare else replace(known, number=None)
    if a.bare or b.bare:
        return PURE if a.bare and b.bare else replace(b if a.bare else a, number=None)
    if not (a.sources and b.sources) and (a.hidden or b.hidden):
        return replace(max(a, b, key=lambda x: (not x.is_open, bool(x.sources))), number=None)
    if a.is_open or b.is_open:
        _require_one_family(a, b)
        return max(a, b, key=lambda x: not x.is_open)
    alike = [(x, y) for x in a.readings for y in b.readings if x.dimension == y.dimension]
    if readings := [x for x, y in alike if x.agrees(y)]:
        result = merged(a, b, readings)
        hidden = min(a.hidden, b.hidden)
        return result and replace(result, vague=a.vague and b.vague, hidden=hidden)
    if alike:
        gap = min(abs(x.decades - y.decades) for x, y in alike)
        raise ClashError(f"differ in scale by a factor of {10 ** min(gap, 300):.4g}", _advice(a, b))
    if a.vague or b.vague:
        _require_one_family(a, b)
        return None if a.vague and b.vague else (b if a.vague else a)
    left, right = (described(min(x.readings, key=_plainest).dimension) for x in (a, b))
    hint = "find the missing factor, which may be on an earlier line"
    raise ClashError(f"differ in dimension, one being {left} and the other {right}", hint)


def _plainest(reading: Reading) -> tuple[float, str]:
    return abs(reading.decades), str(reading.dimension)


def _families(amount: Amount) -> set[str | None]:
    """A power of ten can take cgs to SI, but not eV."""
    found = {reading.family for reading in amount.readings}
    return {None} if amount.measured or (amount.rescaled and "cgs" in found) else found


def _require_one_family(a: Amount, b: Amount) -> None:
    left, right = _families(a), _families(b)
    both = left | right
    if None not in both and not left & right and ("eV" in both or not (a.rescaled or b.rescaled)):
        systems = " and the other in ".join(min(map(str, side)) for side in (left, right))
        raise ClashError(f"are not in one system, one being in {systems} units", _advice(a, b))


def require_si(amount: Amount | None) -> None:
    if amount is None or amount.bare or amount.measured or any(map(is_si, amount.readings)):
        return
    if all(reading.dimension == DIMENSIONLESS for reading in amount.readings):
        return  # degrees and per cent are at home among SI units
    if (
        not (amount.hidden or amount.vague)
        or _families(amount) == {"eV"}
        or _families(amount) == {"cgs"}
    ):
        raise ClashError("is not in SI units", _advice(amount))


def require_pure(amount: Amount | None, is_angle: bool = False) -> None:
    """For an exponent, or the argument of `sin` or `exp`."""
    if amount is None or amount.bare:
        return
    require_unmixed(amount)
    alike = [reading for reading in amount.readings if reading.dimension == DIMENSIONLESS]
    if amount.is_open or any(map(is_si, alike)):
        return
    if not alike and not amount.vague:
        dimension = min(amount.readings, key=_plainest).dimension
        hint = "divide it by a scale of the same dimension"
        raise ClashError(f"must be dimensionless, but is in {dimension}", hint)
    if alike and (is_angle or len(amount.sources) > 1):  # in `exp(-angle / 5)`, 5 may be degrees
        factor = 10 ** min(300, *(abs(reading.decades) for reading in alike))
        hint = "convert to one system of units first, and angles to radians"
        raise ClashError(f"is off by a factor of {factor:.4g}", hint)


def require_unmixed(amount: Amount | None) -> None:
    """For a result that nothing converts afterwards."""
    if amount is None or amount.measured:
        return
    mixtures = {_mixture(reading, amount) for reading in amount.readings}
    if None not in mixtures:
        raise ClashError(f"mixes {min(map(str, mixtures))} with SI units", _advice(amount))


def _mixture(reading: Reading, amount: Amount) -> str | None:
    ev, si_mass, si_length, cgs_mass, cgs_length = (abs(n) > 1e-6 for n in reading.systems)
    is_known = not (amount.hidden or amount.vague)
    if ev and (si_mass or (is_known and si_length and reading.dimension in (_MASS, _MOMENTUM))):
        return "eV"
    if amount.rescaled or is_si(reading):
        return None
    is_mixed = (cgs_mass or cgs_length) and (si_mass or si_length)
    return "cgs" if (cgs_mass and si_mass) or (is_mixed and not amount.is_open) else None


def _advice(*amounts: Amount) -> str:
    if any(reading.systems.ev for amount in amounts for reading in amount.readings):
        return f"convert first: multiply eV by {lore.CHARGE} to get joules"
    return "convert to one system of units first, such as SI"
