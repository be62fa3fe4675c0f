"""``weatherproof submit`` and ``weatherproof jobs``."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.streaming import Format, showing
from weatherproof.conductor.commands.view import RunView, badge
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import Event, NodeFinished, RunFinished, RunStarted
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level
from weatherproof.schemas.verdicts import Phase, exit_code

if TYPE_CHECKING:
    from weatherproof.schemas.submissions import JobState

Address = Annotated[
    str | None,
    typer.Option(
        help="A cluster's name, or its head's host:port.", show_default="default", metavar="CLUSTER"
    ),
]


class Action(StrEnum):
    LIST = "list"
    FOLLOW = "follow"
    STOP = "stop"
    FETCH = "fetch"


def submit(
    spec: shared.SpecUnlessAll = None,
    phase: shared.LastPhase = None,
    *,
    all_specs: shared.AllSpecs = False,
    target: shared.Targets = None,
    source: shared.SourceFolders = None,
    toolchain: shared.Toolchains = None,
    level: shared.HighestLevel = DEFAULT_LEVEL,
    with_deps: shared.WithDeps = True,
    force: shared.Force = False,
    keep_going: shared.KeepGoing = False,
    allow_warn: shared.AllowWarn = False,
    tuning: shared.UseTuning = True,
    site: shared.SiteNames = None,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    remote_workspace: Annotated[
        str | None,
        typer.Option(help="The workspace on the cluster's head, from its home.", metavar="DIR"),
    ] = None,
    address: Address = None,
    as_json: shared.Json = False,
) -> None:
    """Send a run to a Ray cluster.

    It goes on there without this machine. It calls no model, and is compared with no release.
    """
    if all_specs and phase is None and spec in get_args(Phase):
        spec, phase = None, spec
    with shared.refusing(as_json=as_json):
        submission = weatherproof.submit(
            spec,
            cast(Phase, phase or "validate"),
            all_specs=all_specs,
            targets=target or (),
            sources=source or (),
            toolchains=toolchain or (),
            level=cast(Level, level),
            with_deps=with_deps,
            site=site,
            sites=sites,
            specs=specs,
            remote_workspace=remote_workspace,
            force=force,
            keep_going=keep_going,
            allow_warn=allow_warn,
            tuning=tuning,
            address=address,
        )
        output.emit_json(submission.state()) if as_json else output.say(submission.job_id)
    if not as_json:
        _note(f"submitted; see it with `{_command('follow', submission.job_id, address)}`")


def jobs(
    action: Annotated[Action, typer.Argument(help="What to do.", metavar="ACTION")] = Action.LIST,
    job_id: Annotated[
        str | None, typer.Argument(help="As `submit` printed it.", metavar="ID")
    ] = None,
    *,
    address: Address = None,
    workspace: Annotated[
        Path, typer.Option(help="Where `fetch` puts the results.", metavar="DIR")
    ] = Path("workspace"),
    stdout_format: Annotated[
        Format, typer.Option(help="For `follow`: a view, or each event as JSON.")
    ] = Format.HUMAN,
    as_json: shared.Json = False,
) -> None:
    """List submitted runs, or follow, stop or fetch one."""
    with shared.refusing(as_json=as_json):
        if (action is Action.LIST) != (job_id is None):
            need = "takes no" if action is Action.LIST else "needs a"
            hint = "`weatherproof jobs` lists them"
            raise WeatherproofError("usage", f"`jobs {action}` {need} job's id", hint=hint)
        if job_id is None:
            _show(weatherproof.jobs(address=address), as_json=as_json)
            return
        if action is Action.STOP:
            state = weatherproof.Submission(job_id, address=address).stop()
            output.emit_json(state) if as_json else _show([state], as_json=False)
            return
        if action is Action.FETCH:
            _fetch(weatherproof.Submission(job_id, address=address), workspace, as_json=as_json)
    with showing(stdout_format, as_json=as_json) as show:
        submission = weatherproof.Submission(job_id, address=address)
        allow_warn = submission.state().allow_warn
        try:
            result = submission.follow(show)
        except KeyboardInterrupt:
            _note(f"the job goes on; `{_command('stop', job_id, address)}` would end it")
            raise
    if stdout_format is Format.HUMAN and not as_json and result.nodes:
        fetch = _command("fetch", job_id, address)
        _note(f"the evidence is on the cluster; `{fetch}` brings it here")
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))


def _command(action: str, job_id: str, address: str | None) -> str:
    where = ["--address", address] if address else []
    return shlex.join(["weatherproof", "jobs", action, job_id, *where])


def _fetch(submission: "weatherproof.Submission", workspace: Path, *, as_json: bool) -> None:
    events: list[Event] = []
    result = submission.fetch(workspace, events.append)
    if as_json:
        output.emit_json(result)
    else:
        with RunView() as view:
            for event in events:
                if isinstance(event, RunStarted | NodeFinished | RunFinished):
                    view.show(event)
        output.say()
        for node in result.nodes:
            output.show("  ", badge(node.status), output.local(node.path))
    if result.problem is not None:
        with shared.refusing(as_json=False):
            raise WeatherproofError.of(result.problem)
    raise shared.FinishedError(exit_code(result.status, allow_warn=result.allow_warn))


def _show(states: "list[JobState]", *, as_json: bool) -> None:
    if as_json:
        output.emit_json({"jobs": states})
        return
    if not states:
        output.say("no run has been submitted to this cluster")
    for state in states:
        began = f"{state.started.astimezone():%b %d %H:%M}" if state.started else ""
        about = f"{began}  {output.local(state.summary)}"
        output.show(f"{state.job_id}  ", badge(state.status), about)


def _note(text: str) -> None:
    output.show(Text(output.local(text), "dim"), stderr=True)
