"""Ask a machine's driver which GPU a job there would get."""

from collections.abc import Mapping

from weatherproof.schemas.jobs import Gpu

CHOOSING_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
"""By these a scheduler, or a user, gives a process its device."""
QUERY = (
    "nvidia-smi",
    "--query-gpu=index,uuid,compute_cap,driver_version,name",
    "--format=csv,noheader",
)
QUERY_LIMIT_SEC = 60
_ALSO_SEARCHED = "/usr/bin:/usr/local/nvidia/bin:/usr/lib/wsl/lib"
"""Where containers and WSL put the driver's tools."""


def query_environment(login: Mapping[str, str]) -> dict[str, str]:
    path = ":".join(filter(None, (login.get("PATH"), _ALSO_SEARCHED)))
    return {"PATH": path, "LD_LIBRARY_PATH": login.get("LD_LIBRARY_PATH", ""), "LC_ALL": "C"}


def given_gpu(listing: str, login: Mapping[str, str]) -> Gpu | None:
    """From what ``QUERY`` printed: the first of the devices that the variables leave visible."""
    wanted = login.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    for row in (line.split(", ", 4) for line in listing.splitlines()):
        if len(row) < 5 or not row[0].isdigit():  # a complaint, or a warning among the devices
            continue
        index, uuid, capability, driver, name = row
        by_uuid = wanted.startswith("GPU-") and uuid.startswith(wanted)
        if wanted == index or by_uuid or wanted.startswith("MIG-"):  # a slice is not listed
            return Gpu(name=name.strip(), capability=capability, driver=driver)
    return None
