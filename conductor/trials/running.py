"""``trial``: have a model repair the same programs in each arm, and compare the arms."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from weatherproof.actors.leaves.prompting import load_prompt
from weatherproof.actors.leaves.request import Request, read_key
from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.leaves.budget import Purse
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.probing import PathLike, at_site
from weatherproof.conductor.store.workspace import Workspace, read_record
from weatherproof.conductor.trials.attempting import RECORD, STEP, Attempting, Setting
from weatherproof.conductor.trials.briefing import PROMPT, ReplyWithCheck
from weatherproof.conductor.trials.statistics import summarise
from weatherproof.conductor.trials.table import read_results
from weatherproof.conductor.trials.tasks import FrozenTask, freeze, vet
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.jobs import sandbox_required
from weatherproof.schemas.trials import Attempt, TrialFile, TrialReport
from weatherproof.schemas.yaml_files import load_model

_NOTES = "notes.txt"


def run_trial(
    path: Path,
    *,
    baseline: str | None = None,
    llm_config: PathLike | None = None,
    wait_usage_reset: bool = False,
    site: str | None = None,
    sites: PathLike | None = None,
    address: str | None = None,
    workspace: PathLike = "workspace",
    on_attempt: Callable[[Attempt], None] = lambda _: None,
) -> TrialReport:
    """Run the attempts that the workspace lacks. Nothing is compared until all are graded."""
    file = load_model(path, TrialFile, reason="trial_invalid")
    if baseline and baseline not in file.arms:
        hint = near_miss(baseline, file.arms)
        raise WeatherproofError("usage", f"there is no arm `{baseline}`", hint=hint)
    tasks = {task.id: freeze(task, path.parent) for task in file.tasks}
    models = Models(llm_config)
    models.require("a trial asks a model", STEP)
    leaf, prompt = models.leaf(*STEP), load_prompt(PROMPT)
    frozen = {
        f"{task.id}/{name}": data for task in tasks.values() for name, data in task.files().items()
    }
    frozen["trial.json"] = file.model_dump_json(indent=2).encode()
    parts = (part for entry in sorted(frozen.items()) for part in entry)
    identity = content_id(leaf.identity(), str(leaf.max_output_tokens), prompt.text, *parts)

    async def attempt_all(due: Sequence[Attempt], key: str) -> None:
        async with at_site(site, sites, address) as bench:
            sandbox = (await bench.lease.machine()).sandbox
            if sandbox.startswith("none") and not bench.site.unsandboxed_model_code:
                raise sandbox_required(bench.name, sandbox)
            notes = _kept_notes(folder)
            for name in dict.fromkeys(one.task for one in due):
                notes += await vet(tasks[name], bench)
            store.publish(folder / "frozen", frozen)
            store.replace(folder / _NOTES, "\n".join(dict.fromkeys(notes)))
            setting = Setting(
                store, bench, file.budget, leaf, key, prompt, Purse(), budget, wait_usage_reset
            )
            for place, one in enumerate(due):
                try:
                    attempting = Attempting(setting, tasks[one.task], one, _home(folder, one))
                    on_attempt(await attempting.finish())
                except WeatherproofError as error:
                    left = f"{len(due) - place} attempts have no grade, and none is a failure"
                    more = (*error.problem.notes, f"{left}; the same command goes on from here")
                    problem = error.problem.model_copy(update={"notes": more})
                    raise WeatherproofError.of(problem) from None

    for task in tasks.values():
        blank = Attempt(
            task=task.id, arm="source" if "source" in file.arms else "callable", repeat=1
        )
        content = task.briefing.content(blank, file.budget)
        _must_fit(path, file, task, Request.of(leaf, prompt, content, ReplyWithCheck))
    budget = models.config().budget
    with Workspace(Path(workspace)) as store:
        folder = store.root / "trials" / identity
        with _alone(store, folder):
            if due := [one for one in _attempts(file, folder) if one.grade is None]:
                key = read_key(leaf)
                with _without(models.key_variables()):
                    run_to_end(lambda: attempt_all(due, key))
            attempts, table = list(_attempts(file, folder)), folder / "results.csv"
            store.replace(table, _table(attempts))
    report = summarise(read_results(table), str(table), baseline)
    notes = [*report.notes, *_kept_notes(folder)]
    if lost := sum(one.calls - one.responses for one in attempts):
        tokens = sum(one.lost_tokens for one in attempts)
        notes.append(f"calls lost to outages, and in no arm's cost: {lost}, of {tokens:,}+ tokens")
    return report.model_copy(update={"model": leaf.model, "notes": tuple(notes)})


def _must_fit(path: Path, file: TrialFile, task: FrozenTask, first: Request) -> None:
    if (least := 2 * (first.most_tokens - first.leaf.max_output_tokens)) > file.budget.tokens:
        message = f"`budget.tokens` leaves no room for a response in task `{task.id}`"
        hint = f"give it at least {least:,}"
        raise WeatherproofError("trial_invalid", message, Location(path=str(path)), hint)


def _attempts(file: TrialFile, folder: Path) -> Iterator[Attempt]:
    """Each as far as it has come. The arms take turns to go first, in case a service drifts."""
    for repeat in range(file.repeats):
        for place, task in enumerate(file.tasks):
            first = (repeat + place) % len(file.arms)
            for arm in (*file.arms[first:], *file.arms[:first]):
                blank = Attempt(task=task.id, arm=arm, repeat=repeat + 1)
                kept = _home(folder, blank) / RECORD
                yield read_record(kept, Attempt) if kept.exists() else blank


def _home(folder: Path, attempt: Attempt) -> Path:
    return folder / "attempts" / attempt.task / f"{attempt.arm}-{attempt.repeat}"


def _kept_notes(folder: Path) -> list[str]:
    path = folder / _NOTES
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def _table(attempts: Sequence[Attempt]) -> str:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    costs = ("responses", "revisions", "tokens", "cpu_sec")
    table.writerow(("task", "arm", "repeat", "score", *costs, "ending"))
    for one in attempts:
        score = int(one.grade is not None and one.grade.status == "pass")
        cost = (one.responses, len(one.revisions), one.tokens, f"{one.cpu_sec:.2f}")
        table.writerow((one.task, one.arm, one.repeat, score, *cost, one.ending))
    return text.getvalue()


@contextmanager
def _alone(store: Workspace, folder: Path) -> Iterator[None]:
    lock = FileLock(folder.with_suffix(".lock"), blocking=False)
    with store.writing():
        folder.parent.mkdir(exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            message = "another command is running this trial"
            raise WeatherproofError("usage", message, Location(path=str(folder))) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _without(variables: set[str]) -> Iterator[None]:
    """A scheduler stores the whole environment of whoever submits a job."""
    taken = {name: os.environ.pop(name) for name in variables if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(taken)
