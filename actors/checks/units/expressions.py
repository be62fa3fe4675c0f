"""The unit of an expression in the primitives' code."""

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce

from weatherproof.actors.checks.formulas_syntax import quoted, too_large
from weatherproof.actors.checks.units import amounts, clashes, library
from weatherproof.actors.checks.units.amounts import Amount
from weatherproof.actors.checks.units.clashes import ClashError
from weatherproof.actors.checks.units.names import Module, Names, Program, member

_ARITHMETIC: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_Enclosure = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp | ast.Lambda
_Known = tuple[ast.expr, Amount | None]


@dataclass
class Expressions(ABC):
    program: Program
    module: Module
    names: Names
    depth: int = 0
    """Of nesting, through the calls that led here."""

    @abstractmethod
    def follow(self, name: str, call: ast.Call, arguments: Sequence[_Known]) -> Amount | None:
        """The result of one of the program's own functions."""

    @abstractmethod
    def bind(self, target: ast.expr, amount: Amount | None) -> None:
        """Give a name or a member an amount."""

    @contextmanager
    def blaming(
        self, line: int, subject: Callable[[], str], *about: Amount | None
    ) -> Iterator[None]:
        try:
            yield
        except ClashError as clash:
            if (self.module.index, line) in self.program.faults:
                return
            how, hint = clash.args
            sources = dict.fromkeys(each for amount in about if amount for each in amount.sources)
            message = f"{subject()} {how}" + (f" ({', '.join(sources)})" if sources else "")
            self.program.faults[self.module.index, line] = message, hint

    def amount(self, node: ast.expr) -> Amount | None:
        self.depth += 1
        found = self._amount(node)
        self.depth -= 1
        self.program.spend(len(found.readings) if found else 1)
        return found

    def _amount(self, node: ast.expr) -> Amount | None:
        if isinstance(node, ast.Attribute | ast.Name) and (path := self._imported(node)):
            return self.program.imported(path)
        if (key := member(node)) is not None:
            return self._member(node, key)
        match node:
            case ast.Constant(value=int() | float() | complex() as number):
                if isinstance(number, int) and number.bit_length() > 1000:
                    self._refuse_size(node)
                    return None
                return amounts.of_number(float(abs(number)))
            case ast.Name(id=name):
                return self._lookup(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                found = self.amount(operand)
                if isinstance(sign, ast.USub) and found and found.number:
                    return replace(found, number=-found.number)
                return found
            case ast.BinOp():
                return self._operation(node)
            case ast.Compare(ops=[first, *_]) if isinstance(first, _COMPARISONS):
                self.common(self._each([node.left, *node.comparators]))
                return amounts.PURE
            case ast.IfExp(test=test, body=body, orelse=other):
                self.amount(test)
                return amounts.either(self.amount(body), self.amount(other))
            case ast.Subscript(value=whole, slice=index):
                self.amount(index)
                places = index.elts if isinstance(index, ast.Tuple) else [index]
                is_picked = any(isinstance(place, ast.Constant | ast.Slice) for place in places)
                return amounts.part(self.amount(whole)) if is_picked else self.amount(whole)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return amounts.any_of([self.amount(item) for item in items])
            case ast.Dict(keys=keys, values=values):
                for label, value in zip(keys, values, strict=True):
                    found = self.amount(value)
                    if isinstance(label, ast.Constant) and isinstance(label.value, str):
                        self.bind(
                            ast.copy_location(ast.Attribute(ast.Name("dict"), label.value), value),
                            found,
                        )
                return None
            case ast.FormattedValue(value=shown):
                self.final(shown, self.amount(shown))
                return None
            case ast.NamedExpr(target=target, value=value):
                self.bind(target, found := self.amount(value))
                return found
            case (
                ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp() | ast.Lambda()
            ):
                return self._enclosed(node)
            case ast.Call():
                return self._call(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.amount(child)
        return None

    def _each(self, nodes: Iterable[ast.expr]) -> list[_Known]:
        return [(node, self.amount(node)) for node in nodes]

    def final(self, node: ast.expr, found: Amount | None) -> None:
        """Judge a result that nothing converts afterwards."""
        with self.blaming(node.lineno, lambda: f"`{quoted(node)}`", found):
            clashes.require_unmixed(found)

    def _imported(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(id=name) if name not in self.names and name not in self.module.names:
                path = self.program.imports.get(name)
                return path or {"np": "numpy"}.get(name, name if name in library.MODULES else None)
            case ast.Attribute(value=whole, attr=name) if path := self._imported(whole):
                return f"{path}.{name}"
        return None

    def _lookup(self, name: str) -> Amount | None:
        program = self.program
        if name in program.rebound:
            return None
        for names in (self.names, self.module.names):
            if name in names:
                return names[name]
        if name == "pi":
            return amounts.PI
        found = [module.names[name] for module in program.modules if name in module.names]
        if program.declares(name) or not found:
            found.append(program.meaning(name))
        return reduce(amounts.either, found)

    def _member(self, node: ast.expr, key: str) -> Amount | None:
        holder = node.func if isinstance(node, ast.Call) else node
        whole = (
            self.amount(holder.value) if isinstance(holder, ast.Attribute | ast.Subscript) else None
        )
        if key in self.program.members and (text := ast.unparse(node)) in self.names:
            return self.names[text]
        if key in ("real", "imag", "value") or (key == "T" and whole and not whole.is_open):
            return whole
        if key in self.program.members or f".{key}" in self.program.rebound:
            return self.program.members.get(key)
        if key in ("size", "shape", "ndim") or (key == "T" and isinstance(node, ast.Attribute)):
            return None
        return self.program.meaning(key, len(key) > 1 or key in self.program.constants)

    def _enclosed(self, node: _Enclosure) -> Amount | None:
        self.program.spend(len(self.names) // 20)
        outer, self.names = self.names, dict(self.names)
        if isinstance(node, ast.Lambda):
            for each in ast.walk(node.args):
                if isinstance(each, ast.arg):
                    self.names[each.arg] = self.program.meaning(each.arg, len(each.arg) > 1)
            self.final(node.body, found := self.amount(node.body))
        else:
            for loop in node.generators:
                self.bind(loop.target, self.amount(loop.iter))
                self._each(loop.ifs)
            found = self.amount(node.value if isinstance(node, ast.DictComp) else node.elt)
        self.names = outer
        return None if isinstance(node, ast.Lambda | ast.DictComp) else found

    def common(self, terms: Sequence[_Known]) -> Amount | None:
        """The unit that all must share."""
        (first, found), *others = terms
        for node, other in others:
            found = self._agreed(first, found, node, other)
        return found

    def _agreed(
        self, x: ast.expr, a: Amount | None, y: ast.expr, b: Amount | None
    ) -> Amount | None:
        with self.blaming(y.lineno, lambda: f"`{quoted(x)}` and `{quoted(y)}`", a, b):
            return clashes.agree(a, b)
        return None

    def _operation(self, node: ast.BinOp) -> Amount | None:
        a, b = self.amount(node.left), self.amount(node.right)
        number = None
        if a and b and a.number is not None and b.number is not None:
            try:
                number = _ARITHMETIC[type(node.op)](a.number, b.number)
            except OverflowError:
                self._refuse_size(node)
                return None
            except (KeyError, ValueError, ZeroDivisionError):
                return None
            folded = amounts.of_number(number)  # `1.6 * 10**-19`
            if a.bare and b.bare and (isinstance(node.op, ast.Pow) or not (folded and folded.bare)):
                return folded
        match node.op:
            case ast.Add() | ast.Sub() | ast.Mod():
                found = self._agreed(node.left, a, node.right, b)
            case ast.Mult() | ast.MatMult():
                found = amounts.product(a, b)
            case ast.Div() | ast.FloorDiv():
                found = amounts.product(a, amounts.power(b, -1))
            case ast.Pow():
                self._require_pure(node.right, b)
                found = amounts.power(a, b.number if b else None)
            case _:
                found = None
        return found and replace(found, number=number)

    def _refuse_size(self, node: ast.expr) -> None:
        problem = too_large("a number in it is past the largest 64-bit float").problem
        self.program.faults[self.module.index, node.lineno] = problem.message, problem.hint

    def _require_pure(self, node: ast.expr, found: Amount | None, function: str = "") -> None:
        role = f"the argument of `{function}`" if function else "an exponent"
        with self.blaming(node.lineno, lambda: f"`{quoted(node)}`, {role},", found):
            clashes.require_pure(found, is_angle=function in library.OF_ANGLES)

    def _call(self, node: ast.Call) -> Amount | None:
        arguments = self._each(node.args)
        path, is_method = self._imported(node.func), False
        match node.func:
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name) if (
                name in self.program.callable and name not in self.names
            ):
                return self.follow(name, node, arguments)
            case _ if path:
                name = path.rpartition(".")[2] if path.startswith(library.MODULES) else ""
            case ast.Name(id=name):
                name = "" if name in self.names or name in self.module.names else name
            case ast.Attribute(value=whole, attr=name):
                arguments, is_method = [(whole, self.amount(whole)), *arguments], True
            case _:
                name = ""
        self._each(keyword.value for keyword in node.keywords)
        if is_method and name in ("append", "extend") and len(arguments) == 2:
            self.bind(ast.Subscript(arguments[0][0], node, lineno=node.lineno), arguments[1][1])
        for shown in arguments if name == "print" else ():
            self.final(*shown)
        if name in ("max", "min") and (is_method or path):
            return arguments[0][1] if arguments else None
        if not arguments or any(isinstance(each, ast.Starred) for each in node.args):
            return None
        is_known = not is_method or name in library.KEEPING | library.PRODUCTS
        return self._library(name, arguments) if is_known else None

    def _library(self, name: str, arguments: Sequence[_Known]) -> Amount | None:
        (node, first), second = arguments[0], arguments[1][1] if len(arguments) > 1 else None
        if name in library.OF_NUMBERS | library.LOGARITHMS:
            is_lenient = name in library.LOGARITHMS
            self._require_pure(
                node, replace(first, vague=True) if first and is_lenient else first, name
            )
            return Amount()
        if name in library.KEEPING:
            return first
        if name in library.AGREEING and (shared := arguments[library.AGREEING[name]]):
            found = self.common(shared)
            return amounts.UNDECLARED if found and found.bare and name in library.RANGES else found
        if name in library.COMPARING:
            self.common(arguments[:2])
            return Amount()
        if name in library.ANGLES:
            return amounts.of_unit(f"{name}(...)", library.ANGLES[name])
        if name in library.POWERS:
            return amounts.power(first, library.POWERS[name])
        if name in ("pow", "power"):
            return amounts.power(first, second.number if second else None)
        if name in library.PRODUCTS or name == "divide":
            return amounts.product(first, amounts.power(second, -1) if name == "divide" else second)
        if name == "range":
            return amounts.UNDECLARED
        if name == "meshgrid":
            return amounts.any_of([found for _, found in arguments])
        if name in library.ZEROS:
            return amounts.of_number(0.0)
        return amounts.PURE if name in library.COUNTS else None
