"""Small specs to release, and a modeller's machine, which has compilers and no Python."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import weatherproof
from tests.kernels.language.rig import write_spec

SMOOTH = """
def smooth(u, weight):
    require(u >= 0)
    return u + weight * (u[i - 1] - 2 * u + u[i + 1])
"""
SMOOTH_TEST_CODE = """
x = axis(cells=9, length=1 * "m", boundary=periodic)
u: Cell["K"] = (2 + sin(2 * pi * x / "m")) * "K"
weight: Real["1"] = 0.25
once = apply(smooth, u, weight)
twice = apply(smooth, u, 2 * weight)
"""
SMOOTH_TESTS = "cases: {base: {}}\ntests: {flattens: {cases: base, require: [max(once) < max(u)]}}"
SLAB = """
nx: Int = 6
rate: Real["s-1"] = 0.5
x = axis(cells=nx, length=1 * "m", boundary=periodic)
z = axis(cells=4, length=2 * "m", boundary=even)
warmth = (1 + z / "m") * "K s-1"
T: State[Cell["K"]] = (2 + sin(2 * pi * x / "m")) * "K"
w: State[ZFace["m s-1"]] = 1

def step(state, t, dt, n):
    T, w = state
    return smooth(T, rate * dt) + warmth * dt, w * 1.5

integrate(step, steps=5, dt=0.25 * "s")
"""
SLAB_TESTS = """
cases: {base: {}, wide: {nx: 11}}
tests:
  warms: {cases: base, require: [mean(T) > mean(start(T))]}
  warms_widely: {level: L3, cases: wide, require: [mean(T) > mean(start(T))]}
"""
_TOOLS = "cmake ctest make gfortran gcc g++ cc as ld ar ranlib sh uname mkdir rm find which ls"


def write_specs(root):
    folder = root / "spec"
    write_spec(
        folder, "smooth", SMOOTH, kind="component", test_code=SMOOTH_TEST_CODE, tests=SMOOTH_TESTS
    )
    write_spec(folder, "slab", SLAB, uses=["smooth"], tests=SLAB_TESTS)


def refusal(reason, *args, **options):
    with pytest.raises(weatherproof.WeatherproofError) as caught:
        weatherproof.promote(*args, **options)
    assert caught.value.problem.reason == reason, str(caught.value)
    return str(caught.value)


def files(folder):
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


class Modeller:
    """Its PATH leads to the toolchain alone."""

    def __init__(self, folder):
        self.tools = folder / "tools"
        self.tools.mkdir()
        found = {name: shutil.which(name) for name in (*_TOOLS.split(), "sha256sum")}
        found["fpm"] = Path(sysconfig.get_path("platlib"), "fpm", "fpm")  # not its Python launcher
        # CMake gives a C link the Fortran compiler's libraries, and conda-forge's suit only its cc.
        beside = Path(found["gfortran"] or "").resolve().parent
        found["cc"] = shutil.which("cc", path=beside) or found["cc"]
        for name, path in found.items():
            if path is None or not Path(path).exists():
                pytest.skip(f"needs {name}, which .ci/run installs")
            (self.tools / name).symlink_to(path)

    def attempt(self, script, folder):
        return subprocess.run(
            [self.tools / "sh", "-ec", script],
            cwd=folder,
            env={"PATH": str(self.tools), "HOME": str(self.tools), "OMP_NUM_THREADS": "2"},
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, script, folder):
        done = self.attempt(script, folder)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
