"""Call a function. Each call of a spec's function is traced as an instance that the IR keeps."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from weatherproof.kernels.language import annotations, signatures
from weatherproof.kernels.language.annotations import Units
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Graph, Trace
from weatherproof.kernels.language.values import (
    Boundary,
    Builtin,
    Closure,
    Index,
    Number,
    Rule,
    SpecError,
    Traced,
    Value,
    counted,
    expected,
    leaves,
    rebuild,
)
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.graph import AXES, Call, Input, Result

_MAX_NOTES = 12


def call(scope: Scope, callee: Value, args: Sequence[Value], **keywords: Value) -> Value:
    return call_with(scope, callee, args, keywords)


def call_with(
    scope: Scope, callee: Value, args: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if isinstance(callee, Builtin):
        try:
            callee.signature.bind(scope, *args, **keywords)
        except TypeError as error:
            raise SpecError("bad_arguments", f"`{callee.name}`: {error}", _usage(callee)) from None
        return callee.function(scope, *args, **keywords)
    if not isinstance(callee, Closure):
        hint = "an offset takes square brackets, as in `u[i + 1]`, and a product needs its `*`"
        raise expected("a function", callee, hint)
    trace = scope.trace
    bound = bind(callee, args, keywords)
    # A function may be entered again with other functions to call, as nested derivatives do.
    given = [v for v in leaves(tuple(bound.values())) if isinstance(v, Closure | Builtin)]
    entry = (callee.body, given)
    if entry in trace.active:
        hint = "repeat with `for _ in range(N)` and `if done: break`"
        raise SpecError("recursion", f"`{callee.name}` calls itself", hint)
    trace.active.append(entry)
    trace.called.add(callee.body)
    try:
        return _instantiate(scope, callee, bound)
    except WeatherproofError as error:
        found = error.problem
        if scope.call is None or len(found.notes) >= _MAX_NOTES:
            raise
        notes = (*found.notes, f"in `{callee.name}`, called from {scope.locate(scope.call)}")
        raise WeatherproofError(
            found.reason, found.message, found.location, found.hint, notes
        ) from None
    finally:
        trace.active.pop()


def _usage(callee: Builtin) -> str:
    words = []
    for name, argument in list(callee.signature.parameters.items())[1:]:
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            words.append("...")
        elif argument.kind == argument.KEYWORD_ONLY:
            words.append(f"{name}=...")
        else:
            words.append(name if argument.default is argument.empty else f"[{name}]")
    return f"write `{callee.name}({', '.join(words)})`"


def check_signature(arguments: ast.arguments) -> None:
    if arguments.vararg or arguments.kwarg or arguments.kwonlyargs or arguments.posonlyargs:
        raise SpecError("unsupported_syntax", "a function takes plain, named arguments only")
    if arguments.defaults:
        hint = "pass it at each call, or name a constant at the top level"
        raise SpecError("unsupported_syntax", "an argument cannot have a default", hint)
    if len({argument.arg for argument in arguments.args}) < len(arguments.args):
        raise SpecError("duplicate_name", "two arguments have the same name")


def bind(callee: Closure, args: Sequence[Value], keywords: dict[str, Value]) -> dict[str, Value]:
    names = [argument.arg for argument in callee.arguments.args]
    for keyword in keywords:
        if keyword not in names[len(args) :]:
            message = f"`{callee.name}` has no further argument `{keyword}`"
            raise SpecError("bad_arguments", message, near_miss(keyword, names[len(args) :]))
    if len(args) + len(keywords) != len(names):
        raise SpecError(
            "bad_arguments",
            f"`{callee.name}({', '.join(names)})` takes {counted(len(names), 'argument')}, "
            f"but is given {len(args) + len(keywords)}",
        )
    bound = dict(zip(names, args, strict=False)) | keywords
    return {name: bound[name] for name in names}


def _instantiate(caller: Scope, callee: Closure, bound: dict[str, Value]) -> Value:
    trace, local, reads = caller.trace, callee.scope.child(), callee.reads
    declared = {
        argument.arg: annotations.read(local, argument.annotation)
        for argument in callee.arguments.args
        if argument.annotation is not None
    }
    units: Units = {}
    for name, annotation in declared.items():
        annotations.bind_unit(annotation, bound[name], units)
    for name, annotation in declared.items():
        what = f"`{name}` of `{callee.name}`"
        bound[name] = annotations.conform(local, annotation, bound[name], units, what)
    if reads:
        signatures.check_call(trace, callee, reads, bound)

    graph = Graph(trace.graph)
    with trace.inside(graph):
        for name, value in bound.items():
            # An unannotated number stays a number, so that it can be a count or an exponent.
            passed = (Traced, Number) if name in declared else (Traced,)
            members = (
                trace.input(member, name) if isinstance(member, passed) else member
                for member in leaves(value)
            )
            local.names[name] = rebuild(value, members)
        returned = signatures.results(local, callee, reads, units) if reads else callee.body(local)
        if callee.returns is not None and not reads:
            returned = _conform_result(local, callee, callee.returns, returned, units)
        for member in leaves(returned):
            if member is not None and not isinstance(member, Number | Traced):
                raise expected(f"`{callee.name}` to return numbers or fields", member)
        results = [member for member in leaves(returned) if isinstance(member, Traced)]
        axes = [AXES[value.axis] for value in bound.values() if isinstance(value, Index)]
        function = trace.finish(
            callee.name,
            local.spec_id,
            results,
            axes[0] if len(axes) == 1 else None,
            in_tests=str(local.source.location.path).endswith("tests.md"),
            given=tuple(n for n, value in bound.items() if isinstance(value, Closure | Builtin)),
            reads=reads,
        )
    node = trace.emit(Call, graph.actuals, function=function)
    if reads:
        where = caller.locate(caller.call) if caller.call else local.locate(callee.syntax[-1])
        node.graph.bodiless[node.node] = callee.name, where
    return rebuild(returned, _outside(trace, graph, node, returned))


def _conform_result(
    scope: Scope, callee: Closure, node: ast.expr, value: Value, units: Units
) -> Value:
    with scope.at(node):
        if not isinstance(node, ast.Tuple):
            annotation = annotations.read(scope, node)
            what = f"the result of `{callee.name}`"
            with scope.at(callee.syntax[-1]):
                return annotations.conform(scope, annotation, value, units, what)
        if not isinstance(value, tuple) or len(value) != len(node.elts):
            raise expected(f"`{callee.name}` to return a vector of {len(node.elts)}", value)
        return tuple(
            _conform_result(scope, callee, item, member, units)
            for item, member in zip(node.elts, value, strict=True)
        )


def _outside(trace: Trace, graph: Graph, node: Traced, returned: Value) -> Iterator[Value]:
    """What the caller sees of each thing returned."""
    position = 0
    for member in leaves(returned):
        if not isinstance(member, Traced):
            yield member
            continue
        result = trace.emit(
            Result,
            (node,),
            member.place,
            member.dimension,
            logical=member.logical,
            margins=member.margins,
            position=position,
        )
        position += 1
        boundary = member.boundary and _outer_boundary(graph, member.boundary)
        yield replace(result, choices=member.choices, boundary=boundary)


def _outer_boundary(graph: Graph, boundary: Boundary) -> Boundary:
    """A returned field keeps its rules, so that a variable which starts from it takes them."""

    def outer(rule: Rule) -> Rule:
        wall = rule.value
        if not isinstance(wall, Traced) or wall.graph is not graph:
            return rule
        node = graph.nodes[wall.node]
        return Rule("fixed", graph.actuals[node.position] if isinstance(node, Input) else None)

    return tuple(rules and (outer(rules[0]), outer(rules[1])) for rules in boundary)
