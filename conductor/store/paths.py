"""Paths as records hold them: absolute, so that they mean the same from any folder, and text."""

import os
from pathlib import Path

from weatherproof.schemas.errors import Location, WeatherproofError


def absolute(path: str | os.PathLike[str]) -> Path:
    whole = os.path.abspath(path)  # noqa: PTH100 (keeps the user's links unresolved)
    try:
        whole.encode()
    except UnicodeEncodeError:
        where = Location(path=os.fsencode(whole).decode(errors="backslashreplace"))
        message = "a name in this path is not UTF-8, so no record could hold it"
        raise WeatherproofError("file_not_text", message, where, "rename it") from None
    return Path(whole)
