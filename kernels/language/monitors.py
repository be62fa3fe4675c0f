"""``stability``, ``bounded`` and ``conserved``: what the critics watch while a problem runs."""

import ast
from dataclasses import dataclass, field
from functools import partial

from weatherproof.kernels.language import stencil
from weatherproof.kernels.language.arithmetic import (
    common_dimension,
    condition,
    number,
    operate,
    pure,
)
from weatherproof.kernels.language.expressions import evaluate
from weatherproof.kernels.language.naming import Names
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.values import (
    Number,
    Quantity,
    SpecError,
    Traced,
    Value,
    expected,
    literal,
)
from weatherproof.schemas.graph import SCALAR
from weatherproof.schemas.ir import Check, Relation, Watch
from weatherproof.schemas.telemetry import FRAME_COLUMNS
from weatherproof.schemas.units import DIMENSIONLESS

RELATION_SIGNS: dict[type[ast.cmpop], Relation] = {
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
_TURNED: dict[Relation, Relation] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass
class Monitors:
    columns: dict[str, int] = field(default_factory=dict)
    watches: list[Watch] = field(default_factory=list)
    scales: dict[int, Quantity] = field(default_factory=dict)
    """For a conserved quantity's node: what its drift is measured against."""
    _names: Names = field(default_factory=lambda: Names(FRAME_COLUMNS))

    def _column(self, scope: Scope, name: str, value: Quantity) -> str:
        column = self._names.take(name)
        self.columns[column] = scope.trace.own(value).node
        return column

    def watch_state(self, scope: Scope) -> None:
        """A sum that is zero for a finite field, and otherwise shows what is in it."""
        do = partial(operate, scope.trace)
        for variable in scope.declarations.state:
            name, value = variable.record.name, variable.value
            stray = stencil.reduce(
                scope.trace, "sum", do("where", do("finite", value), literal(0), value)
            )
            self.watches.append(
                Watch(
                    check="non-finite",
                    column=self._column(scope, f"non_finite_{name}", stray),
                    quantity=name,
                    unit=str(value.dimension or DIMENSIONLESS),
                    location=variable.record.location,
                )
            )

    def limit(self, check: Check, scope: Scope, inequality: Value, /) -> None:
        """The sides are read again from the text, since a critic reports the value of one."""
        scope.declarations.at_top(scope, "what critics watch")
        node = scope.call.args[0] if scope.call and scope.call.args else None
        if not isinstance(node, ast.Compare) or not all(
            RELATION_SIGNS[type(op)] in _TURNED for op in node.ops
        ):
            hint = "write an inequality, such as `0 <= q <= 1`; for two, use two lines"
            raise SpecError("bad_arguments", "critics cannot watch this", hint)
        condition(inequality)
        trace = scope.trace
        sides = [
            (scope.quote(n), number(evaluate(scope, n))) for n in (node.left, *node.comparators)
        ]

        def is_limit(value: Quantity) -> bool:
            return value.place == SCALAR and not trace.varies(value)

        for op, left, right in zip(node.ops, sides, sides[1:], strict=False):
            relation, (text, value), limit = RELATION_SIGNS[type(op)], left, right[1]
            if is_limit(value) and (isinstance(value, Number) or not is_limit(limit)):
                relation, (text, value), limit = _TURNED[relation], right, value
            elif not is_limit(limit):
                text = f"({text}) - ({right[0]})"
                value, limit = operate(trace, "sub", value, limit), literal(0)
            extreme: stencil.Reduction = "max" if relation[0] == "<" else "min"
            name = f"{extreme}_{text if text.isidentifier() else 'value'}"
            worst = stencil.reduce(trace, extreme, value)
            self.watches.append(
                Watch(
                    check=check,
                    column=self._column(scope, "cfl" if check == "cfl" else name, worst),
                    quantity=text,
                    unit=str(value.dimension or DIMENSIONLESS),
                    relation=relation,
                    limit=trace.own(limit).node,
                    location=scope.locate(node),
                )
            )

    def conserved(
        self, scope: Scope, /, *, tolerance: Value = None, scale: Value = None, **totals: Value
    ) -> None:
        scope.declarations.at_top(scope, "what critics watch")
        trace = scope.trace
        if not totals:
            hint = "write `conserved(mass=integral(h))`"
            raise SpecError("bad_arguments", "a conserved quantity needs a name", hint)
        allowed = None if tolerance is None else pure(_scalar(tolerance), "`tolerance`")
        # Over a negative scale, any drift would be less than the tolerance.
        size = None if scale is None else operate(trace, "abs", _scalar(scale))
        for name, value in totals.items():
            total = trace.own(_scalar(value))
            if not trace.influence.moves(total.node):
                message = f"the run cannot change `{name}`, so it cannot drift"
                hint = "total the state, not its start value or a change in it"
                raise SpecError("test_cannot_fail", message, hint)
            against = drift_scale(scope, total) if size is None else size
            common_dimension((total, against), "take the ratio of")
            self.scales[total.node] = against
            scope.bind(name, total)
            scope.reserved[name] = "a conserved quantity"
            assert scope.call is not None
            self.watches.append(
                Watch(
                    check="conservation",
                    column=self._column(scope, name, total),
                    quantity=name,
                    unit=str(total.dimension or DIMENSIONLESS),
                    limit=None if allowed is None else trace.own(allowed).node,
                    scale=trace.own(against).node,
                    location=scope.locate(scope.call),
                )
            )


def _scalar(value: Value) -> Quantity:
    result = number(value)
    if result.place != SCALAR:
        raise expected("a scalar", result, "total it first, as in `integral(h)`")
    return result


def drift_scale(scope: Scope, total: Traced) -> Quantity:
    """A sum of magnitudes, so that a total whose terms cancel still has a scale."""
    if total.summand is None:
        return operate(scope.trace, "abs", total)
    return stencil.reduce(scope.trace, "sum", operate(scope.trace, "abs", total.summand))
