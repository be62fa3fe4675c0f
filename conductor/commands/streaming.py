"""A run's events on standard output: as a view, each as JSON, or only the last."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path

from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.view import RunView
from weatherproof.schemas.capacity import out_of_memory
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import Event, RunFinished


class Format(StrEnum):
    HUMAN = "human"
    JSONL = "jsonl"


@contextmanager
def showing(
    stdout_format: Format, *, as_json: bool, workspace: Path | None = None
) -> Iterator[Callable[[Event], None]]:
    """Gives a listener. The last event is ``run_finished``, even if the run is refused."""
    streaming, finished = stdout_format is Format.JSONL, False
    with shared.refusing(as_json=False), ExitStack() as stack:
        view = None if streaming or as_json else stack.enter_context(RunView(workspace=workspace))

        def show(event: Event) -> None:
            nonlocal finished
            finished = isinstance(event, RunFinished)
            if view is not None:
                view.show(event)
            elif streaming or finished:
                output.emit_line(event)

        try:
            yield show
        except (WeatherproofError, MemoryError) as raised:
            if not finished:
                error = raised if isinstance(raised, WeatherproofError) else out_of_memory()
                show(RunFinished(status="error", orchestration_id=None, problem=error.problem))
            raise
