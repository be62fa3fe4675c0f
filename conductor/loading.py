"""``load``: a certified kernel, as a callable in this process."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from weatherproof.conductor.libraries import library
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.compiling import kernel_id
from weatherproof.conductor.planning.project import (
    DEFAULT_TARGET,
    PathLike,
    Placement,
    Project,
)
from weatherproof.conductor.prose.stored import formal_closure
from weatherproof.conductor.simulating import case_from, require_named
from weatherproof.conductor.store.certificates import Certificate, certify
from weatherproof.conductor.store.ledger import Listener
from weatherproof.conductor.store.paths import absolute
from weatherproof.kernels.cases import Prepared, SetupGuardError, prepare
from weatherproof.kernels.fortran.loading import FortranKernel
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.loaded import Kernel, Starter
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.ports import Field
from weatherproof.kernels.reference import device
from weatherproof.kernels.reference.kernel import ReferenceKernel
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Start
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.graph import SCALAR, Port, Program
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level, Spec
from weatherproof.schemas.targets import Target


def load(
    spec: PathLike,
    target: str = DEFAULT_TARGET,
    *,
    parameters: Mapping[str, Any] | None = None,
    case: str | None = None,
    threads: int | None = None,
    tuning: bool = True,
    toolchain: str | None = None,
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    releases: PathLike = "releases",
    level: Level = DEFAULT_LEVEL,
    allow_warn: bool = False,
    on_event: Listener | None = None,
) -> Kernel:
    """Certify a spec on this machine, as ``run`` does, and give its kernel to call on arrays.

    ``parameters`` change the defaults, or the ``case`` named from the spec's tests. A value is a
    number in its declared unit, a choice, an expression, or for a field a NumPy array in SI.
    """
    if not isinstance(target, str):
        message = f"`target` must be a name, not a {type(target).__name__}"
        raise WeatherproofError("usage", message, hint="write `parameters=` before parameters")
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise WeatherproofError("usage", "`threads` must be a whole number from 1")
    project = Project(specs)
    root = project.find(spec)
    placement = _here(project, target, sites, toolchain)
    xp = _array_module(placement.target)
    closure = formal_closure(absolute(workspace), resolve(project.catalog, [root]))
    root = closure[root.spec_id]
    prepared = _prepared(closure, root, case, parameters or {}, placement.target.precision)
    scheme = prepared.start.scheme
    certificate = certify(
        spec,
        root.spec_id,
        placement,
        level=level,
        tuning=tuning,
        allow_warn=allow_warn,
        sites=sites,
        specs=specs,
        workspace=workspace,
        releases=releases,
        on_event=on_event,
    )
    if certificate.kernel_id != kernel_id(scheme):
        message = f"`{root.spec_id}` was edited while it was being loaded"
        raise WeatherproofError("not_certified", message, hint="load it again")
    if xp is not np and (current := device.name(xp)) != certificate.verdict.device:
        raise WeatherproofError(
            "not_certified",
            f"the verdict is for {certificate.verdict.device}, and CuPy's device is {current}",
            hint="set CUDA_VISIBLE_DEVICES to the one device that you want, before Python starts",
        )
    threads = threads or certificate.placement.target.threads
    start = _starter(certificate, Path(workspace), scheme.kernel.program, xp, threads)
    return Kernel(prepared, target, xp, start)


def _here(
    project: Project, name: str, sites_file: PathLike | None, toolchain: str | None
) -> Placement:
    """This machine's site, wherever the sites file sends the target's other runs."""
    target, sites = project.target(name), project.sites(sites_file)
    if target.emulated:
        message = f"`{name}` is emulated, and certifies nothing to load"
        raise WeatherproofError("not_certified", message, hint="load `cpp_gpu`, on a GPU")
    local = [n for n, site in sites.sites.items() if site.is_local]
    able = [n for n in local if target.executes in sites.sites[n].executes]
    if not able:
        raise WeatherproofError(
            "site_unsuitable",
            f"a kernel is loaded on this machine, which is no {target.executes} site",
            hint=f"in sites.yaml, add `{target.executes}` to the `executes` of `{local[0]}`"
            if local
            else f"add `local: {{executes: [{target.executes}]}}` to sites.yaml",
        )
    usual = [n for n in sites.place(name, target.executes) if n in able]
    return project.place([name], (usual or able)[0], sites_file, toolchain or ())[0]


def _array_module(target: Target) -> ModuleType:
    if target.backend in ("fortran", "numpy"):
        return np
    if target.backend not in ("cuda", "cupy"):
        message = f"a kernel of the back end `{target.backend}` cannot be loaded"
        raise WeatherproofError("usage", message, hint=f"load it for `{DEFAULT_TARGET}`")
    device.cupy_version()
    with device.explaining():
        return device.open_cupy()


def _prepared(
    closure: Mapping[str, Spec],
    root: Spec,
    name: str | None,
    parameters: Mapping[str, Any],
    precision: Precision,
) -> Prepared:
    cases = {case.name: case.values for case in root.tests.cases}
    if name is not None and name not in cases:
        message = f"`{root.spec_id}` has no case `{name}`"
        raise WeatherproofError("usage", message, hint=near_miss(name, cases))
    require_named(parameters)
    arrays = {key: value for key, value in parameters.items() if getattr(value, "ndim", 0)}
    chosen = case_from({key: value for key, value in parameters.items() if key not in arrays})
    values = chosen.values if name is None else cases[name] | chosen.values
    source = chosen.model_copy(update={"name": name or "loaded", "values": values})
    scheme = compile_spec(root, closure, source).scheme
    if scheme is None:
        message = f"`{root.spec_id}` is a profile, which has no kernel"
        raise WeatherproofError("usage", message, hint="load a problem that uses it")
    scheme = narrowed(scheme, precision)
    try:
        return prepare(scheme, scheme.cases[0], _fields(scheme, arrays))
    except SetupGuardError as refusal:
        message = f"the guard `{refusal.guard}` fails for these parameters"
        raise WeatherproofError("guard_failed", message, scheme.guards[refusal.guard]) from None


def _fields(scheme: Scheme, arrays: Mapping[str, Any]) -> dict[str, Array]:
    nodes, cells = scheme.setup[-1].nodes, Start(scheme, scheme.cases[0]).layout.cells
    ports = [Port(name=v.name, place=nodes[v.node].place, unit=v.unit) for v in scheme.variables]
    fields = {port.name: port for port in ports if port.place != SCALAR}
    for name in (name for name in arrays if name not in fields):
        message = f"`{name}` is given an array, and is no field of the spec"
        raise WeatherproofError("bad_array", message, hint=near_miss(name, fields))
    found = {}
    for name, values in arrays.items():  # the set-up is in float64, so that is always welcome
        held = scheme.precision if values.dtype == scheme.precision else "float64"
        field = Field.of(fields[name], scheme.topology, cells, held)
        found[name] = field.accept(values, np).astype(np.float64)
    return found


def _starter(
    certificate: Certificate, workspace: Path, program: Program, xp: ModuleType, threads: int
) -> Starter:
    target = certificate.placement.target
    backend, precision = target.backend, target.precision
    if backend == "fortran":
        return partial(
            FortranKernel,
            library(certificate, workspace),
            program,
            threads=threads,
            precision=precision,
        )
    if backend == "cuda":
        from weatherproof.kernels.cuda.backend import contraction
        from weatherproof.kernels.cuda.driver import DeviceKernel

        fmad = bool(contraction(target.flags))
        return partial(DeviceKernel, certificate.source(), fmad=fmad, precision=precision)
    return partial(ReferenceKernel, program, xp=xp)
