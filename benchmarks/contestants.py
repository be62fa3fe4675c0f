"""The two sides of a race, each of which advances one start state and says how long it took."""

import json
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import weatherproof
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.project import DEFAULT_TARGET, Project
from weatherproof.conductor.simulating import case_from
from weatherproof.kernels.cases import prepare
from weatherproof.kernels.fortran.backend import ENVIRONMENT
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.protocol import decode_states, encode_case

TOLERANCE = 1e-10
"""In any cell, as a part of the field's largest magnitude."""

_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def difference(ours, theirs):
    """The largest in any cell of any field, on the scale of TOLERANCE; infinite if unlike."""
    if [a.shape for a in ours] != [b.shape for b in theirs]:
        return math.inf
    if not all(np.isfinite(field).all() for field in (*ours, *theirs)):
        return math.inf
    pairs = zip(ours, theirs, strict=True)
    return max(float(abs(a - b).max() / (abs(a).max() or 1e-300)) for a, b in pairs)


def _environment(threads):
    """Both sides get huge pages."""
    return os.environ | ENVIRONMENT | {"OMP_NUM_THREADS": str(threads)}


@cache
def runner_of(spec, vector_maths):
    """The binary that `simulate` builds. Sizes reach it only when it runs."""
    target, workspace = DEFAULT_TARGET, Path(tempfile.mkdtemp(dir=".")).absolute()
    if vector_maths:
        target, usual = "vector", (LIBRARY.parent / "targets" / f"{target}.yaml").read_text()
        Path("spec/targets").mkdir(parents=True, exist_ok=True)
        changed = usual.replace(DEFAULT_TARGET, target) + "vector_maths: true\n"
        Path(f"spec/targets/{target}.yaml").write_text(changed)
    run = weatherproof.simulate(spec, target=target, workspace=workspace)
    if run.status != "pass":
        sys.exit(f"{spec} does not pass: {run.findings}")
    (runner,) = workspace.glob(f"pipelines/{spec}/*/*/binary/*/runner")
    return runner


class Ours:
    """One case, with the frames that a long run has."""

    def __init__(self, spec, parameters, steps, *, vector_maths=False):
        project = Project()
        root = project.find(spec)
        scheme = compile_spec(root, resolve(project.catalog, [root]), case_from(parameters)).scheme
        self._inputs = inputs = prepare(scheme, scheme.cases[0], steps=steps, capture=0).inputs
        self.spec, self._program = spec, scheme.kernel.program
        self.steps, self.dt = steps, inputs.schedule.dt
        self.cell_steps = math.prod(inputs.cells) * steps
        self._folders, self.vector_maths = [], vector_maths

    def runner(self):
        return runner_of(self.spec, self.vector_maths)

    @property
    def start(self):
        return [field.squeeze() for field in self._inputs.arguments]

    @start.setter
    def start(self, fields):
        pairs = zip(fields, self._inputs.arguments, strict=True)
        self._inputs = replace(self._inputs, arguments=[a.reshape(b.shape) for a, b in pairs])

    def _places(self, count):
        while len(self._folders) < count:
            self._folders.append(tempfile.TemporaryDirectory(dir="."))
            Path(self._folders[-1].name, "case.bin").write_bytes(encode_case(self._inputs))
        return [Path(folder.name) for folder in self._folders[:count]]

    def rate(self, threads, copies=1):
        """Cell-steps a second, summed over copies that run at once, by the harness's clock."""
        places, argv = self._places(copies), [self.runner()]
        running = [subprocess.Popen(argv, cwd=at, env=_environment(threads)) for at in places]
        if any(codes := [process.wait() for process in running]):
            sys.exit(f"{self.spec} ended with {codes}")
        reports = [json.loads((at / "run.json").read_text()) for at in places]
        if any(report["threads"] != threads for report in reports):
            sys.exit(f"{self.spec} did not run on {threads} threads")
        for at in places:
            last = (at / "frames.csv").read_text().splitlines()[-1]
            if last.split(",")[1:3] != [str(self.steps), "0"]:
                sys.exit(f"{self.spec} did not take its {self.steps} steps: {last}")
        return sum(self.cell_steps / report["seconds"] for report in reports)

    def answer(self):
        data = (self._places(1)[0] / "states.bin").read_bytes()
        end = decode_states(data, self._program, self._inputs.cells)[-1]
        return [field.squeeze() for field in end.fields.values()]

    def copies_held(self):
        """Peak resident memory over the size of the state."""
        # A child's peak starts from its parent's size, so the parent must be small.
        argv = [sys.executable, "-S", "-c", _PEAK_KIB, self.runner()]
        kib = subprocess.check_output(argv, cwd=self._places(1)[0], env=_environment(1))
        return 1024 * int(kib) / sum(field.nbytes for field in self.start)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for folder in self._folders:
            folder.cleanup()


class Peer:
    """A long-lived peers.py. Between requests it uses no processor."""

    def __init__(self, python, name, threads):
        self.name = name
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("peers.py"), name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=_environment(threads) | {"TMPDIR": str(Path.cwd())},
        )

    def send(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)

    def receive(self):
        if not (line := self._process.stdout.readline()):
            sys.exit(f"{self.name} stopped, for the reason above")
        return json.loads(line)

    def ask(self, *request):
        self.send(*request)
        return self.receive()

    def answer(self, variant):
        self.ask("save", variant, "answer.npz")
        with np.load("answer.npz") as stored:
            return list(stored.values())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
