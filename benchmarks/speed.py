"""Race generated Fortran against pystencils, Devito and Numba. Run it on an idle machine:

    python -m venv /tmp/peers && /tmp/peers/bin/pip install -r benchmarks/peers.txt
    .venv/bin/python benchmarks/speed.py --peers /tmp/peers/bin/python

A whole run rewrites the table in docs/performance.md and its chart; one with --only, --against or
--rounds only prints. The exit code is 1 if a target is missed or the answers differ.
"""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from contestants import TOLERANCE, Ours, Peer, difference, runner_of
from speed_report import Result, conditions, publish, table

PEERS = ("pystencils", "devito", "numba")
ROUNDS = 7
DOCS = Path(__file__).resolve().parents[1] / "docs"


def roughened(ours):
    """By 1% in the first field, since symmetry would hide swapped axes."""
    first, *others = ours.start
    return [first * np.random.default_rng(1).uniform(0.99, 1.01, first.shape), *others]


def raining(ours):
    """No rain falls at first. So run fewer columns for 900 s, and interpolate between them."""
    with Ours(ours.spec, {"nx": 1000}, 90, vector_maths=ours.vector_maths) as few:
        few.rate(1)
        coarse = few.answer()
    at = np.linspace(0, 999, ours.start[0].shape[-1])
    return [np.apply_along_axis(partial(np.interp, at, np.arange(1000)), -1, f) for f in coarse]


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    spec: str
    parameters: dict
    steps: int
    peers: tuple = PEERS
    start: Callable = roughened
    vector_maths: bool = False

    def ours(self, times=1):
        steps = times * self.steps
        counted = {"n_step": steps} if self.name in ("swe", "heat") else {}
        ours = Ours(self.spec, self.parameters | counted, steps, vector_maths=self.vector_maths)
        ours.start = self.start(ours)
        return ours


SMALL = Work("swe", "Shallow water, 256²", "shallow_water2d_flat", {"nx": 256, "ny": 256}, 512)
LARGE = Work("swe", "Shallow water, 2048²", "shallow_water2d_flat", {"nx": 2048, "ny": 2048}, 16)
HEAT = Work("heat", "Heat, 256³", "heat3d", {"nx": 256, "ny": 256, "nz": 256}, 64)
CHANNEL = Work(
    "channel", "Channel, 1024²", "shallow_water2d_channel", {"nx": 1024, "ny": 1024, "eta0": 30},
    12, ("numba",),
)  # fmt: skip
KESSLER = Work(
    "kessler", "Kessler, 100,000 columns", "warm_rain_column", {"nx": 100_000},
    2, ("numba",), raining,
)  # fmt: skip
VECTOR = replace(KESSLER, title="Kessler with vector_maths", vector_maths=True)


def say(text):
    print(text, file=sys.stderr, flush=True)


def in_turns(timers, rounds):
    """Each one's rate in each round. Alternate rounds go backwards, so that drift favours none."""
    rates = {name: [] for name in timers}
    for number in range(rounds):
        for name in reversed(timers) if number % 2 else timers:
            rates[name].append(timers[name]())
    return rates


def finalists(rates):
    """The best variant of each peer, and any within 10% of the best of all."""
    best = {peer: rate for (peer, _), rate in sorted(rates.items(), key=lambda item: item[1])}
    near = 0.9 * max(best.values())
    return [key for key, rate in rates.items() if rate >= min(near, best[key[0]])]


def race(bench, work, threads, target):
    against = bench.against or dict.fromkeys(PEERS, ())
    peers = {name: bench.peer(name, threads) for name in work.peers if name in against}
    if not peers:
        sys.exit(f"{work.title} is written only for {', '.join(work.peers)}")
    with work.ours() as ours:
        np.savez("start.npz", *ours.start)
        for name, peer in peers.items():
            peer.send("build", work.name, "start.npz", threads, ours.dt, against[name])
        ours.runner()  # built while the peers compile
        entered = [(name, variant) for name, peer in peers.items() for variant in peer.receive()]
        ours.rate(threads)
        answer = ours.answer()

        def timer(name, variant):
            return lambda: ours.cell_steps / peers[name].ask("seconds", variant, work.steps)

        tried, worst = {}, 0.0
        for name, variant in entered:
            tried[name, variant] = timer(name, variant)()
            gap = difference(answer, peers[name].answer(variant))
            say(f"  {name}/{variant}: {tried[name, variant] / 1e6:.1f}, and differs by {gap:.1e}")
            if gap > TOLERANCE:
                sys.exit(f"{work.title}: {name}/{variant} does not give our answer")
            worst = max(worst, gap)
        name, variant = max(tried, key=tried.get)
        peers[name].ask("seconds", variant, work.steps - 1)
        if difference(answer, peers[name].answer(variant)) <= TOLERANCE:
            sys.exit(f"{work.title}: the check is blind, since it accepts one step too few")

        timers = {key: timer(*key) for key in finalists(tried)}
        rates = in_turns({"ours": lambda: ours.rate(threads), **timers}, bench.rounds)
    for peer in peers.values():
        peer.ask("forget")
    mine = rates.pop("ours")
    ranked = sorted(rates, key=lambda key: median(rates[key]))
    return Result(
        f"{work.title}, {'one thread' if threads == 1 else 'two threads'}",
        [a / b for a, b in zip(mine, rates[ranked[-1]], strict=True)],
        target,
        rate=median(mine),
        rivals={name: (variant, median(rates[name, variant])) for name, variant in ranked},
        difference=worst,
    )


