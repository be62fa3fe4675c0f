"""What the top level of a spec declares: parameters, state, axes and ranges to sample."""

import ast
from dataclasses import dataclass, field, replace
from typing import Literal

from weatherproof.kernels.language import annotations, saved, stencil
from weatherproof.kernels.language.annotations import Annotation
from weatherproof.kernels.language.arithmetic import operate
from weatherproof.kernels.language.grid import GridAxis, make_axis
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.values import (
    Boundary,
    Number,
    Quantity,
    SpecError,
    Traced,
    Value,
    literal,
)
from weatherproof.kernels.language.vectors import assign
from weatherproof.schemas.errors import near_miss
from weatherproof.schemas.graph import AXES, SCALAR, Given
from weatherproof.schemas.ir import Variable
from weatherproof.schemas.units import DIMENSIONLESS, Dimension, parse_unit

_ZERO = literal(0)
_KINDS: dict[str, Literal["int", "choice"]] = {"Int": "int", "Choice": "choice"}


@dataclass
class Declared:
    record: Variable
    annotation: Annotation
    value: Traced


@dataclass
class Declarations:
    ambient: dict[str, Value]
    """The names that every spec in the closure sees; an axis adds its coordinate and spacing."""
    open_names: dict[str, Value] | None = None
    """The names of the one scope in which declarations may now be made."""
    stateful: bool = False
    """Whether state may still be declared."""
    grid: dict[int, GridAxis] = field(default_factory=dict)
    variables: dict[str, Declared] = field(default_factory=dict)
    state: list[Declared] = field(default_factory=list)
    """Those of the variables that are the state, in order."""
    _words: set[str] = field(default_factory=set)
    """Of every choice."""

    def boundary_of(self, value: Value) -> Boundary:
        """The rules that a value was given, and for any other axis that axis's own."""
        own = (value.boundary if isinstance(value, Traced) else None) or (None,) * 3
        return tuple(own[a] or self.grid[a].rules if a in self.grid else None for a in range(3))

    def at_top(self, scope: Scope, what: str) -> None:
        if scope.names is not self.open_names:
            hint = "a problem declares in controlled_spec.md, a component in tests.md"
            raise SpecError("misplaced", f"{what} belongs at the top level", hint)

    def convert(
        self, scope: Scope, target: ast.Name, annotation: Annotation, node: ast.expr, value: Value
    ) -> None:
        """``name: Type = value``: a declaration at the top level, and a check anywhere else."""
        name = target.id
        if scope.names is not self.open_names:
            with scope.at(node):
                checked = as_declared(scope, annotation, value, name)
            assign(scope, target, checked)
            return
        with scope.at(target):
            self._refuse_declaration(annotation, name)
        with scope.at(node):
            declared = self._declare(scope, annotation, node, value, name)
        assign(scope, target, declared)
        scope.reserved[name] = "part of the state" if annotation.state else "a parameter"

    def _refuse_declaration(self, annotation: Annotation, name: str) -> None:
        if name in self.variables:
            where = self.variables[name].record.location
            message = f"`{name}` is already declared, on line {where.line}"
            raise SpecError("duplicate_name", message, "choose another name")
        if annotation.state and not self.stateful:
            hint = "declare it in a problem's controlled_spec.md, before `integrate`"
            raise SpecError("misplaced", "state cannot be declared here", hint)
        if annotation.kind == "Bool" or (annotation.state and annotation.unit is None):
            hint = 'use a unit, as in `Real["1"]`, or a choice, as in `Choice["on", "off"]`'
            raise SpecError("unknown_type", f"`{name}` cannot be a `{annotation.kind}`", hint)
        if annotation.unit is not None and annotation.unit_text is None:
            message = f"the unit of `{name}` must be one piece of text"
            raise SpecError("unknown_type", message, 'write `Real["km h-1"]`')

    def _declare(
        self, scope: Scope, annotation: Annotation, node: ast.expr, value: Value, name: str
    ) -> Traced:
        trace = scope.trace
        default = trace.own(self.value_for(scope, annotation, node, value, name))
        role = "state" if annotation.state else "parameter"
        given = trace.emit(
            Given, (), default.place, default.dimension, role=role, key=name, name=name
        )
        unit = annotation.unit_text or "1"
        assert scope.statement is not None
        record = Variable(
            name=name,
            kind="state" if annotation.state else _KINDS.get(annotation.kind, "real"),
            node=given.node,
            default=default.node,
            unit=unit,
            scale=parse_unit(unit).scale,
            choices=annotation.choices,
            location=scope.locate(scope.statement),
        )
        declared = replace(given, choices=annotation.choices)
        if annotation.state or (isinstance(value, Traced) and value.boundary):
            declared = stencil.extend(trace, declared, self.boundary_of(value))
        settled = replace(annotation, place=given.place, unit=given.dimension, scale=record.scale)
        self.variables[name] = Declared(record, settled, declared)
        self._words.update(annotation.choices)
        if annotation.state:
            self.state.append(self.variables[name])
        return declared

    def value_for(
        self, scope: Scope, annotation: Annotation, node: ast.expr, value: Value, name: str
    ) -> Quantity:
        """A default, a start state, or what a case gives instead."""
        result = as_declared(scope, replace(annotation, state=False), value, name)
        if scope.trace.varies(result):
            raise SpecError(
                "not_constant",
                f"the value of `{name}` must be known before the run, but this changes during it",
                "for the state as it starts, write `start(h)`; for the time, `0`",
            )
        text = self.variables[name].record.unit if name in self.variables else annotation.unit_text
        if text and _is_ratio(text) and not self._shows_its_scale(node):
            raise SpecError(
                "unit_mismatch",
                f"`{name}` is in {text}, and this could be in that unit or be a pure number",
                f'say which: multiply it by `"{text}"` or by `"1"`',
            )
        return result

    def _shows_its_scale(self, node: ast.expr) -> bool:
        """Units cannot tell 14 g/kg from 14, so the text must: it has no names, or has a unit."""
        parts = list(ast.walk(node))
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        texts = [p.value for p in parts if isinstance(p, ast.Constant) and isinstance(p.value, str)]
        units = (parse_unit(text) for text in texts if text not in self._words)
        return (
            not names
            or "saved" in names
            or any(unit.dimension == DIMENSIONLESS for unit in units)
            or any(_is_ratio(self.variables[n].record.unit) for n in names if n in self.variables)
        )

    def axis(
        self,
        scope: Scope,
        /,
        cells: Value,
        length: Value,
        boundary: Value,
        start: Value = _ZERO,
        stretch: Value = None,
    ) -> Value:
        self.at_top(scope, "an axis")
        match scope.statement:
            case ast.Assign(targets=[ast.Name(id="x" | "y" | "z" as name)], value=scope.call):
                axis = AXES.index(name)
            case _:
                message = "an axis stands alone, and is called x, y or z"
                raise SpecError("bad_axis", message, "write `x = axis(...)`")
        if axis in self.grid:
            raise SpecError("duplicate_name", f"the {name} axis is already declared", "remove one")
        if any(v.value.place != SCALAR or v.annotation.state for v in self.variables.values()):
            message = "every axis comes before the state and any other declared field"
            raise SpecError("bad_axis", message, "move this line up")
        made = self.grid[axis] = make_axis(scope, axis, cells, length, boundary, start, stretch)
        self.ambient.update({name: made.centres, f"d{name}": made.spacing})
        return made.centres

    def sample(self, scope: Scope, file: Value = None, /, **ranges: Value) -> None:
        self.at_top(scope, "`sample`")
        for name, node in ({} if file is None else saved.sample_from(scope, file)).items():
            declared = self.variables[name]
            declared.record = declared.record.model_copy(update={"columns": node})
        for name, span in ranges.items():
            if name not in self.variables:
                message = f"`{name}` is not a parameter or part of the state"
                raise SpecError("unknown_name", message, near_miss(name, self.variables))
            declared = self.variables[name]
            scalar = replace(declared.annotation, place=SCALAR, state=False)
            ends = span if isinstance(span, tuple) else ()
            match [as_declared(scope, scalar, end, name) for end in ends]:
                case [Number(value=low), Number(value=high)] if low <= high:
                    update = {"sample": (low, high), "columns": None}
                    declared.record = declared.record.model_copy(update=update)
                case _:
                    message = f"the range of `{name}` must be two numbers, the lower first"
                    raise SpecError("bad_arguments", message, f"write `{name}=(0.5, 1.5)`")


def _is_ratio(text: str) -> bool:
    """Such as g/kg, % or degrees: no dimension, and yet a scale."""
    unit = parse_unit(text)
    return unit.dimension == DIMENSIONLESS and unit.scale != 1


def as_declared(scope: Scope, annotation: Annotation, value: Value, name: str) -> Quantity:
    """In a declaration, a bare number is in the declared unit."""
    unit, scale = annotation.unit, annotation.scale
    if isinstance(unit, ast.Constant) and isinstance(unit.value, str):
        with scope.at(unit):
            parsed = parse_unit(unit.value)
        unit, scale = parsed.dimension, parsed.scale
    if (
        isinstance(unit, Dimension)
        and isinstance(value, Number)
        and value.bare
        and not value.logical
    ):
        value = operate(scope.trace, "mul", value, Number(scale, unit))
    return annotations.conform(scope, annotation, value, {}, f"`{name}`")
