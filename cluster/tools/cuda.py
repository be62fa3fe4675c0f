"""Find a toolchain's nvcc at a site, and see that it works. That takes no device."""

import re
import sys
from pathlib import Path, PurePosixPath

from weatherproof.cluster.tools.search import Search, major_version, outside_system, unsupported
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Compiler, Fingerprint

_OLDEST = 12
"""The first whose every release has ``cudaLaunchKernelEx``."""
_ROOTS = ("$CUDA_HOME", "$CUDA_PATH", "/usr/local/cuda")
_TRIAL = b"""\
#include <cstdio>
__global__ void nothing() {}
int main() {
  int version = 0;
  cudaRuntimeGetVersion(&version);  // so that the runtime is linked; it may well find no driver
  std::puts("ready");
}
"""
_LOCAL_REMEDY = "install the CUDA toolkit, or Weatherproof's `nvcc` extra"
_REMOTE_REMEDY = (
    "install the CUDA toolkit there, or give the site a toolchain whose `setup` loads it"
)


async def find_cuda(search: Search) -> Compiler | None:
    """None if the toolchain names no compiler and there is no nvcc."""
    wheels = [found for entry in sys.path for found in Path(entry).glob("nvidia/cu[0-9]*/bin")]
    paths = await search.locate("nvcc", roots=_ROOTS, ours_last=wheels, remedy=_LOCAL_REMEDY)
    if not paths:
        return None
    compiler = await search.identify(paths[0])
    if not _is_supported(compiler):
        return compiler

    # What is on the PATH may be a script. nvcc itself knows where its toolkit is.
    question = (compiler.command, "--dryrun", "-c", "trial.cu")
    (plan,) = await search.answers("parts", "cannot say where its toolkit is", question)
    home = re.search(r"^#\$ _HERE_=(.*)", plan, re.MULTILINE)
    toolkit = PurePosixPath(home[1] if home else PurePosixPath(paths[1]).parent).parent
    folders = [toolkit, *(PurePosixPath(path).parent for path in paths)]
    needs = {"readable": outside_system(folders), "environment": environment_for(toolkit)}
    compiler = compiler.model_copy(update=needs)
    await search.try_out(compiler, "a small CUDA program", "trial.cu", _TRIAL, ("-std=c++17",))
    return compiler


def environment_for(toolkit: PurePosixPath) -> dict[str, str]:
    """The toolkit from pip has its libraries in lib, and its nvcc looks in lib64."""
    return {"NVCC_APPEND_FLAGS": f"-L{toolkit}/lib"} if toolkit.parent.name == "nvidia" else {}


def require_cuda(fingerprint: Fingerprint, *, local: bool = True) -> Compiler:
    compiler, site = fingerprint.cuda, fingerprint.site
    if compiler is None:
        hint = _LOCAL_REMEDY if local else _REMOTE_REMEDY
        raise WeatherproofError("compiler_missing", f"site `{site}` has no nvcc", hint=hint)
    if not _is_supported(compiler):
        raise unsupported(compiler, site, f"nvcc {_OLDEST} or newer")
    return compiler


def _is_supported(compiler: Compiler) -> bool:
    return compiler.family == "nvcc" and major_version(compiler) >= _OLDEST
