"""Fortran agrees with the interpreter on specs drawn at random."""

import pytest

from tests.kernels.fortran.rig import CHECKED, Built
from tests.kernels.random_programs import hunt
from weatherproof.schemas.targets import Lowering


def draw_lowering(random):
    sizes = {name: random.randint(1, 7) for name in ("strip", "rows", "band")}
    if random.random() < 0.25:
        sizes = {}  # whole vectors need longer rows
    store_above, fuse_below = random.choice([0, 0, 2, 6, 10**6]), random.choice([0, 9, 10**6])
    sizes["columns"] = random.choice([None, 0, 1, 2, 3])
    sizes["calls_apart"] = random.random() < 0.8
    sizes["fuse_monitors"] = random.random() < 0.75
    sizes["steps_per_sweep"] = random.choice([None, 1, 2, 2])
    sizes["cache_kib"] = random.choice([1, 4096])
    sizes["fuse_stages"], sizes["roll"] = random.random() < 0.7, random.random() < 0.85
    return Lowering(**sizes, store_above=store_above, fuse_below=fuse_below)


def build(random, scheme, folder):
    return Built(scheme, folder, draw_lowering(random), random.choice([(), CHECKED]))


@pytest.mark.parametrize("examples", [16, pytest.param(48, marks=pytest.mark.exhaustive)])
def test_fortran_agrees_with_the_interpreter(examples):
    hunt(build, examples)
