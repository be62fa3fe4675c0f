"""``weatherproof accept``."""

from pathlib import Path
from typing import Annotated

import typer

import weatherproof
from weatherproof.conductor.commands import shared


def command(
    spec: Annotated[str, typer.Argument(help="A spec's id, or its folder.")],
    *,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be added, and write nothing.")
    ] = False,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Add to a prose spec the formal blocks that a model wrote for it."""
    with shared.refusing(as_json=as_json):
        done = weatherproof.accept(spec, dry_run=dry_run, specs=specs, workspace=workspace)
    if as_json:
        shared.emit_json(done)
        return
    for path, text in done.added.items():
        shared.emit(shared.local(f"{'Added' if done.written else 'To add'} at the end of {path}:"))
        shared.emit("".join(f"+ {line}".rstrip() + "\n" for line in text.splitlines()))
    if not done.added:
        shared.emit(f"{done.spec_id} is formal already, so there is nothing to accept.")
    elif done.written:
        shared.emit(f"Accepted {done.spec_id}. From now on its blocks decide, and not its prose.")
