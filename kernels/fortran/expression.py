"""Print an expression. Brackets fix the order, since Fortran may regroup what has none."""

from collections.abc import Callable

from weatherproof.kernels.lowering.plan import AtStart, Expression, Local, Operation, Read

_ATOM, _POWER, _PRODUCT, _SUM, _RELATION, _NOT, _JOIN = range(7)
_INFIX = {
    "pow": (" ** ", _POWER),
    "mul": (" * ", _PRODUCT),
    "div": (" / ", _PRODUCT),
    "add": (" + ", _SUM),
    "sub": (" - ", _SUM),
    "lt": (" < ", _RELATION),
    "le": (" <= ", _RELATION),
    "gt": (" > ", _RELATION),
    "ge": (" >= ", _RELATION),
    "eq": (" == ", _RELATION),
    "ne": (" /= ", _RELATION),
    "and": (" .and. ", _JOIN),
    "or": (" .or. ", _JOIN),
}

Leaf = Callable[[Local | Read | AtStart], str]


def real(value: float, kind: str = "dp") -> str:
    mantissa, e, exponent = repr(value).partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}{e}{exponent}_{kind}"


def expression(value: Expression, leaf: Leaf) -> str:
    return _print(value, leaf)[0]


def _print(value: Expression, leaf: Leaf) -> tuple[str, int]:
    """The text, and how loosely it binds."""
    if isinstance(value, float):
        text = real(value)
        return text, _SUM if text.startswith("-") else _ATOM
    if not isinstance(value, Operation):
        return leaf(value), _RELATION if isinstance(value, AtStart) else _ATOM
    printed = [_print(arg, leaf) for arg in value.args]
    args = [text for text, _ in printed]

    def tight(level: int) -> list[str]:
        return [text if binds < level else f"({text})" for text, binds in printed]

    match value.operator:
        case name if name in _INFIX:
            sign, level = _INFIX[name]
            return sign.join(tight(level)), level
        case "neg":
            return f"-{tight(_POWER)[0]}", _SUM
        case "not":
            return f".not. {tight(_POWER)[0]}", _NOT
        case "where":
            return f"merge({args[1]}, {args[2]}, {args[0]})", _ATOM
        case "finite":
            return f"abs({args[0]}) <= huge(1.0_dp)", _RELATION
        case "floor":
            return f"round_down({args[0]})", _ATOM
    return f"{value.operator}({', '.join(args)})", _ATOM
