"""CUDA, under emulation, agrees with the interpreter on specs drawn at random."""

import pytest

from tests.kernels.cuda.rig import EMULATED, STRICT, Built, compile_by_nvrtc, draw_options
from tests.kernels.random_programs import hunt


def build(random, scheme, folder):
    built = Built(scheme, folder, flags=(*STRICT[EMULATED], "-O0"), **draw_options(random))
    compile_by_nvrtc(built.source)
    return built


@pytest.mark.parametrize("examples", [10, pytest.param(30, marks=pytest.mark.exhaustive)])
def test_emulated_cuda_agrees_with_the_interpreter(examples):
    hunt(build, examples)
