"""Write a pass of a nest as a kernel, in which no thread waits for another."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import ClassVar, Literal

from weatherproof.kernels.cuda.kernel import Kernel, Memory
from weatherproof.kernels.cuda.sharing import flag
from weatherproof.kernels.cuda.text import FUNCTIONS, Names, expression
from weatherproof.kernels.lowering.plan import (
    AtStart,
    Buffer,
    Local,
    Nest,
    Operation,
    Pass,
    Read,
    Statement,
)
from weatherproof.kernels.lowering.terms import Store, axes_of
from weatherproof.kernels.printing import INDEX
from weatherproof.schemas.graph import SCALAR

_RUN = 8
"""Points that a thread reduces. No profile sets it, so none can change how a sum rounds."""
_EMPTY = {"sum": "0.0", "min": "1.7976931348623157e308", "max": "-1.7976931348623157e308"}


class PassWriter:
    """``invariants`` says where in ``Scalars`` each of the nest's is; ``kept``, its buffers."""

    KIND: ClassVar[Literal["sweep", "march"]] = "sweep"

    def __init__(
        self,
        memory: Memory,
        nest: Nest,
        one: Pass,
        invariants: Mapping[Local, str],
        kept: Mapping[Buffer, Store],
    ) -> None:
        self.memory, self.nest, self.invariants, self.kept = memory, nest, invariants, kept
        self.statements = one.statements
        self.flags: dict[Store, tuple[float, float]] = {}
        """Extremes of two constants: the value until a point says otherwise, and after."""
        self.totals: dict[Store, str] = {}
        for s in self.statements:
            if s.reduction and isinstance(s.target, Store):
                if pair := flag(one, s):
                    self.flags[s.target] = pair
                else:
                    self.totals[s.target] = s.reduction
        self.parts = {
            store: memory.names.of((store, "parts"), f"{memory.name(store)}_parts")
            for store in self.totals
        }

        axes = axes_of(nest.over)
        runs = self._shares(axes)
        swept = nest.recurrence and nest.recurrence.axis
        extents = [
            memory.extent(nest.over, a, one.span[a], runs.get(a, 1)) for a in axes if a != swept
        ]
        made = [self._store(s.target) for s in self.statements if not isinstance(s.target, Local)]
        self.subject = memory.name(min(made, key=lambda store: store.place == SCALAR))
        name = memory.names.of(one, f"compute_{self.subject}")
        purpose = f"Compute {', '.join(map(memory.name, made))}."
        self.kernel = Kernel(memory, name, purpose, extents, self.KIND)
        self.kernel.chooses_what_it_wrote = nest.recurrence is not None
        memory.parts.update(dict.fromkeys(self.parts.values(), tuple(extents)))

    def _shares(self, axes: Sequence[int]) -> dict[int, int]:
        """Threads lie side by side along the innermost axis, so that is never the one they walk."""
        each = _RUN if self.totals else self.memory.block.levels if len(axes) == 3 else 1
        return {axes[-1]: each} if len(axes) > 1 and not self.nest.recurrence else {}

    def write(self) -> Kernel:
        kernel, body, names = self.kernel, self.kernel.body, Names(self.memory.names)
        for store, way in self.totals.items():
            body.line(f"double {self.memory.name(store)} = {_EMPTY[way]};")
        with kernel.each_point(), ExitStack() as sweep:
            if recurrence := self.nest.recurrence:
                index = INDEX[recurrence.axis]
                last = self.memory.last(self.nest.over, recurrence.axis)
                up, down = f"0; {index} <= {last}; ++", f"{last}; {index} >= 0; --"
                head = f"for (Index {index} = {up if recurrence.upward else down}{index}) {{"
                sweep.enter_context(body.block(head, "}"))
            for statement in self.statements:
                body.line(self._statement(statement, lambda leaf: self._leaf(names, leaf)))
        for store, parts in self.parts.items():
            body.line(
                f"{kernel.array(parts, writes=True)}[seat.number] = {self.memory.name(store)};"
            )
        return kernel

    def fold(self) -> Kernel:
        name = self.memory.names.of((self.kernel, "fold"), f"fold_{self.subject}")
        purpose = f"Fold the parts of {', '.join(map(self.memory.name, self.totals))}."
        kernel = Kernel(self.memory, name, purpose, kind="fold")
        for store, way in self.totals.items():
            parts = kernel.array(self.parts[store], writes=True)
            kernel.body.line(f"fold_lane<{FUNCTIONS[way]}>({parts}, count, seat.a);")
        return kernel

    def _statement(
        self, statement: Statement, leaf: Callable[[Local | Read | AtStart], str]
    ) -> str:
        target, value = statement.target, expression(statement.value, leaf)
        if isinstance(target, Local):
            return f"const {'bool' if target.logical else 'double'} {leaf(target)} = {value};"
        target = self._store(target)
        if target in self.flags:
            # Every thread that writes, writes the same.
            raised = self.flags[target][1]
            match statement.value:
                case Operation("where", (held, if_so, _)):
                    condition = held if if_so == raised else Operation("not", (held,))
                case named:
                    condition = Operation("eq", (named, raised))
            test = expression(condition, leaf)
            return f"if ({test}) {self.kernel.point(target)} = {raised!r};"
        if target in self.totals:
            name = self.memory.name(target)
            return f"{name} = {FUNCTIONS[self.totals[target]]}({name}, {value});"
        return f"{self.kernel.point(target, writes=True)} = {value};"

    def _leaf(self, names: Names, leaf: Local | Read | AtStart) -> str:
        if isinstance(leaf, Local):
            return self.invariants.get(leaf) or names.of(leaf, leaf.name)
        if isinstance(leaf, AtStart):
            sweep = leaf.recurrence
            first = "0" if sweep.upward else self.memory.last(sweep.place, sweep.axis)
            return f"{INDEX[sweep.axis]} == {first}"
        return self.kernel.point(self._store(leaf.source), leaf.offset)

    def _store(self, source: Store | Buffer) -> Store:
        return self.kept[source] if isinstance(source, Buffer) else source
