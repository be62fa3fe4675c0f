"""``weatherproof report``."""

from pathlib import Path
from typing import Annotated

import typer

from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.verdicts import exit_code


def command(
    run: shared.RunName = None,
    *,
    junit: Annotated[
        Path | None, typer.Option(help="Also write its tests as JUnit XML.", metavar="FILE")
    ] = None,
    allow_warn: shared.AllowWarn = False,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Draw a run as one HTML page, from its ledger and evidence."""
    from weatherproof.conductor.report.publishing import report

    with shared.refusing(as_json=as_json):
        written = report(run, junit=junit, workspace=workspace)
    for warning in written.warnings:
        output.aside(f"warning: the report lacks {warning}")
    if as_json:
        output.emit_json(written)
    else:
        output.say(written.page)
    raise shared.FinishedError(exit_code(written.status, allow_warn=allow_warn))
