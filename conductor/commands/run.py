"""``weatherproof run``."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, cast, get_args

import typer

import weatherproof
from weatherproof.conductor.commands import shared
from weatherproof.conductor.commands.view import RunView
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import Event, RunFinished
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level
from weatherproof.schemas.verdicts import Phase, exit_code


class Format(StrEnum):
    HUMAN = "human"
    JSONL = "jsonl"


def command(
    spec: shared.SpecName = None,
    phase: shared.LastPhase = None,
    *,
    all_specs: shared.AllSpecs = False,
    target: shared.Targets = None,
    source: shared.SourceFolders = None,
    level: shared.HighestLevel = DEFAULT_LEVEL,
    with_deps: shared.WithDeps = True,
    force: shared.Force = False,
    keep_going: shared.KeepGoing = False,
    allow_warn: shared.AllowWarn = False,
    tuning: shared.UseTuning = True,
    site: shared.SiteNames = None,
    toolchain: shared.Toolchains = None,
    address: shared.Address = None,
    dashboard: Annotated[bool, typer.Option("--dashboard", help="Serve Ray's dashboard.")] = False,
    producer: Annotated[
        str, typer.Option(help="Who writes the kernels: builtin or model.", metavar="NAME")
    ] = "builtin",
    llm_config: Annotated[
        Path | None,
        typer.Option(help="Which models to call. Default: ./llm.yaml", metavar="FILE"),
    ] = None,
    wait_usage_reset: Annotated[
        bool, typer.Option("--wait-usage-reset", help="Wait out a model's usage limit.")
    ] = False,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    releases: shared.ReleasesFolder = Path("releases"),
    stdout_format: Annotated[
        Format, typer.Option(help="A view, or each event as JSON.")
    ] = Format.HUMAN,
    as_json: shared.Json = False,
) -> None:
    """Compile, generate, build and validate a spec, with all that it depends on."""
    if all_specs and phase is None and spec in get_args(Phase):
        spec, phase = None, spec
    streaming = stdout_format is Format.JSONL
    last: Event | None = None

    with ExitStack() as stack:
        stack.enter_context(shared.refusing(as_json=False))
        view = None if streaming or as_json else stack.enter_context(RunView(workspace=workspace))

        def show(event: Event) -> None:
            nonlocal last
            last = event
            if view is not None:
                view.show(event)
            elif streaming or isinstance(event, RunFinished):
                shared.emit(event.model_dump_json())

        try:
            result = weatherproof.run(
                spec,
                cast(Phase, phase or "validate"),
                all_specs=all_specs,
                targets=target or (),
                sources=source or (),
                level=cast(Level, level),
                with_deps=with_deps,
                site=site,
                toolchains=toolchain or (),
                address=address,
                dashboard=dashboard,
                producer=cast(Literal["builtin", "model"], producer),
                llm_config=llm_config,
                wait_usage_reset=wait_usage_reset,
                sites=sites,
                specs=specs,
                workspace=workspace,
                releases=releases,
                force=force,
                keep_going=keep_going,
                allow_warn=allow_warn,
                tuning=tuning,
                on_event=show,
            )
        except WeatherproofError as error:
            if not isinstance(last, RunFinished):
                show(RunFinished(status="error", orchestration_id=None, problem=error.problem))
            raise
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))
