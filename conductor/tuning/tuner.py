"""``tune``: search, have the winner validated, and store it; or show or forget what is stored."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from weatherproof.conductor.blocking import run_to_end
from weatherproof.conductor.integrity.reading import open_root
from weatherproof.conductor.judging.speed import QUANTITY
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.phases.orchestration import Options
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.compiling import compile_closure
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import (
    DEFAULT_TARGET,
    PathLike,
    Placement,
    Project,
)
from weatherproof.conductor.prose.stored import formal_closure
from weatherproof.conductor.running import carry_out, request_for
from weatherproof.conductor.sites import preflight
from weatherproof.conductor.sites.fingerprints import SiteMemory, fingerprint_for
from weatherproof.conductor.store.certificates import refusal
from weatherproof.conductor.store.ledger import Ledger, Listener
from weatherproof.conductor.store.paths import absolute
from weatherproof.conductor.store.workspace import Workspace, read_record
from weatherproof.conductor.tuning import stored
from weatherproof.conductor.tuning.contest import Contest
from weatherproof.conductor.tuning.search import wins
from weatherproof.conductor.tuning.space import SEARCHED
from weatherproof.conductor.tuning.workload import Courses
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.integrity import RUN_META, RunMeta
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.tuning import StoredTuning, TuneResult, Tuning, describe
from weatherproof.schemas.verdicts import Performance, RunResult, Status, Verdict, is_sound

BUDGET_SEC = 120.0
_JOB_SEC = 0.2
"""What Validate spends on a case, beside stepping it."""


def tune(
    spec: PathLike,
    parameters: Mapping[str, float | str] | None = None,
    *,
    target: str = DEFAULT_TARGET,
    budget: float = BUDGET_SEC,
    threads: int | None = None,
    allow_busy: bool = False,
    site: str | None = None,
    toolchain: str | None = None,
    sites: PathLike | None = None,
    specs: PathLike | None = None,
    workspace: PathLike = "workspace",
    releases: PathLike = "releases",
    address: str | None = None,
    on_event: Listener | None = None,
) -> TuneResult:
    """Search for options with which a problem's kernel is faster at one site.

    A winner is confirmed on fresh timings, validated, and stored for later runs in the workspace.
    ``parameters`` are as for ``simulate``, and ``budget`` is in seconds. With ``threads``, their
    number is not searched.
    """
    if not 0 < budget < math.inf:
        raise WeatherproofError("usage", "the budget must be a positive number of seconds")
    project = Project(specs)
    root = project.find(spec)
    placement = _one(project.place(target, site, sites, toolchain or ()))
    _require_tunable(root, placement, threads)
    closure = resolve(project.catalog, [root])
    formal = formal_closure(absolute(workspace), closure)
    courses = Courses(formal, root.spec_id, placement.target, parameters or {})

    def validate(on_trial: Tuning | None = None) -> RunResult:
        now, place = Project(specs), replace(placement, on_trial=on_trial)  # the spec may be edited
        request = request_for(now, [now.find(spec)], [place], Options(), releases)
        return carry_out(
            request, Models(), workspace, datetime.now(UTC), address=address, on_event=on_event
        )

    before = validate()
    if not (is_sound(before.status) or _is_only_slow(before)):
        raise _refusal(root.spec_id, placement, before)

    began = time.monotonic()
    pinned = sorted(placement.pinned | ({"threads"} if threads else set()))
    with Workspace(Path(workspace)) as store:
        node = Node(compile_closure(store, closure)[root.spec_id], placement, None, store.root)
        validating = _cost(_folder(before, root.spec_id))
        contest = Contest(node, courses, budget, validating, threads, pinned, allow_busy)
        ledger = Ledger(store, on_event, command="tune", specs=[root.spec_id], targets=[target])
        run_to_end(lambda: contest.conduct(Context(store, ledger, [placement], address=address)))
        found = _conclude(store, contest, before.status, validate)
    more = {
        "tuned": found.winner.options if found.winner else contest.stood,
        "workload": contest.workload,
        "attempts": tuple(contest.attempts),
        "unsearched": tuple(contest.unsearched),
        "pinned": tuple(pinned),
        "foreign_cores": contest.foreign_cores,
        "seconds": time.monotonic() - began,
    }
    return found.model_copy(update=more)


def _one(placements: Sequence[Placement]) -> Placement:
    if len(placements) > 1:
        message = f"`tune` takes one place at a time, and these are {len(placements)}"
        hint = "choose with `--site` and `--toolchain`"
        raise WeatherproofError("usage", message, None, hint, tuple(p.label for p in placements))
    return placements[0]


def _require_tunable(root: Spec, placement: Placement, threads: int | None) -> None:
    kind, target = root.metadata.spec_kind, placement.target
    if kind != "problem":
        message = f"`{root.spec_id}` is no problem, and only a problem has steps to time"
        raise WeatherproofError("usage", message, hint="tune a problem that uses it")
    if target.emulated:
        message = f"`{target.target}` is emulated on the CPU, whose speed says nothing of a GPU's"
        raise WeatherproofError("usage", message, hint="tune `cpp_gpu`, at a site with a GPU")
    if target.backend not in SEARCHED:
        message = f"`{target.target}` is an interpreter, and has no options to tune"
        raise WeatherproofError("usage", message, hint="tune `fortran_cpu` or `cpp_gpu`")
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise WeatherproofError("usage", "`threads` must be a whole number from 1")
    if threads not in (None, target.threads) and (
        "threads" in placement.pinned or target.backend != "fortran"
    ):
        message = f"`{target.target}` runs with `threads: {target.threads}`, whatever is tuned"
        raise WeatherproofError("usage", message, hint="leave out `--threads`")
    preflight.require_suitable(placement, threads or target.threads)


def _folder(result: RunResult, spec_id: str) -> Path:
    return next(node.path for node in result.nodes if node.spec_id == spec_id)


def _refusal(spec_id: str, placement: Placement, result: RunResult) -> WeatherproofError:
    problem = refusal(spec_id, placement, result).problem
    if read_record(_folder(result, spec_id) / "verdict.json", Verdict).tuned:
        hint = f"{problem.hint}; if the stored winner is at fault, `--forget` it"
        problem = problem.model_copy(update={"hint": hint})
    return WeatherproofError.of(problem)


def _is_only_slow(result: RunResult) -> bool:
    """Slower than a release allows, or not clearly faster, is what tuning may mend."""
    unsound = (node.path for node in result.nodes if not is_sound(node.status))
    verdicts = [read_record(folder / "verdict.json", Verdict) for folder in unsound]
    tests = [test for one in verdicts for test in one.tests if test.status in ("fail", "error")]
    faults = [f for test in tests for f in test.findings if f.status in ("fail", "error")]
    return (
        len(verdicts) == 1
        and not any(test.problem for test in tests)
        and {finding.details.get("quantity") == QUANTITY for finding in faults} == {True}
    )


def _cost(run_folder: Path) -> float:
    cases = read_record(run_folder / "perf.json", Performance).cases.values()
    return sum(case.seconds for case in cases) + _JOB_SEC * len(list(run_folder.glob("cases/*")))


def _conclude(
    store: Workspace, contest: Contest, before: Status, validate: Callable[[Tuning], RunResult]
) -> TuneResult:
    node, leader, found = contest.untuned, contest.leader, contest.confirmed
    stays = f"{describe(contest.stood)} {'stays' if contest.stood else 'stay'}"
    if leader == contest.incumbent:
        if contest.unsearched and not any(one.speedup for one in contest.attempts):
            message = f"the budget ended before any variant was timed, so {stays}"
            return TuneResult(status="warn", message=message)
        return TuneResult(status="pass", message=f"nothing was clearly faster, so {stays}")
    if found is None or contest.workload is None:
        why = next((one.why for one in contest.attempts if one.options == leader and one.why), None)
        fate = f"was then rejected ({why})" if why else "was not confirmed within the budget"
        message = f"{describe(leader)} led, and {fate}, so {stays}"
        return TuneResult(status="warn", message=message)
    if not wins(found):
        message = f"on fresh rounds {describe(leader)} was {found}: no clear gain, so {stays}"
        return TuneResult(status="pass", message=message)
    machine, on_a_gpu = node.tools.site.machine, node.placement.target.executes == "gpu"
    winner = Tuning(
        spec_id=node.spec_id,
        target=node.placement.target.target,
        site=node.placement.site_name,
        toolchain=node.placement.toolchain,
        options=leader,
        speedup=found,
        over=contest.incumbent,
        workload=contest.workload,
        foreign_cores=contest.foreign_cores,
        cpu=machine.cpu,
        gpu=str(machine.gpu) if on_a_gpu else None,
        compiler=str(node.compiler),
        kernel_id=str(node.compiled.kernel_id),
        binary_id=str(node.binary_id),
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    )
    result = validate(winner)
    folder, meant = _folder(result, node.spec_id), stored.variant(node, leader)
    verdict = read_record(folder / "verdict.json", Verdict)
    judged = verdict.binary_id, read_record(folder / RUN_META, RunMeta).target.threads
    if not is_sound(result.status) or (before, result.status) == ("pass", "warn"):
        why = f"its verdict is {verdict.status} ({verdict.headline()})"
    elif judged != (meant.binary_id, meant.placement.target.threads):
        why = "the spec or the site changed before it was validated"
    else:
        _keep(store, node, winner)
        over = describe(contest.incumbent)
        message = f"{describe(leader)} won: against {over}, it is {found}"
        return TuneResult(status="pass", message=message, winner=winner)
    message = f"{describe(leader)} was {found}, but {why}, so {stays}"
    return TuneResult(status="warn", message=message)


def _keep(store: Workspace, untuned: Node, winner: Tuning) -> None:
    """A site keeps one winner for each kind of hardware that it has shown."""
    store.replace(stored.path_of(untuned), winner)
    for path in stored.folder_of(untuned).glob("*.json"):
        with suppress(WeatherproofError):  # it may be a newer version's, and `--show` names it
            other = read_record(path, Tuning)
            if other != winner and (other.cpu, other.gpu) == (winner.cpu, winner.gpu):
                store.remove(path)


def stored_winners(
    spec: PathLike,
    *,
    forget: bool,
    target: str,
    site: str | None,
    toolchain: str | None,
    sites: PathLike | None,
    specs: PathLike | None,
    workspace: PathLike,
    address: str | None,
) -> list[StoredTuning]:
    """No site is contacted. One that cannot be read is forgotten too, though it is not listed."""
    project = Project(specs)
    root = project.find(spec)
    placements = project.place(target, site, sites, toolchain or (), runs=False)
    found = []
    with Workspace(open_root(workspace)) as store:
        compiled = compile_closure(store, resolve(project.catalog, [root]))[root.spec_id]
        known = SiteMemory(store, address).recall(placements)
        for placement in placements:
            node = Node(compiled, placement, fingerprint_for(placement, known), store.root)
            for path in sorted(stored.folder_of(node).glob("*.json")):
                try:
                    tuning = stored.read(node, path)
                    found.append(StoredTuning(tuning=tuning, lapsed=stored.lapsed(node, tuning)))
                except WeatherproofError:
                    if not forget:
                        raise
                if forget:
                    store.remove(path)
    return found
