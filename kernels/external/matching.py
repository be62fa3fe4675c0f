"""Hold a binding against the spec's signature and the routine's own declarations."""

from dataclasses import dataclass

from weatherproof.kernels.external.layouts import Grid
from weatherproof.kernels.external.ordering import Code
from weatherproof.kernels.external.passing import CallSite, Passed, listed
from weatherproof.kernels.external.survey import Dummy, Procedure
from weatherproof.schemas import binding as stated
from weatherproof.schemas.binding import Keys, LocatedBinding
from weatherproof.schemas.errors import WeatherproofError, near_miss

_EACH = {"column": "columns", "point": "points"}


@dataclass(frozen=True)
class Matched:
    name: str
    module: str | None
    keys: Keys
    procedure: Procedure | None
    passed: tuple[Passed, ...]
    result: Passed | None
    each: str | None


class Matcher:
    def __init__(self, binding: LocatedBinding, code: Code) -> None:
        self.binding, self.code, self.error = binding, code, binding.error

    def call(self, call: stated.Call, keys: Keys, grid: Grid | None) -> Matched:
        """With no grid, it is made outside any call of a function."""
        module, procedure = self._find(call, keys)
        function = call if isinstance(call, stated.Function) else None
        each = function.each if function else None
        if function and procedure and procedure.is_elemental:
            each = "point"
        known = procedure.dummies if procedure and procedure.is_settled else None
        self._check_names(call, keys, known)
        site = CallSite(
            self.binding,
            self.code,
            procedure,
            grid,
            _EACH.get(each or ""),
            function.dimensions if function else None,
        )
        passed = [
            site.passed(name.lower(), (*keys, "arguments", name), said)
            for name, said in call.arguments.items()
        ]
        if module is None and procedure:  # it is called by position
            heading = list(procedure.dummies)
            if all(one.name in heading for one in passed):
                passed.sort(key=lambda one: heading.index(one.name))
        returns = function.returns if function else None
        if procedure is not None and procedure.is_function != (returns is not None):
            sort = "function" if procedure.is_function else "subroutine"
            hint = (
                "remove `returns`" if returns else "under `functions`, add `returns: {out: NAME}`"
            )
            raise self.error((*keys, "routine"), f"`{call.routine}` is a {sort}", hint)
        if returns and (module is None or not returns.output or returns.input):
            message = "`returns` takes only an `out`, and only of a function in a module"
            raise self.error((*keys, "returns"), message)
        result = (
            site.passed("result", (*keys, "returns"), returns, is_result=True) if returns else None
        )
        for role in ("flag", "message"):
            if len(twice := [one for one in passed if one.said.error == role]) > 1:
                raise self.error(twice[1].keys, f"`{twice[0].name}` is already the error {role}")
        return Matched(
            call.routine.lower(), module, keys, procedure, tuple(passed), result, site.each
        )

    def _find(self, call: stated.Call, keys: Keys) -> tuple[str | None, Procedure | None]:
        code, name, module = self.code, call.routine.lower(), call.module and call.module.lower()
        if module is not None and module not in code.modules:
            message = f"no file here defines the module `{call.module}`"
            raise self.error((*keys, "module"), message, near_miss(module, code.modules))
        found: list[tuple[str, str | None, Procedure | None]] = [
            *((one.name, one.module, one) for one in code.procedures()),
            *((*pair, None) for unit in code.units.values() for pair in unit.generics.items()),
        ]
        homes = {home: one for its, home, one in found if its == name and module in (None, home)}
        if module is not None:  # it may pass on another's routine
            if homes or any(its == name for its, _, _ in found):
                return module, homes.get(module)
        elif len(homes) == 1:
            return next(iter(homes.items()))
        if homes:
            message = f"there is more than one `{call.routine}`: " + ", ".join(
                f"in `{home}`" if home else "outside any module" for home in homes
            )
            raise self.error((*keys, "routine"), message, "add `module: NAME`")
        hint = near_miss(name, (its for its, _, _ in found))
        raise self.error((*keys, "routine"), f"no file here defines `{call.routine}`", hint)

    def _check_names(self, call: stated.Call, keys: Keys, known: dict[str, Dummy] | None) -> None:
        seen: list[str] = []
        for name in call.arguments:
            where = self.binding.key(*keys, "arguments", name)
            if name.lower() in seen:
                message = f"`{name}` is given twice, for Fortran ignores case"
                raise WeatherproofError("binding_invalid", message, where)
            if known is not None and name.lower() not in known:
                message = f"`{call.routine}` has no argument `{name}`"
                unbound = known.keys() - map(str.lower, call.arguments)
                raise WeatherproofError(
                    "binding_invalid", message, where, near_miss(name, unbound or known)
                )
            seen.append(name.lower())
        if left := [
            n for n, dummy in (known or {}).items() if n not in seen and not dummy.optional
        ]:
            message = f"nothing is given for {listed(left)} of `{call.routine}`"
            hint = f"add `{left[0]}: ...`; work space or an unwanted result is `{{scratch: true}}`"
            raise self.error((*keys, "arguments"), message, hint)
