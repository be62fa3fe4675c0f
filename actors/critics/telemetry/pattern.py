"""A log of no known form, read by the named groups of the user's own regular expression."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from weatherproof.actors.critics.telemetry.columns import Column, Wanted
from weatherproof.actors.critics.telemetry.header import Line
from weatherproof.actors.critics.telemetry.lines import split_rank
from weatherproof.actors.critics.telemetry.records import LONGEST_SEARCHED, Records
from weatherproof.actors.critics.telemetry.rows import Output
from weatherproof.schemas.errors import Location, WeatherproofError

PATIENCE = 1.0
"""Seconds of processor time that one line may take."""
_NON_FINITE = re.compile(r"(?i)[-+]?\b(?:nan|inf(?:inity)?)\b|\*{3,}")
_EXPONENT = re.compile(r"(?:(?<=[\d.])[EeDd][-+]?|(?<=\d[EeDd])[-+])\d+")
_MINUS = re.compile(r"(?<![\w.])-(?=\.?\d)")
_STAND_INS = ("7.0707E+07", "7.0707e+07", "7.0707D+07", "7.0707", "70707")
_EXAMPLE = r"write it like `step (?P<step>\d+) mass (?P<mass>\S+)`"


def compile_pattern(text: str, location: Location | None) -> re.Pattern[str]:
    try:
        pattern = re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", text))
    except (re.error, RecursionError, OverflowError) as error:
        cause = f"the pattern is not a regular expression: {error}"
        raise WeatherproofError("simspec_invalid", cause, location, _EXAMPLE) from None
    if not pattern.groupindex:
        cause = "the pattern has no named group, so it gives no column"
        raise WeatherproofError("simspec_invalid", cause, location, _EXAMPLE)
    return pattern


class Patterned(Records):
    def __init__(self, pattern: re.Pattern[str], wanted: Wanted, out: Output) -> None:
        super().__init__(wanted, out, mixed=True)
        self._pattern: re.Pattern[str] | None = pattern
        self._complete = set(map(Column, pattern.groupindex))

    def read(self, line: Line) -> bool:
        if self._pattern is None:
            return False
        try:
            with _time_limit():
                groups = _groups(self._pattern, line.text)
        except TimeoutError:
            self._pattern = None
            cause = "the pattern backtracks without end here, so nothing from here on is read"
            self._out.malformed(line.number, cause, line.text)
            return False
        self._gather(line, {Column(name): cell for name, cell in groups.items()})
        self._close_if_complete()
        return bool(groups)


def _groups(pattern: re.Pattern[str], text: str) -> dict[str, str]:
    """A pattern that expects digits must not hide a NaN, so numbers are tried in its place."""
    if found := _search(pattern, text):
        return found
    if _MINUS.search(text):  # nor a sign
        found = _search(pattern, _MINUS.sub("", text))
        signed = {name: f"-{cell}" for name, cell in found.items() if _is_negative(cell, text)}
        if signed:
            return found | signed
    is_banner = text.strip().startswith("*") and not any(map(str.isdigit, text))
    odd = _NON_FINITE.search(text)
    if odd and not (is_banner and "*" in odd[0]):
        for number in _STAND_INS:
            found = _search(pattern, _NON_FINITE.sub(number, text))
            if number in found.values():
                return {name: odd[0] if cell == number else cell for name, cell in found.items()}
    return {}


def _search(pattern: re.Pattern[str], text: str) -> dict[str, str]:
    text = text[:LONGEST_SEARCHED]
    rank, rest = split_rank(text)
    match = pattern.search(text) or (None if rank is None else pattern.search(rest))
    if match is None or match.end() == LONGEST_SEARCHED:
        return {}
    return {
        name: cell + _exponent(match, name)
        for name, cell in match.groupdict().items()
        if cell is not None
    }


def _exponent(match: re.Match[str], name: str) -> str:
    """The one that the group has stopped short of."""
    rest = _EXPONENT.match(match.string, match.end(name))
    return rest[0] if rest else ""


def _is_negative(cell: str, text: str) -> bool:
    return re.search(rf"(?<![\w.])-{re.escape(cell)}(?![\d.])", text) is not None


def _interrupt(*_: object) -> None:
    raise TimeoutError


@contextmanager
def _time_limit() -> Iterator[None]:
    """Only a signal can interrupt a match, and only the main thread receives one."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGVTALRM, _interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
