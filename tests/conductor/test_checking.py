"""The checks as a whole: phases, the copy, exit codes, and critics of one's own."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import weatherproof
from weatherproof import WeatherproofError
from weatherproof.actors.checks import suite
from weatherproof.actors.critics import own
from weatherproof.conductor.cli import app
from weatherproof.conductor.commands.shared import FinishedError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec_files import read_simspec

SIMSPEC = """\
mine: {kept: [1, "1e-3"]}  # a comment
physics:
  constants: [{name: c, value: 1, unit: m/s}]
  governing_equations:
    - {sympy: x = c * t, variables: [{name: x, unit: m}, {name: t, unit: s}]}
simulation:
  solver_hints: {scheme: leapfrog}
  space: {dx: 1e-2}
  time: {dt: 1e-3}
paper:
  numerical_claims: [{id: v, quantity: visibility, value: 0.78, unit: "1"}]
  figures: [{caption: Fringes}]
viz: {scene_archetype: field-2d}
narration: {what: The visibility is 0.78.}
"""
RIGHT = "step,energy,visibility\n0,1,0.1\n1,1,0.5\n2,1,0.78\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(own, "_registered", {})
    (tmp_path / "sim.yaml").write_text(SIMSPEC)
    (tmp_path / "right.csv").write_text(RIGHT)
    (tmp_path / "nan.csv").write_text(RIGHT + "3,nan,0.78\n")
    return tmp_path


def command(*words):
    done = CliRunner().invoke(app, words)
    assert isinstance(done.exception, FinishedError), done.exception
    return done.exception.code, done.stdout, done.stderr


def statuses(report):
    return {finding["type"]: finding["status"] for finding in report["checks"]}


def test_the_other_phase_is_deferred_and_degrades_nothing():
    report = weatherproof.check_all("sim.yaml", phase="pre", telemetry="right.csv")
    assert statuses(report) == dict.fromkeys(suite.PRE, "pass") | dict.fromkeys(
        suite.POST, "pending"
    )
    assert all("deferred" in finding["message"] for finding in report["checks"][5:])
    assert (report["overall"], report["eligibility"]["tier"]) == ("ok", "full")


@pytest.mark.parametrize("telemetry", [None, "absent.csv"])
def test_a_missing_input_is_pending_and_degrades(telemetry):
    report = weatherproof.check_all("sim.yaml", phase="pre", telemetry=telemetry)
    assert (report["overall"], statuses(report)["conservation"]) == ("degraded", "pending")


@pytest.mark.parametrize("copy", ["out/copy.json", "out/copy.yaml"])
def test_the_second_phase_merges_with_the_first_and_writes_only_the_copy(copy, folder):
    (folder / "out").mkdir()
    weatherproof.check_all("sim.yaml", phase="pre", telemetry="right.csv", out=copy)
    report = weatherproof.check_all(copy, phase="post", out=copy)
    assert statuses(report) == dict.fromkeys(suite.CHECKS, "pass") | {"figure-diff": "pending"}
    written = yaml.safe_load((folder / copy).read_text())
    assert written["paper"]["numerical_claims"][0]["verification"] == "verified"
    assert written["mine"] == {"kept": [1, "1e-3"]}
    assert statuses(written["integrity"]) == statuses(report)
    assert (folder / "sim.yaml").read_text() == SIMSPEC


def test_findings_do_not_outlive_an_edit_of_the_copy(folder):
    weatherproof.check_all("sim.yaml", phase="pre", telemetry="right.csv", out="copy.yaml")
    copy = folder / "copy.yaml"
    copy.write_text(copy.read_text().replace("dt: 0.001", "dt: 1.0"))
    assert statuses(weatherproof.check_all(copy, phase="post"))["cfl"] == "pending"


def test_a_figure_is_still_found_from_a_copy_elsewhere(folder):
    (folder / "out").mkdir()
    weatherproof.check_all(
        {"paper": {"figures": [{"path": "a.png"}]}}, phase="pre", out="out/c.json"
    )
    assert json.loads((folder / "out/c.json").read_text())["paper"]["figures"] == [
        {"path": "../a.png"}
    ]


@pytest.mark.parametrize("out", ["sim.yaml", "right.csv", "absent/copy.json", "long" * 99])
def test_the_copy_replaces_nothing_else(out, folder):
    code, _, said = command("check", "all", "sim.yaml", "--out", out)
    assert code == 3 and ("output_exists" if os.path.lexists(out) else "output_unwritable") in said
    assert [(folder / name).read_text() for name in ("sim.yaml", "right.csv")] == [SIMSPEC, RIGHT]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("my_critic", "sim.yaml", "--out", "copy.json"), "no use for --out"),
        (("figure-diff", "a.png", "b.png", "--render", "c.png"), "two images, or"),
    ],
)
def test_no_option_is_ignored(words, said):
    code, _, refusal = command("check", *words)
    assert code == 3 and said in refusal


def test_nothing_follows_a_failure_before_the_render(monkeypatch):
    monkeypatch.setitem(suite.CHECKS, "figure-diff", lambda _: pytest.fail("it ran"))
    first = weatherproof.check_all("sim.yaml", telemetry="nan.csv", out="copy.json")
    for report in (first, weatherproof.check_all("copy.json", phase="post")):
        assert report["overall"] == "fail"
        assert all("since conservation failed" in f["message"] for f in report["checks"][5:])


@pytest.mark.parametrize(("crashes", "status", "code"), [(1, "pass", 0), (2, "error", 3)])
def test_a_crash_is_tried_once_more(crashes, status, code, monkeypatch):
    calls = []

    def check(_):
        calls.append(1)
        return Finding(type="cfl", status="pass", message=str(1 / (len(calls) > crashes)))

    monkeypatch.setitem(suite.PRE, "cfl", check)
    words = ("all", "sim.yaml", "--phase", "pre", "--telemetry", "right.csv", "--json")
    found, printed, _ = command("check", *words)
    assert (found, statuses(json.loads(printed))["cfl"], len(calls)) == (code, status, 2)


@pytest.mark.parametrize(
    ("words", "code", "key"),
    [
        (["units"], 0, "issues"),
        (["cfl"], 0, "cfl_number"),
        (["conservation", "--telemetry", "nan.csv"], 2, "quantities"),
        (["claim-match", "--telemetry", "right.csv"], 0, "n_not_applicable"),
        (["claim-match"], 1, "status"),
        (["claim-match", "--allow-warn"], 0, "status"),
        (["eligibility"], 0, "tier"),
        (["multimodal-triangulation", "--measured", "v=0.31"], 2, "claims"),
        (["cfl", "--telemetry", "right.csv"], 3, "error"),
        (["clf"], 3, "error"),
        (["all", "--phase", "during"], 3, "error"),
    ],
)
def test_a_command_prints_its_keys_at_the_top_and_exits_with_its_code(words, code, key):
    found, printed, _ = command("check", words[0], "sim.yaml", *words[1:], "--json")
    assert found == code and key in json.loads(printed)
    assert command("check", words[0], "sim.yaml", *words[1:])[0] == code


def test_a_function_gives_what_its_command_prints():
    printed = json.loads(command("check", "cfl", "sim.yaml", "--json")[1])
    assert printed == weatherproof.check_cfl("sim.yaml") and printed["cfl_number"] == pytest.approx(
        0.1
    )


def test_standard_input_is_read_and_nothing_heavy_is_imported():
    program = (
        "import atexit, sys; from weatherproof.conductor.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    argv = [sys.executable, "-c", program, "check", "cfl", "-"]
    done = subprocess.run(argv, input=SIMSPEC, capture_output=True, text=True, check=True)
    assert "Courant number 0.1" in done.stdout
    assert not {"ray", "sympy", "skimage", "anthropic", "pandas"} & set(done.stdout.split())


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    "text",
    ["", "{", "[1]", "physics: 3", BOMB, "[" * 10**5, "a: !!python/name:os.getcwd"],
    ids=["empty", "cut short", "a list", "wrong shape", "aliases", "deep", "a tag"],
)
def test_an_unreadable_simspec_is_an_error_with_its_place(text, folder):
    (folder / "bad.yaml").write_text(text)
    code, printed, _ = command("check", "all", "bad.yaml", "--json")
    assert code == 3 and json.loads(printed)["error"].startswith("bad.yaml")


@pytest.mark.parametrize(("most", "status"), [(0.78, "pass"), (0.77, "fail")])
def test_a_simspec_that_only_guards_is_held_to_its_bounds_and_to_no_paper(most, status):
    guards = {"watch": {"bounds": {"visibility": {"max": most}}}}
    found = statuses(weatherproof.check_all(guards, telemetry="right.csv"))
    assert (found["bounds"], found["eligibility"]) == (status, "pending")
    assert statuses(weatherproof.check_all({}))["eligibility"] == "fail"


CRITICS = """\
import weatherproof

