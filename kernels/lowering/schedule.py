"""Order the work: fuse into one nest all that can be computed without waiting for a store."""

from collections import defaultdict

from weatherproof.kernels.lowering.guards import gather_guards
from weatherproof.kernels.lowering.nest import Write, plan_nest, plan_rim
from weatherproof.kernels.lowering.opaque import Invocation
from weatherproof.kernels.lowering.plan import Action, Fill, Flat, Pick, Repeat
from weatherproof.kernels.lowering.regions import may_be_free
from weatherproof.kernels.lowering.terms import (
    NO_RIM,
    Assignment,
    Iteration,
    Level,
    Offset,
    Recurrence,
    Rim,
    Store,
    Term,
    Use,
    axes_of,
    beneath,
    loaded,
    pins,
    points_of,
)
from weatherproof.schemas.graph import SCALAR
from weatherproof.schemas.targets import Lowering

Slot = tuple[int, str]
"""A nest: its phase, and the points that it covers."""


def schedule(flat: Flat, topology: str, options: Lowering) -> list[Action]:
    inputs = flat.inputs
    scheduler = _Scheduler(topology, options)
    if options.fuse_below:
        guards = [store for _, store in flat.guards]
        gather_guards(flat, _phases(flat.results, guards, set(inputs)), topology)
    guards = [store for _, store in flat.guards]
    return [Fill(inputs), *scheduler.produce(flat.results, guards, set(inputs))]


def _needs(store: Store) -> list[Store]:
    """The stores that must be complete before this one can be made."""
    producer = store.producer
    match producer:
        case Assignment():
            return loaded([producer.value, *(w.value for w in store.walls if w.value)])
        case Level():
            return [producer.source]
        case Recurrence():
            used = loaded([value for _, value in producer.outputs])
            return [other for other in used if other.producer is not producer]
        case Iteration():
            return loaded(producer.starts)  # the body makes whatever else it lacks
        case Invocation():
            return producer.sources
    return []


def _is_plain(store: Store) -> bool:
    """Whether it is made with no halo, and by nothing that fills one."""
    made = store.producer
    return isinstance(made, Level) or (isinstance(made, Assignment) and made.rim == NO_RIM)


