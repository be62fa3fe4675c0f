"""The base of every model, and the hash that gives content its identity."""

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Immutable, closed to unknown keys, and built on first use so that commands start quickly."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="strings"
    )


def content_id(*parts: str | bytes | Model) -> str:
    """Hash the parts in order. Each is prefixed with its length, so no two lists collide."""
    digest = hashlib.sha256()
    for part in parts:
        text = part.model_dump_json() if isinstance(part, Model) else part
        data = text.encode() if isinstance(text, str) else text
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:16]


def file_id(path: Path) -> str:
    """The ``content_id`` of a file's bytes, which are never held all at once."""
    with path.open("rb") as file:
        length = os.fstat(file.fileno()).st_size.to_bytes(8, "little")
        return hashlib.file_digest(file, lambda: hashlib.sha256(length)).hexdigest()[:16]
