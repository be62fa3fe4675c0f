"""A user's project: its specs, its target profiles and its sites."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from weatherproof.conductor.planning.catalog import LIBRARY, Catalog
from weatherproof.conductor.store.paths import absolute
from weatherproof.kernels.backend import backend_for
from weatherproof.kernels.reading import SPEC_FILES, atmofab
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.events import NodeName
from weatherproof.schemas.jobs import Language
from weatherproof.schemas.sites import Site, Sites, describe_place, load_sites
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.targets import Target
from weatherproof.schemas.tuning import Options, Tuning
from weatherproof.schemas.yaml_files import load_model

PathLike = str | os.PathLike[str]
DEFAULT_SPECS = Path("spec")
DEFAULT_TARGET = "fortran_cpu"


@dataclass(frozen=True)
class Placement:
    """One target, at one site, with one of its toolchains."""

    target: Target
    site_name: str
    site: Site
    toolchain: str
    presumed: bool = False
    """No one has said that the site has the target's device, so a probe must find it."""
    pinned: frozenset[str] = frozenset()
    """The options that a profile of the project's own sets, which no tuning may change."""
    tuning: bool = True
    """Whether stored winners are used."""
    on_trial: Tuning | None = None
    """A winner that ``tune`` is having validated, in place of any that is stored for its spec."""
    tuned: Options = field(default_factory=dict)
    """For one node: the options of a winner, which ``target`` then has."""

    @property
    def language(self) -> Language | None:
        return backend_for(self.target).LANGUAGE

    @property
    def key(self) -> tuple[str, str]:
        return self.site_name, self.toolchain

    @property
    def label(self) -> str:
        return describe_place(self.target.target, *self.key, emulated=self.target.emulated)

    def node_name(self, spec_id: str) -> NodeName:
        return NodeName(
            spec_id=spec_id,
            target=self.target.target,
            site=self.site_name,
            toolchain=self.toolchain,
            emulated=self.target.emulated,
        )


def without_a_gpu(target: Target) -> str | None:
    """The ways forward for a target that needs one."""
    if target.executes != "gpu":
        return None
    ways = "list a site with a GPU in sites.yaml, with `executes: [gpu]`"
    if target.backend == "cuda":
        ways += (
            "; or run the same source on the CPU with `--target cpp_gpu_emulated`, which certifies "
            f"no device; or only compile it, with `run SPEC build --target {target.target}`"
        )
    return ways


