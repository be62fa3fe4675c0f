"""What the reader gives: rows in batches, and the lines that it could not read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weatherproof.actors.critics.telemetry.columns import Columns

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

OVERFLOW = float("nan")
"""Fortran's asterisks. It is told from any other NaN by identity."""


@dataclass(frozen=True)
class Rows:
    """Consecutive rows that have the same columns."""

    columns: Columns
    values: Floats
    """By column, then by row."""
    lines: Integers
    """The line of each value, in the same shape; 0 in a file that has no lines."""
    first: int
    """The number of the first, counting from 1."""
    overflows: frozenset[tuple[int, int]] = frozenset()
    """Where in ``values`` asterisks stood."""

    def __len__(self) -> int:
        return int(self.values.shape[1])


class Malformed(NamedTuple):
    line: int | None
    cause: str
    text: str = ""
    hint: str | None = None


class Output:
    """Collects what is read, in order, until it is taken."""

    def __init__(self) -> None:
        self.count = 0
        self._ready: list[Rows | Malformed] = []
        self._columns: Columns = ()
        self._values: list[Sequence[float]] = []
        self._lines: list[Sequence[int]] = []

    def row(self, columns: Columns, values: Sequence[float], lines: Sequence[int]) -> None:
        if columns != self._columns:
            self._close()
            self._columns = columns
        if columns:
            self._values.append(values)
            self._lines.append(lines)

    def block(self, columns: Columns, values: Floats, line: int | None) -> None:
        """Rows on consecutive lines, from this one."""
        self._close()
        count = values.shape[1]
        lines = np.arange(line, line + count) if line else np.zeros(count, np.int64)
        self._add(columns, values, np.broadcast_to(lines, values.shape))

    def malformed(
        self, line: int | None, cause: str, text: str = "", hint: str | None = None
    ) -> None:
        self._close()
        self._ready.append(Malformed(line, cause, text[:200], hint))

    def take(self) -> list[Rows | Malformed]:
        self._close()
        ready, self._ready = self._ready, []
        return ready

    def _close(self) -> None:
        if not self._values:
            return
        values = np.array(self._values, np.float64).T
        nans = np.argwhere(np.isnan(values)).tolist()
        overflows = frozenset((c, r) for c, r in nans if self._values[r][c] is OVERFLOW)
        self._add(self._columns, values, np.array(self._lines).T, overflows)
        self._values, self._lines = [], []

    def _add(
        self,
        columns: Columns,
        values: Floats,
        lines: Integers,
        overflows: frozenset[tuple[int, int]] = frozenset(),
    ) -> None:
        # Adding zero takes the sign off a zero, which not every parser keeps.
        values = np.add(values, 0.0, order="C")
        self._ready.append(Rows(columns, values, lines, self.count + 1, overflows))
        self.count += values.shape[1]
