"""``load`` gives the kernel that was certified, and nothing that was not."""

import numpy as np
import pytest

import weatherproof
from tests.test_docs import blocks, page
from weatherproof import WeatherproofError
from weatherproof.conductor import libraries, loading
from weatherproof.kernels.reference import device
from weatherproof.schemas.targets import Target

pytestmark = pytest.mark.usefixtures("one_ray")


def refusal(reason, *args, **options):
    with pytest.raises(WeatherproofError) as caught:
        weatherproof.load(*args, **options)
    assert caught.value.problem.reason == reason
    return str(caught.value)


def test_it_computes_what_simulate_does(project):
    parameters = {"nx": 13, "ny": 7, "initial": "oblique"}
    kernel = weatherproof.load("shallow_water2d", parameters=parameters, threads=2)
    simulation = weatherproof.simulate("shallow_water2d", parameters)
    start = kernel.initial()
    end = kernel(start)
    assert (end.step, kernel.dt) == (simulation.n_step, simulation.dt)
    for name in ("h", "hu", "hv"):
        np.testing.assert_array_equal([start[name], end[name]], simulation.dataset[name])


def test_a_second_load_does_no_work(project, monkeypatch):
    first = weatherproof.load("advdiff1d_linear")
    monkeypatch.delattr(libraries, "_build")
    events = []
    second = weatherproof.load("advdiff1d_linear", parameters={"nx": 9}, on_event=events.append)
    assert {event.event for event in events} == {"run_started", "node_finished", "run_finished"}
    assert second(second.initial())["u"].shape == (9,) != first(first.initial())["u"].shape

    (built,) = project.workspace.glob("pipelines/*/*/*/library/*/kernel.so")
    built.unlink()
    built.write_bytes(b"something else")
    refusal("evidence_damaged", "advdiff1d_linear")


def test_parameters_change_a_case_and_may_be_fields(project):
    bed = np.random.default_rng(0).uniform(0, 0.3, (64, 9))
    kernel = weatherproof.load("shallow_water2d", case="lake", parameters={"nx": 9, "z": bed})
    level = 1 - bed
    bed[:] = 0
    np.testing.assert_allclose(kernel(kernel.initial(), steps=20)["h"], level, atol=1e-14)


def test_a_spec_that_fails_is_refused_with_the_reason(project):
    project.edit("stepper_euler", "+ dt *", "+ 2 * dt *")
    said = refusal("not_certified", "advdiff1d_linear")
    assert "the verdict on `stepper_euler` is fail" in said and "the evidence is in" in said
    assert not list(project.workspace.glob("pipelines/*/*/*/library"))


def test_a_warning_must_be_allowed(project):
    project.write_slow_leak("nx: 8, steps: 30000, good_for: 0")
    project.edit("slow_leak", "0.999)", "0.999999)")
    project.edit("slow_leak", "<= 1e-9", "<= 0.1", "tests.md")
    assert "allow_warn=True" in refusal("not_certified", "slow_leak")
    assert weatherproof.load("slow_leak", allow_warn=True).dt > 0


@pytest.mark.parametrize(
    ("spec", "options", "reason", "words"),
    [
        ("heat3d", {"target": "cpp_gpu_emulated"}, "not_certified", "emulated"),
        ("heat3d", {"target": {"nx": 8}}, "usage", "parameters="),
        ("heat3d", {"threads": 0}, "usage", "`threads`"),
        ("heat3d", {"toolchain": "intel"}, "toolchain_unknown", "`intel`"),
        ("rusanov_ssprk2", {}, "usage", "profile"),
        ("shallow_water2d", {"case": "lakes"}, "usage", "did you mean `lake`?"),
        ("shallow_water2d", {"parameters": {"g": np.ones(2)}}, "bad_array", "`g`"),
        ("shallow_water2d", {"parameters": {"z": np.ones(2)}}, "bad_array", "(64, 64)"),
    ],
)
def test_what_is_refused_before_any_work(empty, spec, options, reason, words):
    assert words in refusal(reason, spec, **options)
    assert not empty.workspace.exists()


@pytest.mark.parametrize("target", ["cpp_gpu", "cupy_gpu"])
def test_a_gpu_target_needs_cupy(empty, monkeypatch, target):
    monkeypatch.setattr(device, "_DISTRIBUTIONS", ())
    assert "weatherproof[gpu]" in refusal("cupy_missing", "heat3d", target)


def test_a_new_back_end_is_not_taken_for_cupy():
    novel = Target(target="novel", backend="numpy").model_copy(update={"backend": "opencl"})
    with pytest.raises(weatherproof.WeatherproofError, match="`opencl` cannot be loaded"):
        loading._array_module(novel)


def test_a_run_on_cupy_is_refused_at_once_without_it(empty, monkeypatch):
    monkeypatch.setattr(device, "_DISTRIBUTIONS", ())
    with pytest.raises(WeatherproofError, match="cupy_missing"):
        weatherproof.run("heat3d", targets=["cupy_gpu"])
    assert not (empty.workspace / "pipelines").exists()


def test_only_this_machine_can_certify_what_it_loads(project):
    far = {"host": "nowhere.invalid"}
    project.write_sites({"far": far})
    assert "local: {executes: [cpu]}" in refusal("site_unsuitable", "heat3d")
    project.write_sites({"far": far, "local": {"executes": ["cpu", "gpu"]}}, fortran_cpu="far")
    assert "heat3d on fortran_cpu" in repr(weatherproof.load("heat3d"))


def test_the_page_goes_as_it_shows(project, capsys):
    names, shown = {}, ""
    for kind, body in blocks(page("docs/load.md")):
        if kind == "text":
            shown += body
        elif "cupy" not in body:  # tests/gpu runs that one
            exec(body, names)  # noqa: S102
    assert capsys.readouterr().out == shown
