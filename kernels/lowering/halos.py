"""Infer the halo from what the nests read, and drop every fill that nothing needs."""

from weatherproof.kernels.lowering.opaque import Invocation
from weatherproof.kernels.lowering.plan import (
    Action,
    Fill,
    Flat,
    Nest,
    Pick,
    Plan,
    Repeat,
    walk,
)
from weatherproof.kernels.lowering.terms import Level, Store, pins
from weatherproof.schemas.graph import AXES, Program


def fit_halos(program: Program, flat: Flat, actions: list[Action]) -> Plan:
    halo = [0, 0, 0]
    read_outside: set[Store] = set()
    stores = [*flat.inputs, *flat.results]
    undo = _wall_faces(flat.arguments) if program.stepping and flat.guards else []
    actions = [*undo, *actions]
    for action in walk(actions):
        if isinstance(action, Pick):
            stores.append(action.target)
        if isinstance(action, Invocation):
            stores += [*action.results, action.status]
            for argument, exchanged in action.exchanged():
                widths = list(map(max, action.rim(argument)))
                halo = list(map(max, halo, widths))
                read_outside.update([exchanged] * any(widths))
        if not isinstance(action, Nest):
            continue
        stores += action.made()
        for one in action.passes:
            for read in one.reads():
                if not isinstance(store := read.source, Store):
                    continue
                for axis in (axis for axis in range(3) if store.place[axis] != "-"):
                    low, high = (end + read.offset[axis] for end in one.span[axis])
                    if program.topology[axis] == "w":
                        high += (action.over[axis] == "f") - (store.place[axis] == "f")
                    halo[axis] = max(halo[axis], -low, high)
                    own_level = action.recurrence and store.producer is action.recurrence
                    if (low < 0 or high > 0) and not own_level:
                        read_outside.add(store)
    needed = _prune(actions, read_outside)
    return Plan(program, flat, needed, tuple(halo), list(dict.fromkeys(stores)), undo)


def _wall_faces(state: list[Store]) -> list[Pick]:
    """A fill sets these in place, which spares a copy of the whole field."""
    return [
        Pick(
            Store(
                f"{store.name}_{'last' if wall.high else 'first'}_{AXES[wall.axis]}",
                store.place[: wall.axis] + "-" + store.place[wall.axis + 1 :],
            ),
            Level(store, wall.axis, wall.high),
        )
        for store in state
        for wall in store.walls
        if pins(store.place, [wall])
    ]


def _prune(actions: list[Action], read_outside: set[Store]) -> list[Action]:
    kept: list[Action] = []
    for action in actions:
        if isinstance(action, Repeat):
            action.body = _prune(action.body, read_outside)
        if isinstance(action, Fill):
            action.stores = [
                s for s in action.stores if s in read_outside or pins(s.place, s.walls)
            ]
            if not action.stores:
                continue
        kept.append(action)
    return kept
