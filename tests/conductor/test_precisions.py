"""Runs in float32: what the verdict says, what is not applicable, and how targets are compared."""

import numpy as np
import pytest

import weatherproof
from tests.kernels.rig import library
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.verdicts import Verdict

pytestmark = pytest.mark.usefixtures("one_ray")

DECAY = """---
spec_id: decay
spec_kind: problem
spec_version: 1.0.0
---
```python spec
rate: Real["1"] = 0.1
x = axis(cells=7, length=1, boundary=periodic)
q: State[Cell["1"]] = 1 + x
integrate(lambda q, t, dt, n: q - rate * q, steps=5, dt=0.1 * "s")
```
"""
TESTS = """```yaml
cases: {base: {}, slow: {rate: 1e-50}, faint: {rate: 1e-10}}
tests:
  decays:
    cases: base
    require:
      - linf(q / start(q) - 0.9**5) <= 4 * eps
      - t == 0.5 * "s"
  feels_a_faint_rate: {cases: faint, needs: float64, require: [max(q - start(q)) < 0]}
  stays: {cases: slow, needs: float64, require: [linf(q - start(q)) == 0, cross_target(q) == 0]}
  agrees: {cases: base, require: [cross_target(q) <= 4 * eps, linf(q) > eps]}
```"""


def write(project, tests=TESTS):
    folder = project.root / "spec/decay"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "controlled_spec.md").write_text(DECAY)
    (folder / "tests.md").write_text(tests)
    (folder / "deps.yaml").write_text("spec_id: decay\nspec_kind: problem\n")


def verdicts(run):
    read = Verdict.model_validate_json
    found = (read((node.path / "verdict.json").read_text()) for node in run.result.nodes)
    return {verdict.precision: verdict for verdict in found}


def test_tolerances_follow_each_target_and_a_comparison_the_coarser(empty):
    write(empty)
    both = {"targets": ["numpy_cpu", "fortran_cpu_f32"], "with_deps": False}
    run = empty.run("decay", **both)
    assert run.result.status == "pass"
    found = verdicts(run)
    wide, narrow = ({t.name: t for t in found[key].tests} for key in ("float64", "float32"))
    assert wide["decays"].findings[0].threshold == 4 * 2**-52
    assert narrow["decays"].findings[0].threshold == 4 * 2**-23
    compared, own = wide["agrees"].findings
    assert compared.observation > 1e-9 and (compared.threshold, own.threshold) == (2**-21, 2**-52)
    assert wide["feels_a_faint_rate"].status == wide["stays"].status == "pass"
    assert narrow["feels_a_faint_rate"].status == narrow["stays"].status == "not-applicable"
    assert found["float32"].headline() == "3 tests (2 not applicable), in float32"

    write(empty, TESTS.rpartition("  stays")[0].replace(", slow: {rate: 1e-50}", "") + "```")
    for verdict in verdicts(empty.run("decay", **both)).values():
        (peers,) = (test for test in verdict.tests if test.name == "agrees_with_its_peers")
        assert verdict.complete and [f.threshold for f in peers.findings] == [5 * 1024 * 2**-23]

    simulated = weatherproof.simulate("decay", target="fortran_cpu_f32")
    assert simulated.dataset["q"].dtype == np.float32
    with pytest.raises(weatherproof.WeatherproofError, match="float32 underflows"):
        weatherproof.simulate("decay", {"rate": 1e-50}, target="fortran_cpu_f32")
    kernel = weatherproof.load("decay", "fortran_cpu_f32")
    assert np.array_equal(kernel(kernel.initial())["q"], simulated.dataset["q"][-1])


def test_column_physics_that_iterates_passes(empty):
    run = empty.run("saturation_adjustment", targets=["fortran_cpu_f32"])
    assert run.statuses == {"harness": "pass", "saturation_adjustment": "pass"}


@pytest.mark.parametrize("doomed", ["", "tests: {stops: {cases: bad, xfail: non-finite}}"])
def test_a_spec_needs_a_test_that_can_fail_in_float32(empty, doomed):
    tests = TESTS.replace("cases: base\n", "cases: base\n    needs: float64\n")
    tests = tests.replace("{cases: base,", "{cases: base, needs: float64,")
    write(empty, tests + f"\n```yaml\ncases: {{bad: {{}}}}\n{doomed}\n```\n" * bool(doomed))
    with pytest.raises(weatherproof.WeatherproofError, match="`require` needs float64"):
        narrowed(library(empty.root / "spec/decay"), "float32")
