"""From the text of a spec to a run of it, by any back end's own commands or the interpreter."""

import os
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import yaml

from weatherproof.conductor.planning.catalog import LIBRARY, Catalog
from weatherproof.conductor.planning.closure import resolve
from weatherproof.kernels import protocol
from weatherproof.kernels.backend import backend_for
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.reference import harness
from weatherproof.schemas.graph import LIBRARY_CALLS
from weatherproof.schemas.jobs import CommandRecord, JobResult
from weatherproof.schemas.targets import Target
from weatherproof.schemas.telemetry import FRAMES_FILE

EPS = np.finfo(float).eps
_FOR_A_DEVICE = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
KERNELS = sorted(path.name for path in LIBRARY.glob("*/*") if path.parent.name != "profile")


def library(spec):
    """By a bundled spec's id, or from a folder."""
    return _bundled(spec) if spec in KERNELS else _compile(spec)


def _compile(spec):
    catalog = Catalog([])
    found = catalog.find(spec)
    return compile_spec(found, resolve(catalog, [found])).scheme


_bundled = cache(_compile)


def compiled(folder, block, *, applied=None, cases=({},), name="drawn"):
    """A problem; or a component, if ``applied`` is the formal block of its tests.

    Every spec needs a test, so a problem must have the state ``q0``, a component a result ``r0``.
    """
    folder = Path(folder, name)
    folder.mkdir(parents=True)
    identity = f"spec_id: {name}\nspec_kind: {'component' if applied else 'problem'}\n"
    front = f"---\n{identity}spec_version: 1.0.0\ndomain: tests\nfamily: tests\n---\n"
    named = {f"case{number}": values for number, values in enumerate(cases)}
    judged = "max(r0) < 1" if applied else "max(q0) < 1"
    suite = {"cases": named, "tests": {"runs": {"cases": list(named), "require": [judged]}}}
    formal = f"```python spec\n{applied}\n```\n" if applied else ""
    (folder / "controlled_spec.md").write_text(f"{front}```python spec\n{block}\n```\n")
    (folder / "deps.yaml").write_text(f"{identity}dependencies: {{components: [], profiles: []}}\n")
    (folder / "tests.md").write_text(f"{formal}```yaml\n{yaml.safe_dump(suite)}```\n")
    return library(folder)


def is_exact(scheme):
    """Whether its kernel has no sum, and no function that each library rounds its own way."""
    functions = scheme.kernel.program.functions
    used = {getattr(node, "operator", None) for function in functions for node in function.nodes}
    return used.isdisjoint({*LIBRARY_CALLS, "sum"})


def programs(scheme):
    return [bound.program for bound in (scheme.kernel, scheme.monitors) if bound]


def attempt(job, folder, threads=1):
    """Run a job's commands here, with no sandbox, until one fails."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in job.files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o755 if name in job.executables else 0o644)
    passed = {name: os.environ[name] for name in _FOR_A_DEVICE if name in os.environ}
    environment = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": str(threads)}
    environment |= passed | job.environment
    records = []
    for command in job.commands:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        said = {"exit_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}
        records.append(CommandRecord.model_construct(argv=command, **said))
        if done.returncode:
            return JobResult(ending="failed", commands=records, outputs={})
    outputs = {name: (folder / name).read_bytes() for name in job.outputs}
    return JobResult(ending="finished", commands=records, outputs=outputs)


def execute(job, folder, threads=1):
    result = attempt(job, folder, threads)
    if result.ending != "finished":
        last = result.commands[-1]
        raise AssertionError(f"{last.argv}\n{last.stdout}{last.stderr}")
    return result


@dataclass(frozen=True)
class Run:
    frames: np.ndarray
    """Each row is step, status, time, dt, and the monitors' readings."""
    states: list[dict[str, np.ndarray]]

    @property
    def status(self):
        return int(self.frames[-1, 1])


def profile(name, **changes):
    keys = yaml.safe_load((LIBRARY.parent / f"targets/{name}.yaml").read_text())
    return Target(**keys).model_copy(update=changes)


def generate(scheme, tools):
    monitors = scheme.monitors and scheme.monitors.program
    return backend_for(tools.target).generate(scheme.kernel.program, monitors, tools.target)


class Runner:
    """A subclass builds, and sets ``scheme``, ``folder``, ``tools`` and the build's ``result``."""

    def prepared(self, inputs):
        """The job that runs the case, and the folder that holds its input."""
        folder = self.folder / "run"
        folder.mkdir(exist_ok=True)
        (folder / "case.bin").write_bytes(protocol.encode_case(inputs))
        return backend_for(self.tools.target).run(self.result.outputs, self.tools), folder

    def run(self, inputs, threads=1):
        job, folder = self.prepared(inputs)
        execute(job, folder, threads)
        frames = np.loadtxt(folder / FRAMES_FILE, delimiter=",", skiprows=2, ndmin=2)
        states = protocol.decode_states(
            (folder / "states.bin").read_bytes(), self.scheme.kernel.program, inputs.cells
        )
        return Run(frames[:, 1:], [state.fields for state in states])


def inputs_of(scheme, number=0, *, at_most=6, every=1):
    """A case cut short, with its state kept at every frame."""
    inputs = prepare(scheme, scheme.cases[number], every=every, capture=1).inputs
    steps = min(inputs.schedule.steps, at_most)
    return replace(inputs, schedule=inputs.schedule.model_copy(update={"steps": steps}))


def interpret(scheme, inputs, **options):
    kernel, *monitors = harness.start(programs(scheme), inputs, **options)
    names = [port.name for port in scheme.kernel.program.results]
    frames, states = [], []
    for clock, status, _ in harness.frames(kernel, inputs.schedule):
        readings = harness.readings(monitors[0], kernel, clock) if monitors else []
        frames.append([clock.step, status, clock.time, clock.dt, *readings])
        states.append(dict(zip(names, kernel.export_state(), strict=True)))
    return Run(np.array(frames), states)


def assert_same(found, expected, slack=None):
    """Equal to the last bit, except that ``slack`` allows a field some eps of its scale."""
    np.testing.assert_array_equal(found.frames[:, :4], expected.frames[:, :4])
    for frame, (ours, theirs) in enumerate(zip(found.states, expected.states, strict=True)):
        for name, field in theirs.items():
            allowed = (slack or {}).get(name, 0)
            np.testing.assert_allclose(
                ours[name],
                field,
                rtol=0,
                atol=allowed and allowed * EPS * np.abs(field).max(),
                err_msg=f"{name} at frame {frame}",
            )
