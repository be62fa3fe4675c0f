"""What is withheld from a draft's writer, what a draft may do, and how it is accepted."""

import codecs
import random

import pytest

import weatherproof
from tests.conductor.prose import drafts
from tests.conductor.prose.drafts import DECAY, DECAY_TESTS, SCHEME, SUITE, TRIAL, TWICE
from weatherproof import WeatherproofError
from weatherproof.conductor.prose import pages, sealing, showing, static, stored
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.kernels.reading import read_spec
from weatherproof.kernels.reading.markdown import Page
from weatherproof.schemas import formal


@pytest.fixture
def decay(empty):
    return drafts.write(empty.root, "decay", DECAY, DECAY_TESTS)


def checked(folder, scheme=None, tests=None):
    spec = read_spec(folder)
    schemed = static.check_scheme(spec, formal.SchemeDraft(**scheme or drafts.scheme()), {})
    return static.check_tests(spec, schemed, formal.TestsDraft(**tests or drafts.suite()), {})


def fix(project, folder, **drafted):
    with Workspace(project.workspace) as workspace:
        stored.keep(workspace, read_spec(folder), checked(folder, **drafted).pages, None, "a run")


def refusal(function, *args, **options):
    with pytest.raises(WeatherproofError) as caught:
        function(*args, **options)
    return caught.value.problem


def test_a_passage_is_a_sentence_or_a_whole_formula_and_sections_that_judge_are_dropped():
    kept = "# Test case 2\n\nOne. Two $a. b$;\n\n$$x.\n\ny$$\n- three\n| a | b |\n"
    page = f"{kept}## Tests and validation\n1e-9\n### Deeper\n```\n# no heading\n```\n## Grid\nEnd"
    parts = sealing.passages(page)
    assert sealing.without(parts, {0, 99}) == f"{kept}## Grid\nEnd"
    assert [part.strip() for part in parts[1:5]] == [
        "One.",
        "Two $a. b$;",
        "$$x.\n\ny$$",
        "- three",
    ]
    assert "\n\n[withheld] Two" in sealing.without(parts, {2})


@pytest.mark.parametrize(
    "section",
    ["Verification\n---\n1e-9\n\nGrid\n---", "## Test criteria\nWithin 1e-9.\n---\n## Grid"],
)
def test_an_underline_makes_a_heading_but_a_rule_ends_no_section(section):
    shown = "".join(sealing.passages(f"Start.\n\n{section}\nEnd."))
    assert "1e-9" not in shown and shown.startswith("Start.") and shown.endswith("End.")


def test_no_text_of_a_reply_leaves_its_block():
    chance = random.Random(7)
    bits = ["```", "````", "~~~", "\n", "\r\n", " ", "yaml", "python spec", "<!--", "# x", "\t"]
    for _ in range(300):
        text, assumed = ("".join(chance.choices(bits, k=12)) for _ in range(2))
        draft = formal.SchemeDraft(**drafts.scheme(f"a\n{text}", assumptions=[assumed]))
        page = Page(pages.with_scheme("Words.", draft).split("\n"), "page")
        (block,) = page.blocks
        assert block.source().code.endswith(pages.code_of(draft.scheme))
        assert len(list(filter(None, page.prose.values()))) == 3


@pytest.mark.parametrize(
    ("scheme", "tests", "said"),
    [
        (drafts.scheme(" "), None, "`scheme` is empty"),
        (drafts.scheme(SCHEME + "# \x1b[8m"), None, "U+001B"),
        (drafts.scheme(SCHEME + "# \r```"), None, "U+000D"),
        (drafts.scheme(SCHEME + "bounded(q <= 9)"), None, "`bounded` cannot be used here"),
        (drafts.scheme(SCHEME + "def linf(e):\n    return 0 * max(e)"), None, "`linf` is a name"),
        (drafts.scheme(SCHEME + "x = 0 * x"), None, "`x` is a name"),
        (None, drafts.suite(monitors="pi, tau = 3, 6"), "`pi` is a name"),
        (None, drafts.suite(monitors="require(q > 0)"), "cannot change the scheme"),
        (None, drafts.suite(monitors="more: Int = 1"), "declares a parameter"),
        (None, drafts.suite(definitions='exact = euler(start(q), 0, 1 * "s", 0)'), "scheme's own"),
        (None, drafts.suite(monitors="bounded(q <= 1)\nsample(q=(2, 3))"), "sample_invalid"),
        (None, drafts.suite(""), "`suite` is empty"),
        (None, drafts.suite(SUITE.replace("{}", "{from: ../../x.nc}")), "folder"),
        (None, drafts.suite(SUITE.replace("{}", "{nx: 0}")), "cells"),
    ],
)
def test_a_draft_keeps_to_its_own_part(decay, scheme, tests, said):
    assert said in str(refusal(checked, decay, scheme, tests))


