"""What a clean checked run may claim of a case that the usual build never finished."""

from types import SimpleNamespace

import pytest

from weatherproof.conductor.judging.checked import Screening
from weatherproof.conductor.judging.observation import Observation
from weatherproof.schemas.errors import Problem


@pytest.mark.parametrize(
    ("usual", "status"),
    [
        (Observation(), "pass"),
        (Observation(cancelled=True), "cancelled"),
        (Observation(problem=Problem(reason="link_lost", message="the link fell silent")), "error"),
    ],
)
def test_it_passes_only_on_cases_that_are_on_record(usual, status):
    """The gates would fail a pass that had no record, and so make a lost link a `fail`."""
    clean = Observation(snapshots=[SimpleNamespace(clock=SimpleNamespace(step=1))])
    screening = Screening(pytest.fail, {"base": clean})
    assert screening.verdict({"base": usual}).status == status
