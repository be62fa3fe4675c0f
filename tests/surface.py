"""Describe all that a user's program can lean on, and compare that with what was promised.

    python -m tests.surface     adds what is new to `surface.txt`, and refuses to break a promise

A listing is sections of lines, `name: fact; fact`. A fact may be added, but not taken away;
except for `required`, and for `null` in what a program reads, with which it is the other way round.
"""

import inspect
import io
import json
import re
import sys
from collections.abc import Mapping
from contextlib import chdir, redirect_stdout
from datetime import datetime
from enum import EnumType
from pathlib import Path
from tempfile import TemporaryDirectory
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints
from unittest.mock import patch

import pytest
import typer.main
from PIL import Image
from pydantic import BaseModel
from typer.testing import CliRunner

import weatherproof
from tests.fixtures.stored import PROJECTS, copy
from weatherproof.actors.checks.suite import CHECKS
from weatherproof.actors.critics import own
from weatherproof.conductor import json_schemas
from weatherproof.conductor.cli import app
from weatherproof.conductor.commands import cluster, output
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.conductor.serving.tools import TOOLS
from weatherproof.kernels.language import annotations
from weatherproof.kernels.language.host import HOST_FUNCTIONS
from weatherproof.kernels.language.modules import LANGUAGE_NAMES
from weatherproof.kernels.reading import read_spec
from weatherproof.schemas.check_qualification import CheckQualification
from weatherproof.schemas.integrity import GATES
from weatherproof.schemas.ir import Check
from weatherproof.schemas.paper import StatedClaim, StatedFigure
from weatherproof.schemas.probes import CheckFile
from weatherproof.schemas.simspec import Narration
from weatherproof.schemas.specs import Metadata
from weatherproof.schemas.trials import TrialFile, TrialReport
from weatherproof.schemas.tuning import StoredTuning
from weatherproof.schemas.verdicts import Status, exit_code

LISTING = Path(__file__).with_name("surface.txt")
HEADING = "# The public surface. `python -m tests.surface` adds to it. No line may be taken away.\n"
REQUIRED = "required"
PUBLIC = {name: getattr(weatherproof, name) for name in weatherproof.__all__}
WRITTEN = json_schemas.WRITTEN | {"checks": CheckFile, "trial": TrialFile, "front matter": Metadata}
PRINTED = {
    "qualify CHECKS": CheckQualification,
    "trial": TrialReport,
    "each winner in tune --show": StoredTuning,
}
NAMED = {kind: f"file {name}" for name, kind in json_schemas.STORED.items()} | {
    kind: name for name, kind in PUBLIC.items() if inspect.isclass(kind)
}
"""Each has a section of its own. Any other class is spelt out where it is used, for its name is
not public."""
READ = ("class ", "event ", "json of ", *(f"file {name}" for name in json_schemas.STORED))
"""How the titles start of what we give, and a program reads."""
CHOSEN_FOR_SPEED = ("lowering.", "block.")
KINDS = {
    bool: "flag",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    datetime: "time",
    NoneType: "null",
}
VALUE_KINDS = ("integer", "number", "text", "path")


def shown(value):
    return json.dumps(value, default=str)


def call(function):
    lines = {}
    parameters = inspect.signature(function).parameters.values()
    for place, one in enumerate((one for one in parameters if one.name != "self"), 1):
        lines[one.name] = [f"position {place}"] * (one.kind != one.KEYWORD_ONLY)
        lines[one.name] += [REQUIRED if one.default is one.empty else f"default {one.default!r}"]
        if get_origin(one.annotation) is Literal:
            lines[one.name] += map(shown, get_args(one.annotation))
    if (kind := function.__annotations__.get("return")) is not None:
        lines |= values("(returns)", kind, written=False)
    return lines


