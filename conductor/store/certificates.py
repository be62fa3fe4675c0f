"""Hold a spec to its verdict on one target, and find what that verdict was given for."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from weatherproof.conductor.planning.project import PathLike, Placement
from weatherproof.conductor.running import run
from weatherproof.conductor.store.workspace import read_checked, read_record
from weatherproof.kernels.backend import Files, Toolbox
from weatherproof.schemas.artifacts import BinaryMeta, SourceMeta
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.integrity import RUN_META, RunMeta
from weatherproof.schemas.verdicts import RunResult, Verdict


@dataclass(frozen=True)
class Certificate:
    placement: Placement
    verdict: Verdict
    pipeline: Path

    @property
    def kernel_id(self) -> str:
        return self._source_meta().kernel_id

    def source(self) -> Files:
        return read_checked(self._source_folder(), self._source_meta().files)

    def tools(self) -> Toolbox:
        """Those that built the binary that was judged."""
        path = self.pipeline / "binary" / str(self.verdict.binary_id) / "binary_meta.json"
        _, toolchain = self.placement.site.toolchain(self.placement.toolchain)
        fingerprint = read_record(path, BinaryMeta).fingerprint
        return Toolbox(self.placement.target, fingerprint, toolchain.flags)

    def _source_folder(self) -> Path:
        return self.pipeline / "source" / str(self.verdict.source_id)

    def _source_meta(self) -> SourceMeta:
        return read_record(self._source_folder() / "source_meta.json", SourceMeta)


def certify(
    spec: PathLike, spec_id: str, placement: Placement, *, allow_warn: bool, **options: Any
) -> Certificate:
    """Run the closure, which is no work if it is cached. ``options`` are those of ``run``."""
    result = run(
        spec,
        targets=[placement.target.target],
        site=[placement.site_name],
        toolchains=[placement.toolchain],
        allow_warn=allow_warn,
        **options,
    )
    if result.status != "pass" and not (result.status == "warn" and allow_warn):
        raise refusal(spec_id, placement, result)
    (folder,) = (node.path for node in result.nodes if node.spec_id == spec_id)
    verdict = read_record(folder / "verdict.json", Verdict)
    if verdict.tuned:
        target = read_record(folder / RUN_META, RunMeta).target
        placement = replace(placement, target=target, tuned=verdict.tuned)
    return Certificate(placement, verdict, folder.parents[1])


def refusal(spec_id: str, placement: Placement, result: RunResult) -> WeatherproofError:
    folder = next(node.path for node in result.nodes if node.status == result.status)
    verdict, target = read_record(folder / "verdict.json", Verdict), placement.target.target
    tests = [test for test in verdict.tests if test.status == verdict.status]
    problems = filter(None, [verdict.problem, *(test.problem for test in tests)])
    findings = [f.message for test in tests for f in test.findings if f.status == verdict.status]
    hint = f"see `weatherproof run {spec_id} --target {target}`"
    return WeatherproofError(
        "not_certified",
        f"`{spec_id}` is not certified on {placement.label}: the verdict on `{verdict.spec_id}` "
        f"is {verdict.status} ({verdict.headline()})",
        hint=hint + "; `allow_warn=True` accepts a warning" * (result.status == "warn"),
        notes=(*[*map(str, problems), *findings][:3], f"the evidence is in {folder}"),
    )
