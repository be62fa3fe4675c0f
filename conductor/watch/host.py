"""Ask things of a site's host, over one link that is made anew if it drops."""

import asyncio
import base64
import os
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from weatherproof.cluster.remote.link import explain
from weatherproof.cluster.schedulers import SCHEDULERS
from weatherproof.cluster.schedulers.scheduler import bash_source
from weatherproof.cluster.transports import Script, open_transport, quote
from weatherproof.cluster.workdir import EXPANSION
from weatherproof.conductor.watch.files import Look, unreadable
from weatherproof.conductor.watch.runs import OutOfReachError
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

T = TypeVar("T")
_PAUSES_SEC = (0.5, 2, 10, 30, 60, 120, 300)
_PASSING = ("link_lost", "site_unreachable", "scheduler_busy")


class Host:
    """Also the ``Files`` of that host, whose relative paths start at ``folder``."""

    def __init__(self, name: str, site: Site, folder: str) -> None:
        self.name, self.site, self.folder = name, site, folder
        self.scheduler = SCHEDULERS[site.scheduler](site)
        self._transport = open_transport(site)
        self._script: Script | None = None
        self._has_answered = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="host", daemon=True)
        self._thread.start()

    def ask(self, *words: object, again: bool = True) -> bytes:
        """``again``: whether it is safe to ask once more when no answer came."""
        pauses = iter(_PAUSES_SEC if again and self._has_answered else ())
        while True:
            try:
                answer = self._do(self._exchange(words))
            except WeatherproofError as error:
                reason = error.problem.reason
                if reason not in _PASSING and not reason.startswith("ssh_"):
                    raise
                if reason not in _PASSING or (pause := next(pauses, None)) is None:
                    raise OutOfReachError.of(error.problem) from None
                time.sleep(pause)
            else:
                self._has_answered = True
                return answer

    def close(self) -> None:
        self._do(self._hang_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def look(self, path: str, offset: int = 0, count: int = 0) -> Look | None:
        heading, _, data = self.ask("look_at", path, offset, count).partition(b"\n")
        if not heading:
            return None
        inode, size, changed = heading.replace(b",", b".").split()
        return Look(int(inode), int(size), float(changed), data)

    def renamed(self, path: str, inode: int) -> str | None:
        return os.fsdecode(self.ask("renamed", path, inode)) or None

    def create(self, path: str) -> None:
        self.ask("create", path)

    def _do(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    async def _hang_up(self) -> None:
        if self._script is not None:
            self._script.close()
            self._script = None

    async def _exchange(self, words: tuple[object, ...]) -> bytes:
        if self._script is None:
            names = self.scheduler.BATCH_SOURCES
            batch = (bash_source("weatherproof.cluster.schedulers", name) for name in names)
            ours = bash_source(__name__.rpartition(".")[0], "host.sh")
            self._script = await self._transport.start(
                "\n".join([*batch, EXPANSION, ours, "answer"])
            )
        self._script.write(f"enter {quote(self.folder)}; {quote(*words)}\n".encode())
        line = bytearray()
        try:
            while not line.endswith(b"\n"):
                piece = await asyncio.wait_for(self._script.read(), self.site.link_timeout_sec)
                if not piece:
                    raise EOFError
                line += piece
        except (EOFError, TimeoutError):
            await self._hang_up()
            message = f"the link to {self._transport.where} dropped or fell silent"
            raise WeatherproofError("link_lost", message) from None
        encoded, _, status = line.partition(b" ")
        answer = base64.b64decode(encoded)
        if int(status):
            kind, _, said = answer.decode(errors="replace").partition("\n")
            raise self._explain(kind, said, words)
        return answer

    def _explain(self, kind: str, said: str, words: tuple[object, ...]) -> WeatherproofError:
        if words[0] == "look_at" and kind != "place":
            return unreadable(str(words[1]), said or "it has just gone")
        if kind == "place":
            message = f"site `{self.name}` has no folder `{said}` that you may enter"
            return WeatherproofError("usage", message, hint="name the model's own with `--folder`")
        if kind == "stop":
            return WeatherproofError("stop_failed", said)
        if kind == "busy":
            return WeatherproofError("scheduler_busy", f"the scheduler did not answer: {said}")
        known = kind if kind in ("folder", "variable", "missing", "refused") else "shell"
        return explain(self.name, self.site, known, said, None)
