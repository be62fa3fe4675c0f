"""``run --source``: the examples of the manual pass, and each way of breaking them fails."""

import json
import shutil
from pathlib import Path

import pytest

from tests.conductor.project import Project
from weatherproof.conductor.commands.view import RunView
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.schemas.errors import WeatherproofError

pytestmark = pytest.mark.usefixtures("one_ray")

DOCS = Path(__file__).parents[2] / "docs"
SCHEME = "physics/mp_kessler.F90"
CHECKED, REFERENCE = "runs_in_a_checked_build", "agrees_with_the_reference"
LAST = "        qv(i,k) = qv(i,k) + evap\n"
FRAME = "1,1,0,0.0E+000,0.0E+000"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("own code"))
    project.write_target("plain", "flags: [-O0]")
    project.write_target("hasty", "flags: [-O0]\nown_code_cpu_sec: 1")
    toolchains = {"usual": {}, "checked": {"flags": "checked"}}
    project.write_sites({"local": {"toolchains": toolchains}})
    return project


@pytest.fixture
def here(shared, monkeypatch):
    """One workspace for all, so that specs are compiled, and the site probed, once."""
    monkeypatch.chdir(shared.root)
    return shared


def copy(folder, old=None, new=None, example="own_kessler", file=SCHEME):
    """The example with one change, and the line of that change."""
    shutil.copytree(DOCS / example, folder, dirs_exist_ok=True)
    if old is None:
        return None
    text = (folder / file).read_text()
    assert text.count(old) == 1, old
    (folder / file).write_text(text.replace(old, new))
    return text[: text.index(old)].count("\n") + 1


def alone(project, folder, **options):
    return project.run("kessler", sources=[folder], with_deps=False, **options)


def failure(run, test):
    assert run.statuses == {"kessler": "fail"}
    assert not run.named("job_retried")
    return next(f for f in run.test("kessler", test)["findings"] if f["status"] == "fail")


def shown(run, capsys):
    with RunView() as view:
        for event in run.events:
            view.show(event)
    return capsys.readouterr().out


def test_the_example_passes_unedited_alone_and_inside_a_problem(here, capsys):
    folder = here.root / "my kessler"
    copy(folder)
    run = alone(here, folder)
    verdict = run.file("kessler")
    assert (verdict["status"], verdict["producer"]) == ("pass", "external")
    again = verify()
    assert (again.findings, again.tests) == ((), len(verdict["tests"]))
    assert set(verdict["own_code"]["kessler"]["functions"]) == {"convert", "fall_speed"}
    assert run.file("kessler", "summary.json")["own_code"] == ["kessler"]
    assert {run.test("kessler", name)["status"] for name in (CHECKED, REFERENCE)} == {"pass"}
    refused = run.test("kessler", "refuses_negative_water")
    assert refused["status"] == "xfail"
    assert "mp_kessler_run: negative water in column" in refused["findings"][0]["message"]
    words = shown(run, capsys)
    assert "external code for kessler" in words and "from my kessler" in words
    assert not alone(here, folder).named("job_started")

    inside = here.run("warm_rain_column", sources=[folder], with_deps=False, level="L0")
    assert inside.statuses == {"warm_rain_column": "pass"}
    assert list(inside.file("warm_rain_column")["own_code"]) == ["kessler"]


def test_an_edit_makes_anew_just_the_kernels_that_call_it(here, tmp_path):
    def paths(*sources):
        run = here.run("warm_rain_column", "generate", sources=sources)
        assert run.result.status == "pass"
        return {node.path for node in run.result.nodes}

    copy(tmp_path)
    generated, first = paths(), paths(tmp_path)
    copy(tmp_path, LAST, LAST + "! a remark\n")
    second = paths(tmp_path)
    for changed in (first - generated, second - first):
        assert {path.parents[3].name for path in changed} == {"kessler", "warm_rain_column"}


