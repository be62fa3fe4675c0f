"""Compile the cases, metrics and tests of ``tests.md``."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

from weatherproof.kernels.language import saved
from weatherproof.kernels.language.arithmetic import common_dimension, common_place, number, operate
from weatherproof.kernels.language.expressions import elsewhere, evaluate, look_elsewhere
from weatherproof.kernels.language.monitors import RELATION_SIGNS, Monitors, drift_scale
from weatherproof.kernels.language.parsing import parse
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Trace
from weatherproof.kernels.language.values import (
    Builtin,
    Number,
    Quantity,
    SpecError,
    Value,
    counted,
    expected,
    literal,
)
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.graph import SCALAR, Elsewhere, Node, cone
from weatherproof.schemas.ir import DECLARED, Case, Check, Relation, Requirement, Test, Watch
from weatherproof.schemas.specs import CaseSource, Source, TestSource
from weatherproof.schemas.units import DIMENSIONLESS

_DECLARED_BY: dict[Check, str] = {
    "guard": "require",
    "non-finite": "State",
    **{check: one.statement for check, one in DECLARED.items()},
}


def judging_functions(monitors: Monitors) -> dict[str, Value]:
    functions: dict[str, Callable[..., Value]] = {
        "drift": partial(_drift, monitors),
        "order": _order,
        "each": _each,
        "cross_target": _cross_target,
        "regression": _regression,
    }
    return {name: Builtin(name, function) for name, function in functions.items()}


def _drift(monitors: Monitors, scope: Scope, value: Value, /) -> Value:
    do = partial(operate, scope.trace)
    hint = "give it a total: a name from `conserved(...)`, or `integral(u)`"
    total = scope.trace.own(scalar(value, hint))
    change = do("abs", do("sub", total, elsewhere(scope, total, "start")))
    scale = elsewhere(scope, monitors.scales.get(total.node) or drift_scale(scope, total), "start")
    one = Number(1.0, total.dimension)
    return do("div", change, do("where", do("gt", scale, literal(0)), scale, one))


def _order(scope: Scope, error: Value, against: Value = None, /) -> Value:
    """The observed order between a case and the one before it."""
    do = partial(operate, scope.trace)
    if against is None:
        if not scope.declarations.grid:
            raise SpecError("bad_arguments", "there is no grid", "write `order(error, dt)`")
        along = scope.declarations.grid[min(scope.declarations.grid)]
        against = replace(along.spacing, node=along.record.spacing, place=SCALAR)
    gains = [
        do("log", do("div", elsewhere(scope, scalar(value), "previous"), value))
        for value in (error, against)
    ]
    # Where nothing was refined, or an error is 0, this is NaN: infinity would pass a lower bound.
    order = do("div", *gains)
    return do("add", order, do("sub", order, order))


def _each(scope: Scope, first: Value, /, *others: Value) -> Value:
    """One value for each case of the test, in order."""
    values = [scalar(value) for value in (first, *others)]
    dimension = common_dimension(values, "list")
    return look_elsewhere(scope, values, SCALAR, dimension, "each")


def _cross_target(scope: Scope, value: Value, /) -> Value:
    """The largest difference from any other target, over the largest magnitude."""
    return look_elsewhere(scope, (number(value),), SCALAR, DIMENSIONLESS, "targets")


def _regression(scope: Scope, value: Value, /) -> Value:
    """The largest difference from the spec's release, over the largest magnitude."""
    return look_elsewhere(scope, (number(value),), SCALAR, DIMENSIONLESS, "release")


def scalar(value: Value, hint: str = "reduce it with `l2`, `linf`, `min` or `max`") -> Quantity:
    result = number(value)
    if result.place != SCALAR:
        raise expected("a scalar", result, hint)
    return result


def expression(scope: Scope, source: Source) -> tuple[Scope, ast.expr]:
    match parse(source).body:
        case [ast.Expr(value=node)]:
            return scope.reading(source), node
    raise WeatherproofError(
        "syntax_error",
        "expected one expression",
        source.location,
        "name values in a `python spec` block",
    )


