"""Logs that name each value: how values make rows, JSON lines, and MITgcm's monitor."""

import json
import math
import re
from collections.abc import Iterator

from weatherproof.actors.critics.telemetry.cells import COMMENT, RULING
from weatherproof.actors.critics.telemetry.columns import Column, Wanted, titled
from weatherproof.actors.critics.telemetry.header import Line
from weatherproof.actors.critics.telemetry.numbers import to_number
from weatherproof.actors.critics.telemetry.rows import OVERFLOW, Output

LONGEST_SEARCHED = 4096
_MONITOR = re.compile(r"%MON +(\w+) *= *(.*)")
_BARE = re.compile(r"(?i)(?<=[:\[,])\s*([-+]?(?:nan|inf(?:inity)?|\*+))\s*(?=[,}\]])")


class Records:
    """Gathers named values into rows. A row ends when a name comes again, or has all it had."""

    def __init__(self, wanted: Wanted, out: Output, *, mixed: bool) -> None:
        self._wanted, self._out, self._mixed = wanted, out, mixed
        self._open: dict[Column, tuple[float, int]] = {}
        self._complete: set[Column] = set()
        self._series: set[Column] = set()
        """The names that have had a finite value."""

    def read(self, line: Line) -> bool:
        """Whether it held values."""
        raise NotImplementedError

    def read_unended(self, line: Line) -> bool:
        """Whether a last line with no line end could be judged."""
        return False

    def close(self) -> None:
        if self._open:
            values, lines = zip(*self._open.values(), strict=True)
            self._out.row(tuple(self._open), values, lines)
            if not self._complete or any(map(self._insists, self._open)):  # not a stray step
                self._complete = set(self._open)
            self._open = {}

    def _gather(self, line: Line, cells: dict[Column, str]) -> None:
        if not self._open.keys().isdisjoint(cells):
            self.close()
        for column, cell in cells.items():
            if (value := to_number(cell)) is None:
                if self._insists(column):
                    cause = f"`{cell[:40]}` is not a number, for {column.name}"
                    self._out.malformed(line.number, cause, line.text)
            elif math.isfinite(value) or not self._is_remark(column, value, cells):
                self._open[column] = value, line.number
                if len(self._series) < LONGEST_SEARCHED:
                    self._series.add(column)

    def _is_remark(self, column: Column, value: float, cells: dict[Column, str]) -> bool:
        """`limit = inf` or `WARNING: ***`, under a new name and away from all that is judged."""
        is_nan = math.isnan(value) and value is not OVERFLOW
        is_judged = any(map(self._insists, cells)) or self._wanted.knows(column)
        return self._mixed and not (is_nan or is_judged or column in self._series)

    def _close_if_complete(self) -> None:
        if self._open.keys() == self._complete or len(self._open) > LONGEST_SEARCHED:
            self.close()

    def _insists(self, column: Column) -> bool:
        return column in self._wanted


class JsonLines(Records):
    def read(self, line: Line) -> bool:
        cells = json_cells(line.text)
        if cells is not None:
            self._gather(line, cells)
            self.close()
        elif line.text.lstrip().startswith("{") or not (
            self._mixed or COMMENT.match(line.text) or RULING.fullmatch(line.text.strip("]"))
        ):
            self._out.malformed(line.number, "this is not a JSON object", line.text)
        return cells is not None

    def read_unended(self, line: Line) -> bool:
        return json_cells(line.text) is not None and self.read(line)


def json_cells(text: str) -> dict[Column, str] | None:
    text = text.strip().removesuffix(",")
    if text.endswith(",}"):  # as a loop over `printf` leaves it
        text = text[:-2] + "}"
    if not text.startswith("{"):
        return None
    try:
        # C and Fortran print `nan` and `inf`, which no JSON parser takes.
        record = json.loads(_BARE.sub(r'"\1"', text), parse_float=str, parse_int=str)
        return dict(_flattened(record, ""))
    except (ValueError, RecursionError):
        return None


def _flattened(record: dict[str, object], prefix: str) -> Iterator[tuple[Column, str]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield from _flattened(
                dict(zip(map(str, range(16)), value, strict=False)), f"{prefix}{name}."
            )
        else:
            column = titled(prefix + name)
            text = value if isinstance(value, str) else json.dumps(value)
            yield column._replace(alias=name) if prefix else column, text


class Monitor(Records):
    """A row is one block of ``%MON`` lines. Those on the grid, before the first step, are not."""

    def read(self, line: Line) -> bool:
        match = _MONITOR.search(line.text)
        if match:
            if match[1].endswith("tsnumber"):
                self.close()
            self._gather(line, {Column(match[1]): match[2]})
        elif "%MON" in line.text:
            self._out.malformed(line.number, "expected `%MON name = value`", line.text)
        elif "// ==" in line.text:
            self.close()
        return match is not None

    def _insists(self, column: Column) -> bool:
        return True


def starts_monitor(text: str) -> bool:
    match = _MONITOR.search(text)
    return match is not None and match[1].endswith(("tsnumber", "secondsf"))
