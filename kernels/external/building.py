"""What the back ends for the user's own code have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from weatherproof.kernels.backend import Files, Toolbox, backend_for
from weatherproof.kernels.external.outside import stamps
from weatherproof.kernels.external.supply import Supply
from weatherproof.kernels.routines import Routines
from weatherproof.schemas.base import Model, content_id
from weatherproof.schemas.errors import Location, Problem
from weatherproof.schemas.graph import Program
from weatherproof.schemas.jobs import Compiler, Job, JobResult
from weatherproof.schemas.targets import Target

MANIFEST = "own_files.json"

_SHOWN_LINES = 12
_NEVER_THE_USERS = ("main.f90", "harness.f90", "monitors.f90", "main.cu", "kernel.cu")
_NO_LIBRARY = re.compile(r"cannot find -l([\w.+-]+)|library not found for -l([\w.+-]+)")
_UNDEFINED = re.compile(r"undefined reference to [`']([^'\n]+)'")
_USED_AT = re.compile(r"(?m)^(.+):(\d+):(?:\(.*\):)? undefined reference")
"""Newer linkers add the section, as in ``solve.f90:4:(.text+0x147):``."""
_COMPILER_ERROR = re.compile(
    r"(?m)^(?P<file>[^\n:(]+)(?::(?P<line>\d+)(?::(?P<column>\d+)(?:-\d+)?)?|\((?P<row>\d+)\)):"
    r"(?:\n(?:[ \d]*\|.*\n|\n| {4}.*\n|\S+:\d+:\d+:\n)*| )"
    r"(?i:(?:fatal |catastrophic )?error)[^:\n]*: "
    r"(?P<words>.*)"
)


class OwnFiles(Model):
    """``own_files.json``: how a bundle's own code is built. Paths are the bundle's."""

    own_files_version: Literal[1] = 1
    compile: tuple[str, ...]
    """In order. Any other file is only included, or is not used."""
    include: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    free_form: tuple[str, ...] = ()
    """Files that are so, although their suffix says otherwise; likewise ``preprocess``."""
    preprocess: tuple[str, ...] = ()
    with_main: tuple[str, ...] = ()
    """Files that also hold a main program, which is never run."""


def defines_of(target: Target) -> tuple[str, ...]:
    flagged = (flag[2:] for flag in target.flags if flag.startswith("-D"))
    return (*target.libraries.defines, *flagged)


def search_flags(target: Target) -> tuple[str, ...]:
    libraries = target.libraries
    return (*(f"-D{d}" for d in libraries.defines), *(f"-I{f}" for f in libraries.include_folders))


def link_flags(target: Target, *, through: str = "-Wl,-rpath,") -> tuple[str, ...]:
    """``through`` makes a binary remember a folder."""
    folders = target.libraries.library_folders
    found = (flag for folder in folders for flag in (f"-L{folder}", f"{through}{folder}"))
    return (*found, *(f"-l{name}" for name in target.libraries.link))


class ExternalBackend(ABC):
    """A ``Backend`` whose kernels call the routines of these folders."""

    def __init__(self, target: Target, supplies: Sequence[Supply]) -> None:
        self.target, self.supplies, self.ours = target, tuple(supplies), backend_for(target)
        self.LANGUAGE = self.ours.LANGUAGE

    @abstractmethod
    def offered(self, supply: Supply) -> set[str]:
        """The functions of its spec for which a folder has routines."""

    @abstractmethod
    def generate(self, kernel: Program, monitors: Program | None, target: Target) -> Files: ...

    @abstractmethod
    def describe_tools(self, tools: Toolbox) -> str: ...

    @abstractmethod
    def build(self, source: Files, tools: Toolbox) -> Job: ...

    def gate(self, source: Files, gfortran: Compiler | None) -> Job | None:
        """Whatever this job finds is only ``advice``."""
        return None

    def advice(self, result: JobResult) -> list[str]:
        return []

    def build_notes(self, source: Files, result: JobResult, tools: Toolbox) -> dict[str, int]:
        return self.ours.build_notes(source, result, tools)

    def run(self, binary: Files, tools: Toolbox) -> Job:
        job = self.ours.run(binary, tools)
        readable = (*job.readable, *tools.target.libraries.library_folders)
        return job.model_copy(update={"readable": readable})

    @property
    def identity(self) -> str:
        """All that shapes a bundle, beyond its programs and what shapes a generated one."""
        parts = (part for one in self.supplies for part in (one.sources.digest, one.program))
        texts = (text for one in self.supplies for _, text in sorted(one.sources.texts.items()))
        outside = stamps(texts, self.target)
        return content_id(*parts, self.target.libraries, *self.target.flags, *outside)

    def served(self, kernel: Program) -> dict[Supply, Routines]:
        found = {one: one.served(kernel, self.offered(one)) for one in self.supplies}
        return {supply: routines for supply, routines in found.items() if routines.calls}

    def routines(self, kernel: Program) -> Routines:
        return Routines(
            {k: v for some in self.served(kernel).values() for k, v in some.calls.items()}
        )

    def supplied(self, kernel: Program) -> list[str]:
        return list(dict.fromkeys(one.function for one in self.routines(kernel).signatures))

    def guards(self, kernel: Program) -> tuple[str, ...]:
        return self.routines(kernel).guards(kernel)

    def own_files(self) -> dict[str, bytes]:
        return {
            supply.prefix + name: content
            for supply in self.supplies
            for name, content in supply.sources.files.items()
        }

    @cached_property
    def paths(self) -> dict[str, Path]:
        """Where the user keeps each of the bundle's files that is theirs."""
        return {
            supply.prefix + name: supply.sources.folder / name
            for supply in self.supplies
            for name in supply.sources.files
        }

    def user_paths(self, text: str) -> str:
        for supply in self.supplies:
            pattern = rf"""(?:(?<![^\s'"(])\.?/\S*?|(?<![\w/])){re.escape(supply.prefix)}"""
            text = re.sub(pattern, f"{supply.sources.folder}/".replace("\\", r"\\"), text)
        return text

    def readable(self, tools: Toolbox) -> tuple[str, ...]:
        compiler, libraries = tools.site.compiler(self.LANGUAGE), tools.target.libraries
        own = compiler.readable if compiler else ()
        return (*own, *libraries.library_folders, *libraries.include_folders)

    def explain(self, result: JobResult, tools: Toolbox) -> Problem | None:
        """Also why the user's code did not build: ``compile_failed``, or ``library_missing``."""
        if known := self.ours.explain(result, tools):
            return known
        compiler = tools.site.compiler(self.LANGUAGE)
        last = result.commands[-1] if result.commands else None
        if result.ending != "failed" or not last or not compiler or last.exit_code < 0:
            return None
        if last.argv[0] != compiler.command:
            return None
        said = (last.stdout + last.stderr).translate(str.maketrans("\u2018\u2019", "''"))
        profile = f"under `libraries` in the profile of `{tools.target.target}`"
        if found := _NO_LIBRARY.search(said):
            message = f"site `{tools.site.site}` has no library `{found[1] or found[2]}`"
            hint = f"install it, or add its folder to `library_folders` {profile}"
            return Problem(reason="library_missing", message=message, hint=hint)
        if names := list(dict.fromkeys(_UNDEFINED.findall(said))):
            listed = ", ".join(f"`{name.removesuffix('_')}`" for name in names[:5])
            used = _USED_AT.search(said)
            return Problem(
                reason="compile_failed",
                message=f"nothing defines {listed}" + " and others" * (len(names) > 5),
                location=used and self._locate(used[1], int(used[2]), None),
                hint=f"add its file to the folder, or name its library as `link` {profile}",
            )
        for found in _COMPILER_ERROR.finditer(said):
            line, column = int(found["line"] or found["row"]), int(found["column"] or 0) or None
            if problem := self.blame(found["file"], line, column, found["words"]):
                return problem
            if found["file"] in _NEVER_THE_USERS:
                return None
        lines = [line for line in self.user_paths(said).splitlines() if line.strip()]
        message = "the code does not build"
        return Problem(reason="compile_failed", message=message, notes=tuple(lines[:_SHOWN_LINES]))

    def blame(self, file: str, line: int, column: int | None, words: str) -> Problem | None:
        if (where := self._locate(file, line, column)) is None:
            return None
        message = self.user_paths(re.sub(r" at \(1\)", "", words))
        return Problem(reason="compile_failed", message=message, location=where)

    def _locate(self, file: str, line: int, column: int | None) -> Location | None:
        for supply in self.supplies:
            name = file.partition(supply.prefix)[2]
            if name in supply.sources.files:
                return supply.sources.locate(name, line, column)
        # An included file is known by the name that included it.
        for supply in self.supplies:
            for name in supply.sources.files:
                if name.endswith(f"/{file}") or (
                    name == file and not name.endswith((".f90", ".cu"))
                ):
                    return supply.sources.locate(name, line, column)
        return None
