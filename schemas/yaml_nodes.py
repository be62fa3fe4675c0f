"""Parse YAML into nodes that keep their place in the file, and their scalars as written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from weatherproof.schemas.errors import Location, WeatherproofError

MAX_DEPTH = 100
MAX_NODES = 200_000
"""Counted with every alias expanded."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TAG = "tag:yaml.org,2002:"
_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# Pasted no-break spaces where YAML wants a blank, and what YAML alone takes for a line end.
_ODD_BLANK = re.compile("^[ \t\xa0]+|(?<=[:,-])\xa0+|[\x0c\x85\u2028\u2029]")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_QUOTE_IT = (
    "put a value in quotes if it holds `: `, starts with one of > ! * & % @ ` [ {, "
    "or holds a comma or a bracket within [...] or {...}"
)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The parsed lines, and the file's own, from which they differ in indentation only."""

    path: str
    first_line: int
    parsed: Sequence[str]
    written: Sequence[str]

    def locate(self, row: int, column: int, width: int = 1) -> Location:
        if row >= len(self.parsed):
            row, column = len(self.parsed) - 1, len(self.parsed[-1])
        line = self.written[row].rstrip()
        column = max(column + len(line) - len(self.parsed[row]), 0)
        width = max(min(width, len(line) - column), 1)
        return Location(
            path=self.path, line=self.first_line + row, column=column + 1, width=width, text=line
        )


@dataclass(slots=True)
class Node:
    """A scalar's text, a list or a mapping. What a scalar means is for its reader to say."""

    value: "str | list[Node] | dict[str, Node]"
    _text: Excerpt = field(compare=False, repr=False)
    _row: int = field(default=0, compare=False)
    _column: int = field(default=0, compare=False)
    style: str = ""
    """A scalar's quote or block indicator; ``[`` for a collection in brackets or braces."""
    keys: "dict[str, Node]" = field(default_factory=dict, compare=False, repr=False)
    """A mapping's keys, for their locations."""

    @property
    def is_null(self) -> bool:
        return isinstance(self.value, str) and not self.style and self.value in _NULLS

    @property
    def is_cut_short(self) -> bool:
        """Whether this looks like the `f(a` that YAML makes of `[f(a, b)]`."""
        text = self.value if isinstance(self.value, str) and not self.style else ""
        return text.count("(") > text.count(")")

    @property
    def location(self) -> Location:
        """Of the first character: for a scalar, inside any quotes."""
        row, column, lines = self._row, self._column, self._text.parsed
        if not isinstance(self.value, str) or row >= len(lines):
            return self._text.locate(row, column)
        if self.style in ("|", ">") and self.value.strip():
            row = next((n for n in range(row + 1, len(lines)) if lines[n]), row)
            column = len(lines[row]) - len(lines[row].lstrip())
        elif properties := _PROPERTIES.match(lines[row], column):
            column = properties.end() + lines[row].startswith(("'", '"'), properties.end())
        return self._text.locate(row, column, len(self.value))


def parse_yaml(
    lines: Sequence[str], path: str, *, first_line: int = 1, written: Sequence[str] | None = None
) -> Node:
    """Parse one document. Give ``written`` if a margin was cut from the file's own lines."""
    written = written or lines or [""]
    lines = [_plain_blanks(line).rstrip() for line in lines] or [""]
    text = Excerpt(path, first_line, lines, written)
    try:
        return _Composer(text).document()
    except WeatherproofError as error:
        tabbed = [row for row, line in enumerate(lines) if _expand_tabs(line, 2) != line]
        if error.problem.reason != "yaml_syntax" or not tabbed:
            raise
    # YAML forbids tabs in indentation, but they are clear if the usual widths give one reading.
    readings, errors = [], []
    for width in (2, 4, 8):
        expanded = [_expand_tabs(line, width) for line in lines]
        try:
            readings.append(_Composer(Excerpt(path, first_line, expanded, written)).document())
        except WeatherproofError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if any(reading != readings[0] for reading in readings):
        raise WeatherproofError(
            "yaml_syntax",
            "the meaning of this indentation depends on the width of a tab",
            text.locate(tabbed[0], 0),
            "indent with spaces",
        )
    return readings[0]


def _plain_blanks(line: str) -> str:
    if line.isascii() and "\x0c" not in line:
        return line
    return _ODD_BLANK.sub(lambda blank: re.sub("[^\t]", " ", blank[0]), line)


def _expand_tabs(line: str, width: int) -> str:
    margin = len(line) - len(line.lstrip(" \t-"))
    return line[:margin].expandtabs(width) + line[margin:]


def _too_deep(where: Location) -> WeatherproofError:
    message = f"this is nested more than {MAX_DEPTH} deep"
    return WeatherproofError("yaml_too_deep", message, where, "flatten it")


