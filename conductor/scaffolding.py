"""``new``: write a small spec that passes, to be edited into the one that is wanted."""

import os
from pathlib import Path
from typing import Literal

from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.conductor.planning.project import DEFAULT_SPECS, PathLike
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.specs import SPEC_ID

_TEMPLATES = Path(__file__).with_name("templates")
_KINDS = ("problem", "component", "profile")


def new(
    spec_id: str,
    *,
    kind: Literal["problem", "component", "profile"] = "problem",
    specs: PathLike | None = None,
) -> Path:
    """Make the folder ``specs/spec_id``, and give its path. Nothing is ever overwritten."""
    if kind not in _KINDS:
        raise WeatherproofError(
            "usage", f"`{kind}` is not a kind of spec", hint=near_miss(kind, _KINDS)
        )
    if not SPEC_ID.fullmatch(spec_id):
        hint = "use up to 54 lower-case letters, digits and underscores, starting with a letter"
        raise WeatherproofError("usage", f"`{spec_id}` cannot be a spec's id", hint=hint)
    project = Path(specs or DEFAULT_SPECS)
    folder = project / spec_id
    taken = [entry.directory for entry in Catalog([project]).versions(spec_id)]
    if taken or os.path.lexists(folder):
        where = Location(path=str(taken[0] if taken else folder))
        raise WeatherproofError(
            "spec_exists", f"`{spec_id}` is already here", where, "choose another id"
        )
    try:
        folder.mkdir(parents=True)
        for template in sorted((_TEMPLATES / kind).iterdir()):
            text = template.read_text(encoding="utf-8").replace("SPEC_ID", spec_id)
            (folder / template.name).write_text(text, encoding="utf-8")
    except OSError as error:
        where = Location(path=str(folder))
        raise WeatherproofError(
            "output_unwritable", f"cannot write here: {error.strerror}", where
        ) from error
    return folder
