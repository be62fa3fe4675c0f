"""Functions with a signature and no body, which stand for code that the language cannot express."""

import ast
from collections.abc import Callable, Iterator, Sequence

from weatherproof.kernels.language import annotations, stencil
from weatherproof.kernels.language.annotations import Units
from weatherproof.kernels.language.arithmetic import common_place, quantity
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Trace
from weatherproof.kernels.language.values import (
    Closure,
    SpecError,
    Traced,
    Value,
    describe_place,
    whole,
)
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import AXES, Foreign, Reads, cone
from weatherproof.schemas.ir import Scheme

_MARKS = "`@pointwise`, `@columnwise` or `@halo(x=1)`"
_RESULTS = 'write `-> Cell["K"]`, or name each: `-> {T_new: Cell["K"], rain: Surface["m"]}`'


def _is_ellipsis(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Constant)
        and statement.value.value is Ellipsis
    )


def declared_reads(
    scope: Scope, definition: ast.FunctionDef, evaluate: Callable[[Scope, ast.expr], Value]
) -> Reads | None:
    """What a function with no body says that it reads; None if it has a body."""
    name, marks = definition.name, definition.decorator_list
    if not any(map(_is_ellipsis, definition.body)):
        for mark in marks:
            with scope.at(mark):
                hint = "what a body reads is worked out from it; remove this line"
                raise SpecError(
                    "unsupported_syntax", "only a function with no body is marked", hint
                )
        return None
    if len(definition.body) > 1 + (ast.get_docstring(definition) is not None):
        hint = "write all of the body, or only `...` and a docstring"
        raise SpecError("bad_signature", f"`{name}` has both `...` and statements", hint)
    if not definition.args.args:
        raise SpecError("bad_signature", f"`{name}` has no body and no argument", "give it one")
    for argument in definition.args.args:
        if argument.annotation is None:
            message = f"`{name}` has no body, so its argument `{argument.arg}` needs a type"
            raise SpecError("bad_signature", message, f'write `{argument.arg}: Cell["K"]`')
    if definition.returns is None:
        message = f"`{name}` has no body, so its results need types"
        raise SpecError("bad_signature", message, _RESULTS)
    taken = {argument.arg for argument in definition.args.args}
    with scope.at(definition.returns):
        for result, _ in _results(definition.returns):
            if result is not None and result in taken:
                message = f"`{name}` already has an argument or a result called `{result}`"
                raise SpecError("duplicate_name", message, f"call this one `{result}_new`")
            taken.add(str(result))
    if not marks:
        message = f"`{name}` has no body, so it must say which points it reads"
        raise SpecError("bad_signature", message, f"put {_MARKS} on the line above")

    reads, words = Reads(), list[str]()
    for mark in marks:
        with scope.at(mark):
            match mark:
                case ast.Name(id="pointwise" | "columnwise" as word):
                    reads = reads.model_copy(update={"column": word == "columnwise"})
                case ast.Call(func=ast.Name(id="halo" as word), args=[], keywords=[_, *_] as given):
                    widths = {k.arg: whole(evaluate(scope, k.value), "a halo") for k in given}
                    reads = reads.model_copy(update={"halo": _halo(widths)})
                case _:
                    raise SpecError("bad_signature", "this is not a mark", f"write {_MARKS}")
            words.append(word)
            if len(words) > 1 and sorted(words) != ["columnwise", "halo"]:
                hint = "only `@columnwise` and `@halo` go together"
                raise SpecError("bad_signature", f"`{name}` is marked twice", hint)
    return reads


def _halo(widths: dict[str | None, int]) -> tuple[int, ...]:
    for axis, width in widths.items():
        if axis not in tuple(AXES) or not 1 <= width <= stencil.MAX_OFFSET:
            message = f"a halo is from 1 to {stencil.MAX_OFFSET} points, along x, y or z"
            raise SpecError("bad_signature", message, "write `@halo(x=2, y=2)`")
    return tuple(widths.get(axis, 0) for axis in AXES)


def _results(returns: ast.expr) -> list[tuple[str | None, ast.expr]]:
    """Each result's name, if it has one, and its type."""
    if isinstance(returns, ast.Dict):
        names = [key.id for key in returns.keys if isinstance(key, ast.Name)]
        if names and len(names) == len(returns.keys):
            return list(zip(names, returns.values, strict=True))
    elif types := returns.elts if isinstance(returns, ast.Tuple) else [returns]:
        return [(None, node) for node in types]
    raise SpecError("bad_signature", "these are not the types of results", _RESULTS)


