"""The main job, with real Ray and real gfortran."""

import asyncio
import json

import pytest

import weatherproof
from tests.cluster.leftovers import mentioning
from weatherproof.conductor.integrity import chain
from weatherproof.schemas.base import content_id

pytestmark = pytest.mark.usefixtures("one_ray")
FLUX = "flux_upwind_central_1d"
PROBLEM = "advdiff1d_linear"


def test_the_library_passes_with_no_warning(library_run):
    _, run = library_run
    assert run.result.status == "pass" and set(run.statuses.values()) == {"pass"}
    assert {PROBLEM, "shallow_water2d", "shallow_water2d_flat", "heat3d"} <= set(run.statuses)
    for spec_id in run.statuses:
        assert run.file(spec_id, "diagnostics.json")["compiler_warnings"] == ""


@pytest.mark.parametrize(
    ("spec_id", "steps", "errors"),
    [
        (PROBLEM, [82, 328, 1311], ["1.2157e-01", "8.2631e-02", "4.7834e-02"]),
        ("shallow_water2d", [90, 179, 357], ["2.2671e-04", "1.2428e-04", "6.5158e-05"]),
    ],
)
def test_fortran_reproduces_the_known_figures(library_run, spec_id, steps, errors):
    cases = library_run[1].file(spec_id, "diagnostics.json")["cases"]
    refined = [cases[f"refine-{n}"] for n in (1, 2, 3)]
    assert [case["steps"] for case in refined] == steps
    assert [f"{case['metrics']['error']:.4e}" for case in refined] == errors


def test_a_node_is_validated_only_after_its_dependencies_and_beside_others(library_run):
    _, run = library_run
    decided, validating, most = set(), set(), 0
    for event in run.events:
        if event.event == "phase_started" and event.phase == "validate":
            graph = weatherproof.graph(event.spec_id)
            beneath = {node.spec_id for node in graph.nodes} | {"harness"}
            assert beneath - {event.spec_id} <= decided
            validating.add(event.spec_id)
        elif event.event == "node_finished":
            decided.add(event.spec_id)
        most = max(most, len(validating - decided))
    assert most > 1


def test_a_run_leaves_its_evidence_and_its_ledger(library_run):
    folder, run = library_run
    verdict, path = run.file(PROBLEM), run.path(PROBLEM)
    pipeline = path.parents[1]
    assert pipeline.parent == folder / "workspace/pipelines" / PROBLEM / "fortran_cpu"
    assert (folder / "workspace/ir" / PROBLEM / verdict["ir_id"] / "spec.ir.yaml").is_file()
    assert (pipeline / "source" / verdict["source_id"] / "lowering_plan.yaml").is_file()
    for made in (f"source/{verdict['source_id']}", f"binary/{verdict['binary_id']}"):
        for line in (pipeline / made / "command_log.jsonl").read_text().splitlines():
            record = json.loads(line)
            assert record["exit_code"] == 0 and record["sandbox"].startswith(
                ("bubblewrap", "none:")
            )
    assert {"case.bin", "frames.csv", "states.bin"} <= {f.name for f in path.glob("cases/base/*")}
    aggregate = run.file(PROBLEM, "aggregate_verdict.json")
    beneath = {member["spec_id"] for member in aggregate["dependencies"]}
    assert beneath == {"harness", FLUX, "stepper_euler", "upwind_euler_1d"}
    assert run.test(PROBLEM, "refuses_unstable_step")["status"] == "xfail"
    assert run.test(PROBLEM, "agrees_across_targets")["status"] == "not-applicable"
    ledger = chain.entries(folder / "workspace/orchestrations" / run.result.orchestration_id)
    assert [one.body.decode() for one in ledger] == [e.model_dump_json() for e in run.events]
    assert [path.name for path in folder.iterdir()] == ["workspace"]


