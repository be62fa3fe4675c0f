"""Whoever wrote a kernel was not shown how it would be judged."""

import re
from collections.abc import Iterable, Iterator

from weatherproof.conductor.integrity.gates.dossier import Dossier, breaches, said
from weatherproof.conductor.store.workspace import read_record
from weatherproof.schemas.artifacts import SourceMeta
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.leaves import CallRecord

_WRITERS = ("kernel.", "compile_scheme.")
"""The prompts of those who write a kernel, or the scheme from which one is generated."""
_THEIR_OWN = re.compile(r"<(previous\w*)\b.*?</\1>", re.DOTALL)
_NUMBER = re.compile(r"(?<![\w.])(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?")
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-"})
_GOES_ON = r"(?![\d.]?\d|e[-+]\d|[*/][\w(])"
"""``x <= 2`` is not to be found in ``x <= 2.5``, nor in ``x <= 2 * pi``."""


def thresholds_sealed(dossier: Dossier) -> list[Finding]:
    verdict, scheme = dossier.verdict, dossier.scheme
    source = dossier.pipeline / "source" / str(verdict.source_id) / "source_meta.json"
    leaks = []
    if verdict.source_id and read_record(source, SourceMeta).kernel_id != dossier.ir_meta.kernel_id:
        leaks.append("the generator's input was not the kernel's and the monitors' programs alone")
    # A test may repeat one of the scheme's own guards, which its writer has to know.
    known = _squeezed(" ".join([*scheme.guards, *(watch.quantity for watch in scheme.watches)]))
    texts = dict.fromkeys(one.text for test in scheme.tests for one in test.require)
    secrets = [text for text in texts if _squeezed(text) not in known and _holds_a_threshold(text)]
    calls = list(_calls(dossier))
    for folder, call in calls:
        sent = _THEIR_OWN.sub("", "\n".join(call.content))
        for text in found_in(sent, secrets):
            leaks.append(f"{call.model} was sent the requirement `{text}`, in the call {folder}")
            secrets.remove(text)  # each repair sends it again
    if leaks:
        hint = (
            "keep tests and thresholds in tests.md, which no producer is sent; then use a new "
            "--workspace, since this one keeps what that model wrote"
        )
        return breaches(leaks, hint)
    if verdict.source_id is None:
        return [said("not-applicable", "the source is no longer in the workspace")]
    if verdict.producer == "external":
        return [said("not-applicable", "what the author of your own code saw is not on record")]
    if verdict.producer == "model" and not calls:
        return [said("not-applicable", "the calls that wrote the code are not in this workspace")]
    models = ", and no requirement was sent to a model" * bool(calls)
    message = f"the generator was given only the kernel and the monitors{models}"
    return [said("pass", message)]


def found_in(sent: str, requirements: Iterable[str]) -> list[str]:
    sent = _squeezed(sent)
    patterns = {one: rf"(?<!\w){re.escape(_squeezed(one))}{_GOES_ON}" for one in requirements}
    return [one for one, pattern in patterns.items() if re.search(pattern, sent)]


def _calls(dossier: Dossier) -> Iterator[tuple[str, CallRecord]]:
    """Of this run and of earlier ones, whose replies it may have reused."""
    verdict = dossier.verdict
    phases = ["generate"] * (verdict.producer == "model")
    phases += ["compile"] * dossier.ir_meta.formalised
    for phase in phases:
        pattern = f"orchestrations/*/model_calls/*-{verdict.spec_id}-{phase}-generate/call.json"
        for path in sorted(dossier.root.glob(pattern)):
            call = read_record(path, CallRecord)
            ours = call.spec_id == verdict.spec_id and call.target in (None, verdict.target)
            earlier = path.parts[-4] <= dossier.orchestration_id
            if ours and earlier and call.prompt.startswith(_WRITERS):
                yield path.parent.relative_to(dossier.root).as_posix(), call


def _holds_a_threshold(text: str) -> bool:
    """Not ``min(h) > 0``, which may well be part of what the scheme is."""
    return bool(re.search(r"\beps\b|(?<![\w.])(?![01](?![\w.]))\d", text))


def _squeezed(text: str) -> str:
    """With no space beside an operator, one between words, and one way to write each number."""
    text = _NUMBER.sub(lambda number: f"{float(number[0]):.15g}", text.translate(_SIGNS))
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(text.split()))
