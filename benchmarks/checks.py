"""Time the `check` command from a cold start, and on ten million rows. Run it when idle:

    .venv/bin/python benchmarks/checks.py

The second part needs two free cores. It exits with 1 on a miss.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from scoring import score

COMMAND = str(Path(sys.executable).with_name("weatherproof"))
ROWS = 10_000_000
SIMSPEC = {
    "physics": {"constants": [{"name": "c", "value": 299792458, "unit": "m/s"}]},
    "simulation": {
        "solver_hints": {"scheme": "fdtd"},
        "space": {"dx": 1e-3},
        "time": {"dt": 1e-12},
    },
}
WRITE = """
import random, sys
random.seed(0)
form = "{},{:FORM},{:FORM},{:FORM}\\n".replace("FORM", sys.argv[1])
with open("telemetry.csv", "w") as file:
    file.write("step,time,energy,mass\\n")
    for n in range(int(sys.argv[2])):
        file.write(form.format(n, n * 1e-3, random.gauss(1, 1e-5), random.gauss(250, 1e-5)))
"""
READ = """
import time, pandas
start = time.perf_counter()
pandas.read_csv("telemetry.csv")
print(time.perf_counter() - start)
"""


def _run(*command):
    """Seconds, the peak megabytes of its largest process, and its output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed: {output.decode()}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output


def cfl(options):
    Path("simspec.json").write_text(json.dumps(SIMSPEC))
    seconds = [_run(COMMAND, "check", "cfl", "simspec.json")[0] for _ in range(options.rounds)]
    yield "`check cfl`, as a command (s)", seconds, "<=", 1


def conservation(options):
    """The whole command, start-up included, against the call of `read_csv` alone."""
    Path("simspec.json").write_text("{}")
    command = COMMAND, "check", "conservation", "simspec.json", "--telemetry", "telemetry.csv"
    for digits, form in (("7 digits", ".6e"), ("all digits", "")):
        _run(sys.executable, "-c", WRITE, form, str(ROWS))
        ours, peaks, ratios, process_ratios = [], [], [], []
        for _ in range(options.rounds):
            process, _, call = _run(sys.executable, "-c", READ)
            seconds, peak, output = _run(*command, "--json")
            if json.loads(output)["rows"] != ROWS:
                raise RuntimeError(f"not every row was judged: {output.decode()}")
            ours.append(seconds)
            peaks.append(2 * peak)  # the command, and the process that parses for it
            ratios.append(seconds / float(call))
            process_ratios.append(seconds / process)
        yield f"`check conservation`, ten million rows, {digits} (s)", ours, None, None
        yield "the same, over the call of `pandas.read_csv`", ratios, "<=", 2
        yield "the same, over a whole process that makes that call", process_ratios, None, None
        yield "the same, peak memory of both processes, at most (MB)", peaks, "<=", 300


if __name__ == "__main__":
    score(__doc__, [cfl, conservation])
