"""Fortran as text: its reserved names, continued lines and declarations."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from weatherproof.kernels.printing import Lines, Namer
from weatherproof.schemas.graph import AXES
from weatherproof.schemas.precision import Precision

_NAMES_A_STATEMENT = 64
"""The standard allows a statement only 255 more lines."""

_RESERVED = """
    abs acos aint allocate allocated asin associate atan atan2 block call contains cos cosh cycle
    data do else end exit exp function huge if implicit integer intent interface log log10 logical
    max maxval merge min minval module modulo move_alloc only present print private program public
    read real result return select sin sinh size sqrt stop subroutine sum tan tanh then type use
    where while write c_associated c_double c_f_pointer c_int c_int64_t c_loc c_null_ptr c_ptr
    dp i j k i0 j0 k0 ni nj nk nx ny nz halo_x halo_y halo_z front layer tile_x tile_y tile_z
    self handle status step partial partials kernel_t round_down initialise import_state advance
    export_state finalise int null c_intptr_t storage storage_t row_end first_i last_i space skip
    sp c_float
"""

_KIND = re.compile(
    r"""!.*|"[^"\n]*"|'[^'\n]*'"""  # these are passed over
    r"|(?P<named>\bdp => c_double\b)|(?P<literal>\b\d+\.\d*(?:e[+-]?\d+)?_dp\b)|(?P<kind>\bdp\b)"
)


def in_precision(code: str, precision: Precision) -> str:
    """Generated code calls its real kind ``dp``. In float32 that becomes ``sp``, a ``c_float``.

    What must be a double all the same is written as ``c_double``. Strings and comments are left
    as they are, and no name of a spec's or a binding's is let into the code as ``dp`` or ``sp``.
    """

    def narrowed(found: re.Match[str]) -> str:
        if found["named"]:
            return "sp => c_float"
        return found[0].removesuffix("dp") + "sp" if found.lastgroup else found[0]

    return code if precision == "float64" else _KIND.sub(narrowed, code)


def cell_counts(axes: Iterable[int]) -> list[str]:
    return [f"n{AXES[axis]}" for axis in axes]


class Names(Namer):
    RESERVED = _RESERVED


class Text(Lines):
    COMMENT = "!"

    def continued(self, code: str) -> tuple[str, str]:
        return " &", "!$omp& " if code.startswith("!$omp") else "    "

    def declare(self, kind: str, names: Iterable[str]) -> None:
        listed = list(names)
        for at in range(0, len(listed), _NAMES_A_STATEMENT):
            self.line(f"{kind} :: {', '.join(listed[at : at + _NAMES_A_STATEMENT])}")

    @contextmanager
    def subroutine(self, name: str, args: str, *, threaded: bool = False) -> Iterator[None]:
        """One that several threads may be in is recursive, so that no variable of it is static."""
        head = f"{'recursive ' * threaded}subroutine {name}({args})"
        with self.block(head, f"end subroutine {name}"):
            yield
        self.blank()

    def aliases(self, names: Iterable[str]) -> AbstractContextManager[None]:
        """Within this, these components of ``self`` go by their bare names."""
        listed = ", ".join(f"{name} => self%{name}" for name in names)
        return self.block(f"associate ({listed})", "end associate") if listed else nullcontext()

    def calls(self, routine: str) -> bool:
        """Whether the code so far does; a comment that names it does not count."""
        pattern = re.compile(rf"[^!]*(?<![\w%]){routine}\(")
        return any(routine in line and pattern.match(line) for line in self._lines)
