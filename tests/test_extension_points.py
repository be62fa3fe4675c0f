"""A critic, scheduler or back end is named in several tables. None may be forgotten."""

from typing import get_args

from weatherproof.actors.critics.panel import CRITICS
from weatherproof.cluster.schedulers import SCHEDULERS
from weatherproof.conductor.integrity.gates import fixed
from weatherproof.conductor.prose import static
from weatherproof.conductor.writing import sealing
from weatherproof.kernels import backend
from weatherproof.kernels.language import verification
from weatherproof.kernels.language.modules import LANGUAGE_NAMES
from weatherproof.schemas import targets
from weatherproof.schemas.ir import Check
from weatherproof.schemas.sites import Site


def choices(model, key):
    return set(get_args(model.model_fields[key].annotation))


def test_every_critic_is_known_wherever_it_matters():
    checks = set(get_args(Check))
    assert checks == set(CRITICS) == set(verification._DECLARED_BY) == {*sealing._CRITICS, "guard"}
    declared = checks - {"guard", "non-finite"}
    assert declared <= set(fixed._WATCHED)
    statements = {verification._DECLARED_BY[check] for check in declared}
    assert statements <= LANGUAGE_NAMES & set(static._MONITORS)


def test_every_scheduler_can_be_named():
    assert choices(Site, "scheduler") == set(SCHEDULERS)


def test_every_back_end_can_be_named():
    assert choices(targets.Target, "backend") == set(backend._BACKENDS) == set(targets._DEVICE_OF)