def compile_case(scope: Scope, case: CaseSource) -> Case:
    variables = scope.declarations.variables
    values, recorded = saved.case_from(scope, case.file) if case.file else ({}, {})
    for name, source in (recorded | case.values).items():
        if name not in variables:
            message = f"`{name}` is not a parameter of `{scope.spec_id}`"
            hint = near_miss(name, variables)
            if any(name in outer.names for outer in scope.chain() if outer.parent):
                hint = f'a case can set only a name with a type, as in `{name}: Real["m"] = ...`'
            raise WeatherproofError("unknown_name", message, source.location, hint)
        annotation = variables[name].annotation
        if annotation.choices:
            word = source.code.strip().strip("\"'")
            if word not in annotation.choices:
                message, hint = (
                    f"`{word}` is not a choice for `{name}`",
                    near_miss(word, annotation.choices),
                )
                raise WeatherproofError("unknown_choice", message, source.location, hint)
            values[name] = scope.trace.own(literal(annotation.choices.index(word))).node
            continue
        local, node = expression(scope, source)
        with local.at(node):
            value = scope.declarations.value_for(
                local, annotation, node, evaluate(local, node), name
            )
            values[name] = scope.trace.own(value).node
    return Case(name=case.name, values=values, location=case.location)


def compile_metric(scope: Scope, name: str, source: Source) -> int:
    local, node = expression(scope, source)
    with local.at(node):
        value = scope.trace.own(scalar(evaluate(local, node)))
        scope.bind(name, value)
    scope.trace.name(value, name)
    return value.node


def compile_test(
    scope: Scope, test: TestSource, watches: Sequence[Watch], guards: Sequence[str]
) -> Test:
    requirements = tuple(_requirement(scope, source, test) for source in test.require)
    if test.xfail is not None:
        check, quantity = _expected_failure(test.xfail, watches, guards)
        head = test.model_dump(include={"name", "level", "cases", "needs", "location"})
        return Test(**head, xfail=check, xfail_quantity=quantity)
    operands = [operand for requirement in requirements for operand in requirement.operands]
    timed = any(requirement.timed for requirement in requirements)
    if not (timed or scope.trace.influence.looks_at(operands)):
        raise WeatherproofError(
            "test_cannot_fail",
            f"`{test.name}` does not look at anything that the kernel computes",
            test.location,
            "judge the state, or a result of `apply`",
        )
    return Test(
        name=test.name,
        level=test.level,
        cases=test.cases,
        require=requirements,
        needs=test.needs,
        location=test.location,
    )


def _expected_failure(
    source: Source, watches: Sequence[Watch], guards: Sequence[str]
) -> tuple[Check, str | None]:
    word, _, detail = (part.strip() for part in source.code.partition(":"))
    word = word.lower().replace("_", "-")
    for check in get_args(Check):
        if word != check:
            continue
        watched = [w.quantity for w in watches if w.check == check]
        if check == "guard":
            watched = [guard.partition(": ")[2] for guard in guards]
        if (detail in watched) if detail else (watched or check == "non-finite"):
            return check, detail or None
        message = f"the spec declares no such {check} check, so it cannot fail"
        hint = near_miss(detail, watched) or f"declare one with `{_DECLARED_BY[check]}`"
        raise WeatherproofError("bad_test", message, source.location, hint)
    message = f"`{word}` is not a check"
    raise WeatherproofError("bad_test", message, source.location, near_miss(word, get_args(Check)))


