"""What one case showed, worked out from its evidence alone, so that timing plays no part."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from weatherproof.actors.critics.panel import Panel
from weatherproof.kernels.cases import Prepared, guard_rule
from weatherproof.kernels.protocol import Snapshot, decode_states
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Moment, Start
from weatherproof.schemas.errors import Location, Problem, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import AXES
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.jobs import JobResult
from weatherproof.schemas.telemetry import FRAMES_FILE, RunReport
from weatherproof.schemas.verdicts import CaseSpeed

STATES_FILE = "states.bin"
FAULT_FILE = "fault.json"
"""It stands in place of all that a run gave, if the user's code broke that run."""
REFUSAL_FILE = "refusal.txt"
"""What the user's routine said, if it was that which failed a guard of the spec."""


@dataclass
class Observation:
    """With no ``start``, the case was refused by a guard, lost to ``problem``, or cancelled."""

    start: Start | None = None
    findings: list[Finding] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    report: RunReport | None = None
    problem: Problem | None = None
    cancelled: bool = False
    folder: Path | None = None

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "fail"]

    @property
    def device(self) -> str | None:
        return self.report.device if self.report else None

    @property
    def flags(self) -> tuple[str, ...]:
        """The floating-point flags that were raised."""
        flags = self.report.flags if self.report else {}
        return tuple(name for name, raised in flags.items() if raised)

    def end(self) -> Moment:
        assert self.start is not None
        return self.start.later(self.snapshots[-1].fields, self.snapshots[-1].clock)

    def speed(self) -> CaseSpeed | None:
        if self.start is None or self.report is None:
            return None
        cells, steps = math.prod(self.start.layout.cells), self.snapshots[-1].clock.step
        seconds, moved = self.report.seconds, self.report.bytes_moved
        return CaseSpeed(
            cells=cells,
            steps=steps,
            threads=self.report.threads,
            seconds=seconds,
            cell_steps_per_second=cells * steps / seconds if seconds > 0 else None,
            bandwidth_gb_per_second=moved / seconds / 1e9 if moved and seconds > 0 else None,
        )


def judged_part(prepared: Prepared, result: JobResult) -> dict[str, bytes] | None:
    """A failing run's frames through the first that fails; all of a clean one; else None."""
    frames = result.outputs.get(FRAMES_FILE, b"")
    panel = Panel(prepared.expectations)
    panel.feed(frames)
    if panel.failures:
        return {FRAMES_FILE: frames[: panel.reader.offset]}
    whole = panel.reader.ended and panel.reader.offset == len(frames)
    if (
        result.ending != "finished"
        or not whole
        or not {STATES_FILE, "run.json"} <= set(result.outputs)
    ):
        return None
    observe(prepared, result.outputs)  # evidence that cannot be read must never be stored
    return result.outputs


def observe(prepared: Prepared, files: Mapping[str, bytes]) -> Observation:
    if FAULT_FILE in files:
        return Observation(prepared.start, [Finding.model_validate_json(files[FAULT_FILE])])
    panel = Panel(prepared.expectations)
    panel.feed(files[FRAMES_FILE])
    seen = Observation(prepared.start, panel.findings())
    if panel.failures:
        if (words := files.get(REFUSAL_FILE)) and seen.findings[0].type == "guard":
            message = f"{seen.findings[0].message}, since {words.decode()}"
            seen.findings[0] = seen.findings[0].model_copy(update={"message": message})
        return seen
    program, last = prepared.start.scheme.kernel.program, panel.reader.latest
    seen.snapshots = decode_states(files.get(STATES_FILE, b""), program, prepared.inputs.cells)
    end = seen.snapshots[-1]
    if last is None or not panel.reader.ended or end.clock.step != last.step:
        message = "the last state is not that of the last frame"
        raise WeatherproofError("telemetry_invalid", message, Location(path=STATES_FILE))
    try:
        seen.report = RunReport.model_validate_json(files["run.json"])
    except ValidationError as error:
        raise WeatherproofError(
            "telemetry_invalid", "this is not a harness's report", Location(path="run.json")
        ) from error
    # Monitors can fail a run but never pass one, so the host looks for itself.
    places = {port.name: port.place for port in program.results}
    seen.findings[:0] = [
        _not_finite(name, places[name], values, end)
        for name, values in end.fields.items()
        if not np.isfinite(values).all()
    ]
    return seen


def point(place: str, values: Array, flat_index: int) -> str:
    """Where a value is, counting from 1 as Fortran does."""
    indices = np.unravel_index(flat_index, values.shape)[::-1]
    named = [f"{'ijk'[a]} = {indices[a] + 1}" for a in range(len(AXES)) if place[a] != "-"]
    return ", ".join(named) or "its one point"


def _not_finite(name: str, place: str, values: Array, end: Snapshot) -> Finding:
    first = int(np.argmin(np.isfinite(values)))
    value = float(values.flat[first])
    return Finding(
        type="non-finite",
        status="fail",
        message=f"{name} is {value} at {point(place, values, first)}, after step {end.clock.step}",
        details={"quantity": name, "step": end.clock.step, "time": end.clock.time, "value": value},
        remediation_hint="look for a division by zero, or a root or logarithm of a negative number",
    )


def refused(scheme: Scheme, guard: str) -> Observation:
    """A guard on the set-up turned the case away."""
    rule = guard_rule(scheme, guard)
    finding = Finding(
        type="guard",
        status="fail",
        message=f"`{rule.quantity}` is false before the first step",
        details={"quantity": rule.quantity, "step": 0, "time": 0.0, "value": None},
        location=rule.location,
        relation=rule.quantity,
        remediation_hint="give the case parameters that the spec allows",
    )
    return Observation(findings=[finding])
