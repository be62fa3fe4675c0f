"""Routines for any function: each prints its arguments, and reads back what the interpreter says.

The interpreter is given only what the routine was, with NaN beyond, so a short halo shows.
"""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tests.kernels.cuda.rig import EMULATED, toolbox
from tests.kernels.rig import Run, execute
from weatherproof.kernels import protocol
from weatherproof.kernels.backend import backend_for
from weatherproof.kernels.cuda import routines as cuda
from weatherproof.kernels.cuda.source import MAIN, generate
from weatherproof.kernels.cuda.text import Names as CudaNames
from weatherproof.kernels.fortran import routines as fortran
from weatherproof.kernels.fortran.interface import ENTRY_POINTS
from weatherproof.kernels.fortran.main import harness_source
from weatherproof.kernels.fortran.module import print_module
from weatherproof.kernels.fortran.text import Text
from weatherproof.kernels.lowering import lower
from weatherproof.kernels.lowering.terms import axes_of
from weatherproof.kernels.reference.interpreter import Interpreter
from weatherproof.kernels.reference.layout import Layout
from weatherproof.schemas.graph import Input
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.targets import Lowering
from weatherproof.schemas.telemetry import FRAMES_FILE

_MARGIN = 40


@dataclass(frozen=True)
class _Seen(Layout):
    """The grid as a routine sees it, with as many cells and faces as its arrays have."""

    counts: dict = field(default_factory=dict)

    def count(self, place, axis):
        letter = place[axis]
        return self.counts.get((axis, letter)) or super().count(place, axis)


def answer(signature, program, number, arrays):
    """The status and the outputs, from arrays in (z, y, x) order."""
    counts = {}
    for argument, array in zip(signature.arguments, arrays, strict=True):
        for axis in axes_of(argument.place):
            counts[axis, argument.place[axis]] = array.shape[2 - axis] - sum(argument.halo[axis])
    cells = [
        counts.get((a, "c")) or counts.get((a, "f"), 2) - (signature.topology[a] == "w")
        for a in range(3)
    ]
    topology = "".join(
        kind if axis in signature.spanned or kind == "-" else "w"
        for axis, kind in enumerate(signature.topology)
    )
    for axis in (axis for axis in range(3) if signature.topology[axis] == "p"):
        counts.setdefault((axis, "f"), cells[axis])
    widest = max((max(map(max, one.halo)) for one in signature.inputs), default=0)
    layout = _Seen(topology, tuple(cells), min(2 * widest + 12, _MARGIN), counts=counts)

    nodes = [node for node in program.functions[number].nodes if isinstance(node, Input)]
    inputs = [layout.unknown(node.place) for node in nodes]
    for argument, array in zip(signature.inputs, arrays, strict=False):
        where, given = [slice(None)] * 3, array
        for axis in axes_of(argument.place):
            low, size = argument.halo[axis][0], array.shape[2 - axis]
            if topology[axis] == "p":
                inside = np.take(given, range(low, low + cells[axis]), axis=2 - axis)
                around = np.take(inside, range(-low, size - low), axis=2 - axis, mode="wrap")
                np.testing.assert_array_equal(given, around)
                given = inside
            else:
                where[2 - axis] = slice(layout.margin - low, layout.margin - low + size)
        inputs[argument.position][tuple(where)] = given
    interpreter = Interpreter(program.functions, layout, c_library=True)
    results = zip(interpreter.call(number, inputs), signature.outputs, strict=True)
    failed = [n for n, guard in enumerate(signature.guards, 1) if guard in interpreter.failed]
    return min(failed, default=0), [layout.interior(value, out.place) for value, out in results]


def asking_in_fortran(signatures):
    text, module = Text(), signatures[0].module
    text.line(f"module {module}", "use, intrinsic :: iso_c_binding, only: dp => c_double")
    text.line("implicit none", "contains")
    for signature in signatures:
        text.line(fortran.head(signature))
        fortran.print_arguments(text, signature)
        text.line(f'print *, "{signature.name}"')
        for argument in signature.arguments:
            text.line(f"print *, shape({argument.name})", f"print *, {argument.name}")
        text.line("flush(6)", "read *, status")
        text.line(*(f"read *, {output.name}" for output in signature.outputs), "end subroutine")
    text.line("end module")
    return str(text)


