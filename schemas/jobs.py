"""The one kind of job that a site takes, and what comes back."""

import re
from collections.abc import Iterable, Mapping
from pickle import PickleBuffer
from typing import Any, ClassVar, Literal, SupportsIndex

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import WeatherproofError

KILLED = (-1, -2, -9, -15)
"""As exit codes: hang-up, interrupt, kill and terminate, which come from outside."""
_PART_KILLED = re.compile(
    r"^\S+(?: error +)?: (?:fatal error: )?"
    r"(?:(?:Hangup|Interrupt|Killed|Terminated) signal terminated program"
    r"|\S+ (?:terminated with|died due to) signal (?:1|2|9|15)\b)",
    re.MULTILINE,
)
"""How GCC's drivers, its linker's wrapper and nvcc report that of a program that they started."""


class _Parcel(Model):
    """Its files are pickled as buffers, which Ray stores without copying them first."""

    _FILES: ClassVar[str]

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if int(protocol) < 5:
            return super().__reduce_ex__(protocol)
        files = {name: PickleBuffer(one) for name, one in getattr(self, self._FILES).items()}
        return _unwrapped, (type(self), dict(self) | {self._FILES: {}}, files)


def _unwrapped(kind: type[_Parcel], fields: dict[str, Any], files: Mapping[str, bytes]) -> _Parcel:
    fields[kind._FILES] = {name: bytes(content) for name, content in files.items()}
    return kind.model_construct(**fields)


class Job(_Parcel):
    """Commands to run in order, in a fresh folder, until one fails. Files travel as bytes."""

    _FILES = "files"

    job_id: str
    """Unique within a lease, and safe as a file name."""
    kind: Literal["lint", "build", "run"]
    commands: tuple[tuple[str, ...], ...]
    files: dict[str, bytes] = {}
    executables: tuple[str, ...] = ()
    """Those of ``files`` that must be executable."""
    outputs: tuple[str, ...] = ()
    """Files to bring home, however the job ends. One that is absent is left out."""
    environment: dict[str, str] = {}
    readable: tuple[str, ...] = ()
    """Paths at the site that the sandbox lets in, read-only, beside the system's folders."""
    toolchain: str | None = None
    """Whose ``setup`` gives the environment; by default the site's first."""
    device: Literal["cpu", "gpu"] = "cpu"
    """A ``gpu`` job has a GPU to itself among the lease's jobs, and is told which."""
    devices: tuple[str, ...] = ()
    """Patterns of the entries in ``/dev`` that the sandbox lets in."""
    variables: tuple[str, ...] = ()
    """Those of the site's own, of its login or allocation, that the job gets."""
    needs_sandbox: bool = False
    """It holds a model's code, so a machine with no sandbox refuses it."""
    label: str = ""
    """For people: the spec, target, site and case."""
    threads: int = 1
    time_limit_sec: float = 600.0
    memory_limit_mb: int = 8192

    def check(self) -> None:
        """Refuse what no site could run, or what would reach outside the job's folder."""
        for name in (*self.files, *self.outputs):
            check_file_name(name)
        words = [word for argv in self.commands for word in argv]
        words += [*self.environment.values(), *self.readable]
        rules = {
            "its id must be a plain file name": re.fullmatch(r"(?!\.\.?$)[^/\0]+", self.job_id),
            "a command is empty": all(self.commands),
            "an executable is not among its files": set(self.executables) <= set(self.files),
            "threads and limits must be positive": all(
                amount > 0 for amount in (self.threads, self.time_limit_sec, self.memory_limit_mb)
            ),
            "a variable has an impossible name": all(map(str.isidentifier, self.environment)),
            "an argument or value holds a null character": not any("\0" in w for w in words),
        }
        for complaint, holds in rules.items():
            if not holds:
                raise WeatherproofError("job_invalid", f"job `{self.job_id}`: {complaint}")


def sandbox_required(site: str, sandbox: str) -> WeatherproofError:
    return WeatherproofError(
        "sandbox_required",
        f"a model's code is built and run only in a sandbox, and site `{site}` has {sandbox}",
        hint="install bubblewrap there, or give the site `unsandboxed_model_code: true` in "
        "sites.yaml",
    )


def stays_inside(path: str) -> bool:
    """Whether it is a plain relative path, which cannot lead out of its folder."""
    return "\0" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


def check_file_name(name: str) -> None:
    if not stays_inside(name):
        raise WeatherproofError("job_invalid", f"`{name}` is not a path inside a job's folder")


class CommandRecord(Model):
    """One line of ``command_log.jsonl``."""

    command_log_version: Literal[1] = 1
    job_id: str
    site: str
    argv: tuple[str, ...]
    started: str
    """UTC, in ISO 8601."""
    seconds: float
    exit_code: int
    """Negative: ended by that signal."""
    sandbox: str
    """``bubblewrap``, or ``none:`` and why not."""
    time_limit_sec: float
    memory_limit_mb: int
    stdout: str
    stderr: str


def render_command_log(records: Iterable[CommandRecord]) -> str:
    """The text of ``command_log.jsonl``."""
    return "".join(f"{record.model_dump_json()}\n" for record in records)


class JobResult(_Parcel):
    _FILES = "outputs"

    ending: Literal["finished", "failed", "cancelled", "time_limit", "memory_limit"]
    """``finished``: every command exited with 0. ``failed``: the last one recorded did not."""
    commands: tuple[CommandRecord, ...]
    outputs: dict[str, bytes]

    @property
    def was_killed(self) -> bool:
        """From outside, whole or in part, so that its ending says nothing of what it was given."""
        if self.ending != "failed" or not self.commands:
            return False
        last = self.commands[-1]
        return last.exit_code in KILLED or bool(_PART_KILLED.search(last.stderr))


class Gpu(Model):
    name: str
    capability: str
    """The compute capability, such as ``9.0``."""
    driver: str

    def __str__(self) -> str:
        return f"{self.name}, compute capability {self.capability}, driver {self.driver}"


class Machine(Model):
    """Where a lease's jobs run."""

    cpu: str
    """Model name, architecture, and a hash of the instruction-set flags."""
    architecture: str
    cores: int
    sandbox: str
    slots: int
    """How many threads the lease can run at once."""
    allocation: str | None = None
    """The scheduler's id of what the lease holds."""
    gpu: Gpu | None = None
    """The one that a job would get. It is looked for only at a site that executes ``gpu``."""

    @property
    def processors(self) -> tuple[str, Gpu | None]:
        """What a binary is built for."""
        return self.cpu, self.gpu


Language = Literal["fortran", "cuda", "cxx"]


class Compiler(Model):
    command: str
    """Absolute path at the site."""
    family: str
    version: str
    readable: tuple[str, ...] = ()
    """What a sandbox must let in for this compiler, and the binaries that it builds, to run."""
    intrinsic_modules: str = ""
    """The folder of its intrinsic modules."""
    environment: dict[str, str] = {}
    """Variables that a build with it needs."""


class Fingerprint(Model):
    """What a site is, as far as results can depend on it, and what it can run."""

    fingerprint_version: Literal[1] = 1
    site: str
    toolchain: str
    machine: Machine
    fortran: Compiler | None = None
    cuda: Compiler | None = None
    cxx: Compiler | None = None

    def compiler(self, language: Language | None) -> Compiler | None:
        return {"fortran": self.fortran, "cuda": self.cuda, "cxx": self.cxx, None: None}[language]
