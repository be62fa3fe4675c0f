"""A run's calls: through the real leaf actor and SDK, to a server on loopback."""

import asyncio
import json
import os
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.actors.leaves.model_server import (
    KEY,
    TOKENS,
    VARIABLE,
    breaks_off,
    objects,
    says,
    serving,
)
from weatherproof.actors.leaves import asking
from weatherproof.actors.leaves.prompting import Prompt
from weatherproof.conductor.leaves.budget import Purse
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.sites.crew import LEAF, Crew
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.leaves import Outcome, Usage
from weatherproof.schemas.llm import Budget

STEP = "compile.generate"
YES = {"word": "yes"}
LIMIT = "You have reached your specified API usage limits. You will regain access on 2099-01-01."


class Word(Model):
    word: str


@pytest.fixture(scope="module")
def keyed_ray(request):
    """Started, as a user's is, with the key already in the environment."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(VARIABLE, KEY)
        patch.setenv("ANTHROPIC_LOG", "debug")
        request.getfixturevalue("one_ray")


@pytest.fixture
def server(empty, monkeypatch):
    with serving(empty.root, monkeypatch) as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    monkeypatch.setattr(asking, "sleep", sleep)
    return taken


class Desk:
    def __init__(self, context):
        self.context, self.events = context, []
        context.ledger.listeners.append(self.events.append)

    def named(self, event):
        return [one for one in self.events if one.event == event]

    async def ask(self, spec_id="ring", more="?", **options):
        question = Prompt("answer.v1", "Answer."), [spec_id, more], Word
        reply = await self.context.leaves.ask(spec_id, "compile", "generate", *question, **options)
        return reply.word

    async def refusal(self, *arguments):
        with pytest.raises(WeatherproofError) as raised:
            await self.ask(*arguments)
        return raised.value.problem

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.02)


def conduct(server, work, **options):
    async def run(context):
        async with context, asyncio.timeout(300):  # so that a hang fails
            desk = Desk(context)
            desk.result = await work(desk)
            return desk

    with Workspace(Path("workspace")) as store:
        meta = {"command": "run", "specs": (), "targets": (), "phase": "compile", "options": {}}
        placements = Project(None).place(["numpy_cpu"], None, None, (), runs=False)
        models = Models(server.config, **options)
        return asyncio.run(
            run(Context(store, Ledger(store, None, **meta), placements, models=models))
        )


@contextmanager
def no_actor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Crew, "actor", lambda *_: pytest.fail("an actor was asked for"))
        yield


def record(event):
    return json.loads((Path(event.path) / "call.json").read_text())


@pytest.mark.usefixtures("keyed_ray")
def test_two_nodes_ask_at_once_and_a_question_is_paid_for_once(server, monkeypatch):
    both = threading.Barrier(2, timeout=200)

    def together(request):
        both.wait()
        return {"word": request["messages"][0]["content"][0]["text"]}

    server.script(STEP, together, together, YES)
    desk = conduct(server, lambda d: asyncio.gather(d.ask("ring"), d.ask("slab"), d.ask("ring")))
    assert desk.result == ["ring", "slab", "ring"] and len(server.requests) == 2
    assert dict(desk.named("leaf_finished")[-1].spent) == {"calls": 2, "tokens": 2 * TOKENS}

    with no_actor(), monkeypatch.context() as keyless:
        keyless.delenv(VARIABLE)
        again = conduct(server, lambda d: d.ask("slab"))
    (recalled,) = again.events
    assert (again.result, recalled.cached, recalled.spent.calls) == ("slab", True, 0)
    assert record(recalled)["content"] == ["slab", "?"]

    forced = conduct(server, lambda d: asyncio.gather(d.ask(fresh=True), d.ask(fresh=True)))
    assert forced.result == ["yes", "yes"] and len(server.requests) == 3

    for kept in Path("workspace/replies").glob("*/reply.json"):
        kept.write_text(kept.read_text().replace("yes", "no"))
    assert conduct(server, lambda d: d.refusal()).result.reason == "evidence_damaged"


@pytest.mark.usefixtures("keyed_ray")
def test_every_try_is_counted_and_recorded_and_the_key_never(server, pauses):
    import ray

    tries = objects(429, f"slow down, {KEY}", retry_after="7"), objects(529), breaks_off(KEY)
    server.script(STEP, *tries, "Certainly!", {"word": KEY})
    desk = conduct(server, lambda d: d.ask("ring", f"a user pasted {KEY}"))
    assert desk.result == "[key]" and pauses == [7, 4, 15]
    calls = desk.named("leaf_finished")
    reasons = [call.problem and call.problem.reason for call in calls]
    assert reasons == ["llm_unavailable", "llm_unavailable", "llm_stream_cut", None, None]
    assert [call.spent.calls for call in calls] == [1, 2, 3, 4, 5]
    spent = [call.spent.tokens for call in calls]
    assert spent[1] == 0 and spent[2] > 64_000 and spent[4] == spent[2] + 2 * TOKENS
    kept = record(calls[3])
    assert (kept["system"], kept["outcome"]["text"]) == ("Answer.", "Certainly!")
    assert kept["outcome"]["request_id"] == "req_1"
    assert len({json.dumps(request["system"]) for request in server.requests}) == 1

    rays = Path(ray._private.worker._global_node.get_session_dir_path())
    stored = [Path(at, n) for top in (".", rays) for at, _, names in os.walk(top) for n in names]
    texts = {path: path.read_bytes() for path in stored if path.is_file()}
    assert any(b"/v1/messages" in text for text in texts.values())  # the SDK's own log
    holders = [path for path, text in texts.items() if KEY.encode() in text]
    assert not holders and not any(KEY in request["text"] for request in server.requests)


@pytest.mark.usefixtures("keyed_ray")
def test_a_reply_of_no_use_is_named_with_its_record_and_not_kept(server):
    server.script(STEP, says(YES, "max_tokens"), says("", "refusal"), "{", "{", objects(400, LIMIT))

    async def work(desk):
        return [await desk.refusal() for _ in range(4)]

    problems = conduct(server, work).result
    reasons = ["llm_reply_truncated", "llm_refused", "llm_reply_invalid", "llm_usage_limit"]
    assert [problem.reason for problem in problems] == reasons
    assert all(Path(problem.notes[-1].split(" are in ")[1]).is_dir() for problem in problems)
    assert not Path("workspace/replies").exists()


@pytest.mark.usefixtures("keyed_ray")
def test_a_usage_limit_is_waited_out_in_sight_until_the_run_is_interrupted(server, monkeypatch):
    server.script(STEP, objects(429, retry_after="7200"), YES, objects(400, LIMIT))
    sleep = asking.sleep
    monkeypatch.setattr(asking, "sleep", lambda seconds: sleep(seconds * (seconds > 7200)))

    async def work(desk):
        assert await desk.ask() == "yes"
        waiting = asyncio.create_task(desk.ask("slab"))
        await desk.until(lambda: len(desk.named("leaf_waiting")) == 2)
        waiting.cancel()
        await asyncio.wait([waiting])
        return waiting.cancelled()

    desk = conduct(server, work, wait_usage_reset=True)
    first, second = desk.named("leaf_waiting")
    assert desk.result and 6000 < (first.until - first.time).total_seconds() <= 7200
    assert f"{second.until:%Y-%m-%d}" == "2099-01-01" and len(server.requests) == 3


@pytest.mark.usefixtures("keyed_ray", "pauses")
def test_a_budget_holds_for_parallel_and_failed_calls(server):
    server.script(STEP, objects(529), YES, always=True)

    def five(more):
        asks = lambda d: (d.ask(f"spec{n}", more) for n in range(5))  # noqa: E731
        ends = conduct(server, lambda d: asyncio.gather(*asks(d), return_exceptions=True)).result
        assert all(end == "yes" or end.problem.reason == "llm_budget_exhausted" for end in ends)
        return ends.count("yes")

    server.configure(budget={"max_calls": 3})
    assert (five("calls"), len(server.requests)) == (2, 3)
    server.configure(budget={"max_tokens": 64_500 + 2 * TOKENS})
    assert (five("tokens"), len(server.requests)) == (3, 6)


def test_calls_in_flight_never_hold_more_than_the_budget():
    async def work(budget):
        purse, flying, peak = Purse(), set(), 0

        async def call():
            nonlocal peak
            flying.add(number := await purse.reserve(budget, 100))
            peak = max(peak, len(flying))
            await asyncio.sleep(0)
            flying.remove(number)
            purse.settle(number, Outcome(usage=Usage(output_tokens=10)))

        await asyncio.gather(*(call() for _ in range(9)))
        return peak, purse.spent.tokens

    assert asyncio.run(work(Budget(max_tokens=299))) == (2, 90)
    assert asyncio.run(work(Budget(max_parallel_calls=3))) == (3, 90)


@pytest.mark.usefixtures("keyed_ray")
def test_a_cancelled_call_hangs_up_and_a_lost_actor_is_an_error(server):
    import ray

    server.script(STEP, breaks_off(YES, "hang"), always=True)

    async def work(desk):
        unwanted = asyncio.create_task(desk.ask())
        await desk.until(lambda: server.requests)
        unwanted.cancel()
        await desk.until(server.hung_up.is_set)
        doomed = asyncio.create_task(desk.refusal())
        await desk.until(lambda: len(server.requests) == 2)
        ray.kill(desk.context.crew.serving(LEAF))
        return await doomed

    desk = conduct(server, work)
    calls = desk.named("leaf_finished")
    assert [call.problem.reason for call in calls] == ["cancelled", "leaf_lost"]
    assert desk.result.reason == "leaf_lost" and calls[-1].spent.tokens > 2 * 64_000


@pytest.mark.usefixtures("keyed_ray")
def test_what_a_site_starts_cannot_inherit_the_key(server):
    async def work(desk):
        desk.context.leaves.models.require("it is asked for", ("compile", "generate"))
        site = await desk.context.crew.actor("local")
        return await site.__ray_call__.remote(lambda _: os.environ["WEATHERPROOF_TEST_KEY"])

    assert conduct(server, work).result == ""


def test_no_call_is_paid_for_while_a_later_step_lacks_its_key(server):
    settings = json.loads(server.config.read_text())
    settings["phases"]["generate"]["substeps"]["verify"]["api_key_env"] = "WEATHERPROOF_TEST_UNSET"
    server.configure(**settings)

    async def work(desk):
        desk.context.leaves.models.require("it is asked for", ("generate", "verify"))
        return await desk.refusal()

    with no_actor():
        problem = conduct(server, work).result
    assert problem.reason == "llm_key_missing" and "WEATHERPROOF_TEST_UNSET" in problem.message


@pytest.mark.usefixtures("empty")
def test_a_missing_file_is_refused_with_what_to_write(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(WeatherproofError, match=r"`ring` is prose, but.*default_missing") as raised:
        Models().require("`ring` is prose", ("compile", "generate"))
    Path("llm.yaml").write_text(raised.value.problem.hint.split("`")[1])
    Models().require("`ring` is prose", ("compile", "generate"))
    with pytest.raises(WeatherproofError, match="llm_key_missing"):
        Models().require("`ring` is prose", ("compile", "generate"), keys=True)
