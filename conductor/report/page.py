"""The page of one run: what failed, what was assumed, and then all the rest."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from weatherproof.conductor.report import basis, nodes
from weatherproof.conductor.report.gallery import Gallery
from weatherproof.conductor.report.graph import closure
from weatherproof.conductor.report.markup import (
    Child,
    Markup,
    badge,
    count,
    join,
    note,
    sentence,
    some,
    table,
    tag,
)
from weatherproof.conductor.report.story import TROUBLED, Entry, Key, Story
from weatherproof.conductor.report.timeline import timeline

_MOST_CARDS, _MOST_FOLDED, _MOST_ROWS, _MOST_NAMED = 20, 60, 60, 2000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_OUTCOMES = {
    "pass": "Passed", "warn": "Passed with warnings", "fail": "Failed",
    "error": "Could not be judged", "blocked": "Blocked", "cancelled": "Interrupted",
    "unfinished": "Unfinished",
}  # fmt: skip


def render(story: Story, gallery: Gallery) -> str:
    return _Page(story, gallery).html()


class _Page:
    def __init__(self, story: Story, gallery: Gallery) -> None:
        self._story, self._gallery = story, gallery
        self._figures, self._unplotted = story.attempt("plots", gallery.figures) or ({}, 0)
        self._troubled = [entry for entry in story.ranked if entry.status in TROUBLED]
        sound = [entry for entry, verdict in story.verdicts if verdict.status == "pass"]
        self._cards = [entry for entry in sound if entry.key in self._figures]
        self._folded = [entry for entry in sound if entry.key not in self._figures]
        shown = (*self._troubled[:_MOST_CARDS], *self._cards, *self._folded[:_MOST_FOLDED])
        self._anchors: Mapping[Key, str] = {entry.key: entry.anchor for entry in shown}

    def html(self) -> str:
        story = self._story
        first = {key.spec_id: anchor for key, anchor in reversed(list(self._anchors.items()))}
        parts: dict[str, Callable[[], Child]] = {
            "Needs attention": self._attention,
            "Assumptions and data": lambda: basis.assumptions(story),
            "Verdicts": self._matrix,
            "Closure": lambda: closure(story, first),
            "Evidence": self._evidence,
            "Differences": lambda: basis.differences(story, self._gallery),
            "Timeline": lambda: timeline(story),
            "Gates": lambda: basis.gates(story),
            "Models": lambda: basis.models(story),
            "Warnings": lambda: basis.warnings(story),
            "Provenance": lambda: basis.provenance(story),
        }

        def section(name: str) -> Markup | None:
            return story.attempt(name.lower(), lambda: join(parts[name]()))

        sections = {name: body for name in parts if (body := section(name))}
        ids = {name: name.split()[-1].lower() for name in sections}
        header = story.attempt("the heading", self._header)
        faults = story.faults and tag(
            "aside",
            tag("b", "Part of this page could not be drawn. No verdict is changed by that."),
            (tag("pre", fault) for fault in story.faults[:_MOST_CARDS]),
        )
        head = tag(
            "head",
            tag("meta", charset="utf-8"),
            tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("title", f"{_OUTCOMES[story.status]}: {self._subject()} · Weatherproof"),
            tag("style", Markup(Path(__file__).with_name("page.css").read_text("utf-8"))),
        )
        body = tag(
            "body",
            header,
            faults,
            tag("nav", (tag("a", name, href=f"#{ids[name]}") for name in sections)),
            tag("main", (tag("section", tag("h2", n), b, id=ids[n]) for n, b in sections.items())),
        )
        return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"

    def _subject(self) -> str:
        specs = self._story.record.meta.specs
        return specs[0] if len(specs) == 1 else count(len(specs), "spec")

    def _header(self) -> Markup:
        story, record = self._story, self._story.record
        metadata = story.metadata.get(self._subject())
        title = metadata.title if metadata else ""
        line = [self._subject()] * bool(title)
        line.append(some(list(dict.fromkeys(entry.key.place for entry in story.entries)), 4))
        if record.events:
            began, ended = record.events[0].time, record.events[-1].time
            line += [f"{began:%Y-%m-%d %H:%M} UTC", f"{(ended - began).total_seconds():,.1f} s"]
        tally = Counter(entry.status for entry in story.ranked)
        breached = count(len(record.breached), "gate") + " breached"
        return tag(
            "header",
            tag("p", "Weatherproof report", class_="brand"),
            tag("h1", title or self._subject()),
            note(" · ".join(filter(None, line))),
            tag(
                "p",
                tag("strong", badge(story.status, _OUTCOMES[story.status]), class_=story.status),
                (badge(status, f"{number:,} {status}") for status, number in tally.items()),
                badge("fail", breached) if record.breached else None,
                tag("span", f"score: {basis.score(story)}", class_="label"),
                class_="outcome",
            ),
            (tag("p", sentence(text), class_="caveat") for text in self._caveats()),
        )

    def _caveats(self) -> Iterator[str]:
        story, meta = self._story, self._story.record.meta
        if meta.command != "run":
            yield f"This was `{meta.command}`, which gives no verdict."
        elif meta.phase != "validate":
            yield f"The run was asked to stop after {meta.phase}, so no test was judged."
        if meta.options.get("with_deps") is False:
            yield "Dependencies were not judged."
        for target in dict.fromkeys(e.name.target for e in story.entries if e.name.emulated):
            yield f"{target} is emulated on the CPU, and certifies no device."
        verdicts = [verdict for _, verdict in story.verdicts]
        if names := [v.spec_id for v in verdicts if v.without_reference and v.tests]:
            yield f"{some(list(dict.fromkeys(names)))}: no reference compared."
        if left_out := sum(len(verdict.left_out) for verdict in verdicts):
            yield f"Left out for their level: {count(left_out, 'test')}."
        notes = story.start.notes if story.start else ()
        yield from (story.local(text) for text in notes[:_MOST_CARDS])
        if len(notes) > _MOST_CARDS:
            yield f"And {count(len(notes) - _MOST_CARDS, 'more note')}."

    def _attention(self) -> Iterator[Child]:
        story, end = self._story, self._story.record.finished
        if end is None:
            yield tag("p", "The ledger has no last entry: the run was killed, or is still going.")
        elif end.problem:
            yield join(
                tag("h4", badge("error"), "The run was stopped"), nodes.problem(story, end.problem)
            )
        elif end.status == "cancelled":
            yield tag("p", "The run was interrupted.")
        for entry in self._troubled[:_MOST_CARDS]:
            yield nodes.card(story, entry, self._figures.get(entry.key, {}))
        rest = self._troubled[_MOST_CARDS:]
        rows = [(badge(entry.status), str(entry.key), entry.headline) for entry in rest]
        yield basis.listing(("Status", "Node", "Why"), rows)
        gates = [one for one in story.record.gates if one.status in TROUBLED]
        for one in sorted(gates, key=lambda one: one.status != "fail")[:_MOST_CARDS]:
            heading = tag("h4", badge(one.status), f"Gate: {one.type.replace('-', ' ')}")
            yield join(heading, nodes.finding(story, one))
        stopped: dict[tuple[str, str], list[str]] = {}
        for entry in story.ranked:
            if entry.status not in (*TROUBLED, "pass"):
                why = entry.headline.partition(",")[0]
                stopped.setdefault((entry.status, why), []).append(entry.name.spec_id)
        yield basis.listing(
            ("Not judged", "Why", "Specs"),
            [
                (badge(status), why, tag("code", some(list(dict.fromkeys(names)))))
                for (status, why), names in stopped.items()
            ],
        )

    def _matrix(self) -> Iterator[Child]:
        story = self._story
        places = {entry.key.place: entry.name for entry in story.entries}
        entries = {entry.key: entry for entry in story.entries}
        names = list(story.statuses)

        def cell(entry: Entry | None) -> Child:
            if entry is None:
                return tag("small", "not run here")
            anchor, status = self._anchors.get(entry.key), badge(entry.status)
            status = tag("a", status, href=f"#{anchor}") if anchor else status
            return status, " ", tag("small", entry.headline)

        heads = [
            [
                one.target,
                tag("span", "emulated", class_="label") if one.emulated else None,
                tag("br"),
                tag("small", f"at {place.partition(' at ')[2]}"),
            ]
            for place, one in places.items()
        ]
        rows = [
            [tag("code", name), *(cell(entries.get(Key(name, place))) for place in places)]
            for name in names[:_MOST_ROWS]
        ]
        yield table(["Spec", *heads], rows, "matrix") if rows else None
        rest: dict[str, list[str]] = {}
        for name in names[_MOST_ROWS:]:
            rest.setdefault(story.statuses[name], []).append(name)
        for status, others in rest.items():
            summary = tag("summary", badge(status), " ", count(len(others), "more spec"))
            listed = [f"{name} " for name in others[:_MOST_NAMED]] + ["…"] * (
                len(others) > _MOST_NAMED
            )
            yield tag("details", summary, tag("code", listed))

    def _evidence(self) -> Iterator[Child]:
        story = self._story
        yield (nodes.card(story, entry, self._figures[entry.key]) for entry in self._cards)
        yield (nodes.folded(story, entry) for entry in self._folded[:_MOST_FOLDED])
        if (more := len(self._folded) - _MOST_FOLDED) > 0:
            yield note(f"And {count(more, 'more node')} that passed.")
        if self._unplotted:
            command = tag("code", "weatherproof run SPEC")
            yield note(
                f"No room for the plots of {count(self._unplotted, 'node')}: ",
                command,
                " draws those of one spec.",
            )
