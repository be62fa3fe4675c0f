"""``sites.yaml``: the places where jobs can run, and which target goes to which."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from string import Template
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location, WeatherproofError, near_miss
from weatherproof.schemas.jobs import Language
from weatherproof.schemas.yaml_files import read_yaml, to_model
from weatherproof.schemas.yaml_nodes import Node

Device = Literal["cpu", "gpu"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]+$")]
Flags = Literal["strict", "checked"] | tuple[Text, ...]
LOCAL = "local"
_SLURM_RESERVED = (
    "-a -e -i -J -l -o -M -u -W --array --clusters --error --input --job-name --label --output "
    "--pty --requeue --test-only --unbuffered --wait --wrap"
)
_RESERVED = {"none": "", "slurm": _SLURM_RESERVED, "slurm-srun": _SLURM_RESERVED}
"""For each scheduler, the options that would rename its job or take its streams from us."""
_VARIABLE = re.compile(r"\$(?:\{\w+\}|[A-Z][A-Z0-9_]*)")
_ELSEWHERE = {
    "user username": "write `host: user@name`",
    "port key identity_file jump": "put it in ssh's configuration",
    "partition queue account time walltime qos gres mem constraint": (
        'give it to Slurm, as in `scheduler_directives: ["--partition=short", "--time=1:00:00"]`'
    ),
    "module modules env setup compiler fortran flags": (
        'give a toolchain, as in `toolchains: {gnu: {setup: ["module load gcc"]}}`'
    ),
}
"""Keys that other tools give a site, and where each goes here."""


class Toolchain(Model):
    setup: tuple[Text, ...] = ()
    """Lines of bash. Jobs get the variables that they export."""
    fortran: Text | None = None
    """A command's name or path. Without it, gfortran is used if there is one."""
    cuda: Text | None = None
    """The same for nvcc."""
    cxx: Text | None = None
    """The same for g++, which builds the emulation of CUDA."""
    flags: Flags = "strict"
    """One of our two sets for the Fortran compiler's family, or a list of the user's own."""
    readable: tuple[Text, ...] = ()
    """More folders for the sandbox to let in, such as those of a compiler's libraries."""

    def named(self, language: Language) -> str | None:
        return {"fortran": self.fortran, "cuda": self.cuda, "cxx": self.cxx}[language]


class Site(Model):
    executes: Annotated[tuple[Device, ...], Field(min_length=1)] = ("cpu",)
    slots: PositiveInt | None = None
    """How many threads may run at once. Without it, the cores of the host or the allocation."""
    workdir: Text | None = None
    """Where job folders are made. Without it: the temporary folder, or ``~/.cache`` at Slurm.

    ``$NAME`` and ``${NAME}`` are the site's own variables, and ``$$`` is a dollar sign.
    """
    toolchains: dict[Name, Toolchain] = {}
    host: Text | None = None
    transport: Literal["fabric", "openssh", "ray"] | None = None
    """Without it: Fabric if there is a ``host``, else this machine."""
    ssh_config: Text | None = None
    """A file to read in place of ssh's usual configuration."""
    scheduler: Literal["none", "slurm", "slurm-srun"] = "none"
    """``slurm`` queues by ``sbatch``."""
    scheduler_directives: tuple[Text, ...] = ()
    queue_timeout_sec: PositiveFloat = 3600.0
    link_timeout_sec: Annotated[float, Field(ge=1, le=86400)] = 60.0
    """After this much silence, each end of a link takes the other for lost."""
    python: Text | None = None
    """A Python with Weatherproof on the host. Only ``cluster up`` uses it."""
    unsandboxed_model_code: bool = False
    """Whether code that a model wrote may be built and run where there is no sandbox."""

    @property
    def is_local(self) -> bool:
        return self.host is None and self.transport is None and self.scheduler == "none"

    def describe(self) -> str:
        way = self.transport or ("fabric" if self.host else "this machine")
        queue = f", {self.scheduler}" * (self.scheduler != "none")
        return (f"{self.host} by {way}" if self.host else way) + queue

    def workdir_pieces(self, default: str = "") -> list[str]:
        """Plain text; and then, for each variable, its name and the plain text that follows."""
        if self.workdir is None:
            return [default]
        pieces, done = [""], 0
        for found in Template.pattern.finditer(self.workdir):
            pieces[-1] += self.workdir[done : found.start()]
            if name := found["named"] or found["braced"]:
                pieces += [name, ""]
            else:
                pieces[-1] += "$"
            done = found.end()
        pieces[-1] += self.workdir[done:]
        return pieces

    def toolchain(self, name: str | None = None) -> tuple[str, Toolchain]:
        """The one named, else the first, with its name. A site that lists none has ``default``."""
        known = self.toolchains or {"default": Toolchain()}
        name = next(iter(known)) if name is None else name
        if name not in known:
            raise WeatherproofError(
                "toolchain_unknown",
                f"the site has no toolchain `{name}`",
                hint=near_miss(name, known),
            )
        return name, known[name]


