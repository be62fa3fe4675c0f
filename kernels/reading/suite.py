"""Read ``tests.md``: cases, metrics, tests and the paper."""

import re
from typing import Literal, get_args

from weatherproof.kernels.reading import atmofab
from weatherproof.kernels.reading.entries import limit, named, refuse_split, shapes, source
from weatherproof.kernels.reading.markdown import YAML_WORDS, Block, Page
from weatherproof.kernels.reading.paper import parse_paper
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.specs import CaseSource, Level, Source, Tests, TestSource
from weatherproof.schemas.verdicts import ADDED_TESTS
from weatherproof.schemas.yaml_nodes import Node

MAX_ENTRIES = 1000
"""Of cases (with sweeps expanded), of metrics and of tests."""
MAX_VALUES = 100
"""Of a case's parameters, and of a test's requirements."""

_SECTIONS = ("cases", "metrics", "tests")
_OUR_KEY = re.compile(r"^(cases|metrics|tests|paper|tests_version):", re.MULTILINE)
_COMPARES = re.compile(r"[<>]|[=!]=")
_NEEDS: tuple[Literal["float64"]] = ("float64",)

Section = dict[str, tuple[Node, Node]]
"""By name, the key and its value."""


def is_prose(page: Page) -> bool:
    """Whether the page states its tests in words alone."""
    formal = _yaml_blocks(page) or any("spec" in block.words for block in page.blocks)
    return page.has_words and not formal


def _yaml_blocks(page: Page) -> list[Block]:
    """In a page with atmofab's heading, YAML is part of the prose unless it has a key of ours."""
    blocks = [block for block in page.blocks if block.words & YAML_WORDS]
    if atmofab.wrote_tests(page):
        return [block for block in blocks if _OUR_KEY.search(block.source().code)]
    return blocks


def parse_tests(page: Page) -> Tests:
    roots = [block.yaml() for block in _yaml_blocks(page)]
    sections = _sections(roots)
    if not sections["tests"]:
        raise WeatherproofError(
            shapes.reason,
            "there are no tests here",
            page.locate(0),
            "add a ```yaml block with `cases:` and `tests:`",
        )
    cases: list[CaseSource] = []
    members: dict[str, list[str]] = {}
    for name, (key, node) in sections["cases"].items():
        expanded = _cases(name, key, node)
        cases += expanded
        limit(cases, MAX_ENTRIES, key, "cases")
        members[name] = [case.name for case in expanded]
        members |= {case.name: [case.name] for case in expanded}
    tests = [_test(name, key, node, members) for name, (key, node) in sections["tests"].items()]
    used = {name for test in tests for name in test.cases}
    doomed = {name for test in tests if test.xfail for name in test.cases}
    if paper := parse_paper(roots, members, doomed):
        used |= {claim.stated.case for claim in paper.claims.values()}
        used |= {figure.stated.case for figure in paper.figures.values()}
    for case in cases:
        if case.name not in used:
            message, hint = f"no test uses `{case.name}`", "name it in a test, or remove it"
            raise WeatherproofError(shapes.reason, message, case.location, hint)
    formal = (b for b in page.blocks if "spec" in b.words and not b.words & YAML_WORDS)
    return Tests(
        blocks=tuple(block.source() for block in formal),
        cases=tuple(cases),
        metrics={
            name: source(node, f"the metric `{name}`")
            for name, (_, node) in sections["metrics"].items()
        },
        tests=tuple(tests),
        paper=paper,
    )


def _sections(roots: list[Node]) -> dict[str, Section]:
    for root in roots:
        shapes.format_version(root, "tests_version")
    sections: dict[str, Section] = {name: {} for name in _SECTIONS}
    for root in roots:
        keys = (*_SECTIONS, "paper", "tests_version")
        values = shapes.mapping(root, "a YAML block of tests.md", keys)
        if not values:
            hint = "give it `cases`, `metrics` or `tests`, or remove it"
            raise shapes.error(root, "this YAML block is empty", hint)
        for title, node in values.items():
            if title not in sections or node.value == []:
                continue
            section = sections[title]
            for name, value in named(node, f"`{title}`").items():
                key = node.keys[name]
                if name in section:
                    first = section[name][0].location.line
                    message = f"`{name}` is given twice, first on line {first}"
                    raise WeatherproofError("duplicate_key", message, key.location, "rename one")
                section[name] = key, value
                limit(section, MAX_ENTRIES, key, title)
    return sections


