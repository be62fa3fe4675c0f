"""Build HTML, SVG and XML so that text stays text: only what ``tag`` made passes unescaped."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeAlias

_LONGEST = 4000
_EMPTY = {"meta", "img", "br"}
_JOINERS = "\u200c\u200d"
_MARKS = {
    "pass": "✓", "xfail": "✓", "warn": "!", "fail": "✕", "error": "?", "blocked": "⊘",
    "cancelled": "–", "not-applicable": "–",
}  # fmt: skip


class Markup(str):
    __slots__ = ()


Child: TypeAlias = "str | Iterable[Child] | None"


def printable(text: str) -> str:
    """Control characters, which XML forbids and a browser hides or obeys, are spelt out."""
    if len(text) > _LONGEST:
        text = f"{text[:_LONGEST]}… and {len(text) - _LONGEST:,} more characters"
    if text.isprintable():
        return text
    return "".join(
        c
        if c.isprintable() or c in "\n\t" + _JOINERS or unicodedata.category(c) == "Zs"
        else ascii(c)[1:-1]
        for c in text.replace("\r\n", "\n")
    )


def join(*children: Child) -> Markup:
    return Markup("".join(map(_rendered, children)))


def _rendered(child: Child) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, str):
        return html.escape(printable(child))
    return "" if child is None else "".join(map(_rendered, child))


def tag(element: str, /, *children: Child, **attributes: str | float | None) -> Markup:
    """``class_`` is ``class``, and ``text_anchor`` is ``text-anchor``. A float is a coordinate."""
    head = element + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{head}>" if element in _EMPTY else f"<{head}>{join(*children)}</{element}>")


def _attribute(value: str | float) -> str:
    return _rendered(value) if isinstance(value, str) else f"{round(value, 1):.10g}"


def sentence(text: str) -> Markup:
    """A message, with what it quotes between backticks set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", _rendered(text)))


def mark(status: str) -> str:
    return _MARKS.get(status, "…")


def badge(status: str, words: str | None = None) -> Markup:
    """A status has a sign and a word, as well as a colour."""
    sign = tag("i", mark(status), aria_hidden="true")
    return tag("span", sign, words or status.replace("-", " "), class_=f"badge {status}")


def note(*children: Child) -> Markup:
    return tag("p", *children, class_="note")


def figure(chart: Markup, *caption: Child) -> Markup:
    return tag("figure", chart, tag("figcaption", *caption))


def table(heads: Sequence[Child], rows: Iterable[Sequence[Child]], kind: str = "") -> Markup:
    head = tag("thead", tag("tr", (tag("th", one, scope="col") for one in heads)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind or None), class_="scroll")


def facts(pairs: Iterable[tuple[str, Child]]) -> Markup:
    """Those that have no value are left out."""
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in pairs if value))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
