"""The build runtime at the far end of a link."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from weatherproof.cluster.command import Limits, Outcome
from weatherproof.cluster.remote.agent import Agent
from weatherproof.cluster.runtime import Node, Runtime, describe_cpu
from weatherproof.cluster.sandbox import (
    MOUNTED_FOLDERS,
    TRIES_IF_KILLED,
    RemoteSandbox,
    Sandbox,
    is_system_path,
)
from weatherproof.cluster.schedulers.scheduler import Scheduler
from weatherproof.cluster.toolchain import read_variables
from weatherproof.cluster.tools import gpu
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import KILLED, Gpu, Machine
from weatherproof.schemas.sites import Site

_TRIAL_SEC = 30


class RemoteRuntime(Runtime):
    def __init__(self, name: str, site: Site, node: Node, agent: Agent) -> None:
        super().__init__(name, site, node)
        self._agent = agent
        self._real_names: dict[str, str] = {}

    @classmethod
    async def open(cls, name: str, scheduler: Scheduler, agent: Agent) -> Self:
        action, site = "make a folder for jobs", scheduler.site
        facts, listing = await asyncio.gather(
            agent.ask(action, "describe", "/dev/*", *MOUNTED_FOLDERS),
            agent.ask(action, "variables"),
        )
        root, host, architecture, bubblewrap, usable, page, devices, cpuinfo, *mounts = os.fsdecode(
            facts
        ).split("\0")
        agent.page_bytes = int(page or agent.page_bytes)
        variables = read_variables(listing)
        allocation, granted = scheduler.allocation(variables)
        cores = granted or int(usable)
        sandbox = await _try_sandbox(agent, Path(root), bubblewrap, mounts)
        machine = Machine(
            cpu=describe_cpu(cpuinfo, architecture),
            architecture=architecture,
            cores=cores,
            sandbox=sandbox.description,
            slots=min(site.slots or cores, granted or site.slots or cores),
            allocation=allocation,
            gpu=await _find_gpu(agent, Path(root), variables) if "gpu" in site.executes else None,
        )
        host = variables.get("SLURMD_NODENAME", host)
        node = Node(host, machine, Path(root), sandbox, variables, tuple(devices.splitlines()))
        return cls(name, site, node, agent)

    @property
    def lost(self) -> WeatherproofError | None:
        return self._agent.link.lost

    async def _write(
        self, folder: Path, files: Mapping[str, bytes], executables: Sequence[str]
    ) -> None:
        await self._agent.write(folder, files, executables)

    async def _read(self, folder: Path, name: str, offset: int) -> bytes:
        return await self._agent.read(folder, name, offset)

    async def _take(self, folder: Path, names: Sequence[str]) -> dict[str, bytes]:
        return await self._agent.take(folder, names, self.node.root)

    async def _run(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        limits: Limits,
        cancelled: asyncio.Event,
    ) -> Outcome:
        return await self._agent.run(argv, folder, environment, limits, cancelled)

    async def _spellings(self, paths: Sequence[str]) -> Sequence[str]:
        if self.node.sandbox.bubblewrap is None:
            return paths
        paths = [path for path in paths if path.startswith("/")]
        if new := sorted(set(paths) - set(self._real_names)):
            answer = await self._agent.ask("follow links", "resolve", *new)
            self._real_names.update(zip(new, os.fsdecode(answer).split("\0")[:-1], strict=True))
        names = (*paths, *(self._real_names[path] for path in paths))
        return [name for name in names if not is_system_path(Path(name))]

    async def _release(self) -> None:
        try:
            await self._agent.ask("remove the folder for jobs", "clear_out")
        except WeatherproofError:
            if not self.lost:  # else the agent's guard does it, having lost us too
                raise
        finally:
            await self._agent.link.close()


async def _find_gpu(agent: Agent, root: Path, variables: Mapping[str, str]) -> Gpu | None:
    limits = Limits(time.monotonic() + gpu.QUERY_LIMIT_SEC, resident_bytes=1 << 30)
    environment = gpu.query_environment(variables)
    listing = await agent.run(gpu.QUERY, root / "setups", environment, limits, asyncio.Event())
    return gpu.given_gpu(listing.stdout, variables)


async def _try_sandbox(agent: Agent, root: Path, bubblewrap: str, mounts: list[str]) -> Sandbox:
    """For real: many clusters install bubblewrap and forbid the namespaces that it needs."""
    if not bubblewrap:
        return Sandbox("none: bubblewrap (bwrap) is not installed")
    sandbox, folder = RemoteSandbox("bubblewrap", bubblewrap, tuple(mounts)), root / "setups"
    argv = sandbox.wrap(("/bin/sh", "-c", ":"), folder, ())
    limits = Limits(time.monotonic() + _TRIAL_SEC, resident_bytes=1 << 30)
    for _ in range(TRIES_IF_KILLED):
        trial = await agent.run(argv, folder, {}, limits, asyncio.Event())
        if trial.interruption or trial.exit_code not in KILLED:
            break
    if trial.exit_code == 0:
        return sandbox
    complaint = " ".join(trial.stderr.split())
    return Sandbox(f"none: {complaint or f'bwrap exited with {trial.exit_code}'}")
