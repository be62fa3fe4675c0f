"""``weatherproof trial``."""

from pathlib import Path
from typing import Annotated

import typer

from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.trials import Attempt, Comparison, TrialReport


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="A trial file (.yaml) to run, or a table of results to compare.", metavar="FILE"
        ),
    ],
    *,
    baseline: Annotated[
        str | None,
        typer.Option(help="The arm to compare with.", show_default="card", metavar="ARM"),
    ] = None,
    llm_config: shared.LlmConfig = None,
    wait_usage_reset: shared.WaitUsageReset = False,
    site: shared.Site = None,
    sites: shared.Sites = None,
    address: shared.Address = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Measure whether a check helps a model to repair code.

    Repairs made with a rule card alone are compared with those made with a check to call.
    """
    with shared.refusing(as_json=as_json):
        if file.suffix.lower() in (".yaml", ".yml"):
            from weatherproof.conductor.trials.running import run_trial

            report = run_trial(
                file,
                baseline=baseline,
                llm_config=llm_config,
                wait_usage_reset=wait_usage_reset,
                site=site,
                sites=sites,
                address=address,
                workspace=workspace,
                on_attempt=(lambda _: None) if as_json else _tell,
            )
        elif llm_config or wait_usage_reset or site or sites or address:
            raise WeatherproofError("usage", "a table of results needs no model and no site")
        else:
            from weatherproof.conductor.trials.statistics import summarise
            from weatherproof.conductor.trials.table import read_results

            report = summarise(read_results(file), str(file), baseline)
    if as_json:
        output.emit_json(report)
    else:
        output.say(_describe(report))


def _tell(attempt: Attempt) -> None:
    word = "repaired" if attempt.grade and attempt.grade.status == "pass" else "failed"
    how = "submitted" if attempt.ending == "submitted" else f"out of {attempt.ending}"
    output.say(f"  {word:<10}{attempt.task}, {attempt.arm} {attempt.repeat}: {how}")


def _describe(report: TrialReport) -> str:
    costs = list(dict.fromkeys(name for arm in report.arms for name in arm.cost))
    rated = [name for name in ("tokens", "cost") if name in costs]
    rows = [["arm", "repaired", *costs, *(f"{name}/repair" for name in rated)]]
    for arm in report.arms:
        spent = [*map(arm.cost.get, costs), *map(arm.cost_per_repair.get, rated)]
        repaired = f"{_figure(arm.repaired)} of {arm.attempts}"
        rows.append([arm.arm, repaired, *map(_figure, spent)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"\n{report.model}: {report.table}"] if report.model else []
    for name, *cells in rows:
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    lines += [f"\n{_comparison(one)}" for one in report.comparisons]
    return "\n".join([*lines, *(f"note: {note}" for note in report.notes)])


def _comparison(one: Comparison) -> str:
    count = len(one.differences)
    said = f"{one.arm} - {one.baseline}: {_figure(one.mean_difference)} points"
    said += f" over {count} task{'s' * (count != 1)}"
    if one.interval:
        said += f", 95% interval [{', '.join(map(_figure, one.interval))}]"
    signs = f"better on {one.better}, worse on {one.worse}, tied on {one.tied}"
    return f"{said}\n  {signs}; sign test p = {one.p_value:.3g}"


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    if 0 < abs(value) < 0.1:
        return f"{value:.2g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 2):g}"