def describe_place(target: str, site: str, toolchain: str, *, emulated: bool = False) -> str:
    target += " (emulated)" * (emulated and "emulated" not in target)
    return f"{target} at {site}" + f" with {toolchain}" * (toolchain != "default")


class Sites(Model):
    sites_version: Literal[1] = 1
    sites: Annotated[dict[Name, Site], Field(min_length=1)] = Field(
        default_factory=lambda: {LOCAL: Site(executes=("cpu", "gpu"))}
    )
    targets: dict[str, str | Annotated[tuple[str, ...], Field(min_length=1)]] = {}

    def site(self, name: str) -> Site:
        self._require_site(name)
        return self.sites[name]

    @property
    def presumed(self) -> bool:
        """Whether no file lists the sites, so that no one has said if `local` has a GPU."""
        return "sites" not in self.model_fields_set

    def place(
        self,
        target: str,
        needs: Device,
        override: str | None = None,
        *,
        runs: bool = True,
        remedy: str | None = None,
    ) -> tuple[str, ...]:
        """The override, else the target's own sites, else `local` or the first site that can.

        Unless it ``runs``, a target prefers a site with its device, and can do without.
        """
        able = [name for name, site in self.sites.items() if needs in site.executes]
        remedy = remedy or f"add `{needs}` to a site's `executes` in sites.yaml"
        chosen = self.targets.get(target) if override is None else override
        if not runs and (chosen is not None or not able):
            able = list(self.sites)
        if chosen is None:
            if not able:
                raise WeatherproofError(
                    "site_unsuitable",
                    f"`{target}` needs a {needs}, and no site has one",
                    hint=remedy,
                )
            chosen = LOCAL if LOCAL in able else able[0]
        names = (chosen,) if isinstance(chosen, str) else tuple(dict.fromkeys(chosen))
        for name in names:
            self._require_site(name)
            if name not in able:
                raise WeatherproofError(
                    "site_unsuitable",
                    f"`{target}` needs a {needs}, and site `{name}` has none",
                    hint=f"use site `{able[0]}`, or {remedy}" if able else remedy,
                )
        return names

    def check_targets(self, known: Iterable[str]) -> None:
        """Refuse a mistyped key under ``targets``, which would send its jobs somewhere else."""
        names = set(known)
        for target in self.targets:
            if target not in names:
                raise WeatherproofError(
                    "sites_invalid",
                    f"`targets` in the sites file names `{target}`, which is no target",
                    hint=near_miss(target, names),
                )

    def _require_site(self, name: str, location: Location | None = None) -> None:
        if name not in self.sites:
            raise WeatherproofError(
                "site_unknown", f"there is no site `{name}`", location, near_miss(name, self.sites)
            )


def load_sites(path: Path | None = None) -> Sites:
    """With no path: ``./sites.yaml`` if it is there, else just ``local``."""
    if path is None:
        path = Path("sites.yaml")
        if not os.path.lexists(path):
            return Sites()
    root = read_yaml(path)
    _refuse_misplaced(root)
    sites = to_model(root, Sites, reason="sites_invalid")
    if not sites.presumed:
        for name, site in sites.sites.items():
            for key, complaint, hint in _contradictions(site):
                location = _child(_child(_child(root, "sites"), name), key).location
                raise WeatherproofError(
                    "sites_invalid", f"site `{name}`: `{key}` {complaint}", location, hint
                )
    for target in sites.targets:
        placement = _child(_child(root, "targets"), target)
        for entry in placement.value if isinstance(placement.value, list) else [placement]:
            sites._require_site(str(entry.value), entry.location)
    if sites.presumed:
        return sites
    anchored = {name: _anchor(site, path.absolute().parent) for name, site in sites.sites.items()}
    return sites.model_copy(update={"sites": anchored})


