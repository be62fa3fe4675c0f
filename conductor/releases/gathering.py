"""Gather all the files of a release from the verdicts that admitted it."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from weatherproof.conductor.judging import regression
from weatherproof.conductor.judging.observation import STATES_FILE
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.releases import examples, timing
from weatherproof.conductor.releases.admitting import Admitted, case_files
from weatherproof.conductor.releases.builds import Build, build_files
from weatherproof.conductor.releases.examples import Sample
from weatherproof.conductor.releases.face import Face
from weatherproof.conductor.releases.header import print_header
from weatherproof.conductor.releases.layout import lay_out
from weatherproof.conductor.releases.readme import readme
from weatherproof.conductor.releases.shelf import RECORD
from weatherproof.conductor.releases.wrapper import print_wrapper
from weatherproof.conductor.store.workspace import read_bytes, read_checked, read_record
from weatherproof.kernels.backend import Files
from weatherproof.kernels.protocol import decode_case, decode_states
from weatherproof.kernels.reading import SPEC_FILES
from weatherproof.schemas.artifacts import SourceMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.releases import Release, ReleasedSpec
from weatherproof.schemas.specs import Metadata
from weatherproof.schemas.targets import Libraries, Target

_OF_THE_VERDICT = {
    "spec_id", "spec_kind", "spec_version", "target", "precision", "producer", "cpu", "device",
    "tuned",
}  # fmt: skip


def source_of(node: Node) -> Files:
    return read_checked(
        node.source, read_record(node.source / "source_meta.json", SourceMeta).files
    )


def release_id(closure: Sequence[Node], source: Files) -> str:
    """What is released, and not how it was judged: a rerun of the same gives no new release."""
    root = closure[-1]
    digest = content_id(
        *(node.compiled.spec.digest for node in closure),
        *(part for name in sorted(source) for part in (name, source[name])),
        root.placement.target.model_dump_json(exclude_defaults=True),
        str(root.compiler),
    )
    return f"{Version(root.compiled.spec.metadata.spec_version).public}-{digest}"


def package(closure: Sequence[Node], admitted: Admitted, source: Files) -> dict[str, bytes]:
    """The spec to release is the last of ``closure``."""
    root = closure[-1]
    spec, target, stored = root.compiled.spec, root.placement.target, admitted.verdicts[root]
    verdict, samples = stored.verdict, _samples(root, stored.folder)
    ends = {one.name: regression.recorded(spec, one.name, one.end) for one in samples}
    record = Release(
        **verdict.model_dump(include=_OF_THE_VERDICT),
        release_id=release_id(closure, source),
        weatherproof=version("weatherproof"),
        promoted=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        compiler=str(verdict.compiler),
        source_id=root.source.name,
        ports_id=timing.ports_id(root.scheme),
        basis=root.basis,
        closure=tuple(
            ReleasedSpec(
                **admitted.verdicts[node].verdict.model_dump(
                    include=set(ReleasedSpec.model_fields)
                ),
                digest=node.compiled.spec.digest,
            )
            for node in closure
        ),
        warnings=tuple(map(_places(closure), admitted.warnings)),
        caveats=admitted.caveats,
        cases={name: case for name, (case, _, _) in ends.items()},
    )
    guards = root.external.guards(root.scheme.kernel.program) if root.sources else None
    face = Face(root.scheme, guards)
    return {
        **library(record, spec.metadata, target, face, source, samples),
        **{name: content for _, name, content in ends.values()},
        **_timed_inputs(root, stored.folder),
        **_specs_and_evidence(closure, admitted),
        "evidence/target.json": f"{target.model_dump_json(indent=2)}\n".encode(),
        RECORD: f"{record.model_dump_json(indent=2)}\n".encode(),
    }


def library(
    record: Release,
    metadata: Metadata,
    target: Target,
    face: Face,
    source: Files,
    samples: Sequence[Sample],
) -> dict[str, bytes]:
    """All that a modeller uses: the source, its builds, the header, an example and the README."""
    cuda, sample = target.backend != "fortran", examples.choose(face, samples)
    wrapper = "" if cuda else print_wrapper(face, source["kernel.f90"])
    layout = lay_out(source, {f"{face.module}.f90": wrapper.encode()} if wrapper else {})
    family, _, *flags = shlex.split(record.compiler)
    libraries = target.libraries if layout.own else Libraries()
    build = Build(face.name, record.spec_version, layout, family, flags, libraries)
    return {
        **layout.files,
        **build_files(build),
        **(examples.cpp_example if cuda else examples.fortran_example)(face, sample),
        f"include/{face.name}.h": print_header(face, cuda=cuda).encode(),
        "README.md": readme(record, metadata, face, build, sample).encode(),
    }


def _samples(node: Node, run: Path) -> list[Sample]:
    """The spec's own cases that ran to their end."""
    scheme = node.scheme
    programs = [bound.program for bound in (scheme.kernel, scheme.monitors) if bound]
    doomed = {case for test in scheme.tests if test.xfail for case in test.cases}
    samples = []
    for name in (case.name for case in scheme.through("L3").cases if case.name not in doomed):
        files = case_files(run / "cases" / name)
        given = decode_case(files["case.bin"], programs)
        end = decode_states(files[STATES_FILE], programs[0], given.cells)[-1]
        samples.append(Sample(name, given, end))
    if not samples:
        message = f"no case of `{node.spec_id}` runs to its end, so nothing shows that it works"
        raise WeatherproofError("not_certified", message, hint="add a test that is no `xfail`")
    return samples


def _timed_inputs(node: Node, run: Path) -> dict[str, bytes]:
    """A later kernel may take other inputs, and must still be timed against this one."""
    files: dict[str, bytes] = {}
    for case in sorted(timing.timed_cases(node.scheme)):
        files |= timing.kept_input(case, case_files(run / "cases" / case)["case.bin"])
    return files


def _places(closure: Sequence[Node]) -> Callable[[str], str]:
    """Respell the promoter's own folders as the release's, in plain text or in JSON."""
    folders: Mapping[str, str] = {
        **{str(node.compiled.spec.directory): f"specs/{node.spec_id}" for node in closure},
        **{str(o.sources.folder): f"own/{o.spec_id}" for node in closure for o in node.sources},
        str(closure[-1].root): "workspace",
    }

    def respelt(text: str) -> str:
        for folder in sorted(folders, key=len, reverse=True):
            for spelling in (folder, json.dumps(folder, ensure_ascii=False)[1:-1]):
                for end in '/"':
                    text = text.replace(spelling + end, folders[folder] + end)
        return text

    return respelt


def _specs_and_evidence(closure: Sequence[Node], admitted: Admitted) -> dict[str, bytes]:
    """Of the cases, only the frames of the released spec's own: states are large."""
    root, files = closure[-1], dict[str, bytes]()
    respelt = _places(closure)
    for node in closure:
        spec, run = node.compiled.spec, admitted.verdicts[node].folder
        paths = [spec.directory / name for name in SPEC_FILES]
        texts = {path.name: read_bytes(path) for path in paths if path.exists()}
        files |= {
            f"specs/{spec.spec_id}/{n}": one for n, one in (texts | spec.images | spec.data).items()
        }
        kept = [*run.glob("*.*"), *run.glob("figures/*")]
        if node is root:
            kept += [p for c in spec.tests.cases for p in run.glob(f"cases/{c.name}/frames.csv")]
        for path in kept:
            content = read_bytes(path)
            if path.suffix == ".json":
                content = respelt(content.decode()).encode()
            files[f"evidence/{spec.spec_id}/{path.relative_to(run).as_posix()}"] = content
    return files
