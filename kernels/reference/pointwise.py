"""Pointwise operators. A condition is 1, 0 or NaN, so that NaN survives being compared."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from weatherproof.kernels.reference.layout import Array
from weatherproof.schemas.graph import LIBRARY_CALLS, TRANSCENDENTALS

TIE = 16
"""Closer than this many eps, relatively, and rounding could decide a comparison either way."""

_NAN = np.float64("nan")
"""With a type of its own, since beside booleans CuPy might choose a narrower one."""
_COMPARE: dict[str, np.ufunc] = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
_PLAIN: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name.replace("a", "arc", name[0] == "a")) for name in TRANSCENDENTALS},
    "copy": lambda a: a,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "atan2": np.arctan2,
    "min": np.minimum,
    "max": np.maximum,
    "finite": lambda a: np.isfinite(a).astype(np.float64),
    "not": lambda a: 1 - a,
    # What one side settles, the other cannot unsettle: `h > 0 and sqrt(h) < 1` is false at h < 0.
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b),
    "or": lambda a, b: np.where((a == 1) | (b == 1), 1.0, a + b),
    "where": lambda c, a, b: np.where(c == 1, a, np.where(c == 0, b, np.nan)),
}


def apply(
    operator: str, args: Sequence[Array], *, flip_ties: bool = False, c_library: bool = False
) -> Array:
    """With ``flip_ties``, every decision that rounding could have changed goes the other way.

    ``c_library`` is slow. Without it, the last digit of ``exp`` and its kin follows the CPU.
    """
    if operator in _COMPARE:
        a, b = args
        held = _COMPARE[operator](a, b)
        if flip_ties:
            close = np.abs(a - b) < _tie(a) * np.maximum(np.abs(a), np.abs(b))
            held ^= close & ~(_is_whole(a) & _is_whole(b))
        return np.where(np.isnan(a) | np.isnan(b), _NAN, held)
    result = _PLAIN[operator](*args)
    if c_library and operator in LIBRARY_CALLS:
        usual = np.abs(result) < np.finfo(result.dtype).max / 2  # for the rest, `math` may raise
        operands = (np.broadcast_to(arg, result.shape)[usual].tolist() for arg in args)
        result[usual] = list(map(getattr(math, operator), *operands))
    if operator == "floor" and flip_ties:
        below, above = (
            np.floor(args[0] + sign * _tie(args[0]) * np.abs(args[0])) for sign in (-1, 1)
        )
        return np.where(_is_whole(args[0]), result, np.where(below == result, above, below))
    return result


def _tie(values: Array) -> float:
    return TIE * float(np.finfo(values.dtype).eps)


def _is_whole(values: Array) -> NDArray[np.bool_]:
    """Choices and counts of steps are exact, so rounding decides no tie between them."""
    return np.asarray(values == np.floor(values))
