"""A search over a real sshd and Slurm, with its real clock."""

import pytest

import weatherproof
from tests.cluster.servers import make_sshd, slurm, slurm_daemons
from tests.conductor.tuning.test_tuner import AMPLE, set_up
from weatherproof.conductor.tuning import space, track

__all__ = ["make_sshd", "slurm", "slurm_daemons"]


@pytest.mark.exhaustive
@pytest.mark.usefixtures("one_ray")
def test_variants_are_timed_in_one_allocation(empty, make_sshd, slurm, tmp_path, monkeypatch):
    set_up(empty.root)
    site = make_sshd(slurm=slurm).site(**slurm.site(), workdir=str(tmp_path / "a site"), slots=2)
    empty.write_sites({"hpc": site})
    monkeypatch.setattr(track, "PATIENCE_SEC", AMPLE)
    monkeypatch.setitem(space.SEARCHED, "fortran", {"lowering.strip": (128,)})
    events = []
    result = weatherproof.tune(
        "ring", {"nx": 500}, site="hpc", budget=AMPLE, allow_busy=True, on_event=events.append
    )
    assert (result.status, result.unsearched) == ("pass", ())
    timed = {key for one in result.attempts if one.speedup for key in one.options}
    assert timed == {"threads", "lowering.strip"}
    search = [event.event for event in events].index("search_started")
    ready = [event for event in events[:search] if event.event == "site_ready"]
    assert ready[-1].machine.allocation
    tried = max(n for n, event in enumerate(events) if event.event == "variant_tried")
    assert "site_ready" not in {event.event for event in events[search:tried]}
