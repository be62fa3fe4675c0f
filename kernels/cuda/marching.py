"""Write a pass as a kernel whose warps march. ``sharing`` says what each lane computes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from weatherproof.kernels.cuda.kernel import Kernel, Memory, points
from weatherproof.kernels.cuda.launches import Extent
from weatherproof.kernels.cuda.nest import PassWriter
from weatherproof.kernels.cuda.planning import ROWS
from weatherproof.kernels.cuda.sharing import Fetch, March, Value
from weatherproof.kernels.cuda.text import Names, expression
from weatherproof.kernels.lowering.naming import name_of, shifted
from weatherproof.kernels.lowering.plan import (
    AtStart,
    Buffer,
    Expression,
    Local,
    Nest,
    Operation,
    Pass,
    Read,
    Statement,
    parts,
)
from weatherproof.kernels.lowering.terms import HERE, Store, Use
from weatherproof.kernels.printing import INDEX, offset
from weatherproof.schemas.graph import AXES

_LONGEST_LINE = 24


class MarchWriter(PassWriter):
    KIND = "march"

    def __init__(
        self,
        march: March,
        memory: Memory,
        nest: Nest,
        one: Pass,
        invariants: Mapping[Local, str],
        kept: Mapping[Buffer, Store],
    ) -> None:
        self.march = march
        super().__init__(memory, nest, one, invariants, kept)
        self.body, self.names = self.kernel.body, Names(memory.names)
        self.inner, self.outer = self.kernel.extents[0], self.kernel.extents[-1]
        self.known: dict[Fetch, Expression] = {}
        self.uses = Counter(fetch.value for fetch in march.fetches())
        self.moved = {fetch.value for fetch in march.fetches() if fetch.age or fetch.lane}
        self.indices: dict[str, str] = {}

    def _shares(self, axes: Sequence[int]) -> dict[int, int]:
        return {axes[0]: self.march.width, axes[-1]: self.memory.block.march or ROWS}

    def write(self) -> Kernel:
        march, body, row = self.march, self.body, INDEX[self.outer.axis]
        self._take_seat()
        ahead = [v for v in march.values if v.term.store and self.outer.axis in v.term.axes]
        for value in march.values:
            if value.term.store and value.term.axes:
                self._index(value, self.inner.axis, INDEX[self.inner.axis])
        if ahead:
            body.comment("Each row is read one turn early, so that nothing waits for memory.")
        for value in ahead:
            load = self._load(value, "first_row", -march.delay)
            body.line(f"double {self._name(value, -1)} = {load};")
        carried = [(value, age) for value in march.values for age in range(value.kept, 0, -1)]
        if carried:
            body.comment("From earlier rows. No result depends on what these start as.")
        for value, age in carried:
            start = "false" if value.term.logical else "1.0"
            body.line(f"{_type(value)} {self._name(value, age)} = {start};")

        first = offset("first_row", -march.delay)
        with body.block(f"for (Index {row} = {first}; {row} < end_row; ++{row}) {{", "}"):
            for value in ahead:
                body.line(f"const double {self._name(value)} = {self._name(value, -1)};")
            for value in ahead:
                load = self._load(value, row, 1)
                body.line(f"{self._name(value, -1)} = {load};")
            for value in march.values:
                self._compute(value, is_read=value in ahead)
            results = [(statement, self._fetch(fetch)) for statement, fetch in march.results]
            with body.block(f"if (owned && {row} >= first_row) {{", "}"):
                for statement, result in results:
                    body.line(self._statement(Statement(statement.target, result), self._text))
            for value, age in carried:
                body.line(f"{self._name(value, age)} = {self._name(value, age - 1)};")
        return self.kernel

    def _take_seat(self) -> None:
        (low, high), inner, outer = self.march.rim, self.inner, self.outer
        index, band = INDEX[inner.axis], "seat.c" if len(self.kernel.extents) == 3 else "seat.b"
        owned = [f"lane >= {low}"] * bool(low) + [f"lane < {low + inner.each}"] * bool(high)
        owned.append(f"{index} <= {_last(inner)}")
        self.body.line(
            "const int lane = int(threadIdx.x);",
            f"const Index {index} = {offset(f'seat.a * {inner.each} + lane', inner.first - low)};",
            *(
                f"const Index {INDEX[middle.axis]} = {offset('seat.b', middle.first)};"
                for middle in self.kernel.extents[1:-1]
            ),
            f"const bool owned = {' && '.join(owned)};",
            f"const Index first_row = {offset(f'{band} * rows', outer.first)};",
            "const Index end_row = "
            f"{offset(f'end_of_share({band}, rows, {points(outer)})', outer.first)};",
        )

    def _index(self, value: Value, axis: int, base: str, by: int = 0) -> str:
        """Lanes and rows that give no result read the nearest point that does matter."""
        if axis not in value.term.axes:
            return ""
        extent = self.inner if axis == self.inner.axis else self.outer
        (low, high), at = value.needed[axis], value.at[axis] + by
        text = f"within({offset(base, at)}, {extent.first + low}, {_last(extent, high)})"
        if text not in self.indices:
            wish = f"{shifted(INDEX[axis], at) if base != 'first_row' else 'first'}_read"
            self.indices[text] = self.names.of(text, wish)
            self.body.line(f"const Index {self.indices[text]} = {text};")
        return self.indices[text]

    def _load(self, value: Value, row: str, by: int) -> str:
        inner, outer = self.inner.axis, self.outer.axis
        fixed = {
            inner: self._index(value, inner, INDEX[inner]),
            outer: self._index(value, outer, row, by),
        }
        assert value.term.store
        source = self.march.sources[value.term.store]
        assert not isinstance(source, Local)
        return self.kernel.point(self._store(source), tuple(value.at), fixed)

    def _compute(self, value: Value, *, is_read: bool) -> None:
        term, here = value.term, Fetch(value, 0, 0)
        if not term.axes and not term.args:
            source = self.march.sources[term.store] if term.store else None
            read = source if isinstance(source, Local | None) else Read(source, HERE)
            self.known[here] = term.value if read is None else read
        elif term.store and not is_read:
            load = self._load(value, "", 0)
            self.body.line(f"const double {self._name(value)} = {load};")
        elif term.args:
            result = Operation(term.operator, tuple(map(self._fetch, value.args)))
            shared = self.uses[value] > 1 or value in self.moved
            if shared or term.name or sum(1 for _ in parts(result)) > _LONGEST_LINE:
                self._define(here, expression(result, self._text))
            else:
                self.known[here] = result

    def _fetch(self, fetch: Fetch) -> Expression:
        """A shuffle is a statement of its own, since every lane must take part."""
        if fetch in self.known:
            return self.known[fetch]
        if fetch.lane:
            self._define(fetch, f"from_lane<{fetch.lane}>({self._name(fetch.value, fetch.age)})")
        self.known[fetch] = Local(self._name(*fetch))
        return self.known[fetch]

    def _define(self, fetch: Fetch, text: str) -> None:
        self.body.line(f"const {_type(fetch.value)} {self._name(*fetch)} = {text};")

    def _name(self, value: Value, age: int = 0, lane: int = 0) -> str:
        """It says where the value is, from the point that the lane writes."""
        at = list(value.at)
        at[self.inner.axis] += lane
        at[self.outer.axis] -= age
        return self.names.of((value, age, lane), name_of(Use(value.term, tuple(at))))

    def _text(self, leaf: Local | Read | AtStart) -> str:
        if isinstance(leaf, Local) and leaf not in self.invariants:
            return leaf.name
        return self._leaf(self.names, leaf)


def _last(extent: Extent, more: int = 0) -> str:
    return offset(f"grid.n{AXES[extent.axis]}", extent.first + extent.more - 1 + more)


def _type(value: Value) -> str:
    return "bool" if value.term.logical else "double"
