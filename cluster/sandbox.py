"""Wrap a command in bubblewrap where that works, and say why not where it does not."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from weatherproof.schemas.jobs import KILLED

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc")
MOUNTED_FOLDERS = (*SYSTEM_FOLDERS, "/sys/devices/system/cpu")
TRIES_IF_KILLED = 3
"""Of a trial of what a site can do. One that was killed from outside has shown nothing."""
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")


@dataclass(frozen=True)
class Sandbox:
    description: str
    """``bubblewrap``, or ``none:`` and why not."""
    bubblewrap: str | None = None

    def wrap(
        self,
        argv: Sequence[str],
        folder: Path,
        readable: Sequence[str],
        devices: Sequence[str] = (),
    ) -> list[str]:
        """No network, nothing writable but ``folder``, and only the system and ``readable``.

        The caller gives the command a new session and a clean environment, sandbox or none.
        """
        if self.bubblewrap is None:
            return list(argv)
        if devices:  # a driver's library finds its hardware and its modules there
            readable = (*readable, "/sys")
        mounts = ["--ro-bind", "/", "/"] if "/" in readable else self._mounts(readable)
        return [
            *(self.bubblewrap, *_ISOLATION, *mounts, "--proc", "/proc", "--dev", "/dev"),
            *(word for device in devices for word in ("--dev-bind-try", device, device)),
            *("--bind", str(folder), str(folder), "--chdir", str(folder), "--remount-ro", "/"),
            *("--", *argv),
        ]

    def _mounts(self, readable: Sequence[str]) -> list[str]:
        """Each path under its own name and its real one, since links may lead to it by either."""
        spellings = (os.path.abspath, os.path.realpath)
        mounted = _outermost(spell(name) for name in readable for spell in spellings)
        mounts = [*_system_mounts(), *_read_only(mounted)]
        for link in sorted({link for path in mounted for link in _links_to_python(path)}):
            if not is_system_path(link) and not any(map(link.is_relative_to, mounted)):
                mounts += ["--symlink", str(link.resolve()), str(link)]
        return mounts


@dataclass(frozen=True)
class RemoteSandbox(Sandbox):
    """For another machine's files: ``readable`` must hold the real names of its paths too."""

    system_mounts: tuple[str, ...] = ()

    def _mounts(self, readable: Sequence[str]) -> list[str]:
        return [*self.system_mounts, *_read_only(_outermost(map(os.path.normpath, readable)))]


def is_system_path(path: Path) -> bool:
    """Whether every sandbox lets it in already."""
    return any(path.is_relative_to(folder) for folder in SYSTEM_FOLDERS)


def find_sandbox(folder: Path, tries: int = TRIES_IF_KILLED) -> Sandbox:
    """Try bubblewrap for real: many clusters install it and forbid the namespaces it needs."""
    bubblewrap = shutil.which("bwrap")
    if bubblewrap is None:
        return Sandbox("none: bubblewrap (bwrap) is not installed")
    sandbox = Sandbox("bubblewrap", str(Path(bubblewrap).absolute()))
    try:
        trial = subprocess.run(
            sandbox.wrap(("/bin/sh", "-c", ":"), folder, ()),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=30,
            check=False,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Sandbox(f"none: {error}")
    if trial.returncode == 0:
        return sandbox
    if tries > 1 and (trial.returncode in KILLED or 128 - trial.returncode in KILLED):
        return find_sandbox(folder, tries - 1)
    complaint = " ".join(trial.stderr.decode(errors="replace").split())
    return Sandbox(f"none: {complaint or f'bwrap exited with {trial.returncode}'}")


@functools.cache
def _system_mounts() -> tuple[str, ...]:
    mounts = []
    for folder in map(Path, MOUNTED_FOLDERS):
        if folder.is_symlink():
            mounts += ["--symlink", str(folder.readlink()), str(folder)]
        elif folder.is_dir():
            mounts += ["--ro-bind", str(folder), str(folder)]
    return tuple(mounts)


def _outermost(names: Iterable[str]) -> list[Path]:
    mounted: list[Path] = []
    for path in sorted(set(map(Path, names))):
        if not is_system_path(path) and not any(map(path.is_relative_to, mounted)):
            mounted.append(path)
    return mounted


def _read_only(paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in ("--ro-bind-try", str(path), str(path))]


def _links_to_python(environment: Path) -> Iterator[Path]:
    """A virtual environment may reach its Python by way of a third place, like ``~/.local/bin``."""
    path = environment / "bin/python"
    if os.access(path, os.X_OK):  # so the links come to an end
        while path.is_symlink():
            path = Path(os.path.normpath(path.parent / path.readlink()))
            yield path
