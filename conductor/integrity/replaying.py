"""Judge a verdict's tests again, from what its workspace keeps. Nothing is built or run."""

import hashlib
import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from weatherproof.actors.plots import Plot
from weatherproof.conductor.judging import checked, comparison, regression, requirements, speed
from weatherproof.conductor.judging.agreement import TOLERANCE
from weatherproof.conductor.judging.bench import Subject
from weatherproof.conductor.judging.observation import Observation, refused
from weatherproof.conductor.paper.desk import Question
from weatherproof.conductor.paper.measuring import keeping_history
from weatherproof.conductor.paper.projection import render_path
from weatherproof.conductor.paper.review import FIGURES, Review
from weatherproof.conductor.phases import evidence
from weatherproof.conductor.phases.validating import UNWRITTEN
from weatherproof.conductor.releases.shelf import RECORD, Baseline
from weatherproof.conductor.store.workspace import read_bytes, read_record
from weatherproof.kernels.cases import Prepared, SetupGuardError, prepare
from weatherproof.kernels.narrowing import narrowed
from weatherproof.kernels.protocol import CaseInput, decode_case
from weatherproof.kernels.reference.layout import Array
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import RunMeta
from weatherproof.schemas.ir import Case, Scheme, SpecIR
from weatherproof.schemas.precision import EPS
from weatherproof.schemas.releases import Release
from weatherproof.schemas.specs import Spec, Tests
from weatherproof.schemas.verdicts import TestVerdict, Verdict

T = TypeVar("T")


class Replayed(NamedTuple):
    tests: list[TestVerdict]
    """One that rests on a model's opinion is not among them."""
    other_inputs: set[str]
    """The cases that were run on another input than is set up here. They count as cancelled."""
    rounded_inputs: set[str]
    """Those whose input differs only by rounding. They are judged on the one that is stored."""


async def judge_again(
    folder: Path, ir_folder: Path, ir: SpecIR, verdict: Verdict, meta: RunMeta
) -> Replayed:
    assert ir.scheme is not None and verdict.level is not None
    spec = Spec(
        directory=ir_folder,
        metadata=ir.metadata,
        dependencies=(),
        blocks=(),
        tests=Tests(cases=meta.cases),
        digest="",
    )
    subject = Subject(
        spec,
        narrowed(ir.scheme, verdict.precision),
        meta.target,
        folder.parents[1] / "source" / str(verdict.source_id),
        bool(verdict.own_code),
        _baseline(folder / "release") if verdict.baseline else None,
    )
    replay = _Replay(subject, verdict.seeds, subject.whole.through(verdict.level), folder)
    found = await replay.run(ir_folder, replay.peers(ir.scheme, meta))
    tests = [t for t in found if t and not (t.name == FIGURES and meta.figures_by_model)]
    return Replayed(tests, replay.other_inputs, replay.rounded_inputs)


