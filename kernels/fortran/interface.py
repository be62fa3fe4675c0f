"""Print the five C-compatible routines through which a kernel is used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from weatherproof.kernels.fortran.clock import ClockPrinter
from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text, cell_counts
from weatherproof.kernels.lowering.terms import Store, axes_of
from weatherproof.schemas.graph import AXES

ENTRY_POINTS = ("initialise", "import_state", "advance", "export_state", "finalise")
_HANDLE = "type(c_ptr), value, intent(in) :: handle"
_SELF = "type(kernel_t), pointer :: self"


class InterfacePrinter:
    def __init__(self, text: Text, shapes: Shapes, prefix: str) -> None:
        self.text, self.shapes, self.prefix = text, shapes, prefix
        self.program, self.ports = shapes.plan.program, shapes.plan.ports
        self.axes = axes_of(self.program.topology)

    def exported(self) -> Sequence[Store]:
        ports = self.ports
        return ports.arguments if self.program.stepping else ports.results

    def print(self) -> None:
        self._initialise()
        for name, mover, intent, stores in (
            ("import_state", "take", "in", self.ports.arguments),
            ("export_state", "give", "out", self.exported()),
        ):
            self.text.comment(f"The values are {self._listed(stores)}, packed with x fastest.")
            with self._routine("subroutine", name, "handle, length, values"):
                self.text.line(_HANDLE, "integer(c_int64_t), value, intent(in) :: length")
                self.text.line(f"real(dp), intent({intent}) :: values(length)", _SELF)
                self.text.line("integer(c_int64_t) :: at")
                self.text.blank()
                self.text.line("call c_f_pointer(handle, self)")
                with self.text.aliases(cell_counts(self.axes)):
                    self._move(mover, "values", stores)
        self._advance()
        self._finalise()

    def _finalise(self) -> None:
        text, arrays = self.text, len(self.shapes.arrays())
        with self._routine("subroutine", "finalise", "handle"):
            text.line(_HANDLE, _SELF, *["integer :: i"] * bool(arrays))
            text.blank()
            text.line("call c_f_pointer(handle, self)")
            release(text, self.shapes)
            text.line(*["call release_workers(self)"] * bool(self.shapes.plan.block))
            text.line("deallocate(self)")

    def _listed(self, stores: Sequence[Store]) -> str:
        return ", ".join(map(self.shapes.name, stores)) or "none"

    @contextmanager
    def _routine(self, kind: str, name: str, args: str) -> Iterator[None]:
        result = " result(status)" * (kind == "function")
        head = f'{kind} {name}({args}){result} bind(c, name="{self.prefix}_{name}")'
        with self.text.block(head, f"end {kind} {name}"):
            yield
        self.text.blank()

    def _move(self, mover: str, packed: str, stores: Sequence[Store]) -> None:
        if stores:
            self.text.line("at = 0")
        for store in stores:
            rank = len(axes_of(store.place))
            self.text.line(f"call {mover}_{rank}d({packed}, at, {self.shapes.section(store)})")

    def _initialise(self) -> None:
        text, shapes, ports = self.text, self.shapes, self.ports
        text.comment(f"Scalars: {self._listed(ports.scalars)}.")
        text.comment(f"Constant fields: {self._listed(ports.constants)}.")
        text.comment("The status is 0, or -1 if there is too little memory.")
        with self._routine("function", "initialise", "handle, cells, counts, scalars, constants"):
            text.line(
                "type(c_ptr), intent(out) :: handle",
                "integer(c_int64_t), intent(in) :: cells(3), counts(2)",
            )
            text.line(
                "real(dp), intent(in) :: scalars(counts(1)), constants(counts(2))",
                "integer(c_int) :: status",
            )
            text.line(_SELF, *["integer(c_int64_t) :: at"] * bool(ports.constants))
            text.blank()
            text.line("allocate(self)", "status = 0")
            text.line(*(f"self%n{AXES[axis]} = int(cells({axis + 1}))" for axis in self.axes))
            text.line(
                *(f"{shapes.section(s)} = scalars({n})" for n, s in enumerate(ports.scalars, 1))
            )
            if shapes.plan.block:
                held = {*ports.constants, *ports.arguments, *ports.results}
                reserve(text, shapes, [store for store in shapes.arrays() if store in held])
                text.line("call reserve_workers(self, status)")
            else:
                reserve(text, shapes, shapes.arrays())
            with text.block("if (status /= 0) then", "end if"):
                text.line(
                    "call finalise(c_loc(self))", "handle = c_null_ptr", "status = -1", "return"
                )
            if ports.constants:
                text.comment("With none given, they are zero until they are set in place.")
                with (
                    text.block("if (counts(2) > 0) then", "end if"),
                    text.aliases(cell_counts(self.axes)),
                ):
                    self._move("take", "constants", ports.constants)
            text.line("handle = c_loc(self)")

    def _advance(self) -> None:
        text, clock = self.text, ClockPrinter(self.text, self.shapes)
        several = (sweeps := self.shapes.plan.several) is not None and sweeps.at_most > 1
        text.comment(
            "The status is 0, or the number of a guard; a step that fails changes nothing."
        )
        with self._routine("function", "advance", "handle, steps, done, time, dt, until"):
            clock.use()
            text.line(_HANDLE, "integer(c_int64_t), value, intent(in) :: steps")
            clock.declare()
            text.line("integer(c_int) :: status", _SELF)
            text.declare("integer(c_int64_t)", ["taken", *["left"] * several])
            text.blank()
            text.line("call c_f_pointer(handle, self)", "status = 0")
            if several:
                text.line("left = steps", "call take_sweeps(self, left, done, time, dt, until)")
            with text.block(f"do taken = 1, {'left' if several else 'steps'}", "end do"):
                clock.start()
                text.line("call step(self, status)", "if (status /= 0) exit")
                clock.finish()


def reserve(text: Text, shapes: Shapes, stores: Sequence[Store]) -> None:
    if shapes.padded is None:
        return
    with text.aliases(cell_counts(axes_of(shapes.plan.program.topology))):
        text.line(f"self%row_end = padded({', '.join(shapes.ends(shapes.padded, padding=False))})")
        for number, store in enumerate(stores, 1):
            lows, highs = zip(*map(shapes.ends, axes_of(store.place)), strict=True)
            ends = f"[{', '.join(lows)}], [{', '.join(highs)}]".replace("row_end", "self%row_end")
            text.line(
                f"call reserve_{len(lows)}d(self%{shapes.name(store)}, self%storage, {number}, "
                f"{ends}, status)"
            )


def release(text: Text, shapes: Shapes) -> None:
    if arrays := len(shapes.arrays()):
        with text.block(f"do i = 1, {arrays}", "end do"):
            values = "self%storage(i)%values"
            text.line(f"if (associated({values})) deallocate({values})")


def zeroed_results(shapes: Shapes) -> list[str]:
    """A component that is refused gives zeros, not what it made of bad input."""
    plan = shapes.plan
    results = plan.ports.results if plan.ports.guards and not plan.program.stepping else []
    return [f"self%{shapes.name(result)} = 0.0_dp" for result in results]
