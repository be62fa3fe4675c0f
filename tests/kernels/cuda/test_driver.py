"""The CuPy host's launches, with NumPy and g++ standing in for CuPy and NVRTC."""

import ctypes
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from tests.kernels.cuda.rig import draw_options, toolbox
from tests.kernels.drawn_specs import draw_spec
from tests.kernels.rig import Run, assert_same, compiled, generate, inputs_of, interpret, library
from tests.kernels.small_specs import problem
from weatherproof.kernels.cuda import driver
from weatherproof.kernels.cuda.driver import DeviceKernel
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.reference import harness

EMULATOR = Path(driver.__file__).with_name("emulator")
LAUNCHER = """
#include <utility>
template <class... P, size_t... N>
void call(void (*kernel)(P...), void** values, std::index_sequence<N...>) {
  kernel(*static_cast<P*>(values[N])...);
}
template <class... P>
int launch(void (*kernel)(P...), unsigned blocks, unsigned x, unsigned y, void** values) {
  gridDim = dim3(blocks), blockDim = dim3(x, y);
  auto thread = [=] { call(kernel, values, std::index_sequence_for<P...>()); };
  run_blocks([](void* it) { (*static_cast<decltype(thread)*>(it))(); }, &thread);
  return sizeof...(P);
}
"""


class OnDevice(np.ndarray):
    def get(self):
        return np.array(self)

    def set(self, values):
        self[...] = values


class Stream(nullcontext):
    recorded = None

    def __init__(self, non_blocking):
        super().__init__(self)

    def begin_capture(self):
        Stream.recorded = []

    def end_capture(self):
        launches, Stream.recorded = Stream.recorded, None
        return SimpleNamespace(launch=lambda: [launch() for launch in launches])

    @classmethod
    def queue(cls, launch):
        launch() if cls.recorded is None else cls.recorded.append(launch)


def raw_module(folder, code, options, name_expressions):
    entries = "".join(
        f'extern "C" int launch{n}(unsigned b, unsigned x, unsigned y, void** v) '
        f"{{ return launch({name}, b, x, y, v); }}\n"
        for n, name in enumerate(name_expressions)
    )
    unit = f'#include "{EMULATOR}/threads.h"\n{code}{LAUNCHER}{entries}'
    flags = ["-std=c++17", "-ffp-contract=off", "-shared", "-fPIC", "-x", "c++", "-"]
    built = folder / "kernels.so"
    subprocess.run(
        [toolbox().site.cxx.command, *flags, "-o", built], input=unit.encode(), check=True
    )

    def function(name):
        entry = getattr(ctypes.CDLL(str(built)), f"launch{name_expressions.index(name)}")

        def launch(grid, block, arguments):
            held = [np.array(a.ctypes.data if isinstance(a, OnDevice) else a) for a in arguments]

            def now():
                values = (ctypes.c_void_p * len(held))(*(one.ctypes.data for one in held))
                assert entry(*grid, *block, values) == len(arguments)

            Stream.queue(now)

        launch.kernel = SimpleNamespace(ptr=0)
        return launch

    return SimpleNamespace(get_function=function)


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    cupy = SimpleNamespace(
        zeros=lambda size, dtype: np.zeros(size, dtype).view(OnDevice),
        empty=lambda size, dtype: np.full(size, np.nan, dtype).view(OnDevice),
        asarray=np.asarray,
        cuda=SimpleNamespace(
            Stream=Stream,
            Device=lambda: SimpleNamespace(attributes={"MultiProcessorCount": 3}),
            driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda *_: 1),
        ),
        RawModule=lambda **keys: raw_module(tmp_path, **keys),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)


def agree(scheme, inputs, slack=None, **options):
    given, names = inputs.kernels[0], [port.name for port in scheme.kernel.program.results]
    source = generate(scheme, toolbox(precision=scheme.precision, **options))
    kernel = DeviceKernel(
        source, inputs.cells, given.scalars, given.constants, precision=scheme.precision
    )
    kernel.import_state(inputs.arguments)
    frames, states = [], []
    for clock, status, _ in harness.frames(kernel, inputs.schedule):
        frames.append([clock.step, status, clock.time, clock.dt])
        states.append(dict(zip(names, kernel.export_state(), strict=True)))
    assert_same(Run(np.array(frames), states), interpret(scheme, inputs), slack)
    return kernel


@pytest.mark.parametrize("case", range(5))
def test_sums_adaptive_steps_and_guards_within_a_batch(case):
    scheme = library("harness_cuda")
    assert agree(scheme, inputs_of(scheme, case, at_most=150, every=100)).bytes_moved > 0


def test_in_float32():
    scheme = narrowed(library("harness_cuda"), "float32")
    kernel = agree(scheme, inputs_of(scheme, 2, at_most=150, every=100))
    assert {field.dtype for field in kernel.export_state()} == {np.dtype("float32")}


@pytest.mark.parametrize("spec", ["shallow_water2d", "heat3d", "flux_rusanov"])
def test_library_kernels(spec):
    scheme = library(spec)
    agree(scheme, inputs_of(scheme, at_most=2))


def test_a_loop_and_a_refused_step_between_walls(tmp_path):
    faces = ['v: State[YFace["1"]] = 1 + random(2, x, y.faces)']
    lines = ["require(n < 1)", "w = q0", "for _ in range(9):", "    w = w / 2"]
    lines += ["    if w < 0.1:", "        break"]
    scheme = compiled(tmp_path, problem(lines, "w, v[i + 1] + 1", faces, "q0, v"))
    agree(scheme, inputs_of(scheme))


@pytest.mark.parametrize("seed", range(3))
def test_drawn_programs(seed, tmp_path):
    random = Random(seed)
    drawn = draw_spec(random, 6)
    scheme = compiled(tmp_path, drawn.block, applied=drawn.applied, cases=drawn.cases)
    agree(scheme, inputs_of(scheme, 2), drawn.slack, **draw_options(random))
