"""The Python that is not part of the language, and what to write in its place."""

import ast

from weatherproof.kernels.language.values import SpecError

_INSTEAD: dict[type[ast.AST], str] = {
    ast.BitXor: "a power is written `**`",
    ast.BitAnd: "write `and`",
    ast.BitOr: "write `or`",
    ast.Invert: "write `not`",
    ast.In: "compare with each in turn, joined by `or`",
    ast.Dict: "group values in a vector: `(h, hu, hv)`",
    ast.JoinedStr: "text is a unit, a choice or a name in a file, and is written out in full",
    ast.Assert: "write `require(condition)`",
    ast.Raise: "write `require(condition)`",
    ast.Slice: "values are whole fields; reach a neighbour with `[i + 1]`",
    ast.While: "a loop needs a bound: `for _ in range(N)`, ending in `if done: break`",
    ast.AugAssign: "values never change; write `a = a + b`",
    ast.Import: "list what a spec uses in its deps.yaml",
    ast.ImportFrom: "list what a spec uses in its deps.yaml",
    ast.Break: "`if done: break` must be the last line of a `for _ in range(N)` loop",
    ast.Subscript: "values never change; use `where` to build a field from parts",
}

_HABITS = {
    "np numpy math": "functions have no prefix, as in `sqrt(u)`, and work on whole fields",
    "maximum fmax maxval amax": "write `max(a, b)` at each point, or `max(u)` over a field",
    "minimum fmin minval amin": "write `min(a, b)` at each point, or `min(u)` over a field",
    "sign copysign": "write `where(a < 0, -1, 1)`",
    "clip": "write `min(max(u, low), high)`",
    "merge": "write `where(condition, a, b)`",
    "pow power": "a power is written `**`",
    "mod modulo": "write `a % b`",
    "dot dot_product": "write `sum(v * w)`",
    "enumerate": "write `zip(range(len(v)), v)`",
    "cshift eoshift": "reach a neighbour with `[i + 1]`",
    "zeros zeros_like": "a plain `0` fits any field",
    "outflow open neumann dirichlet reflective reflecting wall": (
        "a boundary is `periodic`, `even`, `odd`, `fixed(value)` or `zero_gradient`"
    ),
}
NAME_INSTEAD = {name: hint for names, hint in _HABITS.items() for name in names.split()}
"""Names that people bring from NumPy, Fortran and textbooks. A spec is free to define them."""


def unsupported(node: ast.AST) -> SpecError:
    hint = _INSTEAD.get(type(node), "a spec holds assignments, `def`, `for`, `if` and calls")
    return SpecError("unsupported_syntax", "this is not part of the spec language", hint)
