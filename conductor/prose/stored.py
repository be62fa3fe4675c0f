"""Formalisations in a workspace. Each belongs to its prose alone, so that nothing re-rolls it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from weatherproof.conductor.prose.sealing import judging
from weatherproof.conductor.store.workspace import Content, Workspace, read_checked, read_record
from weatherproof.kernels.reading import SPEC_FILES, read_spec
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.formal import FixedScheme, FixedTests, FormalMeta, TestsDraft
from weatherproof.schemas.specs import Pages, Spec

SCHEME_PAGE, _, TESTS_PAGE = SPEC_FILES
_META, _SCHEME, _SHOWN = "formal_meta.json", "scheme.json", "shown_to_the_writer.md"


@dataclass(frozen=True)
class Formalised:
    spec: Spec
    folder: Path
    scheme_prose: str | None


def recall(root: Path, spec: Spec) -> Formalised | None:
    folder = _home(root, spec) / spec.digest
    if not folder.is_dir():
        return None
    checked = read_checked(folder, read_record(folder / _META, FormalMeta).files)
    texts = {name: content.decode() for name, content in checked.items()}
    pages = Pages(spec=texts[SCHEME_PAGE], tests=texts[TESTS_PAGE])
    return Formalised(read_spec(spec.directory, pages, kept_in=folder), folder, texts.get(_SHOWN))


def keep(workspace: Workspace, spec: Spec, pages: Pages, shown: str | None, run: str) -> None:
    texts = {SCHEME_PAGE: pages.spec + "\n", TESTS_PAGE: pages.tests + "\n"}
    texts |= {} if shown is None else {_SHOWN: shown + "\n"}
    ids = {name: content_id(text) for name, text in texts.items()}
    files: dict[str, Content] = {
        **texts,
        _META: FormalMeta(spec_id=spec.spec_id, orchestration_id=run, files=ids),
    }
    workspace.publish(_home(workspace.root, spec) / spec.digest, files)


def recall_scheme(root: Path, spec: Spec) -> FixedScheme | None:
    folder = _scheme_folder(root, spec)
    return read_record(folder / _SCHEME, FixedScheme) if folder.is_dir() else None


def keep_scheme(workspace: Workspace, spec: Spec, scheme: FixedScheme) -> FixedScheme:
    """Gives the one that stands, which is another conductor's if that got there first."""
    folder = _scheme_folder(workspace.root, spec)
    workspace.publish(folder, {_SCHEME: scheme})
    return read_record(folder / _SCHEME, FixedScheme)


def recall_tests(root: Path, spec: Spec, shown: str | None) -> TestsDraft | None:
    """The last that were fixed for what the spec says of its tests, whatever its scheme was."""
    path = _tests_file(root, spec, shown)
    return read_record(path, FixedTests).draft if path.exists() else None


def keep_tests(workspace: Workspace, spec: Spec, shown: str | None, draft: TestsDraft) -> None:
    workspace.replace(_tests_file(workspace.root, spec, shown), FixedTests(draft=draft))


def formal_closure(root: Path, closure: Mapping[str, Spec]) -> dict[str, Spec]:
    """For a command that calls no model: each prose spec as an earlier run formalised it."""
    formal = dict(closure)
    for name, spec in closure.items():
        if spec.informal:
            if (found := recall(root, spec)) is None:
                raise absent(root, spec)
            formal[name] = found.spec
    return formal


def absent(root: Path, spec: Spec) -> WeatherproofError:
    name = spec.spec_id
    where = Location(path=str(spec.directory / TESTS_PAGE))
    if "scheme" in spec.informal:
        where = Location(path=str(spec.directory / SCHEME_PAGE))
    message = f"`{name}` is in prose, and has not been formalised in this workspace"
    if any(_home(root, spec).glob(f"*/{_META}")):
        message = f"`{name}` has changed since a model formalised it"
    hint = f"`weatherproof run {name} compile` has a model write its formal blocks"
    return WeatherproofError("not_formalised", message, where, hint)


def refuse_unaccepted(closure: Mapping[str, Spec], command: str) -> None:
    for name, spec in closure.items():
        if spec.informal:
            raise WeatherproofError(
                "not_accepted",
                f"`{command}` takes only formal specs, and `{name}` is still in prose",
                Location(path=str(spec.directory)),
                f"`weatherproof run {name}` has a model formalise it; read the result, and then "
                f"`weatherproof accept {name}`",
            )


def _home(root: Path, spec: Spec) -> Path:
    return root / "formal" / spec.spec_id


def _tests_file(root: Path, spec: Spec, shown: str | None) -> Path:
    said = content_id(spec.pages.tests, *judging(spec.pages.spec, shown))
    return _home(root, spec) / f"tests-{said}.json"


def _scheme_folder(root: Path, spec: Spec) -> Path:
    """Editing tests that are prose keeps the scheme. Formal ones have told it their names."""
    tests = "" if "tests" in spec.informal else spec.pages.tests
    beneath = sorted(edge.spec_id for edge in spec.dependencies)
    return _home(root, spec) / f"scheme-{content_id(spec.pages.spec, tests, *beneath)}"
