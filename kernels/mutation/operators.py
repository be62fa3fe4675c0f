"""The faults that can be made of one node. They know the language, and no scheme."""

import ast
from collections.abc import Iterator

from weatherproof.kernels.mutation.editing import Edit, changed, given, only, scaled
from weatherproof.kernels.mutation.sites import Body, Site
from weatherproof.schemas.graph import (
    AXES,
    Call,
    Constant,
    Edge,
    Extend,
    Map,
    Reduce,
    RuleName,
    Shift,
    cone,
)
from weatherproof.schemas.qualification import FaultKind

Fault = tuple[FaultKind, str, Edit]
"""With the change in words."""

FACTOR = 1.1
_CALLING = ("integrate", "derivative")
_OPPOSITE = {"add": "sub", "sub": "add", "min": "max", "max": "min"}
_WRONG_RULE: dict[RuleName, RuleName] = {
    "even": "odd", "odd": "even", "fixed": "even", "zero_gradient": "odd",
}  # fmt: skip


def faults(site: Site) -> Iterator[Fault]:
    """What the compiler adds of its own, such as the inside of a derivative, gives none."""
    syntax = site.syntax
    if not isinstance(syntax, ast.expr):
        return
    text, called = site.quote(syntax), _called(syntax)
    match site.node:
        case Constant(value=value, logical=False) if value and called != "derivative":
            words = f"{value:.6g} becomes {FACTOR * value:.6g} in {text}"
            yield "coefficient", words, changed(value=FACTOR * value)
        case Map() as node:
            yield from _arithmetic(site, node, syntax)
            yield from _choices(site, node, syntax)
        case Shift(halves=halves) if isinstance(syntax, ast.Subscript):
            for axis in (axis for axis in range(3) if halves[axis]):
                for by, way in ((-2, "back"), (2, "on")):
                    moved = tuple(half + by * (a == axis) for a, half in enumerate(halves))
                    along = f" along {AXES[axis]}" * (sum(map(bool, halves)) > 1)
                    yield "offset", f"{text} is read one cell {way}{along}", changed(halves=moved)
        case Edge(high=high) if called in ("first", "last"):
            yield "offset", f"{text} takes the other end", changed(high=not high)
        case Reduce(operator="min" | "max" as name) if called == name:
            other = _OPPOSITE[name]
            yield "branch", f"`{name}` becomes `{other}` in {text}", changed(operator=other)
        case Extend(sides=sides) if called == "extend":
            for side in sides:
                wrong = side.model_copy(update={"rule": _WRONG_RULE[side.rule], "value": None})
                wall = f"the {'high' if side.high else 'low'} wall in {AXES[side.axis]}"
                edit = changed(sides=tuple(wrong if one is side else one for one in sides))
                yield "boundary", f"{text} is `{wrong.rule}` at {wall}", edit
        case Call(args=args) if isinstance(syntax, ast.Call) and called not in _CALLING:
            for position, arg in enumerate(args):
                if (earlier := forerunner(site.body, arg)) is not None:
                    old = site.body.function.nodes[earlier].name or label(site.body, earlier)
                    yield "stale", f"{text} is given the earlier `{old}`", given(position, earlier)


def _called(syntax: ast.expr) -> str | None:
    match syntax:
        case ast.Call(func=ast.Name(id=name)):
            return name
    return None


def _arithmetic(site: Site, node: Map, syntax: ast.expr) -> Iterator[Fault]:
    text = site.quote(syntax)
    match node.operator, syntax:
        case "add" | "sub" as name, ast.BinOp(op=ast.Add() | ast.Sub(), left=left, right=right):
            yield "sign", f"{site.quote(right)} changes sign in {text}", changed(
                operator=_OPPOSITE[name]
            )  # fmt: skip
            rest = only(1, "neg" if name == "sub" else "copy")
            yield "dropped", f"{site.quote(left)} is dropped from {text}", rest
            yield "dropped", f"{site.quote(right)} is dropped from {text}", only(0)
        case "add", ast.Call(func=ast.Name(id="sum")) if not site.body.pointwise:
            member = _link(site, node) + 2
            yield "sign", f"member {member} of {text} changes sign", changed(operator="sub")
            yield "dropped", f"member {member} of {text} is dropped", only(0)
        case "neg", ast.UnaryOp():
            yield "sign", f"{text} loses its sign", only(0)
        case "abs", ast.Call(func=ast.Name(id="abs")):
            yield "sign", f"{text} keeps the sign of its argument", only(0)
        case "mul" | "div", ast.BinOp(op=ast.Mult() | ast.Div() | ast.Pow()):
            if _is_a_bare_product(site, node):
                yield "coefficient", f"{text} is multiplied by {FACTOR}", scaled(FACTOR)


def _is_a_bare_product(site: Site, node: Map) -> bool:
    """A whole product with no number of its own to change."""
    nodes = site.body.function.nodes
    users = (one for one in nodes[site.position :] if site.position in one.args)
    is_factor = any(isinstance(one, Map) and one.operator in ("mul", "div") for one in users)
    return not is_factor and not any(isinstance(nodes[arg], Constant) for arg in node.args)


def _choices(site: Site, node: Map, syntax: ast.expr) -> Iterator[Fault]:
    text, name = site.quote(syntax), node.operator
    if name == "where" and (isinstance(syntax, ast.IfExp) or _called(syntax) == "where"):
        yield "branch", f"{text} always takes its first arm", only(1)
        yield "branch", f"{text} always takes its second arm", only(2)
    elif name in ("min", "max") and _called(syntax) == name and not site.body.pointwise:
        link = _link(site, node)
        if link == 0:
            yield "branch", f"{text} ignores {_member(site, syntax, 0)}", only(1)
        yield "branch", f"{text} ignores {_member(site, syntax, link + 1)}", only(0)


def _link(site: Site, node: Map) -> int:
    """A function of many members is a chain of pairs: how many come before this one."""
    before = site.body.function.nodes[node.args[0]]
    if isinstance(before, Map) and site.shares_its_text(node.args[0]):
        return 1 + _link(site, before)
    return 0


def _member(site: Site, call: ast.expr, position: int) -> str:
    assert isinstance(call, ast.Call)
    if len(call.args) > max(position, 1):
        return site.quote(call.args[position])
    return f"member {position + 1}"


def label(body: Body, position: int) -> str | None:
    node = body.function.nodes[position]
    return (node.op == "input" and node.argument) or node.name


def forerunner(body: Body, position: int) -> int | None:
    """What a value is an update of: something that it is computed from, of its unit and place.

    That is the latest of the same name, or else the one such input.
    """
    nodes, node = body.function.nodes, body.function.nodes[position]
    alike = [
        at
        for at in sorted(cone(nodes, node.args))
        if (nodes[at].unit, nodes[at].place, nodes[at].logical) == (node.unit, node.place, False)
        and label(body, at)
    ]
    namesakes = [at for at in alike if node.name and node.name in (label(body, at), nodes[at].name)]
    inputs = [at for at in alike if nodes[at].op == "input"]
    if node.logical or not (namesakes or len(inputs) == 1):
        return None
    return (namesakes or inputs)[-1]
