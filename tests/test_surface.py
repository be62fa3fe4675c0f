"""The public surface is as `surface.txt` says. It can grow, and do nothing else."""

from typing import Annotated

import pytest
import typer
from pydantic import create_model

from tests import surface

pytestmark = pytest.mark.xdist_group("fixtures")  # they import the same heavy libraries


@pytest.fixture(scope="module")
def listings():
    return surface.parse(surface.LISTING.read_text()), dict(surface.sections())


def test_no_promise_is_broken(listings):
    if faults := list(surface.broken(*listings)):
        pytest.fail("\n".join(["Users' programs would break:", *faults]), pytrace=False)


def test_all_that_is_public_is_listed(listings):
    if new := list(surface.added(*listings)):
        ask = "If these are to be kept for ever, run `python -m tests.surface`:"
        pytest.fail("\n".join([ask, *new]), pytrace=False)


def first(spec, phase="all", *, level=2, name): ...


@pytest.mark.parametrize(
    ("later", "fault"),
    [
        (lambda spec, phase="all", *, name: 0, "`level` was removed or renamed"),
        (lambda spec, phase="all", *, level=3, name: 0, "`level` no longer has `default 2`"),
        (lambda spec, level=2, phase="all", *, name: 0, "`phase` no longer has `position 2`"),
        (lambda spec, *, phase="all", level=2, name: 0, "`phase` no longer has `position 2`"),
        (lambda spec, phase="all", *, level=2, name, site: 0, "`site` is required, and was not"),
        (lambda spec, phase="all", *, level=2, name, site=None: 0, None),
        (lambda spec, phase="all", level=2, *, name="": 0, None),
    ],
)
def test_a_change_is_told_from_an_addition(later, fault):
    assert_told(surface.call(first), surface.call(later), fault)


def assert_told(before, after, fault, title="function f"):
    promised, now = surface.parse(surface.render({title: before})), {title: after}
    faults = list(surface.broken(promised, now))
    if fault:
        assert len(faults) == 1 and fault in faults[0]
    else:
        assert not faults and list(surface.added(promised, now))


def command(spec: str, force: bool = False, target: list[str] | None = None, seed: int = 0): ...
def no_flag(spec: str, target: list[str] | None = None, seed: int = 0): ...
def one_target(spec: str, force: bool = False, target: str | None = None, seed: int = 0): ...
def new_seed(spec: str, force: bool = False, target: list[str] | None = None, seed: int = 1): ...
def new_kind(spec: int, force: bool = False, target: list[str] | None = None, seed: int = 0): ...
def new_argument(
    spec: str, site: str, force: bool = False, target: list[str] | None = None, seed: int = 0
): ...
def new_option(
    spec: str,
    site: Annotated[str, typer.Option()],
    force: bool = False,
    target: list[str] | None = None,
    seed: int = 0,
): ...


def options(function):
    app = typer.Typer(add_completion=False)
    app.command()(function)
    return surface.command(typer.main.get_command(app))


@pytest.mark.parametrize(
    ("before", "after", "fault"),
    [
        (command, no_flag, "`--force` was removed or renamed"),
        (command, one_target, "`--target` no longer has `repeatable`"),
        (command, new_seed, "`--seed` no longer has `default 0`"),
        (command, new_kind, "`argument 1` no longer has `text`"),
        (command, new_argument, "`argument 2` is required, and was not"),
        (command, new_option, "`--site` is required, and was not"),
        (no_flag, command, None),
    ],
)
def test_likewise_of_a_command(before, after, fault):
    assert_told(options(before), options(after), fault, "command f")


def test_a_key_may_come_to_take_null_but_not_to_give_it():
    before, after = (surface.keys(create_model("M", dt=(k, ...))) for k in (float, float | None))
    assert_told(before, after, None, "file sites")
    assert_told(before, after, "`dt` may be null", "file perf")
