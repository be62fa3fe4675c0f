"""The ``weatherproof`` command. Each subcommand is a thin shell over the Python API."""

import gc
import io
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
    output,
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
from weatherproof.conductor.commands.shared import FinishedError
from weatherproof.conductor.supervising import supervised
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import RunFinished

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 pass, 1 warn, 2 fail, 3 could not judge, 130 interrupted.",
)
app.command("new")(browse.new)
app.command("list")(browse.list_specs)
app.command("graph")(browse.graph)
app.command("accept")(accept.command)
app.command("interface")(interface.command)
app.command("schema")(schema.command)
app.command("run")(run.command)
app.command("simulate")(simulate.command)
app.command("tune")(tune.command)
app.command("qualify")(qualify.command)
app.command("promote")(promote.command)
app.command("sites")(sites.command)
app.command("cluster")(cluster.command)
app.command("submit")(jobs.submit)
app.command("jobs")(jobs.jobs)
app.command("report")(report.command)
app.command("verify")(evidence.verify)
app.command("audit")(evidence.audit)
app.command("learn")(evidence.learn)
app.command("gc")(evidence.gc)
app.command("check")(check.command)
app.command("watch")(watch.command)
app.command("probe")(probe.command)
app.command("mcp")(mcp.command)
app.command("trial")(trial.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.say(f"weatherproof {version('weatherproof')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Write a scheme once, as a spec. Get fast code, and a verdict with its evidence."""


def _own_words() -> list[str]:
    return list(takewhile(lambda word: word != "--", sys.argv[1:]))


def _refuse_in_json(cause: BaseException | None) -> None:
    """The parser has said what is wrong on standard error, and before it came to ``--json``."""
    if "--json" in _own_words() and (describe := getattr(cause, "format_message", None)):
        output.emit_refusal(WeatherproofError("usage", describe()))


def _exit_code() -> int:
    try:
        app(prog_name="weatherproof")
    except FinishedError as finished:
        return finished.code
    except SystemExit as stop:
        if stop.code in (0, 130):
            return int(stop.code)
        _refuse_in_json(stop.__context__)
    return 3  # the parser's own codes for a usage error would read as a warning or a failure


def _report_loss(error: WeatherproofError) -> None:
    output.aside(f"error: {error}")
    words = _own_words()
    if words[:1] == ["run"] and {"--json", "jsonl", "--stdout-format=jsonl"}.intersection(words):
        output.emit_line(RunFinished(status="error", orchestration_id=None, problem=error.problem))
    elif "--json" in words:
        output.emit_refusal(error)


def _work() -> int:
    try:
        code = _exit_code()
        with output.writing():
            print(end="", flush=True)
    except WeatherproofError as error:
        output.aside(f"error: {error}")
        code = 3
    except KeyboardInterrupt:
        code = 130
    except Exception:  # noqa: BLE001 (a fault of ours: shown in full, and no verdict's code)
        sys.excepthook(*sys.exc_info())
        code = 3
    gc.freeze()  # else Python would search them all once more on its way out
    return code


def main() -> None:
    gc.set_threshold(50_000)  # imports and compiling make many objects and few cycles
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a letter of ours, or theirs
        sys.stdout.reconfigure(errors="replace")
    # `watch` has a front of its own, and each call that `mcp` serves is a command of its own.
    if sys.argv[1:2] in (["watch"], ["mcp"]):
        sys.exit(_work())
    sys.exit(supervised(_work, _report_loss))
