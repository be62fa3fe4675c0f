"""All the critics of someone else's run. The same auditor judges a stream and a finished file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from weatherproof.actors.critics.guards import FinitenessCritic
from weatherproof.actors.critics.intake import FORMS_HINT, Intake
from weatherproof.actors.critics.own import OwnCritic
from weatherproof.actors.critics.seats import Seat, declared_seats, total_seat
from weatherproof.actors.critics.series import Series
from weatherproof.actors.critics.telemetry.clock import Clock
from weatherproof.actors.critics.telemetry.columns import Wanted, find, key, total_in
from weatherproof.actors.critics.telemetry.rows import Rows
from weatherproof.actors.critics.totals import TotalCritic
from weatherproof.schemas.errors import Location
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec import Conserved
from weatherproof.schemas.simspec_files import Document
from weatherproof.schemas.telemetry import Rule

_PATIENCE = 20
"""With no header, a declared column is missed after this many rows."""


class Signal(NamedTuple):
    finding: Finding
    rule: str
    """The column, or the declared name; ``telemetry`` for what could not be read."""
    declared: bool
    """Declared in the SimSpec, or a value that is not finite. Only such may stop a run."""


class Auditor:
    """Each rule signals once, and the others go on being judged.

    Give it text with ``feed``, then call ``finish``. For a NetCDF file (``is_netcdf`` tells one
    by its first four bytes) call ``feed_netcdf(path)`` whenever the file may have grown, then
    ``feed_netcdf(path, growing=False)`` and ``finish``. ``mixed`` says that other output lies
    between the rows. Feed it on the main thread, where a runaway ``watch.pattern`` can be stopped.
    """

    def __init__(
        self, document: Document, name: str, *, mixed: bool = False, own: Sequence[OwnCritic] = ()
    ) -> None:
        self._spec = spec = document.spec
        self._seats = declared_seats(spec, Location(path=name))
        self._unseen = dict.fromkeys(name for seat in self._seats for name, _ in seat.terms)
        self._own, self._own_words = own, dict[str, Finding]()
        self._unseen |= dict.fromkeys(name for critic in own for name in critic.columns)
        wanted = Wanted(self._unseen, totals=not spec.physics.conserved)
        self.intake = Intake(document, name, wanted, mixed=mixed)
        self.clock = Clock(spec.simulation.time.dt)
        self._first_step: int | None = None
        self._non_finite: dict[str, Finding] = {}
        self._lacking: dict[str, Finding] = {}
        self._guessed: set[str] = set()
        self._finished = False

    @property
    def rows(self) -> int:
        return self.intake.rows

    def feed(self, data: bytes) -> list[Signal]:
        return self._take(self.intake.feed(data))

    def feed_netcdf(self, path: Path, *, growing: bool = True) -> list[Signal]:
        """Judge the records that are new. The file is neither locked nor kept open.

        While it grows its newest record waits, and a file that cannot be read yet gives nothing.
        Once it has stopped, such a file raises WeatherproofError.
        """
        return self._take(self.intake.netcdf(path, growing=growing))

    def read(self, path: Path) -> list[Signal]:
        """Judge a finished file of any form, and finish. One with no rows is an error."""
        signals = self._take(self.intake.file(path))
        return signals + self._conclude()

    def finish(self) -> list[Signal]:
        """The stream has ended. Slow drift, which only warns, is signalled now."""
        return [] if self._finished else self._take(self.intake.finish()) + self._conclude()

    def findings(self) -> list[Finding]:
        """The last word of each rule. Until ``finish``, only what has been signalled."""
        words = (self._last_word(s) if self._finished else s.failure for s in self._seats)
        faults = self.intake.faults()
        return [
            *self._non_finite.values(),
            *filter(None, (*words, faults)),
            *self._lacking.values(),
            *self._own_words.values(),
        ]

    def _take(self, items: Iterable[Rows | Finding]) -> list[Signal]:
        signals = []
        with np.errstate(all="ignore"):
            for item in items:
                if isinstance(item, Rows):
                    signals += [
                        signal for _, signal in sorted(self._judge(item), key=lambda x: x[0])
                    ]
                else:
                    signals.append(Signal(item, "telemetry", declared=False))
        return signals

    def _judge(self, rows: Rows) -> Iterable[tuple[int, Signal]]:
        """Each signal, with the row that gave it."""
        numbers = np.arange(rows.first, rows.first + len(rows))
        clocked = Series(rows.values[0], numbers, *self.clock.read(rows))
        if self._first_step is None:
            self._first_step = int(clocked.steps[0])
        self._guess(rows)
        finite = np.isfinite(rows.values).all(axis=1)
        for place in np.flatnonzero(~finite).tolist():
            yield from self._not_finite(rows, place, clocked)
        for seat in self._seats:
            series = self._reading(seat, rows, clocked)
            failure = seat.critic.observe(series) if series else None
            if failure and not seat.failure:
                seat.failure = failure.finding
                yield failure.number, Signal(failure.finding, seat.name, seat.declared)
        for critic in (critic for critic in self._own if critic.name not in self._own_words):
            if word := critic.observe(rows) or critic.word:
                self._own_words[critic.name] = word
                row = word.details.get("row")
                yield row if isinstance(row, int) else 0, Signal(word, critic.name, declared=False)
        self._unseen = {name: None for name in self._unseen if len(find(rows.columns, name)) != 1}
        due = 1 if self.intake.has_header else _PATIENCE
        if rows.first <= due <= self.rows:
            yield from ((due, signal) for signal in self._miss())

    def _not_finite(self, rows: Rows, place: int, clocked: Series) -> Iterable[tuple[int, Signal]]:
        name = rows.columns[place].name
        if name in self._non_finite:
            return
        series = clocked._replace(values=rows.values[place], lines=rows.lines[place])
        rule = Rule(check="non-finite", quantity=name, location=self.intake.location)
        critic = FinitenessCritic(rule)
        if failure := critic.observe(series):
            index, found = failure.number - rows.first, failure.finding
            if (place, index) in rows.overflows:
                found = critic.overflow(series.at(index))
            spoilt = (s.name for s in self._seats if place in _places(s, rows))
            found = found.model_copy(update={"details": found.details | {"rules": [*spoilt]}})
            self._non_finite[name] = found
            yield failure.number, Signal(found, name, declared=True)

    def _guess(self, rows: Rows) -> None:
        for column in () if self._spec.physics.conserved else rows.columns:
            if column.name not in self._guessed and total_in(column):
                self._guessed.add(column.name)
                total = Conserved(name=column.name)
                self._seats.append(
                    total_seat(total, self._spec, self.intake.location, declared=False)
                )
                if len(find(rows.columns, column.name)) != 1:
                    self._unseen[column.name] = None

    def _reading(self, seat: Seat, rows: Rows, clocked: Series) -> Series | None:
        """Its finite values after the spin-up, if these rows have any."""
        places = _places(seat, rows)
        if len(places) < len(seat.terms):
            return None
        values = own = rows.values[places[0]]
        for place, (_, sign) in zip(places[1:], seat.terms[1:], strict=True):
            values = values + sign * rows.values[place]
        counts = np.isfinite(values)
        if (spin_up := self._spec.watch.spin_up) and self._first_step is not None:
            start = np.where(clocked.steps < self._first_step, 0, self._first_step)
            counts &= clocked.steps - start >= spin_up
        seat.count, seat.last_row = seat.count + len(rows), rows.first + len(rows) - 1
        if not counts.any():
            return None
        if len(places) > 1 and isinstance(seat.critic, TotalCritic) and seat.critic.start is None:
            seat.critic.start = float(own[counts.argmax()])
        series = clocked._replace(values=values, lines=rows.lines[places[0]])
        return series if counts.all() else series.only(counts)

    def _miss(self) -> Iterable[Signal]:
        for name in [name for name in self._unseen if name not in self._lacking]:
            cause, hint = self.intake.lacks(name)
            found = self._warning(f"{cause}, so it is not judged", hint, column=name)
            self._lacking[name] = found
            yield Signal(found, name, declared=False)

    def _conclude(self) -> list[Signal]:
        self._finished = True
        if not self.rows:
            self._lacking[""] = self._warning("no rows of telemetry were found", FORMS_HINT)
            return [Signal(self._lacking[""], "telemetry", declared=False)]
        self._lacking = {name: f for name, f in self._lacking.items() if name in self._unseen}
        signals = list(self._miss())
        for seat in self._seats:
            found = None if seat.failure else self._last_word(seat)
            if found and found.status != "pass":
                signals.append(Signal(found, seat.name, seat.declared))
        for critic in (critic for critic in self._own if critic.name not in self._own_words):
            self._own_words[critic.name] = word = critic.conclude()
            signals += [Signal(word, critic.name, declared=False)] * (word.status != "pass")
        return signals

    @np.errstate(all="ignore")
    def _last_word(self, seat: Seat) -> Finding | None:
        if seat.failure and not isinstance(seat.critic, TotalCritic):
            return seat.failure
        found = seat.critic.conclude()
        if found and found.status == "pass" and (gap := self._gap(seat)):
            hint = "see how its lines are read, and for a log of no known form set `watch.pattern`"
            return found.model_copy(
                update={"status": "warn", "message": gap, "remediation_hint": hint}
            )
        if found or not self.rows or any(name in self._unseen for name, _ in seat.terms):
            return found
        return self._warning(
            f"{seat.name} was not judged: it has no finite value after the spin-up",
            "shorten `watch.spin_up`, or let the run go on for longer",
            column=seat.terms[0][0],
        )

    def _gap(self, seat: Seat) -> str | None:
        """Why its values are too few to show that the rule held."""
        if seat.count == 1 and isinstance(seat.critic, TotalCritic):
            return f"{seat.name} has only one value, so no drift could show"
        return self.intake.gap(seat.name, seat.count, seat.last_row)

    def _warning(self, message: str, hint: str, **details: str) -> Finding:
        return Finding(
            type="telemetry",
            status="warn",
            message=message,
            details=dict(details),
            location=self.intake.location,
            remediation_hint=hint,
        )


def _places(seat: Seat, rows: Rows) -> list[int]:
    places = []
    for name, _ in seat.terms:
        if len(found := find(rows.columns, name)) == 1:
            column = key(rows.columns[found[0][0]].name)
            places += [found[0][0]] * (seat.columns.setdefault(name, column) == column)
    return places
