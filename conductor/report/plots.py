"""What one verdict's evidence looks like: telemetry, convergence, fields and their differences."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ParamSpec

import numpy as np

from weatherproof.conductor.report.charts import Line, embedded, line_chart
from weatherproof.conductor.report.fields import field_figures
from weatherproof.conductor.report.markup import Markup, figure, note, tag
from weatherproof.conductor.report.scales import labelled, number
from weatherproof.conductor.store.workspace import read_bytes, read_checked, read_record
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.protocol import decode_states
from weatherproof.kernels.reference.layout import Array
from weatherproof.kernels.reference.setup import Moment, Start
from weatherproof.schemas.artifacts import CaseMeta
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import AXES, Elsewhere
from weatherproof.schemas.ir import Requirement, Scheme, Test, Watch
from weatherproof.schemas.telemetry import FRAMES_FILE
from weatherproof.schemas.verdicts import Diagnostics, Verdict

P = ParamSpec("P")

_STATES = "states.bin"
_MOST_OF_A_KIND = 6
_MOST_BYTES = 1 << 26
_MOST_IMAGE_BYTES = 1 << 18


class _UndrawnError(Exception):
    """Nothing is wrong, but this plot is not for the page. The message says why."""


def _or_why_not(draw: Callable[P, Iterator[Markup]]) -> Callable[P, Iterator[Markup]]:
    def drawn(*arguments: P.args, **keywords: P.kwargs) -> Iterator[Markup]:
        try:
            yield from draw(*arguments, **keywords)
        except _UndrawnError as why:
            yield note(f"Not drawn: {why}.")

    return drawn


@dataclass
class Plots:
    """Each public method gives the figures of one kind."""

    folder: Path
    verdict: Verdict
    stored: Scheme
    _ends: dict[str, Moment] = field(default_factory=dict)

    @cached_property
    def _scheme(self) -> Scheme:
        return narrowed(self.stored, self.verdict.precision)

    @cached_property
    def _critics(self) -> dict[str, tuple[Finding, ...]]:
        cases = read_record(self.folder / "diagnostics.json", Diagnostics).cases
        return {name: case.critics for name, case in cases.items()}

    def _has(self, case: str, name: str) -> bool:
        """By the case's own record, so that a file which has gone is missed."""
        return case in self._listed and name in self._listed[case]

    @cached_property
    def _listed(self) -> dict[str, dict[str, str]]:
        folders = (self.folder / "cases" / case.name for case in self._scheme.cases)
        return {
            folder.name: read_record(folder / "case_meta.json", CaseMeta).files
            for folder in folders
            if folder.is_dir()
        }

    def _read(self, case: str, name: str) -> bytes:
        folder = self.folder / "cases" / case
        if (folder / name).exists() and (folder / name).stat().st_size > _MOST_BYTES:
            raise _UndrawnError(f"{name} of case {case} is over {_MOST_BYTES >> 20} MB")
        return read_checked(folder, {name: self._listed[case][name]})[name]

    def _end(self, name: str) -> Moment:
        if name not in self._ends:
            scheme = self._scheme
            start = Start(scheme, next(case for case in scheme.cases if case.name == name))
            states = self._read(name, _STATES)
            last = decode_states(states, scheme.kernel.program, start.layout.cells)[-1]
            self._ends[name] = start.later(last.fields, last.clock)
        return self._ends[name]

    @cached_property
    def _featured(self) -> str | None:
        """A case that a test failed on, else the one with the spec's defaults, else the largest."""
        failing = {
            finding.probe
            for test in self.verdict.tests
            for finding in test.findings
            if finding.status in ("fail", "warn")
        }

        def worth(name: str, changed: bool) -> tuple[bool, bool, bool, int]:
            path = self.folder / "cases" / name / _STATES
            size = path.stat().st_size if path.exists() else 0
            return size <= _MOST_BYTES, name in failing, not changed, size

        ended = {c.name: bool(c.values) for c in self._scheme.cases if self._has(c.name, _STATES)}
        return max(ended, key=lambda name: worth(name, ended[name]), default=None)

    @_or_why_not
    def telemetry(self) -> Iterator[Markup]:
        """First the cases that a critic stopped; last those that a test expects it to stop."""
        expected = {c for test in self.verdict.tests if test.status == "xfail" for c in test.cases}
        stops = [
            (case, failures[0])
            for case, findings in self._critics.items()
            if (failures := [one for one in findings if one.status == "fail"])
            and "frame" in failures[0].details
            and self._has(case, FRAMES_FILE)
        ]
        watches = [watch for watch in self._scheme.watches if watch.check != "non-finite"]
        due = [
            (case, watch, finding)
            for case, finding in stops
            for watch in self._telling(finding, watches)
        ]
        calm = [(self._featured, w, None) for w in watches if self._featured]
        ordered = [
            *(one for one in due if one[0] not in expected),
            *calm[:3],
            *(one for one in due if one[0] in expected),
        ]
        for case, watch, finding in ordered[:_MOST_OF_A_KIND]:
            assert case is not None
            yield self._trace(case, watch, finding, expected=case in expected)

    @staticmethod
    def _telling(finding: Finding, watches: list[Watch]) -> list[Watch | None]:
        """The reading that failed; or, for a guard or a NaN, those that led up to it."""
        own: list[Watch | None] = [w for w in watches if _is_about(finding, w)]
        if own or not finding.details["step"]:
            return own[:1]
        return [*watches[:2]] or [None]

    def _trace(
        self, case: str, watch: Watch | None, stop: Finding | None, *, expected: bool
    ) -> Markup:
        text = io.StringIO(self._read(case, FRAMES_FILE).decode())
        columns = [text.readline() for _ in range(2)][1].strip().split(",")
        rows = np.loadtxt(text, delimiter=",", ndmin=2)
        time, values = (
            rows[:, columns.index(c)] for c in ("time", watch.column if watch else "dt")
        )
        label, limit = labelled("dt", "s"), None
        if watch and watch.check == "conservation":
            with np.errstate(all="ignore"):
                values = values - values[0]
            label = labelled(f"change in {watch.quantity}", watch.unit)
        elif watch:
            extreme = "largest" if str(watch.relation).startswith("<") else "smallest"
            label = labelled(f"{extreme} {watch.quantity}", watch.unit)
            judged = (one for one in self._critics.get(case, ()) if _is_about(one, watch))
            limit = next((one.threshold for one in judged), None)
        point = (float(time[-1]), float(values[-1])) if stop else None
        chart = line_chart([Line(time, values)], "time (s)", label, limit=limit, stop=point)
        if stop is None:
            return figure(chart, tag("b", case), f" ran to step {int(rows[-1, 1]):,}.")
        how = f" was stopped by the {stop.type} critic at step {stop.details['step']}"
        return figure(chart, tag("b", case), how, ", as its test expects" * expected, ".")

    def convergence(self) -> Iterator[Markup]:
        judged = {test.name: test for test in self.verdict.tests}
        found = {
            (test.cases, pair): (test, requirement)
            for test in self._scheme.tests
            if test.name in judged and all(self._has(case, _STATES) for case in test.cases)
            for requirement in test.require
            for pair in _orders(self._scheme, requirement)
        }
        for (_, pair), (test, requirement) in list(found.items())[:_MOST_OF_A_KIND]:
            yield from self._refinement(test, requirement, *pair)

    @_or_why_not
    def _refinement(
        self, test: Test, requirement: Requirement, error: int, step: int
    ) -> Iterator[Markup]:
        scheme, ends = self._scheme, [self._end(case) for case in test.cases]
        nodes = scheme.setup[-1].nodes

        def elsewhere(moment: Moment, node: Elsewhere) -> Array:
            if node.where != "each":
                raise _UndrawnError(f"the error of {test.name} rests on other cases or targets")
            return moment.padded(node.args[ends.index(moment)])

        for end in ends:
            end.elsewhere = elsewhere
        x, y = (np.abs([end.number(node) for end in ends]) for node in (step, error))
        with np.errstate(all="ignore"):
            orders = np.diff(np.log(y)) / np.diff(np.log(x))
        lines, guide = [Line(x, y, "dotted")], ""
        if math.isfinite(orders[-1]) and 0 < (slope := round(orders[-1])) < 20:
            lines.insert(0, Line(x, 0.6 * y[-1] * (x / x[-1]) ** slope, "guide"))
            guide = f" The dashed line has slope {slope}."
        names = {node: name for name, node in scheme.metrics.items()}
        names |= {variable.node: variable.name for variable in scheme.variables}
        names |= {axis.spacing: f"d{AXES[axis.axis]}" for axis in scheme.axes}
        x_label, y_label = (
            labelled(names.get(node) or nodes[node].name or usual, nodes[node].unit)
            for node, usual in ((step, "step"), (error, "error"))
        )
        yield figure(
            line_chart(lines, x_label, y_label, log=True),
            tag("b", test.name),
            f" has order {', '.join(number(order, 3) for order in orders)}, for ",
            tag("code", requirement.text),
            "." + guide,
        )

    @_or_why_not
    def fields(self) -> Iterator[Markup]:
        if self._featured is None:
            return
        end, program = self._end(self._featured), self._scheme.kernel.program
        starts = dict(zip(program.arguments, self._scheme.kernel.arguments, strict=True))
        room = _MOST_OF_A_KIND
        for port in program.results:
            first = starts.get(port) if program.stepping else None
            before = None if first is None else lambda node=first: end.start.field(node)
            for one in field_figures(end, port, port.name, end.given[port.name], before):
                yield one
                if not (room := room - 1):
                    return

    @_or_why_not
    def difference(self, other: "Plots", finding: Finding) -> Iterator[Markup]:
        """Where a field of the state differs, in the case that the finding names."""
        case, name = str(finding.probe).split(", ")[0], str(finding.details["field"])
        for port in self._scheme.kernel.program.results:
            if port.name == name and self._has(case, _STATES) and other._has(case, _STATES):
                ours = self._end(case)
                with np.errstate(all="ignore"):
                    gap = other._end(case).given[name] - ours.given[name]
                yield from field_figures(ours, port, f"difference in {name}", gap, None)

    def paper(self) -> Iterator[Markup]:
        for path in sorted((self.folder / "figures").glob("*.png"))[:_MOST_OF_A_KIND]:
            name = path.stem.removesuffix(".paper")
            whose = "as Validate drew it" if name == path.stem else "in the paper"
            if path.stat().st_size > _MOST_IMAGE_BYTES:
                yield note(f"Not drawn: figures/{path.name} is over {_MOST_IMAGE_BYTES >> 10} kB.")
            else:
                image = tag("img", src=embedded(read_bytes(path)), alt=f"{name}, {whose}")
                yield figure(image, tag("b", name), f" {whose}.")


