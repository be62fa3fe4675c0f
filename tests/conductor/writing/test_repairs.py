"""``run --producer model``, through the real SDK, against a scripted server that is no model."""

import json
import re
import shutil
from pathlib import Path

import pytest

import weatherproof
from tests.actors.leaves.model_server import VARIABLE, serving
from tests.conductor.project import Project
from tests.conductor.writing import rig
from tests.conductor.writing.rig import SILENT, draft
from weatherproof.conductor.commands.view import RunView
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.schemas.errors import WeatherproofError

pytestmark = pytest.mark.usefixtures("working_sandbox", "one_ray")

WRITE, READ = "generate.generate", "generate.verify"
PLANTED = re.compile(r"7\.3\d*e-12|31917|3\.865|86541|2\.618|61803|94127|0\.941|integral|sin\(2")
"""The thresholds, the expected value, the monitor and the start state of `lax_ring`."""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("written"))
    shutil.copytree(rig.SPECS, project.root / "spec")
    quick = {"toolchains": {"quick": {"flags": ["-O0", "-fopenmp"]}}}
    project.write_sites({"local": quick})
    return project


@pytest.fixture
def here(shared, monkeypatch):
    """One workspace for all, so that the harness is judged once."""
    monkeypatch.chdir(shared.root)
    for kept in ("written", "replies"):
        shutil.rmtree(shared.workspace / kept, ignore_errors=True)
    return shared


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server
        for request in server.asked(WRITE):
            assert not PLANTED.search(request["text"])


def written(project, server, *args, **options):
    return project.run(*args or ["lax_ring"], producer="model", llm_config=server.config, **options)


def repairs(run):
    return [event.repair for event in run.named("repair_started")]


def shown(run, capsys):
    with RunView() as view:
        for event in run.events:
            view.show(event)
    return capsys.readouterr().out


def test_a_wrong_kernel_is_stopped_by_a_critic_repaired_and_released(
    here, server, capsys, monkeypatch
):
    server.script(WRITE, draft(rig.LEAKS), draft())
    server.script(READ, SILENT, always=True)
    run = written(here, server, keep_going=True)  # else the reference may fail it first
    assert run.statuses == {"harness": "pass", "lax_ring": "pass"}
    assert sorted(event.spec_id for event in run.named("node_finished")) == ["harness", "lax_ring"]
    assert "conservation" in {event.finding.type for event in run.named("critic_signal")}
    (repair,) = repairs(run)
    assert (repair.skill, repair.check, repair.retry_count) == ("critic", "conservation", 1)
    assert "the drift of `dye` was 0.001" in repair.details
    assert "a flux should leave one cell" in repair.remediation_hint
    assert "0.999_dp" in server.asked(WRITE)[1]["text"]
    assert "3.86541" in server.asked(READ)[0]["text"]

    verdict = run.file("lax_ring")
    by = verdict["authorship"]
    assert (verdict["producer"], by["model"], by["attempts"]) == ("model", WRITE, 2)
    assert run.file("harness")["producer"] == "builtin"
    assert {"pass"} == {g["status"] for g in verdict["gates"] if g["type"] == "thresholds-sealed"}
    assert verify().status == "pass"
    (first,) = by["failed"]
    assert (here.workspace / first["source"] / rig.NAME).read_text() == rig.LEAKS
    assert '"fail"' in (here.workspace / first["evidence"] / "verdict.json").read_text()
    words = shown(run, capsys)
    assert "failure 1 of 3: a critic stopped the run" in words
    assert "in 2 attempts" in words
    assert "4 model calls, 4,600 tokens" in words

    monkeypatch.delenv(VARIABLE)
    again = written(here, server)
    assert all(node.cached for node in again.result.nodes)
    assert (len(server.requests), again.named("ray_started")) == (4, [])

    with pytest.raises(WeatherproofError, match="--producer"):
        weatherproof.promote("lax_ring")
    release = weatherproof.promote("lax_ring", producer="model").path
    assert json.loads((release / "release.json").read_text())["producer"] == "model"
    assert f"written by a model, {WRITE}" in (release / "README.md").read_text()
    assert [path.read_text() for path in release.glob(f"src/**/{rig.NAME}")] == [rig.RIGHT]
    shutil.rmtree(here.root / "releases")


