"""The two binary files between the host and any harness: ``case.bin`` in, ``states.bin`` out.

Both are little-endian streams of 64-bit integers and floats. Fields are packed with x fastest.
"""

import io
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from weatherproof.kernels.reference.kernel import Clock
from weatherproof.kernels.reference.layout import Array, interior_shape
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import Port, Program
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.telemetry import FRAME_COLUMNS, Schedule

_MAGIC = b"WPCASE01"
_CASE = struct.Struct("<8s11q2d")
_COUNTS = struct.Struct("<2q")
_STATE = struct.Struct("<q2d")


@dataclass(frozen=True)
class KernelInput:
    scalars: Sequence[float]
    constants: Sequence[Array]


@dataclass(frozen=True)
class CaseInput:
    cells: tuple[int, ...]
    schedule: Schedule
    columns: tuple[str, ...]
    arguments: Sequence[Array]
    result_values: int
    kernels: Sequence[KernelInput]
    """The kernel's, then the monitors' if there are any."""
    precision: Precision = "float64"
    """What the kernel computes in. The files do not say, and hold float64 all the same."""

    @property
    def heading(self) -> str:
        return ",".join((*FRAME_COLUMNS, *self.columns))


@dataclass(frozen=True)
class Snapshot:
    clock: Clock
    fields: dict[str, Array]


def shapes(program: Program, ports: Iterable[Port], cells: Sequence[int]) -> list[tuple[int, ...]]:
    return [interior_shape(program.topology, cells, port.place) for port in ports]


def _pack(stream: io.BytesIO, fields: Iterable[Array]) -> None:
    stream.writelines(np.ascontiguousarray(field, dtype="<f8").reshape(-1).data for field in fields)


def _unpacked(stream: io.BytesIO, sizes: Iterable[tuple[int, ...]]) -> list[Array]:
    """They lie in the stream's own bytes, unless those are not aligned for a float."""
    fields = []
    for size in sizes:
        values = np.frombuffer(stream.getvalue(), "<f8", math.prod(size), stream.tell())
        stream.seek(values.nbytes, io.SEEK_CUR)
        fields.append(np.require(values, requirements="A").reshape(size))
    return fields


def encode_case(case: CaseInput) -> bytes:
    schedule, heading, stream = case.schedule, case.heading.encode(), io.BytesIO()
    stream.write(
        _CASE.pack(
            _MAGIC,
            *case.cells,
            *(schedule.steps, schedule.every, schedule.capture, schedule.adaptive),
            sum(field.size for field in case.arguments),
            *(case.result_values, len(case.columns), len(heading)),
            *(schedule.dt, schedule.until),
        )
    )
    stream.write(heading)
    _pack(stream, case.arguments)
    for kernel in case.kernels:
        stream.write(_COUNTS.pack(len(kernel.scalars), sum(f.size for f in kernel.constants)))
        _pack(stream, [np.array(kernel.scalars), *kernel.constants])
    return stream.getvalue()


def decode_case(data: bytes, programs: Sequence[Program]) -> CaseInput:
    stream = io.BytesIO(data)
    magic, *numbers, dt, until = _CASE.unpack(stream.read(_CASE.size))
    if magic != _MAGIC:
        raise WeatherproofError("format_too_new", "case.bin is not a case of version 1")
    *cells, steps, every, capture, adaptive, _, result_values, _, letters = numbers
    columns = tuple(stream.read(letters).decode().split(",")[len(FRAME_COLUMNS) :])
    arguments = _unpacked(stream, shapes(programs[0], programs[0].arguments, cells))
    kernels = []
    for program in programs:
        count, _ = _COUNTS.unpack(stream.read(_COUNTS.size))
        scalars, *constants = _unpacked(
            stream, [(count,), *shapes(program, program.constants, cells)]
        )
        kernels.append(KernelInput(scalars.tolist(), constants))
    schedule = Schedule(
        steps=steps, dt=dt, until=until, adaptive=adaptive, every=every, capture=capture
    )
    return CaseInput(tuple(cells), schedule, columns, arguments, result_values, kernels)


def encode_state(clock: Clock, fields: Sequence[Array]) -> bytes:
    stream = io.BytesIO()
    stream.write(_STATE.pack(clock.step, clock.time, clock.dt))
    _pack(stream, fields)
    return stream.getvalue()


def decode_states(data: bytes, program: Program, cells: Sequence[int]) -> list[Snapshot]:
    sizes = shapes(program, program.results, cells)
    length = _STATE.size + 8 * sum(map(math.prod, sizes))
    if not data or len(data) % length:
        message = f"this holds {len(data)} bytes, which is no whole number of states of {length}"
        raise WeatherproofError("evidence_damaged", message, Location(path="states.bin"))
    stream, snapshots = io.BytesIO(data), []
    for _ in range(len(data) // length):
        step, time, dt = _STATE.unpack(stream.read(_STATE.size))
        fields = zip(program.results, _unpacked(stream, sizes), strict=True)
        snapshots.append(
            Snapshot(Clock(dt=dt, time=time, step=step), {p.name: f for p, f in fields})
        )
    return snapshots
