"""One attempt at a repair. It is saved after every step, and can be taken up from any."""

import re
import secrets
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from weatherproof.actors.leaves import asking, gateway
from weatherproof.actors.leaves.prompting import Prompt
from weatherproof.actors.leaves.request import Request
from weatherproof.actors.probes import jobs
from weatherproof.actors.probes.answers import describe
from weatherproof.conductor.leaves.budget import Purse
from weatherproof.conductor.leaves.records import call_files
from weatherproof.conductor.probing import Bench
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.trials.briefing import SCRIPT, Reply, ReplyWithCheck
from weatherproof.conductor.trials.tasks import FrozenTask
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.leaves import LeafName, Outcome
from weatherproof.schemas.llm import Budget, Leaf, Step
from weatherproof.schemas.trials import Allowance, Attempt, Ending, Turn

STEP: Step = ("generate", "generate")
"""The leaf that writes code."""
RECORD = "attempt.json"
_THE_MODELS_OWN = ("llm_reply_truncated", "llm_refused")
_SHORTEST_REPLY = 256
_LONGEST_ANSWER = 6000
_LEAST_SEC = 0.05


@dataclass(frozen=True)
class Setting:
    """What is the same for every attempt."""

    workspace: Workspace
    bench: Bench
    allowance: Allowance
    leaf: Leaf
    key: str
    prompt: Prompt
    purse: Purse
    budget: Budget
    """Of the whole command. To run out of it is an outage."""
    wait_usage_reset: bool


class _SpentError(Exception):
    def __init__(self, ending: Ending) -> None:
        super().__init__(ending)
        self.ending = ending


