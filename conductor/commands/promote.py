"""``weatherproof promote``."""

from pathlib import Path
from typing import Annotated, Literal, cast

import typer

import weatherproof
from weatherproof.conductor.commands import shared
from weatherproof.schemas.tuning import describe


def command(
    spec: Annotated[str, typer.Argument(help="A spec's id, or its folder.")],
    *,
    target: Annotated[
        str, typer.Option(help="The target to release.", metavar="NAME")
    ] = "fortran_cpu",
    source: Annotated[
        list[Path] | None,
        typer.Option(help="Your own code, as it was given to `run`. Repeatable.", metavar="DIR"),
    ] = None,
    producer: Annotated[
        str, typer.Option(help="`model`, for the code that a model wrote.", metavar="NAME")
    ] = "builtin",
    allow_warn: Annotated[
        bool, typer.Option("--allow-warn", help="Accept a warning, and record it in the release.")
    ] = False,
    site: Annotated[
        str | None, typer.Option(help="The site at which it passed.", metavar="NAME")
    ] = None,
    toolchain: Annotated[
        str | None, typer.Option(help="The toolchain with which it passed.", metavar="NAME")
    ] = None,
    address: Annotated[
        str | None, typer.Option(help="The Ray cluster on which it passed.", metavar="CLUSTER")
    ] = None,
    tuning: shared.UseTuning = True,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    releases: shared.ReleasesFolder = Path("releases"),
    as_json: shared.Json = False,
) -> None:
    """Publish a spec that has passed, as source that builds with no Python."""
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
        shared.emit(made.model_dump_json())
        return
    done = "Released" if made.created else "Already released:"
    lines = [
        f"{done} {made.spec_id} {made.release_id} for {made.target}",
        *[f"  tuned: {describe(made.tuned)}"] * bool(made.tuned),
        *(f"  warning: {warning}" for warning in made.warnings),
        *(f"  caveat: {caveat}" for caveat in made.caveats),
        f"  see {made.path / 'README.md'}",
    ]
    shared.emit(shared.local("\n".join(lines)))
