"""``integrate`` and ``apply``: the statements that say what a spec's kernel computes."""

import ast
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from weatherproof.kernels.language import calls, stencil
from weatherproof.kernels.language.annotations import Annotation, conform
from weatherproof.kernels.language.arithmetic import number, operate, pure, quantity
from weatherproof.kernels.language.declarations import Declared
from weatherproof.kernels.language.naming import Names
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.values import (
    Builtin,
    Closure,
    Number,
    Quantity,
    SpecError,
    Traced,
    Value,
    expected,
    leaves,
    literal,
    rebuild,
)
from weatherproof.kernels.language.vectors import assign
from weatherproof.schemas.graph import CLOCK, SCALAR, Given, Map, cone
from weatherproof.schemas.ir import Integration
from weatherproof.schemas.units import DIMENSIONLESS, Dimension

SECONDS = Dimension.parse("s")
_TIME = Annotation("Real", unit=SECONDS)
_STEPPER = ("state", "tendency", "t", "dt")


@dataclass
class Kernel:
    """The kernel's ends, as nodes of the set-up graph."""

    clock: dict[str, Traced]
    arguments: dict[str, int] = field(default_factory=dict)
    results: dict[str, int] = field(default_factory=dict)
    stepping: Literal["fixed", "adaptive"] | None = None
    step_taken: int | None = None
    integration: Integration | None = None
    applied: set[object] = field(default_factory=set)
    """The body of every function that an ``apply`` has reached."""
    _argument_names: Names = field(default_factory=lambda: Names(CLOCK))
    _result_names: Names = field(default_factory=Names)

    def integrate(
        self,
        scope: Scope,
        advance: Value,
        tendency: Value = None,
        /,
        *,
        dt: Value,
        until: Value = None,
        steps: Value = None,
    ) -> None:
        trace, declarations = scope.trace, scope.declarations
        declarations.at_top(scope, "`integrate`")
        state = declarations.state
        if self.integration or not state:
            hint = 'declare it as `u: State[Cell["K"]] = ...`'
            raise SpecError("misplaced", "`integrate` comes once, after the state", hint)
        if (until is None) == (steps is None) or (isinstance(dt, Closure) and until is None):
            message = "`integrate` needs `until` or `steps`; an adaptive step needs `until`"
            raise SpecError("bad_arguments", message, "give one of the two")
        if not isinstance(advance, Closure):
            raise expected(
                "a stepper or a step", advance, "write `integrate(advance, tendency, ...)`"
            )
        _check_order(advance, ("state", "t", "dt", "n") if tendency is None else _STEPPER)
        _check_order(tendency, ("state", "t"))
        declarations.stateful = False
        t, length, n = (self.clock[name] for name in CLOCK)
        current = _packed([variable.value for variable in state])

        adaptive = isinstance(dt, Closure)
        first = conform(
            scope, _TIME, calls.call(scope, dt, [current]) if adaptive else dt, {}, "`dt`"
        )
        taken: Quantity = length
        assert scope.call is not None
        if isinstance(first, Traced) and length.node in cone(trace.root.nodes, [first.node]):
            hint = "`dt` is the step that is taken; work this one out from other names"
            raise SpecError("not_constant", "the step is defined by itself", hint)
        if adaptive:
            positive = operate(trace, "gt", first, literal(0))
            trace.guard(positive, f"{scope.spec_id}: dt > 0", scope.locate(scope.call))
            taken = trace.own(operate(trace, "min", first, length))
            trace.name(taken, "dt_taken")
            self.step_taken = taken.node

        if tendency is None:
            following = calls.call(scope, advance, [current, t, taken, n])
        else:
            staged = Builtin("tendency", partial(_tendency, tendency, state))
            following = calls.call(scope, advance, [current, staged, t, taken])
        with advance.scope.at(advance.syntax[-1]):
            ends = _as_state(scope, state, following)
        for variable, value in zip(state, ends, strict=True):
            self.arguments[variable.record.name] = variable.record.node
            self.results[variable.record.name] = value.node

        count = None if steps is None else pure(number(steps), "`steps`")
        if count is not None and count.place != SCALAR:
            raise expected("a scalar for `steps`", count)
        end = None if until is None else conform(scope, _TIME, until, {}, "`until`")
        self.stepping = "adaptive" if adaptive else "fixed"
        self.integration = Integration(
            dt=trace.own(first).node,
            until=None if end is None else trace.own(end).node,
            steps=None if count is None else trace.own(count).node,
            location=scope.locate(scope.call),
        )

    def apply(self, scope: Scope, function: Value, /, *args: Value, **keywords: Value) -> Value:
        """One instance of a component. What it returns is what the kernel under test computed."""
        trace = scope.trace
        scope.declarations.at_top(scope, "`apply`")
        if not isinstance(function, Closure):
            raise expected("a function of the component", function)
        statement = scope.statement
        if not isinstance(statement, ast.Assign) or statement.value is not scope.call:
            raise SpecError("misplaced", "`apply` stands alone", "write `result = apply(f, ...)`")
        annotated = {a.arg for a in function.arguments.args if a.annotation is not None}
        passed = [
            rebuild(value, (self._argument(scope, n, m, annotated) for m in leaves(value)))
            for n, value in calls.bind(function, args, keywords).items()
        ]
        trace.called.clear()
        returned = calls.call(scope, function, passed)
        self.applied |= trace.called
        computed = [trace.own(quantity(member)) for member in leaves(returned)]
        if not any(trace.varies(value) for value in computed):
            hint = "pass it a parameter or a field that the tests declare"
            raise SpecError("bad_arguments", "no result depends on an argument", hint)

        givens = [
            trace.emit(
                Given,
                (),
                value.place,
                value.dimension,
                logical=value.logical,
                role="result",
                key=str(len(self.results) + position),
            )
            for position, value in enumerate(computed)
        ]
        result = rebuild(returned, iter(givens))
        assign(scope, statement.targets[0], result)
        for given, value in zip(givens, computed, strict=True):
            node = trace.root.nodes[given.node]
            name = self._result_names.take(node.name or "result")
            trace.root.nodes[given.node] = node.model_copy(update={"key": name})
            trace.root.host_work[given.node] = f"the result `{name}`", scope.locate(statement)
            self.results[name] = value.node
        return result

    def _argument(self, scope: Scope, name: str, value: Value, annotated: set[str]) -> Value:
        """Pass a value at run time, so that the host cannot do the kernel's work for it."""
        trace = scope.trace
        if not isinstance(value, (Traced, Number) if name in annotated else Traced):
            return value
        if trace.varies(value):
            hint = "apply one function that calls both"
            raise SpecError("bad_arguments", "one `apply` cannot take the result of another", hint)
        field = trace.own(value)
        name = self._argument_names.take(trace.root.nodes[field.node].name or name)
        leaf = trace.emit(
            Map,
            (field,),
            field.place,
            field.dimension,
            logical=field.logical,
            operator="copy",
            name=name,
        )
        trace.root.varying.add(leaf.node)
        self.arguments[name] = leaf.node
        if field.boundary is not None:
            return stencil.extend(trace, leaf, field.boundary)
        return replace(leaf, choices=field.choices, axis=field.axis)


