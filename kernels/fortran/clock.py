"""Print what comes before and after each step: its clock, and which array is which."""

from collections.abc import Sequence

from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.lowering.terms import Store, axes_of


class ClockPrinter:
    """For a loop over steps, in a routine that has ``done``, ``time``, ``dt`` and ``until``."""

    def __init__(self, text: Text, shapes: Shapes) -> None:
        self.text, self.shapes, self.ports = text, shapes, shapes.plan.ports
        self.stepping = shapes.plan.program.stepping
        self.narrow = shapes.precision != "float64"
        self.wide = "c_double" if self.narrow else "dp"

    def use(self) -> None:
        if self.narrow:
            self.text.comment("The clock is in double precision, and a step gets a rounded copy.")
            self.text.line("use, intrinsic :: iso_c_binding, only: c_double")

    def declare(self) -> None:
        self.text.line(
            "integer(c_int64_t), intent(inout) :: done",
            f"real({self.wide}), intent(inout) :: time, dt",
            f"real({self.wide}), value, intent(in) :: until",
        )

    def start(self) -> None:
        t, dt, n = map(self.shapes.section, self.ports.clock)
        into = "real({}, dp)" if self.narrow else "{}"
        if self.stepping == "adaptive":
            self.text.line("if (time >= until) exit")
        length = "until - time" if self.stepping == "adaptive" else "dt"
        self.text.line(f"{t} = {into.format('time')}", f"{dt} = {into.format(length)}")
        self.text.line(f"{n} = real(done, dp)")
        if held_in := self.shapes.plan.held_in:
            self.text.comment("Fields that are never in use at the same time share an array.")
            for pair in held_in.items():
                self.text.line(" => ".join(f"self%{self.shapes.name(store)}" for store in pair))

    def finish(self) -> None:
        text, ports = self.text, self.ports
        if self.stepping:
            swap(text, self.shapes, list(zip(ports.arguments, ports.results, strict=False)))
        text.line("done = done + 1")
        if self.stepping == "adaptive":
            scalars = map(self.shapes.section, (ports.results[-1], ports.clock[1]))
            taken, rest = (f"real({v}, {self.wide})" if self.narrow else v for v in scalars)
            text.line(f"dt = {taken}", f"time = merge(until, time + dt, dt >= {rest})")
        else:
            text.line(f"time = real(done, {self.wide}) * dt")


def swap(text: Text, shapes: Shapes, pairs: Sequence[tuple[Store, Store]]) -> None:
    for old, new in pairs:
        names = [f"self%{shapes.name(store)}" for store in (old, new)]
        rank = len(axes_of(old.place))
        text.line(f"call swap_{rank}d({', '.join(names)})" if rank else " = ".join(names))
