"""One node on the page: what went wrong with it, its plots, and what each test measured."""

from collections.abc import Iterator, Mapping

from weatherproof.conductor.report.markup import (
    Child,
    Markup,
    badge,
    count,
    facts,
    join,
    note,
    sentence,
    some,
    table,
    tag,
)
from weatherproof.conductor.report.story import TROUBLED, Entry, Story
from weatherproof.schemas.errors import Problem
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.verdicts import TestVerdict, Verdict

_MOST_FINDINGS, _MOST_CAUSES, _MOST_ROWS, _MOST_TESTS = 3, 8, 12, 60


def labels(entry: Entry) -> Markup:
    """What a reader must not miss in a verdict."""
    verdict = entry.verdict
    said = {
        "emulated": entry.name.emulated,
        "no reference compared": verdict and verdict.without_reference and verdict.tests,
        "float32": verdict and verdict.precision == "float32",
        "written by a model": verdict and verdict.producer == "model",
        "own code": verdict and verdict.producer == "external",
        "incomplete": verdict and verdict.tests and not verdict.complete,
    }
    return join(tag("span", words, class_="label") for words, holds in said.items() if holds)


def _title(entry: Entry) -> list[Child]:
    return [
        badge(entry.status),
        tag("code", entry.name.spec_id),
        tag("span", entry.key.place, class_="place"),
        labels(entry),
    ]


def card(story: Story, entry: Entry, figures: Mapping[str, Markup]) -> Markup:
    """A node in the open, with its plots."""
    metadata = story.metadata.get(entry.name.spec_id)
    plots = join(figures.values())
    return tag(
        "article",
        tag("h3", _title(entry)),
        note(f"{metadata.title} · " if metadata and metadata.title else None, entry.headline),
        _troubles(story, entry.verdict) if entry.verdict else None,
        tag("div", plots, class_="figures") if plots else None,
        tag("details", tag("summary", "Tests and provenance"), _details(story, entry)),
        id=entry.anchor,
        class_=f"card {entry.status}",
    )


def folded(story: Story, entry: Entry) -> Markup:
    metadata = story.metadata.get(entry.name.spec_id)
    return tag(
        "details",
        tag("summary", _title(entry)),
        tag(
            "div",
            note(metadata.title) if metadata else None,
            _details(story, entry),
            id=entry.anchor,
        ),
        class_="node",
    )


def problem(story: Story, one: Problem) -> Markup:
    return tag("pre", story.local(one))


def finding(story: Story, one: Finding) -> Markup:
    rule = one.relation or (one.location and (one.location.text or "").strip())
    case = (tag("b", one.probe), ": ") if one.probe else None
    return tag(
        "div",
        tag("p", case, sentence(story.local(one.message))),
        facts(
            (
                ("Rule", rule and tag("code", rule)),
                ("Where", one.location and tag("code", story.local(one.location))),
                ("Hint", one.remediation_hint and sentence(story.local(one.remediation_hint))),
            )
        ),
        class_="finding",
    )


def _troubles(story: Story, verdict: Verdict) -> Iterator[Markup]:
    """Tests that one cause has sunk are listed together."""
    if verdict.problem:
        yield problem(story, verdict.problem)
    causes: dict[Markup, list[TestVerdict]] = {}
    for status in TROUBLED:
        for test in (test for test in verdict.tests if test.status == status):
            bad = [one for one in test.findings if one.status in TROUBLED]
            more = len(bad) - _MOST_FINDINGS
            cause = join(
                (finding(story, one) for one in bad[:_MOST_FINDINGS]),
                note(f"And {count(more, 'more finding')}.") if more > 0 else None,
                problem(story, test.problem) if test.problem else None,
            )
            causes.setdefault(cause, []).append(test)
    for cause, tests in list(causes.items())[:_MOST_CAUSES]:
        yield join(tag("h4", badge(tests[0].status), some([test.name for test in tests])), cause)
    if rest := [test.name for tests in list(causes.values())[_MOST_CAUSES:] for test in tests]:
        yield note(f"Also {some(rest)}.")
    if verdict.authorship and verdict.authorship.escalation:
        yield problem(story, verdict.authorship.escalation)


def _details(story: Story, entry: Entry) -> Markup:
    end, verdict = entry.end, entry.verdict
    if end is None or verdict is None:
        return note(entry.headline.capitalize(), ".")
    tests = sorted(verdict.tests, key=lambda test: test.status not in TROUBLED)
    rows: list[list[Child]] = [
        [
            badge(test.status),
            [tag("code", test.name), " ", tag("small", test.level)],
            _measured(story, test),
        ]
        for test in tests[:_MOST_TESTS]
    ]
    left_out = [f"{name} ({level})" for name, level in verdict.left_out.items()]
    own = (f"{', '.join(c.functions)} of {n}, from {c.folder}" for n, c in verdict.own_code.items())
    ids = {"IR": verdict.ir_id, "source": verdict.source_id, "binary": verdict.binary_id}
    earlier = end.made_by if end.made_by != story.record.orchestration_id else None
    return join(
        table(("Status", "Test", "Measured"), rows, "tests") if rows else None,
        note(f"And {count(len(tests) - len(rows), 'more test')}.")
        if len(tests) > len(rows)
        else None,
        facts(
            (
                ("Spec", f"{verdict.spec_kind} {verdict.spec_version}, in {verdict.precision}"),
                ("Left out", some(left_out)),
                ("No reference for", some(verdict.without_reference)),
                ("Code", story.local("; ".join(own))),
                ("Linter's advice", story.local(some(verdict.advice, 3))),
                ("Compiler", verdict.compiler),
                ("Processor", "; ".join(filter(None, (verdict.cpu, verdict.device)))),
                ("Seeds", some(list(map(str, verdict.seeds)))),
                ("Baseline", verdict.baseline),
                ("Ids", ", ".join(f"{kind} {one}" for kind, one in ids.items() if one)),
                ("Judged in", earlier),
                ("Evidence", tag("code", story.local(end.path))),
            )
        ),
    )


def _measured(story: Story, test: TestVerdict) -> Iterator[Child]:
    """Under each rule, what it found; cases that say the same share a line."""
    rules: dict[str | None, dict[str, list[str]]] = {}
    shown = sorted(test.findings, key=lambda one: one.status not in TROUBLED)
    for one in shown:
        said = rules.setdefault(one.relation, {})
        said.setdefault(story.local(one.message), []).extend(filter(None, [one.probe]))
    room = _MOST_ROWS
    for rule, said in rules.items():
        if room > 0:
            yield tag("code", rule) if rule else None
            for message, cases in list(said.items())[:room]:
                where = some(cases, 3) if len(cases) <= 3 else count(len(cases), "case")
                yield tag("p", sentence(message), " ", tag("small", where))
        room -= len(said)
    if room < 0:
        yield note(f"And {-room:,} more.")
    if test.problem:
        yield tag("p", sentence(story.local(test.problem.message)))