def _requirement(scope: Scope, source: Source, test: TestSource) -> Requirement:
    local, node = expression(scope, source)
    trace = scope.trace
    relations: tuple[Relation, ...]
    with local.at(node):
        match node:
            case ast.Compare(left=ast.Call(func=ast.Name(id="speedup"))):
                return _required_speed(local, node)
            case ast.Compare() if all(type(op) in RELATION_SIGNS for op in node.ops):
                operands = _operands(local, [node.left, *node.comparators], scalar)
                relations = tuple(RELATION_SIGNS[type(op)] for op in node.ops)
                measured = int(trace.varies(operands[1]) and not trace.varies(operands[0]))
                subject, apart = node.comparators[0] if measured else node.left, []
            case ast.Call(func=ast.Name(id="near"), args=args, keywords=keywords) if _is_near(node):
                given = [*args, *(k.value for k in keywords)]
                value, target, within = _operands(local, given, number)
                common_place([value.place, target.place, within.place])
                low, high = (operate(trace, op, target, within) for op in ("sub", "add"))
                operands, relations = [low, value, high], ("<=", "<=")
                measured, subject, apart = 1, args[0], [value, target]
            case _:
                hint = "write `a <= b`, `a <= b <= c` or `near(value, expected, within=...)`"
                raise SpecError("bad_test", "a requirement must be a comparison", hint)
        dimension = common_dimension(operands, "compare")
        positions = tuple(trace.own(operand).node for operand in operands)
        for used in used_by(trace, positions):
            if isinstance(used, Elsewhere):
                _check_reach(used, test)
        sides = [trace.own(side).node for side in apart] or positions
        if trace.influence.cancels(sides) or (not apart and trace.influence.vanishes(sides)):
            raise SpecError(
                "test_cannot_fail",
                "this sets a value against itself, so nothing that the kernel does can change it",
                "a name follows the run: for a value as it was at first, write `start(...)`",
            )
    return Requirement(
        text=local.quote(node),
        operands=positions,
        measured=measured,
        quantity=local.quote(subject),
        relations=relations,
        unit=str(dimension or DIMENSIONLESS),
        location=local.locate(node),
    )


def _required_speed(scope: Scope, node: ast.Compare) -> Requirement:
    hint = "write `speedup() >= 0.9`, to be at least 0.9 times as fast as the release"
    match node:
        case ast.Compare(
            left=ast.Call(args=[], keywords=[]),
            ops=[ast.GtE() | ast.Gt() as sign],
            comparators=[ast.Constant(value=int(least) | float(least))],
        ) if least > 0:
            limit = scope.trace.own(_operands(scope, node.comparators, scalar)[0]).node
        case _:
            raise SpecError("bad_test", "`speedup()` must be held above a positive number", hint)
    return Requirement(
        text=scope.quote(node),
        operands=(limit, limit),
        measured=0,
        quantity=scope.quote(node.left),
        relations=(RELATION_SIGNS[type(sign)],),
        unit=str(DIMENSIONLESS),
        location=scope.locate(node),
        timed=True,
    )


def _is_near(call: ast.Call) -> bool:
    return (len(call.args), [k.arg for k in call.keywords]) in ((3, []), (2, ["within"]))


def _operands(
    scope: Scope, nodes: Sequence[ast.expr], kind: Callable[[Value], Quantity]
) -> list[Quantity]:
    values = []
    for node in nodes:
        with scope.at(node):
            values.append(kind(evaluate(scope, node)))
    return values


def _check_reach(node: Elsewhere, test: TestSource) -> None:
    count = len(test.cases)
    if node.where == "case" and node.case not in test.cases:
        hint = "add it to the test's `cases`"
        raise SpecError("bad_test", f"`{test.name}` does not run the case `{node.case}`", hint)
    if node.where == "previous" and count < 2:
        raise SpecError(
            "bad_test", "an order needs two cases or more", "use a sweep: `nx: [32, 64]`"
        )
    if node.where == "each" and len(node.args) != count:
        message = f"`each` lists {counted(len(node.args), 'value')} for {counted(count, 'case')}"
        raise SpecError("bad_test", message, "give one for each case, sweeps expanded")


def used_by(trace: Trace, roots: Sequence[int], *, through_start: bool = True) -> list[Node]:
    positions = cone(trace.root.nodes, roots, through_start=through_start)
    trace.spend(len(positions) // 50)  # a walk is cheap, but every requirement makes one
    return [trace.root.nodes[position] for position in sorted(positions)]
