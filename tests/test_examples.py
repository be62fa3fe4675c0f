"""Examples in the docs that cannot be run here are still put to the real parsers and readers."""

import ast
import inspect
import re
import shlex
from itertools import takewhile

import pytest
import yaml

import weatherproof
from tests.kernels.language.rig import compiled
from tests.test_docs import COMMANDS, PAGES, ROOT, blocks, options, page, prose
from weatherproof.actors.critics import own
from weatherproof.actors.probes.plans import load_checks
from weatherproof.conductor.planning.catalog import LIBRARY, Catalog
from weatherproof.conductor.releases.face import Face
from weatherproof.conductor.watch.policy import Policy
from weatherproof.kernels.reading.folder import read_metadata, read_spec
from weatherproof.schemas.binding import read_binding
from weatherproof.schemas.llm import read_config
from weatherproof.schemas.simspec_files import read_simspec
from weatherproof.schemas.sites import load_sites
from weatherproof.schemas.targets import Lowering, Target
from weatherproof.schemas.trials import TrialFile
from weatherproof.schemas.yaml_files import load_model

MADE_UP_SPECS = {"SPEC", "my_scheme", "ring", "smoother_shapiro", "wind/checks.yaml"}


def examples(*kinds, but=()):
    return [
        pytest.param(body, id=f"{path.stem}-{number}")
        for path in PAGES
        for number, (kind, body) in enumerate(blocks(path.read_text(encoding="utf-8")), 1)
        if kind in kinds and path.stem not in but
    ]


def command_lines(script):
    """The words after each ``weatherproof``. Of a synopsis, only those that are required."""
    for line in re.findall(r"(?m)(?:^|\$ |\$\(|\| |script: )weatherproof (.*)", script):
        words = shlex.split(re.sub(r" \[\S+\]|\|\w+|\)$", "", line), comments=True)
        yield list(takewhile(lambda word: word not in ("|", ">", "&&"), words))


@pytest.fixture(scope="module")
def bundled():
    return {entry.metadata.spec_id for entry in Catalog([]).entries()}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_commands_of_a_page_parse(path, bundled):
    for _, script in blocks(path.read_text(encoding="utf-8")):
        for name, *words in command_lines(script):
            given = COMMANDS[name].make_context(name, words).params
            assert given.get("spec") in {None, *bundled, *MADE_UP_SPECS}
    for name, rest in re.findall(r"`weatherproof (\w+)([^`]*)`", prose(path)):
        assert set(re.findall(r"--\w[\w-]*", rest)) <= options(COMMANDS[name])


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_files_that_a_page_names_are_there(path):
    folders = "actors|benchmarks|cluster|conductor|docs|kernels|schemas|tests|\\.ci"
    named = re.findall(rf"(?<![\w/.])(?:{folders})/[\w./-]*\w", path.read_text(encoding="utf-8"))
    assert [name for name in named if not (ROOT / name).exists()] == []


def in_a_spec(name, old, new, reader):
    def read(path):
        folder = weatherproof.new("ring", specs=path.parent)
        text = (folder / name).read_text().replace(old, new.format(path.read_text()), 1)
        assert path.read_text() in text
        (folder / name).write_text(text)
        return reader(folder)

    return read


READERS = {
    ("sites", "sites_version"): load_sites,
    ("target",): lambda path: load_model(path, Target, reason="target_invalid"),
    ("lowering",): lambda path: Lowering(**yaml.safe_load(path.read_text())["lowering"]),
    ("defaults",): read_config,
    ("binding_version",): read_binding,
    ("probe_version",): load_checks,
    ("trial_version",): lambda path: load_model(path, TrialFile, reason="trial_invalid"),
    ("physics", "watch"): lambda path: Policy(read_simspec(path)),
    ("cases",): in_a_spec("tests.md", "# Tests\n", "```yaml\n{}```\n", read_spec),
    ("source_kind",): in_a_spec("controlled_spec.md", "---\n", "---\n{}", read_metadata),
    ("validate",): lambda path: yaml.safe_load(path.read_text()),  # GitLab's
}
"""By the first key of an example."""


@pytest.mark.parametrize("text", examples("yaml", but=["checks-tutorial"]))  # it quotes real files
def test_a_yaml_example_is_read(text, tmp_path):
    first = next(iter(yaml.safe_load(text)))
    (read,) = (reader for keys, reader in READERS.items() if first in keys)
    (tmp_path / "example.yaml").write_text(text)
    read(tmp_path / "example.yaml")


@pytest.mark.parametrize("code", examples("python", but=["checks-tutorial", "python"]))
def test_a_python_example_calls_the_api_as_it_is(code):
    for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
        module, _, name = ast.unparse(call.func).rpartition(".")
        if module == "weatherproof":
            keywords = {keyword.arg: keyword.value for keyword in call.keywords}
            inspect.signature(getattr(weatherproof, name)).bind(*call.args, **keywords)


def test_the_critic_of_your_own_finds_a_jump(tmp_path, monkeypatch):
    monkeypatch.setattr(own, "_registered", {})
    (code,) = (body for kind, body in blocks(page("docs/checks.md")) if kind == "python")
    exec(code, {})  # noqa: S102
    (tmp_path / "run.csv").write_text("step,salt_max\n0,35\n1,35.5\n2,38\n")
    report = weatherproof.check_all({"physics": {}}, phase="pre", telemetry=tmp_path / "run.csv")
    assert "salinity jumps from 35.5 to 38" in str(report["checks"])


def test_the_spec_in_prose_has_its_metadata(tmp_path):
    spec, _ = (body for kind, body in blocks(page("docs/prose.md")) if kind == "markdown")
    (tmp_path / "controlled_spec.md").write_text(spec)
    assert read_metadata(tmp_path).spec_id == "smoother_shapiro"


def test_the_call_of_a_release_has_its_arguments():
    face = Face(compiled(LIBRARY / "problem/warm_rain_column"))
    (code,) = (body for kind, body in blocks(page("docs/releases.md")) if kind == "fortran")
    shown = dict(re.findall(r"%(\w+)\((.*)\)", code))
    inputs, state = ([one.name for one in part] for part in (face.given, face.passed))
    assert set(re.findall(r"(\w+)=", shown["initialise"])) == {*face.sizes, *inputs, "dt", "status"}
    assert set(re.findall(r"(\w+)=", shown["advance"])) == {*state, "steps", "status"}
