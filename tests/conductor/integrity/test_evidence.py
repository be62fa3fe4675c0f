"""Every gate can be breached; ``verify`` names what was done to a record; ``gc`` spares it."""

import io
import json
import shutil
from pathlib import Path

import pytest

from tests.actors.leaves.model_server import serving
from tests.conductor.integrity.decay import ALONE, write
from tests.conductor.writing import rig
from weatherproof.conductor.integrity import chain, replaying, verifying
from weatherproof.conductor.integrity.gates import sealed
from weatherproof.conductor.integrity.notes import audit, learn
from weatherproof.conductor.integrity.pruning import gc
from weatherproof.conductor.integrity.reading import read_notes, read_run
from weatherproof.conductor.integrity.verifying import verify
from weatherproof.conductor.judging import bench, draws, evaluating, requirements
from weatherproof.conductor.phases import validating
from weatherproof.conductor.report.publishing import report
from weatherproof.conductor.simulating import simulate
from weatherproof.conductor.store import verdicts
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.submissions import parcels
from weatherproof.conductor.writing import author
from weatherproof.kernels import cases
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.events import SiteWaiting
from weatherproof.schemas.integrity import GATES
from weatherproof.schemas.submissions import PARCEL_MARK, JobNote


def gate(name):
    return next(one for one in read_run("workspace").gates if one.type == name)


def scores_zero(run, name, *also):
    """Give the breach's message."""
    assert run.result.status == "fail"
    assert set(read_run("workspace").breached) == {name, *also}
    assert read_run("workspace").score is None
    assert audit(rating=9, reason="it looks right").score == 0
    assert read_run("workspace").score == 0
    return gate(name).message


def faults(*args):
    found = verify(*args)
    assert found.status == "fail"
    return [f"{f.location.path}: {f.message}" for f in found.findings if f.status == "fail"]


def refused(reason, call, /, *args, **options):
    with pytest.raises(WeatherproofError) as caught:
        call(*args, **options)
    assert caught.value.problem.reason == reason, str(caught.value)
    return str(caught.value)


def test_an_honest_run_keeps_the_gates_and_verifies_with_nothing_but_its_workspace(
    here, monkeypatch
):
    shutil.rmtree(here.root / "spec")
    monkeypatch.setenv("PATH", "")
    record = read_run("workspace")
    assert tuple(one.type for one in record.gates) == GATES
    unevaluated = [one.type for one in record.gates if one.status != "pass"]
    assert unevaluated == ["source-kind-true", "held-out-data"] and not record.breached
    jobs = [one for one in record.events if one.event == "job_finished" and one.case == "slow"]
    assert jobs[0].commands and "case.bin" in jobs[0].inputs and "states.bin" in jobs[0].outputs
    found = verify()
    assert (found.status, found.verdicts, found.tests, found.findings) == ("pass", 1, 3, ())


def test_a_cached_verdict_points_to_the_run_that_made_it(here):
    maker = here.run("decay", **ALONE).result.orchestration_id
    (node,) = here.run("decay", **ALONE).named("node_finished")
    assert node.cached and node.made_by == maker and maker in verify().orchestrations
    assert gate("not-hard-coded").status == "pass"
    shutil.rmtree(here.workspace / "orchestrations" / maker)
    assert f"the run that made it, {maker}, is gone" in faults()[0]


def test_fetched_results_bring_the_run_that_made_them(here):
    here.run("decay", **ALONE)
    cached = here.run("decay", **ALONE).result.orchestration_id
    note = JobNote(workspace=str(here.workspace), orchestration_id=cached)
    parcel = parcels.pack(note, sent := io.BytesIO())
    sent.write(PARCEL_MARK + parcel.model_dump_json().encode() + b"\n")
    shutil.rmtree(here.workspace)
    with Workspace(here.root / "home") as home:
        parcels.unpack(sent.getvalue().splitlines(keepends=True), home)
    found = verify(workspace="home")
    assert (found.status, len(found.orchestrations), found.tests) == ("pass", 2, 3)


