"""Find a toolchain's C++ compiler at a site, and see that its sanitizers work there."""

import sys
from pathlib import Path, PurePosixPath

from weatherproof.cluster.tools.search import Search, major_version, outside_system, unsupported
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Compiler, Fingerprint

_OLDEST = {"g++": 9, "clang++": 10}
_FLAGS = ("-std=c++17", "-fsanitize=address,undefined", "-no-pie")  # as the emulator is built
_TRIAL = b"""\
#include <cstdio>
#include <string_view>
extern "C" const char *__asan_default_options() { return "detect_leaks=0"; }
int main() { std::puts(std::string_view("ready").data()); }
"""
_LOCAL_REMEDY = (
    "install g++ with its sanitizers: `g++` on Debian; `gcc-c++ libasan libubsan` on Fedora"
)
_REMOTE_REMEDY = "install g++ there, or give the site a toolchain whose `setup` loads one"


async def find_cxx(search: Search) -> Compiler | None:
    """None if the toolchain names no compiler and there is no g++."""
    paths = await search.locate("g++", ours_last=[Path(sys.prefix, "bin")], remedy=_LOCAL_REMEDY)
    if not paths:
        return None
    compiler = await search.identify(paths[0])
    if not _is_supported(compiler):
        return compiler
    question = (compiler.command, "-print-file-name=libstdc++.so")
    (library,) = await search.answers("parts", "cannot say where its libraries are", question)
    first, real = (PurePosixPath(path).parent for path in paths)
    folders = (first, real.parent, PurePosixPath(library.partition("\n")[0]).parent)
    compiler = compiler.model_copy(update={"readable": outside_system(folders)})
    what = "a small C++17 program with the address and undefined-behaviour sanitizers"
    await search.try_out(compiler, what, "trial.cpp", _TRIAL, _FLAGS)
    return compiler


def require_cxx(fingerprint: Fingerprint, *, local: bool = True) -> Compiler:
    compiler, site = fingerprint.cxx, fingerprint.site
    if compiler is None:
        hint = _LOCAL_REMEDY if local else _REMOTE_REMEDY
        raise WeatherproofError("compiler_missing", f"site `{site}` has no g++", hint=hint)
    if not _is_supported(compiler):
        known = ", ".join(f"{family} {oldest} or newer" for family, oldest in _OLDEST.items())
        raise unsupported(compiler, site, known)
    return compiler


def _is_supported(compiler: Compiler) -> bool:
    return compiler.family in _OLDEST and major_version(compiler) >= _OLDEST[compiler.family]
