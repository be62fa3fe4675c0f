"""A spec as read from its three files, before any of its formal text is understood."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location
from weatherproof.schemas.paper import StatedClaim, StatedFigure, StatedNarration

SPEC_ID = re.compile(r"[a-z][a-z0-9_]{0,53}")
"""With `_routines`, the longest is the longest name that Fortran allows."""

SpecKind = Literal["problem", "component", "profile", "infrastructure"]
Level = Literal["L0", "L1", "L2", "L3"]
"""Of a test. They sort in the order of their cost."""
DEFAULT_LEVEL: Level = "L2"
"""The highest that a run takes unless it is told otherwise."""
SourceKind = Literal["measured", "simulated", "synthetic"]
Part = Literal["scheme", "tests"]
"""Of a spec: what ``controlled_spec.md`` states, and what ``tests.md`` does."""

DEPENDENCY_SECTIONS: dict[SpecKind, str] = {
    "component": "components",
    "profile": "profiles",
    "infrastructure": "infrastructure",
    "problem": "problems",
}
"""Where ``deps.yaml`` lists each kind."""

_COMMENT_OR_TEXT = re.compile(
    r"""\#[^\n]*
    | (?: \b(?P<prefix>[A-Za-z]{1,2}) )? (?P<quote> (?P<long>"{3}|'{3}) | " | ' )
      (?P<text> (?: [^"'\\\n]+ | \\. | (?!(?P=quote))["'] | (?(long)\n|(?!)) )* ) (?P=quote)?
    """,
    re.DOTALL | re.VERBOSE,
)


class Metadata(Model):
    """The head of ``controlled_spec.md``."""

    spec_id: str
    spec_kind: SpecKind
    spec_version: str
    title: str = ""
    domain: str = "general"
    family: str = "general"
    assumptions: tuple[str, ...] = ()
    source_kind: dict[str, SourceKind] = {}
    """Of its NetCDF files."""
    fitted_to: dict[str, tuple[str, ...]] = {}
    """For a calibrated parameter: files, cases or claims of the spec, or words for other data."""


class Dependency(Model):
    """One entry of ``deps.yaml``."""

    spec_id: str
    spec_kind: SpecKind
    version_constraint: str = ""
    location: Location


class Quotation(NamedTuple):
    prefix: str
    """Letters before the opening quote, such as the ``f`` of an f-string."""
    quote: str
    text: str
    line: int
    """Of the source, from 1; the column is from 0."""
    column: int


class Source(Model):
    """Text in the spec language: a fenced block, or one expression from YAML.

    ``location`` is that of the first character. Every later line of ``code`` is the next line of
    the file, and starts at the same column.
    """

    code: str
    location: Location

    def quotations(self) -> Iterator[Quotation]:
        """All the text in quotes, as it is written. This needs no parsing, and so cannot fail."""
        line, line_start, seen = 1, 0, 0
        for found in _COMMENT_OR_TEXT.finditer(self.code):
            start = found.start()
            line += self.code.count("\n", seen, start)
            line_start, seen = self.code.rfind("\n", seen, start) + 1 or line_start, start
            if quote := found["quote"]:
                prefix = found["prefix"] or ""
                yield Quotation(prefix, quote, found["text"], line, start - line_start)


class CaseSource(Model):
    """One case. A sweep such as ``refine: {nx: [64, 128]}`` gives one for each position."""

    name: str
    """``base``, or ``refine-1`` and ``refine-2`` for a sweep."""
    values: dict[str, Source]
    """Parameter name to expression; a number is its text as written."""
    file: Source | None = None
    """The path of a NetCDF file, which gives what ``values`` does not."""
    location: Location


class TestSource(Model):
    name: str
    level: Level = "L1"
    cases: tuple[str, ...]
    """Names of cases, sweeps expanded, in the order given."""
    require: tuple[Source, ...] = ()
    xfail: Source | None = None
    needs: Literal["float64"] | None = None
    """In a coarser precision the test has no meaning, and is not applicable."""
    location: Location


class ClaimSource(Model):
    stated: StatedClaim
    quantity: Source
    formula: Source | None = None
    location: Location


class FigureSource(Model):
    stated: StatedFigure
    quantity: Source
    slice: dict[str, Source] = {}
    path_location: Location
    location: Location


class PaperSource(Model):
    claims: dict[str, ClaimSource] = {}
    figures: dict[str, FigureSource] = {}
    narration: StatedNarration | None = None
    location: Location


class Tests(Model):
    """``tests.md``: its formal blocks, and its YAML."""

    blocks: tuple[Source, ...] = ()
    cases: tuple[CaseSource, ...] = ()
    metrics: dict[str, Source] = {}
    tests: tuple[TestSource, ...] = ()
    paper: PaperSource | None = None


class Pages(Model):
    """The whole text of the two Markdown files, prose and blocks alike, line for line."""

    spec: str = ""
    tests: str = ""


class Spec(Model):
    directory: Path
    metadata: Metadata
    dependencies: tuple[Dependency, ...]
    blocks: tuple[Source, ...]
    """The formal blocks of ``controlled_spec.md``, in order."""
    tests: Tests
    pages: Pages = Pages()
    informal: tuple[Part, ...] = ()
    """What is stated only in prose, and so must be formalised. Never any part of a profile."""
    images: dict[str, bytes] = {}
    """Those of its paper's figures, by their paths in its folder."""
    data: dict[str, bytes] = {}
    """The NetCDF files that its formal text names, by their paths in its folder."""
    digest: str
    """Content id of all its files, the same however the text was saved (line ends, encoding)."""

    @property
    def spec_id(self) -> str:
        return self.metadata.spec_id