class Attempting:
    def __init__(self, setting: Setting, task: FrozenTask, so_far: Attempt, folder: Path) -> None:
        self._setting, self._task, self._folder = setting, task, folder
        self._now = so_far
        self._answered = False
        self._needs_sandbox = not setting.bench.site.unsandboxed_model_code

    async def finish(self) -> Attempt:
        """An outage, of the model or the site, is raised, and leaves the attempt with no grade."""
        if self._now.arm == "first_report" and self._now.first_report is None:
            report, seconds = await self._check()
            self._save(first_report=report, cpu_sec=seconds)
        while self._now.ending is None:
            if self._now.turns and self._now.turns[-1].answer is None:
                await self._act(self._now.turns[-1])
            else:
                await self._ask()
        parcel = self._task.holding(self._program(), hidden=True)
        grade = await self._setting.bench.probe(
            self._task.hidden, parcel, needs_sandbox=self._needs_sandbox
        )
        self._save(grade=grade)
        return self._now

    def _save(self, **changes: Any) -> None:
        self._now = self._now.model_copy(update=changes)
        self._setting.workspace.replace(self._folder / RECORD, self._now)

    def _program(self) -> str:
        return [self._task.briefing.program, *self._now.revisions][-1]

    async def _ask(self) -> None:
        setting, kind = self._setting, ReplyWithCheck if self._now.arm == "callable" else Reply
        content = self._task.briefing.content(self._now, setting.allowance)
        request = Request.of(setting.leaf, setting.prompt, content, kind)
        try:
            text = await asking.converse(
                self, request, kind, wait_usage_reset=setting.wait_usage_reset
            )
        except _SpentError as spent:
            self._save(ending=spent.ending)
        except WeatherproofError:
            if not self._answered:  # else it is a response thrown away, and has been counted
                raise
        else:
            turn = Turn.model_validate_json(text)
            if turn.program == self._program():
                turn = turn.model_copy(update={"program": None})
            room = len(self._now.revisions) < setting.allowance.revisions
            turn = turn.model_copy(update={"saved": room and turn.program is not None})
            self._save(turns=(*self._now.turns, turn))

    async def send(self, request: Request) -> Outcome:
        """Every request passes here, a second try too, and so none passes the budget."""
        setting, now, self._answered = self._setting, self._now, False
        longest = request.leaf.max_output_tokens
        room = setting.allowance.tokens - now.tokens - (request.most_tokens - longest)
        if now.responses >= setting.allowance.responses:
            raise _SpentError("responses")
        if room < min(_SHORTEST_REPLY, longest):
            raise _SpentError("tokens")
        leaf = request.leaf.model_copy(update={"max_output_tokens": min(longest, room)})
        request = replace(request, leaf=leaf)
        call = await setting.purse.reserve(setting.budget, request.most_tokens)
        outcome = Outcome(
            problem=Problem(reason="cancelled", message="the trial was interrupted"),
            usage_complete=False,
        )
        try:
            outcome = await gateway.send(request, setting.key)
        finally:
            setting.purse.settle(call, outcome)
            self._count(request, outcome)
        return outcome

    def _count(self, request: Request, outcome: Outcome) -> None:
        now, tokens, problem = self._now, outcome.usage.tokens, outcome.problem
        answered = problem is None or problem.reason in _THE_MODELS_OWN
        if not answered:
            self._save(calls=now.calls + 1, lost_tokens=now.lost_tokens + tokens)
        else:
            tokens = tokens if outcome.usage_complete else request.most_tokens
            self._save(calls=now.calls + 1, responses=now.responses + 1, tokens=now.tokens + tokens)
        name = LeafName(spec_id=now.task, phase=STEP[0], substep=STEP[1], model=request.leaf.model)
        files = call_files(name, request, outcome, self._setting.key)
        self._setting.workspace.publish(self._folder / f"{self._now.calls:03}", files)
        self._answered = answered

    async def pause(self, seconds: float, problem: Problem) -> None:
        print(f"{problem.message}; trying again in {seconds:.0f} s", file=sys.stderr)
        await asking.sleep(seconds)

    async def _act(self, turn: Turn) -> None:
        allowance, now = self._setting.allowance, self._now
        if turn.action == "submit" or now.responses >= allowance.responses:
            self._save(ending="submitted" if turn.action == "submit" else "responses")
            return
        if self._seconds_left() < _LEAST_SEC:
            answer, seconds = "Nothing was run: no computing time is left.", 0.0
        elif turn.action == "check":
            answer, seconds = await self._check()
        else:
            answer, seconds = await self._run(turn.script or "")
        done = turn.model_copy(update={"answer": answer})
        self._save(turns=(*now.turns[:-1], done), cpu_sec=now.cpu_sec + seconds)

    def _seconds_left(self) -> float:
        return self._setting.allowance.cpu_sec - self._now.cpu_sec

    async def _check(self) -> tuple[str, float]:
        """The probes share what time is left, so that together they cannot overrun it."""
        checks = self._task.checks
        runs = len({jobs.describe(probe) for plan in checks.plans for probe in plan.probes})
        limit = min(checks.file.candidate.time_limit_sec, self._seconds_left() / runs)
        candidate = checks.file.candidate.model_copy(update={"time_limit_sec": limit})
        limited = replace(checks, file=checks.file.model_copy(update={"candidate": candidate}))
        report = await self._setting.bench.probe(
            limited, self._task.holding(self._program()), needs_sandbox=self._needs_sandbox
        )
        return _clipped(describe(report.model_copy(update={"notes": ()}))), report.seconds

    async def _run(self, script: str) -> tuple[str, float]:
        bench, parcel = self._setting.bench, self._task.holding(self._program())
        limit = min(self._task.checks.file.candidate.time_limit_sec, self._seconds_left())
        scratch = {"function": None, "build": (), "command": ("python", SCRIPT), "output": SCRIPT}
        candidate = self._task.checks.file.candidate.model_copy(
            update=scratch | {"time_limit_sec": limit}
        )
        parcel = replace(parcel, files=parcel.files | {SCRIPT: script.encode()})
        name = f"script-{secrets.token_hex(4)}"
        job = jobs.job_for(candidate, parcel, {}, name, here=bench.here)
        result = await bench.lease.run(
            job.model_copy(update={"needs_sandbox": self._needs_sandbox, "outputs": ()})
        )
        printed = "".join(record.stdout + record.stderr for record in result.commands)
        printed = re.sub(rf"(?<![^\s\"'])/[^\s\"']{{0,500}}/{name}/", "", printed)
        seconds = sum(record.seconds for record in result.commands)
        return f"{_clipped(printed)}\n[{result.ending.replace('_', ' ')}]", seconds


def _clipped(text: str) -> str:
    half = _LONGEST_ANSWER // 2
    return text if len(text) <= _LONGEST_ANSWER else f"{text[:half]}\n...\n{text[-half:]}"
