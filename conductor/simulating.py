"""``simulate``: one case of a problem, under the critics, with its fields to keep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from weatherproof.conductor import netcdf
from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.judging.observation import Observation, observe, refused
from weatherproof.conductor.phases import evidence, producing
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.driving import on_the_real_machine
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.compiling import compile_closure, source_needed
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import DEFAULT_TARGET, PathLike, Project
from weatherproof.conductor.planning.sources import (
    lacks,
    read_offers,
    require_called,
    supplied_to,
    takes_source,
)
from weatherproof.conductor.prose.stored import formal_closure
from weatherproof.conductor.sites import preflight
from weatherproof.conductor.store.ledger import Ledger, Listener
from weatherproof.conductor.store.paths import absolute
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.tuning.stored import tuned
from weatherproof.kernels.cases import MAX_STEPS, Prepared, SetupGuardError, prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.base import Model, file_id
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.events import DataWritten
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.specs import CaseSource, Metadata, Source
from weatherproof.schemas.targets import Target
from weatherproof.schemas.tuning import Options
from weatherproof.schemas.verdicts import Status, worst

if TYPE_CHECKING:
    from xarray import Dataset
else:
    Dataset = Any  # xarray is slow to import


class Simulation(Model):
    """What ``simulate`` gives back. A run that a critic stopped has no fields and no speed."""

    status: Status
    findings: tuple[Finding, ...] = Field(repr=False)
    n_step: int
    """The steps taken."""
    dt: float | None = None
    time: float = 0.0
    cell_steps_per_second: float | None = None
    out: Path | None = None
    dataset: Dataset | None = Field(default=None, repr=False, exclude=True)
    device: str | None = None
    """The GPU that it ran on."""
    emulated: bool = False
    """CUDA source was run on the CPU, so there is no device and no speed."""
    tuned: Options = {}
    """The options of ``tune``'s winner that it ran with."""


def simulate(
    spec: PathLike,
    parameters: Mapping[str, float | str] | None = None,
    *,
    target: str = DEFAULT_TARGET,
    sources: Sequence[PathLike] = (),
    threads: int | None = None,
    tuning: bool = True,
    every: int | None = None,
    out: PathLike | None = None,
    site: str | None = None,
    toolchain: str | None = None,
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    address: str | None = None,
    on_event: Listener | None = None,
) -> Simulation:
    """Run a problem once. The first and last states are kept, and one each ``every`` steps.

    A parameter's value is a number in its declared unit, a choice, or an expression. This
    certifies nothing: that is what ``run`` does.
    """
    for name, count in (("threads", threads), ("every", every)):
        if count is not None and (not isinstance(count, int) or count < 1):
            raise WeatherproofError("usage", f"`{name}` must be a whole number from 1")
    project = Project(specs)
    root = project.find(spec)
    if root.metadata.spec_kind not in ("problem", "infrastructure"):
        message = (
            f"`{root.spec_id}` is a {root.metadata.spec_kind}, which does not run through time"
        )
        raise WeatherproofError(
            "usage", message, hint=f"to test it, `weatherproof run {root.spec_id}`"
        )
    placement = project.place(target, site, sites, toolchain or (), tuning=tuning)[0]
    emulated = placement.target.emulated
    preflight.require_suitable(placement, threads or placement.target.threads)
    if out is not None:
        netcdf.require_writable(Path(out))
    closure = resolve(project.catalog, [root])
    offers = read_offers(sources, closure, [placement.target])
    formal = formal_closure(absolute(workspace), closure)
    scheme = compile_spec(formal[root.spec_id], formal, case_from(parameters or {})).scheme
    assert scheme is not None
    scheme = narrowed(scheme, placement.target.precision)
    try:
        prepared = _keeping(prepare(scheme, scheme.cases[0]), every)
    except SetupGuardError as refusal:
        findings = tuple(refused(scheme, refusal.guard).findings)
        return Simulation(status="fail", findings=findings, n_step=0, emulated=emulated)

    with Workspace(Path(workspace)) as store:
        every_spec = compile_closure(store, closure)
        compiled = every_spec[root.spec_id]
        if compiled.problem:
            raise WeatherproofError.of(compiled.problem)
        supplied = supplied_to(root.spec_id, every_spec, placement.target, offers)
        if lacks(compiled, supplied):
            raise source_needed(compiled, target, takes_source=takes_source(placement.target))
        require_called(offers, supplied)
        node = Node(compiled, placement, None, store.root, supplied)
        ledger = Ledger(store, on_event, command="simulate", specs=[root.spec_id], targets=[target])
        context = partial(Context, store, ledger, [placement], address=address)
        deliver = partial(_deliver, ledger, root.metadata, prepared, placement.target, out)
        return run_to_end(lambda: _conduct(context(), node, prepared, threads, deliver))


