"""The kernel interface, met by interpreting a program."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from weatherproof.kernels.reference.interpreter import Interpreter
from weatherproof.kernels.reference.layout import Array, Layout, reach
from weatherproof.schemas.graph import Port, Program
from weatherproof.schemas.precision import Precision


@dataclass
class Clock:
    dt: float = 0.0
    until: float = 0.0
    time: float = 0.0
    step: int = 0


class ReferenceKernel:
    """Fields come and go as (z, y, x) arrays of the points inside the walls.

    They are held, and exported, as arrays of ``xp``: NumPy, or CuPy to work on a device.
    """

    def __init__(
        self,
        program: Program,
        cells: Sequence[int],
        scalars: Sequence[float],
        constants: Sequence[Array],
        *,
        xp: ModuleType = np,
        precision: Precision = "float64",
        flip_ties: bool = False,
        c_library: bool = False,
        gross_sums: bool = False,
    ) -> None:
        self._program = program
        margin = reach(program.functions, program.topology)
        self._layout = layout = Layout(program.topology, tuple(cells), margin, xp, precision)
        self._interpreter = Interpreter(
            program.functions,
            layout,
            flip_ties=flip_ties,
            c_library=c_library,
            gross_sums=gross_sums,
        )
        self._static = [*map(layout.scalar, scalars), *self._held(constants, program.constants)]
        self._arguments: Sequence[Array] = ()
        self._results: Sequence[Array] = ()

    def _held(self, fields: Sequence[Array], ports: Sequence[Port]) -> list[Array]:
        layout, pairs = self._layout, zip(fields, ports, strict=True)
        return [
            layout.padded(layout.xp.asarray(f, dtype=layout.precision), port.place)
            for f, port in pairs
        ]

    def import_state(self, arguments: Sequence[Array]) -> None:
        self._arguments = self._held(arguments, self._program.arguments)
        blank = [self._layout.scalar(0)] * len(self._program.results)
        self._results = self._arguments if self._program.stepping else blank

    def advance(self, steps: int, clock: Clock) -> int:
        """Give 0, or the number of the guard that failed; a step that fails changes nothing."""
        program, interpreter, scalar = self._program, self._interpreter, self._layout.scalar
        adaptive = program.stepping == "adaptive"
        for _ in range(steps):
            if adaptive and clock.time >= clock.until:
                break
            dt = clock.until - clock.time if adaptive else clock.dt
            inputs = [*map(scalar, (clock.time, dt, clock.step)), *self._static, *self._arguments]
            interpreter.failed.clear()
            results = interpreter.call(len(program.functions) - 1, inputs)
            for status, guard in enumerate(program.guards, 1):
                if guard in interpreter.failed:
                    return status
            self._results = results[: len(program.results)]
            if program.stepping:
                self._arguments = self._results
            clock.step += 1
            if adaptive:
                clock.dt = results[-1].item()
                ends = clock.dt >= inputs[1].item()  # what remained, as the step was told it
                clock.time = clock.until if ends else clock.time + clock.dt
            else:
                clock.time = clock.step * clock.dt
        return 0

    def export_state(self) -> list[Array]:
        fields = zip(self._results, self._program.results, strict=True)
        return [self._layout.xp.array(self._layout.interior(f, port.place)) for f, port in fields]
