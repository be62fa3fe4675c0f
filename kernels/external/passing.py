"""How one argument of a binding is passed: its type, kind, layout and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from weatherproof.kernels.external.layouts import AXES_OF, Grid, Layout
from weatherproof.kernels.external.ordering import Code
from weatherproof.kernels.external.survey import Dummy, Procedure
from weatherproof.kernels.lowering.terms import axes_of
from weatherproof.kernels.routines import Argument
from weatherproof.schemas import binding as stated
from weatherproof.schemas.binding import Keys, LocatedBinding
from weatherproof.schemas.errors import near_miss
from weatherproof.schemas.graph import AXES
from weatherproof.schemas.physics_units import is_celsius
from weatherproof.schemas.units import Dimension, parse_unit

_KINDS = {
    **dict.fromkeys(("float32", "4", "real32", "c_float"), "real32"),
    **dict.fromkeys(("float64", "8", "real64", "c_double"), "real64"),
}


@dataclass(frozen=True)
class Kind:
    name: str
    module: str = "iso_fortran_env"


@dataclass(frozen=True)
class Passed:
    """One argument of a call."""

    name: str
    keys: Keys
    said: stated.Argument
    type: str
    kind: Kind | None
    """None: the kernel's own. With no name: the compiler's default."""
    dummy: Dummy
    layout: Layout | None = None
    input: Argument | None = None
    output: Argument | None = None
    scale: float = 1.0
    """One of the routine's units, in SI; ``zero`` is where its scale starts."""
    zero: float = 0.0
    count: str = ""
    """The Fortran for its `size`."""
    is_sliced: bool = False
    """Its last dimension runs over the calls."""


