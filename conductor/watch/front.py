"""A plain shell in the place of the command, so that the watcher's death ends no batch script.

Slurm kills a job's processes when its script ends, and the script goes on when its command dies.
So the watcher moves to a child, and the process that the script waits for becomes a shell that
passes signals on, and stays until the watcher gives an exit code or the model has ended.
"""

import fcntl
import os
import sys
from contextlib import suppress
from dataclasses import dataclass

from weatherproof.conductor.supervising import die_with
from weatherproof.conductor.watch.keeper import PASSED_ON

_SHELL = """\
for n; do trap "echo pass $n >&8 2>/dev/null; caught=1" "$n"; done
caught=1
while [ "$caught" ]; do caught=; read -r code <&9 && exit "$code"; done
echo "weatherproof: error: the watcher died, so the run was left to its end unjudged" >&2
exit 3
"""


@dataclass(frozen=True)
class Front:
    orders: tuple[int, int]
    """The ends of the pipe by which the keeper hears of signals."""
    lifeline: int
    """The shell waits while any process holds this."""

    def release(self, exit_code: int) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):  # no one reads it
                stream.flush()
        os.write(self.lifeline, b"%d\n" % exit_code)


current: Front | None = None
"""This process's own, once it has stepped back."""


def step_back() -> Front:
    """Returns in a child, which is killed if the shell is. Only for a process of our own."""
    global current  # noqa: PLW0603 (a fact about the whole process)
    orders, lifeline, shell = os.pipe(), os.pipe(), os.getpid()
    if os.fork():
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (orders[1], lifeline[0])]
        os.dup2(ends[0], 8)
        os.dup2(ends[1], 9)
        os.execv("/bin/sh", ["sh", "-c", _SHELL, "sh", *(str(n.value) for n in PASSED_ON)])
    die_with(shell)
    os.close(lifeline[0])
    current = Front(orders, lifeline[1])
    return current
