"""What is known of the unit of a number in code, and how arithmetic carries it along.

A bare `1e-3` may be a coefficient or may convert, and `e` is both a charge and joules per
electronvolt. So an amount has a set of readings, and is wrong only if every one of them is.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import NamedTuple

from weatherproof.actors.checks.formulas_terms import raised
from weatherproof.actors.checks.units import lore
from weatherproof.actors.checks.units.issues import known_unit
from weatherproof.schemas.units import DIMENSIONLESS, Dimension, Unit

MAX_READINGS = 32
_TOLERANCE = math.log10(1.01)
_EV = math.log10(lore.CHARGE)


class Systems(NamedTuple):
    """The net powers of mass and length that came from each system of units."""

    ev: float = 0
    si_mass: float = 0
    si_length: float = 0
    cgs_mass: float = 0
    cgs_length: float = 0


_NO_SYSTEM = Systems()


@dataclass(frozen=True)
class Reading:
    decades: float = 0
    """The logarithm of the unit's size in SI."""
    dimension: Dimension = DIMENSIONLESS
    systems: Systems = _NO_SYSTEM

    def __mul__(self, other: "Reading") -> "Reading":
        systems = Systems(*(a + b for a, b in zip(self.systems, other.systems, strict=True)))
        decades = round(self.decades + other.decades, 6)
        return Reading(decades, self.dimension * other.dimension, systems)

    def agrees(self, other: "Reading") -> bool:
        return abs(self.decades - other.decades) < _TOLERANCE and self.dimension == other.dimension

    @property
    def family(self) -> str | None:
        """The one system from which its mass came."""
        powers = {"eV": self.systems.ev, "SI": self.systems.si_mass, "cgs": self.systems.cgs_mass}
        names = [name for name, power in powers.items() if abs(power) > 1e-6]
        return names[0] if len(names) == 1 else None


@dataclass(frozen=True)
class Amount:
    """In what follows, None is an amount of which nothing is known."""

    readings: frozenset[Reading] = frozenset({Reading()})
    sources: tuple[str, ...] = ()
    """The declarations that it came from, for messages."""
    number: float | None = None
    bare: bool = False
    """Made of plain numbers only, and so in whatever unit its neighbour is."""
    vague: bool = False
    """Its true dimension may differ from that of any reading."""
    hidden: int = 0
    """Factors with no declared unit. One could only convert; two could hide any scale."""
    rescaled: bool = False
    """It holds a number that may take it between cgs and SI."""
    measured: bool = False
    """It holds a number that may take it between any two systems."""

    @property
    def is_open(self) -> bool:
        return self.hidden > 1


UNDECLARED = Amount(vague=True, hidden=2)
PURE = Amount(bare=True)
PI = Amount(
    frozenset(Reading(-math.log10(size)) for size in (1, math.pi, math.tau)),
    number=math.pi,
    bare=True,
)
_JOULES_PER_EV = Reading(round(-_EV, 6), systems=Systems(ev=-1, si_mass=1))


def _reading(unit: Unit) -> Reading:
    decades = math.log10(unit.scale)
    mass, length = map(float, unit.dimension.exponents[:2])
    ev = next((n for n in (1, -1, 2, -2) if abs(math.remainder(decades - n * _EV, 1)) < 1e-6), 0)
    systems = Systems()
    if ev:
        systems = Systems(ev=ev, si_mass=mass - ev)
    elif abs(decades) < 1e-6:
        systems = Systems(si_mass=mass, si_length=length)
    elif abs(decades + 3 * mass + 2 * length) < 1e-6:
        systems = Systems(cgs_mass=mass, cgs_length=length)
    return Reading(round(decades, 6), unit.dimension, systems)


@lru_cache(maxsize=1024)
def _readings(text: str) -> frozenset[Reading]:
    """Code leaves out the `c` of `MeV/c`, and the electron's charge from a voltage."""
    units = [known_unit(text), known_unit(text, gaussian=True)]
    if "eV/c" in text and "eV/cm" not in text:
        units.append(known_unit(text.split("/c", maxsplit=1)[0]))
    if (unit := units[0]) and unit.dimension.exponents[5] == -1:
        units.append(Unit(unit.scale * lore.CHARGE, unit.dimension * Dimension.parse("A s")))
    return frozenset(_reading(unit) for unit in units if unit)


def _converting(number: float) -> Reading:
    if lore.near(number, lore.CHARGE):
        return _JOULES_PER_EV
    return Reading(round(-math.log10(abs(number)), 6))


def _is_plain(number: float) -> bool:
    return abs(number) < 10 and (number * 4).is_integer()


