"""Inline calls. What is left is terms, and the stores that stand where terms cannot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from weatherproof.kernels.lowering.calls import settle
from weatherproof.kernels.lowering.footprint import offsets
from weatherproof.kernels.lowering.naming import name_of
from weatherproof.kernels.lowering.opaque import Invocation, Served, refusal, statuses
from weatherproof.kernels.lowering.stages import Stages
from weatherproof.kernels.lowering.terms import (
    HERE,
    Assignment,
    Iteration,
    Level,
    Recurrence,
    Store,
    Terms,
    Use,
    Wall,
)
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import (
    CLOCK,
    SCALAR,
    Call,
    Constant,
    Edge,
    Extend,
    Input,
    Loop,
    Map,
    Node,
    Port,
    Program,
    Reduce,
    Require,
    Result,
    Shift,
    Sweep,
)


@dataclass
class Flat:
    clock: list[Store]
    scalars: list[Store]
    constants: list[Store]
    arguments: list[Store]
    terms: Terms
    results: list[Store] = field(default_factory=list)
    """After the program's results comes the step taken, if it is adaptive."""
    guards: list[tuple[int, Store]] = field(default_factory=list)
    """A status, and a scalar that is above zero when it applies. The first that does is given."""
    statuses: tuple[str, ...] = ()
    """What each status means, from 1."""
    inlined: set[int] = field(default_factory=set)


@dataclass
class _Check:
    guard: str
    held: Use
    place: str
    of_routine: bool = False
    """Such a check comes first, since what is computed after a refusal means nothing."""


def pins(place: str, walls: Sequence[Wall]) -> bool:
    """Whether the walls set points of the field itself."""
    return any(place[wall.axis] == "f" and wall.rule in ("odd", "fixed") for wall in walls)


def inline(program: Program, calls: Mapping[int, Served], *, fuse_stages: bool) -> Flat:
    return _Inliner(program, calls, fuse_stages=fuse_stages).run()


