"""The actors of one run. Ray starts when the first is needed, and a lost one is replaced."""

import asyncio
import platform
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from weatherproof.cluster.engine.session import open_engine
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import RayStarted
from weatherproof.schemas.sites import Site

Key = str | int
"""A site's actor goes by the site's name, and a critic by its number."""
PAPER_CRITIC = -1
"""Made only for a spec that states a paper."""
LEAF = -2
"""Made only for a question to a model that the workspace cannot answer."""

_ROLES: dict[Key, str] = {PAPER_CRITIC: "paper critic", LEAF: "leaf"}
_SITES_PER_CRITIC = 4
_PATIENCE_SEC = 30.0
_LEAST_SILENCE_SEC = 20.0
"""A busy machine can take this long to start an actor."""


class Crew:
    def __init__(
        self,
        sites: Mapping[str, Site],
        ledger: Ledger,
        workspace: str,
        address: str | None,
        *,
        dashboard: bool,
        key_variables: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._key_variables = key_variables
        self.critics = 1 + len(sites) // _SITES_PER_CRITIC
        self._sites, self._ledger = sites, ledger
        self._whose = f"{platform.node()}:{workspace}"
        self._engine = open_engine(
            address=address, dashboard=dashboard, workers=len(sites) + self.critics
        )
        self._starting: asyncio.Task[None] | None = None
        self._actors: dict[Key, Any] = {}
        self._pulses: dict[Any, asyncio.Task[None]] = {}
        self._silence_sec = max(_LEAST_SILENCE_SEC, min(s.link_timeout_sec for s in sites.values()))
        self._dead_ray = False
        self._made = 0

    def warm_up(self) -> asyncio.Task[None]:
        """Start Ray in the background, since there will be jobs."""
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
        return self._starting

    async def _start(self) -> None:
        await self._engine.start()
        shown = self._engine.dashboard
        url, sign_in = (shown.url, shown.sign_in) if shown else (None, None)
        self._ledger.record(RayStarted(dashboard=url, sign_in=sign_in))
        for number in range(self.critics):
            self._make(number)

    async def actor(self, key: Key) -> Any:
        await asyncio.shield(self.warm_up())
        if self._dead_ray or self._engine.lost:
            raise self._ray_lost()
        return self._actors[key] if key in self._actors else self._make(key)

    def serving(self, key: Key) -> Any:
        """The actor, if there is one yet."""
        return self._actors.get(key)

    def _make(self, key: Key) -> Any:
        from weatherproof.actors.critic import CriticActor
        from weatherproof.actors.site import SiteActor

        self._made += 1
        role = f"site {key}" if isinstance(key, str) else f"critic {key}"
        role = _ROLES.get(key, role)
        options = self._engine.actor_options() | {
            "name": f"{role} ({self._ledger.orchestration_id}/{self._made})",
            "num_cpus": 0,  # actors only wait and relay; it is each lease that counts cores
            "max_concurrency": 1 << 16,  # so that a cancel never queues behind runs
        }
        made: Any
        if isinstance(key, str):
            # The same from run to run, so that a job left in a queue can be picked up again.
            claim = content_id(self._whose, key)
            # Slurm stores the whole environment of whoever submits a job.
            blanks = dict.fromkeys(self._key_variables(), "")
            site = self._sites[key]
            environment = self._engine.user_environment(*site.workdir_pieces()[1::2])
            given = (key, site, claim, environment | blanks)
            made = self._create(SiteActor, options, *given)
        elif key == PAPER_CRITIC:
            from weatherproof.actors.paper_critic import PaperCriticActor

            made = self._create(PaperCriticActor, options, self._engine.user_environment())
        elif key == LEAF:
            from weatherproof.actors.leaf import LeafActor

            made = self._create(LeafActor, options)
        else:
            made = self._create(CriticActor, options, key)
        self._actors[key] = made
        self._pulses[made] = asyncio.create_task(self._take_pulse(made))
        return made

    def _create(self, kind: type, options: dict[str, Any], *given: object) -> Any:
        """If Ray's control store has died, the call never returns, and its thread is given up."""
        import ray

        made: Future[Any] = Future()

        def create() -> None:
            try:
                made.set_result(ray.remote(kind).options(**options).remote(*given))
            except BaseException as error:  # noqa: BLE001 (raised again in the caller's thread)
                made.set_exception(error)

        threading.Thread(target=create, name="ray-actor", daemon=True).start()
        deadline = time.monotonic() + self._silence_sec
        while not wait([made], timeout=1).done:
            if self._engine.lost or time.monotonic() > deadline:
                self._dead_ray = True
                raise self._ray_lost()
        return made.result()

    async def _take_pulse(self, actor: Any) -> None:
        """Ends when the actor is dead or silent. Ray itself would wait on a silent one for ever."""
        import ray

        answered = False
        try:
            while not self._engine.lost:
                beat = actor.pulse.options(enable_task_events=False).remote()
                await asyncio.wait_for(beat, self._silence_sec)
                answered = True
                await asyncio.sleep(self._silence_sec / 10)
        except TimeoutError:
            self._dead_ray |= not answered
            ray.kill(actor)
        except ray.exceptions.RayError:
            return  # and each call that is waiting hears of it

    async def ask(self, key: Key, actor: Any, answer: Awaitable[Any]) -> Any:
        """An actor's answer; or its error as it was raised, or its loss as an error."""
        from ray import exceptions

        reply = asyncio.ensure_future(answer)
        try:
            await asyncio.wait([reply, self._pulses[actor]], return_when=asyncio.FIRST_COMPLETED)
            if self._engine.lost:
                raise self._ray_lost()
            if not reply.done():
                raise exceptions.RayError("the actor does not answer")
            return reply.result()
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, WeatherproofError):
                raise WeatherproofError.of(error.cause.problem) from None
            if not isinstance(error.cause, exceptions.RayActorError):
                raise
            raise self._engine.loss("critic_lost", "the critic of this run died") from error
        except exceptions.RayError as error:
            if self._actors.get(key) is actor:
                del self._actors[key]
            if key == LEAF:
                cause, hint = "the actor that calls the model died", "run again; replies are kept"
                raise self._engine.loss("leaf_lost", cause, hint) from error
            if isinstance(key, int):
                raise self._engine.loss("critic_lost", "the critic of this run died") from error
            raise self._engine.loss("site_lost", f"the actor of site `{key}` died") from error
        finally:
            reply.cancel()

    async def close(self) -> None:
        try:
            if self._starting is not None:
                self._starting.cancel()
                await wind_down(self._starting)
        finally:
            for pulse in self._pulses.values():
                pulse.cancel()
            self._actors.clear()
            self._engine.stop()

    def _ray_lost(self) -> WeatherproofError:
        hint = "run again; finished work is kept"
        return self._engine.loss("ray_lost", "Ray has died, or no longer starts actors", hint)


async def wind_down(task: asyncio.Future[Any]) -> None:
    """Give a task whose answer is no longer wanted a while to end. A fault of ours still shows."""
    await asyncio.wait([task], timeout=_PATIENCE_SEC)
    if not task.done():
        task.cancel()
    elif not task.cancelled():
        with suppress(WeatherproofError):  # whoever needed the answer has been told already
            task.result()
