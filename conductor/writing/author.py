"""One attempt: a leaf writes the routines, the gates check them, and another leaf reads them."""

from collections.abc import Mapping, Sequence

from weatherproof.actors.leaves.prompting import Prompt, load_prompt
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.prose.pages import one_line
from weatherproof.conductor.writing.commission import Commission
from weatherproof.conductor.writing.gating import Violation, gate
from weatherproof.conductor.writing.series import Series
from weatherproof.kernels.external.screening import as_sources, misnamed
from weatherproof.schemas.base import content_id
from weatherproof.schemas.drafts import AttemptMeta, Draft, Objection, Reading, Setback
from weatherproof.schemas.events import RepairStarted
from weatherproof.schemas.leaves import Repair

_MOST_LINES, _WIDEST = 12, 300


def prompts(commission: Commission) -> tuple[Prompt, Prompt]:
    """The writer's and the reader's."""
    guide = load_prompt("definition.v1").text
    rules = load_prompt(f"kernel_{commission.interface.language}.v1").text
    return load_prompt("kernel.v1", guide, rules), load_prompt("kernel_verify.v1", guide)


def setback(series: Series, skill: str, check: str, lines: Sequence[str], hint: str) -> Setback:
    """Of the attempt that has just failed."""
    shown = [line[:_WIDEST] for line in lines[:_MOST_LINES]]
    repair = Repair(
        skill=skill,
        check=check,
        stage="generate",
        details="\n".join(shown),
        remediation_hint=hint,
        retry_count=len(series.attempts) + (skill in ("gate", "verify")),
    )
    return Setback(repair=repair, summary=shown[0])


async def attempt(context: Context, node: Node, series: Series) -> None:
    """Add one to the series, whether it is turned away or not."""
    commission, interface = series.commission, series.commission.interface
    writer, reader = prompts(commission)
    spec_id, target, fresh = interface.spec_id, commission.target.target, series.is_afresh
    if series.setback:
        repair = series.setback.repair
        context.ledger.record(RepairStarted(spec_id=spec_id, target=target, repair=repair))
    draft = await context.leaves.ask(
        spec_id, "generate", "generate", writer, _brief(series), Draft, target=target, fresh=fresh
    )

    texts: dict[str, str] = {}
    refused, objections = None, tuple[Objection, ...]()
    files = [(file.name, file.text.replace("\r\n", "\n").rstrip() + "\n") for file in draft.files]
    if faults := misnamed(files, interface.language, interface.skeleton_name):
        violation: Violation | None = Violation("files", faults)
    else:
        texts = dict(files)
        violation = await gate(context, node, commission, as_sources(series.next_folder, texts))
    if violation:
        hint = "mend each of these, and keep to the rules that you were given"
        refused = setback(series, "gate", violation.check, violation.lines, hint)
    else:
        page = _for_reading(commission, texts)
        reading = await context.leaves.ask(
            spec_id, "generate", "verify", reader, page, Reading, target=target, fresh=fresh
        )
        if objections := reading.objections:
            refused = _objected(series, objections, texts)
    meta = AttemptMeta(
        model=series.model,
        files={name: content_id(text.encode()) for name, text in texts.items()},
        answers=series.setback,
        refused=refused,
        objections=objections,
    )
    series.add(meta, texts)


def _brief(series: Series) -> list[str]:
    """All that a writer is ever sent, beside its prompt."""
    commission, interface = series.commission, series.commission.interface
    parts = [
        _tagged("definition", commission.definition),
        _tagged("interface", interface.skeleton, interface.skeleton_name),
    ]
    if series.attempts:
        texts = series.attempts[-1].texts
        parts += [_tagged("previous_attempt", text, name) for name, text in texts.items()]
        failures = (one.repair.model_dump_json(indent=1) for one in series.setbacks)
        parts.append(_tagged("failures", "\n".join(failures)))
    return parts


def _for_reading(commission: Commission, texts: Mapping[str, str]) -> list[str]:
    compiled = commission.compiled
    parts = [
        _tagged("prose", compiled.scheme_prose or compiled.spec.pages.spec),
        _tagged("definition", commission.definition),
    ]
    for name, text in texts.items():
        lines = (f"{number:>3}  {line}" for number, line in enumerate(text.split("\n")[:-1], 1))
        parts.append(_tagged("code", "\n".join(lines), name))
    return parts


def _objected(series: Series, objections: Sequence[Objection], texts: Mapping[str, str]) -> Setback:
    """The reader has seen the prose, so only a place and a kind of fault go back."""
    lines = []
    for one in objections:
        exists = 1 <= one.line <= texts.get(one.file, "").count("\n")
        lines.append(f"{one.file}:{one.line}: " * exists + f"a reader found a fault: {one.kind}")
    hint = "compare these lines with the definition"
    found = setback(series, "verify", objections[0].kind, lines, hint)
    words = one_line(objections[0].explanation)[:_WIDEST]
    return found.model_copy(update={"summary": f"{found.summary}: {words}"})


def _tagged(tag: str, text: str, file: str | None = None) -> str:
    named = f' file="{file}"' if file else ""
    return f"<{tag}{named}>\n{text.rstrip()}\n</{tag}>"
