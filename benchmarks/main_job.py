"""Measure the main job against its targets. Run it on an idle machine:

    .venv/bin/python benchmarks/main_job.py

Each figure is a median. Where two things are compared they take turns, and the figure is the
median of the ratios. The exit code is 1 if a target is missed.
"""

import subprocess
import sys
import time
from pathlib import Path

from scoring import score
from watching import bare_seconds, stop_latency, watched_seconds

COMMAND = Path(sys.executable).with_name("weatherproof")


def turnaround(options):
    def timed(workspace):
        argv = [COMMAND, "run", "shallow_water2d", "--workspace", workspace]
        began = time.perf_counter()
        done = subprocess.run([*argv, "--stdout-format=jsonl"], check=True, stdout=subprocess.PIPE)
        seconds = time.perf_counter() - began
        return seconds, any(b'"ray_started"' in line for line in done.stdout.splitlines())

    pairs = [(timed(f"empty{n}"), timed(f"empty{n}")) for n in range(options.rounds)]
    if any(ray_again or not ray_first for (_, ray_first), (_, ray_again) in pairs):
        sys.exit("Ray should start for the first run, and not for the second")
    yield "run shallow_water2d, empty workspace (s)", [first for (first, _), _ in pairs], "<=", 15
    yield "run shallow_water2d, again (s)", [again for _, (again, _) in pairs], "<=", 1.5


def library(options):
    def timed(workspace):
        began = time.perf_counter()
        argv = [COMMAND, "run", "--all", "--workspace", workspace]
        subprocess.run(argv, check=True, stdout=subprocess.PIPE)
        return time.perf_counter() - began

    seconds = [timed(f"whole{n}") for n in range(options.rounds)]
    yield "run --all, empty workspace (s)", seconds, "<=", 180


def stopping(options):
    latencies = [1e3 * stop_latency(1000 + 97 * n) for n in range(3 * options.rounds)]
    yield "a bad frame to a dead process (ms)", latencies, "<=", 250


def critics(options):
    case = {"nx": 1024, "ny": 1024, "n_step": 2048}
    pairs = [(watched_seconds(case), bare_seconds(case)) for _ in range(options.rounds)]
    costs = [100 * (watched / bare - 1) for (watched, _), (bare, _) in pairs]
    yield "what critics add to a long run (%)", costs, "<=", 3
    # Free of the machine's drift between the two runs, but blind to a kernel that is slowed.
    outside = [100 * (a / a_kernel - b / b_kernel) for (a, a_kernel), (b, b_kernel) in pairs]
    yield "the same, counting only time outside the kernel (%)", outside, "<=", 3


if __name__ == "__main__":
    score(__doc__, (turnaround, library, stopping, critics))
