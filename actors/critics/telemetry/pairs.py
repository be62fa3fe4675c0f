"""Logs of ``name = value`` lines, where a name may be a label of several words."""

import re
from collections.abc import Iterator

from weatherproof.actors.critics.telemetry.cells import COMMENT, split, value_of
from weatherproof.actors.critics.telemetry.columns import (
    STEPS,
    Column,
    Wanted,
    find_clock,
    key,
    titled,
)
from weatherproof.actors.critics.telemetry.header import Line
from weatherproof.actors.critics.telemetry.lines import split_rank
from weatherproof.actors.critics.telemetry.numbers import to_number
from weatherproof.actors.critics.telemetry.records import LONGEST_SEARCHED, Records
from weatherproof.actors.critics.telemetry.rows import Output
from weatherproof.actors.critics.telemetry.strangers import STRANGE, are_far

_SET_APART = r"(?: +[=(\[:]|:|= )"
_QUALIFIER = (
    r"(?i:(?!(?:sum|total|integral|start|end) )[a-z]+ (?:in|of) (?:the )?(?:total )?)"
    r"|(?:(?i:kinetic|potential|internal|thermal|angular|initial|final|relative|max|min|mean"
    r"|negative|lost|added|removed|missing|excess|delta) "
    rf"|(?<!\d )[A-Za-z][a-z]{{2,}} (?=(?:total )?\w+{_SET_APART})"
    rf"|(?<!\d )[A-Z]{{3,}} (?=(?!STEP)(?:TOTAL )?[A-Z_]+{_SET_APART}))(?i:total )?"
)
"""Part of the name: as in `ice mass = 1`, but not `diag mass=1` or `DIAG mass = 1`."""
_VALUE = (
    r"(?:=|:(?! *(?!(?i:nan|inf|infinity)\b)[A-Za-z])) *"  # a word after a colon is no value
    r"((?:[-+]?\d+,(?=\d))*[^\s,;|]+)"
)
_PAIR = re.compile(
    rf"(?<![\w.])((?:{_QUALIFIER})?"
    r"[A-Za-z]\w*(?: ?\[[^\[\]]{1,30}\]| ?\([^()]{1,30}\))?) *" + _VALUE
)
_SIGNED = re.compile(_VALUE)
_BEFORE_LABEL = re.compile(r"(?:.*(?:[,;|:=]|  (?=[^ (\[])))?[\W\d_]*(?=[A-Za-z])")
_LONGEST_LABEL = 120
_LIKE_A_NUMBER = re.compile(r"[-+.]*\d")
_ENDS_NON_FINITE = re.compile(r"(?i)[\s=:][-+]?(?:nan|infinity)\s*$")
_TOUCHING = re.compile(r"(?<=[A-Za-z]{2})(?=-\d*\.\d)")
_COUNTED = re.compile(r"(?i)\b(step|iter|iteration|cycle) +(?=\d)")


class Pairs(Records):
    def __init__(self, wanted: Wanted, out: Output, *, mixed: bool) -> None:
        super().__init__(wanted, out, mixed=mixed)
        self._company: dict[Column, tuple[set[Column], float]] = {}
        """For each judged name, the others on its last line, and its value there."""
        self._signed: set[str] = set()
        """The names that have come with `=` or `:`. Without one, such a name is other output."""
        self._step: tuple[str, float | None] | None = None

    def read(self, line: Line) -> bool:
        cells = _pairs(line.text, self._wanted)
        if not cells:
            unsigned = _unsigned(line.text, self._wanted).items()
            cells = {column: cell for column, cell in unsigned if column.name not in self._signed}
        elif len(self._signed) < LONGEST_SEARCHED:
            self._signed.update(column.name for column in cells)
        if not _any_known(cells, self._wanted):
            self._pass_over(line, cells)
            return False
        if self._is_strange(cells):
            self._out.malformed(line.number, STRANGE, line.text)
            return False
        if found := find_clock(tuple(cells), STEPS):
            column = tuple(cells)[found[0]]
            name, step = key(column.name), to_number(cells[column])
            if len(cells) == 1 and self._step == (name, step):  # as in `writing step 500`
                return True
            self._step = name, step
            self._begin_row(name)
        self._gather(line, cells)
        self._close_if_complete()
        return True

    def _begin_row(self, step: str) -> None:
        """Values follow their step. A count of another name, such as a solver's, lies within it."""
        names = tuple(self._open)
        found = find_clock(names, STEPS)
        if found is None or key(names[found[0]].name) == step:
            self.close()

    def read_unended(self, line: Line) -> bool:
        return bool(_ENDS_NON_FINITE.search(line.text)) and self.read(line)

    def _pass_over(self, line: Line, cells: dict[Column, str]) -> None:
        for column, cell in cells.items():
            if cell.lstrip("+-").lower() == "nan":
                cause = f"{column.name} is NaN, on a line that is no row"
                hint = "to make that a failure, give it a bound under `watch.bounds`"
                self._out.malformed(line.number, cause, line.text, hint)
            elif _LIKE_A_NUMBER.match(cell) and column in self._wanted:
                cause = f"`{cell[:40]}` is not a number, for {column.name}"
                self._out.malformed(line.number, cause, line.text)

    def _is_strange(self, cells: dict[Column, str]) -> bool:
        """A value far from the last, and without any of the names that it used to come with."""
        numbers = {c: value for c, cell in cells.items() if (value := to_number(cell)) is not None}
        for column in [column for column in numbers if column in self._wanted]:
            others, last = self._company.get(column, (set(), 0.0))
            if others and others.isdisjoint(cells) and are_far(numbers[column], last):
                return True
            self._company[column] = numbers.keys() - {column} or others, numbers[column]
        return False


