"""What can be asked of the agent in ``agent.sh``: files both ways, and commands."""

import asyncio
import base64
import hashlib
import os
import re
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from weatherproof.cluster.command import KEPT_BYTES, Interruption, Limits, Outcome
from weatherproof.cluster.process_tree import mark
from weatherproof.cluster.remote.link import Link, decode
from weatherproof.cluster.runtime import as_signal, folder_trouble
from weatherproof.cluster.watchdog import require_dead
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError

_PIECE = 1 << 20
"""The agent serves one request at a time, so a cancel waits for at most a piece of each file."""
_PIECES_WHILE_RUNNING = 16
_SIGNALLING_SEC = 0.5
_LOGS = ("out", "err", "room", "group")


class Agent:
    def __init__(self, site: str, workdir: str, link: Link) -> None:
        self._site, self._workdir, self.link = site, workdir, link
        self.page_bytes = 4096
        self._running: set[Path] = set()

    async def ask(self, action: str, *words: object) -> bytes:
        return base64.b64decode(await self._answer(action, self.link.request(*words)))

    async def write(
        self, folder: Path, files: Mapping[str, bytes], executables: Sequence[str]
    ) -> None:
        action, request = f"write the files of job `{folder.name}`", self.link.request
        parents = {(folder / name).parent for name in files} - {folder}
        replies, unanswered = [request("make_folders", folder, *parents)], 0
        for name, content in files.items():
            for start in range(0, len(content) or 1, _PIECE):
                piece = content[start : start + _PIECE]
                replies.append(request("put", folder / name, len(piece), payload=piece))
                if (unanswered := unanswered + len(piece)) >= _PIECE:
                    await self._answer(action, replies[-1])
                    unanswered = 0
        if executables:
            replies.append(request("allow", *(folder / name for name in executables)))
        if files:
            replies.append(request("digests", folder, *files))
        answers = [await self._answer(action, reply) for reply in replies]
        for name, digest in zip(files, answers[-1].split(), strict=True):
            self._verify(folder, name, files[name], digest)

    async def read(self, folder: Path, name: str, offset: int) -> bytes:
        """To the end, unless a running command keeps ahead of the link."""
        action, pieces = f"read `{name}` of job `{folder.name}`", list[bytes]()
        while True:
            start = offset + len(pieces) * _PIECE
            pieces.append(await self.ask(action, "get", folder, name, start, _PIECE))
            behind = folder in self._running and len(pieces) >= _PIECES_WHILE_RUNNING
            if len(pieces[-1]) < _PIECE or behind:
                return b"".join(pieces)

    async def take(self, folder: Path, names: Sequence[str], root: Path) -> dict[str, bytes]:
        action, found = f"collect job `{folder.name}`", {}
        try:
            if names:
                digests = await self._answer(action, self.link.request("digests", folder, *names))
                wanted = dict(zip(names, digests.split(), strict=True))
                present = [name for name in wanted if wanted[name] != b"absent"]
                contents = await asyncio.gather(*(self.read(folder, name, 0) for name in present))
                for name, content in zip(present, contents, strict=True):
                    found[name] = self._verify(folder, name, content, wanted[name])
        finally:
            logs = (root / "logs" / f"{_key(folder)}.{kind}" for kind in _LOGS)
            await self.ask(action, "remove", folder, *logs)
        return found

    async def run(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        limits: Limits,
        cancelled: asyncio.Event,
    ) -> Outcome:
        link, key, action = self.link, _key(folder), f"run job `{folder.name}`"
        begun, heavy, ended = (link.expect(event, key) for event in ("begun", "heavy", "ended"))
        variables = [f"{name}={value}" for name, value in {**environment, **mark(folder)}.items()]
        if "=" in argv[0]:  # env would take it for a variable
            argv = ["nice", "-n", "0", "--", *argv]
        pages = limits.resident_bytes // self.page_bytes
        link.request("supervise", key, folder, pages, *variables, *argv)
        processes = await link.result(begun)
        self._running.add(folder)
        ending = asyncio.create_task(link.result(ended))
        cancelling = asyncio.create_task(cancelled.wait())
        try:
            left = max(0.0, limits.deadline - time.monotonic())
            await asyncio.wait([ending, cancelling], timeout=left, return_when="FIRST_COMPLETED")
            why: Interruption | None = None
            if not ending.done():
                why = "cancelled" if cancelled.is_set() else "time_limit"
                link.request("stop", *processes)
            how, code, written, trouble = await ending
        finally:
            self._running.remove(folder)
            cancelling.cancel()
            ending.cancel()
            link.forget("heavy", key)
        if heavy.done():
            why = "memory_limit"
        elif as_signal(int(code)) != -signal.SIGKILL:  # it was too quick for us
            why = None
        if why is None and as_signal(int(code)) in (-signal.SIGKILL, -signal.SIGTERM):
            # A scheduler that ends an allocation signals one process after another.
            await asyncio.sleep(_SIGNALLING_SEC)
            await self.ask(action, "true")
        if how == "stuck":
            require_dead(list(map(int, decode(trouble).split())))
        if how == "cramped" and why is None:
            cause = decode(trouble) or "No space left on device"  # none, if some was freed since
            raise folder_trouble(self._site, self._workdir, action, cause)
        stdout, stderr = await asyncio.gather(
            *(self._excerpt(action, f"{key}.{log}", log[0] in written) for log in ("out", "err"))
        )
        stderr = stderr.replace("\0", "")  # what is left of the room that was reserved for it
        if why is not None:
            return Outcome(-signal.SIGKILL, stdout, stderr, why)
        if code in ("126", "127") and (refusal := re.fullmatch(r"env: '.*': (.*)\n", stderr)):
            stderr = f"cannot run {argv[0]}: {refusal[1]}\n"
        return Outcome(as_signal(int(code)), stdout, stderr)

    async def _excerpt(self, action: str, log: str, written: bool) -> str:
        if not written:
            return ""
        answer = await self._answer(action, self.link.request("excerpt", log, KEPT_BYTES))
        size, _, encoded = answer.partition(b" ")
        kept = base64.b64decode(encoded)
        dropped = int(size) - len(kept)
        gap = f"\n[{dropped} bytes left out]\n".encode() if dropped > 0 else b""
        return (kept[:KEPT_BYTES] + gap + kept[KEPT_BYTES:]).decode(errors="replace")

    async def _answer(self, action: str, reply: asyncio.Future[bytes]) -> bytes:
        answer, failed, complaint = (await self.link.result(reply)).partition(b"!")
        if failed:
            await self.link.result(self.link.request("true"))  # a dying agent fails at anything
            raise folder_trouble(self._site, self._workdir, action, decode(complaint))
        return answer

    def _verify(self, folder: Path, name: str, content: bytes, digest: bytes) -> bytes:
        if hashlib.sha256(content).hexdigest().encode() != digest:
            raise WeatherproofError(
                "transfer_damaged",
                f"`{name}` of job `{folder.name}` is not the same here and at site `{self._site}`",
            )
        return content


def _key(folder: Path) -> str:
    return content_id(os.fsencode(folder))