def test_a_cached_run_probes_nothing_and_starts_no_ray(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    run = project.run("shallow_water2d")
    assert all(node.cached for node in run.result.nodes)
    assert {event.event for event in run.events} == {"run_started", "node_finished", "run_finished"}


def test_verify_judges_again_the_draw_whose_steps_share_a_sweep(project):
    run = project.run("heat3d")
    # Three small grids, a long one for each axis, and that one.
    assert len(run.test("heat3d", "agrees_with_the_reference")["cases"]) == 7
    found = weatherproof.verify()
    assert (found.status, found.findings) == ("pass", ())


def test_a_flipped_sign_fails_its_component_and_blocks_its_dependents(project):
    project.edit(FLUX, "right) - nu *", "right) + nu *")
    run = project.run(PROBLEM)
    assert run.result.status == "fail"
    assert run.statuses == {
        "harness": "pass",
        FLUX: "fail",
        "stepper_euler": "pass",
        "upwind_euler_1d": "blocked",
        PROBLEM: "blocked",
    }
    assert run.file(PROBLEM)["cause"] == FLUX and PROBLEM not in run.did("validate")
    assert run.file(PROBLEM, "aggregate_verdict.json")["status"] == "fail"

    again = project.run(PROBLEM)
    assert again.statuses == run.statuses and not again.named("ray_started")
    thorough = project.run(PROBLEM, keep_going=True)
    tests = {test["name"]: test["status"] for test in thorough.file(FLUX)["tests"]}
    assert tests["is_exact_on_a_line"] == "fail" and tests["advection_is_first_order"] == "pass"
    assert "cancelled" not in tests.values()


def test_a_unit_slip_fails_compile_at_its_line_before_any_work(empty):
    line = empty.edit(FLUX, "(right - left) / dx", "(right - left)")
    run = empty.run(PROBLEM)
    problem = run.file(FLUX)["problem"]
    assert problem["reason"] == "unit_mismatch" and problem["location"]["line"] == line
    assert problem["location"]["path"].endswith(f"spec/{FLUX}/controlled_spec.md")
    assert (run.result.status, run.statuses[PROBLEM]) == ("error", "blocked")
    assert run.statuses["stepper_euler"] == "cancelled" and not run.named("phase_started")


def test_editing_a_component_rebuilds_it_and_its_dependents_only(project):
    project.edit("hydrostatic_reconstruction", "surface = h + z", "surface = z + h")
    run = project.run("shallow_water2d")
    changed = {"hydrostatic_reconstruction", "shallow_water2d"}
    assert run.result.status == "pass" and run.did("build") == run.did("validate") == changed
    assert {node.spec_id for node in run.result.nodes if not node.cached} == changed


def test_editing_prose_or_a_threshold_runs_nothing_again(project):
    project.edit(FLUX, "# Upwind", "A new line, which moves all the rest.\n\n# Upwind")
    project.edit(PROBLEM, "order(error) <= 1]", "order(error) <= 0.6]", "tests.md")
    run = project.run(PROBLEM, keep_going=True)
    assert not run.named("ray_started") and not run.did("generate")
    test = run.test(PROBLEM, "converges")
    assert [finding["status"] for finding in test["findings"]] == ["pass", "fail"]
    assert test["findings"][1]["observation"] == pytest.approx(0.7887, abs=1e-4)


def test_a_million_step_run_is_stopped_where_it_goes_bad(project):
    project.write_slow_leak()
    run = project.run("slow_leak")
    (signal,) = [event for event in run.named("critic_signal") if event.case == "long"]
    details = signal.finding.details
    assert (details["quantity"], details["step"], details["time"]) == ("mass", 1024, 512.0)
    assert details["value"] == pytest.approx(2 * 0.999**24) and signal.finding.remediation_hint
    assert [e.ending for e in run.named("case_finished") if e.case == "long"] == ["cancelled"]
    assert run.statuses["slow_leak"] == "fail"
    frames = (run.path("slow_leak") / "cases/long/frames.csv").read_text()
    assert frames.splitlines()[-1].startswith("4,1024,")
    assert not mentioning(str(project.root) + "/")


def test_slow_drift_only_warns(project):
    project.write_slow_leak("nx: 8, steps: 30000, good_for: 0")
    project.edit("slow_leak", "0.999)", "0.999999)")
    project.edit("slow_leak", "<= 1e-9", "<= 0.1", "tests.md")
    assert project.command("run", "slow_leak").returncode == 1
    allowed = project.command("run", "slow_leak", "--allow-warn", "--json")
    result = json.loads(allowed.stdout)
    assert (allowed.returncode, result["status"]) == (0, "warn")
    folder = project.workspace / "orchestrations" / result["orchestration_id"]
    assert json.loads((folder / "orchestration_meta.json").read_text())["options"]["allow_warn"]


def test_a_guard_that_does_not_fire_fails_its_test(project):
    project.edit(PROBLEM, "dt_scale: 1.2", "dt_scale: 0.9", "tests.md")
    test = project.run(PROBLEM).test(PROBLEM, "refuses_unstable_step")
    assert test["status"] == "fail" and "ran to its end" in test["findings"][0]["message"]


def test_a_miscompiled_kernel_disagrees_with_the_reference_and_its_seed_is_kept(project):
    spec_id = "shallow_water_physics"
    project.write_target("sabotaged", "flags: [-cpp, -Dsqrt=abs]")
    options = {"with_deps": False, "keep_going": True}
    run = project.run(spec_id, targets=["sabotaged"], force=True, **options)
    test = run.test(spec_id, "agrees_with_the_reference")
    assert test["status"] == "fail" and "speed_x at i = 1, j = 1" in test["findings"][0]["message"]
    seeds = run.file(spec_id)["seeds"]
    assert len(seeds) == 2

    honest = project.run(spec_id, **options)
    assert honest.result.status == "pass" and set(honest.file(spec_id)["seeds"]) == set(seeds)


def test_a_second_result_for_one_binary_and_case_is_a_failure_that_stands(project):
    stored = project.run("stepper_euler").path("stepper_euler")
    name = "case_meta.json"
    wanted = (stored / "cases/base" / name).read_text()
    (folder,) = [
        p.parent for p in stored.parents[1].glob(f"cases/*/{name}") if p.read_text() == wanted
    ]
    states = bytearray((folder / "states.bin").read_bytes())
    before = content_id(bytes(states))
    states[-8] ^= 1
    (folder / "states.bin").write_bytes(states)
    (folder / name).write_text(wanted.replace(before, content_id(bytes(states))))

    forced = project.run("stepper_euler", force=True, with_deps=False)
    findings = [f for test in forced.file("stepper_euler")["tests"] for f in test["findings"]]
    assert "reproducibility" in {f["type"] for f in findings if f["status"] == "fail"}
    assert project.run("stepper_euler").statuses["stepper_euler"] == "fail"
    project.edit("stepper_euler", "First order", "Of first order")
    assert project.run("stepper_euler").statuses["stepper_euler"] == "fail"


def test_two_targets_are_compared(project):
    run = project.run(PROBLEM, targets=["fortran_cpu", "numpy_cpu"], with_deps=False)
    assert [(node.target, node.status) for node in run.result.nodes] == [
        ("fortran_cpu", "pass"),
        ("numpy_cpu", "pass"),
    ]
    (finding,) = run.test(PROBLEM, "agrees_across_targets")["findings"]
    assert finding["observation"] == 0 and "numpy_cpu at local" in finding["message"]
    assert run.file(PROBLEM, "aggregate_verdict.json")["with_dependencies"] is False


def test_targets_that_differ_fail_the_comparison(project):
    project.write_target("sloppy", "flags: [-cpp, -Dsqrt=abs]")
    spec_id = "shallow_water2d_flat"
    project.edit(spec_id, "  narrow: {", "  narrow: {n_step: 2, ", "tests.md")
    project.edit(
        spec_id, "[base, narrow]\n    require: [cross", "narrow\n    require: [cross", "tests.md"
    )
    run = project.run(spec_id, targets=["fortran_cpu", "sloppy"], with_deps=False, keep_going=True)
    (finding,) = run.test(spec_id, "agrees_across_targets")["findings"]
    assert finding["status"] == "fail" and "sloppy at local, most at i = " in finding["message"]


@pytest.mark.parametrize(
    ("phase", "made"),
    [("compile", "spec.ir.yaml"), ("generate", "kernel.f90"), ("build", "runner")],
)
def test_a_run_stops_after_the_phase_asked_for(empty, phase, made):
    run = empty.run("stepper_euler", phase, with_deps=False)
    assert (run.path("stepper_euler") / made).is_file() and not run.did("validate")
    assert bool(run.named("ray_started")) == (phase == "build")
    assert empty.run("stepper_euler", phase, with_deps=False).result.nodes[0].cached


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("time_limit_sec: 4", "time_limit"),
        ("memory_limit_mb: 2", "memory_limit"),
        ("flags: [-fno-such-flag]", "build_failed"),
    ],
)
def test_what_cannot_be_judged_is_an_error_and_is_not_cached(project, line, reason):
    project.write_slow_leak("good_for: 1000000")
    project.write_target("tight", line)
    for _ in range(2):
        run = project.run("slow_leak", targets=["tight"], with_deps=False)
        verdict = run.file("slow_leak")
        problems = [one["problem"] for one in (verdict, *verdict["tests"]) if one["problem"]]
        assert verdict["status"] == "error" and problems[0]["reason"] == reason
        assert not run.result.nodes[0].cached


