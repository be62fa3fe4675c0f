"""The kernels of a run that a model writes: ask for what is due, and heed how it was judged."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from weatherproof.conductor.blocking import together
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.planning.plan import Node, Pair, Written
from weatherproof.conductor.planning.sources import takes_source
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.writing import author, sealing
from weatherproof.conductor.writing.commission import Commission, commission
from weatherproof.conductor.writing.gating import require_linter
from weatherproof.conductor.writing.series import Series
from weatherproof.kernels.external import language_of
from weatherproof.schemas.base import content_id
from weatherproof.schemas.drafts import Setback
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import NodeFinished, PhaseStarted
from weatherproof.schemas.llm import Step
from weatherproof.schemas.targets import Target
from weatherproof.schemas.verdicts import Verdict, is_sound

_WRITER: Step = ("generate", "generate")
_READER: Step = ("generate", "verify")
_SKILLS = {"build": "compiler", "test": "tests", "reference": "tests"}


def _pair(node: Node) -> Pair:
    return node.spec_id, node.placement.target.target


@dataclass
class Workshop:
    commissions: dict[Pair, Commission] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _series: dict[Pair, Series] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        asked: Sequence[Compiled],
        wanted: Mapping[str, Sequence[str]],
        targets: Sequence[Target],
    ) -> "Workshop":
        """A model writes the specs that were asked for. What they depend on is generated."""
        if not any(map(takes_source, targets)):
            language_of(targets[0])
        workshop, refusals = cls(), []
        for target in targets:
            for one in asked:
                name = one.spec.spec_id
                if one.problem or name not in wanted[target.target]:
                    continue
                try:
                    workshop.commissions[name, target.target] = commission(one, target)
                except WeatherproofError as error:
                    refusals.append(error.problem)
                    if one.spec.metadata.spec_kind in ("problem", "component"):
                        why = error.problem.message
                        workshop.notes.append(f"no model writes {name} on {target.target}: {why}")
        if refusals and not workshop.commissions and not any(one.problem for one in asked):
            message = f"there is nothing for a model to write: {refusals[0].message}"
            raise WeatherproofError.of(refusals[0].model_copy(update={"message": message}))
        return workshop

    def require(self, models: Models) -> None:
        models.require("`--producer model` asks a model", _WRITER, _READER)

    def open(self, workspace: Workspace, models: Models, *, force: bool) -> None:
        leaves = [models.leaf(*step) for step in (_WRITER, _READER)]
        for pair, one in self.commissions.items():
            identity = content_id(
                *(leaf.identity() for leaf in leaves), *(p.identity for p in author.prompts(one))
            )
            self._series[pair] = Series.of(workspace, one, leaves[0].model, identity, force=force)
            self._series[pair].mark()

    def recall(self, workspace: Workspace) -> None:
        """Take the code that the last run used, with no model at hand."""
        for (name, target), one in self.commissions.items():
            if (series := Series.latest(workspace, one)) is None:
                message = f"no model has written `{name}`, as it is now, for {target}"
                hint = f"run `weatherproof run {name} --target {target} --producer model`"
                raise WeatherproofError("not_certified", message, hint=hint)
            self._series[name, target] = series

    def written(self) -> dict[Pair, Written]:
        return {pair: series.written() for pair, series in self._series.items()}

    def lacking_code(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node.written and self._series[_pair(node)].wants_code]

    async def write(self, context: Context, due: Sequence[Node]) -> None:
        """Ask until the code of each gets through the gates, or no attempt is left."""

        async def until_sound(node: Node) -> None:
            series = self._series[_pair(node)]
            context.ledger.record(PhaseStarted(**node.name, phase="generate"))
            try:
                while series.wants_code:
                    await author.attempt(context, node, series)
            except WeatherproofError as error:
                if error.problem.reason == "llm_key_missing":  # no other node will fare better
                    raise
                series.trouble = error.problem

        require_linter(node.placement for node in due)
        firsts = {_pair(node): node for node in reversed(due)}
        await together(map(until_sound, reversed(firsts.values())))

    def heed(self, finished: Collection[tuple[Node, NodeFinished]]) -> bool:
        """Whether a repair is now due. An error is never the writer's to repair."""
        due = False
        for pair, series in self._series.items():
            judged = [(n, e.verdict, e.path) for n, e in finished if _pair(n) == pair and e.verdict]
            statuses = {verdict.status for _, verdict, _ in judged}
            if "fail" in statuses or (statuses and all(map(is_sound, statuses))):
                series.judged(failed="fail" in statuses)
            for node, verdict, folder in judged:
                if node.sources and verdict.status == "fail" and series.setback is None:
                    series.setback = _setback(series, node, verdict, folder)
                    due |= series.wants_code
        return due


def _setback(series: Series, node: Node, verdict: Verdict, folder: Path) -> Setback | None:
    """None if the fault need not lie in the code."""
    guards = [guard for one in series.commission.interface.routines for guard in one.guards]
    if not (told := sealing.told(verdict, node.scheme, guards)):
        return None
    (check, _, hint), lines = told[0], [words for _, words, _ in told]
    setback = author.setback(series, _SKILLS.get(check, "critic"), check, lines, hint)
    evidence = folder.relative_to(series.workspace.root).as_posix()
    return setback.model_copy(update={"evidence": evidence})
