"""Carry a run's results from one workspace to another, as lines of text."""

import base64
import binascii
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field, TypeAdapter, ValidationError

from weatherproof.conductor.integrity import chain
from weatherproof.conductor.store.verdicts import made_by
from weatherproof.conductor.store.workspace import (
    Workspace,
    damaged,
    read_bytes,
    read_checked,
    read_record,
)
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import Event, NodeFinished
from weatherproof.schemas.submissions import CHUNK_MARK, PARCEL_MARK, JobNote, Packed, Parcel
from weatherproof.schemas.verdicts import AggregateVerdict, Verdict

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])
_CHUNK_BYTES = 1 << 18
_CHUNK = re.compile(rb"([0-9a-f]{64}) (\S+)\n")
_SEALS = ("source_meta.json", "binary_meta.json", "case_meta.json")
_PROJECT = re.compile(rb'"path":"[^"]*/submissions/projects/[0-9a-f]{16}/')


def read_event(line: bytes) -> Event:
    """With places in specs given from the top of the project, which means more to its author."""
    return _EVENT.validate_json(_PROJECT.sub(b'"path":"', line))


def ledger_events(root: Path, orchestration_id: str) -> list[Event]:
    folder = root / "orchestrations" / orchestration_id
    try:
        return [read_event(entry.body) for entry in chain.entries(folder)]
    except ValidationError as error:
        raise damaged(folder / chain.LEDGER, "a line of it is not an event") from error


def pack(note: JobNote, out: BinaryIO) -> Parcel:
    """Write the chunks of all that the run's verdicts rest on. Equal files are sent once."""
    if note.orchestration_id is None:
        return Parcel(note=note)
    root, sent = Path(note.workspace), set[str]()

    def send(path: Path) -> Packed:
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                file.seek(0)
                while digest not in sent and (chunk := file.read(_CHUNK_BYTES)):
                    coded = base64.b64encode(zlib.compress(chunk, 1))
                    out.write(CHUNK_MARK + digest.encode() + b" " + coded + b"\n")
        except OSError as error:
            raise WeatherproofError(
                "submission_failed",
                f"the cluster's head cannot send {path}: {error.strerror}",
                hint="check that its temporary folder has room for a copy of the results",
            ) from error
        sent.add(digest)
        return Packed(sha256=digest, executable=os.access(path, os.X_OK))

    folders = {root / "orchestrations" / note.orchestration_id}
    loose, seen = set[Path](), set[Path]()
    for event in ledger_events(root, note.orchestration_id):
        if isinstance(event, NodeFinished):
            folders.update(_behind(root, event.path, seen) if event.verdict else [event.path])
            loose.update((root / "seeds" / event.spec_id).glob("*"))
            loose.update(event.path.parents[1].glob("lineage.json"))
    for folder in folders:
        _check_seals(folder)
    return Parcel(
        note=note,
        folders={
            folder.relative_to(root).as_posix(): {
                path.relative_to(folder).as_posix(): send(path)
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }
            for folder in sorted(folders)
        },
        files={path.relative_to(root).as_posix(): send(path) for path in sorted(loose)},
    )


def _behind(root: Path, run: Path, seen: set[Path]) -> Iterator[Path]:
    """A run folder, those that it cites, and the ledger, IR, source and binary of each."""
    pending = [run]
    while pending:
        if (folder := pending.pop()) in seen:
            continue
        seen.add(folder)
        cited = read_record(folder / "aggregate_verdict.json", AggregateVerdict).dependencies
        pending += (root / member.run for member in cited)
        verdict, pipeline = read_record(folder / "verdict.json", Verdict), folder.parents[1]
        yield folder
        yield root / "orchestrations" / made_by(folder)
        for parent, name in (
            (root / "ir" / verdict.spec_id, verdict.ir_id),
            (pipeline / "source", verdict.source_id),
            (pipeline / "binary", verdict.binary_id),
        ):
            if name is not None:
                yield parent / name


def _check_seals(folder: Path) -> None:
    """Evidence that changed where it lay must not travel under a fresh hash."""
    if not folder.is_dir():
        raise damaged(folder / "*", "it is no longer in the cluster's workspace")
    for seal in (path for name in _SEALS for path in folder.rglob(name)):
        try:
            ids = json.loads(read_bytes(seal))["files"]
        except (ValueError, KeyError) as error:
            raise damaged(seal, "it lists no files") from error
        read_checked(seal.parent, ids)


def unpack(lines: Iterable[bytes], workspace: Workspace) -> Parcel:
    """Store nothing unless all of it is sound. What the workspace already has stays as it is."""
    with workspace.scratch() as blobs:
        parcel = _receive(lines, blobs, workspace)
        if parcel.problem is not None:
            raise WeatherproofError.of(parcel.problem)
        members = [one for files in parcel.folders.values() for one in files.values()]
        for digest in {one.sha256 for one in (*members, *parcel.files.values())}:
            with workspace.writing(), (blobs / digest).open("ab+") as file:  # an empty one is new
                file.seek(0)
                if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                    raise _garbled("a file does not match its hash")
        # Verdicts come after what they cite, in case we are interrupted.
        for name in sorted(parcel.folders, key=lambda name: "/runs/" in name):
            files = parcel.folders[name]
            if files and not os.path.lexists(workspace.root / name):
                workspace.publish(
                    workspace.root / name,
                    {path: blobs / one.sha256 for path, one in files.items()},
                    [path for path, one in files.items() if one.executable],
                )
        for name, one in parcel.files.items():
            if not os.path.lexists(workspace.root / name):
                workspace.replace(workspace.root / name, blobs / one.sha256)
    return parcel


def _receive(lines: Iterable[bytes], blobs: Path, workspace: Workspace) -> Parcel:
    parcel = None
    for line in lines:
        if line.startswith(PARCEL_MARK):
            try:
                parcel = Parcel.model_validate_json(line.removeprefix(PARCEL_MARK))
            except ValidationError as error:
                first = error.errors()[0]
                raise _garbled(f"{first['input']!r:.100}: {first['msg']}") from None
        if line.startswith(CHUNK_MARK):
            if not (parts := _CHUNK.fullmatch(line, len(CHUNK_MARK))):
                raise _garbled("a line is cut short")
            try:
                chunk = zlib.decompressobj().decompress(base64.b64decode(parts[2]), _CHUNK_BYTES)
            except (binascii.Error, zlib.error) as error:
                raise _garbled(str(error)) from error
            with workspace.writing(), (blobs / parts[1].decode()).open("ab") as file:
                file.write(chunk)
    if parcel is None:
        raise _garbled("they end early")
    return parcel


def _garbled(cause: str) -> WeatherproofError:
    return WeatherproofError(
        "results_damaged",
        f"the results from the cluster cannot be used: {cause}",
        hint="nothing was stored; fetch them again",
    )