def of_unit(name: str, text: str, value: float | None = None) -> Amount | None:
    """Something declared in a unit, and perhaps of a known value."""
    if not (readings := _readings(text)):
        return None
    is_pure = readings == {Reading()}
    is_factor = value and math.isfinite(value) and not _is_plain(value)
    if value and is_factor and (is_pure or lore.is_size_of_unit(name, value)):
        readings |= {_converting(value)}
    sources = () if is_pure else (f"`{name}` is in {text}",)
    rescaled = bool(is_factor and is_pure and value and math.log10(abs(value)) % 1 == 0)
    return Amount(readings, sources, value if is_pure else None, rescaled=rescaled)


@lru_cache(maxsize=1024)
def of_number(number: float) -> Amount | None:
    if not math.isfinite(number):
        return PURE
    if _is_plain(number):
        return Amount(number=number, bare=True)
    if lore.near(number * lore.CHARGE, 1):
        inverse = power(of_number(lore.CHARGE), -1)
        return inverse and replace(inverse, number=number)
    if texts := lore.units_of_number(number):
        readings = frozenset[Reading]().union(*map(_readings, texts))
        if lore.is_size_of_unit("", number):
            readings |= {_converting(number)}
        return Amount(readings, (f"{number:g} is in {texts[0]}",), number, vague=True)
    measured = float(f"{number:.2g}") != number or abs(math.log10(abs(number))) > 10
    return Amount(
        frozenset({Reading(), _converting(number)}),
        number=number,
        bare=True,
        vague=True,
        rescaled=True,
        measured=measured and number not in (180, 360),
    )


def named(amount: Amount | None) -> Amount | None:
    """A bare number that is given a name most likely has a unit, which we were not told."""
    if amount and amount.bare:
        return replace(amount, bare=False, vague=True, hidden=1)
    return amount


def merged(a: Amount, b: Amount, readings: Iterable[Reading]) -> Amount | None:
    if len(readings := frozenset(readings)) > MAX_READINGS:
        return None
    return Amount(
        readings,
        tuple(dict.fromkeys(a.sources + b.sources))[:6],
        bare=a.bare and b.bare,
        vague=a.vague or b.vague,
        hidden=max(a.hidden, b.hidden),
        rescaled=a.rescaled or b.rescaled,
        measured=a.measured or b.measured,
    )


@lru_cache(maxsize=1024)
def product(a: Amount | None, b: Amount | None) -> Amount | None:
    if a is None or b is None or len(a.readings) * len(b.readings) > 4 * MAX_READINGS:
        return None
    result = merged(a, b, (x * y for x in a.readings for y in b.readings))
    if result is None:
        return None
    for factor, other in ((a, b), (b, a)):
        if factor.bare and not other.bare and not any(map(is_si, other.readings)):
            # A number that gives exactly SI is no quantity; from afar, it is no coincidence.
            exact = frozenset(filter(is_si, result.readings))
            is_far = all(abs(reading.decades) > 5.9 for reading in other.readings)
            if exact:
                readings = exact if is_far else result.readings
                result = replace(result, readings=readings, vague=other.vague)
    return replace(result, hidden=min(a.hidden + b.hidden, 2))


def is_si(reading: Reading) -> bool:
    return abs(reading.decades) < _TOLERANCE


@lru_cache(maxsize=1024)
def power(base: Amount | None, exponent: float | None) -> Amount | None:
    if base is None or exponent is None:
        return PURE if base and base.bare else None
    readings = set()
    for reading in base.readings:
        if (dimension := raised(reading.dimension, exponent)) is None:
            return None
        systems = Systems(*(each * exponent for each in reading.systems))
        readings.add(Reading(round(reading.decades * exponent, 6), dimension, systems))
    if any(abs(reading.decades) > 300 for reading in readings):
        return None
    return replace(base, readings=frozenset(readings), number=None)


def either(a: Amount | None, b: Amount | None) -> Amount | None:
    """One or the other: of two branches, or the members of a list."""
    if a is None or b is None or a == b:
        return a if a == b else None
    if a.bare != b.bare:
        plain, other = (a, b) if a.bare else (b, a)
        return replace(other, number=None, vague=other.vague or plain.number != 0)
    return merged(a, b, a.readings | b.readings)


def any_of(members: Sequence[Amount | None]) -> Amount | None:
    """Of a list, in which each plain number may be in any unit."""
    result = reduce(either, members) if members else of_number(0.0)
    if result and result.bare and result.number != 0:
        return None if result.measured else UNDECLARED
    return result and replace(result, vague=result.vague or len(set(members)) > 1)


def part(whole: Amount | None) -> Amount | None:
    """One member, picked by its place: a state `y` holds velocities beside its positions."""
    return whole and replace(whole, vague=True)
