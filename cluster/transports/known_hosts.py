"""Read OpenSSH's lists of known hosts, with their hashed names, wildcards and markers."""

import base64
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    marker: str
    """``@cert-authority``, ``@revoked``, or empty."""
    kind: str
    key: str
    """In base64."""
    place: str


def entries_for(name: str, files: Iterable[Path]) -> list[Entry]:
    """``name`` is a host's, or ``[host]:port``. As in ssh, a malformed line vouches for nobody."""
    found = []
    for file in files:
        for number, words in enumerate(map(str.split, lines_of(file)), 1):
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#") and _names(words[0], name.lower()):
                found.append(Entry(marker, words[1], words[2], f"{file}:{number}"))
    return found


def lines_of(file: Path) -> list[str]:
    """As for ssh, a file of keys that cannot be read holds none."""
    try:
        return file.read_text(errors="replace").splitlines() if file.is_file() else []
    except OSError:
        return []


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        salt, _, digest = patterns[3:].partition("|")
        try:
            hashed = hmac.digest(base64.b64decode(salt), name.encode(), "sha1")
            return hashed == base64.b64decode(digest)
        except ValueError:
            return False
    hits = [pattern for pattern in patterns.lower().split(",") if _fits(pattern.lstrip("!"), name)]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def _fits(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name))
