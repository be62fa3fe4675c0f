"""Print the head of a plain routine, and the subroutine through which a kernel calls it."""

from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Names, Text
from weatherproof.kernels.lowering.opaque import Argument, Invocation, Signature
from weatherproof.kernels.lowering.terms import Store, axes_of
from weatherproof.kernels.printing import WIDTH

NAMES = (
    "explain", "refuse", "refusal", "routine", "message", "reshape", "shape", "ieee_value",
    "ieee_quiet_nan", "trim", "len", "len_trim", "achar", "iachar", "mod", "c_char", "c_null_char",
)  # fmt: skip
"""What a module that calls routines needs for itself."""
REFUSAL = 'character(len=640) :: refusal = ""'


def head(signature: Signature) -> str:
    names = [argument.name for argument in signature.arguments]
    return f"subroutine {signature.name}({', '.join([*names, 'status', 'message'])})"


def print_arguments(text: Text, signature: Signature) -> None:
    """Declare what ``head`` names. The kind ``dp`` must be in scope."""
    for intent, arguments in (("in", signature.inputs), ("out", signature.outputs)):
        for argument in arguments:
            declared = f"real(dp), intent({intent}) :: {argument.name}{_bounds(argument)}"
            note = signature.note(argument)
            if len(declared + note) > WIDTH - 8:  # no room beside it
                text.comment(f"{argument.name}: {note}")
            text.annotated(declared, note)
    text.annotated("integer, intent(out) :: status", "0, unless the routine refuses")
    text.annotated("character(len=*), intent(inout) :: message", "blank; may say why it refuses")


def _bounds(argument: Argument) -> str:
    lows = [argument.halo[axis][0] for axis in axes_of(argument.place)]
    return f"({', '.join(f'{1 - low}:' if low else ':' for low in lows)})" if lows else ""


def print_call(text: Text, shapes: Shapes, call: Invocation, name: str) -> None:
    """Each array is a copy of just its own size, so a checked build can see a stray index."""
    signature, names = call.served.signature, Names(shapes.names)
    status, count = shapes.section(call.status), len(call.sources)
    arrays, actuals, before, after = [], [], [], []
    pairs = zip(signature.arguments, call.exchanged(), strict=True)
    for at, (declared, (argument, store)) in enumerate(pairs):
        section, sizes = _box(shapes, call, argument, store)
        whole = actual = section
        folds = [call.served.folds[axis] for axis in axes_of(declared.place)]
        if folds:
            actual = names.of(object(), argument.name)
            whole = f"{actual}({', '.join(':' * len(folds))})"
            arrays.append((whole, f"{actual}({', '.join(_product(sizes, f) for f in folds)})"))
        folded = bool(sizes) and any(len(fold) != 1 for fold in folds)
        actuals.append(actual)
        if at >= count:
            before.append(f"{whole} = ieee_value(0.0_dp, ieee_quiet_nan)")
            back = f"reshape({actual}, [{', '.join(sizes.values())}])" if folded else actual
            back = back if sizes else f"{actual}({', '.join('1' * len(folds))})"
            after += [f"{section} = {back}"] * bool(folds)
        elif folds:
            before.append(
                f"{whole} = {f'reshape({section}, shape({actual}))' if folded else section}"
            )

    text.comment(f"Call {signature.name}, which stands for {signature.function}.")
    with text.subroutine(name, "self"):
        if call.results:
            text.line("use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value")
        text.line(f"use {signature.module}, only: routine => {signature.name}")
        text.line("type(kernel_t), intent(inout) :: self")
        text.declare("real(dp), allocatable", (declared for declared, _ in arrays))
        text.line("integer :: status", "character(len=512) :: message")
        text.blank()
        text.line(f"{status} = 0.0_dp", 'if (self%refusal /= "") return', "status = 0")
        for _, sized in arrays:
            text.line(f"if (status == 0) allocate({sized}, stat=status)")
        with text.block("if (status == 0) then", None):
            text.line(*before, 'message = ""')
            text.line(f"call routine({', '.join([*actuals, 'status', 'message'])})")
        with text.block("else", "end if"):
            text.line("status = -1", 'message = "too little memory for its arguments"')
        with text.block("if (status /= 0) then", "end if"):
            text.line(f"{status} = real(status, dp)")
            text.line(f'call refuse(self, "{signature.name}", status, message)', "return")
        text.line(*after)