def _deliver(
    ledger: Ledger,
    metadata: Metadata,
    prepared: Prepared,
    target: Target,
    out: PathLike | None,
    seen: Observation,
) -> Simulation:
    emulated = target.emulated
    status, findings = worst(f.status for f in seen.findings), tuple(seen.findings)
    if seen.failures:
        step, time = (seen.failures[0].details[key] for key in ("step", "time"))
        assert isinstance(step, int) and isinstance(time, float)
        return Simulation(
            status=status,
            findings=findings,
            n_step=step,
            dt=prepared.inputs.schedule.dt,
            time=time,
            emulated=emulated,
        )
    if not prepared.inputs.schedule.adaptive:  # n × dt may miss the end by a rounding
        seen.snapshots[-1].clock.time = prepared.inputs.schedule.until
    device = None if emulated else seen.device
    dataset = netcdf.as_dataset(metadata, prepared, seen.snapshots, target, device)
    if out is not None:
        netcdf.write(dataset, Path(out))
        ledger.record(DataWritten(path=str(absolute(out)), digest=file_id(Path(out))))
    end, speed = seen.snapshots[-1].clock, seen.speed()
    return Simulation(
        status=status,
        findings=findings,
        n_step=end.step,
        dt=end.dt,
        time=end.time,
        cell_steps_per_second=speed.cell_steps_per_second if speed and not emulated else None,
        out=Path(out) if out else None,
        dataset=dataset,
        device=device,
        emulated=emulated,
    )


def require_named(parameters: object) -> None:
    if not (isinstance(parameters, Mapping) and all(isinstance(key, str) for key in parameters)):
        message = "`parameters` must map names to values"
        raise WeatherproofError("usage", message, hint='write it like `{"nx": 96}`')


def case_from(parameters: Mapping[str, float | str]) -> CaseSource:
    require_named(parameters)
    values = {}
    for name, value in parameters.items():
        if getattr(value, "ndim", 0):
            message = f"`{name}` is given an array, which only `load` takes"
            raise WeatherproofError("usage", message, hint="give a formula, or use `load`")
        code = str(value).strip()
        where = Location(path=f"--set {name}", line=1, column=len(name) + 2, text=f"{name}={code}")
        values[name] = Source(code=code, location=where)
    return CaseSource(name="simulation", values=values, location=Location(path="--set"))


def _keeping(prepared: Prepared, every: int | None) -> Prepared:
    """A state is kept only at a frame. Frames may come closer for that, but never fewer."""
    if every is None:
        return prepared
    gap = max(gap for gap in range(1, prepared.inputs.schedule.every + 1) if every % gap == 0)
    return prepared.rescheduled(every=gap, capture=min(every // gap, MAX_STEPS))


async def _conduct(
    context: Context,
    planned: Node,
    prepared: Prepared,
    threads: int | None,
    deliver: Callable[[Observation], Simulation],
) -> Simulation:
    placement, spec_id = planned.placement, planned.spec_id
    used: Options = {}
    with context.ledger.recording([spec_id], [placement.node_name(spec_id)]) as finish:
        async with context:
            fingerprints = await context.preflight([placement])

            async def attempt() -> dict[str, bytes]:
                nonlocal used
                node = tuned(replace(planned, fingerprint=fingerprints[placement.key]))
                used = {
                    k: v for k, v in node.placement.tuned.items() if k != "threads" or not threads
                }
                count = threads or node.placement.target.threads
                await producing.build(context, node, twin=False)
                _, binary = producing.read_binary(node)
                return await evidence.execute(context, node, binary, prepared, count)

            seen = observe(
                prepared, await on_the_real_machine(context, [placement], fingerprints, attempt)
            )
        simulation = deliver(seen).model_copy(update={"tuned": used})
        finish(simulation.status)
    return simulation
