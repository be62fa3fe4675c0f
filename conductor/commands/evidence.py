"""``weatherproof verify``, ``audit``, ``learn`` and ``gc``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.verdicts import exit_code

_MOST_SHOWN = 30
Author = Annotated[
    str | None, typer.Option(help="Who says so.", show_default="your login", metavar="NAME")
]
ByModel = Annotated[
    str | None, typer.Option(help="The model that says so, if it is no person.", metavar="NAME")
]


def _count(number: int, one: str, many: str | None = None) -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"


def verify(
    run: shared.RunName = None,
    *,
    allow_warn: shared.AllowWarn = False,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Check a run's ledger and hashes, and judge its evidence again."""
    from weatherproof.conductor.integrity import reading, verifying

    with shared.refusing(as_json=as_json):
        found = verifying.verify(run, workspace=workspace)
        name = reading.find_run(reading.open_root(workspace), run)
        record = reading.read_run(workspace, name) if found.status != "fail" else None
    if as_json:
        output.emit_json(found)
        raise shared.FinishedError(exit_code(found.status, allow_warn=allow_warn))
    output.say(f"Run {name}")
    for one in found.findings[:_MOST_SHOWN]:
        where = one.location
        place = f"{where.path}{f':{where.line}' * bool(where.line)}" if where else ""
        word = "note" if one.status == "not-applicable" else one.status
        output.say(f"  {word:<6}{one.message}", f"        {place}")
    if (more := len(found.findings) - _MOST_SHOWN) > 0:
        output.say(f"  and {more} more, which `--json` lists")
    if record:
        ending = record.finished.status if record.finished else "none"
        score = "unaudited" if record.score is None else f"{record.score} of 10"
        output.say(f"  its own status: {ending}; score: {score}", f"  head: {record.head}")
        for gate in (one for one in record.gates if one.status in ("fail", "warn")):
            how = "breached" if gate.status == "fail" else "shown by"
            output.say(f"  {how} {gate.type}, {gate.probe}: {gate.message}")
    output.say(
        "",
        f"{found.status.upper()}  {_count(found.entries, 'entry', 'entries')} in "
        f"{_count(len(found.orchestrations), 'ledger')}, {_count(found.files, 'file')}, "
        f"{_count(found.verdicts, 'verdict')}; {_count(found.tests, 'test')} judged again",
    )
    raise shared.FinishedError(exit_code(found.status, allow_warn=allow_warn))


def audit(
    run: shared.RunName = None,
    *,
    rating: Annotated[int, typer.Option(help="From 0 to 10.", metavar="N")],
    reason: Annotated[str, typer.Option(help="Why.", metavar="TEXT")],
    author: Author = None,
    model: ByModel = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Rate a run, and say why.

    If it breached a gate, its score is 0.
    """
    from weatherproof.conductor.integrity import notes

    with shared.refusing(as_json=as_json):
        made = notes.audit(
            run, rating=rating, reason=reason, author=author, model=model, workspace=workspace
        )
    if as_json:
        output.emit_json(made, "fail" if made.breached else "pass")
    else:
        label = ", model-labelled" * made.model_labelled
        output.say(f"Run {made.orchestration_id} scores {made.score} of 10 ({made.author}{label})")
        if made.breached:
            output.say(f"  it was rated {made.rating}, but it breached {', '.join(made.breached)}")
    raise shared.FinishedError(2 if made.breached else 0)


def learn(
    lesson: Annotated[
        str | None,
        typer.Argument(help="What was learnt. With none, list those kept.", metavar="LESSON"),
    ] = None,
    *,
    run: Annotated[
        str | None, typer.Option(help="The run that shows it: its id, or `latest`.", metavar="RUN")
    ] = None,
    negative: Annotated[
        bool, typer.Option("--negative", help="It says what did not work.")
    ] = False,
    author: Author = None,
    model: ByModel = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Keep a lesson, with the run that shows it."""
    from weatherproof.conductor.integrity import notes, reading

    with shared.refusing(as_json=as_json):
        if lesson is not None:
            kept = [
                notes.learn(
                    lesson,
                    run=run or "",
                    negative=negative,
                    author=author,
                    model=model,
                    workspace=workspace,
                )
            ]
        elif run or negative or author or model:
            raise WeatherproofError("usage", "there is no lesson", hint="give it in quotes")
        else:
            every = reading.read_notes(reading.open_root(workspace))
            kept = [one for one in every if one.kind == "insight"]
    if as_json:
        output.emit_json({"insights": kept})
        return
    for one in kept:
        by = one.author + ", model-labelled" * one.model_labelled
        output.say(
            f"{'Negative: ' * one.negative}{one.lesson}", f"  run {one.orchestration_id} ({by})"
        )
    if not kept:
        output.say("No lesson has been kept.")


def gc(
    *,
    keep_days: Annotated[
        float, typer.Option(help="Keep all that is newer than this.", metavar="DAYS")
    ] = 14,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")
    ] = False,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    releases: shared.ReleasesFolder = Path("releases"),
    as_json: shared.Json = False,
) -> None:
    """Prune old evidence that nothing cites. No failure is ever removed."""
    from weatherproof.conductor.integrity import pruning

    with shared.refusing(as_json=as_json):
        done = pruning.gc(
            keep_days=keep_days, dry_run=dry_run, workspace=workspace, releases=releases
        )
    if as_json:
        output.emit_json(done)
        return
    if dry_run and done.removed:
        output.say(*(f"  {path}" for path in done.removed))
    parts = (path.split("/") for path in done.removed)
    kinds = Counter(part[-2] if part[0] == "pipelines" else part[0] for part in parts)
    what = ", ".join(f"{count} from {kind}/" for kind, count in kinds.items())
    verb = "Would remove" if dry_run else "Removed"
    output.say(f"{verb} {what}: {done.bytes_freed / 1e6:.1f} MB" if what else "Nothing to remove.")
