"""Faults planted in generated source, each of which a device might run without complaint."""

import re

import numpy as np
import pytest

from tests.kernels.cuda.rig import Built
from tests.kernels.rig import assert_same, attempt, compiled, inputs_of, interpret, library
from tests.kernels.small_specs import problem

SCHEME = library("advdiff1d_linear")
INPUTS = inputs_of(SCHEME, at_most=2)


def planted(folder, file, pattern, replacement, scheme=SCHEME):
    def edit(source):
        text, count = re.subn(pattern, replacement, source[file].decode())
        assert count, f"{file} has no {pattern}"
        return source | {file: text.encode()}

    return Built(scheme, folder, edit=edit, flags=("-O0",))


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "report"),
    [
        ("kernel.cuh", r"seat\.idle \|\| ", "", r"AddressSanitizer.*compute_u_next"),
        ("kernel.cuh", r"\[i\+1\]", "[i + 100000000]", "an access is out of bounds"),
        ("kernel.cuh", r"\[i\+1\]", "[int(i) * 2000000000]", "integer overflow|out of bounds"),
        (
            "kernel.cu",
            r"void step\(\) \{",
            r"\g<0> f.u.values[0] += 0;",
            "a device pointer is used on the host",
        ),
        (
            "kernel.cu",
            r"void step\(\) \{",
            r"\g<0> static double here[999]; f.u_next.values = here;",
            "a kernel is given a host pointer",
        ),
        ("kernel.cu", "sweep<256, 1>", "sweep<2048, 1>", "a launch has an illegal shape"),
        ("host.cuh", "cudaMemcpyDeviceToHost", "cudaMemcpyHostToDevice", "cudaErrorInvalidValue"),
    ],
    ids=[
        "just out of bounds",
        "far out of bounds",
        "a 32-bit index",
        "device pointer on the host",
        "host pointer on the device",
        "illegal launch",
        "copy the wrong way",
    ],
)
def test_a_fault_stops_the_run_and_is_named(file, pattern, replacement, report, tmp_path):
    result = attempt(*planted(tmp_path, file, pattern, replacement).prepared(INPUTS))
    assert result.ending == "failed"
    assert re.search(report, result.commands[-1].stderr, re.DOTALL), result.commands[-1].stderr


def test_a_lane_that_misses_a_shuffle_is_named(tmp_path):
    scheme = compiled(tmp_path, problem(["w = exp(exp(q0))"], "w[i + 1] + w"))
    built = planted(
        tmp_path, "kernel.cuh", r"const bool owned.*", r"\g<0> if (!owned) return;", scheme
    )
    result = attempt(*built.prepared(inputs_of(scheme)))
    assert "a lane misses a shuffle" in result.commands[-1].stderr


def test_an_unwritten_cell_is_not_a_number(tmp_path):
    found = planted(tmp_path, "kernel.cuh", r"seat\.idle \|\|", r"\g<0> seat.a == 3 ||").run(INPUTS)
    assert np.flatnonzero(np.isnan(found.states[1]["u"])).tolist() == [3]


def test_a_halo_that_is_not_filled_is_not_a_number(tmp_path):
    found = planted(tmp_path, "kernel.cuh", r"layer <= 1", "layer < 1").run(INPUTS)
    assert np.isnan(found.states[1]["u"]).sum() == 2


@pytest.mark.parametrize("side", ["+", "-"])
def test_an_in_place_race_shows_though_one_order_of_threads_would_hide_it(side, tmp_path):

    scheme = compiled(tmp_path, problem([], f"q0[i {side} 1]"))
    in_place = r"q0_next\[grid.xy\(i, j\)\] ="
    built = planted(
        tmp_path, "kernel.cuh", in_place, r"\g<0> const_cast<double*>(q0)[grid.xy(i, j)] =", scheme
    )
    inputs = inputs_of(scheme)
    with pytest.raises(AssertionError, match="q0 at frame 1"):
        assert_same(built.run(inputs), interpret(scheme, inputs))
