"""Give calls of the maths library loops of their own.

With no vector ``exp``, one call keeps a whole loop scalar, and each point waits for its result.
Set apart, the calls of many points overlap, and the arithmetic around them vectorises. A loop of
calls can also pass over a point whose result nothing will choose, such as one that has converged.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from weatherproof.kernels.lowering.reusing import LIBRARY_CALLS
from weatherproof.kernels.lowering.terms import HERE, Store

_BUFFER_VALUES = 1 << 11
"""What goes from one loop to the next should stay in the first cache."""
_SHORTEST_ROW = 64

Conditions = tuple[tuple[Expression, bool], ...]
"""Each condition has the truth that goes with it."""


def set_calls_apart(plan: Plan) -> None:
    for nest in walk(plan.actions):
        if isinstance(nest, Nest) and _can_be_split(nest):
            splitter = _Splitter(nest.passes[0].statements, next(iter(nest.tile)))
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

    def __init__(self, statements: Sequence[Statement], inner: int) -> None:
        self.inner = inner
        self.values: dict[Local, Expression] = {}
        self.depth: dict[Local, int] = {}
        """The longest chain of calls that a local waits for, itself included."""
        self.varying, self.calls = set[Local](), set[Local]()
        self.results: list[Statement] = []
        for statement in statements:
            target = statement.target
            if isinstance(target, Local):
                self._define(target, statement.value)
            else:
                value = self._without_calls(statement.value)
                self.results.append(Statement(target, value, statement.reduction, statement.at))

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

    def _is_call(self, value: Operation) -> bool:
        return value.operator in LIBRARY_CALLS and self._varies(value)

    def _depth(self, value: Expression) -> int:
        return max((self.depth.get(local, 0) for local in _locals(value)), default=0)

    def _define(self, local: Local, value: Expression) -> Local:
        if isinstance(value, Operation) and self._is_call(value):
            wish = "base" if value.operator == "pow" else "argument"
            args = (
                self._define(Local(wish), arg) if isinstance(arg, Operation) else arg
                for arg in value.args
            )
            value = Operation(value.operator, tuple(args))
            self.calls.add(local)
        else:
            value = self._without_calls(value)
        self.values[local], self.depth[local] = value, self._depth(value) + (local in self.calls)
        if self._varies(value):
            self.varying.add(local)
        return local

    def _without_calls(self, value: Expression) -> Expression:
        if not isinstance(value, Operation):
            return value
        if self._is_call(value):
            wish = "power" if value.operator == "pow" else f"{value.operator}_of"
            return self._define(Local(wish), value)
        return Operation(value.operator, tuple(map(self._without_calls, value.args)))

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
        for local in self.calls:
            call = self.values[local]
            assert isinstance(call, Operation)
            tests = [
                condition if truth else Operation("not", (condition,))
                for condition, truth in dict.fromkeys(needed.get(local, ()))
                if self._depth(condition) < self.depth[local]
            ]
            base, exponent = call.args[0], call.args[-1]
            if call.operator == "pow" and isinstance(exponent, float) and exponent % 1 > 0:
                tests += [Operation("ne", (base, 0.0))] * (exponent > 0)  # 0 gives exactly 0
            if tests:
                test = reduce(lambda a, b: Operation("and", (a, b)), tests)
                self.values[local] = Operation("where", (test, call, 0.0))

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
        loops[last] += [
            Statement(s.target, buffered(s.value), s.reduction, s.at) for s in self.results
        ]
        return [Pass(whole.span, statements) for statements in loops if statements]
