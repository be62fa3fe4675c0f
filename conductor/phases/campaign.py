"""One run from its first event to its last: what a model must do, around the work at the sites."""

from datetime import datetime
from typing import TYPE_CHECKING

from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.driving import Driver
from weatherproof.conductor.planning.settling import Settled
from weatherproof.conductor.planning.sources import takes_source
from weatherproof.schemas.events import SpecFormalised
from weatherproof.schemas.llm import Step
from weatherproof.schemas.verdicts import RunResult, worst

if TYPE_CHECKING:
    from weatherproof.conductor.writing.workshop import Workshop


async def conduct(context: Context, settled: Settled, began: datetime) -> RunResult:
    placements, driver = settled.request.placements, Driver(context, settled.request)
    names = (p.node_name(name) for p in placements for name in settled.wanted[p.target.target])
    with context.ledger.recording(
        settled.asked, names, driver.results, time=began, notes=settled.notes
    ) as finish:
        async with context:
            if settled.workshop:
                settled.workshop.require(context.leaves.models)
            settled = await _formalised(context, driver, settled)
            if settled.workshop:
                await _write_and_repair(context, driver, settled, settled.workshop)
            else:
                await driver.prepare(settled)
                await driver.run(settled)
        return finish(worst(node.status for node in driver.results()))


async def _formalised(context: Context, driver: Driver, settled: Settled) -> Settled:
    """Whatever would stop the run is looked for first, so that no call is paid for in vain."""
    request = settled.request
    prose = [name for name, compiled in settled.compiled.items() if compiled.spec.informal]
    if prose:
        from weatherproof.conductor.prose.formalising import formalise  # it needs the compiler
        from weatherproof.conductor.writing.gating import require_linter

        why = f"`{prose[0]}` is in prose, so a model must formalise it"
        steps: tuple[Step, ...] = (("compile", "generate"), ("compile", "verify"))
        context.leaves.models.require(why, *steps, keys=True)
        if request.options.phase != "compile":
            require_linter(request.placements)
        await driver.probe(set(context.dispatchers))
        if settled.workshop:
            driver.require_sandboxes([p for p in request.placements if takes_source(p.target)])
        failed = await formalise(context, request.closure, afresh=request.options.force)
        settled = request.compile(context.workspace, lenient=settled.lenient, unformalised=failed)
    for name, compiled in settled.compiled.items():
        if compiled.formal:
            path, cached = str(compiled.formal), name not in prose
            context.ledger.record(SpecFormalised(spec_id=name, path=path, cached=cached))
    return settled


async def _write_and_repair(
    context: Context, driver: Driver, settled: Settled, workshop: "Workshop"
) -> None:
    """Each round is a run like one with ``--source``, and redoes only what a repair changed."""
    workshop.open(context.workspace, context.leaves.models, force=settled.request.options.force)
    driver.rounds.several = due = True
    try:
        while due:
            await driver.prepare(settled)
            if nodes := workshop.lacking_code(driver.undecided()):
                driver.require_sandboxes([node.placement for node in nodes])
                await workshop.write(context, nodes)
                await driver.prepare(settled)
            await driver.run(settled)
            due = workshop.heed(driver.rounds.held.values())
    finally:
        driver.rounds.end(context.ledger)
