"""What only a device can show: its refusals, its largest fields, and its own memory checks."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.gpu.rig import ByCupy, ByNvcc, ByNvrtc, architecture, odd
from tests.kernels.cuda.rig import toolbox
from tests.kernels.rig import attempt, execute, inputs_of, library
from weatherproof.kernels.backend import backend_for
from weatherproof.kernels.cuda.driver import DeviceKernel
from weatherproof.kernels.reference.kernel import Clock, ReferenceKernel

pytestmark = pytest.mark.gpu


def reason_for(runner, inputs):
    result = attempt(*runner.prepared(inputs))
    assert result.ending == "failed"
    problem = backend_for(runner.tools.target).explain(result, runner.tools)
    assert problem and problem.hint, result.commands[-1].stderr
    return problem.reason


def test_the_runner_has_too_little_memory(tmp_path):
    scheme = library("heat3d")
    inputs = replace(inputs_of(scheme), cells=(1 << 14, 1 << 14, 1 << 12))
    assert reason_for(ByNvcc(scheme, tmp_path), inputs) == "gpu_memory"


def test_cupy_has_too_little_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("CUPY_GPU_MEMORY_LIMIT", "65536")
    scheme = library("heat3d")
    assert reason_for(ByCupy(scheme, tmp_path), inputs_of(scheme)) == "gpu_memory"


@pytest.mark.parametrize("way", [ByNvcc, ByCupy])
def test_no_device_is_visible(way, tmp_path, monkeypatch):
    scheme = library("heat3d")
    runner = way(scheme, tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert reason_for(runner, inputs_of(scheme)) == "gpu_missing"


def test_a_build_for_a_newer_architecture(tmp_path):
    nvcc = toolbox("cpp_gpu").site.cuda.command
    known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    newest = max(int(name[3:]) for name in known if name[3:].isdigit())
    if newest <= int(architecture()[3:]):
        pytest.skip("nvcc knows no architecture that is newer than this device's")
    scheme = library("heat3d")
    runner = ByNvcc(scheme, tmp_path, architectures=(f"sm_{newest}",))
    assert reason_for(runner, inputs_of(scheme)) == "gpu_architecture"


def test_a_field_of_more_points_than_32_bits_can_count(cupy):
    nx, ny, nz = 1301, 1291, 1283
    assert nx * ny * nz > 1 << 31
    needed = 3.3 * 8 * nx * ny * nz
    if cupy.cuda.Device().mem_info[0] < needed:
        pytest.skip(f"the device has less than {needed / 1e9:.0f} GB free")
    scheme = library("heat3d")
    scalars = inputs_of(scheme).kernels[0].scalars

    def ends(field):
        """Planes that are neighbours around the ring, and hold the 2**31st point."""
        return cupy.concatenate([field[-32:], field[:4]])

    try:
        kernel = DeviceKernel(ByNvrtc(scheme).source, (nx, ny, nz), scalars, [])
        plane = cupy.cos(cupy.arange(ny * nx)).reshape(ny, nx)
        u = cupy.sin(cupy.arange(nz)).reshape(nz, 1, 1) + plane
        kernel.import_state([u])
        slab = ends(u)
        del u
        assert kernel.advance(2, Clock(dt=1e-4)) == 0
        found = ends(kernel.export_state()[0])
        del kernel
    finally:
        cupy.get_default_memory_pool().free_all_blocks()
    reference = ReferenceKernel(scheme.kernel.program, (nx, ny, len(slab)), scalars, [], xp=cupy)
    reference.import_state([slab])
    reference.advance(2, Clock(dt=1e-4))
    assert (found[2:-2] == reference.export_state()[0][2:-2]).all() and (found != slab).any()


def plane_by_plane(source):
    """initcheck takes the planes of a copy to lie end to end, though halos come between them."""
    whole = b"check(cudaMemcpy3D(&box));"
    assert whole in source["host.cuh"]
    each = b"""box.extent.depth = 1;
    for (Index plane = 0; plane < counts[2]; ++plane) {
      box.dstPtr.ptr = to + plane * to_widths[0] * to_widths[1];
      box.srcPtr.ptr = const_cast<Real*>(from) + plane * from_widths[0] * from_widths[1];
      check(cudaMemcpy3D(&box));
    }"""
    return source | {"host.cuh": source["host.cuh"].replace(whole, each)}


@pytest.mark.parametrize("spec", ["shallow_water2d", "heat3d", "harness", "harness_cuda"])
def test_compute_sanitizer_finds_nothing(spec, tmp_path):
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        pytest.skip("compute-sanitizer is not installed")
    scheme = library(spec)
    job, folder = ByNvcc(scheme, tmp_path, edit=plane_by_plane).prepared(odd(scheme).inputs)
    commands = tuple(
        (sanitizer, "--error-exitcode=1", "--print-limit=3", *options, *job.commands[0])
        for options in (("--tool=memcheck", "--leak-check=full"), ("--tool=initcheck",))
    )
    for command in execute(job.model_copy(update={"commands": commands}), folder).commands:
        assert "ERROR SUMMARY: 0 errors" in command.stdout
