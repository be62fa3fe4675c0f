"""Take the nodes of one site through its phases, each as soon as its dependencies allow."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from weatherproof.conductor.advisory.choosing import Judge
from weatherproof.conductor.advisory.judging import advise
from weatherproof.conductor.paper.model import ModelChoice
from weatherproof.conductor.phases import producing
from weatherproof.conductor.phases.board import Board, Stop
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.meeting import Meeting
from weatherproof.conductor.phases.rounds import Rounds
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.store import verdicts
from weatherproof.conductor.store.verdicts import Outcome, Stored
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import NodeFinished, PhaseStarted
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level
from weatherproof.schemas.verdicts import MOST_LISTED, NodeResult, Phase, Status, is_sound

if TYPE_CHECKING:
    from weatherproof.conductor.paper.review import Review


@dataclass(frozen=True)
class Options:
    phase: Phase = "validate"
    with_deps: bool = True
    force: bool = False
    keep_going: bool = False
    model: ModelChoice | None = None
    level: Level = DEFAULT_LEVEL
    judge: Judge | None = None
    producer: str = "builtin"


class Orchestration:
    """Making one reads the workspace and changes nothing, so it can ask whether there is work."""

    def __init__(
        self, nodes: Sequence[Node], roots: Collection[str], options: Options, rounds: Rounds
    ) -> None:
        self._nodes, self._options, self._rounds = nodes, options, rounds
        self._order = {node: position for position, node in enumerate(nodes)}
        self._stored: dict[Node, Stored] = {}
        self._results: dict[Node, NodeResult] = {}
        self._tasks: dict[Node, asyncio.Task[None]] = {}
        self._decided = {node: asyncio.Event() for node in nodes}
        self._cleared = {node: asyncio.Event() for node in nodes}
        """Set once a node is decided, or lacks only a comparison with a slower site."""

        wanted = {node for node in nodes if node.spec_id in roots}
        dependencies = {node: node.dependencies for node in nodes}
        self._board = Board(dependencies, wanted, keep_going=options.keep_going)
        self._known, self._stopped = self._board.open(self._look_up)

    @property
    def has_work(self) -> bool:
        return bool(self.undecided())

    def undecided(self) -> list[Node]:
        return self._board.undecided()

    def _look_up(self, node: Node) -> Status | None:
        options = self._options
        if node.compiled.problem:
            return "error"
        if options.phase != "validate":
            return "pass" if self._artifact(node).is_dir() and not node.unwritten else None
        if (options.force and not self._rounds.has_judged(node)) or not (
            stored := verdicts.standing(node, options.level, keep_going=options.keep_going)
        ):
            return None
        self._stored[node] = stored
        return stored.verdict.status

    def _artifact(self, node: Node) -> Path:
        if self._options.phase == "compile" or node.source_id is None:
            return node.compiled.folder
        return node.source if self._options.phase == "generate" else node.binary

    async def run(self, context: Context, meeting: Meeting) -> None:
        self._context, self._meeting = context, meeting
        for node in self._known:
            if node.compiled.problem:
                self._report(node, Outcome("error", problem=node.compiled.problem))
            else:
                self._report(node, None, cached=node.compiled.cached or node in self._stored)
        self._stop(self._stopped)
        self._tasks = {
            node: asyncio.create_task(self._conduct(node)) for node in self._board.undecided()
        }
        try:
            pending = set(self._tasks.values())
            while pending:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_EXCEPTION)
                for task in (task for task in done if not task.cancelled()):
                    task.result()
        finally:
            for node, task in self._tasks.items():
                if node not in self._results:
                    task.cancel()
            # Whichever failed first is being raised.
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def results(self) -> list[NodeResult]:
        return [self._results[node] for node in self._nodes if node in self._results]

    async def _conduct(self, node: Node) -> None:
        try:
            async with self._review(node) as review:
                outcome, cached = await self._phases(node, review)
            if is_sound(self._status_of(node, outcome)):
                self._cleared[node].set()
            for dependency in node.dependencies:
                await self._decided[dependency].wait()
        except WeatherproofError as error:
            outcome, cached = Outcome("error", problem=error.problem, complete=False), False
        if node not in self._board.statuses:
            self._report(node, outcome, cached=cached)
            self._stop(self._board.decide(node, self._results[node].status))

    def _status_of(self, node: Node, outcome: Outcome | None) -> Status:
        if outcome is not None:
            return outcome.status
        return self._stored[node].verdict.status if node in self._stored else "pass"

    @asynccontextmanager
    async def _review(self, node: Node) -> AsyncIterator["Review | None"]:
        options = self._options
        if options.phase != "validate" or node in self._stored or not node.compiled.has_paper:
            yield None
            return
        from weatherproof.conductor.paper.desk import Desk
        from weatherproof.conductor.paper.review import Review

        desk, scheme = Desk(self._context, node), await self._context.on_host(lambda: node.scheme)
        async with Review(
            desk, scheme, node.compiled.folder, model=node.model, keep_going=options.keep_going
        ) as review:
            yield review

    async def _phases(self, node: Node, review: "Review | None") -> tuple[Outcome | None, bool]:
        """The node's outcome, unless it needs no new one; and whether it needed no work."""
        context, options = self._context, self._options
        pace = context.dispatchers[node.placement.site_name].pace
        cached = (
            node in self._stored if options.phase == "validate" else self._artifact(node).is_dir()
        )
        if node.written and node.unwritten and node not in self._stored:
            refusal, trouble = node.written.refusal, node.written.trouble
            if refusal is None and trouble is not None:
                raise WeatherproofError.of(trouble)
            return Outcome("fail", problem=refusal), False
        # Components are inlined, so a kernel can be built before its dependencies are judged.
        if node.source_id is not None and not cached:
            produce = producing.generate if options.phase == "generate" else producing.build
            try:
                async with pace.producing:
                    await produce(context, node)
            except WeatherproofError as error:
                if error.problem.reason != producing.COMPILE_FAILED:
                    raise
                return Outcome("fail", problem=error.problem), False
        for dependency in node.dependencies:
            await self._cleared[dependency].wait()
        if cached or options.phase != "validate":
            return None, cached
        if node.source_id is None:
            return Outcome("pass"), False

        from weatherproof.conductor.phases.validating import (
            Validation,  # a cached run needs no NumPy
        )

        def arrive() -> None:
            self._meeting.arrive(node)
            turn.close()  # it may next wait for a peer that has yet to get its turn

        with ExitStack() as turn:
            await pace.validating.acquire()
            turn.callback(pace.validating.release)
            context.ledger.record(PhaseStarted(**node.name, phase="validate"))
            validation = Validation(
                context,
                node,
                verdicts.seeds_for(node, force=options.force),
                self._meeting,
                arrive,
                self._cleared[node].set,
                options.force,
                options.keep_going,
                options.level,
                review,
            )
            outcome = await validation.run()
        return await advise(context, node, outcome), False

    def _stop(self, stops: Sequence[Stop[Node]]) -> None:
        # Dependencies first, so that each aggregate verdict can cite those beneath it.
        for node, status, cause in sorted(stops, key=lambda stop: self._order[stop.node]):
            if node in self._tasks:
                self._tasks[node].cancel()
            self._report(node, Outcome(status, cause=cause.spec_id, complete=False))

    def _report(self, node: Node, outcome: Outcome | None, *, cached: bool = False) -> None:
        if outcome is not None:
            workspace, with_deps = self._context.workspace, self._options.with_deps
            whole = _all_beneath(node)
            stored = verdicts.store(
                workspace,
                self._context.ledger,
                node,
                outcome,
                self._verdicts_of(node.dependencies if whole is None else whole),
                with_deps=with_deps,
                abridged=whole is None,
            )
            earlier = (
                None
                if outcome.status == "fail" or not (self._options.force or self._options.keep_going)
                else verdicts.standing(node, self._options.level)
            )
            failed_before = outcome.tests and earlier and earlier.verdict.status == "fail"
            self._stored[node] = earlier if earlier and failed_before else stored
        verdict = self._stored[node].verdict if node in self._stored else None
        result = self._results[node] = NodeResult(
            **node.name,
            status=verdict.status if verdict else "warn" if node.compiled.unaccepted else "pass",
            cached=cached and not self._rounds.has_judged(node),
            path=self._stored[node].folder if verdict else self._artifact(node),
        )
        made_by = verdicts.made_by(self._stored[node].folder) if verdict else None
        finished = NodeFinished(**dict(result), verdict=verdict, made_by=made_by)
        self._rounds.finish(self._context.ledger, node, finished)
        self._decided[node].set()
        self._cleared[node].set()
        self._meeting.arrive(node)

    def _verdicts_of(self, nodes: Collection[Node]) -> list[Stored]:
        decided = (node for node in nodes if node in self._results and node in self._stored)
        return [self._stored[node] for node in sorted(decided, key=self._order.__getitem__)]


def _all_beneath(node: Node) -> set[Node] | None:
    """None if there are too many to list."""
    reached, pending = set[Node](), [node]
    while pending:
        for dependency in pending.pop().dependencies:
            if dependency not in reached:
                reached.add(dependency)
                pending.append(dependency)
            if len(reached) > MOST_LISTED:
                return None
    return reached
