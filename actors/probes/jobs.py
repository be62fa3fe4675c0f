"""A candidate's job, made from its files and one probe and nothing else; and how it ended."""

import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from weatherproof.actors.probes.terms import UnavailableError
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.jobs import Job, JobResult
from weatherproof.schemas.probes import Candidate, Probe
from weatherproof.schemas.text_files import read_bytes, wide_encoding

MAX_FILES = 1000
MAX_BYTES = 64 * 2**20
INPUTS = "inputs.json"
_CALLER, _RETURNED = ".weatherproof/calling.py", ".weatherproof/returned.npz"
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{([A-Za-z]\w*)\}")
_CHECK_FILE = re.compile(r"""(?m)^[\ufeff\s{]*["']?probe_version["']?\s*:""")
_LINES_SHOWN = 8


@dataclass(frozen=True)
class Parcel:
    files: dict[str, bytes]
    executables: tuple[str, ...]
    has_stale_output: bool
    known_as: str = ""
    """The user's name for the program, if in the job it has another."""


def describe(probe: Probe) -> str:
    return (
        ", ".join(f"{name} = {json.dumps(value)}" for name, value in probe.items()) or "no inputs"
    )


def output_name(candidate: Candidate) -> str:
    return candidate.output or _RETURNED


def commands(candidate: Candidate, probe: Probe, python: str) -> tuple[tuple[str, ...], ...]:
    words = {name: v if isinstance(v, str) else json.dumps(v) for name, v in probe.items()}
    words = {"program": candidate.program, "output": output_name(candidate)} | words

    def fill(match: re.Match[str]) -> str:
        if match[2] and match[2] not in words:
            hint = f"{near_miss(match[2], words) or 'add it'}; for braces, write {{{match[0]}}}"
            raise WeatherproofError("checks_invalid", f"no input is called `{match[2]}`", hint=hint)
        return match[1] or words[match[2]]

    lines = [*candidate.build, *([candidate.command] if candidate.command else [])]
    filled = [tuple(_PLACEHOLDER.sub(fill, word) for word in argv) for argv in lines]
    if candidate.function:
        call = (candidate.program, candidate.function, _RETURNED, *candidate.returns)
        filled.append(("python", _CALLER, *call))
    return tuple((python, *a[1:]) if a[0] in ("python", "python3") else a for a in filled)


def _folder_of(candidate: Candidate, place: Path) -> Path:
    """Where the patterns of ``files`` start: above `src`, if the program is `src/main.py`."""
    if place.is_dir():
        return place
    folder, within = place.parent, Path(candidate.program).parent.parts
    if within and folder.absolute().parts[-len(within) :] == within:
        return folder.absolute().parents[len(within) - 1]
    return folder


def pack(candidate: Candidate, place: Path) -> Parcel:
    """``place`` is the program, or its folder. Neither an old output nor a check file goes in."""
    folder = _folder_of(candidate, place)
    paths = {candidate.program: folder / candidate.program if place.is_dir() else place}
    for pattern in candidate.files:
        for path in _matches(folder, pattern):
            paths.setdefault(path.relative_to(folder).as_posix(), path)
            if len(paths) > MAX_FILES:
                raise _too_much(folder, f"{MAX_FILES:,} files")
    paths.pop(output_name(candidate), None)
    files, room = {}, MAX_BYTES
    for name, path in paths.items():
        data = read_bytes(path, MAX_BYTES)
        if (room := room - len(data)) < 0:
            raise _too_much(folder, f"{MAX_BYTES >> 20} MiB")
        if not _is_check_file(data):
            files[name] = data
        elif name == candidate.program:
            hint = "name the check file first, and then the program"
            raise WeatherproofError("usage", "this is a check file", Location(path=str(path)), hint)
    executables = tuple(name for name in files if os.access(paths[name], os.X_OK))
    stale = os.path.lexists(folder / output_name(candidate))
    same = place.name == Path(candidate.program).name
    return Parcel(files, executables, stale, "" if place.is_dir() or same else place.name)


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    try:
        found = sorted(folder.glob(pattern))
    except ValueError as error:
        raise WeatherproofError("checks_invalid", f"`{pattern}` in `files`: {error}") from None
    if not found:
        message = f"nothing here matches `{pattern}`, which `files` lists"
        raise WeatherproofError("file_missing", message, Location(path=str(folder)))
    for match in found:
        for path in match.rglob("*") if match.is_dir() else [match]:
            below = path.relative_to(folder).parts
            hidden = any(part.startswith((".", "__pycache__")) for part in below)
            if path.is_file() and (not hidden or pattern.startswith(".")):
                yield path


