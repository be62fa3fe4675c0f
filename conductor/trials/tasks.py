"""Read a trial's tasks once, before any call, so that nothing can change under it."""

from dataclasses import dataclass, replace
from pathlib import Path

from weatherproof.actors.probes import card
from weatherproof.actors.probes.jobs import Parcel, pack
from weatherproof.conductor.probing import Bench, Checks, load_checks
from weatherproof.conductor.trials.briefing import Briefing
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.text_files import read_bytes, read_text
from weatherproof.schemas.trials import Task

_LONGEST_PROGRAM = 200_000


@dataclass(frozen=True)
class FrozenTask:
    id: str
    briefing: Briefing
    checks: Checks
    parcel: Parcel
    hidden: Checks
    hidden_parcel: Parcel
    """The hidden tests may bring files of their own, such as a driver."""
    solution: str | None

    def holding(self, program: str, *, hidden: bool = False) -> Parcel:
        parcel = self.hidden_parcel if hidden else self.parcel
        name = (self.hidden if hidden else self.checks).file.candidate.program
        return replace(parcel, files=parcel.files | {name: program.encode()})

    def files(self) -> dict[str, bytes]:
        texts = {
            "card.md": self.briefing.card,
            "checks.yaml": self.checks.text,
            "hidden.yaml": self.hidden.text,
        }
        parcels = {"program": self.parcel, "graded": self.hidden_parcel}
        return {name: text.encode() for name, text in texts.items()} | {
            f"{folder}/{name}": data
            for folder, parcel in parcels.items()
            for name, data in parcel.files.items()
        }


def freeze(task: Task, folder: Path) -> FrozenTask:
    checks, hidden = load_checks(folder / task.checks), load_checks(folder / task.hidden)
    path, name = folder / task.program, checks.file.candidate.program
    program = read_text(path, max_bytes=_LONGEST_PROGRAM)
    parcel = pack(checks.file.candidate, path)
    solution = (
        read_text(folder / task.solution, max_bytes=_LONGEST_PROGRAM) if task.solution else None
    )
    if hidden.file.model_copy(update={"title": checks.file.title}) == checks.file:
        hint = "give them other inputs, or one arm can call its own grader"
        raise _unfit(task.id, hidden.path, "the hidden tests are the checks", hint)
    if all(check.tolerance is None and check.order is None for check in hidden.file.checks):
        raise _unfit(task.id, hidden.path, "no hidden test has a threshold")
    graded = pack(hidden.file.candidate, path)
    answer = read_bytes(folder / task.solution, _LONGEST_PROGRAM) if task.solution else None
    for which, packed in ((checks, parcel), (hidden, graded)):
        for one, data in packed.files.items():
            if data == answer and one != which.file.candidate.program:
                why = f"`files` would give the model the solution, in {one}"
                raise _unfit(task.id, which.path, why)
    others = tuple(other for other in parcel.files if other != name)
    for one in others:
        if _is_named(one, hidden) and not _is_named(one, checks):
            why = f"a pattern of `files` would give the model {one}, of the hidden tests"
            raise _unfit(
                task.id, checks.path, why, "narrow it; or, if that is meant, name the file"
            )
    briefing = Briefing(task.brief, card.render(checks), checks.text, name, program, others)
    return FrozenTask(task.id, briefing, checks, parcel, hidden, graded, solution)


def _is_named(name: str, checks: Checks) -> bool:
    """Whether ``files`` lists it, or a folder that holds it, with no wildcard."""
    return any(Path(name).is_relative_to(one) for one in checks.file.candidate.files)


async def vet(task: FrozenTask, bench: Bench) -> tuple[str, ...]:
    """Refuse a task whose grade could tell nothing. Gives what a reader should know of the rest."""
    found = await bench.probe(task.hidden, task.holding(task.briefing.program, hidden=True))
    if found.status == "pass":
        raise _unfit(task.id, task.hidden.path, "the program passes the hidden tests already")
    if task.solution is not None:
        sound = await bench.probe(task.hidden, task.holding(task.solution, hidden=True))
        for first in (one for one in sound.findings if one.status in ("fail", "error")):
            why = f"the solution does not pass the hidden test `{first.type}`: {first.message}"
            raise _unfit(task.id, task.hidden.path, why, first.remediation_hint)
    elif found.status == "error":
        first = next(one for one in found.findings if one.status == "error")
        hint = "if that is the fault to mend, give a `solution`, to show that the tests can run"
        raise _unfit(task.id, task.hidden.path, f"nothing can be graded: {first.message}", hint)
    return tuple(f"the tests may not have been hidden: {note}" for note in found.notes)


def _unfit(task: str, path: Path, why: str, hint: str | None = None) -> WeatherproofError:
    where = Location(path=str(path))
    return WeatherproofError("trial_invalid", f"in task `{task}`, {why}", where, hint)
