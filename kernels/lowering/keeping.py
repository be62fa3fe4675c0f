"""Choose which shared terms a nest keeps in buffers, and the pass that computes each term.

Pass 0 writes the results. A costly term that is wanted at several offsets moves to an earlier
pass, which runs a few rows ahead and covers a slightly wider tile.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from weatherproof.kernels.lowering.plan import Span
from weatherproof.kernels.lowering.terms import HERE, Offset, Term, Use, minus

Want = tuple[int, Offset]
"""A pass, and an offset from the point that it is at."""


@dataclass
class Kept:
    level: int
    anchor: Offset
    """The offset at which its pass computes it."""
    wants: set[Want]
    """Where it would be computed, were it not kept."""

    @property
    def readers(self) -> set[Want]:
        return self.wants - {(self.level, self.anchor)}


@dataclass
class Placement:
    wanted: dict[Term, set[Want]]
    """Where each term is computed."""
    kept: dict[Term, Kept]
    switches: dict[int, Use] = field(default_factory=dict)
    """For some levels, a scalar condition that chooses all that they compute."""

    def spans(self, plane: Sequence[int] = (), loops: Sequence[range] = ()) -> list[Span]:
        """How far past the tile each pass must reach, to serve those after it.

        ``loops`` are the levels that share a loop along the first axis of a ``plane``. They each
        cover the tile itself, and run far enough ahead along the second axis that no point waits
        for its neighbour in the newest row.
        """
        loop_of = {level: loop for loop in loops for level in loop}
        reads: dict[int, list[Want]] = defaultdict(list)
        for one in self.kept.values():
            reads[one.level] += [(reader, minus(at, one.anchor)) for reader, at in one.readers]
        spans: list[Span] = [((0, 0),) * 3]
        for level in range(1, 1 + max(reads, default=0)):
            reached = []
            for reader, at in reads[level]:
                ends = [
                    (low + by, high + by) for (low, high), by in zip(spans[reader], at, strict=True)
                ]
                if loops:
                    inner, outer = plane
                    ends[inner] = min(ends[inner][0], 0), max(ends[inner][1], 0)
                    waits = at[inner] != 0 and reader in loop_of[level]
                    ends[outer] = ends[outer][0], ends[outer][1] + waits
                reached.append(ends)
            lows, highs = ([[r[a][end] for r in reached] for a in range(3)] for end in (0, 1))
            spans.append(tuple(zip(map(min, lows), map(max, highs), strict=True)))
        return spans


def place_terms(
    terms: Sequence[Term], results: Sequence[Use], eligible: Container[Term], store_above: int
) -> Placement:
    """``terms`` are those that the nest computes, arguments first."""
    shared = _place(terms, results, eligible).kept
    repeats = {term: len(one.wants) - 1 for term, one in shared.items()}
    return _place(terms, results, worth_keeping(terms, repeats, store_above))


def worth_keeping(terms: Sequence[Term], repeats: Mapping[Term, int], above: int) -> set[Term]:
    """A term is priced from the kept terms beneath it.

    Once wave speeds are kept, a simple flux is cheaper to compute for both faces of a cell than to
    store and load.
    """
    worth = set[Term]()
    price: dict[Term, int] = {}
    for term in terms:
        price[term] = term.own_cost + sum(price.get(arg.term, 0) for arg in set(term.args))
        if price[term] * repeats.get(term, 0) > above:
            worth.add(term)
            price[term] = 0
    return worth


def _place(terms: Sequence[Term], results: Sequence[Use], keepable: Container[Term]) -> Placement:
    wanted: dict[Term, set[Want]] = defaultdict(set)
    for result in results:
        wanted[result.term].add((0, result.offset))
    kept: dict[Term, Kept] = {}
    for term in reversed(terms):
        uses = wanted[term]
        if len(uses) > 1 and term in keepable:
            level = max(level for level, _ in uses)
            offsets = [offset for its, offset in uses if its == level]
            home = (level, offsets[0]) if len(offsets) == 1 else (level + 1, HERE)
            kept[term] = Kept(*home, uses)
            wanted[term] = {home}
        for arg in term.args:
            wanted[arg.term].update((level, arg.moved(at).offset) for level, at in wanted[term])
    return Placement(wanted, kept)
