"""Judge a run's telemetry as it comes, and act on what is found."""

import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from weatherproof.actors.critics.auditor import Auditor, Signal
from weatherproof.actors.critics.own import OwnCritic, registered
from weatherproof.conductor.watch.following import Piece, Source
from weatherproof.conductor.watch.notifying import Notifier
from weatherproof.conductor.watch.policy import Policy
from weatherproof.conductor.watch.runs import OutOfReachError, Run
from weatherproof.conductor.watch.stopping import Stopper
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec_files import Document
from weatherproof.schemas.verdicts import worst
from weatherproof.schemas.watch_reports import Act, WatchReport

Event = Act | Finding | str
"""A broken rule and its action; a trouble of the watch itself; or a word on what is going on."""


@dataclass(frozen=True)
class Stream:
    name: str
    mixed: bool
    source: Source | None
    """None for the output that the run itself gives."""


class Vigil:
    def __init__(
        self, document: Document, policy: Policy, stream: Stream, tell: Callable[[Event], None]
    ) -> None:
        self._document, self._policy, self._stream, self._tell = document, policy, stream, tell
        self._auditor: Auditor | None = self._new_auditor()
        self._earlier_rows = 0
        self._acts: list[Act] = []
        self._troubles: list[Finding] = []
        self._last_words: list[Finding] = []
        self._notifier: Notifier | None = None
        self._doomed = False
        self._inherited: list[str] = []
        self._misnamed: str | None = None

    @property
    def rows(self) -> int:
        return self._earlier_rows + (self._auditor.rows if self._auditor else 0)

    def pass_over(self) -> None:
        """What an earlier run has left in the file cannot stop this one."""
        for path in self._stream.source.pass_over() if self._stream.source else ():
            with suppress(WeatherproofError):  # what cannot be read gives no signal later either
                signals = self._new_auditor().feed_netcdf(path, growing=False)
                self._inherited = [signal.finding.message for signal in signals]

    def replay(self) -> WatchReport:
        assert self._stream.source is not None
        for piece in self._stream.source.read(last=True):
            self._judge(piece, last=True)
        self._finish()
        return self._report(None)

    def guard(self, run: Run, notifier: Notifier | None) -> WatchReport:
        """Returns when the run has ended, or can no longer be reached."""
        self._notifier = notifier
        try:
            self._follow(run)
        except WeatherproofError as error:
            self._trouble(_of(error.problem.model_copy(update={"hint": run.way_back})))
        except KeyboardInterrupt:
            run.interrupted = True
            self.say(run.way_back or "interrupted")
        with self._surviving():
            self._finish()
        for finding in notifier.troubles(last=True) if notifier else ():
            self._trouble(finding)
        return self._report(run)

    def _follow(self, run: Run) -> None:
        stopper = Stopper(run, self._document.spec.watch.stop, self.say)
        rows, heard = 0, time.monotonic()
        while run.ending is None:
            output = run.wait()
            if self._auditor and run.begun:
                with self._surviving():
                    for piece in self._pieces(output):
                        self._judge(piece)
                        self._press(stopper)
            self._press(stopper)
            for finding in self._notifier.troubles() if self._notifier else ():
                self._trouble(finding)
            if self.rows > rows or not run.begun:
                rows, heard = self.rows, time.monotonic()
            elif self._auditor and not self._doomed and self._is_silent(time.monotonic() - heard):
                heard = float("inf")  # until it speaks again
        if self._auditor and self._stream.source:
            with self._surviving():
                for piece in self._stream.source.read(last=True):
                    self._judge(piece, last=True)

    def _pieces(self, output: bytes) -> Iterable[Piece]:
        source = self._stream.source
        return source.read(last=False) if source else [output] * bool(output)

    def _press(self, stopper: Stopper) -> None:
        for finding in stopper.press() if self._doomed else ():
            self._trouble(finding)

    def _is_silent(self, seconds: float) -> bool:
        limit = self._document.spec.watch.silence_sec
        if limit is None or seconds <= limit:
            return False
        finding = Finding(
            type="silence",
            status="warn",
            message=f"{self._stream.name} has given no row for {limit:g} s",
            details={"row": self.rows},
            threshold=limit,
            remediation_hint="the run may hang; if it only buffers its output, flush each row",
        )
        self._act(Signal(finding=finding, rule="silence", declared=False))
        return True

    def _new_auditor(self) -> Auditor:
        spec, name = self._document.spec, self._stream.name
        own = [OwnCritic(its_name, make, spec, name) for its_name, make in registered().items()]
        return Auditor(self._document, name, mixed=self._stream.mixed, own=own)

    def _judge(self, piece: Piece, *, last: bool = False) -> None:
        assert self._auditor is not None
        if piece is None:
            if self._auditor.rows:
                self._finish()
                self.say(f"{self._stream.name} was begun again: drift counts from its first row")
            self._auditor, self._inherited = self._new_auditor(), []
        elif isinstance(piece, Path):
            for signal in self._auditor.feed_netcdf(piece, growing=not last):
                is_old = signal.finding.message in self._inherited
                self._act(signal._replace(declared=False) if is_old else signal)
        else:
            for signal in self._auditor.feed(piece):
                self._act(signal)

    def _finish(self) -> None:
        if auditor := self._auditor:
            for signal in auditor.finish():
                if auditor.rows:  # else the report says so, as an error
                    self._act(signal)
            if auditor.rows:
                self._last_words = auditor.findings()
            else:
                self._misnamed = auditor.intake.misnamed()
            self._earlier_rows, self._auditor = self.rows, None

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Whatever goes wrong in judging, the run goes on, and we stay to its end."""
        try:
            yield
        except OutOfReachError:
            raise
        except WeatherproofError as error:
            if error.problem.reason == "file_unreadable":  # perhaps only for now
                self._trouble(_of(error.problem))
            else:
                self._give_up(_of(error.problem))
        except Exception as error:  # noqa: BLE001 (kept whole in the finding)
            crash = traceback.format_exception(error)
            message = f"the watcher has a fault: {crash[-1].strip()}"
            self._give_up(_error(message, "report it, with `--json`", traceback="".join(crash)))

    def _give_up(self, finding: Finding) -> None:
        self._earlier_rows, self._auditor = self.rows, None
        self._trouble(finding)
        self.say("the run is left to go on unjudged")

    def _act(self, signal: Signal) -> None:
        action, finding = self._policy.action(signal), signal.finding
        if finding.status == "fail" and action != "stop":
            binding = action == "notify" and signal.declared
            finding = finding if binding else finding.model_copy(update={"status": "warn"})
        self._doomed |= action == "stop"
        self._acts.append(act := Act(rule=signal.rule, action=action, finding=finding))
        if self._notifier and action != "warn":
            self._notifier.send(finding)
        self.say(act)

    def _trouble(self, finding: Finding) -> None:
        if finding not in self._troubles:
            self._troubles.append(finding)
            self.say(finding)

    def say(self, event: Event) -> None:
        try:
            self._tell(event)
        except Exception as error:  # noqa: BLE001 (a listener's fault must not end the watch)
            self._tell = lambda _: None
            self._troubles.append(_error(f"findings could not be shown: {error!r}"))

    def _report(self, run: Run | None) -> WatchReport:
        ending = run.ending if run else None
        if run and run.unseen_bytes:
            message = f"the watcher fell behind, and {run.unseen_bytes} bytes went unjudged"
            self._trouble(_error(message, "write the telemetry to a file, and name it by `--file`"))
        if run and ending and ending.failure and not run.stopped:
            self._trouble(
                Finding(type="model", status="error", message=f"the model {ending.failure}")
            )
        if not self.rows:
            hint = self._misnamed or (
                "name its file with `--file`, or describe its lines with `watch.pattern`"
                if self._stream.source is None
                else "check the path; for a log of no known form, give `watch.pattern`"
            )
            self._trouble(_error(f"no row of telemetry was found in {self._stream.name}", hint))
        counted = [f for f in self._last_words if "n_malformed" in f.details]  # all, not the first
        told = [act.finding for act in self._acts]
        checks = [f for f in told if not (counted and "n_malformed" in f.details)]
        checks += [*counted, *self._troubles, *_upheld(self._last_words)]
        unfinished = ["error"] * (run is not None and ending is None)
        return WatchReport(
            status=worst([*(finding.status for finding in checks), *unfinished]),
            rows=self.rows,
            findings=tuple(checks),
            actions=tuple(self._acts),
            stopped=bool(run and run.stopped),
            interrupted=bool(run and run.interrupted and (ending is None or ending.failure)),
            exit_code=ending.exit_code if ending else None,
            job=run.job if run else None,
            output=run.output_file if run else None,
        )


def _upheld(findings: list[Finding]) -> list[Finding]:
    """The passes, but for a rule that held only until its value was not finite."""
    lists = (finding.details.get("rules") for finding in findings)
    spoilt = [name for names in lists if isinstance(names, list) for name in names]
    return [f for f in findings if f.status == "pass" and f.details.get("quantity") not in spoilt]


def _error(message: str, hint: str | None = None, **details: str) -> Finding:
    return Finding(
        type="watch", status="error", message=message, details={**details}, remediation_hint=hint
    )


def _of(problem: Problem) -> Finding:
    found = _error(problem.message, problem.hint, reason=problem.reason)
    return found.model_copy(update={"location": problem.location})