def scaling(bench, work):
    with work.ours(times=2) as ours:  # longer, so that the copies' stepping overlaps
        timers = {"threads": lambda: ours.rate(2), "copies": lambda: ours.rate(1, copies=2)}
        rates = in_turns(timers, bench.rounds)
    return Result(
        f"{work.title}: two threads over two copies",
        [a / b for a, b in zip(rates["threads"], rates["copies"], strict=True)],
        0.85,
        rate=median(rates["threads"]),
    )


def memory(bench, work):
    with work.ours() as ours:
        copies = [ours.copies_held() for _ in range(min(bench.rounds, 3))]
    return Result(f"{work.title}: peak memory, in copies of the state", copies, 3, at_most=True)


ROWS = {
    "flat-256": (race, SMALL, 1, 1.3),
    "flat-256-two": (race, SMALL, 2, 1.3),
    "flat-2048": (race, LARGE, 1, 1.3),
    "flat-2048-two": (race, LARGE, 2, 1.3),
    "heat": (race, HEAT, 1, 1.5),
    "channel": (race, CHANNEL, 1, 1.2),
    "kessler": (race, KESSLER, 1, 1.2),
    "kessler-vector": (race, VECTOR, 1, None),
    "scaling-flat": (scaling, LARGE),
    "scaling-heat": (scaling, HEAT),
    "scaling-kessler": (scaling, KESSLER),
    "memory": (memory, LARGE),
}


class Bench:
    def __init__(self, options, stack):
        self.rounds, self.against, self.versions = options.rounds or ROUNDS, {}, {}
        for name, _, variant in (text.partition("/") for text in options.against):
            self.against.setdefault(name, []).extend([variant] if variant else [])

        @cache
        def peer(name, threads):
            started = stack.enter_context(Peer(options.peers, name, threads))
            self.versions[name] = started.ask("version")
            return started

        self.peer = peer


def parse(argv):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--peers", type=lambda path: Path(path).absolute(), metavar="PYTHON")
    add("--only", action="append", default=[], choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    add("--against", action="append", default=[], metavar="PEER[/VARIANT]", help="only these")
    add("--rounds", type=int, help=f"default {ROUNDS}")
    options = parser.parse_args(argv)
    options.whole = not (options.only or options.against or options.rounds is not None)
    options.only = options.only or list(ROWS)
    racing = any(ROWS[row][0] is race for row in options.only)
    if racing and not (options.peers and options.peers.is_file()):
        parser.error("--peers must name the Python where benchmarks/peers.txt is installed")
    if any(text.partition("/")[0] not in PEERS for text in options.against):
        parser.error(f"the peers are {', '.join(PEERS)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    paired = any(row.endswith("-two") or row.startswith("scaling") for row in options.only)
    if paired and len(os.sched_getaffinity(0)) < 2:
        parser.error("the rows with two threads need two cores")
    return options


def main(argv=None):
    options, results = parse(argv), []
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        bench = Bench(options, stack)
        for row in options.only:
            say(row)
            measure, work, *arguments = ROWS[row]
            results.append(measure(bench, work, *arguments))
            say(table(results).splitlines()[-1])
        runner = runner_of(work.spec, work.vector_maths)
        note = conditions(runner, bench.versions, bench.rounds, results)
    print(table(results), note, sep="\n\n")
    if options.whole:
        publish(results, note, DOCS)
        say(f"wrote the table and the chart in {DOCS}")
    return int(not all(result.met for result in results))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that scratch is removed
    sys.exit(main())
