"""The holder's end of a scheduler's script: requests, replies, events, and noticing a loss."""

import asyncio
import base64
import time
from collections import deque
from contextlib import suppress
from typing import Any, TypeVar

from weatherproof.cluster.runtime import folder_trouble, lacks_space
from weatherproof.cluster.transports import Script, quote
from weatherproof.cluster.workdir import unexpanded
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

T = TypeVar("T")

_PULSES_PER_TIMEOUT = 4
_LAST_WORDS_SEC = 2.0
_FAREWELL_SEC = 30.0


class Link:
    def __init__(self, name: str, site: Site, script: Script) -> None:
        self._name, self._site, self._script = name, site, script
        self.lost: WeatherproofError | None = None
        self.queued_as: str | None = None
        self.queued_because = ""
        self._left: WeatherproofError | None = None
        self._replies: deque[asyncio.Future[bytes]] = deque()
        self._awaited: dict[tuple[str, ...], asyncio.Future[list[str]]] = {}
        self._gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.granted = self.expect("granted")
        self._heard = self._heard_agent = time.monotonic()
        self._attached = self._dismissed = False
        self._listening = asyncio.create_task(self._listen())
        self._pulsing = asyncio.create_task(self._pulse())
        script.write(b"\n")

    def attach(self, agent: bytes) -> None:
        self._attached, self._heard_agent = True, time.monotonic()
        self._script.write(agent)

    def request(self, *words: object, payload: bytes = b"") -> asyncio.Future[bytes]:
        """Sent at once, so that several can share one round trip. See ``result``."""
        reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        if self.lost is None:
            text = quote(*words).encode()
            self._replies.append(reply)
            self._script.write(b"%d\n%b%b" % (len(text), text, payload))
        return reply

    def expect(self, *event: str) -> asyncio.Future[list[str]]:
        """The rest of the next event that starts with these words."""
        self._awaited[event] = asyncio.get_running_loop().create_future()
        return self._awaited[event]

    def forget(self, *event: str) -> None:
        self._awaited.pop(event, None)

    async def result(self, future: asyncio.Future[T]) -> T:
        """Raises once the link is lost. Cancelling this call leaves the future alone."""
        if not future.done():
            either: list[asyncio.Future[Any]] = [future, self._gone]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self.lost is not None:
            raise WeatherproofError.of(self.lost.problem)
        return future.result()

    async def close(self) -> None:
        """Returns when the script has let go of all that it held, if it can still be told to."""
        self._dismissed = self.lost is None
        if self._attached:
            self.request("exit")
        else:
            self._script.write(b"cancel\n")
        self._script.end_input()
        try:
            await asyncio.wait([self._listening], timeout=_FAREWELL_SEC)
        finally:
            self._lose(self._link_lost("was closed"))
            self._listening.cancel()
            self._pulsing.cancel()
            self._script.close()
        if self._left is not None:
            raise self._left

    async def _listen(self) -> None:
        try:
            await self._read_lines()
        except (ValueError, IndexError) as error:
            self._lose(self._link_lost(f"carried something unreadable ({error})"))
            return
        code = None
        with suppress(TimeoutError):  # its last words would be welcome, and are not needed
            code = await asyncio.wait_for(self._script.wait(), _LAST_WORDS_SEC)
        self._dismissed &= code is not None
        self._lose(self._link_lost("dropped" if code is None else f"ended with exit code {code}"))

    async def _read_lines(self) -> None:
        line = bytearray()
        while data := await self._script.read():
            self._heard = time.monotonic()
            *finished, rest = data.split(b"\n")
            for piece in finished:
                line += piece
                if line.endswith(b">"):  # an event, maybe in the middle of something else
                    start = line.rfind(b"<")
                    self._on_event(*line[start + 1 : -1].decode(errors="replace").split(" "))
                    del line[start:]
                    continue
                if self._replies:  # else it is a scheduler's prologue talking
                    self._heard_agent = self._heard
                    self._replies.popleft().set_result(bytes(line))
                line.clear()
            line += rest

    def _on_event(self, kind: str, *words: str) -> None:
        if kind == "queued":
            self.queued_as, self.queued_because = words[0], " ".join(words[1:])
        elif kind == "failed":
            error = explain(self._name, self._site, words[0], decode(words[1]), self.queued_as)
            self._left = error if words[0] == "left" else self._left
            self._lose(error)
        elif kind != "alive":
            self._heard_agent = self._heard
            if future := self._awaited.pop((kind, *words[:1]), None):
                future.set_result(list(words[1:]))

    async def _pulse(self) -> None:
        patience = self._site.link_timeout_sec
        pause = patience / _PULSES_PER_TIMEOUT
        while not self._listening.done():
            before = time.monotonic()
            await asyncio.sleep(pause)
            if (now := time.monotonic()) - before > 2 * pause:
                await asyncio.sleep(pause / 4)  # it was we who were away: read what has come
            self._script.write(b"\n")
            if now - self._heard > patience:
                self._dismissed = False
                self._lose(self._link_lost(f"was silent for {patience:g} s"))
                self._script.close()
            elif self._attached and self._heard - self._heard_agent > patience:
                silent = f"silent for {patience:g} s"
                self._lose(explain(self._name, self._site, "ended", silent, self.queued_as))

    @property
    def may_have_left_a_place(self) -> bool:
        """Whether a job could be in the queue still, because no word of ours got through."""
        lost = self.lost is not None and self.lost.problem.reason == "link_lost"
        return lost and not self._attached and not self._dismissed

    def _lose(self, error: WeatherproofError) -> None:
        if self.lost is None:
            self.lost = error
            self._gone.set_result(None)
            self._script.end_input()

    def _link_lost(self, how: str) -> WeatherproofError:
        notes = tuple(self._script.errors.splitlines()[-5:])
        return WeatherproofError("link_lost", f"the link to site `{self._name}` {how}", notes=notes)


def decode(text: str | bytes) -> str:
    return base64.b64decode(text).decode(errors="replace").strip()


def explain(name: str, site: Site, kind: str, said: str, job: str | None) -> WeatherproofError:
    """The error for a scheduler's ``<failed KIND ...>``."""
    lines = tuple(said.splitlines())
    if kind == "folder" or lacks_space(said):
        cause = next(filter(lacks_space, lines), said)
        return folder_trouble(name, site.workdir or "its default workdir", "write", cause)
    if kind == "variable":
        return unexpanded(name, site, said)
    if kind == "shell":
        return WeatherproofError("site_shell_failed", f"site `{name}` lacks a tool", notes=lines)
    if kind == "missing":
        return WeatherproofError(
            "scheduler_missing",
            f"site `{name}` does not have the commands of {site.scheduler}",
            hint="put them on the PATH in your login profile there, or remove `scheduler`",
            notes=lines,
        )
    if kind == "refused":
        return WeatherproofError(
            "scheduler_refused",
            f"the scheduler of site `{name}` refuses the job",
            hint="correct the site's `scheduler_directives` or `slots` in sites.yaml",
            notes=lines,
        )
    which = f"job {job}" if job else "the job"
    if kind == "left":
        return WeatherproofError(
            "allocation_left",
            f"{which} at site `{name}` could not be cancelled",
            hint=f"run `scancel {job or 'ID'}` there",
            notes=lines,
        )
    hints = {
        "TIMEOUT": "ask for more `--time` in the site's `scheduler_directives`",
        "FAILED": "check that the nodes see the site's `workdir`",
    }
    return WeatherproofError(
        "allocation_lost",
        f"{which} at site `{name}` ended early: {lines[0]}",
        hint=hints.get(lines[0]),
        notes=lines[1:][-5:],
    )
