"""A private folder that, with the processes marked for it, cannot outlive this process."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

from weatherproof.cluster import process_tree
from weatherproof.schemas.errors import WeatherproofError

# Its input ends when we do, however we end. It goes to the background so that it is nobody's
# child, because Ray kills the children of a worker. Until it is needed it costs only a shell.
_WATCHDOG = """
trap '' HUP INT TERM
exec 3<&0
{
    sessions=
    while read -r line; do
        [ "$line" = dismissed ] && exit
        sessions="$sessions $line"
    done
    exec "$@" $sessions
} <&3 3<&- &
"""


class WatchedFolder:
    """Made at once, under ``parent``. Give its processes ``process_tree.mark(path)``."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / f"wp-{secrets.token_hex(5)}"
        self._sessions: list[int] = []
        sweep = (sys.executable, "-I", "-S", process_tree.__file__, str(self.path))
        # The watchdog comes first, so that there is no moment at which the folder is unwatched.
        self._watchdog = subprocess.Popen(
            ("/bin/sh", "-c", _WATCHDOG, "weatherproof-watchdog", *sweep),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            start_new_session=True,
        )
        self._watchdog.wait()
        try:
            parent.mkdir(parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700)
        except OSError:
            self._dismiss()
            raise

    def adopt_session(self, leader: int) -> None:
        """Watch a session too, for processes that overwrite their environment and so the mark."""
        assert self._watchdog.stdin is not None
        self._sessions.append(leader)
        os.write(self._watchdog.stdin.fileno(), f"{leader}\n".encode())

    def kill_processes(self) -> None:
        require_dead(process_tree.ProcessTree(self.path, self._sessions).kill())

    def close(self) -> None:
        survivors = process_tree.sweep(self.path, self._sessions)
        self._dismiss()
        require_dead(survivors)

    def _dismiss(self) -> None:
        self._watchdog.communicate(b"dismissed\n")  # its output ends when it has gone


def require_dead(survivors: list[int]) -> None:
    if survivors:
        raise WeatherproofError(
            "process_unkillable",
            f"processes {', '.join(map(str, survivors))} are still there after SIGKILL",
            hint="they are stuck in the kernel, usually on a file system that does not answer",
        )


def is_full(folder: Path) -> bool:
    disk = os.statvfs(folder)
    return disk.f_blocks > 0 and (disk.f_bfree if os.geteuid() == 0 else disk.f_bavail) == 0
