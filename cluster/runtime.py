"""The build runtime: a job's folder, its commands and their records, wherever they are."""

import asyncio
import errno
import fnmatch
import hashlib
import os
import platform
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from weatherproof.cluster import toolchain as toolchains
from weatherproof.cluster.command import NOT_EXECUTABLE, NOT_FOUND, Interruption, Limits, Outcome
from weatherproof.cluster.sandbox import Sandbox
from weatherproof.cluster.slots import Slots
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import CommandRecord, Job, JobResult, Machine, sandbox_required
from weatherproof.schemas.sites import Site

_LAST_SIGNAL = 64
_NO_SPACE_WORDS = ("No space left on device", "Disk quota exceeded", "is the disk full?")
"""The last are those of a program that cannot learn why a write failed."""
WORKDIR_HINT = "give the site a `workdir` in sites.yaml that you can write to and that has room"


@dataclass(frozen=True)
class Node:
    """What a runtime has found out about the machine that it is on."""

    name: str
    machine: Machine
    root: Path
    """The private folder, which holds ``jobs`` and ``setups``."""
    sandbox: Sandbox
    variables: Mapping[str, str]
    """Those of the login, or of the allocation."""
    devices: tuple[str, ...]
    """The entries of its ``/dev``."""


class Runtime(ABC):
    """Decides what is run and how it is recorded. A subclass reaches the files and processes."""

    def __init__(self, name: str, site: Site, node: Node) -> None:
        self._name, self._site, self.node = name, site, node
        self.slots = Slots(node.machine.slots)
        self.gpus: dict[str | None, Slots] = defaultdict(lambda: Slots(1))
        """By the device that a job names, if any: one may admit a single process at a time."""
        self._setups: dict[str, asyncio.Task[dict[str, str]]] = {}
        self._closing = asyncio.Event()

    @property
    def lost(self) -> WeatherproofError | None:
        """Why it can no longer be reached."""
        return None

    @abstractmethod
    async def _write(
        self, folder: Path, files: Mapping[str, bytes], executables: Sequence[str]
    ) -> None:
        """Make the folder, and fill it."""

    @abstractmethod
    async def _read(self, folder: Path, name: str, offset: int) -> bytes | None:
        """None if absent, or a link out of the folder: we read from outside the sandbox."""

    @abstractmethod
    async def _take(self, folder: Path, names: Sequence[str]) -> dict[str, bytes]:
        """Those of the files that exist, whole. Removes the folder, come what may."""

    @abstractmethod
    async def _run(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        limits: Limits,
        cancelled: asyncio.Event,
    ) -> Outcome:
        """Returns when all the command's processes are dead."""

    @abstractmethod
    async def _release(self) -> None: ...

    async def _spellings(self, paths: Sequence[str]) -> Sequence[str]:
        """The paths as this runtime's sandbox needs them."""
        return paths

    def setup(self, toolchain: str | None) -> asyncio.Task[dict[str, str]]:
        """The toolchain's environment. Its ``setup`` lines run once, for the first job."""
        name, _ = self._site.toolchain(toolchain)
        if name not in self._setups:
            self._setups[name] = asyncio.create_task(self._set_up(name))
        return self._setups[name]

    async def stage(self, job: Job) -> None:
        await self._write(self._folder(job.job_id), job.files, job.executables)

    async def execute(self, job: Job, cancelled: asyncio.Event) -> JobResult:
        """Run a staged job. Its outputs stay in its folder."""
        folder, node = self._folder(job.job_id), self.node
        if job.needs_sandbox and node.sandbox.bubblewrap is None:
            raise sandbox_required(self._name, node.sandbox.description)
        base = self.setup(job.toolchain).result()
        environment = toolchains.job_environment(job, folder, base, node.variables)
        needed = toolchains.toolchain_folders(self._site.toolchain(job.toolchain)[1], environment)
        readable = await self._spellings((*needed, *job.readable))
        devices = [
            path for pattern in job.devices for path in fnmatch.filter(node.devices, pattern)
        ]
        limits = Limits(time.monotonic() + job.time_limit_sec, job.memory_limit_mb << 20)
        records: list[CommandRecord] = []
        ending: Literal["finished", "failed"] | Interruption = "finished"
        for argv in job.commands:
            if cancelled.is_set():
                ending = "cancelled"
                break
            started, clock = datetime.now(UTC), time.monotonic()
            wrapped = node.sandbox.wrap(argv, folder, readable, devices)
            outcome = await self._run(wrapped, folder, environment, limits, cancelled)
            outcome = self._interpret(outcome, argv[0])
            records.append(
                CommandRecord(
                    job_id=job.job_id,
                    site=self._name,
                    argv=argv,
                    started=started.isoformat(timespec="milliseconds"),
                    seconds=round(time.monotonic() - clock, 6),
                    exit_code=outcome.exit_code,
                    sandbox=node.sandbox.description,
                    time_limit_sec=job.time_limit_sec,
                    memory_limit_mb=job.memory_limit_mb,
                    stdout=outcome.stdout,
                    stderr=outcome.stderr,
                )
            )
            if outcome.interruption or outcome.exit_code != 0:
                ending = outcome.interruption or "failed"
                break
        return JobResult(ending=ending, commands=tuple(records), outputs={})

    async def read(self, job_id: str, name: str, offset: int) -> bytes:
        return await self._read(self._folder(job_id), name, offset) or b""

    async def bring_home(self, job: Job) -> dict[str, bytes]:
        """The job's outputs. Its folder is removed."""
        return await self._take(self._folder(job.job_id), job.outputs)

    async def close(self) -> None:
        self._closing.set()
        # A failed setup has been reported to the jobs that needed it.
        await asyncio.gather(*self._setups.values(), return_exceptions=True)
        await self._release()

    def _folder(self, job_id: str) -> Path:
        return self.node.root / "jobs" / job_id

    async def _set_up(self, name: str) -> dict[str, str]:
        _, toolchain = self._site.toolchain(name)
        if not toolchain.setup:
            return dict(toolchains.FIXED)
        folder = self.node.root / "setups" / name
        await self._write(folder, {}, ())
        outcome = await self._run(
            toolchains.setup_command(toolchain),
            folder,
            toolchains.setup_environment(self.node.variables),
            Limits(time.monotonic() + toolchains.SETUP_LIMIT_SEC, toolchains.SETUP_LIMIT_BYTES),
            self._closing,
        )
        result = (await self._take(folder, [toolchains.SETUP_RESULT])).get(toolchains.SETUP_RESULT)
        return toolchains.environment_after_setup(self._name, outcome, result)

    def _interpret(self, outcome: Outcome, program: str) -> Outcome:
        """Undo bubblewrap's way of reporting, so that a record reads the same without it."""
        if outcome.interruption:
            return outcome
        # A full disk must never be taken for the kernel's fault.
        if outcome.exit_code and lacks_space(outcome.stderr):
            full = os.strerror(errno.ENOSPC)
            raise folder_trouble(self._name, self.node.root.parent, f"run `{program}`", full)
        if self.node.sandbox.bubblewrap is None:
            return outcome
        if outcome.exit_code != 1 or not outcome.stderr.startswith("bwrap: "):
            return replace(outcome, exit_code=as_signal(outcome.exit_code))
        if refusal := re.fullmatch(r"bwrap: execvp .*: (.*)\n", outcome.stderr):
            code = NOT_FOUND if refusal[1] == os.strerror(errno.ENOENT) else NOT_EXECUTABLE
            return Outcome(code, "", f"cannot run {program}: {refusal[1]}\n")
        raise WeatherproofError(
            "sandbox_failed",
            f"the sandbox for `{program}` could not be made at site `{self._name}`",
            hint="check that the paths it should let in can be read",
            notes=(outcome.stderr.strip(),),
        )


