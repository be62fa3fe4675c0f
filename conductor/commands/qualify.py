"""``weatherproof qualify``."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, cast

import typer

from weatherproof.conductor.commands import output, qualify_checks, shared
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.qualification import (
    DEFAULT_LIMIT,
    DEFAULT_SAMPLE,
    Qualification,
    SpecQualification,
)
from weatherproof.schemas.specs import DEFAULT_LEVEL, Level
from weatherproof.schemas.verdicts import exit_code


def command(
    spec: Annotated[
        str | None, typer.Argument(help="A spec's id or folder, or a check file.", metavar="SPEC")
    ] = None,
    *,
    all_specs: shared.AllSpecs = False,
    level: shared.HighestLevel = DEFAULT_LEVEL,
    sample: Annotated[
        int, typer.Option(help="Try at most this many mutants of each spec.", metavar="N")
    ] = DEFAULT_SAMPLE,
    seed: Annotated[int, typer.Option(help="For the sample and drawn inputs.", metavar="N")] = 0,
    limit: Annotated[
        float, typer.Option(help="Leave out a test that would take longer.", metavar="SECONDS")
    ] = DEFAULT_LIMIT,
    at_least: Annotated[
        float | None,
        typer.Option(help="Pass if this share is killed, and else fail.", metavar="PERCENT"),
    ] = None,
    accepted: qualify_checks.Accepted = None,
    seeded: qualify_checks.Seeded = None,
    real: qualify_checks.Real = None,
    site: shared.Site = None,
    sites: shared.Sites = None,
    address: shared.Address = None,
    allow_warn: shared.AllowWarn = False,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    as_json: shared.Json = False,
) -> None:
    """Find the faults that a spec's tests, or a check file, miss."""
    from weatherproof.conductor.qualifying.specs import qualify

    def show(one: SpecQualification) -> None:
        output.say(*_lines(one))

    with shared.refusing(as_json=as_json):
        if spec is not None and spec.lower().endswith((".yaml", ".yml")):
            mutating = (all_specs, level, sample, seed, limit, at_least)
            if mutating != (False, DEFAULT_LEVEL, DEFAULT_SAMPLE, 0, DEFAULT_LIMIT, None):
                message = "--all, --level, --sample, --seed, --limit and --at-least are for a spec"
                raise WeatherproofError("usage", message)
            qualify_checks.command(
                Path(spec),
                accepted,
                seeded,
                real,
                site=site,
                sites=sites,
                address=address,
                allow_warn=allow_warn,
                as_json=as_json,
            )
        if accepted or seeded or real or site or sites or address:
            message = (
                "--accepted, --seeded, --real, --site, --sites and --address need a check file"
            )
            raise WeatherproofError("usage", message, hint="its name ends in .yaml")
        found = qualify(
            spec,
            all_specs=all_specs,
            level=cast(Level, level),
            sample=sample,
            seed=seed,
            limit=limit,
            at_least=at_least,
            specs=specs,
            workspace=workspace,
            on_event=None if as_json else show,
        )
    output.emit_json(found) if as_json else output.say(_conclusion(found))
    raise shared.FinishedError(exit_code(found.status, allow_warn=allow_warn))


def _lines(one: SpecQualification) -> Iterator[str]:
    if one.problem:
        yield f"{one.spec_id}: error: {one.problem}"
        return
    killed, survived, equivalent = (one.count(f) for f in ("killed", "survived", "equivalent"))
    head = f"{one.spec_id}: {killed} killed, {survived} survived, {equivalent} with no effect"
    if interval := one.interval:
        head += f"; a sample of its {one.possible} mutants, of which "
        head += f"{interval[0]:.0%} to {interval[1]:.0%} would be killed"
    yield head
    survivors = (mutant for mutant in one.mutants if mutant.fate == "survived")
    for (path, line), group in groupby(survivors, lambda m: (m.location.path, m.location.line)):
        yield f"  {path}:{line}"
        for mutant in group:
            yield f"    {mutant.kind}: {mutant.change}\n      {mutant.evidence}"
    if survived and one.left_out:
        costly = ", ".join(f"{name} ({seconds:g} s)" for name, seconds in one.left_out.items())
        yield f"  past --limit, so not tried: {costly}"


def _conclusion(found: Qualification) -> str:
    if (percent := found.percent_killed) is None:
        return "ERROR  no mutant changes a result, so nothing was learnt of the tests"
    about = "about " * any(len(one.mutants) < one.possible for one in found.specs)
    shown = f"{about}{int(10 * percent) / 10:g}%"  # rounded down, so that 100 means all
    line = f"{found.status.upper()}  the tests kill {shown} of the mutants that change a result"
    if errors := [one.spec_id for one in found.specs if one.problem]:
        return f"{line}, but for {', '.join(errors)}, which could not be qualified"
    return line if found.at_least is None else f"{line}; {found.at_least:g}% is asked for"
