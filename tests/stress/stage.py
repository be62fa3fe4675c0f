"""Where trials take place: a small project, on small disks, at a site of any kind.

The driver has a mount namespace and a process namespace to itself. So its disks are nobody
else's, and every process that it can see is one that it started, or a descendant of one.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.cluster import daemons
from tests.cluster.leftovers import living
from tests.cluster.slurm import Slurm
from tests.cluster.sshd import Sshd
from tests.conductor.project import COMMAND

SITES = {
    "local": (None, "none"),
    "fabric": ("fabric", "none"),
    "openssh": ("openssh", "none"),
    "sbatch": ("fabric", "slurm"),
    "srun": ("openssh", "slurm-srun"),
}
STARTS = {"empty": None, "harness": ("run", "harness"), "built": ("run", "--all", "build")}
"""What the workspace holds before a trial. Each is made from the one before, by this command."""
DISKS = ("workspace", "workdir", "tmp")
UNSHARE = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
_INSIDE = "WEATHERPROOF_STRESS"

_SPEC = """\
---
spec_id: NAME
spec_kind: problem
spec_version: 1.0.0
---
# Smoothing, with a spike that comes and goes

```python spec
nx: Int = 16
steps: Int = 40
spike: Real["1"] = 0
x = axis(cells=nx, length=1, boundary=periodic)
u: State[Cell["1"]] = 2 + sin(2 * pi * x)

def step(u, t, dt, n):
    return (u[i - 1] + u[i + 1]) / 2 + where(n == 1600, spike, 0) - where(n == 1900, spike, 0)

integrate(step, steps=steps, dt=0.5 * "s")
bounded(u <= 4)
```
"""
_TESTS = """\
```yaml
cases:
  long: {{nx: 1000, steps: 2000, spike: {spike}}}
tests:
  is_smooth:
    cases: long
    require: [linf(u - 2) <= {limit}]
```
"""
FLAWS = {"bounds": {"spike": 5, "limit": 1}, "requirement": {"spike": 0, "limit": 0.9}}
"""Only the frames from the middle of the run show the first, and only its last state the second."""


def in_namespaces(argv):
    """The shell is the first process there, and so reaps orphans."""
    first = ("sh", "-c", '"$@"; exit $?', "sh")
    return [*daemons.TIED, *UNSHARE, "env", f"{_INSIDE}=1", *first, *argv]


def is_inside():
    return _INSIDE in os.environ and os.getppid() == 1


class Stage:
    def __enter__(self):
        assert is_inside(), "a trial kills processes and fills disks, so it needs its namespaces"
        self._stack = ExitStack()
        self.root = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="stress-")))
        self.project, self.sshd, self.slurm = self.root / "project", None, None
        self.disks = {name: self.project / name for name in DISKS} | {"tmp": self.root / "t"}
        self.environment = os.environ | {"TMPDIR": str(self.disks["tmp"])}
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextmanager
    def set(self, site, start, flaw):
        """A fresh project, on fresh disks."""
        primed, (transport, scheduler) = self._primed(start), SITES[site]
        if scheduler != "none" and self.slurm is None:
            self.slurm = self._stack.enter_context(Slurm())
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self.project)
            for disk in self.disks.values():
                disk.mkdir(parents=True, exist_ok=True)
                subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
                stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
            if primed:
                _copy(primed, self.disks["workspace"])
            self._write_spec("right", spike=0, limit=1)
            self._write_spec("wrong", **FLAWS[flaw])
            self._site, self.sshd = {"scheduler": scheduler}, None
            if transport:
                self.sshd = stack.enter_context(Sshd(slurm=self.slurm, relayed=True))
                self._site |= self.sshd.site(transport)
            self.write_sites()
            self._servers = set(psutil.pids())
            stack.callback(self._clear)
            yield

    def write_sites(self, **keys):
        quick = {"default": {"flags": ["-O0"]}}
        site = {"workdir": str(self.disks["workdir"]), "slots": 2, "toolchains": quick}
        sites = {"sites": {"here": site | self._site | keys}}
        (self.project / "sites.yaml").write_text(json.dumps(sites))

    def processes(self):
        """All that have begun since the stage was set."""
        found = []
        for pid in set(psutil.pids()) - self._servers:
            try:
                found.append(psutil.Process(pid))
            except psutil.NoSuchProcess:
                continue
        return living(found)

    def _clear(self):
        if self.slurm:
            self.slurm.reset()
        for process in self.processes():
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue

    def _write_spec(self, name, **values):
        folder = self.project / "spec" / name
        folder.mkdir(parents=True)
        (folder / "controlled_spec.md").write_text(_SPEC.replace("NAME", name))
        (folder / "tests.md").write_text(_TESTS.format(**values))
        (folder / "deps.yaml").write_text(f"spec_id: {name}\nspec_kind: problem\n")

    def _primed(self, start):
        if STARTS[start] is None:
            return None
        if not (kept := self.root / start).exists():
            before = list(STARTS)[list(STARTS).index(start) - 1]
            with self.set("local", before, "bounds"):
                subprocess.run(
                    [COMMAND, *STARTS[start]],
                    cwd=self.project,
                    env=self.environment,
                    stdout=subprocess.DEVNULL,
                    check=True,
                )
                _copy(self.disks["workspace"], kept)
        return kept


def _copy(source, destination):
    """With its hard links."""
    subprocess.run(["cp", "-aT", source, destination], check=True)
