"""Options, output and ways of ending that every subcommand has in common."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from weatherproof.schemas.base import Model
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
    str | None, typer.Option(help="Run at this site, whatever the sites file says.", metavar="NAME")
]
WorkspaceFolder = Annotated[
    Path, typer.Option(help="Where artifacts and evidence are kept.", metavar="DIR")
]
ReleasesFolder = Annotated[Path, typer.Option(help="Where releases are kept.", metavar="DIR")]
Address = Annotated[
    str | None,
    typer.Option(help="Join this Ray cluster, by its name or address.", metavar="CLUSTER"),
]
SpecName = Annotated[str | None, typer.Argument(help="A spec's id, or its folder.")]
LastPhase = Annotated[
    str | None,
    typer.Argument(
        help="Stop after compile, generate, build or validate.", show_default="validate"
    ),
]
AllSpecs = Annotated[
    bool,
    typer.Option("--all", help="Every spec of the project; if it has none, of the library."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(help="Repeat it to compare targets.", show_default="fortran_cpu", metavar="NAME"),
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
    typer.Option(help="Run here, whatever the sites file says. Repeatable.", metavar="NAME"),
]
Toolchains = Annotated[
    list[str] | None,
    typer.Option(help="Repeat it, or say `all`, to compare toolchains.", metavar="NAME"),
]
AllowWarn = Annotated[bool, typer.Option("--allow-warn", help="Exit with 0 on a warning.")]
UseTuning = Annotated[
    bool, typer.Option("--tuning/--no-tuning", help="Use the options that `tune` has stored.")
]
Critics = Annotated[
    list[Path] | None,
    typer.Option(help="Run this file, which registers critics. Repeatable.", metavar="FILE.py"),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


class FinishedError(Exception):
    """Carries an exit code past the parser, which has its own ideas of what each means."""

    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code


def drop_output() -> None:
    """The reader has what it wanted, as with ``| head``. The work goes on."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def emit(line: str) -> None:
    try:
        print(line, flush=True)
    except BrokenPipeError:
        drop_output()


def emit_json(result: Model | Mapping[str, object], status: str = "pass") -> None:
    """With a ``status`` if it has none of its own, so that a script can always ask for that."""
    keys = json.loads(result.model_dump_json()) if isinstance(result, Model) else result
    emit(json.dumps({"status": status, **keys}, separators=(",", ":")))


def emit_refusal(error: WeatherproofError) -> None:
    emit_json({"error": local(error), "problem": error.problem.model_dump(mode="json")}, "error")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        drop_output()


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so that a user's text stays text. In a file, no line is folded."""
    plain = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 1000
    return plain


def local(text: object) -> str:
    """Paths below the current folder, as the user would type them; and no control characters."""
    here = f"{Path.cwd()}{os.sep}"
    shown = str(text) if here == os.sep * 2 else str(text).replace(here, "")
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in shown)


@contextmanager
def refusing(*, as_json: bool) -> Iterator[None]:
    try:
        yield
    except (WeatherproofError, MemoryError) as raised:
        error = raised if isinstance(raised, WeatherproofError) else out_of_memory()
        print(f"error: {local(error)}", file=sys.stderr)
        if as_json:
            emit_refusal(error)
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
