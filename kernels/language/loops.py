"""The two loops that the IR keeps: a sweep along an axis, and iteration to a condition."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from weatherproof.kernels.language import arithmetic, stencil
from weatherproof.kernels.language.arithmetic import common_dimension, common_place, spread
from weatherproof.kernels.language.expressions import evaluate
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Graph
from weatherproof.kernels.language.values import (
    Index,
    Quantity,
    SpecError,
    Traced,
    Value,
    leaves,
    literal,
    rebuild,
)
from weatherproof.kernels.language.vectors import assign
from weatherproof.schemas.graph import AXES, SCALAR, Input, Loop, Result, Sweep

MAX_ROUNDS = 100_000
_COUNTER = "round number"  # no spec can spell this name

Run = Callable[[Scope, Sequence[ast.stmt]], object]


@dataclass
class _Body:
    """A loop's body, traced for carried values whose places and units have settled."""

    function: int
    seeds: list[Quantity]
    carried: list[Quantity]
    graph: Graph


def _assigned(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """The names that statements bind; not those of functions and comprehensions within them."""
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                yield name
            case ast.For(iter=ast.Call(func=ast.Name(id="upward" | "downward")), body=body):
                yield from _assigned(body)
            case ast.stmt() | ast.Tuple() | ast.List():
                yield from _assigned(list(ast.iter_child_nodes(node)))


def _body_scope(scope: Scope, loop: ast.For) -> Scope:
    """A name that the loop assigns and does not carry must not fall back on an outer value."""
    local = scope.child()
    for name in _assigned(loop.body):
        hint = "to carry it from round to round, give it a value just before the loop"
        local.withheld[name] = SpecError("bad_loop", f"`{name}` has no value here yet", hint)
    return local


def _starts(scope: Scope, statements: Sequence[ast.stmt]) -> dict[str, Value]:
    """The carried names: those that have a value before the loop and are assigned in it."""
    starts = {name: scope.names[name] for name in _assigned(statements) if name in scope.names}
    if not starts:
        hint = "give each value that it carries a start before the loop"
        raise SpecError("bad_loop", "this loop carries nothing from one round to the next", hint)
    return starts


def _trace_body(
    scope: Scope,
    name: str,
    starts: dict[str, Value],
    once: Callable[[dict[str, Value]], tuple[Scope, list[Quantity]]],
    along: int | None = None,
) -> _Body:
    """Trace a body again until it gives back the places and units that it was given."""
    trace = scope.trace
    shape = tuple(starts.values())
    seeds = [arithmetic.number(member) for member in leaves(shape)]
    carried = list(seeds)
    while True:
        graph = Graph(trace.graph, pointwise=along is not None, repeated=True)
        with trace.inside(graph):
            inputs = [
                trace.emit(Input, (), value.place, value.dimension, position=position)
                for position, value in enumerate(carried)
            ]
            graph.actuals += seeds
            given = rebuild(shape, iter(inputs))
            assert isinstance(given, tuple)
            local, extra = once(dict(zip(starts, given, strict=True)))
            for key, start in starts.items():
                if key not in local.names:
                    raise SpecError("bad_loop", f"the sweep never gives `{key}` a value")
                if len(list(leaves(local.names[key]))) != len(list(leaves(start))):
                    message = f"`{key}` changes its length in the loop"
                    raise SpecError("bad_loop", message, "start it with all its members")
            ends = [arithmetic.number(m) for key in starts for m in leaves(local.names[key])]
            settled = _widen(carried, ends, [value.place for value in extra], along)
            if [(v.place, v.dimension) for v in settled] == [
                (v.place, v.dimension) for v in carried
            ]:
                results = [spread(trace, e, v.place) for e, v in zip(ends, carried, strict=True)]
                function = trace.finish(name, scope.spec_id, [*results, *extra])
                return _Body(function, seeds, carried, graph)
        carried = settled


def _widen(
    carried: list[Quantity], ends: list[Quantity], done_at: list[str], along: int | None
) -> list[Quantity]:
    """Places only widen and a unit is only ever filled in, so the tracing always comes to rest."""
    pairs = list(zip(carried, ends, strict=True))
    places = [common_place((before.place, after.place, *done_at)) for before, after in pairs]
    if along is not None:
        places = [common_place(places)] * len(places)
    return [
        replace(pair[0], place=place, dimension=common_dimension(pair, "carry, under one name,"))
        for pair, place in zip(pairs, places, strict=True)
    ]


def _publish(
    scope: Scope, node: Traced, body: _Body, starts: dict[str, Value], loop: ast.For
) -> None:
    results = (
        scope.trace.emit(Result, (node,), value.place, value.dimension, position=position)
        for position, value in enumerate(body.carried)
    )
    for name in _assigned([loop]):
        if name not in starts:
            scope.names.pop(name, None)
            hint = "give it a value before the loop, assign to it inside, and it is carried through"
            scope.withheld[name] = SpecError("unknown_name", f"`{name}` ends with its loop", hint)
    for name, start in starts.items():
        if name != _COUNTER:
            assign(scope, ast.copy_location(ast.Name(name), loop), rebuild(start, results))


def sweep(scope: Scope, loop: ast.For, axis: int, run: Run, *, upward: bool) -> None:
    """``for k in upward(z)``: afterwards, each carried name is the field of all its levels."""
    trace = scope.trace
    stencil.require_axis(trace, axis)
    stencil.whole_fields(trace, "hold another sweep")
    if not isinstance(loop.target, ast.Name):
        raise SpecError("bad_loop", "a sweep has one index", "write `for k in upward(z):`")
    index = loop.target.id
    starts = _starts(scope, loop.body)
    for name, start in starts.items():
        if any(arithmetic.number(member).place[axis] != "-" for member in leaves(start)):
            raise SpecError(
                "bad_loop",
                f"`{name}` starts the sweep, so it cannot vary along {AXES[axis]}",
                f"use a new name in the sweep, or start from `first({name}, {AXES[axis]})`",
            )

    def once(previous: dict[str, Value]) -> tuple[Scope, list[Quantity]]:
        local = _body_scope(scope, loop)
        local.names[index] = Index(axis)
        back = Index(axis, -2 if upward else 2)
        local.previous = {(name, back): level for name, level in previous.items()}
        for name in previous:
            hint = f"the level just done is `{name}[{index} {'-' if upward else '+'} 1]`"
            local.withheld[name] = SpecError("bad_loop", f"`{name}` has no value here yet", hint)
        run(local, loop.body)
        return local, []

    body = _trace_body(scope, "level", starts, once, axis)
    place = common_place([value.place for value in (*body.carried, *body.graph.actuals)])
    if place[axis] == "-":
        place = place[:axis] + "c" + place[axis + 1 :]
    body.carried = [replace(value, place=place) for value in body.carried]
    node = trace.emit(
        Sweep, body.graph.actuals, place, function=body.function, axis=axis, upward=upward
    )
    _publish(scope, node, body, starts, loop)


def iterate(scope: Scope, loop: ast.For, limit: int, test: ast.expr, run: Run) -> None:
    """``for _ in range(N): ...; if done: break``: each point stops when its own test is true."""
    trace = scope.trace
    stencil.whole_fields(trace, "hold a loop with `break`")
    if not 1 <= limit * trace.rounds <= MAX_ROUNDS:
        raise SpecError(
            "bad_loop",
            f"a loop's bound must be from 1 to {MAX_ROUNDS // trace.rounds:,}",
            f"the bounds of nested loops multiply, to at most {MAX_ROUNDS:,}",
        )
    starts = _starts(scope, loop.body)
    if not (isinstance(loop.target, ast.Name) and loop.target.id == "_"):
        starts[_COUNTER] = literal(0)
    done_at = SCALAR

    def once(before: dict[str, Value]) -> tuple[Scope, list[Quantity]]:
        nonlocal done_at
        local = _body_scope(scope, loop)
        local.names.update(before)
        if _COUNTER in before:
            assign(local, loop.target, before[_COUNTER])
            local.names[_COUNTER] = arithmetic.operate(trace, "add", before[_COUNTER], literal(1))
        run(local, loop.body[:-1])
        with local.at(test):
            done = arithmetic.condition(evaluate(local, test))
            for member in leaves(tuple(map(local.lookup, before))):
                common_place((arithmetic.number(member).place, done.place))
        done_at = done.place
        return local, [done]

    earlier = len(trace.guarded)
    trace.rounds *= limit
    body = _trace_body(scope, "round", starts, once)
    trace.rounds //= limit
    for place in trace.guarded[earlier:]:
        common_place((place, done_at))  # a guard is silent where the loop is done
    trace.guarded.append(done_at)
    guard = f"{scope.spec_id}: {scope.quote(test)} within {limit} rounds"
    trace.guards.setdefault(guard, scope.locate(test))
    node = trace.emit(
        Loop, body.graph.actuals, done_at, function=body.function, limit=limit, guard=guard
    )
    _publish(scope, node, body, starts, loop)
