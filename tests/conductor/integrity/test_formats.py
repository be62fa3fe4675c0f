"""What the first release wrote must open in every later one. Never rewrite ``version_1/``."""

from pathlib import Path

import pytest

from weatherproof.conductor.integrity import chain
from weatherproof.conductor.integrity.reading import read_run
from weatherproof.conductor.store.workspace import read_record
from weatherproof.schemas.artifacts import Lineage
from weatherproof.schemas.integrity import RunMeta
from weatherproof.schemas.verdicts import AggregateVerdict, Diagnostics, Summary

FIRST = Path(__file__).with_name("version_1")


def test_its_ledger_with_its_verdict_and_notes():
    record = read_run(FIRST)
    assert not list(chain.faults(record.folder))
    assert (record.finished.status, record.score, record.breached) == ("pass", 5, ())
    assert [one.status for one in record.gates].count("pass") == 6
    assert record.notes[-1].lesson == "a rate of 8 is refused"


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("aggregate_verdict", AggregateVerdict),
        ("diagnostics", Diagnostics),
        ("lineage", Lineage),
        ("run_meta", RunMeta),
        ("summary", Summary),
    ],
)
def test_its_other_records(name, model):
    assert read_record(FIRST / f"{name}.json", model).model_dump()[f"{name}_version"] == 1
