"""Find, start and stop the servers that tests use."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.cluster.leftovers import eventually, living

# A server is killed with the test process, however that ends.
TIED = ("setpriv", "--pdeathsig", "KILL")


def program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if found is None:
        pytest.skip(f"needs `{name}`, which .ci/run installs")
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def in_private_mounts(script: str, *words: object) -> list[str]:
    """A prefix that runs the script, whose mounts nobody else sees, and then the command."""
    unshare = [program("unshare"), "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("needs the right to make a mount namespace")
    rest = f'{script} && shift {len(words)} && exec "$@"'
    return [*unshare, "sh", "-c", rest, "sh", *map(str, words)]


def start(argv, log: Path, ready, **options) -> subprocess.Popen:
    program(TIED[0])
    with log.open("ab") as sink:
        process = subprocess.Popen(
            [*TIED, *map(str, argv)],
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
            **options,
        )
    try:
        eventually(lambda: process.poll() is not None or ready())
        assert process.poll() is None, log.read_text()
    except BaseException:
        kill(process)
        raise
    return process


def kill(process: subprocess.Popen, named: str = "") -> None:
    """Kill it, and those of its descendants whose name starts with ``named``."""
    if process.poll() is not None:
        return
    family = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            family += [child] if child.name().startswith(named) else []
    process.kill()
    for child in family:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.wait()
    eventually(lambda: not living(family))
