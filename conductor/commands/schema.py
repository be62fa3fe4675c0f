"""``weatherproof schema``."""

import json
from typing import Annotated

import typer

from weatherproof.conductor.commands import output, shared


def command(
    name: Annotated[
        str,
        typer.Argument(
            help="simspec, sites, deps, target, binding, llm, report, verdict, "
            "aggregate_verdict, summary, perf, diagnostics, release or catalog.",
            metavar="NAME",
        ),
    ],
    *,
    as_json: shared.Json = False,
) -> None:
    """Print the JSON Schema of one of our files."""
    from weatherproof.conductor.json_schemas import json_schema

    with shared.refusing(as_json=as_json):
        output.emit(json.dumps(json_schema(name), indent=None if as_json else 2))