def values(name, kind, *, written, within=()):
    """The line of one key, and those of the keys below it."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return {name: list(map(shown, parts))}
    if origin is Annotated:
        return values(name, parts[0], written=written, within=within)
    if kind in KINDS or kind in NAMED:
        return {name: [(KINDS | NAMED)[kind]]}
    if inspect.isclass(kind) and issubclass(kind, BaseModel) and kind not in within:
        below = keys(kind, written=written, within=(*within, kind))
        return {name: ["object"]} | {f"{name}.{key}": facts for key, facts in below.items()}
    is_map = inspect.isclass(origin) and issubclass(origin, Mapping)
    lines = {name: [] if origin in (None, Union, UnionType) else ["map" if is_map else "list"]}
    for part in parts:
        if is_map and part is parts[0] and get_origin(part) is not Literal:
            continue
        for key, facts in values(name, part, written=written, within=within).items():
            lines[key] = list(dict.fromkeys([*lines.get(key, ()), *facts]))
    return lines


def keys(model, *, written=False, within=()):
    model.model_rebuild()
    lines = {}
    for name, field in model.model_fields.items():
        key = field.alias or name
        lines |= values(key, field.annotation, written=written, within=within)
        if written and field.is_required():
            lines[key].append(REQUIRED)
        elif written and isinstance(field.default, bool | int | float | str):
            lines[key].append(f"default {shown(field.default)}")
    for name, field in model.model_computed_fields.items():
        lines |= values(name, field.return_type, written=False)
    for key in (key for key in lines if key.startswith(CHOSEN_FOR_SPEED)):
        lines[key] = []
    return lines


def python():
    for name, thing in PUBLIC.items():
        if inspect.isfunction(thing):
            yield f"function {name}", call(thing)
        elif not inspect.isclass(thing):
            for event in get_args(thing):
                yield f"event {event.model_fields['event'].default}", keys(event)
        elif issubclass(thing, BaseModel):
            yield f"class {name}", keys(thing)
        else:
            yield from plain_class(name, thing)


def plain_class(name, kind):
    """Its attributes are those that it sets on itself."""
    source = inspect.getsource(kind.__init__)
    targets = " ".join(re.findall(r"^ +(self\.[^=(]*) = ", source, re.MULTILINE))
    members = {key: one for key, one in vars(kind).items() if key[0] != "_" or key == "__call__"}
    properties = [key for key, one in members.items() if isinstance(one, property)]
    attributes = [*re.findall(r"self\.([a-z]\w*)", targets), *properties]
    yield f"class {name}", {key: [] for key in attributes}
    if name in ("State", "Submission"):  # the others are not for users to make
        yield f"function {name}", call(kind.__init__)
    for key in (key for key, one in members.items() if inspect.isfunction(one)):
        yield f"function {name}.{key}", call(members[key])


def command(one):
    lines = {}
    arguments = [param for param in one.params if param.param_type_name == "argument"]
    for param in one.params:
        facts = [REQUIRED if param.required else f"default {shown(param.default)}"]
        facts += ["repeatable"] * (param.multiple or param.nargs < 0)
        kind = get_type_hints(one.callback)[param.name]
        facts += map(shown, kind) if isinstance(kind, EnumType) else ()
        facts += [fact for fact in values("", kind, written=True)[""] if fact in VALUE_KINDS]
        if param in arguments:
            lines[f"argument {arguments.index(param) + 1}"] = facts
        else:
            lines[param.opts[0]] = ["flag" if param.is_flag else "takes a value", *facts]
            lines[param.opts[0]] += [*param.opts[1:], *param.secondary_opts]
    return lines


def flattened(printed):
    """An object's keys, and those of the objects in its lists. A map's are the user's own."""
    for key, value in printed.items():
        yield key
        for entry in value if isinstance(value, list) else ():
            yield from (f"{key}.{below}" for below in (entry if isinstance(entry, dict) else ()))


def added_in_printing():
    with redirect_stdout(io.StringIO()) as printed:
        output.emit_json({})
    return {key: [] for key in json.loads(printed.getvalue())}


def plain_json():
    """The keys of what is printed with no model, or with more than its model: found by asking."""

    def answer(*arguments):
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)

    telemetry = ["--telemetry=telemetry.csv"]
    checks = {name: ["simspec.yaml"] for name in CHECKS}
    checks |= {name: ["simspec.yaml", *telemetry] for name in ("conservation", "claim-match")}
    checks["figure-diff"] = ["figures.json", "--render=blank.png"]
    asked = {
        "new": ["new", "fresh"],
        "graph": ["graph", "leaky"],
        "accept": ["accept", "leaky"],
        "interface": ["interface", "leaky"],
        "audit": ["audit", "--rating=5", "--reason=Compiled.", "--author=me"],
        "learn": ["learn"],
        "gc": ["gc", "--dry-run"],
        "jobs": ["jobs"],
        "probe --card": ["probe", "wind/checks.yaml", "--card"],
        "tune --show": ["tune", "slab", "--show"],
        "tune --forget": ["tune", "slab", "--forget"],
        "a refusal": ["graph", "nothing"],
    }
    with TemporaryDirectory() as folder, chdir(copy(PROJECTS[-1], Path(folder))):
        weatherproof.run("leaky", "compile")  # for a workspace
        Image.new("RGB", (64, 64), "white").save("blank.png")
        Path("figures.json").write_text('{"paper": {"figures": [{"path": "blank.png"}]}}')
        for name, arguments in checks.items():
            yield f"json of check {name}", set(flattened(answer("check", name, *arguments)))
        with patch.object(weatherproof, "jobs", return_value=[]):  # there is no cluster
            for title, arguments in asked.items():
                yield f"json of {title}", answer(*arguments)


