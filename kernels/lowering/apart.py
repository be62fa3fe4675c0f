"""Give calls of the maths library loops of their own.

With no vector ``exp``, one call keeps a whole loop scalar, and each point waits for its result.
Set apart, the calls of many points overlap, and the arithmetic around them vectorises. A loop of
calls can also pass over a point whose result nothing will choose, such as one that has converged.
``exp`` and powers go a row at a time, to routines that vectorise them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from math import prod

from weatherproof.kernels.lowering.plan import (
    AtStart,
    Buffer,
    Expression,
    Local,
    Nest,
    Operation,
    Pass,
    Plan,
    Read,
    Statement,
    parts,
    walk,
)
from weatherproof.kernels.lowering.terms import HERE, Store
from weatherproof.schemas.graph import LIBRARY_CALLS
from weatherproof.schemas.targets import Target

_BUFFER_VALUES = 1 << 11
"""What goes from one loop to the next should stay in the first cache."""
_SHORTEST_ROW = 64
_IDLE = {"exp": 0.0, "pow": 1.0}
"""The calls that can take a row, and the argument that stands for a point that is not needed."""

Conditions = tuple[tuple[Expression, bool], ...]
"""Each condition has the truth that goes with it."""


def set_calls_apart(plan: Plan, target: Target) -> None:
    for nest in walk(plan.actions):
        if isinstance(nest, Nest) and _can_be_split(nest):
            splitter = _Splitter(nest.passes[0].statements, next(iter(nest.tile)), target)
            if splitter.calls:
                nest.passes = splitter.passes(nest.passes[0])
                _fit_tile(nest)


def _can_be_split(nest: Nest) -> bool:
    """A sum would round differently in the smaller tiles."""
    plain = nest.planned_from and len(nest.passes) == 1 and not nest.recurrence
    return bool(plain and nest.tile) and all(s.reduction != "sum" for s in nest.statements())


def _fit_tile(nest: Nest) -> None:
    inner, *outer = nest.tile
    nest.rolling = outer.pop() if outer else None
    buffers = sum(isinstance(s.target, Buffer) for s in nest.statements())
    sizes = {axis: nest.tile[axis] or 1 for axis in (inner, *outer)}
    for axis, least in (*((axis, 1) for axis in outer), (inner, _SHORTEST_ROW)):
        while buffers * prod(sizes.values()) > _BUFFER_VALUES and sizes[axis] >= 2 * least:
            sizes[axis] //= 2
    nest.tile |= sizes


def _locals(value: Expression) -> list[Local]:
    return [part for part in parts(value) if isinstance(part, Local)]


def _demands(value: Expression, given: Conditions) -> Iterator[tuple[Local, Conditions]]:
    """Each local in the expression, and what must hold for that use of it to matter."""
    if isinstance(value, Local):
        yield value, given
    elif isinstance(value, Operation):
        truths = {"where": (True, False), "and": (True,), "or": (False,)}.get(value.operator, ())
        for number, arg in enumerate(value.args):
            more = ((value.args[0], truths[number - 1]),) if number and truths else ()
            yield from _demands(arg, given + more)


class _Splitter:
    """Loops are numbered from 0. The odd ones hold calls, and the even ones all else."""

    def __init__(self, statements: Sequence[Statement], inner: int, target: Target) -> None:
        self.inner = inner
        self.parted = _IDLE if target.vector_maths else LIBRARY_CALLS
        self.routines: dict[str, str] = {}
        if target.vector_maths or target.precision == "float64":
            kind = "vector" if target.vector_maths else "row"
            self.routines = {operator: f"{kind}_{operator}" for operator in _IDLE}
        self.values: dict[Local, Expression] = {}
        self.depth: dict[Local, int] = {}
        """The longest chain of calls that a local waits for, itself included."""
        self.varying, self.calls = set[Local](), set[Local]()
        self.results: list[Statement] = []
        for statement in statements:
            if isinstance(statement.target, Local):
                self._define(statement.target, self._without_calls(statement.value))
            else:
                self.results.append(replace(statement, value=self._without_calls(statement.value)))

    def _varies(self, value: Expression) -> bool:
        """Along a row. A compiler lifts what does not out of the loop."""
        return any(
            (isinstance(part, Local) and part in self.varying)
            or (isinstance(part, AtStart) and part.recurrence.axis == self.inner)
            or (
                isinstance(part, Read)
                and not (isinstance(part.source, Store) and part.source.place[self.inner] == "-")
            )
            for part in parts(value)
        )

    def _depth(self, value: Expression) -> int:
        return max((self.depth.get(local, 0) for local in _locals(value)), default=0)

    def _define(self, local: Local, value: Expression) -> Local:
        self.values[local], self.depth[local] = value, self._depth(value) + (local in self.calls)
        if self._varies(value):
            self.varying.add(local)
        return local

    def _without_calls(self, value: Expression) -> Expression:
        if not isinstance(value, Operation):
            return value
        args = [self._without_calls(arg) for arg in value.args]
        if value.operator not in self.parted or not any(map(self._varies, args)):
            return Operation(value.operator, tuple(args))
        is_power = value.operator == "pow"
        for number, arg in enumerate(args):
            if isinstance(arg, Operation):
                args[number] = self._define(Local("base" if is_power > number else "argument"), arg)
        self.calls.add(call := Local("power" if is_power else f"{value.operator}_of"))
        self._define(call, Operation(value.operator, tuple(args)))
        if is_power and isinstance(args[1], float) and args[1] > 0 and not args[1].is_integer():
            return Operation("where", (Operation("ne", (args[0], 0.0)), call, 0.0))
        return call

    def _guard_calls(self) -> None:
        """Make each call only where the conditions hold that are common to all its uses."""
        needed: dict[Local, Conditions] = {}

        def note(value: Expression, given: Conditions) -> None:
            for local, held in _demands(value, given):
                needed[local] = tuple(one for one in needed.get(local, held) if one in held)

        for result in self.results:
            note(result.value, ())
        for local, value in reversed(self.values.items()):
            note(value, needed.get(local, ()))
        for local in [local for local in self.values if local in self.calls]:
            tests = [
                condition if truth else Operation("not", (condition,))
                for condition, truth in dict.fromkeys(needed.get(local, ()))
                if self._depth(condition) < self.depth[local]
            ]
            self.values[local] = self._guarded(self.values[local], tests)

    def _guarded(self, call: Expression, tests: Sequence[Expression]) -> Expression:
        def chosen(value: Expression, otherwise: float) -> Expression:
            if not tests:
                return value
            test = reduce(lambda a, b: Operation("and", (a, b)), tests)
            return Operation("where", (test, value, otherwise))

        assert isinstance(call, Operation)
        row, *others = call.args
        at_hand = not any(self._varies(other) or other in self.values for other in others)
        if call.operator not in self.routines or not at_hand:
            return chosen(call, 0.0)
        if tests or not isinstance(row, Local):
            row = self._define(Local("needed"), chosen(row, _IDLE[call.operator]))
        return Operation(self.routines[call.operator], (row, *others))

    def passes(self, whole: Pass) -> list[Pass]:
        self._guard_calls()
        ordered = sorted(self.values, key=lambda one: (self.depth[one], one not in self.calls))
        last = 2 * self.depth[ordered[-1]]
        readers: dict[Local, set[int]] = defaultdict(set)
        for result in self.results:
            for local in _locals(result.value):
                readers[local].add(last)
        homes: dict[Local, set[int]] = {}
        for local in reversed(ordered):
            if local in self.calls:
                homes[local] = {2 * self.depth[local] - 1}
            elif local.logical or local not in self.varying:
                homes[local] = readers[local]
            else:
                homes[local] = {min(readers[local], default=last) // 2 * 2}
            for arg in _locals(self.values[local]):
                readers[arg] |= homes[local]
        buffers = {
            local: Buffer(local.name, whole.span, 1)
            for local in ordered
            if readers[local] - homes[local]
        }

        def buffered(value: Expression) -> Expression:
            if isinstance(value, Operation):
                return Operation(value.operator, tuple(map(buffered, value.args)))
            kept = buffers.get(value) if isinstance(value, Local) else None
            return Read(kept, HERE) if kept else value

        loops: list[list[Statement]] = [[] for _ in range(last + 1)]
        for local in ordered:
            for number in homes[local]:
                target = buffers.get(local, local)
                loops[number].append(Statement(target, buffered(self.values[local])))
        loops[last] += [replace(result, value=buffered(result.value)) for result in self.results]
        passes = (
            Pass(whole.span, [s for s in loop if self._takes_a_row(s) == by_rows], by_rows)
            for loop in loops
            for by_rows in (True, False)
        )
        return [one for one in passes if one.statements]

    def _takes_a_row(self, statement: Statement) -> bool:
        value = statement.value
        return isinstance(value, Operation) and value.operator in self.routines.values()
