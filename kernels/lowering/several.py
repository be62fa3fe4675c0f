"""Choose whether several steps share one sweep through memory, and say why not if they do not.

The steps work in place, in the arrays that a single step has. Each nest of each step is a *stage*,
which trails the stage before it by the reach of the stencil. It thus finds what it reads already
made and still in cache, and overwrites only what is needed no more. Nothing is computed twice.

Where steps go singly, the nests of one step can still share a sweep. That leaves the old state be.
"""

from weatherproof.kernels.lowering.plan import (
    Fill,
    Nest,
    Operation,
    Plan,
    Repeat,
    Several,
    parts,
    walk,
)
from weatherproof.kernels.lowering.terms import COSTS, Store, axes_of
from weatherproof.schemas.graph import LIBRARY_CALLS, SCALAR
from weatherproof.schemas.targets import Target

_TRAFFIC = 15
"""Additions that a core does in the time that one value of one array takes to cross to memory."""
_MINOR = 3
"""On a plane, a step's traffic is worth saving unless arithmetic takes so many times as long."""
_STAGES = 24
"""With this many to a sweep, the wait for memory is a small part of it."""
_LANES = 4
"""Without vector maths, a call does one point in the time that it would do this many."""
NEAR = 4
"""A grid that takes no more of the cache than one part in this many is left alone."""


def plan_several(plan: Plan, target: Target) -> Several:
    if why := _obstacle(plan):
        return Several(why, permitted=False)
    options = target.lowering
    if options.steps_per_sweep == 1:
        return Several("`steps_per_sweep` is 1")
    nests = [one for one in plan.actions if isinstance(one, Nest) and one.over != SCALAR]
    must_fit, why = options.steps_per_sweep is None, "`steps_per_sweep` is given"
    axes, guarded = axes_of(plan.program.topology), bool(_totals(nests))
    together = not guarded
    if must_fit:
        arithmetic = sum(_arithmetic(nest, vector_maths=target.vector_maths) for nest in nests)
        traffic = _TRAFFIC * sum(len(_arrays(nest)) for nest in nests)
        bound = "memory" if traffic > arithmetic else "arithmetic"
        why = f"bound by {bound}: a point's arithmetic costs {arithmetic}, its traffic {traffic}"
        together &= bound == "memory"
        if bound != "memory" and (_MINOR * traffic <= arithmetic or len(axes) > 2):
            nests = []
    if guarded:
        why = "a guard on a field may fail, and the state before that step would be overwritten"
    if not together and len(nests) < 2:
        return Several(why, permitted=not guarded)

    # A wall has one more face than cells, which goes with the last cell.
    reach = {a: plan.halo[a] + any(nest.over[a] == "f" for nest in nests) for a in axes[1:]}
    read = {store for nest in nests for store in nest.read() if together}
    late = [store for store in plan.ports.results if store in read and store.place != SCALAR]
    stages = len(nests) + bool(late)
    arrays = len({plan.held_in.get(store, store) for nest in nests for store in _arrays(nest)})
    cached = 1024 * options.cache_kib // arrays // (8 if target.precision == "float64" else 4)
    outgrown = int((cached // NEAR) ** (1 / len(axes))) + 1 if must_fit else 0
    side = max(8, 4 * stages * max(reach.values()), outgrown) | 1
    return Several(
        why,
        permitted=not guarded,
        at_most=(options.steps_per_sweep or max(2, _STAGES // stages)) if together else 1,
        must_fit=must_fit,
        cached=cached,
        nests=nests,
        late=late,
        reach=reach,
        slab=min(options.band, _slab(nests, reach, together=together)),
        example=tuple(side + 2 * number for number in range(len(axes))),
    )


def _slab(nests: list[Nest], reach: dict[int, int], *, together: bool) -> int:
    """Thin, to stay in cache; but a nest with rings fills them afresh for each slab."""
    *middle, outer = reach.values()
    if any(nest.rolling is not None for nest in nests):
        return max(outer, 1) * (4 if middle else 16 if together else 8)
    return 1 if middle else 4


def _totals(nests: list[Nest]) -> list[Store]:
    targets = (s.target for nest in nests for s in nest.statements() if s.reduction)
    return [target for target in targets if isinstance(target, Store)]


def _arrays(nest: Nest) -> set[Store]:
    """Those that cover the grid. Smaller ones stay in cache."""
    return {s for s in (*nest.read(), *nest.made()) if axes_of(s.place) == axes_of(nest.over)}


def _arithmetic(nest: Nest, *, vector_maths: bool) -> int:
    """For one point, in additions. What a switch may skip is taken to be skipped."""
    values = (s.value for one in nest.passes if one.switch is None for s in one.statements)
    operators = (p.operator for value in values for p in parts(value) if isinstance(p, Operation))
    lanes = 1 if vector_maths else _LANES
    return sum(COSTS.get(name, 1) * (lanes if name in LIBRARY_CALLS else 1) for name in operators)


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
    guards = {store for _, store in flat.guards}
    guards -= {*flat.results, *(store for nest in nests for store in nest.read())}
    if total := next((store for store in _totals(nests) if store not in guards), None):
        return f"`{total.name}` is a reduction, which needs a whole field of one step"
    if not all(isinstance(action, Nest | Fill) or action in plan.undo for action in plan.actions):
        return "the step picks a level of a field"
    fields = [nest for nest in nests if nest.over != SCALAR]
    if not fields:
        return "the step computes no field"
    for nest in fields:
        if axes_of(nest.over) != axes:
            return f"`{nest.made()[0].name}` does not vary along every axis"
    for store in flat.constants:
        values = (wall.value.term.store for wall in store.walls if wall.value)
        if any(value is not None and value not in flat.scalars for value in values):
            return f"the boundary of the constant field `{store.name}` changes with time"
    return None
