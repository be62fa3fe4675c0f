"""The families of compiler that we know: how to tell each, and the flags that Fortran's get.

``strict`` is fast and keeps the order of arithmetic; ``checked`` is slow and checks bounds and
unset values. The flags of a family that is not ``tested`` have never been run.
"""

import re
from dataclasses import dataclass, field

from weatherproof.schemas.jobs import Language


@dataclass(frozen=True)
class Family:
    banner: str
    """Matches what ``--version`` prints."""
    openmp: str
    strict: str
    checked: str
    native: dict[str, str] = field(default_factory=dict)
    """By architecture, what ``strict`` adds to use all of the processor."""
    lenient: str = ""
    """What the user's own code also gets; and ``more_checked``, in its checked build."""
    more_checked: str = ""
    free_form: str = "-ffree-form"
    preprocess: str = "-cpp"
    oldest: int = 0
    tested: bool = False


FAMILIES = {
    "gfortran": Family(
        banner="GNU Fortran",
        openmp="-fopenmp",
        strict=(
            "-O3 -Wall -Wno-unused-dummy-argument"
            " -ffp-contract=off"  # no fused multiply-add, so arithmetic matches the reference
            " -fno-trapping-math"  # lets merge() vectorise; no result changes
            " -fno-tree-pre"  # it carries loads between iterations, which defeats vectorisation
            " -fno-tree-loop-distribute-patterns"  # a copy made a memcpy would count as scalar
            # A pass has registers enough for its pointers only in a routine of its own.
            " -fno-inline-functions-called-once --param=ipa-cp-eval-threshold=1"
            " --param=large-function-insns=0 --param=large-function-growth=0"
        ),
        checked="-O0 -g -ffp-contract=off -fcheck=bounds,do,mem,pointer -finit-real=snan",
        native={
            # Tuned for AMD's processors, gfortran loads a value again at each use, which is slower.
            "x86_64": "-march=native -mtune=skylake -mprefer-vector-width=512 -falign-loops=64",
            "aarch64": "-mcpu=native",
        },
        lenient=(
            "-ffree-line-length-none -Wline-truncation -fbacktrace"
            " --param=large-function-insns=2700 --param=large-function-growth=100"  # the defaults
        ),
        more_checked="-finit-integer=-2147483647 -finit-derived",
        oldest=9,
        tested=True,
    ),
    "ifx": Family(
        banner=r"^ifx \(",
        openmp="-qopenmp",
        strict="-O3 -fp-model=precise -no-fma -assume protect_parens",
        checked="-O0 -g -fp-model=precise -no-fma -check bounds,pointers -init=snan,arrays",
        native={"x86_64": "-march=native"},
        lenient="-traceback",
        free_form="-free",
        preprocess="-fpp",
    ),
    "nvfortran": Family(
        banner=r"^nvfortran ",
        openmp="-mp",
        strict="-O3 -Kieee -Mnofma -Mnoflushz -Mnodaz",
        checked="-O0 -g -Kieee -Mnofma -Mbounds -Mchkptr -Minit-real=snan",
        lenient="-traceback",
        free_form="-Mfree",
        preprocess="-Mpreprocess",
    ),
    "flang": Family(
        banner=r"flang(-new)? version",
        openmp="-fopenmp",
        strict="-O3 -ffp-contract=off",
        checked="-O0 -g -ffp-contract=off",  # it has no checks at run time
        native={"x86_64": "-march=native", "aarch64": "-mcpu=native"},
    ),
    "cray": Family(
        banner=r"^Cray Fortran",
        openmp="-homp",
        strict="-O2 -hfp0 -hnofma",
        checked="-O0 -g -hfp0 -hnofma -Rbp -ei",
        free_form="-ffree",
        preprocess="-eZ",
    ),
}


_CXX_BANNERS = {
    "clang++": "clang version",
    "g++": r"^(?!GNU Fortran)(?s:.*)Free Software Foundation",
}


def identify(banner: str, language: Language = "fortran") -> tuple[str, str]:
    """The family, else the banner's first word; and the version."""
    if language == "cuda" and (release := re.search(r"Cuda compilation tools.* V([\d.]+)", banner)):
        return "nvcc", release[1]
    line = next((line.strip() for line in banner.splitlines() if line.strip()), "unknown")
    if language == "fortran":
        family = next((name for name, f in FAMILIES.items() if re.search(f.banner, line)), None)
    else:
        family = next((name for name, b in _CXX_BANNERS.items() if re.search(b, banner)), None)
    version = re.search(r"\d+(\.\d+)+", re.sub(r"\(.*?\)", "", line))  # not the packager's
    return family or line.partition(" ")[0], version[0] if version else "unknown"
