"""Runs that are no children of ours: a scheduler's job that exists, or a command sent to a site."""

import os
import re
import secrets
import sys
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from weatherproof.cluster.schedulers import SCHEDULERS
from weatherproof.cluster.transports import log_in, quote
from weatherproof.conductor.watch.files import Files, LocalFiles
from weatherproof.conductor.watch.host import Host
from weatherproof.conductor.watch.keeper import PASSED_ON
from weatherproof.conductor.watch.runs import PAUSE_SEC, Ending, OutOfReachError, Run
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import LOCAL, Site, load_sites

_LONGEST_PAUSE_SEC = 12.0
_REQUEUING_SEC = 30.0
"""A job that stays preempted for longer is not coming back."""
_WORKDIR = "~/.cache/weatherproof/jobs"
# The traps let the script outlive a signal that is meant for the model, and record the end.
_SCRIPT = """\
trap : {signals}
(exec -- {command})
code=$?
echo "$code" >"$1/exit_code"
exit "$code"
"""


def reach(
    name: str | None,
    sites: os.PathLike[str] | str | None,
    folder: os.PathLike[str] | str | None,
    job: str | None,
    command: Sequence[str],
    environment: Mapping[bytes, bytes],
) -> Run:
    """The job, or the command not yet started. With no site's ``name``, on this machine."""
    site = load_sites(None if sites is None else Path(sites)).site(name) if name else Site()
    if site.transport == "ray" and site.host is None:
        message = f"site `{name}` is reached only through Ray, whose jobs end with their caller"
        raise WeatherproofError("site_unsuitable", message, hint="give it a `host`")
    if job is not None and site.scheduler == "none":  # as on a login node, with no sites.yaml
        site = site.model_copy(update={"scheduler": "slurm"})
    scheduler = SCHEDULERS[site.scheduler]
    if site.scheduler != "none" and not scheduler.BATCH_SOURCES:
        message = f"`watch` cannot follow a job of {site.scheduler}, which site `{name}` has"
        raise WeatherproofError("site_unsuitable", message, hint="watch inside the batch script")
    if job is not None and not re.fullmatch(scheduler.JOB_ID, job):
        hint = "write it as the queue lists it, such as 1234"
        raise WeatherproofError("usage", f"`{job}` is no job's id", hint=hint)
    if site.host is None and command:  # it inherits our variables, of which one may be Python's
        locale = environment.get(b"LC_CTYPE")
        undo = ["-uLC_CTYPE"] if locale is None else [f"LC_CTYPE={os.fsdecode(locale)}"]
        command = ["env", *undo, "nice", "-n0", "--", *command]
    log_in(site, interactive=sys.stdin is not None and sys.stdin.isatty())
    host = Host(name or LOCAL, site, os.fspath(folder or os.curdir))
    try:
        return Detached(host, command) if site.scheduler == "none" else BatchJob(host, job, command)
    except BaseException:
        host.close()
        raise


