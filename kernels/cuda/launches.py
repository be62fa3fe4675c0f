"""What a host must do to run a generated kernel. The C++ host and the CuPy one both follow it."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from weatherproof.schemas.base import Model

FOLD, WARP = 64, 32
"""As in ``device.cuh``."""


class Extent(Model):
    """Threads along one axis: one for ``each`` of its points, which are its cells and ``more``."""

    axis: int
    first: int = 0
    more: int = 0
    each: int = 1


class Launch(Model):
    kind: Literal["launch", "sweep", "march", "fold", "call"]
    """A sweep counts as traffic. A fold is launched until its arrays are down to one part each.

    A march is a sweep with a warp for each share of its extents. The host chooses the size of the
    last one's shares, up to its ``each``.

    A call is no launch: it names one of the host's ``calls``.
    """
    kernel: str
    block: tuple[int, int]
    extents: tuple[Extent, ...]
    arrays: tuple[str, ...]


class Rounds(Model):
    """The body and then the swaps, until the scalar ``finished`` is set or the limit is reached."""

    limit: int
    body: tuple[Launch | Rounds, ...]
    swaps: tuple[tuple[str, str], ...]
    finished: str


class Actual(Model):
    """An argument of a routine: a scalar, or an array that holds just what the routine sees."""

    name: str
    written: bool
    first: tuple[int, ...] = ()
    sizes: tuple[tuple[Extent, ...], ...] = ()
    """For each dimension, the extents that are folded into it."""


class RoutineCall(Model):
    namespace: str
    routine: str
    head: str
    actuals: tuple[Actual, ...]
    status: str


class Launches(Model):
    launches_version: Literal[1] = 1
    namespace: str
    topology: str
    halo: tuple[int, ...]
    fields: dict[str, str]
    """Each array's place."""
    parts: dict[str, tuple[Extent, ...]]
    """Arrays with a value for each thread of a reduction."""
    numbers: tuple[str, ...]
    """The doubles that follow the clock in ``Scalars``. After them come ``truths`` booleans."""
    truths: int
    scalars: tuple[str, ...]
    constants: tuple[str, ...]
    arguments: tuple[str, ...]
    exported: tuple[str, ...]
    start: tuple[Launch, ...]
    step: tuple[Launch | Rounds, ...]
    replay: int
    """Steps that are recorded as one graph: an even number, or 0 if a step waits for the host."""
    swaps: tuple[tuple[str, str], ...]
    """Arrays to exchange after a step that is taken."""
    undo: tuple[Launch, ...]
    """After a step that fails a guard."""
    calls: dict[str, RoutineCall] = Field(default={}, exclude=True)
    """Only the C++ host can make them, so they are not stored."""
