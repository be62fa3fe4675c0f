"""What ssh's configuration says of a destination, as ssh itself resolves it."""

import os
import shutil
import subprocess
from collections import defaultdict

from weatherproof.schemas.errors import WeatherproofError

Settings = defaultdict[str, list[str]]
"""By lower-case name. Most have one value; one that is unset has none."""


def resolve(destination: str, config: str | None) -> Settings:
    """``ssh -G`` follows ``Include`` and ``Match``, and connects to nothing."""
    if shutil.which("ssh") is None:
        raise WeatherproofError(
            "ssh_config_unusable",
            "there is no `ssh` here to read its configuration",
            hint="install OpenSSH's client (on Debian, openssh-client)",
        )
    argv = ["ssh", "-G", "-T", *(("-F", config) if config else ()), "--", destination]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        raise WeatherproofError(
            "ssh_config_unusable",
            f"ssh cannot make sense of `{destination}` or of its configuration",
            notes=tuple(done.stderr.decode(errors="replace").splitlines()[-5:]),
        )
    settings: Settings = defaultdict(list)
    for name, _, value in (line.partition(" ") for line in os.fsdecode(done.stdout).splitlines()):
        if value != "none" or name == "identityagent":
            settings[name].append(value)
    return settings


def unknown_key(host: str, *notes: str) -> WeatherproofError:
    return WeatherproofError(
        "ssh_host_key_unknown",
        f"the host key of {host} is not known",
        hint="log in once with `ssh`, and compare the fingerprint with the one the site publishes",
        notes=notes,
    )


def changed_key(host: str, *notes: str) -> WeatherproofError:
    return WeatherproofError(
        "ssh_host_key_changed",
        f"the host key of {host} has changed or been revoked",
        hint="someone may be in between: ask the site before removing it with `ssh-keygen -R`",
        notes=notes,
    )


def unreachable(host: str, *notes: str) -> WeatherproofError:
    return WeatherproofError(
        "site_unreachable",
        f"{host} cannot be reached",
        hint="try it with `ssh`; check the name, the port and any VPN",
        notes=notes,
    )
