"""Read what a spec says of its data: each file's ``source_kind``, and what was ``fitted_to`` it."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import get_args

from weatherproof.kernels.reading.markdown import Page
from weatherproof.kernels.reading.shapes import Shapes
from weatherproof.schemas.errors import Location, near_miss
from weatherproof.schemas.specs import SourceKind
from weatherproof.schemas.yaml_nodes import Node

_shapes = Shapes("metadata_invalid")


def parse_source_kinds(values: Mapping[str, Node]) -> dict[str, SourceKind]:
    return {
        name: _shapes.choice(node, f"the `source_kind` of `{name}`", get_args(SourceKind))
        for name, node in _section(values, "source_kind").items()
    }


def parse_fits(values: Mapping[str, Node]) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(
            _shapes.text(one, f"what `{name}` was fitted to")
            for one in _shapes.entries(node) or [node]
        )
        for name, node in _section(values, "fitted_to").items()
    }


def fitted_files(page: Page) -> Iterator[tuple[str, Location]]:
    """They are part of the spec, even if no formula reads them."""
    for node in _section(_head(page), "fitted_to").values():
        for one in _shapes.entries(node):
            if (name := _shapes.text(one, "a name")).endswith(".nc"):
                yield name, one.location


def refuse_strangers(page: Page, formal: str, files: Collection[str]) -> None:
    """A declaration about a misspelt name would be held to nothing."""
    head = _head(page)
    words = set(re.findall(r"[^\W\d]\w*", formal))
    for key, known, what in (("source_kind", files, "file"), ("fitted_to", words, "name")):
        for name in (name for name in _section(head, key) if name not in known):
            message = f"`{key}` speaks of `{name}`, and the spec uses no such {what}"
            raise _shapes.error(head[key].keys[name], message, near_miss(name, known))


def _head(page: Page) -> Mapping[str, Node]:
    return _shapes.mapping(page.head, "the front matter") if page.head else {}


def _section(values: Mapping[str, Node], key: str) -> dict[str, Node]:
    if key in values and isinstance(values[key].value, str) and not values[key].is_null:
        example = "{obs.nc: measured}" if key == "source_kind" else "{kappa: obs.nc}"
        hint = f"in the front matter, write `{key}: {example}`"
        raise _shapes.error(values[key], f"`{key}` should be a mapping", hint)
    return _shapes.mapping(values[key], f"`{key}`") if key in values else {}
