"""``weatherproof sites``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.view import badge
from weatherproof.schemas.verdicts import exit_code

if TYPE_CHECKING:
    from weatherproof.conductor.sites.surveying import SiteReport, ToolchainReport


def command(
    names: Annotated[
        list[str] | None, typer.Argument(help="Only these sites.", metavar="NAME")
    ] = None,
    *,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    address: shared.Address = None,
    as_json: shared.Json = False,
) -> None:
    """Probe every site, and show what each can run or why it cannot."""
    with shared.refusing(as_json=as_json):
        survey = weatherproof.probe_sites(
            names or (), sites=sites, specs=specs, workspace=workspace, address=address
        )
    if as_json:
        output.emit_json(survey)
    for report in () if as_json else survey.sites:
        sound = not (report.problem or any(toolchain.problem for toolchain in report.toolchains))
        head = Text.assemble(badge("pass" if sound else "error"), (report.name, "bold"))
        head.append(f"  {output.local(report.reached_by)}", "dim")
        lines = [
            Text(" " * 10 + line) for line in output.local("\n".join(_facts(report))).split("\n")
        ]
        output.show(Text("\n").join([head, *lines]))
    raise shared.FinishedError(exit_code(survey.status))


def _facts(report: "SiteReport") -> list[str]:
    if report.problem:
        return [str(report.problem)]
    lines = [f"runs       {', '.join(report.targets) or 'nothing'}"]
    if report.builds:
        lines += [f"builds     {', '.join(report.builds)}, with no GPU to run on"]
    if machine := report.machine:
        lines += [f"machine    {machine.cpu.rpartition(',')[0]}, {machine.cores} cores"]
        unseen = "`nvidia-smi` shows none" + (
            "; behind a scheduler, only a job can see it"
            if report.reached_by.endswith(("slurm", "slurm-srun"))
            else ", so cases on GPU targets are likely to end in an error"
        )
        lines += [f"gpu        {machine.gpu or unseen}"] * ("gpu" in report.executes)
        lines += [f"sandbox    {machine.sandbox}"]
    for toolchain in report.toolchains:
        lines += _tools(toolchain)
    return lines


def _tools(toolchain: "ToolchainReport") -> list[str]:
    compilers = (toolchain.fortran, toolchain.cuda, toolchain.cxx)
    found = [
        f"{one.family} {one.version}"
        + " (untested)" * (one is toolchain.fortran and not toolchain.tested)
        for one in compilers
        if one is not None
    ]
    lines = [f"toolchain  {toolchain.name}: {', '.join(found) or 'no compiler'}"]
    for problem in dict.fromkeys(toolchain.lacks.values()):
        brief = f"{problem.message}: {problem.hint}"
        lines.append(" " * 11 + (str(problem) if problem == toolchain.problem else brief))
    return lines
