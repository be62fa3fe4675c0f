"""Versions, order and refusals of a dependency closure."""

from pathlib import Path

import pytest

from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.conductor.planning.closure import resolve
from weatherproof.schemas import specs
from weatherproof.schemas.errors import Location, WeatherproofError

TESTS = "```yaml\ncases: {base: {}}\ntests: {t: {cases: base, require: 1 < 2}}\n```"


def kind(spec_id: str) -> specs.SpecKind:
    return "profile" if "scheme" in spec_id else "problem" if "wave" in spec_id else "component"


def closure(folder: Path, graph: str) -> list[str]:
    """Resolve the first spec of a graph written as ``id version: need constraint, ...; ...``."""
    for entry in graph.split("; "):
        name, _, needs = entry.partition(": ")
        spec_id, version = name.split()
        head = f"spec_id: {spec_id}\nspec_kind: {kind(spec_id)}\n"
        sections = {"component": "", "profile": ""}
        for need in filter(None, needs.split(", ")):
            other, _, constraint = need.partition(" ")
            listed = "profile" if other.startswith("scheme") else "component"
            sections[listed] += (
                f"  - {{{listed}_id: {other}, version_constraint: '{constraint}'}}\n"
            )
        deps = "".join(f"  {listed}s:\n{lines}" for listed, lines in sections.items())
        (folder / name).mkdir()
        (folder / name / "controlled_spec.md").write_text(
            f"---\n{head}spec_version: {version}\n---"
        )
        (folder / name / "deps.yaml").write_text(f"{head}dependencies:\n{deps}")
        (folder / name / "tests.md").write_text(TESTS)
    catalog = Catalog([folder], library=folder / "none")
    resolved = resolve(catalog, [catalog.find(folder / graph.partition(":")[0])])
    return [spec.directory.name for spec in resolved.values()]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("wave 1: a, scheme; scheme 1: b; a 1: c; b 1: c; c 1", "c 1, a 1, b 1, scheme 1, wave 1"),
        ("wave 1: c, a; a 1: c <3; c 1; c 2; c 3", "c 2, a 1, wave 1"),
        # What only a rejected version needs or forbids counts for nothing.
        ("wave 1: a, b, c; b 1: a 1; a 1; a 2: c 1, absent, b; c 1; c 2", "a 1, b 1, c 2, wave 1"),
        ("wave 1: a <2; a 1; a 2: b nonsense", "a 1, wave 1"),
    ],
)
def test_order_and_versions(tmp_path: Path, graph: str, expected: str) -> None:
    assert closure(tmp_path, graph) == expected.split(", ")


@pytest.mark.parametrize(
    ("graph", "place", "words"),
    [
        ("wave 1: flx; flux 1", "wave 1/deps.yaml:5", "spec_unknown.*did you mean `flux`"),
        ("wave 1: a >=2; a 1", "wave 1/deps.yaml:5", "version_unsatisfied.*in the project: 1"),
        (
            "wave 1: a, c 2; a 1: c 1; c 1; c 2",
            "a 1/deps.yaml:5",
            "version_conflict.*`wave` asks for 2.*`a` asks for 1.*2, 1",
        ),
        ("wave 1: a; a 1: b; b 1: a", "b 1/deps.yaml:5", "a -> b -> a.*dependency_cycle"),
        ("a 1: b; b 1: a 2; a 2", "b 1/deps.yaml:5", "version_unsatisfied.*a 1: 1"),
        ("a 1: a", "a 1/deps.yaml:5", "a -> a"),
        ("a 1: wave; wave 1", "a 1/deps.yaml:5", "is a problem"),
        ("a 1: my_scheme; my_scheme 1", "a 1/deps.yaml:5", "list it under `profiles`"),
        ("scheme 1: scheme2; scheme2 1", "scheme 1/deps.yaml:6", "dependency_kind"),
        ("wave 1: a, a; a 1", "wave 1/deps.yaml:6", "selected_twice"),
        ("wave 1: a, scheme; scheme 1: a; a 1", "wave 1/deps.yaml:7", "directly on line 5"),
        (
            "wave 1: scheme, scheme2; scheme 1: a; scheme2 1: a; a 1",
            "wave 1/deps.yaml:7",
            "`scheme` on line 6.*`scheme2`",
        ),
        ("wave 1: a; a 1; a 2: b nonsense", "a 2/deps.yaml:5", "deps_invalid"),
    ],
)
def test_refusals(tmp_path: Path, graph: str, place: str, words: str) -> None:
    with pytest.raises(WeatherproofError, match=f"(?s)^[^:]*/{place}:.*{words}"):
        closure(tmp_path, graph)


def test_a_deep_ladder_needs_no_recursion_and_no_second_visit(tmp_path: Path) -> None:
    names, where = [f"n{n}" for n in range(10_000)], Location(path="deps.yaml")
    edges = [specs.Dependency(spec_id=n, spec_kind="component", location=where) for n in names]
    roots = [
        specs.Spec(
            directory=tmp_path,
            metadata=specs.Metadata(spec_id=name, spec_kind="component", spec_version="1"),
            dependencies=tuple(edges[n + 1 : n + 3]),
            blocks=(),
            tests=specs.Tests(),
            digest=name,
        )
        for n, name in enumerate(names)
    ]
    assert list(resolve(Catalog([]), roots)) == names[::-1]
