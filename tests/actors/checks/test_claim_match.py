"""The ``claim-match`` check."""

import pytest

from weatherproof.actors.checks.claim_match import check
from weatherproof.actors.checks.inputs import Inputs
from weatherproof.schemas.simspec_files import read_simspec

RUN = "step,Visibility,fringe spacing (m),net\n0,0.2,1e-3,0\n1,0.78,2e-3,0\n2,0.31,3e-3,0.01\n"


@pytest.fixture
def judge(tmp_path):
    def judged(*claims, text=RUN):
        (tmp_path / "run.csv").write_text(text)
        document = read_simspec({"paper": {"numerical_claims": claims}})
        return check(Inputs(document, tmp_path / "run.csv"))

    return judged


def test_a_wrong_visibility_fails_though_another_statistic_would_fit(judge):
    found = judge({"quantity": "visibility", "value": 0.78})
    (entry,) = found.details["claims"]
    assert (found.status, entry["sim_value"], entry["statistic"]) == ("fail", 0.31, "last")
    assert round(entry["rel_error"], 2) == 0.60 and found.remediation_hint


@pytest.mark.parametrize(
    "claim",
    [
        {"value": 0.31},
        {"value": "0.31"},
        {"value": 0.78, "source_quote": "the visibility reaches 0.78"},
        {"value": 0.78, "quantity": "peak_visibility"},
        {"value": 0.31, "source_quote": "so to speak"},
        {"value": 0.43, "source_quote": "at its peak", "statistic": "mean"},
        {"value": 0.2, "statistic": "min", "quantity": "contrast", "column": "visibility"},
        {"value": 3, "quantity": "fringe_spacing", "unit": "mm"},
        {"value": 0, "quantity": "net"},
    ],
)
def test_statistics_names_and_units(judge, claim):
    found = judge({"quantity": "visibility"} | claim)
    assert (found.status, found.details["n_pass"]) == ("pass", 1)


@pytest.mark.parametrize(
    ("value", "tolerance", "status"),
    [(1.05, None, "pass"), (1.0501, None, "fail"), (0.8, 0.2, "pass"), (0.799, 0.2, "fail")],
)
def test_both_sides_of_the_tolerance(judge, value, tolerance, status):
    claim = {"quantity": "q", "value": 1, "tolerance": tolerance}
    assert judge(claim, text=f"q\n{value}\n").status == status


def test_each_claim_is_counted(judge):
    found = judge(
        {"quantity": "visibility", "value": 0.31},
        {"quantity": "pattern", "value": "symmetric"},
        {"quantity": "width", "value": 1},
        {"quantity": "fringe spacing", "value": 3, "unit": "ms"},
    )
    statuses = [entry["status"] for entry in found.details["claims"]]
    assert statuses == ["pass", "not-applicable", "warn", "fail"] and found.status == "fail"
    assert [found.details[f"n_{k}"] for k in ("pass", "warn", "fail", "not_applicable")] == [1] * 4


def test_a_nan_fails_a_malformed_row_warns_and_no_telemetry_is_pending(judge):
    claim = {"quantity": "visibility", "value": 0.31}
    found = judge(claim, text=RUN.replace("0.78", "nan"))
    assert (found.status, found.location.line) == ("fail", 3) and "row 2" in found.message
    found = judge(claim, text=RUN.replace("0.78,", ""))
    assert (found.status, found.location.line) == ("warn", 3)
    assert check(Inputs(read_simspec({}))).status == "pending"


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (v, "warn")
        for v in ("0,78", "~0.78", "78 %", "3.1m", "500nm", "1/3", "5x10^3", ".5%", "1e3 m")
    ]
    + [("1/r", "pass"), ("2D", "pass"), ("2nd order", "pass"), ("7.8D-01", "fail")],
)
def test_a_number_in_words_is_not_taken_for_qualitative(judge, value, status):
    assert judge({"quantity": "visibility", "value": value}).status == status


def test_the_last_value_is_not_another_columns_nor_one_from_long_before_the_end(judge):
    claim, first = {"quantity": "mass", "value": 1}, '{"step": 0, "mass": 1}\n'
    assert judge(claim, text=first + '{"mass": 2}\n{"total_mass": 1}\n').status == "fail"
    stopped = first + '{"step": 1}\n' * 30
    assert "no value after row 1 of 31" in judge(claim, text=stopped).message
    assert judge(claim | {"statistic": "first"}, text=stopped).status == "pass"


def test_a_short_last_value_with_no_line_end_gives_no_pass_on_the_row_before(judge):
    text = "step,visibility\n0,0.78\n1,0.3"
    assert judge({"quantity": "visibility", "value": 0.78}, text=text).status == "warn"
