"""The kernel interface on CuPy arrays: NVRTC compiles the device code, and Python launches it."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from weatherproof.kernels.backend import Files
from weatherproof.kernels.cuda.launches import FOLD, WARP, Extent, Launch, Launches, Rounds
from weatherproof.kernels.lowering.terms import axes_of
from weatherproof.kernels.reference.kernel import Clock
from weatherproof.schemas.precision import Precision

_GRID = np.dtype([(name, np.int64) for name in ("nx", "ny", "nz", "wx", "wy")])
_CLOCK = np.dtype(
    [(name, np.int64) for name in ("done", "status", "halted")]
    + [(name, np.float64) for name in ("time", "dt", "until")]
)
_BATCH = 64
"""Steps that are queued before the host looks at the clock."""
_LINE = 16
"""Values to a line of the cache."""


def nvrtc_options(*, fmad: bool = False) -> tuple[str, ...]:
    return "--std=c++17", f"--fmad={str(fmad).lower()}"


def device_code(source: Files, part: str = "kernel") -> str:
    return (source["device.cuh"] + source[f"{part}.cuh"]).decode()


def kernel_names(launches: Launches) -> list[str]:
    def beneath(items: Sequence[Launch | Rounds]) -> list[str]:
        return [
            name
            for item in items
            for name in (beneath(item.body) if isinstance(item, Rounds) else [item.kernel])
        ]

    return [f"{launches.namespace}::{name}" for name in beneath([*launches.step, *launches.undo])]


class DeviceKernel:
    """Fields come and go as (z, y, x) arrays. Work goes to CuPy's current device and stream."""

    def __init__(
        self,
        source: Files,
        cells: Sequence[int],
        scalars: Sequence[float],
        constants: Sequence[Any],
        *,
        fmad: bool = False,
        precision: Precision = "float64",
    ) -> None:
        self._real = real = np.dtype(precision)
        self._clock_words = _CLOCK.itemsize // real.itemsize
        self._cupy = cupy = import_module("cupy")
        self._plan = plan = Launches.model_validate_json(source["kernel_launches.json"])
        self._cells = tuple(cells)
        names = kernel_names(plan)
        module = cupy.RawModule(
            code=device_code(source), options=nvrtc_options(fmad=fmad), name_expressions=names
        )
        self._functions = {name.split("::")[1]: module.get_function(name) for name in names}

        widths = [
            count + (kind == "w") + 2 * halo
            for count, kind, halo in zip(cells, plan.topology, plan.halo, strict=True)
        ]
        for axis in axes_of(plan.topology)[:1]:
            if widths[axis] > 4 * _LINE:
                widths[axis] += -widths[axis] % _LINE
        self._grid = np.array([(*cells, *widths[:2])], _GRID)
        self._scalars = cupy.zeros(self._clock_words + len(plan.numbers) + plan.truths, real)
        self._arrays = {name: self._reserve(place, widths) for name, place in plan.fields.items()}
        for name, extents in plan.parts.items():
            self._arrays[name] = cupy.empty(math.prod(self._threads(extents)), real)
        self.bytes_moved = self._bytes_a_step = 0
        self._swapped = False
        """Whether the state is in the arrays in which it did not start."""
        self._graph: Any = None
        self._rows: dict[str, int] = {}
        self._take((*plan.scalars, *plan.constants), (*scalars, *constants))
        self._queue(plan.start)

    def import_state(self, arguments: Sequence[Any]) -> None:
        self._take(self._plan.arguments, arguments)

    def export_state(self) -> list[Any]:
        return [self._view(name).copy() for name in self._plan.exported]

    def advance(self, steps: int, clock: Clock) -> int:
        """Give 0, or the number of the guard that failed; a step that fails changes nothing."""
        plan, there = self._plan, self._scalars[: self._clock_words]
        here = np.array([(clock.step, 0, 0, clock.time, clock.dt, clock.until)], _CLOCK)
        there.set(here.view(self._real))
        while steps > 0 and not here["halted"][0]:
            queued, moved = min(steps, _BATCH - self._swapped), [self.bytes_moved]
            while len(moved) <= queued:
                for _ in range(self._queue_steps(queued + 1 - len(moved))):
                    moved.append(moved[-1] + self._bytes_a_step)
            here = there.get().view(_CLOCK)
            # Take back what the host did for the steps that the device did not take.
            idle = queued - (int(here["done"][0]) - clock.step)
            if idle % 2:
                self._swap(plan.swaps)
                self._swapped = not self._swapped
            self.bytes_moved = moved[queued - idle]
            clock.step, _, _, clock.time, clock.dt, _ = here[0].item()
            steps -= queued
        if status := int(here["status"][0]):
            self._queue(plan.undo)
        return status

    def _queue_steps(self, most: int) -> int:
        """Queue one step, or a graph of several if there is one and it suits. Give their number."""
        count = self._plan.replay
        if not 0 < count <= most or self._swapped:
            self._step()
            self._swapped = not self._swapped
            return 1
        if self._graph is None:
            with self._cupy.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                try:
                    for _ in range(count):
                        self._step()
                finally:
                    graph = stream.end_capture()
            self._graph = graph
        self._graph.launch()
        return count

    def _step(self) -> None:
        self._bytes_a_step = 0
        self._queue(self._plan.step)
        self._swap(self._plan.swaps)

    def _reserve(self, place: str, widths: Sequence[int]) -> Any:
        """A view of the points inside the walls. The first starts a line of the cache."""
        plan, axes = self._plan, axes_of(place)[::-1]
        shape, starts = [widths[axis] for axis in axes], [plan.halo[axis] for axis in axes]
        skip = -int(np.ravel_multi_index(starts, shape)) % _LINE
        whole = self._cupy.empty(skip + math.prod(shape), self._real)[skip:].reshape(shape)
        counts = [self._cells[a] + (place[a] == "f" and plan.topology[a] == "w") for a in axes]
        return whole[tuple(slice(at, at + n) for at, n in zip(starts, counts, strict=True))]

    def _view(self, name: str) -> Any:
        if name in self._plan.fields:
            along = iter(self._arrays[name].shape)
            shape = [1 if at == "-" else next(along) for at in self._plan.fields[name][::-1]]
            return self._arrays[name].reshape(shape)
        at = self._clock_words + self._plan.numbers.index(name)
        return self._scalars[at : at + 1].reshape(1, 1, 1)

    def _take(self, names: Sequence[str], values: Sequence[Any]) -> None:
        for name, value in zip(names, values, strict=True):
            self._view(name)[...] = self._cupy.asarray(value)

    def _swap(self, pairs: Sequence[tuple[str, str]]) -> None:
        arrays = self._arrays
        for old, new in pairs:
            arrays[old], arrays[new] = arrays[new], arrays[old]

    def _threads(self, extents: Sequence[Extent]) -> list[int]:
        return [-(-(self._cells[e.axis] + e.more) // e.each) for e in extents]

    def _queue(self, items: Sequence[Launch | Rounds]) -> None:
        for item in items:
            if isinstance(item, Rounds):
                self._rounds(item)
            elif item.kind == "fold":
                count = self._arrays[item.arrays[0]].size
                while count > 1:
                    lanes = -(-count // FOLD)
                    self._launch(item, [lanes], np.int64(count))
                    count = lanes
            elif item.kind == "march":
                self._march(item)
            else:
                self._launch(item, self._threads(item.extents))

    def _march(self, launch: Launch) -> None:
        """Each warp takes as many rows as will fill the device a whole number of times."""
        *counts, fewest = self._threads(launch.extents)
        across, along, warps = math.prod(counts), launch.extents[-1], launch.block[1]
        length = self._cells[along.axis] + along.more
        if launch.kernel not in self._rows:
            cuda, function = self._cupy.cuda, self._functions[launch.kernel].kernel.ptr
            blocks = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                function, WARP * warps, 0
            )
            room = max(blocks, 1) * warps * cuda.Device().attributes["MultiProcessorCount"]
            bands = room * -(-across * fewest // room) // across
            self._rows[launch.kernel] = -(-length // bands)
        rows = self._rows[launch.kernel]
        self._launch(launch, [WARP, across * -(-length // rows)], np.int64(rows))

    def _rounds(self, rounds: Rounds) -> None:
        finished = self._clock_words + self._plan.numbers.index(rounds.finished)
        for _ in range(rounds.limit):
            self._queue(rounds.body)
            self._swap(rounds.swaps)
            here = self._scalars.get()
            if here[finished] > 0 or here[: self._clock_words].view(_CLOCK)["halted"][0]:
                break

    def _launch(self, launch: Launch, threads: Sequence[int], *more: np.int64) -> None:
        sizes = zip(threads, (*launch.block, 1), strict=False)
        blocks = math.prod(-(-count // size) for count, size in sizes)
        arrays = [self._arrays[name] for name in launch.arrays]
        arguments = (self._grid, self._scalars, *more, *arrays)
        self._functions[launch.kernel]((blocks,), launch.block, arguments)
        if launch.kind in ("sweep", "march"):
            fields = self._plan.fields
            self._bytes_a_step += sum(self._arrays[n].nbytes for n in launch.arrays if n in fields)
