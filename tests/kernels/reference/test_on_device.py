"""The interpreter keeps to the array module that it is given. Real devices are in tests/gpu."""

import json
import sys
from random import Random

import numpy as np
import pytest

from tests.kernels.drawn_specs import draw_spec
from tests.kernels.reference import stand_in
from tests.kernels.rig import KERNELS, compiled, inputs_of, library, programs
from weatherproof.conductor.planning.project import Project
from weatherproof.kernels import protocol
from weatherproof.kernels.backend import backend_for
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.kernels.reference import device, harness
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import CommandRecord, JobResult


@pytest.fixture(autouse=True)
def _in_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "cupy", stand_in.cupy)


def assert_same_files(scheme, inputs, folder):
    names = [f"{number}.json" for number in range(len(programs(scheme)))]
    for name, program in zip(names, programs(scheme), strict=True):
        (folder / name).write_text(program.model_dump_json())
    (folder / "case.bin").write_bytes(protocol.encode_case(inputs))
    written = []
    for module, where in (("numpy", None), ("cupy", stand_in.NAME)):
        harness.main(module, *names)
        written.append([(folder / name).read_bytes() for name in ("frames.csv", "states.bin")])
        assert json.loads((folder / "run.json").read_text())["device"] == where
    assert written[0] == written[1]


def test_the_stand_in_notices_an_array_left_on_the_host():
    with pytest.raises(TypeError):
        np.add(stand_in.cupy.zeros(3), np.zeros(3))


@pytest.mark.parametrize("spec", KERNELS)
def test_the_harness_writes_the_same_for_the_library(spec, tmp_path):
    scheme = library(spec)
    assert_same_files(scheme, inputs_of(scheme, at_most=2), tmp_path)


def test_the_harness_writes_the_same_for_drawn_specs(tmp_path):
    seen = set()
    for seed in range(16):
        drawn = draw_spec(Random(seed), 10)
        scheme = compiled(tmp_path / str(seed), drawn.block, applied=drawn.applied)
        try:
            assert_same_files(scheme, inputs_of(scheme, at_most=2), tmp_path)
        except SetupGuardError:
            continue
        seen |= {node.op for f in scheme.kernel.program.functions for node in f.nodes}
    assert seen >= {"sweep", "loop", "extend", "edge", "reduce", "require"}


@pytest.mark.parametrize(
    ("last_line", "reason"),
    [
        ("CUDARuntimeError: cudaErrorInsufficientDriver: CUDA driver", "gpu_driver_missing"),
        ("ImportError: libcuda.so.1: cannot open shared object file", "gpu_driver_missing"),
        ("CUDARuntimeError: cudaErrorNoDevice: no CUDA-capable device", "gpu_missing"),
        ("cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8 bytes", "gpu_memory"),
        ("RuntimeError: CuPy failed to load libnvrtc.so.13", "cupy_missing"),
        ("ZeroDivisionError: division by zero", None),
    ],
)
def test_a_failure_that_is_the_sites_is_explained(last_line, reason):
    record = CommandRecord.model_construct(stderr=f"Traceback:\n  File ...\n{last_line}\n")
    result = JobResult.model_construct(commands=(record,))
    problem = backend_for(Project().target("cupy_gpu")).explain(result, None)
    assert (problem and problem.reason) == reason
    assert problem is None or (problem.hint and problem.notes == (last_line,))


def test_without_cupy_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(WeatherproofError, match=r"(?s)cupy_missing.*weatherproof\[gpu\]"):
        device.cupy_version()
