"""What the watcher needs of a run, wherever it goes on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from weatherproof.conductor.watch.files import Files
from weatherproof.schemas.errors import WeatherproofError

PAUSE_SEC = 0.1


class OutOfReachError(WeatherproofError):
    """The run's host does not answer, so there is nothing more to wait for."""


@dataclass(frozen=True)
class Ending:
    exit_code: int | None = None
    """As a shell gives it, where it is known."""
    failure: str | None = None
    """How it ended, unless that was well."""

    @classmethod
    def of(cls, exit_code: int) -> "Ending":
        return cls(exit_code, f"exited with {exit_code}" if exit_code else None)


class Run(ABC):
    ENDS_BY_CANCELLING = False
    """Whether it is a scheduler's job, whose processes only the scheduler can end."""
    files: Files
    """Those that the model sees."""
    job: str | None = None
    output_file: str | None = None
    """Where its output goes, unless ``wait`` gives it."""
    begun = True
    """Not while it waits in a queue."""
    since: float | None = None
    """When it began, if that was before we came."""
    ending: Ending | None = None
    stopped = False
    """Whether a stop reached it before it ended."""
    interrupted = False
    unseen_bytes = 0
    way_back: str | None = None
    """What to tell a user who is left without a watcher."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def wait(self) -> bytes:
        """Pauses briefly, or gives output. Sets ``ending`` once all of that has been given."""

    @abstractmethod
    def signal(self, name: str) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """Have the scheduler end its whole job."""

    @abstractmethod
    def terminate(self) -> None:
        """Ask all of its processes to end."""

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Let go, and leave it as it is."""
