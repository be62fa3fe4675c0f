"""Put on record what a job was given and gave, what will judge it, and what a run folder holds."""

import platform
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.store.workspace import Content, as_bytes, ids_of
from weatherproof.schemas.base import content_id
from weatherproof.schemas.events import Command, JobFinished, TestsFixed
from weatherproof.schemas.jobs import Job, JobResult
from weatherproof.schemas.specs import Level


def job_finished(node: Node, job: Job, result: JobResult, case: str | None = None) -> JobFinished:
    return JobFinished(
        **node.name,
        kind=job.kind,
        case=case,
        binary_id=None if job.kind == "lint" else node.binary_id,
        ending=result.ending,
        commands=tuple(
            Command(**one.model_dump(include=set(Command.model_fields))) for one in result.commands
        ),
        inputs=ids_of(job.files),
        outputs=ids_of(result.outputs),
    )


def tests_fixed(node: Node, level: Level) -> TestsFixed:
    digest = content_id(as_bytes(node.compiled.folder / "spec.ir.yaml"))
    return TestsFixed(**node.name, ir_id=node.compiled.ir_id, ir_digest=digest, level=level)


@cache
def host_id() -> str:
    """Machines can share a name. NumPy's maths follows the CPU's features, and the C library."""
    import numpy as np

    features = np.show_config("dicts").get("SIMD Extensions", {}).get("found", ())
    machine = platform.node(), platform.machine(), *platform.libc_ver()
    return content_id(*machine, np.__version__, *features)


def seal(node: Node, folder: Path, files: Mapping[str, Content]) -> dict[str, str]:
    """The id of each file that a verdict rests on, by its path from the top of the workspace."""
    found: dict[Path, Content] = {
        folder / name: content
        for name, content in files.items()
        if not isinstance(content, Path) or content.name == "case_meta.json"
    }
    listed = [path for one in (node.source, node.binary) for path in one.glob("*_meta.json")]
    listed += [path for path in node.compiled.folder.rglob("*") if path.is_file()]
    return {
        path.relative_to(node.root).as_posix(): content_id(as_bytes(content))
        for path, content in (found | {path: path for path in sorted(listed)}).items()
    }
