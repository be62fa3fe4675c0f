"""The unwritten test that every kernel gets: it agrees with the reference on drawn inputs."""

from functools import partial

from weatherproof.conductor.judging import agreement, unreferenced
from weatherproof.conductor.judging.bench import Bench, Subject, conclude
from weatherproof.conductor.judging.draws import Draw, draws
from weatherproof.conductor.judging.observation import Observation
from weatherproof.kernels.lowering.record import RECORD, swept_grid
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import REFERENCE_TEST, TestVerdict

TEST = REFERENCE_TEST


def _swept(subject: Subject) -> list[int]:
    """A grid on which the kernel has steps or stages share a sweep, if it ever does."""
    record = subject.source / RECORD
    cells = swept_grid(record.read_text(encoding="utf-8")) if record.is_file() else []
    return [*cells[:-1], *(last * subject.target.threads for last in cells[-1:])]


async def judge(bench: Bench) -> TestVerdict:
    if bench.scheme.bodiless:
        return conclude(TEST, [unreferenced.note(bench.scheme)], (), unreferenced.gap(bench.scheme))
    subject = bench.subject
    drawn: dict[str, tuple[int, Draw]] = {}
    findings: list[Finding] = []
    problem: Problem | None = None
    try:
        for seed in bench.seeds:
            source = draws(subject.whole, seed, subject.target.lowering, _swept(subject))
            while draw := await bench.on_host(partial(next, source, None)):
                if isinstance(draw, Finding):  # something that could not be drawn
                    findings.append(draw)
                else:
                    drawn[bench.launch(draw.prepared)] = seed, draw
    except WeatherproofError as error:
        problem = error.problem

    seen: dict[str, Observation] = {}
    for name, (seed, draw) in drawn.items():
        seen |= await bench.seen([name])
        if not (seen[name].problem or seen[name].cancelled):
            findings.append(await bench.on_host(partial(agreement.compare, draw, seen[name])))
            if findings[-1].status == "fail":
                bench.remember(seed)
                bench.give_up()
    return conclude(TEST, findings, seen.items(), problem)
