"""``probe``: run a candidate once for each probe of a check file, and judge what it gives."""

import asyncio
import itertools
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Final

from weatherproof.actors.probes import answers, card, jobs, plans
from weatherproof.actors.probes.outputs import Outputs, read_outputs
from weatherproof.actors.probes.plans import Checks as Checks
from weatherproof.cluster.lease import Lease, open_lease
from weatherproof.cluster.sandbox import is_system_path
from weatherproof.conductor.blocking import run_to_end
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.jobs import JobResult
from weatherproof.schemas.probes import Probe, ProbeReport
from weatherproof.schemas.sites import LOCAL, Site, Sites, load_sites

PathLike = str | os.PathLike[str]
_GRAVEST_FIRST: Final = ("fail", "error", "pass")


def load_checks(checks: PathLike) -> Checks:
    return plans.load_checks(Path(checks))


def rule_card(checks: PathLike) -> str:
    """The criteria of a check file in words, as Markdown."""
    return card.render(load_checks(checks))


def probe(
    checks: PathLike,
    candidate: PathLike | None = None,
    *,
    only: Sequence[str] = (),
    site: str | None = None,
    sites: PathLike | None = None,
    address: str | None = None,
) -> ProbeReport:
    """Run a check file against a program, or the folder that holds it: by default, its own.

    Whatever the candidate does is an answer. A bad check file or a lost site is an error.
    """
    loaded = load_checks(checks)
    _choose(loaded, only)  # before any site is asked
    place = loaded.path.parent if candidate is None else Path(candidate)
    parcel = jobs.pack(loaded.file.candidate, place)

    async def work() -> ProbeReport:
        async with at_site(site, sites, address) as bench:
            return await bench.probe(loaded, parcel, only)

    return run_to_end(work)


class Bench:
    """A site that is held for any number of candidates."""

    def __init__(self, name: str, site: Site, lease: Lease) -> None:
        self.name, self.site, self.lease = name, site, lease
        self.here = site.is_local and not site.toolchain()[1].setup
        """Whether jobs use our own Python."""
        self._ids = (f"probe-{number}" for number in itertools.count())

    async def probe(
        self,
        checks: Checks,
        parcel: jobs.Parcel,
        only: Sequence[str] = (),
        *,
        needs_sandbox: bool = False,
    ) -> ProbeReport:
        how, chosen = checks.file.candidate, _choose(checks, only)
        probes = {_key(one): one for plan in chosen for one in plan.probes}
        made = (
            jobs.job_for(how, parcel, p, next(self._ids), here=self.here) for p in probes.values()
        )
        work = [job.model_copy(update={"needs_sandbox": needs_sandbox}) for job in made]
        ended = await asyncio.gather(*map(self.lease.run, work), return_exceptions=True)
        results: dict[str, JobResult] = {}
        for key, result in zip(probes, ended, strict=True):
            if isinstance(result, BaseException):
                raise result
            results[key] = result

        @lru_cache(maxsize=8)
        def read(key: str) -> Outputs:
            data = jobs.written(how, parcel, results[key])
            return read_outputs(jobs.output_name(how), data, answers.wanted(chosen))

        judges = (answers.Judge(plan, how.layout, lambda one: read(_key(one))) for plan in chosen)
        findings = tuple(finding for judge in judges for finding in judge.findings())
        seen = {finding.status for finding in findings}
        records = [record for result in results.values() for record in result.commands]
        readable = (*work[0].readable, *self.site.toolchain()[1].readable)
        sandboxes = {record.sandbox for record in records}
        return ProbeReport(
            status=next((one for one in _GRAVEST_FIRST if one in seen), "warn"),
            findings=findings,
            site=self.name,
            seconds=round(sum(record.seconds for record in records), 3),
            notes=_exposure(checks.path, sandboxes, readable if self.site.is_local else None),
        )


@asynccontextmanager
async def at_site(
    site: str | None = None, sites: PathLike | None = None, address: str | None = None
) -> AsyncIterator[Bench]:
    """The lease is held here and not by an actor, so only a site on Ray needs Ray."""
    known = load_sites(None if sites is None else Path(sites))
    name = LOCAL if site is None else site
    place = (Sites() if site is None and LOCAL not in known.sites else known).site(name)
    with ExitStack() as stack:
        if place.transport == "ray":
            from weatherproof.cluster.engine.session import open_engine

            engine = open_engine(address=address or "default", dashboard=False, workers=0)
            stack.callback(engine.stop)
            await engine.start()
        elif not place.is_local:
            from weatherproof.cluster.transports import log_in

            log_in(place, interactive=sys.stdin is not None and sys.stdin.isatty())
        async with open_lease(name, place) as lease:
            yield Bench(name, place, lease)


def _key(one: Probe) -> str:
    return jobs.describe(dict(sorted(one.items())))


def _choose(checks: Checks, only: Sequence[str]) -> list[plans.Plan]:
    ids, names = [plan.check.id for plan in checks.plans], [only] if isinstance(only, str) else only
    for name in (name for name in names if name not in ids):
        raise WeatherproofError("usage", f"there is no check `{name}`", hint=near_miss(name, ids))
    return [plan for plan in checks.plans if not names or plan.check.id in names]


def _exposure(path: Path, sandboxes: set[str], readable: Sequence[str] | None) -> tuple[str, ...]:
    """The check file is in no job. Say so if a candidate could still open it where it lies."""
    for lack in sorted(one for one in sandboxes if one.startswith("none:")):
        cause = lack.removeprefix("none:").strip()
        return (f"the candidate ran with no sandbox, and could read your files there: {cause}",)
    real = path.resolve()
    if readable is not None and (
        is_system_path(real) or any(real.is_relative_to(Path(one).resolve()) for one in readable)
    ):
        return ("the check file is in a folder that the sandbox lets the candidate read",)
    return ()
