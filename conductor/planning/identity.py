"""The content id of our own source, which is part of the id of all that it makes."""

import os
from functools import cache
from pathlib import Path

import weatherproof
from weatherproof.schemas.base import content_id

GENERATOR = ("kernels", "schemas")
JUDGE = (*GENERATOR, "actors", "conductor")
CHECKS = ("schemas", "actors")
"""What draws a paper's figures, and judges them and its claims."""
_SOURCE = (".py", ".f90", ".cu", ".cuh", ".h", ".cpp")


@cache
def code_id(folders: tuple[str, ...]) -> str:
    return content_id(*map(_folder_id, folders))


@cache
def _folder_id(name: str) -> str:
    top = Path(weatherproof.__file__).parent / name
    found = sorted(
        f"{folder}/{file}"
        for folder, _, files in os.walk(top)
        for file in files
        if file.endswith(_SOURCE)
    )
    parts: list[str | bytes] = [name]
    for path in found:
        parts += [path.removeprefix(str(top)), Path(path).read_bytes()]
    return content_id(*parts)
