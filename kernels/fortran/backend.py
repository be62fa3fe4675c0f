"""The ``fortran`` back end: its source bundle, and the commands that check, build and run it."""

import re
import shlex
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from weatherproof.kernels.backend import Files, Toolbox
from weatherproof.kernels.fortran.main import harness_source, print_main
from weatherproof.kernels.fortran.module import print_module
from weatherproof.kernels.lowering import lower
from weatherproof.kernels.lowering.columns import vectorise_across_columns
from weatherproof.kernels.lowering.opaque import Served
from weatherproof.kernels.lowering.record import RECORD, render
from weatherproof.kernels.lowering.several import plan_several
from weatherproof.kernels.lowering.sharing import are_fused, lower_monitors, show_new_state
from weatherproof.kernels.lowering.storage import share_storage
from weatherproof.schemas.compilers import FAMILIES
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import Program
from weatherproof.schemas.jobs import Compiler, Job, JobResult, Language
from weatherproof.schemas.targets import Target

LANGUAGE: Language | None = "fortran"
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""Large fields get huge pages, as NumPy's do. Any C library but a recent glibc ignores it."""

_ORDER = ("kernel.f90", "monitors.f90", "harness.f90", "main.f90")
_BINARY = "runner"
_LIBRARY = "kernel.so"
_REPORT = "vectorised.txt"
_STRICT = (
    "-std=f2018", "-fopenmp", "-pedantic", "-Wall", "-Wno-unused-dummy-argument", "-Werror",
)  # fmt: skip


def generate(
    kernel: Program,
    monitors: Program | None,
    target: Target,
    calls: Mapping[int, Served] | None = None,
    endings: Sequence[tuple[str, str]] = (),
) -> Files:
    """``calls`` are left to routines. ``endings`` are modules, each with a routine to call last."""
    name = kernel.name
    plans = {"kernel": lower(kernel, target.lowering, calls or {})}
    vectorise_across_columns(plans["kernel"], target)
    share_storage(plans["kernel"])
    plans["kernel"].several = plan_several(plans["kernel"], target)
    if target.lowering.fuse_monitors and target.precision == "float64":
        show_new_state(plans["kernel"])
    purpose = f"{'One step' if kernel.stepping else 'The tested instances'} of {name}."
    files = {
        "kernel.f90": print_module(
            plans["kernel"], f"{name}_kernel", name, purpose, target.precision
        )
    }
    if monitors is not None:
        plans["monitors"] = lower_monitors(monitors, plans["kernel"], target.precision)
        purpose = f"What the critics watch in {name}."
        files["monitors.f90"] = print_module(plans["monitors"], "monitors", "_monitors", purpose)
    fused = monitors is not None and are_fused(plans["monitors"], plans["kernel"])
    files["harness.f90"] = harness_source()
    files["main.f90"] = print_main(plans, target.precision, endings, calls=bool(calls), fused=fused)
    options = target.lowering.model_dump() | {"store_above": target.lowering.threshold}
    options["vector_maths"] = target.vector_maths
    options["columns"] = next(iter(plans["kernel"].block.values()), 0)
    options["fuse_monitors"] = fused
    files[RECORD] = render(plans, options)
    return {file: text.encode() for file, text in files.items()}


def compiler_of(tools: Toolbox) -> Compiler:
    assert tools.site.fortran is not None, "preflight lets no site through without one"
    return tools.site.fortran


def _sources(source: Files) -> dict[str, bytes]:
    return {name: source[name] for name in _ORDER if name in source}


def linter() -> str:
    found = shutil.which("fortitude", path=sysconfig.get_path("scripts")) or shutil.which(
        "fortitude"
    )
    if found is None:
        hint = "install it beside Weatherproof: pip install fortitude-lint"
        raise WeatherproofError("linter_missing", "the Fortran linter is not installed", hint=hint)
    return str(Path(found).resolve())


