"""Where the files of a source bundle go in a release, and which of them a build compiles."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from weatherproof.kernels.backend import Files
from weatherproof.kernels.external.adapter import FINALISE
from weatherproof.kernels.external.building import MANIFEST, OwnFiles
from weatherproof.kernels.external.folder import FIXED_FORM

_OF_THE_RUNNER = ("harness", "main", "monitors")
CODE = (".f90", ".cu", ".cuh")
_USE = re.compile(
    rb"^\s*use\s*(?:,\s*non_intrinsic\s*)?(?:::|\s)\s*(\w+)", re.IGNORECASE | re.MULTILINE
)
_MODULE = re.compile(rb"^\s*module\s+(\w+)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Layout:
    files: dict[str, bytes]
    compiled: tuple[str, ...]
    """In the order of their building."""
    own: bool = False
    """Some of them are the user's."""
    has_main: bool = False
    """One of the user's holds a main program."""
    include: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()

    @property
    def finalisers(self) -> list[str]:
        """The adapters' modules that have a routine to call last."""
        adapters = (self.files[name] for name in self.compiled if name.count("/") == 1)
        ending = f"subroutine {FINALISE}(".encode()
        return [_MODULE.findall(code)[-1].decode() for code in adapters if ending in code]

    @property
    def foreign_modules(self) -> list[str]:
        """Those that are used, and that no file defines."""
        code = b"\n".join(self.files[name] for name in self.compiled).lower()
        return sorted(name.decode() for name in {*_USE.findall(code)} - {*_MODULE.findall(code)})


def lay_out(bundle: Files, wrapper: Files) -> Layout:
    """fpm compiles all that is in ``src``, so what the user's code only includes is kept apart."""
    cuda, own = "kernel.cu" in bundle, MANIFEST in bundle
    listed = OwnFiles.model_validate_json(bundle[MANIFEST]) if own else OwnFiles(compile=())
    ours = ["kernel.cu" if cuda else "kernel.f90"]
    compiled = [
        name for name in dict.fromkeys((*listed.compile, *ours)) if not _of_the_runner(name)
    ]

    def top(name: str) -> str:
        if "/" in name:
            return "src" if cuda or name in compiled else "include"
        is_code = name.endswith(CODE) or name in compiled
        return "src" if is_code and not _of_the_runner(name) else "evidence/source"

    def placed(name: str) -> str:
        """Every build tool tells a Fortran file's form, and whether to preprocess, by its name."""
        if cuda or name not in compiled:
            path = PurePosixPath(top(name), name)
            return f"{_plain(path.parent)}/{path.name}"
        suffix = PurePosixPath(name).suffix
        fixed = suffix.lower() in FIXED_FORM and name not in listed.free_form
        wanted = ".f" if fixed else ".f90"
        if not suffix.islower() or suffix == ".fpp" or name in listed.preprocess:
            wanted = wanted.upper()
        return _plain(f"src/{name}{wanted * (wanted != suffix)}")

    files = {placed(name): content for name, content in bundle.items()}
    homes = {str(PurePosixPath(name).parent) for name in files if "/own/" in name}
    wanted = [*(str(PurePosixPath(name).parent) for name in compiled), *listed.include]
    include = (_plain(PurePosixPath(part, one)) for one in wanted for part in ("src", "include"))
    return Layout(
        files={**files, **{f"src/{name}": content for name, content in wrapper.items()}},
        compiled=(*map(placed, compiled), *(f"src/{name}" for name in wrapper)),
        has_main=bool(listed.with_main),
        own=own,
        include=tuple(
            folder
            for folder in dict.fromkeys(include)
            if folder not in ("src", "include")
            and any(PurePosixPath(home).is_relative_to(folder) for home in homes)
        ),
        defines=listed.defines,
    )


def _plain(path: object) -> str:
    """fpm gives paths to a shell unquoted."""
    return re.sub(r"[^\w./+-]", "_", str(path))


def _of_the_runner(name: str) -> bool:
    return "/" not in name and name.partition(".")[0] in _OF_THE_RUNNER
