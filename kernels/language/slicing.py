"""Cut a program out of the set-up graph: what changes during a run, with ports for the rest."""

from collections.abc import Sequence
from typing import Literal

from weatherproof.kernels.language.kernel import Kernel
from weatherproof.kernels.language.naming import Names
from weatherproof.kernels.language.trace import Trace
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import (
    CLOCK,
    SCALAR,
    Call,
    Constant,
    Extend,
    Function,
    Input,
    Loop,
    Map,
    Node,
    Port,
    Program,
    Require,
    Sweep,
    cone,
)
from weatherproof.schemas.ir import Bound


def checks(trace: Trace, *, varying: bool) -> list[int]:
    """The nodes of the set-up graph that are there for their guards, and have no value."""
    return [
        position
        for position, node in enumerate(trace.root.nodes)
        if (position in trace.root.varying) == varying
        and (
            isinstance(node, Require)
            or (isinstance(node, Call) and not trace.instances[node.function].function.results)
        )
    ]


def cut(
    trace: Trace,
    kernel: Kernel,
    name: str,
    results: dict[str, int],
    *,
    stepping: Literal["fixed", "adaptive"] | None = None,
    guards: Sequence[int] | None = None,
) -> Bound:
    """``guards`` are further nodes to keep; with None, the program checks no guard at all."""
    nodes = trace.root.nodes
    clock = [kernel.clock[key].node for key in CLOCK]
    outputs = list(results.values())
    taken = kernel.step_taken if stepping == "adaptive" else None
    if taken is not None:
        outputs.append(taken)

    leaves = {*clock, *kernel.arguments.values()}
    inside, outside = set[int](), set[int]()
    pending = [*outputs, *(guards or ())]
    while pending:
        position = pending.pop()
        if position in leaves or position in inside:
            continue
        if position in trace.root.varying or _is_free(nodes[position]):
            inside.add(position)
            pending += nodes[position].args
        else:
            outside.add(position)

    for position in sorted(inside & trace.root.host_work.keys()):
        what, where = trace.root.host_work[position]
        hint = "it serves in set-up and tests; a static field may be named at the top level"
        if what == "`roll`":
            hint = "it serves in set-up and tests; reach a neighbour with `[i + 1]`"
        raise WeatherproofError("host_only", f"a kernel cannot use {what}", where, hint)

    names = Names((*CLOCK, *kernel.arguments))
    scalars: dict[str, int] = {}
    constants: dict[str, int] = {}
    for position in sorted(outside):
        label = names.take(nodes[position].name or "given")
        (scalars if nodes[position].place == SCALAR else constants)[label] = position

    inputs = dict(zip(CLOCK, clock, strict=True)) | scalars | constants | kernel.arguments
    body: list[Node] = [
        Input(position=n, name=key, **nodes[at].model_dump(include={"place", "unit", "logical"}))
        for n, (key, at) in enumerate(inputs.items())
    ]
    moved = {at: n for n, at in enumerate(inputs.values())}
    # An adaptive kernel is given the time that remains as `dt`. It chooses its step first, so
    # that to all the rest `dt` is the step taken.
    choosing = set() if taken is None else cone(nodes, [taken])
    order = sorted(inside, key=lambda at: (at not in choosing, at))
    if guards is not None:
        trace.kernel_nodes = [*inputs.values(), *order]
    for position in order:
        moved[position] = len(body)
        node = nodes[position]
        body.append(node.model_copy(update={"args": tuple(moved[arg] for arg in node.args)}))
        if position == taken:
            moved[kernel.clock["dt"].node] = moved[position]
    entry = Function(
        name="step" if stepping else "apply",
        spec_id=name,
        nodes=tuple(body),
        results=tuple(moved[output] for output in outputs),
    )

    def ports(named: dict[str, int]) -> tuple[Port, ...]:
        return tuple(
            Port(name=k, place=nodes[n].place, unit=nodes[n].unit) for k, n in named.items()
        )

    program = Program(
        name=name,
        topology=trace.topology,
        stepping=stepping,
        scalars=ports(scalars),
        constants=ports(constants),
        arguments=ports(kernel.arguments),
        results=ports(results),
        guards=() if guards is None else trace.guards_in(body),
        functions=with_callees(trace, entry),
    )
    return Bound(
        program=program,
        scalars=tuple(scalars.values()),
        constants=tuple(constants.values()),
        arguments=tuple(kernel.arguments.values()),
    )


def _is_free(node: Node) -> bool:
    """Static, but no work: a kernel does this itself sooner than take one more array."""
    return isinstance(node, Constant | Extend) or (
        isinstance(node, Map) and node.operator == "copy"
    )


def with_callees(trace: Trace, entry: Function) -> tuple[Function, ...]:
    """The entry after all that it calls, numbered afresh so that nothing else leaves a mark."""
    kept: list[Function] = []
    numbers: dict[int, int] = {}

    def keep(function: Function) -> int:
        nodes: list[Node] = []
        for node in function.nodes:
            if isinstance(node, Call | Sweep | Loop):
                if node.function not in numbers:
                    numbers[node.function] = keep(trace.instances[node.function].function)
                nodes.append(node.model_copy(update={"function": numbers[node.function]}))
            else:
                nodes.append(node)
        kept.append(function.model_copy(update={"nodes": tuple(nodes)}))
        return len(kept) - 1

    keep(entry)
    return tuple(kept)
