"""A kernel that calls a function with no body has no reference, and rests on its own tests."""

from weatherproof.kernels.language.cancelling import Influence
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import Call, Program, cone
from weatherproof.schemas.ir import Scheme


def note(scheme: Scheme) -> Finding:
    names = ", ".join(f"`{name.partition('.')[2]}`" for name in scheme.bodiless)
    message = f"no reference was compared, since there is no body for {names}"
    return Finding(type="reference", status="not-applicable", message=message)


def gap(scheme: Scheme) -> Problem | None:
    """Why it cannot pass, if one of them is judged by none of the tests that are being run.

    Agreement with a peer or a release does not count: the same wrong code would agree.
    """
    influence = Influence(scheme.setup[-1].nodes, scheme.setup.__getitem__)
    operands = [
        operand
        for test in scheme.tests
        for requirement in test.require
        if not (scheme.compared(requirement) or scheme.compared(requirement, "release"))
        for operand in requirement.operands
    ]
    seen = {given.key for given in influence.movers(operands) if given.role != "clock"}
    judged = _behind(scheme.kernel.program, seen)
    for name in (name for name in scheme.bodiless if name not in judged):
        return Problem(
            reason="untested_function",
            message=f"`{name.partition('.')[2]}` has no body, and none of the tests that were run "
            "judges what it computes",
            location=scheme.tests[0].location,
            hint="require a property or a saved output of its results, at a level that is run; "
            "`xfail`, `cross_target` and `regression` are not enough",
        )
    return None


def _behind(program: Program, results: set[str]) -> set[str]:
    """The functions, as ``spec_id.name``, from which these results of the program are computed."""
    entry = program.functions[-1]
    ends = zip(program.results, entry.results, strict=False)
    # Over many steps, any part of the state may come to depend on any other.
    roots = [end for port, end in ends if port.name in results or (results and program.stepping)]
    pending = [entry.nodes[position] for position in cone(entry.nodes, roots)]
    reached: set[int] = set()
    while pending:
        if isinstance(node := pending.pop(), Call) and node.function not in reached:
            reached.add(node.function)
            pending += program.functions[node.function].nodes
    return {f"{program.functions[n].spec_id}.{program.functions[n].name}" for n in reached}
