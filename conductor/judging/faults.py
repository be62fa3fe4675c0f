"""What a run of code that we did not write did wrong. Each of these is a failure of that code."""

import math
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from weatherproof.actors.critics.frames import FrameReader
from weatherproof.actors.critics.panel import Panel
from weatherproof.kernels.cases import Prepared
from weatherproof.kernels.protocol import decode_states
from weatherproof.schemas.errors import Location, Problem, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.jobs import KILLED, CommandRecord, Job, JobResult
from weatherproof.schemas.targets import Target
from weatherproof.schemas.telemetry import FRAME_COLUMNS, FRAMES_FILE, FRAMES_TITLE, Rule

OwnFiles = Mapping[str, tuple[Path, bytes]]
"""The user's files, by the names that they have in a job: where each is kept, and its content."""

CELL_STEPS_PER_ALLOWANCE = 100_000
_KINDS = ("crash", "endless-loop", "stop", "error-flag", "forgery")
_OWN_STATUS = "the routine's status == 0"
_SHRINKAGE = 10
"""An adaptive step is taken to stay above its first length over this."""
_FLAG = re.compile(r"^weatherproof: (.+ reported error .*)$", re.MULTILINE)
_STOP = re.compile(r"^ *((?:ERROR )?STOP\b.*)$", re.MULTILINE)
_ENDS_THE_PROGRAM = re.compile(rb"(?i)(?![c*] )[^!'\"/]*\b(stop\b|call +exit\b|exit *\()")
_CAUSES = re.compile(
    r"^Fortran runtime error: (.+)|^Program received signal (.+)|^SUMMARY: \w+Sanitizer: (\S+)"
    r"|: runtime error: (.+)|^forrtl: severe \(\d+\): (.+)|^((?:free|malloc|double free).+)",
    re.MULTILINE,
)
_PLACE = re.compile(r"At line (\d+) of file (\S.*?)(?: \(unit.*)?$|(\S+?):(\d+)", re.MULTILINE)


def is_fault(finding: Finding) -> bool:
    return finding.type in _KINDS


def cell_steps(prepared: Prepared) -> int:
    schedule = prepared.inputs.schedule
    steps = schedule.steps
    if schedule.adaptive:
        steps = min(steps, _SHRINKAGE * math.ceil(schedule.until / schedule.dt))
    return steps * math.prod(prepared.inputs.cells)


def cpu_limit_sec(prepared: Prepared, target: Target, threads: int) -> int:
    """Processor time, which other work on the machine does not use up."""
    allowances = 1 + cell_steps(prepared) / CELL_STEPS_PER_ALLOWANCE
    return max(round(target.own_code_cpu_sec * allowances * threads), 1)


def limited(job: Job, seconds: int) -> Job:
    """The limit is a soft one, whose signal lets the program say where it was."""
    shell = ("bash", "-c", f'ulimit -S -c 0; ulimit -S -t {seconds}; exec "$@"', "bash")
    return job.model_copy(update={"commands": tuple((*shell, *argv) for argv in job.commands)})


def tampering(problem: Problem) -> Finding:
    """The harness's files cannot be read."""
    line = problem.location.text if problem.location else None
    what = f"{FRAMES_FILE} holds `{line[:120]}`: " if line else ""
    return _forgery(f"the code wrote into the harness's files; {what}{problem.message}")


def _forgery(cause: str) -> Finding:
    hint = f"only the harness reports on a run: print no frames, and leave {FRAMES_FILE} alone"
    return _fault("forgery", cause, hint)


def printed_frame(prepared: Prepared, result: JobResult) -> Finding | None:
    """No critic reads what a kernel prints, but a person might."""
    schedule = prepared.inputs.schedule
    rest = len(FRAME_COLUMNS) + len(prepared.expectations.columns) - 3
    frame = re.compile(rf"(\d{{1,12}}),(\d{{1,12}}),0(?:,[-+.\deE]+){{{rest}}}")
    for command in result.commands:
        for line in map(str.strip, f"{command.stdout}\n{command.stderr}".splitlines()):
            found = frame.fullmatch(line.replace(" ", ""))
            due = found and int(found[2]) == min(int(found[1]) * schedule.every, schedule.steps)
            if due or line == FRAMES_TITLE:
                return _forgery(f"the code printed `{line[:120]}`, which imitates a passing frame")
    return None


def unfinished(
    prepared: Prepared, result: JobResult, files: OwnFiles, limit: int
) -> Finding | None:
    """Why a run ended before the harness did. None if the cause may lie outside the code."""
    if result.ending not in ("finished", "failed") or not result.commands:
        return None
    last = result.commands[-1]
    if last.exit_code in KILLED:
        return None
    if not result.outputs:  # it ended before its first step, and so before any routine was called
        return None
    step, forged = _progress(prepared, result)
    if forged:
        return _forgery(f"{FRAMES_FILE} says that the run ended well, but the harness never did")
    fault = _cause(last, files, limit)
    return fault.model_copy(update={"details": fault.details | step})


