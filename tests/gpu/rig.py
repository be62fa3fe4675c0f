"""Three ways to run a case on the device, each of which gives a ``Run``."""

import json
import os
from pathlib import Path

import numpy as np

from tests.kernels.cuda import rig
from tests.kernels.rig import Run, Runner, assert_same, execute, generate, is_exact, profile
from weatherproof.conductor.judging.draws import Draw, draws
from weatherproof.kernels.backend import Toolbox
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.cuda.driver import DeviceKernel
from weatherproof.kernels.reference import cupy_backend, device, harness
from weatherproof.kernels.reference.interpreter import scalar
from weatherproof.schemas.targets import Lowering

ODD = (131, 37, 19)
"""Several blocks along each axis, the last of them not full."""


def architecture():
    return f"sm_{device.open_cupy().cuda.Device().compute_capability}"


class ByNvcc(rig.Built):
    def __init__(self, scheme, folder, **options):
        usual = {"architectures": (architecture(),), "precision": scheme.precision}
        super().__init__(scheme, folder, "cpp_gpu", **usual | options)


class ByCupy(Runner):
    def __init__(self, scheme, folder):
        self.scheme, self.folder = scheme, Path(folder)
        self.tools = Toolbox(profile("cupy_gpu"), rig.toolbox("cpp_gpu").site)
        job = cupy_backend.build(generate(scheme, self.tools), self.tools)
        self.result = execute(job, self.folder / "build")

    def prepared(self, inputs):
        job, folder = super().prepared(inputs)
        kept = {name: value for name, value in os.environ.items() if name.startswith("CUPY_")}
        return job.model_copy(update={"environment": job.environment | kept}), folder


class ByNvrtc:
    """It has no monitors, so its frames have no readings."""

    def __init__(self, scheme, folder=None, **options):
        tools = rig.toolbox("cpp_gpu", precision=scheme.precision, **options)
        self.scheme, self.source = scheme, generate(scheme, tools)

    def run(self, inputs):
        cupy, given = device.open_cupy(), inputs.kernels[0]
        constants = [cupy.asarray(field) for field in given.constants]
        kernel = DeviceKernel(
            self.source, inputs.cells, given.scalars, constants, precision=self.scheme.precision
        )
        kernel.import_state([cupy.asarray(field) for field in inputs.arguments])
        names = [port.name for port in self.scheme.kernel.program.results]
        frames, states = [], []
        for clock, status, _ in harness.frames(kernel, inputs.schedule):
            frames.append([clock.step, status, clock.time, clock.dt])
            states.append(dict(zip(names, map(cupy.asnumpy, kernel.export_state()), strict=True)))
        return Run(np.array(frames), states)


def report(runner):
    return json.loads((runner.folder / "run/run.json").read_text())


def odd(scheme, sizes=ODD):
    """The first case on another grid, for a few steps with every state kept."""
    counts = {axis.cells: size for axis, size in zip(scheme.axes, sizes, strict=False)}
    given = {v.name: scalar(counts[v.node]) for v in scheme.variables if v.node in counts}
    steps = 5 if scheme.kernel.program.stepping else 1
    return prepare(scheme, scheme.cases[0], given, steps=steps, every=1, capture=1)


def rough(scheme):
    """The inputs of the reference check."""
    return [one.prepared.inputs for one in draws(scheme, 0, Lowering()) if isinstance(one, Draw)]


def assert_agrees(found, expected, scheme, slack=None):
    """To the last bit, unless the kernel has a sum or a function that libraries round their way."""
    if slack is None:
        results = scheme.kernel.program.results
        slack = {} if is_exact(scheme) else {port.name: 1024 for port in results}
    assert_same(found, expected, slack)
    if found.frames.shape[1] > 4:
        np.testing.assert_allclose(found.frames, expected.frames, rtol=1e-12, atol=1e-12)
