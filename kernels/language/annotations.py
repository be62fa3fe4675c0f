"""Type annotations such as ``XFace[U * "m s-1"]``: read them, and hold values to them."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from weatherproof.kernels.language.arithmetic import condition, fits, in_range, number, spread
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.values import (
    Number,
    Quantity,
    SpecError,
    Traced,
    Value,
    describe,
    describe_place,
    describe_unit,
    expected,
)
from weatherproof.schemas.errors import near_miss
from weatherproof.schemas.graph import AXES, SCALAR
from weatherproof.schemas.units import DIMENSIONLESS, Dimension, parse_unit

_FACES = {"XFace": 0, "YFace": 1, "ZFace": 2}
_WITH_UNIT = ("Real", "Cell", *_FACES, "Corner", "Surface", "Field")
_KINDS = (*_WITH_UNIT, "Int", "Bool", "Choice", "State")

Units = dict[str, Dimension | None]
"""Unit variables; None for one that has so far met only a plain zero."""


@dataclass(frozen=True)
class Annotation:
    kind: str
    place: str | None = SCALAR
    """None where any place will do."""
    unit: ast.expr | Dimension | None = None
    choices: tuple[str, ...] = ()
    state: bool = False
    scale: float = 1.0
    """One of the unit, in SI, where the unit is plain text."""

    @property
    def unit_text(self) -> str | None:
        match self.unit:
            case ast.Constant(value=str(text)):
                return text
        return None


def read(scope: Scope, node: ast.expr) -> Annotation:
    with scope.at(node):
        head, inner = (node.value, node.slice) if isinstance(node, ast.Subscript) else (node, None)
        if not isinstance(head, ast.Name) or head.id not in _KINDS:
            word = scope.quote(head)
            raise SpecError("unknown_type", f"`{word}` is not a type", near_miss(word, _KINDS))
        kind = head.id
        items = inner.elts if isinstance(inner, ast.Tuple) else [inner] if inner else []
        if kind in ("Int", "Bool") and not items:
            return Annotation(kind, SCALAR if kind == "Int" else None)
        if kind == "State" and len(items) == 1:
            return replace(read(scope, items[0]), state=True)
        if kind == "Choice" and items:
            words = [i.value for i in items if isinstance(i, ast.Constant)]
            choices = tuple(dict.fromkeys(word for word in words if isinstance(word, str)))
            if len(choices) == len(items):
                return Annotation(kind, choices=choices)
        if kind == "Field" and items:
            return Annotation(kind, _listed_place(scope, items[1:]), items[0])
        if kind in _WITH_UNIT and len(items) == 1:
            return Annotation(kind, _named_place(scope.trace.topology, kind), items[0])
        examples = {"Choice": '["a", "b"]', "State": '[Cell["m"]]', "Int": "", "Bool": ""}
        example = kind + examples.get(kind, '["m s-1"]')
        raise SpecError(
            "unknown_type", f"this `{kind}` is incomplete or malformed", f"write `{example}`"
        )


def _named_place(topology: str, kind: str) -> str:
    if kind == "Real":
        return SCALAR
    if kind == "Surface":
        return "".join("-" if letter == "-" else "c" for letter in topology[:2]) + "-"
    present = [axis for axis, letter in enumerate(topology) if letter != "-"]
    faces = present[:2] if kind == "Corner" else [_FACES[kind]] if kind in _FACES else []
    if not present or not set(faces) <= set(present) or (kind == "Corner" and len(present) < 2):
        raise SpecError(
            "unknown_axis",
            f"the grid has no place called `{kind}`",
            "declare the axes first, as in `x = axis(cells=nx, length=L, boundary=periodic)`",
        )
    return "".join("f" if a in faces else "c" if a in present else "-" for a in range(3))


def _listed_place(scope: Scope, items: list[ast.expr]) -> str | None:
    letters = ["-"] * 3
    for item in items:
        name, _, faces = scope.quote(item).partition(".")
        if name not in tuple(AXES) or faces not in ("", "faces"):
            hint = 'write `Field["m", x, y.faces]`'
            raise SpecError("unknown_type", "after its unit, a field lists its axes", hint)
        if scope.trace.topology[AXES.index(name)] == "-":
            raise SpecError("unknown_axis", f"the grid has no {name} axis")
        if letters[AXES.index(name)] != "-":
            raise SpecError("unknown_type", f"this field lists {name} twice", "remove one")
        letters[AXES.index(name)] = "f" if faces else "c"
    return "".join(letters) if items else None


def dimension_of(scope: Scope, node: ast.expr, units: Units) -> Dimension | None:
    """The dimension that a unit expression names; None where any will do."""
    with scope.at(node), scope.trace.deeper():
        match node:
            case ast.Constant(value=str(text)):
                return parse_unit(text).dimension
            case ast.Name(id=name) if name in units:
                return units[name]
            case ast.Name(id=name):
                hint = f'a unit is written in quotes, `"{name}"`; a variable must first stand alone'
                raise SpecError("unknown_type", f"the unit variable `{name}` has no value", hint)
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                left, right = (dimension_of(scope, n, units) for n in (node.left, node.right))
                if left is None or right is None:
                    return None
                return in_range(left * right if isinstance(node.op, ast.Mult) else left / right)
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(n))) if abs(n) <= 16:
                base = dimension_of(scope, node.left, units)
                return None if base is None else in_range(base ** Fraction(n))
        hint = 'write `"m s-1"`, a variable such as `U`, or a product such as `U * "m s-1"`'
        raise SpecError("unknown_type", "this is not a unit", hint)


def bind_unit(annotation: Annotation, value: Value, units: Units) -> None:
    """Let a bare unit variable take the dimension of the first value that it describes."""
    unit = annotation.unit
    if isinstance(unit, ast.Name) and isinstance(value, Number | Traced):
        units[unit.id] = units.get(unit.id) or value.dimension


def conform(
    scope: Scope, annotation: Annotation, value: Value, units: Units, what: str
) -> Quantity:
    """The value, if it is what the annotation says, spread over the annotation's place."""
    if annotation.state:
        hint = "leave out `State[...]` here"
        raise SpecError("misplaced", "the state is declared at the top level of a problem", hint)
    if annotation.kind == "Choice":
        if isinstance(value, str) and value in annotation.choices:
            chosen = scope.trace.own(Number(annotation.choices.index(value)))
            return replace(chosen, choices=annotation.choices)
        if isinstance(value, Traced) and value.choices == annotation.choices:
            return value
        word = value if isinstance(value, str) else ""
        message = f"{f'`{word}`' if word else describe(value)} is not a choice for {what}"
        raise SpecError("unknown_choice", message, near_miss(word, annotation.choices))

    check: Callable[[Value], Quantity] = condition if annotation.kind == "Bool" else number
    operand = check(value)
    if annotation.kind == "Int" and isinstance(operand, Number) and not operand.value.is_integer():
        raise SpecError("type_mismatch", f"{what} must be a whole number, not {operand.value:g}")
    unit = annotation.unit
    wanted = (
        dimension_of(scope, unit, units) if isinstance(unit, ast.expr) else unit or DIMENSIONLESS
    )
    text = annotation.unit_text
    has_unit = wanted not in (None, DIMENSIONLESS) or (text and parse_unit(text).scale != 1)
    if has_unit and isinstance(operand, Number) and operand.bare and operand.value:
        raise SpecError(
            "unit_mismatch",
            f"{what} must be in {text or wanted}, but this number has no unit",
            f'write `{operand.value:g} * "{text or wanted}"`',
        )
    if wanted is not None and operand.dimension not in (None, wanted):
        raise SpecError(
            "unit_mismatch",
            f"{what} must be {describe_unit(wanted)}, but is {describe_unit(operand.dimension)}",
            f"it is off by a factor in {(operand.dimension or DIMENSIONLESS) / wanted}",
        )
    place = annotation.place or operand.place
    if not fits(operand.place, place):
        if place == SCALAR:
            raise expected(f"a scalar for {what}", operand, "reduce it, as with `min` or `max`")
        raise SpecError(
            "place_mismatch",
            f"{what} must be {_spell(place)}, but is {_spell(operand.place)}",
            "an offset of half a cell, as in `[i + 1/2]`, moves between cells and faces"
            if all(a == "-" or b != "-" for a, b in zip(operand.place, place, strict=True))
            else "drop an axis with `first`, `last` or a reduction, as in `mean(u, axis=z)`",
        )
    return replace(spread(scope.trace, operand, place), dimension=wanted or operand.dimension)


def _spell(place: str) -> str:
    along = ", ".join(AXES[axis] for axis, letter in enumerate(place) if letter != "-")
    return f"{describe_place(place)} (along {along})"
