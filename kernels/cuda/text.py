"""CUDA C++ as text: names that no keyword or macro can capture, and expressions."""

import re
import sys
from collections.abc import Callable

from weatherproof.kernels.lowering.plan import AtStart, Expression, Local, Operation, Read
from weatherproof.kernels.printing import Lines, Namer
from weatherproof.schemas.precision import Precision

_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile
    wchar_t while xor xor_eq errno linux unix stdin stdout stderr math_errhandling complex vector
    pixel acos asin atan atan2 cos cosh exp fabs floor isfinite log log10 pow sin sinh sqrt tan tanh
    grid scalar seat i j k clock count layer minimum maximum plus shares end_of_share seat_among
    fold_lane fold Index Grid Seat Clock Scalars Fields Field FieldOf Kernel begin_step end_step
    rows lane owned first_row end_row from_lane within seat_of_warp
"""
_LIKE_A_MACRO = re.compile(r"[A-Z][A-Z0-9_]{2,}|[LMP]_\w+|cuda\w+|(CU|HUGE_|SNAN)\w+")

_ATOM, _UNARY, _PRODUCT, _SUM, _RELATION, _JOIN, _CHOICE = range(7)
_INFIX = {
    "mul": (" * ", _PRODUCT),
    "div": (" / ", _PRODUCT),
    "add": (" + ", _SUM),
    "sub": (" - ", _SUM),
    "lt": (" < ", _RELATION),
    "le": (" <= ", _RELATION),
    "gt": (" > ", _RELATION),
    "ge": (" >= ", _RELATION),
    "eq": (" == ", _RELATION),
    "ne": (" != ", _RELATION),
    "and": (" && ", _JOIN),
    "or": (" || ", _JOIN),
}
FUNCTIONS = {"abs": "fabs", "finite": "isfinite", "min": "minimum", "max": "maximum", "sum": "plus"}

Leaf = Callable[[Local | Read | AtStart], str]

_NARROW = {
    "double": "float",
    "Field": "FieldOf<float>",
    "Resident<Scalars, Fields>": "Resident<Scalars, Fields, float>",
    repr(sys.float_info.max).replace("+", ""): "3.4028235e38f",
}
_REAL = re.compile(
    r"""//.*|"[^"\n]*"|double\*\s+time,\s+double\*\s+dt,\s+double\s+until"""  # passed over
    r"|(?P<type>\bdouble\b|\bField(?=\s)|Resident<Scalars, Fields>)"
    r"|(?P<literal>(?<![\w.])\d+(?:\.\d+(?:e[+-]?\d+)?|e[+-]?\d+)\b)"
)


def in_precision(code: str, precision: Precision) -> str:
    """Generated code is written for ``double``. In float32, all but the clock becomes ``float``.

    ``Names`` gives out neither ``double`` nor ``Field``. A routine may be called the second, but
    then a bracket follows it.
    """

    def narrowed(found: re.Match[str]) -> str:
        return _NARROW.get(found[0], f"{found[0]}f") if found.lastgroup else found[0]

    return code if precision == "float64" else _REAL.sub(narrowed, code)


class Names(Namer):
    RESERVED = _RESERVED

    def spelled(self, wish: str) -> str:
        """System headers define thousands of macros, and none of them ends in ``_v``."""
        name = re.sub("_+", "_", super().spelled(wish)).rstrip("_")
        return f"{name}_v" if _LIKE_A_MACRO.fullmatch(name) else name


class Text(Lines):
    COMMENT = "//"


def expression(value: Expression, leaf: Leaf) -> str:
    return _print(value, leaf)[0]


def _print(value: Expression, leaf: Leaf) -> tuple[str, int]:
    """The text, and how loosely it binds. Unlike Fortran, C++ may not regroup ``a + b + c``."""
    if isinstance(value, float):
        text = repr(value)
        return text, _UNARY if text.startswith("-") else _ATOM
    if not isinstance(value, Operation):
        return leaf(value), _RELATION if isinstance(value, AtStart) else _ATOM
    printed = [_print(arg, leaf) for arg in value.args]

    def tight(number: int, level: int) -> str:
        text, binds = printed[number]
        return text if binds < level else f"({text})"

    match value.operator:
        case name if name in _INFIX:
            sign, level = _INFIX[name]
            return tight(0, level + (level <= _SUM)) + sign + tight(1, level), level
        case "neg" | "not":
            return ("-" if value.operator == "neg" else "!") + tight(0, _UNARY), _UNARY
        case "where":
            return "{} ? {} : {}".format(*(tight(n, _CHOICE) for n in range(3))), _CHOICE
    function = FUNCTIONS.get(value.operator, value.operator)
    return f"{function}({', '.join(text for text, _ in printed)})", _ATOM
