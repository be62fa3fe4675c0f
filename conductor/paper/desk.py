"""Ask the critic of papers for a drawing or a check, unless the workspace has the answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from weatherproof.actors.checks.inputs import Inputs
from weatherproof.actors.plots import Plot
from weatherproof.conductor.paper.model import ModelChoice
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.identity import CHECKS, code_id
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.sites.crew import PAPER_CRITIC
from weatherproof.conductor.store.workspace import ids_of, read_checked, read_record
from weatherproof.schemas.artifacts import CheckMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.leaves import LeafName
from weatherproof.schemas.simspec import SimSpec
from weatherproof.schemas.simspec_files import Document

T = TypeVar("T")

SIMSPEC = "simspec.json"
TELEMETRY = "claims.csv"

_META = "check_meta.json"
_FINDING = "finding.json"
_IMAGE = "figure.png"


@dataclass(frozen=True)
class Question:
    """One check, with all that it may read. Files are named as in the run folder."""

    check: str
    spec: SimSpec
    files: Mapping[str, bytes] = field(default_factory=dict)
    render: str | None = None
    measured: Mapping[str, float] = field(default_factory=dict)
    model: ModelChoice | None = None

    def identity(self) -> str:
        files = (part for pair in sorted(self.files.items()) for part in pair)
        model = self.model.identity if self.model else None
        return content_id(self.check, self.spec, str((self.render, self.measured, model)), *files)

    def inputs(self) -> Inputs:
        return Inputs(
            Document(self.spec),
            telemetry=Path(TELEMETRY) if TELEMETRY in self.files else None,
            render=Path(self.render) if self.render else None,
            measured=self.measured,
            llm_config=self.model.config if self.model else None,
        )


@dataclass(frozen=True)
class Desk:
    context: Context
    node: Node

    async def on_host(self, work: Callable[[], T]) -> T:
        return await self.context.on_host(work)

    async def expect_figures(self) -> None:
        """While a build leaves the time to get ready for them."""
        if not self.node.binary.is_dir():
            critic = await self.context.crew.actor(PAPER_CRITIC)
            critic.expect_figures.options(enable_task_events=False).remote()

    async def draw(self, name: str, plot: Plot) -> bytes:
        folder = self._folder(await self.on_host(plot.identity))
        if not folder.is_dir():
            self._keep(folder, _IMAGE, await self._ask("draw", f"draw {name}", plot))
        return _recall(folder, _IMAGE)

    async def check(self, question: Question) -> Finding:
        folder, workspace = self._folder(question.identity()), self.context.workspace
        if not folder.is_dir():
            with workspace.scratch() as scratch:
                given = scratch / "given"
                workspace.publish(given, {SIMSPEC: question.spec, **question.files})
                said = await self._judge(question, given)
            if said.status not in ("pass", "warn", "fail"):  # whatever it says, it has not judged
                return said.model_copy(update={"status": "error"})
            self._keep(folder, _FINDING, said.model_dump_json(indent=2).encode())
        return Finding.model_validate_json(_recall(folder, _FINDING))

    async def _judge(self, question: Question, given: Path) -> Finding:
        """The critic is sent no key: what it wants of a model is asked and counted here."""
        answers: dict[str, str] = {}
        while True:
            name = question.check
            said = await self._ask("check", name, name, question.inputs(), given, answers)
            if isinstance(said, Finding):
                return said
            request, kind = said
            who = LeafName(
                spec_id=self.node.spec_id,
                target=self.node.placement.target.target,
                phase="validate",
                substep="figure_diff",
                model=request.leaf.model,
            )
            reply = await self.context.leaves.answer(who, request, kind)
            answers[request.identity] = reply.model_dump_json()

    def _folder(self, identity: str) -> Path:
        return self.node.root / "checks" / content_id(code_id(CHECKS), identity)

    def _keep(self, folder: Path, name: str, content: bytes) -> None:
        meta = CheckMeta(files=ids_of({name: content}))
        self.context.workspace.publish(folder, {name: content, _META: meta})

    async def _ask(self, method: str, what: str, *arguments: object) -> Any:
        crew, label = self.context.crew, f"judge {self.node.spec_id}: {what}"

        async def attempt() -> Any:
            critic = await crew.actor(PAPER_CRITIC)
            call = getattr(critic, method).options(name=label).remote(*arguments)
            return await crew.ask(PAPER_CRITIC, critic, call)

        return await self.context.retrying(self.node, attempt)


def _recall(folder: Path, name: str) -> bytes:
    return read_checked(folder, read_record(folder / _META, CheckMeta).files)[name]
