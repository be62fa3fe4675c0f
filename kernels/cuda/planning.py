"""Choose what a device stores and what it recomputes.

Each pass of a nest is a kernel, and what it keeps goes through device memory. That is far dearer
than a CPU's cache. So a pass is made as large as registers allow, and marches if it can; failing
that, only work such as a whole Runge-Kutta stage is worth keeping.
"""

from collections.abc import Mapping

from weatherproof.kernels.cuda.launches import WARP
from weatherproof.kernels.cuda.sharing import March, plan_march
from weatherproof.kernels.lowering import lower
from weatherproof.kernels.lowering.opaque import Served
from weatherproof.kernels.lowering.plan import Local, Nest, Operation, Pass, Plan, parts, walk
from weatherproof.kernels.lowering.terms import COSTS, Store
from weatherproof.schemas.graph import SCALAR, Program
from weatherproof.schemas.targets import Block, Target

_THRESHOLDS = (25, 50, 100, 200, 400, 800, 1600, 10**6)
_A_VALUE = 40
"""Additions that an A100 or H100 does in the time that it takes to move one value."""
_A_SHUFFLE = 2
_DRAG = 2
"""What an addition costs in all, since indices, moves and branches come with it."""
_WORTH_IT = 0.9
"""A march must save a tenth, since its overlapping warps lie across lines of the cache."""
_MOST_HELD = 100
"""Values that a lane may hold. It has 255 registers, and a double takes two."""
ROWS = 128
"""The most that a warp marches through, unless the profile says."""


def lower_for_device(
    program: Program, target: Target, calls: Mapping[int, Served] | None = None
) -> tuple[Plan, int]:
    """The plan, and the ``store_above`` that gave it."""
    plans, options = {}, target.lowering
    for threshold in _THRESHOLDS if options.store_above is None else [options.store_above]:
        changes = {"store_above": threshold, "fuse_below": 0}
        plans[threshold] = plan = lower(program, options.model_copy(update=changes), calls)
        if all(len(nest.passes) == 1 for nest in _nests(plan)):
            break

    def time(threshold: int) -> float:
        passes = ((nest, one) for nest in _nests(plans[threshold]) for one in nest.passes)
        return sum(_time(one, chosen_march(nest, one, target.block)) for nest, one in passes)

    best = min(plans, key=time)
    return plans[best], best


def chosen_march(nest: Nest, one: Pass, block: Block) -> March | None:
    march = None if block.march == 0 else plan_march(nest, one)
    if march is None or march.registers() > _MOST_HELD:
        return None
    return march if block.march or _time(one, march) < _WORTH_IT * _time(one, None) else None


def _nests(plan: Plan) -> list[Nest]:
    return [one for one in walk(plan.actions) if isinstance(one, Nest) and one.over != SCALAR]


def _time(one: Pass, march: March | None) -> float:
    """For a point, in additions."""
    if march:
        work = sum(value.term.own_cost for value in march.values) + _A_SHUFFLE * march.shuffles()
        arithmetic = work * WARP / march.width * (1 + march.delay / ROWS)
    else:
        each = (part for statement in one.statements for part in parts(statement.value))
        arithmetic = sum(COSTS.get(it.operator, 1) for it in each if isinstance(it, Operation))
    touched = {read.source for read in one.reads()}
    touched |= {s.target for s in one.statements if not isinstance(s.target, Local)}
    fields = sum(not (isinstance(it, Store) and it.place == SCALAR) for it in touched)
    return _DRAG * arithmetic + _A_VALUE * fields
