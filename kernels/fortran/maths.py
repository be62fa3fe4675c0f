"""Print the routines that take ``exp`` or a power of a whole row, and the calls of them."""

import re
from functools import cache
from pathlib import Path

from weatherproof.kernels.fortran.expression import Leaf, expression
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.lowering.plan import Buffer, Pass, Read
from weatherproof.kernels.lowering.terms import HERE

NAMES = ("vector_exp", "vector_pow", "row_exp", "row_pow", "scaled_log", "rounded_exp")
"""Each comes before those that it calls."""


@cache
def _routines() -> dict[str, str]:
    source = Path(__file__).with_suffix(".f90").read_text()
    found = re.finditer(r"(?ms)^!.*?^end subroutine (\w+)$", source)
    return {routine[1]: routine[0] for routine in found}


def print_maths(text: Text) -> None:
    for name in NAMES:
        if text.calls(name):
            for line in _routines()[name].splitlines():
                if line:
                    text.line(line)
                else:
                    text.blank()
            text.blank()


def print_row_calls(text: Text, one: Pass, index: str, leaf: Leaf) -> None:
    """A row is passed by its first point."""
    text.line(f"{index} = first_i")
    for statement in one.statements:
        assert isinstance(statement.target, Buffer)
        call = expression(statement.value, leaf).replace("(", "(last_i - first_i + 1, ", 1)
        text.line(f"call {call[:-1]}, {leaf(Read(statement.target, HERE))})")