class _Scheduler:
    def __init__(self, topology: str, options: Lowering) -> None:
        self.topology, self.options = topology, options

    def points(self, place: str) -> str:
        return points_of(place, self.topology)

    def produce(self, results: list[Store], others: list[Store], ready: set[Store]) -> list[Action]:
        phases = _phases(results, others, ready)
        nests: dict[Slot, list[Write]] = defaultdict(list)
        rimmed: dict[tuple[Slot, Rim], list[Write]] = defaultdict(list)
        for store, phase in phases.items():
            if isinstance(made := store.producer, Assignment):
                slot = (phase, self.points(made.over))
                writes = nests[slot] if made.rim == NO_RIM else rimmed[slot, made.rim]
                writes.append(Write(store, made.value, made.reduction))
        handed_on = self.hand_on(nests)

        actions: list[Action] = []
        ready = set(ready)
        for phase in sorted(set(phases.values())):
            earlier = {term: kept for term, (made_in, kept) in handed_on.items() if made_in < phase}
            for (nest_phase, over), writes in nests.items():
                if nest_phase == phase:
                    nest = plan_nest(over, writes, earlier, self.options, topology=self.topology)
                    actions.append(nest)
            for ((nest_phase, over), rim), writes in rimmed.items():
                if nest_phase == phase:
                    actions.append(plan_rim(over, writes, rim, self.options))
            stores = [store for store, its in phases.items() if its == phase]
            for store in stores:
                if not isinstance(store.producer, Assignment) and store not in ready:
                    actions += self.special(store, ready)
            ready.update(stores)
            actions.append(Fill([s for s in stores if _is_plain(s)]))
        return actions

    def special(self, store: Store, ready: set[Store]) -> list[Action]:
        """Make a store that no plain nest can, and any that come with it."""
        producer = store.producer
        if isinstance(producer, Level):
            return [Pick(store, producer)]
        if isinstance(producer, Invocation):
            ready.update([*producer.results, producer.status])
            return [producer, Fill(producer.results * (producer.growth == NO_RIM))]
        if isinstance(producer, Recurrence):
            writes = [Write(target, value) for target, value in producer.outputs]
            ready.update(write.store for write in writes)
            nest = plan_nest(self.points(store.place), writes, {}, self.options, producer)
            return [nest, Fill([write.store for write in writes])]
        assert isinstance(producer, Iteration)
        starts: dict[str, list[Write]] = defaultdict(list)
        for target, value in zip(producer.carried, producer.starts, strict=True):
            starts[self.points(target.place)].append(Write(target, value))
        ready.update(producer.carried)
        body = [Fill(producer.carried), *self.produce(producer.following, [], ready)]
        swaps = list(zip(producer.carried, producer.following, strict=True))
        return [
            *(plan_nest(over, writes, {}, self.options) for over, writes in starts.items()),
            Repeat(producer.limit, body, swaps, producer.finished),
            Fill(producer.carried),
        ]

    def hand_on(self, nests: dict[Slot, list[Write]]) -> dict[Term, tuple[int, Write]]:
        """Store a costly term that a later nest needs at the same points, as Runge-Kutta does."""
        wanted: dict[Term, set[tuple[Slot, Offset]]] = defaultdict(set)
        for slot, writes in nests.items():
            for write in writes:
                wanted[write.value.term].add((slot, write.value.offset))
        handed_on = {}
        values = [write.value for writes in nests.values() for write in writes]
        free = may_be_free(values, self.options)
        stages = {v.term for v in values if v.term.args and not self.options.fuse_stages}
        for term in reversed(beneath(values)):
            (phase, over), _ = min(wanted[term])
            later = {(points, at) for (its, points), at in wanted[term] if its > phase}
            whole = over != SCALAR and len(term.axes) == 3 - over.count("-")
            if (
                len(later) == 1
                and whole
                and (term.cost > self.options.threshold or term in stages)
                and not term.logical
                and term not in free
            ):
                points, offset = next(iter(later))
                if points == over and ((phase, over), offset) in wanted[term]:
                    handed_on[term] = (phase, _write(nests[phase, over], Use(term, offset), over))
                    wanted[term] = {use for use in wanted[term] if use[0][0] == phase}
            for arg in term.args:
                wanted[arg.term].update((slot, arg.moved(at).offset) for slot, at in wanted[term])
        return handed_on


def _write(writes: list[Write], value: Use, over: str) -> Write:
    """One that there is will do, as for a stage that is stored for its walls' sake."""
    for write in writes:
        store = write.store
        whole = not write.reduction and axes_of(store.place) == axes_of(over)
        if write.value == value and whole and not pins(store.place, store.walls):
            return write
    writes.append(Write(Store(value.term.name or "kept", over), value))
    return writes[-1]


def _phases(results: list[Store], others: list[Store], ready: set[Store]) -> dict[Store, int]:
    """Each store as early as it can be made; but results wait for each other, to share a nest."""
    phases: dict[Store, int] = {}
    needs: dict[Store, list[Store]] = {}
    pending = [store for store in reversed([*results, *others]) if store not in ready]
    while pending:
        store = pending[-1]
        if store not in needs:
            needs[store] = [other for other in _needs(store) if other not in ready]
            pending += [other for other in reversed(needs[store]) if other not in phases]
        else:
            phases.setdefault(pending.pop(), 1 + max((phases[n] for n in needs[store]), default=-1))
    needed = {other for others_needed in needs.values() for other in others_needed}
    free = [store for store in results if store in phases and store not in needed]
    last = max((phases[store] for store in free if store.place != SCALAR), default=0)
    phases.update({store: max(last, phases[store]) for store in free})
    return phases
