"""The one event log of an orchestration. Whoever else listens hears what it has recorded."""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from weatherproof.conductor.integrity import chain
from weatherproof.conductor.integrity.reading import NodeKey, node_key
from weatherproof.conductor.store.workspace import Workspace, as_bytes
from weatherproof.schemas.artifacts import OrchestrationMeta
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.events import Event, NodeName, RunFinished, RunStarted
from weatherproof.schemas.integrity import Anchor
from weatherproof.schemas.jobs import JobResult, render_command_log
from weatherproof.schemas.verdicts import NodeResult, RunResult, Status, Verdict

Listener = Callable[[Event], None]


class Ledger:
    def __init__(self, workspace: Workspace, listener: Listener | None, **meta: Any) -> None:
        self.orchestration_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(2)}"
        self._workspace = workspace
        self.listeners = [] if listener is None else [listener]
        self._folder = workspace.root / "orchestrations" / self.orchestration_id
        record = OrchestrationMeta(
            orchestration_id=self.orchestration_id, weatherproof=version("weatherproof"), **meta
        )
        self._meta_id = content_id(as_bytes(record))
        self._by_node: dict[NodeKey, list[Event]] = {}
        self._anchor: Anchor | None = Anchor()
        """None while an entry is being written, and so after one that was cut short."""
        workspace.publish(
            self._folder,
            {"orchestration_meta.json": record, chain.LEDGER: "", chain.ANCHOR: Anchor()},
        )

    def record(self, event: Event) -> None:
        last, self._anchor = self._anchor or chain.resume(self._workspace, self._folder), None
        self._anchor = chain.append(self._workspace, self._folder, last, event)
        if isinstance(event, NodeName):
            self._by_node.setdefault(node_key(event), []).append(event)
        for listener in self.listeners:
            listener(event)

    def about(self, verdict: Verdict) -> Sequence[Event]:
        """What has been recorded of its node."""
        return self._by_node.get(node_key(verdict), ())

    @contextmanager
    def recording(
        self,
        specs: Sequence[str],
        nodes: Iterable[NodeName],
        results: Callable[[], tuple[NodeResult, ...]] = tuple,
        **more: Any,
    ) -> Iterator[Callable[[Status], RunResult]]:
        """A run's first event and, however it ends, its last. Gives the call that ends it well."""

        def finish(status: Status, problem: Problem | None = None) -> RunResult:
            result = RunResult(
                status=status, orchestration_id=self.orchestration_id, nodes=results()
            )
            self.record(RunFinished(**dict(result), problem=problem))
            return result

        self.record(
            RunStarted(
                orchestration_id=self.orchestration_id,
                meta_id=self._meta_id,
                specs=tuple(specs),
                nodes=tuple(nodes),
                **more,
            )
        )
        try:
            yield finish
        except WeatherproofError as error:
            finish("error", error.problem)
            raise
        except (asyncio.CancelledError, KeyboardInterrupt):
            finish("cancelled")
            raise
        except Exception as error:
            finish("error", Problem(reason="internal_error", message=repr(error)))
            raise

    def keep_log(self, name: str, result: JobResult) -> str:
        """Keep the commands of a job that left no artifact to hold them; give the path."""
        path = self._folder / "run_logs" / f"{name}-{secrets.token_hex(2)}.jsonl"
        self._workspace.replace(path, render_command_log(result.commands))
        return str(path)
