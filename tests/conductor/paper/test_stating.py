"""A spec's paper, from its text to what the checks are given."""

import numpy as np
import pytest

from tests.conductor.paper import bumps
from tests.kernels.language.rig import Run, compiled
from weatherproof.actors.plots import draw
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.paper import measuring, projection
from weatherproof.conductor.planning.compiling import kernel_id
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.submissions.submitting import _files
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.protocol import Snapshot
from weatherproof.kernels.reading import read_spec
from weatherproof.kernels.reference.kernel import Clock
from weatherproof.schemas.errors import WeatherproofError

LEFT = 'formula: exp(-t / (2 * "s")) * "g/kg"'


def changed(tmp_path, old, new):
    assert bumps.PAPER.count(old) == 1
    return bumps.write(tmp_path, bumps.PAPER.replace(old, new))


def observed(scheme, times=(0.25, 1.0)):
    """The exact solution, as if it had been run."""
    start = Run(scheme).prepared.start
    q = start.field(scheme.kernel.arguments[0])
    clocks = [Clock(0.125, 1.0, time, int(8 * time)) for time in times]
    return Observation(start, [], [Snapshot(c, {"q": q * np.exp(-c.time / 2)}) for c in clocks])


@pytest.mark.parametrize(
    ("old", "new", "reason", "shown"),
    [
        ("0.6065\n      unit: g/kg", "0.6065\n      unit: K", "unit_mismatch", "mean(q)"),
        ("0.6065\n      unit: g/kg", "0.6065\n      unit: wug", "unit_unknown", "wug"),
        ("value: 0.6065", "value: 0,6065", "tests_invalid", "0,6065"),
        ("value: 0.6065", "value: .nan", "tests_invalid", ".nan"),
        ("      value: 0.6065\n", "", "tests_invalid", "left"),
        ("tolerance: 0.001", "tolerance: 1", "tests_invalid", "1"),
        ("tolerance: 0.001", "tolerence: 0.001", "tests_invalid", "tolerence"),
        ("figure_ref: plan", "figure_ref: plans", "tests_invalid", "plans"),
        ("statistic: mean", "statistic: median", "tests_invalid", "median"),
        ("    typical:", "    Left:", "duplicate_key", "Left"),
        (LEFT, "formula: 3 * t", "unit_mismatch", "3 * t"),
        (LEFT, "formula: mean(q)", "not_constant", "mean(q)"),
        ("typical: {case: base", "typical: {case: sweep", "tests_invalid", "sweep"),
        ("typical: {case: base", "typical: {case: doomed", "tests_invalid", "doomed"),
        ("typical: {case: base", "typical: {case: bass", "tests_invalid", "bass"),
        ("mean(q), value", "q, value", "type_mismatch", "q"),
        ("mean(q), value", "mean(shape), value", "test_cannot_fail", "mean(shape)"),
        ("mean(q), value", "mean(q - q), value", "test_cannot_fail", "mean(q - q)"),
        ("mean(q), value", "mean(other.q), value", "misplaced", "mean(other.q)"),
        ("quantity: q, path", "quantity: max(q), path", "figure_invalid", "max(q)"),
        ('{y: 50 * "cm"}', "{y: 0.5}", "unit_mismatch", "0.5"),
        ('{y: 50 * "cm"}', "{z: 0}", "unknown_axis", "0"),
        ("./plan.png", "plans.png", "file_missing", "plans.png"),
        ("./plan.png", "../bumps/plan.png", "figure_invalid", "../bumps/plan.png"),
        ("./plan.png", "deps.yaml", "figure_invalid", "deps.yaml"),
        ("    what:", "    wat:", "tests_invalid", "wat"),
        ("    what:", "    claims_referenced: [lft]\n    what:", "tests_invalid", "lft"),
    ],
)
def test_a_slip_is_refused_at_its_place_in_the_markdown(tmp_path, old, new, reason, shown):
    folder = changed(tmp_path, old, new)
    with pytest.raises(WeatherproofError) as refusal:
        compiled(folder)
    problem = refusal.value.problem
    where, lines = problem.location, (folder / "tests.md").read_text().splitlines()
    assert problem.reason == reason and where.path == str(folder / "tests.md")
    assert lines[where.line - 1][where.column - 1 :].startswith(shown)


def test_an_image_may_not_be_a_link_out_of_the_folder(tmp_path):
    folder = bumps.write(tmp_path)
    (folder / "plan.png").symlink_to((folder / "plan.png").rename(tmp_path / "plan.png"))
    with pytest.raises(WeatherproofError, match="leads out of the spec's folder"):
        read_spec(folder)


