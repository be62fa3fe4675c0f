"""Keep every request and what became of it, and the checked replies that answer for nothing."""

from pathlib import Path

from weatherproof.actors.leaves.request import Request, redacted
from weatherproof.conductor.store.workspace import Content, Workspace, damaged, read_record
from weatherproof.schemas.base import content_id
from weatherproof.schemas.leaves import CallRecord, KeptReply, LeafName, Outcome

_REPLY = "reply.json"


def call_files(name: LeafName, request: Request, outcome: Outcome, key: str) -> dict[str, Content]:
    files: dict[str, Content] = {}
    content = []
    for part in request.content:
        if isinstance(part, bytes):
            content.append(f"image-{len(files) + 1}.png")
            files[content[-1]] = part
        else:
            content.append(part)
    record = CallRecord(
        **dict(name),
        question_id=request.identity,
        settings=request.leaf,
        prompt=request.prompt.name,
        system=request.prompt.text,
        content=tuple(content),
        reply_schema=request.schema,
        outcome=outcome,
    )
    files["call.json"] = redacted(record.model_dump_json(indent=2), key) + "\n"
    return files


class Records:
    def __init__(self, workspace: Workspace, orchestration_id: str) -> None:
        self._workspace = workspace
        self._calls = workspace.root / "orchestrations" / orchestration_id / "model_calls"

    def keep_call(
        self, call: int, name: LeafName, request: Request, outcome: Outcome, key: str
    ) -> Path:
        folder = self._calls / f"{call:03}-{name.spec_id}-{name.phase}-{name.substep}"
        self._workspace.publish(folder, call_files(name, request, outcome, key))
        return folder

    def keep_reply(self, request: Request, text: str, call: Path) -> None:
        where = call.relative_to(self._workspace.root).as_posix()
        kept = KeptReply(text=text, text_id=content_id(text), call=where)
        self._workspace.replace(self._path(request), kept)

    def recall(self, request: Request) -> tuple[str, Path] | None:
        """The reply, and the record of the call that paid for it."""
        path = self._path(request)
        if not path.exists():
            return None
        kept = read_record(path, KeptReply)
        if content_id(kept.text) != kept.text_id:
            raise damaged(path, "it has changed since it was stored")
        return kept.text, self._workspace.root / kept.call

    def _path(self, request: Request) -> Path:
        return self._workspace.root / "replies" / request.identity / _REPLY
