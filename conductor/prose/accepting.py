"""``accept``: make a model's formal blocks the author's own. It calls no model."""

import codecs
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from weatherproof.conductor.planning.project import PathLike, Project
from weatherproof.conductor.prose import stored
from weatherproof.conductor.store.paths import absolute
from weatherproof.kernels.reading import read_spec
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.formal import Acceptance
from weatherproof.schemas.text_files import MAX_BYTES, read_bytes, read_text, wide_encoding


def accept(
    spec: PathLike,
    *,
    dry_run: bool = False,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
) -> Acceptance:
    """Add the blocks that a run's model wrote to the end of a prose spec's files.

    Every byte that the author wrote stays as it is. A spec that is formal already is left alone.
    """
    prose, root = Project(specs).find(spec), absolute(workspace)
    if not prose.informal:
        return Acceptance(spec_id=prose.spec_id, added={}, written=False)
    if (found := stored.recall(root, prose)) is None:
        raise stored.absent(root, prose)
    before, after = prose.pages, found.spec.pages
    ends = {
        stored.SCHEME_PAGE: after.spec.removeprefix(before.spec),
        stored.TESTS_PAGE: after.tests.removeprefix(before.tests),
    }
    added = {prose.directory / name: end.strip("\n") + "\n" for name, end in ends.items() if end}
    if not dry_run:
        _append({path: _as_saved(path, text) for path, text in added.items()}, prose.directory)
    return Acceptance(spec_id=prose.spec_id, added=added, written=not dry_run)


def _as_saved(path: Path, text: str) -> bytes:
    """After a blank line, in the file's own encoding and line ends."""
    data = read_bytes(path, MAX_BYTES)
    encoding = wide_encoding(data) or "utf-8"
    written = data.decode(encoding, "replace")
    end = "\r\n" if "\r\n" in written else "\r" if "\r" in written else "\n"
    had = 0 if written.endswith("\x1a") else len(old := read_text(path)) - len(old.rstrip("\n"))
    text = ("\n" * max(2 - had, 0) + text).replace("\n", end)
    if encoding == "utf-8" and written.encode() != data and not data.startswith(codecs.BOM_UTF8):
        # We read each character by itself, so one that Windows-1252 lacks can be in UTF-8.
        return b"".join(c.encode("cp1252", "ignore") or c.encode() for c in text)
    return text.encode(encoding)


def _append(ends: Mapping[Path, bytes], directory: Path) -> None:
    """To all of the files or to none, and in place, so that links and permissions stay."""
    path = directory
    try:
        with ExitStack() as files, ExitStack() as undo:
            for path, end in ends.items():
                file = files.enter_context(path.open("r+b"))
                undo.callback(os.ftruncate, file.fileno(), file.seek(0, os.SEEK_END))
                while end:
                    end = end[os.write(file.fileno(), end) :]  # noqa: PLW2901
            read_spec(directory)
            undo.pop_all()
    except OSError as error:
        raise WeatherproofError(
            "output_unwritable",
            f"cannot write here: {error.strerror}",
            Location(path=str(path)),
            "the spec is as it was; check its permissions",
        ) from error
