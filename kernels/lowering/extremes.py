"""Take an extreme, such as that of a guard's flags, in the pass that computes the values.

An extreme is the same in any order, and with any value counted twice. So it needs no ring.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

from weatherproof.kernels.lowering.plan import (
    Buffer,
    Expression,
    Local,
    Operation,
    Pass,
    Read,
    Statement,
)


def take_extremes_early(passes: Sequence[Pass], topology: str) -> set[Buffer]:
    """Rewrite the passes of a nest, and give the buffers that it no longer has."""
    *earlier, last = passes
    if all(s.reduction or isinstance(s.target, Local) for s in last.statements):
        return set()  # it might be left with nothing to do
    reads = Counter(read.source for one in passes for read in one.reads())
    unkept = set[Buffer]()
    walled = [axis for axis in range(3) if topology[axis] != "p"]
    for total in [s for s in last.statements if s.reduction in ("min", "max")]:
        way = str(total.reduction)
        operands = _operands(total.value, way)
        for one in earlier:
            covered = set(product(*(range(one.span[a][0], one.span[a][1] + 1) for a in walled)))
            for number, made in enumerate(one.statements):
                its = [x for x in operands if isinstance(x, Read) and x.source is made.target]
                # Around a ring, any extra point is one that is wanted. Past a wall, it is not.
                exact = {tuple(read.offset[a] for a in walled) for read in its} == covered
                if exact and isinstance(made.target, Buffer) and len(its) == reads[made.target]:
                    one.statements[number] = Statement(total.target, made.value, way)
                    operands = [x for x in operands if x not in its]
                    unkept.add(made.target)
        at = last.statements.index(total)
        if not operands:
            del last.statements[at]
        elif operands != _operands(total.value, way):
            value = reduce(lambda a, b: Operation(way, (a, b)), operands)
            last.statements[at] = replace(total, value=value)
    return unkept


def _operands(value: Expression, operator: str) -> list[Expression]:
    if isinstance(value, Operation) and value.operator == operator:
        return [operand for arg in value.args for operand in _operands(arg, operator)]
    return [value]
