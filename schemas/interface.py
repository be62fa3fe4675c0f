"""What ``interface`` gives: the routines that can stand for a spec's functions."""

from typing import Literal

from weatherproof.schemas.base import Model
from weatherproof.schemas.precision import Precision


class Extent(Model):
    """One dimension of an array. The first varies fastest."""

    axis: Literal["x", "y", "z"] | None
    """None where it is only a list of points, in no order."""
    place: Literal["cells", "faces"]
    halo: tuple[int, int]
    """Points before the first, and after the last."""


class Parameter(Model):
    name: str
    intent: Literal["in", "out"]
    unit: str
    logical: bool
    shape: tuple[Extent, ...]


class Routine(Model):
    name: str
    function: str
    """What the spec calls it."""
    arguments: tuple[Parameter, ...]
    guards: tuple[str, ...]
    """A status of 1 says that the first of these failed, and so on."""


class Interface(Model):
    spec_id: str
    language: Literal["fortran", "cuda"]
    precision: Precision
    module: str
    """The Fortran module, or C++ namespace, that holds the routines."""
    routines: tuple[Routine, ...]
    others: tuple[str, ...]
    """Further functions of the spec that a routine could stand for."""
    summary: str
    """All of the above, in words."""
    skeleton: str
    binding: str | None
    """For Fortran, a ``binding.yaml`` to start from."""

    @property
    def skeleton_name(self) -> str:
        return self.module + {"fortran": ".f90", "cuda": ".cu"}[self.language]
