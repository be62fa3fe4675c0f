"""Ask the judge about a node whose tests have all been judged."""

from dataclasses import replace
from textwrap import shorten

from weatherproof.actors.leaves.prompting import load_prompt
from weatherproof.conductor.advisory.choosing import PROMPT
from weatherproof.conductor.advisory.grading import grade, results_of
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.planning.plan import Node
from weatherproof.conductor.prose.pages import one_line
from weatherproof.conductor.store.verdicts import Outcome
from weatherproof.schemas.advice import Opinion, SemanticReview
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import TestVerdict, is_sound, worst

TEST = "semantic_review"
FILE = f"{TEST}.json"
_MAX_MESSAGE = 600


async def advise(context: Context, node: Node, outcome: Outcome) -> Outcome:
    """The outcome, with the review beside it and at most a warning more."""
    if node.judge is None:
        return outcome
    # A model's kernel that fails is about to be repaired, and its next try is the one to review.
    if not (is_sound(outcome.status) or (outcome.status == "fail" and node.producer != "model")):
        return outcome
    review = await _review(context, node, outcome)
    files = {**outcome.files, FILE: f"{review.model_dump_json(indent=2)}\n".encode()}
    if not review.warns:
        return replace(outcome, files=files)
    test = TestVerdict(name=TEST, level="L0", status="warn", findings=tuple(_warnings(review)))
    return replace(
        outcome,
        status=worst([outcome.status, "warn"]),
        tests=(*outcome.tests, test),
        files=files,
        # A sound verdict that lacks its review is not reused, so the next run asks again.
        complete=outcome.complete and not (review.problem and is_sound(outcome.status)),
    )


async def _review(context: Context, node: Node, outcome: Outcome) -> SemanticReview:
    pages, results, leaves = node.compiled.spec.pages, results_of(outcome), context.leaves
    parts = {
        "controlled_spec.md": pages.spec,
        "tests.md": pages.tests,
        "results.json": results.model_dump_json(indent=1),
    }
    content = [f'<file name="{name}">\n{text}\n</file>' for name, text in parts.items()]
    model = leaves.models.leaf("validate", "judge").model
    review = SemanticReview(spec_id=node.spec_id, model=model, prompt=PROMPT, warns=True)
    try:
        opinion = await leaves.ask(
            node.spec_id,
            "validate",
            "judge",
            load_prompt(PROMPT),
            content,
            Opinion,
            target=node.placement.target.target,
        )
    except WeatherproofError as error:
        return review.model_copy(update={"problem": error.problem})
    findings = grade(opinion, results)
    warns = any(one.severity == "warning" and not one.discarded for one in findings)
    return review.model_copy(
        update={"opinion": opinion.verdict, "findings": findings, "warns": warns}
    )


def _warnings(review: SemanticReview) -> list[Finding]:
    if problem := review.problem:
        return [
            Finding(
                type=TEST,
                status="warn",
                message=f"the judge gave no review: {problem.message} [{problem.reason}]",
                remediation_hint=problem.hint or "run again, and it is asked again",
            )
        ]
    return [
        Finding(
            type=TEST,
            status="warn",
            message=f"a model's opinion: {shorten(one_line(one.message), _MAX_MESSAGE)}",
            details={"cites": [citation.name for citation in one.cites]},
            remediation_hint=f"its citations are real, and its reasoning is unchecked: see {FILE}",
        )
        for one in review.findings
        if one.severity == "warning" and not one.discarded
    ]
