"""The back end for the user's own Fortran: its bundle, and its optimised and checked builds."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence

from weatherproof.kernels.backend import Files, Toolbox
from weatherproof.kernels.external.adapter import FINALISE
from weatherproof.kernels.external.building import (
    MANIFEST,
    ExternalBackend,
    OwnFiles,
    defines_of,
    link_flags,
    search_flags,
)
from weatherproof.kernels.external.folder import FIXED_FORM
from weatherproof.kernels.external.fortran_bundle import Part
from weatherproof.kernels.external.spelling import ORIGIN
from weatherproof.kernels.external.supply import Supply
from weatherproof.kernels.external.survey import Unit
from weatherproof.kernels.fortran import backend as ours
from weatherproof.schemas.binding import BINDING
from weatherproof.schemas.compilers import FAMILIES
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.graph import Program
from weatherproof.schemas.jobs import Compiler, Job, JobResult
from weatherproof.schemas.targets import Target

_ADAPTER = "_adapter.f90"
_CHECKED = ".checked"
"""After an adapter's name: what a checked build takes in its place. No release compiles it."""
_AS_CHECKED = "checked."
"""Before its name in that build, since a compiler goes by the suffix."""
_SHOWN_RULES = 5
_SANITIZER = "sanitizer.flags"
# Many sites lack the sanitizer's library, so it is used only if a trial program runs with it.
# Without -no-pie, an older one crashes at random where addresses are widely randomised.
_TRY_SANITIZER = (
    'f="-fsanitize=address -no-pie"; echo end > trial.f90; '
    '{ "$0" $f trial.f90 -o trial && ASAN_OPTIONS=detect_leaks=0 ./trial; } >/dev/null 2>&1 || f=; '
    f'echo "-fno-omit-frame-pointer $f" > {_SANITIZER}'
)
_CHECKED_RUN = {
    # New memory is all ones, which is a NaN; or without the sanitizer, an absurd number.
    "ASAN_OPTIONS": "detect_leaks=0:malloc_fill_byte=255:max_malloc_fill_size=1073741824",
    "MALLOC_PERTURB_": "128",
}


def own_flags(tools: Toolbox) -> tuple[str, ...]:
    """Those of generated code, less its warnings, and with the room that older code needs."""
    compiler = ours.compiler_of(tools)
    family = FAMILIES[compiler.family]
    extra = [*family.lenient.split(), *family.more_checked.split() * (tools.flags == "checked")]
    if compiler.family == "gfortran":
        extra += ["-fallow-argument-mismatch"] * (not compiler.version.startswith("9."))
        extra += [f"-I{compiler.intrinsic_modules}"] * bool(compiler.intrinsic_modules)
    usual = (flag for flag in ours.flags_of(tools) if flag != "-Wall")
    return ("-g", *extra, *usual, *search_flags(tools.target))


