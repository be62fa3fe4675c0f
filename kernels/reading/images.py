"""Read the images of a paper's figures, which are part of the spec and so lie in its folder."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import FigureSource
from weatherproof.schemas.text_files import read_bytes

MAX_BYTES = 4 * 2**20

_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")


def read_images(directory: Path, figures: Iterable[FigureSource]) -> dict[str, bytes]:
    return {figure.stated.path: _image(directory, figure) for figure in figures}


def _image(directory: Path, figure: FigureSource) -> bytes:
    name, where = figure.stated.path, figure.path_location
    smaller = "save it with fewer pixels"
    data = read_within(directory, name, where, "figure_invalid", MAX_BYTES, smaller)
    if not data.startswith(_SIGNATURES):
        message = f"`{name}` is neither a PNG nor a JPEG image"
        raise WeatherproofError("figure_invalid", message, where, "export the figure as PNG")
    return data


def read_within(
    directory: Path, path: str, where: Location, reason: str, most: int, smaller: str
) -> bytes:
    """A file that a spec names at ``where``. ``smaller`` is the advice if it is too large."""
    if "\0" in path:
        hint = "put it in single quotes, and write `/` between folders"
        raise WeatherproofError(reason, "this path holds a null character", where, hint)
    name = PurePosixPath(path)
    real, folder = (Path(os.path.realpath(one)) for one in (directory / name, directory))
    if name.is_absolute() or ".." in name.parts or not real.is_relative_to(folder):
        message = f"`{name}` leads out of the spec's folder"
        hint = "copy the file into it, and give its path from there"
        raise WeatherproofError(reason, message, where, hint)
    try:
        return read_bytes(directory / name, most)
    except WeatherproofError as error:
        problem = error.problem
        mend = smaller if problem.reason == "file_too_large" else problem.hint
        raise WeatherproofError(problem.reason, problem.message, where, mend) from None
