"""Variants of one node at a real site: build them, and then, with nothing else going on, race."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

from pydantic import ValidationError

from weatherproof.actors.critics.panel import Panel
from weatherproof.conductor.blocking import together
from weatherproof.conductor.phases import producing
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.tuning import stored
from weatherproof.conductor.tuning.racing import Lane, Laps, race
from weatherproof.conductor.tuning.workload import Course, Courses
from weatherproof.kernels.backend import Files
from weatherproof.kernels.lowering.record import RECORD
from weatherproof.kernels.protocol import encode_case
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.telemetry import Expectations
from weatherproof.schemas.tuning import Attempt, Options, Setting, Workload, describe

_FEWEST_STEPS = 16
"""So that several can share a sweep."""
_BUSY_TRIES = 3
PATIENCE_SEC = 1.0
_VARIANTS_OWN = ("gate_failed", "build_failed", "time_limit", "memory_limit")


class SiteTrack:
    def __init__(
        self, context: Context, untuned: Node, note: Callable[[Attempt], None], *, allow_busy: bool
    ) -> None:
        self._context, self._untuned, self._note = context, untuned, note
        self._allow_busy = allow_busy
        self._entered: set[str] = set()
        self._sources: dict[tuple[str, int], Options] = {}
        self._case = b""
        self._expectations: Expectations
        self.foreign_cores: float | None = None
        self.lap_sec = 0.0
        """What a lap of the incumbent takes, with its start and its share of the job's."""

    def node(self, options: Options) -> Node:
        return stored.variant(self._untuned, options)

    def changed(self, options: Options, key: str, value: Setting) -> Options:
        usual = stored.setting(self._untuned.placement.target, key)
        both = {**options, key: value}
        return {one: both[one] for one in sorted(both) if one != key or value != usual}

    async def begin(self, incumbent: Options, courses: Courses, lap_sec: float) -> Workload:
        """Take the first case that the critics pass, cut to about ``lap_sec`` of stepping."""
        context, failure = self._context, None
        await producing.build(context, self.node(incumbent), source=await self._new(incumbent))
        remaining = iter(courses)
        while course := await context.on_host(lambda: next(remaining, None)):
            laps, taken, failure = await self._try(incumbent, course, _FEWEST_STEPS, 1)
            if failure is None:
                steps = lap_sec * taken / max(median(laps.seconds), 1e-6)
                steps = _FEWEST_STEPS * max(round(steps / _FEWEST_STEPS), 1)
                laps, taken, failure = await self._try(incumbent, course, steps, 3)
            if failure is None:
                return course.workload(taken)
        message = f"the case to be timed does not run: {failure}"
        raise WeatherproofError("bad_case", message, hint="choose another with `--set`")

    async def _try(
        self, options: Options, course: Course, steps: int, rounds: int
    ) -> tuple[Laps, int, str | None]:
        prepared = course.first(steps)
        self._case = await self._context.on_host(partial(encode_case, prepared.inputs))
        self._expectations = prepared.expectations
        (laps,), self.lap_sec = await self._race([options], rounds)
        return laps, *self._judge(laps)

    def _judge(self, laps: Laps) -> tuple[int, str | None]:
        """The steps that it took, and what went wrong or what the critics hold against it."""
        panel = Panel(self._expectations)
        panel.feed(b"" if laps.failure else laps.frames)
        taken = panel.reader.latest.step if panel.reader.latest else 0
        return taken, laps.failure or next((f.message for f in panel.failures), None)

    async def enter(self, variants: Sequence[Options]) -> list[Options]:
        built: list[Options] = []

        async def build(options: Options) -> None:
            try:
                if source := await self._new(options):
                    await producing.build(self._context, self.node(options), source=source)
                    built.append(options)
            except ValidationError as error:
                self._reject(options, error.errors()[0]["msg"].removeprefix("Value error, "))
            except WeatherproofError as error:
                if error.problem.reason not in _VARIANTS_OWN:
                    raise
                self._reject(options, "; ".join((error.problem.message, *error.problem.notes[-1:])))

        await together(build(one) for one in variants if describe(one) not in self._entered)
        return [options for options in variants if options in built]

    async def _new(self, options: Options) -> Files | None:
        """Its source, unless that has been entered already, with as many threads."""
        self._entered.add(describe(options))
        node = self.node(options)
        source = await self._context.on_host(partial(producing.write, node))
        # The record names the options, even those that change nothing.
        code = content_id(*(source[name] for name in sorted(source) if name != RECORD))
        if self._sources.setdefault((code, node.placement.target.threads), options) is options:
            return source
        self._note(Attempt(options=options, outcome="same_source"))
        return None

    async def time(self, variants: Sequence[Options], rounds: int) -> list[list[float]]:
        (leader, *rivals), _ = await self._race(variants, rounds)
        if leader.failure:
            message = f"when {describe(variants[0])} ran again, {leader.failure}"
            raise WeatherproofError("run_failed", message)
        times, target = [leader.seconds], self._untuned.placement.target
        # With flags of the user's, the compiler may round each shape of loop in its own way.
        exact = self._untuned.tools.flags == "strict" and not (target.vector_maths or target.flags)
        for options, laps in zip(variants[1:], rivals, strict=True):
            differs = "it ends in another state" * (exact and laps.state != leader.state)
            if why := self._judge(laps)[1] or differs:
                self._reject(options, why)
            times.append([] if why else laps.seconds)
        return times

    async def _race(self, variants: Sequence[Options], rounds: int) -> tuple[list[Laps], float]:
        """Also the seconds that went by for each lap. What others disturbed is thrown away."""
        await self._context.on_host(lambda: None)  # a cancelled generator may still be at work
        nodes = [self.node(options) for options in variants]
        lanes = [
            Lane(producing.read_binary(node)[1], node.placement.target.threads, self._case)
            for node in nodes
        ]
        patience = PATIENCE_SEC + 4 * self.lap_sec
        lanes[1:] = (replace(lane, patience_sec=patience) for lane in lanes[1:])
        for _ in range(_BUSY_TRIES):
            began = time.monotonic()
            heat = await race(self._context, nodes[0], "timing", lanes, rounds)
            if heat.foreign_cores is None or self._allow_busy:
                self.foreign_cores = max(self.foreign_cores or 0, heat.foreign_cores or 0) or None
                return heat.lanes, (time.monotonic() - began) / (rounds * len(lanes))
        raise WeatherproofError(
            "site_busy",
            f"other work is using {heat.foreign_cores:g} cores of site "
            f"`{self._untuned.placement.site_name}`, so timings there would mislead",
            hint="tune when it is idle, or with `--exclusive` among a Slurm site's directives; "
            "`--allow-busy` goes on, and records it",
        )

    def _reject(self, options: Options, why: str) -> None:
        self._note(Attempt(options=options, outcome="rejected", why=why))
