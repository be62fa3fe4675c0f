"""Change one option at a time, keep what is faster, and then doubt it on fresh rounds."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Protocol

from weatherproof.conductor.tuning.space import Space
from weatherproof.conductor.tuning.statistics import speedup
from weatherproof.schemas.tuning import Attempt, Options, Outcome, Setting, Speedup

SCREEN, DUEL, FINAL = 3, 8, (12, 32)
"""Rounds: of all values of an option; of the best against the leader; the fewest and most last."""
_DUELS, _DUEL_RISK, _WORTH_A_DUEL = 3, 0.01, 1.01
MARGIN = 1.02
"""A winner is surely this much faster. Where its code happens to lie can give a binary less."""


class Track(Protocol):
    def changed(self, options: Options, key: str, value: Setting) -> Options: ...

    async def enter(self, variants: Sequence[Options]) -> list[Options]:
        """Make them ready. Give those that are new, and that could be built."""

    async def time(self, variants: Sequence[Options], rounds: int) -> list[list[float]]:
        """The seconds of each in each round; none for one, after the first, that goes wrong."""


class Search:
    """It may be cancelled at any point, and ``leader`` is then the best so far."""

    def __init__(
        self, track: Track, space: Space, incumbent: Options, note: Callable[[Attempt], None]
    ) -> None:
        self._track, self._space, self._incumbent, self._note = track, space, incumbent, note
        self.leader = incumbent
        self.unsearched = list(space)

    async def explore(self) -> None:
        """A new leader makes new neighbours, so go round until all options leave it standing."""
        before = None
        while before != self.leader:
            before = self.leader
            for key, values in self._space.items():
                variants = [self._track.changed(self.leader, key, value) for value in values]
                if rivals := await self._track.enter([v for v in variants if v != self.leader]):
                    await self._challenge(rivals)
                self.unsearched = [other for other in self.unsearched if other != key]

    async def _challenge(self, rivals: Sequence[Options]) -> None:
        leading, *others = await self._track.time([self.leader, *rivals], SCREEN)
        gains = {
            n: median(a / max(b, 1e-9) for a, b in zip(leading, seconds, strict=True))
            for n, seconds in enumerate(others)
            if seconds
        }
        ranked = sorted(gains, key=gains.__getitem__)
        best = ranked.pop() if ranked and gains[ranked[-1]] > _WORTH_A_DUEL else None
        for n in sorted(ranked):
            self._note(Attempt(options=rivals[n], outcome="no_better", speedup=gains[n]))
        if best is not None:
            await self._duel(rivals[best])

    async def _duel(self, rival: Options) -> None:
        """On fresh rounds, since the best of several has had the most luck. More, if in doubt."""
        theirs: list[float] = []
        ours: list[float] = []
        for _ in range(_DUELS):
            leading, seconds = await self._track.time([self.leader, rival], DUEL)
            if not seconds:
                return
            theirs, ours = theirs + leading, ours + seconds
            found = speedup(theirs, ours, _DUEL_RISK)
            if found.low > 1 or found.estimate < MARGIN:
                break
        leads = found.low > 1 and found.estimate > _WORTH_A_DUEL
        self.leader = rival if leads else self.leader
        outcome: Outcome = "leads" if leads else "no_better"
        self._note(Attempt(options=rival, outcome=outcome, speedup=found.estimate))

    async def confirm(self, rounds: int) -> Speedup | None:
        """The leader against the incumbent, once, over a number of rounds fixed beforehand."""
        if self.leader == self._incumbent:
            return None
        theirs, ours = await self._track.time([self._incumbent, self.leader], rounds)
        return speedup(theirs, ours) if ours else None


def wins(found: Speedup) -> bool:
    return found.low > MARGIN
