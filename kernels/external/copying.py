"""Print how one argument is copied and converted, on its way to a routine and back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from weatherproof.kernels.external.layouts import Layout
from weatherproof.kernels.external.passing import Passed
from weatherproof.kernels.external.spelling import Spelling, Text
from weatherproof.kernels.fortran.expression import real


def _as_given(spelling: Spelling, one: Passed) -> str:
    """The spec's value at a point, as the routine would have it."""
    assert one.layout is not None and one.input is not None
    value = one.layout.grid.element(one.input)
    if one.zero:
        value = f"({value} - {real(one.zero)})"
    value = _scaled(value, one.scale, inverse=True)
    if one.type == "logical":
        return f"{value} > 0.5_dp"
    if one.type == "integer":
        return f"nint({value})"
    return (
        value
        if one.kind is None
        else f"real({', '.join(filter(None, (value, spelling.kind(one))))})"
    )


def give(spelling: Spelling, text: Text, one: Passed, name: str) -> None:
    said, layout = one.said, one.layout
    if layout and layout.dimensions:
        spelling.traced(text, f"allocate({name}({', '.join(layout.bounds())}))", one.keys)
    if layout and one.input:
        with each_point(text, layout, with_halo=True):
            text.line(f"{name}{layout.subscripts()} = {_as_given(spelling, one)}")
    elif said.text:
        text.assign(name, said.text)
    elif said.size is None:
        spelling.traced(text, f"{name} = {_start(spelling, one)}", one.keys)


def _start(spelling: Spelling, one: Passed) -> str:
    """A literal; or for what the routine is to set, a value that shows if it does not."""
    value = one.said.value
    if one.type == "real":
        kind = spelling.kind(one)
        if value is None:
            return f"ieee_value(0.0{f'_{kind}' * bool(kind)}, ieee_quiet_nan)"
        return f"real({', '.join(filter(None, (real(float(value), 'real64'), kind)))})"
    if one.type == "logical":
        return ".true." if value else ".false."
    if one.type == "integer":
        return "0" if one.said.error else "-huge(0)" if value is None else str(value)
    return '""'


def take(spelling: Spelling, text: Text, one: Passed, name: str) -> None:
    if one.layout is None or one.output is None:
        return
    held, grid = name + one.layout.subscripts(), one.layout.grid
    value = f"merge(1.0_dp, 0.0_dp, {held})" if one.type == "logical" else f"real({held}, dp)"
    value = _scaled(value, one.scale, inverse=False) + f" + {real(one.zero)}" * bool(one.zero)
    if one.input and one.type == "real" and (abs(one.scale) != 1 or one.zero):
        text.comment("A value that the routine left alone is not rounded by our conversions.")
        value = f"merge({grid.element(one.input)}, {value}, {held} == {_as_given(spelling, one)})"
    with each_point(text, one.layout, with_halo=False):
        text.line(f"{grid.element(one.output)} = {value}")


def _scaled(value: str, scale: float, *, inverse: bool) -> str:
    """By a whole number where there is one, since 1000 is exact and 0.001 is not."""
    size = abs(scale)
    if size < 1 and 1 / round(1 / size) == size:
        size, inverse = round(1 / size), not inverse
    return (
        "-" * (scale < 0) + value + f" {'/' if inverse else '*'} {real(float(size))}" * (size != 1)
    )


@contextmanager
def each_point(text: Text, layout: Layout, *, with_halo: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for loop in layout.loops(with_halo=with_halo):
            stack.enter_context(text.block(loop, "end do"))
        yield
