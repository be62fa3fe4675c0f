"""Tell the form of a stream from its own lines, and read it."""

import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from weatherproof.actors.critics.telemetry.ahead import Parsed, can_fork, parse_ahead
from weatherproof.actors.critics.telemetry.cells import COMMENT, value_of
from weatherproof.actors.critics.telemetry.columns import Column, Columns, Wanted, key
from weatherproof.actors.critics.telemetry.header import Header, Line, could_be_header, find_header
from weatherproof.actors.critics.telemetry.lines import LONGEST_LINE, Lines, split_rank, to_text
from weatherproof.actors.critics.telemetry.pairs import Pairs, labels_in, pair_cells
from weatherproof.actors.critics.telemetry.pattern import Patterned
from weatherproof.actors.critics.telemetry.records import (
    JsonLines,
    Monitor,
    Records,
    json_cells,
    starts_monitor,
)
from weatherproof.actors.critics.telemetry.rows import Malformed, Output, Rows
from weatherproof.actors.critics.telemetry.table import Table
from weatherproof.schemas.errors import Location, WeatherproofError

_REMEMBERED = 200
"""Lines that are kept while the form is not known."""
_NEAR = 20
"""A header lies within this many lines of its first row."""
_WORTH_A_BLOCK = 512
LARGE_FILE = 1 << 25
_ENDLESS = 1 << 28
"""A line that is merely too long is passed over. One this long ends the reading of a file."""
_READ_SIZE = 1 << 22
"""Once it has freed this much at a time, malloc keeps its pages from one block to the next."""