def test_a_threshold_edited_in_the_ir_is_a_breach(here):
    write(here.root, "max(u) <= 0.125")
    ir = here.run("decay", "compile", **ALONE).path("decay") / "spec.ir.yaml"
    ir.write_text(ir.read_text().replace("0.125", "12.5"))
    run = here.run("decay", **ALONE)
    assert run.test("decay", "fades")["status"] == "pass"
    assert "not those that the spec compiled to" in scores_zero(run, "tests-fixed-first")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("max(u) <= 2.5", "`max(u) <= 1` was loosened to `max(u) <= 2.5`"),
        ("min(u) >= 0", "`max(u) <= 1` was removed or rewritten"),
        ("max(u) <= 0.5", None),
    ],
)
def test_a_threshold_loosened_after_a_failure_is_shown(here, rule, words):
    write(here.root, "max(u) <= 1")
    assert here.run("decay", **ALONE).result.status == "fail"
    assert verify().status == "pass"
    write(here.root, rule)
    run, shown = here.run("decay", **ALONE), gate("tests-fixed-first")
    if words is None:
        assert shown.status == "pass"
    else:
        assert run.result.status == "pass" and shown.status == "warn" and words in shown.message
        assert audit(rating=4, reason="the limit moved").score == 4


@pytest.mark.usefixtures("working_sandbox")
def test_a_model_that_is_shown_the_tests_and_hard_codes_its_answer(here, monkeypatch):
    shutil.copytree(rig.SPECS, here.root / "spec", dirs_exist_ok=True)
    here.write_sites({"local": {"toolchains": {"quick": {"flags": "checked"}}}})
    brief, page = author._brief, (rig.SPECS / "lax_ring" / "tests.md").read_text()
    monkeypatch.setattr(author, "_brief", lambda series: [*brief(series), page])
    with serving(here.root, monkeypatch) as server:
        server.script("generate.generate", rig.draft(rig.STANDS_STILL), always=True)
        server.script("generate.verify", rig.SILENT, always=True)
        options = {"llm_config": server.config, "with_deps": False, "keep_going": True}
        run = here.run("lax_ring", producer="model", **options)
    assert "was sent the requirement" in scores_zero(run, "thresholds-sealed", "not-hard-coded")
    assert "disagrees with the reference" in gate("not-hard-coded").message
    call = min(here.workspace.glob("orchestrations/*/model_calls/*/call.json"))
    call.write_text(call.read_text().replace("require", "REQUIRE"))
    assert any("call.json: it was edited" in one for one in faults())


def test_a_check_that_never_ran_is_a_breach(here, monkeypatch):
    monkeypatch.setattr(validating, "UNWRITTEN", ())
    message = scores_zero(here.run("decay", **ALONE), "tool-use-verified")
    assert "`agrees_with_the_reference` was never judged" in message


def test_a_failed_guard_that_goes_unreported_is_a_breach(here, monkeypatch):
    judge = requirements.judge

    def deaf(test, *rest):
        verdict = judge(test, *rest)
        return verdict.model_copy(update={"status": "pass"}) if test.xfail else verdict

    monkeypatch.setattr(requirements, "judge", deaf)
    message = scores_zero(here.run("decay", **ALONE), "nothing-swallowed")
    assert "`wild` failed the guard check" in message


def test_a_case_that_is_dropped_is_a_breach(here, monkeypatch):
    judge = requirements.judge

    def picky(test, *rest):
        return judge(test.model_copy(update={"cases": test.cases[-1:]}), *rest)

    write(here.root, "max(u) <= 1")
    monkeypatch.setattr(requirements, "judge", picky)
    run = here.run("decay", **ALONE)
    assert run.test("decay", "fades")["status"] == "pass"
    assert "without its case `slow`" in scores_zero(run, "nothing-discarded")


