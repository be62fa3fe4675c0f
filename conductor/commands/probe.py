"""``weatherproof probe``."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.verdicts import exit_code

_STYLES = {"pass": "green", "fail": "bold red", "unavailable": "bold magenta"}


def command(
    checks: Annotated[Path, typer.Argument(help="The check file.", metavar="CHECKS")],
    candidate: Annotated[
        Path | None,
        typer.Argument(
            help="The program, or its folder.",
            show_default="the check file's folder",
            metavar="CANDIDATE",
        ),
    ] = None,
    *,
    only: Annotated[
        list[str] | None, typer.Option(help="Run just this check. Repeatable.", metavar="ID")
    ] = None,
    card: Annotated[
        bool, typer.Option("--card", help="Print the rules in words, and run nothing.")
    ] = False,
    site: Annotated[
        str | None,
        typer.Option(help="Run the candidate at this site.", show_default="local", metavar="NAME"),
    ] = None,
    sites: shared.Sites = None,
    address: shared.Address = None,
    allow_warn: shared.AllowWarn = False,
    as_json: shared.Json = False,
) -> None:
    """Measure what a program gives on the probes of a check file."""
    from weatherproof.actors.probes.answers import describe
    from weatherproof.conductor import probing

    with shared.refusing(as_json=as_json):
        if card:
            if candidate or only or site or sites or address:
                raise WeatherproofError("usage", "--card runs nothing, and takes only a check file")
            text = probing.rule_card(checks)
            if as_json:
                output.emit_json({"card": text})
            else:
                output.say(text.rstrip())
            return
        report = probing.probe(
            checks, candidate, only=only or (), site=site, sites=sites, address=address
        )
    if as_json:
        output.emit_json(report)
    else:
        shown = Text(output.local(describe(report)))
        for answer, style in _STYLES.items():
            shown.highlight_regex(rf"(?m)^{answer}\b", style)
        output.show(shown)
    raise shared.FinishedError(exit_code(report.status, allow_warn=allow_warn))
