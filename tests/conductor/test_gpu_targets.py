"""CUDA targets as a user meets them on one machine: refused, built, emulated and compared."""

import json
import os
from collections import Counter

import pytest

import weatherproof
from tests.conductor.cuda_tools import EMULATED, NO_DEVICE, compiler, pretend_driver, pretend_nvcc
from weatherproof.conductor.commands.view import RunView

pytestmark = pytest.mark.usefixtures("one_ray")
SPEC = "stepper_euler"
COMPARISON = "agrees_with_its_peers"


@pytest.fixture(autouse=True)
def no_device(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def write_profile(project, name, text):
    path = project.root / "spec" / "targets" / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"target: {name}\n{text}\n")


def verdicts(run):
    return {event.target: event.verdict for event in run.named("node_finished")}


def shown(run, capsys):
    with RunView() as view:
        for event in run.events:
            view.show(event)
    return capsys.readouterr().out


@pytest.mark.parametrize("sites", [None, {"local": {"executes": ["cpu"]}}])
def test_with_no_gpu_a_run_is_refused_with_the_ways_forward(empty, sites):
    if sites:
        empty.write_sites(sites)
    for attempt in (
        lambda: empty.run(SPEC, targets=["fortran_cpu", "cpp_gpu"]),
        lambda: weatherproof.simulate("advdiff1d_linear", target="cpp_gpu"),
    ):
        ways = r"executes: \[gpu\].*--target cpp_gpu_emulated.*no device.*build --target cpp_gpu"
        with pytest.raises(weatherproof.WeatherproofError, match=rf"site_unsuitable\]\n.*{ways}"):
            attempt()
    assert not (empty.workspace / "pipelines").exists()


def test_a_build_needs_no_gpu_and_a_site_that_claims_one_is_believed(empty):
    compiler("cuda")
    empty.write_sites({"local": {"executes": ["cpu"]}})
    built = empty.run(SPEC, "build", targets="cpp_gpu", with_deps=False)
    assert (built.path(SPEC) / "runner").is_file()
    assert built.named("site_probed")[0].fingerprint.fortran is None

    empty.write_sites({"local": {"executes": ["gpu"]}})
    run = empty.run(SPEC, targets="cpp_gpu", with_deps=False)
    verdict = verdicts(run)["cpp_gpu"]
    (problem,) = {test.problem for test in verdict.tests}
    assert (verdict.status, problem.reason, verdict.complete) == ("error", NO_DEVICE, False)
    assert problem.hint and not run.did("build") and not run.named("job_retried")
    assert not list(empty.workspace.glob("pipelines/*/*/*/cases"))


def test_a_machine_with_a_gpu_needs_no_sites_file(empty, monkeypatch):
    tools = empty.root / "toolkit/bin"
    pretend_nvcc(tools.parent)
    pretend_driver(tools, ("First", "8.0"), ("Second", "8.0"))
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    binaries = set()
    for visible, name in (("1", "Second"), ("0", "First")):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        run = empty.run(SPEC, targets="cpp_gpu", with_deps=False, force=True)
        assert run.result.status == "pass" and run.named("site_ready")[0].machine.gpu.name == name
        binaries.add(run.file(SPEC)["binary_id"])
    assert len(binaries) == 2
    (here,) = weatherproof.probe_sites().sites
    assert "cpp_gpu" in here.targets and here.toolchains[0].cuda.version == "13.0.1"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (here,) = weatherproof.probe_sites().sites
    assert "cpp_gpu" not in here.targets and here.builds == ("cpp_gpu",)


def test_an_emulation_says_so_under_any_name_and_is_compared_unasked(empty, capsys):
    compiler("cxx")
    write_profile(empty, "mine", "backend: cuda_emulated\nharness: harness_cuda")
    run = empty.run(SPEC, targets=["mine", "fortran_cpu"], with_deps=False)
    assert [(n.status, n.emulated) for n in run.result.nodes] == [("pass", True), ("pass", False)]
    for name in ("verdict", "aggregate_verdict", "summary", "perf"):
        assert run.file(SPEC, f"{name}.json")["emulated"] is True
    perf = run.file(SPEC, "perf.json")
    assert not (perf["cases"] or perf["device"] or run.file(SPEC)["device"])
    about_it = [e for e in run.events if getattr(e, "target", None) == "mine"]
    assert about_it and all(json.loads(e.model_dump_json())["emulated"] for e in about_it)

    findings = run.test(SPEC, COMPARISON)["findings"]
    assert Counter(f["status"] for f in findings) == {"pass": 4}
    assert {f["details"]["peer"] for f in findings} == {"fortran_cpu at local"}
    text = shown(run, capsys)
    assert "mine (emulated) at local" in text and "certifies no device" in text
    assert "largest difference: none" in text