def tests_file():
    """It has a reader of its own, which answers an unknown word with those that it knows."""
    with TemporaryDirectory() as folder:
        spec = weatherproof.new("probed", specs=folder)

        def read(test="", case="", more=""):
            tests = f"tests: {{t: {{cases: c, xfail: guard, {test}}}}}"
            (spec / "tests.md").write_text(
                f"```yaml\ncases: {{c: {{{case}}}}}\n{tests}\n{more}\n```"
            )
            return read_spec(spec).tests

        def known(**text):
            with pytest.raises(weatherproof.WeatherproofError) as refusal:
                read(**text)
            return re.findall(r"`(\w+)`", refusal.value.problem.hint)

        lines = {key: [] for key in known(more="qqq: 1")}
        lines |= {f"tests.{key}": [] for key in known(test="qqq: 1")}
        lines |= {f"paper.{key}": [] for key in known(more="paper: {qqq: 1}")}
        for key in ("level", "needs"):
            lines[f"tests.{key}"] = list(map(shown, known(test=f"{key}: qqq")))
        lines["tests.level"].append(f"default {shown(read().tests[0].level)}")
        lines["tests.xfail"] = list(map(shown, get_args(Check)))
        (spec / "saved.nc").write_bytes(b"CDF\x01")
        lines |= {"cases.from": []} if read(case="from: saved.nc").cases[0].file else {}
    parts = {"claims": StatedClaim, "figures": StatedFigure, "narration": Narration}
    for part, model in parts.items():
        lines |= {f"paper.{part}.{key}": facts for key, facts in keys(model, written=True).items()}
    return lines


def words():
    codes = (Path(__file__).parents[1] / "docs/reason-codes.md").read_text(encoding="utf-8")
    cells = " ".join(re.findall(r"^\| (`[^|]*)", codes, re.MULTILINE))
    yield "reason codes", re.findall(r"`(\w+)`", cells)
    yield "checks", CHECKS
    yield "gates", GATES
    yield "entry point groups", [own._GROUP]
    yield "names of the language", {*LANGUAGE_NAMES, *HOST_FUNCTIONS}
    yield "types of the language", annotations._KINDS
    yield "bundled specs", [path.parent.name for path in LIBRARY.glob("*/*/deps.yaml")]
    yield "bundled targets", [path.stem for path in LIBRARY.parent.glob("targets/*.yaml")]


def sections():
    yield from python()
    top = typer.main.get_command(app)
    yield "command", command(top)
    for name, one in top.commands.items():
        yield f"command {name}", command(one)
    codes = {status: exit_code(status) for status in get_args(Status)} | cluster._EXIT_CODES
    yield "exit codes", {status: [str(code)] for status, code in codes.items()}
    for name, model in PRINTED.items():
        yield f"json of {name}", added_in_printing() | keys(model)
    for name, model in TOOLS.items():
        yield f"tool {name}", keys(model, written=True)
    for name, model in (WRITTEN | json_schemas.STORED).items():
        yield f"file {name}", keys(model, written=name in WRITTEN)
    yield "file tests.md", tests_file()
    for title, names in (*plain_json(), *words()):
        yield title, {name: [] for name in sorted(names)}


def render(listing):
    def line(name, facts):
        return f"{name}: {'; '.join(facts)}\n" if facts else f"{name}\n"

    parts = (
        f"\n[{title}]\n" + "".join(map(line, one, one.values())) for title, one in listing.items()
    )
    return HEADING + "".join(parts)


def parse(text):
    listing = {}
    for line in text.removeprefix(HEADING).splitlines():
        if line.startswith("["):
            section = listing[line.strip("[]")] = {}
        elif line:
            name, _, facts = line.partition(": ")
            section[name] = facts.split("; ") if facts else []
    return listing


def is_read(title, name):
    return title.startswith(READ) or name.startswith("(returns)")


def broken(promised, now):
    for title, before in promised.items():
        if title not in now:
            yield f"[{title}] was removed or renamed"
            continue
        for name, facts in before.items():
            if name not in now[title]:
                yield f"[{title}] `{name}` was removed or renamed"
            elif lost := [one for one in facts if one not in (REQUIRED, *now[title][name])]:
                has = "; ".join(now[title][name])
                yield f"[{title}] `{name}` no longer has `{'; '.join(lost)}`; it has `{has}`"
            elif is_read(title, name) and "null" in set(now[title][name]) - set(facts):
                yield f"[{title}] `{name}` may be null, and never was"
        for name, facts in now[title].items():
            parent = name.rpartition(".")[0]
            met = not parent or parent in before  # no one has yet written a key that is new
            if met and REQUIRED in facts and REQUIRED not in before.get(name, ()):
                yield f"[{title}] `{name}` is required, and was not"


def added(promised, now):
    for title, lines in now.items():
        if title not in promised:
            yield f"[{title}]"
            continue
        for name, facts in lines.items():
            if name not in promised[title] or set(facts) != set(promised[title][name]):
                yield f"[{title}] `{name}`"


if __name__ == "__main__":
    now = dict(sections())
    if LISTING.exists() and (faults := list(broken(parse(LISTING.read_text()), now))):
        sys.exit("\n".join(["nothing was written, since programs would break:", *faults]))
    LISTING.write_text(render(now))
