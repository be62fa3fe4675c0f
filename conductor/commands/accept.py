"""``weatherproof accept``."""

from pathlib import Path
from typing import Annotated

import typer

import weatherproof
from weatherproof.conductor.commands import output, shared


def command(
    spec: shared.SpecName,
    *,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be added, and write nothing.")
    ] = False,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Add to a prose spec the formal blocks that a model wrote."""
    with shared.refusing(as_json=as_json):
        done = weatherproof.accept(spec, dry_run=dry_run, specs=specs, workspace=workspace)
    if as_json:
        output.emit_json(done)
        return
    for path, text in done.added.items():
        output.say(f"{'Added' if done.written else 'To add'} at the end of {path}:")
        output.emit("".join(f"+ {line}".rstrip() + "\n" for line in text.splitlines()))
    if not done.added:
        output.say(f"{done.spec_id} is formal already, so there is nothing to accept.")
    elif done.written:
        output.say(f"Accepted {done.spec_id}. From now on its blocks decide, and not its prose.")