class Reader:
    """What it gives depends on the bytes alone, and never on how they are cut."""

    def __init__(
        self, wanted: Wanted, pattern: re.Pattern[str] | None = None, *, mixed: bool = False
    ) -> None:
        self.out = Output()
        self.form: Table | Records | None = pattern and Patterned(pattern, wanted, self.out)
        self.rank: int | None = None
        """Where lines are labelled by MPI rank, the one that is read: the first to give a row."""
        self.unended: int | None = None
        """The last line, if it has no line end and could not all be judged."""
        self._wanted, self._mixed = wanted, mixed
        self._lines = Lines()
        self._number = 0
        self._others: deque[tuple[int | None, Line]] = deque(maxlen=_REMEMBERED)
        """The lines since the last row, each with its rank."""
        self._unread: deque[Line] = deque(maxlen=_REMEMBERED)
        """The latest lines that gave no value."""
        self._settled = pattern is not None
        """A form that has shown no wanted column gives way to one that does."""
        self._pairs: dict[tuple[int | None, Columns], tuple[int, bool]] = {}
        """Each set of names: its first line, and whether it has come again."""

    def unread_labels(self) -> set[str]:
        """The names of values that were passed over, as none of them is wanted."""
        if self.form is not None and not isinstance(self.form, Pairs):
            return set()
        return {label for line in self._unread for label in labels_in(line.text) if label}

    def feed(self, data: bytes) -> Iterator[Rows | Malformed]:
        return self._blocks(self._lines.feed(data), iter(()))

    def feed_file(self, file: BinaryIO) -> Iterator[Rows | Malformed]:
        """All the rest of a finished file, or of a pipe."""
        yield from self.feed(file.read(_READ_SIZE))
        blocks = itertools.chain.from_iterable(map(self._lines.feed, self._pieces(file)))
        is_large = os.fstat(file.fileno()).st_size > LARGE_FILE
        if not (is_large and isinstance(self.form, Table) and can_fork()):
            yield from self._blocks(blocks, iter(()))
            return
        # The child shares the file's position, so it must read by offset.
        offsets = itertools.count(file.tell(), _READ_SIZE)
        its_pieces = iter(lambda: os.pread(file.fileno(), _READ_SIZE, next(offsets)), b"")
        its_blocks = itertools.chain.from_iterable(map(self._lines.feed, its_pieces))
        with parse_ahead(its_blocks, self.form.layout) as answers:
            yield from self._blocks(blocks, answers)

    def _pieces(self, file: BinaryIO) -> Iterator[bytes]:
        while piece := file.read(_READ_SIZE):
            yield piece
            if self._lines.unended > _ENDLESS:
                raise WeatherproofError(
                    "file_too_large",
                    f"this line has no end within the limit of {_ENDLESS >> 20} MiB",
                    Location(path=str(file.name), line=self._number + 1),
                    "check that this is the file of telemetry, and not one of fields",
                )

    def _blocks(
        self, blocks: Iterable[bytes | None], answers: Iterator[Parsed | None]
    ) -> Iterator[Rows | Malformed]:
        for block in blocks:
            parsed = next(answers, None)
            if block is not None:
                self._block(block, parsed)
            else:
                self._number += 1
                self.out.malformed(self._number, f"the line is over {LONGEST_LINE:,} bytes long")
            yield from self.out.take()

    def finish(self) -> list[Rows | Malformed]:
        for (rank, names), (first, _) in self._pairs.items():
            if self.form is None and self._any_wanted(names):
                self._begin(Pairs(self._wanted, self.out, mixed=self._mixed), rank, first, names)
        line = Line(self._number + 1, to_text(self._lines.rest()))
        if line.text.strip():
            self._read(line, ended=False)
        if isinstance(self.form, Records):
            self.form.close()
        return self.out.take()

    def _block(self, block: bytes, parsed: Parsed | None) -> None:
        """Line by line, but a table's rows at once, from a row on, if all the rest are plain."""
        start, due = 0, 0
        while start < len(block):
            plain = isinstance(self.form, Table) and self.rank is None and not self._others
            if plain and due <= start < len(block) - _WORTH_A_BLOCK:
                assert isinstance(self.form, Table)
                if count := self.form.block(block[start:], self._number + 1, parsed):
                    self._number += count
                    return
                due = start + max(start, len(block) // 8)
            end = block.index(b"\n", start)
            self._number += 1
            self._read(Line(self._number, to_text(block[start:end])))
            start = end + 1

    def _read(self, line: Line, *, ended: bool = True) -> None:
        rank = None
        if not self._settled or self.rank is not None:
            rank, text = split_rank(line.text)
            line = Line(line.number, text)
        if not self._settled:
            self._recognise(rank, line)
        elif rank != self.rank:
            return
        elif isinstance(self.form, Table) and self._others:
            self._follow_new_header(self.form.header, line)
        if self.form is None or rank != self.rank:
            self._pass_over(rank, line)
        elif not ended:
            self.unended = None if self.form.read_unended(line) else line.number
        elif self.form.read(line):
            self._others.clear()
        else:
            self._pass_over(rank, line)

    def _pass_over(self, rank: int | None, line: Line) -> None:
        self._others.append((rank, line))
        self._unread.append(line)

    def _recognise(self, rank: int | None, line: Line) -> None:
        wanted, out, mixed = self._wanted, self.out, self._mixed
        if starts_monitor(line.text):
            self._begin(Monitor(wanted, out, mixed=mixed), rank, line.number, ())
            self._settled = True
        elif (cells := json_cells(line.text)) is not None:
            if self._any_wanted(cells) or (
                not self.form and (not mixed or any(map(wanted.knows, cells)))
            ):
                broken = (x.number for _, x in self._others if x.text.lstrip().startswith("{"))
                first = line.number if mixed or self.form else next(broken, line.number)
                self._begin(JsonLines(wanted, out, mixed=mixed), rank, first, cells)
        elif header := self._header_for(rank, line):
            if not self.form or self._any_wanted(header.columns):
                self._begin_table(header, rank)
        elif "%MON" not in line.text and (names := tuple(pair_cells(line.text, wanted))):
            self._note_pairs(rank, names, line.number)

    def _note_pairs(self, rank: int | None, names: Columns, number: int) -> None:
        """Settings are written once. Only what comes again is telemetry."""
        first, _ = self._pairs.get((rank, names), (number, False))
        self._pairs[rank, names] = first, first < number
        if len(self._pairs) > _REMEMBERED:
            del self._pairs[next(iter(self._pairs))]
        if first == number:
            return
        if isinstance(self.form, Pairs):
            self._settled = self._any_wanted(names)
        elif self._any_wanted(names) or (not self.form and len(names) > 1):
            first = min((line for line, again in self._pairs.values() if again), default=first)
            self._begin(Pairs(self._wanted, self.out, mixed=self._mixed), rank, first, names)

    def _any_wanted(self, columns: Iterable[Column]) -> bool:
        return any(column in self._wanted for column in columns)

    def _header_for(self, rank: int | None, line: Line) -> Header | None:
        if COMMENT.match(line.text):
            return None
        own = (other for its_rank, other in reversed(self._others) if its_rank == rank)
        before = list(itertools.islice(own, _NEAR))[::-1]
        if self._mixed and not any(could_be_header(other.text, self._wanted) for other in before):
            return None
        header = find_header(before, line.text, self._wanted)
        if header is None or _could_be_units(header, line):
            return None
        known = sum(map(self._wanted.knows, header.columns))
        unsure = self._mixed or COMMENT.match(header.line.text) or header.delimiter is None
        return header if known or not unsure else None

    def _follow_new_header(self, old: Header, line: Line) -> None:
        """A restart may add or reorder columns."""
        new = self._header_for(self.rank, line)
        if new is None:
            return
        before, now = ([key(column.name) for column in h.columns] for h in (old, new))
        judged, to_judge = (
            {key(c.name) for c in h.columns if c in self._wanted} for h in (old, new)
        )
        alike = judged <= to_judge and 2 * len(set(before) & set(now)) > len(before)
        if before != now and alike:
            self._begin_table(new, self.rank, again=True)

    def _begin_table(self, header: Header, rank: int | None, *, again: bool = False) -> None:
        last = (header.units or header.line).number
        preamble = [line for _, line in self._others if line.number <= last]
        table = Table(header, preamble, self._wanted, self.out, mixed=self._mixed)
        self._begin(table, rank, self._number + 1 if again else last + 1, header.columns)

    def _begin(
        self, form: Table | Records, rank: int | None, first: int, columns: Iterable[Column]
    ) -> None:
        if isinstance(self.form, Records):
            self.form.close()
        self.form, self.rank, self._settled = form, rank, self._any_wanted(columns)
        for its_rank, line in self._others:
            if its_rank == rank and line.number >= first:
                form.read(line)
        self._others.clear()


def _could_be_units(header: Header, line: Line) -> bool:
    """A row of units may hold a `1`."""
    cells = {cell.strip('" ') for cell in line.text.split(header.delimiter)}
    words = {cell for cell in cells if cell[:1].isalpha() or cell[:1] in "[(%"} - {""}
    numberless = all(value_of(word) is None for word in words)
    is_first = header.units is None and line.number == header.line.number + 1
    return is_first and bool(words) and cells - words <= {"1", "-", ""} and numberless
