"""What a bundled spec's own tests cannot show: another profile, and another source's solution."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.fortran.rig import Built
from tests.kernels.language.rig import Run
from tests.kernels.rig import library
from tests.public_data import public_file
from weatherproof.conductor.planning.catalog import LIBRARY


def test_the_channel_becomes_first_order_by_its_profile_alone(tmp_path):
    name = "shallow_water2d_channel"
    folder = Path(shutil.copytree(LIBRARY / "problem" / name, tmp_path / name))
    uses = folder / "deps.yaml"
    uses.write_text(uses.read_text().replace("mc_rusanov_rk4", "constant_rusanov_rk4"))
    scheme = library(folder)
    start = Run(scheme, "zonal-1")
    run = Built(scheme, tmp_path, flags=("-O1",)).run(start.prepared.inputs)
    assert (run.status, run.frames[-1, 0]) == (0, 441)
    steady, h = start["h"], run.states[-1]["h"]
    assert np.linalg.norm(h - steady) / np.linalg.norm(steady) == pytest.approx(5.2e-2, abs=1e-3)


def test_the_dam_break_is_judged_against_the_solution_that_swashes_gives():
    x, h = np.loadtxt(public_file("swashes_stoker_200.txt"), usecols=(0, 1), unpack=True)
    run = Run(library("dam_break1d"))
    np.testing.assert_allclose(run["x"], x, rtol=1e-12)
    # The file has seven digits, but its plateau, 2.539365 mm, is 3e-6 above the root, 2.539357 mm.
    np.testing.assert_allclose(run["exact"], h, rtol=4e-6)