def _is_about(finding: Finding, watch: Watch) -> bool:
    """Of the two sides of ``0 <= q <= 1``, each has a watch of its own."""
    start = f"{watch.quantity} {watch.relation} " if watch.relation else ""
    same = (finding.type, finding.details.get("quantity")) == (watch.check, watch.quantity)
    return same and str(finding.relation).startswith(start)


def _orders(scheme: Scheme, requirement: Requirement) -> Iterator[tuple[int, int]]:
    """The two arguments of each ``order``, which is log(e' / e) / log(h' / h) in the graph."""
    nodes, reached = scheme.setup[-1].nodes, set(requirement.operands)

    def operands(position: int, operator: str) -> tuple[int, ...]:
        node = nodes[position]
        return node.args if node.op == "map" and node.operator == operator else ()

    def gain_of(position: int) -> int | None:
        for ratio in operands(position, "log"):
            for earlier in (nodes[top] for top in operands(ratio, "div")[:1]):
                if isinstance(earlier, Elsewhere) and earlier.where == "previous":
                    return earlier.args[0]
        return None

    for position in reversed(range(max(reached) + 1)):
        if position in reached:
            reached.update(nodes[position].args)
            match [gain_of(side) for side in operands(position, "div")]:
                case [int(error), int(step)] if error != step:
                    yield error, step
