"""Understand a spec's NetCDF file: its variables as fields in SI units, and its parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from weatherproof.kernels.language.values import SpecError, counted
from weatherproof.kernels.reference.layout import Array
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.graph import AXES
from weatherproof.schemas.netcdf_files import UNREADABLE, open_bytes, values_of
from weatherproof.schemas.units import Dimension, parse_unit

if TYPE_CHECKING:
    import netCDF4

MAX_VALUES = 2**21
"""That one compilation takes from files, which may be compressed."""

_DIMENSIONS = {
    name + suffix: (axis, letter)
    for axis, name in enumerate(AXES)
    for suffix, letter in (("", "c"), ("_face", "f"))
}
_PARAMETER = "parameter_"


@dataclass(frozen=True)
class Field:
    values: Array
    """As (z, y, x), in SI units."""
    place: str
    dimension: Dimension


@dataclass(frozen=True)
class Dataset:
    name: str
    content: bytes

    @contextmanager
    def _open(self) -> Iterator[netCDF4.Dataset]:
        try:
            with open_bytes(self.content) as file:
                yield file
        except UNREADABLE as error:
            cause = error.strerror if isinstance(error, OSError) else error
            message = f"`{self.name}` cannot be read: {cause}"
            raise SpecError("data_invalid", message, "write it again") from None

    def variables(self) -> list[str]:
        with self._open() as file:
            return [name for name in file.variables if name not in (*_DIMENSIONS, "time", "step")]

    def source(self) -> str:
        with self._open() as file:
            return str(file.getncattr("source"))[:200] if "source" in file.ncattrs() else ""

    def parameters(self) -> dict[str, str]:
        """Those that ``simulate`` records as attributes, each in its declared unit."""
        with self._open() as file:
            return {
                key.removeprefix(_PARAMETER): str(file.getncattr(key))
                for key in file.ncattrs()
                if key.startswith(_PARAMETER)
            }

    def field(self, name: str, time: int, room: int) -> Field:
        """``room`` is the most values that may still be taken."""
        what = f"`{name}` of `{self.name}`"
        with self._open() as file:
            if name not in file.variables:
                hint = near_miss(name, file.variables) or f"it has {', '.join(file.variables)}"
                raise SpecError("data_invalid", f"`{self.name}` has no variable `{name}`", hint)
            variable = file.variables[name]
            sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
            times = sizes.pop("time", None)
            place = _place(what, [one for one in variable.dimensions if one != "time"])
            if times is not None and not -times <= time < times:
                message = f"{what} has {counted(times, 'time')}, so none numbered {time}"
                raise SpecError("data_invalid", message, "the first is 0, and the last -1")
            if math.prod(sizes.values()) > room:
                message = f"with {what}, the spec takes over {MAX_VALUES:,} values from files"
                raise SpecError("spec_too_large", message, "keep fewer columns in it")
            if getattr(variable.datatype, "kind", None) not in ("f", "i", "u"):
                raise SpecError(
                    "data_invalid", f"{what} holds no plain numbers", "save it as reals"
                )
            if "units" not in variable.ncattrs():
                hint = 'give it a `units` attribute, such as "K", or "1" for a pure number'
                raise SpecError("data_invalid", f"{what} has no units", hint)
            try:
                unit = parse_unit(str(variable.getncattr("units")))
            except WeatherproofError as error:
                problem = error.problem
                raise SpecError(
                    problem.reason, f"{what}: {problem.message}", problem.hint
                ) from None
            for along in sizes.keys() & file.variables.keys():
                ends = file.variables[along]
                if ends.dimensions == (along,) and len(ends) > 1 and ends[0] > ends[-1]:
                    hint = f"reverse it, as with `ncpdq -a -{along}`"
                    raise SpecError("data_invalid", f"in `{self.name}`, {along} decreases", hint)
            index = tuple(time if one == "time" else slice(None) for one in variable.dimensions)
            values = np.ma.filled(
                np.ma.asarray(values_of(variable, index or ...), np.float64), np.nan
            )
        order = sorted(range(len(sizes)), key=lambda at: -_DIMENSIONS[list(sizes)[at]][0])
        absent = tuple(2 - axis for axis in range(3) if place[axis] == "-")
        with np.errstate(over="ignore"):
            values = np.expand_dims(values.transpose(order), absent) * unit.scale
        if not values.size or not np.isfinite(values).all():
            message = f"{what} is empty, or has values that are missing or not finite"
            raise SpecError("data_invalid", message, "keep only whole columns")
        return Field(values, place, unit.dimension)


def _place(what: str, dimensions: list[str]) -> str:
    letters = ["-"] * 3
    for name in dimensions:
        if name not in _DIMENSIONS or letters[_DIMENSIONS[name][0]] != "-":
            raise SpecError(
                "data_invalid",
                f"{what} has the dimension `{name}`, which is no further axis of a grid",
                f"call them x, y, z, x_face, y_face, z_face or time: `ncrename -d {name},x`",
            )
        axis, letter = _DIMENSIONS[name]
        letters[axis] = letter
    return "".join(letters)
