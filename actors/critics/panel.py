"""All the critics of one case. The same panel judges a live stream and a stored file."""

import numpy as np

from weatherproof.actors.critics.conservation import ConservationCritic
from weatherproof.actors.critics.critic import Critic
from weatherproof.actors.critics.frames import FrameReader
from weatherproof.actors.critics.guards import FinitenessCritic, GuardCritic
from weatherproof.actors.critics.limits import BoundsCritic, CourantCritic
from weatherproof.actors.critics.series import Series
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Check
from weatherproof.schemas.telemetry import Expectations, Frame

CRITICS: dict[Check, type[Critic]] = {
    "non-finite": FinitenessCritic,
    "guard": GuardCritic,
    "cfl": CourantCritic,
    "bounds": BoundsCritic,
    "conservation": ConservationCritic,
}
"""When one frame fails several, they are reported in this order: likely causes first."""
_PIECE = 1 << 19
"""Frames take many times the room of their text, so a long file is judged in pieces."""


class Panel:
    def __init__(self, expectations: Expectations) -> None:
        self.reader = FrameReader(expectations)
        self.failures: list[Finding] = []
        """Those of the first frame that failed. Nothing after it is read."""
        columns = expectations.columns
        seats = [
            (CRITICS[rule.check](rule), number, rule.column and columns.index(rule.column))
            for number, rule in enumerate(expectations.rules, 1)
        ]
        self._seats = sorted(seats, key=lambda seat: list(CRITICS).index(seat[0].rule.check))

    def feed(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            if not self.failures:
                self._feed(data[start : start + _PIECE])

    def _feed(self, data: bytes) -> None:
        frames: list[Frame] = []
        offsets: dict[int, int] = {}
        try:
            for frame in self.reader.read(data):
                frames.append(frame)
                offsets[frame.number] = self.reader.offset
        except WeatherproofError:
            self._judge(frames, offsets)
            if not self.failures:  # what follows a failing frame is not read
                raise
        else:
            self._judge(frames, offsets)

    def _judge(self, frames: list[Frame], offsets: dict[int, int]) -> None:
        if not frames:
            return
        numbers, steps, statuses, times, dts, readings = map(np.array, zip(*frames, strict=True))
        failures = []
        for critic, number, column in self._seats:
            values = readings[:, column] if isinstance(column, int) else 1.0 * (statuses == number)
            if failure := critic.observe(Series(values, numbers, steps, times, dts)):
                failures.append(failure)
        if failures:
            first = min(failure.number for failure in failures)
            self.failures = [finding for number, finding in failures if number == first]
            self.reader.stop_at(frames[first - frames[0].number], offsets[first])

    def findings(self) -> list[Finding]:
        conclusions = (critic.conclude() for critic, _, _ in self._seats)
        return self.failures or [finding for finding in conclusions if finding is not None]
