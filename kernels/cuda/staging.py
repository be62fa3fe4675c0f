"""Turn a plan into kernels and the order of their launches.

The clock, the guards and every scalar stay on the device, so a step never waits for the host.
Kernels of one thread look after them, between the kernels that go through fields.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from weatherproof.kernels.cuda.boundaries import lines_across, needs_filling, write_fill
from weatherproof.kernels.cuda.kernel import Kernel, Memory
from weatherproof.kernels.cuda.launches import Extent, Launch, Launches, Rounds, RoutineCall
from weatherproof.kernels.cuda.lending import Loan
from weatherproof.kernels.cuda.marching import MarchWriter
from weatherproof.kernels.cuda.nest import PassWriter
from weatherproof.kernels.cuda.planning import chosen_march
from weatherproof.kernels.cuda.text import expression
from weatherproof.kernels.lowering.opaque import Invocation
from weatherproof.kernels.lowering.plan import (
    Action,
    AtStart,
    Buffer,
    Fill,
    Local,
    Nest,
    Pick,
    Plan,
    Read,
    Repeat,
    walk,
)
from weatherproof.kernels.lowering.terms import Store, axes_of, points_of
from weatherproof.schemas.graph import AXES, SCALAR


@dataclass
class _Queue:
    """Launches in a straight line."""

    when_halted: bool = False
    items: list[Kernel | Launch | Rounds] = field(default_factory=list)
    serial: Kernel | None = None
    """The last kernel of one thread, if no scalar has changed since."""
    computed: dict[str, str] = field(default_factory=dict)
    """The invariants that it has worked out, by their text."""

    def launches(self) -> tuple[Launch | Rounds, ...]:
        return tuple(one.launch() if isinstance(one, Kernel) else one for one in self.items)


class Stager:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.plan = memory, memory.plan
        self.kernels: list[Kernel] = []
        self.calls: dict[str, RoutineCall] = {}
        for store in self.plan.stores:
            memory.name(store)

    def stage(self, namespace: str) -> Launches:
        plan, memory, ports = self.plan, self.memory, self.plan.ports
        step, undo = _Queue(), _Queue(when_halted=True)
        self._begin(step)
        self._actions(step, plan.actions)
        swaps = self._end(step)
        if plan.program.stepping:
            for pick in plan.undo:
                self._pick(undo, pick, back=True)
        else:
            self._clear(undo, ports.results)
        undoing = tuple(one for one in undo.launches() if isinstance(one, Launch))

        def names(stores: Iterable[Store]) -> tuple[str, ...]:
            return tuple(map(memory.name, stores))

        waits = self.calls or any(isinstance(item, Rounds) for item in step.items)
        numbers = [name for name, logical in memory.invariants.items() if not logical]
        return Launches(
            namespace=namespace,
            topology=plan.program.topology,
            halo=_widest(plan),
            fields={
                memory.name(s): s.place
                for s in (*plan.stores, *memory.buffers)
                if s.place != SCALAR
            },
            parts=memory.parts,
            numbers=(*names(s for s in plan.stores if s.place == SCALAR), *numbers),
            truths=len(memory.invariants) - len(numbers),
            scalars=names(ports.scalars),
            constants=names(ports.constants),
            arguments=names(ports.arguments),
            exported=names(ports.arguments if plan.program.stepping else ports.results),
            start=() if plan.program.stepping else undoing,
            step=step.launches(),
            replay=0 if waits else memory.block.replay,
            swaps=swaps,
            undo=undoing,
            calls=self.calls,
        )

    def _name(self, wish: str) -> str:
        return self.memory.names.of(object(), wish)

    def _add(self, queue: _Queue, kernel: Kernel) -> Kernel:
        kernel.when_halted = queue.when_halted
        queue.items.append(kernel)
        self.kernels.append(kernel)
        return kernel

    def _early(self, queue: _Queue) -> Kernel:
        """Where to work with scalars alone, which need not wait for fields."""
        if queue.serial is None:
            name = self._name("update_scalars")
            queue.serial = self._add(queue, Kernel(self.memory, name, "Update the scalars."))
            queue.computed = {}
        return queue.serial

    def _now(self, queue: _Queue) -> Kernel:
        """Where one thread can work after all that has been queued."""
        if queue.items and queue.serial is not queue.items[-1]:
            queue.serial = None
        return self._early(queue)

    def _over(self, queue: _Queue, extents: Sequence[Extent], wish: str, purpose: str) -> Kernel:
        if not extents:
            return self._now(queue)
        return self._add(queue, Kernel(self.memory, self._name(wish), purpose, extents))

    def _whole(self, place: str) -> list[Extent]:
        return [self.memory.extent(place, axis) for axis in axes_of(place)]

    def _alike(self, stores: Iterable[Store]) -> dict[str, list[Store]]:
        groups = defaultdict(list)
        for store in stores:
            groups[points_of(store.place, self.plan.program.topology)].append(store)
        return groups

    def _listed(self, stores: Iterable[Store]) -> str:
        return ", ".join(map(self.memory.name, stores))

    def _begin(self, queue: _Queue) -> None:
        kernel = Kernel(self.memory, "begin_step", "Read the clock, and work out what is shared.")
        queue.serial = self._add(queue, kernel)
        t, dt, n = map(kernel.point, self.plan.ports.clock)
        length = "scalar->clock.dt"
        if self.plan.program.stepping == "adaptive":
            kernel.body.line(
                "if (scalar->clock.time >= scalar->clock.until) return scalar->clock.halt(0);"
            )
            length = "scalar->clock.until - scalar->clock.time"
        kernel.body.line(f"{t} = scalar->clock.time;", f"{dt} = {length};")
        kernel.body.line(f"{n} = double(scalar->clock.done);")

    def _end(self, queue: _Queue) -> tuple[tuple[str, str], ...]:
        ports, stepping = self.plan.ports, self.plan.program.stepping
        kernel = self._now(queue)
        if kernel.name != "begin_step":
            kernel.name = "end_step"
        kernel.purpose += " Stop at a failed guard, or else move the clock on."
        for status, broken in ports.guards:
            kernel.body.line(
                f"if ({kernel.point(broken)} > 0.0) return scalar->clock.halt({status});"
            )
        pairs = zip(ports.arguments, ports.results, strict=False) if stepping else ()
        swaps = self._swap(queue, list(pairs))
        taken = (ports.results[-1], ports.clock[1]) if stepping == "adaptive" else ()
        kernel.body.line(f"scalar->clock.tick({', '.join(map(kernel.point, taken))});")
        return swaps

    def _swap(
        self, queue: _Queue, pairs: Sequence[tuple[Store, Store]]
    ) -> tuple[tuple[str, str], ...]:
        """Copy the scalars, and leave the arrays to the host."""
        name = self.memory.name
        for old, new in pairs:
            if old.place == SCALAR:
                self._now(queue).body.line(f"scalar->{name(old)} = scalar->{name(new)};")
        return tuple((name(old), name(new)) for old, new in pairs if old.place != SCALAR)

    def _actions(self, queue: _Queue, actions: Sequence[Action]) -> None:
        for action in actions:
            match action:
                case Nest():
                    self._nest(queue, action)
                case Fill():
                    self._fill(queue, action)
                case Pick():
                    self._pick(queue, action)
                case Invocation():
                    self._call(queue, action)
                case Repeat():
                    body = _Queue()
                    self._actions(body, action.body)
                    swaps = self._swap(body, action.swaps)
                    finished = self.memory.name(action.finished)
                    queue.items.append(
                        Rounds(
                            limit=action.limit, body=body.launches(), swaps=swaps, finished=finished
                        )
                    )
                    queue.serial = None

    def _call(self, queue: _Queue, call: Invocation) -> None:
        loan, name = Loan(self.memory, call), self._name(f"call_{call.served.signature.name}")
        self.calls[name] = loan.described()
        loan.copy(partial(self._over, queue), back=False)
        queue.items.append(Launch(kind="call", kernel=name, block=(1, 1), extents=(), arrays=()))
        queue.serial = None
        loan.copy(partial(self._over, queue), back=True)

    def _nest(self, queue: _Queue, nest: Nest) -> None:
        memory = self.memory
        invariants: dict[Local, str] = {}

        def scalar(leaf: Local | Read | AtStart) -> str:
            if isinstance(leaf, Local):
                return invariants[leaf]
            assert isinstance(leaf, Read) and isinstance(leaf.source, Store)
            return f"scalar->{memory.name(leaf.source)}"

        for statement in nest.statements() if nest.over == SCALAR else nest.invariants:
            target, value = statement.target, expression(statement.value, scalar)
            body = self._early(queue).body
            if isinstance(target, Local):
                if value not in queue.computed:
                    name = memory.names.of(target, target.name)
                    memory.invariants[name] = target.logical
                    queue.computed[value] = f"scalar->{name}"
                    body.line(f"scalar->{name} = {value};")
                invariants[target] = queue.computed[value]
            elif isinstance(target, Store):
                body.line(f"scalar->{memory.name(target)} = {value};")
        if nest.over == SCALAR:
            return

        targets = (statement.target for statement in nest.statements())
        kept = {one: Store(one.name, nest.over) for one in targets if isinstance(one, Buffer)}
        memory.buffers += kept.values()
        for one in nest.passes:
            march = chosen_march(nest, one, memory.block)
            shared = memory, nest, one, invariants, kept
            self._pass(queue, MarchWriter(march, *shared) if march else PassWriter(*shared))

    def _pass(self, queue: _Queue, writer: PassWriter) -> None:
        memory = self.memory
        for store, (lowered, _) in writer.flags.items():
            self._early(queue).body.line(f"scalar->{memory.name(store)} = {lowered!r};")
        self._add(queue, writer.write())
        if writer.flags:
            queue.serial = None
        if writer.totals:
            self._add(queue, writer.fold())
            kernel = self._now(queue)
            for store, parts in writer.parts.items():
                kernel.body.line(f"{kernel.point(store)} = {kernel.array(parts)}[0];")

    def _fill(self, queue: _Queue, fill: Fill) -> None:
        for axis in range(3):
            due = (store for store in fill.stores if needs_filling(self.memory, store, axis))
            for place, stores in self._alike(due).items():
                kernel = self._over(
                    queue,
                    lines_across(self.memory, place, axis),
                    f"fill_{self.memory.name(stores[0])}_{AXES[axis]}",
                    f"Apply the boundaries of {self._listed(stores)} along {AXES[axis]}.",
                )
                write_fill(kernel, stores, axis)

    def _pick(self, queue: _Queue, pick: Pick, *, back: bool = False) -> None:
        level, name = pick.level, self.memory.name(pick.target)
        kernel = self._over(
            queue,
            self._whole(pick.target.place),
            f"{'restore' if back else 'pick'}_{name}",
            f"{'Put back' if back else 'Copy'} a level of {self.memory.name(level.source)}.",
        )
        fixed = {
            level.axis: self.memory.last(level.source.place, level.axis) if level.high else "0"
        }
        there = kernel.point(level.source, fixed=fixed, writes=back)
        here = kernel.point(pick.target, writes=not back)
        with kernel.each_point():
            kernel.body.line(f"{there} = {here};" if back else f"{here} = {there};")

    def _clear(self, queue: _Queue, results: Sequence[Store]) -> None:
        """A component gives zeros until it is applied, and when it is refused."""
        for place, stores in self._alike(results).items():
            wish, purpose = f"clear_{self.memory.name(stores[0])}", f"Clear {self._listed(stores)}."
            kernel = self._over(queue, self._whole(place), wish, purpose)
            with kernel.each_point():
                kernel.body.line(*(f"{kernel.point(s, writes=True)} = 0.0;" for s in stores))


def _widest(plan: Plan) -> tuple[int, ...]:
    """The halo that memory holds, which must have room for the rim of every pass."""
    spans = [one.span for a in walk(plan.actions) if isinstance(a, Nest) for one in a.passes]
    return tuple(
        max([halo, *(abs(end) for span in spans for end in span[axis])])
        for axis, halo in enumerate(plan.halo)
    )
