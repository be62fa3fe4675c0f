"""Print the call of one of the user's routines, and what is made of its error flag."""

from weatherproof.kernels.external.matching import Matched
from weatherproof.kernels.external.passing import Passed
from weatherproof.kernels.external.spelling import Spelling, Text
from weatherproof.schemas.binding import BINDING


def print_call(
    spelling: Spelling, text: Text, call: Matched, local: dict[int, str], turn: str
) -> None:
    for one in call.passed:
        if one.said.size:
            spelling.traced(text, f"{local[id(one)]} = {one.count}", one.keys)
    if call.module is not None:
        routine = spelling.imported(call.module, call.name, (*call.keys, "routine"))
        _call(spelling, text, routine, call, local, turn)
        return
    with text.block("block", "end block"):  # so that it may have a name of the spec's
        _declare_external(spelling, text, call, local)
        _call(spelling, text, call.name, call, local, turn)


def _call(
    spelling: Spelling, text: Text, routine: str, call: Matched, local: dict[int, str], turn: str
) -> None:
    def actual(one: Passed) -> str:
        rank = len(one.layout.dimensions) - 1 if one.layout else 0
        return local[id(one)] + f"({', '.join([*':' * rank, turn])})" * one.is_sliced

    opening = f"{actual(call.result)} = {routine}(" if call.result else f"call {routine}("
    spelling.traced(text, opening + (" &" if call.passed else ")"), (*call.keys, "routine"))
    for one in call.passed:
        # In capitals, the user's `dp` is not taken for our kind.
        keyword = "DP" if one.name == "dp" else one.name
        keyword = keyword if call.module else local[id(one)]
        ending = ")" if one is call.passed[-1] else ", &"
        note = f"{BINDING}:{spelling.binding.key(*one.keys).line}"
        text.verbatim(f"    {keyword}={actual(one)}{ending}  ! {note}")


def _declare_external(spelling: Spelling, text: Text, call: Matched, local: dict[int, str]) -> None:
    """Declare a procedure that is in no module. Its arguments' own names might hide a kind."""
    procedure, keys = call.procedure, (*call.keys, "routine")
    assert procedure is not None
    if (
        call.name in ("dp", "sp")
        or procedure.is_bound_to_c
        or (procedure.is_settled and len(call.passed) < len(procedure.dummies))
    ):
        message = (
            f"`{call.name}` is in no module; so it must be given every argument, and cannot be "
            "`bind(c)`, or be called `dp` or `sp`"
        )
        raise spelling.binding.error(keys, message, "add a module that calls it, and bind that")
    dummies = [local[id(one)] for one in call.passed]
    with (
        text.block("interface", "end interface"),
        text.block(f"subroutine {call.name}({', '.join(dummies)})", f"end subroutine {call.name}"),
    ):
        text.line("import")
        for one, dummy in zip(call.passed, dummies, strict=True):
            bounds = one.dummy.bounds
            is_assumed = any(bound.endswith(":") for bound in bounds)
            shape = f"({', '.join(':' * len(bounds))})" if is_assumed else "(*)" * bool(bounds)
            sort = "character(len=*)" if one.type == "character" else spelling.type(one)
            spelling.traced(text, f"{sort}{one.dummy.passing} :: {dummy}{shape}", one.keys)


def print_report(text: Text, call: Matched, local: dict[int, str]) -> None:
    """With no flag, any message is an error."""
    found = {one.said.error: one for one in call.passed}
    flag, words = found.get("flag"), found.get("message")
    said = (
        f"trim({local[id(words)]}(:min(400, len({local[id(words)]}))))" if words else '"no message"'
    )
    if flag is None:
        if words is not None:
            with text.block(f'if ({local[id(words)]} /= "") then', "end if"):
                text.line(f"message = {said}", "status = -1", "return")
        return
    name, is_number = local[id(flag)], flag.type == "integer"
    with text.block(f"if ({name}{' /= 0' * is_number}) then", "end if"):
        text.line(f'write(message, "(a,{"i0" if is_number else "l1"},2a)") &')
        text.verbatim(f'    "{call.name} gave " // &')
        text.verbatim(f'    "{flag.name} = ", &')
        text.verbatim(f'    {name}, ": ", &')
        text.line(f"    {said}", "status = -1")
        for value, guard in flag.said.guards.items():
            text.line(f"if ({name}{f' == {value}' * is_number}) status = {guard}")
        text.line("return")