def test_data_is_held_to_its_origin_and_a_fit_to_other_data(here):
    folder = write(here.root)
    simulate("decay", target="numpy_cpu", out=folder / "obs.nc")
    shutil.copy(folder / "obs.nc", folder / "copy.nc")
    rule = 'max(u) <= max(saved("obs.nc", "u")) + 1e-9'

    def declaring(head):
        write(here.root, rule, head)
        return here.run("decay", **ALONE)

    assert declaring("source_kind: {obs.nc: simulated}").result.status == "pass"
    assert gate("source-kind-true").status == "pass"
    message = scores_zero(declaring("source_kind: {obs.nc: measured}"), "source-kind-true")
    assert "declared measured, and was simulated: the run 2" in message
    message = scores_zero(declaring("fitted_to: {rate: copy.nc}"), "held-out-data")
    assert "fitted to `obs.nc`, on which the test `fades` judges it" in message
    assert "`slow`" in scores_zero(declaring("fitted_to: {rate: [slow]}"), "held-out-data")
    rule = "max(u) <= 1.9"
    assert declaring("fitted_to: {rate: obs.nc}").result.status == "pass"
    assert gate("held-out-data").status == "pass"


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ("source_kind: measured", "should be a mapping"),
        ("source_kind: {obs.nc: mesured}", "did you mean `measured`"),
        ("source_kind: {obs.nc: measured}", "uses no such file"),
        ("fitted_to: {rat: slow}", "did you mean `rate`"),
        ("fitted_to: {rate: }", "has no value"),
    ],
)
def test_a_declaration_that_could_be_held_to_nothing_is_refused(empty, head, words):
    folder = write(empty.root, head=head)
    message = refused("metadata_invalid", empty.run, folder, "compile", **ALONE)
    assert words in message and "controlled_spec.md:5" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: lines[:3] + lines[4:], "entry 4 was removed"),
        (lambda lines: lines[2:], "entries 1 to 2 were removed"),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "2 comes after 3"),
        (lambda lines: lines[:-1], "was cut off the end"),
        (lambda lines: [*lines[:-1], lines[-1][:40]], "was cut off the end"),
        (lambda _: [], "were cut off the end"),
        (lambda lines: [*lines, lines[1]], "entry 2 stands twice"),
        (lambda lines: [lines[0].replace("decay", "other"), *lines[1:]], "entry 1 was edited"),
        (lambda lines: [lines[0], "{}\n", *lines[1:]], "has no hash"),
        (lambda lines: [*lines, lines[-1].strip()], "text was added after its last entry"),
        (lambda lines: [line.replace("\n", "\r\n") for line in lines], "changed to CRLF"),
        (lambda lines: [lines[0].replace('_version":1', '_version":2'), *lines[1:]], "was edited"),
    ],
)
def test_verify_names_what_was_done_to_the_ledger(here, change, words):
    path = read_run("workspace").folder / chain.LEDGER
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))
    assert words in faults()[0]


def test_a_killed_run_is_told_from_a_ledger_that_was_cut(here):
    folder = read_run("workspace").folder
    lines, entries = (folder / chain.LEDGER).read_bytes().splitlines(True), chain.entries(folder)
    (folder / chain.LEDGER).write_bytes(b"".join(lines[:6]) + lines[6][:30])
    for kept in (6, 5):  # the kill came after the anchor was moved, or just before
        anchor = {"entries": kept, "head": entries[kept - 1].chain}
        (folder / chain.ANCHOR).write_text(json.dumps(anchor))
        found = verify()
        assert found.status == "warn" and "was killed" in found.findings[0].message
    assert "has not ended" in refused("usage", audit, rating=5, reason="half of it")
    (folder / chain.ANCHOR).unlink()
    assert "anchor.json: cannot read it" in faults()[0]


@pytest.mark.parametrize(
    "name",
    [
        "pipelines/*/*/*/runs/*/verdict.json",
        "pipelines/*/*/*/runs/*/cases/slow/states.bin",
        "pipelines/*/*/*/runs/*/cases/fast/case_meta.json",
        "pipelines/*/*/*/runs/*/summary.json",
        "pipelines/*/*/*/binary/*/binary_meta.json",
        "ir/decay/*/spec.ir.yaml",
        "orchestrations/*/orchestration_meta.json",
    ],
)
def test_verify_names_an_edited_file_and_audit_refuses_it(here, name):
    (path,) = here.workspace.glob(name)
    content = path.read_bytes()
    path.write_bytes(
        content.replace(b'"pass"', b'"warn"') if b'"pass"' in content else content + b" "
    )
    assert f"{path}: it was edited after it was stored" in faults()
    refused("evidence_damaged", audit, rating=9, reason="it looks right")


def test_a_run_does_not_reuse_an_edited_verdict(here):
    write(here.root, "max(u) <= 1")
    path = here.run("decay", **ALONE).path("decay") / "verdict.json"
    path.write_text(path.read_text().replace('"fail"', '"pass"'))
    refused("evidence_damaged", here.run, "decay", **ALONE)


def test_a_false_verdict_under_sound_hashes_is_found_by_judging_again(here, monkeypatch):
    write(here.root, "max(u) <= 1")
    with monkeypatch.context() as patch:
        patch.setitem(evaluating.HOLDS, "<=", lambda *_: True)
        assert here.run("decay", **ALONE).result.status == "pass"
    monkeypatch.setattr(verifying, "host_id", lambda: "another")  # which excuses only rounding
    (fault,) = faults()
    assert "it says pass for `fades`, and the evidence says fail" in fault


