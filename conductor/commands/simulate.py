"""``weatherproof simulate``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.view import RunView, badge
from weatherproof.conductor.commands.wording import explain
from weatherproof.schemas.findings import with_unit
from weatherproof.schemas.tuning import describe
from weatherproof.schemas.verdicts import exit_code


def command(
    spec: shared.ProblemName,
    *,
    settings: shared.Parameters = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the fields as CF NetCDF.", metavar="FILE.nc")
    ] = None,
    every: Annotated[
        int | None, typer.Option(help="Also keep the state each so many steps.", metavar="STEPS")
    ] = None,
    target: shared.Target = "fortran_cpu",
    source: shared.SourceFolders = None,
    threads: Annotated[
        int | None,
        typer.Option(help="OpenMP threads.", show_default="as tuned, or the target's", metavar="N"),
    ] = None,
    tuning: shared.UseTuning = True,
    allow_warn: shared.AllowWarn = False,
    site: shared.Site = None,
    toolchain: shared.Toolchain = None,
    address: shared.Address = None,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Run one case of a problem under the critics."""
    with ExitStack() as stack:
        stack.enter_context(shared.refusing(as_json=as_json))
        view = None if as_json else stack.enter_context(RunView(verdicts=False))
        result = weatherproof.simulate(
            spec,
            shared.assignments(settings, "--set", "nx=96"),
            target=target,
            sources=source or (),
            threads=threads,
            tuning=tuning,
            every=every,
            out=out,
            site=site,
            toolchain=toolchain,
            address=address,
            sites=sites,
            specs=specs,
            workspace=workspace,
            on_event=view.show if view else None,
        )
    if as_json:
        output.emit_json(result)
    else:
        _describe(result, out)
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))


def _describe(result: "weatherproof.Simulation", out: Path | None) -> None:
    lines = [
        Text.assemble(
            badge(f.status), "\n        ".join(explain(f)[: 1 if f.status == "pass" else None])
        )
        for f in result.findings
    ]
    steps = f"{result.n_step} step{'s' * (result.n_step != 1)}"
    summary = f"{steps} to t = {with_unit(result.time, 's')}"
    if result.cell_steps_per_second:
        summary += f", at {result.cell_steps_per_second / 1e6:.3g} million cell-steps a second"
    summary += f", on {result.device}" * bool(result.device)
    summary += ", emulated on the CPU" * result.emulated
    if result.status == "fail":
        summary = f"stopped after {summary}" + "; no file was written" * (out is not None)
    lines += [Text()] * bool(lines) + [
        Text.assemble((result.status.upper(), badge(result.status).style), f"  {summary}")
    ]
    if result.tuned:
        lines.append(Text(f"tuned: {describe(result.tuned)}", "dim"))
    if result.out:
        lines.append(Text(f"fields: {output.local(result.out)}", "dim"))
    for line in lines:
        output.show(line)
