"""How much of this machine the process may use."""

import os
import resource
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from weatherproof.schemas.errors import WeatherproofError


def usable_cores(system: Path = Path("/")) -> int:
    """The cores that this process may run on, or fewer if a control group caps its CPU time."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    caps = _caps(system, ("cpu.cfs_quota_us", "cpu.cfs_period_us"), ("cpu.max",))
    shares = (int(quota) // int(period) for quota, period in caps)
    return max(1, min([len(os.sched_getaffinity(0)), *shares]))


@cache
def usable_memory(system: Path = Path("/")) -> int:
    """In bytes: all that the machine has, or a control group's cap, or `ulimit`'s.

    What is free just now plays no part, so the same case always gets the same answer.
    """
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limits = [limit for limit in ulimits if limit != resource.RLIM_INFINITY]
    limits += [int(cap) for (cap,) in _caps(system, ("memory.limit_in_bytes",), ("memory.max",))]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _caps(system: Path, first: tuple[str, ...], second: tuple[str, ...]) -> Iterator[list[str]]:
    """The words of each cap that is set, given its files in the two versions of control groups."""
    membership = system / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controller. A cap on any group above ours binds us too.
        names, ours = first if controllers else second, Path(group.lstrip("/"))
        for level in (ours, *ours.parents):
            files = [system / "sys/fs/cgroup" / controllers / level / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                words = " ".join(file.read_text() for file in files).split()
                if words[0].isdigit():
                    yield words


def in_gigabytes(count: float) -> str:
    return f"{count / 1e9:,.0f} GB" if count >= 1e11 else f"{count / 1e9:.3g} GB"


def out_of_memory() -> WeatherproofError:
    """For a ``MemoryError``: what was reckoned to fit did not."""
    return WeatherproofError(
        "out_of_memory",
        f"this process ran out of memory, of which it may use {in_gigabytes(usable_memory())}",
        hint="make the case or the file smaller, or use a machine with more",
    )
