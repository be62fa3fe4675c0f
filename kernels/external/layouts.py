"""How the arrays of a routine lie against those of the spec: sizes, order and direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from weatherproof.kernels.lowering.terms import NO_RIM, axes_of
from weatherproof.kernels.printing import INDEX, Namer, offset
from weatherproof.kernels.routines import Argument, Signature
from weatherproof.schemas.graph import AXES

AXES_OF = {
    "columns": (0, 1), "levels": (2,), "points": (0, 1, 2), "x": (0,), "y": (1,), "z": (2,),
}  # fmt: skip
VERTICAL = 2
_FACES = {"interfaces": 2, "x_faces": 0, "y_faces": 1, "z_faces": 2}


class Grid:
    """The points of one call, counted from the arrays that it is given.

    A function that treats each point alone is given a bare list. For a routine that wants levels,
    the list is ``stacked`` into the squarest block that it fills, so that both of its loops run.
    """

    def __init__(self, signature: Signature, names: Namer, *, wants_levels: bool) -> None:
        self.signature, self._names = signature, names
        axes = {axis for one in signature.arguments for axis in axes_of(one.place)}
        self.stacked = wants_levels and axes == {0} and not signature.axes
        self.axes = (0, VERTICAL) if self.stacked else tuple(sorted(axes))
        self.counts: dict[str, str] = {}
        """Those that have been asked for: the variable, and how to find it."""

    def name(self, argument: Argument) -> str:
        """The spec's, unless the adapter needs that for itself, as it does ``len``."""
        return self._names.of(argument.name, argument.name)

    @property
    def declared(self) -> Signature:
        """With those names. A kernel passes arguments by position."""
        inputs, outputs = (
            tuple(replace(one, name=self.name(one)) for one in some)
            for some in (self.signature.inputs, self.signature.outputs)
        )
        return replace(self.signature, inputs=inputs, outputs=outputs)

    def place(self, argument: Argument) -> str:
        return "c-c" if self.stacked and axes_of(argument.place) else argument.place

    def index(self, axis: int) -> str:
        return self._names.of(("index", axis), INDEX[axis])

    def count(self, axis: int, letter: str = "c") -> str:
        """Of cells or of faces. Where there are only faces, they stand for the cells too."""
        if axis not in self.axes:
            return "2" if letter == "f" else "1"
        if self.stacked:
            return self._stacked(axis) + " + 1" * (letter == "f")
        arrays = [*self.signature.outputs, *self.signature.inputs]
        some = [one for one in arrays if one.place[axis] == letter]
        if not some:
            return f"{self.count(axis)} + 1" if letter == "f" else self.count(axis, "f")
        one = min(some, key=lambda one: sum(one.halo[axis]))
        name = self._names.of((axis, letter), f"n{AXES[axis]}" + "_faces" * (letter == "f"))
        size = f"size({self.name(one)}, {axes_of(one.place).index(axis) + 1})"
        self.counts[name] = offset(size, -sum(one.halo[axis]))
        return name

    def _stacked(self, axis: int) -> str:
        columns, levels = self._names.of((0, "c"), "nx"), self._names.of((VERTICAL, "c"), "nz")
        size = next(
            f"size({self.name(one)})" for one in self.signature.arguments if one.place[0] != "-"
        )
        self.counts |= {levels: f"weatherproof_levels({size})", columns: f"{size} / {levels}"}
        return levels if axis == VERTICAL else columns

    def size(self, word: str, each: str | None = None) -> str:
        """Within a call that is made for ``each`` of something, there is only one of that."""
        if word in _FACES:
            return self.count(_FACES[word], "f")
        axes = [a for a in AXES_OF[word] if a in self.axes and a not in AXES_OF.get(each or "", ())]
        return " * ".join(map(self.count, axes)) or "1"

    def element(self, argument: Argument) -> str:
        """Of one of the spec's arrays, at the point that the loops have reached."""
        name, axes = self.name(argument), axes_of(argument.place)
        if self.stacked and axes:
            return f"{name}({self.index(0)} + {self.count(0)} * ({self.index(VERTICAL)} - 1))"
        return name + f"({', '.join(map(self.index, axes))})" * bool(axes)


@dataclass(frozen=True)
class Layout:
    """The copy that a routine is given. Along an axis that ``like`` lacks, its values repeat."""

    grid: Grid
    dimensions: Sequence[str]
    like: Argument | None
    top_down: bool

    def _groups(self) -> list[list[int]]:
        return [[a for a in AXES_OF[word] if a in self.grid.axes] for word in self.dimensions]

    def _count(self, axis: int) -> str:
        is_face = self.like is not None and self.grid.place(self.like)[axis] == "f"
        return self.grid.count(axis, "f" if is_face else "c")

    def _halo(self, axis: int) -> tuple[int, int]:
        return (self.like.halo if self.like else NO_RIM)[axis]

    def flattens_a_halo(self) -> bool:
        return any(len(g) > 1 and any(any(self._halo(a)) for a in g) for g in self._groups())

    def bounds(self) -> list[str]:
        bounds = []
        for group in self._groups():
            low, high = self._halo(group[0]) if len(group) == 1 else (0, 0)
            if self.top_down and group == [VERTICAL]:
                low, high = high, low
            last = offset(" * ".join(map(self._count, group)) or "1", high)
            bounds.append(f"{1 - low}:{last}" if low else last)
        return bounds

    def loops(self, *, with_halo: bool) -> list[str]:
        """Outermost first."""
        heads = []
        for axis in sorted((axis for group in self._groups() for axis in group), reverse=True):
            low, high = self._halo(axis) if with_halo else (0, 0)
            heads.append(
                f"do {self.grid.index(axis)} = {1 - low}, {offset(self._count(axis), high)}"
            )
        return heads

    def subscripts(self) -> str:
        subscripts = []
        for group in self._groups():
            whole = ""
            for axis in reversed(group):
                own = self.grid.index(axis)
                if self.top_down and axis == VERTICAL:
                    own = f"{self._count(axis)} + 1 - {own}"
                whole = f"{own} + {self._count(axis)} * ({whole} - 1)" if whole else own
            subscripts.append(whole or "1")
        return f"({', '.join(subscripts)})" * bool(subscripts)
