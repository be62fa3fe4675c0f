"""Which spec an id or a path stands for."""

from pathlib import Path

import pytest

from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.schemas.errors import WeatherproofError

TESTS = "```yaml\ncases: {base: {}}\ntests: {t: {cases: base, require: 1 < 2}}\n```"


def write(folder: Path, spec_id: str, version: str = "1.0.0") -> Path:
    folder.mkdir(parents=True)
    head = f"spec_id: {spec_id}\nspec_kind: component\n"
    (folder / "controlled_spec.md").write_text(f"---\n{head}spec_version: {version}\n---\n")
    (folder / "deps.yaml").write_text(head)
    (folder / "tests.md").write_text(TESTS)
    return folder


@pytest.fixture
def catalog(tmp_path: Path) -> Catalog:
    write(tmp_path / "library/flux", "flux", "9.0")
    write(tmp_path / "library/euler", "euler")
    return Catalog([tmp_path / "spec", tmp_path / "absent"], library=tmp_path / "library")


def test_the_project_shadows_the_library(tmp_path: Path, catalog: Catalog) -> None:
    write(tmp_path / "spec/component/dynamics/old", "flux", "1.9")
    newest = write(tmp_path / "spec/new", "flux", "1.10")
    write(tmp_path / "spec/.trash/flux", "flux", "3.0")
    (tmp_path / "spec/README.md").write_text("Our specs")
    (tmp_path / "spec/up").symlink_to(tmp_path / "spec")
    (tmp_path / "spec/knot").symlink_to("knot")
    assert [(e.metadata.spec_id, e.metadata.spec_version, e.origin) for e in catalog.entries()] == [
        ("euler", "1.0.0", "library"),
        ("flux", "1.10", "project"),
        ("flux", "1.9", "project"),
    ]
    assert catalog.find("flux").directory == newest
    assert not catalog.problems


def test_a_directory_wins_over_its_id(tmp_path: Path, catalog: Catalog) -> None:
    folder = write(tmp_path / "elsewhere", "flux", "0.1")
    for name in (folder, f"{folder}/", folder / "controlled_spec.md", "flux"):
        assert catalog.find(name).directory == folder


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("controlled_spec.md", "---\nspec_id: [\n---", "yaml_syntax"),
        ("controlled_spec.md", None, "file_missing"),
        ("tests.md", "", "tests_invalid"),
    ],
)
def test_a_broken_spec_stops_only_itself(
    tmp_path: Path, catalog: Catalog, name: str, text: str | None, reason: str
) -> None:
    path = write(tmp_path / "spec/mine", "flux") / name
    path.unlink()
    if text is not None:
        path.write_text(text)
    assert catalog.find("euler").spec_id == "euler"
    assert [problem.reason for problem in catalog.problems] == [reason]
    with pytest.raises(WeatherproofError, match=reason):
        catalog.find("flux")


def test_one_version_twice(tmp_path: Path, catalog: Catalog) -> None:
    write(tmp_path / "spec/a", "flux", "1.0")
    write(tmp_path / "spec/b", "flux", "1.0.0")
    with pytest.raises(WeatherproofError, match=r"spec/b.*also in .*spec/a.*spec_duplicate"):
        catalog.find("flux")


def test_unknown_names(tmp_path: Path, catalog: Catalog) -> None:
    with pytest.raises(WeatherproofError, match="did you mean `euler`"):
        catalog.find("eulr")
    with pytest.raises(WeatherproofError, match="has no controlled_spec"):
        catalog.find(tmp_path)
    for name in ("", "x" * 5000, "a\0b", "no/such/folder"):
        with pytest.raises(WeatherproofError, match="spec_unknown"):
            catalog.find(name)
