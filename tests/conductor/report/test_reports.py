"""One real run on two targets, in which one spec passes and one leaks, and its page and XML."""

import base64
import io
import json
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import weatherproof
from tests.cluster.network import loopback_only
from tests.conductor.project import Project
from tests.conductor.report.reading import Page
from weatherproof.conductor.integrity.notes import audit
from weatherproof.conductor.integrity.reading import read_run
from weatherproof.conductor.report import junit, page, page_of
from weatherproof.conductor.report.gallery import Gallery
from weatherproof.conductor.report.publishing import report
from weatherproof.conductor.report.story import Story
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.schemas.events import NodeFinished, RunStarted

MARKUP = "<script>document.title='hit'</script><img src=x>&amp;]]>"
RING = """
nx: Int = 16
x = axis(cells=nx, length=1 * "m", boundary=periodic)
u: State[Cell["K"]] = sin(2 * pi * x / "m") * "K"

def step(u, t, dt, n):
    return 0.7 * u + 0.3 * u[i - 1]

integrate(step, steps=nx, dt=0.3 * "s" / nx)
"""
RING_TESTS = """
cases:
  refine: {nx: [32, 64, 128]}
metrics:
  miss: l2(u / "K" - sin(2 * pi * (x / "m" - t / "s")))
tests:
  converges: {cases: refine, require: [0.8 <= order(miss) <= 1.1]}
"""
CUBE = """
good_for: Int = 100
x = axis(cells=6, length=3 * "m", boundary=periodic)
y = axis(cells=5, length=2 * "m", boundary=periodic)
z = axis(cells=4, length=1 * "m", boundary=periodic)
q: State[Cell["kg m-3"]] = (1 + x * y * z / "m3") * "kg m-3"

def step(q, t, dt, n):
    return q * where(n < good_for, 1, 0.9)

integrate(step, steps=12, dt=0.5 * "s")
conserved(mass=integral(q))
"""
CUBE_TESTS = """
cases:
  tight: {}
  leaky: {good_for: 6}
tests:
  keeps_mass: {cases: [tight, leaky], require: [drift(mass) <= 1e-5]}
"""
OPTIONS = {"targets": ["numpy_cpu", "fortran_cpu_f32"], "with_deps": False, "keep_going": True}