@dataclass
class _Replay:
    """A ``Bench`` on which every case has been run already. One with no evidence was cancelled.

    It is the paper's ``Clerk`` too, and checks in this process.
    """

    subject: Subject
    seeds: Sequence[int]
    scheme: Scheme
    folder: Path
    other_inputs: set[str] = field(default_factory=set)
    rounded_inputs: set[str] = field(default_factory=set)
    _prepared: dict[str, Prepared] = field(default_factory=dict)
    _seen: dict[str, Observation] = field(default_factory=dict)

    async def run(self, ir_folder: Path, peers: comparison.Peers) -> list[TestVerdict | None]:
        subject, scheme, whole = self.subject, self.scheme, self.subject.whole
        for case in scheme.cases:
            try:
                self.launch(_as_framed(self.folder / "cases" / case.name, whole, case))
            except SetupGuardError as refusal:
                self._seen[case.name] = refused(whole, refusal.guard)
            except WeatherproofError as error:
                self._seen[case.name] = Observation(problem=error.problem)
        released = regression.released(subject.baseline, subject.spec)
        found: list[TestVerdict | None] = []
        for test in scheme.tests:
            others = peers if scheme.compares_targets(test) else {}
            untimed = requirements.judge(test, self._seen, others, released)
            found.append(speed.judge_again(self.folder, test, untimed, self._seen))
        if peers:
            doomed = {case for test in scheme.tests if test.xfail for case in test.cases}
            compared = {name: one for name, one in self._seen.items() if name not in doomed}
            found.append(comparison.judge(whole, compared, peers))
        found += [await judge(self) for judge in UNWRITTEN]
        if scheme.paper:
            async with Review(self, whole, ir_folder, keep_going=True) as review:
                found += await review.judge(self.seen, self.give_up)
        return [*found, await self._checked_build() if subject.has_own_code else None]

    def peers(self, scheme: Scheme, meta: RunMeta) -> comparison.Peers:
        found = {}
        for number, (label, peer) in enumerate(meta.peers.items(), 1):
            theirs = narrowed(scheme, peer.precision)
            found[label] = {name: Observation() for name in peer.inapplicable}
            for case in (case for case in theirs.cases if case.name in peer.cases):
                folder = self.folder / "peers" / str(number) / case.name
                if (seen := self._recall(folder, _as_framed(folder, theirs, case))).snapshots:
                    found[label][case.name] = seen
        return found

    async def _checked_build(self) -> TestVerdict:
        def kept(name: str) -> Path:
            return self.folder / "cases" / f"{checked.PREFIX}{name}"

        async def observe(short: Prepared) -> Observation:
            return self._recall(kept(short.start.case.name), short)

        has_twin = any(self.folder.glob(f"cases/{checked.PREFIX}*"))
        screening = checked.Screening(observe if has_twin else None)
        for name in (name for name in self._prepared if kept(name).is_dir()):
            await screening.finds_a_fault(self._prepared[name])
        return screening.verdict(self._seen)

    def _recall(self, folder: Path, prepared: Prepared) -> Observation:
        if not folder.is_dir():
            return Observation(cancelled=True)
        then = _stored_input(folder, prepared.start.scheme)
        if _alike(then, prepared.inputs, 0):
            return evidence.recall(folder, prepared)
        name, eps = prepared.start.case.name, EPS[then.precision]
        if not _alike(then, prepared.inputs, math.sqrt(eps)):
            self.other_inputs.add(name)
            return Observation(cancelled=True)
        # Half the digits could hold all of a test's signal. The set-up is always in float64.
        is_drawn = all(case.name != name for case in self.subject.whole.cases)
        if is_drawn or _alike(then, prepared.inputs, max(TOLERANCE * EPS["float64"], eps)):
            self.rounded_inputs.add(name)
            prepared = prepared.as_run_on(then)
        return evidence.recall(folder, prepared)

    async def on_host(self, work: Callable[[], T]) -> T:
        return work()

    def launch(self, prepared: Prepared) -> str:
        name = prepared.start.case.name
        self._prepared[name] = prepared
        self._seen[name] = self._recall(self.folder / "cases" / name, prepared)
        return name

    async def seen(self, names: Sequence[str]) -> dict[str, Observation]:
        return {name: self._seen[name] for name in names}

    def give_up(self) -> None:
        """Nothing is running."""

    def remember(self, seed: int) -> None:
        """It was remembered the first time."""

    async def expect_figures(self) -> None:
        """None is drawn."""

    async def draw(self, name: str, plot: Plot) -> bytes:
        return read_bytes(self.folder / render_path(name))

    async def check(self, question: Question) -> Finding:
        from weatherproof.actors.checks.suite import run_check

        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            for name, content in question.files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(content)
            return run_check(question.check, question.inputs())


def _stored_input(folder: Path, scheme: Scheme) -> CaseInput:
    programs = [bound.program for bound in (scheme.kernel, scheme.monitors) if bound]
    inputs = decode_case(read_bytes(folder / evidence.CASE_FILE), programs)
    return replace(inputs, precision=scheme.precision)


def _as_framed(folder: Path, scheme: Scheme, case: Case) -> Prepared:
    """How often to write a frame and keep a state was up to the version that ran the case."""
    prepared = keeping_history(prepare(scheme, case))
    if not folder.is_dir():
        return prepared
    then = _stored_input(folder, scheme).schedule
    return prepared.rescheduled(every=then.every, capture=then.capture)


def _alike(then: CaseInput, now: CaseInput, room: float) -> bool:
    """``room`` is over each field's largest magnitude."""

    def counts(case: CaseInput) -> tuple[object, ...]:
        return tuple(case.cells), case.schedule.model_dump(exclude={"dt", "until"})

    def values(case: CaseInput) -> list[Array]:
        scalars = [case.schedule.dt, case.schedule.until]
        scalars += [value for kernel in case.kernels for value in kernel.scalars]
        constants = [constant for kernel in case.kernels for constant in kernel.constants]
        return [*map(np.atleast_1d, scalars), *map(np.ravel, (*case.arguments, *constants))]

    def close(a: Array, b: Array) -> bool:
        if np.array_equal(a, b, equal_nan=True):
            return True
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        return np.allclose(a, b, rtol=0, atol=room * scale, equal_nan=True)

    return counts(then) == counts(now) and all(map(close, values(then), values(now)))


def _baseline(folder: Path) -> Baseline:
    """Its files are sealed with the run folder's."""
    sums = {
        path.relative_to(folder).as_posix(): hashlib.sha256(read_bytes(path)).hexdigest()
        for path in folder.glob("baseline/*")
    }
    return Baseline(folder, read_record(folder / RECORD, Release), sums)
