"""The environment of a job: a fixed one, changed only by its toolchain's ``setup`` lines."""

import os
from collections.abc import Mapping
from pathlib import Path

from weatherproof.cluster.command import Outcome
from weatherproof.cluster.tools.gpu import CHOOSING_VARIABLES
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.sites import Toolchain

FIXED = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LC_ALL": "C", "TZ": "UTC"}
_FOR_SETUP_ONLY = ("HOME", "USER", "LOGNAME", "MODULEPATH")
_SHELL_STATE = (*_FOR_SETUP_ONLY, "PWD", "OLDPWD", "SHLVL", "_", "WEATHERPROOF_FOLDER")
_LIBRARIES = "LD_LIBRARY_PATH"
SETUP_LIMIT_SEC = 120
SETUP_LIMIT_BYTES = 8 << 30
SETUP_RESULT = "environment"

# The lines arrive as arguments, so no quoting in one can spill into the next. The system's
# profile is where `module` is defined.
_SETUP = """
weatherproof_lines=("$@")
weatherproof_result=$PWD/environment
set --
[ -r /etc/profile ] && . /etc/profile >/dev/null
set -e -o pipefail
trap 'echo "stopped at: $weatherproof_line" >&2' EXIT
for weatherproof_line in "${weatherproof_lines[@]}"; do
    eval "$weatherproof_line"
done
/usr/bin/env -0 >"$weatherproof_result"
"""


def setup_command(toolchain: Toolchain) -> tuple[str, ...]:
    """To be run outside the sandbox. It leaves what the lines export in ``SETUP_RESULT``."""
    return ("bash", "-c", _SETUP, "setup", *toolchain.setup)


def setup_environment(login: Mapping[str, str]) -> dict[str, str]:
    """What the ``setup`` lines start from, given the site's own variables."""
    return FIXED | {name: login[name] for name in _FOR_SETUP_ONLY if name in login}


def read_variables(listing: bytes) -> dict[str, str]:
    """From what ``env -0`` prints."""
    pairs = (entry.partition("=") for entry in os.fsdecode(listing).split("\0"))
    return {name: value for name, _, value in pairs if name.isidentifier()}


def environment_after_setup(site: str, outcome: Outcome, result: bytes | None) -> dict[str, str]:
    if outcome.exit_code != 0 or not result:
        cause = outcome.interruption or f"exit code {outcome.exit_code}"
        raise WeatherproofError(
            "toolchain_setup_failed",
            f"the toolchain's `setup` lines did not finish at site `{site}` ({cause})",
            hint="try them in a new bash, and correct them in sites.yaml",
            notes=tuple(outcome.stderr.splitlines()[-10:]),
        )
    exported = {
        name: value for name, value in read_variables(result).items() if name not in _SHELL_STATE
    }
    return FIXED | exported | {"LC_ALL": "C"}  # callers read what compilers print


def job_environment(
    job: Job, folder: Path, toolchain: Mapping[str, str], login: Mapping[str, str]
) -> dict[str, str]:
    inherited = {name: login[name] for name in job.variables if login.get(name)}
    layers = (inherited, toolchain, {"HOME": str(folder), "TMPDIR": str(folder)}, job.environment)
    environment = {name: value for layer in layers for name, value in layer.items()}
    if _LIBRARIES in inherited:  # the site's own may hold the driver, which no toolchain brings
        searched = (layer.get(_LIBRARIES) for layer in reversed(layers))
        environment[_LIBRARIES] = ":".join(filter(None, searched))
    if job.device == "gpu":  # the scheduler's choice of devices is not the job's to change
        environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as the schedulers count
        environment |= {name: login[name] for name in CHOOSING_VARIABLES if name in login}
    return environment | {"OMP_NUM_THREADS": str(job.threads)}


def toolchain_folders(toolchain: Toolchain, environment: dict[str, str]) -> tuple[str, ...]:
    """What a sandbox must let in for the toolchain's programs and libraries to be found."""
    searched = f"{environment['PATH']}:{environment.get(_LIBRARIES, '')}".split(":")
    return (*toolchain.readable, *(folder for folder in searched if folder.startswith("/")))
