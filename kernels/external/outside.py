"""What own code takes from the folders that a target's profile names, as this machine sees them.

An edit there must not leave an old verdict standing. Those of another machine cannot be seen.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from weatherproof.kernels.external.folder import INCLUDE, MAX_FILE_BYTES, MAX_FILES
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.targets import Target
from weatherproof.schemas.text_files import read_bytes

_USE = re.compile(r"(?im)^[ \t]*use\b(?:[^!\n]*::)?[ \t]*(\w+)")


def stamps(texts: Iterable[str], target: Target) -> Iterator[str | bytes]:
    """The bytes of each included file; the size and time of each compiled module and library."""
    libraries = target.libraries
    includes = [*libraries.include_folders, *_flagged(target, "-I/")]
    stores = [*libraries.library_folders, *_flagged(target, "-L/")]
    names = [*libraries.link, *(flag[2:] for flag in target.flags if flag.startswith("-l"))]
    compiled = {Path(f, f"lib{n}{end}") for f in stores for n in names for end in (".a", ".so")}
    pending, seen = [(text, includes) for text in texts if includes], set[str]()
    while pending and len(seen) < MAX_FILES:
        text, folders = pending.pop()
        compiled |= {Path(f, f"{n.lower()}.mod") for n in _USE.findall(text) for f in includes}
        for path in (Path(f, name) for name in INCLUDE.findall(text) for f in folders):
            if os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:  # noqa: PTH113
                seen.add(real)
                try:
                    content = read_bytes(path, MAX_FILE_BYTES)
                except WeatherproofError:  # whether it can be used is for the compiler to say
                    compiled.add(path)
                else:
                    yield content
                    pending.append((content.decode("latin-1"), [str(path.parent), *includes]))
    for path in sorted(filter(os.path.isfile, compiled)):
        status = path.stat()
        yield f"{path} {status.st_size} {status.st_mtime_ns}"


def _flagged(target: Target, start: str) -> list[str]:
    return [flag[2:] for flag in target.flags if flag.startswith(start)]
