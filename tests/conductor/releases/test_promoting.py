"""``promote``: what it refuses, what it publishes, and what a release then holds a spec to."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import weatherproof
from tests.conductor.project import Project
from tests.conductor.releases.shop import Modeller, files, refusal, write_specs
from weatherproof.conductor.integrity.pruning import gc
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.conductor.releases.shelf import Shelf
from weatherproof.schemas.base import content_id
from weatherproof.schemas.verdicts import Verdict

pytestmark = pytest.mark.usefixtures("one_ray")
REGRESSION = "agrees_with_its_release"

MODEL = """
program model
  use wp_slab
  use wp_smooth
  implicit none
  type(slab_t) :: slab
  type(smooth_t) :: filter
  real(slab_real) :: T(0:4, 2), w(3, 3), once(3), twice(3)
  integer :: status

  T = 1
  w = 2
  call slab%advance(T=T(1:3, :), w=w, status=status)
  print "(a)", slab_message(status)
  call slab%initialise(nx=3, nz=2, rate=0.5d0, warmth=[1d0, 2d0], dt=0.5d0, status=status)
  call slab%advance(T=T, w=w, status=status)
  print "(a)", slab_message(status)
  call slab%advance(T=T(1:3, :), w=w, steps=2, status=status)
  print "(i0, *(f5.1))", status, slab%time, T(0:1, :), w(3, 3)
  T(2, 2) = -1
  call slab%advance(T=T(1:3, :), w=w, status=status)
  print "(a, f5.1)", slab_message(status), w(3, 3)
  call slab%finalise()

  call filter%initialise(nx=3, status=status)
  call filter%apply(u=[0d0, 4d0, 0d0], weight=0.25d0, weight_2=0.5d0, once=once, twice=twice, &
      status=status)
  print "(i0, *(f5.1))", status, once, twice
end program model
"""
CALLER = """
#include <math.h>
#include <stdio.h>
#include "smooth.h"

int main(void) {
  const int64_t cells[3] = {3, 1, 1}, counts[2] = {0, 0};
  const smooth_real given[] = {0, 4, 0, 0.25, 0, 4, 0, 0.5};
  smooth_real found[6];
  double time = 0, dt = 0;
  int64_t done = 0;
  void *handle;
  if (smooth_initialise(&handle, cells, counts, given, given)) return 1;
  smooth_import_state(handle, 8, given);
  if (smooth_advance(handle, 1, &done, &time, &dt, INFINITY)) return 2;
  smooth_export_state(handle, 6, found);
  smooth_finalise(handle);
  printf("from C: %g %g\\n", found[1], found[3]);
}
"""
MODEL_BUILD = """
cmake_minimum_required(VERSION 3.21)
project(model C Fortran)
set(CMAKE_Fortran_FLAGS -ffast-math)
add_subdirectory("../a copy" slab)
find_package(weatherproof_smooth 1.0 REQUIRED)
add_executable(model model.f90)
target_link_libraries(model PRIVATE weatherproof::slab weatherproof::smooth)
add_executable(caller caller.c)
target_compile_options(caller PRIVATE -std=c99 -pedantic -Wall -Werror)
target_link_libraries(caller PRIVATE weatherproof::smooth)
"""


@pytest.fixture(scope="module")
def passed(tmp_path_factory, one_ray):
    """The specs, which have passed; and what ``promote`` said on the way there."""
    project = Project(tmp_path_factory.mktemp("passed"))
    write_specs(project.root)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        said = [refusal("not_certified", "slab")]
        for options in ({"with_deps": False}, {}):
            assert project.run("slab", **options).result.status == "pass"
            said.append(refusal("not_certified", "slab"))
        assert project.run("slab", level="L3").result.status == "pass"
    shutil.copytree(project.root, project.root.with_name("pristine"))
    return project, said


@pytest.fixture
def shop(passed, monkeypatch):
    """Put back in the same place, which is part of a spec's identity."""
    project, _ = passed
    shutil.rmtree(project.root)
    shutil.copytree(project.root.with_name("pristine"), project.root)
    monkeypatch.chdir(project.root)
    return project


def test_it_says_what_to_run_until_the_whole_closure_has_passed_every_test(passed):
    never, alone, shallow = passed[1]
    assert "nothing has been run" in never and "--no-deps" in alone
    assert "`warms_widely` of `slab`" in shallow
    assert all("run `weatherproof run slab --level L3`" in said for said in passed[1])


def test_it_refuses_what_has_no_library_or_was_never_run(shop):
    assert "emulated" in refusal("not_certified", "slab", target="cpp_gpu_emulated")
    assert "interpreter" in refusal("usage", "slab", target="numpy_cpu")
    assert "profile" in refusal("usage", "upwind_euler_1d")
    assert "--target fortran_cpu_f32" in refusal("not_certified", "slab", target="fortran_cpu_f32")
    assert not (shop.root / "releases").exists()


