"""Code that comes from a user, or goes to one, is built with nvcc and run on the device."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from tests.gpu.rig import ByNvcc, architecture, odd
from tests.kernels.cuda.rig import toolbox
from tests.kernels.external.rig import DOCS, Own, write
from tests.kernels.rig import inputs_of, interpret, library
from weatherproof.conductor.releases import examples
from weatherproof.conductor.releases.builds import Build, build_files
from weatherproof.conductor.releases.face import Face
from weatherproof.conductor.releases.header import print_header
from weatherproof.conductor.releases.layout import lay_out
from weatherproof.kernels.cuda.backend import flags_of
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.protocol import decode_states
from weatherproof.schemas.targets import Libraries

pytestmark = pytest.mark.gpu


def test_a_users_own_cuda_agrees_with_the_reference_and_can_refuse(tmp_path):
    scheme, tools = library("kessler"), toolbox("cpp_gpu", architectures=(architecture(),))
    own = Own(scheme, DOCS / "own_kessler_cuda", tmp_path, tools)
    cases = [case.name for case in scheme.cases]
    inputs = inputs_of(scheme, cases.index("mixed"))
    found, _, _ = own.run(inputs)
    for name, field in interpret(scheme, inputs).states[-1].items():
        np.testing.assert_allclose(found[name], field, rtol=0, atol=1e-13 * np.abs(field).max())
    _, status, said = own.run(inputs_of(scheme, cases.index("negative")))
    assert status == 1 and "negative water at 50 points" in said


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_the_library_of_a_release_builds_and_its_example_is_right(precision, tmp_path):
    """Put together as `promote` does, which itself needs a verdict, and so Ray."""
    if shutil.which("cmake") is None:
        pytest.skip("cmake is not installed")
    scheme = narrowed(library("shallow_water2d_flat"), precision)
    runner, inputs = ByNvcc(scheme, tmp_path), odd(scheme).inputs
    runner.run(inputs)
    kept = (tmp_path / "run/states.bin").read_bytes()
    end = decode_states(kept, scheme.kernel.program, inputs.cells)[-1]
    face, layout = Face(scheme, None), lay_out(runner.source, {})
    sample = examples.choose(face, [examples.Sample("odd", inputs, end)])
    build = Build(face.name, "1.0.0", layout, "nvcc", flags_of(runner.tools), Libraries())
    files = layout.files | build_files(build) | examples.cpp_example(face, sample)
    release = write(tmp_path / "release", files)
    write(release, {f"include/{face.name}.h": print_header(face, cuda=True)})

    nvcc = runner.tools.site.cuda
    for command in (
        ("cmake", "-B", "build", f"-DCMAKE_CUDA_COMPILER={nvcc.command}"),
        ("cmake", "--build", "build"),
        ("build/example",),
    ):
        done = subprocess.run(
            command,
            cwd=release,
            env=os.environ | nvcc.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("hv differs by 0.00e+00\nThe answer is right.\n")
