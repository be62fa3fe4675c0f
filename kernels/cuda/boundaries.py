"""Write what fills halos along one axis: around it if it is periodic, else by rule past a wall."""

from collections.abc import Sequence

from weatherproof.kernels.cuda.kernel import Kernel, Memory
from weatherproof.kernels.cuda.launches import Extent
from weatherproof.kernels.lowering.terms import Store, Wall, axes_of, pins
from weatherproof.kernels.printing import offset
from weatherproof.schemas.graph import AXES


def needs_filling(memory: Memory, store: Store, axis: int) -> bool:
    wide = memory.plan.halo[axis] > 0
    return store.place[axis] != "-" and (wide or pins(store.place, store.walls_on(axis)))


def lines_across(memory: Memory, place: str, axis: int) -> list[Extent]:
    """A thread for each line along the axis. Earlier axes are filled, so their halos have lines."""
    rims = [(-halo, halo) if a < axis else (0, 0) for a, halo in enumerate(memory.plan.halo)]
    return [memory.extent(place, a, rims[a]) for a in axes_of(place) if a != axis]


def write_fill(kernel: Kernel, stores: Sequence[Store], axis: int) -> None:
    """Layer by layer, since a halo may be wider than its field, and then it copies itself."""
    memory, body, halo = kernel.memory, kernel.body, kernel.memory.plan.halo
    sides = [(store, wall) for store in stores for wall in store.walls_on(axis)]
    with kernel.each_point():
        for store, wall in sides:
            if pins(store.place, [wall]):
                face = {axis: memory.last(store.place, axis) if wall.high else "0"}
                body.line(
                    f"{kernel.point(store, fixed=face, writes=True)} = {_value(kernel, wall)};"
                )
        if halo[axis]:
            with body.block(f"for (Index layer = 1; layer <= {halo[axis]}; ++layer) {{", "}"):
                body.line(*(_layer(kernel, store, wall) for store, wall in sides))


def _value(kernel: Kernel, wall: Wall) -> str:
    if wall.value is None:
        return "0.0"
    term = wall.value.term
    return repr(term.value) if term.store is None else kernel.point(term.store)


def _layer(kernel: Kernel, store: Store, wall: Wall) -> str:
    axis, n = wall.axis, f"grid.n{AXES[wall.axis]}"
    last = kernel.memory.last(store.place, axis)

    def at(index: str) -> str:
        return kernel.point(store, fixed={axis: index}, writes=True)

    ghost = at(f"{last} + layer" if wall.high else "-layer")
    if kernel.memory.plan.program.topology[axis] == "p":
        return f"{ghost} = {at('layer - 1' if wall.high else f'{n} - layer')};"
    if wall.rule == "zero_gradient":
        return f"{ghost} = {at(last if wall.high else '0')};"
    image = at(f"{n} - layer" if wall.high else offset("layer", (store.place[axis] == "f") - 1))
    if wall.rule == "fixed":
        return f"{ghost} = 2.0 * {_value(kernel, wall)} - {image};"
    return f"{ghost} = {'-' * (wall.rule == 'odd')}{image};"
