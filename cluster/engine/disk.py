"""Part of the engine: notice when the disk of Ray's folder fills.

Ray's processes then die and cannot log why, and there may be room again by the time that we hear.
"""

import threading
from contextlib import ExitStack
from pathlib import Path

from weatherproof.cluster.watchdog import is_full
from weatherproof.schemas.errors import WeatherproofError

_LOOK_SEC = 0.1


class DiskWatch:
    """Looks until ``undo`` is unwound, which must be before the folder is removed."""

    def __init__(self, folder: Path, undo: ExitStack) -> None:
        self._folder, self._filled, self._done = folder, threading.Event(), threading.Event()
        thread = threading.Thread(target=self._keep_looking, name="ray-disk", daemon=True)
        thread.start()
        undo.callback(thread.join)
        undo.callback(self._done.set)

    def _keep_looking(self) -> None:
        while not self.has_filled() and not self._done.wait(_LOOK_SEC):
            pass

    def has_filled(self) -> bool:
        if is_full(self._folder.parent):
            self._filled.set()
        return self._filled.is_set()

    def error(self, reason: str, what: str) -> WeatherproofError:
        cause = f"the disk of the temporary folder {self._folder.parent} is full, or has been"
        return WeatherproofError(reason, f"{what}: {cause}", hint="free some room, or set TMPDIR")
