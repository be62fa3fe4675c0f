"""Find out whether columns are independent, and how many should go through a step together.

A block's temporaries then stay in cache, and its loops end as soon as its own points are done.
That changes no bit, since a point that is done keeps its values.
"""

from weatherproof.kernels.lowering.apart import set_calls_apart
from weatherproof.kernels.lowering.plan import Nest, Pick, Plan, Repeat, walk
from weatherproof.kernels.lowering.terms import axes_of
from weatherproof.schemas.graph import Reduce
from weatherproof.schemas.targets import Target

_CACHE_BYTES = 1 << 20
_USUAL_LEVELS = 50
_WIDTHS = (256, 128, 64, 32)
"""Narrower than the last, and starting a loop costs as much as running it."""


def vectorise_across_columns(plan: Plan, target: Target) -> None:
    """Both passes are for a processor. A GPU has a thread for each point or column as it is."""
    options = target.lowering
    if options.calls_apart:
        set_calls_apart(plan, target)
    axes = axes_of(plan.program.topology)
    if options.columns != 0 and axes and _has_rounds(plan) and _is_independent(plan, axes[0]):
        plan.block = {axis: 1 for axis in axes[1:-1] if _is_independent(plan, axis)}
        plan.block = {axes[0]: options.columns or _width(plan, target), **plan.block}


def _has_rounds(plan: Plan) -> bool:
    """Sweeps and loops are what keeps a step from being one nest, which needs no blocks."""
    return any(
        isinstance(action, Repeat) or (isinstance(action, Nest) and action.recurrence)
        for action in walk(plan.actions)
    )


def _is_independent(plan: Plan, axis: int) -> bool:
    """Whether nothing but a guard or the end of a loop looks along the axis."""
    program = plan.program
    nodes = (node for number in plan.ports.inlined for node in program.functions[number].nodes)
    if any(isinstance(node, Reduce) and node.over[axis] != "-" for node in nodes):
        return False
    places = [store.place for store in plan.stores]
    for action in walk(plan.actions):
        if isinstance(action, Pick) and action.level.axis == axis:
            return False
        # An inner loop's guard also sees points at which the outer loop is done.
        if isinstance(action, Repeat) and any(isinstance(a, Repeat) for a in action.body):
            return False
        if isinstance(action, Nest):
            places.append(action.over)
            if action.recurrence and action.recurrence.axis == axis:
                return False
    has_ends = program.topology[axis] == "w" and any(place[axis] == "f" for place in places)
    return not (plan.halo[axis] or has_ends or plan.invocations())


def _width(plan: Plan, target: Target) -> int:
    inner = axes_of(plan.program.topology)[0]
    column = sum(
        _USUAL_LEVELS ** len(set(axes_of(store.place)) - {inner, *plan.block})
        for store in plan.stores
        if store.place[inner] != "-"
    )
    size = column * (8 if target.precision == "float64" else 4)
    return next((width for width in _WIDTHS if width * size <= _CACHE_BYTES), _WIDTHS[-1])
