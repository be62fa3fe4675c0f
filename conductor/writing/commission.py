"""What a model is asked to write for one spec. All of it follows from the kernel's program."""

from dataclasses import dataclass

from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.planning.sources import Supplied, backend_with
from weatherproof.kernels.backend import Files
from weatherproof.kernels.external import Sources, language_of
from weatherproof.kernels.external.definition import define, reached
from weatherproof.kernels.external.describing import describe
from weatherproof.kernels.external.screening import as_sources
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.routines import routines
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import Program
from weatherproof.schemas.interface import Interface
from weatherproof.schemas.targets import Target


@dataclass(frozen=True)
class Commission:
    compiled: Compiled
    target: Target
    program: Program
    interface: Interface
    definition: str

    @property
    def identity(self) -> str:
        return content_id(self.interface.skeleton, self.definition)

    def supplied(self, sources: Sources) -> Supplied:
        functions = tuple(dict.fromkeys(one.function for one in self.interface.routines))
        return Supplied(self.program.name, sources, self.compiled.scheme.kernel.program, functions)

    def bundle(self, sources: Sources) -> Files:
        """Raises unless they hold just the routines that were asked for."""
        backend = backend_with(self.target, [self.supplied(sources)])
        bundle = backend.generate(self.program, None, self.target)
        asked = {one.name for one in self.interface.routines}
        found = {one.name for one in backend.routines(self.program).signatures}
        for name in sorted(asked - found):
            raise WeatherproofError("routine_missing", f"there is no routine `{name}`")
        for name in sorted(found - asked):
            raise WeatherproofError("source_ambiguous", f"a helper may not be called `{name}`")
        return bundle


def commission(compiled: Compiled, target: Target) -> Commission:
    """Raises ``not_replaceable`` or ``source_language``, with why a model cannot write it."""
    spec_id, kind = compiled.spec.spec_id, compiled.spec.metadata.spec_kind
    if kind not in ("problem", "component"):
        what = "a profile, which has no kernel" if kind == "profile" else "a harness"
        raise _refusal(f"{spec_id} is {what}")
    language_of(target)
    if compiled.bodiless:
        raise _refusal(f"{spec_id} gives no definition of `{compiled.bodiless[0]}`")
    program = narrowed(compiled.scheme, target.precision).kernel.program
    served = routines(program, spec_id)
    # Such a function has its tests' own formulas compiled into it, which no writer may see.
    generic = {
        one.signature.function
        for number, one in served.calls.items()
        if any(program.functions[at].in_tests for at in reached(program, number))
    }
    chosen: list[str] = []
    if generic:
        chosen = [one.function for one in served.signatures if one.function not in generic]
        if not chosen:
            raise _refusal(f"`{min(generic)}` of {spec_id} is given a function by its caller")
        served = routines(program, spec_id, chosen)
    interface = describe(program, target, chosen)
    found = Commission(compiled, target, program, interface, define(program, served))
    found.bundle(as_sources(compiled.folder, {interface.skeleton_name: interface.skeleton}))
    return found


def _refusal(why: str) -> WeatherproofError:
    hint = "name a problem or component whose functions are all defined, such as one that uses it"
    return WeatherproofError("not_replaceable", why, hint=hint)
