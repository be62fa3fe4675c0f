"""Read a table of results: a row for each attempt, or a row for each task and a column an arm."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from weatherproof.conductor.trials.statistics import Result
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.text_files import read_text

COSTS = ("responses", "revisions", "tokens", "cpu_sec", "cost")
_ALSO = {"task_id": "task", "success": "score", "repaired": "score", "passed": "score"}
_WORDS = dict.fromkeys(("true", "yes", "pass", "passed"), 1)
_WORDS |= dict.fromkeys(("false", "no", "fail", "failed"), 0)
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_NUMBER = re.compile(r"\+?(\d{1,18}\.?\d{0,30}|\.\d{1,30})(e[-+]?\d{1,2})?|\d{1,9}/[1-9]\d{0,8}")
_SHAPES = "give the columns `task`, `arm` and `score`; or `task`, and a column for each arm"

Row = tuple[int, list[str]]


def read_results(path: Path) -> list[Result]:
    (line, headings), rows = _rows(path)
    names = [_name(heading) for heading in headings]
    for name in (name for name, count in Counter(names).items() if name and count > 1):
        raise _invalid(path, line, f"two columns give `{name}`")
    long = "arm" in names
    if long and "score" not in names:
        raise _invalid(path, line, "there is no column `score`", _SHAPES)
    results: list[Result] = []
    arms: dict[str, str] = {}
    seen: dict[tuple[str, ...], int] = {}
    for line, cells in rows:
        if any(cells[len(names) :]):
            hint = "put quotes round a value that holds the separator"
            raise _invalid(path, line, f"there are more than {len(names)} values", hint)
        row = dict(zip(names, cells + [""] * len(names), strict=False))
        is_total = row["task"].lower() in _TOTALS and not row.get("repeat")
        is_rule = all(re.fullmatch(r"(:?-{2,}:?)?", cell) for cell in cells)
        if cells[: len(headings)] == headings or is_total or is_rule:
            continue
        for name in (name for name in ("task", "arm") if row.get(name) == ""):
            raise _invalid(path, line, f"`{name}` is empty", "fill it in, or remove the line")
        key = (row["task"], row.get("arm", "").lower(), row.get("repeat", ""))
        if key[2] and seen.setdefault(key, line) != line:
            raise _invalid(path, line, f"this attempt is on line {seen[key]} too")
        try:
            if long:
                arm = arms.setdefault(row["arm"].lower(), row["arm"])
                given = (name for name in COSTS if row.get(name, "").lower() not in _BLANK)
                cost = {name: float(_number(name, row[name])) for name in given}
                results.append(Result(row["task"], arm, _score("score", row["score"]), cost))
            else:
                results += [
                    Result(row["task"], arm, _score(arm, row[name]))
                    for arm, name in zip(headings, names, strict=True)
                    if name not in ("", "task", "repeat")
                ]
        except ValueError as error:
            raise _invalid(path, line, str(error), None if long else _SHAPES) from None
    return results


def _name(heading: str) -> str:
    name = re.sub(r"[\s-]+", "_", heading.lower())
    return _ALSO.get(name, name)


def _rows(path: Path) -> tuple[Row, list[Row]]:
    """The separator is the one that makes some line a heading. What is above that is a title."""
    text = read_text(path)
    found, faults = [], []
    for separator in ",;\t|":
        try:
            rows = list(_split(path, text, separator))
        except WeatherproofError as fault:
            faults.append(fault)
            continue
        for at, (_, cells) in enumerate(rows):
            if sum(map(bool, cells)) > 2 and "task" in map(_name, cells):
                found.append((rows[at], rows[at + 1 :]))
                break
    if found:
        return min(found, key=lambda table: table[0][0])
    raise faults[0] if faults else _invalid(path, None, "no line is a heading", _SHAPES)


def _split(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not cells[0].startswith(("# ", "```")):
                yield reader.line_num, [" ".join(cell.split()) for cell in cells]
    except csv.Error as error:
        raise _invalid(path, reader.line_num, f"this is not CSV: {error}") from None


def _score(column: str, text: str) -> Fraction | None:
    if text.lower() in _BLANK:
        return None
    if text.lower() in _WORDS:
        return Fraction(_WORDS[text.lower()])
    score = _number(column, text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if score > 1:
        raise ValueError(f"`{column}` is {text}, and should be from 0 to 1, or end in %")
    return score


def _number(column: str, text: str) -> Fraction:
    plain = text.lower().strip("$€£" if column == "cost" else "").replace(" ", "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", plain) or (
        column == "tokens" and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", plain)
    ):
        raise ValueError(f"`{column}` is {text}, which reads two ways: write no thousands mark")
    if not _NUMBER.fullmatch(plain := plain.replace(",", ".")):
        raise ValueError(f"`{column}` is `{text[:40]}`, and should be a plain number, 0 or more")
    return Fraction(plain)


def _invalid(path: Path, line: int | None, why: str, hint: str | None = None) -> WeatherproofError:
    return WeatherproofError("results_invalid", why, Location(path=str(path), line=line), hint)
