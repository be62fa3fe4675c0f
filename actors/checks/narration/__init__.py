"""`narration-bijection`: the narration tells of every claim, and invents no number."""

import re
from collections.abc import Iterator, Sequence

from weatherproof.actors.checks.inputs import Inputs, pending
from weatherproof.actors.checks.narration.numbers import Mention, find_numbers
from weatherproof.actors.checks.units.issues import Issues, known_unit
from weatherproof.schemas.errors import near_miss
from weatherproof.schemas.findings import Finding, with_unit
from weatherproof.schemas.simspec import Claim, Narration, SimSpec

NAME = "narration-bijection"
TOLERANCE = 0.05
CAVEAT = "not independently verified"


def check(inputs: Inputs) -> Finding:
    document = inputs.document
    narration, claims = document.spec.narration, document.spec.paper.numerical_claims
    if narration is None:
        return pending(NAME, "the SimSpec has no narration", "add `narration`, with its `what`")
    passages = dict(_passages(narration))
    mentions = {path: find_numbers(text) for path, text in passages.items()}
    everything = {mention for found in mentions.values() for mention in found}
    words = f" {_words(' '.join(passages.values()))} "
    issues, missing, uncaveated = Issues(document), [], []
    for index, claim in enumerate(claims):
        where = ("paper", "numerical_claims", index)
        if {claim.id, claim.quantity} & set(narration.claims_referenced):
            if _verification(claim) != "verified" and f" {CAVEAT} " not in words:
                uncaveated.append(claim.label)
                standing = _verification(claim).replace("not-applicable", "not a number to verify")
                message = f"`{claim.label}` is {standing}, and no caveat says so"
                hint = f'say in `narration.caveats` that it is "{CAVEAT}"'
                issues.add(where, "error", message, hint)
        elif not _is_quoted(claim, everything, words):
            missing.append(claim.label)
            message = f"the claim `{claim.label}` is neither referenced nor quoted"
            hint = f"add `{claim.label}` to `narration.claims_referenced`"
            if isinstance(claim.value, float):
                hint = f"quote {with_unit(claim.value, claim.unit or '1')}, or {hint}"
            issues.add(where, "error", message, hint)
    sources, unsourced = set(_sources(document.spec)), []
    for path, found in mentions.items():
        for mention in dict.fromkeys(found):
            if not mention.incidental and not any(_agrees(mention, *each) for each in sources):
                unsourced.append(mention.text)
                message = f"{mention.text} is no claim, constant or slider default"
                hint = "correct the number, or state it as a claim or a constant"
                issues.add(("narration", *path), "warning", message, hint)
    _unknown_references(claims, narration, issues)
    first = next(iter(issues.found), None)
    agreed = f"all {len(claims)} claims are told of, and every number has a source"
    more = f" (and {len(issues.found) - 1} more)" * (len(issues.found) > 1)
    return Finding(
        type=NAME,
        status="pass" if first is None else "fail" if first.severity == "error" else "warn",
        message=first.message + more if first else agreed,
        details={
            "missing_claims": [*missing],
            "uncaveated_claims": [*uncaveated],
            "unsourced_numbers": [*unsourced],
            "issues": [issue.record() for issue in issues.found],
        },
        location=first.location if first else None,
        relation="claims and the narration's numbers match, within 5%",
        remediation_hint=first.hint if first else None,
    )


def _passages(narration: Narration) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for key in ("what", "why", "try_it"):
        yield (key,), getattr(narration, key)
    for index, segment in enumerate(narration.segments):
        yield ("segments", index, "markdown"), segment.markdown
    for index, caveat in enumerate(narration.caveats):
        yield ("caveats", index), caveat


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _verification(claim: Claim) -> str:
    given = claim.verification
    word = given.get("status") if isinstance(given, dict) else given
    return word.strip().lower() if isinstance(word, str) and word.strip() else "unverified"


def _is_quoted(claim: Claim, mentions: set[Mention], words: str) -> bool:
    if isinstance(claim.value, float):
        return any(_agrees(mention, claim.value, claim.unit) for mention in mentions)
    return bool(stated := _words(claim.value or "")) and f" {stated} " in words


def _sources(spec: SimSpec) -> Iterator[tuple[float, str | None]]:
    stated = [(each.value, each.unit) for each in spec.paper.numerical_claims]
    stated += [(each.number, each.unit) for each in spec.physics.constants]
    for value, unit in stated:
        if isinstance(value, float):
            yield value, unit
    for slider in spec.viz.sliders:
        unit = (slider.model_extra or {}).get("unit")
        # A default is any JSON, and so may have been left as text.
        for mention in find_numbers(str(slider.default)):
            yield mention.value, unit if isinstance(unit, str) else None


def _agrees(mention: Mention, value: float, unit: str | None) -> bool:
    """Where one side has no unit, it is read both in the other's and in SI."""
    wanted = known_unit(unit)
    if wanted is None:
        scales = [1.0, *(each.scale for each in mention.units)]
    elif mention.units:
        same = [each for each in mention.units if each.dimension == wanted.dimension]
        scales = [each.scale / wanted.scale for each in same]
    else:
        scales = [1.0, 1 / wanted.scale]
    # The slack keeps 1.05 within 5% of 1, as it is on paper.
    allowed = (1e-12 + (0 if mention.incidental else TOLERANCE)) * abs(value)
    return any(abs(mention.value * scale - value) <= allowed for scale in scales)


def _unknown_references(claims: Sequence[Claim], narration: Narration, issues: Issues) -> None:
    known = [name for claim in claims for name in (claim.id, claim.quantity) if name]
    for index, name in enumerate(narration.claims_referenced):
        if name not in known:
            where = ("narration", "claims_referenced", index)
            hint = near_miss(name, known) or "remove it, or add the claim"
            issues.add(where, "warning", f"`{name}` is referenced, and is no claim", hint)
