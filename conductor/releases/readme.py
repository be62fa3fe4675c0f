"""Write a release's README: how to build and call it, and how far to trust it."""

import re
from collections.abc import Iterable, Sequence

from weatherproof.conductor.releases.builds import Build
from weatherproof.conductor.releases.examples import Sample, fortran_calls
from weatherproof.conductor.releases.face import Argument, Face
from weatherproof.conductor.releases.wrapper import STATUSES
from weatherproof.kernels.external.adapter import FINALISE
from weatherproof.kernels.fortran.text import Text
from weatherproof.schemas.graph import AXES
from weatherproof.schemas.releases import Release
from weatherproof.schemas.specs import Metadata
from weatherproof.schemas.tuning import describe

_ENDS = {"p": "is periodic", "w": "lies between walls, at which the scheme applies its own rules"}

_OWN_CODE = (
    "- The code in `src/own` was not generated. It may keep global state, print, or stop the "
    "program."
)


def readme(record: Release, metadata: Metadata, face: Face, build: Build, sample: Sample) -> str:
    hardware, assumed = record.device or record.cpu, metadata.assumptions
    explain = f"{face.name}_explain" if build.cuda else "scheme%explain()"
    unchecked = face.formulas.unchecked()  # before the glossary, which explains its names
    parts = [
        f"# {record.spec_id} {record.spec_version}",
        (
            f"{_plain(metadata.title or record.spec_id)}. This is release `{record.release_id}`, "
            f"in {face.precision}, for `{record.target}`. It passed its tests on {hardware}, with "
            f"{' '.join(record.compiler.split()[:2])}. Its formulas are in "
            f"[the spec](specs/{record.spec_id}/controlled_spec.md). It needs no Python."
        ),
        *_building(face, build),
        *_calling(face, build, sample),
        *_arguments(face, build),
        "## Statuses",
        _table(
            ("Status", "Meaning"),
            [
                ("0", "no error"),
                *((str(n), _refusal(g)) for n, g in enumerate(face.guards, 1)),
                *((str(n), words) for n, words in STATUSES.items() if n == -1 or not build.cuda),
                *[("below -100", "-100 less CUDA's own code")] * build.cuda,
            ],
        ),
        "A step that fails a guard changes nothing."
        + f" If a routine of `src/own` refused it, `{explain}` gives its words." * face.explains,
        *_unchecked(unchecked),
        "## Caveats",
        "\n".join(
            [
                (
                    "- It was validated on the cases in its `tests.md`, with one compiler on one "
                    "machine. Run the example wherever you build it."
                ),
                *[f"- It was tuned for that machine: `{describe(record.tuned)}`."]
                * bool(record.tuned),
                *[_OWN_CODE] * (build.layout.own and record.producer != "model"),
                *(
                    f"- Before your model ends, call `{FINALISE}(status, message)` of the module "
                    f"`{module}`."
                    for module in build.layout.finalisers
                ),
                *[f"- It assumes: {_plain('; '.join(assumed))}."] * bool(assumed),
                *(f"- {_plain(words)}" for words in record.caveats),
                *(f"- A warning was accepted, in {_plain(words)}" for words in record.warnings),
            ]
        ),
        "## Evidence",
        _table(
            ("Spec", "Version", "Verdict"),
            [
                (
                    f"[{one.spec_id}](specs/{one.spec_id})",
                    one.spec_version,
                    f"[{one.status}](evidence/{one.spec_id}/verdict.json)",
                )
                for one in record.closure
            ],
        ),
        "Edit nothing here: `sha256sum -c SHA256SUMS` checks every file.",
    ]
    return "\n\n".join(parts) + "\n"


def _refusal(guard: str) -> str:
    spec, _, condition = guard.partition(": ")
    return (
        f"a guard of {spec} failed: `{condition}` is false" if condition else f"`{guard}` is false"
    )


