"""``weatherproof qualify``, given a check file."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.text import Text

from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.check_qualification import CheckQualification, Kind, ProgramOutcome
from weatherproof.schemas.verdicts import exit_code

Accepted = Annotated[
    list[Path] | None,
    typer.Option(help="For a check file: a sound program. Repeatable.", metavar="PATH"),
]
Seeded = Annotated[
    list[Path] | None,
    typer.Option(help="Likewise, one with a fault that was put there.", metavar="PATH"),
]
Real = Annotated[
    list[Path] | None,
    typer.Option(help="Likewise, one with a fault that arose by itself.", metavar="PATH"),
]

_STYLES = {"false_alarm": "bold red", "missed": "yellow", "unavailable": "magenta"}


def command(
    checks: Path,
    accepted: Accepted = None,
    seeded: Seeded = None,
    real: Real = None,
    *,
    site: shared.Site = None,
    sites: shared.Sites = None,
    address: shared.Address = None,
    allow_warn: shared.AllowWarn = False,
    as_json: shared.Json = False,
) -> NoReturn:
    from weatherproof.conductor.qualifying.checks import qualify_checks

    with shared.refusing(as_json=as_json):
        result = qualify_checks(
            checks,
            accepted=accepted or (),
            seeded=seeded or (),
            real=real or (),
            site=site,
            sites=sites,
            address=address,
        )
    if as_json:
        output.emit_json(result)
    else:
        _describe(result)
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))


def _describe(result: CheckQualification) -> None:
    width = max(len(output.local(one.program)) for one in result.programs)
    for kind in result.counts:
        output.show(Text(f"{kind}: {_tally(result, kind)}", "bold"))
        for one in (one for one in result.programs if one.kind == kind):
            word = Text(f"  {one.outcome.replace('_', ' '):<13}", _STYLES.get(one.outcome, "green"))
            said = f"{output.local(one.program):<{width}}  {output.local(_why(one))}".rstrip()
            output.show(word, said)
    for note in result.notes:
        output.show(f"note: {output.local(note)}")
    output.show(Text(f"\n{result.status.upper()}", "bold"))


def _tally(result: CheckQualification, kind: Kind) -> str:
    counts = result.counts[kind]
    judged, unjudged = sum(counts.values()) - counts["unavailable"], counts["unavailable"]
    if kind == "accepted":
        said = f"a false alarm on {counts['false_alarm']} of {judged}"
    else:
        said = f"{counts['caught']} of {judged} caught"
    return said + f", and {unjudged} more unavailable" * bool(unjudged)


def _why(one: ProgramOutcome) -> str:
    if one.outcome == "unavailable":
        first = next(finding for finding in one.findings if finding.status == "error")
        return f"{first.type}: {first.message.splitlines()[0]}"
    failed = dict.fromkeys(finding.type for finding in one.findings if finding.status == "fail")
    return f"by {', '.join(failed)}" if failed else ""
