"""Which of a folder's Fortran files are needed, and in what order they compile."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from weatherproof.kernels.external.building import defines_of
from weatherproof.kernels.external.folder import Sources
from weatherproof.kernels.external.statements import Reader, Statement
from weatherproof.kernels.external.survey import Procedure, Unit, survey
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.targets import Target

_OF_COMPILERS = """
    iso_c_binding iso_fortran_env ieee_arithmetic ieee_exceptions ieee_features omp_lib
    omp_lib_kinds openacc openacc_kinds ifport ifcore cudafor
"""


def _width(target: Target) -> int:
    """Of a line in fixed form."""
    said = re.findall(r"-ffixed-line-length-(\w+)", " ".join(target.flags)) or ["72"]
    return (int(said[-1]) if said[-1].isdecimal() else 0) or 10_000


class Code:
    """The Fortran of a folder, as a target's preprocessor leaves it."""

    def __init__(self, sources: Sources, target: Target) -> None:
        self.sources = sources
        self._has_libraries = bool(target.libraries.include_folders) or any(
            flag.startswith("-I") for flag in target.flags
        )
        units = [
            survey(name, Reader(sources, name, defines_of(target), _width(target)))
            for name in sources.written_in("fortran")
            if name not in sources.leftovers
        ]
        included = {name for unit in units for name in unit.reader.included}
        self.units = {unit.name: unit for unit in units if unit.name not in included}
        self.modules: dict[str, list[tuple[Unit, Statement]]] = {}
        self._externals: dict[str, list[tuple[Unit, Statement]]] = {}
        for unit in self.units.values():
            for name, at in unit.modules.items():
                self.modules.setdefault(name, []).append((unit, at))
            for procedure in unit.procedures:
                if procedure.module is None:
                    self._externals.setdefault(procedure.name, []).append((unit, procedure.at))

    def locate(self, statement: Statement) -> Location:
        return self.sources.locate(statement.file, statement.line)

    def procedures(self) -> Iterator[Procedure]:
        return (procedure for unit in self.units.values() for procedure in unit.procedures)

    def module(self, name: str) -> Unit:
        return self._only(f"the module `{name}`", self.modules[name])

    def callable_from(self, module: str) -> set[str]:
        """All that a module has itself, and what it passes on from those that it uses whole."""
        shown: dict[str, set[str]] = {}

        def public(name: str) -> set[str]:
            if name not in shown and name in self.modules:
                shown[name] = set()  # a circle is refused when the files are put in order
                contents = self.module(name).contents[name]
                taken = (public(used) - renamed for used, renamed in contents.whole)
                shown[name] = set(filter(contents.shows, contents.names.union(*taken)))
            return shown.get(name, set())

        return self.module(module).contents[module].names | public(module)

    def external(self, name: str) -> Unit:
        return self._only(f"`{name}`", self._externals[name])

    def _only(self, what: str, found: list[tuple[Unit, Statement]]) -> Unit:
        """Copies of one file are one."""
        (first, at), files = found[0], self.sources.files
        for unit, again in found[1:]:
            if files[unit.name] != files[first.name]:
                raise WeatherproofError(
                    "source_ambiguous",
                    f"{what} is also defined at {self.locate(at)}",
                    self.locate(again),
                    "list the file that is not meant under `exclude` in binding.yaml",
                )
        return first

    def order(self, roots: Iterable[Unit]) -> list[Unit]:
        """The roots and all that they need, each after the modules that it uses."""
        uses: dict[str, dict[str, tuple[str, Statement]]] = {}
        pending = list(roots)
        while pending:
            if (unit := pending.pop()).name not in uses:
                uses[unit.name] = self._used(unit)
                pending += [*(self.units[name] for name in uses[unit.name]), *self._linked(unit)]
        while True:
            try:
                graph = {name: sorted(uses[name]) for name in sorted(uses)}
                return [self.units[name] for name in TopologicalSorter(graph).static_order()]
            except CycleError as error:
                self._break(list(reversed(error.args[1])), uses)

    def _used(self, unit: Unit) -> dict[str, tuple[str, Statement]]:
        used: dict[str, tuple[str, Statement]] = {}
        for name, at in sorted(unit.uses, key=lambda use: not use[1].certain):
            if name in unit.modules or name in _OF_COMPILERS.split():
                continue
            if name in self.modules:
                used.setdefault(self.module(name).name, (name, at))
            elif at.certain and not (
                self._has_libraries or unit.reader.conditions.may_replace(name)
            ):
                close = near_miss(name, self.modules) or ""
                hint = (
                    "add its file to the folder; for a library's module, name its folder under "
                    "`libraries: include_folders` in the target's profile"
                )
                message = f"no file here defines the module `{name}`"
                hint = close if close.startswith("did you") else hint
                raise WeatherproofError("module_missing", message, self.locate(at), hint)
        return used

    def _linked(self, unit: Unit) -> Iterator[Unit]:
        """Its submodules, the external procedures that it calls, and the data of its commons."""
        own = {procedure.name for procedure in unit.procedures}
        for name in sorted((unit.called - own) & self._externals.keys()):
            yield self.external(name)
        for name in self.modules:
            if ":" in name and name.partition(":")[0] in unit.modules:
                yield self.module(name)
        if unit.commons:
            others = self.units.values()
            yield from (one for one in others if one.has_block_data and one.commons & unit.commons)

    def _break(self, cycle: list[str], uses: dict[str, dict[str, tuple[str, Statement]]]) -> None:
        """Drop a `use` that the preprocessor may drop too, or else refuse the circle."""
        for user, used in pairwise(cycle):
            if not uses[user][used][1].certain:
                del uses[user][used]
                return
        steps = [uses[user][used] for user, used in pairwise(cycle)]
        raise WeatherproofError(
            "module_cycle",
            "these files use each other's modules, so none can be compiled first",
            self.locate(steps[0][1]),
            "move what they share into a module in a file of its own",
            tuple(f"{self.locate(at)} uses `{name}`" for name, at in steps),
        )
