"""A critic, scheduler or back end is named in several tables. None may be forgotten."""

from typing import get_args

from weatherproof.actors.critics.panel import CRITICS
from weatherproof.cluster.schedulers import SCHEDULERS
from weatherproof.kernels import backend
from weatherproof.schemas import sites, targets
from weatherproof.schemas.ir import DECLARED, Check
from weatherproof.schemas.sites import Site


def choices(model, key):
    return set(get_args(model.model_fields[key].annotation))


def test_every_critic_is_known_wherever_it_matters():
    assert set(get_args(Check)) == set(CRITICS) == {"guard", "non-finite", *DECLARED}


def test_every_scheduler_can_be_named():
    assert choices(Site, "scheduler") == set(SCHEDULERS) == set(sites._RESERVED)


def test_every_back_end_can_be_named():
    assert choices(targets.Target, "backend") == set(backend._BACKENDS) == set(targets._DEVICE_OF)