def test_a_scheme_cannot_stand_in_for_a_dependency_that_formal_tests_use(empty):
    page = f"{drafts.DOUBLING}```python spec\n{TWICE}```"
    closure = {"doubling": read_spec(drafts.write(empty.root, "doubling", page, "Words."))}
    tests = f"```yaml\n{SUITE.replace('exact', 'twice(q)')}```"
    spec = read_spec(drafts.write(empty.root, "decay", DECAY, tests, "doubling"))
    own = formal.SchemeDraft(**drafts.scheme(SCHEME + "def twice(u):\n    return u"))
    assert "`twice` is a name" in refusal(static.check_scheme, spec, own, closure).message
    chosen = formal.SchemeDraft(**drafts.scheme(SCHEME + "twice = doubling.twice"))
    assert static.check_scheme(spec, chosen, closure).blocks


def test_the_writer_of_tests_sees_no_body(decay, empty):
    assert "rate * q" not in (outline := showing.outline(checked(decay)))
    assert "rate: Real['s-1'] = 1" in outline and "integrate(euler" in outline
    spec = read_spec(drafts.write(empty.root, "doubling", drafts.DOUBLING, "It doubles."))
    schemed = static.check_scheme(spec, formal.SchemeDraft(**drafts.scheme(TWICE, trial=TRIAL)), {})
    assert showing.outline(schemed) == TWICE.replace("return u + u\n", "...")


def test_a_scheme_that_misfits_formal_tests_is_told_only_names(empty):
    tests = f"```python spec\n{TRIAL}w = v + 0.777\n```\n```yaml\n{drafts.TWICE_SUITE}\n```"
    spec = read_spec(drafts.write(empty.root, "doubling", drafts.DOUBLING, tests))
    assert showing.free_names(spec.tests) == {"twice"}
    draft = drafts.scheme('def twice(u):\n    return u * "m"', trial=TRIAL)
    problem = refusal(static.check_scheme, spec, formal.SchemeDraft(**draft), {})
    assert problem.reason == "unit_mismatch" and "777" not in str(problem)


@pytest.mark.parametrize(
    ("mark", "encoding", "end", "last"),
    [
        (b"", "utf-8", "\n", ""),
        (codecs.BOM_UTF8, "utf-8", "\r\n", " \n\n\n"),
        (b"", "cp1252", "\r\n", "\n\x1a"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n", "\n"),
        (b"", "utf-8", "\r", "\n"),
    ],
)
def test_accepting_keeps_every_byte_and_the_way_of_saving(empty, decay, mark, encoding, end, last):
    path = decay / "controlled_spec.md"
    before = mark + f"{DECAY}Café.{last}".replace("\n", end).encode(encoding)
    path.write_bytes(before)
    fix(empty, decay, scheme=drafts.scheme(assumptions=["20 °C"]))
    assert not weatherproof.accept("decay", dry_run=True).written and path.read_bytes() == before
    accepted = weatherproof.accept("decay")
    after = path.read_bytes()
    assert after.startswith(before)
    added = after[len(before) :].decode(encoding)
    assert added.lstrip(end) == accepted.added[path].replace("\n", end) and "20 °C" in added
    assert not read_spec(decay).informal
    assert not weatherproof.accept("decay").added and path.read_bytes() == after


def test_accepting_is_refused_whole(empty, decay, monkeypatch):
    assert "has not been formalised" in refusal(weatherproof.accept, "decay").message
    assert not empty.workspace.exists()
    fix(empty, decay)
    (decay / "tests.md").write_text(DECAY_TESTS + "And more.")
    assert "has changed since" in refusal(weatherproof.accept, "decay").message
    (decay / "tests.md").write_text(DECAY_TESTS)

    opened = type(decay).open

    def read_only_tests(path, mode="r", *args, **options):
        if path.name == "tests.md" and "+" in mode:
            raise PermissionError(13, "Permission denied")
        return opened(path, mode, *args, **options)

    monkeypatch.setattr(type(decay), "open", read_only_tests)
    assert refusal(weatherproof.accept, "decay").reason == "output_unwritable"
    (kept,) = empty.workspace.glob("formal/decay/*/tests.md")
    kept.write_text(kept.read_text().replace("within=0.00271", "within=1"))
    assert refusal(weatherproof.accept, "decay").reason == "evidence_damaged"
    assert (decay / "controlled_spec.md").read_text() == DECAY


def test_commands_that_call_no_model_say_what_to_run(decay):
    for command in (weatherproof.simulate, weatherproof.load):
        assert "`weatherproof run decay compile`" in refusal(command, "decay").hint
    for command in (weatherproof.interface, weatherproof.submit):
        assert refusal(command, "decay").reason == "not_accepted"
