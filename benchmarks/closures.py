"""Measure generated closures of hundreds and thousands of nodes. Run it when the machine is idle:

    .venv/bin/python benchmarks/closures.py --keep /tmp/closures

  --keep DIR    where the cached workspace is filled, by real runs. Filling takes most of the time.
                It resumes where it stopped, and is done again when Weatherproof's code changes.
  --shape NAME  wide, layered or chain; by default all three
  --shrink N    divide every size by N, to try the script

It exits with 1 on a miss.
"""

import argparse
import gc
import json
import math
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import generated_closures as generated
import psutil
from scoring import score

import weatherproof
from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.running import request_for
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import Workspace

COMMAND = Path(sys.executable).with_name("weatherproof")
QUICK = {"sites": {"local": {"toolchains": {"quick": {"flags": ["-O0", "-ffp-contract=off"]}}}}}
"""Flags for filling. What a cached run reads does not depend on them."""
SIZES = (100, 1000, 10_000)


def _run(specs):
    """Its events, each with this process's processor time when it came."""
    heard = []

    def hear(event):
        heard.append((event, time.process_time()))
        if event.event == "node_finished" and event.spec_id == "top":
            children = psutil.Process().children(recursive=True)
            workers = [one for one in children if one.name().startswith("ray::")]
            sizes[:] = [one.memory_full_info().uss / 2**20 for one in workers]

    sizes = []
    result = weatherproof.run("top", specs=specs, on_event=hear)
    if result.status != "pass":
        raise RuntimeError(f"the closure ended as {result.status}")
    return heard, sizes


def busy(_):
    """One run from an empty workspace, with the usual flags; then an edit."""
    nodes = 200 // OWN.shrink
    dependencies = generated.write("busy", "layered", nodes, calls=3)
    began = time.perf_counter()
    heard, sizes = _run("busy")
    seconds = time.perf_counter() - began

    def named(name):
        return [(event, cpu) for event, cpu in heard if event.event == name]

    slots = named("site_ready")[0][0].machine.slots
    jobs = [event for event, _ in named("job_finished") if event.kind != "lint"]
    working = sum(command.seconds for job in jobs for command in job.commands)
    yield f"{nodes} nodes from an empty workspace (s)", [seconds], None, None
    yield (
        f"time that its {slots} slots ran a command (%)",
        [100 * working / slots / seconds],
        ">=",
        85,
    )
    cpu = named("node_finished")[-1][1] - named("job_started")[0][1]
    yield "the conductor's processor time for each job (ms)", [1e3 * cpu / len(jobs)], None, None
    yield "events for each job", [len(heard) / len(jobs)], None, None
    yield "an actor's own memory (MiB)", sizes, None, None
    yield "to record one event (ms)", [_recording([event for event, _ in heard])], None, None

    edited = list(dependencies)[nodes // 2]
    path = Path("busy", edited, "controlled_spec.md")
    path.write_text(path.read_text().replace("return u + ", "return 0 * u + u + "))
    ends = (event for event, _ in _run("busy")[0] if event.event == "node_finished")
    rerun = {event.spec_id for event in ends if not event.cached}
    wrong = rerun ^ generated.dependents(dependencies, edited)
    yield "nodes run again after an edit", [len(rerun)], None, None
    yield "run again needlessly, or not when they had to be", [len(wrong)], "<=", 0


def _recording(events):
    with Workspace(Path("events")) as workspace:
        ledger = Ledger(workspace, None, command="run", specs=(), targets=())
        began = time.perf_counter()
        for event in events:
            ledger.record(event)
        return 1e3 * (time.perf_counter() - began) / len(events)


class Kept:
    """A closure whose verdicts are all in the kept workspace. Shapes share their binaries."""

    def __init__(self, shape, kernels, profiles=0):
        self.nodes, keep = kernels + profiles, OWN.keep.absolute()
        self.specs, self.workspace = keep / f"{shape}-{kernels}", keep / "workspace"
        generated.write(self.specs, shape, kernels)
        if (self.specs / "profiles").exists():
            shutil.rmtree(self.specs / "profiles")
        generated.write_profiles(self.specs / "profiles", profiles, kernels - 2)
        self.sites = keep / "sites.yaml"
        self.sites.write_text(json.dumps(QUICK))
        self._argv = [COMMAND, "run", "--all" if profiles else "top", "--specs", self.specs]
        self._argv += ["--workspace", self.workspace, "--sites", self.sites]
        print(f"filling {shape}, {self.nodes} nodes: ", end="", file=sys.stderr, flush=True)
        print(f"{self._command()[0]:.0f} s", file=sys.stderr)

    def _command(self):
        began = time.perf_counter()
        done = subprocess.run(self._argv, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
        return time.perf_counter() - began, done.stdout

    def rerun(self):
        seconds, printed = self._command()
        if printed.count("(cached)") != self.nodes and f": {self.nodes} cached\n" not in printed:
            raise RuntimeError(f"not all {self.nodes} nodes were cached:\n{printed[-2000:]}")
        return seconds

    def plan(self):
        """From the specs' files to the id of every artifact."""
        began, project = time.perf_counter(), Project(self.specs)
        placements = project.place((), None, self.sites)
        request = request_for(project, project.everything(), placements, Options(), None)
        with Workspace(self.workspace) as workspace:
            assert len(request.remembered(workspace, None)) == self.nodes
        return time.perf_counter() - began


def cached(options):
    """Every node has a kernel."""
    for shape in OWN.shape:
        kept = Kept(shape, 1000 // OWN.shrink)
        seconds = [kept.rerun() for _ in range(options.rounds)]
        yield f"{kept.nodes:,} cached, {shape} (s)", seconds, "<=", 5


def growth(options):
    """At each size one node in ten has a kernel, and the others are profiles."""
    sizes = [max(size // OWN.shrink, 50 + at * 10) for at, size in enumerate(SIZES)]
    for shape in OWN.shape:
        times = {"planning": [], "a cached rerun": []}
        for size in sizes:
            kept = Kept(shape, size // 10, size - size // 10)
            kept.plan()  # the first also imports
            for taken, work in zip(times.values(), (kept.plan, kept.rerun), strict=True):
                taken.append([work() for _ in range(options.rounds)])
        for what, (small, middle, large) in times.items():
            yield f"{what} of {sizes[1]:,}, {shape} (s)", middle, None, None
            yield f"{what} of {sizes[2]:,}, {shape} (s)", large, None, None
            # Differences, so that the fixed cost cannot flatter it: 1 is linear, 10 quadratic.
            before = (median(middle) - median(small)) / (sizes[1] - sizes[0])
            past = (median(large) - median(middle)) / (sizes[2] - sizes[1])
            ratio = past / before if min(past, before) > 0 else math.inf  # too noisy to tell
            yield f"cost of a node past {sizes[1]:,}, over that of one before", [ratio], "<=", 1.3


if __name__ == "__main__":
    own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    own.add_argument("--keep", type=lambda path: Path(path).absolute(), default=Path("kept"))
    own.add_argument("--shape", action="append", choices=generated.SHAPES)
    own.add_argument("--shrink", type=int, default=1)
    OWN, sys.argv[1:] = own.parse_known_args()
    OWN.shape = OWN.shape or list(generated.SHAPES)
    gc.set_threshold(50_000)  # as the command does
    score(__doc__, (busy, cached, growth))
