"""The nodes of a run, and the id of all that each would make. Planning writes nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from weatherproof.conductor.advisory.choosing import Judge
from weatherproof.conductor.paper.model import ModelChoice
from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.planning.identity import GENERATOR, JUDGE, code_id
from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.planning.sources import Supplied, backend_with
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.conductor.sites.fingerprints import fingerprint_for
from weatherproof.conductor.store.workspace import names_in
from weatherproof.conductor.tuning.stored import tuned, tuned_specs
from weatherproof.kernels.backend import Backend, Toolbox, backend_for
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.jobs import Fingerprint
from weatherproof.schemas.verdicts import Authorship, Producer

if TYPE_CHECKING:
    from weatherproof.kernels.external.building import ExternalBackend

RIVAL = "-differs"
"""Ends the name of the evidence of a case that was run again, and gave something else."""

Pair = tuple[str, str]
"""A spec and a target. Every site and toolchain of the target gets the same code."""


class Name(TypedDict):
    spec_id: str
    target: str
    site: str
    toolchain: str
    emulated: bool


@dataclass(frozen=True)
class Written:
    """Where a model stands with one kernel. Without ``sources``, there is nothing to build."""

    authorship: Authorship
    sources: tuple[Supplied, ...] = ()
    refusal: Problem | None = None
    """Why its last attempt was turned away unbuilt, which is a failure."""
    trouble: Problem | None = None
    """Why it could not be asked, which is an error."""


@dataclass(eq=False)
class Node:
    """One spec, on one target, at one site, with one toolchain."""

    compiled: Compiled
    placement: Placement
    fingerprint: Fingerprint | None
    """None until the site has been probed."""
    root: Path
    sources: tuple[Supplied, ...] = ()
    """The code that its kernel calls, and that we did not write. Whoever did, its faults fail."""
    written: Written | None = None
    checked: bool = False
    """It is the twin of a node of the run."""
    dependencies: list["Node"] = field(default_factory=list)
    peers: list[Placement] = field(default_factory=list)
    """The other targets, sites and toolchains of this run, with which it is compared."""
    model: ModelChoice | None = None
    """What compares its paper's figures, if it has any."""
    judge: Judge | None = None
    """What reviews its verdict, if anything does."""
    baseline: Baseline | None = None
    """The release that it is held to."""
    basis: str = ""
    """Hashes what is judged, and by what code; not the peers, model or release that it meets."""
    key: str = ""
    """Hashes all that its verdict depends on, except the seeds."""

    @property
    def spec_id(self) -> str:
        return self.compiled.spec.spec_id

    @property
    def name(self) -> Name:
        target, site = self.placement.target.target, self.placement.site_name
        return {
            "spec_id": self.spec_id,
            "target": target,
            "site": site,
            "toolchain": self.placement.toolchain,
            "emulated": self.placement.target.emulated,
        }

    @cached_property
    def scheme(self) -> Scheme:
        """In its target's precision."""
        from weatherproof.kernels.narrowing import narrowed  # a cached run needs no NumPy

        return narrowed(self.compiled.scheme, self.placement.target.precision)

    @property
    def producer(self) -> Producer:
        return "model" if self.written else "external" if self.sources else "builtin"

    @property
    def unwritten(self) -> bool:
        return self.written is not None and not self.sources

    @property
    def needs_sandbox(self) -> bool:
        return self.written is not None and not self.placement.site.unsandboxed_model_code

    @property
    def backend(self) -> Backend:
        return self.external if self.sources else backend_for(self.placement.target)

    @cached_property
    def external(self) -> "ExternalBackend":
        """The back end, if there are sources."""
        return backend_with(self.placement.target, self.sources)

    @cached_property
    def twin(self) -> "Node | None":
        """The same source in a checked build, if it is not all ours and there is such a build."""
        if not self.sources:
            return None
        twin = replace(self, checked=True)
        return twin if twin.binary_id != self.binary_id else None

    @property
    def tools(self) -> Toolbox:
        assert self.fingerprint is not None
        _, toolchain = self.placement.site.toolchain(self.placement.toolchain)
        flags = "checked" if self.checked else toolchain.flags
        return Toolbox(self.placement.target, self.fingerprint, flags)

    @cached_property
    def pipeline(self) -> Path:
        name = self.name
        return self.root.joinpath("pipelines", self.spec_id, name["target"], content_id(str(name)))

    @cached_property
    def generated_id(self) -> str | None:
        """The source's id, were it all generated."""
        target, kernel = self.placement.target, self.compiled.kernel_id
        shaping = target.model_dump_json(
            include={"backend", "lowering", "vector_maths", "block", "precision"}
        )
        return kernel and content_id(code_id(GENERATOR), kernel, shaping)

    @cached_property
    def source_id(self) -> str | None:
        if self.unwritten:
            return None
        if not self.sources or self.generated_id is None:
            return self.generated_id
        # A folder's path counts, as a spec's does, since what is stored names its files.
        records = (one.record() for one in self.sources)
        return content_id(self.generated_id, self.external.identity, *records)

    @cached_property
    def compiler(self) -> str | None:
        return self.backend.describe_tools(self.tools) if self.fingerprint else None

    @cached_property
    def binary_id(self) -> str | None:
        if self.source_id is None or self.compiler is None:
            return None
        _, toolchain = self.placement.site.toolchain(self.placement.toolchain)
        machine = self.tools.site.machine
        gpu = machine.gpu if self.placement.target.executes == "gpu" else None
        return content_id(self.source_id, self.compiler, toolchain, machine.cpu, gpu or "")

    @property
    def source(self) -> Path:
        return self.pipeline / "source" / str(self.source_id)

    @property
    def binary(self) -> Path:
        return self.pipeline / "binary" / str(self.binary_id)


