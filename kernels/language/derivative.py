"""Differentiate a pointwise function while compiling, by carrying a slope beside each value."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from weatherproof.kernels.language import calls
from weatherproof.kernels.language.arithmetic import number, operate, power, spread
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Graph, Trace
from weatherproof.kernels.language.values import (
    Closure,
    Number,
    Quantity,
    SpecError,
    Value,
    leaves,
    literal,
    rebuild,
)
from weatherproof.schemas.graph import Call, Constant, Input, Map, Require, Result
from weatherproof.schemas.units import Dimension

Dual = tuple[Quantity, Quantity | None]
"""A value and its slope; None where that is known to be zero."""

_LN10 = 2.302585092994046


def derivative(scope: Scope, function: Value, at: Value) -> Value:
    """The slope of a function of one argument, such as ``lambda x: psi(x, y, t)``."""
    trace = scope.trace
    if isinstance(function, Closure) and _ignores_its_argument(function):
        raise SpecError(
            "not_differentiable",
            f"`{function.name}` never uses its argument, so its derivative would be zero",
            "pass the variable on, as in `lambda x: psi(x, y)`; a named field has no formula",
        )
    graph = Graph(trace.graph)
    with trace.inside(graph):
        returned = calls.call(scope, function, [trace.input(number(at))])
        values = [number(member) for member in leaves(returned)]
        number_of = trace.finish("sloped", scope.spec_id, values)
    inputs: list[Dual] = [(actual, None) for actual in graph.actuals]
    inputs[0] = (graph.actuals[0], literal(1))
    duals = _replay(trace, number_of, inputs)
    slopes = (
        spread(trace, slope or literal(0), value.place)
        for (_, slope), value in zip(duals, values, strict=True)
    )
    return rebuild(returned, slopes)


def _ignores_its_argument(function: Closure) -> bool:
    """The likely slip: it reads the coordinate of the grid, which is a constant to it."""
    return len(function.arguments.args) == 1 and not any(
        isinstance(node, ast.Name) and node.id == function.arguments.args[0].arg
        for part in function.syntax
        for node in ast.walk(part)
    )


def _replay(trace: Trace, function_number: int, inputs: Sequence[Dual]) -> list[Dual]:
    function = trace.instances[function_number].function
    trace.spend(len(function.nodes))
    duals: dict[int, Dual] = {}
    called: dict[int, list[Dual]] = {}
    for position, node in enumerate(function.nodes):
        match node:
            case Input():
                duals[position] = inputs[node.position]
            case Constant():
                dimension = Dimension.parse(node.unit) if node.value else None
                duals[position] = (Number(node.value, dimension, node.logical), None)
            case Map():
                duals[position] = _chain(trace, node.operator, [duals[a] for a in node.args])
            case Call():
                called[position] = _replay(trace, node.function, [duals[a] for a in node.args])
            case Result():
                duals[position] = called[node.args[0]][node.position]
            case Require():
                trace.emit(Require, (duals[node.args[0]][0],), node.place, guard=node.guard)
            case _:
                raise SpecError(
                    "not_differentiable",
                    f"`{function.name}` is not a pointwise formula, so it has no derivative",
                    "compute neighbours, reductions and loops outside the function",
                )
    return [duals[result] for result in function.results]


def _chain(trace: Trace, operator: str, operands: Sequence[Dual]) -> Dual:
    do = partial(operate, trace)
    values = [value for value, _ in operands]
    slopes = [slope for _, slope in operands]
    if operator == "copy":
        return operands[0]
    value = power(trace, *values) if operator == "pow" else do(operator, *values)
    if value.logical or operator == "floor" or not any(slopes):
        return value, None
    if operator in ("where", "min", "max"):
        relation = "le" if operator == "min" else "ge"
        first = values[0] if operator == "where" else do(relation, *values)
        return value, do("where", first, *(slope or literal(0) for slope in slopes[-2:]))
    total: Quantity | None = None
    for position, slope in enumerate(slopes):
        if slope is not None:
            term = do("mul", _partial(trace, operator, position, values, value), slope)
            total = term if total is None else do("add", total, term)
    return value, total


def _partial(
    trace: Trace, operator: str, position: int, operands: Sequence[Quantity], value: Quantity
) -> Quantity:
    """How ``value`` changes with one operand."""
    do = partial(operate, trace)
    one, a, b = literal(1), operands[0], operands[-1]

    def square(operand: Quantity) -> Quantity:
        return do("mul", operand, operand)

    rules: dict[str, Callable[[], Quantity]] = {
        "add": lambda: one,
        "sub": lambda: literal(-1 if position else 1),
        "neg": lambda: literal(-1),
        "mul": lambda: a if position else b,
        "div": lambda: do("div", do("neg", value) if position else one, b),
        "abs": lambda: do("where", do("lt", a, literal(0)), literal(-1), one),
        "sqrt": lambda: do("div", literal(0.5), value),
        "exp": lambda: value,
        "log": lambda: do("div", one, a),
        "log10": lambda: do("div", literal(1 / _LN10), a),
        "sin": lambda: do("cos", a),
        "cos": lambda: do("neg", do("sin", a)),
        "tan": lambda: do("add", one, square(value)),
        "asin": lambda: do("div", one, do("sqrt", do("sub", one, square(a)))),
        "acos": lambda: do("div", literal(-1), do("sqrt", do("sub", one, square(a)))),
        "atan": lambda: do("div", one, do("add", one, square(a))),
        "atan2": lambda: do(
            "div", do("neg", a) if position else b, do("add", square(a), square(b))
        ),
        "sinh": lambda: do("cosh", a),
        "cosh": lambda: do("sinh", a),
        "tanh": lambda: do("sub", one, square(value)),
        "pow": lambda: (
            do("mul", value, do("log", a))
            if position
            else do("mul", b, _one_power_less(trace, a, b, value))
        ),
    }
    return rules[operator]()


def _one_power_less(trace: Trace, base: Quantity, exponent: Quantity, value: Quantity) -> Quantity:
    """A division spares a second power. Where the base is 0, a stand-in keeps it from 0 / 0."""
    do = partial(operate, trace)
    if not isinstance(exponent, Number) or exponent.value.is_integer():
        return power(trace, base, do("sub", exponent, literal(1)))
    at_zero = do("eq", base, literal(0))
    if exponent.value > 1:
        return do("div", value, do("where", at_zero, Number(1.0, base.dimension), base))
    return do("div", do("where", at_zero, Number(1.0, value.dimension), value), base)