def test_a_component_states_no_paper(tmp_path):
    with pytest.raises(WeatherproofError, match="a component cannot state a paper"):
        compiled(bumps.write(tmp_path, kind="component"))


def test_images_count_in_the_id_and_travel_with_a_submission(tmp_path):
    folder = bumps.write(tmp_path)
    before = read_spec(folder)
    (folder / "plan.png").write_bytes(before.images["plan.png"] + b"more")
    assert read_spec(folder).digest != before.digest
    sent = dict(_files(Project(folder.parent), [before], None))
    assert sent["spec/bumps/plan.png"] == folder / "plan.png"
    assert sent["spec/bumps/figures/section.png"] == folder / "figures/section.png"


def test_the_paper_is_no_part_of_the_kernel_and_may_be_spread_over_blocks(tmp_path):
    whole = compiled(bumps.write(tmp_path))
    spread = compiled(changed(tmp_path, "  figures:", "```\n\n```yaml\npaper:\n  figures:"))
    assert projection.project(spread, spread.paper) == projection.project(whole, whole.paper)
    bare = bumps.write(tmp_path, "\n  runs: {cases: base, require: [n == 8]}")
    assert kernel_id(compiled(bare)) == kernel_id(whole)


def test_the_projection_holds_the_case_and_works_out_formulas(tmp_path):
    scheme = compiled(bumps.write(tmp_path))
    spec = projection.project(scheme, scheme.paper)
    constants = {one.name: (one.value, one.unit) for one in spec.physics.constants}
    left, typical = spec.paper.numerical_claims
    assert constants["L"] == (150, "cm") and "q" not in constants
    assert constants[left.formula] == (pytest.approx(np.exp(-0.5)), "g/kg")
    assert (left.statistic, typical.statistic, typical.formula) == ("last", "mean", None)
    space = spec.simulation.space
    assert (space.nx, space.dy, space.nz, spec.simulation.time.dt) == (48, 1 / 32, None, 0.125)


@pytest.mark.parametrize(
    ("statistic", "value"),
    [
        ("first", 1),
        ("max", 1),
        ("last", np.exp(-0.5)),
        ("min", np.exp(-0.5)),
        ("mean", (1 + 4 * np.exp(-0.125) + 3 * np.exp(-0.5)) / 8),
    ],
)
def test_a_statistic_is_taken_over_time_in_the_claims_unit(tmp_path, statistic, value):
    scheme = compiled(changed(tmp_path, "statistic: mean", f"statistic: {statistic}"))
    claim = scheme.paper.claims["typical"]
    assert measuring.measure(claim, observed(scheme)) == pytest.approx(value)
    captures = {
        case.name: measuring.keeping_history(prepare(scheme, case)).inputs.schedule.capture
        for case in scheme.cases[:2]
    }
    assert captures == {"base": statistic not in ("first", "last"), "other": 0}


def test_a_slice_takes_the_nearest_points_and_must_meet_the_grid(tmp_path):
    scheme = compiled(changed(tmp_path, '{y: 50 * "cm"}', '{x: 26 * "cm"}'))
    plot = measuring.plot_of(scheme.paper.figures["section"], observed(scheme))
    assert plot.title == "base, t = 1 s, x = 0.2656 m"
    assert [axis.label for axis in plot.axes] == ["y  [m]"] and plot.field.label == "q  [g/kg]"
    assert plot.field.values.max() == pytest.approx(4 * np.exp(-0.5), rel=0.02)
    assert draw(plot) == draw(plot)

    scheme = compiled(changed(tmp_path, '50 * "cm"', '101 * "cm"'))
    with pytest.raises(WeatherproofError, match="misses the grid, from 0 m to 1 m"):
        measuring.plot_of(scheme.paper.figures["section"], observed(scheme))


def test_what_is_not_finite_is_neither_measured_nor_drawn(tmp_path):
    scheme = compiled(changed(tmp_path, "mean(q), value", "log(-mean(q)), value"))
    with pytest.raises(WeatherproofError, match="is nan"):
        measuring.measure(scheme.paper.claims["typical"], observed(scheme))
    scheme = compiled(changed(tmp_path, "quantity: q, path", "quantity: log(-q), path"))
    with pytest.raises(WeatherproofError, match="not finite"):
        measuring.plot_of(scheme.paper.figures["plan"], observed(scheme))
