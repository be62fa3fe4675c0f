"""The ``weatherproof`` command. Each subcommand is a thin shell over the Python API."""

import gc
import sys
from importlib.metadata import version
from itertools import takewhile
from typing import Annotated

import typer

from weatherproof.conductor.commands import (
    accept,
    browse,
    check,
    cluster,
    evidence,
    interface,
    jobs,
    mcp,
    probe,
    promote,
    qualify,
    report,
    run,
    schema,
    simulate,
    sites,
    trial,
    tune,
    watch,
)
from weatherproof.conductor.commands.shared import FinishedError, drop_output, emit_refusal
from weatherproof.schemas.errors import WeatherproofError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 pass, 1 warn, 2 fail, 3 could not judge, 130 interrupted.",
)
app.command("run")(run.command)
app.command("accept")(accept.command)
app.command("simulate")(simulate.command)
app.command("tune")(tune.command)
app.command("promote")(promote.command)
app.command("check")(check.command)
app.command("watch")(watch.command)
app.command("probe")(probe.command)
app.command("qualify")(qualify.command)
app.command("trial")(trial.command)
app.command("mcp")(mcp.command)
app.command("report")(report.command)
app.command("verify")(evidence.verify)
app.command("audit")(evidence.audit)
app.command("learn")(evidence.learn)
app.command("gc")(evidence.gc)
app.command("cluster")(cluster.command)
app.command("sites")(sites.command)
app.command("submit")(jobs.submit)
app.command("jobs")(jobs.jobs)
app.command("new")(browse.new)
app.command("list")(browse.list_specs)
app.command("graph")(browse.graph)
app.command("interface")(interface.command)
app.command("schema")(schema.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"weatherproof {version('weatherproof')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Write a scheme once, as a spec. Get fast code, and a verdict with its evidence."""


def _refuse_in_json(cause: BaseException | None) -> None:
    """The parser has said what is wrong on standard error, and before it came to ``--json``."""
    ours = takewhile(lambda word: word != "--", sys.argv[1:])
    if "--json" in ours and (describe := getattr(cause, "format_message", None)):
        emit_refusal(WeatherproofError("usage", describe()))


def main() -> None:
    gc.set_threshold(50_000)  # imports and compiling make many objects and few cycles
    try:
        app(prog_name="weatherproof")
    except FinishedError as finished:
        code = finished.code
    except SystemExit as stop:
        # The parser's own codes for a usage error would read as a warning or a failure.
        code = stop.code if stop.code in (0, 130) else 3
        _refuse_in_json(stop.__context__)
    except KeyboardInterrupt:
        code = 130
    except Exception:  # noqa: BLE001 (a fault of ours: shown in full, and no verdict's code)
        sys.excepthook(*sys.exc_info())
        code = 3
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        drop_output()
    gc.freeze()  # else Python would search them all once more on its way out
    sys.exit(code)
