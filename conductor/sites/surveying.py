"""``sites``: probe every site side by side, and say what each can run."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from weatherproof.cluster.engine.session import open_engine
from weatherproof.cluster.probe import Probed
from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.planning.project import PathLike, Placement, Project
from weatherproof.conductor.sites import preflight
from weatherproof.conductor.sites.fingerprints import SiteMemory
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.kernels.backend import Toolbox, backend_for
from weatherproof.schemas.base import Model
from weatherproof.schemas.compilers import FAMILIES
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.jobs import Language, Machine
from weatherproof.schemas.sites import Device, Site
from weatherproof.schemas.targets import Target

_LANGUAGES: tuple[Language, ...] = get_args(Language)


class CompilerReport(Model):
    command: str
    family: str
    version: str


class ToolchainReport(Model):
    name: str
    fortran: CompilerReport | None = None
    tested: bool = False
    """Whether our flags for this family of Fortran compiler have ever been run."""
    cuda: CompilerReport | None = None
    cxx: CompilerReport | None = None
    lacks: dict[Language, Problem] = {}
    """Why it has no compiler that will do, for each language that lacks one."""
    problem: Problem | None = None
    """The first of those that it names, or without which the site can run nothing compiled."""


class SiteReport(Model):
    name: str
    reached_by: str
    machine: Machine | None = None
    """Behind a scheduler, the login node."""
    executes: tuple[Device, ...] = ()
    """As the sites file says; with none, as the probe found."""
    toolchains: tuple[ToolchainReport, ...] = ()
    targets: tuple[str, ...] = ()
    builds: tuple[str, ...] = ()
    """The targets that it can build, and has not the device to run."""
    problem: Problem | None = None


class SiteSurvey(Model):
    status: Literal["pass", "error"]
    sites: tuple[SiteReport, ...]


def probe_sites(
    names: Sequence[str] = (),
    *,
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    address: str | None = None,
) -> SiteSurvey:
    """Probe the named sites, or all. A workspace that exists learns what they are now."""
    project = Project(specs)
    known = project.sites(sites)
    chosen = {name: known.site(name) for name in ([names] if isinstance(names, str) else names)}
    with ExitStack() as stack:
        exists = Path(workspace, "workspace.json").exists()
        store = stack.enter_context(Workspace(Path(workspace))) if exists else None
        reports = run_to_end(
            partial(
                _survey, chosen or known.sites, project.targets(), store, address, known.presumed
            )
        )
    troubled = any(r.problem or any(t.problem for t in r.toolchains) for r in reports)
    return SiteSurvey(status="error" if troubled else "pass", sites=tuple(reports))


async def _survey(
    sites: dict[str, Site],
    targets: Sequence[Target],
    store: Workspace | None,
    address: str | None,
    presumed: bool,
) -> list[SiteReport]:
    logins = preflight.Logins(sites.values())
    engine = open_engine(address=address or "default", dashboard=False, workers=0)

    async def one(name: str, site: Site) -> SiteReport:
        report = SiteReport(name=name, reached_by=site.describe())
        toolchains = list(site.toolchains) or [site.toolchain()[0]]
        try:
            if site.transport == "ray":
                await engine.start()
            answers = await logins.probe(name, site, dict.fromkeys(toolchains, _LANGUAGES))
        except WeatherproofError as error:
            return report.model_copy(update={"problem": error.problem})
        if store is not None:
            for probed in answers:
                SiteMemory(store, address).refresh(site, probed.fingerprint, _LANGUAGES)
        default = answers[0]  # which a plain `run` would use
        machine = default.fingerprint.machine
        devices = [d for d in site.executes if d == "cpu" or machine.gpu or not presumed]
        built = [t for t in targets if _can_build(Placement(t, name, site, toolchains[0]), default)]
        runs = [target for target in built if target.executes in devices]
        found = {
            "machine": machine,
            "executes": tuple(devices),
            "toolchains": tuple(_toolchain(site, devices, probed) for probed in answers),
            "targets": tuple(target.target for target in runs),
            "builds": tuple(t.target for t in built if t not in runs and backend_for(t).LANGUAGE),
        }
        return report.model_copy(update=found)

    try:
        return await asyncio.gather(*(one(*pair) for pair in sites.items()))
    finally:
        engine.stop()


def _toolchain(site: Site, devices: Sequence[Device], probed: Probed) -> ToolchainReport:
    name, chosen = site.toolchain(probed.fingerprint.toolchain)
    found: dict[Language, CompilerReport] = {}
    lacks: dict[Language, Problem] = {}
    for language in _LANGUAGES:
        try:
            one = probed.require(language)
            found[language] = CompilerReport(
                command=one.command, family=one.family, version=one.version
            )
        except WeatherproofError as error:
            lacks[language] = error.problem
    called_for = {"fortran": "cpu" in devices, "cuda": "cpu" not in devices, "cxx": False}
    faults = (lacks[each] for each in lacks if called_for[each] or chosen.named(each))
    fortran = found.get("fortran")
    return ToolchainReport(
        name=name,
        fortran=fortran,
        tested=fortran is not None and FAMILIES[fortran.family].tested,
        cuda=found.get("cuda"),
        cxx=found.get("cxx"),
        lacks=lacks,
        problem=next(faults, None),
    )


def _can_build(placement: Placement, probed: Probed) -> bool:
    target, flags = placement.target, placement.site.toolchain(placement.toolchain)[1].flags
    try:
        preflight.require_suitable(placement, target.threads)
        if placement.language is not None:
            probed.require(placement.language)
        backend_for(target).describe_tools(Toolbox(target, probed.fingerprint, flags))
    except WeatherproofError:
        return False
    return True
