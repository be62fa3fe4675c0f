"""The lease on this machine, whose runtime reaches files and processes directly."""

import asyncio
import errno
import os
import platform
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

from weatherproof.cluster.admission import RuntimeLease
from weatherproof.cluster.command import SPAWNING, Cancellation, Limits, Outcome, run_command
from weatherproof.cluster.process_tree import remove_folder
from weatherproof.cluster.runtime import Node, Runtime, describe_cpu, folder_trouble
from weatherproof.cluster.sandbox import find_sandbox
from weatherproof.cluster.tools import gpu
from weatherproof.cluster.watchdog import WatchedFolder, is_full
from weatherproof.cluster.workdir import local_workdir
from weatherproof.schemas.capacity import usable_cores
from weatherproof.schemas.jobs import Gpu, Machine
from weatherproof.schemas.sites import Site


class LocalLease(RuntimeLease):
    async def check(self) -> None:
        await self.machine()

    async def _open_runtime(self) -> Runtime:
        making = asyncio.create_task(asyncio.to_thread(_open_folder, self._name, self._site))
        try:
            return LocalRuntime(self._name, self._site, *await asyncio.shield(making))
        except asyncio.CancelledError:
            root, _ = await making
            root.close()
            raise


class LocalRuntime(Runtime):
    def __init__(self, name: str, site: Site, root: WatchedFolder, node: Node) -> None:
        super().__init__(name, site, node)
        self._root, self._workdir = root, root.path.parent
        # Apart from the loop's own threads, so that a read never queues behind a long job.
        commands = node.machine.slots + len(site.toolchains)
        self._threads = ThreadPoolExecutor(commands, thread_name_prefix=f"job-{name}")

    async def _write(
        self, folder: Path, files: Mapping[str, bytes], executables: Sequence[str]
    ) -> None:
        def write() -> None:
            folder.mkdir(mode=0o700, parents=True)
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with SPAWNING if name in executables else nullcontext():
                    (folder / name).write_bytes(content)
            for name in executables:
                (folder / name).chmod(0o700)

        with _explaining(self._name, self._workdir, f"write the files of job `{folder.name}`"):
            await asyncio.to_thread(write)

    async def _read(self, folder: Path, name: str, offset: int) -> bytes | None:
        with _explaining(self._name, self._workdir, f"read `{name}` of job `{folder.name}`"):
            return await asyncio.to_thread(_read_inside, folder, name, offset)

    async def _take(self, folder: Path, names: Sequence[str]) -> dict[str, bytes]:
        def take() -> dict[str, bytes]:
            try:
                found = {name: _read_inside(folder, name, 0) for name in names}
            finally:
                remove_folder(folder)
            return {name: content for name, content in found.items() if content is not None}

        with _explaining(self._name, self._workdir, f"collect job `{folder.name}`"):
            return await asyncio.to_thread(take)

    async def _run(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        limits: Limits,
        cancelled: asyncio.Event,
    ) -> Outcome:
        cancellation = Cancellation()

        def run() -> Outcome:
            outcome = run_command(argv, folder, environment, limits, cancellation)
            if not outcome.interruption and is_full(folder):  # a file may have been cut short
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return outcome

        relay = asyncio.create_task(cancelled.wait())
        relay.add_done_callback(lambda _: cancellation.request())
        try:
            with _explaining(self._name, self._workdir, f"run job `{folder.name}`"):
                return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        finally:
            relay.cancel()
            cancellation.request()  # if the loop is being shut down, the thread must end too

    async def _release(self) -> None:
        self._threads.shutdown(wait=False)
        with _explaining(self._name, self._workdir, "remove the folder for jobs"):
            await asyncio.to_thread(self._root.close)


def _open_folder(name: str, site: Site) -> tuple[WatchedFolder, Node]:
    with _explaining(name, site.workdir, "find the folder for jobs"):
        workdir = local_workdir(name, site, tempfile.gettempdir())
    with _explaining(name, workdir, "make a folder for jobs"):
        root = WatchedFolder(workdir)
        try:
            sandbox, cores = find_sandbox(root.path), usable_cores()
            machine = Machine(
                cpu=describe_cpu(Path("/proc/cpuinfo").read_text(), platform.machine()),
                architecture=platform.machine(),
                cores=cores,
                sandbox=sandbox.description,
                slots=site.slots or cores,
                gpu=_find_gpu(root.path) if "gpu" in site.executes else None,
            )
        except BaseException:
            root.close()
            raise
    devices = tuple(map(str, Path("/dev").iterdir()))
    return root, Node(platform.node(), machine, root.path, sandbox, dict(os.environ), devices)


def _find_gpu(folder: Path) -> Gpu | None:
    limits = Limits(time.monotonic() + gpu.QUERY_LIMIT_SEC, resident_bytes=1 << 30)
    environment = gpu.query_environment(os.environ)
    listing = run_command(gpu.QUERY, folder, environment, limits, Cancellation())
    return gpu.given_gpu(listing.stdout, os.environ)


@contextmanager
def _explaining(site: str, workdir: object, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise folder_trouble(site, workdir, action, str(error)) from error


def _read_inside(folder: Path, name: str, offset: int) -> bytes | None:
    path = Path(os.path.realpath(folder / name))
    try:
        if not path.is_relative_to(folder) or not stat.S_ISREG(path.stat().st_mode):
            return None
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
