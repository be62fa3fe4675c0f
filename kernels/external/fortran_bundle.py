"""One folder's part of a Fortran bundle: the files to compile, and the adapter if it is bound."""

from dataclasses import dataclass
from functools import cached_property

from weatherproof.kernels.external.adapter import Adapter
from weatherproof.kernels.external.matching import Matcher
from weatherproof.kernels.external.ordering import Code
from weatherproof.kernels.external.supply import Supply, function_of
from weatherproof.kernels.external.survey import Unit
from weatherproof.kernels.routines import Routines
from weatherproof.schemas.binding import BINDING, LocatedBinding
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.graph import Program
from weatherproof.schemas.targets import Target


@dataclass(eq=False)
class Part:
    supply: Supply
    target: Target

    @cached_property
    def code(self) -> Code:
        return Code(self.supply.sources, self.target)

    @property
    def binding(self) -> LocatedBinding | None:
        """If it binds anything."""
        binding = self.supply.sources.binding
        return binding if binding and binding.value.functions else None

    @property
    def module(self) -> str:
        return f"{self.supply.spec_id}_routines"

    @cached_property
    def offered(self) -> set[str]:
        supply, known = self.supply, self.supply.functions
        see = f"`weatherproof interface {supply.spec_id}` lists those that can be replaced"
        if (binding := self.binding) is None:
            found = {function_of(name, known) for name in self._plain_names()}
            functions, unit = {name for name in found if name}, self.code.module(self.module)
            for one in unit.procedures:
                if list(one.dummies)[-2:] == ["status", "message"] and one.name not in unit.called:
                    supply.refuse_misspelt(one.name, functions, self.code.locate(one.at))
            if not functions:
                message = f"`{self.module}` has no routine for a function of {supply.spec_id}"
                where = self.code.locate(self.code.modules[self.module][0][1])
                raise WeatherproofError("routine_missing", message, where, see)
            return functions
        functions = set()
        for name in binding.value.functions:
            if (function := function_of(name, known)) is None or not name.startswith(function):
                message = f"the kernel of {supply.spec_id} calls no function `{name}` of its own"
                where = binding.key("functions", name)
                raise WeatherproofError(
                    "binding_invalid", message, where, near_miss(name, known) or see
                )
            functions.add(function)
        for name in sorted(functions - {one.function for one in supply.tested(functions)}):
            message = f"`{name}` would never be called, since all that calls it is bound too"
            raise WeatherproofError(
                "binding_invalid", message, binding.key("functions", name), "remove it"
            )
        return functions

    def _plain_names(self) -> set[str]:
        if self.module not in self.code.modules:
            message = f"there is no {BINDING} with `functions`, and no module `{self.module}`"
            hint = "`weatherproof interface --help` shows how to start either"
            raise WeatherproofError(
                "routine_missing", message, self.supply.sources.locate(""), hint
            )
        return self.code.callable_from(self.module)

    def assemble(self, kernel: Program, served: Routines) -> tuple[list[Unit], str | None]:
        """The files to compile, in order; and the adapter."""
        code, binding = self.code, self.binding
        if binding is None:
            names = self._plain_names()
            for signature in served.signatures:
                if signature.name.lower() not in names:
                    raise self.supply.lacks(signature, kernel)
            return code.order([code.module(self.module)]), None
        adapter = Adapter(Matcher(binding, code), served.signatures)
        text = adapter.print(self.target.precision)
        roots = [code.module(module) for module, _ in adapter.spelling.imports]
        units = code.order([*roots, *map(code.external, adapter.externals)])
        for unit in units:
            if self.module in unit.modules:
                message = f"the adapter of a binding is itself the module `{self.module}`"
                hint = f"if these are plain routines, remove {BINDING}; else rename this module"
                where = code.locate(unit.modules[self.module])
                raise WeatherproofError("source_ambiguous", message, where, hint)
        return units, text

    def checked_adapter(self, served: Routines) -> str:
        assert self.binding is not None
        adapter = Adapter(Matcher(self.binding, self.code), served.signatures, checked=True)
        return adapter.print(self.target.precision)
