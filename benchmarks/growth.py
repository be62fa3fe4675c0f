"""How processor time and memory grow with ten times the grid, the cases or the telemetry:

    .venv/bin/python benchmarks/growth.py --rounds 1

The machine need not be idle. Time is that of every process, Ray's and the compiler's too.
Memory is the peak of the largest. It exits with 1 if either grows more than tenfold, past noise.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from scoring import score

COMMAND = str(Path(sys.executable).with_name("weatherproof"))
HEAT = Path(__file__).parents[1] / "kernels/library/problem/heat3d"
IN_STEP = 11
TESTS = """```yaml
cases:
  each: {{nx: {nx}, ny: 64, nz: 64, n_step: {steps}}}
tests:
  conserves_heat: {{cases: each, require: [drift(heat) <= 1e-9]}}
```
"""
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER


def _spent(*arguments):
    """Processor seconds and peak megabytes of one command, from an empty workspace."""
    shutil.rmtree("workspace", ignore_errors=True)
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)  # so that Ray's workers are counted
    process = subprocess.Popen([COMMAND, *arguments], stdout=subprocess.DEVNULL)
    seconds = peak = 0
    with suppress(ChildProcessError):
        while True:
            pid, status, usage = os.wait4(-1, 0)
            seconds, peak = seconds + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
            if pid == process.pid:
                process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"`weatherproof {' '.join(arguments)}` ended with {process.returncode}")
    return seconds, peak * 1024 / 1e6


def _compared(name, measure, options):
    """``measure`` takes a factor and the number of the round."""
    pairs = [(measure(1, turn), measure(10, turn)) for turn in range(options.rounds)]
    for place, (what, unit) in enumerate((("time", "s"), ("memory", "MB"))):
        usual, tenfold = ([pair[size][place] for pair in pairs] for size in (0, 1))
        ratios = [large / small for small, large in zip(usual, tenfold, strict=True)]
        yield f"{name}: {what} at first ({unit})", usual, None, None
        yield f"{name}: {what} grows by", ratios, "<=", IN_STEP


@cache
def _run(nx, cases, _turn):
    folder = shutil.copytree(HEAT, Path("spec/heat3d"), dirs_exist_ok=True)
    (folder / "tests.md").write_text(TESTS.format(nx=nx, steps=list(range(20, 20 + cases))))
    try:
        return _spent("run", "heat3d")
    finally:
        shutil.rmtree(folder)


def run(options):
    yield from _compared("`run`, grid", lambda times, turn: _run(64 * times, 10, turn), options)
    yield from _compared("`run`, cases", lambda times, turn: _run(64, 10 * times, turn), options)


def simulate(options):
    def measure(times, _):
        sizes = (f"--set=nx={128 * times}", "--set=ny=128", "--set=nz=128")
        return _spent("simulate", "heat3d", *sizes, "--out", "fields.nc")

    yield from _compared("`simulate`, grid", measure, options)


def _telemetry(heading, line, rows):
    Path("simspec.yaml").write_text("physics: {conserved: [{name: mass}, {name: energy}]}")
    block = "".join(line.format(250 + n * 1e-7, 1 - n * 1e-9) for n in range(1000))
    with Path("telemetry").open("w") as file:
        file.writelines([heading, *[block] * (rows // 1000)])


def check(options):
    def measure(times, _):
        _telemetry("mass,energy\n", "{:.9e},{:.9e}\n", 1_000_000 * times)
        return _spent("check", "conservation", "simspec.yaml", "--telemetry", "telemetry")

    yield from _compared("`check`, rows", measure, options)


def watch(options):
    def measure(times, _):
        _telemetry("", "solver converged\nmass = {:.9e}, energy = {:.9e}\n", 20_000 * times)
        return _spent("watch", "simspec.yaml", "--", "cat", "telemetry")

    yield from _compared("`watch`, rows", measure, options)


if __name__ == "__main__":
    score(__doc__, [run, simulate, check, watch])
