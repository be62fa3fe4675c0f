"""What tests of CUDA targets need: the real compilers, and a pretended device."""

import asyncio
import functools
import shlex
import shutil
from pathlib import Path

import pytest

import weatherproof.kernels.cuda
from weatherproof.cluster.probe import probe
from weatherproof.cluster.toolchain import FIXED
from weatherproof.kernels.cuda.source import MAIN
from weatherproof.schemas.sites import Site

EMULATED = "cpp_gpu_emulated"
NO_DEVICE = "gpu_missing" if Path("/dev/nvidiactl").exists() else "gpu_driver_missing"
"""What a real binary meets here, once CUDA_VISIBLE_DEVICES hides any GPU."""
_EMULATOR = Path(weatherproof.kernels.cuda.__file__).resolve().with_name("emulator")


@functools.cache
def _found(language):
    return asyncio.run(probe("here", Site(), languages=[language])).compiler(language)


def compiler(language):
    name = {"cuda": "nvcc", "cxx": "g++"}[language]
    return _found(language) or pytest.skip(f"needs {name}, which .ci/run installs")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def pretend_driver(folder, *gpus):
    """An nvidia-smi that lists these, each a name and a compute capability."""
    rows = (f"{n}, GPU-{n}abc, {level}, 580.1, {name}" for n, (name, level) in enumerate(gpus))
    script(folder / "nvidia-smi", f"printf '%s\\n' {shlex.join(rows)}")


def pretend_nvcc(toolkit):
    """It builds for the emulator, so that a target which takes itself for real can pass.

    It fails if its job was given a device, and what it builds fails unless its job was.
    Like the real one, it uses the host compiler that a job can see, which may not be ours.
    """
    cxx = shutil.which("g++", path=FIXED["PATH"]) or pytest.skip(f"needs g++ in {FIXED['PATH']}")
    emulator = shutil.copytree(_EMULATOR, toolkit / "emulator")
    (emulator / "given.h").write_text(
        "#include <cstdlib>\n"
        'static int given = std::getenv("CUDA_VISIBLE_DEVICES") ? 1 : (std::abort(), 0);\n'
    )
    here = shlex.quote(str(emulator))
    text = f"""case "${{CUDA_VISIBLE_DEVICES+given}}$*" in
given*) exit 1 ;;
*--version*) echo "Cuda compilation tools, release 13.0, V13.0.1" ;;
*--dryrun*) ;;
*trial.cu*) printf '#!/bin/sh\\necho ready\\n' >trial && chmod +x trial ;;
*) exec {cxx} -std=c++17 -ffp-contract=off -I{here} -include given.h -x c++ {MAIN} \\
    {here}/emulator.cpp -o runner ;;
esac"""
    return script(toolkit / "bin/nvcc", text)