def check_call(trace: Trace, callee: Closure, reads: Reads, bound: dict[str, Value]) -> None:
    """The arguments have their types. They must also be whole arrays, with the halo declared."""
    if trace.graph.repeated:
        raise SpecError(
            "misplaced",
            f"`{callee.name}` has no body, so a sweep or a loop with `break` cannot call it",
            "call it before the loop, or in a `for _ in range(N)` with no `break`",
        )
    for axis in range(3):
        if reads.halo[axis] or (reads.column and axis == 2):
            stencil.require_axis(trace, axis)
    for name, value in bound.items():
        if quantity(value).logical:
            hint = 'take a `Cell["1"]`, and pass `where(condition, 1, 0)`'
            message = f"`{callee.name}` has no body, so `{name}` cannot be a condition"
            raise SpecError("bad_signature", message, hint)
        for axis, width in enumerate(reads.halo):
            if not (width and isinstance(value, Traced) and value.place[axis] != "-"):
                continue
            if min(value.margins[axis]) < 2 * width - (value.place[axis] == "c"):
                raise SpecError(
                    "past_the_wall",
                    f"`{callee.name}` reads `{name}` past a wall in {AXES[axis]}, "
                    "where it has no values",
                    f"say how it continues first, as in `extend({name}, {AXES[axis]}=even)`",
                )


def results(scope: Scope, callee: Closure, reads: Reads, units: Units) -> Value:
    """Stands in for the body, in a graph that so far holds an input for each argument."""
    trace, names = scope.trace, [argument.arg for argument in callee.arguments.args]
    inputs = {name: trace.own(quantity(scope.names[name])) for name in names}
    for name, value in inputs.items():  # the routine's interface is the same for every caller
        trace.graph.nodes[value.node] = trace.graph.nodes[value.node].model_copy(
            update={"name": name}
        )
    assert callee.returns is not None
    made: list[Value] = []
    for position, (result, node) in enumerate(_results(callee.returns)):
        with scope.at(node):
            annotation = annotations.read(scope, node)
            if annotation.state or not isinstance(annotation.unit, ast.expr):
                message = f"a result of `{callee.name}` must be a field or a `Real`"
                raise SpecError("bad_signature", message, _RESULTS)
            place = annotation.place or common_place([value.place for value in inputs.values()])
            _check_within_reach(callee.name, reads, inputs, place)
            dimension = annotations.dimension_of(scope, annotation.unit, units)
        made.append(
            trace.emit(
                Foreign, list(inputs.values()), place, dimension, position=position, name=result
            )
        )
    return tuple(made) if len(made) > 1 or isinstance(callee.returns, ast.Tuple) else made[0]


def _check_within_reach(function: str, reads: Reads, inputs: dict[str, Traced], place: str) -> None:
    for name, value in inputs.items():
        for axis, (given, wanted) in enumerate(zip(value.place, place, strict=True)):
            if given in ("-", wanted) or (reads.column and axis == 2):
                continue
            if wanted == "-":
                message = f"`{name}` varies along {AXES[axis]}, and this result does not"
                hint = "only `@columnwise` lets a result drop an axis, and only z"
            elif not reads.halo[axis]:
                message = (
                    f"`{name}` is {describe_place(value.place)} and this result "
                    f"{describe_place(place)}, so `{function}` must read neighbours"
                )
                hint = f"mark it `@halo({AXES[axis]}=1)`"
            else:
                continue
            raise SpecError("place_mismatch", message, hint)


def refuse_on_the_host(trace: Trace, scheme: Scheme, monitored: Sequence[int]) -> None:
    """Only a kernel can call the code that such a function stands for."""
    calls = trace.root.bodiless
    if not calls:
        return
    for what, where, roots in [*_host_work(scheme), ("a monitor", None, monitored)]:
        for position in sorted(cone(trace.root.nodes, roots) & calls.keys()):
            name, called_at = calls[position]
            raise WeatherproofError(
                "no_body",
                f"{what} calls `{name}`, which has no body, so only the kernel can run it",
                where or called_at,
                f"in a component's tests, judge `result = apply({name}, ...)`; in a problem, call "
                "it in the step and keep its result in the state; or read a file, with `saved`",
            )


def _host_work(scheme: Scheme) -> Iterator[tuple[str, Location | None, Sequence[int]]]:
    """All that the host works out, and where the spec asks for it."""
    for variable in scheme.variables:
        yield f"the start value of `{variable.name}`", variable.location, [variable.default]
    for case in scheme.cases:
        yield f"the case `{case.name}`", case.location, list(case.values.values())
    for test in scheme.tests:
        for requirement in test.require:
            yield f"the test `{test.name}`", requirement.location, requirement.operands
    for name, node in scheme.metrics.items():
        yield f"the metric `{name}`", None, [node]
    for claim in scheme.paper.claims.values() if scheme.paper else ():
        yield "this claim", claim.location, [claim.quantity]
        if claim.formula is not None:
            yield "this claim", claim.location, [claim.formula]
    for figure in scheme.paper.figures.values() if scheme.paper else ():
        yield "this figure", figure.location, [figure.quantity, *figure.slice.values()]
    if timing := scheme.integration:
        ends = [end for end in (timing.until, timing.steps) if end is not None]
        yield "the length of the step or of the run", timing.location, [timing.dt, *ends]
    for watch in scheme.watches:
        yield "a monitor", watch.location, [n for n in (watch.limit, watch.scale) if n is not None]
    for axis in scheme.axes:
        yield "an axis", None, [axis.cells, axis.faces]
    yield "a guard on the set-up", None, scheme.preconditions
    kernel = scheme.kernel
    fixed = "a value that does not change during the run"
    yield fixed, None, [*kernel.scalars, *kernel.constants, *kernel.arguments]
