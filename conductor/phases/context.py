"""What the phases of one orchestration share: its workspace, ledger, sites and host thread."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Self, TypeVar

from weatherproof.conductor.integrity.sealing import job_finished
from weatherproof.conductor.leaves.desk import Leaves
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.phases.linting import Gates
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.sites.crew import Crew
from weatherproof.conductor.sites.dispatch import ATTEMPTS, PASSING_TROUBLE, Dispatcher, Watching
from weatherproof.conductor.sites.fingerprints import Fingerprints, SiteMemory
from weatherproof.conductor.sites.preflight import preflight
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.schemas.capacity import out_of_memory
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.events import JobRetried, JobStarted
from weatherproof.schemas.jobs import Job, JobResult

T = TypeVar("T")

_SHOWN_LINES = 12


class Context:
    def __init__(
        self,
        workspace: Workspace,
        ledger: Ledger,
        placements: Sequence[Placement],
        *,
        address: str | None = None,
        dashboard: bool = False,
        models: Models | None = None,
    ) -> None:
        self.workspace, self.ledger = workspace, ledger
        sites = {placement.site_name: placement.site for placement in placements}
        if address is None and any(site.transport == "ray" for site in sites.values()):
            address = "default"
        self.memory = SiteMemory(workspace, address)
        self._joins = address is not None
        if self._joins or dashboard:
            from weatherproof.conductor.sites.metrics import Metrics

            ledger.listeners.append(Metrics().record)
        models = models or Models()
        self.crew = Crew(
            sites,
            ledger,
            str(workspace.root),
            address,
            dashboard=dashboard,
            key_variables=models.key_variables,
        )
        self.dispatchers = {
            name: Dispatcher(name, self.crew, ledger, site.link_timeout_sec)
            for name, site in sites.items()
        }
        self.gates = Gates()
        self.leaves = Leaves(workspace, ledger, self.crew, models)
        self._explained: dict[tuple[Node, Problem], Problem] = {}
        self._host = ThreadPoolExecutor(1, thread_name_prefix="host")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._host.shutdown(wait=False, cancel_futures=True)
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self.gates.close)
            afterwards.push_async_callback(self.crew.close)
            await asyncio.gather(*(dispatcher.close() for dispatcher in self.dispatchers.values()))

    async def preflight(self, placements: Sequence[Placement]) -> Fingerprints:
        if self._joins:  # a cluster that cannot be joined is refused before any work, too
            await asyncio.shield(self.crew.warm_up())
        return await preflight(self.memory, self.ledger, placements)

    async def on_host(self, work: Callable[[], T]) -> T:
        """Compute off the event loop, which must stay free to act on a signal."""

        def safely() -> T:
            try:
                return work()
            except StopIteration as error:  # a future cannot carry one, and would never resolve
                raise RuntimeError("an iterator ran out") from error
            except MemoryError:
                raise out_of_memory() from None

        return await asyncio.get_running_loop().run_in_executor(self._host, safely)

    async def dispatch(
        self, node: Node, job: Job, case: str | None = None, watching: Watching | None = None
    ) -> JobResult:
        placement = node.placement
        label = f"{node.spec_id}{f' [{case}]' * bool(case)} on {placement.label}"

        def started(waited: float) -> None:
            self.ledger.record(JobStarted(**node.name, kind=job.kind, case=case, waited_sec=waited))

        result = await self.dispatchers[placement.site_name].run(
            job.model_copy(update={"label": label, "toolchain": placement.toolchain}),
            node.tools.site.machine,
            started,
            watching,
        )
        self.ledger.record(await asyncio.to_thread(job_finished, node, job, result, case))
        return result

    async def retrying(self, node: Node, attempt: Callable[[], Awaitable[T]]) -> T:
        for _ in range(ATTEMPTS - 1):
            try:
                return await attempt()
            except WeatherproofError as error:
                if error.problem.reason not in PASSING_TROUBLE:
                    raise
                self.ledger.record(JobRetried(**node.name, problem=error.problem))
        return await attempt()

    def failure(
        self, node: Node, job: Job, result: JobResult, reason: str, what: str
    ) -> WeatherproofError:
        """Why a job gave nothing that can be judged."""
        # A gate runs beside the conductor, and so says nothing of the site.
        telling = job.kind != "lint" and not result.was_killed
        if telling and (known := node.backend.explain(result, node.tools)):
            if (node, known) not in self._explained:  # all its cases have one cause, and one log
                more = (*known.notes, self._keep_log(node, result))
                self._explained[node, known] = known.model_copy(update={"notes": more})
            return WeatherproofError.of(self._explained[node, known])
        notes = [self._keep_log(node, result)]
        last = result.commands[-1] if result.commands else None
        hint = None
        if result.ending == "time_limit":
            reason, cause = "time_limit", f"took more than {job.time_limit_sec:g} s"
            hint = _past_a_limit(node, job, "time_limit_sec")
        elif result.ending == "memory_limit":
            reason, cause = "memory_limit", f"took more than {job.memory_limit_mb} MB"
            hint = _past_a_limit(node, job, "memory_limit_mb")
        elif result.ending == "cancelled" or result.was_killed:
            reason, cause = "job_killed", "was killed from outside"
        elif last is None or last.exit_code == 0:
            cause = "ended without all its output"
        else:
            code = last.exit_code
            cause = f"ended with {f'signal {-code}' if code < 0 else f'exit code {code}'}"
            notes[:0] = _excerpt(last.stdout + last.stderr)
        return WeatherproofError(reason, f"{what} {cause}", hint=hint, notes=tuple(notes))

    def _keep_log(self, node: Node, result: JobResult) -> str:
        return f"its commands and their output are in {self.ledger.keep_log(node.spec_id, result)}"


def _past_a_limit(node: Node, job: Job, key: str) -> str:
    if job.kind != "run":
        return "this limit is fixed: split the code up, or give the toolchain lighter `flags`"
    target = node.placement.target.target
    return f"make the case smaller, or raise `{key}` in the profile of `{target}`"


def _excerpt(output: str) -> list[str]:
    """The head, and the line in which a sanitizer sums up its long report."""
    lines = [line for line in output.splitlines() if line.strip(" =")]
    head, rest = lines[:_SHOWN_LINES], lines[_SHOWN_LINES:]
    return head + [line for line in rest if line.startswith("SUMMARY: ")][:1]