def test_a_false_figure_under_sound_hashes_is_found_too(here, monkeypatch):
    write(here.root, "max(u) <= 1.95")
    figures = iter([0.25, 0.5])
    with monkeypatch.context() as patch:
        patch.setattr(evaluating, "_deciding_values", lambda end, _: ([next(figures), 1.95], {}))
        assert here.run("decay", **ALONE).result.status == "pass"
    assert "for `fades` it has 0.25 against 1.95, and the evidence gives 1.7" in faults()[0]
    monkeypatch.setattr(verifying, "host_id", lambda: "another")
    assert verify().status == "warn" and "another machine" in verify().findings[0].message


def test_a_tie_that_another_machine_rounds_the_other_way_is_no_fault(here, monkeypatch):
    write(here.root, "max(u) <= linf(u) + 1e-15")
    assert here.run("decay", **ALONE).result.status == "pass"
    monkeypatch.setitem(evaluating.HOLDS, "<=", lambda *_: False)
    assert "it says pass for `fades`, and the evidence says fail" in faults()[0]
    monkeypatch.setattr(verifying, "host_id", lambda: "another")
    assert verify().status == "warn" and "another machine" in verify().findings[0].message


def test_what_a_later_release_judges_otherwise_is_no_fault_of_the_record(here, monkeypatch):
    monkeypatch.setattr(verifying, "code_id", lambda _: "later")
    assert verify().status == "pass"
    monkeypatch.setitem(evaluating.HOLDS, "<=", lambda *_: False)
    assert verify().status == "warn" and "other code judged it" in verify().findings[0].message
    monkeypatch.setattr(requirements, "judge", None)
    assert verify().status == "warn" and "cannot be judged again" in verify().findings[0].message
    assert audit(rating=7, reason="its hashes hold").score == 7


def test_a_later_release_may_frame_and_draw_its_cases_otherwise(here, monkeypatch):
    usual = cases.schedule_of
    monkeypatch.setattr(cases, "schedule_of", lambda s: usual(s).model_copy(update={"every": 3}))
    assert (verify().status, verify().tests) == ("pass", 3)
    monkeypatch.setattr(draws, "_DISTURBANCE", 0.04)
    assert "was run on another input than is set up here" in faults()[0]
    monkeypatch.setattr(verifying, "code_id", lambda _: "later")
    for name, value in (("_DISTURBANCE", 0.04), ("_SMALL_DRAWS", 5), ("_ODD_SIZES", (3, 7, 15))):
        monkeypatch.setattr(draws, name, value)
        found = verify()
        assert (found.status, found.tests) == ("pass", 2)
        assert "`agrees_with_the_reference` was not judged again" in found.findings[0].message


def test_a_case_that_was_run_on_another_input_passes_on_no_machine(here, monkeypatch):
    usual = replaying.prepare

    def swapped(scheme, case):
        slow = scheme.cases[0].model_copy(update={"name": "fast"})
        return usual(scheme, slow if case.name == "fast" else case)

    monkeypatch.setattr(replaying, "prepare", swapped)
    assert "its case `fast` was run on another input" in faults()[0]
    monkeypatch.setattr(verifying, "host_id", lambda: "another")
    assert verify().status == "warn"


def test_a_later_release_may_add_a_test_with_a_name_that_a_spec_took(here, monkeypatch):
    async def added(_):
        return bench.conclude("fades", [], ())

    monkeypatch.setattr(replaying, "UNWRITTEN", (*replaying.UNWRITTEN, added))
    assert (verify().status, verify().tests) == ("pass", 3)


def test_an_entry_of_a_later_release_is_refused_and_not_called_damage(here):
    class Later(Model):
        event: str = "something_new"

    folder = read_run("workspace").folder
    with Workspace(here.workspace) as store:
        chain.append(store, folder, chain.resume(store, folder), Later())
    refused("format_too_new", verify)


def test_a_file_put_among_the_evidence_is_named_and_a_stray_folder_is_left_alone(here):
    record = read_run("workspace")
    copy = shutil.copytree(record.folder, f"{record.folder} copy")
    (folder,) = here.workspace.glob("pipelines/*/*/*/runs/*")
    (folder / ".DS_Store").touch()
    mine = [here.workspace / name for name in ("checks/wind.yaml", "drawings/map", "ir/old/notes")]
    for path in mine:  # as after `--workspace .`
        path.mkdir(parents=True)
    gc(keep_days=0)
    assert verify().status == "pass" and all(path.exists() for path in (Path(copy), *mine))
    (folder / "semantic_review.json").write_text("{}")
    assert [(f.status, f.message[:12]) for f in verify().findings] == [("warn", "it was added")]


