"""Put one node's results before the checks that apply to its paper, each as soon as it can be."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, Self, TypeVar

from pydantic import JsonValue

from weatherproof.actors.plots import Plot
from weatherproof.conductor.judging import requirements
from weatherproof.conductor.judging.observation import Observation
from weatherproof.conductor.paper import measuring, projection
from weatherproof.conductor.paper.desk import SIMSPEC, TELEMETRY, Question
from weatherproof.conductor.paper.model import ModelChoice
from weatherproof.conductor.planning.compiling import IMAGES
from weatherproof.conductor.store.workspace import read_bytes
from weatherproof.kernels.cases import SetupGuardError
from weatherproof.schemas import ir
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec import Claim, Paper, Physics, SimSpec
from weatherproof.schemas.specs import Level
from weatherproof.schemas.verdicts import TestVerdict, is_sound, worst

T = TypeVar("T")
Seen = Callable[[Sequence[str]], Awaitable[dict[str, Observation]]]
Observations = Mapping[str, Observation]

CLAIMS, FIGURES = "claim-match", "figure-diff"
TRIANGULATION, NARRATION = "multimodal-triangulation", "narration-bijection"
_LEVEL: Level = "L0"


class Clerk(Protocol):
    """Who does a review's work: in a run, the ``Desk``."""

    async def on_host(self, work: Callable[[], T]) -> T: ...

    async def expect_figures(self) -> None: ...

    async def draw(self, name: str, plot: Plot) -> bytes: ...

    async def check(self, question: Question) -> Finding: ...