def test_a_missing_compiler_is_refused_before_any_work(empty):
    sites = "sites:\n  local:\n    toolchains:\n      gnu: {fortran: no-such-fortran}\n"
    (empty.root / "sites.yaml").write_text(sites)
    with pytest.raises(weatherproof.WeatherproofError) as refusal:
        empty.run(PROBLEM)
    assert refusal.value.problem.reason == "compiler_missing"
    assert not (empty.workspace / "pipelines").exists()


def test_damaged_evidence_is_named_and_never_passed(project):
    stored = project.run("stepper_euler").path("stepper_euler")
    for states in stored.parents[1].glob("cases/*/states.bin"):
        states.write_bytes(states.read_bytes()[:-8] + bytes(8))
    project.edit("stepper_euler", "First order", "Of first order")
    run = project.run("stepper_euler")
    problem = run.test("stepper_euler", "has_its_order")["problem"]
    assert run.result.status == "error" and problem["reason"] == "evidence_damaged"
    assert problem["location"]["path"].endswith("states.bin")


@pytest.mark.parametrize(
    ("pattern", "key"),
    [
        ("workspace.json", "workspace_version"),
        ("pipelines/harness/*/*/runs/*/verdict.json", "verdict_version"),
    ],
)
def test_a_newer_format_is_refused_by_name(project, pattern, key):
    for path in project.workspace.glob(pattern):
        path.write_text(path.read_text().replace(f'"{key}": 1', f'"{key}": 2'))
    with pytest.raises(weatherproof.WeatherproofError, match=key) as refusal:
        project.run(PROBLEM)
    assert refusal.value.problem.reason == "format_too_new"


