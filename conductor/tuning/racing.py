"""Time binaries against each other, in turns, in one job that holds every slot of a site."""

import json
import random
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.tuning.statistics import running_order
from weatherproof.kernels.backend import Files
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import CaseFinished
from weatherproof.schemas.jobs import Job, JobResult
from weatherproof.schemas.telemetry import FRAMES_FILE, RunReport

_COUNTS = ("cpus.txt", "before.txt", "after.txt")
_OF_A_LANE = ("laps.json", "state.txt", "failed.txt", FRAMES_FILE)
_IDLE_CORES, _IDLE_SHARE, _ROUNDING_TICKS = 0.3, 0.1, 10
"""Others may use that much of a core, or that share of all, before the site counts as busy."""


@dataclass(frozen=True)
class Lane:
    binary: Files
    threads: int
    case: bytes
    patience_sec: float | None = None
    """A lap that takes longer is killed, and the lane has failed."""


@dataclass(frozen=True)
class Laps:
    seconds: list[float]
    """Spent advancing, in each round."""
    state: bytes
    """A checksum of the state in which it ended."""
    frames: bytes
    failure: str | None


@dataclass(frozen=True)
class Heat:
    lanes: list[Laps]
    foreign_cores: float | None
    """What other processes used meanwhile, if that was enough to matter."""


async def race(context: Context, node: Node, name: str, lanes: Sequence[Lane], rounds: int) -> Heat:
    """The node gives the site and its limits."""
    job = _job(node, lanes, rounds)

    async def attempt() -> JobResult:
        result = await context.dispatch(node, job, name)
        context.ledger.record(CaseFinished(**node.name, case=name, ending=result.ending))
        if result.ending != "finished":
            raise context.failure(node, job, result, "run_failed", f"the timing of `{name}`")
        return result

    outputs = (await context.retrying(node, attempt)).outputs
    counts = (outputs.get(file, b"").decode() for file in _COUNTS)
    return Heat([_laps(outputs, n, rounds) for n in range(len(lanes))], foreign_cores(*counts))


def _job(node: Node, lanes: Sequence[Lane], rounds: int) -> Job:
    target, cases = node.placement.target, list(dict.fromkeys(lane.case for lane in lanes))
    runs = [node.backend.run(lane.binary, node.tools) for lane in lanes]
    files = {f"{n}.case": case for n, case in enumerate(cases)}
    files["race.sh"] = Path(__file__).with_name("race.sh").read_bytes()
    for n, run in enumerate(runs):
        files |= {f"{n}/{name}": content for name, content in run.files.items()}
        (command,), patience = run.commands, lanes[n].patience_sec
        limit = ("timeout", "--foreground", f"{patience:.1f}") if patience else ()
        files[f"{n}/run.sh"] = shlex.join(("exec", *limit, *command)).encode()
    order = running_order(len(lanes), rounds, random.Random())
    laps = (f"{n}:{lanes[n].threads}:{cases.index(lanes[n].case)}.case" for n in order)
    changes = {
        "commands": (("bash", "race.sh", *laps),),
        "files": files,
        "executables": tuple(f"{n}/{x}" for n, run in enumerate(runs) for x in run.executables),
        "outputs": (*_COUNTS, *(f"{n}/{x}" for n in range(len(lanes)) for x in _OF_A_LANE)),
        "threads": node.tools.site.machine.slots,
        "needs_sandbox": node.needs_sandbox,
        "device": target.executes,
        "devices": target.devices,
        "variables": target.variables,
        "time_limit_sec": target.time_limit_sec * len(order),
        "memory_limit_mb": target.memory_limit_mb,
    }
    return runs[0].model_copy(update=changes)


def _laps(outputs: Mapping[str, bytes], lane: int, rounds: int) -> Laps:
    reports, state, failed, frames = (outputs.get(f"{lane}/{name}", b"") for name in _OF_A_LANE)
    if failed:
        words = failed.decode(errors="replace").strip(" :\n")
        slow = words.startswith("exit code 124")
        return Laps([], state, frames, "it is far slower" if slow else f"it ended with {words}")
    seconds, text = [], reports.decode(errors="replace").strip()
    try:
        while text:
            report, end = json.JSONDecoder().raw_decode(text)
            seconds.append(RunReport.model_validate(report).seconds)
            text = text[end:].lstrip()
    except ValueError:
        seconds = []
    if len(seconds) != rounds:
        raise WeatherproofError("telemetry_invalid", "run.json is not a harness's report")
    return Laps(seconds, state, frames, None)


def foreign_cores(allowed: str, before: str, after: str) -> float | None:
    """From ``/proc``: the time for which our processors were busy or stolen, less the job's own."""
    ends = [[int(end) for end in span.split("-")] for span in allowed.strip().split(",") if span]
    ours = {f"cpu{n}" for span in ends for n in range(span[0], span[-1] + 1)}

    def ticks(text: str) -> tuple[int, int, int]:
        rows = {row[0]: row[1:] for row in map(str.split, text.splitlines()) if row}
        cpus = [list(map(int, rows[name][:8])) for name in ours & rows.keys()]
        total, idle = sum(map(sum, cpus)), sum(cpu[3] + cpu[4] for cpu in cpus)
        return total, total - idle - sum(map(int, rows.get("own", [])[11:15])), len(cpus)

    (began, used, _), (ended, now_used, count) = ticks(before), ticks(after)
    if now_used - used <= _ROUNDING_TICKS or ended <= began:
        return None
    cores = count * (now_used - used) / (ended - began)
    return round(cores, 1) if cores > max(_IDLE_CORES, _IDLE_SHARE * count) else None
