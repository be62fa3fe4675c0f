"""The docs say what the product does: their examples run, and their lists are the source's."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import get_args

import pytest
import typer.main

import weatherproof
from weatherproof.conductor.cli import app
from weatherproof.conductor.planning.catalog import LIBRARY, Catalog
from weatherproof.kernels.cuda import backend as cuda
from weatherproof.schemas.events import Event
from weatherproof.schemas.sites import Site, Toolchain
from weatherproof.schemas.targets import Block, Libraries, Lowering, Target

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
COMMANDS = typer.main.get_command(app).commands
FENCE = re.compile(r"^(`{3,})([^\n]*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(text):
    return [(kind, body) for _, kind, body in FENCE.findall(text)]


def section(title, name="commands"):
    return page(f"docs/{name}.md").split(f"\n## {title}\n")[1].split("\n## ")[0]


def rows(text):
    """The cells of each table row that starts with a name in backticks."""
    return [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| `")]


def names(cell):
    return re.findall(r"`([\w-]+)[^`]*`", cell)


def listed(text):
    return {name for row in rows(text) for name in names(row[0])}


def steady(line):
    """The line without what differs between machines and runs: ids, timings and round-off."""
    line = re.sub(r"\b[0-9a-f]{16}(-[0-9a-f]{8})?\b", "ID", line.strip())
    line = re.sub(r"\b\d{8}T\d{12}-[0-9a-f]{4}\b", "RUN", line)
    line = re.sub(r"in [\d.]+ s$|at \S+ million", "TIMING", line)
    if (
        " against " in line or " reaches " in line or "drift(" in line
    ):  # a drift, or an instability that grew out of round-off
        return re.sub(r"-?\d[\d.]*(e[-+]\d+)?", "N", line)
    return re.sub(r"\b(0|[\d.]+e-1[5-9]) <= ", "ROUND-OFF <= ", line)


def assert_among(shown, real):
    """Order is not checked, since nodes and cases finish in any."""
    lines = set(map(steady, real.splitlines()))
    missing = [
        line for line in shown.splitlines() if line.strip(" .") and steady(line) not in lines
    ]
    assert not missing, "\n".join(["the page shows", *missing, "which is not in", real[-8000:]])


def execute(argv, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    return subprocess.run(
        argv,
        cwd=folder,
        env=environment | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
        check=False,
    )


def replay(session, folder):
    """A command must exit with 0, unless `echo $?` follows it to show another code."""
    steps = re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", session, re.MULTILINE
    )
    assert steps, session
    for command, shown, code in steps:
        done = execute(["bash", "-c", command], folder)
        assert done.returncode == int(code or 0), f"$ {command}\n{done.stdout}"
        assert_among(shown, done.stdout)


def edit(diff, folder):
    name, old, new = re.fullmatch(r"--- (.*)\n-(.*\n)\+(.*\n)", diff).groups()
    text = (folder / name).read_text(encoding="utf-8")
    assert text.count(old) == 1, f"{name} does not have the line {old}"
    (folder / name).write_text(text.replace(old, new), encoding="utf-8")


def contents(folder, pattern):
    return "\n".join(path.read_text(encoding="utf-8") for path in folder.glob(pattern))


def test_the_tutorial_goes_as_it_shows(tmp_path):
    printed = ""
    for kind, body in blocks(page("docs/tutorial.md")):
        match kind:
            case "console":
                replay(body, tmp_path)
            case "diff":
                edit(body, tmp_path)
            case "python spec":
                assert_among(body, contents(tmp_path, "spec/*/*.md"))
            case "fortran":
                assert_among(body, contents(tmp_path, "workspace/pipelines/ring/**/kernel.f90"))
            case "python":
                done = execute([sys.executable, "-c", body], tmp_path)
                assert done.returncode == 0, done.stdout
                printed = done.stdout
            case "text":
                assert body == printed
            case _:
                pytest.fail(f"nothing checks a block of `{kind}`")


def test_the_tutorial_on_checks_goes_as_it_shows(tmp_path):
    shutil.copytree(ROOT / "docs/double_slit", tmp_path, dirs_exist_ok=True)
    for kind, body in blocks(page("docs/checks-tutorial.md")):
        if kind == "console":
            replay(body, tmp_path)
        elif kind != "sh":
            assert_among(body, contents(tmp_path, {"yaml": "*.yaml", "python": "*.py"}[kind]))


@pytest.mark.parametrize("name", ["README.md", "docs/commands.md"])
def test_other_pages_show_real_specs_and_output(name, tmp_path):
    for kind, body in blocks(page(name)):
        if kind == "console":
            replay(body, tmp_path)
        elif kind == "python spec":
            assert_among(body, contents(LIBRARY, "**/controlled_spec.md"))


def parameters(definition):
    """Those of a function; of a class's ``__init__``; or else the class's fields."""
    if isinstance(definition, ast.FunctionDef):
        return [arg.arg for arg in definition.args.args if arg.arg not in ("self", "cls")]
    for member in definition.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return parameters(member)
    return [ast.unparse(m.target) for m in definition.body if isinstance(m, ast.AnnAssign)]


def literals(value):
    if isinstance(value, ast.IfExp):
        return literals(value.body) | literals(value.orelse)
    is_code = isinstance(value, ast.Constant) and re.fullmatch(
        r"[a-z_][a-z0-9_]*", str(value.value)
    )
    return {value.value} if is_code else set()


def reason_codes():
    """Every word that the source passes or assigns to something called ``reason``."""
    packages = [path for path in (ROOT / "weatherproof").iterdir() if path.is_dir()]
    files = [file for package in packages for file in package.resolve().rglob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    positions = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and "reason" in parameters(node):
            positions[node.name].add(parameters(node).index("reason"))

    values = []
    for node in nodes:
        if isinstance(node, ast.Call):
            callee = ast.unparse(node.func).rpartition(".")[2]
            values += [arg for n, arg in enumerate(node.args) if n in positions[callee]]
            values += [keyword.value for keyword in node.keywords if keyword.arg == "reason"]
        elif isinstance(node, ast.Assign):
            pairs = zip(
                *(getattr(s, "elts", [s]) for s in (node.targets[0], node.value)), strict=False
            )
            values += [value for target, value in pairs if ast.unparse(target) == "reason"]
    return set().union(*map(literals, values))


def test_the_reason_codes_are_those_of_the_source():
    from_a_table = {reason for reason, *_ in cuda._TROUBLES.values()}
    assert listed(page("docs/reason-codes.md")) == reason_codes() | from_a_table


def options(command):
    spellings = (word for param in command.params for word in (*param.opts, *param.secondary_opts))
    return {word for word in spellings if word.startswith("--")}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_the_options_that_are_listed(name):
    shared = {
        option
        for cell, commands, _ in rows(section("Shared options"))
        if commands.strip().startswith("all") != (name in names(commands))
        for option in names(cell)
    }
    assert listed(section(name)) | shared == options(COMMANDS[name])


def test_the_options_before_a_command_are_mentioned():
    assert options(typer.main.get_command(app)) <= set(names(page("docs/commands.md")))


def test_the_python_api_is_as_shown():
    text = page("docs/python.md")
    (code,) = (body for kind, body in blocks(text) if kind == "python")
    shown = dict(re.findall(r"weatherproof\.(\w+)(\(.*?\))\n", re.sub(r"\n +", " ", code)))
    for name in weatherproof.__all__:
        assert f"`{name}`" in text
        if inspect.isfunction(function := getattr(weatherproof, name)):
            real = inspect.signature(function).parameters.values()
            bare = inspect.Signature([p.replace(annotation=p.empty) for p in real])
            assert shown.pop(name).replace('"', "'") == str(bare)
    assert not shown


def test_the_events_are_listed():
    events = {event.model_fields["event"].default for event in get_args(Event)}
    assert listed(section("Events")) - {"event"} == events


@pytest.mark.parametrize(
    ("name", "title", "models"),
    [
        ("sites", "Keys", (Site, Toolchain)),
        ("targets", "Keys", (Target, Lowering, Block, Libraries)),
    ],
)
def test_the_keys_of_a_file_are_listed(name, title, models):
    assert listed(section(title, name)) == {key for model in models for key in model.model_fields}


def test_the_numeric_defaults_of_a_target_are_as_listed():
    fields = Target.model_fields | Lowering.model_fields | Block.model_fields
    for keys, defaults, *_ in rows(section("Keys", "targets")):
        if re.fullmatch(r" \d[\d, ]*", defaults):
            shown = [float(number) for number in defaults.split(",")]
            assert shown == [fields[key].default for key in names(keys)], keys


def test_the_library_is_listed():
    bundled = {entry.metadata.spec_id for entry in Catalog([]).entries()}
    assert listed(page("docs/library.md")) == bundled


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    titles = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_relative_links_resolve(path):
    text = re.sub(r"`[^`\n]*`", "", prose(path))
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        target = path.parent / name if name else path
        assert target.exists(), f"there is no {name}"
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading {anchor}"


def test_the_readme_leads_to_every_page():
    readme = page("README.md")
    assert [path.name for path in MANUAL if f"(docs/{path.name})" not in readme] == []