class Served:
    """A kernel whose ``found`` calls go to routines. ``homes`` define the signatures that it uses.

    A subclass builds ``runner`` in ``folder``, from ``source`` or else from routines that ask.
    """

    def __init__(self, scheme, found, folder, *, homes=(), source=None, **options):
        self.program, self.found, self.folder = scheme.kernel.program, found, Path(folder)
        self.monitors = scheme.monitors and scheme.monitors.program
        self.defined, self.asked = {}, 0
        for program, its in (*homes, (self.program, found)):
            for number, served in its.calls.items():
                self.defined.setdefault(served.signature.name, (served.signature, program, number))
        self.build(source, **options)

    def attempt(self, inputs, threads=1):
        (self.folder / "case.bin").write_bytes(protocol.encode_case(inputs))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        with subprocess.Popen(
            "./runner", cwd=self.folder, env=environment, text=True, **pipes
        ) as it:
            try:
                while name := it.stdout.readline().strip():
                    self._answer(it, *self.defined[name])
            except BaseException:
                it.kill()
                raise
            self.said = it.stderr.read()
        return it.returncode

    def _answer(self, process, signature, program, number):
        arrays = []
        for argument in signature.arguments:
            sizes = iter(map(int, process.stdout.readline().split()))
            shape = [1 if letter == "-" else next(sizes) for letter in argument.place]
            arrays.append(np.array(process.stdout.readline().split(), float).reshape(shape[::-1]))
        assert all(np.isnan(output).all() for output in arrays[len(signature.inputs) :])
        status, outputs = answer(signature, program, number, arrays)
        lines = [str(status), *(" ".join(map(repr, o.ravel().tolist())) for o in outputs)]
        print(*lines, sep="\n", file=process.stdin, flush=True)
        self.asked += 1

    def run(self, inputs, threads=1):
        assert self.attempt(inputs, threads) == 0, self.said
        frames = np.loadtxt(self.folder / FRAMES_FILE, delimiter=",", skiprows=2, ndmin=2)
        kept = (self.folder / "states.bin").read_bytes()
        states = protocol.decode_states(kept, self.program, inputs.cells)
        return Run(frames[:, 1:], [state.fields for state in states])


class InFortran(Served):
    def build(self, source, lowering=None):
        name, lowering = self.program.name, lowering or Lowering()
        plan = lower(self.program, lowering, self.found.calls)
        files = {
            "routines.f90": source or asking_in_fortran(self.found.signatures),
            "kernel.f90": print_module(plan, f"{name}_kernel", name, ""),
            "harness.f90": harness_source(),
        }
        main, tables = Text(), [f"kernel_t({', '.join(ENTRY_POINTS)})"]
        fortran.print_explained(main, f"{name}_kernel")
        main.line("program main", "use weatherproof_harness, only: kernel_t, serve")
        others = ", ".join(entry for entry in ENTRY_POINTS if entry != "advance")
        main.line(
            f"use {name}_kernel, only: {others}",
            "use explained, only: advance => advance_and_explain",
        )
        if self.monitors:
            files["monitors.f90"] = print_module(lower(self.monitors, lowering), "watch", "W", "")
            main.line("use watch, only: " + ", ".join(f"m_{n} => {n}" for n in ENTRY_POINTS))
            tables.append(f"kernel_t({', '.join(f'm_{n}' for n in ENTRY_POINTS)})")
        main.line(f"call serve({', '.join(tables)})", "end program")
        self.files = files | {"main.f90": str(main)}
        flags = ("-std=f2018", "-fopenmp", "-ffp-contract=off", "-fcheck=bounds,pointer,mem")
        command = ("gfortran", *flags, "all.f90", "-o", "runner")
        joined = {"all.f90": "".join(self.files.values()).encode()}
        execute(Job(job_id="", kind="build", commands=(command,), files=joined), self.folder)


_ASKING = r"""
#include <stdio.h>
#include <stdlib.h>
#include "routine.cuh"
using namespace weatherproof;

static void show(double value) { printf("\n%.17g\n", value); }
static void hear(double& value) { if (scanf("%lf", &value) != 1) exit(9); }

template <class Value, int Rank>
void show(Array<Value, Rank> array) {
  double* here = new double[array.count()];
  cudaMemcpy(here, array.values, 8 * array.count(), cudaMemcpyDeviceToHost);
  for (Index size : array.size) printf("%lld ", size);
  puts("");
  for (Index at = 0; at < array.count(); ++at) printf("%.17g ", here[at]);
  puts("");
  delete[] here;
}

template <int Rank>
void hear(Out<double, Rank> array) {
  double* here = new double[array.count()];
  for (Index at = 0; at < array.count(); ++at) hear(here[at]);
  cudaMemcpy(array.values, here, 8 * array.count(), cudaMemcpyHostToDevice);
  delete[] here;
}
"""


def asking_in_cuda(signatures):
    lines = [_ASKING]
    for signature in signatures:
        spelled = CudaNames()
        names = [spelled.of(argument, argument.name) for argument in signature.arguments]
        lines += [f"namespace {signature.module} {{ {cuda.head(signature)} {{"]
        lines += [f'puts("{signature.name}");', *(f"::show({name});" for name in names)]
        lines += ["fflush(stdout); double said; ::hear(said);"]
        lines += [f"::hear({name});" for name in names[len(signature.inputs) :]]
        lines += ["return int(said); } }"]
    return "\n".join(lines)


class InCuda(Served):
    def build(self, source, target=EMULATED, **options):
        tools = toolbox(target, **options)
        files = dict(generate(self.program, self.monitors, tools.target, self.found.calls))
        files[MAIN] += (source or asking_in_cuda(self.found.signatures)).encode()
        backend = backend_for(tools.target)
        environment = tools.site.compiler(backend.LANGUAGE).environment
        job = backend.build(files, tools).model_copy(update={"environment": environment})
        execute(job, self.folder)