class _Distant(Run):
    def __init__(self, host: Host, command: Sequence[str] = ()) -> None:
        self._host, self._command = host, command
        self.files: Files = host if host.site.host else LocalFiles(host.folder)
        name = f"watch-{secrets.token_hex(5)}"
        workdir = host.site.workdir_pieces(_WORKDIR)
        self._folder = host.ask("locate", name, *workdir).decode() if command else None
        self.output_file = self._folder and f"{self._folder}/output.log"
        self._began = time.monotonic()
        self._pause = self._next_look = 0.0

    def wait(self) -> bytes:
        """Looks ever more seldom: centres ask that their controller be left in peace."""
        time.sleep(min(max(PAUSE_SEC, self._pause / 6), 2.0))
        if time.monotonic() >= self._next_look:
            self._pause = min(max(PAUSE_SEC, (time.monotonic() - self._began) / 4), self._most())
            self._next_look = time.monotonic() + self._pause
            self._look()
        return b""

    def close(self) -> None:
        self._host.close()

    @abstractmethod
    def _look(self) -> None: ...

    def _most(self) -> float:
        return _LONGEST_PAUSE_SEC

    def _stopping(self, *words: object) -> None:
        self._look()
        if self.ending is None:
            self._host.ask(*words)
            self.stopped, self._began, self._next_look = True, time.monotonic(), 0.0

    def _launch(self, function: str, *options: str) -> str:
        """Gives the id of its job or process group. It is never asked twice."""
        signals = " ".join(number.name for number in PASSED_ON)
        script = _SCRIPT.format(signals=signals, command=quote(*self._command))
        self._host.ask("prepare", self._folder, script)
        try:
            return self._host.ask(function, self._folder, *options, again=False).decode().strip()
        except OutOfReachError as error:
            hint = f"it may have been sent: before you send it again, look in {self._folder}"
            raise OutOfReachError.of(error.problem.model_copy(update={"hint": hint})) from None

    def _recorded(self) -> Ending | None:
        found = self.files.look(f"{self._folder}/exit_code", 0, 8) if self._folder else None
        return Ending.of(int(found.data)) if found and found.data else None


class BatchJob(_Distant):
    """The one named, or a new one for the command."""

    ENDS_BY_CANCELLING = True

    def __init__(self, host: Host, job: str | None = None, command: Sequence[str] = ()) -> None:
        super().__init__(host, command)
        self.job, self.begun = job, False
        self._preempted: float | None = None
        if job is None:
            return
        states = self._states()
        if len(states) != 1:
            message = f"the scheduler knows {len(states) or 'no'} jobs as {job}"
            hint = f"name one task, as in `{job}_1`" if states else "for an old log, use `--replay`"
            raise WeatherproofError("job_unknown", message, hint=hint)
        self._note(states[0])

    def start(self) -> None:
        if self.job is None:
            self.job = self._launch("queue", *self._host.scheduler.directives())
        self.way_back = f"job {self.job} goes on: `--job {self.job} --file` watches it again"

    def signal(self, name: str) -> None:
        self._stopping("signal_job", self.job, name)

    def cancel(self) -> None:
        self._stopping("cancel_job", self.job)

    terminate = kill = cancel
    """The scheduler itself goes from TERM to KILL."""

    def _states(self) -> list[str]:
        return self._host.ask("job_state", self.job).decode().splitlines()

    def _look(self) -> None:
        if states := self._states():
            self._note(states[0])
        else:
            self.ending = self._recorded() or Ending(None, "left the queue, and how is not known")

    def _note(self, line: str) -> None:
        stage, word, *since = line.split()
        self.begun = stage != "waiting"
        if since and since[0].isdigit():
            self.since = float(since[0])
        now = time.monotonic()
        self._preempted = (self._preempted or now) if stage == "preempted" else None
        if stage == "completed":
            self.ending = Ending(0)
        elif stage == "failed" or now - (self._preempted or now) > _REQUEUING_SEC:
            code = recorded.exit_code if (recorded := self._recorded()) else None
            self.ending = Ending(code, f"ended as {word}" + f", with {code}" * bool(code))


class Detached(_Distant):
    """A process group on a host that has no scheduler."""

    def start(self) -> None:
        self._group = int(self._launch("detach"))
        self.way_back = f"it goes on at site `{self._host.name}`, as process group {self._group}"

    def signal(self, name: str) -> None:
        self._stopping("signal_group", self._group, name)

    def cancel(self) -> None:
        raise WeatherproofError("stop_failed", f"site `{self._host.name}` has no scheduler")

    def terminate(self) -> None:
        self.signal("TERM")

    def kill(self) -> None:
        self.signal("KILL")

    def _most(self) -> float:
        return 2.0

    def _look(self) -> None:
        """What a command leaves running is waited for only if it is being stopped."""
        alive = self._host.ask("is_alive", self._group)
        recorded = self._recorded()
        if not alive or (recorded and not self.stopped):
            self.ending = recorded or Ending(None, "was killed")
