"""Find a table's header, and its units, among the lines before its first row."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from weatherproof.actors.critics.telemetry.cells import (
    BLANKS,
    COMMENT,
    DELIMITERS,
    RULING,
    label_of,
    split,
    value_of,
)
from weatherproof.actors.critics.telemetry.columns import Column, Columns, Wanted, titled

_UNIT = re.compile(r"\[([^\[\]]*)\]|\(([^()]*)\)")
_TITLE = re.compile(
    r'"([^"]*)"|((?:\[[^\[\]]*\]|\([^()]*\)|\S)(?:\s*\[[^\[\]]*\]|\s*\([^()]*\)|\S)*)'
)
_NO_UNIT = BLANKS | {"nondim", "#"}


class Line(NamedTuple):
    number: int
    text: str


class Header(NamedTuple):
    line: Line
    delimiter: str | None
    columns: Columns
    places: tuple[int, ...]
    """Which cell each column is. Cells of text, and those with no name, are left out."""
    width: int
    units: Line | None


def find_header(before: Sequence[Line], row: str, wanted: Wanted) -> Header | None:
    """Of the lines that name as many columns as the row has, the one that names most known ones."""
    best: tuple[tuple[int, bool, int], Header] | None = None
    for delimiter in DELIMITERS if before else ():
        if delimiter and delimiter not in row:
            continue
        cells = split(row, delimiter)
        fitting = [
            (index, line, titles)
            for index, line in enumerate(before)
            for titles in [t for t in _titles(line.text, delimiter) if _fit(t, cells)][:1]
        ]
        if not fitting or not any(value_of(c) is not None and "*" not in c for c in cells):
            continue
        numeric = [value_of(cell) is not None or label_of(cell) is not None for cell in cells]
        for index, line, titles in fitting:
            columns = [titled(title) for title in titles]
            known = [place for place, column in enumerate(columns) if wanted.knows(column)]
            if known and not any(numeric[place] for place in known if place < len(cells)):
                continue
            if not known and 2 * sum(numeric) <= sum(map(bool, cells)):
                continue
            score = len(known) + sum(columns[place] in wanted for place in known)
            rank = score, not COMMENT.match(line.text), line.number
            # With nothing known to go by, a line just under a header is its units.
            if best is None or (rank > best[0] and (score > best[0][0] or line != best[1].units)):
                header = _header(line, delimiter, columns, cells, wanted)
                best = rank, _with_units(header, before[index + 1 :])
    return best and best[1]


@lru_cache(maxsize=128)
def could_be_header(text: str, wanted: Wanted) -> bool:
    delimiters = (delimiter for delimiter in DELIMITERS if (delimiter or "") in text)
    return any(names_a_known_column(text, delimiter, wanted) for delimiter in delimiters)


def names_a_known_column(text: str, delimiter: str | None, wanted: Wanted) -> bool:
    return any(wanted.knows(titled(t)) for titles in _titles(text, delimiter) for t in titles)


@lru_cache(maxsize=128)
def _titles(text: str, delimiter: str | None) -> list[list[str]]:
    """The ways to cut a line into names. In aligned columns, a name may have a space in it."""
    text = _uncommented(text)
    if delimiter:
        ways = [[title.strip("'") for title in split(text, delimiter)]]
    else:
        ways = [[a or b for a, b in _TITLE.findall(text)], re.split(r"\s{2,}|\t", text.strip())]
    return [titles for titles in ways if any(titles) and all(map(_is_name, filter(None, titles)))]


def _is_name(title: str) -> bool:
    return value_of(title) is None and not RULING.fullmatch(title)


def _uncommented(text: str) -> str:
    comment = COMMENT.match(text)
    return " " * comment.end() + text[comment.end() :] if comment else text


def _fit(titles: list[str], cells: list[str]) -> bool:
    shorter = min(len(titles), len(cells))
    return not any(titles[shorter:]) and not any(cells[shorter:])


def _header(
    line: Line, delimiter: str | None, named: list[Column], cells: list[str], wanted: Wanted
) -> Header:
    kept = {}
    for place, (column, cell) in enumerate(zip(named, cells, strict=False)):
        label = label_of(cell)
        holds_numbers = label or value_of(cell) is not None or cell.lower() in BLANKS
        if column.name and (holds_numbers or column in wanted):
            kept[place] = column._replace(alias=label or column.alias)
    width = min(len(named), len(cells))
    return Header(line, delimiter, tuple(kept.values()), tuple(kept), width, None)


def _with_units(header: Header, after: Sequence[Line]) -> Header:
    line = next((line for line in after if not RULING.fullmatch(line.text)), None)
    units = _units(header, _uncommented(line.text)) if line else {}
    if not units:
        return header
    columns = tuple(
        column if units.get(place, "").lower() in _NO_UNIT else column._replace(unit=units[place])
        for place, column in zip(header.places, header.columns, strict=True)
    )
    return header._replace(columns=columns, units=line)


def _units(header: Header, text: str) -> dict[int, str]:
    """By place: one in each cell, or in brackets under the names that have one."""
    bracketed = list(_UNIT.finditer(text))
    only_brackets = bool(bracketed) and not _UNIT.sub("", text).strip()
    cells = split(text, header.delimiter)
    if only_brackets and (len(bracketed) == header.width or header.delimiter is None):
        cells = [match[0] for match in bracketed]
    if len(cells) == header.width:
        if any(cell != "1" and value_of(cell) is not None for cell in cells):
            return {}
        return {n: c[1:-1].strip() if _UNIT.fullmatch(c) else c for n, c in enumerate(cells)}
    if not only_brackets:
        return {}
    name = rf"[^\s{header.delimiter}][^{header.delimiter}]*" if header.delimiter else _TITLE
    middles = [sum(m.span()) for m in re.finditer(name, _uncommented(header.line.text))]
    return {_nearest(middles, sum(match.span())): match[0][1:-1] for match in bracketed}


def _nearest(rising: Sequence[int], value: int) -> int:
    after = bisect_left(rising, value)
    either = range(max(after - 1, 0), min(after + 1, len(rising)))
    return min(either, key=lambda n: abs(rising[n] - value))
