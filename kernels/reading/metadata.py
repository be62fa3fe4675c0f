"""Read the head of ``controlled_spec.md``: front matter, or a bullet list."""

import difflib
import re
from dataclasses import replace
from typing import get_args

from weatherproof.kernels.reading.markdown import Page
from weatherproof.kernels.reading.provenance import parse_fits, parse_source_kinds
from weatherproof.kernels.reading.shapes import Shapes
from weatherproof.kernels.reading.versions import is_version
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.specs import SPEC_ID, Metadata, SpecKind
from weatherproof.schemas.yaml_nodes import Excerpt, Node

_REQUIRED = {"spec_id": "my_flux", "spec_kind": "component", "spec_version": "1.0.0"}
_KEYS = (*Metadata.model_fields, "spec_format_version")
_FOLDER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_BULLET = re.compile(r"\s*[-*+]\s+")
_PAIR = re.compile(r"[`*]*+([\w-]++)[`*]*+\s*+[:\uff1a]\**\s*")
_QUOTED = re.compile(r"([`\"'])(.*?)\1")
_shapes = Shapes("metadata_invalid")


def parse_metadata(page: Page) -> Metadata:
    if (root := _declared(page)) is None:
        raise WeatherproofError(
            _shapes.reason,
            "this spec has no metadata",
            page.locate(0),
            "start the file with `spec_id`, `spec_kind` and `spec_version` between `---` lines",
        )
    _shapes.format_version(root, "spec_format_version")
    given = _shapes.mapping(root, "the metadata")
    for key in given:
        if key not in _KEYS and (meant := difflib.get_close_matches(key.lower(), _KEYS, 1, 0.8)):
            raise _shapes.error(
                root.keys[key], f"unknown key `{key}`", f"did you mean `{meant[0]}`?"
            )
    values = {key: node for key, node in given.items() if not node.is_null}
    for key, example in _REQUIRED.items():
        if key not in values:
            where = root.keys.get(key, root)
            raise _shapes.error(where, f"the metadata has no `{key}`", f"add `{key}: {example}`")
    title = _shapes.text(values["title"], "`title`") if "title" in values else page.title
    assumptions = _shapes.entries(values.get("assumptions"))
    return Metadata(
        spec_id=parse_id(values["spec_id"], _shapes),
        spec_kind=_shapes.choice(values["spec_kind"], "`spec_kind`", get_args(SpecKind)),
        spec_version=_version(values["spec_version"]),
        title=title,
        assumptions=tuple(_shapes.text(node, "an assumption") for node in assumptions),
        source_kind=parse_source_kinds(values),
        fitted_to=parse_fits(values),
        **{key: _folder(values[key], key) for key in ("domain", "family") if key in values},
    )


def _declared(page: Page) -> Node | None:
    """The front matter. If that has no required key, a bullet list is added to it."""
    if (head := page.head) is None:
        return _bullets(page)
    front = _shapes.mapping(head, "the front matter")
    if front.keys() & _REQUIRED.keys() or (bullets := _bullets(page)) is None:
        return head
    listed = _shapes.mapping(bullets, "the metadata")
    for key in (key for key in _KEYS if key in front and key in listed):
        raise _twice(head.keys[key], bullets.keys[key])
    return replace(bullets, value=front | listed, keys=head.keys | bullets.keys)


def _twice(first: Node, again: Node) -> WeatherproofError:
    message = f"`{again.value}` is given twice, first on line {first.location.line}"
    return WeatherproofError("duplicate_key", message, again.location, "remove one")


def parse_id(node: Node, shapes: Shapes) -> str:
    text = shapes.text(node, "a spec's id")
    if not SPEC_ID.fullmatch(text):
        hint = "use at most 54 of a-z, 0-9 and `_`, starting with a letter"
        raise shapes.error(node, f"`{text}` cannot be a spec's id", hint)
    return text


def _version(node: Node) -> str:
    if not is_version(text := _shapes.text(node, "`spec_version`")):
        raise _shapes.error(node, f"`{text}` is not a version", "write it like `1.0.0`")
    return text


def _folder(node: Node, key: str) -> str:
    if not _FOLDER.fullmatch(text := _shapes.text(node, f"`{key}`")):
        hint = "use at most 64 letters, digits, `_`, `-` and `.`, starting with a letter or digit"
        raise _shapes.error(node, f"`{key}` names a folder, so it cannot be `{text}`", hint)
    return text


def _bullets(page: Page) -> Node | None:
    """The first list that has a required key, as the mapping that front matter would give."""
    rows: list[int] = []
    found = False
    for row, line in page.prose.items():
        if bullet := _BULLET.match(line):
            pair = _PAIR.match(line, bullet.end())
            found = found or bool(pair and pair[1] in _REQUIRED)
            rows.append(row)
        elif line[:1].strip():
            if found:
                break
            rows = []
    return _as_mapping(page, rows) if found else None


def _as_mapping(page: Page, rows: list[int]) -> Node:
    text = Excerpt(page.path, 1, page.lines, page.lines)
    values: dict[str, Node] = {}
    root = Node(values, text, rows[0])
    assumptions: list[Node] = []
    key, margin = "", 0
    for row in rows:
        line = page.prose[row]
        start, indent = (
            len(line) - len(_BULLET.sub("", line, count=1)),
            len(line) - len(line.lstrip()),
        )
        if key == "assumptions" and indent > margin:
            assumptions += _values(line, start, text, row)
        elif pair := _PAIR.match(line, start):
            key, margin, name = pair[1], indent, Node(pair[1], text, row, pair.start(1))
            if key in values and key in _KEYS:
                raise _twice(root.keys[key], name)
            found = _values(line, pair.end(), text, row)
            root.keys[key], values[key] = name, found[0]
            if key == "assumptions":
                assumptions += [node for node in found if not node.is_null]
                values[key] = Node(assumptions, text, row)
        else:
            key = ""
    return root


def _values(line: str, start: int, text: Excerpt, row: int) -> list[Node]:
    """The quoted spans of the line if it goes on with one, else all the rest of it."""
    if _QUOTED.match(line, start):
        return [Node(span[2], text, row, span.start(2)) for span in _QUOTED.finditer(line, start)]
    return [Node(line[start:], text, row, start)]
