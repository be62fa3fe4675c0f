"""Evaluate a spec's set-up graph on the host: parameters, start states, metrics and tests."""

from __future__ import annotations

import base64
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from weatherproof.kernels.protocol import CaseInput
from weatherproof.kernels.reference.interpreter import Interpreter, Values, scalar
from weatherproof.kernels.reference.kernel import Clock
from weatherproof.kernels.reference.layout import Array, Layout, reach
from weatherproof.kernels.reference.weighing import Scales
from weatherproof.schemas.capacity import in_gigabytes, usable_memory
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import AXES, SCALAR, Call, Elsewhere, Given, Loop, Node, cone
from weatherproof.schemas.ir import Case, Saved, Scheme
from weatherproof.schemas.precision import EPS, misfit

MAX_CELLS = 1 << 27
MAX_MARGIN = 64
MAX_OPERATIONS = 3 * 10**11
"""For one value of the set-up or the tests. That is about as long as a case's job may take."""
_NO_GRID = Layout("---", (1, 1, 1), 0)
_SMALLER = "make the grid smaller"


def decode(saved: Saved) -> Array:
    return np.frombuffer(base64.b64decode(saved.values), "<f8").reshape(saved.shape).astype(float)


class Moment:
    """The values of the set-up graph at one time of one case. They are worked out on demand."""

    def __init__(self, start: Start, given: Mapping[str, Array], clock: Clock | None) -> None:
        self.start, self.given, self.clock = start, given, clock
        self.elsewhere: Callable[[Moment, Elsewhere], Array] | None = None
        """How to reach other cases and targets; whoever judges a test provides it."""
        self.eps = EPS[start.scheme.precision]
        self._nodes = start.scheme.setup[-1].nodes
        self._known: dict[int, Values] = {}

    def number(self, node: int) -> float:
        return float(self.padded(node).item())

    def field(self, node: int) -> Array:
        """The points inside the walls, as a (z, y, x) array."""
        return self.start.layout.interior(self.padded(node), self._nodes[node].place)

    def padded(self, node: int) -> Array:
        return self.evaluate(node)[0]

    def evaluate(self, wanted: int) -> Values:
        order = self._order(wanted)
        nodes = (self._nodes[position] for position in order)
        if any(node.place != SCALAR or node.op in ("call", "loop") for node in nodes):
            self.start.require_affordable([(at, self._needs(at)) for at in order])
        uses = Counter(arg for position in order for arg in self._needs(position))
        values = ChainMap[int, Values]({}, self._known)
        passing: set[int] = set()  # what another case or target gave holds for this test alone
        with np.errstate(all="ignore"):
            for position in order:
                needs = self._needs(position)
                values[position] = self._compute(position, [values[arg] for arg in needs])
                if position in self.start.rounded:
                    values[position] = (self._as_held(position, values[position][0]),)
                if position in self.start.stored:
                    values[position] = (self._as_stored(position, values[position][0]),)
                node = self._nodes[position]
                if (isinstance(node, Elsewhere) and node.where != "start") or any(
                    arg in passing for arg in needs
                ):
                    passing.add(position)
                elif node.op == "given" or (node.place == SCALAR and node.op != "call"):
                    self._known[position] = values[position]
                uses.subtract(needs)
                for arg in {arg for arg in needs if not uses[arg]}:
                    values.maps[0].pop(arg, None)  # grids can be large
        return values[wanted]

    def _as_held(self, position: int, values: Array) -> Array:
        """Tests see inputs as the kernel holds them, so that it answers for its own rounding."""
        place = self._nodes[position].place
        inside = values if place == SCALAR else self.start.layout.interior(values, place)
        if misfit(float(np.abs(inside).max())):
            return values  # to be refused when the case is prepared
        return values.astype(self.start.scheme.precision).astype(np.float64)

    def _as_stored(self, position: int, values: Array) -> Array:
        """Later on, a formula of the state, the clock or a peer's ``eps`` is no longer an input."""
        if self is not self.start:
            moved = {"state", "clock", *["precision"] * (self.eps != self.start.eps)}
            nodes = (self._nodes[at] for at in cone(self._nodes, [position], through_start=False))
            if any(isinstance(node, Given) and node.role in moved for node in nodes):
                return values
        place, stored = self._nodes[position].place, self.start.stored[position]
        if place == SCALAR:
            return stored
        padded = self.start.layout.padded(stored, place)
        return np.where(np.isnan(padded), values, padded)

    def _needs(self, position: int) -> tuple[int, ...]:
        node = self._nodes[position]
        if isinstance(node, Elsewhere):
            return node.args if node.where == "start" and self is self.start else ()
        if isinstance(node, Given):
            lazy = node.role in ("parameter", "state") and self is self.start
            return (self.start.sources[node.key],) if lazy and node.key not in self.given else ()
        return node.args

    def _order(self, wanted: int) -> list[int]:
        done: dict[int, None] = {}
        entered: set[int] = set()
        pending = [wanted]
        while pending:
            position = pending[-1]
            if position in done or position in self._known:
                pending.pop()
            elif position in entered:
                done[pending.pop()] = None
            else:
                entered.add(position)
                needs = self._needs(position)
                if any(need in entered and need not in done for need in needs):
                    names = [
                        n.key for p in entered - set(done) if isinstance(n := self._nodes[p], Given)
                    ]
                    raise self.start.refuse(f"`{'`, `'.join(sorted(names))}` is defined by itself")
                pending += needs
        return list(done)

    def _compute(self, position: int, operands: list[Values]) -> Values:
        node, start = self._nodes[position], self.start
        if isinstance(node, Given | Elsewhere) and operands:
            return operands[0]
        if isinstance(node, Elsewhere):
            if node.where == "start":
                return start.evaluate(node.args[0])
            if self.elsewhere is None:
                raise start.refuse("only a test's requirements can look at other cases or targets")
            return (self.elsewhere(self, node),)
        if not isinstance(node, Given):
            return start.interpret(node, operands)
        if node.role == "precision":
            return (scalar(self.eps),)
        if node.role == "saved":
            return (start.saved(position),)
        if node.role == "clock":
            if self.clock is None and node.key == "dt":
                raise start.refuse("`dt` is used before the step is known")
            clock = self.clock or Clock()
            return (scalar({"t": clock.time, "dt": clock.dt, "n": clock.step}[node.key]),)
        if node.key in self.given and node.role != ("result" if self is start else "parameter"):
            given = self.given[node.key]
            return (given if node.place == SCALAR else start.layout.padded(given, node.place),)
        if self is start:
            raise start.refuse(f"`{node.key}` has no value before the kernel has run")
        return start.evaluate(position)


