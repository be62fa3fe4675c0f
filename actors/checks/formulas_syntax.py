"""Parse a formula in SymPy's syntax, as physicists write it. Nothing in it is ever run."""

import ast
import keyword
import re
import unicodedata
from functools import lru_cache

from weatherproof.kernels.language.parsing import parse_python
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.simspec_files import Document
from weatherproof.schemas.specs import Source

MAX_LENGTH = 10_000
MAX_TOTAL = 100_000
"""Characters: of one formula, and of all the governing equations."""
MAX_ENTRIES = 1000
"""Of constants, of equations, and of their variables."""

_MARK = "__keyword"
_KEYWORDS = re.compile(rf"\b({'|'.join(set(keyword.kwlist) - {'True', 'False'})})\b")
_SUPERSCRIPTS = re.compile("[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SIGNS = str.maketrans(
    {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "∞": "oo"}
    | {"≈": "=", "≡": "=", "≤": "<=", "≥": ">=", "≠": "!="}
)
_MODULES = re.compile(r"(?<![\w.])(?:sp|sym|sympy|np|numpy|math)\.(?=[A-Za-z])")
_DECLARED = re.compile(r"\b(?:Symbol|Function)\( ?(['\"])(\w+)\1[\w ,=]*\)")
_ALLOWED = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Tuple, ast.List, ast.Subscript),
    *(ast.keyword, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)
_METHODS = ("diff", "integrate", "conjugate", "doit")
_EXAMPLE = "write it as for SymPy, with `*` in every product: `E = m*c**2`"


def require_modest(document: Document) -> None:
    physics = document.spec.physics
    equations = physics.governing_equations
    counts = len(physics.constants), len(equations), sum(len(e.variables) for e in equations)
    if max(counts) > MAX_ENTRIES or sum(len(e.sympy or "") for e in equations) > MAX_TOTAL:
        message = (
            f"`physics` may hold {MAX_ENTRIES:,} each of constants, equations and variables, "
            f"and {MAX_TOTAL:,} characters of equations"
        )
        raise WeatherproofError(
            "formula_too_large", message, document.locate("physics"), "shorten it"
        )


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """One spelling for a symbol: `λ`, `lambda_` and `lamda` are all `lambda`."""
    name = unicodedata.normalize("NFKC", name).strip().lstrip("\\").removesuffix(_MARK)
    name = "".join(map(_spelt, name)).replace("lamda", "lambda").replace("Lamda", "Lambda")
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def _spelt(letter: str) -> str:
    if letter.isascii():
        return letter
    match unicodedata.name(letter, "").split():
        case ["GREEK", case, "LETTER", name]:
            return name.lower() if case == "SMALL" else name.title()
    return "hbar" if letter == "ħ" else letter


def parse_formula(text: str) -> ast.expr:
    """The tree of a formula or an equation, in which `=` has become `==`."""
    if len(text) > MAX_LENGTH:
        raise too_large(f"it is longer than {MAX_LENGTH:,} characters")
    code = _SUPERSCRIPTS.sub(lambda power: f"**({power[0]})", text)
    code = " ".join(unicodedata.normalize("NFKC", code).translate(_SIGNS).split())
    code = _DECLARED.sub(r"\2", _MODULES.sub("", code))
    code = _KEYWORDS.sub(rf"\1{_MARK}", _with_equalities(code))
    try:
        body = parse_python(Source(code=code, location=Location(path=""))).body
    except WeatherproofError as error:
        if error.problem.reason != "syntax_error" or "too many" in error.problem.message:
            raise too_large("it is nested too deeply") from None
        raise invalid(f"`{shortened(text)}` does not parse") from None
    if len(body) != 1 or not isinstance(body[0], ast.Expr):
        raise invalid(f"`{shortened(text)}` is not one formula")
    for node in ast.walk(body[0].value):
        if not _is_mathematics(node):
            raise invalid(f"`{quoted(node)}` is not mathematics")
    return body[0].value


def _with_equalities(code: str) -> str:
    """Within brackets, `=` gives a keyword argument."""
    depth, pieces = 0, []
    for piece in re.split(r"([<>!=]?=|[][()])", code):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        pieces.append("==" if piece == "=" and not depth else piece)
    return "".join(pieces)


def _is_mathematics(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value=value):
            return isinstance(value, int | float | complex)
        case ast.Name(id=name):
            return not name.startswith("__")
        case ast.Attribute(attr=name):
            return name in _METHODS
    return isinstance(node, _ALLOWED)


def shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 60 else text[:57] + "..."


def quoted(node: ast.AST) -> str:
    return shortened(ast.unparse(node).replace(_MARK, ""))


def invalid(message: str, hint: str | None = _EXAMPLE) -> WeatherproofError:
    return WeatherproofError("formula_invalid", message, hint=hint)


def too_large(cause: str) -> WeatherproofError:
    hint = "simplify it, or look for a runaway power"
    return WeatherproofError("formula_too_large", f"this is refused, as {cause}", hint=hint)
