"""A kernel as its caller sees it: each argument's name, shape, unit and meaning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from weatherproof.conductor.releases.formulas import Formulas
from weatherproof.kernels.printing import Namer
from weatherproof.schemas.graph import AXES, CLOCK, Map, Port
from weatherproof.schemas.ir import Scheme


class Names(Namer):
    """Of the wrapper's arguments, which the example's variables share."""

    RESERVED = """
        self status nx ny nz at packed scalars counts wp size shape any all int present huge
        allocated max min abs maxval trim c_int64_t c_double c_ptr c_null_ptr c_associated
        put_0d put_1d put_2d put_3d get_0d get_1d get_2d get_3d kernel_initialise
        kernel_import_state kernel_advance kernel_export_state kernel_finalise
        scheme_initialise scheme_advance scheme_apply scheme_finalise
        scheme example file_unit file_name expect check get_command_argument
        command_argument_count error_unit applied kernel_explain scheme_explain
    """


@dataclass(frozen=True)
class Argument:
    name: str
    port: Port
    extents: tuple[str, ...]
    """In Fortran's order, such as ``nx + 1``; none for a scalar."""
    meaning: str = ""

    @property
    def size(self) -> str:
        return " * ".join(f"({e})" if " " in e else e for e in self.extents) or "1"

    @property
    def shaped(self) -> str:
        return self.name + f"({', '.join(self.extents)})" * bool(self.extents)


class Face:
    """The four lists are in the order in which the C routines pack them."""

    def __init__(self, scheme: Scheme, guards: Sequence[str] | None = None) -> None:
        bound, self.precision = scheme.kernel, scheme.precision
        self.program = program = bound.program
        self.name, self.stepping = program.name, program.stepping
        self.guards = program.guards if guards is None else guards
        """What each status from 1 stands for."""
        self.explains = guards is not None
        """It calls routines that are not ours, and keeps the words with which one refuses."""
        self.module = f"wp_{self.name}"
        self.sizes = [
            f"n{a}" for a, kind in zip(AXES, program.topology, strict=True) if kind != "-"
        ]
        self.names = Names()
        taken = [self.module, *(f"{self.name}_{end}" for end in ("t", "real", "message", "kernel"))]
        for name in (*taken, *("dt", "steps", "until") * bool(self.stepping)):
            self.names.of(name, name)
        self.formulas = formulas = Formulas(scheme)
        nodes = scheme.setup[-1].nodes

        def source(position: int) -> int:
            """Tested instances that were given the same value share one argument."""
            node = nodes[position]
            return node.args[0] if isinstance(node, Map) and node.operator == "copy" else position

        def named(port: Port, position: int) -> Port:
            """Inside the kernel, a component's `dt` gives way to the clock. Here there is none."""
            name = nodes[source(position)].name
            is_free = name in CLOCK and not self.stepping
            return port.model_copy(update={"name": name}) if is_free else port

        self.inputs = [
            self._argument(("given", source(node), port.place), named(port, node))
            for port, node in zip(program.arguments, bound.arguments, strict=True)
        ]
        self.outputs = (
            self.inputs
            if self.stepping
            else [self._argument(("result", port.name), port) for port in program.results]
        )
        self.scalars, self.constants = (
            [
                self._argument(node, port, formulas.meaning(node))
                for port, node in zip(ports, positions, strict=True)
            ]
            for ports, positions in (
                (program.scalars, bound.scalars),
                (program.constants, bound.constants),
            )
        )
        eps = [a for a, at in zip(self.scalars, bound.scalars, strict=True) if formulas.is_eps(at)]
        self.eps = eps[0] if eps else None
        """A scalar that the Fortran type supplies by itself."""

    @property
    def given(self) -> list[Argument]:
        """To the Fortran type's ``initialise``."""
        return [one for one in (*self.scalars, *self.constants) if one != self.eps]

    @property
    def passed(self) -> list[Argument]:
        """To ``advance`` or ``apply``, each once."""
        return distinct([*self.inputs, *self.outputs])

    def _argument(self, key: object, port: Port, meaning: str = "") -> Argument:
        extents = tuple(
            f"n{axis}" + " + 1" * (letter == "f" and kind == "w")
            for axis, letter, kind in zip(AXES, port.place, self.program.topology, strict=True)
            if letter != "-"
        )
        return Argument(self.names.of(key, port.name), port, extents, meaning)


def distinct(arguments: Iterable[Argument]) -> list[Argument]:
    first: dict[str, Argument] = {}
    for argument in arguments:
        first.setdefault(argument.name, argument)
    return list(first.values())


def total(arguments: Sequence[Argument]) -> str:
    """How many values they hold together, in Fortran or C."""
    sizes = [argument.size for argument in arguments]
    counted = {size: sizes.count(size) for size in sizes}
    terms = (
        str(n) if size == "1" else size if n == 1 else f"{n} * {size}"
        for size, n in counted.items()
    )
    return " + ".join(terms) or "0"
