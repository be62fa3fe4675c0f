"""Formal text as a tree, and where in the Markdown each part of that stands."""

import ast
import re
import warnings
from functools import lru_cache

from weatherproof.kernels.language.syntax import unsupported
from weatherproof.kernels.language.trace import MAX_DEPTH
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import Source

_FORTRAN_EXPONENT = re.compile(r"(?<![\w.])(\d+\.?\d*|\.\d+)[dD][-+]?\d")


@lru_cache(maxsize=64)
def _lines(code: str) -> list[str]:
    return code.replace("\r\n", "\n").replace("\r", "\n").split("\n")  # as Python counts them


def locate(source: Source, line: int, column: int, width: int = 1) -> Location:
    """The place in the file of a line (from 1) and column (from 0) of some formal text."""
    first = source.location
    lines = _lines(source.code)
    line = min(max(line, 1), len(lines))
    indent = (first.column or 1) - 1
    return Location(
        path=first.path,
        line=(first.line or 1) + line - 1,
        column=indent + column + 1,
        width=width,
        text=first.text if line == 1 and first.text else " " * indent + lines[line - 1],
    )


def excerpt(source: Source, node: ast.expr | ast.stmt) -> tuple[str, str]:
    """On a node's first line, the text before it and its own. Python counts columns in bytes."""
    line = _lines(source.code)[node.lineno - 1].encode()
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return line[: node.col_offset].decode(), line[node.col_offset : end].decode()


def locate_node(source: Source, node: ast.expr | ast.stmt) -> Location:
    before, within = excerpt(source, node)
    return locate(source, node.lineno, len(before), len(within))


def parse(source: Source) -> ast.Module:
    """Text in the spec language. Two mistakes cannot wait until they are evaluated."""
    for text in source.quotations():
        if text.prefix.lower() in ("f", "fr", "rf"):  # Python takes minutes to parse a long one
            raise _unsupported(ast.JoinedStr([]), locate(source, text.line, text.column))
    module = parse_python(source)
    for node in ast.walk(module) if "^" in source.code else ():
        # It binds loosely, so its operands would fail first.
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            raise _unsupported(node.op, locate_node(source, node))
    return module


def _unsupported(node: ast.AST, where: Location) -> WeatherproofError:
    error = unsupported(node)
    return WeatherproofError(error.reason, error.message, where, error.hint)


def parse_python(source: Source) -> ast.Module:
    """Any Python, if it is valid Unicode and not nested too deeply to walk."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's advice on Python; our own checks follow
            module = ast.parse(source.code)
    except SyntaxError as error:
        where = locate(source, error.lineno or 1, max((error.offset or 1) - 1, 0))
        hint = 'formal text is written as Python is, with units in quotes: `2 * "m"`'
        if _FORTRAN_EXPONENT.search(error.text or ""):
            hint = "an exponent is written with `e`, as in `1e-6`; the target sets the precision"
        raise WeatherproofError("syntax_error", error.msg, where, hint) from None
    except (RecursionError, MemoryError):
        message = "this text is nested too deeply to read"
        raise WeatherproofError("spec_too_large", message, source.location) from None
    except ValueError as error:
        raise WeatherproofError("syntax_error", str(error), source.location) from None
    _screen(source, module)
    return module


def _screen(source: Source, module: ast.Module) -> None:
    """Refuse what Python's parser lets by, and no later walk or message could cope with."""
    pending: list[tuple[ast.AST, int]] = [(module, 0)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, ast.expr | ast.stmt) and depth > MAX_DEPTH:
            message = f"this is nested more than {MAX_DEPTH} deep"
            hint = "give parts of the expression names"
            raise WeatherproofError("spec_too_large", message, locate_node(source, node), hint)
        match node:
            case ast.Constant(value=str(text)) if text.encode(errors="ignore").decode() != text:
                where = locate_node(source, node)
                raise WeatherproofError("syntax_error", "this text is not valid Unicode", where)
        pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]