def test_it_refuses_what_has_changed_since(shop, monkeypatch):
    shop.write_target("fortran_cpu", "flags: [-O1]")
    assert "the target" in refusal("verdict_stale", "slab")
    (shop.root / "spec/targets/fortran_cpu.yaml").unlink()
    with monkeypatch.context() as patch:
        patch.setattr("weatherproof.conductor.planning.plan.code_id", lambda _: "a later version")
        refusal("verdict_stale", "slab")
    shop.edit("smooth", "A scheme.", "A filter.")
    assert "a dependency" in refusal("verdict_stale", "slab")


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("slab/*/*/source/*/kernel.f90", b"1.5", b"2.5"),
        ("smooth/*/*/runs/*/verdict.json", b'"flattens"', b'"sharpens"'),
        ("smooth/*/*/runs/*/cases/base/frames.csv", b"frames", b"Frames"),
    ],
)
def test_it_refuses_damaged_evidence(shop, pattern, old, new):
    for path in shop.workspace.glob(f"pipelines/{pattern}"):
        path.write_bytes(path.read_bytes().replace(old, new))
    refusal("evidence_damaged", "slab")


def restate(shop, spec_id, *, keep=False, **changes):
    """Store the spec's passes again, as a run that ended otherwise would have."""
    for path in list(shop.workspace.glob(f"pipelines/{spec_id}/*/*/runs/*/verdict.json")):
        verdict = Verdict.model_validate(json.loads(path.read_text()) | changes)
        text, aggregate = verdict.model_dump_json(), path.with_name("aggregate_verdict.json")
        suffix = content_id(text, aggregate.read_bytes())[:8]
        folder = path.parent.with_name(path.parent.name[:-8] + suffix)
        (shutil.copytree if keep else shutil.move)(path.parent, folder)
        (folder / path.name).write_text(text)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        *(({"status": status}, "not been judged") for status in ("error", "blocked", "cancelled")),
        ({"complete": False}, "incomplete"),
        ({"status": "warn"}, "--allow-warn"),
    ],
)
def test_it_refuses_a_dependency_that_did_not_plainly_pass(shop, changes, said):
    restate(shop, "smooth", **changes)
    assert said in refusal("not_certified", "slab")


def test_a_failure_beside_another_target_is_not_forgotten(shop):
    finding = {"type": "requirement", "status": "fail", "message": "far", "details": {"peer": "p"}}
    test = {"name": "agrees", "level": "L2", "status": "fail", "findings": [finding]}
    restate(shop, "slab", keep=True, status="fail", tests=[test])
    assert "--allow-warn" in refusal("not_certified", "slab")
    (warning,) = weatherproof.promote("slab", allow_warn=True).warnings
    assert warning == "slab, agrees: it failed beside another target: far"


def test_a_release_never_changes_and_an_edit_is_noticed(shop):
    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(weatherproof.promote, ["slab", "slab", "smooth"])
    assert first.path == second.path and first.created != second.created and other.created
    releases = shop.root / "releases"
    assert first.path == releases / "problem/general/general/slab/fortran_cpu" / first.release_id
    listed = {entry.release_id for entry in Shelf(releases).catalog().releases}
    assert listed == {first.release_id, other.release_id}

    before = files(first.path)
    assert not any(str(shop.root).encode() in content for content, _ in before.values())
    (releases / "catalog.json").unlink()  # as if its promoter had been killed before that
    done = shop.command("promote", "slab", "--json")
    assert (done.returncode, json.loads(done.stdout)["created"]) == (0, False)
    assert files(first.path) == before and len(Shelf(releases).catalog().releases) == 1

    (first.path / "src/extra.f90").write_text("")
    assert "has been added" in refusal("release_damaged", "slab")
    (first.path / "src/extra.f90").unlink()
    (first.path / "src/kernel.f90").write_text("")
    assert "kernel.f90: it has changed" in refusal("release_damaged", "slab")
    with pytest.raises(weatherproof.WeatherproofError, match="release_damaged"):
        shop.run("slab")
    (releases / "catalog.json").write_text('{"catalog_version": 2}')
    refusal("format_too_new", "slab")


