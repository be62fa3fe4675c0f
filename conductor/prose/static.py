"""The checks that a draft must pass before any call is spent on verifying it. No kernel runs."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from weatherproof.conductor.judging.draws import require_drawable
from weatherproof.conductor.prose import pages, showing
from weatherproof.kernels.cases import SetupGuardError, prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.language.modules import LANGUAGE_NAMES, beneath
from weatherproof.kernels.language.parsing import locate, parse
from weatherproof.kernels.reading import read_spec
from weatherproof.schemas.errors import Location, Problem, WeatherproofError
from weatherproof.schemas.formal import SchemeDraft, TestsDraft
from weatherproof.schemas.ir import MONITOR_STATEMENTS, Scheme
from weatherproof.schemas.specs import CaseSource, Pages, Source, Spec, Tests

_MONITORS = (*MONITOR_STATEMENTS, "sample")
_NAME = re.compile(r"`[A-Za-z_]\w*`")


def check_dependencies(spec: Spec, closure: Mapping[str, Spec]) -> None:
    """No draft could mend a fault of theirs, so none is paid for."""
    for dependency in beneath(spec, closure):
        compile_spec(dependency, closure)


def check_alone(spec: Spec, closure: Mapping[str, Spec]) -> None:
    """Likewise of a scheme that is there already, as far as can be told with no test."""
    try:
        _at_its_defaults(spec, Tests(), closure)
    except WeatherproofError as error:
        if error.problem.reason != "no_formal_block":  # a component's tests, which are yet to come
            raise


def check_scheme(spec: Spec, draft: SchemeDraft, closure: Mapping[str, Spec]) -> Spec:
    """Gives the spec with its scheme. No error of this one's shows anything of the tests."""
    if not pages.code_of(draft.scheme):
        raise _invalid("`scheme` is empty")
    page = pages.with_scheme(spec.pages.spec, draft)
    drafted = read_spec(spec.directory, Pages(spec=page, tests=spec.pages.tests))
    _refuse_calls(drafted.blocks, _MONITORS, "it is written with the tests, so leave it out")
    _refuse_hiding(drafted.blocks, spec, closure)
    trial, is_component = Tests(), spec.metadata.spec_kind == "component"
    if is_component:
        if not (code := pages.code_of(draft.trial)):
            raise _invalid("`trial` is empty")
        trial = Tests(blocks=(Source(code=code, location=Location(path="trial")),))
    scheme = _at_its_defaults(drafted, trial, closure)
    for name in (name for name in scheme.bodiless if name.startswith(f"{spec.spec_id}.")):
        raise _invalid(f"`{name}` has no body")
    _set_up(scheme)
    if is_component and "tests" not in spec.informal:
        try:
            compile_spec(drafted, closure)
        except WeatherproofError as error:
            raise _sealed(error.problem) from None
    elif not is_component:
        wanted = {name for case in spec.tests.cases for name in case.values}
        for name in sorted(wanted - {variable.name for variable in scheme.variables}):
            raise _invalid(f"the author's tests set `{name}`, which it does not declare")
    return drafted


def check_tests(spec: Spec, schemed: Spec, draft: TestsDraft, closure: Mapping[str, Spec]) -> Spec:
    """Gives the whole formal spec. ``spec`` is the author's, and ``schemed`` has its scheme."""
    if "tests" not in spec.informal and (draft.definitions + draft.suite).strip():
        raise _invalid("the author's tests are formal already: give only `monitors`")
    if "tests" in spec.informal and not draft.suite.strip():
        raise _invalid("`suite` is empty")
    is_component = spec.metadata.spec_kind == "component"
    if is_component and draft.monitors.strip():
        raise _invalid("a component has no monitors: leave `monitors` empty")
    whole = read_spec(spec.directory, pages.with_tests(schemed.pages, draft))
    if whole.informal:
        raise _invalid("`suite` needs the keys `cases` and `tests`")
    monitors = whole.blocks[len(schemed.blocks) :]
    _refuse_calls(monitors, ("require", "integrate", "axis"), "monitors cannot change the scheme")
    _refuse_hiding(monitors, spec, closure)
    if any(isinstance(one, ast.AnnAssign) for one in showing.statements(monitors)):
        raise _invalid("`monitors` declares a parameter, and cannot change the scheme")
    scheme = compile_spec(whole, closure).scheme
    assert scheme is not None
    if spec.informal == ("scheme", "tests") and not is_component:
        borrowed = showing.free_names(whole.tests, monitors) & showing.private_names(schemed)
        for name in sorted(borrowed):
            raise _invalid(f"`{name}` is the scheme's own: define what you need from the prose")
    _set_up(scheme)
    require_drawable(scheme)
    return whole


def _at_its_defaults(spec: Spec, tests: Tests, closure: Mapping[str, Spec]) -> Scheme:
    defaults = CaseSource(name="defaults", values={}, location=Location(path="defaults"))
    scheme = compile_spec(spec.model_copy(update={"tests": tests}), closure, defaults).scheme
    assert scheme is not None
    return scheme


def _set_up(scheme: Scheme) -> None:
    for case in scheme.cases:
        with suppress(SetupGuardError):  # a case may be meant to fail one, and Validate will say
            prepare(scheme, case)


def _refuse_calls(blocks: Iterable[Source], names: Collection[str], why: str) -> None:
    for block in blocks:
        for part in ast.walk(parse(block)):
            if isinstance(part, ast.Name) and part.id in names:
                where = locate(block, part.lineno, part.col_offset, len(part.id))
                raise _invalid(f"`{part.id}` cannot be used here: {why}", where)


def _refuse_hiding(blocks: Iterable[Source], spec: Spec, closure: Mapping[str, Spec]) -> None:
    """Tests see these blocks' names first, so a `linf` of their own would change every test."""
    components = (one for one in beneath(spec, closure) if one.metadata.spec_kind == "component")
    offered = showing.defined(block for one in components for block in one.blocks)
    taken = (LANGUAGE_NAMES - {*"ijk"}) | (offered & showing.free_names(spec.tests))
    for name in sorted(showing.defined(blocks) & taken):
        raise _invalid(f"`{name}` is a name of the language or of a dependency: choose another")


def _sealed(problem: Problem) -> WeatherproofError:
    names = ", ".join(dict.fromkeys(_NAME.findall(problem.message)))
    message = "the author's tests do not compile against it" + f", at {names}" * bool(names)
    hint = "keep to the names, order of arguments, places and units that the prose gives"
    return WeatherproofError(problem.reason, message, hint=hint)


def _invalid(message: str, where: Location | None = None) -> WeatherproofError:
    return WeatherproofError("draft_invalid", message, where)
