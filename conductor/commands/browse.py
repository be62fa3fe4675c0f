"""``weatherproof new``, ``list`` and ``graph``."""

import shlex
import sys
from collections import deque
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import shared
from weatherproof.schemas.verdicts import exit_code

if TYPE_CHECKING:
    from weatherproof.conductor.browsing import Graph

_MOST_INDENT = 40
"""A branch that is deeper begins again at the margin."""
_KIND_ORDER = ("problem", "profile", "component", "infrastructure")
_IN_PROSE = {
    (): "",
    ("scheme",): ", scheme in prose",
    ("tests",): ", tests in prose",
    ("scheme", "tests"): ", in prose",
}


class Kind(StrEnum):
    PROBLEM = "problem"
    COMPONENT = "component"
    PROFILE = "profile"


def new(
    spec_id: Annotated[str, typer.Argument(help="The new spec's id, such as my_scheme.")],
    *,
    kind: Annotated[Kind, typer.Option(help="The kind of spec.")] = Kind.PROBLEM,
    specs: shared.Specs = None,
    as_json: shared.Json = False,
) -> None:
    """Write a small spec that passes, to edit into your own."""
    with shared.refusing(as_json=as_json):
        folder = weatherproof.new(spec_id, kind=kind.value, specs=specs)
    if as_json:
        shared.emit_json({"spec_id": spec_id, "path": str(folder)})
        return
    for path in sorted(folder.iterdir()):
        print(f"wrote {shared.local(path)}")
    print(
        "next:",
        shlex.join(["weatherproof", "run", spec_id, *(["--specs", str(specs)] if specs else [])]),
    )


def list_specs(*, specs: shared.Specs = None, as_json: shared.Json = False) -> None:
    """List the specs of the project and of the bundled library."""
    with shared.refusing(as_json=as_json):
        listing = weatherproof.list_specs(specs=specs)
    if as_json:
        shared.emit_json(listing)
    else:
        table = Table(box=None, pad_edge=False)
        for heading in ("spec", "kind", "version", "from"):
            table.add_column(heading, no_wrap=True)
        table.add_column("title")
        for entry in sorted(listing.specs, key=lambda e: _KIND_ORDER.index(e.spec_kind)):
            table.add_row(
                entry.spec_id,
                entry.spec_kind,
                entry.spec_version,
                entry.origin + _IN_PROSE[entry.informal],
                shared.local(entry.title),
            )
        shared.console().print(table)
    for problem in listing.problems:
        print(f"error: {shared.local(problem)}", file=sys.stderr)
    raise shared.FinishedError(exit_code(listing.status))


def graph(
    spec: Annotated[str, typer.Argument(help="A spec's id, or its folder.")],
    *,
    specs: shared.Specs = None,
    as_json: shared.Json = False,
) -> None:
    """Show all that a spec depends on."""
    with shared.refusing(as_json=as_json):
        closure = weatherproof.graph(spec, specs=specs)
    if as_json:
        shared.emit_json(closure)
    else:
        shared.console().print(Text("\n").join(_tree(closure)), soft_wrap=True)


def _tree(closure: "Graph") -> list[Text]:
    nodes = {node.spec_id: node for node in closure.nodes}
    lines, drawn, pending = [], set(), deque([(closure.spec_id, "", "")])
    while pending:
        name, lead, indent = pending.pop()
        node, again = nodes[name], name in drawn
        note = f"  {node.spec_kind} {node.spec_version}{_IN_PROSE[node.informal]}"
        if again and not lead:
            continue
        put_off = not again and bool(node.dependencies) and len(indent) >= _MOST_INDENT
        note += " (see above)" * (again and bool(node.dependencies)) + " (see below)" * put_off
        lines.append(Text.assemble(lead, name, (note, "dim")))
        if put_off:
            pending.appendleft((name, "", ""))
            continue
        drawn.add(name)
        for position, child in enumerate(() if again else reversed(node.dependencies)):
            branch, rail = ("├── ", "│   ") if position else ("└── ", "    ")
            pending.append((child, indent + branch, indent + rail))
    return lines
