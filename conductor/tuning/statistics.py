"""What paired timings say of two programs. Nothing is assumed of the shape of the noise."""

import math
import random
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement
from statistics import median

from weatherproof.schemas.tuning import Speedup

RISK = 0.002
"""The chance that the truth is beyond one given end of an interval. It takes nine rounds."""
_TICK = 1e-9


def speedup(theirs: Sequence[float], ours: Sequence[float], risk: float = RISK) -> Speedup:
    """The Hodges-Lehmann estimate of the rounds' ratios, with Wilcoxon's exact interval.

    Ratios within a round cancel a drift in the machine's speed, and ranks tame a stalled lap.
    """
    gains = [math.log(max(a, _TICK) / max(b, _TICK)) for a, b in zip(theirs, ours, strict=True)]
    means = sorted((a + b) / 2 for a, b in combinations_with_replacement(gains, 2))
    if (cut := _cut(len(gains), risk)) < 0:
        low, high = 0.0, math.inf
    else:
        low, high = math.exp(means[cut]), math.exp(means[-1 - cut])
    return Speedup(estimate=math.exp(median(means)), low=low, high=high, rounds=len(gains))


@cache
def _cut(rounds: int, risk: float) -> int:
    """The largest sum of signed ranks that is as rare as ``risk``; -1 if there is none."""
    ways = [1]
    for rank in range(1, rounds + 1):
        ways = [a + b for a, b in zip(ways + [0] * rank, [0] * rank + ways, strict=True)]
    return sum(count <= risk * 2**rounds for count in accumulate(ways)) - 1


def running_order(lanes: int, rounds: int, chance: random.Random) -> list[int]:
    """Each lane once in each round, in an order of its own, so no rhythm can favour one."""
    return [lane for _ in range(rounds) for lane in chance.sample(range(lanes), lanes)]