class FortranBackend(ExternalBackend):
    def __init__(self, target: Target, supplies: Sequence[Supply]) -> None:
        super().__init__(target, supplies)
        self._parts = {supply: Part(supply, target) for supply in supplies}
        self._built: dict[str, bytes] = {}
        """The files that have been sent to be built, to trace what a compiler says of them."""

    def offered(self, supply: Supply) -> set[str]:
        return self._parts[supply].offered

    def generate(self, kernel: Program, monitors: Program | None, target: Target) -> Files:
        files, endings = self.own_files(), []
        units: dict[str, Unit] = {}
        folders: list[str] = []
        adapters: dict[str, bytes] = {}
        for supply, served in self.served(kernel).items():
            part = self._parts[supply]
            needed, adapter = part.assemble(kernel, served)
            for unit in needed:
                if self._is_new(unit, supply, units, files):
                    units[supply.prefix + unit.name] = unit
                    folders += [(supply.prefix + one).rstrip("/") for one in unit.reader.folders]
            if adapter is not None and part.binding is not None:
                adapters[supply.spec_id + _ADAPTER] = adapter.encode()
                if (checked := part.checked_adapter(served)) != adapter:
                    files[supply.spec_id + _ADAPTER + _CHECKED] = checked.encode()
                endings += [(part.module, FINALISE)] * bool(part.binding.value.finalise)
        manifest = OwnFiles(
            compile=(*units, *adapters),
            include=tuple(dict.fromkeys(folders)),
            defines=defines_of(target),
            free_form=tuple(
                name for name, unit in units.items()
                if name.lower().endswith(FIXED_FORM) and not unit.reader.fixed
            ),
            preprocess=tuple(
                name for name, unit in units.items()
                if unit.reader.has_directives and name.rpartition(".")[2].islower()
            ),
            with_main=tuple(name for name, unit in units.items() if unit.has_program),
        )  # fmt: skip
        generated = ours.generate(kernel, monitors, target, self.routines(kernel).calls, endings)
        taken = {module for unit in units.values() for module in unit.modules}
        files[MANIFEST] = manifest.model_dump_json(indent=1).encode()
        return _giving_way(generated, taken) | adapters | files

    def _is_new(self, unit: Unit, supply: Supply, units: dict[str, Unit], files: Files) -> bool:
        """Two folders may each have a copy of one file."""
        for name, other in units.items():
            if name.startswith(supply.prefix):
                continue
            if files[name] == files[supply.prefix + unit.name]:
                return False
            for module in sorted(unit.modules.keys() & other.modules.keys()):
                raise WeatherproofError(
                    "source_ambiguous",
                    f"another module `{module}` is in {self.paths[name]}",
                    self._parts[supply].code.locate(unit.modules[module]),
                    "one program can hold only one: make the two files the same",
                )
        return True

    def gate(self, source: Files, gfortran: Compiler | None) -> Job | None:
        """The linter reads only free form."""
        manifest = OwnFiles.model_validate_json(source[MANIFEST])
        names = [
            n for n in manifest.compile if n in self.paths and not n.lower().endswith(FIXED_FORM)
        ]
        if not names:
            return None
        linter = ours.linter()
        return Job(
            job_id="",
            kind="lint",
            commands=((linter, "check", "--output-format=concise", "--exit-zero", *names),),
            files={name: source[name] for name in names},
            readable=(linter,),
        )

    def advice(self, result: JobResult) -> list[str]:
        """The first of each of the commonest complaints."""
        said = self.user_paths("".join(command.stdout for command in result.commands))
        found = re.findall(r"(?m)^(.+:\d+:\d+: ([A-Z]+\d+) .*)$", said)
        first = {rule: line.replace(" [*]", "") for line, rule in reversed(found)}
        counts = Counter(rule for _, rule in found).most_common()
        lines = [first[rule] + f" (and {count - 1} more)" * (count > 1) for rule, count in counts]
        rest = len(lines) - _SHOWN_RULES
        return lines[:_SHOWN_RULES] + [f"`fortitude check` has {rest} more kinds of advice"] * (
            rest > 0
        )

    def describe_tools(self, tools: Toolbox) -> str:
        compiler = ours.compiler_of(tools)
        flags = (*own_flags(tools), *link_flags(tools.target))
        return shlex.join((compiler.family, compiler.version, *flags))

    def build(self, source: Files, tools: Toolbox) -> Job:
        manifest, compiler = OwnFiles.model_validate_json(source[MANIFEST]), ours.compiler_of(tools)
        family, job = FAMILIES[compiler.family], ours.build(source, tools)
        sanitized = tools.flags == "checked" and compiler.family == "gfortran"
        sanitizer = [f"@{_SANITIZER}"] * sanitized
        common = (*own_flags(tools), *sanitizer, *(f"-I{folder}" for folder in manifest.include))
        objects = [f"own_{number}.o" for number in range(len(manifest.compile))]
        commands: list[tuple[str, ...]] = [
            ("sh", "-c", _TRY_SANITIZER, compiler.command)
        ] * sanitized
        own = {
            name: source[name] for name in source if name in self.paths or name in manifest.compile
        }
        units = list(manifest.compile)
        for at, name in enumerate(units):
            if tools.flags == "checked" and name not in self.paths and name + _CHECKED in source:
                units[at] = _AS_CHECKED + name
                own[units[at]] = source[name + _CHECKED]
        self._built |= own
        for name, made in zip(units, objects, strict=True):
            form = [family.free_form] * (name in manifest.free_form)
            form += [family.preprocess] * (name in manifest.preprocess)
            if compiler.family == "gfortran" and name.lower().endswith(".f77"):
                form += ["-x", "f77-cpp-input"]
            form += ["-O1"] * (name not in self.paths and tools.flags == "strict")  # it only copies
            commands.append((compiler.command, *common, *form, "-c", name, "-o", made))
        *compiling, linking = job.commands
        # Ours is the first `main` that the linker meets.
        stray = ["-Wl,--allow-multiple-definition"] * bool(manifest.with_main)
        commands += [
            *compiling,
            (*linking, *sanitizer, *objects, *stray, *link_flags(tools.target)),
        ]
        changes = {
            "commands": tuple(commands),
            "files": job.files | own,
            "outputs": (*job.outputs, *[_SANITIZER] * sanitized),
            "readable": self.readable(tools),
        }
        return job.model_copy(update=changes)

    def build_notes(self, source: Files, result: JobResult, tools: Toolbox) -> dict[str, int]:
        if tools.flags == "checked":
            return {"sanitized": int(b"address" in result.outputs.get(_SANITIZER, b""))}
        return super().build_notes(source, result, tools)

    def run(self, binary: Files, tools: Toolbox) -> Job:
        job = super().run(binary, tools)
        checks = _CHECKED_RUN if tools.flags == "checked" else {}
        return job.model_copy(update={"environment": job.environment | checks})

    def blame(self, file: str, line: int, column: int | None, words: str) -> Problem | None:
        """What fails in code of ours is a mismatch: with the binding, or with the interface."""
        words = re.sub(r" at \(1\)", "", words)
        if file == "kernel.f90":
            supply = self.supplies[0]
            return Problem(
                reason="compile_failed",
                message=f"a routine does not have the interface that the kernel calls: {words}",
                location=supply.sources.locate("") if len(self.supplies) == 1 else None,
                hint=f"compare it with `weatherproof interface {supply.spec_id}`",
            )
        supply_of = {
            lead + one.spec_id + _ADAPTER: one
            for one in self.supplies
            for lead in ("", _AS_CHECKED)
        }
        if file not in supply_of:
            return super().blame(file, line, column, words)
        lines = self._built.get(file, b"").decode().split("\n")
        return Problem(
            reason="compile_failed",
            message=f"this does not fit the routine as it is declared: {words}",
            location=supply_of[file].sources.locate(BINDING, _origin(lines, line, words)),
            hint="check `kind` and `dimensions` against the declaration, and that it is public",
            notes=(f"the compiler met this at line {line} of the bundle's {file}",),
        )


def _origin(lines: list[str], line: int, words: str) -> int | None:
    """A compiler places an argument's fault at either end of its call, but names the argument."""
    near = sorted(range(len(lines)), key=lambda at: (abs(at + 1 - line), at))
    named = tuple(f"{name}=" for name in re.findall(r"argument '(\w+)'", words))
    candidates = [at for at in near if lines[at].lstrip().lower().startswith(named)]
    candidates += reversed(range(min(line, len(lines))))
    return next((int(found[1]) for at in candidates if (found := ORIGIN.search(lines[at]))), None)


def _giving_way(generated: Files, taken: set[str]) -> dict[str, bytes]:
    """Rename each module of ours whose name the user has too."""
    files = dict(generated)
    fortran = [name for name in files if name.endswith(".f90")]
    names = {m.decode() for name in fortran for m in re.findall(rb"(?m)^module (\w+)", files[name])}
    for module in sorted(names & taken):
        for name in fortran:
            pattern = rf"(?m)^( *(?:end module|module|use) ){module}\b".encode()
            files[name] = re.sub(pattern, rf"\1wp_{module}".encode(), files[name])
    return files
