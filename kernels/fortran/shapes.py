"""How fields are dimensioned in a generated module."""

from collections.abc import Iterable
from dataclasses import dataclass

from weatherproof.kernels.fortran.text import Names, cell_counts
from weatherproof.kernels.lowering.plan import Plan
from weatherproof.kernels.lowering.terms import Store, axes_of
from weatherproof.kernels.printing import offset
from weatherproof.schemas.graph import AXES
from weatherproof.schemas.precision import Precision

LINE_BYTES = 64


@dataclass
class Shapes:
    """Cells count from 1, and a face has the number of the cell on its high side."""

    plan: Plan
    names: Names
    precision: Precision = "float64"

    @property
    def line(self) -> int:
        """Values to a cache line."""
        return LINE_BYTES // (8 if self.precision == "float64" else 4)

    def name(self, store: Store) -> str:
        return self.names.of(store, store.name)

    def arrays(self) -> list[Store]:
        """Those that the module allocates."""
        return self.plan.arrays()

    def count(self, place: str, axis: int, plus: int = 0) -> str:
        extra = place[axis] == "f" and self.plan.program.topology[axis] == "w"
        return offset(f"n{AXES[axis]}", extra + plus)

    @property
    def padded(self) -> int | None:
        """The axis that rows run along. They are padded, so that every row is aligned alike."""
        return next(iter(axes_of(self.plan.program.topology)), None)

    def sizes(self, axes: Iterable[int]) -> list[str]:
        """The numbers from which the bounds of arrays along these axes follow."""
        along = list(axes)
        return cell_counts(along) + ["row_end"] * (self.padded in along)

    def ends(self, axis: int, *, padding: bool = True) -> tuple[str, str]:
        """The first and last index of any array that varies along the axis."""
        low, high = "1", self.count("fff", axis)
        if self.plan.halo[axis]:
            low, high = f"1 - halo_{AXES[axis]}", f"{high} + halo_{AXES[axis]}"
        return low, "row_end" if padding and axis == self.padded else high

    def bounds(self, place: str, origins: dict[int, str]) -> str:
        """As a tile sees the array: its own first point is number 1."""
        ranges = [
            ":".join(
                f"{end} - {origins[axis]}" if axis in origins else end for end in self.ends(axis)
            )
            for axis in axes_of(place)
        ]
        return f"({', '.join(ranges)})" if ranges else ""

    def section(
        self, store: Store, fixed: dict[int, str] | None = None, *, whole: bool = False
    ) -> str:
        """The points inside the walls, or with ``whole`` the halo too; ``fixed`` pins an index."""
        ranges = [
            (fixed or {}).get(axis, ":" if whole else f"1:{self.count(store.place, axis)}")
            for axis in axes_of(store.place)
        ]
        return f"self%{self.name(store)}" + (f"({', '.join(ranges)})" if ranges else "")
