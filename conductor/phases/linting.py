"""Where the lint and syntax gates run: beside the conductor, so that Generate needs no site."""

import asyncio
import itertools

from weatherproof.cluster.lease import Lease, open_lease
from weatherproof.conductor.planning.plan import Node
from weatherproof.schemas.jobs import Compiler, Job, JobResult
from weatherproof.schemas.sites import Site

_NAME = "conductor"


class Gates:
    def __init__(self) -> None:
        self._leases: dict[str | None, Lease] = {}
        self._finding: asyncio.Task[Compiler | None] | None = None
        self._numbers = itertools.count()

    def _borrows(self, node: Node) -> bool:
        """Whether the node's own compiler is here, and can be the gate's."""
        compiler = node.fingerprint.fortran if node.fingerprint else None
        return node.placement.site.is_local and bool(compiler and compiler.family == "gfortran")

    async def compiler(self, node: Node) -> Compiler | None:
        """A gfortran on this machine. Without one, the build at the site is the syntax check."""
        if node.backend.LANGUAGE != "fortran":
            return None
        if self._borrows(node):
            return node.tools.site.fortran
        if self._finding is None:
            self._finding = asyncio.create_task(_own_compiler())
        return await asyncio.shield(self._finding)

    async def run(self, node: Node, job: Job) -> JobResult:
        placement, borrows = node.placement, self._borrows(node)
        key = placement.site_name if borrows else None
        if key not in self._leases:
            site = placement.site if borrows else Site()
            modest = site.model_copy(update={"slots": 1, "executes": ("cpu",)})
            self._leases[key] = open_lease(_NAME, modest)
        toolchain = placement.toolchain if borrows else None
        changes = {"job_id": f"lint-{next(self._numbers)}", "toolchain": toolchain}
        return await self._leases[key].run(job.model_copy(update=changes))

    async def close(self) -> None:
        if self._finding is not None:
            self._finding.cancel()
            await asyncio.wait([self._finding])
        for lease in self._leases.values():
            await lease.close()


async def _own_compiler() -> Compiler | None:
    from weatherproof.cluster.probe import probe

    compiler = (await probe(_NAME, Site())).fortran
    return compiler if compiler and compiler.intrinsic_modules else None  # only a good gfortran
