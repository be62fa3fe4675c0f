"""A simulation's fields as a CF dataset, and as a NetCDF file."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from weatherproof.kernels.cases import Prepared
from weatherproof.kernels.protocol import Snapshot
from weatherproof.kernels.reference.layout import Array
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import AXES, SCALAR
from weatherproof.schemas.specs import Metadata
from weatherproof.schemas.targets import Target

if TYPE_CHECKING:
    import xarray


def _dimensions(place: str) -> list[str]:
    return [AXES[a] + "_face" * (place[a] == "f") for a in (2, 1, 0) if place[a] != "-"]


def _squeezed(values: Array, place: str) -> Array:
    return values[tuple(0 if letter == "-" else slice(None) for letter in reversed(place))]


def as_dataset(
    metadata: Metadata,
    prepared: Prepared,
    snapshots: Sequence[Snapshot],
    target: Target,
    device: str | None,
) -> xarray.Dataset:
    """The state through time, static fields, and each scalar parameter, in their declared units."""
    import xarray

    start = prepared.start
    scheme, nodes = start.scheme, start.scheme.setup[-1].nodes
    later = [snapshot for snapshot in snapshots if snapshot.clock.step > 0]
    times = [0.0, *(snapshot.clock.time for snapshot in later)]
    coordinates: dict[str, Any] = {
        "time": ("time", times, {"units": "s", "long_name": "time since the start", "axis": "T"}),
        "step": ("time", [0, *(s.clock.step for s in later)], {"long_name": "steps taken"}),
    }
    used = {name for v in scheme.variables for name in _dimensions(nodes[v.node].place)}
    for axis in scheme.axes:
        for node in (axis.centres, axis.faces):
            (name,) = _dimensions(nodes[node].place)
            if name in used:
                facts = {"units": nodes[node].unit, "axis": AXES[axis.axis].upper()}
                coordinates[name] = (name, start.field(node).ravel(), facts)

    fields: dict[str, Any] = {}
    attributes: dict[str, Any] = {
        "Conventions": "CF-1.11",
        "title": metadata.title or metadata.spec_id,
        "source": f"Weatherproof {version('weatherproof')}: {metadata.spec_id} "
        f"{metadata.spec_version} on {target.target}" + ", emulated" * target.emulated,
    }
    if target.precision != "float64":
        attributes["precision"] = target.precision
    if target.emulated:
        attributes["emulated"] = "CUDA source run on the CPU; no device took part"
    if device:
        attributes["device"] = device
    for variable in scheme.variables:
        place, first = nodes[variable.node].place, start.field(variable.node)
        name = variable.name + "_field" * (variable.name in coordinates)
        facts = {"units": variable.unit, "long_name": variable.name}
        if variable.kind == "state":
            states = [first, *(snapshot.fields[variable.name] for snapshot in later)]
            values = np.stack([_squeezed(state, place) for state in states])
            values /= variable.scale
            held = values.astype(scheme.precision, copy=False)
            fields[name] = (["time", *_dimensions(place)], held, facts)
        elif place != SCALAR:
            fields[name] = (_dimensions(place), _squeezed(first, place) / variable.scale, facts)
        elif variable.choices:
            attributes[f"parameter_{variable.name}"] = variable.choices[int(first.item())]
        else:
            value = first.item() / variable.scale
            attributes[f"parameter_{variable.name}"] = (
                int(value) if variable.kind == "int" else value
            )
    return xarray.Dataset(fields, coordinates, attributes)


def _refuse(path: Path, cause: str) -> WeatherproofError:
    return WeatherproofError(
        "output_unwritable", f"cannot write here: {cause}", Location(path=str(path))
    )


def require_writable(path: Path) -> None:
    """Asked before the run, so that no result is computed only to be lost."""
    if os.path.lexists(path) and not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise _refuse(path, "it is not a plain file")
    if not (os.path.isdir(path.parent) and os.access(path.parent, os.W_OK | os.X_OK)):  # noqa: PTH112
        raise _refuse(path, f"`{path.parent}` is not a folder that you can write to")


def write(dataset: xarray.Dataset, path: Path) -> None:
    """An earlier file is replaced only by a whole new one."""
    staged = path.with_name(f".{secrets.token_hex(8)}.nc")
    try:
        dataset.to_netcdf(
            staged, encoding={name: {"_FillValue": None} for name in dataset.variables}
        )
        staged.replace(path)
    except (OSError, RuntimeError) as error:  # the NetCDF library raises either
        raise _refuse(path, str(error)) from error
    finally:
        staged.unlink(missing_ok=True)
