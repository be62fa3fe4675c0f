"""Where a run asks a model: answered from the workspace if it can be, else by the leaf actor."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from weatherproof.actors.leaves import asking
from weatherproof.actors.leaves.asking import Reply
from weatherproof.actors.leaves.prompting import Prompt
from weatherproof.actors.leaves.request import Content, Request, read_key
from weatherproof.conductor.leaves.budget import Purse
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.leaves.records import Records
from weatherproof.conductor.sites.crew import LEAF, Crew
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import Workspace, ids_of
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.events import LeafFinished, LeafStarted, LeafWaiting
from weatherproof.schemas.leaves import LeafName, Outcome
from weatherproof.schemas.llm import PhaseName, SubstepName

_CANCELLED = Problem(reason="cancelled", message="the reply was no longer wanted")


class Leaves:
    def __init__(self, workspace: Workspace, ledger: Ledger, crew: Crew, models: Models) -> None:
        self.models, self.ledger, self.crew = models, ledger, crew
        self.records = Records(workspace, ledger.orchestration_id)
        self.purse = Purse()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._paid: set[str] = set()

    async def ask(
        self,
        spec_id: str,
        phase: PhaseName,
        substep: SubstepName,
        prompt: Prompt,
        content: Content,
        kind: type[Reply],
        *,
        target: str | None = None,
        fresh: bool = False,
    ) -> Reply:
        """A run pays for a question once. With ``fresh`` it takes no earlier run's reply."""
        request = Request.of(self.models.leaf(phase, substep), prompt, content, kind)
        name = LeafName(
            spec_id=spec_id, target=target, phase=phase, substep=substep, model=request.leaf.model
        )
        return await self.answer(name, request, kind, fresh=fresh)

    async def answer(
        self, name: LeafName, request: Request, kind: type[Reply], *, fresh: bool = False
    ) -> Reply:
        question = request.identity
        async with self._turns[question]:
            if (question in self._paid or not fresh) and (kept := self.records.recall(request)):
                with suppress(ValidationError):  # it fitted an earlier version's rules: ask again
                    reply, spent = kind.model_validate_json(kept[0]), self.purse.spent
                    self.ledger.record(
                        LeafFinished(**dict(name), cached=True, path=str(kept[1]), spent=spent)
                    )
                    return reply
            line, wait = _Line(self, name), self.models.wait_usage_reset
            try:
                text = await asking.converse(line, request, kind, wait_usage_reset=wait)
            except WeatherproofError as error:
                notes = (f"the last request and its reply are in {r}" for r in line.records[-1:])
                more = {"notes": (*error.problem.notes, *notes)}
                raise WeatherproofError.of(error.problem.model_copy(update=more)) from None
            self.records.keep_reply(request, text, line.records[-1])
            self._paid.add(question)
            return kind.model_validate_json(text)


@dataclass
class _Line:
    """The requests of one question, each counted and recorded however it ends."""

    desk: Leaves
    name: LeafName
    records: list[Path] = field(default_factory=list)

    async def send(self, request: Request) -> Outcome:
        desk, name = self.desk, dict(self.name)
        desk.models.check_keys()
        key = read_key(request.leaf)
        call = await desk.purse.reserve(desk.models.config().budget, request.most_tokens)
        outcome, began = Outcome(problem=_CANCELLED), time.monotonic()
        try:
            desk.ledger.record(LeafStarted(**name, call=call))
            actor = await desk.crew.actor(LEAF)
            outcome = Outcome(problem=_CANCELLED, usage_complete=False)
            outcome = await self._through(actor, request, key)
        except WeatherproofError as error:
            outcome = outcome.model_copy(update={"problem": error.problem})
        except Exception as error:
            fault = Problem(reason="internal_error", message=type(error).__name__)
            outcome = outcome.model_copy(update={"problem": fault})
            raise
        finally:
            desk.purse.settle(call, outcome)
            self.records.append(desk.records.keep_call(call, self.name, request, outcome, key))
            desk.ledger.record(
                LeafFinished(
                    **name,
                    call=call,
                    path=str(self.records[-1]),
                    files=ids_of({path.name: path for path in sorted(self.records[-1].iterdir())}),
                    usage=outcome.usage,
                    seconds=round(time.monotonic() - began, 3),
                    problem=outcome.problem,
                    spent=desk.purse.spent,
                )
            )
        return outcome

    async def _through(self, actor: Any, request: Request, key: str) -> Outcome:
        import ray

        crew, name = self.desk.crew, self.name
        label = f"ask {name.spec_id}: {name.phase} {name.substep}"
        call = actor.send.options(name=label).remote(request, key)
        try:
            outcome: Outcome = await crew.ask(LEAF, actor, call)
        except asyncio.CancelledError:
            if ray.is_initialized():  # or else Ray would start itself, with its own defaults
                ray.cancel(call)  # which closes the stream, so that the model stops
            raise
        return outcome

    async def pause(self, seconds: float, problem: Problem) -> None:
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        why = problem.model_copy(update={"hint": None})
        self.desk.ledger.record(LeafWaiting(**dict(self.name), until=until, problem=why))
        await asking.sleep(seconds)
