"""Print the routine that shares a nest's tiles out among threads, and totals their reductions."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.fortran.tile import TilePrinter
from weatherproof.kernels.lowering.plan import Nest
from weatherproof.schemas.graph import AXES, SCALAR

TOTAL = {"sum": "sum", "min": "minval", "max": "maxval"}


def tile_arguments(
    tile: TilePrinter, origins: Mapping[int, str], ends: Mapping[int, str]
) -> list[str]:
    """For the points after ``origins``, as far as a tile or ``ends`` go. Arrays go by aliases."""
    shapes, sizes = tile.shapes, tile.nest.tile
    args = [*(f"self%{size}" for size in shapes.sizes(sizes)), *origins.values()]
    args += [f"min({sizes[axis]}, {ends[axis]} - {origin})" for axis, origin in origins.items()]
    stores = (*tile.read, *tile.written)
    return args + ["self%" * (store.place == SCALAR) + shapes.name(store) for store in stores]


def show(box: Sequence[tuple[str, str]]) -> str:
    """Say that the new state is finished from a first point to a last, on each of its axes."""
    first, last = map(", ".join, zip(*box, *[("1", "1")] * (3 - len(box)), strict=True))
    return f"call show(self, [{first}], [{last}])"


def print_nest(text: Text, shapes: Shapes, nest: Nest, name: str) -> TilePrinter:
    tile = TilePrinter(text, shapes, nest, shapes.names.of((nest, "tile"), f"{name}_tile"))
    tiled = {axis: size for axis, size in nest.tile.items() if size}
    numbers = [f"tile_{AXES[axis]}" for axis in tiled]
    highest = {axis: f"self%{shapes.count(nest.over, axis, -1)}" for axis in tiled}
    last = {axis: f"({highest[axis]}) / {size}" for axis, size in tiled.items()}
    origins = {axis: f"{size} * tile_{AXES[axis]}" for axis, size in tiled.items()}
    args = tile_arguments(tile, origins, {a: f"self%{shapes.count(nest.over, a)}" for a in tiled})
    stores = (*tile.read, *tile.written)
    # Given a component, gfortran would emit code to copy it, in case it were not contiguous.
    arrays = [shapes.name(store) for store in stores if store.place != SCALAR]

    text.comment("Compute " + ", ".join(map(shapes.name, nest.made())) + ".")
    with text.subroutine(name, "self"):
        text.line("type(kernel_t), intent(inout) :: self")
        text.declare("integer", numbers)
        if tile.totals:
            ranges = ", ".join(f"0:{end}" for end in last.values())
            text.line(f"real(dp) :: partials({len(tile.totals)}, {ranges})")
            args.append(f"partials(:, {', '.join(numbers)})")
        text.blank()
        with ExitStack() as loops:
            loops.enter_context(text.aliases(arrays))
            if tiled and not shapes.plan.block:
                several = " .or. ".join(f"self%n{AXES[a]} > {n}" for a, n in tiled.items())
                collapse = f" collapse({len(tiled)})" * (len(tiled) > 1)
                text.line(f"!$omp parallel do{collapse} schedule(static) if ({several})")
            for axis in reversed(tiled):
                loops.enter_context(text.block(f"do tile_{AXES[axis]} = 0, {last[axis]}", "end do"))
            text.line(f"call {tile.name}({', '.join(args)})")
            if nest.shown:
                box = [
                    (f"{origins[a]} + 1", f"{origins[a]} + {size}") if size else ("1", "huge(1)")
                    for a, size in nest.tile.items()
                ]
                text.line(show(box))
        for number, (store, reduction) in enumerate(tile.totals.items(), 1):
            section = f"partials({number}{', :' * len(tiled)})"
            text.line(f"self%{shapes.name(store)} = {TOTAL[reduction]}({section})")
    tile.print()
    text.blank()
    return tile
