"""Which verdicts get plots. Each is drawn once, so that a cached run reads no evidence."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

from weatherproof.conductor.planning.compiling import read_ir
from weatherproof.conductor.planning.identity import code_id
from weatherproof.conductor.report.markup import Markup, join
from weatherproof.conductor.report.story import TROUBLED, Entry, Key, Story
from weatherproof.conductor.store.workspace import Workspace, read_record
from weatherproof.schemas.base import Model, content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding

if TYPE_CHECKING:
    from weatherproof.conductor.report.plots import Plots

MOST_PLOTTED = 12
_MOST_LETTERS = 1_500_000
_KINDS = ("telemetry", "convergence", "fields", "paper")


class Drawing(Model):
    drawing_version: Literal[1] = 1
    figures: dict[str, str]
    """By kind, as HTML."""


@dataclass
class Gallery:
    story: Story
    workspace: Workspace
    afresh: bool = False

    def figures(self) -> tuple[dict[Key, dict[str, Markup]], int]:
        """For nodes in trouble, and each spec asked for in one place; and how many had no room."""
        asked, due = set(self.story.record.meta.specs), []
        for entry, verdict in self.story.verdicts:
            spec_id = verdict.spec_id
            if any(t.cases for t in verdict.tests) and (
                entry.status in TROUBLED or spec_id in asked
            ):
                asked.discard(spec_id)
                due.append(entry)
        drawn: dict[Key, dict[str, Markup]] = {}
        room = _MOST_LETTERS
        for entry in due[:MOST_PLOTTED]:
            if room > 0:
                plots = cache(partial(self._plots, entry))
                work = {kind: partial(_draw, plots, kind) for kind in _KINDS}
                drawn[entry.key] = self._kept([entry], work)
                room -= sum(map(len, drawn[entry.key].values()))
        return drawn, len(due) - len(drawn)

    def difference(self, entry: Entry, finding: Finding) -> Markup | None:
        key = Key(entry.name.spec_id, str(finding.details["peer"]))
        peer = next((other for other, _ in self.story.verdicts if other.key == key), None)
        if peer is None:
            return None

        def draw() -> Markup:
            return join(self._plots(entry).difference(self._plots(peer), finding))

        return self._kept([entry, peer], {"difference": draw}, finding).get("difference")

    def _kept(
        self, entries: list[Entry], work: Mapping[str, Callable[[], Markup]], *more: Model
    ) -> dict[str, Markup]:
        runs = [
            str(entry.end.path.relative_to(self.workspace.root)) for entry in entries if entry.end
        ]
        name = content_id(code_id(("conductor/report",)), *runs, *more)
        path = self.workspace.root / "drawings" / f"{name}.json"
        if not self.afresh:
            with suppress(WeatherproofError):  # it is only a copy: draw it again
                return {k: Markup(v) for k, v in read_record(path, Drawing).figures.items()}
        figures = {}
        for kind, draw in work.items():
            if (figure := self.story.attempt(f"{kind} of {entries[0].key}", draw)) is not None:
                figures[kind] = figure
        if len(figures) == len(work):
            self.workspace.replace(path, Drawing(figures=dict(figures)))
        return figures

    def _plots(self, entry: Entry) -> "Plots":
        from weatherproof.conductor.report.plots import Plots  # a cached run needs no NumPy

        assert entry.end and entry.verdict
        folder = self.story.irs[entry.name.spec_id]
        scheme = (self.story.compiled.get(folder) or read_ir(folder)).scheme
        assert scheme
        return Plots(entry.end.path, entry.verdict, scheme)


def _draw(plots: Callable[[], "Plots"], kind: str) -> Markup:
    return join(getattr(plots(), kind)())
