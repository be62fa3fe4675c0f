"""What the verdicts rest on: assumptions, data, gates, models, compilers and the ledger."""

import math
from collections.abc import Iterator, Sequence

from weatherproof.conductor.report.gallery import Gallery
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
from weatherproof.conductor.report.nodes import labels
from weatherproof.conductor.report.scales import number
from weatherproof.conductor.report.story import Entry, Story
from weatherproof.conductor.store.workspace import read_record
from weatherproof.schemas import events
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.integrity import BEST_RATING, Insight
from weatherproof.schemas.verdicts import Diagnostics

_MOST_ROWS = 40


def listing(heads: Sequence[Child], rows: Sequence[Sequence[Child]]) -> Markup:
    more = len(rows) - _MOST_ROWS
    return join(
        table(heads, rows[:_MOST_ROWS]) if rows else None,
        note(f"And {count(more, 'more row')}.") if more > 0 else None,
    )


def assumptions(story: Story) -> Iterator[Child]:
    stated: dict[str, list[str]] = {}
    for spec_id in (name for name in story.statuses if name in story.metadata):
        for assumption in story.metadata[spec_id].assumptions:
            stated.setdefault(assumption, []).append(spec_id)
    rows = [(text, tag("code", some(names, 4))) for text, names in stated.items()]
    yield listing(("Assumption", "Stated by"), rows)
    if not rows and story.metadata:
        yield note("No spec states an assumption.")
    data: dict[tuple[str, str], str] = {}
    for _, verdict in story.verdicts:
        for files in (gate.details.get("data") for gate in verdict.gates):
            if isinstance(files, dict):
                data |= {(verdict.spec_id, name): str(kind) for name, kind in files.items()}
    yield listing(
        ("Datum", "Kind", "Read by"),
        [(tag("code", name), kind, tag("code", spec)) for (spec, name), kind in data.items()],
    )
    if any(verdict.tests for _, verdict in story.verdicts):
        words = "The figures that tests measured, and the plots of runs, are simulated."
        yield note(
            words, " No test read a data file, so each start state is synthetic." * (not data)
        )


def score(story: Story) -> str:
    record = story.record
    try:
        audit = record.audit
    except WeatherproofError:  # the section on gates meets it too, and says why
        return "unknown"
    if audit is None:
        return "unaudited"
    return f"{record.score} of {BEST_RATING}" + ", model-labelled" * audit.model_labelled


def gates(story: Story) -> Iterator[Child]:
    record = story.record
    words = {"pass": "held", "fail": "breached", "not-applicable": "not evaluated"}
    rows: list[list[Child]] = [
        [
            badge(one.status, words.get(one.status)),
            tag("span", one.type.replace("-", " "), class_="whole"),
            [
                f"{one.probe}: " if one.probe else None,
                sentence(story.local(one.message).removeprefix("not evaluated: ")),
            ],
        ]
        for one in sorted(record.gates, key=lambda one: one.status != "fail")
    ]
    yield listing(("Status", "Gate", "Why"), rows)
    if audit := record.audit:
        zeroed = ", but a breached gate makes the score 0" * bool(record.breached)
        rated = f"{audit.author} rated it {audit.rating} on {audit.time:%Y-%m-%d}{zeroed}."
        yield tag("p", tag("b", f"Score: {score(story)}."), " ", rated)
        yield tag("blockquote", audit.reason)
    else:
        zeroed = " A gate was breached, so any audit will score 0." * bool(record.breached)
        command = tag("code", "weatherproof audit")
        yield tag("p", tag("b", "Unaudited."), " Only ", command, " gives a score.", zeroed)
    lessons = [one for one in record.notes if isinstance(one, Insight)]
    yield listing(
        ("Lesson", "By"),
        [
            (
                "Negative: " * one.negative + one.lesson,
                one.author + ", model-labelled" * one.model_labelled,
            )
            for one in lessons
        ],
    )


def _size(finding: Finding) -> float:
    size = float(str(finding.details["difference"] or 0))
    return math.inf if math.isnan(size) else size


def differences(story: Story, gallery: Gallery) -> Iterator[Child]:
    """For each spec and pair of places, the largest that either side found."""
    largest: dict[tuple[str, frozenset[str]], tuple[Entry, Finding]] = {}
    for entry, verdict in story.verdicts:
        for one in (f for test in verdict.tests for f in test.findings if "peer" in f.details):
            pair = verdict.spec_id, frozenset((entry.key.place, str(one.details["peer"])))
            if pair not in largest or _size(one) > _size(largest[pair][1]):
                largest[pair] = entry, one
    found = sorted(largest.values(), key=lambda pair: -_size(pair[1]))
    differing = [(entry, one) for entry, one in found if _size(one)]
    rows: list[list[Child]] = [
        [
            badge(one.status),
            tag("code", entry.name.spec_id),
            [entry.key.place, labels(entry), tag("br"), str(one.details["peer"])],
            number(_size(one), 3),
            f"{one.details['field']} at {one.details['cell']}, in case {one.probe}",
        ]
        for entry, one in differing
    ]
    yield listing(("Status", "Spec", "Between", "Over its scale", "Largest in"), rows)
    equal: dict[str, list[str]] = {}
    for entry, one in found[len(differing) :]:
        between = " and ".join(sorted((entry.key.place, str(one.details["peer"]))))
        equal.setdefault(between, []).append(entry.name.spec_id)
    for between, names in list(equal.items())[:_MOST_ROWS]:
        yield tag(
            "p",
            f"Equal in all that was compared between {between}: ",
            tag("code", some(names)),
            ".",
        )
    roots = set(story.record.meta.specs)
    asked = sorted(differing, key=lambda pair: pair[0].name.spec_id not in roots)
    if plots := join(gallery.difference(*pair) for pair in asked[:3]):
        yield tag("div", plots, class_="figures")


