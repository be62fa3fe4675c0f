"""``watch``: see that all is in order, and only then start or join the run."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from weatherproof.actors.critics.own import registered
from weatherproof.actors.critics.telemetry.netcdf import is_netcdf
from weatherproof.conductor.watch.files import Files, LocalFiles
from weatherproof.conductor.watch.following import Follower
from weatherproof.conductor.watch.launched import Launched, users_environment
from weatherproof.conductor.watch.notifying import Notifier
from weatherproof.conductor.watch.policy import Policy
from weatherproof.conductor.watch.records import Records
from weatherproof.conductor.watch.runs import Run
from weatherproof.conductor.watch.vigil import Event, Stream, Vigil
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.simspec_files import Document, Given, read_simspec
from weatherproof.schemas.watch_reports import WatchReport

File = str | os.PathLike[str]
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".stats")
_NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")


def watch(
    simspec: Given,
    command: Sequence[File] = (),
    *,
    file: File | None = None,
    job: str | int | None = None,
    site: str | None = None,
    folder: File | None = None,
    sites: File | None = None,
    replay: File | None = None,
    on_event: Callable[[Event], None] | None = None,
) -> WatchReport:
    """Guard a command or a Slurm job to its end, or show what would be done about an old log."""
    environment = users_environment()
    _require_sense(simspec, command, file, job, site, folder, replay)
    document = read_simspec(simspec)
    policy, tell = Policy(document, registered()), on_event or (lambda _: None)
    if replay is not None:
        if LocalFiles().look(path := os.fspath(replay)) is None:
            raise WeatherproofError("file_missing", "there is no such log", Location(path=path))
        return Vigil(document, policy, _stream(LocalFiles(), path), tell).replay()

    rules, words = document.spec.watch, [os.fspath(word) for word in command]
    source = rules.source if file is None else os.fspath(file)
    if job is not None and source is None:
        raise WeatherproofError("usage", "`--job` needs the job's log", hint="add `--file LOG`")
    with ExitStack() as stack:
        run: Run
        if site is None and job is None:
            run = Launched(words, environment)
        else:
            from weatherproof.conductor.watch.jobs import reach

            run = reach(site, sites, folder, None if job is None else str(job), words, environment)
        stack.callback(run.close)
        _require_means(document, run, tell)
        if source := source or run.output_file:
            stream = _stream(run.files, source)
        else:
            stream = Stream("the model's output", mixed=True, source=None)
        vigil = Vigil(document, policy, stream, tell)
        found = run.files.look(source) if source else None
        if found and (run.since is None or found.changed < run.since):
            vigil.pass_over()
        run.start()
        if run.output_file:
            queued = f" as job {run.job}" * bool(run.job)
            vigil.say(f"sent to site `{site}`{queued}; its output goes to {run.output_file}")
        return vigil.guard(run, Notifier(rules.notify, environment) if rules.notify else None)


def _stream(files: Files, path: str) -> Stream:
    suffix = Path(path).suffix.lower()
    start = files.look(path, 0, 4)
    if suffix in _NETCDF or (start and is_netcdf(start.data)):
        return Stream(path, mixed=False, source=Records(files, path))
    return Stream(path, mixed=suffix not in _TABLES, source=Follower(files, path))


def _require_sense(
    simspec: Given,
    command: Sequence[File],
    file: File | None,
    job: str | int | None,
    site: str | None,
    folder: File | None,
    replay: File | None,
) -> None:
    ways = "give `-- COMMAND`, `--file LOG --job ID` or `--replay LOG`"
    given = {"--file": file, "--site": site, "--folder": folder}
    chosen = sum([bool(command), job is not None, replay is not None])
    if isinstance(command, str):
        message, hint = "the command is one string", 'give a list, such as ["srun", "./model"]'
    elif chosen != 1:
        message, hint = f"there is {'more than one thing' if chosen else 'no run'} to watch", ways
    elif empty := [option for option, value in given.items() if value == ""]:
        message, hint = f"`{empty[0]}` is empty", "is it a variable that is not set?"
    elif replay is not None and (file or site):
        message, hint = (
            "`--replay` reads one log on this machine",
            "leave out `--file` and `--site`",
        )
    elif folder is not None and site is None:
        message, hint = "`--folder` is a folder at a site", "add `--site`, or change folder first"
    elif simspec == "-" and command and site is None:
        message, hint = "standard input is the model's", "put the SimSpec in a file"
    else:
        return
    raise WeatherproofError("usage", message, hint=hint)


def _require_means(document: Document, run: Run, tell: Callable[[Event], None]) -> None:
    """Now, and not hours later when the run is to be stopped."""
    rules = document.spec.watch
    if rules.notify and shutil.which(rules.notify[0]) is None:
        raise WeatherproofError(
            "simspec_invalid",
            f"`watch.notify` starts with `{rules.notify[0]}`, which is no command that can be run",
            document.locate("watch", "notify"),
            "give the program and each argument as an item; a script here needs `./`",
        )
    if rules.stop.scancel and not (run.job or run.ENDS_BY_CANCELLING):
        raise WeatherproofError(
            "simspec_invalid",
            "`watch.stop.scancel` is set, and the run is in no Slurm job",
            document.locate("watch", "stop", "scancel"),
            "watch from inside the batch script, or stop by a `signal`",
        )
    if rules.stop.file and run.files.look(rules.stop.file):
        tell(f"the stop file {rules.stop.file} is there already, so the model may stop at once")
