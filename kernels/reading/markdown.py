"""Split a Markdown page into front matter, fenced blocks and prose, by line."""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import Source
from weatherproof.schemas.yaml_nodes import Node, parse_yaml

YAML_WORDS = frozenset({"yaml", "yml"})

_MARKER = r"(?:[-*+]|[0-9]{1,9}[.)])[ \t]"
_LIST_ITEM = re.compile(rf"[ \t]*{_MARKER}")
_FENCE = re.compile(rf"((?:[ \t>]|{_MARKER})*+)(`{{3,}}+(?!.*`)|~{{3,}})(.*)")
_CODE_OR_COMMENT = re.compile(r"``[^`]+``|`[^`]+`|<!--")
_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(.+)")
_MISTYPED = {
    "python spec": re.compile(r"specs|sepc|spce|psec|spe|spc|(python|py)[-_:]?spec"),
    "yaml": re.compile(r"ymal|yalm|ayml|yam|yal|yaml[l:]"),
}


@dataclass(frozen=True)
class Block:
    page: "Page"
    words: frozenset[str]
    """Those of the info string."""
    rows: range
    """Between the fences, counted from 0."""

    def _dedented(self) -> tuple[list[str], int]:
        lines = self.page.lines[self.rows.start : self.rows.stop]
        indents = [line[: len(line) - len(line.lstrip())] for line in lines if line]
        margin = len(os.path.commonprefix(indents))  # noqa: RUF071 (by character is what we want)
        return [line[margin:] for line in lines], margin

    def source(self) -> Source:
        lines, margin = self._dedented()
        blank = next((count for count, line in enumerate(lines) if line), 0)
        where = self.page.locate(self.rows.start + blank, margin)
        return Source(code="\n".join(lines[blank:]).rstrip(), location=where)

    def yaml(self) -> Node:
        start, stop = self.rows.start, self.rows.stop
        written = self.page.lines[start:stop]
        return parse_yaml(
            self._dedented()[0], self.page.path, first_line=start + 1, written=written
        )


class Page:
    def __init__(self, lines: list[str], path: str, *, front_matter: bool = False) -> None:
        self.lines, self.path = lines, path
        self.front_matter = self._front_matter() if front_matter else None
        self.blocks: list[Block] = []
        self.prose: dict[int, str] = {}
        """By row, with comments blanked out."""
        row = self.front_matter.rows.stop + 1 if self.front_matter else 0
        in_list = False
        while row < len(lines):
            line = lines[row]
            if line[:1].strip() or _LIST_ITEM.match(line):
                in_list = bool(_LIST_ITEM.match(line))
            fence = _FENCE.match(line)
            row = self._block(row, fence, in_list) if fence else self._prose(row)

    @cached_property
    def head(self) -> Node | None:
        """The front matter, parsed."""
        return self.front_matter.yaml() if self.front_matter else None

    @property
    def title(self) -> str:
        for row, line in self.prose.items():
            if heading := _HEADING.match(line):
                text = heading[1].rstrip("#")
                return (text if text.endswith(" ") else heading[1]).strip()
            if line and set(self.prose.get(row + 1, "")) == {"="}:
                return line.strip()
        return ""

    @property
    def has_words(self) -> bool:
        """Whether its prose is more than headings."""
        return any(line.strip() and not _HEADING.match(line) for line in self.prose.values())

    def locate(self, row: int, column: int = 0, width: int = 1) -> Location:
        text = self.lines[row]
        return Location(path=self.path, line=row + 1, column=column + 1, width=width, text=text)

    def _front_matter(self) -> Block | None:
        start = next((row for row, line in enumerate(self.lines) if line), 0)
        if self.lines[start] != "---":
            return None
        for row in range(start + 1, len(self.lines)):
            if self.lines[row] in ("---", "..."):
                return Block(self, YAML_WORDS, range(start + 1, row))
        raise self._unclosed(start, 0, "front matter", "---")

    def _block(self, start: int, fence: re.Match[str], in_list: bool) -> int:
        """Take the block that opens at ``start``, and return the row after it."""
        lead, ticks, info = fence.groups()
        words, indent = _words(info), len(lead.expandtabs(4))
        for meant in (m for m, typos in _MISTYPED.items() if any(map(typos.fullmatch, words))):
            raise WeatherproofError(
                "markdown_ambiguous",
                f"`{info.strip()}` does not mark a formal block",
                self.locate(start, fence.start(3), len(info)),
                f"did you mean `{meant}`?",
            )
        if ">" in lead or (indent >= 4 and not in_list):
            if not _is_read(words):
                return start + 1
            raise WeatherproofError(
                "markdown_ambiguous",
                "this block is quoted or indented, so it may be only an example",
                self.locate(start, len(lead), len(ticks)),
                "move it to the margin to have it read, or remove the word after the fence",
            )
        for row in range(start + 1, len(self.lines)):
            line = self.lines[row]
            text = line.lstrip()
            if not text.startswith(ticks) or len(line.expandtabs(4)) - len(text) > indent + 3:
                continue
            if not (rest := text.lstrip(ticks[0])):
                self.blocks.append(Block(self, words, range(start + 1, row)))
                return row + 1
            if _is_read(words | _words(rest)):
                break  # the next block opens, and this one would swallow it
        raise self._unclosed(start, len(lead), "block", ticks)

    def _prose(self, row: int) -> int:
        """Take a line and any comments that start on it, and return the row after them."""
        line, position = self.lines[row], 0
        shown: list[str] = []
        while match := _CODE_OR_COMMENT.search(line, position):
            if match[0] != "<!--":
                shown.append(line[position : match.end()])
                position = match.end()
                continue
            opened, start = row, match.start()
            shown.append(line[position:start])
            while (end := line.find("-->", start)) < 0:
                self.prose[row] = "".join(shown).rstrip()
                row, start, shown = row + 1, 0, []
                if row == len(self.lines):
                    raise self._unclosed(opened, match.start(), "comment", "-->")
                line = self.lines[row]
            position = end + 3
            shown.append(" " * (position - start))
        self.prose[row] = ("".join(shown) + line[position:]).rstrip()
        return row + 1

    def _unclosed(self, row: int, column: int, what: str, closer: str) -> WeatherproofError:
        return WeatherproofError(
            "markdown_unclosed",
            f"this {what} is never closed",
            self.locate(row, column, len(closer)),
            f"end it with {closer} on a line of its own",
        )


def _words(info: str) -> frozenset[str]:
    return frozenset(word.lstrip(".") for word in re.findall(r"[^\s,{}]+", info.lower()))


def _is_read(words: frozenset[str]) -> bool:
    return "spec" in words or bool(words & YAML_WORDS)