class _Composer:
    """Builds nodes from the parser's events, which come lazily, so a limit stops the work."""

    def __init__(self, text: Excerpt) -> None:
        self.text = text
        self.source = "\n".join(text.parsed) + "\n"
        self.events: Iterator[Any] = yaml.parse(self.source, _LOADER)
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.count = 0
        self.deepest = 0

    def document(self) -> Node:
        if bad := _CONTROL.search(self.source):
            before = self.source[: bad.start()].split("\n")
            raise WeatherproofError(
                "yaml_syntax",
                f"YAML does not allow the character U+{ord(bad[0]):04X}",
                self.text.locate(len(before) - 1, len(before[-1])),
                "delete it; your editor may not show it",
            )
        try:
            documents = (
                self.node(next(self.events), 0)
                for event in self.events
                if isinstance(event, yaml.DocumentStartEvent)
            )
            filled = (node for node in documents if not node.is_null)
            root = next(filled, Node("", self.text))
            if (second := next(filled, None)) is not None:
                raise WeatherproofError(
                    "yaml_syntax",
                    "a second YAML document starts here",
                    second.location,
                    "remove the `---` above it",
                )
            return root
        except yaml.MarkedYAMLError as error:
            raise self.syntax_error(error) from None
        except (ValueError, OverflowError) as error:  # an escape that names no character
            raise WeatherproofError(
                "yaml_syntax",
                f"this is not valid YAML: {error}",
                self.text.locate(0, 0),
                "use single quotes around text that holds a backslash",
            ) from None

    def syntax_error(self, error: Any) -> WeatherproofError:
        mark, start = error.problem_mark or error.context_mark, error.context_mark
        notes: tuple[str, ...] = ()
        if start and start.line != mark.line:
            if mark.line >= len(self.text.parsed) or "simple key" in error.context:
                mark = start  # the parser only noticed later
            else:
                notes = (f"{error.context} from line {self.text.first_line + start.line}",)
        hint = f"check the indentation, brackets and the space after `:`; {_QUOTE_IT}"
        if "escape" in error.problem or "hexdecimal" in error.problem:
            hint = "use single quotes around text that holds a backslash"
        where = self.text.locate(mark.line, mark.column)
        if (where.text or "").startswith("```"):
            message, hint = "this is a fence of Markdown, not YAML", "remove it, and its twin"
            return WeatherproofError("yaml_syntax", message, where, hint)
        if "nesting depth" in error.problem:  # the scanner reads ahead, and may have its own limit
            return _too_deep(where)
        message = f"this is not valid YAML: {error.problem}"
        return WeatherproofError("yaml_syntax", message, where, hint, notes)

    def error(self, event: Any, reason: str, message: str, hint: str) -> WeatherproofError:
        where = self.text.locate(event.start_mark.line, event.start_mark.column)
        return WeatherproofError(reason, message, where, hint)

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.count += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep(self.text.locate(event.start_mark.line, event.start_mark.column))
        if self.count > MAX_NODES:
            message = f"with aliases expanded, there are more than {MAX_NODES:,} values"
            raise self.error(event, "yaml_too_large", message, "use fewer values or aliases")

    def node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"no finished anchor `&{event.anchor}` comes before this alias"
                raise self.error(event, "yaml_syntax", message, _QUOTE_IT)
            node, size, height = self.anchors[str(event.anchor)]
            self.grow(event, size, depth + height)
            return node
        if event.tag and event.tag not in _TAGS:
            message = f"YAML reads `{event.tag}` as a tag, and tags are not supported"
            raise self.error(event, "yaml_syntax", message, _QUOTE_IT)
        count, deepest, self.deepest = self.count, self.deepest, 0
        self.grow(event, 1, depth)
        node = Node("", self.text, event.start_mark.line, event.start_mark.column)
        if isinstance(event, yaml.ScalarEvent):
            node.value = event.value
            node.style = event.style or ("'" if event.tag == _TAG + "str" else "")
        else:
            node.style = "[" if event.flow_style else ""
            if isinstance(event, yaml.SequenceStartEvent):
                node.value = list(self.children(depth))
            else:
                self.fill_mapping(node, self.children(depth))
        if event.anchor:
            self.anchors[event.anchor] = node, self.count - count, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return node

    def children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def fill_mapping(self, node: Node, children: Iterator[Node]) -> None:
        values: dict[str, Node] = {}
        for key in children:
            if not isinstance(key.value, str):
                raise WeatherproofError(
                    "yaml_syntax", "a key must be a name", key.location, _QUOTE_IT
                )
            if key.value in values:
                first = node.keys[key.value].location.line
                split = node.style and any(value.is_cut_short for value in values.values())
                raise WeatherproofError(
                    "duplicate_key",
                    f"`{key.value}` is given twice, first on line {first}",
                    key.location,
                    "quote a value that holds a comma" if split else "remove or rename one",
                )
            node.keys[key.value], values[key.value] = key, next(children)
        if (merge := values.pop("<<", None)) is not None:
            key = node.keys.pop("<<")
            for other in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(other.value, dict):
                    raise WeatherproofError(
                        "yaml_syntax", "`<<` merges mappings", key.location, "write `<<: *name`"
                    )
                values, node.keys = other.value | values, other.keys | node.keys
        node.value = values
