"""Run a spec's blocks in a scope that sees the language and the spec's direct dependencies."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from weatherproof.kernels.language import statements
from weatherproof.kernels.language.declarations import Declarations
from weatherproof.kernels.language.intrinsics import INTRINSICS
from weatherproof.kernels.language.parsing import parse
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.trace import Trace
from weatherproof.kernels.language.values import SpecError, Value
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import AXES, CLOCK
from weatherproof.schemas.ir import MONITOR_STATEMENTS
from weatherproof.schemas.specs import Source, Spec

_HOMES = {
    "a problem's controlled_spec.md": ("integrate", *MONITOR_STATEMENTS),
    "a problem's controlled_spec.md, or a component's tests.md": ("axis", "sample"),
    "a component's tests.md": ("apply",),
    "tests.md": ("drift", "order", "each", "cross_target", "regression"),
    "a test's `require`, as a whole requirement": ("near", "speedup"),
    "the head of a sweep, as in `for k in upward(z):`": ("upward", "downward"),
}
_ABSENT = {
    **{
        name: ("misplaced", f"`{name}` cannot be used here", f"it belongs in {home}")
        for home, names in _HOMES.items()
        for name in names
    },
    **{
        name: ("unknown_name", f"`{name}` is not defined", "a component takes it as an argument")
        for name in CLOCK
    },
    **{
        name: (
            "unknown_name",
            f"`{name}` is not defined",
            f"it comes with `{axis} = axis(...)`, and a component sees it inside functions only",
        )
        for axis in AXES
        for name in (axis, f"d{axis}")
    },
}
"""Names of the language that only some places have, and the error anywhere else."""

LANGUAGE_NAMES = frozenset({*INTRINSICS, *_ABSENT, "eps"})


def file_of(spec: Spec, name: str = "controlled_spec.md") -> Location:
    return Location(path=str(Path(spec.directory, name)))


def beneath(spec: Spec, closure: Mapping[str, Spec]) -> list[Spec]:
    """All that a spec depends on, dependencies first, however deep the chain."""
    ordered: dict[str, Spec] = {}
    pending = [(spec, iter(spec.dependencies))]
    while pending:
        current, rest = pending[-1]
        following = next((d for d in rest if d.spec_id not in ordered), None)
        if following is None:
            ordered[pending.pop()[0].spec_id] = current
        elif following.spec_kind != "infrastructure":
            pending.append(
                (closure[following.spec_id], iter(closure[following.spec_id].dependencies))
            )
    return list(ordered.values())[:-1]


@dataclass
class Modules:
    trace: Trace
    declarations: Declarations
    exports: dict[str, dict[str, Value]] = field(default_factory=dict)
    """For each dependency that has been run, the names that it defines."""
    members: dict[str, list[str]] = field(default_factory=dict)
    """For each that is a problem, the specs that it sees. It passes on those, and no name."""

    def scope(self, spec: Spec, extra: Mapping[str, Value] | None = None) -> Scope:
        """An empty scope that sees the spec's direct dependencies, by id and by their names."""
        ambient = Scope(
            self.trace,
            self.declarations,
            spec.spec_id,
            Source(code="", location=file_of(spec)),
            names=self.declarations.ambient,
            withheld={name: SpecError(*error) for name, error in _ABSENT.items()},
        )
        imported = ambient.child()
        imported.names.update(extra or {})
        imported.modules = {name: self.exports[name] for name in self._seen_by(spec)}
        owners: dict[str, str] = {}
        for owner, module in imported.modules.items():
            for name, value in module.items():
                if name in owners and imported.names.get(name) is not value:
                    imported.names.pop(name, None)
                    imported.withheld[name] = SpecError(
                        "ambiguous_name",
                        f"both `{owners[name]}` and `{owner}` define `{name}`",
                        f"say which in a formal block: `{name} = {owner}.{name}`",
                    )
                else:
                    owners[name], imported.names[name] = owner, value
        return imported.child()

    def _seen_by(self, spec: Spec) -> list[str]:
        direct = (d.spec_id for d in spec.dependencies if d.spec_id in self.exports)
        return [name for one in direct for name in self.members.get(one, [one])]

    def load(self, spec: Spec) -> Scope:
        """Run the blocks of a component or a profile."""
        scope = self.scope(spec)
        if spec.metadata.spec_kind == "problem":
            self.members[spec.spec_id] = self._seen_by(spec)
            return scope
        # Its names reach its dependents, where one of these would quietly change their meaning.
        scope.reserved = dict.fromkeys(LANGUAGE_NAMES, "a name of the language")
        if spec.blocks or spec.metadata.spec_kind != "profile":
            run_blocks(scope, spec.blocks, spec)
            return scope
        assert scope.parent is not None
        for error in scope.parent.withheld.values():
            raise WeatherproofError(error.reason, error.message, file_of(spec), error.hint)
        return scope.parent


def run_blocks(
    scope: Scope, blocks: Sequence[Source], spec: Spec, file: str = "controlled_spec.md"
) -> None:
    if not blocks:
        raise WeatherproofError(
            "no_formal_block",
            f"`{spec.spec_id}` has no formal block in this file",
            file_of(spec, file),
            "open one with ```python spec; a component's tests need one that calls `apply`",
        )
    for block in blocks:
        statements.run_through(scope.reading(block), _statements(block))


@lru_cache(maxsize=1 << 14)
def _statements(block: Source) -> list[ast.stmt]:
    """A dependency's blocks are run again for each spec above it."""
    return parse(block).body