def _refuse_misplaced(root: Node) -> None:
    def entries(node: Node | None) -> dict[str, Node]:
        return node.value if node and isinstance(node.value, dict) else {}

    for site in entries(entries(root).get("sites")).values():
        for key in entries(site):
            for hint in (hint for keys, hint in _ELSEWHERE.items() if key in keys.split()):
                where = site.keys[key].location
                raise WeatherproofError("sites_invalid", f"unknown key `{key}`", where, hint)


def _paths(site: Site) -> Iterator[tuple[str, str | None]]:
    yield "ssh_config", site.ssh_config
    for one in site.toolchains.values():
        yield from (
            ("toolchains", path) for path in (one.fortran, one.cuda, one.cxx, *one.readable)
        )


def _contradictions(site: Site) -> Iterator[tuple[str, str, str]]:
    """Keys that are well formed and yet cannot be meant, each with a complaint and a hint."""
    if site.host is not None and not re.fullmatch(r"[^-\s]\S*", site.host):
        yield "host", "is not an ssh destination", "write `user@name`; options go in ssh's config"
    if site.transport in ("fabric", "openssh") and site.host is None:
        yield "transport", "has no `host` to reach", "add `host`, or remove `transport`"
    if site.ssh_config is not None and site.host is None:
        yield "ssh_config", "has no `host` to reach", "add `host`, or remove `ssh_config`"
    if site.transport == "ray" and site.scheduler != "none":
        hint = "remove it, and run `cluster up` inside an allocation"
        yield "scheduler", "cannot queue for a Ray node", hint
    if not Template(site.workdir or "").is_valid():
        hint = "write `$NAME` or `${NAME}`, or `$$` for the sign itself: no shell reads it"
        yield "workdir", "holds a `$` that starts no variable's name", hint
    for key, path in _paths(site):
        if variable := _VARIABLE.search(path or ""):
            hint = "write its value out: only `workdir` and `setup` lines take variables"
            yield key, f"holds `{variable[0]}`, which would not be expanded", hint
    if site.scheduler == "none" and site.scheduler_directives:
        yield "scheduler_directives", "has no scheduler to go to", "add `scheduler: slurm`"
    for directive in site.scheduler_directives:
        try:
            words = shlex.split(directive)
        except ValueError:
            words = []
        # A word is an option, or the value of the one before it; srun would run any other.
        stray = (
            not b.startswith("-") and ("=" in a or not a.startswith("-"))
            for a, b in pairwise(["", *words])
        )
        if not words or any(stray):
            hint = "write options as on a command line, like `--partition=short`"
            yield "scheduler_directives", f"holds `{directive}`, which is no option", hint
        for word in (word for word in words if _is_reserved(word, site.scheduler)):
            hint = "remove it: Weatherproof names the job and carries its input and output"
            yield "scheduler_directives", f"holds `{word}`, which cannot be honoured", hint


def _is_reserved(word: str, scheduler: str) -> bool:
    """A long option may be cut short, and a short one may run on into its value."""
    options = _RESERVED[scheduler].split()
    if word.startswith("--"):
        return any(option.startswith(word.partition("=")[0]) for option in options)
    return word[:2] in options


def _child(node: Node, key: str) -> Node:
    assert isinstance(node.value, dict)
    return node.value[key]


def _anchor(site: Site, folder: Path) -> Site:
    """A relative path on this machine starts at the file, whichever process uses it."""
    expand = os.path.expanduser  # Path's raises on an unknown user
    paths = {"ssh_config": str(folder / expand(site.ssh_config))} if site.ssh_config else {}
    if site.workdir and site.host is None and site.transport != "ray" and site.workdir_pieces()[0]:
        first, slash, rest = site.workdir.partition("/")
        start, rest = (expand(first + slash), rest) if first[:1] == "~" else ("", site.workdir)
        paths["workdir"] = str(Path(str(folder / start).replace("$", "$$"), rest))
    return site.model_copy(update=paths)