class Review:
    """Enter it before the node is built: what needs no result is done in the meantime."""

    keeping_history = staticmethod(measuring.keeping_history)

    def __init__(
        self,
        desk: Clerk,
        scheme: ir.Scheme,
        ir_folder: Path,
        *,
        model: ModelChoice | None = None,
        keep_going: bool,
    ) -> None:
        assert scheme.paper is not None
        self._desk, self._scheme, self._paper = desk, scheme, scheme.paper
        self._ir_folder, self._model, self._keep_going = ir_folder, model, keep_going
        self._spec: SimSpec | None = None
        self._images: dict[str, bytes] = {}
        self._measured: dict[str, float] = {}
        self._verification: dict[str, JsonValue] = {}

    async def __aenter__(self) -> Self:
        self._early = asyncio.create_task(self._while_building())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._early.cancel()
        await asyncio.gather(self._early, return_exceptions=True)  # `judge` has raised it, if run

    async def judge(self, seen: Seen, give_up: Callable[[], None]) -> list[TestVerdict]:
        """After a failure before the figures are drawn, the checks that follow are not run."""
        paper, verdicts = self._paper, list[TestVerdict]()
        claimed = list(dict.fromkeys(claim.stated.case for claim in paper.claims.values()))
        drawn = list(dict.fromkeys(figure.stated.case for figure in paper.figures.values()))
        every = projection.cases_of(paper)
        cited = any(c.stated.formula or c.stated.figure_ref for c in paper.claims.values())
        checks = [
            (CLAIMS, claimed, self._match_claims, paper.claims),
            (FIGURES, drawn, self._compare_figures, paper.figures),
            (TRIANGULATION, every, self._triangulate, paper.claims and (cited or paper.narration)),
            (NARRATION, [], self._read_narration, paper.narration),
        ]
        early = await self._early
        stopped = early is not None and early.status == "fail" and not self._keep_going
        for name, cases, check in (one[:3] for one in checks if one[3]):
            if early is not None and name == NARRATION and early.status == "fail":
                verdicts.append(early)
            elif stopped:
                give_up()
                verdicts.append(TestVerdict(name=name, level=_LEVEL, status="cancelled"))
            else:
                verdict = await self._verdict(name, await seen(cases), check)
                verdicts.append(verdict)
                if verdict.status == "fail":
                    give_up()
                unmeasured = name == CLAIMS and len(self._measured) < len(paper.claims)
                failed = name == CLAIMS and verdict.status == "fail" and not self._keep_going
                stopped = unmeasured or failed
        return verdicts

    def files(self) -> dict[str, bytes]:
        """For the run folder: all that it takes to run the checks by hand."""
        if self._spec is None:
            return {}
        text = self._verified(self._verification).model_dump_json(indent=2, exclude_unset=True)
        measured = {TELEMETRY: self._table(self._measured)} if self._measured else {}
        return {SIMSPEC: f"{text}\n".encode(), **measured, **self._images}

    async def _while_building(self) -> TestVerdict | None:
        """Narration that fails even if every claim turns out verified can fail already."""
        if self._paper.figures:
            await self._desk.expect_figures()
        if self._paper.narration is None:
            return None
        at_best = dict.fromkeys(self._paper.claims, "verified")
        return await self._verdict(NARRATION, {}, lambda _: self._narration_given(at_best))

    async def _verdict(
        self,
        name: str,
        seen: Observations,
        check: Callable[[Observations], Awaitable[list[Finding]]],
    ) -> TestVerdict:
        nowhere = Location(path="")
        test = ir.Test(name=name, level=_LEVEL, cases=tuple(seen), location=nowhere)
        ran = requirements.judge(test, seen, {})
        if not is_sound(worst([ran.status])):
            return ran
        try:
            await self._project()
            findings = (*await check(seen), *ran.findings)
        except SetupGuardError:  # the refused case fails the node
            return ran.model_copy(update={"status": "cancelled"})
        except WeatherproofError as error:
            return ran.model_copy(update={"status": "error", "problem": error.problem})
        status = worst(finding.status for finding in findings)
        return ran.model_copy(update={"status": status, "findings": findings})

    async def _project(self) -> None:
        if self._spec is None:
            folder = self._ir_folder / IMAGES
            for name, figure in self._paper.figures.items():
                image = read_bytes(folder / figure.stated.path)
                self._images[projection.reference_path(name, figure)] = image
            work = partial(projection.project, self._scheme, self._paper)
            self._spec = await self._desk.on_host(work)

    async def _match_claims(self, seen: Observations) -> list[Finding]:
        findings = []
        for name, claim in self._paper.claims.items():
            work = partial(measuring.measure, claim, seen[claim.stated.case])
            self._measured[name] = await self._desk.on_host(work)
            spec = SimSpec(paper=Paper(numerical_claims=(self._claim(name),)))
            question = Question(CLAIMS, spec, {TELEMETRY: self._table([name])})
            findings.append(_about(name, claim, await self._desk.check(question)))
        return findings

    async def _compare_figures(self, seen: Observations) -> list[Finding]:
        """A model has its say only where the images' structure has not already failed."""
        findings = []
        for name, figure in self._paper.figures.items():
            paper, files, render = await self._figure(name, seen)
            ask = partial(Question, FIGURES, SimSpec(paper=paper), files, render)
            finding = await self._desk.check(ask())
            if self._model and finding.status in ("pass", "warn"):
                finding = await self._desk.check(ask(model=self._model))
            findings.append(_about(name, figure, finding))
        return findings

    async def _triangulate(self, seen: Observations) -> list[Finding]:
        findings = []
        for name, claim in self._paper.claims.items():
            projected, cited = self._claim(name), claim.stated.figure_ref
            paper, files, render = await self._figure(cited, seen) if cited else (Paper(), {}, None)
            constants = (
                c for c in self._projected.physics.constants if c.name == projected.formula
            )
            spec = SimSpec(
                physics=Physics(constants=tuple(constants)),
                paper=paper.model_copy(update={"numerical_claims": (projected,)}),
            )
            question = Question(TRIANGULATION, spec, files, render, {name: self._measured[name]})
            finding = await self._desk.check(question)
            match finding.details.get("claims"):
                case [{"verification": word}]:
                    self._verification[name] = word
            findings.append(_about(name, claim, finding))
        return findings

    async def _read_narration(self, _: Observations) -> list[Finding]:
        words = dict.fromkeys(self._paper.claims, "unverified") | self._verification
        return await self._narration_given(words)

    async def _narration_given(self, verification: Mapping[str, JsonValue]) -> list[Finding]:
        assert self._paper.narration is not None
        finding = await self._desk.check(Question(NARRATION, self._verified(verification)))
        return [finding.model_copy(update={"location": self._paper.narration.location})]

    @property
    def _projected(self) -> SimSpec:
        assert self._spec is not None
        return self._spec

    def _claim(self, name: str) -> Claim:
        return next(claim for claim in self._projected.paper.numerical_claims if claim.id == name)

    def _table(self, names: Collection[str]) -> bytes:
        """Telemetry of one row, with a column for each claim."""
        units = (" ".join(self._paper.claims[name].stated.unit.split()) for name in names)
        heading = ",".join(f"{name} [{unit}]" for name, unit in zip(names, units, strict=True))
        return f"{heading}\n{','.join(repr(self._measured[name]) for name in names)}\n".encode()

    def _verified(self, verification: Mapping[str, JsonValue]) -> SimSpec:
        claims = tuple(
            self._claim(name).model_copy(update={"verification": verification.get(name)})
            for name in self._paper.claims
        )
        paper = self._projected.paper.model_copy(update={"numerical_claims": claims})
        return self._projected.model_copy(update={"paper": paper})

    async def _figure(self, name: str, seen: Observations) -> tuple[Paper, dict[str, bytes], str]:
        """A paper with this figure alone, both images, and the name of ours."""
        figure, render = self._paper.figures[name], projection.render_path(name)
        if render not in self._images:
            work = partial(measuring.plot_of, figure, seen[figure.stated.case])
            self._images[render] = await self._desk.draw(name, await self._desk.on_host(work))
        stated = next(one for one in self._projected.paper.figures if one.id == name)
        files = {path: self._images[path] for path in (str(stated.path), render)}
        return Paper(figures=(stated,)), files, render


def _about(name: str, entry: ir.Claim | ir.Figure, finding: Finding) -> Finding:
    """Pointing into the spec, of which the check knew nothing."""
    return finding.model_copy(
        update={
            "message": _in_particular(name, finding),
            "location": entry.location,
            "probe": entry.stated.case,
            "relation": f"{name}: {entry.stated.quantity}",
        }
    )


def _in_particular(name: str, finding: Finding) -> str:
    """A check sums up many claims, and here it was given one."""
    match finding.details.get("claims"):
        case [{"message": str(message)}]:
            return message
        case [{"verification": str(word), "axes": dict(axes)}]:
            judged = [axis for axis in axes.values() if isinstance(axis, dict)]
            failed = [str(axis["message"]) for axis in judged if axis["status"] == "fail"]
            return f"{name} is {word}" + f": {'; '.join(failed)}" * bool(failed)
    return finding.message
