"""A file of JSON lines that is only added to. Each line's hash covers all the lines before it."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from weatherproof.conductor.store.workspace import Workspace, damaged, read_bytes, read_record
from weatherproof.schemas.base import Model
from weatherproof.schemas.integrity import Anchor

LEDGER, ANCHOR = "ledger.jsonl", "anchor.json"
_LINK = re.compile(rb',"entry":(\d{1,12}),"chain":"([0-9a-f]{64})"}\Z')


@dataclass(frozen=True)
class Entry:
    body: bytes
    """The line without its last two keys."""
    number: int | None = None
    chain: str = ""


def _link(head: str, body: bytes) -> str:
    return hashlib.sha256(head.encode() + body).hexdigest()


def append(workspace: Workspace, folder: Path, anchor: Anchor, record: Model) -> Anchor:
    """The line comes first, so a kill can leave the anchor one behind, but never ahead."""
    body = record.model_dump_json().encode()
    anchor = Anchor(entries=anchor.entries + 1, head=_link(anchor.head, body))
    link = f',"entry":{anchor.entries},"chain":"{anchor.head}"}}\n'
    with workspace.writing(), (folder / LEDGER).open("ab") as log:
        log.write(body[:-1] + link.encode())
    workspace.replace(folder / ANCHOR, anchor)
    return anchor


def resume(workspace: Workspace, folder: Path) -> Anchor:
    """After an ``append`` that may have been cut short, by a kill, Ctrl-C or a full disk."""
    with workspace.writing():
        os.truncate(folder / LEDGER, read_bytes(folder / LEDGER).rfind(b"\n") + 1)
    found = entries(folder)
    anchor = Anchor(entries=len(found), head=found[-1].chain if found else "")
    workspace.replace(folder / ANCHOR, anchor)
    return anchor


def has_half_a_line(folder: Path) -> bool:
    return read_bytes(folder / LEDGER)[-1:] not in b"\n"


def entries(folder: Path) -> list[Entry]:
    """What follows the last line end was cut short by a kill, and is no entry."""

    def entry(line: bytes) -> Entry:
        link = _LINK.search(line, max(len(line) - 120, 0))
        if link is None:
            return Entry(line)
        return Entry(line[: link.start()] + b"}", int(link[1]), link[2].decode())

    return [entry(line) for line in read_bytes(folder / LEDGER).split(b"\n")[:-1]]


def faults(folder: Path) -> Iterator[tuple[int | None, str]]:
    """Each break in the chain, with its line."""
    anchor = read_record(folder / ANCHOR, Anchor)  # first, since a living run adds to both
    found = entries(folder)
    if found and all(one.body.endswith(b"\r") for one in found):
        yield None, "its line ends were changed to CRLF, as git may do: copy a workspace as binary"
        return
    lines: dict[int, int] = {}
    for line, one in enumerate(found, 1):
        if one.number is None:
            yield line, "this line has no hash, so it was edited or put in"
        elif lines.setdefault(one.number, line) != line:
            yield line, f"entry {one.number} stands twice"
    for before, after in pairwise(lines):
        if after < before:
            yield lines[after], f"entries were reordered: {after} comes after {before}"
    for before, after in pairwise([0, *sorted(lines)]):
        if after > before + 1:
            yield lines[after], f"{_span(before + 1, after - 1)} removed"
    heads = {0: ""} | {number: found[line - 1].chain for number, line in lines.items()}
    for number, line in lines.items():
        if number - 1 in heads and _link(heads[number - 1], found[line - 1].body) != heads[number]:
            yield line, f"entry {number} was edited: it does not match its hash"
    if (last := max(heads)) < anchor.entries:
        yield None, f"{_span(last + 1, anchor.entries)} cut off the end"
    elif heads.get(anchor.entries, anchor.head) != anchor.head:
        yield lines.get(anchor.entries), "the chain was rewritten: it does not end at its anchor"
    elif last > read_record(folder / ANCHOR, Anchor).entries + 1:
        yield lines[last], f"entries were added after its anchor, which is at {anchor.entries}"


def refuse_if_broken(folder: Path) -> None:
    for line, fault in faults(folder):
        raise damaged(folder / LEDGER, fault, line)


def _span(first: int, last: int) -> str:
    return f"entry {first} was" if first == last else f"entries {first} to {last} were"