def plan(
    root: Path,
    compiled: Mapping[str, Compiled],
    wanted: Mapping[str, Sequence[str]],
    site: str,
    placements: Sequence[Placement],
    fingerprints: Mapping[tuple[str, str], Fingerprint],
    *,
    with_deps: bool,
    model: ModelChoice | None,
    judge: Judge | None,
    baselines: Mapping[Pair, Baseline],
    code: Mapping[Pair, tuple[Supplied, ...] | Written],
) -> list[Node]:
    """One site's nodes, dependencies first. ``wanted`` gives each target's specs in that order.

    ``code`` is what we did not write: the user's, or a model's.
    """

    def supplied(name: str, placement: Placement) -> tuple[Supplied, ...]:
        given = code.get((name, placement.target.target), ())
        return given.sources if isinstance(given, Written) else given

    def tag(placement: Placement) -> str:
        """A peer by its tools and not its processor, which a queue may take hours to reveal."""
        known = fingerprints.get(placement.key)
        toolchain = placement.site.toolchain(placement.toolchain)[1]
        compiler = str(known and known.compiler(placement.language))
        return content_id(placement.label, placement.target, toolchain, compiler)

    members = {target: set(names) for target, names in wanted.items()}
    nodes: list[Node] = []
    for placement in (placement for placement in placements if placement.site_name == site):
        tags = [(other, tag(other)) for other in placements if other is not placement]
        here: dict[str, Node] = {}
        winners = tuned_specs(root, placement)
        for name in wanted[placement.target.target]:
            node = Node(compiled[name], placement, fingerprint_for(placement, fingerprints), root)
            node.sources = supplied(name, placement)
            if isinstance(given := code.get((name, placement.target.target)), Written):
                node.written = given
            node = tuned(node) if name in winners else node
            if with_deps:
                beneath = [dependency.spec_id for dependency in node.compiled.spec.dependencies]
                if placement.target.harness in here:
                    beneath.append(placement.target.harness)
                node.dependencies = [here[other] for other in dict.fromkeys(beneath)]
            peers = [pair for pair in tags if _is_compared(node, members[pair[0].target.target])]
            node.peers = [peer for peer, _ in peers]
            node.model = model if node.compiled.spec.images else None
            node.judge = judge if judge and judge.reviews(node.compiled) else None
            node.baseline = baselines.get((name, placement.target.target))
            node.basis = content_id(
                code_id(JUDGE),
                node.compiled.ir_id,
                f"{node.binary_id} {node.placement.target.threads} {with_deps}",
                *(f"{key}={value}" for key, value in sorted(node.placement.tuned.items())),
                *[str(placement.target.own_code_cpu_sec)] * bool(node.sources),
                *([node.written.authorship] if node.written else []),
                *(dependency.basis for dependency in node.dependencies),
                # Once a case has given two results, no verdict from before then may stand.
                *(case for case in names_in(node.pipeline / "cases") if case.endswith(RIVAL)),
            )
            node.key = content_id(
                node.basis,
                node.model.identity if node.model else "",
                node.judge.identity if node.judge else "",
                node.baseline.release_id if node.baseline else "",
                *(dependency.key for dependency in node.dependencies),
                *sorted(its_tag for _, its_tag in peers),
                *(one.record() for peer in node.peers for one in supplied(name, peer)),
            )
            here[name] = node
        nodes += here.values()
    return nodes


def _is_compared(node: Node, at_the_peer: Collection[str]) -> bool:
    """Whatever has a kernel is, except a harness that does not ask for it."""
    compiled = node.compiled
    unasked = (
        compiled.kernel_id is not None and compiled.spec.metadata.spec_kind != "infrastructure"
    )
    return node.spec_id in at_the_peer and (compiled.compares_targets or unasked)
