"""Qualifying a check file, on programs that really run."""

import shutil
from pathlib import Path

import pytest

from weatherproof.conductor.commands import qualify_checks as view
from weatherproof.conductor.commands.shared import FinishedError
from weatherproof.conductor.qualifying.checks import qualify_checks
from weatherproof.schemas.errors import WeatherproofError


@pytest.fixture(autouse=True)
def wind(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "docs/agents/wind", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    sound = Path("solution.py").read_text()
    Path("subtle.py").write_text(sound.replace("(bearing)", "(max(bearing, 180))"))
    Path("crashes.py").write_text("raise SystemExit(7)")


def test_seeded_and_real_are_apart_and_unavailable_is_neither(capsys):
    given = (["solution.py"], ["wind.py"], ["subtle.py", "crashes.py"])
    with pytest.raises(FinishedError) as ended:
        view.command(Path("checks.yaml"), *([Path(one) for one in kind] for kind in given))
    shown = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert ended.value.code == 3
    assert shown[:6] == [
        "accepted: a false alarm on 0 of 1",
        "clear solution.py",
        "seeded: 1 of 1 caught",
        "caught wind.py by bearing",
        "real: 0 of 1 caught, and 1 more unavailable",
        "missed subtle.py",
    ]
    assert shown[6].startswith("unavailable crashes.py") and "exited with 7" in shown[6]
    assert "note: checks that caught no fault: speed" in shown


def test_a_false_alarm_fails_and_discredits_what_its_check_caught():
    result = qualify_checks("hidden.yaml", accepted=["subtle.py"], real=["wind.py"])
    assert result.status == "fail" and result.counts["accepted"]["false_alarm"] == 1
    assert "caught only by checks that give false alarms: wind.py" in result.notes


def test_a_pass_takes_programs_of_both_sorts():
    assert qualify_checks("checks.yaml", seeded=["wind.py"]).status == "warn"
    assert qualify_checks("checks.yaml", accepted="solution.py", real="wind.py").status == "pass"
    with pytest.raises(WeatherproofError, match="is qualified on programs"):
        qualify_checks("checks.yaml")
    with pytest.raises(WeatherproofError, match="the same program"):
        qualify_checks("checks.yaml", accepted=["wind.py"], seeded=["."])
