"""The back end for the user's own CUDA, for nvcc and for the emulator."""

import posixpath
import re
import shlex
from pathlib import Path

from weatherproof.kernels.backend import Files, Toolbox
from weatherproof.kernels.cuda import source as ours
from weatherproof.kernels.cuda.backend import flags_of
from weatherproof.kernels.external.building import (
    MANIFEST,
    ExternalBackend,
    OwnFiles,
    defines_of,
    link_flags,
    search_flags,
)
from weatherproof.kernels.external.supply import Supply, function_of
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import Program
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.targets import Target

_EMULATION = "emulator/emulation.h"
_NOT_CODE = re.compile(r"""(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_DEFINED = re.compile(
    r"\b(?:int|auto)\s+(?:\w+::)?(\w+)\s*\(([^{};]*)\)\s*(?:(?:noexcept|->\s*int|try)\s*)*\{"
)
_INCLUDED = re.compile(r"""(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)""")
_LAUNCH = re.compile(r"(?<![\w:])([\w:]+(?:\s*<[^<>;]*>)?)\s*(<<<)[^;]*?(>>>)(?=\s*\()")
NOT_EMULATED = re.compile(r"\b(__shared__|__sync\w+|__shfl\w*|__ballot\w*|cooperative_groups)\b")


def without_words(text: str) -> str:
    """With blanks for its comments and strings, so that all else keeps its place."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def for_emulator(text: str) -> str:
    """No C++ compiler reads chevrons. Every line keeps its number."""
    for found in reversed(list(_LAUNCH.finditer(without_words(text)))):
        kernel, shape = text[found.start() : found.start(2)], text[found.end(2) : found.start(3)]
        call = f"::emulator::chevrons([&](auto... each) {{ {kernel}(each...); }}, {shape})"
        text = text[: found.start()] + call + text[found.end() :]
    return text


def _routines(text: str) -> list[str]:
    return [
        name
        for name, parameters in _DEFINED.findall(without_words(text))
        if "Message" in parameters
    ]


class CudaBackend(ExternalBackend):
    def offered(self, supply: Supply) -> set[str]:
        sources = supply.sources
        if sources.binding and sources.binding.value.functions:
            message = "a binding's `functions` are Fortran's"
            hint = f"for CUDA, see `weatherproof interface {supply.spec_id} --target cpp_gpu`"
            raise sources.binding.error(("functions",), message, hint)
        found = {function_of(name, supply.functions) for name in self._defined(supply)}
        functions = {name for name in found if name}
        code = "\n".join(map(without_words, sources.texts.values()))
        for file, text in sources.texts.items():
            for name in _routines(text):
                if len(re.findall(rf"\b{name}\s*\(", code)) == 1:  # so nothing calls it
                    supply.refuse_misspelt(name, functions, sources.locate(file))
        if not functions:
            message = f"no routine here is for a function of {supply.spec_id}"
            hint = f"`weatherproof interface {supply.spec_id} --target cpp_gpu` prints them"
            raise WeatherproofError("routine_missing", message, sources.locate(""), hint)
        return functions

    def _defined(self, supply: Supply) -> set[str]:
        return {name for text in supply.sources.texts.values() for name in _routines(text)}

    def generate(self, kernel: Program, monitors: Program | None, target: Target) -> Files:
        units: list[str] = []
        with_main: list[str] = []
        folders: list[str] = []
        for supply, served in self.served(kernel).items():
            for signature in served.signatures:
                if signature.name not in self._defined(supply):
                    raise supply.lacks(signature, kernel)
            texts, included = supply.sources.texts, set[str]()
            for wanted in {name for text in texts.values() for name in _INCLUDED.findall(text)}:
                tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(wanted))
                for name in (name for name in texts if f"/{name}".endswith(f"/{tail}")):
                    included.add(name)
                    folders.append((supply.prefix + name.removesuffix(tail)).rstrip("/"))
            for name in supply.sources.written_in("cuda"):
                has_main = bool(re.search(r"\bint\s+main\s*\(", without_words(texts[name])))
                if name not in included and (not has_main or _routines(texts[name])):
                    units.append(supply.prefix + name)
                    with_main += [supply.prefix + name] * has_main
        manifest = OwnFiles(
            compile=tuple(units),
            include=tuple(sorted(set(folders))),
            defines=defines_of(target),
            with_main=tuple(with_main),
        )
        generated = ours.generate(kernel, monitors, target, self.routines(kernel).calls)
        return {
            **generated,
            **self.own_files(),
            MANIFEST: manifest.model_dump_json(indent=1).encode(),
        }

    def _extra(self, tools: Toolbox) -> tuple[str, ...]:
        through = "-Wl,-rpath," if tools.target.emulated else "-Xlinker=-rpath,"
        return (*search_flags(tools.target), *link_flags(tools.target, through=through))

    def describe_tools(self, tools: Toolbox) -> str:
        return f"{self.ours.describe_tools(tools)} {shlex.join(self._extra(tools))}".rstrip()

    def build(self, source: Files, tools: Toolbox) -> Job:
        manifest, job = (
            OwnFiles.model_validate_json(source[MANIFEST]),
            self.ours.build(source, tools),
        )
        (linking,) = job.commands
        files = {name: source[name] for name in source if name in self.paths}
        if tools.target.emulated:
            self._refuse_what_is_not_emulated(manifest)
            files = {
                n: for_emulator(c.decode("latin-1")).encode("latin-1") for n, c in files.items()
            }
            files[_EMULATION] = Path(__file__).with_name("emulation.h").read_bytes()
            common = [*linking[: linking.index("-x")], "-include", _EMULATION, "-x", "c++"]
            link = ["-x", "none"]
        else:
            link = ["-rdc=true"] * (len(manifest.compile) > 1)  # a kernel may call another file's
            common = [linking[0], *flags_of(tools), *link]
        common += [
            "-I.",
            *(f"-I{folder}" for folder in manifest.include),
            *search_flags(tools.target),
        ]
        objects = [f"own_{number}.o" for number in range(len(manifest.compile))]
        commands = [
            (
                *common,
                *[f"-Dmain=unused_main_{at}"] * (name in manifest.with_main),
                "-c",
                name,
                "-o",
                objects[at],
            )
            for at, name in enumerate(manifest.compile)
        ]
        commands.append((*linking, *link, *objects, *self._extra(tools)))
        changes = {
            "commands": tuple(commands),
            "files": job.files | files,
            "readable": self.readable(tools),
        }
        return job.model_copy(update=changes)

    def _refuse_what_is_not_emulated(self, manifest: OwnFiles) -> None:
        for supply in self.supplies:
            for name, text in supply.sources.texts.items():
                is_built = supply.prefix + name in manifest.compile or name.endswith(
                    (".cuh", ".h", ".hpp")
                )
                if is_built and (found := NOT_EMULATED.search(without_words(text))):
                    before = text[: found.start()].split("\n")
                    raise WeatherproofError(
                        "not_emulated",
                        f"the emulator runs threads one at a time, and so has no `{found[0]}`",
                        supply.sources.locate(name, len(before), len(before[-1]) + 1),
                        "use `--target cpp_gpu`; without a GPU, `run SPEC build` compiles it",
                    )
