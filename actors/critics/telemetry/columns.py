"""What columns are called, and which of them a name means."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from weatherproof.schemas.unit_names import EVERYDAY

STEPS = (
    "step", "steps", "nstep", "istep", "time_tsnumber", "step_number", "timestep", "iteration",
    "iter", "it", "cycle",
)  # fmt: skip
TIMES = ("time", "t", "time_secondsf", "sim_time", "model_time", "day", "days")

_TOTALS = re.compile(r"(?:total)?(energy|mass|probability|charge|[xyz]?momentum[xyz]?)(?:total)?")
_JOINS = re.compile(r"[\s_.-]+")
_BRACKETED = re.compile(r"(.*[^\s_])[\s_]*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_SUFFIXES = (EVERYDAY.keys() | {"eV", "keV", "MeV", "GeV", "fs", "ps", "deg", "days"}) - {"min"}


class Column(NamedTuple):
    name: str
    unit: str | None = None
    alias: str | None = None
    """Another name: the header as it is written, or a label beside each value."""


Columns = tuple[Column, ...]


@lru_cache(maxsize=4096)
def titled(title: str) -> Column:
    """``energy (J)`` and ``energy [J]`` name a unit."""
    if match := _BRACKETED.fullmatch(title[:200]):
        return Column(match[1], (match[2] or match[3] or "").strip() or None, title)
    return Column(title)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Letter case, spaces and joining marks make no difference."""
    return _JOINS.sub("", name).casefold()


_CLOCK_KEYS = frozenset(map(key, STEPS + TIMES))


@lru_cache(maxsize=4096)
def _unsuffixed(column: Column) -> Column:
    """``width_mm`` and ``width / mm`` may be ``width``, in millimetres."""
    stem, _, unit = column.name.replace("/", "_").rpartition("_")
    is_unit = stem and not column.unit and unit.strip() in _SUFFIXES
    return Column(stem, unit.strip()) if is_unit else column


def total_in(column: Column) -> str | None:
    """The total that is usually conserved, if the column is named for one."""
    match = _TOTALS.fullmatch(key(_unsuffixed(column).name))
    return match[1] if match else None


@lru_cache(maxsize=4096)
def find(columns: Columns, name: str) -> tuple[tuple[int, str | None], ...]:
    """The place and unit of each column that fits the name best. Several make it ambiguous."""
    wanted, bare = key(name), tuple(map(_unsuffixed, columns))
    for among, fits in (
        (columns, lambda column: column.name == name),
        (columns, lambda column: column.alias == name),
        (columns, lambda column: key(column.name) == wanted),
        (columns, lambda column: key(column.alias or "") == wanted),
        (bare, lambda column: key(column.name) == wanted),
        (bare, lambda column: key(column.name) in (f"total{wanted}", f"{wanted}total")),
    ):
        if found := tuple((n, column.unit) for n, column in enumerate(among) if fits(column)):
            return found
    return ()


@lru_cache(maxsize=256)
def find_clock(columns: Columns, names: tuple[str, ...]) -> tuple[int, str | None] | None:
    """The first of these names that a column has. Among lower-case names, `T` is no time."""
    capitals = all(column.name == column.name.upper() for column in columns)
    first: dict[str, tuple[int, str | None]] = {}
    for place, column in enumerate(map(_unsuffixed, columns)):
        if capitals or column.name != "T":
            first.setdefault(key(column.name), (place, column.unit))
    return next((first[key(name)] for name in names if key(name) in first), None)


class Wanted:
    """The columns that will be judged. They tell a header from other lines of words."""

    def __init__(self, names: Iterable[str], *, totals: bool = False) -> None:
        self.names, self._totals = tuple(names), totals
        self._keys = frozenset(map(key, self.names))
        self._bare = {form for one in self._keys for form in (one, f"total{one}", f"{one}total")}

    def __contains__(self, column: Column) -> bool:
        """Whether ``find`` would take it for any of the names, however many there are."""
        return (self._totals and total_in(column) is not None) or (
            key(column.name) in self._keys
            or key(column.alias or "") in self._keys
            or key(_unsuffixed(column).name) in self._bare
        )

    def knows(self, column: Column) -> bool:
        """Whether it is wanted, or tells the step or the time."""
        may_tell = key(_unsuffixed(column).name) in _CLOCK_KEYS
        return column in self or (may_tell and find_clock((column,), STEPS + TIMES) is not None)