def _box(
    shapes: Shapes, call: Invocation, argument: Argument, store: Store
) -> tuple[str, dict[int, str]]:
    """The part of a store that the routine sees, and its size along each axis."""
    ranges, sizes = {}, {}
    for axis in axes_of(store.place):
        low, high = call.rim(argument)[axis]
        ranges[axis] = f"{1 - low}:self%{shapes.count(store.place, axis, high)}"
        sizes[axis] = f"self%{shapes.count(store.place, axis, low + high)}"
    return shapes.section(store, ranges), sizes


def _product(sizes: dict[int, str], axes: tuple[int, ...]) -> str:
    factors = [sizes[axis] for axis in axes]
    if len(factors) > 1:
        return " * ".join(f"({factor})" if " " in factor else factor for factor in factors)
    return factors[0] if factors else "1"


def print_refusal(text: Text, prefix: str) -> None:
    """What keeps a routine's message, and the entry point that gives it."""
    with text.subroutine("refuse", "self, routine, status, message"):
        text.line(
            "type(kernel_t), intent(inout) :: self",
            "character(len=*), intent(in) :: routine, message",
            "integer, intent(in) :: status",
            "integer :: i",
        )
        text.blank()
        text.line('if (message /= "") self%refusal = ": " // message', "i = status")
        with text.block("do while (i /= 0)", "end do"):
            text.line(
                'self%refusal = achar(iachar("0") + abs(mod(i, 10))) // trim(self%refusal)',
                "i = i / 10",
            )
        text.line(
            'if (status < 0) self%refusal = "-" // trim(self%refusal)',
            'self%refusal = routine // " reported error " // trim(self%refusal)',
        )
    text.comment("Why a routine refused the last step, as one line for C; empty if none did.")
    opening = f'subroutine explain(handle, length, message) bind(c, name="{prefix}_explain")'
    with text.block(opening, "end subroutine explain"):
        text.line(
            "use, intrinsic :: iso_c_binding, only: c_char, c_null_char",
            "type(c_ptr), value, intent(in) :: handle",
            "integer(c_int64_t), value, intent(in) :: length",
            "character(kind=c_char, len=1), intent(out) :: message(length)",
            "type(kernel_t), pointer :: self",
            "integer :: i",
        )
        text.blank()
        text.line("call c_f_pointer(handle, self)", "message = c_null_char")
        last = "int(min(length - 1, len_trim(self%refusal, c_int64_t)))"
        with text.block(f"do i = 1, {last}", "end do"):
            text.line('message(i) = max(self%refusal(i:i), " ")')
    text.blank()


def print_explained(text: Text, module: str) -> None:
    """The module ``explained``, for a main program: it advances, and prints a refusal."""
    with text.block("module explained", None):
        text.line(
            "use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int, c_int64_t, "
            "c_null_char, c_ptr",
            "use, intrinsic :: iso_fortran_env, only: error_unit",
            f"use {module}, only: advance, explain",
            "implicit none (type, external)",
            "private",
            "public :: advance_and_explain",
        )
    text.blank()
    with text.block("contains", "end module explained"):
        text.blank()
        arguments = "handle, steps, done, time, dt, until"
        opening = f"function advance_and_explain({arguments}) result(status) bind(c)"
        with text.block(opening, "end function advance_and_explain"):
            text.line(
                "type(c_ptr), value, intent(in) :: handle",
                "integer(c_int64_t), value, intent(in) :: steps",
                "integer(c_int64_t), intent(inout) :: done",
                "real(c_double), intent(inout) :: time, dt",
                "real(c_double), value, intent(in) :: until",
                "integer(c_int) :: status",
                "character(kind=c_char, len=1) :: message(641)",
                "integer :: length",
            )
            text.blank()
            text.line(
                f"status = advance({arguments})",
                "if (status == 0) return",
                "call explain(handle, size(message, kind=c_int64_t), message)",
                "length = count(message /= c_null_char)",
                'if (length > 0) write(error_unit, "(*(a))") "weatherproof: ", message(:length)',
            )
    text.blank()
