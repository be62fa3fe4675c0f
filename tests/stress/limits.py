"""Go past every stated limit under a cap on memory, and print what each refusal says.

    python -m tests.stress.limits

Each attempt stands under the first cell of its row in the manual.
"""

import asyncio
import io
import json
import os
import resource
import struct
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import netCDF4
import numpy as np

import weatherproof
from tests.kernels.language.rig import ANY_TEST, compiled, write_spec
from weatherproof.actors.probes import jobs
from weatherproof.actors.probes.outputs import read_outputs
from weatherproof.actors.probes.plans import load_checks
from weatherproof.actors.probes.terms import UnavailableError
from weatherproof.cluster import toolchain
from weatherproof.cluster.lease import open_lease
from weatherproof.conductor.planning.project import Project
from weatherproof.conductor.trials.table import read_results
from weatherproof.conductor.trials.tasks import freeze
from weatherproof.kernels.cases import prepare, require_room_for_all
from weatherproof.kernels.external import read_sources
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Job, JobResult
from weatherproof.schemas.llm import read_config
from weatherproof.schemas.sites import Site, load_sites
from weatherproof.schemas.trials import Task

MEMORY, CPU_SEC = 1 << 30, 120
ENDLESS = Path("/dev/zero")
HEAD = """\
nx: Int = 8
nz: Int = 4
steps: Int = 1
x = axis(cells=nx, length=1, boundary=periodic)
z = axis(cells=nz, length=1, boundary=even)
u: State[Cell["1"]] = 1 + x * z
integrate(lambda u, t, dt, n: u, steps=steps, dt=1 * "s")
"""
NEWTON = "s = u\nfor _ in range({}):\n    s = s / 2 + 1 / s\n    if s < 0: break\n"
FIGURE = "{case: base, quantity: u, path: a.png, caption: u}"
CHECKS = "probe_version: 1\nprobes: [%s]\n"
CHECKS += "candidate: {program: a.py, function: f, returns: [y], files: [%s]}\n"
CHECKS += "checks: [{id: a, pattern: relation, equation: '%s', tolerance: 0.1}]"