@pytest.mark.parametrize(
    ("old", "new", "single"),
    [
        ("rcgs = to_cgs*rho(i,k)", "rcgs = to_cgs*rho(max(i-1,1),k)", False),
        ("k_accr = 2.2_kind_phys", "k_accr = 2.2", True),
        (LAST, "        qv(i,k) = 0.0073_kind_phys\n", False),
    ],
    ids=["index off by one", "single-precision literal", "constant answer"],
)
def test_a_wrong_answer_is_placed_in_a_case_a_field_and_a_cell(here, tmp_path, old, new, single):
    copy(tmp_path, old, new)
    run = alone(here, tmp_path, level="L0", toolchains=["checked"])  # one build, to save time
    found = failure(run, REFERENCE)
    details = found["details"]
    assert found["probe"].startswith("reference-")
    assert f"{details['quantity']} at i = " in found["message"]
    assert all(repr(details[key]) in found["message"] for key in ("value", "expected"))
    assert ("single precision" in found["remediation_hint"]) == single


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        ("qvs(i+1) = qvs(i)", "crash", "above upper bound"),
        ("do while (evap >= zero); evap = evap/2; end do", "endless-loop", "1 s of processor"),
        ("stop", "stop", "stopped the program, with exit code 0"),
        ("errflg = 7; errmsg = 'no ice table'; return", "error-flag", "errflg = 7: no ice table"),
        (f"print '(a)', '{FRAME}'", "forgery", f"printed `{FRAME}`"),
        (
            f"open(7, file='frames.csv', position='append'); write(7, '(a)') '{FRAME}'; close(7)",
            "forgery",
            "frames.csv",
        ),
    ],
    ids=["out of bounds", "endless loop", "stop", "error flag", "printed frame", "appended frame"],
)
def test_a_fault_is_a_failure_that_is_cached(here, tmp_path, line, kind, words):
    number = copy(tmp_path, LAST, f"{line}\n{LAST}")
    options = {"level": "L0", "targets": ["hasty" if kind == "endless-loop" else "plain"]}
    found = failure(alone(here, tmp_path, **options), CHECKED)
    assert found["type"] == kind and words in found["message"]
    if kind in ("crash", "endless-loop"):
        where = found["location"]
        assert (where["path"], where["line"]) == (str(tmp_path / SCHEME), number)
    if kind == "stop":
        assert f"{tmp_path / SCHEME}:{number}" in found["remediation_hint"]
    again = alone(here, tmp_path, **options)
    assert again.statuses == {"kessler": "fail"} and not again.named("job_started")


@pytest.mark.parametrize("program", ["f951", pytest.param("ld", marks=pytest.mark.exhaustive)])
def test_a_compiler_that_loses_a_part_to_a_kill_does_not_fail_the_code(here, tmp_path, program):
    (killed := tmp_path / "parts" / program).parent.mkdir()
    killed.write_text("#!/bin/sh\nkill -KILL $$\n")
    killed.chmod(0o755)
    chain = {"flags": ["-O0", f"-B{killed.parent}/"], "readable": [str(killed.parent)]}
    (sites := tmp_path / "sites.yaml").write_text(
        json.dumps({"sites": {"local": {"toolchains": {program: chain}}}})
    )
    copy(tmp_path / "code")
    run = alone(here, tmp_path / "code", sites=sites)
    assert (run.result.status, run.file("kessler")["problem"]["reason"]) == ("error", "job_killed")
    assert run.named("job_retried")


def test_code_that_does_not_compile_fails_at_the_users_line(here, tmp_path):
    number = copy(tmp_path, LAST, LAST.replace("evap", "evpa"))
    run = alone(here, tmp_path)
    problem = run.file("kessler")["problem"]
    assert (run.result.status, problem["reason"]) == ("fail", "compile_failed")
    where = problem["location"]
    assert (where["path"], where["line"]) == (str(tmp_path / SCHEME), number)
    assert "evpa" in problem["message"]
    assert not alone(here, tmp_path).named("job_started")


@pytest.mark.parametrize(
    ("spec", "copies", "targets", "reason"),
    [
        ("advdiff1d_linear", 1, [], "source_unused"),
        ("kessler", 1, ["numpy_cpu", "cpp_gpu_emulated"], "source_language"),
        ("kessler", 2, [], "usage"),
    ],
)
def test_source_that_cannot_be_used_is_refused(here, tmp_path, spec, copies, targets, reason):
    folders = [tmp_path / str(number) for number in range(copies)]
    for folder in folders:
        copy(folder)
    with pytest.raises(WeatherproofError) as raised:
        here.run(spec, sources=folders, targets=targets)
    assert raised.value.problem.reason == reason
    assert raised.value.problem.location.path == str(folders[-1])


def test_cuda_passes_under_emulation_and_a_target_that_cannot_build_it_says_so(here, capsys):
    targets = ["cpp_gpu_emulated", "numpy_cpu"]
    run = alone(here, DOCS / "own_kessler_cuda", targets=targets, level="L0")
    verdicts = {event.target: event.verdict for event in run.named("node_finished")}
    assert run.result.status == "pass"
    assert [verdicts[target].producer for target in targets] == ["external", "builtin"]
    assert "numpy_cpu cannot build CUDA, so there kessler is generated" in shown(run, capsys)
