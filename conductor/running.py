"""``run``: the main job, from specs to verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from weatherproof.conductor.advisory.choosing import choose_judge
from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.paper.model import choose_model
from weatherproof.conductor.phases.campaign import conduct
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import PathLike, Placement, Project
from weatherproof.conductor.planning.settling import Request
from weatherproof.conductor.planning.sources import read_offers
from weatherproof.conductor.releases.shelf import Shelf
from weatherproof.conductor.report.publishing import page_writer
from weatherproof.conductor.store.ledger import Ledger, Listener
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level, Spec
from weatherproof.schemas.verdicts import Phase, RunResult


def run(
    spec: PathLike | None = None,
    phase: Phase = "validate",
    *,
    all_specs: bool = False,
    targets: Sequence[str] = (),
    sources: Sequence[PathLike] = (),
    with_deps: bool = True,
    site: str | Sequence[str] | None = None,
    toolchains: Sequence[str] = (),
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    releases: PathLike = "releases",
    level: Level = DEFAULT_LEVEL,
    force: bool = False,
    keep_going: bool = False,
    allow_warn: bool = False,
    tuning: bool = True,
    address: str | None = None,
    dashboard: bool = False,
    producer: Literal["builtin", "model"] = "builtin",
    llm_config: PathLike | None = None,
    wait_usage_reset: bool = False,
    on_event: Listener | None = None,
) -> RunResult:
    """Take a spec, by id or folder, and all that it depends on as far as ``phase``.

    Each of ``sources`` is a folder of your own code, which stands for one spec of the closure.
    Whatever becomes of a node is in the result. ``WeatherproofError`` is raised only when the run
    is refused as a whole: an unknown spec, a closure that cannot be resolved, a missing compiler.
    """
    check_request(spec, phase, level, all_specs=all_specs)
    began, project = datetime.now(UTC), Project(specs)
    roots = project.everything() if spec is None else [project.find(spec)]
    placements = project.place(
        targets, site, sites, toolchains, runs=phase == "validate", tuning=tuning
    )
    options = Options(phase, with_deps, force, keep_going, level=level, producer=producer)
    request = request_for(
        project, roots, placements, options, releases, llm_config, sources=sources
    )
    return carry_out(
        request,
        Models(llm_config, wait_usage_reset=wait_usage_reset),
        workspace,
        began,
        lenient=all_specs,
        allow_warn=allow_warn,
        address=address,
        dashboard=dashboard,
        on_event=on_event,
    )


def carry_out(
    request: Request,
    models: Models,
    workspace: PathLike,
    began: datetime,
    *,
    lenient: bool = False,
    allow_warn: bool = False,
    address: str | None = None,
    dashboard: bool = False,
    on_event: Listener | None = None,
) -> RunResult:
    options = request.options
    if options.phase == "validate":
        judge = choose_judge(models, request.closure.values(), options.producer)
        request = replace(request, options=replace(options, judge=judge))
        if options.model:
            models.require("figures are compared by a model", ("validate", "figure_diff"))
    with Workspace(Path(workspace)) as store:
        settled = request.compile(store, lenient=lenient)
        ledger = Ledger(
            store,
            on_event,
            command="run",
            specs=settled.asked,
            targets=list(settled.wanted),
            phase=options.phase,
            options={
                "with_deps": options.with_deps,
                "force": options.force,
                "keep_going": options.keep_going,
                "allow_warn": allow_warn,
            },
        )
        compiled, placements = settled.compiled.values(), request.placements
        ledger.listeners.insert(0, page_writer(store, ledger.orchestration_id, compiled))
        context = partial(
            Context, store, ledger, placements, address=address, dashboard=dashboard, models=models
        )
        return run_to_end(lambda: conduct(context(), settled, began))


def request_for(
    project: Project,
    roots: Sequence[Spec],
    placements: Sequence[Placement],
    options: Options,
    releases: PathLike | None,
    llm_config: PathLike | None = None,
    *,
    sources: Sequence[PathLike] = (),
) -> Request:
    if options.producer not in ("builtin", "model"):
        hint = "choose `builtin` or `model`; for your own code, give `--source`"
        raise WeatherproofError("usage", f"`{options.producer}` is not a producer", hint=hint)
    if options.producer == "model" and sources:
        message = "`--producer model` and `--source` cannot be given together"
        raise WeatherproofError("usage", message, hint="judge each in a run of its own")
    harnesses = {p.target.target: project.catalog.find(p.target.harness) for p in placements}
    closure = resolve(project.catalog, [*harnesses.values(), *roots])
    asked = tuple(root.spec_id for root in roots)
    wanted = {
        target: _in_order(project, harness, roots) if options.with_deps else list(asked)
        for target, harness in harnesses.items()
    }
    options = replace(options, model=choose_model(llm_config, closure.values()))
    judged = closure.values() if options.phase == "validate" else ()
    baselines = {} if releases is None else Shelf(Path(releases)).baselines(judged, harnesses)
    offers = read_offers(sources, closure, [placement.target for placement in placements])
    notes = tuple(project.passed_over(closure.values(), roots))
    return Request(closure, asked, wanted, placements, options, baselines, offers, notes)


def check_request(spec: PathLike | None, phase: Phase, level: Level, *, all_specs: bool) -> None:
    if (spec is None) != all_specs:
        raise WeatherproofError("usage", "name one spec, or ask for all of them")
    if phase not in get_args(Phase):
        hint = near_miss(str(phase), get_args(Phase))
        notes = ("a run takes one spec with its dependencies, or all specs, and then a phase",)
        raise WeatherproofError("usage", f"`{phase}` is not a phase", hint=hint, notes=notes)
    if level not in get_args(Level):
        hint = f"the levels are {', '.join(get_args(Level))}"
        raise WeatherproofError("usage", f"`{level}` is not a level", hint=hint)


def _in_order(project: Project, harness: Spec, roots: Sequence[Spec]) -> list[str]:
    """The harness first, since all else rests on it."""
    return list(resolve(project.catalog, [harness]) | resolve(project.catalog, [harness, *roots]))
