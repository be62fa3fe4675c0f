"""``qualify`` for one spec, or for all."""

from collections.abc import Callable

from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import PathLike, Project
from weatherproof.conductor.prose.stored import formal_closure
from weatherproof.conductor.qualifying.gauntlet import Gauntlet
from weatherproof.conductor.running import check_request
from weatherproof.conductor.store.paths import absolute
from weatherproof.kernels.language.compiler import compile_traced
from weatherproof.kernels.mutation.mutants import mutants, sampled
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.qualification import (
    DEFAULT_LIMIT,
    DEFAULT_SAMPLE,
    Qualification,
    SpecQualification,
)
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level, Spec


def qualify(
    spec: PathLike | None = None,
    *,
    all_specs: bool = False,
    level: Level = DEFAULT_LEVEL,
    sample: int = DEFAULT_SAMPLE,
    seed: int = 0,
    limit: float = DEFAULT_LIMIT,
    at_least: float | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    on_event: Callable[[SpecQualification], None] | None = None,
) -> Qualification:
    """Seed faults in a spec's kernel, one at a time, and find which of them its tests catch.

    At most ``sample`` are tried for each spec. A test that would take the interpreter more than
    ``limit`` seconds is left out. Nothing is written; ``workspace`` is read for a spec in prose.
    """
    check_request(spec, "validate", level, all_specs=all_specs)
    for is_valid, rule in (
        (sample >= 1, "`sample` must be at least 1"),
        (seed >= 0, "`seed` cannot be negative"),
        (limit > 0, "`limit` must be a positive number of seconds"),
        (at_least is None or 0 <= at_least <= 100, "`at-least` is a percentage, from 0 to 100"),
    ):
        if not is_valid:
            raise WeatherproofError("usage", rule)
    project = Project(specs)

    def one(root: Spec) -> SpecQualification:
        closure = formal_closure(absolute(workspace), resolve(project.catalog, [root]))
        ir, trace = compile_traced(closure[root.spec_id], closure)
        if (scheme := ir.scheme) is None:
            message = f"`{root.spec_id}` is a profile, which has no kernel"
            raise WeatherproofError("usage", message, hint="qualify each of its components")
        if scheme.bodiless:
            message = f"`{scheme.bodiless[0]}` has no body, so the interpreter cannot run it"
            raise WeatherproofError("source_needed", message, hint="only a body can be mutated")
        lowest = min(test.level for test in scheme.tests if test.require)
        gauntlet = Gauntlet(scheme.through(max(level, lowest)), seed, limit)
        everything = mutants(scheme, trace)
        return SpecQualification(
            spec_id=root.spec_id,
            possible=len(everything),
            mutants=tuple(map(gauntlet.judge, sampled(everything, sample, seed))),
            left_out=gauntlet.left_out,
        )

    roots = [project.find(spec)] if spec is not None else project.everything()
    results = []
    for root in (r for r in roots if not all_specs or r.metadata.spec_kind != "profile"):
        try:
            results.append(one(root))
        except WeatherproofError as error:
            if not all_specs:
                raise
            results.append(SpecQualification(spec_id=root.spec_id, problem=error.problem))
        if on_event:
            on_event(results[-1])
    return Qualification(seed=seed, at_least=at_least, specs=tuple(results))
