"""Other projects' output, which tests read from beside the checkout: it keeps its own licences."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"
SOURCES = {
    "mitgcm_advect_xy.output.txt": "MITgcm at 1827555, verification/advect_xy/results/output.txt",
    "mom6_double_gyre.ocean.stats": (
        "MOM6-examples at 47f6ce4, ocean_only/double_gyre/ocean.stats.gnu"
    ),
    "swashes_stoker_200.txt": "SWASHES 1.05 (Delestre et al.), `swashes 1 3 1 1 200`",
}


def public_file(name):
    """Skips the test if the file is absent, and says where to get it."""
    if not (FOLDER / name).exists():
        pytest.skip(f"needs {FOLDER / name}, from {SOURCES[name]}")
    return FOLDER / name
