"""Stop a run in the user's way, and by force once the grace period is over."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from weatherproof.conductor.watch.runs import Run
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.watching import Stop

_DYING_SEC = 10.0


class Stopper:
    def __init__(self, run: Run, way: Stop, say: Callable[[str], None]) -> None:
        self._run, self._say, self._due = run, say, 0.0
        by_job = way.scancel or run.ENDS_BY_CANCELLING
        name = way.signal or "TERM"
        first: tuple[str, Callable[[], None]]
        if way.file:
            first = f"making the stop file {way.file}", partial(self._leave_file, way.file)
        elif by_job and not way.signal:
            first = f"cancelling job {run.job}", run.cancel
        else:
            first = f"sending {name}", partial(run.signal, name)
        late = f"still running after {way.grace_sec:g} s: "
        self._steps = [(*first, way.grace_sec)]
        if run.ENDS_BY_CANCELLING:
            self._steps += [(f"{late}cancelling job {run.job}", run.cancel, 0.0)]
        else:
            if way.file or way.scancel or name != "TERM":
                self._steps += [(f"{late}sending TERM", run.terminate, _DYING_SEC)]
                late = "still running: "
            self._steps += [(f"{late}sending KILL", run.kill, 0.0)]

    def press(self) -> Iterator[Finding]:
        """Take the next step, if it is due. One that fails has no grace period."""
        while self._steps and self._run.ending is None and time.monotonic() >= self._due:
            words, step, grace = self._steps.pop(0)
            try:
                step()
            except WeatherproofError as error:
                if error.problem.reason != "stop_failed":
                    raise
                yield Finding(type="stop", status="warn", message=error.problem.message)
            else:
                self._due = time.monotonic() + grace
                self._say(words)
                return

    def _leave_file(self, path: str) -> None:
        self._run.files.create(path)
        self._run.stopped = True