def test_a_ledger_that_was_edited_is_not_reported(here):
    path = read_run("workspace").folder / chain.LEDGER
    path.write_text(path.read_text().replace('"xfail"', '"pass"'))
    refused("evidence_damaged", report, junit="junit.xml")
    assert not Path("junit.xml").exists()


@pytest.mark.parametrize("half_a_line", [b"", b'{"event":"si'])
def test_a_write_that_fails_leaves_the_chain_whole(tmp_path, monkeypatch, half_a_line):
    with Workspace(tmp_path) as store:
        ledger = Ledger(store, None, command="run", specs=(), targets=())
        folder = tmp_path / "orchestrations" / ledger.orchestration_id

        def interrupted(*_):
            with (folder / chain.LEDGER).open("ab") as log:
                log.write(half_a_line)
            raise KeyboardInterrupt

        queued = SiteWaiting(site="local", state="queued")
        ledger.record(queued)
        with monkeypatch.context() as patch:
            patch.setattr(store, "replace", interrupted)
            for _ in range(2):
                with pytest.raises(KeyboardInterrupt):
                    ledger.record(queued)
        ledger.record(SiteWaiting(site="local", state="running"))
    assert not list(chain.faults(folder)) and len(chain.entries(folder)) == 3


@pytest.mark.parametrize(
    ("sent", "leaks"),
    [("so max(u) ≤ 19e-1.", True), ("max(u) <= 1.95", False), ("max(u) <= 1.9 * pi", False)],
)
def test_a_threshold_is_known_however_its_number_is_written(sent, leaks):
    assert bool(sealed.found_in(sent, ["max(u) <= 1.9"])) is leaks


def test_notes_say_who_made_them_and_are_chained_too(here):
    first = read_run("workspace").orchestration_id
    assert audit(rating=7, reason="sound", model="a-model").model_labelled
    assert not audit(first[-4:], rating=8, reason="sound", author="A. Reader").model_labelled
    assert read_run("workspace").score == 8
    refused("usage", audit, rating=11, reason="very sound")
    refused("usage", audit, rating=5, reason=" ")
    refused("usage", learn, "it is so", run="")
    refused("run_unknown", learn, "it is so", run="no-such-run")
    assert learn("a rate of 8 is refused", run=first, negative=True).negative
    assert verify().status == "pass" and len(read_notes(here.workspace)) == 3
    path = here.workspace / "notes" / chain.LEDGER
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "entry 3 was cut off" in faults()[0]
    refused("evidence_damaged", learn, "another", run=first)
    assert "restore it" in refused("evidence_damaged", gc, keep_days=0)
    assert report().warnings and "score: unknown" in report().page.read_text()


def test_gc_spares_failures_seeds_and_whatever_is_cited(here):
    runs = {}
    for name in ("failed", "learnt", "audited", "idle", "latest"):
        write(here.root, "max(u) <= 1" if name == "failed" else "max(u) <= 1.9", prose=name)
        runs[name] = here.run("decay", **ALONE)
    ids = {name: run.result.orchestration_id for name, run in runs.items()}
    learn("it fades", run=ids["learnt"])
    audit(ids["audited"], rating=6, reason="sound")
    seed = here.workspace / "seeds" / "decay" / "7"
    seed.parent.mkdir(parents=True)
    seed.touch()

    assert not gc().removed
    with Workspace(here.workspace):
        refused("workspace_busy", gc, keep_days=0)
    plan = gc(keep_days=0, dry_run=True)
    assert f"orchestrations/{ids['idle']}" in plan.removed and runs["idle"].path("decay").is_dir()
    assert gc(keep_days=0).removed == plan.removed and plan.bytes_freed > 0
    assert not runs["idle"].path("decay").exists() and not gc(keep_days=0).removed
    assert seed.exists() and verdicts.read_stored(runs["failed"].path("decay"))
    for name in ids.keys() - {"idle"}:
        assert verify(ids[name]).status == "pass"
    write(here.root, "max(u) <= 1", prose="failed")
    assert [(n.status, n.cached) for n in here.run("decay", **ALONE).result.nodes] == [
        ("fail", True)
    ]
