"""The checks of a model's code that need no model: what it holds, its interface, lint, syntax."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.writing.commission import Commission
from weatherproof.kernels.backend import Files
from weatherproof.kernels.external import OWN, Sources
from weatherproof.kernels.external.building import MANIFEST, OwnFiles
from weatherproof.kernels.external.screening import forbidden
from weatherproof.kernels.fortran.backend import linter
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult

_SYNTAX = ("-fsyntax-only", "-std=f2018", "-fopenmp", "-fimplicit-none", "-fmax-errors=8")
_LINT = ("check", "--output-format=concise", "--ignore=S,C072")
"""Style is not worth an attempt, and C072 objects to the `message` of our own interface."""


@dataclass(frozen=True)
class Violation:
    check: str
    lines: list[str]


def require_linter(placements: Iterable[Placement]) -> None:
    """Without it no Fortran gets through Generate, so no call should be paid for."""
    if any(one.language == "fortran" for one in placements):
        linter()


async def gate(
    context: Context, node: Node, commission: Commission, sources: Sources
) -> Violation | None:
    """``node`` is any that the code is for."""
    try:
        if found := forbidden(sources, emulated=commission.target.emulated):
            return Violation("forbidden", found)
        bundle = await context.on_host(lambda: commission.bundle(sources))
    except WeatherproofError as error:  # the skeleton has passed here, so the code is at fault
        words, interface = error.problem.message, commission.interface
        if error.problem.reason == "routine_missing":
            names = ", ".join(f"`{one.name}`" for one in interface.routines)
            words = f"`{interface.module}` must define {names}, and no helper of a like name"
        return Violation("interface", [words.replace(f"{sources.folder}/", "")])
    if commission.interface.language != "fortran":
        return None
    return await _fortran(context, node, bundle, f"{OWN}{commission.program.name}/")


async def _fortran(context: Context, node: Node, bundle: Files, prefix: str) -> Violation | None:
    order = OwnFiles.model_validate_json(bundle[MANIFEST]).compile
    files = {name.removeprefix(prefix): bundle[name] for name in order}
    checks: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {}
    if gfortran := await context.gates.compiler(node):
        checks["syntax"] = (gfortran.command, *_SYNTAX), gfortran.readable
    checks["lint"] = (linter(), *_LINT), (linter(),)
    failed: dict[str, list[str]] = {}
    for check, (command, readable) in checks.items():
        commands = ((*command, *files),)
        job = Job(job_id="", kind="lint", commands=commands, files=files, readable=readable)

        async def attempt(job: Job = job) -> JobResult:
            result = await context.gates.run(node, job)
            if result.ending != "finished" and not _complaints(result):
                raise context.failure(node, job, result, "gate_failed", "the check of the source")
            return result

        if complaints := _complaints(await context.retrying(node, attempt)):
            failed[check] = complaints
    lines = [line for complaints in failed.values() for line in complaints]
    return Violation(next(iter(failed)), lines) if failed else None


def _complaints(result: JobResult) -> list[str]:
    """None if the tool did not get as far as the code."""
    if result.ending != "failed":
        return []
    said = result.commands[-1].stdout + result.commands[-1].stderr
    # gfortran gives the place, then quotes the line, then says what is wrong.
    said = re.sub(r"(?m)(?<=\d:)\n(?:\n|[ \d]*\|.*\n)*(?=\w)", " ", said)
    lines = re.findall(r"(?m)^\w+\.f90:\d+:[\d-]+: (?!Warning).+", said)
    return [line.replace(" at (1)", "").replace(" [*]", "") for line in lines]
