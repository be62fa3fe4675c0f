"""The ``conservation`` check, on made-up runs and on the logs of real models."""

import numpy as np
import pytest

from tests.public_data import public_file
from weatherproof.actors.checks.conservation import check
from weatherproof.actors.checks.inputs import Inputs
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.simspec_files import read_simspec


@pytest.fixture
def judge(tmp_path):
    def judged(columns, dt=None, **physics):
        text = columns
        if isinstance(columns, dict):
            rows = [columns, *zip(*columns.values(), strict=True)]
            text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        (tmp_path / "run.csv").write_text(text)
        spec = {"physics": physics, "simulation": {"time": {"dt": dt}}}
        return check(Inputs(read_simspec(spec), tmp_path / "run.csv"))

    return judged


def test_energy_that_gains_over_two_percent_fails_and_its_twin_passes(judge):
    found = judge({"step": range(1001), "energy": np.linspace(1, 1.022, 1001)})
    entry = found.details["quantities"]["energy"]
    assert (entry["drift_pct"], entry["threshold_pct"], entry["status"]) == (2.2, 1, "fail")
    assert (found.status, found.location.line) == ("fail", 457) and found.remediation_hint
    assert judge({"step": range(1001), "energy": np.linspace(1, 1.002, 1001)}).status == "pass"


@pytest.mark.parametrize(
    ("steps", "energy", "regime", "status"),
    [
        ([0, 1000], [1, 1.01], None, "pass"),
        ([0, 1000], [1, 1.0101], None, "fail"),
        ([0, 1000], [-1, -0.9899], None, "fail"),
        ([0, 500, 1001], [1, 1.006, 1.012], None, "warn"),
        ([0, 5000], [1, 1.05], None, "warn"),
        ([0, 5000], [1, 1.051], None, "fail"),
        ([0, 1000], [1, 1.1], "strongly-nonlinear", "pass"),
        ([0, 1000], [1, 1.101], "strongly-nonlinear", "fail"),
        ([0, 1, 2], [1, 0.5, 0.509], "dissipative", "pass"),
        ([0, 1, 2], [1, 0.5, 0.511], "dissipative", "fail"),
        ([0, 1000, 2000, 3000, 1000], [1, 1.008, 1.016, 1.024, 1.008], None, "warn"),
        ([0, 500, 900, 500], [1, 1, 1, 1.02], None, "fail"),
    ],
)
def test_thresholds_regimes_and_restarts(judge, steps, energy, regime, status):
    assert judge({"step": steps, "energy": energy}, regime=regime).status == status


def test_a_dissipative_model_may_not_lose_mass(judge):
    assert judge({"mass": [1, 0.9]}, regime="dissipative").status == "fail"


@pytest.mark.parametrize(("last", "status"), [(1.001, "pass"), (1.0011, "fail")])
def test_a_declared_tolerance_holds_over_any_span(judge, last, status):
    total = {"name": "salt", "column": "S", "tolerance": 1e-3}
    assert judge({"step": [0, 10**6], "s": [1, last]}, conserved=[total]).status == status


@pytest.mark.parametrize(
    ("clock", "dt", "source", "status"),
    [
        ({"Iter": [0, 9000], "t": [0, 1]}, 1, "step", "warn"),
        ({"t": [0, 9]}, 1e-3, "t/dt", "warn"),
        ({"t (ms)": [0, 9]}, 1e-3, "t/dt", "fail"),
        ({"time": [0, 9], "dt": [1e-3, 1e-3]}, None, "t/dt", "warn"),
        ({"t": [0, 9000]}, None, "rows", "fail"),
        ({"T": [0, 9000]}, 1, "rows", "fail"),
    ],
)
def test_where_steps_come_from(judge, clock, dt, source, status):
    found = judge(clock | {"mass": [1, 1.02]}, dt)
    assert (found.details["steps_from"], found.status) == (source, status)


