"""Real builds and races with gfortran. Only the readings of the clock are replaced."""

import asyncio
import json
import shutil
import signal
from contextlib import chdir
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import weatherproof
from tests.conductor.linking import linked_copy
from tests.conductor.project import Project
from tests.kernels.language.rig import compiled, write_spec
from weatherproof.conductor import cli
from weatherproof.conductor.judging import speed
from weatherproof.conductor.phases import producing, stopwatch
from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning import project
from weatherproof.conductor.releases import timing
from weatherproof.conductor.releases.shelf import Shelf
from weatherproof.conductor.running import request_for
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.conductor.tuning import contest, racing, search, space, track, tuner, workload

pytestmark = pytest.mark.usefixtures("one_ray")

RING = """
nx: Int = 12
x = axis(cells=nx, length=1, boundary=periodic)
u: State[Cell["1"]] = 2 + sin(2 * pi * x)
integrate(lambda u, t, dt, n: (u[i - 1] + u[i + 1]) / 2, steps=20, dt=1 * "s")
"""
TESTS = """
cases: {base: {}}
tests:
  flattens: {cases: base, require: [max(u) < max(start(u))]}
  keeps_its_speed: {cases: base, require: [speedup() >= 0.9]}
"""
STRIP = {"lowering.strip": 128}
AMPLE = 1e6


def set_up(root):
    write_spec(root / "spec", "ring", RING, tests=TESTS)
    Project(root).write_sites({"local": {"slots": 2}})


@pytest.fixture(scope="module")
def rigged():
    """Another strip or band is twice as fast, the site is idle, and the search is small."""
    real = track.SiteTrack._race

    async def timed(self, variants, rounds):
        lanes, lap_sec = await real(self, variants, rounds)
        costs = (0.5 if one.keys() & {"lowering.strip", "lowering.band"} else 1 for one in variants)
        pairs = zip(lanes, costs, strict=True)
        return [replace(laps, seconds=[cost] * len(laps.seconds)) for laps, cost in pairs], lap_sec

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(track.SiteTrack, "_race", timed)
        patch.setattr(track, "PATIENCE_SEC", AMPLE)
        patch.setattr(racing, "foreign_cores", lambda *counts: None)
        patch.setattr(contest, "FINAL", (search.FINAL[0],) * 2)
        patch.setitem(workload.VALUES, "cpu", 512)
        small = {"lowering.strip": (128,), "lowering.rows": (8,)}
        patch.setitem(space.SEARCHED, "fortran", small)
        yield


@pytest.fixture(scope="module")
def first_search(rigged, tmp_path_factory):
    root, events = tmp_path_factory.mktemp("tuned") / "project", []
    set_up(root)
    with chdir(root):
        result = weatherproof.tune("ring", budget=AMPLE, on_event=events.append)
    (root / "workspace").rename(root.with_name("workspace"))
    return root, result, events


@pytest.fixture
def tuned(first_search):
    """The project as that search left it. It is in the same place, which its ids hash."""
    shutil.rmtree(root := first_search[0])
    set_up(root)
    with chdir(root), linked_copy(root.with_name("workspace"), root / "workspace"):
        yield Project(root)


def command(*words):
    return CliRunner().invoke(cli.app, ["tune", "ring", *words])


def stored():
    return json.loads(command("--show", "--json").stdout)["stored"]


def test_the_winner_is_confirmed_validated_and_stored(first_search, tuned):
    _, result, events = first_search
    assert (result.status, result.tuned, result.unsearched) == ("pass", STRIP, ())
    assert result.workload.cells == (512,)
    assert result.winner.speedup.low == pytest.approx(2)
    assert [(one.options, one.outcome) for one in result.attempts] == [
        ({"threads": 2}, "no_better"),
        (STRIP, "leads"),
        ({"lowering.rows": 8, **STRIP}, "same_source"),
        ({**STRIP, "threads": 2}, "no_better"),
    ]
    jobs = [(e.event, e.kind, e.case) for e in events if e.event in ("job_started", "job_finished")]
    for n in (n for n, job in enumerate(jobs) if job == ("job_started", "run", "timing")):
        assert jobs[n + 1] == ("job_finished", "run", "timing")
    assert [one["lapsed"] for one in stored()] == [None]
    assert "strip=128 (in use)" in command("--show").stdout
    for run in (event.orchestration_id for event in events if event.event == "run_started"):
        assert weatherproof.verify(run).status == "pass"
        weatherproof.report(run)


