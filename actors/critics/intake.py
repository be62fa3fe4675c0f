"""Telemetry from a stream or a file, with the record of what could not be read."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from weatherproof.actors.critics.telemetry.columns import Column, Wanted, find
from weatherproof.actors.critics.telemetry.netcdf import NetcdfReader, is_netcdf
from weatherproof.actors.critics.telemetry.pattern import Patterned, compile_pattern
from weatherproof.actors.critics.telemetry.reader import Reader
from weatherproof.actors.critics.telemetry.records import Records
from weatherproof.actors.critics.telemetry.rows import Malformed, Rows
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.findings import Detail, Finding
from weatherproof.schemas.netcdf_files import UNREADABLE
from weatherproof.schemas.simspec_files import Document
from weatherproof.schemas.text_files import cannot_read

FORMS_HINT = (
    "give a table with a header, JSON lines, `name = value` lines or NetCDF; for any other log, "
    "set `watch.pattern`"
)
_MOST_LISTED = 100
_MOST_COLUMNS = 10_000
_LONGEST_GAP = 20
"""As a multiple of the rows that a column has usually gone between values."""


class Intake:
    def __init__(self, document: Document, name: str, wanted: Wanted, *, mixed: bool) -> None:
        text = document.spec.watch.pattern
        pattern = compile_pattern(text, document.locate("watch", "pattern")) if text else None
        self.location = Location(path=name)
        self.columns: dict[Column, None] = {}
        """All that have been seen, in order."""
        self.rows = 0
        self._wanted = wanted
        self._reader = Reader(wanted, pattern, mixed=mixed)
        self._netcdf = NetcdfReader(wanted, self._reader.out)
        self._malformed: list[Malformed] = []
        self._malformed_count = 0

    @property
    def has_header(self) -> bool:
        """Whether the first row shows all the columns that there will be."""
        return not isinstance(self._reader.form, Records)

    def feed(self, data: bytes) -> Iterator[Rows | Finding]:
        """Rows, and in its place among them a warning of the first that is malformed."""
        return self._noted(self._reader.feed(data))

    def finish(self) -> Iterator[Rows | Finding]:
        return self._noted(self._reader.finish())

    def netcdf(self, path: Path, *, growing: bool) -> Iterator[Rows | Finding]:
        try:
            yield from self._noted(self._netcdf.read(path, growing=growing))
        except UNREADABLE as error:
            if not growing:  # between two writes, a file need not be valid
                cause = f"cannot read this as NetCDF: {getattr(error, 'strerror', None) or error}"
                hint = "check that the model has closed it, and that it was copied whole"
                raise WeatherproofError(
                    "telemetry_unreadable", cause, self.location, hint
                ) from None

    def file(self, path: Path) -> Iterator[Rows | Finding]:
        """A finished file of any form, which must hold a row."""
        try:
            with path.open("rb") as file:
                if is_netcdf(file.peek(4)):
                    yield from self.netcdf(path, growing=False)
                else:
                    yield from self._noted(self._reader.feed_file(file))
        except OSError as error:
            raise cannot_read(path, error) from None
        yield from self.finish()
        if not self.rows:
            faults, empty = self.faults(), "found no rows of telemetry in this file"
            if isinstance(self._reader.form, Patterned):
                empty += ": no line matches `watch.pattern`"
            raise WeatherproofError(
                "telemetry_unreadable",
                faults.message if faults else empty,
                faults.location if faults else self.location,
                self.misnamed() or FORMS_HINT,
            )

    def faults(self) -> Finding | None:
        """The warning of all the malformed rows so far."""
        if not self._malformed:
            return None
        first, more = self._malformed[0], self._malformed_count - 1
        where = f"line {first.line}: " if first.line else ""
        listed: list[Detail] = [{"line": m.line, "cause": m.cause} for m in self._malformed]
        return Finding(
            type="telemetry",
            status="warn",
            message=f"{where}{first.cause}" + f" ({more:,} more are malformed)" * bool(more),
            details={"n_malformed": self._malformed_count, "malformed": listed},
            location=Location(path=self.location.path, line=first.line, text=first.text or None),
            remediation_hint=first.hint
            or "it was not judged: mend it, comment it out with `#`, or choose the rows by "
            "`watch.pattern`",
        )

    def summary(self) -> dict[str, Detail]:
        """What a check reports of its reading."""
        faults = self.faults()
        return {
            "rows": self.rows,
            "unended_line": self._reader.unended,
            "mpi_rank": self._reader.rank,
            "n_malformed": self._malformed_count,
            "malformed": faults.details["malformed"] if faults else [],
        }

    def notes(self) -> list[str]:
        """What was left out with good reason."""
        line, rank = self._reader.unended, self._reader.rank
        notes = [f"line {line} has no end, and what may be half written was not judged"] * bool(
            line
        )
        return notes + [f"only the lines of rank {rank} were read"] * (rank is not None)

    def lacks(self, name: str) -> tuple[str, str]:
        """Why no column could be taken for this name, and what to do."""
        if any(find((column,), name) for column in self.columns):
            cause = f"more than one column of the telemetry could be `{name}`"
            return cause, "give each a name of its own, and spell it exactly"
        hint = near_miss(name, {c.name for c in self.columns} | self._reader.unread_labels())
        return f"the telemetry has no column `{name}`", hint or self.listing()

    def gap(self, name: str, count: int, last_row: int) -> str | None:
        """Says so if a column with ``count`` values stopped appearing well before the end."""
        if self.rows - last_row > _LONGEST_GAP * last_row / count:
            return f"{name} has no value after row {last_row:,} of {self.rows:,}"
        return None

    def misnamed(self) -> str | None:
        """With no rows: what the log may call the first name that was sought."""
        for name in self._wanted.names[:1]:
            labels = self._reader.unread_labels()
            if name not in labels and (hint := near_miss(name, labels)):
                return f"no value is labelled `{name}`; {hint}"
        return None

    def listing(self) -> str:
        names = [f"`{column.name}`" for column in self.columns]
        return f"the columns are {', '.join(names[:8])}" + f" and {len(names) - 8} more" * (
            len(names) > 8
        )

    def _noted(self, items: Iterable[Rows | Malformed]) -> Iterator[Rows | Finding]:
        for item in items:
            if isinstance(item, Rows):
                self.rows += len(item)
                if len(self.columns) < _MOST_COLUMNS:
                    self.columns |= dict.fromkeys(item.columns)
                yield item
                continue
            self._malformed_count += 1
            if len(self._malformed) < _MOST_LISTED:
                self._malformed.append(item)
            if self._malformed_count == 1 and (first := self.faults()):
                yield first