def _check_order(function: Value, wanted: tuple[str, ...]) -> None:
    """``t`` and ``dt`` are both in seconds, so no unit would show that they had changed places."""
    if not isinstance(function, Closure):
        return
    names = [argument.arg for argument in function.arguments.args]
    if len(names) != len(wanted) or any(
        name in wanted[1:] and name != meant for name, meant in zip(names, wanted, strict=True)
    ):
        raise SpecError(
            "bad_arguments",
            f"`{function.name}` takes ({', '.join(names)}), but is given ({', '.join(wanted)})",
            "write `integrate(advance, tendency, ...)` or `integrate(step, ...)`, "
            "with `tendency(state, t)` or `step(state, t, dt, n)`",
        )


def _packed(values: list[Traced]) -> Value:
    return values[0] if len(values) == 1 else tuple(values)


def _as_state(scope: Scope, state: list[Declared], value: Value) -> list[Traced]:
    """A new state or a stage: checked against the declarations, and given their boundaries."""
    given = list(leaves(value))
    if len(given) != len(state):
        names = ", ".join(variable.record.name for variable in state)
        raise expected(f"the state ({names})", value, "return them in the order declared")
    bounded = []
    for variable, member in zip(state, given, strict=True):
        annotation = replace(variable.annotation, state=False)
        checked = conform(scope, annotation, member, {}, f"the new `{variable.record.name}`")
        assert variable.value.boundary is not None
        bounded.append(stencil.extend(scope.trace, checked, variable.value.boundary))
    return bounded


def _tendency(
    function: Value, state: list[Declared], scope: Scope, stage: Value, t: Value
) -> Value:
    """The problem's tendency as a stepper sees it, so that no stepper need know of boundaries."""
    arguments = [_packed(_as_state(scope, state, stage)), t]
    scope.trace.staged = True
    rates = calls.call(scope, function, arguments)
    scope.trace.staged = False
    if not isinstance(function, Closure):
        return rates
    with function.scope.at(function.syntax[-1]):
        given = list(leaves(rates))
        if len(given) != len(state):
            names = ", ".join(variable.record.name for variable in state)
            raise expected(f"one tendency for each of ({names})", rates, "keep the order declared")
        for variable, rate in zip(state, given, strict=True):
            unit = (variable.value.dimension or DIMENSIONLESS) / SECONDS
            annotation = Annotation("Field", variable.value.place, unit)
            conform(scope, annotation, rate, {}, f"the tendency of `{variable.record.name}`")
    return rates