def test_a_release_is_the_baseline_until_the_version_is_raised(shop):
    made = weatherproof.promote("slab")
    run = shop.run("slab", level="L3")
    findings = run.test("slab", REGRESSION)["findings"]
    assert [f["message"] for f in findings] == [
        f"agrees with release {made.release_id} bit for bit"
    ] * 2
    assert not run.did("build") and not weatherproof.promote("slab").created
    assert not shop.run("slab", level="L3").did("validate")

    shop.edit("slab", "= 0.5", "= 0.5000001")
    shop.edit("slab", "nx: 11", "nx: 12", "tests.md")
    changed, rewritten = shop.run("slab", level="L3").test("slab", REGRESSION)["findings"]
    assert (changed["status"], changed["probe"]) == ("fail", "base")
    assert "T at i = 1, k = 1 is" in changed["message"] and "1.1.0" in changed["remediation_hint"]
    assert rewritten["status"] == "not-applicable"
    assert REGRESSION in refusal("not_certified", "slab")

    own = '  close: {cases: base, require: ["0 < regression(T) < 1e-6"]}\n  warms:'
    shop.edit("slab", "  warms:", own, "tests.md")
    tests = {t["name"]: t["status"] for t in shop.run("slab", level="L3").file("slab")["tests"]}
    assert (tests["close"], tests[REGRESSION]) == ("pass", "not-applicable")

    shop.edit("slab", "1.0.0", "1.1.0")
    assert shop.run("slab", level="L3").test("slab", "close")["status"] == "not-applicable"
    assert weatherproof.promote("slab").release_id.startswith("1.1.0-")

    basis = json.loads((made.path / "release.json").read_text())["basis"]
    cited = [p for p in shop.workspace.glob("**/verdict.json") if basis in p.read_text()]
    (shop.root / "releases").rename("where gc does not look")
    assert gc(keep_days=0).removed and cited and all(path.exists() for path in cited)
    compared = verify(run.result.orchestration_id)
    assert (compared.status, compared.findings) == ("pass", ())


def test_a_verdict_from_before_a_release_must_meet_it(shop):
    weatherproof.promote("slab", releases="elsewhere")
    shop.edit("slab", "= 0.5", "= 0.6")
    assert shop.run("slab", level="L3").result.status == "pass"
    said = refusal("verdict_stale", "slab", releases="elsewhere")
    assert "not been compared" in said and "--releases elsewhere" in said


def test_a_warning_and_a_doubtful_claim_are_released_only_in_so_many_words(shop):
    claim = "{case: base, quantity: max(w), value: 7.59375, unit: m/s, formula: '9 * \"m/s\"'}"
    shop.edit("slab", "tests:", f"paper:\n  claims: {{wind: {claim}}}\ntests:", "tests.md")
    assert shop.run("slab", level="L3").result.status == "warn"
    assert "wind is partially-verified" in refusal("caveat_missing", "slab", allow_warn=True)

    caveat = "The wind is not independently verified where `w <= 0` or `z < 1` <b>yet</b>."
    narration = f"  narration: {{what: Wind., claims_referenced: [wind], caveats: [{caveat}]}}\n"
    shop.edit("slab", "  claims:", f"{narration}  claims:", "tests.md")
    assert shop.run("slab", level="L3").result.status == "warn"
    assert "--allow-warn" in refusal("not_certified", "slab")
    made = weatherproof.promote("slab", allow_warn=True)
    assert made.status == "warn" and "partially-verified" in made.warnings[0]
    assert caveat in made.caveats
    assert "`w <= 0` or `z < 1` &lt;b>yet&lt;/b>." in (made.path / "README.md").read_text()


def test_releases_build_and_run_where_there_is_no_python(shop, tmp_path):
    modeller = Modeller(tmp_path)
    slab = shutil.move(weatherproof.promote("slab").path, tmp_path / "a copy")
    smooth = shutil.move(weatherproof.promote("smooth", releases="more").path, tmp_path / "smooth")
    shutil.rmtree(shop.workspace)
    assert (
        "| `warmth(nz)` | K s-1 | cells | `(1 + (z / 1)) * 1` |" in (slab / "README.md").read_text()
    )

    said = modeller.run('fpm run --example --flag "$(sh flags.sh)"; sha256sum -c SHA256SUMS', slab)
    assert "T differs by 0.00E+00" in said and "The answer is right." in said
    build = "cmake -B build; cmake --build build -v"
    modeller.run(f"{build}; ctest --test-dir build; cmake --install build --prefix ../home", smooth)
    data = (smooth / "example/fields.bin").read_bytes()
    (smooth / "wrong.bin").write_bytes(data[:-8] + bytes(8))
    assert "The answer is wrong." in modeller.attempt("build/example wrong.bin", smooth).stderr
    shutil.rmtree(smooth)

    model = tmp_path / "model"
    model.mkdir()
    for name, text in {
        "model.f90": MODEL,
        "caller.c": CALLER,
        "CMakeLists.txt": MODEL_BUILD,
    }.items():
        (model / name).write_text(text)
    log = modeller.run(f'export CMAKE_PREFIX_PATH="{tmp_path}/home"; {build}', model)
    (command,) = (line for line in log.splitlines() if " -c " in line and "kernel.f90" in line)
    assert "-ffp-contract=off" in command and "-ffast-math" not in command
    assert modeller.run("build/model; build/caller", model).splitlines() == [
        "the scheme has not been initialised",
        "a size is less than 1, or an array has the wrong shape",
        "0  1.0  1.0  2.0  1.0  3.0  4.5",
        "a guard failed in smooth: u >= 0  4.5",
        "0  1.0  2.0  1.0  2.0  0.0  2.0",
        "from C: 2 2",
    ]
