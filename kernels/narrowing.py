"""A scheme as a target of one precision sees it, and the numbers that float32 must refuse."""

from collections.abc import Iterator

import numpy as np

from weatherproof.kernels.reference.setup import Start
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import Constant
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.precision import Precision, misfit


def narrowed(scheme: Scheme, precision: Precision) -> Scheme:
    """A test that needs more precision keeps its name and loses its cases."""
    if precision == scheme.precision:
        return scheme
    for function in scheme.kernel.program.functions:
        for node in function.nodes:
            if isinstance(node, Constant) and (why := misfit(node.value)):
                where = _written_at(scheme, node.value)
                raise _outside(f"a constant in the kernel is {why}", where)
    if scheme.tests and all(test.needs or test.xfail for test in scheme.tests):
        message = f"every test with `require` needs float64, so none could fail in {precision}"
        hint = "add a test whose bounds are in `eps`"
        raise WeatherproofError("bad_test", message, scheme.tests[0].location, hint)
    emptied = {"cases": (), "require": (), "xfail": None}
    tests = tuple(test.model_copy(update=emptied) if test.needs else test for test in scheme.tests)
    scheme = scheme.model_copy(update={"precision": precision, "tests": tests})
    return scheme.through(max(test.level for test in tests)) if tests else scheme


def require_in_range(start: Start) -> None:
    """A field is judged by its largest magnitude: the tail of a bump may well round to zero."""
    if start.scheme.precision == "float64":
        return
    for what, node, declared in _inputs(start):
        values = start.field(node)
        value = float(values.flat[np.abs(values).argmax()])
        if why := misfit(value):
            message = (
                f"in case `{start.case.name}`, {what} {'is' if values.size == 1 else 'peaks at'}"
            )
            where = _written_at(start.scheme, value) or declared
            raise _outside(f"{message} {why}", where)


def _outside(message: str, where: Location | None) -> WeatherproofError:
    hint = "rescale it, write a small floor in terms of `eps`, or use a float64 target"
    return WeatherproofError("outside_float32", message, where, hint)


def _inputs(start: Start) -> Iterator[tuple[str, int, Location]]:
    bound, program = start.scheme.kernel, start.scheme.kernel.program
    declared = {variable.node: variable.location for variable in start.scheme.variables}
    ports = (*program.scalars, *program.constants, *program.arguments)
    for port, node in zip(ports, (*bound.scalars, *bound.constants, *bound.arguments), strict=True):
        yield f"the kernel's input `{port.name}`", node, declared.get(node, start.case.location)


def _written_at(scheme: Scheme, value: float) -> Location | None:
    return next((where for size, where in scheme.extremes if size == abs(value)), None)
