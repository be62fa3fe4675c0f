"""A spec reads the same however it was typed and saved, or is refused at its line."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weatherproof.kernels.reading import read_metadata, read_spec, satisfies
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.verdicts import ADDED_TESTS

FRONT = """\
---
spec_id: wave
spec_kind: problem
spec_version: 1.10
family: no
status: draft
assumptions: [uniform spacing, small amplitude]
---
"""
BULLETS = """\
- `spec_id`: `wave`
- `spec_version`: `1.10` (a draft)
- `status`: `controlled_draft`
* **spec_kind:** problem
- `family`: `no`
- `assumptions`: `uniform spacing`
  - small amplitude

Text.

- `domain`: the unit square
"""
BODY = """\
# Lévy's wave #

```python spec
def f(u):
    return u
```

A comment starts with `<!--`. <!-- Retired:
```spec
old = 1
```
-->
````markdown
```spec
example = 1
```
````

1. In a list:

    ~~~spec
    a = 1
    ~~~
"""
DEPS = """\
spec_id: wave
spec_kind: problem
dependencies:
  components:
    - component_id: flux
      version_constraint: ">=1.0.0 <2.0.0"
  profiles:
"""
TESTS = """\
```yaml
cases:
  refine: {nx: [64, 128], dt: [1e-3, "f(1, 2)"], limiter: no}
  base:
metrics:
  error: >
    l2(u)
```
```spec
b = 2
```
```yaml
tests:
  converges:
    cases: [base, refine]
    require: [order(error) >= 1]
  stops: {level: L0, cases: refine-2, xfail: cfl}
```
"""
FILES = {"controlled_spec.md": FRONT + BODY, "deps.yaml": DEPS, "tests.md": TESTS}
SPEC, DEP, TEST = FILES


def read(folder: Path, files: dict[str, str], encoding: str = "utf-8") -> Spec:
    for name, text in files.items():
        (folder / name).write_bytes(text.encode(encoding))
    return read_spec(folder)


def test_everything_is_read_with_its_place(tmp_path: Path) -> None:
    spec = read(tmp_path, FILES)
    metadata, tests = spec.metadata, spec.tests
    assert metadata == read_metadata(tmp_path)
    assert (metadata.title, metadata.spec_version, metadata.family) == ("Lévy's wave", "1.10", "no")
    assert [block.code for block in spec.blocks] == ["def f(u):\n    return u", "a = 1"]
    assert [(d.spec_id, d.location.line) for d in spec.dependencies] == [("flux", 5)]
    assert {case.name: [v.code for v in case.values.values()] for case in tests.cases} == {
        "refine-1": ["64", "1e-3", "no"],
        "refine-2": ["128", "f(1, 2)", "no"],
        "base": [],
    }
    assert [(test.level, test.cases) for test in tests.tests] == [
        ("L1", ("base", "refine-1", "refine-2")),
        ("L0", ("refine-2",)),
    ]
    values = tests.cases[1].values.values()
    for source in (*spec.blocks, *tests.blocks, *values, *tests.metrics.values()):
        where = source.location
        assert where.line and where.column
        lines = Path(where.path).read_text("utf-8").split("\n")[where.line - 1 :]
        for code, line in zip(source.code.split("\n"), lines, strict=False):
            assert line[where.column - 1 :].startswith(code)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_saving_changes_nothing_not_even_the_digest(tmp_path: Path, encoding: str) -> None:
    saved = {name: text.replace("\n", " \t\r\n").rstrip() for name, text in FILES.items()}
    assert read(tmp_path, saved, encoding) == read(tmp_path, FILES)


def test_bullets_are_as_good_as_front_matter(tmp_path: Path) -> None:
    bullets = read(tmp_path, FILES | {SPEC: BODY + "\n## Metadata\n" + BULLETS})
    assert bullets.metadata == read(tmp_path, FILES).metadata


def test_front_matter_counts_beside_bullets(tmp_path: Path) -> None:
    """Data can be declared only there, and a fit that was passed over would pass its gate."""
    front = "---\ntitle: Another\nfitted_to: {a: base}\n---\n"
    metadata = read(tmp_path, FILES | {SPEC: front + BULLETS + BODY}).metadata
    assert (metadata.title, metadata.fitted_to) == ("Another", {"a": ("base",)})


def test_no_file_is_named_in_a_comment_or_a_docstring(tmp_path: Path) -> None:
    code = "a = 1  # 'b.nc'\n    '''As in c.nc'''"
    assert read(tmp_path, FILES | {SPEC: FILES[SPEC].replace("a = 1", code)}).data == {}


def test_every_test_that_we_add_has_its_name_kept_for_it() -> None:
    modules = (Path(__file__).parents[3] / "conductor").rglob("*.py")
    code = "\n".join(module.read_text(encoding="utf-8") for module in modules)
    added = re.findall(r'(?m)(?:^TEST = |TestVerdict\(\s*name=)"(\w+)"', code)
    assert added and set(added) <= ADDED_TESTS


def test_a_line_of_many_comments_is_read_in_one_pass(tmp_path: Path) -> None:
    spec = read(tmp_path, FILES | {SPEC: FRONT + "# Wave " + "<!---->" * 100_000})
    assert spec.metadata.title == "Wave"


def test_only_a_profile_may_lack_tests(tmp_path: Path) -> None:
    with pytest.raises(WeatherproofError, match=r"tests.md.*file_missing"):
        read(tmp_path, {SPEC: FRONT, DEP: DEPS})
    files = {SPEC: FRONT.replace("problem", "profile"), DEP: DEPS.replace("problem", "profile")}
    spec = read(tmp_path, files)
    assert not spec.blocks and not spec.tests.tests


@pytest.mark.parametrize(
    ("constraint", "accepted"),
    [
        ("", "1.0.0 1.5 2.0.0"),
        ("*", "1.0.0 1.5 2.0.0"),
        (">=1.0.0 <2.0.0", "1.0.0 1.5"),
        ("> 1.0, <= 2", "1.5 2.0.0"),
        ("1.0", "1.0.0"),
        ("~=1.2", "1.5"),
    ],
)
def test_constraints(constraint: str, accepted: str) -> None:
    assert [v for v in ("1.0.0", "1.5", "2.0.0") if satisfies(v, constraint)] == accepted.split()


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "words"),
    [
        (SPEC, FRONT, "", 1, "no metadata"),
        (SPEC, "amplitude]\n---", "amplitude]", 1, "markdown_unclosed"),
        (SPEC, "family", "famly", 5, "did you mean `family`"),
        (SPEC, "family: no", "family: ../up", 5, "names a folder"),
        (SPEC, "id: wave", "id: Wave", 2, "a-z"),
        (SPEC, "id: wave", "id: " + "w" * 55, 2, "54"),
        (SPEC, "problem", "problme", 3, "did you mean `problem`"),
        (SPEC, "1.10", "one", 4, "not a version"),
        (SPEC, "1.10", "", 4, "no `spec_version`"),
        (SPEC, "status: draft", "spec_format_version: 2", 6, "format_too_new"),
        (SPEC, FRONT, "- spec_id: a\n- spec_id: b\n", 2, "duplicate_key"),
        (SPEC, "u\n```", "u", 11, "markdown_unclosed"),
        (SPEC, "1\n    ~~~", "1", 29, "markdown_unclosed"),
        (SPEC, "-->", "", 16, "comment is never closed"),
        (SPEC, "python spec", "python sepc", 11, "did you mean `python spec`"),
        (SPEC, "1. In a list", "Not a list", 29, "markdown_ambiguous"),
        (DEP, "id: wave", "id: other", 1, "`other` here and `wave`"),
        (DEP, "spec_kind: problem\n", "", 1, "no `spec_kind`"),
        (DEP, "components", "component", 4, "did you mean `components`"),
        (DEP, "component_id", "profile_id", 5, "component_id"),
        (DEP, ">=1.0.0 <2.0.0", "^1.0", 6, "not a version constraint"),
        (DEP, '">=1.0.0 <2.0.0"', ">=1.0.0", 6, "quotes"),
        (DEP, "spec_id", "novel: 1\ndeps_version: 2\nspec_id", 2, "format_too_new"),
        (TEST, TESTS, "# Tests", 1, "no tests"),
        (TEST, "yaml\ncases", "ymal\ncases", 1, "did you mean `yaml`"),
        (TEST, "b = 2", "```\n```\ntests:\n  t: {require: a}", 11, "mark it `yaml`"),
        (SPEC, "# Lé", "```yaml\ntests:\n  t:\n    xfail: cfl\n```\n#", 9, "move it to tests.md"),
        (SPEC, "# Lé", "```python\nbounded(u > 0)\n```\n#", 9, "mark it `python spec`"),
        (TEST, "[order(error) >= 1]", "\n      - a >= 0\n        - b <= 1", 17, "line them up"),
        (TEST, "tests:", "test:", 13, "did you mean `tests`"),
        (TEST, "tests:", "tests_version: 2\ntests:", 13, "format_too_new"),
        (TEST, "tests:", "cases: {base: {}}\ntests:", 13, "first on line 4"),
        (TEST, "[64, 128]", "[64]", 3, "equally long"),
        (TEST, "[64, 128]", "[]", 3, "empty"),
        (TEST, "[64, 128]", "[" + "1, " * 1001 + "]", 3, "tests_too_many"),
        (TEST, "limiter: no", "u: f(a, b)", 3, "quote the expression"),
        (TEST, "limiter: no", "u: f(a, 1, 1, 2)", 3, "quote"),
        (TEST, "limiter: no", "u: ", 3, "no value"),
        (TEST, "order(error)", "near(a, b)", 16, "block list"),
        (TEST, "  base:", "  my-base:", 4, "cannot be a name"),
        (TEST, "[base, refine]", "refine", 4, "no test uses `base`"),
        (TEST, "[base, refine]", "[bsae, refine]", 15, "did you mean `base`"),
        (TEST, "[base, refine]", "[refine-1, refine]", 15, "twice"),
        (TEST, "cases: refine-2, ", "", 17, "names no cases"),
        (TEST, ", xfail: cfl", "", 17, "neither"),
        (TEST, "xfail: cfl", "xfail: cfl, require: a", 17, "both"),
        (TEST, "stops:", "agrees_with_the_reference:", 17, "adds a test called"),
        (TEST, "limiter: no", 'from: "a\\0.nc"', 3, "null character"),
        (SPEC, FRONT, "---\nfamily: a\n---\n" + BULLETS, 8, "first on line 2"),
        (TEST, "L0", "l0", 17, "did you mean `L0`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(tmp_path: Path, name: str, old: str, new: str, line: int, words: str) -> None:
    text = FILES[name].replace(old, new, 1)
    with pytest.raises(WeatherproofError, match=f"(?s){name}:{line}:.*{words}") as caught:
        read(tmp_path, FILES | {name: text})
    problem = caught.value.problem
    assert problem.hint and problem.location
    assert problem.location.text == text.split("\n")[line - 1].rstrip()


PIECES = [*"[]{}(),:-|>'\"#`!\t\n \0\x85", "", "```", "---\n", "<!--", "&a ", "*a", "[]", "null"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(data=st.data(), head=st.sampled_from([FRONT, BULLETS]), name=st.sampled_from(list(FILES)))
def test_mangled_files_are_read_or_refused(
    tmp_path_factory: pytest.TempPathFactory, data: st.DataObject, head: str, name: str
) -> None:
    files = FILES | {SPEC: head + BODY}
    tokens = re.findall(r"(?s)\w+|.", files[name])
    edits = st.tuples(st.integers(0, len(tokens) - 1), st.sampled_from(PIECES + tokens))
    for position, piece in data.draw(st.lists(edits, min_size=1, max_size=4)):
        tokens[position] = piece
    try:
        read(tmp_path_factory.mktemp("mangled"), files | {name: "".join(tokens)})
    except WeatherproofError as error:
        problem = error.problem
    else:
        return
    assert problem.hint and problem.location and problem.location.line