class Rising:
    columns = ["Visibility"]

    def __init__(self, simspec):
        self.last = 0

    def observe(self, row):
        jump, self.last = row["Visibility"] - self.last, row["Visibility"]
        if jump > LIMIT:
            return f"it jumps by {jump:.2g}"

weatherproof.register_critic("jumps", Rising)
"""


@pytest.mark.parametrize(
    ("limit", "code", "said"),
    [("0.5", 0, "in 3 rows"), ("0.3", 2, "right.csv:3"), ("1 / 0", 3, "mine.py:11")],
)
def test_a_critic_of_ones_own_sees_each_row(limit, code, said, folder):
    (folder / "mine.py").write_text(CRITICS.replace("LIMIT", limit))
    given = ("sim.yaml", "--telemetry", "right.csv", "--critics", "mine.py")
    for words in (("jumps", *given), ("all", *given, "--phase", "pre")):
        found, printed, _ = command("check", *words)
        assert found == code and said in printed


def test_one_that_lacks_its_column_does_not_pass(folder):
    (folder / "mine.py").write_text(CRITICS.replace("Visibility", "salt"))
    words = ("jumps", "sim.yaml", "--telemetry", "right.csv", "--critics", "mine.py")
    assert command("check", *words)[0] == 1


@pytest.mark.parametrize(
    ("limit", "actions", "taken"),
    [("0.3", {}, "warn"), ("0.3", {"jumps": "stop"}, "stop"), ("1 / 0", {"jumps": "stop"}, "warn")],
)
def test_it_stops_a_run_only_if_asked_to_and_never_by_crashing(limit, actions, taken, folder):
    (folder / "mine.py").write_text(CRITICS.replace("LIMIT", limit))
    own.run_file(folder / "mine.py")
    report = weatherproof.watch({"watch": {"actions": actions}}, replay="right.csv")
    assert [(act.rule, act.action) for act in report.actions] == [("jumps", taken)]


@pytest.mark.parametrize("text", ["x = (", "\nimport absent_module", "x = 1", "raise SystemExit"])
def test_a_file_of_critics_that_does_not_work_is_refused(text, folder):
    (folder / "mine.py").write_text(text)
    code, _, said = command("check", "all", "sim.yaml", "--critics", "mine.py")
    assert code == 3 and "mine.py" in said and "critic_invalid" in said


@pytest.mark.parametrize("name", [*suite.CHECKS, "all", "Two words"])
def test_a_critic_cannot_stand_in_for_one_of_ours(name):
    with pytest.raises(WeatherproofError, match="critic_invalid"):
        weatherproof.register_critic(name, dict)


def test_an_installed_critic_needs_no_option(folder, monkeypatch):
    (folder / "packaged.py").write_text(
        "class It:\n def __init__(s, _): 0\n def conclude(s): return 'no'"
    )
    (record := folder / "packaged-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[weatherproof.critics]\nrefuser = packaged:It\n")
    monkeypatch.syspath_prepend(folder)
    own._load_installed.cache_clear()
    assert statuses(weatherproof.check_all("sim.yaml"))["refuser"] == "fail"


@pytest.mark.parametrize("style", [{}, {"separators": ",:"}, {"indent": "\t"}])
def test_json_as_programs_write_it_is_the_same_simspec(style, folder):
    data = {
        "narration": {"what": "\U0001d6d1 θ \\ud83d\\ude00 a/b"},
        "simulation": {"time": {"dt": 1e-5}},
    }
    (folder / "sim.json").write_text(json.dumps(data, **style))
    assert read_simspec("sim.json").spec.model_dump(exclude_unset=True) == data


def test_numpy_numbers_are_numbers():
    assert (
        read_simspec({"simulation": {"space": {"nx": np.int64(3)}}}).spec.simulation.space.nx == 3
    )


@pytest.mark.parametrize(
    ("unit", "given", "value"), [("degC", "K", 293.15), ("K", "°C", -253.15), ("nC", "C", 2e-8)]
)
def test_a_column_is_converted_to_the_unit_of_its_claim(unit, given, value, folder):
    (folder / "run.csv").write_text(f"step,it [{given}]\n0,{value}\n")
    claim = {"quantity": "it", "value": 20, "unit": unit, "tolerance": 1e-9}
    assert weatherproof.claim_match({"paper": {"numerical_claims": [claim]}}, "run.csv")["n_pass"]


def test_no_claims_is_no_pass():
    assert weatherproof.claim_match({}, "right.csv")["status"] == "pending"


def test_of_json_on_one_line_only_the_place_is_shown(folder):
    padding = {"mine": list(range(999))}
    text = json.dumps(padding | {"simulation": {"time": {"dt": "soon"}}, "more": padding})
    (folder / "long.json").write_text(text)
    _, shown, caret, *_ = command("check", "cfl", "long.json")[2].splitlines()
    assert len(shown) < 100 and shown[caret.index("^") :].startswith("soon")
