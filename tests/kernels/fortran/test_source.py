"""Whatever a legal spec holds, its Fortran passes the gates and computes the same."""

import numpy as np
import pytest

from tests.kernels.fortran.rig import CHECKED, Built, toolbox
from tests.kernels.rig import assert_same, compiled, execute, generate, inputs_of, interpret
from tests.kernels.small_specs import problem, with_guard_text
from weatherproof.kernels.fortran import backend
from weatherproof.schemas.targets import Lowering

AWKWARD = """
    u U θ Θ theta Δt é e _ _x x_ 变量 end do real subroutine block contains merge size modulo aint
    transfer huge self status handle values storage space skip front layer ni nx row_end halo_x i0
    dp c_loc partial partials aligned padded round_down take_2d swap_2d reserve_2d kept1 kept1_t
    view views show watch shown_step block_number low
    kept1_j pass1 first_i kernel_t storage_t drawn_kernel monitors main q0_next Q0 compute_q0_next
    fill_q0 Sqrt MAX Abs T DT N I J
""".split()  # noqa: SIM905
AWKWARD += ["long" * 30 + end for end in "ab"]


def agree(scheme, folder, slack=None, **options):
    built = Built(scheme, folder, Lowering(**options), CHECKED)
    inputs = inputs_of(scheme)
    expected = interpret(scheme, inputs)
    assert all(np.isfinite(field).all() for field in expected.states[-1].values())
    assert_same(found := built.run(inputs), expected, slack)
    return built, found


def test_awkward_names_of_parameters(tmp_path):
    declarations = [f'{name}: Real["1"] = {n}' for n, name in enumerate(AWKWARD)]
    lines = ["w = sqrt(abs(floor(q0)))", *(f"w = w / 2 + {name}" for name in AWKWARD)]
    agree(compiled(tmp_path, problem(lines, "w[i + 1] + w", declarations)), tmp_path)


def test_awkward_names_of_state(tmp_path):
    declarations = [f'{name}: State[Cell["1"]] = random({n})' for n, name in enumerate(AWKWARD)]
    lines = [f"w = sqrt(abs({' + '.join(AWKWARD)}))"]
    result = ", ".join(["w[j + 1] + w", *(f"{name}[i - 1]" for name in AWKWARD)])
    text = problem(lines, result, declarations, ", ".join(["q0", *AWKWARD]))
    agree(compiled(tmp_path, text), tmp_path)


@pytest.mark.parametrize(
    "value", ["sqrt(abs({0})) + {0} / 3", "{0} / 2 + {0}[i + 1] / 3", "q0 / 2 + max({0}) / 3"]
)
def test_awkward_names_of_locals_buffers_and_totals(value, tmp_path):
    pairs = zip(AWKWARD, ["q0", *AWKWARD], strict=False)
    lines = [f"{name} = {value.format(before)}" for name, before in pairs]
    agree(compiled(tmp_path, problem(lines, AWKWARD[-1])), tmp_path, store_above=0)


@pytest.mark.parametrize("name", ["monitors", "main", "weatherproof", "iso_c_binding", "z" * 54])
def test_awkward_spec_ids(name, tmp_path):
    agree(compiled(tmp_path, problem([], "q0[i + 1]"), name=name), tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "q0 < 2\nend module\n!$omp barrier\r#include 'x'",
        "$omp parallel " * 20,
        "'\" & \\",
        "allow(line-too-long) " + "x" * 400,
        "θ ≤ 1 \u202e\x00 round_down(x) &",
    ],
)
def test_the_text_of_a_guard_stays_in_its_comment(text, tmp_path):
    scheme = compiled(tmp_path, problem(["require(q0 < 2)"], "q0[i + 1]"))
    tools, program = toolbox(), scheme.kernel.program
    source = backend.generate(with_guard_text(program, text), scheme.monitors.program, tools.target)
    execute(backend.gate(source, tools.site.fortran), tmp_path / "gate")

    def code(files):
        return [line for line in files["kernel.f90"].splitlines() if not line.startswith(b"! ")]

    assert code(source) == code(generate(scheme, tools))


def test_a_very_long_expression(tmp_path):
    lines = ["w = q0", "for m in range(200):", "    for r in range(4):"]
    lines.append(f"        w = {'w / 2 + ' * 3}q0[i + 1] / (2 + m + r / 5) - w")
    agree(compiled(tmp_path, problem(lines, "w")), tmp_path)


def test_a_deep_expression_with_nowhere_to_break(tmp_path):
    agree(compiled(tmp_path, problem([], f"{'sqrt(abs(' * 20}q0{'))' * 20}")), tmp_path)


def test_extreme_constants_and_an_arm_that_is_never_chosen(tmp_path):
    lines = [
        'def ratio(a: Field["1"], b: Field["1"]):',
        "    return where(b > 0, a / b + sqrt(b - 1), 5e-324 * q0 + 1e-310)",
        "zero = extend(0 * q0)",
    ]
    result = "ratio(1, zero) + where(q0 > 2, 1.7976931348623157e308, -0.0)"
    agree(compiled(tmp_path, problem(lines, result)), tmp_path)


def test_a_failed_step_leaves_even_the_wall_faces_alone(tmp_path):
    faces = ['v: State[YFace["1"]] = 1 + random(2, x, y.faces)']
    text = problem(["require(v > 9)"], "q0, v[i + 1]", faces, "q0, v")
    _, found = agree(compiled(tmp_path, text), tmp_path)
    assert found.status == 1 and found.states[-1]["v"].min() >= 1


def test_a_loop_that_does_not_converge_fails_its_guard(tmp_path):
    lines = ["w = q0", "for _ in range(3):", "    w = w / 2", "    if w < 0.1:", "        break"]
    _, found = agree(compiled(tmp_path, problem(lines, "w")), tmp_path)
    assert found.status == 1


@pytest.mark.parametrize("forced", [0, 1])
def test_a_costly_arm_is_skipped_or_taken_in_every_stage(forced, tmp_path):
    lines = [
        "root = sqrt(1 + abs(q0))",
        "push = where(forced > 0, sqrt(root[i + 1] + root[j - 1]) / root, 0)",
        "stage = extend(q0 + (root[i - 1] - root[j + 1]) / 9 + push)",
        "require((stage[j - 1/2] + stage[j + 1/2]) / 2 < 99)",
    ]
    result = "sqrt(abs(stage))[j + 1] + sqrt(abs(stage))[i - 1] + root + push"
    scheme = compiled(tmp_path, problem(lines, result, [f'forced: Real["1"] = {forced}']))
    built, _ = agree(scheme, tmp_path, store_above=1, strip=3, band=2)
    assert built.source["kernel.f90"].count(b"      if (holds) then\n        !$omp simd") == 2
