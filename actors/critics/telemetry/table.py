"""Rows under a header: CSV, TSV, semicolons, aligned columns, and MOM6's ``ocean.stats``."""

import math
import re
from collections.abc import Iterable

from weatherproof.actors.critics.telemetry.ahead import Parsed
from weatherproof.actors.critics.telemetry.cells import (
    BLANKS,
    COMMENT,
    RULING,
    label_of,
    mark_of,
    split,
    value_of,
)
from weatherproof.actors.critics.telemetry.columns import Wanted
from weatherproof.actors.critics.telemetry.header import Header, Line, names_a_known_column
from weatherproof.actors.critics.telemetry.lines import to_text
from weatherproof.actors.critics.telemetry.numbers import Layout, to_numbers
from weatherproof.actors.critics.telemetry.rows import Output
from weatherproof.actors.critics.telemetry.strangers import STRANGE, Strangers, fields_like

_BANNER = re.compile(r"\s*\*.*\*\s*")
_PARTS = re.compile(r"[-+]?(\d*)[.,]?(\d*)(.*)")


class Table:
    def __init__(
        self, header: Header, preamble: Iterable[Line], wanted: Wanted, out: Output, *, mixed: bool
    ) -> None:
        self.header = header
        self._preamble = {line.text.strip() for line in preamble}
        """The header, and the titles and units around it, which a restart writes again."""
        self._wanted, self._out, self._mixed = wanted, out, mixed
        self._mark = ""
        self._previous = ""
        self._strangers = Strangers(header, wanted)

    @property
    def layout(self) -> Layout:
        return Layout(self.header.delimiter, self._mark, self.header.width)

    def block(self, block: bytes, number: int, parsed: Parsed | None) -> int:
        """Read a block of nothing but numbers at once. Gives how many lines: all, or none."""
        header, layout = self.header, self.layout
        values = (
            parsed.values if parsed and parsed.is_of(block, layout) else to_numbers(block, layout)
        )
        if values is None:
            return 0
        whole = len(header.places) == header.width
        self._out.block(header.columns, values if whole else values[list(header.places)], number)
        self._previous = to_text(block[block.rfind(b"\n", 0, -1) + 1 : -1])
        return int(values.shape[1])

    def read(self, line: Line) -> bool:
        """Whether it was a row."""
        if COMMENT.match(line.text) or RULING.fullmatch(line.text):
            return False
        cells = self._cells(line.text)
        if "*" in line.text and self.header.delimiter is None:
            fields = fields_like(line.text, self._previous)
            if self._mixed and not fields and _BANNER.fullmatch(line.text):
                return False
            cells = fields or cells
        cause = self._row(line, cells)
        if cause and cause is not STRANGE:
            is_own = line.text.strip() in self._preamble
            self._strangers.note_text("" if is_own else line.text)
        if cause is STRANGE or (cause and self._meant_as_row(line.text, cells)):
            self._out.malformed(line.number, cause, line.text)
        return cause is None

    def read_unended(self, line: Line) -> bool:
        """Whether all of a last line with no line end could be judged."""
        cells = self._cells(line.text)
        if len(cells) != self.header.width or COMMENT.match(line.text):
            return bool(COMMENT.match(line.text)) or (
                len(cells) > self.header.width and self.read(line)
            )
        last, before = cells[-1], self._cells(self._previous)[-1:] or [""]
        if self.header.places[-1:] != (len(cells) - 1,) or _is_whole(last, before[0]):
            return self.read(line)
        self._row(line, cells, leaving=len(cells) - 1)
        column = self.header.columns[-1]
        if value_of(last) is not None and column in self._wanted and not _begins(last, before[0]):
            cause = f"the line has no end, so `{last}` may be half of a value of {column.name}"
            self._out.malformed(line.number, cause, line.text)
        return False

    def _cells(self, text: str) -> list[str]:
        cells = split(text, self.header.delimiter)
        return cells if any(cells[self.header.width :]) else cells[: self.header.width]

    def _row(self, line: Line, cells: list[str], leaving: int | None = None) -> str | None:
        """Pass the row on, or say why it is none."""
        header, mark = self.header, self._mark
        if len(cells) != header.width:
            return f"expected {header.width} values, but found {len(cells)}"
        columns, values, blank = [], [], None
        for place, column in zip(header.places, header.columns, strict=True):
            if place == leaving:
                continue
            cell = cells[place]
            value = value_of(cell)
            if value is None and column.alias and label_of(cell):
                value = value_of(cell.split()[1])
            if value is not None:
                columns.append(column)
                values.append(value)
                mark = mark or mark_of(cell)
                if mark_of(cell) not in ("", mark):
                    return (
                        f"`{cell}` is ambiguous, as other numbers have `{mark}` for a decimal mark"
                    )
            elif cell.lower() not in BLANKS:
                return f"`{cell[:40]}` is not a number, in column {column.name}"
            elif column in self._wanted:
                blank = column.name
        if self._mixed and not any(map(str.isdigit, line.text)) and "*" in line.text:
            return "it holds only asterisks"
        if self._strangers.include(line.text, self._previous):
            return STRANGE
        self._mark, self._previous = mark, line.text
        self._out.row(tuple(columns), values, [line.number] * len(values))
        if blank:
            self._out.malformed(line.number, f"there is no value of {blank}", line.text)
        return None

    def _meant_as_row(self, text: str, cells: list[str]) -> bool:
        delimiter = self.header.delimiter
        if text.strip() in self._preamble or names_a_known_column(text, delimiter, self._wanted):
            return False
        if not self._mixed:
            return True
        width, values = self.header.width, [value_of(cell) for cell in cells]
        if None not in values and "*" in text:
            return True
        numeric = [bool(label_of(c)) or (value_of(c) is not None and "*" not in c) for c in cells]
        if sum(numeric[-width:]) == width and any(v and math.isnan(v) for v in values):
            return True  # after text that had no line end
        starts_as_row = numeric[0] and not label_of(cells[0]) if cells else False
        mostly = 2 * sum(numeric) >= max(len(cells), width)
        return starts_as_row and (mostly or sum(numeric[:width]) == width)


def _begins(cell: str, before: str) -> bool:
    """Whether it is the start of a number like the one in the row before."""
    if len(cell) >= len(before):
        return False
    value, earlier = value_of(cell), value_of(before[: len(cell)])
    if value is None or earlier is None:
        return True
    last_digit: float = 10.0 ** -len(_PARTS.findall(cell)[0][1])
    return math.isclose(value, earlier, rel_tol=0.01, abs_tol=1.5 * last_digit)


def _is_whole(cell: str, before: str) -> bool:
    """Whether a number cannot have been cut short, to judge by the one in the row before."""
    value, earlier = (value_of(text.rpartition(" ")[2]) for text in (cell, before))
    if value is None or earlier is None:
        return False
    if cell == before or not math.isfinite(value):
        return True
    now, then = (_PARTS.findall(text.rpartition(" ")[2])[0] for text in (cell, before))
    if len(now[1]) < len(then[1]) or len(now[2]) < len(then[2]):
        return False
    significant = len((now[0] + now[1]).lstrip("0"))
    return bool(then[2]) or (significant >= 4 and abs(value - earlier) < abs(earlier) / 2)