def test_later_commands_use_it_unless_told_not_to(tuned):
    runs = [tuned.run("ring", tuning=tuning) for tuning in (True, False)]
    assert all(node.cached for run in runs for node in run.result.nodes)
    assert [run.file("ring")["tuned"] for run in runs] == [STRIP, {}]
    assert runs[0].named("node_finished")[-1].verdict.headline().endswith("tuned: strip=128")
    assert runs[0].test("ring", "keeps_its_speed")["status"] == "not-applicable"
    fast, plain = (weatherproof.simulate("ring", tuning=tuning) for tuning in (True, False))
    assert (fast.tuned, plain.tuned) == (STRIP, {})
    assert (fast.dataset.u == plain.dataset.u).all()
    weatherproof.load("ring")
    (library,) = tuned.workspace.glob("pipelines/ring/*/*/library/*")
    assert library.name == runs[0].file("ring")["binary_id"]
    release = weatherproof.promote("ring")
    assert release.tuned == STRIP
    assert "strip: 128" in (release.path / "evidence/source/lowering_plan.yaml").read_text()
    weatherproof.gc(keep_days=0)
    assert weatherproof.verify().status == "pass"
    assert "(forgotten)" in command("--forget").stdout
    assert stored() == []
    assert not tuned.run("ring", releases="none").file("ring")["tuned"]


@pytest.mark.parametrize(
    ("code", "profile", "why"),
    [
        (RING.replace("nx: Int = 12", "nx: Int = 14"), "", None),
        (RING.replace("/ 2,", "* 0.5 + 0.1,"), "", "the kernel has changed"),
        (RING, "flags: [-O1]", "the compiler or its flags have changed"),
        (RING, "lowering: {strip: 2048}", "the target's profile now sets `lowering.strip`"),
    ],
)
def test_it_lapses_with_what_it_was_measured_for(tuned, code, profile, why):
    write_spec(tuned.root / "spec", "ring", code, tests=TESTS)
    tuned.write_target("fortran_cpu", profile)
    assert [one["lapsed"] for one in stored()] == [why]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"tuning_version": 2}, "`tuning_version` is 2"),
        ({"options": {"lowering.strip": 0}}, "options.lowering.strip: Input should be greater"),
        ({"spec_id": "other"}, "another spec or binary"),
        ({"binary_id": "0" * 16}, "another spec or binary"),
    ],
)
def test_a_newer_or_damaged_record_is_refused_and_can_be_forgotten(tuned, edit, words):
    (path,) = tuned.workspace.glob("tuned/ring/*/*.json")
    record = json.loads(path.read_text())
    path.unlink()
    path.write_text(json.dumps(record | edit))
    with pytest.raises(weatherproof.WeatherproofError, match=words):
        tuned.run("ring")
    assert words in command("--show", "--json").stdout
    command("--forget")
    assert tuned.run("ring").result.status == "pass"


def test_a_search_that_is_refused_cut_short_or_interrupted_changes_nothing(tuned, monkeypatch):
    before = stored()
    with monkeypatch.context() as patch:
        patch.setattr(racing, "foreign_cores", lambda *counts: 1.5)
        with pytest.raises(weatherproof.WeatherproofError, match=r"using 1\.5 cores"):
            weatherproof.tune("ring", budget=AMPLE)

    async def for_ever(*_):
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(track.SiteTrack, "begin", for_ever)
        late = weatherproof.tune("ring", budget=0.5)
    assert (late.status, late.tuned, late.winner) == ("warn", STRIP, None)

    def interrupt(event):
        if event.event == "search_started":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        weatherproof.tune("ring", budget=AMPLE, on_event=interrupt)
    assert stored() == before


@pytest.mark.parametrize(
    ("wrong", "status", "words"),
    [
        ("length > 100", "pass", "it ends in another state"),
        ("length < 100", "warn", "verdict is fail"),
    ],
)
def test_a_wrong_variant_cannot_win(tuned, monkeypatch, wrong, status, words):
    """One is wrong on the timed grid. The other is wrong only on the small ones of Validate."""
    write = producing.write

    def miswritten(node):
        source = dict(write(node))
        if node.placement.tuned.get("lowering.band"):
            source["kernel.f90"] = spoil(source["kernel.f90"].decode(), wrong).encode()
        return source

    command("--forget")
    monkeypatch.setattr(producing, "write", miswritten)
    monkeypatch.setitem(space.SEARCHED, "fortran", {"lowering.band": (16,)})
    result = weatherproof.tune("ring", budget=AMPLE, threads=1)
    assert (result.status, result.winner, stored()) == (status, None, [])
    assert words in f"{result.message} {result.attempts}"


