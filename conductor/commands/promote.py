"""``weatherproof promote``."""

from pathlib import Path
from typing import Annotated, Literal, cast

import typer

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.tuning import describe


def command(
    spec: shared.SpecName,
    *,
    target: shared.Target = "fortran_cpu",
    source: shared.SourceFolders = None,
    producer: shared.Producer = "builtin",
    allow_warn: Annotated[
        bool, typer.Option("--allow-warn", help="Accept a warning, and record it in the release.")
    ] = False,
    site: shared.Site = None,
    toolchain: shared.Toolchain = None,
    address: shared.Address = None,
    tuning: shared.UseTuning = True,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    releases: shared.ReleasesFolder = Path("releases"),
    as_json: shared.Json = False,
) -> None:
    """Publish a spec that has passed, as a release.

    That is source which builds with no Python. Nothing is run: give the options that `run` had.
    """
    with shared.refusing(as_json=as_json):
        made = weatherproof.promote(
            spec,
            target=target,
            sources=source or (),
            producer=cast(Literal["builtin", "model"], producer),
            site=site,
            toolchain=toolchain,
            sites=sites,
            specs=specs,
            workspace=workspace,
            releases=releases,
            allow_warn=allow_warn,
            tuning=tuning,
            address=address,
        )
    if as_json:
        output.emit_json(made)
        return
    done = "Released" if made.created else "Already released:"
    lines = [
        f"{done} {made.spec_id} {made.release_id} for {made.target}",
        *[f"  tuned: {describe(made.tuned)}"] * bool(made.tuned),
        *(f"  warning: {warning}" for warning in made.warnings),
        *(f"  caveat: {caveat}" for caveat in made.caveats),
        f"  see {made.path / 'README.md'}",
    ]
    output.say(*lines)
