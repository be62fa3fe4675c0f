"""Evaluate the expressions of the language."""

import ast
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from weatherproof.kernels.language import arithmetic, calls, stencil, vectors
from weatherproof.kernels.language.arithmetic import each, operate
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.syntax import unsupported
from weatherproof.kernels.language.values import (
    Closure,
    Index,
    Number,
    Quantity,
    SpecError,
    Traced,
    Value,
    describe,
    is_plain,
    leaves,
    literal,
    truth,
    whole,
)
from weatherproof.kernels.language.vectors import assign, members
from weatherproof.schemas.errors import near_miss
from weatherproof.schemas.graph import Elsewhere
from weatherproof.schemas.precision import misfit
from weatherproof.schemas.units import Dimension

RELATIONS: dict[type[ast.cmpop], str] = {
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
_OPERATORS: dict[type[ast.operator], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div",
}  # fmt: skip


def evaluate(scope: Scope, node: ast.expr) -> Value:
    with scope.at(node), scope.trace.deeper():
        value = _evaluate(scope, node)
        if isinstance(value, tuple):
            vectors.check(scope.trace, value)
        elif isinstance(value, Number) and misfit(value.value):
            scope.trace.extremes.setdefault(abs(value.value), scope.locate(node))
        return value


def _evaluate(scope: Scope, node: ast.expr) -> Value:
    trace = scope.trace
    match node:
        case ast.Constant():
            return _constant(node)
        case ast.Name(id=name):
            return _name(scope, name)
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(_spread(scope, items))
        case ast.ListComp() | ast.GeneratorExp():
            return _comprehension(scope, node)
        case ast.BinOp(left=left, op=op, right=right):
            return each(partial(_binary, scope, op), evaluate(scope, left), evaluate(scope, right))
        case ast.UnaryOp(op=ast.USub() | ast.Not() as op, operand=operand):
            name = "neg" if isinstance(op, ast.USub) else "not"
            return each(partial(operate, trace, name), evaluate(scope, operand))
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return each(arithmetic.number, evaluate(scope, operand))
        case ast.UnaryOp(op=op):
            raise unsupported(op)
        case ast.BoolOp(op=op, values=items):
            join = partial(operate, trace, "and" if isinstance(op, ast.And) else "or")
            return reduce(partial(each, join), [evaluate(scope, item) for item in items])
        case ast.Compare():
            operands = [evaluate(scope, item) for item in (node.left, *node.comparators)]
            links = zip(node.ops, operands, operands[1:], strict=False)
            tests = [each(partial(_compare, scope, op), a, b) for op, a, b in links]
            return reduce(partial(each, partial(operate, trace, "and")), tests)
        case ast.IfExp(test=test, body=chosen, orelse=other):
            decided = arithmetic.condition(evaluate(scope, test))
            if isinstance(decided, Number):
                return evaluate(scope, chosen if decided.value else other)
            arms = evaluate(scope, chosen), evaluate(scope, other)
            return each(partial(operate, trace, "where"), decided, *arms)
        case ast.Subscript():
            return _subscript(scope, node)
        case ast.Attribute(value=ast.Name(id=case), attr=name) if case in scope.cases:
            return each(lambda member: elsewhere(scope, member, "case", case), scope.lookup(name))
        case ast.Attribute(value=ast.Name(id=spec), attr=name) if spec in scope.modules:
            if name not in scope.modules[spec]:
                hint = near_miss(name, scope.modules[spec])
                raise SpecError("unknown_name", f"`{spec}` defines no `{name}`", hint)
            return scope.modules[spec][name]
        case ast.Attribute(value=owner, attr=name):
            return _attribute(scope, evaluate(scope, owner), name)
        case ast.Call():
            return _call(scope, node)
        case ast.Lambda(args=arguments, body=body):
            calls.check_signature(arguments)
            return Closure("lambda", arguments, None, scope, partial(evaluate, node=body), [body])
    raise unsupported(node)


def _name(scope: Scope, name: str) -> Value:
    value, root = scope.lookup(name), scope.trace.root
    if scope.trace.staged and any(
        isinstance(member, Traced) and member.graph is root and member.node in root.instantaneous
        for member in leaves(value)
    ):
        raise SpecError(
            "stale_value",
            f"here `{name}` is as it was when the step began, not as it is at this stage",
            "work it out from the tendency's arguments; to hold a value through the step, "
            "call the stepper from a `step(state, t, dt, n)` of your own",
        )
    return value


def _constant(node: ast.Constant) -> Value:
    value = node.value
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return truth(value)
    if not isinstance(value, int | float):
        raise unsupported(node)
    if abs(value) > sys.float_info.max:
        raise SpecError("not_finite", "this number is too large", "a float ends near 1.8e308")
    return literal(value)


def _spread(scope: Scope, items: list[ast.expr]) -> list[Value]:
    values: list[Value] = []
    for item in items:
        if isinstance(item, ast.Starred):
            values += members(evaluate(scope, item.value))
        else:
            values.append(evaluate(scope, item))
    return values


def _comprehension(scope: Scope, node: ast.ListComp | ast.GeneratorExp) -> Value:
    generator = node.generators[0]
    if len(node.generators) > 1 or generator.ifs or generator.is_async:
        hint = "nest two of them, or choose with `a if condition else b`"
        raise SpecError("unsupported_syntax", "a comprehension has one `for` and no `if`", hint)
    results = []
    for member in members(evaluate(scope, generator.iter)):
        local = scope.child()
        assign(local, generator.target, member)
        results.append(evaluate(local, node.elt))
    return tuple(results)


def _binary(scope: Scope, op: ast.operator, left: Value, right: Value) -> Value:
    trace = scope.trace
    if isinstance(op, ast.Add) and isinstance(right, Index):
        left, right = right, left
    if isinstance(left, Index):
        offset = 2 * right.value if isinstance(right, Number) and is_plain(right) else math.nan
        if not isinstance(op, ast.Add | ast.Sub) or not offset.is_integer():
            hint = "write `i + 1` or `i - 1/2`; an index never interpolates"
            raise SpecError("bad_index", "an index moves by whole or half cells only", hint)
        return Index(left.axis, left.halves + int(offset if isinstance(op, ast.Add) else -offset))
    if type(op) in _OPERATORS:
        return operate(trace, _OPERATORS[type(op)], left, right)
    if isinstance(op, ast.Pow):
        return arithmetic.power(trace, left, right)
    if isinstance(op, ast.Mod):
        return arithmetic.modulo(trace, left, right)
    if isinstance(op, ast.FloorDiv):
        return operate(trace, "floor", operate(trace, "div", left, right))
    raise unsupported(op)


def _compare(scope: Scope, op: ast.cmpop, left: Value, right: Value) -> Value:
    if type(op) not in RELATIONS:
        raise unsupported(op)
    if isinstance(op, ast.Eq | ast.NotEq):
        if isinstance(left, str):
            left, right = right, left
        if isinstance(left, Index | str) and type(left) is type(right):
            return truth((left == right) == isinstance(op, ast.Eq))
        if isinstance(left, Traced) and left.choices and isinstance(right, str):
            if right not in left.choices:
                hint = near_miss(right, left.choices)
                raise SpecError("unknown_choice", f"`{right}` is not one of the choices", hint)
            left, right = replace(left, choices=()), literal(left.choices.index(right))
    return operate(scope.trace, RELATIONS[type(op)], left, right)


def _subscript(scope: Scope, node: ast.Subscript) -> Value:
    subscript = evaluate(scope, node.slice)
    if isinstance(node.value, ast.Name) and isinstance(subscript, Index):
        level = scope.level_before(node.value.id, subscript)
        if level is not None:
            return level
    value = evaluate(scope, node.value)
    if isinstance(value, tuple) and isinstance(subscript, Number):
        position = whole(subscript, "the position in a vector")
        if not -len(value) <= position < len(value):
            message = f"{describe(value)} has no member {position}"
            raise SpecError("bad_index", message, "members count from 0")
        return value[position]
    indices = tuple(index for index in leaves(subscript) if isinstance(index, Index))
    if len(indices) != len(list(leaves(subscript))):
        hint = "write `u[i + 1]`; for a level at a wall, `first(u, x)` or `last(u, x)`"
        raise SpecError("bad_index", "a field is indexed relative to `i`, `j` or `k`", hint)
    return each(lambda member: stencil.shift(scope.trace, member, indices), value)


def _attribute(scope: Scope, owner: Value, name: str) -> Value:
    if isinstance(owner, Traced) and owner.axis is not None and name == "faces":
        return scope.declarations.grid[owner.axis].faces
    hint = "a dot follows an axis (`x.faces`), a dependency or a case; a reduction is `max(u)`"
    raise SpecError("unknown_name", f"{describe(owner)} has no `.{name}`", hint)


def elsewhere(scope: Scope, value: Value, where: str, case: str | None = None) -> Traced:
    """A value as it is at the start, or in another case."""
    operand = arithmetic.number(value)
    seen = look_elsewhere(scope, (operand,), operand.place, operand.dimension, where, case)
    return replace(seen, boundary=operand.boundary if isinstance(operand, Traced) else None)


def look_elsewhere(
    scope: Scope,
    operands: Sequence[Quantity],
    place: str,
    dimension: Dimension | None,
    where: str,
    case: str | None = None,
) -> Traced:
    """Only the set-up graph can hold such a node, since it is the host that answers it."""
    trace = scope.trace
    if trace.graph is not trace.root:
        message = "a function or a loop cannot look at another time, case or target"
        raise SpecError("misplaced", message, "give it a name at the top level, and use that")
    seen = trace.emit(Elsewhere, operands, place, dimension, where=where, case=case)
    if scope.call is not None:
        what = f"`{scope.quote(scope.call.func)}`"
        trace.root.host_work[seen.node] = what, scope.locate(scope.call)
    return seen


def _call(scope: Scope, node: ast.Call) -> Value:
    callee = evaluate(scope, node.func)
    args = _spread(scope, node.args)
    keywords = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise unsupported(keyword)
        if keyword.arg in keywords:
            raise SpecError("bad_arguments", f"`{keyword.arg}` is given twice", "remove one")
        keywords[keyword.arg] = evaluate(scope, keyword.value)
    return calls.call_with(replace(scope, call=node), callee, args, keywords)
