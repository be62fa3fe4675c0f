"""Certified Fortran as a shared library: built once, by the tools that were certified."""

from pathlib import Path

from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.phases.producing import COMMAND_LOG
from weatherproof.conductor.store.certificates import Certificate
from weatherproof.conductor.store.workspace import Workspace, ids_of, read_checked, read_record
from weatherproof.kernels.fortran import backend
from weatherproof.schemas.artifacts import BinaryMeta
from weatherproof.schemas.compilers import identify
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult, render_command_log

_META = "binary_meta.json"


def library(certificate: Certificate, workspace: Path) -> Path:
    folder = certificate.pipeline / "library" / str(certificate.verdict.binary_id)
    if not folder.is_dir():
        result = _build(certificate)
        meta = BinaryMeta(
            source_id=str(certificate.verdict.source_id),
            compiler=str(certificate.verdict.compiler),
            fingerprint=certificate.tools().site,
            files=ids_of(result.outputs),
            notes={},
            warnings=result.commands[-1].stderr,
        )
        log = render_command_log(result.commands)
        with Workspace(workspace) as store:
            store.publish(folder, {_META: meta, COMMAND_LOG: log, **result.outputs})
    (name,) = read_checked(folder, read_record(folder / _META, BinaryMeta).files)
    return folder / name


def _build(certificate: Certificate) -> JobResult:
    tools, placement = certificate.tools(), certificate.placement
    certified = tools.site.fortran
    assert certified is not None
    job = backend.build_library(certificate.source(), tools)
    commands = ((certified.command, "--version"), *job.commands)
    changes = {"job_id": "library", "toolchain": placement.toolchain, "commands": commands}
    result = run_to_end(lambda: _run(certificate, job.model_copy(update=changes)))
    if result.ending != "finished":
        said = "".join(command.stderr for command in result.commands).strip().splitlines()
        message = f"`{certificate.verdict.spec_id}` could not be built as a shared library"
        raise WeatherproofError("build_failed", message, notes=tuple(said[:12]))
    family, version = identify(result.commands[0].stdout + result.commands[0].stderr)
    if (family, version) != (certified.family, certified.version):
        raise WeatherproofError(
            "compiler_differs",
            f"{certified.command} was {certified.family} {certified.version} when the kernel was "
            f"certified, and is {family} {version} now",
            hint="run `weatherproof sites`, which probes it afresh, and load again",
        )
    return result


async def _run(certificate: Certificate, job: Job) -> JobResult:
    """One command on this machine is not worth starting Ray for."""
    from weatherproof.cluster.lease import open_lease

    async with open_lease(certificate.placement.site_name, certificate.placement.site) as lease:
        return await lease.run(job)