class Start(Moment):
    """A case before its first step. ``drawn`` values replace parameters and start states.

    ``ran_on`` is its input as another machine set it up, and replaces what is worked out here.
    """

    def __init__(
        self,
        scheme: Scheme,
        case: Case,
        drawn: Mapping[str, Array] | None = None,
        ran_on: CaseInput | None = None,
    ) -> None:
        self.scheme, self.case, self.ran_on = scheme, case, ran_on
        self.sources = {v.name: v.default for v in scheme.variables} | case.values
        self.failed_guards: dict[str, None] = {}
        self._sizing = False
        super().__init__(self, drawn or {}, None)

    @cached_property
    def stored(self) -> dict[int, Array]:
        """The values in ``ran_on``, by their nodes, and by the formulas that those only name."""
        if self.ran_on is None:
            return {}
        kernel, monitors = self.scheme.kernel, self.scheme.monitors
        found = dict(zip(kernel.arguments, self.ran_on.arguments, strict=True))
        for bound, given in zip(filter(None, (kernel, monitors)), self.ran_on.kernels, strict=True):
            found |= zip(bound.scalars, map(scalar, given.scalars), strict=True)
            found |= zip(bound.constants, given.constants, strict=True)
        for position in (pending := list(found)):
            node = self._nodes[position]
            is_a_name = node.op == "given" or (node.op == "map" and node.operator == "copy")
            for source in self._needs(position) if is_a_name else ():
                if source in found or (position in self.rounded and source not in self.rounded):
                    continue  # what was rounded to float32 is no longer its formula
                cut = (slice(1 if at == "-" else None) for at in self._nodes[source].place[::-1])
                found[source] = found[position][tuple(cut)]
                pending.append(source)
        return found

    @cached_property
    def rounded(self) -> set[int]:
        """A float32 kernel's inputs. Not a problem's scalars, which also make its clock."""
        if self.scheme.precision == "float64":
            return set()
        kernel, nodes = self.scheme.kernel, self._nodes
        static = (*kernel.constants, *(() if kernel.program.stepping else kernel.scalars))
        copies = (node for n in kernel.arguments if (node := nodes[n]).op == "map")
        return {
            *kernel.arguments,
            *(node.args[0] for node in copies if node.operator == "copy"),
            *(n for n in static if nodes[n].op == "given"),
        }

    def refuse(self, message: str, where: Location | None = None) -> WeatherproofError:
        return WeatherproofError(
            "bad_case", f"in case `{self.case.name}`, {message}", where or self.case.location
        )

    def too_large(
        self, message: str, hint: str = _SMALLER, where: Location | None = None
    ) -> WeatherproofError:
        message = f"in case `{self.case.name}`, {message}"
        return WeatherproofError("case_too_large", message, where or self.case.location, hint)

    def require_memory(self, needed: float, what: str, hint: str = _SMALLER) -> None:
        """``needed`` is in bytes, and ``what`` says what for."""
        if needed > (room := usable_memory()):
            need, have = in_gigabytes(needed), in_gigabytes(room)
            message = f"{what} would take about {need} of memory, and this process may use {have}"
            raise self.too_large(message, f"{hint}, or use a machine with more")

    def require_affordable(self, order: list[tuple[int, tuple[int, ...]]]) -> None:
        """Asked before these nodes are evaluated, each with those that it needs."""
        scales = Scales(self.scheme.setup, _NO_GRID) if self._sizing else self._scales
        values, operations = scales.weigh(self._nodes, order)
        self.require_memory(8 * values, "working out the set-up or a test")
        if operations > MAX_OPERATIONS:
            raise self.too_large(
                f"working out the set-up or a test could take {operations:.3g} operations, "
                f"past the limit of {MAX_OPERATIONS:.0e}",
                f"{_SMALLER}, or give its loops fewer rounds",
            )

    @cached_property
    def _scales(self) -> Scales:
        return Scales(self.scheme.setup, self.layout)

    def later(self, results: Mapping[str, Array], clock: Clock) -> Moment:
        return Moment(self, results, clock)

    def saved(self, position: int) -> Array:
        """A field from a file, which must be on this case's grid."""
        record = next(one for one in self.scheme.saved if one.node == position)
        node = self._nodes[position]
        assert isinstance(node, Given)
        values = self.given[node.key] if node.key in self.given else decode(record)
        if node.place == SCALAR:
            return values
        if self._sizing:
            raise self.refuse("the number of cells depends on a field, which needs that number")
        for axis, size in enumerate(values.shape[::-1]):
            if size != (count := self.layout.count(node.place, axis)):
                raise self.refuse(
                    f"`{record.variable}` of `{record.file}` has {size} points along "
                    f"{AXES[axis]}, and the grid has {count}"
                )
        return self.layout.padded(values, node.place)

    def interpret(self, node: Node, operands: list[Values]) -> Values:
        # The size of the grid is itself worked out here, from scalars that need no grid.
        if self._sizing and self._holds_a_field(node):
            raise self.refuse("the number of cells depends on a field, which needs that number")
        gridless = self._sizing or node.op in ("constant", "map")
        layout = _NO_GRID if gridless else self.layout
        interpreter = Interpreter(self.scheme.setup, layout, self.failed_guards)
        try:
            return interpreter.evaluate(node, operands)
        except WeatherproofError as error:
            raise self.refuse(error.problem.message) from None

    def _holds_a_field(self, node: Node) -> bool:
        within = self.scheme.setup[node.function].nodes if isinstance(node, Call | Loop) else ()
        return node.place != SCALAR or any(map(self._holds_a_field, within))

    @cached_property
    def layout(self) -> Layout:
        cells = [1, 1, 1]
        self._sizing = True
        try:
            counts = [self.number(axis.cells) for axis in self.scheme.axes]
        finally:
            self._sizing = False
        for axis, count in zip(self.scheme.axes, counts, strict=True):
            if not (count >= 1 and count.is_integer()):
                raise self.refuse(f"{AXES[axis.axis]} needs a whole number of cells, not {count:g}")
            cells[axis.axis] = int(count)
        if math.prod(cells) > MAX_CELLS:
            size = " × ".join(f"{count:g}" for count in counts)
            raise self.too_large(f"the grid of {size} is past the limit of {MAX_CELLS:,} cells")
        margin = reach(self.scheme.setup, self.scheme.topology)
        if margin > MAX_MARGIN:
            raise self.refuse(f"offsets add up to {margin} cells past a wall, over {MAX_MARGIN}")
        return Layout(self.scheme.topology, tuple(cells), margin)