@pytest.mark.parametrize("count", [20, 3000])
def test_a_stochastic_run_is_judged_by_its_running_mean(judge, count):
    for seed in range(5):
        noisy = np.random.default_rng(seed).normal(1, 0.02, count)
        assert judge({"energy": noisy}).status == "fail"
        assert judge({"energy": noisy}, regime="stochastic").status == "pass"
        leaky = noisy + np.linspace(0, 0.3, count)
        assert judge({"energy": leaky}, regime="stochastic").status == "fail"


def test_sources_and_sinks_balance_the_budget(judge):
    run = {"mass": [10, 13, 11], "in": [100, 104, 104], "out": [0, 1, 3]}
    total = {"name": "mass", "source": "in", "sink": "out"}
    assert judge(run, conserved=[total]).status == "pass"
    found = judge(run | {"mass": [10, 13, 10.8]}, conserved=[total])
    assert (found.status, found.details["quantities"]["mass"]["drift_pct"]) == ("fail", 2)


def test_a_total_about_zero_raises_no_alarm_but_a_tiny_one_is_judged(judge):
    noise = np.random.default_rng(0).normal(0, 1e-16, 50)
    assert judge({"momentum": noise}).status == judge({"momentum": [0, *noise]}).status == "pass"
    assert judge({"charge": np.linspace(1.6e-19, 1.7e-19, 50)}).status == "fail"
    assert judge({"charge": [1.6e-19, 1.7e-19]}).status == "fail"
    assert judge({"mass": [9e-31, 4e-31]}).status == "fail"


def test_a_total_that_leaves_zero_needs_a_scale_to_fail(judge):
    found = judge({"momentum": [0, 5]})
    assert found.status == "warn" and "`scale`" in found.remediation_hint
    for scale, status in ((500, "pass"), (499, "fail")):
        total = {"name": "momentum", "scale": scale}
        assert judge({"momentum": [0, 5]}, conserved=[total]).status == status


def test_a_nan_names_its_row(judge):
    found = judge({"step": range(1, 1001), "energy": [1.0] * 846 + ["NaN"] * 154})
    assert (found.status, found.details["row"], found.location.line) == ("fail", 847, 848)
    assert "row 847" in found.message
    assert found.details["quantities"]["energy"]["status"] == "fail"


def test_what_was_not_judged_is_no_clean_pass(judge):
    found = judge("step,mass\n0,1\n1,l.0\n2,1\n3\n")
    assert (found.status, [row["line"] for row in found.details["malformed"]]) == ("warn", [3, 5])
    assert judge({"step": [0], "height": [1]}).status == "warn"
    found = judge({"step": [0], "mass": [1]}, conserved=[{"name": "mas"}])
    assert (found.status, found.remediation_hint) == ("warn", "did you mean `mass`?")


def test_missing_and_unreadable_telemetry(judge, tmp_path):
    assert check(Inputs(read_simspec({}))).status == "pending"
    with pytest.raises(WeatherproofError, match="file_missing"):
        check(Inputs(read_simspec({}), tmp_path / "absent.csv"))
    for text in ("", "step,mass\n", "0,1\n1,1\n"):
        with pytest.raises(WeatherproofError, match="no rows"):
            judge(text)


@pytest.mark.parametrize(
    ("name", "column", "sound", "leaked", "rows"),
    [
        ("mitgcm_advect_xy.output.txt", "dynstat_salt_mean", "3.5130000000000E", "3.41E", 6),
        ("mom6_double_gyre.ocean.stats", "mass", "5.28818E", "5.20000E", 11),
        ("mom6_double_gyre.ocean.stats", None, "5.28818E", "5.20000E", 11),
    ],
)
def test_a_real_log_passes_until_a_leak_is_planted(judge, name, column, sound, leaked, rows):
    text, conserved = public_file(name).read_text(), [{"name": column}] * bool(column)
    found = judge(text, conserved=conserved)
    assert (found.status, found.details["rows"]) == ("pass", rows)
    found = judge(leaked.join(text.rsplit(sound, 1)), conserved=conserved)
    assert (found.status, found.details["row"]) == ("fail", rows)
