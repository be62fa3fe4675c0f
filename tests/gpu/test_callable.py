"""What ``load`` gives back, on CuPy arrays. The step that certifies it needs Ray."""

import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.gpu.rig import ByNvrtc, odd
from tests.kernels.rig import library
from weatherproof import Kernel, WeatherproofError
from weatherproof.conductor import loading
from weatherproof.conductor.planning.compiling import kernel_id
from weatherproof.kernels.cuda.driver import DeviceKernel
from weatherproof.kernels.reference import device
from weatherproof.kernels.reference.kernel import ReferenceKernel

pytestmark = pytest.mark.gpu


def starter(scheme, target, xp):
    if target == "cpp_gpu":
        return partial(DeviceKernel, ByNvrtc(scheme).source)
    return partial(ReferenceKernel, scheme.kernel.program, xp=xp)


def loaded(spec, target, xp):
    scheme = library(spec)
    return Kernel(odd(scheme), target, xp, starter(scheme, target, xp))


def refusal(reason, call, *args, **options):
    with pytest.raises(WeatherproofError) as caught:
        call(*args, **options)
    assert caught.value.problem.reason == reason
    return str(caught.value)


@pytest.mark.parametrize("target", ["cpp_gpu", "cupy_gpu"])
@pytest.mark.parametrize(
    ("spec", "courses"),
    [
        ("shallow_water2d", [{"steps": 3}, {"steps": 0}, {"steps": 70}]),
        ("harness_cuda", [{"until": 2.75}, {"steps": 3}, {}]),
        ("flux_upwind_central_1d", [{}]),
    ],
)
def test_it_gives_what_numpy_does_and_changes_no_array(spec, courses, target, cupy):
    kernel, reference = loaded(spec, target, cupy), loaded(spec, "numpy_cpu", np)
    found, expected = [kernel.initial()], [reference.initial()]
    with cupy.cuda.Stream():
        for course in courses:
            found.append(kernel(found[-1], **course))
            expected.append(reference(expected[-1], **course))
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.step, ours.time, list(ours)) == (theirs.step, theirs.time, list(theirs))
        for name, values in ours.items():
            np.testing.assert_array_equal(values.get(), theirs[name], strict=True)


def test_calls_take_no_more_memory(cupy):
    kernel, pool = loaded("shallow_water2d", "cpp_gpu", cupy), cupy.get_default_memory_pool()
    state = kernel(kernel(kernel.initial(), steps=1), steps=1)
    held = pool.total_bytes()
    for _ in range(20):
        state = kernel(state, steps=1)
    assert pool.total_bytes() == held


def test_a_wrong_array_is_named(cupy):
    kernel = loaded("shallow_water2d", "cpp_gpu", cupy)
    state = kernel.initial()
    h = state["h"]
    for wrong, words in (
        (h.get(), "`h` must be a CuPy array, not a NumPy ndarray"),
        (h.astype("float32"), "`h` must hold float64, not float32"),
        (h[1:], "`h` must have shape (37, 131), for (y, x), not (36, 131)"),
        (cupy.asfortranarray(h), "`h` must be C-contiguous, not in Fortran order"),
    ):
        assert words in refusal("bad_array", kernel, state | {"h": wrong}, steps=1)
    on_host = loaded("shallow_water2d", "numpy_cpu", np)
    assert "`h` must be a NumPy array, not a CuPy ndarray" in refusal("bad_array", on_host, state)


@pytest.mark.parametrize("target", ["cpp_gpu", "cupy_gpu"])
def test_a_failed_guard_does_not_outlast_its_call(target, cupy):
    kernel = loaded("flux_upwind_central_1d", target, cupy)
    given = kernel.initial()
    assert "nu >= 0" in refusal("guard_failed", kernel, given | {"nu": -1})
    assert not kernel(given | {"a": 0, "nu": 0})["F"].any()


@pytest.mark.parametrize("target", ["cpp_gpu", "cupy_gpu"])
def test_the_page_runs_once_the_spec_is_certified(target, tmp_path, monkeypatch, cupy):
    def certify(spec, spec_id, placement, **options):
        scheme = library(spec)
        return SimpleNamespace(
            placement=placement,
            kernel_id=kernel_id(scheme),
            verdict=SimpleNamespace(device=device.name(cupy)),
            source=ByNvrtc(scheme).source.copy,
        )

    page = (Path(__file__).parents[2] / "docs/load.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(import cupy\n.*?)```", page, re.DOTALL)
    monkeypatch.setattr(loading, "certify", certify)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code.replace("cpp_gpu", target), names)  # noqa: S102
    start = names["model"].initial()["h"].get()
    assert names["state"].step == 100 and (names["depth"] != start).any()
    np.testing.assert_allclose(names["depth"].sum(), start.sum(), rtol=1e-13)


def test_too_little_memory(cupy):
    scheme = library("heat3d")

    def too_large(cells, *rest):
        return starter(scheme, "cpp_gpu", cupy)((1 << 14, 1 << 14, 1 << 12), *rest)

    refusal("gpu_memory", Kernel, odd(scheme), "cpp_gpu", cupy, too_large)
