"""``audit`` and ``learn``: a person's or a model's word on a run, kept in a chain of its own."""

import getpass
import os
from typing import TypeVar

from filelock import FileLock

from weatherproof.conductor.integrity import chain, reading
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.conductor.store.workspace import NOTES, Workspace
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.integrity import BEST_RATING, Anchor, Audit, Insight

Note = TypeVar("Note", Audit, Insight)
_LONGEST = 4000


def audit(
    run: str | None = None,
    *,
    rating: int,
    reason: str,
    author: str | None = None,
    model: str | None = None,
    workspace: str | os.PathLike[str] = "workspace",
) -> Audit:
    """Rate a run from 0 to 10. Its score is the rating, or 0 if it breached a gate.

    If the rating is a model's, name it as ``model``. A run that does not verify is refused.
    """
    if type(rating) is not int or not 0 <= rating <= BEST_RATING:
        raise WeatherproofError("usage", f"a rating is a whole number from 0 to {BEST_RATING}")
    reason, who = _words(reason, "the reason"), _author(author, model)
    with Workspace(reading.open_root(workspace)) as store:
        record = reading.read_run(workspace, run)
        if record.finished is None:
            message = f"the run {record.orchestration_id} has not ended, so it cannot be rated"
            raise WeatherproofError("usage", message, hint="run it again, and rate that")
        checked = verify(record.orchestration_id, workspace=workspace)
        for fault in (one for one in checked.findings if one.status == "fail"):
            hint = f"`weatherproof verify {record.orchestration_id}` lists every fault"
            raise WeatherproofError("evidence_damaged", fault.message, fault.location, hint)
        note = Audit(
            orchestration_id=record.orchestration_id,
            head=record.head,
            author=who,
            model_labelled=model is not None,
            rating=rating,
            reason=reason,
            breached=record.breached,
            score=0 if record.breached else rating,
        )
        return _keep(store, note)


def learn(
    lesson: str,
    *,
    run: str,
    negative: bool = False,
    author: str | None = None,
    model: str | None = None,
    workspace: str | os.PathLike[str] = "workspace",
) -> Insight:
    """Keep a lesson with the run that shows it, which ``gc`` will then never prune."""
    lesson, who = _words(lesson, "the lesson"), _author(author, model)
    if not run:
        hint = "give its id, or `latest`"
        raise WeatherproofError("usage", "a lesson must cite the run that shows it", hint=hint)
    with Workspace(reading.open_root(workspace)) as store:
        record = reading.read_run(workspace, run)
        chain.refuse_if_broken(record.folder)
        if not record.events:
            raise WeatherproofError("usage", f"the run {record.orchestration_id} recorded nothing")
        note = Insight(
            orchestration_id=record.orchestration_id,
            head=record.head,
            author=who,
            model_labelled=model is not None,
            lesson=lesson,
            negative=negative,
        )
        return _keep(store, note)


def _words(text: str, what: str) -> str:
    if not text.strip() or len(text) > _LONGEST:
        raise WeatherproofError("usage", f"{what} must have from 1 to {_LONGEST} characters")
    return text.strip().encode(errors="replace").decode()


def _author(author: str | None, model: str | None) -> str:
    if author is not None and model is not None:
        raise WeatherproofError("usage", "give `--author` for a person, or `--model`; not both")
    if (named := author if model is None else model) is not None:
        return _words(named, "the author's name")
    try:
        return _words(getpass.getuser(), "the login name")
    except (KeyError, OSError):
        raise WeatherproofError("usage", "there is no login name: give `--author`") from None


def _keep(store: Workspace, note: Note) -> Note:
    from weatherproof.conductor.report.publishing import write_page

    folder = store.root / NOTES
    store.publish(folder, {chain.LEDGER: "", chain.ANCHOR: Anchor()})
    with store.writing(), FileLock(folder / ".lock"):
        chain.refuse_if_broken(folder)  # to add to it would move its anchor, and hide the break
        chain.append(store, folder, chain.resume(store, folder), note)
    write_page(store, note.orchestration_id)
    return note
