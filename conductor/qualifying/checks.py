"""Measure a check file, by running it on programs that are known to be sound, or faulty."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from weatherproof.actors.probes.jobs import Parcel, pack
from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.probing import Checks, PathLike, at_site, load_checks
from weatherproof.schemas.check_qualification import (
    CheckQualification,
    Kind,
    Outcome,
    ProgramOutcome,
)
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.probes import ProbeReport

_OUTCOMES: dict[Kind, tuple[Outcome, Outcome]] = {
    "accepted": ("clear", "false_alarm"),
    "seeded": ("missed", "caught"),
    "real": ("missed", "caught"),
}
"""If no check fails, and if one does."""


def qualify_checks(
    checks: PathLike,
    *,
    accepted: Sequence[PathLike] = (),
    seeded: Sequence[PathLike] = (),
    real: Sequence[PathLike] = (),
    site: str | None = None,
    sites: PathLike | None = None,
    address: str | None = None,
) -> CheckQualification:
    """Count a check file's false alarms, and the faults that it catches, seeded and real apart."""
    loaded = load_checks(checks)
    programs = _pack(loaded, {"accepted": accepted, "seeded": seeded, "real": real})

    async def probe_all() -> list[ProbeReport]:
        async with at_site(site, sites, address) as bench:
            return [await bench.probe(loaded, parcel) for _, _, parcel in programs]

    reports = run_to_end(probe_all)
    results = [
        ProgramOutcome(
            program=name,
            kind=kind,
            outcome="unavailable"
            if report.status == "error"
            else _OUTCOMES[kind][report.status == "fail"],
            findings=report.findings,
        )
        for (kind, name, _), report in zip(programs, reports, strict=True)
    ]
    counts: dict[Kind, dict[Outcome, int]] = {}
    for one in results:
        empty = dict.fromkeys((*_OUTCOMES[one.kind], "unavailable"), 0)
        counts.setdefault(one.kind, empty)[one.outcome] += 1
    seen = {one.outcome for one in results}
    whole = seen == {"clear", "caught"}
    doubt: Literal["error", "pass", "warn"] = (
        "error" if "unavailable" in seen else "pass" if whole else "warn"
    )
    exposures = dict.fromkeys(note for report in reports for note in report.notes)
    return CheckQualification(
        status="fail" if "false_alarm" in seen else doubt,
        checks=str(checks),
        counts=counts,
        programs=tuple(results),
        notes=(*_notes(results), *exposures),
    )


def _pack(checks: Checks, given: dict[Kind, Sequence[PathLike]]) -> list[tuple[Kind, str, Parcel]]:
    programs: list[tuple[Kind, str, Parcel]] = []
    for kind, paths in given.items():
        for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
            parcel = pack(checks.file.candidate, path)
            for earlier, name, _ in (one for one in programs if one[2].files == parcel.files):
                message = f"this is the same program as {name}, which is given as {earlier}"
                raise WeatherproofError("usage", message, Location(path=str(path)), "give it once")
            programs.append((kind, str(path), parcel))
    if not programs:
        hint = "name sound ones with --accepted, and faulty ones with --seeded or --real"
        raise WeatherproofError("usage", "a check file is qualified on programs", hint=hint)
    return programs


def _notes(results: Sequence[ProgramOutcome]) -> list[str]:
    kinds, notes = {one.kind for one in results}, []
    if "accepted" not in kinds:
        notes.append("no accepted program was given, so a check that fails everything would do")
    if kinds == {"accepted"}:
        notes.append("no faulty program was given, so a check that passes everything would do")
    elif "real" not in kinds:
        notes.append("no real fault was given, and seeded ones are apt to be easier to catch")
    noisy = {name for one in results if one.outcome == "false_alarm" for name in _failed(one)}
    caught = [one for one in results if one.outcome == "caught"]
    if hollow := [one.program for one in caught if _failed(one) <= noisy]:
        notes.append(f"caught only by checks that give false alarms: {', '.join(hollow)}")
    idle = {finding.type for one in results for finding in one.findings}
    if kinds != {"accepted"} and (idle := idle.difference(*map(_failed, caught))):
        notes.append(f"checks that caught no fault: {', '.join(sorted(idle))}")
    return notes


def _failed(result: ProgramOutcome) -> set[str]:
    return {finding.type for finding in result.findings if finding.status == "fail"}
