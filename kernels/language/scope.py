"""Where names are looked up, and mistakes are given their place."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from weatherproof.kernels.language.parsing import excerpt, locate_node
from weatherproof.kernels.language.syntax import NAME_INSTEAD
from weatherproof.kernels.language.trace import Trace
from weatherproof.kernels.language.values import Index, SpecError, Value
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.specs import Source

if TYPE_CHECKING:
    from weatherproof.kernels.language.declarations import Declarations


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
        return locate_node(self.source, node)

    def quote(self, node: ast.expr) -> str:
        """The author's text of an expression, on one line."""
        if node.end_lineno == node.lineno:
            return excerpt(self.source, node)[1]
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
