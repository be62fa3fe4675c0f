"""A run says so when it judges something of ours, and the user may have meant their own."""

import shutil

import pytest

from tests.kernels.external.rig import write
from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.running import request_for
from weatherproof.conductor.store.workspace import Workspace


def request(spec, **options):
    project = Project()
    roots = [project.find(spec)] if spec else project.everything()
    return request_for(project, roots, project.place((), None, None), Options(), None, **options)


@pytest.mark.parametrize(
    ("copy", "within", "noted"),
    [
        ("spec/kessler", ".", False),
        ("spec/kessler", "spec/kessler", True),
        ("spec/kessler", "spec", True),
        ("spec/kessler", "spec/other", True),
        ("specs/kessler", ".", True),
        ("specs/component/kessler", ".", True),
    ],
)
def test_a_copy_of_a_bundled_spec_that_is_not_read(tmp_path, monkeypatch, copy, within, noted):
    (original,) = LIBRARY.glob("**/kessler")
    shutil.copytree(original, tmp_path / copy)
    (tmp_path / within).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / within)
    said = f"kessler is the bundled one, and not that in {tmp_path / copy}: see `--specs`"
    assert request("warm_rain_column").notes == (said,) * noted


def test_all_of_a_project_that_has_no_specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (note,) = request(None).notes
    assert note == f"the folder {tmp_path / 'spec'} has no specs, so these are the bundled ones"


def test_a_file_that_is_left_out_and_a_function_that_has_no_routine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "module kessler_routines\ncontains\nsubroutine fall_speed\nend\nend"
    asked = request("kessler", sources=[write(tmp_path / "mine", {"a.F90": text, "a.f90": ""})])
    with Workspace(tmp_path / "workspace") as workspace:
        assert asked.compile(workspace).notes == (
            f"{tmp_path / 'mine/a.f90'} is left out, as what a preprocessor made of a.F90",
            f"{tmp_path / 'mine'} has no routine for `convert` of kessler, so that is generated",
        )
