"""The node launcher, and the choice of the address at which nodes find their head."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.leftovers import eventually, mentioning
from weatherproof.cluster.nodes import layout as ray_layout
from weatherproof.cluster.nodes.routes import Call, ask, cores_by_node
from weatherproof.schemas.clusters import Host, NodeProcess, Request, Route, StartNode
from weatherproof.schemas.errors import WeatherproofError

HERE = Route(python=sys.executable)
FAR, FARTHER = (Route(python="python3", host=name) for name in ("far", "farther"))


def test_a_node_that_nobody_has_recorded_ends():
    with Call(HERE, Request(start=StartNode(token="t", dashboard=False))) as call:
        process = call.reply().process
    eventually(lambda: not Path(process.folder).exists() and not mentioning(process.folder))


def test_a_node_that_cannot_reach_its_head_says_so():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        start = StartNode(token="t", join=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(WeatherproofError, match="cluster_unreachable"):
            ask(HERE, Request(start=start))


def test_stop_spares_a_process_that_has_only_the_same_number(tmp_path):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            node = NodeProcess(
                hostname=socket.gethostname(),
                pid=bystander.pid,
                started="an earlier boot+1",
                folder=str(tmp_path / "gone"),
            )
            assert ask(HERE, Request(stop=node)).survivors == ()
            with pytest.raises(WeatherproofError, match="the node runs on login2"):
                ask(HERE, Request(stop=node.model_copy(update={"hostname": "login2"})))
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_slurm_s_shorthand_for_cores():
    assert cores_by_node("4(x2),128,8(x3)") == [4, 4, 128, 8, 8, 8]


@pytest.mark.parametrize(
    ("head", "callers", "chosen"),
    [
        (HERE, {}, "127.0.0.1"),
        (HERE, {FAR: "127.0.0.1"}, "127.0.0.1"),
        (HERE, {FAR: "127.0.0.1", FARTHER: "192.0.2.1"}, "192.0.2.1"),
        (HERE, {FAR: "192.0.2.99"}, None),  # a jump host's
        (HERE, {FAR: None}, None),
        (FAR, {FAR: "192.0.2.99"}, "192.0.2.2"),
    ],
)
def test_the_head_s_address(head, callers, chosen, monkeypatch):
    monkeypatch.setattr(ray_layout, "_is_ours", lambda address: address == "192.0.2.1")
    hosts = {
        route: Host(versions={}, cores=1, address="192.0.2.2", caller=caller)
        for route, caller in (callers | {HERE: "192.0.2.50"}).items()  # the user's own login
    }
    if chosen is None:
        with pytest.raises(WeatherproofError, match="--head-address"):
            ray_layout.choose_address(head, hosts)
    else:
        assert ray_layout.choose_address(head, hosts) == chosen