def write(root, name, scheme, tests):
    folder = root / "spec" / name
    folder.mkdir(parents=True)
    head = f"spec_id: {name}\nspec_kind: problem\n"
    about = f"spec_version: 1.0.0\ntitle: {json.dumps(MARKUP)}\nassumptions: [no {name} <b>rain]\n"
    (folder / "controlled_spec.md").write_text(
        f"---\n{head}{about}---\n```python spec{scheme}```\n"
    )
    (folder / "tests.md").write_text(f"```yaml{tests}```\n")
    (folder / "deps.yaml").write_text(head)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("a project")
    write(root, "ring", RING, RING_TESTS)
    write(root, "cube", CUBE, CUBE_TESTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        result = weatherproof.run(all_specs=True, **OPTIONS)
    return Project(root), page_of(root / "workspace", result.orchestration_id)


@pytest.fixture
def here(made, monkeypatch):
    monkeypatch.chdir(made[0].root)
    return made[0]


@pytest.fixture
def moved(made, tmp_path):
    return Path(shutil.copytree(made[0].workspace, tmp_path / "elsewhere")), made[1].parent.name


def test_the_page_opens_with_the_failure_and_shows_where_the_critic_stopped_it(made):
    shown = Page(made[1].read_text())
    assert shown.sections[:2] == ["attention", "data"] and "could not be drawn" not in shown.text
    assert "Failed" in shown.within("header") and "unaudited" in shown.within("header")
    attention = shown.within("#attention")
    assert "leaky was stopped by the conservation critic at step 7" in attention
    assert "spec/cube/controlled_spec.md:" in attention and str(made[0].root) not in shown.text
    assert "change in mass (kg)" in attention and "ring" not in attention.split()
    assert "no cube <b>rain" in shown.within("#data")


def test_plots_hold_the_evidence(made):
    shown = Page(made[1].read_text())
    verdict = next(made[0].workspace.glob("pipelines/ring/numpy_cpu/*/runs/*/verdict.json"))
    orders = [one["observation"] for one in json.loads(verdict.read_text())["tests"][0]["findings"]]
    assert f"converges has order {orders[0]:.3g}, {orders[1]:.3g}," in shown.within("#evidence")
    assert "difference in u (K)" in shown.within("#differences")
    for cut in ("z = 0.875 m, on 6 × 5", "y = 1.8 m, on 6 × 4", "x = 2.75 m, on 5 × 4"):
        assert f"tight q at t = 6 s, through {cut} points" in shown.text
    png = base64.b64decode(shown.attributes("image", "href")[0].partition(",")[2])
    image = Image.open(io.BytesIO(png))
    corners = [image.getpixel(at) for at in ((0, 4), (5, 4), (5, 0))]
    assert image.size == (6, 5) and 0 == corners[0] < corners[1] < corners[2]  # y goes up


def test_the_page_stands_alone_and_its_links_lead_somewhere(made):
    shown = Page(made[1].read_text())
    links = [*shown.attributes(None, "href"), *shown.attributes(None, "src")]
    ids = {f"#{name}" for name in shown.attributes(None, "id")}
    assert all(link in ids or link.startswith("data:image/png") for link in links)
    assert MARKUP in shown.text and not {"script", "img"} & shown.tags


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium")
def test_it_fits_a_phone_in_a_real_browser(made, tmp_path):
    argv = [sys.executable, "-m", "tests.conductor.report.reading", made[1], tmp_path]
    top = Path(__file__).parents[3]
    done = subprocess.run(
        loopback_only(argv), cwd=top, capture_output=True, check=True, timeout=300
    )
    seen = json.loads(done.stdout)
    assert seen["title"] == "Failed: 2 specs · Weatherproof" and MARKUP in seen["text"]
    assert seen["overflow"] == 0 and seen["light"] != seen["dark"]


def test_a_cached_run_prints_the_path_of_a_page_drawn_with_no_numpy(here):
    script = (
        "import atexit, sys; from weatherproof.conductor.cli import main;"
        "atexit.register(lambda: print({'numpy', 'matplotlib'} & set(sys.modules))); main()"
    )
    words = ["run", "--all", "--no-deps", "--keep-going"]
    words += [f"--target={target}" for target in OPTIONS["targets"]]
    argv = [sys.executable, "-c", script, *words]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    *_, path, outcome, imported = done.stdout.splitlines()
    assert (outcome[:4], imported, done.stderr) == ("FAIL", "set()", "")
    assert "converges has order" in Page(Path(path.removeprefix("report: ")).read_text()).text


def test_a_moved_workspace_gives_the_same_plots_and_junit(made, moved, tmp_path):
    workspace, run = moved
    written = report(run, workspace=workspace, junit=tmp_path / "ci" / "junit.xml")
    before, after = (Page(path.read_text()) for path in (made[1], written.page))
    assert not written.warnings and before.attributes("path", "d") == after.attributes("path", "d")
    suites = ET.parse(written.junit).getroot()
    failed = [(c.get("classname"), c.get("name")) for c in suites.iterfind("*/*/failure/..")]
    assert failed == [(f"cube.{target} at local", "keeps_mass") for target in OPTIONS["targets"]]
    assert "leaky: mass is" in suites.find("*/*/failure").text
    assert (suites.get("failures"), suites.get("errors")) == ("2", "0")
    assert suites.get("tests") == str(len(suites.findall("*/testcase")))
    with pytest.raises(weatherproof.WeatherproofError, match=r"the JUnit file.*output_unwritable"):
        report(run, workspace=workspace, junit=tmp_path)


def test_an_audit_puts_its_score_on_the_page(moved):
    workspace, run = moved
    audit(run, rating=4, reason=MARKUP, model="some-model", workspace=workspace)
    shown = Page(page_of(workspace, run).read_text())
    assert "4 of 10, model-labelled" in shown.within("header") and MARKUP in shown.within("#gates")


def test_damaged_evidence_costs_only_its_own_plots_and_is_named(moved):
    workspace, run = moved
    for states in workspace.glob("pipelines/cube/*/*/runs/*/cases/tight/states.bin"):
        states.write_bytes(states.read_bytes()[::-1])
    written = report(run, workspace=workspace)
    assert written.warnings and all("states.bin: it has changed" in one for one in written.warnings)
    text = Page(written.page.read_text()).text
    assert (
        written.warnings[0] in text and "was stopped by" in text and "converges has order" in text
    )


def test_a_fault_in_drawing_loses_no_verdict_and_is_told(here, monkeypatch, caplog):
    monkeypatch.setattr(page, "render", lambda *_: 1 / 0)
    result = weatherproof.run(all_specs=True, **OPTIONS)
    assert result.status == "fail" and len(result.nodes) == 4
    assert "report was not written" in caplog.text and "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("raised", "words"),
    [
        (KeyboardInterrupt(), "The run was interrupted"),
        (weatherproof.WeatherproofError("site_lost", "the site has gone"), "the site has gone"),
    ],
)
def test_a_run_that_is_cut_short_has_a_page_and_fails_in_ci(here, raised, words, monkeypatch):
    async def stop(*_):
        raise raised

    monkeypatch.setattr("weatherproof.conductor.phases.driving.Driver.run", stop)
    with pytest.raises(type(raised)):
        weatherproof.run(all_specs=True, **OPTIONS)
    record = read_run(here.workspace)
    attention = Page((record.folder / "report.html").read_text()).within("#attention")
    assert words in attention and "undecided" in attention
    assert ET.fromstring(junit.render(Story(record))).get("errors") == "1"


