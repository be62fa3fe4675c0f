"""What ``tune`` tries: each option by its key in a target's profile, the most promising first."""

from collections.abc import Collection
from math import inf

from weatherproof.conductor.tuning.stored import setting
from weatherproof.schemas.targets import Target
from weatherproof.schemas.tuning import Setting

Space = dict[str, tuple[Setting, ...]]

SEARCHED: dict[str, Space] = {
    "fortran": {
        "lowering.columns": (0, 32, 64, 128, 256),
        "lowering.steps_per_sweep": (1, 4, 12, 32),
        "lowering.store_above": (0, 3, 12, 40),
        "lowering.strip": (128, 256, 512, 1024),
        "lowering.band": (16, 32, 64, 256),
        "lowering.rows": (8, 16, 64),
        "lowering.fuse_below": (0, 48, 96),
        "lowering.fuse_stages": (False, True),
        "lowering.roll": (False, True),
        "lowering.calls_apart": (False, True),
        "lowering.cache_kib": (1024, 3072, 24576),
    },
    "cuda": {
        "lowering.store_above": (25, 100, 400, 1600, 10**6),
        "block.march": (0, 32, 64, 256),
        "block.replay": (0, 64),
        "block.x": (32, 128, 256),
        "block.y": (1, 2, 8),
        "block.levels": (4, 16),
    },
}
"""The target's own value is always tried too. One that changes no source costs no build."""
LEFT_OUT = {"lowering.fuse_monitors": "the time that is measured leaves out the monitors"}
"""Options that no back end searches, and why."""


_TILE = ("lowering.strip", "lowering.rows", "lowering.band")


def space_of(target: Target, slots: int, pinned: Collection[str], longest: float = inf) -> Space:
    """Threads come first, since the best tiles depend on them. No grid axis is over ``longest``."""
    counts = (*(1 << n for n in range(slots.bit_length()) if slots > 1 << n >= slots // 8), slots)
    space: Space = {"threads": counts} if target.backend == "fortran" else {}
    space |= SEARCHED[target.backend]

    def worth_trying(key: str) -> tuple[Setting, ...]:
        usual, values = setting(target, key), space[key]
        if key in _TILE and (usual or 0) >= longest:  # tiles that cover the grid are all alike
            values = tuple(value for value in values if (value or 0) < longest)
        return tuple(dict.fromkeys((*values, usual)))

    return {key: worth_trying(key) for key in space if key not in pinned}
