"""Build a spec's Fortran, by the back end's own commands."""

import asyncio
from functools import cache
from pathlib import Path

from tests.kernels.rig import Runner, execute, generate, profile
from weatherproof.cluster.probe import probe
from weatherproof.kernels.backend import Toolbox
from weatherproof.kernels.fortran import backend
from weatherproof.schemas.sites import Site
from weatherproof.schemas.targets import Lowering

CHECKED = ("-O1", "-fcheck=all", "-finit-real=snan", "-finit-integer=-99999")
PLAIN = Lowering(
    store_above=10**6, fuse_below=0, fuse_stages=False, columns=0, calls_apart=False,
    steps_per_sweep=1, fuse_monitors=False,
)  # fmt: skip


@cache
def _site():
    return asyncio.run(probe("here", Site()))


def toolbox(lowering=None, flags=(), precision="float64"):
    changes = {"lowering": lowering or Lowering(), "flags": flags, "precision": precision}
    return Toolbox(profile("fortran_cpu", **changes), _site())


class Built(Runner):
    def __init__(self, scheme, folder, lowering=None, flags=()):
        self.scheme, self.folder = scheme, Path(folder)
        self.tools = toolbox(lowering, flags, scheme.precision)
        self.source = generate(scheme, self.tools)
        execute(backend.gate(self.source, self.tools.site.fortran), self.folder / "gate")
        self.result = execute(backend.build(self.source, self.tools), self.folder / "build")
