"""Read a folder of someone's own code, as it lies: no file is moved, and none is edited."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from weatherproof.schemas.base import content_id
from weatherproof.schemas.binding import BINDING, LocatedBinding, read_binding
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.text_files import cannot_read, read_bytes, read_text

MAX_ENTRIES = 20_000
MAX_FILES = 2_000
MAX_FILE_BYTES = 8 * 2**20
MAX_BYTES = 32 * 2**20

FIXED_FORM = (".f", ".for", ".ftn", ".f77", ".fpp")
SUFFIXES = {"fortran": (".f90", ".f95", ".f03", ".f08", *FIXED_FORM), "cuda": (".cu",)}
_HEADERS = (".h", ".inc", ".cuh", ".hpp")
INCLUDE = re.compile(r"""(?im)^[ \t]*#?[ \t]*include[ \t]*["'<]([^"'>\n]+)""")
_PLAIN = re.compile(r"(?im)^[ \t]*(?:module|namespace)\s+(\w+)_routines\b")
_NARROW = "name a folder that holds only the scheme, or list the rest under `exclude` in " + BINDING

SourceLanguage = Literal["fortran", "cuda"]


@dataclass(frozen=True, eq=False)
class Sources:
    folder: Path
    files: dict[str, bytes]
    """By their paths within the folder."""
    texts: dict[str, str]
    binding: LocatedBinding | None

    @cached_property
    def digest(self) -> str:
        return content_id(*(part for pair in sorted(self.files.items()) for part in pair))

    @property
    def spec_id(self) -> str | None:
        return self.binding.value.spec if self.binding else None

    @property
    def language(self) -> SourceLanguage:
        """Fortran, if it has both."""
        return "fortran" if self.written_in("fortran") else "cuda"

    def written_in(self, language: str) -> list[str]:
        return [name for name in self.files if _suffix(name) in SUFFIXES[language]]

    @cached_property
    def leftovers(self) -> dict[str, str]:
        """`x.f90` beside `x.F90` is what a preprocessor left. For each such file, its original."""
        names = self.written_in("fortran")
        originals = {n.rpartition(".")[0]: n for n in names if PurePosixPath(n).suffix.isupper()}
        others = (name for name in names if not PurePosixPath(name).suffix.isupper())
        return {n: original for n in others if (original := originals.get(n.rpartition(".")[0]))}

    def stands_for(self, spec_ids: Iterable[str]) -> str | None:
        """The binding's spec; else the first of these whose plain routines are named here."""
        named = {name.lower() for text in self.texts.values() for name in _PLAIN.findall(text)}
        return self.spec_id or next((spec for spec in spec_ids if spec in named), None)

    def locate(self, name: str, line: int | None = None, column: int | None = None) -> Location:
        lines = self.texts.get(name, "").split("\n")
        text = lines[line - 1].rstrip() if line and line <= len(lines) else None
        return Location(path=str(self.folder / name), line=line, column=column, text=text)


def read_sources(folder: Path) -> Sources:
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (keeps the user's links unresolved)
    where = Location(path=str(folder))
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        is_file = os.path.lexists(folder)
        message = "this is not a folder" if is_file else "there is no such folder of source"
        hint = "name the folder that holds it" if is_file else None
        raise WeatherproofError("source_invalid", message, where, hint)
    binding = _binding(folder)
    listed = dict(_listing(folder, binding.value.exclude if binding else ()))
    code = [name for name in listed if any(_suffix(name) in some for some in SUFFIXES.values())]
    if not code:
        hint = "Fortran files end in .f90, .F90, .f or .F, and CUDA files in .cu"
        raise WeatherproofError("source_invalid", "there is no Fortran or CUDA here", where, hint)
    pending = [*code, *(name for name in listed if _suffix(name) in _HEADERS)]
    pending += [BINDING] * (binding is not None)
    by_last: dict[str, list[str]] = {}
    for name in listed:
        by_last.setdefault(PurePosixPath(name).name, []).append(name)
    files: dict[str, bytes] = {}
    texts: dict[str, str] = {}
    size = 0
    while pending:
        if (name := pending.pop()) in files:
            continue
        files[name], texts[name] = _read(folder / name)
        size += len(files[name])
        if len(files) > MAX_FILES or size > MAX_BYTES:
            message = f"there are more than {MAX_FILES:,} files or {MAX_BYTES:,} bytes of source"
            raise WeatherproofError("source_too_large", message, where, _NARROW)
        for included in INCLUDE.findall(texts[name]):
            pending += by_last.get(PurePosixPath(included).name, ())
    return Sources(folder, dict(sorted(files.items())), texts, binding)


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _binding(folder: Path) -> LocatedBinding | None:
    if os.path.lexists(folder / BINDING):
        return read_binding(folder / BINDING)
    for other in sorted(folder.glob("*.[yY]*[lL]")):
        if (near_miss(other.name, [BINDING]) or "").startswith("did you mean"):
            message, hint = "this file would not be read", f"call it `{BINDING}`"
            raise WeatherproofError("binding_invalid", message, Location(path=str(other)), hint)
    return None


def _read(path: Path) -> tuple[bytes, str]:
    """The bytes are the file's own, unless it is saved in a way that no compiler reads."""
    try:
        data = read_bytes(path, MAX_FILE_BYTES)
    except WeatherproofError as error:
        raise WeatherproofError.of(error.problem.model_copy(update={"hint": _NARROW})) from None
    text = read_text(path, max_bytes=MAX_FILE_BYTES)
    if re.search(rb"[\0\x1a]|\r(?!\n)|\xef\xbb\xbf", data):
        data = text.encode()
    return data, text


def _listing(root: Path, exclude: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    """Every plain file, except hidden ones, and what editors and CMake leave behind."""
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in exclude]
    pending, seen, count = [root], set(), 0
    while pending:
        folder = pending.pop()
        try:
            status = folder.stat()
            children = sorted(folder.iterdir())
        except OSError as error:
            raise cannot_read(folder, error) from None
        is_a_build = folder != root and any(c.name == "CMakeCache.txt" for c in children)
        if is_a_build or (status.st_dev, status.st_ino) in seen:
            continue
        seen.add((status.st_dev, status.st_ino))
        if (count := count + len(children)) > MAX_ENTRIES:
            message = f"there are more than {MAX_ENTRIES:,} files and folders here"
            raise WeatherproofError("source_too_large", message, Location(path=str(root)), _NARROW)
        for child in children:
            name = child.relative_to(root).as_posix()
            is_litter = child.name[0] in ".#" or child.name == "CMakeFiles"
            if is_litter or any(fnmatchcase(name, pattern) for pattern in patterns):
                continue
            if os.path.isdir(child):  # noqa: PTH112 (never raises)
                if not _is_ours(child):
                    pending.append(child)
            elif os.path.isfile(child) and name.isprintable():  # noqa: PTH113 (never raises)
                yield name, child


def _is_ours(folder: Path) -> bool:
    """A workspace or a folder of releases, which hold copies of the very same source."""
    is_workspace = all(os.path.lexists(folder / name) for name in ("ir", "orchestrations"))
    return is_workspace or (folder.name == "releases" and any(folder.glob("catalog.*")))