def file(name, content="", size=0):
    """With ``size``, it is filled with zeros that take no room on the disk."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.truncate(path, size or path.stat().st_size)
    return path


def files(folder, count, suffix="", size=0, text=""):
    first = file(f"{folder}/0{suffix}", text, size)
    for number in range(1, count):
        os.link(first, f"{folder}/{number}{suffix}")
    return Path(folder)


def endless(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).unlink(missing_ok=True)
    Path(name).symlink_to(ENDLESS)
    return Path(name)


def many(form, count):
    return ", ".join(form.replace("#", str(number)) for number in range(count))


def spec(code="", case="", tests=ANY_TEST, spec_id="big"):
    tests = tests.replace("base: {}", f"base: {{{case}}}")
    return write_spec(Path("spec"), spec_id, HEAD + code, tests=tests)


def set_up(*parts, **named):
    """What `run` does before any job."""
    scheme = compiled(spec(*parts, **named))
    require_room_for_all(scheme)
    prepare(scheme, scheme.cases[0])


def simulate(code="", every=None, **parameters):
    weatherproof.simulate(spec(code), parameters, every=every, target="numpy_cpu")


def starting_from(code, value, **parameters):
    simulate(code.replace("s = u", "s = 1 + x * z"), u=value, **parameters)


def paper(text):
    set_up(tests=f"{ANY_TEST}\npaper: {{{text}}}")


def unwritten_field():
    with netCDF4.Dataset(file("spec/big/a.nc"), "w") as dataset:
        dataset.createDimension("x", 10**10)
        dataset.createVariable("v", "f8", ("x",), chunksizes=[1]).units = "1"


def png(side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return file("a.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT") + chunk(b"IEND"))


def checks(listed="", probes="{a: 1}", equation="y = a"):
    file("a.py", "def f(a): return a")
    return load_checks(file("checks.yaml", CHECKS % (probes, listed, equation)))


def broad_array():
    archive = io.BytesIO()
    np.savez_compressed(archive, y=np.zeros(5_000_001, "i1"))
    return archive.getvalue()


def units(**physics):
    return weatherproof.check_units({"physics": physics})


def job(script, setup=(), **limits):
    async def run():
        async with open_lease("here", Site(toolchains={"only": {"setup": setup}})) as lease:
            commands = [("sh", "-c", script)]
            return await lease.run(Job(job_id="a", kind="run", commands=commands, **limits))

    return asyncio.run(run())


def setup(line, **limit):
    with mock.patch.multiple(toolchain, **limit):
        job("true", [line])


HOLD_32_MIB = "dd if=/dev/zero bs=32M count=1 | sleep 600"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
FAN_OUT = "def f0(v): return v\n"
FAN_OUT += "".join(f"def f{n + 1}(v): return f{n}(v) + f{n}(v)\n" for n in range(25))
HOARD = "v = [sin(m * x * z) for m in range(200)]\n"
TASK = {"id": "a", "brief": "a", "checks": "checks.yaml", "hidden": "checks.yaml"}
CASE, SPEC, FILE = "case_too_large", "spec_too_large", "file_too_large"
SETUP = "toolchain_setup_failed"
TESTS, SOURCE, FORMULA = "tests_too_many", "source_too_large", "formula_too_large"

# Each attempt has its reason code, words of its message, and what to do.
# fmt: off
ATTEMPTS = {
    "a spec's file; an id": [
        (FILE, "1,048,576", lambda: compiled(endless(spec() / "controlled_spec.md").parent)),
        (FILE, "1,048,576", lambda: compiled(endless(spec() / "deps.yaml").parent)),
        (FILE, "1,048,576", lambda: compiled(endless(spec() / "tests.md").parent)),
        ("metadata_invalid", "54", lambda: set_up(spec_id="a" * 55)),
    ],
    "cases (sweeps expanded), metrics, tests": [
        (TESTS, "1,000 cases", lambda: set_up(case=f"nx: [{many('#', 1001)}]")),
        (TESTS, "1,000 cases", lambda: set_up(tests=ANY_TEST.replace(
            "base: {}", f"base: &all {{nx: [{many('#', 999)}]}}, {many('c#: *all', 99)}"))),
        (TESTS, "1,000 metrics", lambda: set_up(tests=f"metrics: {{{many('m#: 1', 1001)}}}")),
        (TESTS, "1,000 tests", lambda: set_up(tests=f"tests: {{{many('t#: 1', 1001)}}}")),
    ],
    "a paper's claims; its figures; an image": [
        (TESTS, "100 claims", lambda: paper(
            f"claims: {{{many('c#: {case: base, quantity: t, value: 1}', 101)}}}")),
        (TESTS, "20 figures", lambda: paper(f"figures: {{{many('f#: ' + FIGURE, 21)}}}")),
        (FILE, "4,194,304", lambda: (
            file("spec/big/a.png", size=1 << 36), paper(f"figures: {{f: {FIGURE}}}"))),
    ],
    "a spec's NetCDF files together; the values taken from them": [
        (FILE, "16,777,216", lambda: (
            file("spec/big/a.nc", size=1 << 36), set_up('v = saved("a.nc", "v")'))),
        (SPEC, "2,097,152", lambda: (unwritten_field(), set_up('v = saved("a.nc", "v")'))),
    ],
    "a case's values, a test's requirements": [
        (TESTS, "100 parameters", lambda: set_up(case=many("p#: 1", 101))),
        (TESTS, "100 requirements", lambda: set_up(
            tests=ANY_TEST.replace("n >= 1", many("n > #", 101)))),
    ],
    "operations, with calls and plain loops written out": [
        (SPEC, "100,000", lambda: set_up(FAN_OUT + "v = f25(u)")),
    ],
    "nesting of expressions and calls": [
        (SPEC, "120", lambda: set_up("v = " + "-" * 130 + "u")),
        (SPEC, "", lambda: set_up("v = " + "-" * 100_000 + "u")),
    ],
    "a vector, or a `range` with no `break`": [
        ("bad_loop", "256", lambda: set_up("v = range(10**12)")),
        (SPEC, "256", lambda: set_up("v = range(200)\nw = [v for m in v]")),
        (SPEC, "8", lambda: set_up("v = " + "[" * 9 + "1" + "]" * 9)),
    ],
    "rounds of a loop, times those of the loops around it": [
        ("bad_loop", "100,000", lambda: set_up(NEWTON.format(100_001))),
    ],
    "one offset; a chain of them past a wall": [
        (SPEC, "16", lambda: set_up("v = u[i + 10**9]")),
        ("bad_case", "64", lambda: set_up("v = u" + "[k + 16]" * 5)),
    ],
    "an exponent of a unit": [("unit_out_of_range", "100", lambda: set_up('v = 2 * "m101"'))],
    "cells of a grid; steps of a run": [
        (CASE, "134,217,728", lambda: simulate(nx=10**6, nz=10**6)),
        (CASE, "1,000,000,000", lambda: simulate(steps=10**9 + 1)),
    ],
    "A case's fields": [
        (CASE, "the fields would take about 4.29 GB", lambda: simulate(nx=2**27, nz=1)),
        (CASE, "the fields would take", lambda: set_up(case="nx: 10000, nz: 10000")),
    ],
    "Its kept states and frames": [
        (CASE, "100,001 kept states", lambda: simulate(nx=1000, steps=100_000, every=1)),
        (CASE, "100,000,001 frames", lambda: simulate(steps=10**8, every=99_999_989)),
    ],
    "All the cases of a spec": [
        (CASE, "cases before it", lambda: set_up(case=f"nx: 10**6, steps: [{many('1', 50)}]")),
    ],
    "Working out a start state, a metric or a requirement": [
        (CASE, "set-up or a test would take", lambda: starting_from(
            HOARD, "sum(v) * max(v)", nx=1000, nz=1000)),
        (CASE, "operations", lambda: starting_from(NEWTON.format(100_000), "s", nx=10**6)),
        (CASE, "operations", lambda: starting_from(
            "s = 0\nfor k in upward(z):\n    s = s[k - 1] + z" + " * z" * 50, "s", nx=1, nz=4e6)),
    ],
    "Any other text file that you write": [
        (FILE, "4,194,304", lambda: load_sites(ENDLESS)),
        (FILE, "4,194,304", lambda: weatherproof.check_cfl(ENDLESS)),
        (FILE, "4,194,304", lambda: load_checks(ENDLESS)),
        (FILE, "4,194,304", lambda: read_results(ENDLESS)),
        (FILE, "4,194,304", lambda: (endless("spec/targets/t.yaml"), Project(None).target("t"))),
        (FILE, "4,194,304", lambda: read_sources(endless("own/binding.yaml").parent)),
        ("llm_config_invalid", "4,194,304", lambda: read_config(ENDLESS)),
    ],
    "Nesting of YAML or JSON": [
        ("yaml_too_deep", "100", lambda: load_sites(file("a", "[" * 10**6))),
        ("yaml_too_deep", "100", lambda: weatherproof.check_cfl(file("a", '{"a": ' * 10**5))),
    ],
    "Its values, with aliases expanded": [
        ("yaml_too_large", "200,000", lambda: load_sites(file("a", LAUGHS))),
        ("yaml_too_large", "200,000", lambda: set_up(tests=LAUGHS)),
    ],
    "A figure for `check`": [
        (FILE, "67,108,864", lambda: weatherproof.figure_diff(ENDLESS, ENDLESS)),
        (FILE, "50,000,000", lambda: weatherproof.figure_diff(png(8000), "a.png")),
        (FILE, "50,000,000", lambda: weatherproof.figure_diff(png(10**6), "a.png")),
    ],
    "A SimSpec's constants, equations or variables": [
        (FORMULA, "1,000", lambda: units(constants=[{"name": f"c{n}"} for n in range(1001)])),
        (FORMULA, "100,000", lambda: units(governing_equations=[{"sympy": "a" * 9000}] * 12)),
    ],
    "One of its formulas; its code": [
        ("fail", "10,000", lambda: units(governing_equations=[{"sympy": "a+" * 5001 + "a"}])),
        ("fail", "100,000", lambda: weatherproof.check_units(
            {"primitives": [{"name": "f", "code": "a = 1\n" * 20_000}]})),
    ],
    "A line of telemetry": [
        ("warn", "1,048,576", lambda: weatherproof.check_conservation(
            file("a", "step,mass\n0,1\n" + "1" * 2**21 + "\n1,1\n"))),
        (FILE, "256 MiB", lambda: weatherproof.check_conservation(ENDLESS)),
    ],
    "A folder for `--source`": [
        (FILE, "8,388,608", lambda: read_sources(files("own", 1, ".f90", 1 << 36))),
        (SOURCE, "2,000", lambda: read_sources(files("own", 2001, ".f90"))),
        (SOURCE, "33,554,432", lambda: read_sources(files("own", 6, ".f90", text="!" * 7**8))),
        (SOURCE, "20,000", lambda: read_sources(files("own", 20_001))),
    ],
    "A check file's probes; terms of a formula": [
        ("checks_invalid", "64", lambda: checks(probes=many("{a: #}", 65))),
        (FORMULA, "2,000", lambda: checks(equation=f"y = [{many('a * #', 900)}]")),
    ],
    "The files of a program to probe": [
        (FILE, "1,000", lambda: jobs.pack(checks(files("b", 1001)).file.candidate, Path("a.py"))),
        (FILE, "64 MiB", lambda: jobs.pack(
            checks(files("b", 9, size=1 << 23)).file.candidate, Path("a.py"))),
    ],
    "Its output": [
        ("too_large", "128 MiB", lambda: read_outputs("a.csv", bytes(2**27 + 1), ["y"])),
        ("too_large", "5,000,000", lambda: read_outputs("a.npz", broad_array(), ["y"])),
    ],
    "A trial's program": [
        (FILE, "200,000", lambda: (
            checks(), endless("b.py"), freeze(Task(program="b.py", **TASK), Path()))),
    ],
    "A case, a lint or a build": [
        ("time_limit", "", lambda: job("sleep 600", time_limit_sec=0.1)),
        ("memory_limit", "", lambda: job(HOLD_32_MIB, memory_limit_mb=24)),
    ],
    "A toolchain's `setup`": [
        (SETUP, "time_limit", lambda: setup("sleep 600", SETUP_LIMIT_SEC=0.1)),
        (SETUP, "memory_limit", lambda: setup(HOLD_32_MIB, SETUP_LIMIT_BYTES=24 << 20)),
    ],
    "Each stream of a command, in the log": [
        ("finished", f"[{2**29 - 2**18} bytes left out]", lambda: job("head -c 512M /dev/zero")),
    ],
}
# fmt: on


def outcome(attempt):
    try:
        result = attempt()
    except WeatherproofError as error:
        return error.problem.reason, f"{error.problem.message}; {error.problem.hint}"
    except UnavailableError as error:
        return error.why, str(error)
    if isinstance(result, JobResult):
        return result.ending, result.commands[-1].stdout.strip("\0")
    return (result["status"], json.dumps(result)) if isinstance(result, dict) else ("taken", "")


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SEC, CPU_SEC))
    for row, attempts in ATTEMPTS.items():
        for _, _, attempt in attempts:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                reason, message = outcome(attempt)
            usage = resource.getrusage(resource.RUSAGE_SELF)
            # ru_maxrss would start from the size of the process that started this one.
            peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
            spent = {"cpu_sec": usage.ru_utime + usage.ru_stime, "peak_mb": int(peak_kib) >> 10}
            print(
                json.dumps({"row": row, "reason": reason, "message": message} | spent), flush=True
            )


if __name__ == "__main__":
    main()
