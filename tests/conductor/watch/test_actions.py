"""Warning, notifying and stopping; and what is refused before the model starts."""

import json
from pathlib import Path

import psutil
import pytest

import weatherproof
from tests.cluster.leftovers import living
from tests.conductor.watch.rig import (
    FOR_EVER,
    HEALTHY,
    LEAKING,
    MASS,
    acts,
    bash,
    spec,
    until,
)
from tests.public_data import public_file
from weatherproof import WeatherproofError, watch
from weatherproof.actors.critics.auditor import Signal
from weatherproof.conductor.watch import notifying, stopping
from weatherproof.conductor.watch.policy import Policy
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec_files import read_simspec


def go(_):
    Path("go").touch()


def test_five_lines_stop_a_leak_and_the_command_says_where(start):
    Path("spec.yaml").write_text(
        "physics:\n  conserved:\n    - name: mass\n      tolerance: 1e-6\n"
    )
    assert start("--", *bash(LEAKING, FOR_EVER)).wait() == 2
    assert Path("out").read_text() == "step,mass\n0,1\n1,1\n2,0.5\n3,0.25\n"
    said = Path("err").read_text()
    assert "the model's output:4" in said and "the run was stopped" in said


@pytest.mark.parametrize(
    ("rules", "row", "rule"),
    [
        ({}, "2,1,NaN", "non-finite"),
        ({"bounds": {"c": {"max": 1}}}, "2,1,1.01", "bounds"),
        ({"courant": "c"}, "2,1,1.01", "cfl"),
    ],
)
def test_each_kind_of_declared_rule_stops(rules, row, rule):
    report = watch(
        {"watch": rules}, bash(f"echo step,m,c; echo 0,1,0; echo 1,1,1; echo {row}", FOR_EVER)
    )
    assert (report.status, report.stopped, report.exit_code) == ("fail", True, 143)
    assert [(a.finding.type, a.finding.details["step"]) for a in report.actions] == [(rule, 2)]


@pytest.mark.parametrize(
    "simspec",
    [
        {},
        {"watch": {"actions": {"conservation": "stop"}}},
        spec(actions={"Mass": "WARN"}),
        spec(actions={"conservation": "warn"}),
    ],
)
def test_a_guessed_or_excused_rule_only_warns(simspec):
    report = watch(simspec, bash(LEAKING, until("go")), on_event=go)
    assert (report.status, report.exit_code, acts(report)) == ("warn", 0, [("mass", "warn")])


def test_excusing_a_column_does_not_excuse_a_nan_in_it():
    report = watch(spec(actions={"mass": "warn"}), bash(HEALTHY, "echo 3,nan", FOR_EVER))
    assert report.stopped


def test_silence_warns_and_a_longer_limit_does_not():
    report = watch(spec(silence_sec=0.2), bash(HEALTHY, until("go")), on_event=go)
    assert (report.status, report.exit_code) == ("warn", 0)
    assert set(acts(report)) == {("silence", "warn")}
    assert watch(spec(silence_sec=600), bash(HEALTHY, "sleep 0.3")).status == "pass"


def test_a_column_that_the_telemetry_lacks_is_told_while_the_model_runs():
    report = watch(spec(bounds={"maas": {"min": 0}}), bash(HEALTHY, until("go")), on_event=go)
    assert report.status == "warn" and "maas" in report.actions[0].finding.message


@pytest.mark.parametrize(
    ("way", "model"),
    [
        ({"signal": "sigusr1"}, ["trap 'touch saved; exit' USR1", LEAKING, FOR_EVER]),
        ({"file": "STOP"}, [LEAKING, until("STOP"), "touch saved"]),
    ],
)
def test_a_model_is_stopped_in_its_own_way(way, model):
    report = watch(spec(stop=way), bash(*model))
    assert (report.status, report.stopped, report.exit_code) == ("fail", True, 0)
    assert Path("saved").exists()


def test_a_stubborn_model_is_killed_with_all_its_processes(monkeypatch):
    monkeypatch.setattr(stopping, "_DYING_SEC", 0.2)
    said, family = [], []

    def listen(event):
        said.append(event)
        family.extend([] if family else [psutil.Process(int(Path("daemon").read_text()))])

    model = bash("trap '' USR1 TERM", "(setsid sleep 600 & echo $! >daemon)", LEAKING, FOR_EVER)
    report = watch(spec(stop={"signal": "USR1", "grace_sec": 0.2}), model, on_event=listen)
    assert report.exit_code == 137 and not living(family)
    assert [words.split()[-1] for words in said[1:]] == ["USR1", "TERM", "KILL"]


def test_a_wrapper_that_dies_does_not_leave_its_model_running():
    Path("model").write_text(f"trap 'touch told; exit' TERM; {LEAKING}; {FOR_EVER}")
    watch(spec(stop={"grace_sec": 600}), bash("bash model", "echo never"))
    assert Path("told").exists()


