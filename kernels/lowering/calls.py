"""Settle what each routine is given, once it is known how far its results are read.

Inlined, a function can be evaluated past a wall, wherever its arguments continue. For a routine to
match that, it is called on a larger box: it cannot tell, unless it knows where the walls are.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from weatherproof.kernels.lowering.opaque import Argument, Invocation, refusal
from weatherproof.kernels.lowering.terms import (
    HERE,
    NO_RIM,
    Assignment,
    Iteration,
    Level,
    Recurrence,
    Rim,
    Store,
    Term,
    Use,
    beneath,
    loaded,
    pins,
    widest,
)
from weatherproof.schemas.graph import AXES

Reading = tuple[Use, str, Rim]
"""A value, the points at which it is wanted, and how far past their ends."""


def settle(
    invocations: Sequence[Invocation],
    roots: Sequence[Store],
    topology: str,
    stored: Callable[[str, str, Use], Store],
) -> None:
    """``invocations`` are in the order met, so each comes before all that read its results."""
    read: dict[Store, Rim] = defaultdict(lambda: NO_RIM)

    def note(value: Use, over: str, rim: Rim) -> None:
        for store, reach in _reaches(value, over, rim, topology):
            read[store] = widest(read[store], reach)

    def past_a_wall(rim: Rim) -> bool:
        return any(any(ends) and kind == "w" for ends, kind in zip(rim, topology, strict=True))

    for reading in _readings(roots, invocations):
        note(*reading)
    for call in reversed(invocations):
        growth = NO_RIM
        for result in call.results:
            growth = widest(growth, read[result])
        if past_a_wall(growth) and not call.bodiless:
            _check_can_grow(call, growth)
            call.growth = growth
        for argument, value in zip(call.served.inputs, call.values, strict=True):
            rim = call.rim(argument)
            note(value, argument.place, rim)
            call.sources.append(
                Store(argument.name, argument.place, Assignment(value, argument.place, rim=rim))
                if past_a_wall(rim) and not _is_stored(value, argument)
                else stored(argument.name, argument.place, value)
            )


def _is_stored(value: Use, argument: Argument) -> bool:
    store = value.term.store
    return store is not None and (value.offset, store.place) == (HERE, argument.place)


def _check_can_grow(call: Invocation, growth: Rim) -> None:
    signature = call.served.signature
    for axis in (axis for axis in range(3) if any(growth[axis])):
        if signature.guards or axis in signature.spanned:
            why = "its guards hold only" if signature.guards else "it is defined only"
            raise refusal(
                signature,
                f"its result is read past an end of {AXES[axis]}, and {why} between the ends",
                "give the result a boundary rule with `extend`, or replace its caller",
            )


def _readings(roots: Sequence[Store], invocations: Sequence[Invocation]) -> Iterator[Reading]:
    """All that is computed on the way to the roots, but for the routines' own arguments."""
    values = [value for call in invocations for value in call.values]
    seen, pending = set[object](), [*roots, *loaded(values)]
    while pending:
        store = pending.pop()
        if (made := store.producer) in seen:
            continue
        seen.add(made)
        found: list[Reading] = []
        match made:
            case Assignment():
                found = [(made.value, made.over, _unpinned(store))]
                pending += loaded([wall.value for wall in store.walls if wall.value])
            case Level():
                pending.append(made.source)
            case Recurrence():
                found = [(value, made.place, NO_RIM) for _, value in made.outputs]
            case Iteration():
                pairs = zip(made.starts, made.carried, strict=True)
                found = [(start, carried.place, NO_RIM) for start, carried in pairs]
                pending += made.following
        pending += loaded([value for value, _, _ in found])
        yield from found


def _unpinned(store: Store) -> Rim:
    """What is computed for a face that a wall then sets is never used."""
    ends = [[0, 0] for _ in range(3)]
    for wall in store.walls:
        if pins(store.place, [wall]):
            ends[wall.axis][wall.high] = -1
    return tuple((low, high) for low, high in ends)


def _reaches(value: Use, over: str, rim: Rim, topology: str) -> Iterator[tuple[Store, Rim]]:
    """Each store that is read, and how far past its own ends."""

    def moved(rim: Rim, by: Sequence[int]) -> Rim:
        return tuple((low - step, high + step) for (low, high), step in zip(rim, by, strict=True))

    wanted: dict[Term, Rim] = {value.term: moved(rim, value.offset)}
    for term in reversed(beneath([value])):
        for arg in term.args:
            there = moved(wanted[term], arg.offset)
            wanted[arg.term] = widest(wanted.get(arg.term, there), there)
        if store := term.store:
            yield (
                store,
                tuple(
                    (0, 0)
                    if its == "-"
                    else (low, high + (kind == "w") * ((ours == "f") - (its == "f")))
                    for (low, high), ours, its, kind in zip(
                        wanted[term], over, store.place, topology, strict=True
                    )
                ),
            )
