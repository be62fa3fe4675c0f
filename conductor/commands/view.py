"""The event stream for a person: a live table while nodes work, a line as each is decided."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from weatherproof.conductor.commands.output import console, local
from weatherproof.conductor.commands.wording import (
    attempts,
    figures,
    largest_difference,
    own_code,
    troubles,
)
from weatherproof.conductor.report import page_of
from weatherproof.schemas import events
from weatherproof.schemas.leaves import Spent
from weatherproof.schemas.sites import describe_place
from weatherproof.schemas.verdicts import NodeResult, Verdict, is_sound

_STYLES = {
    "pass": "green", "warn": "yellow", "fail": "bold red", "error": "bold magenta",
    "blocked": "dim", "cancelled": "dim", "signal": "red", "retry": "yellow",
    "repair": "yellow",
}  # fmt: skip
_DOING = {"generate": "generating", "build": "building", "validate": "validating"}
_MOST_ROWS = 12
_MANY = 100
"""In a run of more nodes, one that needed no work and is in no trouble gets no line."""
_MOST_DETAILED = 20

Key = tuple[str, str, str, str]


def _key(node: events.NodeName | NodeResult) -> Key:
    return node.spec_id, node.target, node.site, node.toolchain


def _place(node: events.NodeName) -> str:
    return describe_place(node.target, node.site, node.toolchain, emulated=node.emulated)


def badge(word: str) -> Text:
    return Text(f"{'n/a' if word == 'not-applicable' else word:<10}", _STYLES.get(word, ""))


@dataclass
class _Activity:
    doing: str = ""
    running: list[str] = field(default_factory=list)
    done: int = 0


class RunView:
    def __init__(self, *, verdicts: bool = True, workspace: Path | None = None) -> None:
        """With the ``workspace``, it says where the run's page is."""
        self._workspace = workspace
        self._console, self._verdicts = console(), verdicts
        self._labels: dict[Key, str] = {}
        self._active: dict[Key, _Activity] = {}
        self._detailed: list[tuple[events.NodeFinished, Verdict]] = []
        self._judged: list[Verdict] = []
        self._featured: Key | None = None
        """Of the one spec asked for, the first node: its figures are shown even if it passes."""
        self._asking: Counter[tuple[str, str]] = Counter()
        """Calls in flight, by spec and model."""
        self._spent = Spent()
        self._decided = 0
        self._unlisted: Counter[str] = Counter()
        self._began: datetime | None = None
        self._spinner = Spinner("dots")
        self._live = Live(
            console=self._console, get_renderable=self._table, transient=True, refresh_per_second=4
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, event: events.Event) -> None:
        # Not before now, since a login may need the terminal.
        begins = events.PhaseStarted | events.JobStarted | events.LeafStarted
        if self._console.is_terminal and isinstance(event, begins):
            self._live.start()
        match event:
            case events.RayStarted(dashboard=str(url)):
                self._print(
                    Text("dashboard: ", "bold"), local(f"{url}\n{event.sign_in or ''}").strip()
                )
            case events.SiteWaiting():
                self._print("  ", badge("waiting"), local(f"site {event.site} is {event.state}"))
            case events.SiteTrouble():
                self._print("  ", badge("note"), local(event.problem))
            case events.RunStarted():
                self._begin(event)
            case events.PhaseStarted():
                self._active.setdefault(_key(event), _Activity()).doing = _DOING[event.phase]
            case events.PhaseFinished():
                self._active.pop(_key(event), None)
            case events.JobStarted(case=str(case)) if (
                _key(event) in self._active or not self._verdicts
            ):
                self._active.setdefault(_key(event), _Activity("running")).running.append(case)
            case events.CaseFinished() if activity := self._active.get(_key(event)):
                activity.running = [case for case in activity.running if case != event.case]
                activity.done += 1
            case events.CriticSignal(expected=False) if self._verdicts:
                self._line("signal", event, f"stopping {event.case}: {event.finding.message}")
            case events.SiteProbed(fingerprint=site) if site.machine.sandbox.startswith("none"):
                why = site.machine.sandbox.removeprefix("none")
                note = f"jobs at {site.site} run with no sandbox{why}"
                self._print(Text(f"  note      {local(note)}", "dim"))
            case events.SpecFormalised():
                note = f"a model formalised {event.spec_id}{' (cached)' * event.cached}: read "
                note += f"{event.path}, and then `weatherproof accept {event.spec_id}`"
                self._print("  ", badge("prose"), local(note))
            case events.LeafStarted():
                self._asking[event.spec_id, event.model] += 1
            case events.LeafFinished():
                self._asking[event.spec_id, event.model] -= not event.cached
                self._spent = event.spent
            case events.LeafWaiting():
                again = f"trying again at {event.until.astimezone():%a %H:%M:%S}; Ctrl-C stops"
                note = f"{event.spec_id}: {event.problem.message}; {again}"
                self._print("  ", badge("waiting"), local(note))
            case events.RepairStarted(repair=repair):
                why = repair.details.partition("\n")[0]
                note = f"  failure {repair.retry_count} of {repair.max_retries}: {why}"
                self._print("  ", badge("repair"), event.spec_id, Text(local(note), "dim"))
            case events.JobRetried():
                self._line("retry", event, event.problem.message)
            case events.NodeFinished():
                self._decide(event)
            case events.RunFinished(problem=None) if self._verdicts:
                self._end(event)
            case events.RunFinished():
                self._live.stop()
                self._show_page(event)

    def _begin(self, event: events.RunStarted) -> None:
        self._began = event.time
        self._featured = next((_key(n) for n in event.nodes if event.specs == (n.spec_id,)), None)
        places = list(dict.fromkeys(map(_place, event.nodes)))
        width = max(len(node.spec_id) for node in event.nodes)
        for node in event.nodes:
            place = f"  {_place(node)}".ljust(2 + max(map(len, places)))
            self._labels[_key(node)] = node.spec_id.ljust(width) + place * (len(places) > 1)
        if self._verdicts:
            count = len({node.spec_id for node in event.nodes})
            self._print(Text(f"{count} spec{'s' * (count != 1)} on {', '.join(places)}", "bold"))
        for note in event.notes:
            self._print("  ", badge("note"), local(note))

    def _print(self, *parts: Text | str) -> None:
        self._console.print(Text.assemble(*parts), soft_wrap=True)

    def _line(self, word: str, node: events.NodeName | NodeResult, note: str) -> None:
        self._print("  ", badge(word), self._labels[_key(node)], Text(f"  {local(note)}", "dim"))

    def _decide(self, event: events.NodeFinished) -> None:
        self._active.pop(_key(event), None)
        self._decided += 1
        verdict = event.verdict
        self._judged += [verdict] if verdict else []
        idle = event.status in ("blocked", "cancelled") or (event.cached and event.status == "pass")
        if idle and len(self._labels) > _MANY:
            self._unlisted["cached" if event.status == "pass" else event.status] += 1
        else:
            note = verdict.headline() if verdict else str(event.path)
            self._line(event.status, event, note + " (cached)" * event.cached)
        for gate in (gate for gate in (verdict.gates if verdict else ()) if gate.status == "warn"):
            self._line("note", event, gate.message)
        featured = _key(event) == self._featured and verdict and verdict.tests
        if verdict and (featured or event.status in ("warn", "fail", "error")):
            self._detailed.append((event, verdict))

    def _end(self, event: events.RunFinished) -> None:
        self._active.clear()
        self._live.stop()
        if self._unlisted:
            unlisted = ", ".join(f"{count} {word}" for word, count in self._unlisted.items())
            self._print(Text(f"  not listed: {unlisted}", "dim"))
        detailed = self._detailed
        if len(detailed) > _MOST_DETAILED:
            detailed = sorted(
                detailed, key=lambda pair: (is_sound(pair[0].status), pair[0].status != "fail")
            )
        for node, verdict in detailed[:_MOST_DETAILED]:
            self._print()
            self._print(Text(self._labels[_key(node)].strip(), _STYLES[node.status]))
            for line in figures(verdict) if node.status == "pass" else troubles(verdict):
                self._print(f"  {line}")
            for line in own_code(verdict):
                self._print(Text(f"  {line}", "dim"))
            for line in attempts(verdict):
                self._print(Text(f"  {line}", "dim" if is_sound(node.status) else ""))
            if verdict.tests:
                self._print(Text(f"  evidence: {local(node.path)}", "dim"))
        if (more := len(detailed) - _MOST_DETAILED) > 0:
            self._print(f"\nand {more} more, whose findings are in their verdicts")
        counts = Counter(node.status for node in event.nodes)
        tally = (
            ", ".join(f"{count} {status}" for status, count in counts.items()) or "nothing decided"
        )
        seconds = (event.time - (self._began or event.time)).total_seconds()
        self._print()
        if calls := self._spent.calls:
            self._print(f"{calls} model call{'s' * (calls != 1)}, {self._spent.tokens:,} tokens")
        if difference := largest_difference(self._judged):
            self._print(difference)
        sound = (one for one in self._judged if is_sound(one.status))
        if higher := [level for one in sound for level in one.left_out.values()]:
            self._print(f"--level {max(higher)} runs the tests that were left out")
        for target in dict.fromkeys(node.target for node in event.nodes if node.emulated):
            self._print(f"{target} is emulated on the CPU, and certifies no device")
        self._show_page(event)
        self._print(
            Text(event.status.upper(), f"bold {_STYLES[event.status]}"),
            f"  {tally}, in {seconds:.1f} s",
        )

    def _show_page(self, event: events.RunFinished) -> None:
        if self._workspace and event.orchestration_id:
            page = page_of(self._workspace, event.orchestration_id)
            if page.exists():  # if not, a warning has said why
                self._print(f"report: {local(page)}")

    def _table(self) -> Group:
        if self._began is None:
            return Group()
        mark = self._spinner.render(self._console.get_time())
        assert isinstance(mark, Text)
        rows = []
        for key, activity in list(self._active.items())[:_MOST_ROWS]:
            note = f"{activity.done} cases done  " * bool(activity.done) + ", ".join(
                activity.running[:3]
            )
            row = Text.assemble(
                mark, " ", f"{activity.doing:<11}", self._labels[key], (f"  {note}", "dim")
            )
            row.no_wrap, row.overflow = True, "ellipsis"
            rows.append(row)
        for spec_id, model in list(+self._asking.copy())[:_MOST_ROWS]:
            asking = f"{'asking':<11}{spec_id}"
            rows.append(Text.assemble(mark, " ", asking, (local(f"  {model}"), "dim")))
        if self._verdicts:
            rows.append(Text(f"  {self._decided} of {len(self._labels)} decided", "dim"))
        return Group(*rows)
