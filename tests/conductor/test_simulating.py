"""One case, and its fields."""

import json

import numpy as np
import pytest
import xarray

import weatherproof

pytestmark = pytest.mark.usefixtures("one_ray")


def test_fields_are_written_as_cf_netcdf(project):
    settings = ["--set", "nx=37", "--set", "ny=5", "--set", "initial=oblique"]
    done = project.command("simulate", "shallow_water2d", *settings, "--out", "a b.nc", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], done.stderr) == (0, "pass", "")
    assert result["n_step"] * result["dt"] == pytest.approx(0.2) and result["cell_steps_per_second"]
    with xarray.open_dataset("a b.nc") as data:
        assert data.h.dims == ("time", "y", "x") and data.h.shape == (2, 5, 37)
        assert (data.hu.units, data.x.units, data.parameter_initial) == ("m2 s-1", "m", "oblique")
        np.testing.assert_allclose(data.x, (np.arange(37) + 0.5) / 37)
        np.testing.assert_allclose(data.time, [0, 0.2])
        ripple = 1e-3 * np.sin(2 * np.pi * (data.y + data.x))
        np.testing.assert_allclose(data.h[0] + data.z, 1 + ripple)
        assert float(abs(data.hv[1]).max()) > 1e-5
    assert not list(project.workspace.glob("pipelines/shallow_water2d/*/*/binary/*"))[1:]


def test_one_and_two_threads_give_the_same_bits(project):
    (project.root / "sites.yaml").write_text("sites:\n  local: {slots: 2}\n")
    size = {"nx": 1100, "ny": 300, "t_end": 0.002}
    one, two = (weatherproof.simulate("shallow_water2d", size, threads=n) for n in (1, 2))
    assert one.dataset.identical(two.dataset) and one.findings == two.findings


def test_states_are_kept_at_the_steps_asked_for_and_targets_agree(project):
    size = {"nx": 7, "ny": 5, "nz": 3, "n_step": 700, "dt_scale": 0.01}
    fortran, reference = (
        weatherproof.simulate("heat3d", size, every=300, target=target).dataset
        for target in ("fortran_cpu", "numpy_cpu")
    )
    assert fortran.u.dims == ("time", "z", "y", "x") and list(fortran.step) == [0, 300, 600, 700]
    assert fortran.equals(reference)


def test_a_stopped_run_says_why_and_spares_an_earlier_file(project):
    (project.root / "u.nc").write_text("an earlier result")
    done = project.command("simulate", "advdiff1d_linear", "--set", "dt_scale=3", "--out", "u.nc")
    assert done.returncode == 2 and "at step 0" in done.stdout and "shorten dt" in done.stdout
    assert (project.root / "u.nc").read_text() == "an earlier result"


@pytest.mark.parametrize(
    ("spec", "parameters", "options", "reason", "words"),
    [
        ("heat3d", {"nxx": 8}, {}, "unknown_name", "did you mean `nx`"),
        ("heat3d", {"nx": 8.5}, {}, "type_mismatch", "whole number"),
        ("heat3d", {"nx": 0}, {}, "bad_case", "whole number of cells"),
        ("heat3d", {"nx": 10**9}, {}, "case_too_large", "past the limit"),
        ("heat3d", {"n_step": 10**12}, {}, "case_too_large", "past the limit"),
        ("heat3d", {"kappa": '2 * "m"'}, {}, "unit_mismatch", "m2 s-1"),
        ("heat3d", {"dt_scale": -1}, {}, "bad_case", "positive"),
        ("shallow_water2d", {"initial": "waves"}, {}, "unknown_choice", "`wave`"),
        ("heat3d", "numpy_cpu", {}, "usage", "must map names"),
        ("heat3d", {"T": np.ones(4)}, {}, "usage", "only `load`"),
        ("heat3d", {}, {"threads": 4096}, "job_too_wide", "slots"),
        ("heat3d", {}, {"out": "no/such.nc"}, "output_unwritable", "no/such.nc"),
        ("heat3d", {}, {"target": "fortran"}, "target_unknown", "fortran_cpu"),
        ("stepper_euler", {}, {}, "usage", "component"),
    ],
)
def test_bad_input_is_refused_before_any_work(empty, spec, parameters, options, reason, words):
    with pytest.raises(weatherproof.WeatherproofError) as refusal:
        weatherproof.simulate(spec, parameters, **options)
    assert refusal.value.problem.reason == reason and words in str(refusal.value)
    assert not empty.workspace.exists()
