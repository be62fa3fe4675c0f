"""From what was asked to what will be run: which specs on each target, and with whose code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning import sources
from weatherproof.conductor.planning.compiling import Compiled, compile_closure, source_needed
from weatherproof.conductor.planning.plan import Node, Pair, plan
from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.planning.sources import Offer, Supplied
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.conductor.sites.fingerprints import Fingerprints, SiteMemory
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.targets import Target

if TYPE_CHECKING:
    from weatherproof.conductor.writing.workshop import Workshop


@dataclass(frozen=True)
class Request:
    closure: Mapping[str, Spec]
    asked: tuple[str, ...]
    wanted: Mapping[str, Sequence[str]]
    """For each target, its specs, dependencies first."""
    placements: Sequence[Placement]
    options: Options
    baselines: Mapping[Pair, Baseline] = field(default_factory=dict)
    offers: Sequence[Offer] = ()
    notes: tuple[str, ...] = ()

    def compile(
        self,
        workspace: Workspace,
        *,
        lenient: bool = False,
        unformalised: Mapping[str, Problem] | None = None,
    ) -> "Settled":
        """If ``lenient``, a spec that lacks source is left out, and does not stop the run."""
        compiled = compile_closure(workspace, self.closure, unformalised)
        targets = {p.target.target: p.target for p in self.placements}
        notes = [*self.notes, *sources.unsuited(self.offers, targets.values())]
        notes += sources.unread(self.offers)
        wanted: dict[str, list[str]] = {}
        supplied: dict[Pair, tuple[Supplied, ...]] = {}
        for name, target in targets.items():
            kept = self._supplied(compiled, target, lenient=lenient)
            wanted[name] = list(kept)
            supplied |= {(spec_id, name): code for spec_id, code in kept.items()}
            for spec_id, code in kept.items():
                notes += sources.left_generated(compiled[spec_id], code)
            left_out = (spec_id for spec_id in self.wanted[name] if spec_id not in kept)
            notes += [f"{one} is left out on {name}: it needs --source" for one in left_out]
        asked = tuple(n for n in self.asked if any((n, target) in supplied for target in targets))
        if not asked:
            raise WeatherproofError("source_needed", "every spec needs --source, so none was run")
        if not any(one.problem for one in compiled.values()):
            sources.require_called(self.offers, chain.from_iterable(supplied.values()))
        workshop = None
        if self.options.producer == "model" and self.options.phase != "compile":
            from weatherproof.conductor.writing.workshop import Workshop  # it needs the back ends

            workshop = Workshop.of([compiled[n] for n in asked], wanted, list(targets.values()))
            notes += workshop.notes
        said = tuple(dict.fromkeys(notes))
        return Settled(self, lenient, compiled, asked, wanted, supplied, workshop, said)

    def _supplied(
        self, compiled: Mapping[str, Compiled], target: Target, *, lenient: bool
    ) -> dict[str, tuple[Supplied, ...]]:
        """The specs that can be run on a target, each with the user's code that it calls."""
        kept, left_out = {}, set[str]()
        for spec_id in self.wanted[target.target]:
            one = compiled[spec_id]
            supplied = sources.supplied_to(spec_id, compiled, target, self.offers)
            lacking = self.options.phase != "compile" and sources.lacks(one, supplied)
            if lacking and not lenient:
                raise source_needed(one, target.target, takes_source=sources.takes_source(target))
            if lacking or any(other.spec_id in left_out for other in one.spec.dependencies):
                left_out.add(spec_id)
            else:
                kept[spec_id] = supplied
        return kept

    def remembered(self, workspace: Workspace, address: str | None) -> list[Node]:
        """The nodes as a run would first plan them, with no site contacted."""
        settled = self.compile(workspace)
        if settled.workshop:
            settled.workshop.recall(workspace)
        known = SiteMemory(workspace, address).recall(self.placements)
        sites = dict.fromkeys(placement.site_name for placement in self.placements)
        return [node for site in sites for node in settled.nodes(workspace.root, site, known)]


@dataclass(frozen=True)
class Settled:
    """All of a plan but what its sites turn out to be."""

    request: Request
    lenient: bool
    compiled: Mapping[str, Compiled]
    asked: tuple[str, ...]
    wanted: Mapping[str, Sequence[str]]
    """Like ``asked``, it is that of the request, less what was left out."""
    supplied: Mapping[Pair, tuple[Supplied, ...]]
    workshop: "Workshop | None"
    """If a model writes kernels."""
    notes: tuple[str, ...]

    def nodes(self, root: Path, site: str, fingerprints: Fingerprints) -> list[Node]:
        options = self.request.options
        return plan(
            root,
            self.compiled,
            self.wanted,
            site,
            self.request.placements,
            fingerprints,
            with_deps=options.with_deps,
            model=options.model,
            judge=options.judge,
            baselines=self.request.baselines,
            code={**self.supplied, **(self.workshop.written() if self.workshop else {})},
        )
