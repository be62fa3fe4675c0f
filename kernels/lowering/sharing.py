"""Let the monitors read a kernel's state where it lies, and take it while it is still in cache.

The kernel's side is planned without a look at the monitors, so it is the same whatever they are.
"""

from dataclasses import replace

from weatherproof.kernels.lowering import lower
from weatherproof.kernels.lowering.plan import Fill, Nest, Plan, walk
from weatherproof.kernels.lowering.terms import HERE, Store, axes_of, pins
from weatherproof.schemas.graph import SCALAR, Program
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.targets import Lowering

_BLOCKS = {1: (2048,), 2: (2048, 32), 3: (2048, 16, 8)}
"""By rank. They settle how a monitor's sum rounds, so no option changes them."""


def show_new_state(kernel: Plan) -> None:
    """Mark the nest that leaves the most of the new state finished."""
    nests = [action for action in kernel.actions if isinstance(action, Nest)]
    best = max(reversed(nests), key=lambda nest: len(_finished(kernel, nest)), default=None)
    if kernel.program.stepping and not kernel.block and best and _finished(kernel, best):
        best.shown = True


def _finished(kernel: Plan, nest: Nest) -> list[int]:
    """The numbers of the state's fields to which nothing more is done after the nest."""
    if axes_of(nest.over) != axes_of(kernel.program.topology):
        return []
    return [
        number
        for number, store in enumerate(kernel.ports.results)
        if store in nest.made()
        and store.place != SCALAR
        and axes_of(store.place) == axes_of(nest.over)
        and not pins(store.place, store.walls)
    ]


def lower_monitors(monitors: Program, kernel: Plan, precision: Precision) -> Plan:
    """A field that they would have to write to, widen, or give a wider halo stays a copy."""
    plan = lower(monitors, Lowering())
    if precision != "float64" or max(map(int.__sub__, plan.halo, kernel.halo)) > 0:
        return replace(plan, borrowed=())
    filled = {store for one in walk(plan.actions) if isinstance(one, Fill) for store in one.stores}
    flat = plan.ports
    borrowed = tuple(s for s in flat.arguments if s.place != SCALAR and s not in filled)
    at_hand = {*flat.clock, *flat.scalars, *flat.constants, *borrowed} - filled
    nests = (action for action in plan.actions if isinstance(action, Nest))
    blocked = next((nest for nest in nests if _only_reduces(plan, nest, at_hand)), None)
    if blocked:
        blocked.tile = dict(zip(blocked.tile, _BLOCKS[len(blocked.tile)], strict=True))
    actions = [action for action in plan.actions if action is not blocked]
    return replace(plan, actions=actions, halo=kernel.halo, borrowed=borrowed, blocked=blocked)


def _only_reduces(plan: Plan, nest: Nest, at_hand: set[Store]) -> bool:
    """Whether it covers the grid, and reduces what each point holds with no help from others."""
    return (
        nest.over != SCALAR
        and axes_of(nest.over) == axes_of(plan.program.topology)
        and nest.recurrence is None
        and any(read.source in plan.ports.arguments for read in nest.reads())
        and all(s.reduction for s in nest.statements() if isinstance(s.target, Store))
        and all(read.source in at_hand and read.offset == HERE for read in nest.reads())
    )


def are_fused(monitors: Plan, kernel: Plan) -> bool:
    """Whether all that the monitors' blocks read is known once the kernel shows a box."""
    shown = next((one for one in kernel.actions if isinstance(one, Nest) and one.shown), None)
    if shown is None or monitors.blocked is None or monitors.blocked.over != shown.over:
        return False
    state, (time, dt, _) = monitors.ports.arguments, monitors.ports.clock
    unknown = set(state) - {state[number] for number in _finished(kernel, shown)}
    if kernel.program.stepping == "adaptive":
        unknown |= {time, dt}
    return not any(read.source in unknown for read in monitors.blocked.reads())
