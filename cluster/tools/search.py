"""What finding any compiler at a site takes: locate it, ask its name, and try it, by jobs alone."""

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from weatherproof.cluster.lease import Lease
from weatherproof.cluster.sandbox import TRIES_IF_KILLED, is_system_path
from weatherproof.schemas.compilers import identify
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.jobs import Compiler, Job, JobResult, Language
from weatherproof.schemas.sites import Site

_LOCATE = """
for folder in "" "${@:2}"; do
    [[ $folder == '$'* ]] && folder=${folder:1} && folder=${!folder:+${!folder}/bin}
    found=$(type -P -- "${folder:+$folder/}$1") || continue
    printf '%s\\n' "$found" && exec readlink -f -- "$found"
done
exit 1
"""


@dataclass(frozen=True)
class Search:
    """For one of a toolchain's compilers."""

    lease: Lease
    name: str
    site: Site
    toolchain: str
    language: Language

    async def locate(
        self,
        usual: str,
        *,
        ours_first: Sequence[Path] = (),
        roots: Sequence[str] = (),
        ours_last: Sequence[Path] = (),
        remedy: str = "",
    ) -> list[str]:
        """Its path as found and its real one; nothing if it is absent, and was not asked for.

        After the ``PATH`` come the ``bin`` folders of ``roots``, each a path or a ``$VARIABLE``.
        Folders of our own environment count only on this machine, and with no ``setup``.
        """
        _, chosen = self.site.toolchain(self.toolchain)
        wanted = chosen.named(self.language) or usual
        if self.site.is_local and not chosen.setup:
            known = (os.environ.get(root[1:]) if root[0] == "$" else root for root in roots)
            elsewhere = (f"{root}/bin" for root in known if root)
            folders = (*ours_first, os.environ.get("PATH", ""), *elsewhere, *ours_last)
            program = os.path.expanduser(wanted)  # noqa: PTH111 (never raises)
            found = shutil.which(program, path=":".join(map(str, folders)))
            paths = [str(Path(found).absolute()), os.path.realpath(found)] if found else []
        else:
            places = (root if root[0] == "$" else f"{root}/bin" for root in roots)
            located = await self._ask("locate", ("bash", "-c", _LOCATE, "locate", wanted, *places))
            paths = located.commands[0].stdout.splitlines() if located.ending == "finished" else []
        if not paths and chosen.named(self.language):
            raise WeatherproofError(
                "compiler_missing",
                f"site `{self.name}` has no `{wanted}`, "
                f"which its toolchain `{self.toolchain}` names",
                hint=f"correct the toolchain's `{self.language}` or `setup` in sites.yaml"
                + f", or {remedy}" * bool(remedy and wanted == usual and self.site.is_local),
            )
        return paths

    async def identify(self, command: str) -> Compiler:
        (banner,) = await self.answers(
            "identify", "does not answer `--version`", (command, "--version")
        )
        family, version = identify(banner, self.language)
        return Compiler(command=command, family=family, version=version)

    async def answers(self, step: str, symptom: str, *commands: tuple[str, ...]) -> list[str]:
        """What each command prints. If one fails, the compiler is broken, with this symptom."""
        result = await self._ask(step, *commands)
        if result.ending != "finished":
            raise self._broken(commands[0][0], symptom, result)
        return [record.stdout + record.stderr for record in result.commands]

    async def try_out(
        self, compiler: Compiler, what: str, file: str, source: bytes, flags: Sequence[str]
    ) -> None:
        """With only its own folders let in. The program must print ``ready``."""
        trial = await self._ask(
            "trial",
            (compiler.command, *flags, file, "-o", "trial"),
            ("./trial",),
            files={file: source},
            readable=compiler.readable,
            environment=compiler.environment,
        )
        if trial.ending != "finished" or trial.commands[-1].stdout.strip() != "ready":
            raise self._broken(compiler.command, f"cannot build and run {what}", trial)

    async def _ask(self, step: str, *commands: tuple[str, ...], **more: object) -> JobResult:
        # Everything is readable while we are finding out what to let in.
        fields: Mapping[str, object] = {
            "kind": "build",
            "commands": commands,
            "toolchain": self.toolchain,
            "readable": ("/",),
            "time_limit_sec": 120,
            **more,
        }
        for attempt in range(TRIES_IF_KILLED):  # else we would blame the compiler, or not find it
            job_id = f"{step}-{self.language}-{self.toolchain}-{attempt}"
            result = await self.lease.run(Job.model_validate({**fields, "job_id": job_id}))
            if not result.was_killed:
                return result
        message = f"the search for a compiler at site `{self.name}` was killed from outside"
        raise WeatherproofError("job_killed", message)

    def _broken(self, command: str, symptom: str, result: JobResult) -> WeatherproofError:
        last = result.commands[-1]
        return WeatherproofError(
            "compiler_broken",
            f"{command} at site `{self.name}` {symptom}",
            hint="jobs get a clean environment and few folders: give the toolchain the `setup` "
            "lines and `readable` folders that it needs in sites.yaml",
            notes=(
                f"`{shlex.join(last.argv)}`: {result.ending}, exit code {last.exit_code}",
                *last.stderr.splitlines()[-10:],
            ),
        )


def outside_system(folders: Iterable[PurePosixPath]) -> tuple[str, ...]:
    """The fewest that a sandbox must be told to let in."""
    paths = {Path(os.path.normpath(folder)) for folder in folders if folder.is_absolute()}
    paths.discard(Path("/"))
    outermost = (path for path in paths if not paths.intersection(path.parents))
    return tuple(sorted(str(path) for path in outermost if not is_system_path(path)))


def major_version(compiler: Compiler) -> int:
    major = compiler.version.partition(".")[0]
    return int(major) if major.isdigit() else 0


def unsupported(
    compiler: Compiler, site: str, known: str, otherwise: str = ""
) -> WeatherproofError:
    return WeatherproofError(
        "compiler_unsupported",
        f"{compiler.command} at site `{site}` is {compiler.family} {compiler.version}, "
        f"and we know only {known}",
        hint="name another under `toolchains` in sites.yaml"
        + f", or {otherwise}" * bool(otherwise),
    )
