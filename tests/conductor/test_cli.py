"""The command line, as a user meets it."""

import json
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import weatherproof
from tests.conductor.project import COMMAND
from weatherproof.conductor.cli import app
from weatherproof.conductor.commands import output
from weatherproof.conductor.commands.wording import figures


def test_every_kind_of_new_spec_passes(project):
    for kind in ("problem", "component", "profile"):
        assert project.command("new", f"my_{kind}", "--kind", kind).returncode == 0
    done = project.command("run", "--all", "--stdout-format", "jsonl")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr, events[-1]["event"]) == (0, "", "run_finished")
    nodes = {node["spec_id"]: node for node in events[-1]["nodes"]}
    assert {"my_problem", "my_component", "my_profile"} <= set(nodes) and "heat3d" not in nodes
    assert set(nodes["my_problem"]) == {
        "spec_id",
        "target",
        "site",
        "toolchain",
        "emulated",
        "status",
        "cached",
        "path",
    }


def test_new_overwrites_nothing(empty):
    folder = weatherproof.new("mine")
    (folder / "tests.md").write_text("my work")
    again = empty.command("new", "mine")
    assert again.returncode == 3 and (folder / "tests.md").read_text() == "my work"


def test_list_shows_the_sound_specs_and_names_a_broken_one(empty):
    weatherproof.new("mine")
    empty.edit("mine", "# Diffusion around a ring", "# [bold]Ring[/bold] \x1b[2J")
    (weatherproof.new("broken") / "deps.yaml").write_text("spec_id: [")
    done = empty.command("list")
    assert "[bold]Ring[/bold]" in done.stdout and "\x1b" not in done.stdout
    assert "heat3d" in done.stdout and "spec/broken/deps.yaml:1" in done.stderr
    assert done.returncode == 3 and not empty.workspace.exists()


def test_graph_draws_the_closure(empty):
    assert empty.command("graph", "advdiff1d_linear").stdout == (
        "advdiff1d_linear  problem 1.0.0\n"
        "└── upwind_euler_1d  profile 1.0.0\n"
        "    ├── flux_upwind_central_1d  component 1.0.0\n"
        "    └── stepper_euler  component 1.0.0\n"
    )
    closure = json.loads(empty.command("graph", "heat3d", "--json").stdout)
    assert closure["nodes"][-1]["dependencies"] == ["laplacian_central", "stepper_euler"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run"], "name one spec"),
        (["run", "heat3d", "--all"], "name one spec"),
        (["run", "heat3"], "did you mean `heat3d`"),
        (["run", "heat3d", "biuld"], "did you mean `build`"),
        (["run", "heat3d", "--frce"], "--force"),
        (["run", "heat3d", "--site", "hpc"], "site_unknown"),
        (["run", "heat3d", "--specs", "nowhere"], "nowhere"),
        (["run", "heat3d", "--workspace", "/dev/null/w"], "workspace_unwritable"),
        (["simulate", "heat3d", "--set", "nx"], "--set nx=96"),
        (["new", "My Scheme"], "lower-case"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_a_usage_error_exits_with_3_and_no_traceback(empty, args, words):
    done = empty.command(*args)
    assert done.returncode == 3 and words in done.stderr and "Traceback" not in done.stderr


def test_a_refused_run_still_ends_its_stream(empty):
    done = empty.command("run", "nothing", "--stdout-format", "jsonl")
    last = json.loads(done.stdout)
    assert (last["event"], last["status"]) == ("run_finished", "error")
    assert last["problem"]["reason"] == "spec_unknown"


def test_a_failure_is_shown_with_its_place_and_values(project):
    line = project.edit("advdiff1d_linear", "each(82,", "each(83,", "tests.md")
    done = project.command("run", "advdiff1d_linear")
    assert done.returncode == 2 and "refine-1: 82 == 83 is false" in done.stdout
    assert f"spec/advdiff1d_linear/tests.md:{line}:" in done.stdout


def test_a_figure_is_shown_with_its_unit(library_run):
    _, run = library_run
    ends = (end for end in run.named("node_finished") if end.verdict.tests)
    shown = "\n".join(line for end in ends for line in figures(end.verdict))
    assert re.search(r"(?m) = [\d.e-]+ m s-1$", shown), shown
    assert re.search(r"(?m)order\(error\) = [\d., ]+\d$", shown)


def test_a_cached_run_imports_nothing_heavy(project):
    code = (
        "import sys, weatherproof; assert weatherproof.run('shallow_water2d').status == 'pass';"
        "print({'ray', 'numpy', 'pint', 'xarray'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "set()\n"


def test_a_script_can_always_ask_for_the_status(empty):
    assert json.loads(empty.command("new", "mine", "--json").stdout)["status"] == "pass"
    mistyped = empty.command("run", "--levle", "L0", "--json")
    said = json.loads(mistyped.stdout)
    assert (mistyped.returncode, said["status"], said["problem"]["reason"]) == (3, "error", "usage")
    assert "--levle" in said["problem"]["message"] and "--levle" in mistyped.stderr


def test_the_help_cuts_no_summary_short():
    listed = CliRunner().invoke(app, ["--help"], terminal_width=78).stdout.partition("Commands:")[2]
    assert "simulate" in listed and "..." not in listed


def test_only_a_path_below_the_current_folder_is_shortened(empty):
    here = empty.root
    assert output.local(f"`{here}/a` and {here}/b") == "`a` and b"
    for elsewhere in (f"/scratch{here}/a", f"hpc:{here}/a", f"{here}2/a"):
        assert output.local(elsewhere) == elsewhere


@pytest.mark.parametrize(
    ("redirection", "code", "said"),
    [
        (">/dev/full", 3, "standard output: No space left on device [output_unwritable]\n"),
        (">&-", 0, ""),
        ("", 0, ""),
    ],
)
def test_output_that_cannot_be_written_is_no_traceback_and_no_warning(
    empty, redirection, code, said
):
    done = subprocess.run(
        ["bash", "-c", f'"$0" graph heat3d {redirection}', COMMAND],
        env=os.environ | {"PYTHONIOENCODING": "latin-1"},  # which has no lines to draw a tree with
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == code and done.stderr.removeprefix("error: cannot write to ") == said
