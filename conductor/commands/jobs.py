"""``weatherproof submit`` and ``weatherproof jobs``."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import shared
from weatherproof.conductor.commands.run import Format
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
    spec: shared.SpecName = None,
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
    """Send a run to a Ray cluster, where it goes on without this machine."""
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
        print(submission.state().model_dump_json() if as_json else submission.job_id)
    if not as_json:
        where = f" --address {address}" * (address is not None)
        _note(f"submitted; see it with `weatherproof jobs follow {submission.job_id}{where}`")


def jobs(
    action: Annotated[Action, typer.Argument(help="What to do.")] = Action.LIST,
    job_id: Annotated[
        str | None, typer.Argument(help="As `submit` printed it.", metavar="[ID]")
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
    """List submitted runs, or follow one, stop it, or fetch its results."""
    with shared.refusing(as_json=as_json):
        if (action is Action.LIST) != (job_id is None):
            need = "takes no" if action is Action.LIST else "needs a"
            hint = "`weatherproof jobs` lists them"
            raise WeatherproofError("usage", f"`jobs {action}` {need} job's id", hint=hint)
        if job_id is None:
            _show(weatherproof.jobs(address=address), as_json=as_json)
            return
        submission = weatherproof.Submission(job_id, address=address)
        if action is Action.STOP:
            state = submission.stop()
            print(state.model_dump_json()) if as_json else _show([state], as_json=False)
            return
        if action is Action.FETCH:
            _fetch(submission, workspace, as_json=as_json)
        allow_warn = submission.state().allow_warn
    with shared.refusing(as_json=False), _watching(stdout_format, as_json=as_json) as show:
        try:
            result = submission.follow(show)
        except KeyboardInterrupt:
            _note(f"the job goes on; `weatherproof jobs stop {job_id}` would end it")
            raise
    if stdout_format is Format.HUMAN and not as_json and result.nodes:
        _note(f"the evidence is on the cluster; `weatherproof jobs fetch {job_id}` brings it here")
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))


@contextmanager
def _watching(stdout_format: Format, *, as_json: bool) -> Iterator[Callable[[Event], None]]:
    streaming, finished = stdout_format is Format.JSONL, False
    with ExitStack() as stack:
        view = None if streaming or as_json else stack.enter_context(RunView())

        def show(event: Event) -> None:
            nonlocal finished
            finished = isinstance(event, RunFinished)
            if view is not None:
                view.show(event)
            elif streaming or finished:
                shared.emit(event.model_dump_json())

        try:
            yield show
        except WeatherproofError as error:
            if not finished:
                show(RunFinished(status="error", orchestration_id=None, problem=error.problem))
            raise


def _fetch(submission: "weatherproof.Submission", workspace: Path, *, as_json: bool) -> None:
    events: list[Event] = []
    result = submission.fetch(workspace, events.append)
    if as_json:
        print(result.model_dump_json())
    else:
        with RunView() as view:
            for event in events:
                if isinstance(event, RunStarted | NodeFinished | RunFinished):
                    view.show(event)
        print()
        for node in result.nodes:
            line = Text.assemble("  ", badge(node.status), shared.local(node.path))
            shared.console().print(line, soft_wrap=True)
    if result.problem is not None:
        with shared.refusing(as_json=False):
            raise WeatherproofError.of(result.problem)
    raise shared.FinishedError(exit_code(result.status, allow_warn=result.allow_warn))


def _show(states: "list[JobState]", *, as_json: bool) -> None:
    if as_json:
        shared.emit_json({"jobs": [state.model_dump(mode="json") for state in states]})
        return
    if not states:
        print("no run has been submitted to this cluster")
    for state in states:
        began = f"{state.started.astimezone():%b %d %H:%M}" if state.started else ""
        about = f"{began}  {shared.local(state.summary)}"
        line = Text.assemble(f"{state.job_id}  ", badge(state.status), about)
        shared.console().print(line, soft_wrap=True)


def _note(text: str) -> None:
    shared.console(stderr=True).print(Text(shared.local(text), "dim"), soft_wrap=True)