@dataclass(frozen=True)
class CallSite:
    """One call, whose arguments are to be matched."""

    binding: LocatedBinding
    code: Code
    procedure: Procedure | None
    grid: Grid | None
    each: str | None
    usual: Sequence[str] | None

    def passed(
        self, name: str, keys: Keys, said: stated.Argument, *, is_result: bool = False
    ) -> Passed:
        procedure, error = self.procedure, self.binding.error
        declared = procedure.dummies.get(name) if procedure and not is_result else None
        dummy = declared or Dummy()
        if declared and procedure and not dummy.type and not procedure.has_implicit_rules:
            dummy = replace(dummy, type="integer" if name[0] in "ijklmn" else "real")
        if self.grid is None and (
            said.input or said.output or said.size or said.dimensions or dummy.bounds
        ):
            message = "a routine that is called once can be given no field, array or size"
            raise error(keys, message, "move it under its function, to be called with each call")
        sort = self._type(name, keys, said, dummy)
        one = Passed(name, keys, said, sort, self._kind(keys, said, dummy, sort), dummy)
        if self.grid is None:
            return one
        signature = self.grid.signature
        for value, guard in said.guards.items():
            if not 1 <= guard <= len(signature.guards):
                message = (
                    f"`{signature.function}` has no guard {guard}, for the flag's value {value}"
                )
                raise error(
                    (*keys, "guards"),
                    message,
                    f"`weatherproof interface {signature.spec_id}` numbers them",
                )
        one = replace(
            one,
            input=self._named(keys, "in", said.input),
            output=self._named(keys, "out", said.output),
        )
        if said.output and dummy.intent == "in":
            raise error((*keys, "out"), f"`{name}` is `intent(in)`, so it can give no result")
        if (said.input or said.size or said.value is not None) and dummy.intent == "out":
            raise error((*keys, "in"), f"`{name}` is `intent(out)`, so it can be given nothing")
        rank = len(dummy.bounds) if declared else 0 if is_result and self.each == "points" else None
        return self._converted(self._laid_out(one, self.grid, rank))

    def _named(self, keys: Keys, key: str, name: str | None) -> Argument | None:
        if name is None or self.grid is None:
            return None
        signature = self.grid.signature
        inputs, outputs = (
            {one.name: one for one in some} for some in (signature.inputs, signature.outputs)
        )
        mine, others = (inputs, outputs) if key == "in" else (outputs, inputs)
        if name in mine:
            return mine[name]
        hint = near_miss(name, mine)
        if name in others and key == "in":
            hint = f"it is an output: write `{{out: {name}}}`"
        raise self.binding.error((*keys, key), f"`{signature.name}` has no {key}put `{name}`", hint)

    def _type(self, name: str, keys: Keys, said: stated.Argument, dummy: Dummy) -> str:
        """The one that is declared, if it can hold what is bound to it."""
        fitting: tuple[str, ...] = ("real", "integer", "logical")
        if said.text is not None or said.error == "message":
            fitting = ("character",)
        elif said.size:
            fitting = ("integer",)
        elif said.error:
            fitting = ("integer", "logical")
        elif said.value is not None:
            is_whole = isinstance(said.value, int) and abs(said.value) < 2**31
            fitting = (
                ("logical",)
                if isinstance(said.value, bool)
                else ("integer", "real")[not is_whole :]
            )
        elif said.scratch:
            fitting += ("character",)
        if dummy.type in ("type", "class", "complex"):
            hint = "add a routine that takes plain arrays and calls this one, and bind that"
            raise self.binding.error(
                keys, f"a binding cannot fill `{name}`, which is declared as `{dummy.type}`", hint
            )
        if dummy.type is not None and dummy.type not in fitting:
            message = f"`{name}` is declared `{dummy.type}`, and this needs `{fitting[0]}`"
            raise self.binding.error(keys, message)
        if said.text and dummy.kind.isdecimal() and len(said.text) > int(dummy.kind):
            message = f"`{name}` holds {dummy.kind} characters, and this has {len(said.text)}"
            raise self.binding.error((*keys, "text"), message)
        return dummy.type or fitting[0]

    def _kind(self, keys: Keys, said: stated.Argument, dummy: Dummy, sort: str) -> Kind | None:
        procedure = self.procedure
        is_external = procedure is not None and procedure.module is None
        if sort != "real":
            if said.kind:
                return self._kind_called(said.kind, (*keys, "kind"), procedure)
            if sort == "integer" and dummy.kind in ("8", "int64", "c_int64_t"):
                return Kind("int64")
            return Kind("")
        evident = Kind(_KINDS[dummy.kind]) if dummy.kind in _KINDS else None
        if dummy.type and not dummy.kind:
            evident = Kind("")
        elif re.fullmatch(r"kind\([\d.]+d[-+]?\d+\)", dummy.kind):
            evident = Kind("real64")
        elif is_external and dummy.kind:  # no compiler will check this call
            evident = evident or self._constant(dummy.kind, procedure)
        if said.kind:
            chosen = self._kind_called(said.kind, (*keys, "kind"), procedure)
            if evident and evident != chosen and {chosen.name, evident.name} <= {*_KINDS.values()}:
                message = (
                    f"this argument is declared `real({dummy.kind})`, which is not {said.kind}"
                )
                raise self.binding.error((*keys, "kind"), message)
            return chosen
        usual = self.binding.value.kind
        return evident or (self._kind_called(usual, ("kind",), procedure) if usual else None)

    def _kind_called(self, name: str, keys: Keys, procedure: Procedure | None) -> Kind:
        if name in ("float32", "float64"):
            return Kind(_KINDS[name])
        if found := self._constant(name.lower(), procedure):
            return found
        names = [name for unit in self.code.units.values() for name in unit.parameters]
        message = f"no module here has an integer constant `{name}`"
        raise self.binding.error(keys, message, near_miss(name, ["float32", "float64", *names]))

    def _constant(self, name: str, procedure: Procedure | None) -> Kind | None:
        """Of several, the one in a module that the routine's file holds or uses."""
        units = self.code.units.values()
        near = [unit for unit in units if any(one is procedure for one in unit.procedures)]
        seen = [module for unit in near for module in (*unit.modules, *dict(unit.uses))]
        homes = [unit.parameters[name] for unit in units if name in unit.parameters]
        return Kind(name, min(homes, key=lambda home: home not in seen)) if homes else None

    def _laid_out(self, one: Passed, grid: Grid, rank: int | None) -> Passed:
        binding, error, said = self.binding.value, self.binding.error, one.said
        like = one.input or one.output
        if like is None and (said.size or said.error or one.type == "character"):
            if rank or said.dimensions:
                raise error(one.keys, f"`{one.name}` is an array, and this is one value")
            return replace(one, count=grid.size(said.size, self.each)) if said.size else one
        own = set(axes_of(grid.place(like))) if like else set()
        looped = set(AXES_OF[self.each]) if self.each else set()
        words = self._dimensions(one, own - looped, rank)
        if sliced := bool(self.each and (words or own)):
            words = [*words, str(self.each)]
        covered = [axis for word in words for axis in AXES_OF[word]]
        keys = (*one.keys, "dimensions")
        if len(set(covered)) < len(covered):
            raise error(keys, f"the dimensions {listed(words)} run along one axis twice")
        if like and (missed := own - set(covered)):
            message = f"`{like.name}` varies along {AXES[min(missed)]}, and `{one.name}` does not"
            raise error(
                keys, message, "correct `dimensions`, or add `each: column` or `each: point`"
            )
        if (out := one.output) is not None:
            wide = (set(covered) | looped) & set(grid.axes)
            if wide != set(axes_of(grid.place(out))) or any(
                letter not in ("-", out.place[axis])
                for axis, letter in enumerate((like or out).place)
            ):
                message = f"`{out.name}` has other points than `{one.name}` would"
                raise error(keys, message, f"it is {grid.signature.note(out)}")
            if like is not None and like is not out:
                like = replace(like, place=out.place)
        layout = Layout(grid, words, like, (said.vertical or binding.vertical) == "top_down")
        if like and layout.flattens_a_halo():
            message = f"`{like.name}` has a halo, so its axes cannot be flattened"
            raise error(keys, message, "name each of `x`, `y` and `z` under `dimensions`")
        return replace(one, layout=layout, is_sliced=sliced)

    def _dimensions(self, one: Passed, own: set[int], rank: int | None) -> list[str]:
        """Those stated; else the usual ones or its own, whichever has the declared rank."""
        usual = self.usual or self.binding.value.dimensions or ()
        usual = [
            word for word in usual if not self.each or not {*AXES_OF[word]} <= {*AXES_OF[self.each]}
        ]
        options: list[Sequence[str]] = [
            *[usual] * bool(usual and (own or rank)),
            *[[word for word in usual if own & {*AXES_OF[word]}]] * bool(usual),
            [AXES[axis] for axis in sorted(own)],
            *[[], ["points"]][: 1 + bool(own and not self.each)],
        ]
        if one.said.dimensions is not None:
            options = [one.said.dimensions]
        for words in options:
            if rank in (None, len(words)):
                return list(words)
        message = f"`{one.name}` is declared with {rank} dimension{'s' * (rank != 1)}"
        hint = "say what each runs over, as in `dimensions: [columns, levels]`"
        raise self.binding.error((*one.keys, "dimensions"), message, hint)

    def _converted(self, one: Passed) -> Passed:
        units, keys, sign = one.said.units, (*one.keys, "units"), -1.0 if one.said.negated else 1.0
        if units is None:
            return replace(one, scale=sign)
        celsius = is_celsius(units)
        unit = parse_unit("K" if celsius else units, self.binding.at(*keys))
        for argument in filter(None, (one.input, one.output)):
            if Dimension.parse(argument.unit) != unit.dimension:
                message = f"`{argument.name}` is in {argument.unit}, and cannot be in `{units}`"
                raise self.binding.error(keys, message)
        return replace(one, scale=sign * unit.scale, zero=273.15 * celsius)


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