def _plain(words: str) -> str:
    """No tag can open. A comparison is left alone, since in `code` an escape would show."""
    return re.sub(r"<(?!=? )", "&lt;", " ".join(words.split()))


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (heading, ["---"] * len(heading), *rows)
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def _building(face: Face, build: Build) -> list[str]:
    name, compiled = face.name, ", ".join(f"`{file}`" for file in build.layout.compiled)
    fpm = '\nfpm run --example --flag "$(sh flags.sh)"        # or this' * (not build.cuda)
    parts = [
        "## Build it",
        "This builds the library, runs a small case, and checks the answer:",
        f"```sh\ncmake -B build && cmake --build build && ctest --test-dir build{fpm}\n```",
        "In your model's `CMakeLists.txt`:",
        (
            f"```cmake\nadd_subdirectory(THIS_FOLDER {name})   "
            f"# or, once it is installed: find_package(weatherproof_{name})\n"
            f"target_link_libraries(model PRIVATE weatherproof::{name})\n```"
        ),
    ]
    if build.cuda:
        return [
            *parts,
            (
                "Your project must enable CUDA. `-DWEATHERPROOF_CUDA_ARCHITECTURES=...` builds for "
                "other devices than the one that was validated."
            ),
        ]
    return [
        *parts,
        (
            "Your project must enable Fortran, even if it calls from C. The library is built with "
            "the validated flags, whatever yours are; `-DWEATHERPROOF_NATIVE=OFF` builds it for "
            "any processor. It uses OpenMP, and the number of threads changes no result"
            f"{' of the generated code' * bool(build.layout.own)}."
        ),
        (
            f'With fpm, add `wp_{name}.path = "THIS_FOLDER"` to your `[dependencies]`. fpm gives '
            'all packages the same flags, so pass `--flag "$(sh THIS_FOLDER/flags.sh)"`. With any '
            f"other build, compile these in order, with those flags: {compiled}."
        ),
    ]


def _calling(face: Face, build: Build, sample: Sample) -> list[str]:
    name = face.name
    header = f"[`include/{name}.h`](include/{name}.h) declares its routines"
    if build.cuda:
        return [
            "## Call it",
            (
                f"{header}, and gives the order in which their values are packed. "
                "[The example](example/example.cpp) calls them all."
            ),
        ]
    text = Text()
    text.line(f"use {face.module}, only: {name}_t, {name}_message", f"type({name}_t) :: scheme")
    text.blank()
    text.line(*fortran_calls(face, sample))
    text.line(f"if (status /= 0) print *, {name}_message(status)", "call scheme%finalise()")
    verb = "advance" if face.stepping else "apply"
    pace = {
        "fixed": "`advance` takes `steps` steps of `dt` seconds, by default one, and updates your "
        "arrays. `scheme%time` is always `scheme%steps` times `dt`. A stable `dt` is yours to "
        "choose: see `integrate` in the spec.",
        "adaptive": "`advance` chooses its own steps, until `scheme%time` reaches `until` seconds "
        "or it has taken `steps`, and updates your arrays.",
        None: "`apply` evaluates each instance that the spec's `tests.md` names with `apply`.",
    }[face.stepping]
    return [
        "## Call it",
        f"```fortran\n{text}```",
        (
            f"{pace} Call `initialise` once, and `{verb}` as often as you like. Each call copies "
            f"the fields in and out, so you may change them in between. Their kind is "
            f"`{name}_real`. [The example](example/example.f90) is a whole program. "
            f"For C, {header}."
        ),
    ]


def _unchecked(conditions: Sequence[str]) -> list[str]:
    if not conditions:
        return []
    return [
        "The library does not check these, in the spec's names, so your model must keep to them:",
        "\n".join(f"- `{' '.join(condition.split())}`" for condition in conditions),
    ]


def _arguments(face: Face, build: Build) -> list[str]:
    def where(argument: Argument) -> str:
        faces = [axis for axis, at in zip(AXES, argument.port.place, strict=True) if at == "f"]
        return f"{' and '.join(faces)} faces" if faces else "cells" * bool(argument.extents)

    def row(argument: Argument, last: str) -> tuple[str, ...]:
        return f"`{argument.shaped}`", argument.port.unit, where(argument), last

    axes = zip(AXES, face.program.topology, strict=True)
    grid = "".join(f" {a} has `n{a}` cells, and {_ENDS[kind]}." for a, kind in axes if kind != "-")
    parts = ["## Arguments", f"All are in SI units, and arrays have no halo.{grid}"]
    if any(where(a).endswith("faces") for a in (*face.passed, *face.constants)):
        parts[-1] += " Face `i` is on the low side of cell `i`."
    roles = ("in and out",) * 2 if face.stepping else ("in", "out")
    rows = [row(argument, roles[argument in face.outputs]) for argument in face.passed]
    parts.append(_table(("At each call", "Unit", "At", "Intent"), rows))
    if given := [*face.scalars, *face.constants] if build.cuda else face.given:
        rows = [row(argument, argument.meaning) for argument in given]
        parts.append(_table(("To `initialise`", "Unit", "At", "What it is"), rows))
    if glossary := face.formulas.glossary():
        parts += [
            (
                "A parameter is yours to choose, and its default is only what the spec's own cases "
                "use. The rest must follow from your grid and parameters. These names are not "
                "passed. The functions are the spec's, and `i`, `j` and `k` count cells from 0."
            ),
            _table(("Name", "What it is"), ((f"`{name}`", words) for name, words in glossary)),
        ]
    return parts
