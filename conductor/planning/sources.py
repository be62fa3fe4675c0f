"""Which of the user's folders of source stands for which spec, and in which kernels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.planning.project import PathLike
from weatherproof.conductor.store.paths import absolute
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.graph import Program
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.targets import Target
from weatherproof.schemas.verdicts import OwnCode

if TYPE_CHECKING:
    from weatherproof.kernels.external import Sources
    from weatherproof.kernels.external.building import ExternalBackend

_TAKES = {"fortran": "fortran", "cuda": "cuda", "cuda_emulated": "cuda"}
"""By back end, the language of the source that it can build."""
_LANGUAGES = {"fortran": "Fortran", "cuda": "CUDA"}


@dataclass(frozen=True)
class Offer:
    """A folder that stands for one spec."""

    spec_id: str
    sources: "Sources"

    def suits(self, target: Target) -> bool:
        return _TAKES.get(target.backend) == self.sources.language

    def refusal(self, reason: str, message: str, hint: str | None = None) -> WeatherproofError:
        return WeatherproofError(reason, message, Location(path=str(self.sources.folder)), hint)


@dataclass(frozen=True)
class Supplied:
    """The part of an offer that one kernel calls."""

    spec_id: str
    sources: "Sources"
    program: Program
    """The kernel of that spec, whose tests have settled the form of its routines."""
    functions: tuple[str, ...] = ()

    def record(self) -> OwnCode:
        folder, digest = str(self.sources.folder), self.sources.digest
        return OwnCode(folder=folder, digest=digest, functions=self.functions)


def backend_with(target: Target, supplied: Iterable[Supplied]) -> "ExternalBackend":
    from weatherproof.kernels.external import Supply, external_backend

    return external_backend(target, [Supply(one.sources, one.program) for one in supplied])


def takes_source(target: Target) -> bool:
    return target.backend in _TAKES


def folders_of(given: PathLike | Sequence[PathLike]) -> list[PathLike]:
    """One may be given bare."""
    several = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return list(dict.fromkeys(map(absolute, several)))


def read_offers(
    folders: PathLike | Sequence[PathLike], closure: Mapping[str, Spec], targets: Sequence[Target]
) -> list[Offer]:
    ids = [n for n, spec in closure.items() if spec.metadata.spec_kind in ("problem", "component")]
    offers: list[Offer] = []
    for folder in folders_of(folders):
        from weatherproof.kernels.external import read_sources  # most runs need none of it

        sources = read_sources(absolute(folder))
        offer = Offer(sources.stands_for(ids) or "", sources)
        language = _LANGUAGES[sources.language]
        if not offer.spec_id:
            raise offer.refusal(
                "source_unused",
                "this source stands for no problem or component of the run",
                "add a binding.yaml, or write the routines that `weatherproof interface` prints",
            )
        if offer.spec_id not in ids:
            message = (
                f"it stands for `{offer.spec_id}`, which is no problem or component of the run"
            )
            raise offer.refusal("source_unused", message, near_miss(offer.spec_id, ids))
        if not any(map(offer.suits, targets)):
            names = ", ".join(dict.fromkeys(f"`{target.target}`" for target in targets))
            ways = "fortran_cpu" if language == "Fortran" else "cpp_gpu`, or `cpp_gpu_emulated"
            message = f"this source is {language}, which {names} cannot build"
            raise offer.refusal("source_language", message, f"add `--target {ways}`")
        for other in offers:
            if (other.spec_id, other.sources.language) == (offer.spec_id, sources.language):
                message = f"{other.sources.folder} stands for `{offer.spec_id}` in {language} too"
                raise offer.refusal("usage", message, "judge them in separate runs")
        offers.append(offer)
    return offers


def supplied_to(
    spec_id: str, closure: Mapping[str, Compiled], target: Target, offers: Iterable[Offer]
) -> tuple[Supplied, ...]:
    """Source that a kernel never calls is no part of it, nor of its verdict."""
    compiled = closure[spec_id]
    if compiled.problem or compiled.kernel_id is None:
        return ()
    if compiled.spec.metadata.spec_kind == "infrastructure":
        return ()
    found = []
    for offer in sorted(offers, key=lambda offer: offer.spec_id):
        owner = closure[offer.spec_id]
        if offer.suits(target) and not owner.problem:
            one = Supplied(offer.spec_id, offer.sources, owner.scheme.kernel.program)
            if called := backend_with(target, [one]).supplied(compiled.scheme.kernel.program):
                found.append(replace(one, functions=tuple(called)))
    return tuple(found)


def lacks(compiled: Compiled, supplied: Iterable[Supplied]) -> bool:
    """Whether the kernel calls a function that has neither a body nor source."""
    given = {one.spec_id for one in supplied}
    return any(name.partition(".")[0] not in given for name in compiled.bodiless)


def require_called(offers: Iterable[Offer], used: Iterable[Supplied]) -> None:
    folders = {one.sources.folder for one in used}
    for offer in (offer for offer in offers if offer.sources.folder not in folders):
        raise offer.refusal(
            "source_unused",
            f"it stands for `{offer.spec_id}`, but no kernel of this run calls any of its routines",
            f"`weatherproof interface {offer.spec_id}` lists those that can be called",
        )


def unsuited(offers: Sequence[Offer], targets: Iterable[Target]) -> list[str]:
    """Say where a spec is generated although source was given for it."""
    notes = (
        f"{target.target} cannot build {_LANGUAGES[offer.sources.language]}, so there "
        f"{offer.spec_id} is generated, and not your code"
        for target in targets
        for offer in offers
        if not any(other.suits(target) for other in offers if other.spec_id == offer.spec_id)
    )
    return list(dict.fromkeys(notes))


def unread(offers: Iterable[Offer]) -> Iterator[str]:
    """Say which files are not judged, in case it is those that were edited."""
    for sources in (offer.sources for offer in offers if offer.sources.leftovers):
        (name, original), *others = sources.leftovers.items()
        note = f"{sources.folder / name} is left out, as what a preprocessor made of {original}"
        yield note + f"; likewise {len(others)} more" * bool(others)


def left_generated(compiled: Compiled, supplied: Iterable[Supplied]) -> Iterator[str]:
    """Say which functions of a spec are generated although source was given for others."""
    for one in supplied:
        from weatherproof.kernels.routines import generated  # most runs need none of it

        for name in generated(compiled.scheme.kernel.program, one.spec_id, one.functions):
            function = f"`{name}` of {one.spec_id}"
            yield f"{one.sources.folder} has no routine for {function}, so that is generated"