def test_the_api_works_where_an_event_loop_is_running(project):
    async def as_in_a_notebook():
        return weatherproof.run("stepper_euler", force=True, with_deps=False)

    assert asyncio.run(as_in_a_notebook()).status == "pass"


def test_a_target_whose_peer_gave_nothing_is_not_passed(project):
    project.write_target("broken", "flags: [-fno-such-flag]")
    run = project.run(PROBLEM, targets=["fortran_cpu", "broken"], with_deps=False)
    (finding,) = run.test(PROBLEM, "agrees_across_targets")["findings"]
    assert finding["status"] == "error" and "broken at local gave no state" in finding["message"]


def test_a_requirement_that_is_never_evaluated_is_an_error(project):
    project.edit(
        PROBLEM, "metrics:\n", "metrics:\n  rate: order(order(order(l2(u))))\n", "tests.md"
    )
    project.edit(PROBLEM, "[0.5 <= order(error) <= 1]", "[rate >= 100, error > 0]", "tests.md")
    test = project.run(PROBLEM).test(PROBLEM, "converges")
    assert test["status"] == "error" and "never evaluated" in test["findings"][0]["message"]


@pytest.mark.parametrize(
    ("kind", "judged", "reason"),
    [("problem", "xfail: cfl", "test_cannot_fail"), ("profile", "require: [1 < 0]", "misplaced")],
)
def test_tests_that_could_show_nothing_are_refused(empty, kind, judged, reason):
    suite = f"```yaml\ncases: {{a: {{}}}}\ntests: {{only: {{cases: a, {judged}}}}}\n```\n"
    (weatherproof.new("mine", kind=kind) / "tests.md").write_text(suite)
    assert empty.run("mine", "compile").file("mine")["problem"]["reason"] == reason
