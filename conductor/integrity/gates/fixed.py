"""The tests that were judged are those fixed beforehand; and what was eased after a failure."""

from collections.abc import Iterator

from weatherproof.conductor.integrity.gates.dossier import Dossier, breaches, counted, said
from weatherproof.conductor.store.workspace import read_bytes, read_record
from weatherproof.schemas.base import content_id
from weatherproof.schemas.events import CaseJudged, JobStarted, TestsFixed
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import DECLARED
from weatherproof.schemas.verdicts import Verdict


def tests_fixed_first(dossier: Dossier) -> list[Finding]:
    held = said("pass", f"{counted(len(dossier.tests), 'test')} hashed before the first case")
    hint = f"edit the spec, never its IR; delete ir/{dossier.verdict.spec_id} in the workspace"
    return breaches(list(_unfixed(dossier)), hint) + _eased(dossier) or [held]


def _unfixed(dossier: Dossier) -> Iterator[str]:
    kinds = TestsFixed | JobStarted | CaseJudged
    first = next((event for event in dossier.events if isinstance(event, kinds)), None)
    if not isinstance(first, TestsFixed):
        yield "the tests were not hashed before the first case began"
        return
    if first.ir_digest != dossier.ir_meta.ir_digest:
        yield "the tests that were run are not those that the spec compiled to"
    if first.ir_digest != content_id(read_bytes(dossier.ir / "spec.ir.yaml")):
        yield "the tests have changed since they were hashed"
    for test, claimed in dossier.tests:
        fixed = {None, *(requirement.text for requirement in test.require)}
        for finding in claimed.findings:
            if finding.type == "requirement" and finding.relation not in fixed:
                yield f"`{test.name}` was judged by `{finding.relation}`, which was not fixed"


def _eased(dossier: Dossier) -> list[Finding]:
    """Every failure of an earlier text of the spec, at any site or target, whose rule has given."""
    found: dict[tuple[str, str | None], Finding] = {}
    for path in sorted(dossier.pipeline.parents[1].glob("*/*/runs/*/verdict.json")):
        if b'"status": "fail"' not in read_bytes(path):
            continue
        earlier = read_record(path, Verdict)
        if earlier.ir_id == dossier.verdict.ir_id or earlier.precision != dossier.verdict.precision:
            continue
        for test in earlier.tests:
            for then in (one for one in test.findings if one.status == "fail"):
                if change := _change(dossier, earlier, test.name, then):
                    found[test.name, then.relation] = said(
                        "warn",
                        f"`{test.name}` failed ({then.message}), and then {change}",
                        relation=then.relation,
                        observation=then.observation,
                        threshold=then.threshold,
                        details={"failed_in": path.parent.relative_to(dossier.root).as_posix()},
                    )
    return list(found.values())


def _change(dossier: Dossier, earlier: Verdict, name: str, then: Finding) -> str | None:
    if then.type not in ("requirement", "claim-match", *DECLARED):
        return None
    now = [one for test in dossier.verdict.tests if test.name == name for one in test.findings]
    test = next((test for test in dossier.scheme.tests if test.name == name), None)
    if then.type == "claim-match":
        paper = dossier.scheme.paper
        claims = {f"{k}: {c.stated.quantity}" for k, c in paper.claims.items()} if paper else ()
        if then.relation not in claims:
            return f"the claim `{then.relation}` was removed"
        passes = any(one.relation == then.relation and one.status == "pass" for one in now)
        unmended = passes and earlier.binary_id == dossier.verdict.binary_id
        return "the same binary met the claim as it now stands" if unmended else None
    if test is None:
        return "the test was removed or renamed"
    if then.type != "requirement":
        return _watch(dossier, then, xfail=bool(test.xfail))
    quantity = then.details.get("quantity")
    alike = [one for one in now if one.details.get("quantity") == quantity]
    alike = [one for one in alike if one.probe == then.probe] or alike
    if any(requirement.text == then.relation for requirement in test.require):
        # A limit may be worked out from the run, and so move when the scheme is mended.
        same = [one for one in alike if one.relation == then.relation][:1]
        if same and earlier.source_id == dossier.verdict.source_id and _looser(then, same[0]):
            return f"its limit was loosened to {same[0].threshold:.6g}"
        return None
    if not alike:
        return f"`{then.relation}` was removed or rewritten"
    one_sided = all(len(r.relations) == 1 for r in test.require if r.text == alike[0].relation)
    if one_sided and not _looser(then, alike[0]):
        return None
    return (
        f"`{then.relation}` was {'loosened' if one_sided else 'changed'} to `{alike[0].relation}`"
    )


def _watch(dossier: Dossier, then: Finding, *, xfail: bool) -> str | None:
    quantity = then.details.get("quantity")
    if xfail:
        return "the test was marked `xfail`"
    if not any(
        one.check == then.type and one.quantity == quantity for one in dossier.scheme.watches
    ):
        return f"the {then.type} rule on `{quantity}` was removed or rewritten"
    case = dossier.diagnostics.cases.get(str(then.probe))
    for now in case.critics if case else ():
        if now.type == then.type and now.details.get("quantity") == quantity and _looser(then, now):
            return f"the limit on `{quantity}` was loosened to {now.threshold:.6g}"
    return None


def _looser(then: Finding, now: Finding) -> bool:
    """Whether the limit has moved towards the value that failed."""
    if then.observation is None or then.threshold is None or now.threshold is None:
        return False
    moved, missed = now.threshold - then.threshold, then.observation - then.threshold
    return moved * missed > 0 or (missed == 0 and moved != 0)
