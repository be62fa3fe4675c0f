"""Lay out a tile's buffers: those that one pass fills, and are equally deep, form one record.

A loop then needs one pointer for each row that it touches, however many terms the row holds.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import prod

from weatherproof.kernels.fortran.text import Names, Text
from weatherproof.kernels.lowering.naming import shifted
from weatherproof.kernels.lowering.plan import Buffer, Nest, Pass, Read
from weatherproof.kernels.printing import INDEX, offset


@dataclass(eq=False)
class _Ring:
    name: str
    type_name: str
    depth: int
    ranges: list[tuple[int, int]]
    members: dict[Buffer, str]

    @property
    def values(self) -> int:
        return self.depth * len(self.members) * prod(high - low + 1 for low, high in self.ranges)


class Rings:
    def __init__(self, nest: Nest, names: Names, line: int) -> None:
        self.nest, self.names, self.line = nest, names, line
        in_place = {buffer for one in nest.fused for buffer in one.in_place}
        alike: dict[tuple[Pass, int, bool], list[Buffer]] = defaultdict(list)
        for one in nest.passes:
            for buffer in (s.target for s in one.statements if isinstance(s.target, Buffer)):
                alike[one, buffer.depth, buffer in in_place].append(buffer)
        self.rings = [self._ring(f"kept{n}", group) for n, group in enumerate(alike.values(), 1)]
        self.holding = {buffer: ring for ring in self.rings for buffer in ring.members}
        self.fixed: dict[tuple[Pass, _Ring], int] = {}
        """The slot that a loop overwrites in place: that of the last row before the loop starts."""
        along = nest.rolling or 0
        for loop in (fused.loop for fused in nest.fused):
            for write in (write for write in _writes(loop) if write.source in in_place):
                row = first_front(loop, along) - 1 + write.offset[along]
                self.fixed[loop, self._ring_of(write)] = 1 + row % 2

    def _ring(self, wish: str, buffers: list[Buffer]) -> _Ring:
        ranges = [
            (1 + buffers[0].span[axis][0], (size or 0) + buffers[0].span[axis][1])
            for axis, size in self.nest.tile.items()
            if axis != self.nest.rolling
        ]
        # Point 1 starts a cache line, and an odd number of lines keeps rows from colliding.
        low = ranges[0][0] - (ranges[0][0] - 1) % self.line
        lines = ((ranges[0][1] - low) // self.line + 1) | 1
        ranges[0] = (low, low + self.line * lines - 1)
        scope = Names()
        members = {buffer: scope.of(buffer, buffer.name) for buffer in buffers}
        name, type_name = (self.names.of((wish, end), wish + end) for end in ("", "_t"))
        return _Ring(name, type_name, buffers[0].depth, ranges, members)

    def declare(self, text: Text) -> None:
        for ring in self.rings:
            with text.block(f"type, bind(c) :: {ring.type_name}", f"end type {ring.type_name}"):
                shape = ", ".join(f"{low}:{high}" for low, high in ring.ranges)
                text.declare(f"real(dp), dimension({shape})", ring.members.values())
            text.line(f"type({ring.type_name}), pointer :: {ring.name}(:)")
        if self.rings:
            length = sum(ring.values for ring in self.rings) + self.line
            text.line(f"real(dp), target :: space({length})", "integer :: skip")

    def place(self, text: Text) -> None:
        if self.rings:
            text.line("skip = aligned(c_loc(space))")
        start = 1
        for ring in self.rings:
            text.line(
                f"call c_f_pointer(c_loc(space(skip + {start})), {ring.name}, [{ring.depth}])"
            )
            start += ring.values

    def _ring_of(self, read: Read) -> _Ring:
        assert isinstance(read.source, Buffer)
        return self.holding[read.source]

    def _along(self, one: Pass, read: Read) -> tuple[_Ring, int | None]:
        ring, rolling = self._ring_of(read), self.nest.rolling
        return ring, None if rolling is None or (one, ring) in self.fixed else read.offset[rolling]

    def _row(self, ring: _Ring, by: int | None) -> str:
        where = "row" if by is None else shifted(INDEX[self.nest.rolling or 0], by)
        return self.names.of((ring, by), f"{ring.name}_{where}")

    def member(self, one: Pass, read: Read) -> str:
        ring, by = self._along(one, read)
        assert isinstance(read.source, Buffer)
        return f"{self._row(ring, by)}%{ring.members[read.source]}"

    def rows(self, one: Pass) -> list[tuple[str, str, str]]:
        """Each row that a pass touches: its name there, its declaration, and the actual row."""
        filled = {self._along(one, write) for write in _writes(one)}
        read = {self._along(one, r) for r in one.reads() if isinstance(r.source, Buffer)}
        rows = []
        for ring, by in sorted(filled | read, key=lambda r: (self.rings.index(r[0]), r[1] or 0)):
            slot = str(self.fixed.get((one, ring), 1))
            if by is not None and ring.depth > 1:
                slot = f"1 + modulo({offset(INDEX[self.nest.rolling or 0], by)}, {ring.depth})"
            kind = f"type({ring.type_name}), intent({'inout' if (ring, by) in filled else 'in'})"
            rows.append((self._row(ring, by), kind, f"{ring.name}({slot})"))
        return rows


def first_front(one: Pass, rolling: int) -> int:
    """The row that the last pass is at, or would be, when this one starts."""
    return 1 + one.span[rolling][0] - one.span[rolling][1]


def _writes(one: Pass) -> list[Read]:
    return [Read(s.target, s.at) for s in one.statements if isinstance(s.target, Buffer)]
