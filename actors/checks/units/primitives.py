"""Read the primitives' code, as one program, for units that do not agree. It is never run."""

import io
import textwrap
import tokenize
from contextlib import suppress

from weatherproof.actors.checks.formulas_syntax import too_large
from weatherproof.actors.checks.units.issues import Issues
from weatherproof.actors.checks.units.names import Module, Program
from weatherproof.actors.checks.units.statements import read_program
from weatherproof.kernels.language.parsing import parse_python
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.simspec import SimSpec
from weatherproof.schemas.specs import Source

MAX_CODE = 100_000
"""Characters, in all the primitives together."""


def check_primitives(spec: SimSpec, issues: Issues) -> None:
    modules, room = [], MAX_CODE
    for index, primitive in enumerate(spec.primitives):
        try:
            if len(primitive.code) > room:
                raise too_large(f"the primitives hold more than {MAX_CODE:,} characters")
            room -= len(primitive.code)
            modules.append(_module(index, primitive.code))
        except WeatherproofError as error:
            line = error.problem.location.line if error.problem.location else 1
            issues.refuse(("primitives", index, "code"), error, line or 1)
    program = Program(spec, modules)
    try:
        read_program(program)
    except WeatherproofError as error:
        issues.refuse(("primitives",), error)
    for (index, line), (message, hint) in sorted(program.faults.items()):
        issues.add(("primitives", index, "code"), "error", message, hint, line)


def _module(index: int, written: str) -> Module:
    code = textwrap.dedent(written.replace("\r\n", "\n").replace("\r", "\n"))
    try:
        tree = parse_python(Source(code=code, location=Location(path="")))
    except WeatherproofError as error:
        problem = error.problem
        if problem.reason != "syntax_error" or "too many" in problem.message:
            raise too_large("it is nested too deeply") from None
        message = f"this is not Python ({problem.message})"
        raise WeatherproofError("syntax_error", message, problem.location, "correct it") from None
    return Module(index, code, tree, _comments(code))


def _comments(code: str) -> dict[int, str]:
    comments = {}
    with suppress(tokenize.TokenError):  # at the very end of text that the parser has accepted
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type == tokenize.COMMENT:
                comments[token.start[0]] = token.string
    return comments
