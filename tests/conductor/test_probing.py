"""Real candidates, run as jobs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.servers import slurm, slurm_daemons
from tests.cluster.sshd import Sshd
from tests.conductor.project import COMMAND
from tests.test_docs import blocks, page, replay
from weatherproof.actors.probes.jobs import our_python
from weatherproof.conductor.probing import probe, rule_card
from weatherproof.schemas.errors import WeatherproofError

__all__ = ["slurm", "slurm_daemons"]

EXAMPLES = Path(__file__).parents[2] / "docs" / "probes"
FAILING = {
    "poisson": "equation",
    "vortex": "flow.momentum",
    "numerov": "recurrence",
    "rotation": "basis",
    "reciprocal": "metric",
    "overlap": "overlap",
    "stepper": "order",
}
CHECKS = """\
probe_version: 1
candidate:
  program: square.sh
  files: ["*"]
  command: [bash, "{program}", "{n}"]
  output: out.csv
  memory_limit_mb: 100
probes: [{n: 7}]
checks:
  - {id: square, pattern: relation, equation: y = n**2, tolerance: 1.2345e-9}
"""
RIGHT = 'printf "y\\n%s\\n" $(($1 * $1)) > out.csv\n'


def candidate(folder, script, checks=CHECKS):
    (folder / "square.sh").write_text(script)
    (folder / "checks.yaml").write_text(checks)
    return folder / "checks.yaml"


@pytest.mark.parametrize("name", FAILING)
def test_an_example_tells_its_right_program_from_its_wrong_one(empty, name):
    checks = EXAMPLES / name / "checks.yaml"
    assert probe(checks).status == "pass"
    wrong = probe(checks, EXAMPLES / name / "wrong.py")
    assert {f.type for f in wrong.findings if f.status == "fail"} == {FAILING[name]}
    card = rule_card(checks)
    for finding in wrong.findings:
        assert finding.relation in card and finding.observation is not None
        assert all(one in card for one in finding.probe.split("; "))
        assert finding.threshold is None or f"Passes at {finding.threshold:g} " in card


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (RIGHT + "exit 4", "crashed"),
        (RIGHT + "kill -SEGV $$", "crashed"),
        (RIGHT + "sleep 600", "time_limit"),
        (RIGHT + "(head -c 200M /dev/zero; sleep 600) | tail", "memory_limit"),
        ("true", "silent"),
        ("touch out.csv", "silent"),
        ('printf "y\\nNaN\\n" > out.csv', "non_finite"),
    ],
)
def test_a_candidate_that_goes_wrong_is_unavailable(empty, script, reason):
    Path("out.csv").write_text("y\n49\n")  # right, and stale
    limit = "time_limit_sec: 0.3" if reason == "time_limit" else "memory_limit_mb: 100"
    report = probe(candidate(Path(), script, CHECKS.replace("memory_limit_mb: 100", limit)))
    assert report.status == "error"
    assert report.findings[0].details == {"answer": "unavailable", "reason": reason}


def test_a_job_holds_no_threshold(empty):
    """The candidate answers only if its search works, and finds nothing of the check file."""
    seen = f"cat $(find . -type f) {Path.cwd()}/checks.yaml /proc/$$/cmdline; env"
    script = f'seen=$({seen}); [[ $seen == *\'"n": 7\'* && $seen != *1.23"45"* ]] && {RIGHT}'
    checks = candidate(Path(), script)
    shutil.copy(checks, "checks.yaml~")
    report = probe(checks)
    assert (report.status, report.notes) == ("pass", ())


@pytest.mark.usefixtures("system_gfortran")
def test_a_candidate_is_built_and_run_over_ssh(empty):
    checks = CHECKS.replace("square.sh", "square.f90").replace(
        'command: [bash, "{program}", "{n}"]',
        'build: [[gfortran, "{program}", "-cpp", "-DN={n}", -o, square]]\n  command: [./square]',
    )
    Path("square.f90").write_text(
        "open(9, file='out.csv')\nwrite(9, '(a)') 'y'\nwrite(9, *) real(N, 8)**2\nend\n"
    )
    with Sshd() as sshd:
        Path("sites.yaml").write_text(
            json.dumps({"sites_version": 1, "sites": {"far": sshd.site("openssh")}}, default=str)
        )
        report = probe(candidate(Path(), "", checks.replace("100", "2000")), site="far")
    assert (report.status, report.site) == ("pass", "far")


def test_a_function_is_called_in_a_slurm_job_over_ssh(empty, slurm, tmp_path):
    """The site's own `python3` is used, and here `setup` finds one that has NumPy."""
    python = {"setup": [f"PATH={Path(sys.executable).parent}:$PATH"], "readable": our_python()}
    with Sshd(slurm=slurm) as sshd:
        far = sshd.site(scheduler="slurm", workdir=tmp_path / "far", toolchains={"own": python})
        sites = {"sites_version": 1, "sites": {"far": far}}
        Path("sites.yaml").write_text(json.dumps(sites, default=str))
        report = probe(EXAMPLES.parent / "agents/wind/checks.yaml", site="far")
    assert [finding.status for finding in report.findings] == ["pass", "fail"]


