"""Judge a verdict's tests again, by the code that judged them, from its run folder alone."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from weatherproof.conductor.judging import comparison, regression, requirements, speed
from weatherproof.conductor.judging.checked import Screening
from weatherproof.conductor.judging.observation import Observation, refused
from weatherproof.conductor.paper.desk import Desk, Question
from weatherproof.conductor.paper.measuring import keeping_history
from weatherproof.conductor.paper.review import FIGURES, Review
from weatherproof.conductor.phases import evidence
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.validating import UNWRITTEN
from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.planning.sources import Supplied
from weatherproof.conductor.releases.shelf import RECORD, Baseline
from weatherproof.conductor.store.workspace import Content, Workspace, read_bytes, read_record
from weatherproof.kernels.cases import Prepared, SetupGuardError, prepare
from weatherproof.kernels.external.folder import Sources
from weatherproof.kernels.narrowing import narrowed
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import RunMeta
from weatherproof.schemas.ir import Case, Scheme, SpecIR
from weatherproof.schemas.releases import Release
from weatherproof.schemas.sites import Site
from weatherproof.schemas.specs import Spec, Tests
from weatherproof.schemas.verdicts import TestVerdict, Verdict

T = TypeVar("T")


async def judge_again(
    folder: Path, ir_folder: Path, ir: SpecIR, verdict: Verdict, meta: RunMeta
) -> dict[str, TestVerdict]:
    """By name. A test that rests on a model's opinion is not among them."""
    assert ir.scheme is not None and verdict.level is not None
    spec = Spec(
        directory=ir_folder,
        metadata=ir.metadata,
        dependencies=(),
        blocks=(),
        tests=Tests(cases=meta.cases),
        digest="",
    )
    compiled = Compiled(spec, str(verdict.ir_id), ir_folder)
    compiled.scheme = ir.scheme
    node = _Node(compiled, verdict, meta, folder)
    replay = _Replay(
        _Context(folder), node, verdict.seeds, node.scheme.through(verdict.level), folder
    )
    found = await replay.run(_peers(folder, ir.scheme, meta))
    return {t.name: t for t in found if t and not (t.name == FIGURES and meta.figures_by_model)}


class _Node(Node):
    """A node as its run folder shows it. It has no site, and so can be neither built nor run."""

    def __init__(self, compiled: Compiled, verdict: Verdict, meta: RunMeta, folder: Path) -> None:
        placement = Placement(meta.target, verdict.site, Site(), verdict.toolchain)
        super().__init__(compiled, placement, None, folder)
        self._verdict = verdict
        self.baseline = _baseline(folder / "release") if verdict.baseline else None
        self.sources = tuple(  # the judges ask only whether there are any
            Supplied(name, Sources(Path(code.folder), {}, {}, None), self.scheme.kernel.program)
            for name, code in verdict.own_code.items()
        )

    @cached_property
    def twin(self) -> Node | None:
        return self if any(self.root.glob("cases/checked-*")) else None

    @cached_property
    def binary_id(self) -> str | None:
        return self._verdict.binary_id

    @property
    def binary(self) -> Path:
        """It is only asked whether there is one yet."""
        return self.root


class _Unwritten(Workspace):
    def replace(self, path: Path, content: Content) -> None:
        """A seed that fails again was remembered the first time."""


class _Context(Context):
    """It has no ledger, crew or models."""

    def __init__(self, folder: Path) -> None:
        self.workspace = _Unwritten(folder)

    async def on_host(self, work: Callable[[], T]) -> T:
        return work()


@dataclass
class _Replay:
    """A ``Bench`` on which every case has been run already. One with no evidence was cancelled."""

    context: Context
    node: Node
    seeds: Sequence[int]
    scheme: Scheme
    folder: Path
    _prepared: dict[str, Prepared] = field(default_factory=dict)
    _seen: dict[str, Observation] = field(default_factory=dict)

    def launch(self, prepared: Prepared) -> str:
        name = prepared.start.case.name
        self._prepared[name] = prepared
        self._seen[name] = _recall(self.folder / "cases" / name, prepared)
        return name

    async def seen(self, names: Sequence[str]) -> dict[str, Observation]:
        return {name: self._seen[name] for name in names}

    def give_up(self) -> None:
        """Nothing is running."""

    async def run(self, peers: comparison.Peers) -> list[TestVerdict | None]:
        node, scheme = self.node, self.scheme
        for case in scheme.cases:
            try:
                self.launch(_prepare(node.scheme, case))
            except SetupGuardError as refusal:
                self._seen[case.name] = refused(node.scheme, refusal.guard)
            except WeatherproofError as error:
                self._seen[case.name] = Observation(problem=error.problem)
        released = regression.released(node.baseline, node.compiled.spec)
        found: list[TestVerdict | None] = []
        for test in scheme.tests:
            others = peers if scheme.compares_targets(test) else {}
            untimed = requirements.judge(test, self._seen, others, released)
            found.append(speed.judge_again(self.folder, test, untimed, self._seen))
        if peers:
            doomed = {case for test in scheme.tests if test.xfail for case in test.cases}
            compared = {name: one for name, one in self._seen.items() if name not in doomed}
            found.append(comparison.judge(node.scheme, compared, peers))
        found += [await judge(self) for judge in UNWRITTEN]
        if scheme.paper:
            async with _Review(self.context, node, keep_going=True) as review:
                found += await review.judge(self.seen, self.give_up)
        return [*found, await self._checked_build()]

    async def _checked_build(self) -> TestVerdict | None:
        def kept(name: str) -> Path:
            return self.folder / "cases" / f"checked-{name}"

        async def observe(_: Node, short: Prepared) -> Observation:
            return _recall(kept(short.start.case.name), short)

        screening = Screening(self.node, observe)
        for name in (name for name in self._prepared if kept(name).is_dir()):
            await screening.finds_a_fault(self._prepared[name])
        return screening.verdict(self._seen)


class _Desk(Desk):
    """It checks in this process, and remembers nothing. Figures are taken as they were drawn."""

    async def draw(self, name: str, _: object) -> bytes:
        from weatherproof.conductor.paper.projection import render_path

        return read_bytes(self.node.root / render_path(name))

    async def check(self, question: Question) -> Finding:
        from weatherproof.actors.checks.suite import run_check

        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            for name, content in question.files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(content)
            return run_check(question.check, question.inputs())


class _Review(Review):
    def __init__(self, context: Context, node: Node, *, keep_going: bool) -> None:
        super().__init__(context, node, keep_going=keep_going)
        self._desk = _Desk(context, node)


def _prepare(scheme: Scheme, case: Case) -> Prepared:
    return keeping_history(prepare(scheme, case))


def _recall(folder: Path, prepared: Prepared) -> Observation:
    return evidence.recall(folder, prepared) if folder.is_dir() else Observation(cancelled=True)


def _peers(folder: Path, scheme: Scheme, meta: RunMeta) -> comparison.Peers:
    found = {}
    for number, (label, peer) in enumerate(meta.peers.items(), 1):
        theirs = narrowed(scheme, peer.precision)
        found[label] = {name: Observation() for name in peer.inapplicable} | {
            case.name: _recall(folder / "peers" / str(number) / case.name, _prepare(theirs, case))
            for case in theirs.cases
            if case.name in peer.cases
        }
    return found


def _baseline(folder: Path) -> Baseline:
    """Its files are sealed with the run folder's."""
    sums = {
        path.relative_to(folder).as_posix(): hashlib.sha256(read_bytes(path)).hexdigest()
        for path in folder.glob("baseline/*")
    }
    return Baseline(folder, read_record(folder / RECORD, Release), sums)
