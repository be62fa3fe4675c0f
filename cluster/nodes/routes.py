"""Reach the node launcher on a machine: here, through the system's ``ssh``, or through ``srun``."""

import asyncio
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from weatherproof.cluster.transports import open_transport, quote
from weatherproof.schemas.clusters import REPLY_MARK, Reply, Request, Route
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

_LAUNCHER = ("-P", "-m", "weatherproof.cluster.nodes.launcher")
_ANSWER_SEC = 360
"""Longer than any of the launcher's own deadlines, which give a better account."""
_SLURM_SEC = 60


class _Child:
    """The launcher, or the ``srun`` that carries it. It is never killed: it has to clear up."""

    def __init__(self, route: Route, cpus: int) -> None:
        argv = _command(route, cpus)
        # Not a pipe: srun outlives us, and may still have something to say.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        try:
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise _failed(route, "cannot be started", f"{argv[0]}: {error.strerror}") from error

    def send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # it has ended, and the next reply says why
            self._process.stdin.write(data)

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout is not None
        with self._process.stdout:
            while data := self._process.stdout.read(1 << 16):
                yield data
        self._process.wait()

    def errors(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._errors.close()


class _Session:
    """The launcher on a host, over the login that all of Weatherproof shares."""

    def __init__(self, route: Route) -> None:
        site = Site(host=route.host, transport="openssh", ssh_config=route.ssh_config)
        transport = open_transport(site)
        transport.log_in(interactive=os.isatty(0) and sys.stderr.isatty())
        at_home = route.python.startswith("~/")
        python = "~/" * at_home + quote(route.python.removeprefix("~/"))
        self._loop = asyncio.new_event_loop()  # our caller blocks, maybe inside a loop of its own
        self._thread = threading.Thread(target=self._loop.run_forever, name="ssh", daemon=True)
        self._thread.start()
        self._pieces: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        with ExitStack() as undo:
            undo.callback(self._end_loop)
            starting = transport.start(f"exec {python} {quote(*_LAUNCHER)}")
            self._script = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
            undo.pop_all()
        self._carrying = asyncio.run_coroutine_threadsafe(self._carry(), self._loop)

    def send(self, data: bytes) -> None:
        self._loop.call_soon_threadsafe(self._script.write, data)

    def output(self) -> Iterator[bytes]:
        return iter(self._pieces.get, b"")

    def errors(self) -> str:
        return self._script.errors

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._script.close)
        self._carrying.result()
        self._end_loop()

    async def _carry(self) -> None:
        while data := await self._script.read():
            self._pieces.put(data)
        await self._script.wait()
        self._pieces.put(b"")

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Call:
    """One run of the launcher. A node that has not been told to ``keep`` on ends with the call."""

    def __init__(self, route: Route, request: Request) -> None:
        self.route = route
        cpus = request.start.cpus if request.start else 0
        self._link = _Child(route, cpus) if route.host is None else _Session(route)
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="node-launcher", daemon=True).start()
        self._link.send(request.model_dump_json(exclude_defaults=True).encode() + b"\n")

    def reply(self) -> Reply:
        try:
            line = self._replies.get(timeout=_ANSWER_SEC)
        except queue.Empty:
            raise self._failure(f"gave no answer within {_ANSWER_SEC} s") from None
        if line is None:
            raise self._failure("ended without an answer")
        try:
            reply = Reply.model_validate_json(line)
        except ValueError:
            raise self._failure("gave an answer that this version cannot read") from None
        if reply.problem is not None:
            raise WeatherproofError.of(reply.problem)
        return reply

    def keep(self) -> None:
        """Tell a starting node that it is on record."""
        self._link.send(b"recorded\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()

    def _listen(self) -> None:
        rest = b""
        for data in self._link.output():
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                if line.startswith(REPLY_MARK.encode()):
                    self._replies.put(line[len(REPLY_MARK) :])
        self._replies.put(None)

    def _failure(self, symptom: str) -> WeatherproofError:
        return _failed(self.route, symptom, *self._link.errors().strip().splitlines()[-5:])


def _failed(route: Route, symptom: str, *notes: str) -> WeatherproofError:
    return WeatherproofError(
        "cluster_launcher_failed",
        f"Weatherproof under `{route.python}` on {route} {symptom}",
        hint="install the same Weatherproof there, and name its Python in the site's `python`",
        notes=notes,
    )


def ask(route: Route, request: Request) -> Reply:
    with Call(route, request) as call:
        return call.reply()


def allocation() -> tuple[str, dict[str, int]] | None:
    """The Slurm job that we are in, with the cores that it has on each of its nodes."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    listing = _slurm("scontrol", "show", "hostnames", os.environ.get("SLURM_JOB_NODELIST", ""))
    names = listing.stdout.split()
    cores = cores_by_node(os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    if listing.returncode != 0 or not names or len(names) != len(cores):
        raise WeatherproofError(
            "cluster_unreachable",
            f"cannot tell the nodes and cores of Slurm job {job}",
            hint="run this in a batch script or under `salloc`, or else unset SLURM_JOB_ID",
            notes=tuple(listing.stderr.splitlines()),
        )
    return job, dict(zip(names, cores, strict=True))


def cores_by_node(text: str) -> list[int]:
    """Slurm writes ``4(x2),8`` for two nodes with four cores and then one with eight."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(cores) for cores, repeats in runs for _ in range(int(repeats or 1))]


def has_ended(route: Route) -> bool:
    """Whether the route led into a Slurm job that is over, and has taken its processes along."""
    if route.slurm_job is None:
        return False
    answer = _slurm("squeue", "--noheader", "--format=%T", f"--jobs={route.slurm_job}")
    if answer.returncode != 0:
        return "Invalid job id" in answer.stderr
    return not answer.stdout.strip()


def _slurm(*argv: str) -> subprocess.CompletedProcess[str]:
    settings = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}  # filters
    try:
        return subprocess.run(
            argv, capture_output=True, text=True, check=False, timeout=_SLURM_SEC, env=settings
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise WeatherproofError(
            "cluster_unreachable",
            f"Slurm does not answer: {error}",
            hint="run this on a machine where `squeue` works",
        ) from error


def _command(route: Route, cpus: int) -> Sequence[str]:
    launcher = (os.path.expanduser(route.python), *_LAUNCHER)  # noqa: PTH111 (Path's can raise)
    if route.slurm_job is None:
        return launcher
    return (
        *("srun", f"--jobid={route.slurm_job}", f"--nodelist={route.slurm_node}"),
        *("--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"--cpus-per-task={max(cpus, 1)}"),
        *("--overlap", "--mpi=none", "--export=ALL", "--job-name=weatherproof-ray", *launcher),
    )
