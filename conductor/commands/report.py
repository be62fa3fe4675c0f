"""``weatherproof report``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from weatherproof.conductor.commands import shared
from weatherproof.schemas.verdicts import exit_code


def command(
    run: Annotated[
        str | None,
        typer.Argument(help="A run's id, or its start or end.", show_default="the latest"),
    ] = None,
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
        print(f"warning: the report lacks {shared.local(warning)}", file=sys.stderr)
    if as_json:
        shared.emit(written.model_dump_json())
    else:
        shared.emit(shared.local(written.page))
    raise shared.FinishedError(exit_code(written.status, allow_warn=allow_warn))
