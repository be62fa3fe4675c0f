"""What each writer is shown of the formal text that it must fit."""

import ast
import copy
from collections.abc import Iterable, Iterator, Mapping

from weatherproof.kernels.language.modules import LANGUAGE_NAMES
from weatherproof.kernels.language.parsing import parse
from weatherproof.schemas.specs import Source, Spec, Tests

_LEFT_OUT = ast.Constant(...)


def statements(blocks: Iterable[Source]) -> Iterator[ast.stmt]:
    for block in blocks:
        yield from parse(block).body


def dependencies(spec: Spec, closure: Mapping[str, Spec]) -> str:
    """Those that it can name, and what a profile selects. Their prose may hold thresholds."""
    shown: dict[str, str] = {}
    for edge in (edge for edge in spec.dependencies if edge.spec_kind != "infrastructure"):
        one = closure[edge.spec_id]
        if edge.spec_kind == "problem":
            heading = (
                f"# The problem {one.spec_id}. Its own names cannot be used, so restate what you"
                " need of it, word for word. Its dependencies are yours too."
            )
            shown[one.spec_id] = f"{heading}\n{_stepping(one)}"
            if any(inner.spec_kind != "infrastructure" for inner in one.dependencies):
                shown[one.spec_id] += f"\n\n{dependencies(one, closure)}"
        elif edge.spec_kind == "profile":
            passes = "these names" if one.blocks else "every name of its components"
            shown[one.spec_id] = f"# The profile {one.spec_id} passes on {passes}\n{_code(one)}"
            for inner in (closure[e.spec_id] for e in one.dependencies):
                if inner.metadata.spec_kind == "component":
                    heading = f"# {inner.spec_id}, seen only through {one.spec_id}"
                    shown.setdefault(inner.spec_id, f"{heading}\n{_code(inner)}")
        else:
            shown[one.spec_id] = f"# The component {one.spec_id}\n{_code(one)}"
    return "\n\n".join(shown.values()) or "None."


def outline(spec: Spec) -> str:
    """A scheme with no body: tests that were copied from one would agree with its mistakes."""
    is_component, lines = spec.metadata.spec_kind == "component", []
    for statement in map(copy.copy, statements(spec.blocks)):
        match statement:
            case ast.FunctionDef(body=body) if is_component:
                statement.body = [*body[: bool(ast.get_docstring(statement))], ast.Expr(_LEFT_OUT)]
            case ast.AnnAssign(value=value) if value and any(
                isinstance(part, ast.Name) for part in ast.walk(value)
            ):
                statement.value = _LEFT_OUT
            case ast.Expr(value=ast.Call(func=ast.Name(id="integrate"))) | ast.AnnAssign():
                pass
            case ast.Assign() if is_component or _is_axis(statement):
                pass
            case _:
                continue
        lines.append(ast.unparse(statement))
    return "\n".join(lines)


def private_names(spec: Spec) -> set[str]:
    """Those of a problem's top level that are no parameter, state or axis."""
    found: set[str] = set()
    for statement in statements(spec.blocks):
        if isinstance(statement, ast.FunctionDef):
            found.add(statement.name)
        elif not isinstance(statement, ast.AnnAssign) and not _is_axis(statement):
            found |= _names([statement], ast.Store)
    return found


def defined(blocks: Iterable[Source]) -> set[str]:
    """Their top-level names, but for axes, and for choices between dependencies' names."""
    found: set[str] = set()
    for statement in statements(blocks):
        match statement:
            case ast.FunctionDef(name=name):
                found.add(name)
            case ast.Assign([ast.Name(name)], ast.Attribute(attr=chosen)) if chosen == name:
                pass
            case _ if not _is_axis(statement):
                found |= _names([statement], ast.Store)
    return found


def free_names(tests: Tests, more: Iterable[Source] = ()) -> set[str]:
    """What formal tests take from the scheme. A name gives away no threshold."""
    sources = [*more, *tests.blocks, *tests.metrics.values()]
    sources += [value for case in tests.cases for value in case.values.values()]
    sources += [requirement for test in tests.tests for requirement in test.require]
    trees = list(statements(sources))
    own = _names(trees, ast.Store) | {*tests.metrics, *(case.name for case in tests.cases)}
    for part in (part for tree in trees for part in ast.walk(tree)):
        if isinstance(part, ast.FunctionDef):
            own.add(part.name)
        elif isinstance(part, ast.arg):
            own.add(part.arg)
        elif isinstance(part, ast.AnnAssign):
            own |= _names([part.annotation], ast.Load)
        elif isinstance(part, ast.Call) and getattr(part.func, "id", "") == "conserved":
            own |= {keyword.arg or "" for keyword in part.keywords}
    used = _names(trees, ast.Load) | {name for case in tests.cases for name in case.values}
    return used - own - LANGUAGE_NAMES


def _names(trees: Iterable[ast.AST], context: type[ast.expr_context]) -> set[str]:
    parts = (part for tree in trees for part in ast.walk(tree))
    return {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, context)}


def _is_axis(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(value=ast.Call(func=ast.Name(id="axis"))):
            return True
    return False


def _stepping(problem: Spec) -> str:
    """All that its step and guards rest on, which leaves out its monitors and exact solutions."""
    rest, wanted = list(statements(problem.blocks)), {"integrate", "require", "axis", "State"}
    kept: list[ast.stmt] = []
    order = {statement: at for at, statement in enumerate(rest)}
    while found := [one for one in rest if _offers(one) & wanted]:
        kept, rest = kept + found, [one for one in rest if one not in found]
        wanted |= _names(found, ast.Load)
    return "\n".join(ast.unparse(one) for one in sorted(kept, key=order.__getitem__))


def _offers(statement: ast.stmt) -> set[str]:
    """The names that it defines, and the language's word for what it is."""
    match statement:
        case ast.FunctionDef(name=name) | ast.Expr(value=ast.Call(func=ast.Name(id=name))):
            return {name}
        case ast.AnnAssign(annotation=ast.Subscript(value=ast.Name(id="State"))):
            return {"State"}
    return {"axis"} if _is_axis(statement) else _names([statement], ast.Store)


def _code(spec: Spec) -> str:
    return "\n".join(map(ast.unparse, statements(spec.blocks)))
