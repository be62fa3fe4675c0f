"""Print the adapter: plain routines that copy, convert, and call the routines of a binding."""

from collections.abc import Sequence
from contextlib import ExitStack

from weatherproof.kernels.external.calling import print_call, print_report
from weatherproof.kernels.external.copying import give, take
from weatherproof.kernels.external.layouts import Grid
from weatherproof.kernels.external.matching import Matched, Matcher
from weatherproof.kernels.external.passing import Passed
from weatherproof.kernels.external.spelling import Names, Spelling, Text
from weatherproof.kernels.external.varying import HALF, Varying
from weatherproof.kernels.fortran import text as fortran
from weatherproof.kernels.fortran.routines import print_arguments
from weatherproof.kernels.printing import Namer
from weatherproof.kernels.routines import Signature
from weatherproof.schemas import binding as stated
from weatherproof.schemas.binding import Keys
from weatherproof.schemas.precision import Precision

FINALISE = "weatherproof_finalise"

_LEVELS = """\
! The largest divisor that is no more than the square root.
pure integer function weatherproof_levels(points) result(levels)
  integer, intent(in) :: points

  do levels = int(sqrt(real(points))), 2, -1
    if (modulo(points, levels) == 0) return
  end do
  levels = 1
end function weatherproof_levels"""


class Adapter:
    """A ``checked`` one also looks for a wrong column index, where a binding could hide one."""

    def __init__(
        self, matcher: Matcher, signatures: Sequence[Signature], *, checked: bool = False
    ) -> None:
        self._checked = checked
        self._matcher, self._binding, self._signatures = matcher, matcher.binding, signatures
        self.spelling = Spelling(matcher.binding, signatures)
        self.externals: dict[str, Matched] = {}

    def print(self, precision: Precision) -> str:
        binding, body = self._binding.value, Text(1)
        for signature in self._signatures:
            self._function(body, signature)
        for name, key in (("weatherproof_start", "init"), (FINALISE, "finalise")):
            if (call := getattr(binding, key)) is not None:
                calls = [self._matcher.call(call, (key,), None)]
                self._subroutine(body, name, calls, Names(self.spelling.names))
        if body.calls("weatherproof_levels"):
            body.line(*_LEVELS.replace("\n\n", "\n").split("\n"))

        text, module, own = Text(), self._signatures[0].module, f"{binding.spec}_aliases"
        with text.block(f"module {module}", None):
            text.line(
                "use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value",
                "use, intrinsic :: iso_c_binding, only: dp => c_double",
                "use, intrinsic :: iso_fortran_env, only: int64, real32, real64",
                f"use {own}",
                "implicit none (type, external)",
                "private",
            )
            public = [signature.name for signature in self._signatures]
            text.declare("public", public + [FINALISE] * bool(binding.finalise))
            if binding.init:
                text.blank()
                text.line("logical :: started = .false.")
            if HALF in str(body):
                text.line(f"integer :: {HALF} = -1")
        text.blank()
        with text.block("contains", f"end module {module}"):
            text.blank()
            text.include(body)
        return f"{self.spelling.own_names(own)}\n{fortran.in_precision(str(text), precision)}"

    def _function(self, text: Text, signature: Signature) -> None:
        binding = self._binding.value
        key = signature.name if signature.name in binding.functions else signature.function
        if key not in binding.functions:
            raise self._binding.error(
                ("functions",), f"`{signature.name}` is not bound, as its fellows are"
            )
        function, keys = binding.functions[key], ("functions", key)
        once = self.spelling.names.of((signature.name, "once"), f"{signature.name}_once")
        names = Names(self.spelling.names)
        grid = Grid(signature, names, wants_levels=_wants_levels(binding, function))
        listed = [
            (function.init, (*keys, "init")),
            (function, keys),
            (function.finalise, (*keys, "finalise")),
        ]
        calls = [self._matcher.call(call, at, grid) for call, at in listed if call]
        self._check_outputs(signature, calls, keys)
        if self._checked and (varying := Varying(grid, calls)).repeated:
            self._subroutine(text, once, calls, names, grid, varying)
            varying.print(text, names, once)
        else:
            self._subroutine(text, signature.name, calls, names, grid)

    def _check_outputs(self, signature: Signature, calls: Sequence[Matched], keys: Keys) -> None:
        taken = [one for call in calls for one in _all_of(call) if one.output]
        for output in signature.outputs:
            if not (givers := [one for one in taken if one.output == output]):
                message = f"no argument gives `{output.name}`, which `{signature.name}` must return"
                raise self._binding.error(
                    (*keys, "arguments"), message, f"add `out: {output.name}` to one"
                )
            if len(givers) > 1:
                message = f"`{output.name}` already comes from `{givers[0].name}`"
                raise self._binding.error((*givers[1].keys, "out"), message)

    def _subroutine(
        self,
        text: Text,
        name: str,
        calls: Sequence[Matched],
        names: Namer,
        grid: Grid | None = None,
        varying: Varying | None = None,
    ) -> None:
        local = {
            id(one): names.of(id(one), f"own_{one.name}") for call in calls for one in _all_of(call)
        }
        declared, body, turn = Text(2), Text(2), names.of(object(), "turn")
        for call in calls:
            if call.module is None:
                self.externals[call.name] = call
            for one in _all_of(call):
                rank = len(one.layout.dimensions) if one.layout else 0
                shape = f"({', '.join(':' * rank)})" * bool(rank)
                sort = self.spelling.type(one) + ", allocatable" * bool(rank)
                self.spelling.traced(declared, f"{sort} :: {local[id(one)]}{shape}", one.keys)
                give(self.spelling, body, one, local[id(one)])
                if varying:
                    varying.vary(body, one, local[id(one)])
            body.blank()
            with ExitStack() as stack:
                if call.each and grid:
                    stack.enter_context(
                        body.block(f"do {turn} = 1, {grid.size(call.each)}", "end do")
                    )
                print_call(self.spelling, body, call, local, turn)
                print_report(body, call, local)
            body.blank()
            for one in _all_of(call):
                take(self.spelling, body, one, local[id(one)])

        arguments = [one.name for one in grid.declared.arguments] if grid else []
        with text.subroutine(name, ", ".join([*arguments, "status", "message"])):
            if grid is None:
                text.line(
                    "integer, intent(out) :: status", "character(len=*), intent(inout) :: message"
                )
            else:
                print_arguments(text, grid.declared)
            text.include(declared)
            if grid is not None:
                integers = [*grid.counts, *map(grid.index, grid.axes)]
                text.declare("integer", integers + [turn] * any(call.each for call in calls))
            text.blank()
            text.line("status = 0")
            if name == FINALISE and self._binding.value.init:
                text.line("if (.not. started) return", "started = .false.")
            if grid is not None:
                if self._binding.value.init:
                    text.line("if (.not. started) call weatherproof_start(status, message)")
                    text.line("if (status /= 0) return", "started = .true.")
                text.line(*(f"{count} = {value}" for count, value in grid.counts.items()))
            text.blank()
            text.include(body)


def _all_of(call: Matched) -> list[Passed]:
    return [*call.passed, *filter(None, [call.result])]


def _wants_levels(binding: stated.Binding, function: stated.Function) -> bool:
    words = [*(function.dimensions or binding.dimensions or ())]
    words += [word for one in function.arguments.values() for word in one.dimensions or ()]
    has_columns = function.each == "column" or bool({"columns", "x"} & {*words})
    return has_columns and (function.each == "column" or bool({"levels", "z"} & {*words}))
