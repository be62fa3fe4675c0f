"""Print a step that takes independent columns a block at a time.

Each thread has a kernel of its own, one block wide, which holds all the temporaries. A block's
state is copied into it, takes the ordinary step there, and is copied out.
"""

from collections.abc import Sequence
from contextlib import ExitStack

from weatherproof.kernels.fortran.interface import release, reserve, zeroed_results
from weatherproof.kernels.fortran.shapes import Shapes
from weatherproof.kernels.fortran.text import Text, cell_counts
from weatherproof.kernels.lowering.terms import Store, axes_of
from weatherproof.kernels.printing import INDEX
from weatherproof.schemas.graph import AXES, SCALAR

NAMES = (
    *("workers", "worker", "whole", "failed", "first_failed", "omp_lib", "omp_get_max_threads"),
    *("omp_get_thread_num", "step_block", "step_columns", "reserve_workers", "reserve_worker"),
    *("release_workers", "release_worker", "block_x", "block_y", "copy_1d", "copy_2d", "copy_3d"),
)
WORKERS = "type(kernel_t), pointer :: workers(:) => null()"
_SELF = "type(kernel_t), intent(inout) :: self"


class BlockPrinter:
    def __init__(self, text: Text, shapes: Shapes) -> None:
        self.text, self.shapes = text, shapes
        self.ports, self.sizes = shapes.plan.ports, shapes.plan.block
        self.last = {a: f"(self%n{AXES[a]} - 1) / {size}" for a, size in self.sizes.items()}

    def print(self) -> None:
        self._reserve()
        self._release()
        self._step()
        self._step_columns()
        for rank in (1, 2, 3):
            if self.text.calls(f"copy_{rank}d"):
                self._copy(rank)

    def _reserve(self) -> None:
        text, status = self.text, "integer(c_int), intent(inout) :: status"
        text.comment("A step uses no more threads than OpenMP offers now.")
        with text.subroutine("reserve_workers", "self, status"):
            text.line("!$ use omp_lib, only: omp_get_max_threads", _SELF, status)
            text.line("integer :: worker")
            text.blank()
            blocks = " * ".join(f"({last} + 1)" for last in self.last.values())
            text.line("worker = 1", f"!$ worker = min(omp_get_max_threads(), {blocks})")
            text.line("allocate(self%workers(worker))")
            with text.block("do worker = 1, size(self%workers)", "end do"):
                for axis in axes_of(self.shapes.plan.program.topology):
                    whole, size = f"self%n{AXES[axis]}", self.sizes.get(axis)
                    count = f"min({whole}, {size})" if size else whole
                    text.line(f"self%workers(worker)%n{AXES[axis]} = {count}")
                text.line("call reserve_worker(self%workers(worker), status)")
        with text.subroutine("reserve_worker", "self, status"):
            text.line(_SELF, status)
            text.blank()
            reserve(text, self.shapes, self.shapes.arrays())

    def _release(self) -> None:
        text = self.text
        with text.subroutine("release_workers", "self"):
            text.line(_SELF, "integer :: worker")
            text.blank()
            with text.block("do worker = 1, size(self%workers)", "end do"):
                text.line("call release_worker(self%workers(worker))")
            text.line("deallocate(self%workers)")
        with text.subroutine("release_worker", "self"):
            text.line(_SELF, "integer :: i")
            text.blank()
            release(text, self.shapes)

    def _step(self) -> None:
        text, numbers = self.text, {axis: f"block_{AXES[axis]}" for axis in self.sizes}
        text.comment("Blocks differ in how many rounds they need, so threads take them as they go.")
        with text.subroutine("step", "self, status"):
            text.line("!$ use omp_lib, only: omp_get_max_threads, omp_get_thread_num")
            text.line(_SELF, "integer(c_int), intent(out) :: status")
            text.line("integer(c_int) :: failed, first_failed")
            text.declare("integer", [*numbers.values(), "worker"])
            text.blank()
            text.line("first_failed = huge(first_failed)")
            text.line(
                f"!$omp parallel do{f' collapse({len(numbers)})' * (len(numbers) > 1)} "
                "schedule(dynamic) private(worker, failed) reduction(min: first_failed) "
                "num_threads(min(size(self%workers), omp_get_max_threads()))"
            )
            with ExitStack() as loops:
                for axis in reversed(numbers):
                    loop = f"do {numbers[axis]} = 0, {self.last[axis]}"
                    loops.enter_context(text.block(loop, "end do"))
                origins = ", ".join(f"{size} * {numbers[a]}" for a, size in self.sizes.items())
                text.line(
                    "worker = 1",
                    "!$ worker = 1 + omp_get_thread_num()",
                    f"call step_columns(self, self%workers(worker), {origins}, failed)",
                    "if (failed /= 0) first_failed = min(first_failed, failed)",
                )
            text.line("status = merge(first_failed, 0_c_int, first_failed < huge(first_failed))")
            if zeros := zeroed_results(self.shapes):
                with text.block("if (status /= 0) then", "end if"):
                    text.line(*zeros)

    def _step_columns(self) -> None:
        text, ports = self.text, self.ports
        origins = {axis: f"{INDEX[axis]}0" for axis in self.sizes}
        args = f"whole, self, {', '.join(origins.values())}, status"
        with text.subroutine("step_columns", args, threaded=True):
            text.line("type(kernel_t), intent(inout) :: whole, self")
            text.declare("integer, intent(in)", origins.values())
            text.line("integer(c_int), intent(out) :: status")
            text.blank()
            for axis, size in self.sizes.items():
                count = f"n{AXES[axis]}"
                text.line(f"self%{count} = min({size}, whole%{count} - {origins[axis]})")
            with text.aliases(cell_counts(axes_of(self.shapes.plan.program.topology))):
                for store in ports.inputs:
                    text.line(self._move(store, *self._sections(store)))
                text.line("call step_block(self, status)")
                for store in ports.results:
                    # What every block gives alike is taken from the first.
                    alike = [f"{at} == 0" for a, at in origins.items() if store.place[a] == "-"]
                    move = self._move(store, *reversed(self._sections(store)))
                    text.line(f"if ({' .and. '.join(alike)}) " * bool(alike) + move)

    def _sections(self, store: Store) -> Sequence[str]:
        """The block's points: in the worker, and in the whole."""
        cut = {axis: f"{INDEX[axis]}0 + 1:{INDEX[axis]}0 + n{AXES[axis]}" for axis in self.sizes}
        whole = "whole" + self.shapes.section(store, cut).removeprefix("self")
        return self.shapes.section(store), whole

    def _move(self, store: Store, target: str, source: str) -> str:
        if store.place == SCALAR:
            return f"{target} = {source}"
        return f"call copy_{len(axes_of(store.place))}d({target}, {source})"

    def _copy(self, rank: int) -> None:
        shape = ", ".join(":" * rank)
        self.text.comment("Between pointers, an assignment would go through a temporary array.")
        with self.text.subroutine(f"copy_{rank}d", "to, from", threaded=True):
            self.text.line(f"real(dp), intent(out) :: to({shape})")
            self.text.line(f"real(dp), intent(in) :: from({shape})")
            self.text.blank()
            self.text.line("to = from")
