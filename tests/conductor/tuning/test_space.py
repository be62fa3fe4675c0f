"""What is searched, what a user's profile keeps from the search, and the case that is timed."""

import pytest

import weatherproof
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.tuning import workload
from weatherproof.conductor.tuning.space import LEFT_OUT, SEARCHED, space_of
from weatherproof.conductor.tuning.stored import setting, with_options
from weatherproof.schemas.targets import Block, Lowering, Target


def test_every_option_is_searched_or_left_out_for_a_reason():
    fields = {f"lowering.{name}" for name in Lowering.model_fields}
    fields |= {f"block.{name}" for name in Block.model_fields}
    searched = {key for space in SEARCHED.values() for key in space}
    assert sorted([*searched, *LEFT_OUT]) == sorted(fields), "edit conductor/tuning/space.py"


@pytest.mark.parametrize("name", ["fortran_cpu", "cpp_gpu"])
def test_every_value_is_one_that_a_profile_could_set(name):
    target = Project().target(name)
    for key, values in space_of(target, 6, ()).items():
        for value in values:
            assert setting(with_options(target, {key: value}), key) == value


def test_threads_are_the_largest_powers_of_two_all_the_slots_and_the_targets_own():
    target = Target(target="t", backend="fortran")
    found = [space_of(target, slots, ())["threads"] for slots in (1, 6, 128)]
    assert found == [(1,), (1, 2, 4, 6), (16, 32, 64, 128, 1)]


def test_tiles_that_cover_the_grid_are_tried_once():
    target = Target(target="t", backend="fortran", lowering=Lowering(strip=4096))
    *smaller, own = space_of(target, 1, (), 300)["lowering.strip"]
    assert (own, max(smaller) < 300) == (4096, True)


def test_only_the_projects_own_profiles_pin_options(empty):
    empty.write_target("mine", "threads: 1\nlowering: {strip: 2048}")
    mine, ours = Project().place(["mine", "cpp_gpu_emulated"], None, None)
    assert (mine.pinned, ours.pinned) == ({"threads", "lowering.strip"}, set())
    assert not space_of(mine.target, 4, mine.pinned).keys() & mine.pinned


@pytest.mark.parametrize(
    ("spec", "given", "cells"),
    [
        ("heat3d", {}, [(64, 64, 64), (40, 40, 40), (32, 32, 32)]),
        ("heat3d", {"ny": 5}, [(32, 5, 32)]),
        ("warm_rain_column", {}, [(1312, 40), (328, 40), (80, 40), (16, 40)]),
    ],
)
def test_the_grid_grows_unless_it_is_set_and_a_column_keeps_its_levels(
    monkeypatch, spec, given, cells
):
    monkeypatch.setitem(workload.VALUES, "cpu", 1 << 18)
    project = Project()
    closure = resolve(project.catalog, [project.find(spec)])
    courses = workload.Courses(closure, spec, project.target("fortran_cpu"), given)
    assert [course.workload(1).cells for course in courses] == cells


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        ("heat3d", {"target": "cpp_gpu_emulated"}, "says nothing of a GPU"),
        ("heat3d", {"target": "numpy_cpu"}, "interpreter"),
        ("stepper_euler", {}, "no problem"),
        ("heat3d", {"budget": float("nan")}, "budget"),
        ("heat3d", {"threads": 0}, "whole number"),
        ("heat3d", {"target": "mine", "threads": 2}, "threads: 1"),
        ("heat3d", {"parameters": {"nxx": 9}}, "not a parameter"),
        ("heat3d", {"parameters": {"nx": 0}}, "whole number of cells"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_any_work(empty, spec, options, words):
    empty.write_target("mine", "threads: 1")
    with pytest.raises(weatherproof.WeatherproofError, match=words):
        weatherproof.tune(spec, **options)
    assert not empty.workspace.exists()
