"""Find the numbers in prose, Markdown or LaTeX, as people write them, with their units."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from weatherproof.actors.checks.units.issues import known_unit
from weatherproof.schemas.units import Unit

_SUPERSCRIPTS = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_MATH = re.compile(r"\$\$[^$]{1,500}\$\$|\$[^$\n]{1,500}\$|\\[(\[].{1,500}?\\[)\]]", re.DOTALL)
_LONE_DIGIT = re.compile(r"(?<![\w.,^])(?<!\^\{)(?<!\^\{-)\d(?![\d.,])")
_NO_SYMBOL = re.compile(r"\\(?:(?:mathrm|text|rm)\b[^}]*|[dt]?frac|times|cdot|pm|mu|circ|SI)")
_QUANTITY = re.compile(r"^[^\w\\]*\d(?:\\[,; ]|~)|\d[eE]-?\d|10\^")
"""In a formula: a digit spaced from its unit, or a number with a power of ten."""
_REFERENCE = r"\(?[A-Z]?\d+(?:\.\d+)*[a-z]?\)?"
_NUMBERED = "(?:fig(?:ure)?|eqn?|equation|table|sec(?:t|tion)?|chapter|appendix|panel|ref|page)"
_NO_QUANTITY = (
    r"(?:https?://|doi:)\S+|\]\([^)\s]{0,500}\)|arxiv: ?[\w./]+|\b\d{4}-\d\d-\d\d\b",
    r"^[ \t>*+-]{0,20}(?:\(?\d{1,2}[.)]|#+ \d+(?:\.\d+)*\.?)(?=\s)",  # list markers and headings
    r"\[\^?\d{1,3}(?:[,–-] ?\d{1,3})*\]|(?<![\w)])\(\d{1,2}\)",  # citations and enumerations
    r"\b\d+(?:st|nd|rd|th)\b|\b(?:1[5-9]|20)\d0s\b",  # ordinals and decades
    r"\\(?:cite\w?|eqref|ref|label|tag)\{[^{}]{0,200}\}",
    rf"\b{_NUMBERED}s\.?[ ~]?{_REFERENCE}(?:(?:,? and |, ?|[–-]){_REFERENCE}){{0,20}}",
    rf"\b{_NUMBERED}\.?[ ~]?{_REFERENCE}(?:[–-]{_REFERENCE})?",
    rf"(?:§|(?<!time )\bstep) ?{_REFERENCE}(?=:)|§ ?{_REFERENCE}|\b[123]-?d(?:imensional)?\b",
)
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (f"(?im){'|'.join(_NO_QUANTITY)}", " | "),
        (r"(?<=\d)(?:\\,|[\u2009\u202f\u00a0'])(?=\d{3}(?!\d))", ""),
        (r"\{,\}", ","),
        (r"\\(?:SI|qty)\{([^{}]*)\}", r"\1 "),
        (r"\^\{?\\circ\}?|\\degree\b", "°"),
        (r"\\(?:mu|micro) ?", "μ"),
        (r"\\times|\\cdot|[·⋅]", "×"),
        (r"\\pm|\+/-", "±"),
        (r"\\approx|\\simeq|\\sim|≈", "="),
        (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r" \1/\2"),
        (r"_\{[^{}]{0,50}\}", "_i"),
        (r"\^\{([-−+]?[\d.]+)\}", r"^\1"),
        (r"\^\{[^{}]{0,50}\}|\^\(\d/\d\)", "^n"),
        (r"\\(?:math\w+|text\w*|rm|num|si|unit|left|right)\b ?|\\(?=%)|[{}$`]|\\[()\[\]]", ""),
        (r"(?<=\w)\*\*(?=-?\d)", "^"),
        (r"\*\*|(?<!\w)_{1,3}|_{1,3}(?!\w)", ""),
        (r"(?:\\[,;:! ]|[~\s])+", " "),
        (r"−|(?<![\w%°] )(?<![\w%°])–(?=\d)|(?<=[a-z] )–(?=\d)", "-"),
        (r"\bper ?cent\b", "%"),
    )
]
_POWER = r"10 ?\^ ?\(?([-+]?\d{1,3})\)?"
_NUMBER = re.compile(
    r"(?:(?<![\w)%°])(?P<sign>[-+]))?(?<![\w.^])(?<![^\W\d][-/])(?<!\^[-+(])(?<!\^\(-)"
    rf"(?:{_POWER}|(?:(?P<grouped>[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?)(?!\d)"
    r"|(?P<digits>(?<!\d,)\d+,\d+(?!,?\d)|\d+(?:\.\d+)?|\.\d+))(?:\(\d{1,2}\))?"
    rf"(?:[eEdD]([-+]?\d{{1,3}})| ?[×x*] ?{_POWER}|/(?P<divisor>[1-9]\d{{0,8}})(?![\d.]\d))?)"
    r"(?: (?P<many>thousand|million|billion)\b)?"
)
_MANY = {None: 1, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_SPELT = "two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_FACTOR = r"(?:[^\W\d_]|[°%]){1,15}(?:\^?-?\d)?"
_UNIT = re.compile(rf"[ -]?({_FACTOR}(?:(?:[ ×/]| per ){_FACTOR}){{0,3}})(?!\w)")
_UNIT_NAME = re.compile(
    r"(?!(?:a|as|at|in|are|am|us|pi|π)\b)(?:[^\W\d]|[°%]){1,3}|mbar|[mkμµ]mol|[mμµ]rad|hPa"
    r"|\w*(?:met(?:er|re)|second|gram|joule|watt|volt|hertz|pascal|kelvin|newton|micron)s?"
    r"|(?:degree|radian|minute|hour|day|year)s?"
)
_SHARES_A_UNIT = re.compile(r" ?(?:[-–±]|to|and|or) ?")
_PLURAL = re.compile(r" (?!(?:was|is|has|as|this)\b)[a-z]+s\b")


@dataclass(frozen=True)
class Mention:
    text: str
    value: float
    units: tuple[Unit, ...] = ()
    """Each way to read what follows it: in `3 m s`, the `s` may be the next word."""
    incidental: bool = False
    """It needs no source: a year, an uncertainty, or a count in words."""


def find_numbers(prose: str) -> list[Mention]:
    text = _plain(prose)
    mentions: list[Mention] = []
    later: tuple[int, tuple[Unit, ...]] = (len(text), ())
    for match in reversed(list(_NUMBER.finditer(text))):
        before, after = text[max(match.start() - 12, 0) : match.start()], text[match.end() :][:80]
        written = dict(_units(after))
        units = tuple(written.values())
        if not units and _SHARES_A_UNIT.fullmatch(text, match.end(), later[0]):
            units = later[1]
        later = match.start(), units
        if not units and re.match(r"[^\W\d]|\\|/[^\W\d]", after):  # 2x, 2π, 1/r
            continue
        incidental = before.rstrip().endswith("±") or (
            not units and _is_year(match[0], before, after)
        )
        quoted = match[0] + max(written, key=len, default="")
        mentions.append(Mention(quoted, _value(match), units, incidental))
    words = set(re.findall(r"[a-z]+", text.lower()))
    counts = [
        Mention(word, n, incidental=True) for n, word in enumerate(_SPELT, 2) if word in words
    ]
    return mentions[::-1] + counts


def read_quantity(text: str) -> tuple[float, str | None] | None:
    """The value and unit of text that is one number, and perhaps a unit: `3.1 mm`."""
    plain = _plain(text).strip()
    if plain.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        return float(plain), None
    if match := _NUMBER.match(plain):
        unit = plain[match.end() :].strip()
        if not unit or re.match(r"[^\W\d]|[°%/]|1/", unit):
            return _value(match), unit or None
    return None


def _plain(prose: str) -> str:
    text = _SUPERSCRIPTS.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), prose)
    text = _MATH.sub(_without_coefficients, text)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return text


def _without_coefficients(formula: re.Match[str]) -> str:
    """The lone digits among symbols, as in `1 - 4 x`, are algebra and not data."""
    sides = re.split(r"(=|\\approx|\\sim\w*|≈|[<>]|\\[lg]eq?\b)", formula[0])
    return "".join(
        _LONE_DIGIT.sub("n", side)
        if re.search(r"[^\W\d]", _NO_SYMBOL.sub("", side)) and not _QUANTITY.search(side)
        else side
        for side in sides
    )


def _value(match: re.Match[str]) -> float:
    digits = (match["grouped"] or "").replace(",", "") or (match["digits"] or "1").replace(",", ".")
    exponent = match[2] or match[5] or match[6] or "0"
    value = float(f"{match['sign'] or ''}{digits}e{exponent}")
    return value * _MANY[match["many"]] / int(match["divisor"] or 1)


def _units(after: str) -> Iterator[tuple[str, Unit]]:
    if not (match := _UNIT.match(after)):
        return
    for factor in re.finditer(_FACTOR, match[1]):
        if factor[0] == "per":
            continue
        name = factor[0].rstrip("^-0123456789")
        if not _UNIT_NAME.fullmatch(name) or not (unit := known_unit(match[1][: factor.end()])):
            return
        if not match[1].startswith(("/", " per "), factor.end()):
            yield after[: match.start(1) + factor.end()], unit


def _is_year(number: str, before: str, after: str) -> bool:
    if not re.fullmatch(r"1[5-9]\d\d|20\d\d", number) or re.search(r"(=|\bis|\bwas) ?$", before):
        return False
    return (
        not _PLURAL.match(after) or re.search(r"(?i)(['\u2019]s|\bhis|\bher) $", before) is not None
    )
