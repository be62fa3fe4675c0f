"""The harness, and the main program that hands it a kernel and its monitors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from weatherproof.kernels.fortran import widening
from weatherproof.kernels.fortran.interface import ENTRY_POINTS
from weatherproof.kernels.fortran.routines import print_explained
from weatherproof.kernels.fortran.sharing import routines_of
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.lowering.plan import Plan
from weatherproof.schemas.precision import Precision

_ENDING_FAILED = (
    """write(error_unit, "(2a)") "weatherproof: finalise reported error -1: ", trim(message)"""
)


def harness_source() -> str:
    parts = (Path(__file__).with_name(f"{part}.f90") for part in ("views", "blocks", "harness"))
    return "\n".join(part.read_text() for part in parts)


def print_main(
    plans: Mapping[str, Plan],
    precision: Precision,
    endings: Sequence[tuple[str, str]],
    *,
    calls: bool,
    fused: bool,
) -> str:
    kernel, monitors = plans["kernel"], plans.get("monitors")
    module = f"{kernel.program.name}_kernel"
    wide = widening.WIDENED if precision != "float64" else {}
    text, elsewhere = Text(), [*wide, *["advance"] * calls]
    if calls:
        print_explained(text, module)
    more = [name for name in routines_of(kernel) if fused or name != "watch"]
    members = [*(wide.get(name, name) for name in ENTRY_POINTS), *(f"{n}={n}" for n in more)]
    tables = [f"kernel_t({', '.join(members)})"]
    with text.block("program main", "end program main"):
        text.line("use weatherproof_harness, only: kernel_t, serve")
        used = [name for name in (*ENTRY_POINTS, *more) if name not in elsewhere]
        text.line(f"use {module}, only: {', '.join(used)}")
        text.line(*["use explained, only: advance => advance_and_explain"] * calls)
        for number, (home, routine) in enumerate(endings, 1):
            text.line(f"use {home}, only: ending_{number} => {routine}")
        text.line(*["use, intrinsic :: iso_fortran_env, only: error_unit"] * bool(endings))
        if wide:
            text.line(f"use {widening.MODULE}, only: {', '.join(wide.values())}")
        if monitors:
            own = routines_of(monitors)
            renamed = (f"m_{name} => {name}" for name in (*ENTRY_POINTS, *own))
            text.line(f"use monitors, only: {', '.join(renamed)}")
            members = [*(f"m_{n}" for n in ENTRY_POINTS), *(f"{n}=m_{n}" for n in own)]
            tables.append(f"kernel_t({', '.join(members)})")
        text.line("implicit none (type, external)")
        text.line(*["integer :: status", 'character(len=512) :: message = ""'] * bool(endings))
        text.blank()
        text.line(f"call serve({', '.join(tables)})")
        for number in range(1, len(endings) + 1):
            text.line(f"call ending_{number}(status, message)")
            with text.block("if (status /= 0) then", "end if"):
                text.line(_ENDING_FAILED, "error stop 1")
    return widening.print_widening(module) * bool(wide) + str(text)