class _Inliner:
    def __init__(self, program: Program, calls: Mapping[int, Served], *, fuse_stages: bool) -> None:
        def stores(ports: Sequence[Port]) -> list[Store]:
            return [Store(port.name, port.place) for port in ports]

        self.program, self.terms = program, Terms()
        clock = [Store(name, SCALAR) for name in CLOCK]
        ports = (program.scalars, program.constants, program.arguments)
        scalars, constants, arguments = map(stores, ports)
        self.flat = Flat(clock, scalars, constants, arguments, self.terms)
        self.stages = None if fuse_stages else Stages(program)
        self.inputs = [*clock, *self.flat.scalars, *self.flat.constants, *self.flat.arguments]
        self.calls, self.invocations = calls, dict[object, Invocation]()
        self.within: list[Sweep | Loop] = []
        self.guards = self.flat.statuses = statuses(program, calls)
        self.made: dict[object, Store] = {}
        self.zero, self.one = self.terms.constant(0), self.terms.constant(1)

    def run(self) -> Flat:
        program, flat = self.program, self.flat
        entry = program.functions[-1]
        logical = {
            node.position for node in entry.nodes if isinstance(node, Input) and node.logical
        }
        loads = [self.terms.load(store) for store in self.inputs]
        inputs = [self.is_set(use) if n in logical else use for n, use in enumerate(loads)]
        checks: list[_Check] = []
        values = self.call(len(program.functions) - 1, inputs, checks)
        suffix = "_next" if program.stepping else ""
        outputs = [(port.name + suffix, port.place) for port in program.results]
        for (name, place), value in zip([*outputs, ("dt_taken", SCALAR)], values, strict=False):
            flat.results.append(self.result(name, place, value))
        found = [
            (not check.of_routine, 1 + self.guards.index(check.guard), self.broken(check))
            for check in checks
            if check.guard in self.guards
        ]
        flat.guards = list(dict.fromkeys(one[1:] for one in sorted(found, key=lambda f: f[:2])))
        if self.invocations:
            roots = [*flat.results, *(store for _, store in flat.guards)]
            settle(list(self.invocations.values()), roots, program.topology, self.stored)
        return flat

    def is_set(self, value: Use) -> Use:
        return self.terms.apply("gt", value, self.zero)

    def as_number(self, value: Use) -> Use:
        return (
            self.terms.apply("where", value, self.one, self.zero) if value.term.logical else value
        )

    def result(self, name: str, place: str, value: Use) -> Store:
        """A store that nothing else will claim. One that is already being filled will do."""
        store = value.term.store
        free = store and isinstance(store.producer, Assignment) and store not in self.flat.results
        if store and free and (value.offset, store.place) == (HERE, place):
            store.name = name
            return store
        return Store(name, place, Assignment(self.as_number(value), place))

    def stored(self, name: str, place: str, value: Use, walls: tuple[Wall, ...] = ()) -> Store:
        store = value.term.store
        if store and value.offset == HERE and store.place == place and walls in ((), store.walls):
            return store
        key = (value, place, walls)
        return self.made.setdefault(key, Store(name, place, Assignment(value, place), walls))

    def reduced(self, name: str, operator: str, value: Use, over: str) -> Store:
        if over == SCALAR:
            return self.stored(name, SCALAR, value)
        key = (operator, value, over)
        return self.made.setdefault(key, Store(name, SCALAR, Assignment(value, over, operator)))

    def broken(self, check: _Check) -> Store:
        flag = self.terms.apply("where", check.held, self.zero, self.one)
        return self.reduced(f"{self.guard_name(check)}_failed", "max", flag, check.place)

    def guard_name(self, check: _Check) -> str:
        return f"guard{1 + self.guards.index(check.guard)}"

    def call(self, number: int, inputs: Sequence[Use], checks: list[_Check]) -> list[Use]:
        function = self.program.functions[number]
        if number in self.calls:
            return self.invoke(number, inputs, checks)
        if function.reads:
            raise WeatherproofError(
                "source_needed",
                f"`{function.name}` of {function.spec_id} has no body, so it cannot be generated",
                hint="give your own code for it, with `--source`",
            )
        self.flat.inlined.add(number)
        values: list[list[Use]] = []
        for node in function.nodes:
            args = [] if isinstance(node, Result) else [values[arg][0] for arg in node.args]
            match node:
                case Input():
                    made = [inputs[node.position]]
                case Result():
                    made = [values[node.args[0]][node.position]]
                case Call() if self.stages and not self.within:
                    for at, arg in enumerate(node.args):
                        if self.stages.is_a_stage(node.function, args[at]):
                            name, place = self.name_of(args[at]), function.nodes[arg].place
                            args[at] = self.terms.load(self.stored(name, place, args[at]))
                    made = self.call(node.function, args, checks)
                    self.stages.note(node.function, made)
                case Call():
                    made = self.call(node.function, args, checks)
                case Sweep():
                    made = self.sweep(node, args, checks)
                case Loop():
                    made = self.loop(node, args, checks)
                case Require():
                    checks.append(_Check(node.guard, args[0], node.place))
                    made = []
                case _:
                    made = [self.field(node, args)]
            if node.name and made and not isinstance(node, Shift | Input | Call | Sweep | Loop):
                term = made[0].term
                term.called = term.called or node.name
                term.directions.add(function.direction)
                is_new = self.stages is None or term.store not in self.made.values()
                if term.store and term.store.producer and isinstance(node, Result) and is_new:
                    term.store.name = node.name
            values.append(made)
        return [values[result][0] for result in function.results]

    def invoke(self, number: int, inputs: Sequence[Use], checks: list[_Check]) -> list[Use]:
        terms, served = self.terms, self.calls[number]
        signature = served.signature
        for outer in self.within:
            if isinstance(outer, Sweep):
                why = "it is called in a sweep, which has one level at a time"
                raise refusal(signature, why, "replace the function that holds the sweep")
            if signature.guards and outer.place != SCALAR:
                why = "it has guards, and is called in a loop that points leave one by one"
                raise refusal(signature, why, "replace the function that holds the loop")
        values = [self.as_number(inputs[argument.position]) for argument in served.inputs]
        if (key := (number, *values)) not in self.invocations:
            status = Store(f"{signature.name}_status", SCALAR)
            made = Invocation(served, values, bool(self.program.functions[number].reads), status)
            self.invocations[key] = status.producer = made
            made.results = [Store(one.name, one.place, made) for one in served.outputs]
        call = self.invocations[key]

        code = terms.load(call.status)
        known = terms.apply("eq", code, self.zero)
        for position, guard in enumerate(signature.guards, 1):
            if guard in self.guards:
                failed = terms.apply("eq", code, terms.constant(position))
                checks.append(_Check(guard, terms.apply("not", failed), SCALAR, of_routine=True))
                known = terms.apply("or", known, failed)
        checks.append(_Check(signature.failure, known, SCALAR, of_routine=True))
        loads = zip(served.outputs, map(terms.load, call.results), strict=True)
        return [self.is_set(load) if output.logical else load for output, load in loads]

    def inside(self, node: Sweep | Loop, inputs: Sequence[Use], checks: list[_Check]) -> list[Use]:
        self.within.append(node)
        values = self.call(node.function, inputs, checks)
        self.within.pop()
        return values

    def field(self, node: Node, args: Sequence[Use]) -> Use:
        terms = self.terms
        match node:
            case Constant():
                value = terms.constant(node.value)
                return self.is_set(value) if node.logical else value
            case Map():
                return args[0] if node.operator == "copy" else terms.apply(node.operator, *args)
            case Shift():
                return args[0].moved(offsets(node))
            case Extend():
                return terms.load(self.extended(node, args))
            case Reduce():
                return terms.load(
                    self.reduced(
                        node.name or f"{node.operator}_{name_of(args[0])}",
                        node.operator,
                        args[0],
                        node.over,
                    )
                )
            case Edge():
                source = self.stored(args[0].term.name or "levels", node.over, args[0])
                level = Store(node.name or "edge", node.place, Level(source, node.axis, node.high))
                return terms.load(self.made.setdefault((source, node.axis, node.high), level))
        raise ValueError(f"a kernel cannot hold a {node.op} node")

    def extended(self, node: Extend, args: Sequence[Use]) -> Store:
        def plain(value: Use) -> Use:
            constant = value.term.operator == "constant"
            return value if constant else self.terms.load(self.stored("wall", SCALAR, value))

        walls = tuple(
            Wall(
                side.axis,
                side.high,
                side.rule,
                None if side.value is None else plain(args[side.value]),
            )
            for side in node.sides
        )
        store = args[0].term.store
        if store in self.inputs and store and (args[0].offset, store.place) == (HERE, node.place):
            # An input's own halo is free to take the first rules that are asked of it. Only the
            # state may have a wall face set in place, since nothing sees the state unextended.
            state = self.program.stepping and store in self.flat.arguments
            ready = all(
                w.value is None or w.value.term.store in (None, *self.inputs) for w in walls
            )
            if not store.walls and ready and (state or not pins(node.place, walls)):
                store.walls = walls
        return self.stored(node.name or self.name_of(args[0]), node.place, args[0], walls)

    def name_of(self, stage: Use) -> str:
        """One that the author did not name is called after the field that it starts from."""
        first = stage.term
        while first.args:
            first = first.args[0].term
        if first.store is None or first.store not in self.flat.arguments:
            return stage.term.name or "stage"
        return stage.term.name or f"stage_{first.store.name}"

    def sweep(self, node: Sweep, args: Sequence[Use], checks: list[_Check]) -> list[Use]:
        terms = self.terms
        count = len(self.program.functions[node.function].results)
        recurrence = Recurrence(node.axis, node.upward, node.place)
        stores = [Store("levels", node.place, recurrence) for _ in range(count)]
        back = tuple((-1 if node.upward else 1) * (axis == node.axis) for axis in range(3))
        first = terms.at_start(recurrence)
        previous = [
            terms.apply("where", first, seed, terms.load(store).moved(back))
            for seed, store in zip(args, stores, strict=False)
        ]
        inner: list[_Check] = []
        values = self.inside(node, [*previous, *args[count:]], inner)
        recurrence.outputs = list(zip(stores, values, strict=True))
        # The guards look at the finished levels, in a later nest.
        checks += [_Check(check.guard, check.held, node.place) for check in inner]
        return [terms.load(store) for store in stores]

    def loop(self, node: Loop, args: Sequence[Use], checks: list[_Check]) -> list[Use]:
        terms, body = self.terms, self.program.functions[node.function]
        ends = [body.nodes[result] for result in body.results[:-1]]
        count = len(ends)
        carried = [Store(end.name or "carried", end.place) for end in ends]
        done = Store("done", node.place)
        was_done = self.is_set(terms.load(done))
        inner: list[_Check] = []
        before = [terms.load(store) for store in carried]
        *after, now = self.inside(node, [*before, *args[count:]], inner)
        is_done = self.as_number(terms.apply("or", was_done, now))

        following = [
            terms.apply("where", was_done, a, b) for a, b in zip(before, after, strict=True)
        ]
        finished = Store("finished", SCALAR)
        carried += [done, finished]
        following += [is_done, terms.load(self.reduced("all_done", "min", is_done, node.place))]
        for check in (check for check in inner if check.guard in self.guards):
            place = "".join(map(max, check.place, node.place))
            excused = _Check(check.guard, terms.apply("or", was_done, check.held), place)
            carried.append(latch := Store(f"{self.guard_name(check)}_ever_failed", SCALAR))
            following.append(
                terms.apply("max", terms.load(latch), terms.load(self.broken(excused)))
            )
            never = terms.apply("not", self.is_set(terms.load(latch)))
            checks.append(replace(check, held=never, place=SCALAR))
        checks.append(_Check(node.guard, self.is_set(terms.load(finished)), SCALAR))

        iteration = Iteration(
            node.limit,
            carried,
            [*args[:count], *[self.zero] * (len(carried) - count)],
            [
                Store(f"{store.name}_next", store.place, Assignment(value, store.place))
                for store, value in zip(carried, following, strict=True)
            ],
            finished,
        )
        for store in carried:
            store.producer = iteration
        return before
