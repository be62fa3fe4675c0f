"""Log in to each site and probe it, and refuse before any work one that is unfit."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from weatherproof.conductor.planning.project import Placement, without_a_gpu
from weatherproof.conductor.sites.fingerprints import Fingerprints, SiteMemory
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.kernels.reference.device import cupy_version
from weatherproof.schemas.capacity import usable_cores
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import SiteProbed
from weatherproof.schemas.jobs import Language, Machine
from weatherproof.schemas.sites import Site

if TYPE_CHECKING:
    from weatherproof.cluster.probe import Probed

_REFUSED_LOGINS = ("ssh_auth_failed", "ssh_login_needed")


def require_suitable(placement: Placement, threads: int) -> None:
    """What can be refused without asking the site."""
    name, site = placement.site_name, placement.site
    if placement.language is None and not site.is_local:
        raise WeatherproofError(
            "site_unsuitable",
            f"`{placement.target.target}` needs our own Python, which `{name}` does not have",
            hint="place it on a site with no `host`, `transport` or `scheduler`",
        )
    if placement.target.backend == "cupy":
        cupy_version()
    slots = site.slots or (usable_cores() if site.is_local else None)
    if slots is not None and threads > slots:
        raise WeatherproofError(
            "job_too_wide",
            f"{threads} threads are asked for, and site `{name}` has slots for {slots}",
            hint="ask for fewer threads, or raise the site's `slots` in sites.yaml",
        )


def require_device(placement: Placement, machine: Machine) -> None:
    """A site that is said to have a GPU is believed: if it has none, its runs will say so."""
    if placement.presumed and placement.target.executes == "gpu" and machine.gpu is None:
        raise WeatherproofError(
            "site_unsuitable",
            f"`{placement.target.target}` needs a gpu, and `nvidia-smi` shows none that this "
            "process may use",
            hint=without_a_gpu(placement.target),
        )


class Logins:
    """Sites may share a host, and a host that has refused a login is not asked again."""

    def __init__(self, sites: Iterable[Site]) -> None:
        """Logs in one host at a time and in the foreground, since each may ask for a code."""
        from weatherproof.cluster import transports

        self._refusals: dict[object, WeatherproofError] = {}
        self._turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        for site in (site for site in sites if _host(site) not in self._refusals):
            try:
                transports.log_in(site, interactive=sys.stdin is not None and sys.stdin.isatty())
            except WeatherproofError as error:
                self._refusals[_host(site)] = error

    async def probe(
        self, name: str, site: Site, wanted: Mapping[str, Collection[Language]]
    ) -> list["Probed"]:
        from weatherproof.cluster.probe import probe_toolchains

        host = _host(site) if site.host and site.transport != "ray" else name
        async with self._turns[host]:
            if host in self._refusals:
                raise self._refusals[host]
            try:
                return await probe_toolchains(name, site, wanted)
            except WeatherproofError as error:
                if error.problem.reason in _REFUSED_LOGINS:
                    self._refusals[host] = error
                raise


def _host(site: Site) -> tuple[str | None, str | None]:
    return site.host, site.ssh_config


async def preflight(
    memory: SiteMemory, ledger: Ledger, placements: Sequence[Placement]
) -> Fingerprints:
    """Probe sites side by side. Refuse, with a reason code, any that cannot do what is asked."""
    sites = {placement.site_name: placement.site for placement in placements}
    for placement in placements:
        require_suitable(placement, placement.target.threads)
    logins = Logins(sites.values())
    found: Fingerprints = {}

    async def one(name: str, site: Site) -> None:
        here = [placement for placement in placements if placement.site_name == name]
        wanted: dict[str, set[Language]] = {placement.toolchain: set() for placement in here}
        for placement in here:
            wanted[placement.toolchain] |= {placement.language} if placement.language else set()
        for probed in await logins.probe(name, site, wanted):
            languages = wanted[probed.fingerprint.toolchain]
            for placement in here:
                require_device(placement, probed.fingerprint.machine)
            for language in sorted(languages):
                probed.require(language)
            fingerprint = memory.refresh(site, probed.fingerprint, languages)
            found[name, fingerprint.toolchain] = fingerprint
            ledger.record(SiteProbed(fingerprint=fingerprint))

    answers = await asyncio.gather(*(one(*pair) for pair in sites.items()), return_exceptions=True)
    errors = [answer for answer in answers if answer is not None]
    for error in errors:
        if not isinstance(error, WeatherproofError):
            raise error
    if errors:
        raise _as_one([error for error in errors if isinstance(error, WeatherproofError)])
    return found


def _as_one(errors: Sequence[WeatherproofError]) -> WeatherproofError:
    first, *others = dict.fromkeys(error.problem for error in errors)
    notes = (*first.notes, *(f"also, {other.message} [{other.reason}]" for other in others))
    return WeatherproofError.of(first.model_copy(update={"notes": notes}))
