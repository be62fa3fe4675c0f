"""The Compile phase: each spec of a closure to its stored IR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml
from pydantic import ValidationError

from weatherproof.conductor.planning.closure import depth_first
from weatherproof.conductor.planning.identity import GENERATOR, code_id
from weatherproof.conductor.prose import stored
from weatherproof.conductor.store.workspace import (
    Workspace,
    damaged,
    ids_of,
    read_bytes,
    read_record,
    refuse_a_newer_format,
)
from weatherproof.schemas.artifacts import DependencyGraph, GraphNode, IRMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Location, Problem, WeatherproofError
from weatherproof.schemas.ir import Scheme, SpecIR
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.verdicts import MOST_LISTED

IMAGES = "images"
"""Beside the IR: the figures of the spec's paper."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_ALWAYS = ("op", "ir_version")


@dataclass
class Compiled:
    spec: Spec
    ir_id: str
    folder: Path
    kernel_id: str | None = None
    ir_digest: str = ""
    problem: Problem | None = None
    compares_targets: bool = False
    bodiless: tuple[str, ...] = ()
    """The functions with no body that its kernel calls, as ``spec_id.name``."""
    cached: bool = False
    formal: Path | None = None
    """The folder of its pages with the formal blocks that a model added, if one did."""
    unaccepted: tuple[str, ...] = ()
    """The specs of its closure, itself included, that have such pages."""
    scheme_prose: str | None = None
    """If a model wrote its scheme, the prose that it was shown: no test or threshold is in it."""

    @property
    def has_paper(self) -> bool:
        return self.spec.tests.paper is not None

    @cached_property
    def scheme(self) -> Scheme:
        """Read back from the file, which is all that later phases may know of a spec."""
        path, ir = self.folder / "spec.ir.yaml", read_ir(self.folder)
        # The bytes decide first, since another pydantic may give the same kernel another id.
        edited = content_id(read_bytes(path)) != self.ir_digest
        if ir.scheme is None or (edited and kernel_id(ir.scheme) != self.kernel_id):
            raise damaged(path, "its kernel has changed since it was stored")
        return ir.scheme


def read_ir(folder: Path) -> SpecIR:
    path = folder / "spec.ir.yaml"
    try:
        return SpecIR.model_validate(yaml.load(read_bytes(path), Loader=_LOADER))  # noqa: S506
    except (yaml.YAMLError, ValidationError) as error:
        if isinstance(error, ValidationError):
            refuse_a_newer_format(error, Location(path=str(path)))
        raise damaged(path, "it is not a valid IR") from error


def source_needed(compiled: Compiled, target: str, *, takes_source: bool) -> WeatherproofError:
    """The refusal to build a kernel that calls a function with no body, and has no code for it."""
    spec_id = compiled.spec.spec_id
    owner, _, function = compiled.bodiless[0].partition(".")
    message = f"`{function}` of `{owner}` has a signature and no body"
    message += f", and `{spec_id}` calls it" * (owner != spec_id)
    if not takes_source:
        message += f"; `{target}` can only interpret a body"
        target = "fortran_cpu"
    hint = (
        f"give its code with `weatherproof run {spec_id} --target {target} --source FOLDER`; "
        f"`weatherproof interface {owner} --target {target}` prints what the folder must hold"
    )
    where = Location(path=str(compiled.spec.directory / "controlled_spec.md"))
    return WeatherproofError("source_needed", message, where, hint)


def kernel_id(scheme: Scheme) -> str:
    return content_id(*(bound.program for bound in (scheme.kernel, scheme.monitors) if bound))


def dependency_graph(spec: Spec, closure: Mapping[str, Spec]) -> DependencyGraph:
    """``closure`` has the specs to be listed, dependencies first."""
    nodes = (
        GraphNode(
            **member.metadata.model_dump(include={"spec_id", "spec_kind", "spec_version"}),
            dependencies=tuple(d.spec_id for d in member.dependencies),
        )
        for member in closure.values()
    )
    return DependencyGraph(spec_id=spec.spec_id, nodes=tuple(nodes))


