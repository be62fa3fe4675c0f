"""The options, and the ways of ending, that subcommands have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from weatherproof.conductor.commands import output
from weatherproof.schemas.capacity import out_of_memory
from weatherproof.schemas.errors import WeatherproofError

Specs = Annotated[
    Path | None,
    typer.Option(help="The project's folder of specs.", show_default="./spec", metavar="DIR"),
]
Sites = Annotated[
    Path | None, typer.Option(help="The sites file.", show_default="./sites.yaml", metavar="FILE")
]
Site = Annotated[
    str | None, typer.Option(help="Use this site, whatever the sites file says.", metavar="NAME")
]
WorkspaceFolder = Annotated[
    Path, typer.Option(help="Where artifacts and evidence are kept.", metavar="DIR")
]
ReleasesFolder = Annotated[Path, typer.Option(help="Where releases are kept.", metavar="DIR")]
Address = Annotated[
    str | None,
    typer.Option(help="Use this Ray cluster, by its name or address.", metavar="CLUSTER"),
]
_SPEC = "A spec's id, or its folder."
SpecName = Annotated[str, typer.Argument(help=_SPEC, metavar="SPEC")]
SpecUnlessAll = Annotated[str | None, typer.Argument(help=_SPEC, metavar="SPEC")]
ProblemName = Annotated[str, typer.Argument(help="A problem's id, or its folder.", metavar="SPEC")]
RunName = Annotated[
    str | None,
    typer.Argument(
        help="A run's id, or enough of its start or end.", show_default="latest", metavar="RUN"
    ),
]
LastPhase = Annotated[
    str | None,
    typer.Argument(
        help="Stop after compile, generate, build or validate.",
        show_default="validate",
        metavar="PHASE",
    ),
]
AllSpecs = Annotated[
    bool,
    typer.Option("--all", help="Every spec of the project; if it has none, of the library."),
]
Target = Annotated[str, typer.Option(help="The target.", metavar="NAME")]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        help="The target. Repeat it to compare several.", show_default="fortran_cpu", metavar="NAME"
    ),
]
SourceFolders = Annotated[
    list[Path] | None,
    typer.Option(help="Your own code for a spec of the closure. Repeatable.", metavar="DIR"),
]
WithDeps = Annotated[
    bool,
    typer.Option("--with-deps/--no-deps", help="Also take the dependency closure through."),
]
HighestLevel = Annotated[
    str, typer.Option("--level", help="Run the tests up to this level, L0 to L3.", metavar="LEVEL")
]
Force = Annotated[bool, typer.Option("--force", help="Run every case again, and draw new inputs.")]
KeepGoing = Annotated[
    bool,
    typer.Option("--keep-going", help="After a failure, finish all that it does not block."),
]
SiteNames = Annotated[
    list[str] | None,
    typer.Option(help="Use this site, whatever the sites file says. Repeatable.", metavar="NAME"),
]
Toolchain = Annotated[
    str | None, typer.Option(help="One of the site's toolchains.", metavar="NAME")
]
Toolchains = Annotated[
    list[str] | None,
    typer.Option(
        help="One of the site's toolchains. Repeat it, or say `all`, to compare several.",
        metavar="NAME",
    ),
]
AllowWarn = Annotated[bool, typer.Option("--allow-warn", help="Exit with 0 on a warning.")]
UseTuning = Annotated[
    bool, typer.Option("--tuning/--no-tuning", help="Use the options that `tune` has stored.")
]
Critics = Annotated[
    list[Path] | None,
    typer.Option(help="Run this file, which registers critics. Repeatable.", metavar="FILE.py"),
]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--set", help="A parameter of the case. Repeatable.", metavar="NAME=VALUE"),
]
Producer = Annotated[
    str, typer.Option(help="Who writes the kernels: builtin or model.", metavar="NAME")
]
LlmConfig = Annotated[
    Path | None,
    typer.Option(help="Which models to call.", show_default="./llm.yaml", metavar="FILE"),
]
WaitUsageReset = Annotated[
    bool, typer.Option("--wait-usage-reset", help="Wait out a model's usage limit.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


class FinishedError(Exception):
    """Carries an exit code past the parser, which has its own ideas of what each means."""

    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code


@contextmanager
def refusing(*, as_json: bool) -> Iterator[None]:
    try:
        yield
    except (WeatherproofError, MemoryError) as raised:
        error = raised if isinstance(raised, WeatherproofError) else out_of_memory()
        output.aside(f"error: {error}")
        if as_json:
            output.emit_refusal(error)
        raise FinishedError(3) from None


def assignments(words: list[str] | None, option: str, example: str) -> dict[str, float | str]:
    """What a repeated ``NAME=VALUE`` option says."""
    values: dict[str, float | str] = {}
    for word in words or ():
        name, _, value = (part.strip() for part in word.partition("="))
        if not name or not value:
            message = f"`{option} {word}` gives no value"
            raise WeatherproofError("usage", message, hint=f"write `{option} {example}`")
        if values.setdefault(name, value) != value:
            raise WeatherproofError("usage", f"`{name}` is set twice")
    return values


def load_critics(files: list[Path] | None) -> None:
    if files:
        from weatherproof.actors.critics.own import run_file

        for file in files:
            run_file(file)