def drawn(record):
    story = Story(record)
    with Workspace(record.root) as store:
        text = page.render(story, Gallery(story, store))
    assert not story.faults
    return text, ET.fromstring(junit.render(story))


def test_markup_and_control_characters_stay_text(moved):
    """They are put into every name and message of a real record, past any reader's checks."""
    record, odd = read_run(*moved), MARKUP + "\"'\0\x1b[31m\u202e\uffff"

    def spoilt(event):
        if not isinstance(event, NodeFinished):
            return event
        words = dict.fromkeys(("message", "probe", "relation", "remediation_hint"), odd)
        tests = [
            test.model_copy(
                update={
                    "name": odd,
                    "findings": [f.model_copy(update=words) for f in test.findings],
                }
            )
            for test in event.verdict.tests
        ]
        more = {"tests": tests, "compiler": odd, "without_reference": (odd,)}
        return event.model_copy(update={"verdict": event.verdict.model_copy(update=more)})

    text, suites = drawn(replace(record, events=tuple(map(spoilt, record.events))))
    shown, spelt = Page(text), MARKUP + r""""'\x00\x1b[31m\u202e\uffff"""
    assert f"{spelt}: {spelt}" in shown.within("#attention") and "\0" not in text
    assert not {"script", "img"} & shown.tags and "no reference compared" in shown.within("header")
    case = suites.find("*/*/failure/..")
    assert case.get("name") == spelt and MARKUP in case[0].text and not suites.findall(".//script")


def test_a_thousand_nodes_make_a_small_page_that_names_them_all(moved):
    record = read_run(*moved)
    (start,), ends = record.of(RunStarted), {end.status: end for end in record.of(NodeFinished)}
    names = [f"part_{number}" for number in range(1000)]
    nodes, events = [], []
    for number, name in enumerate(names):
        end = ends["fail" if number % 10 == 5 else "pass"]
        change = {"spec_id": name, "target": "cpp_gpu_emulated", "emulated": True}
        nodes.append(start.nodes[0].model_copy(update=change))
        verdict = end.verdict.model_copy(update=change)
        events.append(end.model_copy(update=change | {"verdict": verdict}))
        (record.root / "ir" / name).symlink_to(end.spec_id)
    tree = [
        {"spec_id": name, "spec_kind": "component", "spec_version": "1.0.0"}
        | {
            "dependencies": names[
                max(3 * at - 2000, 0) : max(3 * at - 1997, 0) if at < 999 else 999
            ]
        }
        for at, name in enumerate(names)
    ]
    graph = next(record.root.glob("ir/ring/*/dependency_graph.json"))
    graph.write_text(json.dumps({"spec_id": names[-1], "nodes": tree}))
    events = start.model_copy(update={"nodes": nodes}), *events, record.finished
    text, suites = drawn(replace(record, events=events))
    shown = Page(text)
    assert len(text) < 700_000 and suites.get("failures") == "100"
    assert all(name in shown.within("#verdicts") for name in names)
    assert "Shown: 24 of 1,000 specs" in shown.text and "certifies no device" in shown.text
