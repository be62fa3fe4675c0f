"""Put a site's own variables into its ``workdir``. No shell reads the text or the values."""

import os
import subprocess
from pathlib import Path

from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

# A command over SSH gets no login shell, which is where centres set their variables.
EXPANSION = """\
expand_workdir() { # TEXT [VARIABLE TEXT]...: sets `workdir`, or calls `fail`
    local value
    workdir=$1
    while (($# > 1)); do
        value=$(printenv "$2" ||
            bash -lc 'printenv "$1" >&3' bash "$2" 3>&1 </dev/null >/dev/null 2>&1)
        [[ $value ]] || fail variable "$2 is unset or empty there, even in a login shell"
        [[ $workdir || $value == /* ]] || fail variable "$2 holds $value, which is no absolute path"
        workdir+=$value$3
        shift 2
    done
}
"""
_HERE = EXPANSION + 'fail() { printf %s "$2"; exit 1; }; expand_workdir "$@"; printf %s "$workdir"'


def local_workdir(name: str, site: Site, default: str) -> Path:
    """On this machine. As on a host, a path that is still relative starts at home."""
    path, *variables = pieces = site.workdir_pieces(default)
    if variables:
        argv = ("bash", "-c", _HERE, "bash", *pieces)
        try:
            done = subprocess.run(
                argv, input=b"", capture_output=True, timeout=site.link_timeout_sec, check=False
            )
        except subprocess.TimeoutExpired:
            raise unexpanded(name, site, "a login shell there does not end") from None
        path = os.fsdecode(done.stdout)
        if done.returncode != 0:
            raise unexpanded(name, site, path)
    expand = os.path.expanduser  # Path's raises on an unknown user
    return Path(os.path.realpath(Path(expand("~"), expand(path))))


def unexpanded(name: str, site: Site, cause: str) -> WeatherproofError:
    return WeatherproofError(
        "sites_invalid",
        f"the `workdir` of site `{name}` is {site.workdir}, and {cause}",
        hint="export the variable in your login profile there, or write its value in sites.yaml",
    )
