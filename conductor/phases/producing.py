"""The Generate and Build phases of one node. Each is skipped if its artifact is there."""

import asyncio

from weatherproof.conductor.integrity.sealing import job_finished
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.store.verdicts import read_source_meta
from weatherproof.conductor.store.workspace import Content, ids_of, read_checked, read_record
from weatherproof.kernels.backend import Files
from weatherproof.schemas.artifacts import BinaryMeta, SourceMeta
from weatherproof.schemas.compilers import identify
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import PhaseFinished, PhaseStarted
from weatherproof.schemas.jobs import (
    CommandRecord,
    Compiler,
    JobResult,
    Language,
    render_command_log,
)

COMMAND_LOG = "command_log.jsonl"
COMPILE_FAILED = "compile_failed"
"""The one error of these phases that is a failure: code that we did not write does not build."""


def write(node: Node) -> Files:
    scheme = node.scheme
    monitors = scheme.monitors.program if scheme.monitors else None
    return node.backend.generate(scheme.kernel.program, monitors, node.placement.target)


async def generate(context: Context, node: Node, source: Files | None = None) -> None:
    """``source`` is what ``write`` gave, if it has been called already."""
    if node.source.is_dir():
        return
    context.ledger.record(PhaseStarted(**node.name, phase="generate"))
    source = source or await context.on_host(lambda: write(node))
    log = ""
    advice: tuple[str, ...] = ()
    if (gate := node.backend.gate(source, await context.gates.compiler(node))) is not None:

        async def attempt() -> JobResult:
            result = await context.gates.run(node, gate)
            context.ledger.record(job_finished(node, gate, result))
            advised = node.sources and result.ending == "failed" and not result.was_killed
            if result.ending != "finished" and not advised:
                raise context.failure(node, gate, result, "gate_failed", "the check of the source")
            return result

        result = await context.retrying(node, attempt)
        log = render_command_log(result.commands)
        advice = tuple(node.external.advice(result)) if node.sources else ()
    meta = SourceMeta(kernel_id=str(node.compiled.kernel_id), files=ids_of(source), advice=advice)
    context.workspace.publish(node.source, {**source, "source_meta.json": meta, COMMAND_LOG: log})
    context.ledger.record(
        PhaseFinished(**node.name, phase="generate", artifact_id=node.source.name)
    )


async def build(
    context: Context, node: Node, *, twin: bool = True, source: Files | None = None
) -> None:
    due = [one for one in (node, node.twin if twin else None) if one and not one.binary.is_dir()]
    if not due:
        return
    context.crew.warm_up()
    await generate(context, node, source)
    context.ledger.record(PhaseStarted(**node.name, phase="build"))
    # Both end before either's error is raised, so that it is always the same one.
    builds = (_compile(context, one) for one in due)
    for error in filter(None, await asyncio.gather(*builds, return_exceptions=True)):
        raise error
    context.ledger.record(PhaseFinished(**node.name, phase="build", artifact_id=node.binary.name))


async def _compile(context: Context, node: Node) -> None:
    source = read_checked(node.source, read_source_meta(node).files)
    job = node.backend.build(source, node.tools)
    job = job.model_copy(update={"needs_sandbox": node.needs_sandbox})
    language = node.backend.LANGUAGE
    if (compiler := node.tools.site.compiler(language)) is not None:
        commands = ((compiler.command, "--version"), *job.commands)
        environment = compiler.environment | job.environment
        job = job.model_copy(update={"commands": commands, "environment": environment})

    async def attempt() -> JobResult:
        result = await context.dispatch(node, job)
        if result.ending != "finished":
            raise context.failure(node, job, result, "build_failed", "the build")
        return result

    result = await context.retrying(node, attempt)
    if language is not None and compiler is not None:
        _require_same(node, language, compiler, result.commands[0])
    meta = BinaryMeta(
        source_id=node.source.name,
        compiler=str(node.compiler),
        fingerprint=node.tools.site,
        files=ids_of(result.outputs),
        notes=node.backend.build_notes(source, result, node.tools),
        warnings="".join(command.stderr for command in result.commands[compiler is not None :]),
    )
    files: dict[str, Content] = {"binary_meta.json": meta, **result.outputs}
    files[COMMAND_LOG] = render_command_log(result.commands)
    executables = node.backend.run(result.outputs, node.tools).executables
    context.workspace.publish(node.binary, files, executables)


def _require_same(node: Node, language: Language, probed: Compiler, asked: CommandRecord) -> None:
    """A verdict names its compiler, and the probe may have seen another machine's."""
    family, version = identify(asked.stdout + asked.stderr, language)
    if (family, version) != (probed.family, probed.version):
        raise WeatherproofError(
            "compiler_differs",
            f"{probed.command} was {probed.family} {probed.version} when site "
            f"`{node.placement.site_name}` was probed, and is {family} {version} where jobs run",
            hint="load one version for both in the toolchain's `setup`",
        )


def read_binary(node: Node) -> tuple[BinaryMeta, Files]:
    meta = read_record(node.binary / "binary_meta.json", BinaryMeta)
    return meta, read_checked(node.binary, meta.files)
