"""The search and its statistics, on seeded timings whose truth is known."""

import asyncio
import math
import random

import pytest
from scipy import stats

from weatherproof.conductor.judging.speed import finding
from weatherproof.conductor.phases.stopwatch import ROUNDS
from weatherproof.conductor.tuning.racing import foreign_cores
from weatherproof.conductor.tuning.search import FINAL, Search, wins
from weatherproof.conductor.tuning.statistics import RISK, running_order, speedup
from weatherproof.schemas.errors import Location
from weatherproof.schemas.ir import Requirement
from weatherproof.schemas.tuning import Timings

A, B, C, D, E, F = KEYS = [f"lowering.{letter}" for letter in "abcdef"]
SPACE = dict.fromkeys(KEYS, (0, 1, 2, 3, 4))


class Machine:
    """Its speed wanders, each lap jitters, and one lap in twenty stalls."""

    def __init__(self, seed, cost, jitter=0.03):
        self.chance, self.cost, self.jitter = random.Random(seed), cost, jitter
        self.pace, self.entered = 0.0, [{}]

    def changed(self, options, key, value):
        return {k: v for k, v in {**options, key: value}.items() if v}

    async def enter(self, variants):
        new = [one for one in variants if one not in self.entered]
        self.entered += new
        return new

    async def time(self, variants, rounds):
        return self.laps(variants, rounds)

    def laps(self, variants, rounds):
        chance, seconds = self.chance, [[] for _ in variants]
        for lane in running_order(len(variants), rounds, chance):
            self.pace += chance.gauss(0, 0.01)
            stall = chance.uniform(1.2, 3) if chance.random() < 0.05 else 1
            noise = math.exp(self.pace + chance.gauss(0, self.jitter)) * stall
            seconds[lane].append(self.cost(variants[lane]) * noise)
        return seconds


def winners(count, cost, **noise):
    async def one(seed):
        search = Search(Machine(seed, cost, **noise), SPACE, {}, lambda attempt: None)
        await search.explore()
        found = await search.confirm(FINAL[1])
        return search.leader if found and wins(found) else {}

    async def every():
        return [await one(seed) for seed in range(count)]

    return asyncio.run(every())


@pytest.mark.parametrize("jitter", [0.03, 0.3])
def test_among_equals_a_winner_is_rare(jitter):
    assert sum(map(bool, winners(150, lambda options: 1, jitter=jitter))) <= 1


def test_a_gain_within_the_margin_does_not_win():
    assert not any(winners(40, lambda options: 0.99 if options.get(A) else 1, jitter=0.002))


def test_true_gains_are_found_and_carry_few_idle_options_with_them():
    def cost(options):
        return (0.8 if options.get(B) == 3 else 1) * (0.85 if options.get(E) == 1 else 1)

    found = winners(100, cost)
    assert sum(one.get(B) == 3 for one in found) >= 80
    assert sum(one.get(E) == 1 for one in found) >= 80
    assert sum(len(one.keys() - {B, E}) for one in found) <= 15


def test_an_option_that_helps_only_after_a_later_one_is_found():
    def cost(options):
        return 1 if options.get(F) != 2 else 0.5 if options.get(A) == 4 else 0.7

    assert sum(one.items() >= {A: 4, F: 2}.items() for one in winners(40, cost)) >= 30


def test_the_interval_is_wilcoxons():
    chance = random.Random(1)
    for rounds in (9, 12, 20):
        gains = [chance.gauss(0.1, 0.1) for _ in range(rounds)]
        low = math.log(speedup(list(map(math.exp, gains)), [1] * rounds).low)
        outside, inside = (
            stats.wilcoxon([g - low + step for g in gains], alternative="greater", method="exact")
            for step in (1e-9, -1e-9)
        )
        assert outside.pvalue <= RISK < inside.pvalue
    few = speedup([2] * 8, [1] * 8)
    assert (few.low, few.estimate, few.high) == (0, 2, math.inf)


def judged(seed, cost, jitter, **more):
    requirement = Requirement(
        text="speedup() >= 0.9",
        operands=(0, 0),
        relations=(">=",),
        measured=0,
        quantity="speedup()",
        unit="1",
        location=Location(path="tests.md"),
        timed=True,
    )
    theirs, ours = Machine(seed, lambda seconds: seconds, jitter).laps([1, cost], sum(ROUNDS))
    timings = Timings(release="1.0.0", threads=1, ours=ours, theirs=theirs, **more)
    return finding(requirement, "base", 0.9, timings).status


def test_a_required_speed_passes_or_fails_only_beyond_the_noise():
    def statuses(*args, **more):
        return [judged(seed, *args, **more) for seed in range(100)]

    assert statuses(1, 0.03).count("pass") >= 90
    assert statuses(1.3, 0.03).count("fail") >= 90
    assert statuses(1 / 0.9, 0.03).count("error") >= 98
    assert "fail" not in statuses(1, 0.5)
    assert set(statuses(1.3, 0.03, foreign_cores=1.5)) == {"error"}


def counts(cpus, own):
    lines = [f"cpu{n} {busy} 0 0 {idle} 0 0 0 {stolen} 7 7" for n, (busy, idle, stolen) in cpus]
    return "\n".join([*lines, f"own S {'9 ' * 10}0 0 {own} 0 20"])


@pytest.mark.parametrize(
    ("allowed", "second", "cores"),
    [
        ("0-1", (10, 190, 0), None),
        ("0-1\n", (200, 0, 0), 1.0),
        ("0,1", (0, 100, 100), 0.5),
        ("0", (200, 0, 0), None),  # another job's processor
    ],
)
def test_foreign_load_is_what_the_job_did_not_use_of_its_own_processors(allowed, second, cores):
    before = counts(enumerate([(0, 0, 0)] * 2), 0)
    assert foreign_cores(allowed, before, counts(enumerate([(200, 0, 0), second]), 200)) == cores
    assert foreign_cores("", "", "") is None