def with_statuses(prepared: Prepared) -> Prepared:
    """After the spec's guards, a kernel has a status for each routine's own refusal."""
    rules, program = prepared.expectations.rules, prepared.start.scheme.kernel.program
    own = [Rule(check="guard", quantity=_OWN_STATUS)] * len(program.functions)
    widened = (*rules[: len(program.guards)], *own, *rules[len(program.guards) :])
    return replace(
        prepared, expectations=prepared.expectations.model_copy(update={"rules": widened})
    )


def refusal(result: JobResult) -> str | None:
    """A routine's error flag and message, as the main program has printed them."""
    found = _FLAG.search("".join(command.stderr for command in result.commands))
    return found[1].strip() if found else None


def error_flag(prepared: Prepared, result: JobResult) -> Finding | None:
    """``prepared`` is ``with_statuses``. A status that names a guard of the spec is no fault."""
    panel = Panel(prepared.expectations)
    panel.feed(result.outputs.get(FRAMES_FILE, b""))
    flag = refusal(result)
    own = next((f for f in panel.failures if f.details["quantity"] == _OWN_STATUS), None)
    if own is None and (panel.failures or flag is None or result.ending == "cancelled"):
        return None
    fault = _fault("error-flag", *_refusal_in_words(flag or "a routine reported an error"))
    clock = {key: own.details[key] for key in ("step", "time")} if own else {}
    return fault.model_copy(update={"details": fault.details | clock})


def _refusal_in_words(flag: str) -> tuple[str, str]:
    """A message and a hint. It may be a checked adapter that refused, and not the routine."""
    from weatherproof.kernels.external.varying import WRONG_COLUMN

    if WRONG_COLUMN not in flag:
        return flag, "the routine refused an input that the spec allows"
    hint = "look for a wrong column index: the spec's columns are alike in this, a model's are not"
    return re.sub(r" reported error -1", "", flag, count=1), hint


def _cause(last: CommandRecord, files: OwnFiles, limit: int) -> Finding:
    code, where = last.exit_code, _place(last.stderr, files)
    if code == -signal.SIGXCPU:
        message = f"the code was still running after {limit} s of processor time"
        hint = (
            "look for an endless loop; if it is only slow, raise `own_code_cpu_sec` in the "
            "target's profile"
        )
        return _fault("endless-loop", message, hint, where)
    cause, stop = _CAUSES.search(last.stderr), _STOP.search(last.stderr)
    if cause or code < 0:
        words = next(filter(None, cause.groups())) if cause else signal.strsignal(-code)
        hint = "look for an index out of bounds, or an array or pointer that is not set up"
        return _fault("crash", f"the code crashed: {str(words).strip()[:500]}", hint, where)
    said = stop[1] if stop else next(iter(last.stderr.strip().splitlines()[-1:]), "")
    message = f"the code stopped the program, with exit code {code}"
    message += f" and the words `{said.strip()[:200]}`" * bool(said)
    hint = "a routine must return: report trouble through its status, not by `stop` or `exit`"
    if where is None and (stops := _stops(files)):  # a plain `stop` leaves no trace of its place
        hint += f"; see {', '.join(stops[:3])}" + " and others" * (len(stops) > 3)
    return _fault("stop", message, hint, where)


def _fault(kind: str, message: str, hint: str, where: Location | None = None) -> Finding:
    return Finding(
        type=kind,
        status="fail",
        message=message,
        details={"quantity": None, "step": 0, "time": 0.0},
        location=where,
        remediation_hint=hint,
    )


def _progress(prepared: Prepared, result: JobResult) -> tuple[dict[str, int | float], bool]:
    """The last frame's clock; and whether it ends the run, with no state that does."""
    reader = FrameReader(prepared.expectations)
    list(reader.read(result.outputs.get(FRAMES_FILE, b"")))
    if reader.latest is None:
        return {}, False
    kept, program = None, prepared.start.scheme.kernel.program
    with suppress(WeatherproofError):  # no whole state was written, which is the answer
        states = decode_states(
            result.outputs.get("states.bin", b""), program, prepared.inputs.cells
        )
        kept = states[-1].clock.step
    clock = {"step": reader.latest.step, "time": reader.latest.time}
    return clock, reader.ended and kept != reader.latest.step


def _place(report: str, files: OwnFiles) -> Location | None:
    """The first line of the user's that a run-time error or a backtrace names."""
    for found in _PLACE.finditer(report):
        file, number = found[2] or found[3], int(found[1] or found[4])
        for name in sorted(files, key=len, reverse=True):
            if f"/{file}".endswith(f"/{name}") and number:
                path, content = files[name]
                text = b"".join(content.split(b"\n")[number - 1 : number]).decode(errors="replace")
                return Location(path=str(path), line=number, text=text.rstrip()[:200])
    return None


def _stops(files: OwnFiles) -> list[str]:
    return [
        f"{path}:{number}"
        for path, content in files.values()
        if path.suffix != ".yaml"
        for number, line in enumerate(content.split(b"\n"), 1)
        if _ENDS_THE_PROGRAM.match(line)
    ]
