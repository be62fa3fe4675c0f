"""A paper's checks inside a run, with real Ray, real drawings and the real checks."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import ray

from tests.actors.leaves.model_server import KEY, opinion, serving
from tests.conductor.paper import bumps
from tests.conductor.project import Project
from weatherproof.actors.checks import suite
from weatherproof.actors.checks.inputs import Inputs
from weatherproof.conductor.commands.wording import figures, troubles
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.conductor.sites.crew import PAPER_CRITIC, Crew
from weatherproof.schemas.simspec_files import read_simspec

pytestmark = pytest.mark.usefixtures("one_ray")
CHECKS = ("claim-match", "figure-diff", "multimodal-triangulation", "narration-bijection")
ALONE = {"targets": ["numpy_cpu"], "with_deps": False}


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    bumps.draw(bumps.write(folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, Project(folder).run("bumps", **ALONE)


@pytest.fixture
def project(empty, right):
    """One in which the paper has been borne out."""
    shutil.copytree(right[0], empty.root, dirs_exist_ok=True)
    return empty


def statuses(run):
    return [run.test("bumps", name)["status"] for name in CHECKS]


def verdict_of(run):
    return run.named("node_finished")[-1].verdict


def answers(project):
    return {path.name for path in (project.workspace / "checks").iterdir()}


def test_a_true_paper_passes_whatever_the_colours_and_sizes_of_its_figures(right):
    folder, run = right
    assert run.result.status == "pass" and statuses(run) == ["pass"] * 4
    again = verify(workspace=folder / "workspace")
    assert (again.findings, again.tests) == ((), len(run.file("bumps")["tests"]))
    shown = "\n".join(figures(verdict_of(run)))
    assert all(name in shown for name in (*CHECKS, "left", "typical", "section", "plan"))


def test_the_run_folder_has_all_that_a_check_by_hand_needs(right):
    folder = right[1].path("bumps")
    document = read_simspec(folder / "simspec.json")
    assert [claim.verification for claim in document.spec.paper.numerical_claims] == [
        "verified"
    ] * 2
    inputs = Inputs(document, folder / "claims.csv", folder / "figures/plan.png")
    for name in ("units", "claim-match", "figure-diff", "narration-bijection"):
        finding = suite.run_check(name, inputs)
        assert finding.status == "pass", finding


def test_checks_whose_inputs_are_the_same_need_no_ray(project):
    project.edit("bumps", "# Tests", "# Tests\n\nAll moves down two lines.", "tests.md")
    run = project.run("bumps", **ALONE)
    assert statuses(run) == ["pass"] * 4 and not run.result.nodes[0].cached
    assert not run.named("ray_started")
    where = run.test("bumps", "claim-match")["findings"][0]["location"]
    lines = (project.root / "spec/bumps/tests.md").read_text().splitlines()
    assert lines[where["line"] - 1] == "    left:"
    assert project.run("bumps", **ALONE).result.nodes[0].cached


def test_a_wrong_claim_fails_at_its_place_and_nothing_is_built_or_run_for_it(project):
    known = answers(project)
    line = project.edit("bumps", "value: 0.6065", "value: 0.6075", "tests.md") - 3
    run = project.run("bumps", **ALONE)
    assert run.result.status == "fail" and statuses(run) == ["fail", *["cancelled"] * 3]
    wrong, sound = run.test("bumps", "claim-match")["findings"]
    assert (wrong["status"], sound["status"]) == ("fail", "pass")
    assert f"tests.md:{line}:5: left: mean(q)" in "\n".join(troubles(verdict_of(run)))
    assert not run.did("generate") and not run.did("build") and not run.named("job_started")
    assert len(answers(project) - known) == 2  # that claim, and the narration that quotes it


def test_narration_that_leaves_out_a_claim_fails_before_any_result(project):
    project.edit("bumps", ", and is 0.787 g/kg on the whole", "", "tests.md")
    run = project.run("bumps", **ALONE)
    assert run.result.status == "fail" and statuses(run) == [*["cancelled"] * 3, "fail"]
    assert "typical" in run.test("bumps", "narration-bijection")["findings"][0]["message"]


def test_another_count_of_peaks_fails_and_no_model_can_pass_it(project, monkeypatch):
    bumps.draw(project.root / "spec/bumps", in_section=5)
    with serving(project.root, monkeypatch) as server:
        server.script("validate.figure_diff", opinion(1, 1), always=True)
        run = project.run("bumps", llm_config="models.yaml", **ALONE)
    assert run.result.status == "fail" and statuses(run) == ["pass", "fail", "pass", "pass"]
    section, plan = run.test("bumps", "figure-diff")["findings"]
    assert (section["status"], section["details"]["method"]) == ("fail", "scikit-image")
    assert section["location"]["text"] == "    section:"
    assert (plan["status"], plan["details"]["method"]) == ("pass", "model")
    (request,) = server.requests
    assert KEY in request["headers"] and "Three bumps from above." in request["text"]
    (call,) = run.named("leaf_finished")
    assert (call.substep, call.spent.calls) == ("figure_diff", 1)
    assert (Path(call.path) / "image-2.png").exists() and not run.named("job_started")


def test_a_lost_critic_is_an_error_that_is_not_kept(project, monkeypatch):
    make = Crew._make

    def doomed(crew, key):
        actor = make(crew, key)
        if key == PAPER_CRITIC:
            ray.kill(actor)
        return actor

    monkeypatch.setattr(Crew, "_make", doomed)
    known = answers(project)
    project.edit("bumps", "from above", "as a map", "tests.md")
    run = project.run("bumps", **ALONE)
    assert run.result.status == "error" and not run.file("bumps")["complete"]
    assert run.test("bumps", "figure-diff")["problem"]["reason"] == "critic_lost"
    assert run.named("job_retried") and answers(project) == known


def test_a_spec_with_no_paper_loads_nothing_for_one():
    code = "import sys, weatherproof.conductor.running, weatherproof.conductor.phases.validating;"
    done = subprocess.run(
        [sys.executable, "-c", f"{code} import json; print(json.dumps([*sys.modules]))"],
        capture_output=True,
        check=True,
    )
    heavy = {"matplotlib", "skimage", "sympy", "anthropic", "weatherproof.conductor.paper.review"}
    assert not heavy & set(json.loads(done.stdout))
