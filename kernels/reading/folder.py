"""Put a spec together from the files in its folder."""

import os
import re
from pathlib import Path

from weatherproof.kernels.reading.data import read_data
from weatherproof.kernels.reading.dependencies import parse_dependencies
from weatherproof.kernels.reading.images import read_images
from weatherproof.kernels.reading.markdown import YAML_WORDS, Page
from weatherproof.kernels.reading.metadata import parse_metadata
from weatherproof.kernels.reading.provenance import fitted_files, refuse_strangers
from weatherproof.kernels.reading.suite import is_prose, parse_tests
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.specs import SPEC_ID, Metadata, Pages, Part, Spec, Tests
from weatherproof.schemas.text_files import read_text

SPEC_FILES = ("controlled_spec.md", "deps.yaml", "tests.md")
MAX_BYTES = 2**20

_DECLARATION = re.compile(rf"[-*+`\s]*spec_id[`*:'\"\s]+({SPEC_ID.pattern})[`'\"]?( +#.*)?")
_WATCH = re.compile(r"(?m)^(bounded|conserved|require|stability)\(")
_TESTS = re.compile(r"(?ms)\A(?=.*^tests:).*\b(require|xfail):")


def read_metadata(directory: Path) -> Metadata:
    """Read ``controlled_spec.md`` alone."""
    path = directory / SPEC_FILES[0]
    return parse_metadata(Page(_lines(path), str(path), front_matter=True))


def read_spec(directory: Path, pages: Pages | None = None, kept_in: Path | None = None) -> Spec:
    """With ``pages``, the spec as it would be if its two Markdown files held that text.

    If that text is ``kept_in`` another folder, places point there.
    """
    spec_path, _, tests_path = ((kept_in or directory) / name for name in SPEC_FILES)
    deps_path = directory / SPEC_FILES[1]
    spec_lines = _split(pages.spec) if pages else _lines(spec_path)
    page = Page(spec_lines, str(spec_path), front_matter=True)
    metadata = parse_metadata(page)
    _refuse_unread_checks(page, reads_yaml=False)
    deps_lines = _lines(deps_path)
    dependencies = parse_dependencies(deps_lines, str(deps_path), metadata)
    blocks = tuple(block.source() for block in page.blocks if "spec" in block.words)
    is_profile = metadata.spec_kind == "profile"
    informal: list[Part] = [] if blocks or not page.has_words else ["scheme"]
    tests, tests_lines = Tests(), []
    if not is_profile or os.path.lexists(tests_path):
        tests_lines = _split(pages.tests) if pages else _lines(tests_path)
        tests_page = Page(tests_lines, str(tests_path))
        _refuse_unread_checks(tests_page, reads_yaml=True)
        if is_prose(tests_page):
            informal.append("tests")
        else:
            tests = parse_tests(tests_page)
    images = read_images(directory, tests.paper.figures.values() if tests.paper else ())
    data = read_data(directory, blocks, tests, fitted_files(page))
    if not informal:
        refuse_strangers(page, "\n".join(one.code for one in (*blocks, *tests.blocks)), data)
    texts = map("\n".join, (page.lines, deps_lines, tests_lines))
    return Spec(
        directory=directory,
        metadata=metadata,
        dependencies=dependencies,
        blocks=blocks,
        tests=tests,
        pages=Pages(spec="\n".join(spec_lines), tests="\n".join(tests_lines)),
        informal=() if is_profile else tuple(informal),
        images=images,
        data=data,
        digest=content_id(*texts, *images.values(), *data.values()),
    )


def _refuse_unread_checks(page: Page, *, reads_yaml: bool) -> None:
    """Taken for prose, they would be dropped from a spec that could still pass."""
    for block in page.blocks:
        code, is_bare = block.source().code, not block.words
        if (is_bare or block.words <= {"python", "py"}) and (found := _WATCH.search(code)):
            what, way = f"`{found[1]}`", "mark it `python spec`"
        elif (is_bare or (block.words & YAML_WORDS and not reads_yaml)) and _TESTS.match(code):
            what, way = "tests", "mark it `yaml`" if reads_yaml else "move it to tests.md"
        else:
            continue
        raise WeatherproofError(
            "markdown_ambiguous",
            f"this block holds {what}, but would be taken for prose",
            page.locate(block.rows.start - 1),
            f"{way}; or, if it is only an example, mark it `text`",
        )


def declared_ids(directory: Path) -> set[str]:
    """The ids that a spec which cannot be read seems to claim, else its folder's name."""
    ids = set()
    for name in SPEC_FILES[:2]:
        try:
            lines = _lines(directory / name)
        except WeatherproofError:
            continue  # the caller already holds this spec's error
        ids |= {match[1] for line in lines if (match := _DECLARATION.fullmatch(line))}
    return ids or {directory.name}


def _lines(path: Path) -> list[str]:
    return _split(read_text(path, max_bytes=MAX_BYTES))


def _split(text: str) -> list[str]:
    # Text pasted from a web page or a paper has no-break spaces, which Python's syntax refuses.
    return [line.rstrip() for line in text.replace("\xa0", " ").rstrip().split("\n")]
