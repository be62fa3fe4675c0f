"""``interface``: the routines that can stand for a spec's functions, and files to start from."""

import os
from collections.abc import Sequence
from pathlib import Path

from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import DEFAULT_TARGET, PathLike, Project
from weatherproof.conductor.prose.stored import refuse_unaccepted
from weatherproof.kernels.external.describing import describe
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.schemas.binding import BINDING
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.graph import Program
from weatherproof.schemas.interface import Interface
from weatherproof.schemas.specs import Spec


def interface(
    spec: PathLike,
    *,
    target: str = DEFAULT_TARGET,
    functions: Sequence[str] = (),
    within: PathLike | None = None,
    specs: PathLike | None = None,
) -> Interface:
    """By default, of a problem's whole step, or of the functions that a component's tests apply.

    ``within`` names a spec that calls this one, whose calls may need further routines.
    """
    project = Project(specs)
    profile, root = project.target(target), project.find(spec)
    roots = [root] if within is None else [root, project.find(within)]
    closure = resolve(project.catalog, roots)
    refuse_unaccepted(closure, "interface")

    def program(one: Spec) -> Program:
        kind, scheme = one.metadata.spec_kind, compile_spec(one, closure).scheme
        if scheme is None or kind == "infrastructure":
            message = f"{one.spec_id} is no problem or component, so no routine can stand for it"
            raise WeatherproofError(
                "not_replaceable",
                message,
                hint="name one that it selects" if scheme is None else None,
            )
        return scheme.kernel.program

    own, *callers = map(program, roots)
    names = [functions] if isinstance(functions, str) else functions
    return describe(own, profile, names, *callers)


def write_start(described: Interface, folder: Path, *, binding: bool) -> Path:
    """Write the skeleton, or else the binding. Nothing is ever overwritten."""
    path = folder / (BINDING if binding else described.skeleton_name)
    text = binding_of(described) if binding else described.skeleton
    where = Location(path=str(path))
    if os.path.lexists(path):
        hint = "move it, name another folder, or leave out `--out` to print the text"
        raise WeatherproofError("output_exists", "this file is already here", where, hint)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise WeatherproofError(
            "output_unwritable", f"cannot write here: {error.strerror}", where
        ) from error
    return path


def binding_of(described: Interface) -> str:
    if described.binding is None:
        raise WeatherproofError("usage", "a binding is for Fortran", hint="leave out `--binding`")
    return described.binding
