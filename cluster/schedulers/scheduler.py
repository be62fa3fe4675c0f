"""What a scheduler is, and the plainest one: jobs run on the host itself.

A scheduler is a set of bash functions for the host. ``serve`` joins its standard input and output
to a bash on a node that runs ``$greeting``. Meanwhile it may print the events ``<alive>``,
``<queued ID REASON>`` and ``<failed KIND BASE64>``. Until the greeting has spoken, its input is
empty lines, as a pulse, or ``cancel``. When its input ends it leaves nothing behind, except a place
in the queue that has a ``$claim``.

``watch`` needs four more, for a job that is the user's own and outlives its link:

``queue FOLDER OPTION...``  submits ``FOLDER/run.sh FOLDER``, with its streams in ``output.log`` and
                            ``errors.log`` there, and prints its id
``job_state JOB``           prints ``STAGE OWN_WORD [START_TIME]`` for each job of that id; a stage
                            is waiting, running, preempted, completed or failed
``signal_job JOB SIGNAL``, ``cancel_job JOB``

They ``fail`` as ``missing``, ``refused``, ``busy`` (ask again) or ``stop``.
"""

import functools
import shlex
from importlib import resources

from weatherproof.cluster.transports import quote
from weatherproof.cluster.workdir import EXPANSION
from weatherproof.schemas.sites import Site

# A queued job holds only this, so that whoever takes the job over sends it an agent of their own.
_GREETING = """\
echo "<granted>"
while read -r -t "$silence" size || exit; do [[ $size ]] && break; done
[[ $size != cancel ]] && eval "$(dd bs="$size" count=1 iflag=fullblock status=none)"
"""


@functools.cache
def bash_source(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text()


class Scheduler:
    SOURCES: tuple[str, ...] = ("host.sh",)
    """Files in this folder. A later one may define a function anew."""
    DEFAULT_WORKDIR = ""
    """Empty for the temporary folder."""
    KEEPS_ITS_PLACE = False
    """Whether a job can stay in the queue when the link is lost."""
    BATCH_SOURCES: tuple[str, ...] = ()
    """Files with the functions that ``watch`` needs. Without them, it refuses this scheduler."""
    JOB_ID = r"[1-9][0-9]*"

    def __init__(self, site: Site) -> None:
        self.site = site

    def directives(self) -> list[str]:
        return [word for line in self.site.scheduler_directives for word in shlex.split(line)]

    def options(self) -> list[str]:
        """What the scheduler is asked for, as ``$options``."""
        return []

    def allocation(self, variables: dict[str, str]) -> tuple[str | None, int | None]:
        """Its id and its cores, from the variables on the node."""
        return None, None

    def script(self, function: str, **variables: str) -> str:
        """Calls ``check``, ``serve`` or ``withdraw``."""
        variables |= {
            "silence": f"{self.site.link_timeout_sec:.0f}",
            "greeting": _GREETING,
        }
        return "\n".join(
            [
                *(f"{name}={quote(value)}" for name, value in variables.items()),
                f"options=({quote(*self.options())})",
                f"workdir_pieces=({quote(*self.site.workdir_pieces(self.DEFAULT_WORKDIR))})",
                EXPANSION,
                *(bash_source(__name__.rpartition(".")[0], name) for name in self.SOURCES),
                function,
            ]
        )
