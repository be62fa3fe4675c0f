"""How compiled code is called. Users' programs rest on all of this, so none of it may change."""

import re
import subprocess

import pytest

from tests.kernels.rig import compiled, profile
from weatherproof.conductor.releases.face import Face
from weatherproof.conductor.releases.header import print_header
from weatherproof.conductor.releases.wrapper import STATUSES, print_wrapper
from weatherproof.kernels.backend import backend_for
from weatherproof.kernels.external.describing import describe
from weatherproof.kernels.narrowing import narrowed

PROBLEM = """
x = axis(cells=4, length=1, boundary=even)
speed: Real["1"] = 1
loss: Real["1"] = 0.5
source: Cell["1"] = x
q0: State[Cell["1"]] = x
flow: State[XFace["1"]] = 0

def change(q, flow, speed):
    return q + speed * (flow[i + 1/2] - flow[i - 1/2]) + q[i - 1]

def step(state, t, dt, n):
    q, flow = state
    return change(q, flow, speed) * loss + source, flow

"""
FIXED = 'integrate(step, steps=1, dt=1 * "s")'
ADAPTIVE = 'integrate(step, until=1 * "s", dt=lambda state: max(state[0]) * "s")'
COMPONENT = "def scale(a, by):\n    return a * by"
APPLIED = 'x = axis(4, 1, periodic)\nby: Real["1"] = 2\na: Cell["1"] = x\nr0 = apply(scale, a, by)'


@pytest.fixture(scope="module")
def schemes(tmp_path_factory):
    return {
        "fixed": compiled(tmp_path_factory.mktemp("spec"), PROBLEM + FIXED),
        "adaptive": compiled(tmp_path_factory.mktemp("spec"), PROBLEM + ADAPTIVE),
        "component": compiled(tmp_path_factory.mktemp("spec"), COMPONENT, applied=APPLIED),
    }


def source(scheme, target):
    chosen = profile(target, precision=scheme.precision)
    return backend_for(chosen).generate(scheme.kernel.program, None, chosen)


def plainly(code):
    """On one line, with no comments."""
    return " ".join(re.sub(r"(!|//).*|&$", "", code, flags=re.MULTILINE).split())


def prototypes(real, quiet):
    return [
        (
            "int drawn_initialise(void **handle, const int64_t cells[3], const int64_t counts[2], "
            f"const {real} *scalars, const {real} *constants);"
        ),
        f"{quiet} drawn_import_state(void *handle, int64_t length, const {real} *values);",
        (
            "int drawn_advance(void *handle, int64_t steps, int64_t *done, double *time, "
            "double *dt, double until);"
        ),
        f"{quiet} drawn_export_state(void *handle, int64_t length, {real} *values);",
        f"{quiet} drawn_finalise(void *handle);",
    ]


def types(prototype):
    """Its result, its name, and its parameters' types."""
    result, name, listed = re.fullmatch(r"(\w+) (\w+) ?\((.*)\).*", prototype).groups()
    listed = re.sub(r"\b(Index|long)\b", "int64_t", re.sub(r"(\w+)\[\d\]", r"*\1", listed))
    words = r"const|void|int64_t|double|float|\*"
    return result, name, [re.findall(words, parameter) for parameter in listed.split(",")]


@pytest.mark.parametrize(("precision", "real"), [("float64", "double"), ("float32", "float")])
def test_the_header_and_both_back_ends_have_the_five_routines(schemes, tmp_path, precision, real):
    scheme = narrowed(schemes["fixed"], precision)
    for cuda, quiet in ((False, "void"), (True, "int")):
        header = plainly(print_header(Face(scheme), cuda=cuda))
        assert f"typedef {real} drawn_real; {' '.join(prototypes('drawn_real', quiet))}" in header

    host = plainly(source(scheme, "cpp_gpu")["kernel.cu"].decode())
    found = re.findall(r"int drawn_\w+\(.*?\)", host)
    assert list(map(types, found)) == list(map(types, prototypes(real, "int")))

    (tmp_path / "kernel.f90").write_bytes(source(scheme, "fortran_cpu")["kernel.f90"])
    command = ["gfortran", "-fsyntax-only", "-fc-prototypes", "kernel.f90"]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    found = re.findall(r"(?m)^\w+ drawn_.*", said)

    def bare(prototype):
        """gfortran has its own view of what is constant, and of how deep a handle is."""
        result, name, parameters = types(prototype)
        kept = ([word for word in one if word != "const"] for one in parameters)
        return result, name, [one[:2] for one in kept]

    assert sorted(map(bare, found)) == sorted(map(bare, prototypes(real, "void")))


def test_values_are_packed_in_this_order(schemes):
    face = Face(schemes["fixed"])
    lists = (face.scalars, face.constants, face.inputs, face.outputs)
    state = ["q0(nx)", "flow(nx + 1)"]
    found = [[one.shaped for one in arguments] for arguments in lists]
    assert found == [["speed", "loss"], ["source(nx)"], state, state]


@pytest.mark.parametrize(
    ("kind", "initialise", "call"),
    [
        ("fixed", "nx, speed, loss, source, dt, status", "advance(self, q0, flow, status, steps)"),
        (
            "adaptive",
            "nx, speed, loss, source, status",
            "advance(self, q0, flow, until, status, steps)",
        ),
        ("component", "nx, status", "apply(self, a, by, r0, status)"),
    ],
)
def test_the_fortran_type_of_a_release(schemes, kind, initialise, call):
    scheme = schemes[kind]
    code = plainly(print_wrapper(Face(scheme), source(scheme, "fortran_cpu")["kernel.f90"]))
    routines = ("initialise", call.partition("(")[0], "finalise")
    for expected in (
        "module wp_drawn use",
        "public :: drawn_t, drawn_real, drawn_message",
        " ".join(f"procedure :: {name} => scheme_{name}" for name in routines),
        f"subroutine scheme_initialise(self, {initialise})",
        f"subroutine scheme_{call}",
        "subroutine scheme_finalise(self)",
        "function drawn_message(status)",
    ):
        assert expected in code
    clock = "integer(c_int64_t) :: steps = 0 real(c_double) :: time = 0, dt = 0"
    assert (clock in code) == (kind != "component")
    for status, word in ((-1, "memory"), (-2, "shape"), (-3, "initialised")):
        assert word in STATUSES[status]


def test_a_plain_routine(schemes):
    fortran, cuda = (
        plainly(describe(schemes["fixed"].kernel.program, profile(target), ["change"]).skeleton)
        for target in ("fortran_cpu", "cpp_gpu")
    )
    assert "module drawn_routines" in fortran and "namespace drawn_routines" in cuda
    assert (
        "subroutine change(q, flow, speed, result, status, message) "
        "real(dp), intent(in) :: q(0:) real(dp), intent(in) :: flow(:) "
        "real(dp), intent(in) :: speed real(dp), intent(out) :: result(:) "
        "integer, intent(out) :: status character(len=*), intent(inout) :: message"
    ) in fortran
    assert (
        "int change( weatherproof::In<double, 1> q, weatherproof::In<double, 1> flow, "
        "double speed, weatherproof::Out<double, 1> result, weatherproof::Message& message)"
    ) in cuda