def models(story: Story) -> Iterator[Child]:
    record = story.record
    calls = record.of(events.LeafFinished)
    if calls:
        spent = calls[-1].spent
        yield tag("p", f"{count(spent.calls, 'call')} and {count(spent.tokens, 'token')}.")
    yield listing(
        ("Spec", "Step", "Model", "Tokens", "Outcome"),
        [
            (
                tag("code", call.spec_id),
                f"{call.phase}.{call.substep}",
                call.model,
                f"{call.usage.tokens:,}",
                sentence(story.local(call.problem.message))
                if call.problem
                else "cached" if call.cached else f"answered in {call.seconds:.1f} s",
            )
            for call in calls
        ],
    )  # fmt: skip
    yield listing(
        ("Repair of", "Failure", "Found by", "What the model was told"),
        [
            (
                tag("code", one.spec_id),
                tag(
                    "span", f"{one.repair.retry_count} of {one.repair.max_retries}", class_="whole"
                ),
                f"{one.repair.skill}: {one.repair.check}",
                tag("pre", story.local(one.repair.details)),
            )
            for one in record.of(events.RepairStarted)
        ],
    )
    written = [(entry, v.authorship) for entry, v in story.verdicts if v.authorship]
    yield listing(
        ("Kernel", "Written by", "Earlier attempts"),
        [
            (
                str(entry.key),
                f"{by.model}, in {count(by.attempts, 'attempt')}",
                [tag("p", sentence(story.local(one.summary))) for one in by.failed] or "none",
            )
            for entry, by in written
        ],
    )
    if prose := [one.spec_id for one in record.of(events.SpecFormalised)]:
        yield tag("p", "A model formalised ", tag("code", some(prose)), " from prose.")


def warnings(story: Story) -> Iterator[Child]:
    said: dict[str, list[str]] = {}
    raised = []
    built = [entry for entry, verdict in story.verdicts if verdict.tests]
    for entry in built:
        assert entry.end
        diagnostics = read_record(entry.end.path / "diagnostics.json", Diagnostics)
        if text := diagnostics.compiler_warnings.strip():
            said.setdefault(story.local(text), []).append(str(entry.key))
        flagged = {n: c.floating_point_flags for n, c in diagnostics.cases.items()}
        if flags := sorted({flag for flags in flagged.values() for flag in flags}):
            cases = some([name for name, flags in flagged.items() if flags], 4)
            raised.append((str(entry.key), ", ".join(flags), cases))
    for text, names in list(said.items())[:_MOST_ROWS]:
        yield join(tag("h4", some(names, 3)), tag("pre", text))
    if (more := len(said) - _MOST_ROWS) > 0:
        yield note(f"And the warnings of {count(more, 'more build')}.")
    if built and not said:
        yield note("No compiler gave a warning.")
    if raised:
        yield listing(("Node", "Floating-point flags", "Cases"), raised)
        yield note(
            sentence("Flags are not judged: the arm of a `where` that is not taken may raise them.")
        )


def provenance(story: Story) -> Iterator[Child]:
    record, meta = story.record, story.record.meta
    machines = {
        one.fingerprint.site: one.fingerprint.machine for one in record.of(events.SiteProbed)
    }
    machines |= {one.site: one.machine for one in record.of(events.SiteReady)}
    options = [
        f"through {meta.phase}",
        *(k.replace("_", " ") for k, on in meta.options.items() if on),
    ]
    compilers = list(dict.fromkeys(v.compiler for _, v in story.verdicts if v.compiler))
    troubles = [e for e in record.events if isinstance(e, events.JobRetried | events.SiteTrouble)]
    yield facts(
        (
            ("Run", tag("code", meta.orchestration_id)),
            ("Command", f"{meta.command} {some(meta.specs, 4)}: {', '.join(options)}"),
            ("Weatherproof", meta.weatherproof),
            ("Compilers", [tag("p", one) for one in compilers[:_MOST_ROWS]]),
            *(
                (
                    f"Site {site}",
                    f"{one.cpu}; {count(one.cores, 'core')}; sandbox {one.sandbox}"
                    + f"; {one.gpu}" * bool(one.gpu)
                    + f"; allocation {one.allocation}" * bool(one.allocation),
                )
                for site, one in list(machines.items())[:_MOST_ROWS]
            ),
            (
                "Trouble at sites",
                sentence(some([story.local(one.problem.message) for one in troubles], 4)),
            ),
            ("Ledger", [f"{len(record.events):,} entries, ending in ", tag("code", record.head)]),
        )
    )
    command = tag("code", f"weatherproof verify {meta.orchestration_id}")
    yield note("This page is a view, and is not evidence. ", command, " checks the record.")