def _is_check_file(data: bytes) -> bool:
    return bool(_CHECK_FILE.search(data.decode(wide_encoding(data) or "utf-8", "replace")))


def _too_much(folder: Path, limit: str) -> WeatherproofError:
    message = f"the candidate's files are past the limit of {limit}"
    return WeatherproofError("file_too_large", message, Location(path=str(folder)), "list fewer")


def our_python() -> tuple[str, ...]:
    """What a sandbox must let in for a job to use the Python that runs us."""
    libraries = (folder for folder in sys.path if folder.endswith("-packages"))
    return (sys.prefix, sys.base_prefix, *libraries)


def job_for(candidate: Candidate, parcel: Parcel, probe: Probe, name: str, *, here: bool) -> Job:
    """``here``: whether our own Python is to be used, and not the site's."""
    files = parcel.files | {INPUTS: json.dumps(probe).encode()}
    if candidate.function:
        files[_CALLER] = Path(__file__).with_name("calling.py").read_bytes()
    return Job(
        job_id=name,
        kind="run",
        commands=commands(candidate, probe, sys.executable if here else "python3"),
        files=files,
        executables=parcel.executables,
        outputs=(output_name(candidate),),
        environment={"PYTHONPATH": ":".join(our_python()[2:])} if here else {},
        readable=our_python() if here else (),
        label=f"{candidate.program}, {describe(probe)}",
        time_limit_sec=candidate.time_limit_sec,
        memory_limit_mb=candidate.memory_limit_mb,
    )


def written(candidate: Candidate, parcel: Parcel, result: JobResult) -> bytes:
    """The output of a job that ended well. What a failed one left behind is not looked at."""
    if result.ending == "time_limit":
        message = f"the candidate was stopped at its limit of {candidate.time_limit_sec:g} s"
        raise UnavailableError("time_limit", message)
    if result.ending == "memory_limit":
        message = f"the candidate was stopped at its limit of {candidate.memory_limit_mb} MiB"
        raise UnavailableError("memory_limit", message)
    if result.ending == "cancelled":
        raise UnavailableError("crashed", "the candidate's job was cancelled")
    if result.ending == "failed":
        last = result.commands[-1]
        who = "build" if len(result.commands) <= len(candidate.build) else "candidate"
        how = f"exited with {last.exit_code}"
        if last.exit_code < 0:
            how = f"was killed by signal {-last.exit_code} ({signal.strsignal(-last.exit_code)})"
        said = _last_words(last.stderr or last.stdout)
        if said and parcel.known_as:
            said = said.replace(candidate.program, parcel.known_as)
        raise UnavailableError("crashed", f"the {who} {how}", said)
    if data := result.outputs.get(output_name(candidate)):
        return data
    if candidate.function:
        raise UnavailableError("silent", f"`{candidate.function}` returned nothing")
    hint = "write it in the working folder"
    if parcel.has_stale_output:
        hint += "; the one beside the program is from another run, and is not used"
    raise UnavailableError("silent", f"the candidate wrote nothing to `{candidate.output}`", hint)


def _last_words(text: str) -> str | None:
    """With the job's folder and our own frames left out of a traceback."""
    text = re.sub(r"(?<![^\s\"'])[^\s\"']*/jobs/probe-\d+/", "", text)
    text = re.sub(r'  File "(?:\.weatherproof/|<frozen ).*\n(?:    .*\n)*', "", text)
    lines = [line[:200] for line in text.splitlines() if line.strip(" ^~")]
    return "\n".join(lines[-_LINES_SHOWN:]) or None
