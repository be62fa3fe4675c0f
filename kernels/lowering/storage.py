"""Let fields that are never in use at the same time lie in one array.

A stage of a Runge-Kutta step is finished with once the next is made, and the array for the new
state is idle until the end of the step.
"""

from collections.abc import Iterator

from weatherproof.kernels.lowering.plan import Action, Fill, Nest, Pick, Plan, Repeat, walk
from weatherproof.kernels.lowering.terms import Store, axes_of


def share_storage(plan: Plan) -> None:
    """Blocks of columns have only small temporaries, and a routine's arguments are copies."""
    if plan.block or plan.invocations():
        return
    first: dict[Store, int] = {}
    last: dict[Store, int] = {}
    for position, action in enumerate(plan.actions):
        for store in _touched(action):
            first.setdefault(store, position)
            last[store] = position
    ports, loops = plan.ports, [one for one in walk(plan.actions) if isinstance(one, Repeat)]
    lasting = {*ports.constants, *ports.arguments, *(pick.target for pick in plan.undo)}
    lasting.update(store for loop in loops for pair in loop.swaps for store in pair)
    fields = [store for store in first if axes_of(store.place) and store not in lasting]

    # From the end of the step backwards, each array is idle before the field that it last took.
    idle_before = {store: first[store] for store in fields if store in ports.results}
    for store in sorted(fields, key=lambda store: -last[store]):
        if store in ports.results:
            continue
        alike = (owner for owner in idle_before if axes_of(owner.place) == axes_of(store.place))
        owner = next((owner for owner in alike if idle_before[owner] > last[store]), store)
        idle_before[owner] = first[store]
        if owner is not store:
            plan.held_in[store] = owner


def _touched(outer: Action) -> Iterator[Store]:
    """What any round of a loop uses is in use for the whole of it."""
    for action in walk([outer]):
        if isinstance(action, Nest):
            yield from (*action.read(), *action.made())
        elif isinstance(action, Fill):
            yield from action.stores
        elif isinstance(action, Pick):
            yield from (action.level.source, action.target)