def test_three_wrong_kernels_escalate_and_nothing_is_released(here, server, capsys):
    server.script(WRITE, draft(rig.STANDS_STILL), draft(rig.CRASHES), draft(rig.GROWS), draft())
    server.script(READ, SILENT, always=True)
    run = written(here, server, keep_going=True)
    assert run.statuses["lax_ring"] == "fail"
    still, crash = repairs(run)
    assert "`u` differs from the definition" in still.details
    assert "the test `fades_below_#` failed; it was 0.97" in still.details
    assert (crash.check, crash.retry_count) == ("crash", 2)
    assert f"{rig.NAME}:18: the code crashed" in crash.details
    third = server.asked(WRITE)[2]["text"]
    assert third.index("fades_below") < third.index("crashed")
    assert str(here.root) not in third
    escalation = run.file("lax_ring")["authorship"]["escalation"]
    assert escalation["reason"] == "repairs_exhausted"

    again = written(here, server)
    assert (again.statuses["lax_ring"], len(server.requests)) == ("fail", 6)
    assert "`--force` asks the model afresh" in shown(again, capsys)
    with pytest.raises(WeatherproofError, match="`lax_ring` failed on"):
        weatherproof.promote("lax_ring", producer="model")
    assert not (here.root / "releases").exists()

    afresh = written(here, server, "lax_ring", "generate", force=True)
    assert (afresh.statuses["lax_ring"], len(server.requests)) == ("pass", 8)
    assert "previous_attempt file" not in server.asked(WRITE)[3]["text"]


def test_a_violation_goes_back_before_a_reader_is_paid(here, server, tmp_path):
    escapes = [f"{tmp_path}/{rig.NAME}", f"../../../../../../../{rig.NAME}"]
    server.script(
        WRITE,
        {"files": [{"name": name, "text": rig.RIGHT} for name in (rig.NAME, *escapes)]},
        draft(rig.changed("    m = size", "    if (a < 0) stop 1\n    m = size")),
        draft(rig.changed("integer :: m", "integer :: spare = 0")),
    )
    run = written(here, server)
    assert run.statuses["lax_ring"] == "fail"
    assert [repair.check for repair in repairs(run)] == ["files", "forbidden"]
    assert not server.asked(READ)
    assert not [*tmp_path.glob("*.f90"), *here.root.glob("*.f90"), *here.root.parent.glob("*.f90")]
    verdict = run.file("lax_ring")
    assert (verdict["problem"]["reason"], verdict["source_id"]) == ("source_refused", None)
    assert re.match(rf"{rig.NAME}:15:\d+: Error: Symbol .m.", verdict["problem"]["message"])
    assert written(here, server).result.nodes[-1].cached


def test_a_reader_passes_back_only_a_place_and_a_kind(here, server):
    leaky = {"file": rig.NAME, "line": 17, "kind": "sign", "explanation": "u would pass 3.86541"}
    odd = leaky | {"file": "3.86541", "line": 86541}
    unlinted = rig.changed("  private\n", "")
    server.script(WRITE, draft(rig.GROWS), draft(unlinted), draft())
    server.script(READ, {"objections": [leaky, odd]}, SILENT)
    run = written(here, server, "lax_ring", "generate")
    assert run.statuses["lax_ring"] == "pass"
    objected, lint = repairs(run)
    assert objected.details.startswith(f"{rig.NAME}:17: a reader found a fault: sign\n")
    assert lint.check == "lint"


