"""The plan as plain data, for ``lowering_plan.yaml``."""

from collections import Counter
from collections.abc import Mapping

import yaml

from weatherproof.kernels.lowering.opaque import Invocation
from weatherproof.kernels.lowering.plan import (
    Action,
    Buffer,
    Fill,
    Nest,
    Operation,
    Pass,
    Pick,
    Plan,
    Several,
    parts,
)
from weatherproof.kernels.lowering.terms import Store
from weatherproof.schemas.graph import AXES

RECORD = "lowering_plan.yaml"


def render(plans: Mapping[str, Plan], options: Mapping[str, object], *, tiled: bool = True) -> str:
    """Without ``tiled``, tiles are left out, since the target shares out points its own way."""
    described = {part: describe(plan, tiled=tiled) for part, plan in plans.items()}
    record = {"lowering_plan_version": 1, "options": dict(options), **described}
    return yaml.safe_dump(record, sort_keys=False, default_flow_style=None, allow_unicode=True)


def swept_grid(record: str) -> list[int]:
    """By a rendered plan: a small grid on which one thread's nests share sweeps; or nothing."""
    several = yaml.safe_load(record).get("kernel", {}).get("several_steps", {})
    return list(several.get("used_on_a_grid_of", []))


def describe(plan: Plan, *, tiled: bool = True) -> dict[str, object]:
    program = plan.program
    inlined = (program.functions[number] for number in sorted(plan.ports.inlined)[:-1])
    block = {AXES[axis]: size for axis, size in plan.block.items()}
    shared: dict[str, object] = {}
    if plan.borrowed is not None:
        shared["read_in_place"] = [store.name for store in plan.borrowed]
    if plan.held_in:
        shared["share_an_array"] = [
            [*(s.name for s in plan.stores if plan.held_in.get(s) is owner), owner.name]
            for owner in dict.fromkeys(plan.held_in.values())
        ]
    if plan.blocked:
        shared["taken_in_blocks"] = _action(plan.blocked, tiled)
    return {
        "inlined": list(dict.fromkeys(f"{f.spec_id}.{f.name}" for f in inlined)),
        "halo": {AXES[a]: plan.halo[a] for a in range(3) if program.topology[a] != "-"},
        "arrays": [store.name for store in plan.arrays()],
        **shared,
        **({"columns_in_a_block": block} if block else {}),
        **({"several_steps": _several(plan.several)} if plan.several else {}),
        "actions": [_action(action, tiled) for action in plan.actions],
    }


def _several(several: Several) -> dict[str, object]:
    chosen = {"permitted": several.permitted, "at_most": several.at_most, "why": several.why}
    if not several.nests:
        return chosen
    return chosen | {
        "fitted_to_the_grid": several.must_fit,
        "stages_a_step": several.stages,
        "reach": {AXES[axis]: reach for axis, reach in several.reach.items()},
        "slab": several.slab,
        "used_on_a_grid_of": list(several.example),
    }


def _action(action: Action, tiled: bool) -> dict[str, object]:
    if isinstance(action, Fill):
        return {"fill_halos": [store.name for store in action.stores]}
    if isinstance(action, Pick):
        return {"pick_level": action.target.name, "from": action.level.source.name}
    if isinstance(action, Invocation):
        signature = action.served.signature
        return {
            "call_routine": f"{signature.module}.{signature.name}",
            "reads": [store.name for store in action.sources],
            "writes": [store.name for store in action.results],
        }
    if isinstance(action, Nest):
        tiling = {
            "tile": {AXES[axis]: size or "whole" for axis, size in action.tile.items()},
            "rolls_along": None if action.rolling is None else AXES[action.rolling],
            "fused": [[1 + action.passes.index(p) for p in one.passes] for one in action.fused],
        }
        passes = [_pass(one, tiled) for one in action.passes]
        return {"nest": action.over, **(tiling if tiled else {}), "passes": passes}
    return {
        "repeat_at_most": action.limit,
        "actions": [_action(inner, tiled) for inner in action.body],
    }


def _pass(one: Pass, tiled: bool) -> dict[str, object]:
    work = (part for statement in one.statements for part in parts(statement.value))
    targets = [statement.target for statement in one.statements]
    return {
        "keeps": [t.name + f" ({t.depth} deep)" * tiled for t in targets if isinstance(t, Buffer)],
        "writes": [target.name for target in targets if isinstance(target, Store)],
        "operations": dict(Counter(part.operator for part in work if isinstance(part, Operation))),
    }
