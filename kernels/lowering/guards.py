"""Check together the guards that give one status, in a nest that there is anyway."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial, reduce
from itertools import product

from weatherproof.kernels.lowering.plan import Flat
from weatherproof.kernels.lowering.terms import NO_RIM, Assignment, Store, Use, points_of
from weatherproof.schemas.graph import SCALAR


def gather_guards(flat: Flat, phases: Mapping[Store, int], topology: str) -> None:
    """A guard on the faces between walls, alone in its nest, moves to the cells on either side."""
    terms, guards = flat.terms, {store for _, store in flat.guards}
    nests = {
        (phase, points_of(store.producer.over, topology))
        for store, phase in phases.items()
        if isinstance(store.producer, Assignment)
        and store.producer.rim == NO_RIM
        and store not in guards
    }
    groups: dict[tuple[int, object], list[Store]] = defaultdict(list)
    for status, store in flat.guards:
        over = _points(store, topology)
        if (phases[store], over) not in nests and (phases[store], over.replace("f", "c")) in nests:
            over = over.replace("f", "c")
        groups[status, store if over == SCALAR else (phases[store], over)].append(store)

    flat.guards = []
    for (status, key), (store, *others) in groups.items():
        if not isinstance(key, tuple) or (not others and key[1] == _points(store, topology)):
            flat.guards.append((status, store))
            continue
        # Each value is 0 where a condition holds, and else 1. Those on like points become one.
        alike: dict[tuple[str, object], list[Use]] = defaultdict(list)
        for one in (store, *others):
            assert isinstance(one.producer, Assignment)
            held = one.producer.value.term.args[0].moved(one.producer.value.offset)
            alike[_points(one, topology), held.term.reach].append(held)
        flags: list[Use] = []
        for (own, _), conditions in alike.items():
            held = reduce(partial(terms.apply, "and"), conditions)
            flag = terms.apply("where", held, terms.constant(0), terms.constant(1))
            flag.term.called = flag.term.called or "fails"
            sides = ((0,) if a == b else (0, 1) for a, b in zip(key[1], own, strict=True))
            flags += map(flag.moved, product(*sides))
        value = reduce(partial(terms.apply, "max"), flags)
        flat.guards.append((status, Store(store.name, SCALAR, Assignment(value, key[1], "max"))))


def _points(guard: Store, topology: str) -> str:
    assert isinstance(guard.producer, Assignment)
    return points_of(guard.producer.over, topology)
