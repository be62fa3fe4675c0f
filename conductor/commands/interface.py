"""``weatherproof interface``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import weatherproof
from weatherproof.conductor.commands import output, shared


def command(
    spec: shared.SpecName,
    *,
    target: shared.Target = "fortran_cpu",
    function: Annotated[
        list[str] | None,
        typer.Option(help="Only this function of the spec. Repeatable.", metavar="NAME"),
    ] = None,
    within: Annotated[
        str | None,
        typer.Option(help="Add the routines that this spec's calls need.", metavar="SPEC"),
    ] = None,
    binding: Annotated[
        bool, typer.Option("--binding", help="Give a binding.yaml in place of the skeleton.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="Write it into this folder, overwriting nothing.", metavar="DIR"),
    ] = None,
    specs: shared.Specs = None,
    as_json: shared.Json = False,
) -> None:
    """Show the routines that your own code must provide.

    A skeleton of them follows, in the target's language and precision.
    """
    from weatherproof.conductor.interfacing import binding_of, write_start

    with shared.refusing(as_json=as_json):
        found = weatherproof.interface(
            spec, target=target, functions=function or (), within=within, specs=specs
        )
        text = binding_of(found) if binding else found.skeleton
        path = None if out is None else write_start(found, out, binding=binding)
    if as_json:
        output.emit_json(found.model_dump(mode="json") | {"path": path})
        return
    output.say(found.summary)
    if path is None:
        output.emit(text.rstrip())
        return
    words = ["weatherproof", "run", within or spec, "--source", str(out)]
    words += ["--target", target] * (target != "fortran_cpu")
    words += ["--specs", str(specs)] * bool(specs)
    output.say(f"wrote {path}\nfill it in, then: {shlex.join(words)}")
