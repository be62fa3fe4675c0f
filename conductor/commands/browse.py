"""``weatherproof new``, ``list`` and ``graph``."""

import shlex
from collections import deque
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import output, shared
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
    spec_id: Annotated[
        str, typer.Argument(help="The new spec's id, such as my_scheme.", metavar="SPEC_ID")
    ],
    *,
    kind: Annotated[Kind, typer.Option(help="The kind of spec.")] = Kind.PROBLEM,
    specs: shared.Specs = None,
    as_json: shared.Json = False,
) -> None:
    """Write a small spec that passes, to edit into your own."""
    with shared.refusing(as_json=as_json):
        folder = weatherproof.new(spec_id, kind=kind.value, specs=specs)
    if as_json:
        output.emit_json({"spec_id": spec_id, "path": folder})
        return
    for path in sorted(folder.iterdir()):
        output.say(f"wrote {path}")
    words = ["weatherproof", "run", spec_id, *["--specs", str(specs)] * bool(specs)]
    output.say(f"next: {shlex.join(words)}")


def list_specs(*, specs: shared.Specs = None, as_json: shared.Json = False) -> None:
    """List the specs of the project and of the bundled library."""
    with shared.refusing(as_json=as_json):
        listing = weatherproof.list_specs(specs=specs)
    if as_json:
        output.emit_json(listing)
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
                output.local(entry.title),
            )
        output.console().print(table)
    for problem in listing.problems:
        output.aside(f"error: {problem}")
    raise shared.FinishedError(exit_code(listing.status))


def graph(
    spec: shared.SpecName,
    *,
    specs: shared.Specs = None,
    as_json: shared.Json = False,
) -> None:
    """Show all that a spec depends on."""
    with shared.refusing(as_json=as_json):
        closure = weatherproof.graph(spec, specs=specs)
    if as_json:
        output.emit_json(closure)
    else:
        output.show(Text("\n").join(_tree(closure)))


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
