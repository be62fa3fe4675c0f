"""The small records that say what each stored artifact is, and what it came from."""

from typing import Literal

from weatherproof.schemas.base import Model
from weatherproof.schemas.jobs import Fingerprint
from weatherproof.schemas.verdicts import Phase


class WorkspaceMeta(Model):
    workspace_version: Literal[1] = 1


class IRMeta(Model):
    ir_meta_version: Literal[1] = 1
    spec_id: str
    ir_id: str
    kernel_id: str | None
    """Of the kernel's and the monitors' programs alone. None for a profile."""
    compares_targets: bool
    bodiless: tuple[str, ...] = ()
    """The functions with no body that its kernel calls, as ``spec_id.name``."""
    ir_digest: str = ""
    """The content id of ``spec.ir.yaml`` as it was compiled."""
    data: dict[str, str] = {}
    """That of each of the spec's NetCDF files."""
    fitted: dict[str, tuple[str, ...]] = {}
    """For each fitted parameter of its closure, those of the files to which it was fitted."""
    formalised: bool = False
    """By a model, from prose."""


class GraphNode(Model):
    spec_id: str
    spec_kind: str
    spec_version: str
    dependencies: tuple[str, ...]


class DependencyGraph(Model):
    """A closure, dependencies first. In a workspace, a large one has only the spec's own node."""

    dependency_graph_version: Literal[1] = 1
    spec_id: str
    nodes: tuple[GraphNode, ...]


class Lineage(Model):
    """The latest artifacts of one spec on one target at one site."""

    lineage_version: Literal[1] = 1
    spec_id: str
    target: str
    site: str
    toolchain: str
    emulated: bool = False
    ir_id: str | None
    source_id: str | None
    binary_id: str | None
    run_id: str


class SourceMeta(Model):
    source_meta_version: Literal[1] = 1
    kernel_id: str
    files: dict[str, str]
    """Name to content id."""
    advice: tuple[str, ...] = ()
    """What the linter says of the user's files."""


class BinaryMeta(Model):
    binary_meta_version: Literal[1] = 1
    source_id: str
    compiler: str
    fingerprint: Fingerprint
    files: dict[str, str]
    notes: dict[str, int]
    warnings: str


class CaseMeta(Model):
    case_meta_version: Literal[1] = 1
    binary_id: str
    files: dict[str, str]


class CheckMeta(Model):
    check_meta_version: Literal[1] = 1
    files: dict[str, str]


class OrchestrationMeta(Model):
    orchestration_meta_version: Literal[1] = 1
    orchestration_id: str
    weatherproof: str
    command: Literal["run", "simulate", "tune"]
    specs: tuple[str, ...]
    targets: tuple[str, ...]
    phase: Phase = "validate"
    options: dict[str, bool] = {}