def test_a_program_in_a_subfolder_may_return_its_values_as_one_array(empty):
    Path("src").mkdir()
    Path("two.txt").write_text("2")
    Path("src/mine.py").write_text(
        "import numpy\ndef f(): return numpy.arange(1, 3) * numpy.loadtxt('two.txt')"
    )
    how = {"program": "src/f.py", "files": ["two.txt"], "function": "f", "returns": ["a", "b"]}
    check = {"id": "it", "pattern": "relation", "equation": "b - a = 2", "tolerance": 0}
    file = {"probe_version": 1, "candidate": how, "checks": [check]}
    Path("checks.yaml").write_text(json.dumps(file))
    assert probe("checks.yaml", "src/mine.py").status == "pass"


@pytest.mark.parametrize(("name", "folder"), [("probes", "probes/poisson"), ("agents", "agents")])
def test_the_pages_show_real_output(tmp_path, name, folder):
    shutil.copytree(EXAMPLES.parent / folder, tmp_path, dirs_exist_ok=True)
    sessions = [body for kind, body in blocks(page(f"docs/{name}.md")) if kind == "console"]
    replay("".join(sessions), tmp_path)


def test_what_cannot_be_run_is_refused(empty):
    checks = candidate(Path(), RIGHT)
    for reason, arguments in (
        ("file_missing", {"candidate": "absent.sh"}),
        ("usage", {"candidate": checks}),
        ("usage", {"only": ["sqare"]}),
    ):
        with pytest.raises(WeatherproofError, match=reason):
            probe(checks, **arguments)
    for reason, text in (
        ("format_too_new", CHECKS.replace("version: 1", "version: 2")),
        ("no input is called `m`", CHECKS.replace('"{n}"', '"{m}"')),
        ("quote a formula", CHECKS.replace("n**2", "max(n, 2)")),
        ("should be a number, text", CHECKS.replace("n: 7", "n: {a: 7}")),
        ("not a path inside", CHECKS.replace('"*"', '"../*"')),
    ):
        with pytest.raises(WeatherproofError, match=reason):
            probe(candidate(Path(), RIGHT, text))


def test_the_command_shows_a_traceback_once_and_needs_no_ray(empty):
    Path("mine.py").write_text("def rotation(axis, angle):\n    return 1 / 0\n")
    command = [sys.executable, "-X", "importtime", COMMAND, "probe"]
    checks = EXAMPLES / "rotation" / "checks.yaml"
    done = subprocess.run(
        [*command, checks, "mine.py"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 3
    assert done.stdout.count('File "mine.py", line 2') == done.stdout.count("File ") == 1
    assert done.stdout.endswith("ERROR: 4 unavailable\n")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"ray", "pint", "xarray", "netCDF4"}
