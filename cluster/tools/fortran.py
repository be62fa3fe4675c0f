"""Find a toolchain's Fortran compiler at a site, by jobs alone, and see that it works."""

import os
import shlex
import shutil
import sys
from pathlib import Path, PurePosixPath

from weatherproof.cluster.tools.search import Search, major_version, outside_system, unsupported
from weatherproof.schemas.compilers import FAMILIES
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Compiler, Fingerprint

_CONDAS = ("micromamba", "mamba", "conda")
_INSTALLERS = {
    "apt-get": "apt-get install -y gfortran",
    "dnf": "dnf install -y gcc-gfortran",
    "zypper": "zypper install -y gcc-fortran",
    "pacman": "pacman -S --noconfirm gcc-fortran",
    "apk": "apk add gfortran musl-dev",
}
_TRIAL = b"""\
program trial
  use, intrinsic :: ieee_arithmetic, only: ieee_is_finite
  use, intrinsic :: iso_c_binding, only: c_double
  use omp_lib, only: omp_get_max_threads
  implicit none
  if (ieee_is_finite(real(omp_get_max_threads(), c_double))) print '(a)', 'ready'
end program trial
"""
_REMOTE_REMEDY = "install gfortran there, or give the site a toolchain whose `setup` loads one"


async def find_fortran(search: Search) -> Compiler | None:
    """None if the toolchain names no compiler and there is no gfortran."""
    paths = await search.locate(
        "gfortran",
        ours_first=[_private_prefix() / "bin"],  # it is there because the system's would not do
        ours_last=[Path(sys.prefix, "bin")],
        remedy=_local_remedy(),
    )
    if not paths:
        return None
    compiler = await search.identify(paths[0])
    if not _is_supported(compiler):
        return compiler

    # A compiler keeps its libraries beside its own folder; gfortran can say just where.
    folders, modules = [PurePosixPath(path).parent for path in paths], ""
    if compiler.family == "gfortran":
        files = ("finclude", "libgfortran.so")
        questions = ((compiler.command, f"-print-file-name={file}") for file in files)
        answers = await search.answers("parts", "cannot say where its libraries are", *questions)
        modules, library = (os.path.normpath(answer.partition("\n")[0]) for answer in answers)
        above = PurePosixPath(modules).parents  # PREFIX/lib/gcc/TARGET/VERSION/finclude
        folders += [
            above[4] if len(above) > 5 else PurePosixPath(modules),
            PurePosixPath(library).parent,
        ]
    else:
        folders.append(folders[-1].parent)
    found = {"readable": outside_system(folders), "intrinsic_modules": modules}
    compiler, flags = compiler.model_copy(update=found), [FAMILIES[compiler.family].openmp]
    await search.try_out(compiler, "a small OpenMP program", "trial.f90", _TRIAL, flags)
    return compiler


def require_fortran(fingerprint: Fingerprint, *, local: bool = True) -> Compiler:
    compiler, site = fingerprint.fortran, fingerprint.site
    if compiler is None:
        hint = _local_remedy() if local else _REMOTE_REMEDY
        raise WeatherproofError("compiler_missing", f"site `{site}` has no gfortran", hint=hint)
    if not _is_supported(compiler):
        known = ", ".join(
            f"{n} {f.oldest} or newer" if f.oldest else n for n, f in FAMILIES.items()
        )
        raise unsupported(compiler, site, known, f"run `{_conda_line()}`" * local)
    return compiler


def _is_supported(compiler: Compiler) -> bool:
    family = FAMILIES.get(compiler.family)
    return family is not None and major_version(compiler) >= family.oldest


def _private_prefix() -> Path:
    """Where set-up puts conda-forge's gfortran."""
    return Path(sys.prefix, "gfortran")


def _conda_line() -> str:
    conda = next(filter(shutil.which, _CONDAS), "micromamba")
    prefix = shlex.quote(str(_private_prefix()))
    return f"{conda} create -y -p {prefix} --override-channels -c conda-forge gfortran"


def _local_remedy() -> str:
    installer = next(filter(shutil.which, _INSTALLERS), None)
    if installer and os.geteuid() == 0:
        return f"run `{_INSTALLERS[installer]}`"
    if any(map(shutil.which, _CONDAS)):
        return f"run `{_conda_line()}`"
    unprivileged = (
        "load a module that has one (often `module load gcc`), "
        f"or get micromamba and run `{_conda_line()}`"
    )
    if installer is None:
        return unprivileged
    return f"run `sudo {_INSTALLERS[installer]}`; with no sudo, {unprivileged}"
