"""The winners that a workspace keeps, and how one changes a node."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.store.workspace import damaged, names_in, read_record
from weatherproof.schemas.targets import Target
from weatherproof.schemas.tuning import Setting, Tuning

if TYPE_CHECKING:
    from weatherproof.conductor.planning.plan import Node

_FOLDER = "tuned"


def folder_of(node: "Node") -> Path:
    return node.root / _FOLDER / node.spec_id / node.pipeline.name


def tuned_specs(root: Path, placement: Placement) -> set[str]:
    """Those that may have a winner. A large plan then asks the disk nothing of the others."""
    stored = names_in(root / _FOLDER) if placement.tuning else []
    return {*stored, placement.on_trial.spec_id} if placement.on_trial else set(stored)


def path_of(untuned: "Node") -> Path:
    return folder_of(untuned) / f"{untuned.binary_id}.json"


def setting(target: Target, key: str) -> Setting:
    group, _, name = key.rpartition(".")
    value: Setting = getattr(getattr(target, group) if group else target, name)
    return value


def with_options(target: Target, options: Mapping[str, Setting]) -> Target:
    """Raises ``ValidationError`` if they do not go together."""
    changed = target.model_dump()
    for key, value in options.items():
        group, _, name = key.rpartition(".")
        (changed.setdefault(group, {}) if group else changed)[name] = value
    return Target.model_validate(changed)


def variant(untuned: "Node", options: Mapping[str, Setting]) -> "Node":
    target = with_options(untuned.placement.target, options)
    return replace(untuned, placement=replace(untuned.placement, target=target, tuned={**options}))


def lapsed(untuned: "Node", tuning: Tuning) -> str | None:
    """Why a winner does not hold for the node as it is now."""
    if untuned.fingerprint is None:
        return "the site, as it is now described, has not been probed from this machine"
    machine, threads = untuned.fingerprint.machine, tuning.options.get("threads") or 1
    if tuning.binary_id != untuned.binary_id:
        if tuning.kernel_id != untuned.compiled.kernel_id:
            return "the kernel has changed"
        if tuning.cpu != machine.cpu or tuning.gpu not in (None, str(machine.gpu)):
            return "it is for other hardware"
        if tuning.compiler != untuned.compiler:
            return "the compiler or its flags have changed"
        return "the target's profile, the toolchain or Weatherproof's generator has changed"
    if pinned := sorted(untuned.placement.pinned & tuning.options.keys()):
        return f"the target's profile now sets `{pinned[0]}`"
    if threads > machine.slots:
        return f"it needs {threads} threads, and the site has slots for {machine.slots}"
    return None


def read(untuned: "Node", path: Path) -> Tuning:
    """One of the node's folder, whether or not it has lapsed."""
    tuning = read_record(path, Tuning)
    if (tuning.spec_id, tuning.binary_id) != (untuned.spec_id, path.stem):
        raise damaged(path, "it is the winner of another spec or binary than its path says")
    try:
        if not lapsed(untuned, tuning):
            with_options(untuned.placement.target, tuning.options)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, ("options", *first["loc"])))
        raise damaged(path, f"{key}: {first['msg']}") from None
    return tuning


def tuned(node: "Node") -> "Node":
    """The node with the options that won for its kernel, tools and processors; if any did."""
    tuning = node.placement.on_trial
    if tuning is None or tuning.spec_id != node.spec_id:
        if not (node.placement.tuning and path_of(node).exists()):
            return node
        tuning = read(node, path_of(node))
    return node if lapsed(node, tuning) else variant(node, tuning.options)