def test_a_stop_file_that_cannot_be_made_leads_straight_to_a_signal():
    report = watch(spec(stop={"file": "no/STOP", "grace_sec": 600}), bash(LEAKING, FOR_EVER))
    assert report.exit_code == 143 and "no/STOP" in report.findings[1].message


def test_notify_gets_the_finding_and_its_arguments_untouched():
    rules = spec(actions={"mass": "notify"}, notify=["tee", "$(told); *"])
    report = watch(rules, bash(LEAKING, until(r"\$*")))
    assert (report.status, report.stopped) == ("fail", False)
    assert json.loads(Path("$(told); *").read_text())["details"]["step"] == 2


def test_a_notifier_that_hangs_delays_no_stop_and_is_killed(monkeypatch):
    monkeypatch.setattr(notifying, "PATIENCE_SEC", 0.5)
    said = []
    watch(spec(notify=["sleep", "600"]), bash(LEAKING, FOR_EVER), on_event=said.append)
    assert said[1] == "sending TERM" and "was killed after" in said[2].message


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"silense_sec": 1}, "did you mean `silence_sec`"),
        ({"actions": {"mass": "stopp"}}, "did you mean `stop`"),
        ({"actions": {"masss": "warn"}}, "did you mean `mass`"),
        ({"actions": {"silence": "stop"}}, "cannot stop a run"),
        ({"actions": {"mass": "notify"}}, "there is no `watch.notify`"),
        ({"notify": ["mail -s leak me"]}, "no command"),
        ({"notify": "mail"}, "should be a list"),
        ({"stop": {"signal": "TERM", "file": "STOP"}}, "choose one"),
        ({"stop": {"signal": "USER1"}}, "did you mean `USR1`"),
        ({"stop": {"scancel": True}}, "in no Slurm job"),
        ({"bounds": {"h": {"min": 2, "max": 1}}}, "no value could pass"),
        ({"pattern": "(?P<mass>"}, "pattern"),
        ({"source": "."}, "not a plain file"),
    ],
)
def test_a_bad_simspec_is_refused_before_the_command_starts(rules, words, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(WeatherproofError) as refusal:
        watch(spec(**rules), ["touch", "began"])
    assert words in str(refusal.value) and not Path("began").exists()


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({}, "usage"),
        ({"command": "srun ./model"}, "usage"),
        ({"command": ["true"], "replay": "log"}, "usage"),
        ({"command": ["true"], "folder": "there"}, "usage"),
        ({"job": 7}, "usage"),
        ({"job": "--me", "file": "log"}, "usage"),
        ({"replay": "absent"}, "file_missing"),
        ({"command": ["./absent"]}, "command_refused"),
        ({"command": ["true"], "site": "absent"}, "site_unknown"),
    ],
)
def test_what_cannot_be_watched_is_refused(given, reason):
    with pytest.raises(WeatherproofError) as refusal:
        weatherproof.watch(MASS, **given)
    assert refusal.value.problem.reason == reason


def test_a_replay_shows_when_and_does_nothing():
    Path("log.csv").write_text("step,mass\n0,1\n1,1\n2,0.5\n3,0.25\n")
    report = watch(spec(stop={"file": "STOP"}, notify=["touch", "told"]), replay="log.csv")
    assert (report.status, report.stopped, acts(report)) == ("fail", False, [("mass", "stop")])
    assert report.actions[0].finding.location.line == 4
    assert {path.name for path in Path().iterdir()} == {"log.csv", "spec.yaml"}


@pytest.mark.parametrize(
    ("name", "column", "marker", "old", "new"),
    [
        ("mom6_double_gyre.ocean.stats", "mass", "   432,", "5.28818E", "5.18818E"),
        ("mitgcm_advect_xy.output.txt", "dynstat_salt_mean", "dynstat_salt_mean", "3.5", "3.4"),
    ],
)
def test_real_logs_replay_cleanly_until_a_leak_is_planted(name, column, marker, old, new):
    log = public_file(name)
    simspec = {"physics": {"conserved": [{"name": "mass", "column": column, "tolerance": 1e-4}]}}
    assert watch(simspec, replay=log).status == "pass"
    lines = log.read_text().splitlines(keepends=True)
    at = [number for number, line in enumerate(lines) if marker in line][-1]
    lines[at] = lines[at].replace(old, new, 1)
    Path(name).write_text("".join(lines))
    assert [act.action for act in watch(simspec, replay=name).actions] == ["stop"]


@pytest.mark.parametrize(
    ("actions", "action"),
    [({}, "warn"), ({"conservation": "stop"}, "warn"), ({"my-critic": "stop"}, "stop")],
)
def test_a_users_own_critic_stops_a_run_only_if_actions_names_it(actions, action):
    policy = Policy(read_simspec(spec(actions=actions)), own=["my-critic"])
    finding = Finding(type="my-critic", status="fail", message="wrong")
    assert policy.action(Signal(finding, "my-critic", declared=False)) == action


def test_a_guessed_rule_may_not_be_set_to_stop():
    with pytest.raises(WeatherproofError, match="declare it under"):
        watch({"watch": {"actions": {"energy": "stop"}}}, ["true"])
