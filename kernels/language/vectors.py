"""Vectors of values: their limits, and how they are unpacked into names."""

import ast
from itertools import islice

from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.syntax import unsupported
from weatherproof.kernels.language.trace import Trace
from weatherproof.kernels.language.values import SpecError, Traced, Value, expected, leaves

MAX_MEMBERS = 256
MAX_NESTING = 8


def check(trace: Trace, vector: tuple[Value, ...]) -> None:
    """Every vector passes here, and pays for its members, however it was made."""
    count = len(list(islice(leaves(vector), MAX_MEMBERS + 1)))
    if not count:
        raise SpecError("type_mismatch", "a vector needs members", "write `(a, b)`")
    if count > MAX_MEMBERS or _nesting(vector) > MAX_NESTING:
        message = f"a vector may have {MAX_MEMBERS} members in all, nested {MAX_NESTING} deep"
        raise SpecError("spec_too_large", message, "hold many values in a field")
    trace.spend(count)


def _nesting(value: Value) -> int:
    return 1 + max(map(_nesting, value)) if isinstance(value, tuple) else 0


def members(value: Value) -> tuple[Value, ...]:
    if not isinstance(value, tuple):
        raise expected("a vector", value, "write `(a, b)`; a field is not a list of its points")
    return value


def assign(scope: Scope, target: ast.expr, value: Value) -> None:
    """Bind a name, or unpack a vector into several."""
    with scope.at(target):
        match target:
            case ast.Name(id=name):
                scope.bind(name, value)
                for member, suffix in zip(leaves(value), _suffixes(scope, value), strict=True):
                    if isinstance(member, Traced):
                        scope.trace.name(member, name + suffix)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                if not isinstance(value, tuple) or len(value) != len(targets):
                    raise expected(f"a vector of {len(targets)}", value)
                for inner, member in zip(targets, value, strict=True):
                    assign(scope, inner, member)
            case _:
                raise unsupported(target)


def _suffixes(scope: Scope, value: Value) -> list[str]:
    """Members are called after the state where their units follow it, as a flux's do."""
    if not isinstance(value, tuple):
        return [""]
    state, flat = scope.declarations.state, list(leaves(value))
    ratios = {
        member.dimension / variable.value.dimension
        for member, variable in zip(flat, state, strict=False)
        if isinstance(member, Traced) and member.dimension and variable.value.dimension
    }
    if len(flat) == len(state) and len(ratios) == 1:
        return [f"_{variable.record.name}" for variable in state]
    return [str(position) for position in range(1, len(flat) + 1)]
