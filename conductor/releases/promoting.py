"""``promote``: publish what has already passed. It runs nothing, and contacts no site."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning.project import DEFAULT_TARGET, PathLike, Project
from weatherproof.conductor.prose.stored import refuse_unaccepted
from weatherproof.conductor.releases.admitting import admit
from weatherproof.conductor.releases.gathering import package, release_id, source_of
from weatherproof.conductor.releases.shelf import Shelf
from weatherproof.conductor.running import request_for
from weatherproof.conductor.store.workspace import RELEASED, Workspace
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.releases import Promotion
from weatherproof.schemas.specs import DEFAULT_LEVEL, Spec


def promote(
    spec: PathLike,
    *,
    target: str = DEFAULT_TARGET,
    sources: Sequence[PathLike] = (),
    producer: Literal["builtin", "model"] = "builtin",
    site: str | None = None,
    toolchain: str | None = None,
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    releases: PathLike = "releases",
    allow_warn: bool = False,
    tuning: bool = True,
    address: str | None = None,
) -> Promotion:
    """Publish a spec whose whole closure has passed, as source that builds with no Python.

    Anything less is refused with a ``WeatherproofError`` that says what to run.
    """
    project = Project(specs)
    root = project.find(spec)
    _refuse_what_has_no_library(project, root, target)
    named = [site] if site else None
    placements = project.place([target], named, sites, toolchain or (), tuning=tuning)
    options = Options(producer=producer)
    request = request_for(project, [root], placements, options, releases, sources=sources)
    refuse_unaccepted(request.closure, "promote")
    levels = (test.level for one in request.closure.values() for test in one.tests.tests)
    level = max([DEFAULT_LEVEL, *levels])
    rerun = _command(
        spec,
        [sources] if isinstance(sources, str | os.PathLike) else sources,
        target=target != DEFAULT_TARGET and target,
        producer=producer != "builtin" and producer,
        level=level != DEFAULT_LEVEL and level,
        site=site,
        toolchain=toolchain,
        sites=sites,
        specs=specs,
        workspace=str(workspace) != "workspace" and workspace,
        releases=str(releases) != "releases" and releases,
        address=address,
    )
    rerun += " --no-tuning" * (not tuning)
    if not os.path.lexists(Path(workspace, "workspace.json")):
        message = f"nothing has been run in the workspace `{workspace}`"
        raise WeatherproofError("not_certified", message, hint=f"run `{rerun}`")
    with Workspace(Path(workspace)) as store:
        nodes = request.remembered(store, address)
    admitted = admit(nodes, rerun, allow_warn=allow_warn)

    with Workspace(Path(workspace)) as store:  # so that `gc` need not be told where the release is
        for stored in admitted.verdicts.values():
            store.replace(store.root / RELEASED / str(stored.verdict.basis), f"{root.spec_id}\n")

    # A target that is validated at several sites must pass at all, and is released from the first.
    closure = [node for node in nodes if node.placement.key == placements[0].key]
    source, metadata = source_of(closure[-1]), root.metadata
    path = (metadata.spec_kind, metadata.domain, metadata.family, root.spec_id, target)
    release, created = Shelf(Path(releases)).publish(
        "/".join((*path, release_id(closure, source))), lambda: package(closure, admitted, source)
    )
    return Promotion(
        **release.record.model_dump(include=set(Promotion.model_fields)),
        status="warn" if release.record.warnings else "pass",
        path=release.folder,
        created=created,
    )


def _refuse_what_has_no_library(project: Project, root: Spec, name: str) -> None:
    kind, target = root.metadata.spec_kind, project.target(name)
    if kind not in ("problem", "component"):
        what = "a profile, which has no kernel" if kind == "profile" else "a target's harness"
        message = f"`{root.spec_id}` is {what}"
        raise WeatherproofError("usage", message, hint="promote a problem that uses it")
    if target.emulated:
        message = f"`{name}` is emulated, which certifies no device"
        hint = f"run `weatherproof run {root.spec_id} --target cpp_gpu` on a GPU, and promote that"
        raise WeatherproofError("not_certified", message, hint=hint)
    if target.backend not in ("fortran", "cuda"):
        message = f"`{name}` is an interpreter, and has no source to release"
        raise WeatherproofError("usage", message, hint="promote `fortran_cpu` or `cpp_gpu`")


def _command(spec: PathLike, sources: Sequence[PathLike], **options: object) -> str:
    words = ["weatherproof", "run", str(spec)]
    for option, value in (*(("source", folder) for folder in sources), *options.items()):
        words += [f"--{option}", str(value)] * bool(value)
    return shlex.join(words)
