"""Choose whether several steps share one sweep through memory, and say why not if they do not.

The steps work in place, in the arrays that a single step has. Each nest of each step is a *stage*,
which trails the stage before it by the reach of the stencil. It thus finds what it reads already
made and still in cache, and overwrites only what is needed no more. Nothing is computed twice.
"""

from dataclasses import dataclass

from weatherproof.kernels.lowering.plan import (
    Fill,
    Nest,
    Operation,
    Plan,
    Read,
    Repeat,
    Several,
    parts,
    walk,
)
from weatherproof.kernels.lowering.terms import COSTS, Store, axes_of
from weatherproof.schemas.graph import SCALAR
from weatherproof.schemas.targets import Lowering

_TRAFFIC = 15
"""Additions that a core does in the time that one value of one array takes to cross to memory."""
_STAGES = 24
"""With this many to a sweep, the wait for memory is a small part of it."""


@dataclass(frozen=True)
class _Work:
    """For one point and one step, both in additions."""

    arithmetic: int
    traffic: int


def plan_several(plan: Plan, options: Lowering) -> Several:
    if why := _obstacle(plan):
        return Several(why=why, permitted=False)
    stages = [one for one in plan.actions if isinstance(one, Nest) and one.over != SCALAR]
    work = _work(stages)
    estimate = f"{work.arithmetic} for arithmetic, {work.traffic} for memory, in additions a point"
    if options.steps_per_sweep == 1:
        return Several(why="`steps_per_sweep` is 1")
    if options.steps_per_sweep is None and work.arithmetic >= work.traffic:
        return Several(why=f"the step is bound by arithmetic: {estimate}")

    topology = plan.program.topology
    reach = {
        # A wall has one more face than cells, which goes with the last cell.
        axis: plan.halo[axis] + any(nest.over[axis] == "f" for nest in stages)
        for axis in axes_of(topology)[1:]
    }
    return Several(
        why="`steps_per_sweep` is given"
        if options.steps_per_sweep
        else f"the step is bound by memory: {estimate}",
        at_most=options.steps_per_sweep or max(2, _STAGES // len(stages)),
        must_fit=options.steps_per_sweep is None,
        cache_bytes=1024 * options.cache_kib,
        stages=stages,
        reach=reach,
        slab=min(options.band, _slab(stages, reach)),
        arrays=len({store for nest in stages for store in _arrays(nest)}),
    )


def _slab(stages: list[Nest], reach: dict[int, int]) -> int:
    """Thin, to stay in cache; but a nest with rings fills them afresh for each slab."""
    *middle, outer = reach.values()
    if any(nest.rolling is not None for nest in stages):
        return max(outer, 1) * (4 if middle else 16)
    return 1 if middle else 4


def _read(nest: Nest) -> set[Store]:
    reads = (p for s in nest.statements() for p in parts(s.value) if isinstance(p, Read))
    return {read.source for read in reads if isinstance(read.source, Store)}


def _arrays(nest: Nest) -> set[Store]:
    """Those that cover the grid. Smaller ones stay in cache."""
    return {s for s in (*_read(nest), *nest.made()) if axes_of(s.place) == axes_of(nest.over)}


def _work(stages: list[Nest]) -> _Work:
    values = (s.value for nest in stages for one in nest.passes for s in one.statements)
    operations = (part for value in values for part in parts(value) if isinstance(part, Operation))
    return _Work(
        sum(COSTS.get(operation.operator, 1) for operation in operations),
        _TRAFFIC * sum(len(_arrays(nest)) for nest in stages),
    )


def _obstacle(plan: Plan) -> str | None:
    """What stops one part of the grid from being steps ahead of another."""
    program, flat = plan.program, plan.ports
    axes = axes_of(program.topology)
    if not program.stepping:
        return "it takes no steps"
    if len(axes) < 2:
        return "the grid has fewer than two axes"
    if plan.invocations():
        return "a routine is called on whole fields"
    nests = [action for action in walk(plan.actions) if isinstance(action, Nest)]
    if plan.block or any(isinstance(a, Repeat) for a in plan.actions):
        return "the step has a loop or works on whole columns"
    if any(nest.recurrence for nest in nests):
        return "the step has a sweep along an axis"
    totals = [s.target for nest in nests for s in nest.statements() if s.reduction]
    guards = {store for _, store in flat.guards}
    if total := next((store for store in totals if store not in guards), None):
        return f"`{total.name}` is a reduction, which needs a whole field of one step"
    if totals:
        return "a guard on a field may fail, and the state before that step would be overwritten"
    if not all(isinstance(action, Nest | Fill) or action in plan.undo for action in plan.actions):
        return "the step picks a level of a field"
    fields = [nest for nest in nests if nest.over != SCALAR]
    if not fields:
        return "the step computes no field"
    for nest in fields:
        if axes_of(nest.over) != axes:
            return f"`{nest.made()[0].name}` does not vary along every axis"
        for store in (result for result in flat.results if result in _read(nest)):
            if store.place != SCALAR:
                return f"`{store.name}` is read by the step that makes it"
    for store in flat.constants:
        values = (wall.value.term.store for wall in store.walls if wall.value)
        if any(value is not None and value not in flat.scalars for value in values):
            return f"the boundary of the constant field `{store.name}` changes with time"
    return None