def test_an_error_is_not_repaired_and_a_rerun_goes_on(here, server):
    unlinked = rig.changed("(u, t, dt, n, a, dx, u_new,", "(t, u, dt, n, a, dx, u_new,")
    server.configure(budget={"max_calls": 2})
    server.script(WRITE, draft(rig.GROWS), draft(unlinked), always=True)
    server.script(READ, SILENT, always=True)
    run = written(here, server)
    assert run.statuses["lax_ring"] == "error"
    (first,) = repairs(run)
    server.configure()
    run = written(here, server)
    assert (run.statuses["lax_ring"], len(server.asked(WRITE))) == ("fail", 3)
    resumed, unbuilt = repairs(run)
    assert (resumed, unbuilt.skill) == (first, "compiler")
    assert "Rank mismatch" in unbuilt.details


@pytest.mark.parametrize(
    ("spec", "options", "reason"),
    [
        ("stepper_euler", {}, "not_replaceable"),
        ("harness", {}, "not_replaceable"),
        ("lax_ring", {"targets": ["numpy_cpu"]}, "source_language"),
        ("lax_ring", {"sources": ["."]}, "usage"),
    ],
)
def test_what_no_model_can_write_is_refused_unpaid(here, server, spec, options, reason):
    with pytest.raises(WeatherproofError, match=reason):
        written(here, server, spec, **options)
    assert not server.requests


def test_a_missing_linter_is_refused_unpaid(here, server, monkeypatch):
    real = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **more: None if name == "fortitude" else real(name, **more)
    )
    with pytest.raises(WeatherproofError, match="linter_missing"):
        written(here, server, "lax_ring", "generate")
    assert not server.requests


def test_a_models_code_needs_the_sandbox_unless_the_site_waives_it(
    here, server, tmp_path, monkeypatch
):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    server.script(WRITE, draft(rig.RIGHT + "! for a site with no sandbox\n"))
    server.script(READ, SILENT)
    alone = {"with_deps": False, "workspace": tmp_path / "workspace"}
    with pytest.raises(WeatherproofError, match=r"has none: no namespaces \[sandbox_required"):
        written(here, server, **alone)
    assert not server.requests

    # With the code at hand nothing is asked, and it is the machine with the job that refuses.
    written(here, server, "lax_ring", "generate", **alone)
    run = written(here, server, "lax_ring", "build", **alone)
    assert run.file("lax_ring")["problem"]["reason"] == "sandbox_required"
    assert (run.statuses, repairs(run)) == ({"lax_ring": "error"}, [])

    waived = {"unsandboxed_model_code": True, "toolchains": {"quick": {"flags": ["-O0"]}}}
    (tmp_path / "sites.yaml").write_text(json.dumps({"sites": {"local": waived}}))
    run = written(here, server, "lax_ring", "build", sites=tmp_path / "sites.yaml", **alone)
    assert run.statuses == {"lax_ring": "pass"}


def test_what_a_real_model_answered_passes_in_fortran_and_in_emulated_cuda(here, server):
    """The files in `model_written` are a model's own answers to the rendered requests."""
    cuda, fortran, objection = (
        (Path(__file__).with_name("model_written") / f"basin_{name}.json").read_text()
        for name in ("cuda", "fortran", "objection")
    )
    seeded = fortran.replace("h(i, j - 1), dy,", "h(i, j - 1), dx,")
    server.script(WRITE, cuda, when="basin_routines.cu")
    server.script(WRITE, seeded, fortran, when="basin_routines.f90")
    server.script(READ, objection, when="h(i, j - 1), dx,")
    server.script(READ, SILENT, always=True)
    targets = ["fortran_cpu", "cpp_gpu_emulated"]
    run = written(here, server, "basin", targets=targets, with_deps=False)
    verdicts = [event.verdict for event in run.named("node_finished")]
    assert {one.target: (one.status, one.authorship.attempts) for one in verdicts} == {
        "fortran_cpu": ("pass", 2),
        "cpp_gpu_emulated": ("pass", 1),
    }
    assert [repair.details for repair in repairs(run)] == [
        "basin_routines.f90:59: a reader found a fault: coefficient"
    ]
