"""``submit``: check a run here, and hand it to a cluster with just the files that it needs."""

import base64
import secrets
import tempfile
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.conductor.planning.project import DEFAULT_TARGET, PathLike, Project
from weatherproof.conductor.prose.stored import refuse_unaccepted
from weatherproof.conductor.running import check_request, request_for
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.submissions.following import Submission, send
from weatherproof.kernels.reading import SPEC_FILES
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level, Spec
from weatherproof.schemas.submissions import SITES_FILE, SOURCES_FOLDER, SPECS_FOLDER, RunRequest
from weatherproof.schemas.verdicts import Phase


def submit(
    spec: PathLike | None = None,
    phase: Phase = "validate",
    *,
    all_specs: bool = False,
    targets: Sequence[str] = (),
    sources: Sequence[PathLike] = (),
    with_deps: bool = True,
    site: str | Sequence[str] | None = None,
    toolchains: Sequence[str] = (),
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    remote_workspace: str | None = None,
    level: Level = DEFAULT_LEVEL,
    force: bool = False,
    keep_going: bool = False,
    allow_warn: bool = False,
    tuning: bool = True,
    address: str | None = None,
) -> Submission:
    """Start ``run`` on a cluster's head, and return at once.

    A spec that does not resolve or compile is refused here, while its author is still present.
    """
    check_request(spec, phase, level, all_specs=all_specs)
    targets, toolchains, site = (
        (names,) if isinstance(names, str) else tuple(names or ())
        for names in (targets, toolchains, site)
    )
    project = Project(specs)
    roots = project.everything() if spec is None else [project.find(spec)]
    placements = project.place(targets, site, sites, toolchains, runs=phase == "validate")
    options = Options(phase, with_deps, level=level)
    resolved = request_for(project, roots, placements, options, None, sources=sources)
    refuse_unaccepted(resolved.closure, "submit")
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as scratch:
        for compiled in resolved.compile(scratch, lenient=all_specs).compiled.values():
            if compiled.problem is not None:
                raise WeatherproofError.of(compiled.problem)

    files = {name: _read(path) for name, path in _files(project, resolved.closure.values(), sites)}
    own = {f"{SOURCES_FOLDER}/{n}": offer.sources for n, offer in enumerate(resolved.offers, 1)}
    files |= {
        f"{folder}/{name}": base64.b64encode(content).decode()
        for folder, one in own.items()
        for name, content in one.files.items()
    }
    request = RunRequest(
        weatherproof=version("weatherproof"),
        job_id=f"wp-{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(4)}",
        files=files,
        spec=None if all_specs else roots[0].spec_id,
        phase=phase,
        targets=targets,
        sources=tuple(own),
        toolchains=toolchains,
        site=site,
        level=level,
        with_deps=with_deps,
        force=force,
        keep_going=keep_going,
        allow_warn=allow_warn,
        tuning=tuning,
        workspace=remote_workspace,
    )
    summary = f"{request.spec or 'all specs'} on {', '.join(targets or [DEFAULT_TARGET])}"
    return send(request, summary, address)


def _files(
    project: Project, closure: Iterable[Spec], sites: PathLike | None
) -> list[tuple[str, Path]]:
    """Each by its name in the project that the cluster sees. It has the library already."""
    library = LIBRARY.resolve()
    wanted = [
        (f"{SPECS_FOLDER}/{spec.spec_id}/{name}", spec.directory / name)
        for spec in closure
        if not spec.directory.resolve().is_relative_to(library)
        for name in (*SPEC_FILES, *spec.images, *spec.data)
    ]
    wanted += [
        (f"{SPECS_FOLDER}/targets/{path.name}", path)
        for path in sorted((project.folder / "targets").glob("*.y*ml"))
    ]
    wanted.append((SITES_FILE, Path(sites or SITES_FILE)))
    return [(name, path) for name, path in wanted if path.exists()]


def _read(path: Path) -> str:
    try:
        return base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise WeatherproofError(
            "file_unreadable",
            f"cannot read this file: {error.strerror}",
            Location(path=str(path)),
            "check the path and its permissions",
        ) from error
