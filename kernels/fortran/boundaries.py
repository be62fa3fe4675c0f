"""Print the routine that fills halos: around a periodic axis, and by rule past a wall."""

from collections.abc import Mapping

from weatherproof.kernels.fortran.expression import real
from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text, cell_counts
from weatherproof.kernels.lowering.plan import Fill
from weatherproof.kernels.lowering.terms import Store, Wall, axes_of, pins
from weatherproof.kernels.printing import offset
from weatherproof.schemas.graph import AXES


def print_fill(text: Text, shapes: Shapes, fill: Fill, name: str) -> None:
    halo = shapes.plan.halo
    axes = sorted({axis for store in fill.stores for axis in axes_of(store.place)})
    text.comment("Apply the boundaries of " + ", ".join(map(shapes.name, fill.stores)) + ".")
    with text.subroutine(name, "self"):
        text.line("type(kernel_t), intent(inout) :: self")
        text.declare("integer", ["layer"] * any(halo[axis] for axis in axes))
        text.blank()
        with text.aliases(cell_counts(axes)):
            for axis in axes:
                sides = [
                    (s, wall)
                    for s in fill.stores
                    if s.place[axis] != "-"
                    for wall in s.walls_on(axis)
                ]
                for store, wall in sides:
                    if pins(store.place, [wall]):
                        print_pin(text, shapes, store, wall, {})
                if halo[axis]:
                    with text.block(f"do layer = 1, halo_{AXES[axis]}", "end do"):
                        for store, wall in sides:
                            print_layer(text, shapes, store, wall, {})


def _value(shapes: Shapes, wall: Wall) -> str:
    if wall.value is None:
        return real(0.0)
    term = wall.value.term
    return real(term.value) if term.store is None else shapes.section(term.store)


def print_pin(
    text: Text, shapes: Shapes, store: Store, wall: Wall, within: Mapping[int, str]
) -> None:
    """Set the face on the wall. ``within`` narrows other axes to a range."""
    at = shapes.count(store.place, wall.axis) if wall.high else "1"
    face = shapes.section(store, {**within, wall.axis: at}, whole=True)
    text.line(f"{face} = {_value(shapes, wall)}")


def layer_indices(shapes: Shapes, store: Store, wall: Wall) -> tuple[str, str]:
    """Where ``layer`` of the halo is, and the point inside from which it gets its value."""
    axis, n = wall.axis, f"n{AXES[wall.axis]}"
    last = shapes.count(store.place, axis)
    ghost = f"{last} + layer" if wall.high else "1 - layer"
    if shapes.plan.program.topology[axis] == "p":
        return ghost, "layer" if wall.high else f"{n} + 1 - layer"
    if wall.rule == "zero_gradient":
        return ghost, last if wall.high else "1"
    return ghost, f"{n} + 1 - layer" if wall.high else offset("layer", store.place[axis] == "f")


def print_layer(
    text: Text, shapes: Shapes, store: Store, wall: Wall, within: Mapping[int, str]
) -> None:
    ghost, image = (
        shapes.section(store, {**within, wall.axis: index}, whole=True)
        for index in layer_indices(shapes, store, wall)
    )
    rule = None if shapes.plan.program.topology[wall.axis] == "p" else wall.rule
    if rule == "fixed":
        text.line(f"{ghost} = 2.0_dp * ({_value(shapes, wall)}) - {image}")
    else:
        text.line(f"{ghost} = {'-' * (rule == 'odd')}{image}")