class Project:
    def __init__(self, specs: PathLike | None = None) -> None:
        if specs is not None and not os.path.isdir(specs):  # noqa: PTH112 (never raises)
            where = Location(path=str(specs))
            raise WeatherproofError("file_missing", "there is no such folder of specs", where)
        self.folder = absolute(specs or DEFAULT_SPECS)
        self.catalog = Catalog([self.folder])

    def find(self, spec: PathLike) -> Spec:
        is_path = any(
            os.path.lexists(Path(spec, name)) for name in ("controlled_spec.md", "deps.yaml")
        )
        return self.catalog.find(absolute(spec) if is_path or os.sep in str(spec) else str(spec))

    def everything(self) -> list[Spec]:
        """The project's specs; or, where it has none, the library's. None may be broken."""
        for problem in self.catalog.problems:
            raise WeatherproofError.of(problem)
        entries = [e for e in self.catalog.entries() if e.metadata.spec_kind != "infrastructure"]
        own = [entry for entry in entries if entry.origin == "project"]
        names = dict.fromkeys(entry.metadata.spec_id for entry in own or entries)
        return [self.catalog.read(self.catalog.versions(name)[0]) for name in names]

    def passed_over(self, closure: Iterable[Spec], roots: Sequence[Spec]) -> Iterator[str]:
        """Say where a bundled spec is used, although one of its name lies in a likely place."""
        bundled = [one.spec_id for one in closure if one.directory.is_relative_to(LIBRARY)]
        if len(roots) > 1 and all(root.spec_id in bundled for root in roots):
            yield f"the folder {self.folder} has no specs, so these are the bundled ones"
        here = Path.cwd()
        beside = dict.fromkeys(absolute(root.directory).parent for root in roots)
        tops = [*(above / DEFAULT_SPECS for above in (here, *here.parents)), here / "specs"]
        places = [here, here.parent, *beside, *tops]
        places += [top / kind for top in tops for kind in ("component", "problem", "profile")]
        places = [place for place in places if os.path.isdir(place)]  # noqa: PTH112 (never raises)
        for name in bundled:
            copies = (one / name for one in places if os.path.lexists(one / name / SPEC_FILES[0]))
            if copy := next((one for one in copies if not _is_bundled(one)), None):
                yield f"{name} is the bundled one, and not that in {absolute(copy)}: see `--specs`"

    @cached_property
    def _target_files(self) -> dict[str, Path]:
        folders = (LIBRARY.parent / "targets", self.folder / "targets")
        files = (path for folder in folders for path in sorted(folder.glob("[!.]*.y*ml")))
        return {path.stem: path for path in files if not atmofab.wrote_target(path)}

    def target(self, name: str) -> Target:
        if name not in self._target_files:
            hint = near_miss(name, self._target_files)
            raise WeatherproofError("target_unknown", f"there is no target `{name}`", hint=hint)
        path = self._target_files[name]
        target = load_model(path, Target, reason="target_invalid")
        if target.target != name:
            message = f"`target` is `{target.target}`, but the file is called `{name}`"
            raise WeatherproofError(
                "target_invalid", message, Location(path=str(path)), "make them agree"
            )
        return target

    def targets(self) -> list[Target]:
        return [self.target(name) for name in self._target_files]

    def sites(self, path: PathLike | None) -> Sites:
        sites = load_sites(None if path is None else Path(path))
        sites.check_targets(self._target_files)
        return sites

    def place(
        self,
        targets: Sequence[str],
        site: Sequence[str] | None,
        sites_file: PathLike | None,
        toolchains: Sequence[str] = (),
        *,
        runs: bool = True,
        tuning: bool = True,
    ) -> list[Placement]:
        """A site uses those of the named toolchains that it has; if none, its first.

        A target needs its device only if it ``runs``, and not to be built.
        """
        sites, wanted = self.sites(sites_file), _several(toolchains)
        overrides: Sequence[str | None] = _several(site) or (None,)
        placed = [
            (target, name, sites.sites[name])
            for target in map(self.target, _several(targets) or [DEFAULT_TARGET])
            for override in overrides
            for name in sites.place(
                target.target, target.executes, override, runs=runs, remedy=without_a_gpu(target)
            )
        ]
        offered = {"all", *(name for _, _, one in placed for name in _toolchains(one))}
        for name in (name for name in wanted if name not in offered):
            message = f"no site of this run has a toolchain `{name}`"
            raise WeatherproofError("toolchain_unknown", message, hint=near_miss(name, offered))
        placements = []
        for target, name, one in placed:
            chosen = [own for own in _toolchains(one) if own in wanted or "all" in wanted]
            if not chosen or backend_for(target).LANGUAGE is None:
                chosen = _toolchains(one)[:1]
            presumed, pinned = runs and sites.presumed, self._pinned(target)
            placements += [
                Placement(target, name, one, toolchain, presumed, pinned, tuning)
                for toolchain in chosen
            ]
        return placements

    def _pinned(self, target: Target) -> frozenset[str]:
        if not self._target_files[target.target].is_relative_to(self.folder):
            return frozenset()
        groups = {"lowering": target.lowering, "block": target.block}
        keys = {f"{name}.{key}" for name, group in groups.items() for key in group.model_fields_set}
        return frozenset(keys | ({"threads"} & target.model_fields_set))


def _is_bundled(folder: Path) -> bool:
    return Path(os.path.realpath(folder)).is_relative_to(LIBRARY.resolve())


def _toolchains(site: Site) -> list[str]:
    return list(site.toolchains) or [site.toolchain()[0]]


def _several(names: Sequence[str] | None) -> list[str]:
    """One name may be given bare."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))
