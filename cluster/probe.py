"""Find out what a site is and what it can run, before any work is sent there."""

import asyncio
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from weatherproof.cluster.lease import open_lease
from weatherproof.cluster.tools.cuda import find_cuda, require_cuda
from weatherproof.cluster.tools.cxx import find_cxx, require_cxx
from weatherproof.cluster.tools.fortran import find_fortran, require_fortran
from weatherproof.cluster.tools.search import Search
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.jobs import Compiler, Fingerprint, Language
from weatherproof.schemas.sites import LOCAL, Site

_FIND = {"fortran": find_fortran, "cuda": find_cuda, "cxx": find_cxx}
_REQUIRE = {"fortran": require_fortran, "cuda": require_cuda, "cxx": require_cxx}


@dataclass(frozen=True)
class Probed:
    """One toolchain. A compiler that is broken is left out of its fingerprint."""

    fingerprint: Fingerprint
    broken: Mapping[Language, Problem]
    local: bool
    """Whether a compiler that is installed beside Weatherproof would be found."""

    def require(self, language: Language) -> Compiler:
        """Raises, with the remedy, unless the compiler is there and will do."""
        if language in self.broken:
            raise WeatherproofError.of(self.broken[language])
        return _REQUIRE[language](self.fingerprint, local=self.local)


async def probe(
    name: str,
    site: Site,
    toolchain: str | None = None,
    *,
    languages: Sequence[Language] = ("fortran",),
) -> Fingerprint:
    """Only these languages' compilers are looked for, so another that is broken is no obstacle."""
    (found,) = await probe_toolchains(name, site, {site.toolchain(toolchain)[0]: languages})
    for problem in found.broken.values():
        raise WeatherproofError.of(problem)
    return found.fingerprint


async def probe_toolchains(
    name: str, site: Site, wanted: Mapping[str, Collection[Language]]
) -> list[Probed]:
    """Look for these languages' compilers in each toolchain. Raises if the site is at fault.

    This never waits in a queue: behind a scheduler, it is the login node that answers.
    """
    direct = site
    if site.scheduler != "none":
        async with open_lease(name, site) as queued:
            await queued.check()
        direct = site.model_copy(
            update={
                "scheduler": "none",
                "scheduler_directives": (),
                "slots": 1,
                "executes": ("cpu",),
            }
        )
    async with open_lease(name, direct) as lease:
        await lease.check()
        machine = await lease.machine()

        pairs = [(toolchain, each) for toolchain in wanted for each in wanted[toolchain]]
        searches = (_FIND[each](Search(lease, name, site, chain, each)) for chain, each in pairs)
        answers = await asyncio.gather(*searches, return_exceptions=True)

    def one(toolchain: str) -> Probed:
        compilers: dict[str, Compiler | None] = {}
        broken: dict[Language, Problem] = {}
        for language in wanted[toolchain]:
            answer = answers[pairs.index((toolchain, language))]
            if isinstance(answer, WeatherproofError):
                broken[language] = answer.problem
            elif isinstance(answer, BaseException):
                raise answer
            else:
                compilers[language] = answer
        bare = Fingerprint(site=name, toolchain=toolchain, machine=machine)
        local = site.is_local and not site.toolchain(toolchain)[1].setup
        return Probed(bare.model_copy(update=compilers), broken, local)

    return list(map(one, wanted))


if __name__ == "__main__":  # set-up asks whether it has to get a compiler
    try:
        print(require_fortran(asyncio.run(probe(LOCAL, Site()))).command)
    except WeatherproofError as error:
        sys.exit(str(error))
