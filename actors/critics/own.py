"""Users' own critics: how one is registered, and how it is shown the rows of a run."""

import re
import runpy
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from weatherproof.actors.critics.telemetry.columns import find
from weatherproof.actors.critics.telemetry.rows import Rows
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec import SimSpec
from weatherproof.schemas.text_files import read_text

Maker = Callable[[dict[str, Any]], Any]

_GROUP = "weatherproof.critics"
_OURS = """
    all units cfl conservation claim-match eligibility figure-diff narration-bijection
    multimodal-triangulation bounds non-finite telemetry silence watch model notify stop simspec
"""
_STATUSES = ("pass", "warn", "fail", "error")
_registered: dict[str, Maker] = {}


def register_critic(name: str, critic: Maker) -> None:
    """Add a critic to ``check`` and ``watch``, in this process.

    ``critic(simspec)`` is called for each run, with a dict. What it gives may have ``columns``,
    ``observe(row)`` and ``conclude()``. Each method gives None, or why the run fails.
    """
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_-]{0,47}", name)):
        message = f"`{name}` cannot name a critic"
        raise WeatherproofError("critic_invalid", message, hint="write it like `salt-budget`")
    if name in _OURS.split():
        raise WeatherproofError("critic_invalid", f"`{name}` is one of ours", hint="choose another")
    if not callable(critic):
        message = f"the critic `{name}` cannot be called"
        raise WeatherproofError("critic_invalid", message, hint="give the class, not an instance")
    _registered[name] = critic


def registered() -> Mapping[str, Maker]:
    _load_installed()
    return dict(_registered)


def run_file(path: Path) -> None:
    """Only the command line can name such a file. A SimSpec never runs code."""
    read_text(path)
    before = dict(_registered)
    try:
        runpy.run_path(str(path))
    except WeatherproofError:
        raise
    except (Exception, SystemExit) as error:
        raise _broken(error, "this file of critics", str(path)) from error
    if _registered == before:
        hint = "call `weatherproof.register_critic(name, critic)` in it"
        raise WeatherproofError(
            "critic_invalid", "this registers no critic", Location(path=str(path)), hint
        )


@cache
def _load_installed() -> None:
    for entry in entry_points(group=_GROUP):
        try:
            critic = entry.load()
        except Exception as error:
            raise _broken(error, f"the installed critic `{entry.name}`", entry.module) from error
        if entry.name not in _registered:
            register_critic(entry.name, critic)


def _broken(error: BaseException, what: str, path: str) -> WeatherproofError:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    message = f"{what} could not be loaded: {type(error).__name__}: {error}"
    return WeatherproofError("critic_invalid", message, Location(path=path, line=line))


class OwnCritic:
    """A user's critic for one run. It speaks once, and a crash in it is its word."""

    def __init__(self, name: str, make: Maker, spec: SimSpec, source: str) -> None:
        self.name, self._source = name, source
        self.word: Finding | None = None
        self.rows = 0
        self.columns: tuple[str, ...] = ()
        self.observes = False
        self._critic: Any = None

        def start() -> None:
            self._critic = critic = make(spec.model_dump(mode="json", exclude_unset=True))
            columns = getattr(critic, "columns", ())
            self.columns = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
            self.observes = hasattr(critic, "observe")
            if not (self.observes or hasattr(critic, "conclude")):
                raise TypeError("a critic needs `observe` or `conclude`")

        self._hear(start)

    def observe(self, rows: Rows) -> Finding | None:
        """Its word, if these rows bring it."""
        found = {name: find(rows.columns, name) for name in self.columns}
        if self.word or not self.observes or any(len(places) != 1 for places in found.values()):
            return None
        places = {column.name: place for place, column in enumerate(rows.columns)}
        places |= {name: place for name, ((place, _),) in found.items()}
        for index, values in enumerate(rows.values[list(places.values())].T.tolist()):
            self.rows += 1
            row = dict(zip(places, values, strict=True))
            if word := self._hear(self._critic.observe, row):
                where = Location(path=self._source, line=int(rows.lines[0, index]) or None)
                place = {"row": rows.first + index}
                changes = {"location": word.location or where, "details": place | word.details}
                self.word = word.model_copy(update=changes)
                return self.word
        return None

    def conclude(self) -> Finding:
        if not self.word and self.observes and not self.rows:
            self._hear(
                lambda: {"status": "warn", "message": "no row had the columns that it needs"}
            )
        if not self.word and hasattr(self._critic, "conclude"):
            self._hear(self._critic.conclude)
        seen = f" in {self.rows:,} rows" * self.observes
        return self.word or Finding(type=self.name, status="pass", message=f"found nothing{seen}")

    def _hear(self, speak: Callable[..., object], *row: object) -> Finding | None:
        try:
            said = speak(*row)
            if said is not None:
                if not isinstance(said, str | Mapping):
                    raise TypeError(f"a critic gives None, text or a dict, not {said!r}")
                keys = {"message": said} if isinstance(said, str) else said
                word = Finding.model_validate({"status": "fail", **keys, "type": self.name})
                if word.status not in _STATUSES:  # under `watch`, any other would pass
                    raise ValueError(f"`{word.status}` is not one of {', '.join(_STATUSES)}")
                self.word = None if row and word.status == "pass" else word
        except (Exception, SystemExit) as error:  # noqa: BLE001 (kept whole in the finding)
            crash = traceback.format_exception(error)
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if frame.filename != __file__]
            self.word = Finding(
                type=self.name,
                status="error",
                message=f"the critic crashed: {type(error).__name__}: {error}",
                details={"traceback": "".join(crash)},
                location=Location(
                    path=theirs[0].filename, line=theirs[0].lineno, text=theirs[0].line
                )
                if theirs
                else None,
            )
        return self.word
