"""All that a command prints goes through here, so that no reader and no disk can upset it."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from weatherproof.conductor.paths import from_folder
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import WeatherproofError


def local(text: object) -> str:
    """Paths below the current folder, as the user would type them; and no control characters."""
    shown = from_folder(str(text), Path.cwd())
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in shown)


@contextmanager
def writing(*, stderr: bool = False) -> Iterator[None]:
    """The work goes on if a reader has what it wanted, as with ``| head``, or a remark is lost."""
    try:
        yield
    except OSError as error:
        _drop(stderr=stderr)
        if not stderr and not isinstance(error, BrokenPipeError):
            message = f"cannot write to standard output: {error.strerror}"
            raise WeatherproofError("output_unwritable", message) from error


def _drop(*, stderr: bool) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if stderr else sys.stdout).fileno())


def emit(text: str) -> None:
    """Exactly as it is."""
    with writing():
        print(text, flush=True)


def say(*lines: object) -> None:
    emit(local("\n".join(map(str, lines))))


def aside(text: str) -> None:
    """On standard error. Tabs stay, since a caret may stand below them."""
    shown = local(text)
    with writing(stderr=True):
        print(shown, file=sys.stderr, flush=True)


def show(*parts: Text | str, stderr: bool = False) -> None:
    """One line, in colour on a terminal. The caller has made a user's text ``local``."""
    console(stderr=stderr).print(Text.assemble(*parts), soft_wrap=True)


def _plain(value: Model | Path) -> Any:
    return json.loads(value.model_dump_json()) if isinstance(value, Model) else os.fspath(value)


def emit_line(value: Model | Mapping[str, object]) -> None:
    """As one line of JSON, in ASCII, which reads the same in any locale."""
    emit(json.dumps(value, default=_plain, separators=(",", ":")))


def emit_json(result: Model | Mapping[str, object], status: str = "pass") -> None:
    """With a ``status`` if it has none of its own, so that a script can always ask for that."""
    emit_line({"status": status, **(_plain(result) if isinstance(result, Model) else result)})


def emit_refusal(error: WeatherproofError) -> None:
    emit_json({"error": local(error), "problem": error.problem}, "error")


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        with writing(stderr=self.stderr):
            super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        self.quiet = True
        _drop(stderr=self.stderr)


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so that a user's text stays text. In a file, no line is folded."""
    plain = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 1000
    return plain
