"""One Ray, and one set of its workers, for all the runs that a file of tests makes in its process.

Most of what a small run costs is the start of Ray and of a Python for each actor. Here the
actors are real, but those of a finished run are initialised again for the next one.
"""

import asyncio
import os
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import pytest

from weatherproof.cluster.engine.session import open_engine
from weatherproof.conductor.sites.crew import Crew


@contextmanager
def one_ray_for_many_runs():
    engine = open_engine(address=None, dashboard=False, workers=2)
    try:
        asyncio.run(engine.start())
        import ray

        remote, close, kinds, idle = ray.remote, Crew.close, {}, defaultdict(list)

        async def close_and_keep_actors(crew):
            actors = list(crew._actors.values())
            await close(crew)
            for actor in actors:
                idle[kinds.pop(actor)].append(actor)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ray, "remote", lambda kind: _Maker(kind, remote, idle[kind], kinds))
            patch.setattr(Crew, "close", close_and_keep_actors)
            yield
    finally:
        engine.stop()


@dataclass(frozen=True)
class _Maker:
    """What ``ray.remote`` gives for a class, except that it prefers an idle actor to a new one."""

    kind: type
    real: object
    idle: list
    kinds: dict
    chosen: dict = field(default_factory=dict)

    def options(self, **chosen):
        return replace(self, chosen=chosen)

    def remote(self, *arguments):
        actor = self._idle_actor(arguments)
        actor = actor or self.real(self.kind).options(**self.chosen).remote(*arguments)
        self.kinds[actor] = self.kind
        return actor

    def _idle_actor(self, arguments):
        import ray

        folder, environment = os.getcwd(), dict(os.environ)  # noqa: PTH109

        def begin_again(actor):
            """In the folder and with the variables that a worker started now would have."""
            own = {k: v for k, v in os.environ.items() if k.startswith(("RAY_", "OMP_"))}
            os.environ.clear()
            os.environ.update(environment | own)
            os.chdir(folder)
            actor.__init__(*arguments)

        while self.idle:
            actor = self.idle.pop()
            with suppress(ray.exceptions.RayActorError):  # a test has killed it
                ray.get(actor.__ray_call__.remote(begin_again))
                return actor
        return None