def gate(source: Files, gfortran: Compiler | None) -> Job:
    files, checker = _sources(source), linter()
    commands = [(checker, "check", "--output-format=concise", *files)]
    if gfortran is not None:
        commands.append((gfortran.command, "-fsyntax-only", *_STRICT, *files))
    return Job(
        job_id="",
        kind="lint",
        commands=tuple(commands),
        files=files,
        readable=(checker, *(gfortran.readable if gfortran else ())),
    )


def flags_of(tools: Toolbox) -> tuple[str, ...]:
    compiler, chosen = compiler_of(tools), tools.flags
    family = FAMILIES[compiler.family]
    if isinstance(chosen, tuple):
        return (family.openmp, *chosen, *tools.target.flags)
    native = family.native.get(tools.site.machine.architecture, "")
    flags = f"{family.strict} {native}".split() if chosen == "strict" else family.checked.split()
    if compiler.family == "gfortran" and not tools.target.vector_maths:
        # Without its standard includes, gfortran never learns of glibc's vector routines.
        flags += ["-nostdinc", "-fintrinsic-modules-path", compiler.intrinsic_modules]
    return (family.openmp, *flags, *tools.target.flags)


def describe_tools(tools: Toolbox) -> str:
    compiler = compiler_of(tools)
    return shlex.join((compiler.family, compiler.version, *flags_of(tools)))


def build(source: Files, tools: Toolbox) -> Job:
    files, compiler = _sources(source), compiler_of(tools)
    tuned = [name for name in files if name in _ORDER[:2]]
    objects = [name.replace(".f90", ".o") for name in tuned]
    common = (compiler.command, *flags_of(tools))
    report = [f"-fopt-info-vec-optimized={_REPORT}"] * (compiler.family == "gfortran")
    least = "-Og" if compiler.family == "gfortran" else "-O1"
    quick = [least] * (tools.flags == "strict")  # the harness gains nothing from more
    return Job(
        job_id="",
        kind="build",
        commands=(
            (*common, *report, "-c", tuned[0]),
            *((*common, "-c", name) for name in tuned[1:]),
            (*common, *quick, *_ORDER[2:], *objects, "-o", _BINARY),
        ),
        files=files,
        outputs=(_BINARY, _REPORT),
        readable=compiler.readable,
    )


def build_library(source: Files, tools: Toolbox) -> Job:
    """The kernel alone, with the flags of its runner, for a process to load."""
    name, compiler = _ORDER[0], compiler_of(tools)
    return Job(
        job_id="",
        kind="build",
        commands=((compiler.command, *flags_of(tools), "-shared", "-fPIC", name, "-o", _LIBRARY),),
        files={name: source[name]},
        outputs=(_LIBRARY,),
        readable=compiler.readable,
    )


def build_notes(source: Files, result: JobResult, tools: Toolbox) -> dict[str, int]:
    """A compiler that gives up on a loop says nothing, so count those that it owns up to."""
    report = result.outputs.get(_REPORT, b"").decode(errors="replace")
    done = {int(line) for line in re.findall(r"kernel\.f90:(\d+):\d+: .*loop vectorized", report)}
    loops, first = [], None
    for number, line in enumerate(source["kernel.f90"].decode().splitlines(), 1):
        if line.lstrip().startswith("!$omp simd"):
            first = number
        elif first is not None and line.strip() == "end do":
            loops.append(range(first, number + 1))
            first = None
    notes = {"vector_loops": len(loops)}
    if tools.site.fortran and tools.site.fortran.family == "gfortran":  # only it was asked
        notes["vectorised"] = sum(not done.isdisjoint(loop) for loop in loops)
    return notes


def run(binary: Files, tools: Toolbox) -> Job:
    return Job(
        job_id="",
        kind="run",
        commands=((f"./{_BINARY}",),),
        files={_BINARY: binary[_BINARY]},
        executables=(_BINARY,),
        environment=ENVIRONMENT,
        readable=compiler_of(tools).readable,
    )


def explain(result: JobResult, tools: Toolbox) -> None:
    """Preflight has found whatever a site could lack."""
