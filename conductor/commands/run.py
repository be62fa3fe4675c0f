"""``weatherproof run``."""

from pathlib import Path
from typing import Annotated, Literal, cast, get_args

import typer

import weatherproof
from weatherproof.conductor.commands import shared
from weatherproof.conductor.commands.streaming import Format, showing
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level
from weatherproof.schemas.verdicts import Phase, exit_code


def command(
    spec: shared.SpecUnlessAll = None,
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
    producer: shared.Producer = "builtin",
    llm_config: shared.LlmConfig = None,
    wait_usage_reset: shared.WaitUsageReset = False,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    releases: shared.ReleasesFolder = Path("releases"),
    stdout_format: Annotated[
        Format, typer.Option(help="A view, or each event as JSON.")
    ] = Format.HUMAN,
    as_json: shared.Json = False,
) -> None:
    """Compile, generate, build and validate a spec.

    All that it depends on is taken through too. Work that the workspace holds is skipped.
    """
    if all_specs and phase is None and spec in get_args(Phase):
        spec, phase = None, spec
    with showing(stdout_format, as_json=as_json, workspace=workspace) as show:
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
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))
