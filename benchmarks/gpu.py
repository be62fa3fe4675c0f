"""Time generated CUDA against CuPy, and against a copy. tests/gpu/run gives it what it needs.

cpp_gpu is the runner that nvcc builds, and `load` the same kernels launched from Python. CuPy is
the scheme written with cupy.fuse, and cupy_gpu the interpreter. All must first give one answer.
Then they take turns, and each figure is the median over rounds of that round's own ratio.
Bandwidth counts each kernel's fields once, and is set against a copy of 256 MiB on the device.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import cupy
import numpy as np
from peer_kernels import with_cupy

from weatherproof.cluster.tools.cuda import environment_for
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import Project
from weatherproof.kernels import protocol
from weatherproof.kernels.backend import Toolbox
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.cuda import backend
from weatherproof.kernels.cuda.driver import DeviceKernel
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.reference import device
from weatherproof.kernels.reference.interpreter import scalar
from weatherproof.kernels.reference.kernel import Clock, ReferenceKernel
from weatherproof.schemas.jobs import Compiler, Fingerprint, Machine
from weatherproof.schemas.telemetry import RunReport

WORKLOADS = {
    "swe": ("shallow_water2d_flat", {256: 4000, 2048: 400, 8192: 40}),
    "heat": ("heat3d", {256: 500, 512: 100}),
}
"""The steps at each size. CuPy and the interpreter are timed over a twentieth of them."""
HEADING = (
    "Problem", "cpp_gpu, 10⁹ cell steps/s", "× CuPy", "× cupy_gpu", "× `load`", "GB/s", "Of a copy",
)  # fmt: skip
FIELDS_AT_ONCE = {"swe": 80, "heat": 20}
"""Room on the device for what all of them hold together."""


def build(spec, folder):
    project = Project()
    root = project.find(spec)
    scheme = compile_spec(root, resolve(project.catalog, [root])).scheme
    own = (f"sm_{cupy.cuda.Device().compute_capability}",)
    target = project.target("cpp_gpu").model_copy(update={"architectures": own})
    nvcc = Compiler(command=shutil.which("nvcc") or "nvcc", family="nvcc", version="")
    machine = Machine(cpu="", architecture="", cores=1, sandbox="none", slots=1)
    site = Fingerprint(site="here", toolchain="default", machine=machine, cuda=nvcc)
    source = backend.generate(scheme.kernel.program, scheme.monitors.program, target)
    job = backend.build(source, Toolbox(target, site))
    for name, content in job.files.items():
        (folder / name).write_bytes(content)
    environment = os.environ | environment_for(Path(nvcc.command).absolute().parents[1])
    for command in job.commands:
        subprocess.run(command, cwd=folder, env=environment, check=True)
    return scheme, source


def case(scheme, n, steps):
    sizes = {f"n{'xyz'[axis.axis]}": scalar(n) for axis in scheme.axes}
    plain = scheme.cases[0].model_copy(update={"values": {}})
    inputs = prepare(scheme, plain, sizes, steps=steps).inputs
    ripple = 0.01 * np.random.default_rng(1).random(n)  # or swapped axes would go unseen
    return replace(inputs, arguments=[inputs.arguments[0] + ripple, *inputs.arguments[1:]])


def timed(work, *args):
    cupy.cuda.Device().synchronize()
    began = time.perf_counter()
    work(*args)
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - began


def copy_bandwidth():
    source, copy = cupy.ones((2, 1 << 25))

    def copies(count):
        for _ in range(count):
            copy.data.copy_from_device_async(source.data, source.nbytes)

    copies(2)
    return 100 * 2 * source.nbytes / timed(copies, 100)


def run_runner(folder):
    subprocess.run([folder / backend.BINARY], cwd=folder, check=True)
    return RunReport.model_validate_json((folder / "run.json").read_bytes())


def require_same(name, fields, expected):
    for ours, theirs in zip(fields, expected, strict=True):
        error = float(abs(cupy.asarray(ours).reshape(theirs.shape) - theirs).max())
        if not error < 1e-10:
            sys.exit(f"{name} differs from CuPy by {error:.3g}")


def measure(work, scheme, source, inputs, folder, rounds):
    """For each round, the figures of the heading."""
    program, given, steps = scheme.kernel.program, inputs.kernels[0], inputs.schedule.steps
    few, start = steps // 20, [cupy.asarray(field) for field in inputs.arguments]
    run_cupy, fetch = with_cupy.build(work, [field.squeeze() for field in start])
    ports = inputs.cells, given.scalars, given.constants
    interpreter, loaded = ReferenceKernel(program, *ports, xp=cupy), DeviceKernel(source, *ports)
    clock = Clock(inputs.schedule.dt)
    for name, kernel, count, ahead in (
        ("cupy_gpu", interpreter, few, few),
        ("load", loaded, steps, steps - few),
    ):
        kernel.import_state(start)
        kernel.advance(count, replace(clock))
        run_cupy(ahead)
        require_same(name, kernel.export_state(), fetch())

    states = folder / "states.bin"
    (folder / "case.bin").write_bytes(protocol.encode_case(inputs))
    states.unlink(missing_ok=True)
    run_runner(folder)
    (last,) = protocol.decode_states(states.read_bytes(), program, inputs.cells)
    require_same("cpp_gpu", last.fields.values(), fetch())
    states.unlink()
    states.symlink_to("/dev/null")

    for _ in range(rounds):
        report = run_runner(folder)
        step, bandwidth = report.seconds / steps, report.bytes_moved / report.seconds
        yield (
            math.prod(inputs.cells) / step / 1e9,
            timed(run_cupy, few) / few / step,
            timed(interpreter.advance, few, replace(clock)) / few / step,
            timed(loaded.advance, steps, replace(clock)) / steps / step,
            bandwidth / 1e9,
            bandwidth / copy_bandwidth(),
        )


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be positive")
    copy = median(copy_bandwidth() for _ in range(rounds)) / 1e9
    print(f"{device.name(cupy)}, CuPy {cupy.__version__}. A copy moves {copy:.0f} GB/s.\n")
    row(*HEADING)
    row(*["---"] * len(HEADING))
    for work, (spec, sizes) in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            scheme, source = build(spec, Path(folder))
            for n, steps in sizes.items():
                name = f"{spec} {n}{'²³'[len(scheme.axes) - 2]}"
                cupy.get_default_memory_pool().free_all_blocks()
                if (
                    8 * n ** len(scheme.axes) * FIELDS_AT_ONCE[work]
                    > cupy.cuda.Device().mem_info[0]
                ):
                    row(name, "too large for this device")
                    continue
                figures = measure(
                    work, scheme, source, case(scheme, n, steps), Path(folder), rounds
                )
                *ratios, rate, share = map(median, zip(*figures, strict=True))
                row(name, *(f"{ratio:.3g}" for ratio in ratios), f"{rate:.0f}", f"{share:.0%}")


if __name__ == "__main__":
    main()