def _cases(name: str, key: Node, node: Node) -> list[CaseSource]:
    values = named(node, f"the case `{name}`")
    limit(values, MAX_VALUES, key, "parameters")
    file = source(values["from"], "`from`") if "from" in values else None
    values = {parameter: value for parameter, value in values.items() if parameter != "from"}
    fixed: dict[str, Source] = {}
    swept: dict[str, list[Source]] = {}
    length = 0
    for parameter, value in values.items():
        if not isinstance(value.value, list):
            fixed[parameter] = source(value, f"`{parameter}`")
            continue
        entries = _entries(value)
        limit(entries, MAX_ENTRIES, key, "cases")
        if not entries:
            raise shapes.error(value, f"the sweep over `{parameter}` is empty", "give it values")
        if swept and len(entries) != length:
            message = f"`{parameter}` has {len(entries)} values and `{next(iter(swept))}` {length}"
            raise shapes.error(value, message, "lists go in step, so make them equally long")
        length = len(entries)
        swept[parameter] = [source(entry, f"a value of `{parameter}`") for entry in entries]
    where = key.location
    return [
        CaseSource(
            name=f"{name}-{n + 1}" if swept else name,
            values={p: swept[p][n] if p in swept else fixed[p] for p in values},
            file=file,
            location=where,
        )
        for n in range(length or 1)
    ]


def _test(name: str, key: Node, node: Node, members: dict[str, list[str]]) -> TestSource:
    what = f"the test `{name}`"
    if name in ADDED_TESTS:
        raise shapes.error(key, f"Weatherproof adds a test called `{name}`", "choose another name")
    refuse_split(node)
    given = shapes.mapping(node, what, ("level", "cases", "require", "xfail", "needs"))
    values = {field: value for field, value in given.items() if not value.is_null}
    cases: dict[str, None] = {}
    for entry in _entries(values.get("cases")):
        if (case := shapes.text(entry, "a case's name")) not in members:
            hint = f"write `[{case}]`" if "," in case else near_miss(case, members)
            raise shapes.error(entry, f"unknown case `{case}`", hint or "add it under `cases:`")
        for member in members[case]:
            if member in cases:
                raise shapes.error(entry, f"{what} names `{member}` twice", "remove one")
            cases[member] = None
    if not cases:
        hint = "add `cases: base`; the case `base: {}` takes every default"
        raise shapes.error(key, f"{what} names no cases", hint)
    require, xfail = _entries(values.get("require")), values.get("xfail")
    limit(require, MAX_VALUES, key, "requirements")
    if bool(require) == bool(xfail):
        has = "both `require` and" if xfail else "neither `require` nor"
        hint = "`require` lists what must hold; `xfail` names the check that must stop the run"
        raise shapes.error(key, f"{what} has {has} `xfail`", hint)
    level, needs = values.get("level"), values.get("needs")
    return TestSource(
        name=name,
        level=shapes.choice(level, "`level`", get_args(Level)) if level else "L1",
        cases=tuple(cases),
        require=tuple(map(_requirement, require)),
        xfail=source(xfail, "`xfail`") if xfail else None,
        needs=shapes.choice(needs, "`needs`", _NEEDS) if needs else None,
        location=key.location,
    )


def _requirement(node: Node) -> Source:
    """YAML joins an entry that is indented too far to the one above, and its dash is a minus."""
    found = source(node, "a requirement")
    first = (found.location.text or "")[(found.location.column or 1) - 1 :]
    rest = found.code.removeprefix(first)
    if not node.style and rest.startswith(" - ") and all(map(_COMPARES.search, (first, rest))):
        message = "the next line is indented further, so it would be subtracted from this one"
        raise shapes.error(node, message, "for two requirements, line them up; for one, quote it")
    return found


def _entries(node: Node | None) -> list[Node]:
    if node:
        refuse_split(node)
    return shapes.entries(node)
