"""A target profile: which back end writes the source, and how it is built and run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from weatherproof.schemas.base import Model
from weatherproof.schemas.precision import Precision

_DEVICE_OF = {
    "fortran": "cpu",
    "numpy": "cpu",
    "cuda_emulated": "cpu",
    "cuda": "gpu",
    "cupy": "gpu",
}
_USUAL_FOR_A_GPU = {"devices": ("/dev/nvidia*", "/dev/dxg"), "variables": ("LD_LIBRARY_PATH",)}


class Lowering(Model):
    """The choices that shape loops. They change no bit, except how a sum over a field rounds.

    With a less exact C library than glibc, ``calls_apart`` can change how ``exp`` and powers do.
    """

    strip: int = Field(default=2048, ge=1, le=16384)
    """Points of a tile along the innermost axis."""
    rows: int = Field(default=32, ge=1, le=16384)
    """Along the middle one of three."""
    band: int = Field(default=128, ge=1, le=16384)
    """Along the outermost."""
    store_above: int | None = Field(default=None, ge=0)
    """A shared term is stored, not recomputed, if that saves more additions than this.

    Without it: 6 for Fortran; for CUDA, whatever gives the quickest plan by an estimate.
    """
    fuse_stages: bool = True
    """Around periodic axes, the stages of a step share a nest; otherwise each is stored whole."""
    roll: bool = True
    """A stored term is kept for only the few rows that are in use; otherwise for a whole tile."""
    fuse_below: int = Field(default=256, ge=0)
    """On a plane, passes may share a loop if together they have fewer operations than this."""
    columns: int | None = Field(default=None, ge=0, le=16384)
    """Independent columns go through a whole step in blocks of this many; 0 for never.

    Without it: as many as keep a block's arrays in cache.
    """
    calls_apart: bool = True
    """Calls of ``exp``, ``**`` and the like get loops of their own, so that the rest vectorises."""
    steps_per_sweep: int | None = Field(default=None, ge=1, le=64)
    """At most this many steps share one trip through memory, where the step permits it.

    Without it: one if arithmetic bounds the step or the grid fits in cache, else as many as fit.
    """
    cache_kib: int = Field(default=8192, ge=1, le=1 << 20)
    """The cache that those steps may fill: all of it with one thread, else half for each."""
    fuse_monitors: bool = True
    """In a step that ends in a frame, the monitors take the new state while it is in cache."""

    @property
    def threshold(self) -> int:
        return 6 if self.store_above is None else self.store_above


class Block(Model):
    """How CUDA threads are grouped. This changes no bit of any result."""

    x: int = Field(default=64, ge=1, le=1024)
    """Threads along the innermost axis."""
    y: int = Field(default=4, ge=1, le=1024)
    """Along the next. With only one axis, a block is a line of ``x * y``."""
    levels: int = Field(default=8, ge=1, le=1024)
    """Points that each thread takes along the outermost of three."""
    march: int | None = Field(default=None, ge=0, le=16384)
    """The most rows that a warp marches through, sharing what it computes; with 0, none marches.

    Without it, a pass marches if an estimate says that is quicker.
    """
    replay: int = Field(default=16, ge=0, le=64, multiple_of=2)
    """Steps that are recorded as one graph, and launched together; with 0, none is."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.x * self.y > 1024:
            raise ValueError(f"a block has at most 1024 threads, not {self.x * self.y}")
        return self


_Folder = Annotated[str, Field(pattern=r"^/[^\x00-\x1f]*$")]


class Libraries(Model):
    """What your own code is built with. Folders are absolute paths at the site."""

    link: tuple[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")], ...] = ()
    """Names in the order of linking: ``lapack`` for ``-llapack``."""
    library_folders: tuple[_Folder, ...] = ()
    include_folders: tuple[_Folder, ...] = ()
    """Of headers, included files and Fortran's compiled modules."""
    defines: tuple[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*(=[^\x00-\x1f]*)?$")], ...] = ()
    """``NAME`` or ``NAME=VALUE``, for the preprocessor."""


class Target(Model):
    target_version: Literal[1] = 1
    target: str = Field(pattern=r"^[a-z][a-z0-9_]{0,47}$")
    backend: Literal["fortran", "cuda", "cuda_emulated", "numpy", "cupy"]
    executes: Literal["cpu", "gpu"] = "cpu"
    harness: str = "harness"
    """The infrastructure spec that tests this target's harness."""
    precision: Precision = "float64"
    """Of the kernel's state and arithmetic. The clock, monitors and tests are always in float64."""
    libraries: Libraries = Libraries()
    flags: tuple[str, ...] = ()
    """Added to those of the toolchain."""
    vector_maths: bool = False
    """Let the compiler call vector ``exp`` and the like, which round differently from scalar."""
    lowering: Lowering = Lowering()
    block: Block = Block()
    architectures: tuple[Annotated[str, Field(pattern=r"^sm_\d{2,3}$")], ...] = ()
    """What nvcc builds for. Without them: the site's GPU if it is known, else sm_80 and sm_90."""
    devices: tuple[Annotated[str, Field(pattern=r"^/dev/\w[\w*-]*$")], ...] = ()
    """Patterns of the entries in ``/dev`` that a run's sandbox lets in."""
    variables: tuple[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], ...] = ()
    """Those of the site's login or allocation that a run gets."""
    threads: int = Field(default=1, ge=1)
    time_limit_sec: float = Field(default=600.0, gt=0)
    own_code_cpu_sec: float = Field(default=10.0, gt=0, le=1e6)
    """Processor time for each thread of a case of your own code; as much again for each 100,000
    cell-steps."""
    memory_limit_mb: int = Field(default=8192, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _with_what_is_usual(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        is_cuda = given.get("backend") in ("cuda", "cuda_emulated")
        usual = _USUAL_FOR_A_GPU if given.get("executes") == "gpu" else {}
        return {"harness": "harness_cuda" if is_cuda else "harness"} | usual | given

    @model_validator(mode="after")
    def _can_be_meant(self) -> Self:
        if self.executes != (device := _DEVICE_OF[self.backend]):
            raise ValueError(f"the backend `{self.backend}` needs `executes: {device}`")
        if self.target == "cpp_gpu" and self.backend != "cuda":
            raise ValueError(f"`{self.backend}` cannot certify `cpp_gpu`: give it another name")
        if self.architectures and self.backend != "cuda":
            raise ValueError(f"`architectures` are nvcc's, which `{self.backend}` does not use")
        if self.precision != "float64" and self.backend in ("numpy", "cupy"):
            raise ValueError(f"the backend `{self.backend}` computes in float64 alone")
        return self

    @property
    def emulated(self) -> bool:
        return self.backend == "cuda_emulated"