def test_the_critics_judge_each_variant_on_the_timed_case(tuned, monkeypatch):
    """Its state alone would not be compared, were there flags of the user's."""
    timed = track.SiteTrack._race

    async def blown_up(self, variants, rounds):
        (leader, *rivals), lap_sec = await timed(self, variants, rounds)
        spoilt = (one.frames.rstrip().rpartition(b",")[0] + b",NaN\n" for one in rivals)
        return [leader, *(replace(leader, frames=frames) for frames in spoilt)], lap_sec

    command("--forget")
    monkeypatch.setattr(track.SiteTrack, "_race", blown_up)
    result = weatherproof.tune("ring", budget=AMPLE, threads=1)
    assert [one.options for one in result.attempts if one.outcome == "rejected"] == [STRIP]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda result: result.model_copy(update={"status": "warn"}), STRIP, "its verdict is"),
        (lambda result: result, {**STRIP, "threads": 2}, "changed before it was validated"),
        (lambda result: result, STRIP, "won"),
    ],
)
def test_only_what_was_validated_as_it_will_run_is_kept(
    first_search, tuned, change, options, words
):
    """A record that cannot be read, of another binary, does not stand in the way."""
    found, ran = first_search[1].winner, tuned.run("ring").result
    (path,) = tuned.workspace.glob("tuned/ring/*/*.json")
    path.unlink()
    path.with_stem("other").write_text("{")
    own = project.Project()
    placements = own.place(["fortran_cpu"], None, None)
    request = request_for(own, [own.find("ring")], placements, Options(), None)
    with Workspace(tuned.workspace) as store:
        node = request.remembered(store, None)[-1]
        ended = contest.Contest(node, None, AMPLE, 0, None, (), allow_busy=False, leader=options)
        ended.confirmed, ended.workload = found.speedup, found.workload
        result = tuner._conclude(store, ended, "pass", lambda _: change(ran))
    assert (words in result.message, path.exists()) == (True, words == "won")


def spoil(source, where):
    end = "  end subroutine export_state"
    assert source.count(end) == 1
    return source.replace(end, f"    if ({where}) values(1) = 9\n{end}")


def test_a_required_speed_is_timed_against_the_release_and_judged_again(tuned, monkeypatch):
    def test_at(costs, **options):
        async def timed(*arguments):
            heat = await racing.race(*arguments)
            ours, theirs = heat.lanes
            laps = [costs[n % len(costs)] for n in range(len(ours.seconds))]
            lanes = [replace(ours, seconds=laps), replace(theirs, seconds=[1] * len(laps))]
            return replace(heat, lanes=lanes)

        monkeypatch.setattr(stopwatch, "race", timed)
        run = tuned.run("ring", **options)
        assert weatherproof.verify().status == "pass"
        test = run.test("ring", "keeps_its_speed")
        return test["status"], test["findings"][0]["message"], run

    monkeypatch.setattr(stopwatch, "ROUNDS", (9, 3))
    weatherproof.promote("ring", tuning=False)
    status, message, _ = test_at([5], tuning=False)
    assert (status, "exactly as fast" in message) == ("pass", True)
    status, message, _ = test_at([0.7, 1.5])
    assert (status, "over 12 rounds, which is too noisy" in message) == ("error", True)
    status, message, run = test_at([2])
    assert (status, "0.50 times as fast" in message) == ("fail", True)

    folder, verdict = run.path("ring"), run.named("node_finished")[-1].verdict
    monkeypatch.setattr(speed, "speedup", lambda theirs, ours: search.speedup(ours, theirs))
    (objection,) = weatherproof.verify().findings
    assert "the evidence says pass" in objection.message
    assert json.loads((folder / "speed/base.json").read_text())["release"] == verdict.baseline


def test_a_release_gets_its_own_input_or_one_that_it_can_read(tuned):
    weatherproof.promote("ring")
    gained = RING.replace("/ 2,", "/ 2 * gain,").replace("nx: Int", 'gain: Real["1"] = 1\nnx: Int')

    def given(code, case):
        folder = write_spec(tuned.root / "spec", "ring", code, tests=TESTS.replace("{}", case))
        spec = project.Project().find("ring")
        (baseline,) = Shelf(tuned.root / "releases").baselines([spec], ["fortran_cpu"]).values()
        return timing.input_for(baseline, spec, compiled(folder), "base", b"ours")

    assert given(gained, "{}").startswith(b"WPCASE")
    assert given(RING, "{nx: 40}") == b"ours"
    assert "takes other inputs" in given(gained, "{nx: 40}")
