"""``weatherproof tune``."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Self

import typer
from rich.text import Text

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.conductor.commands.view import badge
from weatherproof.schemas import events
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import describe_place
from weatherproof.schemas.tuning import StoredTuning, TuneResult, describe
from weatherproof.schemas.verdicts import exit_code

_LOOKS_FASTER = 1.05
"""A variant may seem so much faster, and yet not take the lead: by noise, or behind a better."""


def command(
    spec: shared.ProblemName,
    *,
    target: shared.Target = "fortran_cpu",
    settings: shared.Parameters = None,
    budget: Annotated[float, typer.Option(help="The time to take.", metavar="SECONDS")] = 120,
    threads: Annotated[
        int | None, typer.Option(help="Tune for so many.", show_default="searched", metavar="N")
    ] = None,
    allow_busy: Annotated[
        bool, typer.Option("--allow-busy", help="Go on though others are using the site.")
    ] = False,
    allow_warn: shared.AllowWarn = False,
    show: Annotated[bool, typer.Option("--show", help="Only show what is stored.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Only remove what is stored.")] = False,
    site: shared.Site = None,
    toolchain: shared.Toolchain = None,
    address: shared.Address = None,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
    releases: shared.ReleasesFolder = Path("releases"),
    as_json: shared.Json = False,
) -> None:
    """Find the options with which a problem is fastest at a site.

    They are stored, and later runs use them.
    """
    where: dict[str, Any] = {"target": target, "site": site, "toolchain": toolchain}
    where |= {"sites": sites, "specs": specs, "workspace": workspace, "address": address}
    with ExitStack() as stack:
        stack.enter_context(shared.refusing(as_json=as_json))
        if show or forget:
            from weatherproof.conductor.tuning.tuner import stored_winners

            if (show and forget) or settings or threads is not None or allow_busy:
                message = "`--show` and `--forget` search nothing, and each goes alone"
                raise WeatherproofError("usage", message)
            found = stored_winners(spec, forget=forget, **where)
            if as_json:
                output.emit_json({"forgotten" if forget else "stored": found})
            else:
                lines = [line for one in found for line in _stored(one, forgotten=forget)]
                output.say("\n".join(lines) or f"{spec} is not tuned on {target}")
            return
        view = None if as_json else stack.enter_context(_View())
        result = weatherproof.tune(
            spec,
            shared.assignments(settings, "--set", "nx=2048"),
            budget=budget,
            threads=threads,
            allow_busy=allow_busy,
            releases=releases,
            on_event=view.show if view else None,
            **where,
        )
    if as_json:
        output.emit_json(result)
    else:
        _describe(result)
    raise shared.FinishedError(exit_code(result.status, allow_warn=allow_warn))


def _stored(one: StoredTuning, *, forgotten: bool) -> Iterator[str]:
    tuning = one.tuning
    place = describe_place(tuning.target, tuning.site, tuning.toolchain)
    state = "forgotten" if forgotten else f"not used: {one.lapsed}" if one.lapsed else "in use"
    yield f"{tuning.spec_id} on {place}: {describe(tuning.options)} ({state})"
    if not forgotten:
        yield f"  against {describe(tuning.over)}, {tuning.speedup}, on {tuning.workload}"
        yield f"  {tuning.gpu or tuning.cpu}; {' '.join(tuning.compiler.split()[:2])}"
        busy = f", while others were using up to {tuning.foreign_cores} cores"
        yield f"  tuned at {tuning.time}{busy * bool(tuning.foreign_cores)}"


def _describe(result: TuneResult) -> None:
    same = sum(one.outcome == "same_source" for one in result.attempts)
    timed = sum(one.speedup is not None for one in result.attempts)
    unsearched, pinned = (
        ", ".join(key.removeprefix("lowering.") for key in keys)
        for keys in (result.unsearched, result.pinned)
    )
    notes = {
        f"{timed} timed, and {same} skipped for the same source, in {result.seconds:.0f} s": True,
        f"left as you set them: {pinned}": pinned,
        f"a larger --budget would reach: {unsearched}": unsearched,
        f"the site was busy: others used up to {result.foreign_cores} cores": result.foreign_cores,
        "later runs in this workspace use it, unless they are given --no-tuning": result.winner,
    }
    output.show()
    for note in (note for note, due in notes.items() if due):
        output.show(note)
    word = Text(result.status.upper(), f"bold {badge(result.status).style}")
    output.show(word, f"  {output.local(result.message)}")


class _View:
    """A line for each variant that was timed. Nothing is animated, for that would be load."""

    def __init__(self) -> None:
        self._runs, self._spec_id = 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            output.show(
                "\ninterrupted: what was stored stands, and the builds are kept for next time"
            )

    def show(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                node, self._spec_id = event.nodes[0], event.specs[0]
                place = describe_place(node.target, node.site, node.toolchain)
                titles = (f"validating {self._spec_id} on {place}", "", "validating the winner")
                if title := titles[self._runs]:
                    output.show(Text(title, "bold"))
                self._runs += 1
            case events.SiteWaiting():
                output.show(
                    "  ", badge("waiting"), output.local(f"site {event.site} is {event.state}")
                )
            case events.SiteTrouble() | events.JobRetried():
                output.show("  ", badge("note"), output.local(event.problem.message))
            case events.NodeFinished() if event.verdict and event.spec_id == self._spec_id:
                output.show(
                    "  ", badge(event.status), event.verdict.headline(), " (cached)" * event.cached
                )
            case events.SearchStarted(workload=workload):
                values = " ".join(f"{name}={value}" for name, value in workload.parameters.items())
                output.show(
                    Text(f"timing {workload}", "bold"), output.local(f" ({values})" * bool(values))
                )
                output.show(Text("  each variant's speed, relative to the best so far:", "dim"))
            case events.VariantTried(attempt=one) if one.outcome != "same_source":
                lucky = one.outcome == "no_better" and (one.speedup or 0) >= _LOOKS_FASTER
                outcome = "unproven" if lucky else one.outcome.replace("_", " ")
                word = Text(f"{outcome:<10}", "green" if one.outcome == "leads" else "dim")
                gain = f"{one.speedup:5.2f}" if one.speedup else ""
                why = output.local(f": {one.why}" * bool(one.why))
                output.show("  ", word, f"{gain:5}  {describe(one.options)}", why)