def pair_cells(text: str, wanted: Wanted) -> dict[Column, str]:
    """None but on a line with a known name: `limit = inf` in a model's settings is no failure."""
    cells = _pairs(text, wanted) or _unsigned(text, wanted)
    return cells if _any_known(cells, wanted) else {}


def labels_in(text: str) -> Iterator[str]:
    """What could be declared, to have a value on this line read."""
    text, start = split_rank(text[:LONGEST_SEARCHED])[1], 0
    for match in _SIGNED.finditer(text):
        if to_number(_plain(match[1])) is not None:
            yield titled(_label(text[start : match.start()])).name
        start = match.end()
    if not start and (pair := _alone(text)):
        yield titled(pair[0]).name


def _any_known(cells: dict[Column, str], wanted: Wanted) -> bool:
    return any(wanted.knows(c) and to_number(cell) is not None for c, cell in cells.items())


def _pairs(text: str, wanted: Wanted) -> dict[Column, str]:
    if COMMENT.match(text):
        return {}
    text = text[:LONGEST_SEARCHED]
    pairs = _alternating(text) or _signed(_COUNTED.sub(r"\1=", text), wanted)
    return {titled(name): _plain(cell) for name, cell in pairs}


def _signed(text: str, wanted: Wanted) -> list[tuple[str, str]]:
    """A value goes by all the words before it, if those are a known name."""
    pairs = {match.start(2): (match[1], match[2]) for match in _PAIR.finditer(text)}
    start = 0
    for match in _SIGNED.finditer(text):
        label = _label(text[start : match.start()])
        is_step = titled(pairs.get(match.start(1), ("",))[0]).name.lower() == "step"
        if label and not is_step and wanted.knows(titled(label)):
            pairs[match.start(1)] = label, match[1]
        start = match.end()
    return [pairs[place] for place in sorted(pairs)]


def _label(text: str) -> str:
    """Without the dots that lead to its value, or what stands apart before it."""
    text = text.rstrip(" .\t")[-_LONGEST_LABEL:]
    before = _BEFORE_LABEL.match(text)
    return text[before.end() :] if before else ""


def _unsigned(text: str, wanted: Wanted) -> dict[Column, str]:
    pair = _alone(text)
    return {titled(pair[0]): pair[1]} if pair and wanted.knows(titled(pair[0])) else {}


def _alone(text: str) -> tuple[str, str] | None:
    """`Total mass .... 1.5 kg`: a whole line of a label, a number, and perhaps a unit."""
    words = text.split() if len(text) <= _LONGEST_LABEL * 2 else []
    for after in (1, 2):
        label = " ".join(words[:-after]).rstrip(" .")
        if label[:1].isalpha() and to_number(words[-after]) is not None:
            is_whole = after == 1 or words[-1].lstrip("([")[:1].isalpha()
            return (label, words[-after]) if is_whole else None
    return None


def _plain(cell: str) -> str:
    """Without a sentence's punctuation, and with a point for a decimal comma."""
    cell = cell.rstrip(".:)]") if to_number(cell) is None else cell
    value = value_of(cell) if "," in cell else None
    return cell if value is None else repr(value)


def _alternating(text: str) -> list[tuple[str, str]]:
    """`step 10 mass 1.0`, as Fortran's `print *` gives it."""
    words = split(_TOUCHING.sub(" ", text.replace(", ", " ")), None)
    if len(words) < 4 or len(words) % 2 or not all(map(str.isidentifier, words[::2])):
        return []
    pairs = list(zip(words[::2], words[1::2], strict=True))
    numeric = (_LIKE_A_NUMBER.match(cell) or to_number(cell) is not None for _, cell in pairs)
    return pairs if all(numeric) else []
