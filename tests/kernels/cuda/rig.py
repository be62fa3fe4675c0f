"""Build a spec's CUDA, for a device or for the emulator. This needs no Ray and no Fortran."""

import os
import shutil
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tests.kernels.rig import Runner, execute, generate, profile
from weatherproof.cluster.tools.cuda import environment_for
from weatherproof.kernels.backend import Toolbox, backend_for
from weatherproof.kernels.cuda import driver
from weatherproof.kernels.cuda.launches import Launches
from weatherproof.kernels.cuda.source import emulator_files
from weatherproof.schemas.jobs import Compiler, Fingerprint, Job, Machine
from weatherproof.schemas.targets import Block, Lowering

EMULATED = "cpp_gpu_emulated"
STRICT = {
    "cpp_gpu": ("-Werror=all-warnings", "-Xptxas=-warn-lmem-usage,-Werror"),
    EMULATED: ("-Wall", "-Werror"),
}
_EMULATOR = "emulator/emulator.cpp"
_TOOLKITS = f"/usr/local/cuda/bin:{sysconfig.get_path('purelib')}/nvidia/cu13/bin"


def _compiler(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:{_TOOLKITS}")
    if found is None:
        pytest.skip(f"{name} is not installed")
    libraries = environment_for(Path(found).parents[1])
    return Compiler(command=found, family=name, version="", environment=libraries)


def toolbox(target=EMULATED, block=None, architectures=(), flags=(), **changes):
    machine = Machine(cpu="", architecture="", cores=1, sandbox="none", slots=1)
    compiler = {"cxx": _compiler("g++")} if target == EMULATED else {"cuda": _compiler("nvcc")}
    changes |= {"block": block or Block(), "architectures": architectures, "flags": flags}
    site = Fingerprint(site="here", toolchain="default", machine=machine, **compiler)
    return Toolbox(profile(target, **changes), site)


class Built(Runner):
    """``edit`` changes the generated source before it is built."""

    def __init__(self, scheme, folder, target=EMULATED, *, edit=None, **options):
        self.scheme, self.folder, self.tools = scheme, Path(folder), toolbox(target, **options)
        self.source = generate(scheme, self.tools)
        if edit is not None:
            self.source = edit(dict(self.source))
        job = backend_for(self.tools.target).build(self.source, self.tools)
        environment = self.tools.site.compiler(backend_for(self.tools.target).LANGUAGE).environment
        job = job.model_copy(update={"environment": environment})
        if _EMULATOR in job.commands[-1]:
            job = _with_the_emulator_compiled(job)
        self.result = execute(job, self.folder / "build")


def _with_the_emulator_compiled(job):
    """It is the same for every kernel, so it is compiled once for each set of flags."""
    *before, command = job.commands
    flags = command[: command.index("-x")]
    linked = (*(word for word in command if word != _EMULATOR), "-x", "none", "emulator.o")
    files = job.files | {"emulator.o": _emulator(flags)}
    return job.model_copy(update={"commands": (*before, linked), "files": files})


@cache
def _emulator(command):
    commands = ((*command, "-c", _EMULATOR),)
    job = Job(
        job_id="", kind="build", commands=commands, files=emulator_files(), outputs=("emulator.o",)
    )
    with tempfile.TemporaryDirectory() as folder:
        return execute(job, Path(folder)).outputs["emulator.o"]


def draw_options(random):
    sizes = {name: random.randint(1, 5) for name in ("x", "y", "levels")}
    block = Block(**sizes, march=random.choice([0, 1, 3, 64]), replay=random.choice([0, 2]))
    lowering = Lowering(
        store_above=random.choice([None, 0, 6, 10**6]),
        fuse_stages=random.random() < 0.7,
        roll=random.random() < 0.85,
    )
    return {"block": random.choice([block, block, Block()]), "lowering": lowering}


def compile_by_nvrtc(source, part="kernel", *options):
    """Machine code for sm_90, as the CuPy host would ask for it. No device is needed."""
    nvrtc = pytest.importorskip("cupy", reason="CuPy and NVRTC are not installed").cuda.nvrtc
    program = nvrtc.createProgram(driver.device_code(source, part), f"{part}.cu", [], [])
    names = driver.kernel_names(Launches.model_validate_json(source[f"{part}_launches.json"]))
    for name in names:
        nvrtc.addNameExpression(program, name)
    try:
        nvrtc.compileProgram(
            program, [*driver.nvrtc_options(), "--gpu-architecture=sm_90", *options]
        )
    finally:
        log = nvrtc.getProgramLog(program).strip("\0")
        assert not log, log
    code = nvrtc.getCUBIN(program)
    assert all(nvrtc.getLoweredName(program, name).encode() in code for name in names)
    nvrtc.destroyProgram(program)