def compile_closure(
    workspace: Workspace, closure: Mapping[str, Spec], failed: Mapping[str, Problem] | None = None
) -> dict[str, Compiled]:
    """A spec that does not compile carries its problem, and so do those that depend on it.

    One in prose is taken as it was formalised. ``failed`` says why some could not be.
    """
    done: dict[str, Compiled] = {}
    formal = dict(closure)
    for name, spec in closure.items():
        beneath = [done[dependency.spec_id] for dependency in spec.dependencies]
        found = stored.recall(workspace.root, spec) if spec.informal else None
        formal[name] = found.spec if found else spec
        ir_id = content_id(
            code_id(GENERATOR),
            str(found.folder if found else spec.directory),
            formal[name].digest,
            *(one.ir_id for one in beneath),
        )
        compiled = Compiled(formal[name], ir_id, workspace.root / "ir" / name / ir_id)
        done[name] = compiled
        if found:
            compiled.formal, compiled.scheme_prose = found.folder, found.scheme_prose
        unaccepted = [other for one in beneath for other in one.unaccepted]
        compiled.unaccepted = tuple(dict.fromkeys(unaccepted + [name] * bool(spec.informal)))
        if lacking := [other for other in compiled.unaccepted if formal[other].informal]:
            absent = stored.absent(workspace.root, closure[lacking[0]]).problem
            compiled.problem = (failed or {}).get(lacking[0], absent)
            continue
        compiled.cached = compiled.folder.is_dir()
        try:
            if not compiled.cached:
                _compile(workspace, compiled, formal)
            meta = read_record(compiled.folder / "ir_meta.json", IRMeta)
            compiled.kernel_id, compiled.compares_targets = meta.kernel_id, meta.compares_targets
            compiled.bodiless, compiled.ir_digest = meta.bodiless, meta.ir_digest
        except WeatherproofError as error:
            compiled.problem = error.problem
    return done


def _compile(workspace: Workspace, compiled: Compiled, closure: Mapping[str, Spec]) -> None:
    from weatherproof.kernels.language.compiler import compile_spec  # a cached run needs none

    spec = compiled.spec
    order, _ = depth_first([spec.spec_id], lambda name: closure[name].dependencies)
    own = {name: closure[name] for name in order}
    listed = own if len(own) - 1 <= MOST_LISTED else {spec.spec_id: spec}
    ir = compile_spec(spec, own)
    text = _as_yaml(ir)
    meta = IRMeta(
        spec_id=spec.spec_id,
        ir_id=compiled.ir_id,
        kernel_id=kernel_id(ir.scheme) if ir.scheme else None,
        compares_targets=ir.scheme is not None
        and any(map(ir.scheme.compares_targets, ir.scheme.tests)),
        bodiless=ir.scheme.bodiless if ir.scheme else (),
        ir_digest=content_id(text),
        data=ids_of(spec.data),
        fitted=_fitted([*(closure[name] for name in ir.dependencies), spec]),
        formalised=compiled.formal is not None,
    )
    workspace.publish(
        compiled.folder,
        {
            "spec.ir.yaml": text,
            "ir_meta.json": meta,
            "dependency_graph.json": dependency_graph(spec, listed),
            **{f"{IMAGES}/{path}": image for path, image in spec.images.items()},
        },
    )


def _fitted(specs: Sequence[Spec]) -> dict[str, tuple[str, ...]]:
    return {
        f"{spec.spec_id}.{name}": tuple(content_id(spec.data[f]) for f in data if f in spec.data)
        for spec in specs
        for name, data in spec.metadata.fitted_to.items()
    }


def _as_yaml(ir: SpecIR) -> str:
    """A node to a line, without the fields that have their defaults, which so can never change."""

    class Line(dict[str, object]):
        pass

    def trimmed(full: object, lean: object) -> object:
        if isinstance(full, dict) and isinstance(lean, dict):
            kept = {key: full[key] for key in _ALWAYS if key in full}
            kept |= {key: trimmed(full[key], value) for key, value in lean.items()}
            return Line(kept) if "op" in kept else kept
        if isinstance(full, list) and isinstance(lean, list):
            return [trimmed(a, b) for a, b in zip(full, lean, strict=True)]
        return full

    dumper = type("Dumper", (_DUMPER,), {})
    dumper.add_representer(  # type: ignore[attr-defined]
        Line,
        lambda out, line: out.represent_mapping("tag:yaml.org,2002:map", line, flow_style=True),
    )
    data = trimmed(ir.model_dump(mode="json"), ir.model_dump(mode="json", exclude_defaults=True))
    text: str = yaml.dump(
        data, Dumper=dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
    )
    return text
