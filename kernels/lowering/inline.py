"""Inline calls. What is left is terms, and the stores that stand where terms cannot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from weatherproof.kernels.lowering.calls import settle
from weatherproof.kernels.lowering.opaque import Invocation, Served, refusal, statuses
from weatherproof.kernels.lowering.plan import Flat
from weatherproof.kernels.lowering.stages import Stages
from weatherproof.kernels.lowering.terms import (
    Assignment,
    Iteration,
    Recurrence,
    Store,
    Terms,
    Use,
)
from weatherproof.kernels.lowering.values import Values
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import (
    CLOCK,
    SCALAR,
    Call,
    Input,
    Loop,
    Port,
    Program,
    Require,
    Result,
    Shift,
    Sweep,
)


@dataclass
class _Check:
    guard: str
    held: Use
    place: str
    of_routine: bool = False
    """Such a check comes first, since what is computed after a refusal means nothing."""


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
        self.values = Values(program, self.flat)
        self.calls, self.invocations = calls, dict[object, Invocation]()
        self.within: list[Sweep | Loop] = []
        self.guards = self.flat.statuses = statuses(program, calls)

    def run(self) -> Flat:
        program, flat = self.program, self.flat
        entry = program.functions[-1]
        logical = {
            node.position for node in entry.nodes if isinstance(node, Input) and node.logical
        }
        loads = [self.terms.load(store) for store in flat.inputs]
        inputs = [self.values.is_set(use) if n in logical else use for n, use in enumerate(loads)]
        checks: list[_Check] = []
        values = self.call(len(program.functions) - 1, inputs, checks)
        suffix = "_next" if program.stepping else ""
        outputs = [(port.name + suffix, port.place) for port in program.results]
        for (name, place), value in zip([*outputs, ("dt_taken", SCALAR)], values, strict=False):
            flat.results.append(self.values.result(name, place, value))
        found = [
            (not check.of_routine, 1 + self.guards.index(check.guard), self.broken(check))
            for check in checks
            if check.guard in self.guards
        ]
        flat.guards = list(dict.fromkeys(one[1:] for one in sorted(found, key=lambda f: f[:2])))
        if self.invocations:
            roots = [*flat.results, *(store for _, store in flat.guards)]
            settle(list(self.invocations.values()), roots, program.topology, self.values.stored)
        return flat

    def broken(self, check: _Check) -> Store:
        flag = self.terms.apply("where", check.held, self.values.zero, self.values.one)
        return self.values.reduced(f"{self.guard_name(check)}_failed", "max", flag, check.place)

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
                            name = self.values.stage_name(args[at])
                            place = function.nodes[arg].place
                            args[at] = self.terms.load(self.values.stored(name, place, args[at]))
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
                    made = [self.values.field(node, args)]
            if node.name and made and not isinstance(node, Shift | Input | Call | Sweep | Loop):
                term = made[0].term
                term.called = term.called or node.name
                term.directions.add(function.direction)
                is_new = self.stages is None or term.store not in self.values.made.values()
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
        values = [self.values.as_number(inputs[argument.position]) for argument in served.inputs]
        if (key := (number, *values)) not in self.invocations:
            status = Store(f"{signature.name}_status", SCALAR)
            made = Invocation(served, values, bool(self.program.functions[number].reads), status)
            self.invocations[key] = status.producer = made
            made.results = [Store(one.name, one.place, made) for one in served.outputs]
        call = self.invocations[key]

        code = terms.load(call.status)
        known = terms.apply("eq", code, self.values.zero)
        for position, guard in enumerate(signature.guards, 1):
            if guard in self.guards:
                failed = terms.apply("eq", code, terms.constant(position))
                checks.append(_Check(guard, terms.apply("not", failed), SCALAR, of_routine=True))
                known = terms.apply("or", known, failed)
        checks.append(_Check(signature.failure, known, SCALAR, of_routine=True))
        loads = zip(served.outputs, map(terms.load, call.results), strict=True)
        return [self.values.is_set(load) if output.logical else load for output, load in loads]

    def inside(self, node: Sweep | Loop, inputs: Sequence[Use], checks: list[_Check]) -> list[Use]:
        self.within.append(node)
        values = self.call(node.function, inputs, checks)
        self.within.pop()
        return values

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
        was_done = self.values.is_set(terms.load(done))
        inner: list[_Check] = []
        before = [terms.load(store) for store in carried]
        *after, now = self.inside(node, [*before, *args[count:]], inner)
        is_done = self.values.as_number(terms.apply("or", was_done, now))

        following = [
            terms.apply("where", was_done, a, b) for a, b in zip(before, after, strict=True)
        ]
        finished = Store("finished", SCALAR)
        carried += [done, finished]
        following += [
            is_done,
            terms.load(self.values.reduced("all_done", "min", is_done, node.place)),
        ]
        for check in (check for check in inner if check.guard in self.guards):
            place = "".join(map(max, check.place, node.place))
            excused = _Check(check.guard, terms.apply("or", was_done, check.held), place)
            carried.append(latch := Store(f"{self.guard_name(check)}_ever_failed", SCALAR))
            following.append(
                terms.apply("max", terms.load(latch), terms.load(self.broken(excused)))
            )
            never = terms.apply("not", self.values.is_set(terms.load(latch)))
            checks.append(replace(check, held=never, place=SCALAR))
        checks.append(_Check(node.guard, self.values.is_set(terms.load(finished)), SCALAR))

        iteration = Iteration(
            node.limit,
            carried,
            [*args[:count], *[self.values.zero] * (len(carried) - count)],
            [
                Store(f"{store.name}_next", store.place, Assignment(value, store.place))
                for store, value in zip(carried, following, strict=True)
            ],
            finished,
        )
        for store in carried:
            store.producer = iteration
        return before
