"""Where names are looked up, and where in the Markdown a piece of syntax stands."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from weatherproof.kernels.language.syntax import NAME_INSTEAD, unsupported
from weatherproof.kernels.language.trace import MAX_DEPTH, Trace
from weatherproof.kernels.language.values import Index, SpecError, Value
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.specs import Source

if TYPE_CHECKING:
    from weatherproof.kernels.language.declarations import Declarations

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


def _excerpt(source: Source, node: ast.expr | ast.stmt) -> tuple[str, str]:
    """On a node's first line, the text before it and its own. Python counts columns in bytes."""
    line = _lines(source.code)[node.lineno - 1].encode()
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return line[: node.col_offset].decode(), line[node.col_offset : end].decode()


def _locate_node(source: Source, node: ast.expr | ast.stmt) -> Location:
    before, within = _excerpt(source, node)
    return locate(source, node.lineno, len(before), len(within))


def parse(source: Source) -> ast.Module:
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
            raise WeatherproofError("spec_too_large", message, _locate_node(source, node), hint)
        match node:
            case ast.Constant(value=str(text)) if text.encode(errors="ignore").decode() != text:
                where = _locate_node(source, node)
                raise WeatherproofError("syntax_error", "this text is not valid Unicode", where)
            case ast.BinOp(op=ast.BitXor()):  # it binds loosely, so its operands would fail first
                error, where = unsupported(node.op), _locate_node(source, node)
                raise WeatherproofError(error.reason, error.message, where, error.hint)
        pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]


@dataclass
class Scope:
    """Names, with those of enclosing scopes behind them."""

    trace: Trace
    declarations: Declarations
    spec_id: str
    source: Source
    parent: Scope | None = None
    names: dict[str, Value] = field(default_factory=dict)
    withheld: dict[str, SpecError] = field(default_factory=dict)
    """Names that exist but cannot be used here, with the reason."""
    reserved: dict[str, str] = field(default_factory=dict)
    """Names that cannot be bound in this scope, with what each of them is."""
    previous: dict[tuple[str, Index], Value] = field(default_factory=dict)
    """In a sweep: the level just done, by the name and the index that reach it."""
    modules: dict[str, dict[str, Value]] = field(default_factory=dict)
    """The spec's direct dependencies, whose names are reached with a dot."""
    cases: frozenset[str] = frozenset()
    """In a test: the cases whose values are reached with a dot."""
    statement: ast.stmt | None = None
    call: ast.Call | None = None
    """The syntax being evaluated, for the built-ins that quote it."""

    def child(self) -> Scope:
        return replace(self, parent=self, names={}, withheld={}, reserved={}, previous={})

    def reading(self, source: Source) -> Scope:
        """The same names, for another block of text."""
        return replace(self, source=source)

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def bind(self, name: str, value: Value) -> None:
        if name in self.reserved:
            message = f"`{name}` is {self.reserved[name]}, and cannot be given a new value"
            raise SpecError("reserved_name", message, "choose another name")
        self.names[name] = value

    def level_before(self, name: str, index: Index) -> Value:
        """What ``name[index]`` is if it reaches back in a sweep, else None."""
        for scope in self.chain():
            if name in scope.names or name in scope.withheld:
                return scope.previous.get((name, index))
        return None

    def lookup(self, name: str) -> Value:
        for scope in self.chain():
            if name in scope.names:
                return scope.names[name]
            if name in scope.withheld:
                raise scope.withheld[name]
        known = [other for scope in self.chain() for other in scope.names]
        known += [*self.modules, *self.cases]
        if name in known:
            hint = f"name something in it, as in `{name}.u`"
            raise SpecError("type_mismatch", f"`{name}` is a spec or a case, not a value", hint)
        hint = (
            NAME_INSTEAD.get(name)
            or near_miss(name, known)
            or "define it above, or list the spec that defines it in deps.yaml"
        )
        raise SpecError("unknown_name", f"`{name}` is not defined", hint)

    def locate(self, node: ast.expr | ast.stmt) -> Location:
        return _locate_node(self.source, node)

    def quote(self, node: ast.expr) -> str:
        """The author's text of an expression, on one line."""
        if node.end_lineno == node.lineno:
            return _excerpt(self.source, node)[1]
        return ast.unparse(node)

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Give any mistake found within, and not yet placed, the place of ``node``."""
        outer, self.trace.origin = self.trace.origin, (self, node)
        try:
            yield
        except SpecError as error:
            where = self.locate(node)
            raise WeatherproofError(error.reason, error.message, where, error.hint) from None
        except WeatherproofError as error:
            problem = error.problem
            if problem.location is not None:
                raise
            where = self.locate(node)
            raise WeatherproofError(problem.reason, problem.message, where, problem.hint) from None
        finally:
            self.trace.origin = outer
