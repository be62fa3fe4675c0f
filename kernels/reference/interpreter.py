"""Evaluate the IR's functions, one whole field at a time and in the order written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from weatherproof.kernels.reference import pointwise
from weatherproof.kernels.reference.layout import Array, Layout, along
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import (
    Call,
    Constant,
    Edge,
    Extend,
    Foreign,
    Function,
    Host,
    Loop,
    Node,
    Reduce,
    Require,
    Shift,
    Sweep,
)

Values = tuple[Array, ...]
"""What a node gives: one field; but calls, sweeps and loops give several, and guards none."""

SOURCE_HINT = "give its code with `--target fortran_cpu --source FOLDER`"


def scalar(value: float) -> Array:
    return np.full((1, 1, 1), value, dtype=np.float64)


@dataclass(frozen=True)
class Interpreter:
    functions: Sequence[Function]
    layout: Layout
    failed: dict[str, None] = field(default_factory=dict)
    """The guards that have failed, in order."""
    flip_ties: bool = False
    c_library: bool = False
    gross_sums: bool = False
    """Sum magnitudes instead, to learn how large the rounding of a sum can be."""
    excused: tuple[tuple[Array, str], ...] = ()
    """Where enclosing loops are done, and so guards are silent; with the place of each."""
    level: int | None = None
    """Within a sweep: the axis along which values have only one level."""

    def call(self, number: int, inputs: Sequence[Array]) -> Values:
        function = self.functions[number]
        last_use = {arg: at for at, node in enumerate(function.nodes) for arg in node.args}
        last_use |= dict.fromkeys(function.results, -1)
        values: dict[int, Values] = {}
        with np.errstate(all="ignore"):  # guards and finiteness decide, not flags
            for position, node in enumerate(function.nodes):
                if node.op == "input":
                    values[position] = (inputs[node.position],)
                    continue
                values[position] = self.evaluate(node, [values[arg] for arg in node.args])
                for arg in node.args:
                    if last_use[arg] == position:
                        values.pop(arg, None)  # grids can be large
        return tuple(values[result][0] for result in function.results)

    def evaluate(self, node: Node, operands: Sequence[Values]) -> Values:
        # The commonest nodes go by `op`: asking a model's class costs more than a small field does.
        if node.op == "result":
            return (operands[0][node.position],)
        args = [operand[0] for operand in operands]
        if node.op == "map":
            value = pointwise.apply(
                node.operator, args, flip_ties=self.flip_ties, c_library=self.c_library
            )
            return (value.astype(self.layout.precision, copy=False),)
        match node:
            case Call():
                return self.call(node.function, args)
            case Sweep():
                return self._sweep(node, args)
            case Loop():
                return self._loop(node, args)
            case Require():
                self._require(node.guard, args[0], node.place)
                return ()
        return (self._field(node, args),)

    def _field(self, node: Node, args: Sequence[Array]) -> Array:
        layout = self.layout
        match node:
            case Constant():
                return layout.scalar(node.value)
            case Shift():
                whole = np.broadcast_to(args[0], layout.shape(node.place))
                return layout.shift(whole, node.place, node.halves)
            case Extend():
                return layout.extend(args, node.place, node.sides)
            case Reduce():
                inside = layout.interior(args[0], node.over)
                if node.operator == "sum" and self.gross_sums:
                    inside = np.abs(inside)
                reduced: Array = getattr(inside, node.operator)(keepdims=True)
                return reduced
            case Edge():
                count = layout.count(node.over, node.axis)
                level = layout.low(node.axis) + (count - 1 if node.high else 0)
                return np.broadcast_to(args[0], layout.shape(node.over))[along(node.axis, level)]
            case Host():
                return layout.padded(self._host(node, args), node.place)
            case Foreign():
                message = "the interpreter cannot run a function that has no body"
                raise WeatherproofError("source_needed", message, hint=SOURCE_HINT)
        raise ValueError(f"a {node.op} node has no value of its own")

    def _host(self, node: Host, args: Sequence[Array]) -> Array:
        layout = self.layout
        shape = tuple(layout.count(node.place, axis) for axis in (2, 1, 0))
        if node.operator == "index":
            return np.arange(max(shape), dtype=np.float64).reshape(shape)
        if node.operator == "random":
            return np.random.default_rng(abs(_whole(args[0], "a seed"))).random(shape)
        first, last = node.axes[0], node.axes[-1]
        letters = list(node.place)
        letters[first], letters[last] = letters[last], letters[first]
        inside = layout.interior(args[0], "".join(letters))
        if node.operator == "roll":
            return np.roll(inside, _whole(args[1], "a roll") % shape[2 - first], axis=2 - first)
        if node.operator == "flip":
            # Around a ring, the face at the origin is its own mirror image.
            ring = layout.topology[first] == "p" and node.place[first] == "f"
            return np.roll(np.flip(inside, axis=2 - first), int(ring), axis=2 - first)
        swapped = np.swapaxes(inside, 2 - first, 2 - last)
        if swapped.shape != shape:
            raise WeatherproofError("bad_case", "`transpose` needs axes with as many points")
        return swapped

    def _require(self, guard: str, held: Array, place: str) -> None:
        for done, done_at in self.excused:
            held = pointwise.apply("or", (held, done))
            place = "".join(map(max, place, done_at))
        if self.level is not None:
            place = place[: self.level] + "-" + place[self.level + 1 :]
        if not np.all(self.layout.interior(held, place) == 1):
            self.failed.setdefault(guard)

    def _sweep(self, node: Sweep, args: Sequence[Array]) -> Values:
        layout, axis = self.layout, node.axis
        carried = len(self.functions[node.function].results)
        results = tuple(layout.unknown(node.place) for _ in range(carried))
        levels = range(layout.low(axis), layout.low(axis) + layout.count(node.place, axis))
        previous = tuple(args[:carried])

        def at(values: Array, level: int) -> Array:
            return values if values.shape[2 - axis] == 1 else values[along(axis, level)]

        for level in levels if node.upward else reversed(levels):
            excused = tuple((at(done, level), place) for done, place in self.excused)
            inputs = (*previous, *(at(values, level) for values in args[carried:]))
            previous = replace(self, level=axis, excused=excused).call(node.function, inputs)
            for result, value in zip(results, previous, strict=True):
                result[along(axis, level)] = value
        return results

    def _loop(self, node: Loop, args: Sequence[Array]) -> Values:
        carried = len(self.functions[node.function].results) - 1
        values, done = tuple(args[:carried]), self.layout.scalar(0)
        for _ in range(node.limit):
            inner = replace(self, excused=(*self.excused, (done, node.place)))
            *following, now = inner.call(node.function, (*values, *args[carried:]))
            before = values
            values = tuple(
                np.where(done == 1, a, b) for a, b in zip(values, following, strict=True)
            )
            done = np.where((done == 1) | (now == 1), 1.0, 0.0)
            if np.all(self.layout.interior(done, node.place) == 1):
                break
            if all(a.tobytes() == b.tobytes() for a, b in zip(before, values, strict=True)):
                break  # every further round would be the same, as it is once a value is NaN
        self._require(node.guard, done, node.place)
        return values


def _whole(value: Array, what: str) -> int:
    number = float(value.item())
    if not number.is_integer():
        raise WeatherproofError("bad_case", f"{what} must be a whole number, not {number:g}")
    return int(number)
