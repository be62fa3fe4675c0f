"""Place the terms of a nest on a plane, in passes that are going to share loops.

The passes are many and small, so that a loop can end anywhere: each holds the terms that cover one
region around the tile.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from weatherproof.kernels.lowering.keeping import Kept, Placement, Want, worth_keeping
from weatherproof.kernels.lowering.plan import Span
from weatherproof.kernels.lowering.terms import HERE, Term, Use, beneath, minus
from weatherproof.schemas.targets import Lowering

_SKIPPED = 8
"""An arm is worth skipping if it costs this many times the saving that is worth a store."""


def place_in_rows(
    terms: Sequence[Term],
    results: Sequence[Use],
    checks: Sequence[Use],
    eligible: Container[Term],
    store_above: int,
) -> Placement:
    """A division or a root is kept itself, which takes fewer rings than all that is made of it.

    ``checks`` are more results, which have no say in what is kept.
    """
    switched = {term for term in _switched(results, store_above) if term in eligible}
    shared = _place(terms, results, eligible, switched).kept
    repeats = {term: len(one.wants) - 1 for term, one in shared.items()}
    for term in beneath([Use(term) for term, count in repeats.items() if count]):
        if term in eligible and term.own_cost > 1:
            repeats[term] = max(repeats.get(term, 0), 2)
    keep = worth_keeping(terms, repeats, store_above)
    placement = _place(terms, results, keep, switched if keep else ())
    _add_checks(placement, terms, checks, eligible)
    return placement


def _add_checks(
    placement: Placement, terms: Sequence[Term], checks: Sequence[Use], eligible: Container[Term]
) -> None:
    """A condition is tested in the pass that computes what it is about, and its flag is kept."""
    wanted, kept = placement.wanted, placement.kept
    added: dict[Term, set[Want]] = defaultdict(set)
    for check in checks:
        added[check.term].add((0, check.offset))
    for term in reversed(terms):
        wants = added[term] - wanted[term]
        if term in kept:
            kept[term].wants |= wants
            continue
        is_flag = term.operator == "where" and not any(arm.term.axes for arm in term.args[1:])
        is_new = term in eligible and not wanted[term] and {level for level, _ in wants} == {0}
        if is_flag and is_new and (home := _where_all_is_at_hand(placement, term)):
            kept[term], wants = Kept(*home, wants), {home}
        wanted[term] |= wants
        for arg in term.args:
            added[arg.term].update((level, arg.moved(at).offset) for level, at in wants)


def _where_all_is_at_hand(placement: Placement, flag: Term) -> Want | None:
    """An earlier pass that computes every field which the flag compares, and keeps none."""
    homes: list[set[Want]] = []
    pending = [flag.args[0]]
    while pending:
        use = pending.pop()
        if use.term.logical and use.term.args and not placement.wanted[use.term]:
            pending += [arg.moved(use.offset) for arg in use.term.args]
        elif use.term in placement.kept or (use.term.axes and use.term.axes != flag.axes):
            return None
        elif use.term.axes:
            wants = placement.wanted[use.term] if use.term.args else ()
            homes.append({(level, minus(at, use.offset)) for level, at in wants})
    common = set.intersection(*homes) if homes else set()
    return min((one for one in common if one[0] and one[0] not in placement.switches), default=None)


def may_be_free(results: Sequence[Use], options: Lowering) -> set[Term]:
    """The terms that a nest on a plane may skip, so that arrays of them would only slow it."""
    if not (options.roll and options.fuse_below):
        return set()
    switched = _switched(results, options.threshold)
    return switched | {*beneath(results)}.difference(beneath(results, leaves=switched))


def _switched(results: Sequence[Use], store_above: int) -> set[Term]:
    """Choices by a condition that is the same at every point, and spares a lot of work."""
    choices = [
        term
        for term in beneath(results)
        if term.operator == "where" and len(term.axes) == 2 and not term.args[0].term.axes
    ]
    anyway = set(beneath(results, leaves=choices))

    def spared(term: Term) -> int:
        one, other = ({*beneath([arm])} - anyway for arm in term.args[1:])
        return sum(below.own_cost for below in one ^ other)

    return {term for term in choices if term in anyway and spared(term) > _SKIPPED * store_above}


def _place(
    terms: Sequence[Term],
    results: Sequence[Use],
    keepable: Container[Term],
    switched: Container[Term],
) -> Placement:
    """Terms share a pass if they cover the same points, and wait as long for others.

    A term covers at least what its readers do, so no two passes can wait for each other.
    """
    waits: dict[Term, tuple[int, int]] = {}
    for term in terms:
        switches, costly = max(waits.get(arg.term, (0, 0)) for arg in term.args)
        costly += term.own_cost > 1
        waits[term] = (switches + 1, 0) if term in switched else (switches, costly)
    regions: dict[int, Span] = {0: ((0, 0),) * 3}
    numbers: dict[tuple[Span, tuple[int, int], Use | None], int] = {}
    wanted: dict[Term, set[Want]] = defaultdict(set)
    for result in results:
        wanted[result.term].add((0, result.offset))
    kept: dict[Term, Kept] = {}
    for term in reversed(terms):
        uses, switch = wanted[term], term.args[0] if term in switched else None
        if (switch and uses) or (len(uses) > 1 and term in keepable):
            region = _covering(uses, regions)
            number = numbers.setdefault((region, waits[term], switch), len(regions))
            regions[number] = region
            kept[term], wanted[term] = Kept(number, HERE, uses), {(number, HERE)}
        for arg in term.args:
            wanted[arg.term].update((number, arg.moved(at).offset) for number, at in wanted[term])

    chosen = {number: switch for (*_, switch), number in numbers.items() if switch}
    level = {number: at for at, number in enumerate(reversed(_just_in_time(kept, chosen)))}

    def levelled(wants: set[Want]) -> set[Want]:
        return {(level[number], at) for number, at in wants}

    return Placement(
        defaultdict(set, {term: levelled(wants) for term, wants in wanted.items()}),
        {term: Kept(level[one.level], HERE, levelled(one.wants)) for term, one in kept.items()},
        {level[number]: switch for number, switch in chosen.items()},
    )


def _covering(wants: set[Want], regions: Mapping[int, Span]) -> Span:
    return tuple(
        (
            min(regions[reader][axis][0] + min(at[axis], 0) for reader, at in wants),
            max(regions[reader][axis][1] + max(at[axis], 0) for reader, at in wants),
        )
        for axis in range(3)
    )


def _just_in_time(kept: Mapping[Term, Kept], first: Container[int]) -> list[int]:
    """The passes in an order that keeps each close to its first reader, ending with pass 0."""
    needs: dict[int, list[int]] = defaultdict(list)
    for term in sorted(kept, key=lambda term: -term.serial):
        for reader in {reader for reader, _ in kept[term].readers}:
            needs[reader].append(kept[term].level)
    for passes in needs.values():
        passes.sort(key=lambda number: number in first)  # these share no loop, so they split none
    order: dict[int, None] = {}
    path = [0]
    while path:
        if not needs[path[-1]]:
            order[path.pop()] = None
        elif (needed := needs[path[-1]].pop()) not in order:
            path.append(needed)
    return list(order)
