"""Time a simulation's process from outside, with its critics and without."""

import json
import os
import select
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import psutil

import weatherproof
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.simulating import case_from
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.fortran.backend import ENVIRONMENT
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.protocol import encode_case

LONG_RUN = "shallow_water2d_flat"
LEAKY_STEP = """
good_for: Int = 1000

def step(T, t, dt, n):
    return (T[i - 1] + T[i + 1]) / 2 * where(n < good_for, 1, 0.999)

integrate(step, steps=1000000, dt=1e-9 * "s")
"""


def _beside(spec, parameters, measure):
    """Simulate, and call ``measure`` with the process that runs the case."""
    started = Event()

    def listen(event):
        if event.event == "job_started" and event.kind == "run":
            started.set()

    with ThreadPoolExecutor(1) as pool:
        simulation = pool.submit(weatherproof.simulate, spec, parameters, on_event=listen)
        while not simulation.done():
            # At a remote site it is no child of ours.
            processes = psutil.process_iter() if started.wait(0.1) else []
            if runners := [process for process in processes if _is_runner(process)]:
                return measure(runners[0]), simulation.result()
        raise RuntimeError(f"the run ended before it could be timed: {simulation.result()}")


def _is_runner(process):
    try:
        return process.name() == "runner" and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _wait_for_death(handle):
    select.select([handle], [], [])
    os.close(handle)


def _lifetime(process):
    """By the kernel's own record of when it began, which is good to 10 ms."""
    ticks = int(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19])
    _wait_for_death(os.pidfd_open(process.pid))
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


def stop_latency(good_for):
    """From the first bad frame being in its file to the end of the process that wrote it."""
    if not Path("spec/leaky").exists():
        spec = weatherproof.new("leaky") / "controlled_spec.md"
        lines = spec.read_text().splitlines()
        spec.write_text("\n".join(LEAKY_STEP if x.startswith("integrate(") else x for x in lines))

    def measure(process):
        handle = os.pidfd_open(process.pid)
        frames = Path(f"/proc/{process.pid}/cwd/frames.csv")

        def last_step():
            rows = frames.read_text().split("\n")[2:-1] if frames.exists() else []
            return int(rows[-1].split(",")[1]) if rows else 0

        if last_step() > good_for:
            raise RuntimeError("the bad frame came before the watch began")
        while last_step() <= good_for:
            time.sleep(0.001)
        seen = time.perf_counter()
        _wait_for_death(handle)
        return time.perf_counter() - seen

    latency, simulation = _beside("leaky", {"nx": 1_000_000, "good_for": good_for}, measure)
    if simulation.status != "fail":
        raise RuntimeError(f"the leak was not caught: {simulation}")
    return latency


def watched_seconds(parameters):
    """The life of the process, and the part of it spent advancing the kernel."""
    seconds, run = _beside(LONG_RUN, parameters, _lifetime)
    return seconds, parameters["nx"] * parameters["ny"] * run.n_step / run.cell_steps_per_second


def bare_seconds(parameters):
    """The same binary and case with no Ray, no sandbox, and no frame but the first and the last."""
    project = Project()
    spec = project.find(LONG_RUN)
    scheme = compile_spec(spec, resolve(project.catalog, [spec]), case_from(parameters)).scheme
    prepared = prepare(scheme, scheme.cases[0], every=parameters["n_step"])
    (runner,) = Path.cwd().glob(f"workspace/pipelines/{LONG_RUN}/*/*/binary/*/runner")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.bin").write_bytes(encode_case(prepared.inputs))
        process = subprocess.Popen([runner], cwd=folder, env=ENVIRONMENT | {"OMP_NUM_THREADS": "1"})
        seconds = _lifetime(process)
        if process.wait():
            raise RuntimeError(f"the bare run ended with {process.returncode}")
        return seconds, json.loads(Path(folder, "run.json").read_text())["seconds"]