def as_signal(exit_code: int) -> int:
    """Shells and bubblewrap report Linux's signal n as 128 + n, and we as -n."""
    return 128 - exit_code if 128 < exit_code <= 128 + _LAST_SIGNAL else exit_code


def lacks_space(complaint: str) -> bool:
    return any(words in complaint for words in _NO_SPACE_WORDS)


def folder_trouble(site: str, workdir: object, action: str, cause: str) -> WeatherproofError:
    return WeatherproofError(
        "disk_full" if lacks_space(cause) else "site_failed",
        f"could not {action} at site `{site}`, in {workdir}: {cause}",
        hint=WORKDIR_HINT,
    )


def describe_cpu(cpuinfo: str, architecture: str = platform.machine()) -> str:
    """From the first processor's entry in ``/proc/cpuinfo``, on x86, Arm or POWER."""
    pairs = (line.partition(":") for line in cpuinfo.split("\n\n")[0].splitlines())
    facts = {key.strip(): value.strip() for key, _, value in pairs}
    model = facts.get("model name") or facts.get("CPU part") or facts.get("cpu", "unknown")
    flags = sorted((facts.get("flags") or facts.get("Features", "")).split())
    digest = hashlib.sha256(" ".join(flags).encode()).hexdigest()[:8]
    return f"{model}, {architecture}, {digest}"
