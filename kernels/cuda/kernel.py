"""One CUDA kernel as it is being written, and the names and memory that all kernels share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from weatherproof.kernels.cuda.launches import WARP, Extent, Launch
from weatherproof.kernels.cuda.text import Names, Text
from weatherproof.kernels.lowering.plan import Plan
from weatherproof.kernels.lowering.terms import HERE, Offset, Store, axes_of
from weatherproof.kernels.printing import INDEX, offset
from weatherproof.schemas.graph import AXES, SCALAR
from weatherproof.schemas.targets import Block

_MOST_WARPS = 2
"""In a block that marches. They share nothing, and small blocks spread best over a device."""


@dataclass
class Memory:
    """Points count from 0, and a face has the number of the cell on its high side."""

    plan: Plan
    block: Block
    names: Names = field(default_factory=Names)
    invariants: dict[str, bool] = field(default_factory=dict)
    """Scalars that one thread works out for all, and whether each is logical."""
    buffers: list[Store] = field(default_factory=list)
    """What one pass of a nest keeps for the next: here a whole field, with the pass's rim."""
    parts: dict[str, tuple[Extent, ...]] = field(default_factory=dict)

    def name(self, store: Store) -> str:
        return self.names.of(store, store.name)

    def extent(self, place: str, axis: int, rim: tuple[int, int] = (0, 0), each: int = 1) -> Extent:
        face = place[axis] == "f" and self.plan.program.topology[axis] == "w"
        return Extent(axis=axis, first=rim[0], more=face + rim[1] - rim[0], each=each)

    def last(self, place: str, axis: int) -> str:
        return offset(f"grid.n{AXES[axis]}", self.extent(place, axis).more - 1)


def points(extent: Extent) -> str:
    return offset(f"grid.n{AXES[extent.axis]}", extent.more)


def threads(extents: Sequence[Extent]) -> str:
    return ", ".join(
        points(e) if e.each == 1 else f"shares({points(e)}, {e.each})" for e in extents
    )


class Kernel:
    """With no extents it has one thread. Only such a kernel computes scalars."""

    def __init__(
        self,
        memory: Memory,
        name: str,
        purpose: str,
        extents: Sequence[Extent] = (),
        kind: Literal["launch", "sweep", "march", "fold"] = "launch",
        *,
        when_halted: bool = False,
    ) -> None:
        self.memory, self.name, self.purpose = memory, name, purpose
        self.extents, self.kind, self.when_halted = tuple(extents), kind, when_halted
        self.chooses_what_it_wrote = not extents
        """Whether a choice may read what it writes, as in a sweep or among scalars."""
        self.body = Text(depth=1)
        self._written: dict[str, bool] = {}

    def array(self, name: str, *, writes: bool = False) -> str:
        self._written[name] = writes or self._written.get(name, False)
        return name

    def point(
        self,
        store: Store,
        by: Offset = HERE,
        fixed: Mapping[int, str] | None = None,
        *,
        writes: bool = False,
    ) -> str:
        """A store at the thread's own point, moved ``by``; ``fixed`` pins an index."""
        name = self.memory.name(store)
        if store.place == SCALAR:
            return f"scalar->{name}"
        axes = axes_of(store.place)
        indices = ", ".join(
            (fixed or {}).get(a) or offset(INDEX[a], by[a]).replace(" ", "") for a in axes
        )
        if len(axes) > 1:
            indices = f"grid.{''.join(AXES[axis] for axis in axes)}({indices})"
        return f"{self.array(name, writes=writes)}[{indices}]"

    @contextmanager
    def each_point(self) -> Iterator[None]:
        """Within this, ``i``, ``j`` and ``k`` go through the thread's points."""
        with ExitStack() as loops:
            for extent, seat in zip(self.extents, ("seat.a", "seat.b", "seat.c"), strict=False):
                index, each = INDEX[extent.axis], extent.each
                if each == 1:
                    self.body.line(f"const Index {index} = {offset(seat, extent.first)};")
                    continue
                start = offset(f"{seat} * {each}", extent.first)
                end = offset(f"end_of_share({seat}, {each}, {points(extent)})", extent.first)
                head = f"for (Index {index} = {start}; {index} < {end}; ++{index}) {{"
                loops.enter_context(self.body.block(head, "}"))
            yield

    def launch(self) -> Launch:
        x, y = self.memory.block.x, self.memory.block.y
        along = 1 if self.kind == "fold" else len(self.extents)
        block = ((1, 1), (x * y, 1), (x, y))[min(along, 2)]
        return Launch(
            kind=self.kind,
            kernel=self.name,
            block=(WARP, min(y, _MOST_WARPS)) if self.kind == "march" else block,
            extents=self.extents,
            arrays=tuple(sorted(self._written, key=self._written.__getitem__)),
        )

    def print(self, text: Text) -> None:
        launch = self.launch()
        x, y = launch.block
        # nvcc 13.0 turns `c ? a[i] : b[i]` into one load, and with this takes it for read-only if
        # either array is. It then loads the other before it is written.
        apart = " __restrict__" * (not self.chooses_what_it_wrote)
        parameters = ["const Grid grid", f"Scalars*{apart} scalar"]
        parameters += ["const Index count"] * (self.kind == "fold")
        parameters += ["const Index rows"] * (self.kind == "march")
        parameters += [
            f"{'const ' * (not self._written[name])}double*{apart} {name}" for name in launch.arrays
        ]
        seats = "shares(count, FOLD)" if self.kind == "fold" else threads(self.extents)
        excuses = ["seat.idle"] * bool(seats) + ["scalar->clock.halted"] * (not self.when_halted)
        text.comment(self.purpose)
        # Unless told that one block at a time will do, ptxas spills to make room for more.
        text.line(f"__global__ void __launch_bounds__({x * y}, 1) {self.name}(")
        text.line(*(f"    {parameter}," for parameter in parameters[:-1]))
        with text.block(f"    {parameters[-1]}) {{", "}"):
            if self.kind == "march":
                *across, along = self.extents
                seats = f"{threads(across)}, shares({points(along)}, rows)"
                text.line(f"const Seat seat = seat_of_warp<{y}>({seats});")
            elif seats:
                text.line(f"const Seat seat = seat_among<{x}, {y}>({seats});")
            if excuses:
                text.line(f"if ({' || '.join(excuses)}) return;")
            text.include(self.body)
        text.blank()
