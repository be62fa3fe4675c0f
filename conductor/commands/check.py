"""``weatherproof check``."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, cast

import typer
from rich.text import Text

from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.view import badge
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import exit_code

_MOST_ROWS = 20
_TAKES = {
    "--telemetry": ("conservation", "claim-match"),
    "--render": ("figure-diff", "multimodal-triangulation"),
    "--measured": ("multimodal-triangulation",),
    "--llm-config": ("figure-diff", "multimodal-triangulation"),
    "--phase": (),
    "--out": (),
}
"""Besides ``all``. An option that would be ignored is refused."""


def command(
    name: Annotated[
        str,
        typer.Argument(
            help="units, cfl, conservation, claim-match, eligibility, figure-diff, "
            "narration-bijection, multimodal-triangulation, or all.",
            metavar="NAME",
        ),
    ],
    files: Annotated[
        list[str],
        typer.Argument(
            help="A SimSpec, or - for standard input. figure-diff also takes two images, "
            "and words of context.",
            metavar="SIMSPEC",
        ),
    ],
    *,
    telemetry: Annotated[
        Path | None, typer.Option(help="The run's table or log.", metavar="FILE")
    ] = None,
    render: Annotated[Path | None, typer.Option(help="The run's figure.", metavar="PNG")] = None,
    measured: Annotated[
        list[str] | None,
        typer.Option(help="What the run gave for a claim. Repeatable.", metavar="CLAIM=VALUE"),
    ] = None,
    phase: Annotated[
        str | None,
        typer.Option(help="With all: only those before, or after, the render.", metavar="pre|post"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="With all: write a copy of the SimSpec with findings.", metavar="FILE"),
    ] = None,
    critics: shared.Critics = None,
    llm_config: shared.LlmConfig = None,
    allow_warn: shared.AllowWarn = False,
    as_json: shared.Json = False,
) -> None:
    """Check anyone's simulation, from its SimSpec and results."""
    from weatherproof.actors.checks import suite
    from weatherproof.conductor import checking

    with shared.refusing(as_json=as_json):
        given = (telemetry, render, measured, llm_config, phase, out)
        for (option, names), value in zip(_TAKES.items(), given, strict=True):
            is_refused = name not in names if name in suite.CHECKS else not names
            if value is not None and name != "all" and is_refused:
                users = " and ".join(f"`{one}`" for one in (*names, "all"))
                raise WeatherproofError(
                    "usage", f"`{name}` has no use for {option}", hint=f"it is for {users}"
                )
        shared.load_critics(critics)
        if name == "figure-diff" and len(files) in (2, 3):
            if render is not None:
                message = "`figure-diff` takes two images, or a SimSpec and --render"
                raise WeatherproofError("usage", message)
            findings = [checking.two_figures(files[0], files[1], "".join(files[2:]), llm_config)]
            record = checking.flat(findings[0])
        else:
            if len(files) > 1:
                hint = "give other files by --telemetry or --render"
                raise WeatherproofError("usage", f"`{name}` takes one SimSpec", hint=hint)
            values = shared.assignments(measured, "--measured", "visibility=0.78")
            inputs = checking.gather(files[0], telemetry, render, values, llm_config)
            if name == "all":
                report = checking.all_checks(inputs, cast("suite.Phase | None", phase), out)
                findings, record = list(report.checks), json.loads(report.model_dump_json())
            else:
                findings = [checking.one_check(name, inputs)]
                record = checking.flat(findings[0])
    if as_json:
        output.emit_line(record)
    else:
        _describe(findings, record["overall"] if name == "all" else None)
    raise shared.FinishedError(exit_code(checking.status_of(findings), allow_warn=allow_warn))


def _describe(findings: Sequence[Finding], overall: str | None) -> None:
    width = max(len(finding.type) for finding in findings)
    for finding in findings:
        said = output.local(f"{finding.type:<{width}}  {finding.message}")
        output.show(badge(finding.status), said)
        for line in _particulars(finding) if finding.status != "pass" else ():
            output.show(" " * 12, output.local(line))
    if overall:
        output.show(Text(f"\n{overall.upper()}", "bold"))


def _particulars(finding: Finding) -> Iterator[str]:
    """Where the trouble is and what to do; each trouble, if the message could only count them."""
    entries = finding.details.get("issues") or finding.details.get("claims")
    troubles = [
        entry
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and "message" in entry and entry.get("status") != "pass"
    ]
    for entry in troubles[:_MOST_ROWS] if len(troubles) > 1 else ():
        yield f"{entry.get('path') or entry.get('id') or entry.get('quantity')}: {entry['message']}"
    if len(troubles) > _MOST_ROWS:
        yield f"and {len(troubles) - _MOST_ROWS} more, which --json lists"
    if (where := finding.location) and where.line:
        yield f"{where}: {where.excerpt()[0].strip()}".removesuffix(": ")
    elif where and where.path not in finding.message:
        yield f"in {where}"
    if finding.remediation_hint:
        yield f"hint: {finding.remediation_hint}"
