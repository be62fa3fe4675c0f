"""Write a run's page: as the run ends, and again whenever it is asked for."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from weatherproof.conductor.integrity import chain
from weatherproof.conductor.integrity.reading import Record, read_meta, read_orchestration, read_run
from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.planning.project import PathLike
from weatherproof.conductor.report import page, page_of
from weatherproof.conductor.report.gallery import Gallery
from weatherproof.conductor.report.markup import printable
from weatherproof.conductor.report.story import Story
from weatherproof.conductor.store.ledger import Listener
from weatherproof.conductor.store.workspace import Workspace, read_record
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.events import Event, RunFinished
from weatherproof.schemas.integrity import Anchor

_LOG = logging.getLogger("weatherproof")


class ReportFiles(Model):
    """What ``report`` gives back."""

    status: Literal["pass", "warn"]
    orchestration_id: str
    page: Path
    junit: Path | None = None
    warnings: tuple[str, ...] = ()
    """Parts of the page that could not be drawn."""


def report(
    run: str | None = None, *, junit: PathLike | None = None, workspace: PathLike = "workspace"
) -> ReportFiles:
    """Draw a run's page again from its evidence, and if asked write its tests as JUnit XML."""
    story = Story(read_run(workspace, run))
    chain.refuse_if_broken(story.record.folder)
    if junit is not None:
        _write_junit(story, Path(junit))
    with Workspace(story.record.root) as store:
        path = _write(story, Gallery(story, store, afresh=True))
    return ReportFiles(
        status="warn" if story.faults else "pass",
        orchestration_id=story.record.orchestration_id,
        page=path,
        junit=None if junit is None else Path(junit).absolute(),
        warnings=tuple(story.faults),
    )


def _write_junit(story: Story, path: Path) -> None:
    from weatherproof.conductor.report import junit  # a run needs none of it

    text = junit.render(story)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        message = f"cannot write the JUnit file: {error.strerror}"
        raise WeatherproofError("output_unwritable", message, Location(path=str(path))) from error


def _write(story: Story, gallery: Gallery) -> Path:
    path = page_of(story.record.root, story.record.orchestration_id)
    gallery.workspace.replace(path, page.render(story, gallery))
    return path


def write_page(workspace: Workspace, orchestration_id: str) -> None:
    """After something that changes what the page says, such as an audit."""
    _write_or_warn(workspace, read_orchestration(workspace.root, orchestration_id))


def page_writer(
    workspace: Workspace, orchestration_id: str, compiled: Iterable[Compiled]
) -> Listener:
    """As a ledger's first listener, it has the page there before anyone hears of the end."""
    root, heard = workspace.root, list[Event]()

    def hear(event: Event) -> None:
        heard.append(event)
        if isinstance(event, RunFinished):
            with _warning_of_faults():
                anchor = page_of(root, orchestration_id).with_name(chain.ANCHOR)
                meta, head = read_meta(root, orchestration_id), read_record(anchor, Anchor).head
                _write_or_warn(workspace, Record(root, meta, tuple(heard), head), compiled)

    return hear


def _write_or_warn(workspace: Workspace, record: Record, compiled: Iterable[Compiled] = ()) -> None:
    story = Story(record, {one.folder: one for one in compiled})
    with _warning_of_faults():
        _write(story, Gallery(story, workspace))
    for fault in story.faults:
        _LOG.warning("warning: the report lacks %s", printable(fault))


@contextmanager
def _warning_of_faults() -> Iterator[None]:
    """The verdicts are stored by now, and no fault here may take their place."""
    try:
        yield
    except WeatherproofError as error:
        _LOG.warning("warning: the report was not written: %s", printable(str(error)))
    except Exception:  # noqa: BLE001 (shown in full)
        _LOG.exception("warning: the report was not written [internal_error]")
