"""Rows amid all else that a model prints."""

import pytest

from tests.actors.critics.test_auditor import auditor

TABLE = " step time mass\n 0 0.00 1.000E+03\n 1 0.10 1.000E+03\n{}\n 2 0.20 1.000E+03\n"
FIXED = " step  time    mass\n    0  0.00 1000.00\n    1  0.10 1000.00\n{}\n"
PAIRS = "step = 0 mass = 1000\nstep = 1 mass = 1000\n{}\nstep = 2 mass = 1000\n"
WORDS = "step 0 mass 1000\nstep 1 mass 1000\n{}\n"
JSON = '{{"step": 0, "mass": 1}}\n{{"step": 1, "mass": 1}}\n{}\n'


def gravest(text, **watch):
    judge = auditor(mixed=True, **watch)
    statuses = {signal.finding.status for signal in judge.feed(text.encode()) + judge.finish()}
    return min(statuses, default="pass")


@pytest.mark.parametrize(
    ("form", "line", "status"),
    [
        (TABLE, " rank cpu wall\n 0 1.2 1.3\n 1 1.2 1.4", "warn"),
        (TABLE, " iter residual rate\n 1 1e-3 0.1\n 2 1e-5 0.01", "warn"),
        (TABLE, " WARNING: negative depth at i, j\n 12 40 -1e-9", "warn"),
        (TABLE, " *** 100 ***", "pass"),
        (PAIRS, "WARNING: negative mass=-1e-12 in cell 4", "pass"),
        (PAIRS, "WARNING: mass = -1e-12 in cell 4", "warn"),
        (PAIRS, "Relative change of total mass = 1e-12", "pass"),
        (PAIRS, "Error in mass: 1e-12", "pass"),
        (PAIRS, "step 1 WARNING: *** slow solver ***", "pass"),
        (PAIRS, "step = 1 eta = inf", "pass"),
        (JSON, '{"event": "settings", "limit": Infinity}', "pass"),
        (JSON, '{"error": {"mass": 1e-9}}', "pass"),
    ],
)
def test_other_output_stops_no_run(form, line, status):
    assert gravest(form.format(line)) == status


@pytest.mark.parametrize(
    ("form", "line", "status"),
    [
        (TABLE, " Writing restart file\n 2 0.15 5.0", "fail"),
        (FIXED, " Time step reduced\n    0  0.00    5.00", "fail"),
        (FIXED, "    2**************", "fail"),
        (FIXED, "    2****", "warn"),
        (TABLE, " 2 0.15 NaN (a restart file was written here)", "warn"),
        (TABLE, " writing... 2 0.15 NaN", "warn"),
        (PAIRS, "step = 2 mass = 500.", "fail"),
        (PAIRS, "mass = 980.0.", "fail"),
        (PAIRS, "mass = NaN", "fail"),
        (PAIRS, "mass = 0.5.3", "warn"),
        (PAIRS, "umax = NaN", "warn"),
        (WORDS, "step 2 mass********", "fail"),
        (WORDS, "step 2 mass-1.0E+03", "fail"),
        (WORDS, "step 2 mass 1.0x", "warn"),
        ("step=0 mass=1,00\n{}\n", "step=1 mass=1,20", "fail"),
        ("mass = 1\nmass = 1\n{}", "mass = NaN", "fail"),
        ("step mass\n0 1.000\n1 1.000\n{}", "2 0.5", "warn"),
        ("step mass\n0 1.000\n1 1.000\n{}", "2 0.9", "pass"),
        ("DIAG: mass = 1\nDIAG: mass = 1\n{}\n", "DIAG: mass = 2", "fail"),
        ("mass: 1\nmass: 1\n{}\n", "mass: NaN", "fail"),
        ("10: mass = 1\n{}\n", "20: mass = 2", "warn"),
        pytest.param(WORDS, "step 2 cfl 1\n" * 30, "warn", id="no more values"),
    ],
)
def test_no_broken_row_passes(form, line, status):
    assert gravest(form.format(line)) == status


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("mass 1.0000000D+03", "pass"),
        ("*** mass *** check", "pass"),
        ("mass 9.9999999D+05", "fail"),
        ("mass -9.9999999D+02", "fail"),
        ("mass ****", "fail"),
    ],
)
@pytest.mark.parametrize("number", [r"[\d.]+", r"[\d.DE]+"])
def test_a_pattern_loses_no_sign_or_exponent(number, line, status):
    text = "mass 9.9999999D+02\n" * 2 + f"{line}\n"
    assert gravest(text, pattern=f"mass (?P<mass>{number})") == status


def test_a_restart_from_before_the_first_row_is_judged_after_its_spin_up():
    rows = "step,mass\n1000,1\n1010,1\n1020,1\n0,9\n"
    assert gravest(rows, spin_up=10) == "pass"
    assert gravest(rows + "10,1\n11,9\n", spin_up=10) == "fail"


def log(record, between=""):
    """Six records, of which the fifth has lost mass."""
    records = [record.format(step=10 * n, mass=1000 - 500 * (n > 4)) for n in range(1, 7)]
    return "\n".join([*records[:2], between, *records[2:], ""]).encode()


def failures(text, column):
    judge = auditor({"conserved": [{"name": "mass", "column": column}]}, mixed=True)
    found = [signal.finding for signal in judge.feed(text) + judge.finish()]
    return [(finding.type, finding.details.get("step")) for finding in found]


@pytest.mark.parametrize(
    ("record", "column"),
    [
        (" Global dry air mass = {mass}\n Global water mass = 3", "Global dry air mass"),
        (" ice mass      = 3\n total mass    = {mass}", "total mass"),
        (" ice mass      : 3\n total mass    : {mass}", "mass"),
        (" ice mass=    3\n total mass=    {mass}", "mass"),
        (" ice total mass = 3\n total mass = {mass}", "mass"),
        (" ICE MASS = 3\n TOTAL MASS = {mass}", "mass"),
        (" ** Max. no. = 1   Int. of rho   (kg) ..... : {mass}", "Int. of rho"),
        (" Ice mass ...... 3 kg\n Total mass .... {mass} kg", "mass"),
        (" Total mass     {mass}", "Total mass"),
        (" DIAG mass = {mass}\n mass   0.53 s", "mass"),
    ],
)
def test_a_label_is_read_whole_and_apart_from_its_like(record, column):
    assert failures(log(" Step number {step}\n" + record), column) == [("conservation", 50)]


@pytest.mark.parametrize("between", ["writing restart at step 20", "next output at step 25"])
@pytest.mark.parametrize("step", ["step", "TIME STEP"])
@pytest.mark.parametrize("solver", ["", " iter = 7\n"])
def test_a_value_keeps_its_own_step_after_a_remark_on_another(step, solver, between):
    text = log(f" {step} {{step}}\n{solver} mass = {{mass}}", between)
    assert failures(text, "mass") == [("conservation", 50)]
