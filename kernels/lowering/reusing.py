"""Compute a costly term once: before a loop that does not change it, and for all who want it.

A nest looks through every term down to stored fields. Left at that, each round of Newton's method
would work out again all the physics that led up to it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from weatherproof.kernels.lowering.nest import Write, plan_nest
from weatherproof.kernels.lowering.opaque import Invocation
from weatherproof.kernels.lowering.plan import Action, Nest, Pick, Repeat, walk
from weatherproof.kernels.lowering.regions import may_be_free
from weatherproof.kernels.lowering.terms import (
    Assignment,
    Offset,
    Store,
    Term,
    Use,
    beneath,
)
from weatherproof.schemas.graph import LIBRARY_CALLS
from weatherproof.schemas.targets import Lowering

Loops = tuple[Repeat, ...]


@dataclass(eq=False)
class _Site:
    """A nest that there is, or one that is to come just before a loop."""

    over: str
    loops: Loops
    order: tuple[int, int]
    nest: Nest | None = None
    writes: list[Write] = field(default_factory=list)
    stored: dict[Term, Write] = field(default_factory=dict)
    changed: bool = False


def reuse_terms(actions: list[Action], topology: str, options: Lowering) -> list[Action]:
    reuse = _Reuse(actions, topology, options)
    reuse.choose()
    if not any(site.changed for site in reuse.sites.values()):
        return actions
    shared = reuse.planned(actions)
    return reuse.planned(actions) if reuse.drop_unread(shared) else shared


def _within(actions: Sequence[Action], loops: Loops = ()) -> Iterator[tuple[Action, Loops]]:
    for action in actions:
        yield action, loops
        if isinstance(action, Repeat):
            yield from _within(action.body, (*loops, action))


def _written(loop: Repeat) -> set[Store]:
    stores = set[Store]()
    for action in walk([loop]):
        if isinstance(action, Repeat):
            stores.update(carried for carried, _ in action.swaps)
        elif isinstance(action, Nest):
            stores.update(action.made())
        elif isinstance(action, Pick):
            stores.add(action.target)
        elif isinstance(action, Invocation):
            stores.update([*action.results, action.status])
    return stores


class _Reuse:
    def __init__(self, actions: Sequence[Action], topology: str, options: Lowering) -> None:
        self.topology, self.options = topology, options
        self.sites: dict[Nest, _Site] = {}
        self.before: dict[Repeat, dict[str, _Site]] = defaultdict(dict)
        self.position: dict[Action, int] = {}
        for position, (action, loops) in enumerate(_within(actions)):
            self.position[action] = position
            if isinstance(action, Nest) and action.planned_from:
                writes, stored = action.planned_from
                site = _Site(action.over, loops, (position, 0), action, [*writes], dict(stored))
                self.sites[action] = site
        values = [write.value for site in self.sites.values() for write in site.writes]
        self.terms, self.free = beneath(values), may_be_free(values, options)
        written = {loop: _written(loop) for loop in self.position if isinstance(loop, Repeat)}
        self.changed_by: dict[Term, set[Repeat]] = {}
        self.calling = set[Term]()
        for term in self.terms:
            loops_of = {loop for loop, stores in written.items() if term.store in stores}
            loops_of.update(written if term.starts else ())  # it is known only in its own sweep
            self.changed_by[term] = loops_of.union(*(self.changed_by[a.term] for a in term.args))
            own = term.operator in LIBRARY_CALLS and term.axes
            if own or any(arg.term in self.calling for arg in term.args):
                self.calling.add(term)

    def choose(self) -> None:
        """From the results down, so that what is stored is the last that its readers share."""
        wanted: dict[Term, dict[_Site, set[Offset]]] = defaultdict(lambda: defaultdict(set))
        for site in self.sites.values():
            for write in site.writes:
                wanted[write.value.term][site].add(write.value.offset)
        for term in reversed(self.terms):
            wants = {site: at for site, at in wanted[term].items() if term not in site.stored}
            free = term in self.free and not any(site.loops for site in wants)
            if term.args and term.cost > self.options.threshold and not (term.logical or free):
                self._settle(term, wants)
            for site, offsets in wants.items():
                if term not in site.stored:
                    for arg in term.args:
                        wanted[arg.term][site].update(arg.moved(at).offset for at in offsets)

    def _settle(self, term: Term, wants: dict[_Site, set[Offset]]) -> None:
        """Sites can share it if it is at the same points, and no loop changes it between them."""
        makers: dict[tuple[Loops, str, Offset], _Site] = {}
        for site in sorted(wants, key=lambda site: site.order):
            if len(wants[site]) > 1:
                continue
            (offset,) = wants[site]
            loops = tuple(loop for loop in site.loops if loop in self.changed_by[term])
            over = "".join(at if a in term.axes else "-" for a, at in enumerate(site.over))
            key, repeated = (loops, over, offset), loops != site.loops
            if repeated and key not in makers:
                makers[key] = self._before(site.loops[len(loops)], loops, over)
                wants.setdefault(makers[key], set()).add(offset)
            if key in makers and (repeated or term in self.calling):
                site.stored[term] = self._write(makers[key], Use(term, offset))
                site.changed = True
            elif over == site.over and not (site.nest and site.nest.recurrence):
                makers.setdefault(key, site)

    def _before(self, loop: Repeat, loops: Loops, over: str) -> _Site:
        order = (self.position[loop], -over.count("-"))
        return self.before[loop].setdefault(over, _Site(over, loops, order))

    def _write(self, site: _Site, value: Use) -> Write:
        """One that there is will do, unless a loop or a wall is going to alter its store."""
        for write in site.writes:
            lasts = isinstance(write.store.producer, Assignment | None) and not write.store.walls
            if write.value == value and lasts and not write.reduction:
                return write
        site.writes.append(Write(Store(value.term.name or "kept", site.over), value))
        site.changed = True
        return site.writes[-1]

    def drop_unread(self, actions: Sequence[Action]) -> bool:
        """A term that was kept for a later nest may now be beneath one that is kept too."""
        nests = (action for action in walk(actions) if isinstance(action, Nest))
        read = {store for nest in nests for store in nest.read()}
        dropped = False
        for site in self.sites.values():
            writes = [w for w in site.writes if w.store.producer or w.store in read]
            if writes and writes != site.writes:
                site.writes, site.changed, dropped = writes, True, True
        return dropped

    def planned(self, actions: Sequence[Action]) -> list[Action]:
        found: list[Action] = []
        for action in actions:
            if isinstance(action, Repeat):
                first = sorted(self.before[action].values(), key=lambda site: site.order)
                body = self.planned(action.body)
                found += map(self._nest, first)
                found.append(Repeat(action.limit, body, action.swaps, action.finished))
            elif isinstance(action, Nest) and action in self.sites:
                found.append(self._nest(self.sites[action]))
            else:
                found.append(action)
        return found

    def _nest(self, site: _Site) -> Nest:
        if site.nest and not site.changed:
            return site.nest
        recurrence = site.nest.recurrence if site.nest else None
        return plan_nest(
            site.over, site.writes, site.stored, self.options, recurrence, self.topology
        )
