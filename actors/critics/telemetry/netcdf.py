"""The time series in a NetCDF file: each variable with one number for each record."""

import math
import mmap
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from weatherproof.actors.critics.telemetry.columns import STEPS, TIMES, Column, Wanted, key
from weatherproof.actors.critics.telemetry.rows import Malformed, Output, Rows
from weatherproof.schemas.netcdf_files import CLASSIC, require_whole, values_of

_HDF5 = b"\x89HDF"
_VALUES_AT_ONCE = 1 << 19


def is_netcdf(start: bytes) -> bool:
    """From a file's first four bytes."""
    return start.startswith((*CLASSIC, _HDF5))


class NetcdfReader:
    """Each call goes on from the record where the last one ended."""

    def __init__(self, wanted: Wanted, out: Output) -> None:
        self._wanted, self._out = wanted, out
        self._next = 0

    def read(self, path: Path, *, growing: bool) -> Iterator[Rows | Malformed]:
        """Raises one of ``UNREADABLE``, as the library does, if the file cannot be read."""
        import netCDF4

        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            memory = None
            if file.read(4) == _HDF5:
                # Opened by name, HDF5 would lock the file, and the model could fail to write it.
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                memory = memoryview(mapped)
            elif not growing:
                require_whole(file)
            dataset = stack.enter_context(netCDF4.Dataset(str(path), memory=memory))
            series = _series(dataset)
            while series and self._chunk(series, growing=growing):
                yield from self._out.take()

    def _chunk(self, series: list[Any], *, growing: bool) -> bool:
        part = slice(self._next, self._next + _VALUES_AT_ONCE // len(series) + 2)
        read = [np.ma.ravel(values_of(variable, part)).astype(np.float64) for variable in series]
        values = np.array([np.ma.getdata(column) for column in read])
        absent = np.array([np.ma.getmaskarray(column) for column in read])
        if not growing:
            absent &= ~np.isnan(values)  # NaN is a failure, even where it is the fill value
        written = np.flatnonzero(~absent.all(axis=0))
        # The newest record may be half written.
        count = int(written[-1]) + (not growing) if written.size else 0
        absent &= ~np.isnan(values)
        columns = [Column(v.name, str(getattr(v, "units", "")).strip() or None) for v in series]
        changes = (
            np.flatnonzero(
                (absent[:, 1:count] != absent[:, : count - 1 if count else 0]).any(axis=0)
            )
            + 1
        )
        for start, stop in zip([0, *changes], [*changes, count] if count else [], strict=False):
            here = ~absent[:, start]
            kept = tuple(column for column, present in zip(columns, here, strict=True) if present)
            if kept:
                self._out.block(kept, values[here, start:stop], None)
            lacking = [c.name for c in columns if c not in kept and c in self._wanted]
            for record in range(self._next + start, self._next + stop) if lacking else ():
                self._out.malformed(None, f"record {record + 1} has no value of {lacking[0]}")
        self._next += count
        return count > 0


def _series(dataset: Any) -> list[Any]:
    """Along the unlimited dimension, else one named for time, else the first that has any."""
    by_dimension: dict[str, list[Any]] = {}
    for variable in dataset.variables.values():
        numeric = getattr(variable.dtype, "kind", "") in ("f", "i", "u")
        if numeric and variable.ndim and math.prod(variable.shape[1:]) == 1:
            by_dimension.setdefault(variable.dimensions[0], []).append(variable)
    clocks = set(map(key, STEPS + TIMES))
    best = max(
        by_dimension,
        key=lambda name: (dataset.dimensions[name].isunlimited(), key(name) in clocks),
        default="",
    )
    return by_dimension.get(best, [])
