"""Do a command's work in a child, so that no ending but its own can pass for a verdict.

When its processes die, Ray may end its caller by ``_Exit(1)``, which nothing in that process can
catch. 1 is the code of a warning.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from weatherproof.schemas.errors import WeatherproofError

_CODES = (0, 1, 2, 3, 130)
_SHIFT = 64
"""The child adds this to a code that it has chosen."""
_RELAY = signal.SIGURG
"""Says that the parent was interrupted. A child that is on its way out ignores it."""
_PR_SET_PDEATHSIG = 1
_CAUSES = {
    1: "Ray does that when its own processes die",
    -signal.SIGKILL: "the system does that when memory is short",
}


def supervised(work: Callable[[], int], on_loss: Callable[[WeatherproofError], None]) -> int:
    """Only the child returns, with the code to exit with. It is killed if the parent is."""
    if sys.platform != "linux":  # where no Ray is started
        return work()
    parent = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, we could not wait
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, _RELAY])
    try:
        if child := os.fork():
            signal.signal(signal.SIGINT, lambda *_: _relay_to(child))
        else:
            _tie_to(parent)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if not child:
        return work() + _SHIFT
    code = 3
    try:
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if ending - _SHIFT in _CODES:
            code = ending - _SHIFT
        elif ending == -signal.SIGINT:  # before the work had begun, or after it
            code = 130
        else:
            on_loss(_lost(ending))
    finally:
        os._exit(code)  # what is to be done at exit, the child has done


def _relay_to(child: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, _RELAY)


def die_with(parent: int) -> None:
    """Have this process killed when its parent ends, or now if that has ended already."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


def _tie_to(parent: int) -> None:
    die_with(parent)
    heard, hearing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(hearing, warn_on_full_buffer=False)

    def was_interrupted() -> bool:
        try:
            return signal.SIGINT in os.read(heard, 1 << 16)
        except BlockingIOError:
            return False

    def interrupt_once(*_: object) -> None:
        """Ctrl-C reaches both of us, and a second interrupt would cut the clearing up short."""
        if not was_interrupted():
            try:
                signal.raise_signal(signal.SIGINT)
            finally:
                was_interrupted()

    signal.signal(_RELAY, interrupt_once)


def _lost(ending: int) -> WeatherproofError:
    how = f"signal {-ending}" if ending < 0 else f"exit code {ending}"
    return WeatherproofError(
        "conductor_lost",
        f"the command was cut short, with {how}",
        hint="run again; finished work is kept",
        notes=(_CAUSES[ending],) if ending in _CAUSES else (),
    )
