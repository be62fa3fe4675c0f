"""The public surface is as `surface.txt` says. It can grow, and do nothing else."""

import pytest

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
    promised = surface.parse(surface.render({"f": surface.call(first)}))
    now = {"f": surface.call(later)}
    faults = list(surface.broken(promised, now))
    if fault:
        assert len(faults) == 1 and fault in faults[0]
    else:
        assert not faults and list(surface.added(promised, now))
