"""``weatherproof watch``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.view import badge
from weatherproof.conductor.commands.wording import explain
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import exit_code
from weatherproof.schemas.watch_reports import Act, WatchReport

if TYPE_CHECKING:
    from weatherproof.conductor.watch.vigil import Event

_MARK = "weatherproof: "


def command(
    simspec: Annotated[str, typer.Argument(help="The rules, as YAML or JSON.", metavar="SIMSPEC")],
    words: Annotated[
        list[str] | None,
        typer.Argument(help="The model's command, after `--`.", metavar="-- COMMAND"),
    ] = None,
    *,
    file: Annotated[
        str | None, typer.Option(help="Read this growing file, not the output.", metavar="LOG")
    ] = None,
    job: Annotated[
        str | None, typer.Option(help="Guard this Slurm job, until it ends.", metavar="ID")
    ] = None,
    site: Annotated[
        str | None, typer.Option(help="The command or job is at this site.", metavar="NAME")
    ] = None,
    folder: Annotated[
        str | None, typer.Option(help="The working folder at the site.", metavar="DIR")
    ] = None,
    replay: Annotated[
        Path | None,
        typer.Option(help="Show when it would have acted on this old log.", metavar="LOG"),
    ] = None,
    critics: shared.Critics = None,
    sites: shared.Sites = None,
    allow_warn: shared.AllowWarn = False,
    as_json: shared.Json = False,
) -> None:
    """Guard any running simulation, and stop it if it breaks a rule."""
    words = words or []
    starts_here = bool(words) and site is None
    front = None
    if starts_here and sys.orig_argv[-len(words) :] == words:  # so not within another program
        from weatherproof.conductor.watch.front import step_back

        front = step_back()
    try:
        with shared.refusing(as_json=as_json):
            shared.load_critics(critics)
            report = weatherproof.watch(
                simspec,
                words,
                file=file,
                job=job,
                site=site,
                folder=folder,
                sites=sites,
                replay=replay,
                on_event=lambda event: _show(event, replayed=replay is not None),
            )
            if as_json:
                if starts_here:  # on a line of its own, even if the model has left one unfinished
                    output.say()
                output.emit_json(report)
            else:
                _sum_up(report, replayed=replay is not None)
        interrupted = report.interrupted and report.status != "fail"
        code = 130 if interrupted else exit_code(report.status, allow_warn=allow_warn)
    except shared.FinishedError as refusal:
        code = refusal.code
    except KeyboardInterrupt:
        code = 130
    if front:  # not after a fault of ours, when the model may still be running
        front.release(code)
    raise shared.FinishedError(code)


def _print(line: Text) -> None:
    output.show(Text(_MARK, "dim").append(line), stderr=True)


def _show(event: "Event", *, replayed: bool) -> None:
    match event:
        case Act():
            word = "would " * replayed + event.action
            _finding(event.finding, word)
        case Finding():
            _finding(event, event.status)
        case _:
            _print(Text(output.local(event)))


def _finding(finding: Finding, word: str) -> None:
    first, *rest = explain(finding)
    _print(Text.assemble((word, badge(finding.status).style), f": {first}"))
    for line in rest:
        _print(Text(line))


def _sum_up(report: WatchReport, *, replayed: bool) -> None:
    for finding in report.findings:
        if finding.status == "pass":
            _print(Text.assemble(("pass", badge("pass").style), f": {explain(finding)[0]}"))
    summary = f"{report.rows} row{'s' * (report.rows != 1)} judged"
    if report.stopped:
        summary += "; the run was stopped"
    elif replayed:
        doomed = any(act.action == "stop" for act in report.actions)
        summary += f"; the run would {'' if doomed else 'not '}have been stopped"
    elif report.exit_code is not None:
        summary += f"; the model exited with {report.exit_code}"
    _print(Text.assemble((report.status.upper(), badge(report.status).style), f"  {summary}"))
