"""Say how the host worked out each scalar and constant field, so that a caller can do the same."""

from collections.abc import Iterable, Iterator

from weatherproof.schemas.graph import (
    AXES,
    Call,
    Constant,
    Edge,
    Extend,
    Given,
    Host,
    Loop,
    Map,
    Node,
    Reduce,
    Require,
    Result,
    Shift,
    Sweep,
)
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.precision import EPS

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "lt": "<", "le": "<=", "gt": ">",
    "ge": ">=", "eq": "==", "ne": "!=", "and": "and", "or": "or",
}  # fmt: skip
_DEEPEST = 8


class Formulas:
    def __init__(self, scheme: Scheme) -> None:
        self._scheme, self._nodes = scheme, scheme.setup[-1].nodes
        self._variables = {variable.name: variable for variable in scheme.variables}
        self._axes: dict[int, str] = {}
        for axis in scheme.axes:
            name = AXES[axis.axis]
            self._axes[self._within(axis.centres)] = f"the `{name}` of each cell's centre"
            self._axes[self._within(axis.faces)] = f"the `{name}` of each face"
            self._axes[axis.spacing] = f"the length of the axis `{name}`, over `n{name}`"
            for position, node in enumerate(self._nodes):
                if node.name == f"d{name}" and node.place[axis.axis] == "c":
                    self._axes.setdefault(position, f"the width of each cell along `{name}`")
                    break
        self._mentioned: list[int] = []
        self._explained: set[int] = set()

    def meaning(self, position: int) -> str:
        """In Markdown, with all values in SI units."""
        self._explained.add(position)
        node = self._nodes[position]
        if self.is_eps(position):
            return f"always `{EPS[self._scheme.precision]!r}`"
        if isinstance(node, Given) and (variable := self._variables.get(node.key)):
            if variable.choices:
                numbered = (f"{n} for `{choice}`" for n, choice in enumerate(variable.choices))
                return f"a choice: {', '.join(numbered)}"
            kind = "the start state of" if variable.kind == "state" else "the parameter"
            default = self._operand(variable.default, 0, bare=True)
            return f"{kind} `{variable.name}`; by default `{default}`"  # Fortran may rename it
        return self._axes.get(position) or f"`{self._formula(position, 0)}`"

    def is_eps(self, position: int) -> bool:
        node = self._nodes[position]
        return isinstance(node, Given) and node.role == "precision"

    def unchecked(self) -> list[str]:
        """What the host or a critic held every case to, and the kernel does not."""
        scheme = self._scheme
        before = self._guards(self._nodes[position] for position in scheme.preconditions)
        guards = [one for one in dict.fromkeys(before) if one not in scheme.kernel.program.guards]
        guards = [one for one in guards if "the stretch of " not in one]  # a caller has no stretch
        return [guard.removeprefix(f"{scheme.kernel.program.name}: ") for guard in guards] + [
            f"{watch.quantity} {watch.relation} {self._operand(watch.limit, 0, bare=True)}"
            for watch in scheme.watches
            if watch.relation and watch.limit is not None
        ]

    def _guards(self, nodes: Iterable[Node]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Call | Sweep | Loop):
                yield from self._guards(self._scheme.setup[node.function].nodes)
            if isinstance(node, Require):
                yield node.guard

    def glossary(self) -> list[tuple[str, str]]:
        """The other names that the meanings given so far rest on."""
        return [
            (self._name(position) or "", self.meaning(position))
            for position in self._mentioned  # it grows meanwhile
            if position not in self._explained
        ]

    def _within(self, position: int) -> int:
        """A caller gives only the points inside the walls."""
        node = self._nodes[position]
        return node.args[0] if isinstance(node, Extend) else position

    def _name(self, position: int) -> str | None:
        node = self._nodes[position]
        return node.key if isinstance(node, Given) else node.name

    def _operand(self, position: int, depth: int, *, bare: bool = False) -> str:
        position = self._within(position)
        node = self._nodes[position]
        if not isinstance(node, Constant) and (name := self._name(position)):
            if not isinstance(node, Given) or node.key in self._variables or self.is_eps(position):
                self._mentioned.append(position)
            return name
        if isinstance(node, Map) and node.operator == "copy":
            return self._operand(node.args[0], depth, bare=bare)
        formula = self._formula(position, depth + 1)
        is_infix = isinstance(node, Map) and node.operator in _INFIX
        return f"({formula})" if not bare and (is_infix or formula[0] == "-") else formula

    def _formula(self, position: int, depth: int) -> str:
        node = self._nodes[position]
        if isinstance(node, Constant):
            return f"{node.value:.15g}"
        if isinstance(node, Given):
            return node.key
        if depth > _DEEPEST:
            return "..."
        if isinstance(node, Map) and node.operator in _INFIX:
            return f" {_INFIX[node.operator]} ".join(self._operand(a, depth) for a in node.args)
        if isinstance(node, Map) and node.operator == "neg":
            return f"-{self._operand(node.args[0], depth)}"
        if isinstance(node, Shift):
            steps = zip("ijk", node.halves, strict=True)
            at = ", ".join(f"{i} {'+-'[by < 0]} {abs(by) / 2:g}" for i, by in steps if by)
            return f"{self._operand(node.args[0], depth)}[{at}]"
        args = ", ".join(self._operand(arg, depth, bare=True) for arg in node.args)
        if isinstance(node, Result):
            source = self._nodes[node.args[0]]
            assert isinstance(source, Call | Sweep | Loop)
            several = len(self._scheme.setup[source.function].results) > 1
            return args + f"[{node.position}]" * several
        if isinstance(node, Call):
            return f"{self._scheme.setup[node.function].name}({args})"
        if isinstance(node, Sweep | Loop):
            return f"{node.op}({self._scheme.setup[node.function].name}, {args})"
        if isinstance(node, Edge):
            return f"{'last' if node.high else 'first'}_in_{AXES[node.axis]}({args})"
        if isinstance(node, Host) and node.operator == "index":
            return "ijk"[node.axes[0]]
        if isinstance(node, Map) and node.operator == "copy":
            return args
        return f"{node.operator if isinstance(node, Map | Reduce | Host) else node.op}({args})"
