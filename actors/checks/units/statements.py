"""Carry units through the statements and functions of the primitives' code."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial, reduce

from weatherproof.actors.checks.formulas_syntax import quoted
from weatherproof.actors.checks.units import amounts, clashes, declarations
from weatherproof.actors.checks.units.amounts import Amount
from weatherproof.actors.checks.units.declarations import SI, Declaration
from weatherproof.actors.checks.units.expressions import Expressions
from weatherproof.actors.checks.units.issues import known_unit
from weatherproof.actors.checks.units.names import Module, Names, Program, as_declared, member
from weatherproof.actors.checks.units.signatures import Signature, signature

FOLLOWED_STEPS = 50_000
FOLLOWED_DEPTH = 40
"""Past either, calls are not followed. Each function is still read once by itself."""


def read_program(program: Program) -> None:
    """Leaves what it finds in ``program.faults``."""
    shared = _Shared(cache(partial(signature, program=program)))
    for module in program.modules:
        _Block(program, module, module.names, shared=shared).run(module.tree.body)
    for module, function in program.functions:
        _Block(program, module, {}, shared=shared).read(function, {})


@dataclass(frozen=True)
class _Shared:
    signature: Callable[[ast.FunctionDef, Module], Signature]
    enclosing: dict[ast.FunctionDef, Names] = field(default_factory=dict)
    """What each nested function sees of the one around it."""


@dataclass(kw_only=True)
class _Block(Expressions):
    shared: _Shared
    calls: tuple[ast.FunctionDef, ...] = ()
    """The function being read, after those that called it."""
    results: list[Amount | None] = field(default_factory=list)

    def follow(
        self, name: str, call: ast.Call, arguments: Sequence[tuple[ast.expr, Amount | None]]
    ) -> Amount | None:
        module, function = self.program.callable[name]
        named = {k.arg: (k.value, self.amount(k.value)) for k in call.keywords}
        is_plain = None not in named and not any(isinstance(a, ast.Starred) for a in call.args)
        is_spent = self.program.steps > FOLLOWED_STEPS or self.depth > FOLLOWED_DEPTH
        if function in self.calls or is_spent or not is_plain:
            return None
        parameters = self.shared.signature(function, module).parameters
        passed: Names = {}
        is_method = isinstance(call.func, ast.Attribute)
        for position, each in enumerate(parameters[is_method:]):
            if given := arguments[position] if position < len(arguments) else named.get(each.name):
                found = given[1] if each.declared else amounts.named(given[1])
                passed[each.name] = self._hold(given[0], found, each.name, each.declared)
        inner = replace(self, module=module, depth=self.depth + 3, results=[])
        return inner.read(function, passed)

    def read(self, function: ast.FunctionDef, passed: Names) -> Amount | None:
        """Gives its result."""
        parameters = self.shared.signature(function, self.module).parameters
        self.calls = (*self.calls, function)
        self.names = dict(self.shared.enclosing.get(function, {}))
        self.program.spend(len(parameters) + len(self.names))
        # A lone `x` or `h` may be the SimSpec's by chance; a whole list of them is not.
        names = [each.name for each in parameters if each.name != "self"]
        are_ours = len(names) > 1 and all(map(self.program.declares, names))
        bound: Names = {a.arg: None for a in (function.args.vararg, function.args.kwarg) if a}
        for each in parameters:
            if each.name in passed:
                found = passed[each.name]
            elif each.default and (found := self.amount(each.default)):
                found = self._assigned(each.default, found, each.name, each.declared)
            elif each.declared and each.declared.unit != SI:
                found = as_declared(each.name, each.declared)
            else:
                found = self.program.meaning(each.name, are_ours or len(each.name) > 1)
            bound[each.name] = found
        self.names |= bound
        self.run(function.body)
        return reduce(amounts.either, self.results) if self.results else None

    def run(self, body: Sequence[ast.stmt]) -> None:
        self.program.spend(len(body))
        self.depth += 1
        for statement in body:
            self._statement(statement)
        self.depth -= 1

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                self._assignment(node, targets, value, None)
            case ast.AnnAssign(target=target, value=ast.expr() as value, annotation=annotation):
                self._assignment(node, [target], value, declarations.in_annotation(annotation))
            case ast.AugAssign(target=target, op=operation, value=value):
                whole = ast.copy_location(ast.BinOp(target, operation, value), node)
                self._assignment(node, [target], whole, None)
            case (
                ast.Return(value=ast.expr() as value)
                | ast.Expr(value=ast.Yield(value=ast.expr() as value))
            ):
                self._return(node, value)
            case ast.Expr(value=value):
                self.final(value, self.amount(value))
            case ast.FunctionDef():
                if self.calls:
                    self.shared.enclosing[node] = self.names
            case ast.ClassDef(body=body):
                self.program.spend(len(self.names))
                inner = replace(self, names=dict(self.names))
                inner.run(body)
                for name, found in inner.names.items() - self.names.items():
                    self.program.members[name] = found
            case ast.For(target=target, iter=items):
                self.bind(target, self.amount(items))
                self._branches([node.body, node.orelse])
            case ast.If(test=test) | ast.While(test=test):
                self.amount(test)
                self._branches([node.body, node.orelse])
            case ast.With(items=items, body=body):
                for item in items:
                    if item.optional_vars:
                        self.bind(item.optional_vars, None)
                self.run(body)
            case ast.Try():
                self._branches([node.body + node.orelse, *(h.body for h in node.handlers)])
                self.run(node.finalbody)
            case ast.Match(cases=cases):
                for part in (part for case in cases for part in ast.walk(case.pattern)):
                    if isinstance(part, ast.MatchAs) and part.name:
                        self.names[part.name] = None
                self._branches([[], *(case.body for case in cases)])
            case ast.Assert(test=test):
                self.amount(test)

    def _branches(self, bodies: Sequence[Sequence[ast.stmt]]) -> None:
        names, ends = self.names, []
        before = dict(names)
        self.program.spend(len(names) * len(bodies) // 20)
        for body in bodies:
            self.run(body)
            if not body or not isinstance(body[-1], ast.Return | ast.Raise):
                ends.append(dict(names))
            names.clear()
            names.update(before)
        changed = {n for end in ends for n, found in end.items() if found is not before.get(n, ())}
        for name in changed:
            found = [end[name] for end in ends if name in end]
            if len(found) < len(ends) and self.program.declares(name):
                found.append(self.program.meaning(name))
            names[name] = reduce(amounts.either, found)

    def _comment(self, node: ast.stmt, value: ast.expr) -> Declaration | None:
        """Beside the statement, or above one that stands alone."""
        comments, lines, last = self.module.comments, self.module.lines, node.end_lineno or 0
        is_whole = last == node.lineno or lines[last - 1].strip()[:1] in ")]"
        text = comments.get(last) if is_whole else None
        is_alone = last >= len(lines) or "=" not in lines[last].partition("#")[0]
        if text is None and is_alone and lines[node.lineno - 2].strip().startswith("#"):
            text = comments.get(node.lineno - 1)
        if not text:
            return None
        return declarations.in_prose(text, "its comment", _names_in(value))

    def _assignment(
        self,
        node: ast.stmt,
        targets: Sequence[ast.expr],
        value: ast.expr,
        declared: Declaration | None,
    ) -> None:
        match targets, value:
            case [ast.Tuple(elts=names)], ast.Tuple(elts=items) if len(names) == len(items):
                for name, found in zip(names, [self.amount(item) for item in items], strict=True):
                    self.bind(name, found)
                return
        found, declared = self.amount(value), declared or self._comment(node, value)
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                self.bind(target, found)
            else:
                self._store(target, value, found, declared)

    def bind(self, target: ast.expr, amount: Amount | None) -> None:
        match target:
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self.bind(part, None if amount is None or amount.bare else amounts.part(amount))
            case ast.Starred(value=part):
                self.bind(part, amount)
            case _:
                self._store(target, target, amount, None)

    def _store(
        self, target: ast.expr, value: ast.expr, found: Amount | None, declared: Declaration | None
    ) -> None:
        name = target.id if isinstance(target, ast.Name) else member(target)
        if name is None:
            if isinstance(target, ast.Subscript):  # one element, of what may be a state vector
                before = self.amount(target.value)
                is_first = before and before.number == 0 and found and not found.bare
                self.bind(target.value, found if is_first else amounts.any_of([before, found]))
            return
        key = name if isinstance(target, ast.Name) else ast.unparse(target)
        # After `E_eV *= e`, the suffix no longer holds.
        suffix = None if key in self.names else self.program.suffix(name)
        if suffix and value is not target and key in _names_in(value):
            suffix = None
        found = self._assigned(value, found, name, suffix or declared)
        if isinstance(target, ast.Name):
            if name not in self.program.loaded and not (suffix or declared):
                self.final(value, found)
                self._hold(value, found, name, self.program.in_equations(name))
        else:
            members = self.program.members
            members[name] = amounts.either(members.get(name, found), found)
        self.names[key] = found

    def _assigned(
        self, value: ast.expr, found: Amount | None, name: str, declared: Declaration | None
    ) -> Amount | None:
        if found and found.number:
            known = self.program.given_number(name, found)
            if declared is None or (self.program.declares(name) and known and not known.hidden):
                found = known
        elif declared is None and found and found.number is None:
            found = amounts.named(found)
        return self._hold(value, found, name, declared)

    def _hold(
        self, node: ast.expr, found: Amount | None, name: str, declared: Declaration | None
    ) -> Amount | None:
        """Hold an amount to what is declared of it, and give what is then known."""
        if declared is None:
            return found

        def lead(joint: str = "") -> str:
            subject = f"`{quoted(node)}`" if quoted(node) != name else "its value"
            return f"`{name}` is in {declared.unit} by {declared.how}, but {joint}{subject}"

        if declared.unit == SI:
            with self.blaming(node.lineno, lead, found):
                clashes.require_si(found)
            return amounts.named(found)
        if found and found.number and not found.sources and _is_doubtful(found.number, declared):
            return amounts.named(found)
        wanted = as_declared(name, declared, found.number if found else None)
        if found and found.number and found.sources and found.vague:  # `q = 1.6e-19  # J/eV`
            return found if wanted is None else amounts.either(found, wanted)
        with self.blaming(node.lineno, partial(lead, f"{declared.unit} and "), found):
            agreed = clashes.agree(wanted, found)
            if agreed and wanted and agreed.readings & wanted.readings:
                return replace(wanted, vague=agreed.vague)
            return agreed  # the declaration was misread
        return wanted

    def _return(self, node: ast.stmt, value: ast.expr) -> None:
        parts = value.elts if isinstance(value, ast.Tuple) else [value]
        found = [self.amount(part) for part in parts]
        name = self.calls[-1].name if self.calls else "result"
        if len(parts) == 1:
            declared = self._comment(node, value)
            if self.calls:
                declared = declared or self.shared.signature(self.calls[-1], self.module).result
            if not declared and name not in self.program.loaded:
                label = value.id if isinstance(value, ast.Name) else name
                self._hold(value, found[0], label, self.program.in_equations(label))
            self.results.append(self._hold(value, found[0], f"{name}()", declared))
        else:
            self.results.append(amounts.any_of(found))
        if name not in self.program.loaded:  # or else a caller may yet convert it
            for part, each in zip(parts, found, strict=True):
                self.final(part, each)


@lru_cache(maxsize=1)
def _names_in(node: ast.expr) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_doubtful(number: float, declared: Declaration) -> bool:
    """`500e-9  # nm` is in metres, and `1e-9  # nm to m` is in neither."""
    unit = known_unit(declared.unit)
    if unit is None or not math.isfinite(number) or "conversion" in declared.how:
        return True
    is_small = unit.scale < 0.002 and 0.1 <= abs(number) / unit.scale < 1e4 and abs(number) < 0.1
    return is_small and declared.how == "its comment"