def test_an_emulated_simulation_says_so_and_a_sanitizer_is_heard(empty):
    compiler("cxx")
    result = weatherproof.simulate("advdiff1d_linear", target=EMULATED)
    assert (result.emulated, result.device, result.cell_steps_per_second) == (True, None, None)
    assert "emulated" in result.dataset.attrs and "device" not in result.dataset.attrs

    header = empty.root / "fault.h"
    header.write_text("static int *pair = new int[2];\nstatic int beyond = pair[2];\n")
    empty.write_sites({"local": {"toolchains": {"mine": {"readable": [str(header)]}}}})
    write_profile(empty, "faulty", f"backend: cuda_emulated\nflags: [-O0, -include, {header}]")
    with pytest.raises(weatherproof.WeatherproofError, match="run_failed") as crash:
        weatherproof.simulate("advdiff1d_linear", target="faulty")
    notes = crash.value.problem.notes
    assert "heap-buffer-overflow" in notes[0] and any("SUMMARY: " in note for note in notes)


@pytest.mark.parametrize("own_test", [False, True])
def test_a_disagreement_is_reported_with_its_place(empty, capsys, own_test):
    """The fault lies beyond the inputs that the reference check draws, so only a peer shows it."""
    compiler("cxx")
    folder = weatherproof.new("spike", kind="component")
    (folder / "controlled_spec.md").write_text(
        "---\nspec_id: spike\nspec_kind: component\nspec_version: 1.0.0\n---\n"
        "```python spec\ndef lifted(q):\n    return q + where(q > 100, sin(q), 0)\n```\n"
    )
    own = ", cross_target(out) <= 1e-12" * own_test
    (folder / "tests.md").write_text(
        "```python spec\nnx: Int = 8\nx = axis(cells=nx, length=8, boundary=periodic)\n"
        'q: Cell["1"] = where(abs(x - 5.5) < 0.1, 200, 1)\n'
        "out = apply(lifted, q)\nsample(q=(-2, 2))\n```\n"
        "```yaml\ncases: {base: {}}\n"
        f"tests:\n  near: {{cases: base, require: [linf(out - q) <= 1{own}]}}\n```\n"
    )
    empty.write_target("planted", "flags: [-cpp, -Dsin=cos]")
    run = empty.run("spike", targets=[EMULATED, "planted"], with_deps=False)
    assert {v.status for v in verdicts(run).values()} == {"fail" if own_test else "warn"}
    finding = run.test("spike", "near" if own_test else COMPARISON)["findings"][-1]
    details = finding["details"]
    assert (finding["probe"], details["field"], details["cell"]) == ("base", "out", "i = 6")
    assert details["difference"] == pytest.approx(0.00683, rel=1e-2)
    assert "in case base, in out at i = 6" in shown(run, capsys)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("mine", "backend: cuda", "needs `executes: gpu`"),
        ("mine", "backend: cuda_emulated\nexecutes: gpu", "needs `executes: cpu`"),
        ("mine", "backend: fortran\narchitectures: [sm_80]", "nvcc's"),
        ("mine", "backend: cuda\nexecutes: gpu\ndevices: [/home]", "devices"),
        ("cpp_gpu", "backend: cuda_emulated", "cannot certify `cpp_gpu`"),
        ("cpp_gpu", "backend: numpy", "cannot certify `cpp_gpu`"),
    ],
)
def test_a_profile_that_cannot_be_meant_is_refused(empty, name, text, words):
    write_profile(empty, name, text)
    with pytest.raises(weatherproof.WeatherproofError, match=f"{words}.*target_invalid"):
        empty.run(SPEC, targets=name)
