"""A several-node Ray on loopback. Import the ``ray_cluster`` fixture into a test module.

All that use it share one cluster, and so run one after another in one worker. A test that kills
a node should add one of its own first, under a site name of its own.
"""

import asyncio
import atexit
import ctypes
import functools
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cluster.leftovers import PATIENCE_SEC, eventually
from weatherproof.cluster.engine.session import open_engine
from weatherproof.cluster.nodes.record import write_record
from weatherproof.schemas.clusters import (
    REPLY_MARK,
    ClusterRecord,
    NodeProcess,
    NodeReady,
    RecordedNode,
    Reply,
    Request,
    Route,
    StartNode,
)

LAUNCHER = (sys.executable, "-P", "-m", "weatherproof.cluster.nodes.launcher")
SITES = {
    "ray_cpu": {"transport": "ray", "executes": ["cpu"]},
    "ray_gpu": {"transport": "ray", "executes": ["cpu", "gpu"]},
}
"""Each has one node with two CPUs. That of ``ray_gpu`` claims a GPU, which does not exist."""
_PR_SET_PDEATHSIG = 1


@dataclass
class Node:
    site: str | None
    launcher: subprocess.Popen
    process: NodeProcess | None = None
    ready: NodeReady | None = None

    def wait_until_ready(self):
        for line in self.launcher.stdout:
            if line.startswith(REPLY_MARK):
                reply = Reply.model_validate_json(line.removeprefix(REPLY_MARK))
                assert reply.problem is None, str(reply.problem)
                self.process, self.ready = reply.process or self.process, reply.ready
        self.launcher.stdout.close()
        assert self.ready, "the launcher ended without a word"
        return self

    def kill(self):
        """As a power cut would: no process of the node says goodbye."""
        self.launcher.kill()
        self.launcher.wait()
        eventually(lambda: not Path(self.process.folder).exists())

    def stop(self):
        """Ray learns of this at once, where a kill takes it several missed heartbeats."""
        self.launcher.terminate()
        self.launcher.wait(PATIENCE_SEC)


class RayCluster:
    """A head, recorded as ``default`` in a state folder of its own. Use it from the main thread."""

    def __init__(self, *, dashboard=True):
        self.state = Path(tempfile.mkdtemp(prefix="state-"))
        self.token = secrets.token_hex(32)
        self.nodes = []
        try:
            self.head = self._launch(dashboard=dashboard).wait_until_ready()
        except BaseException:
            self.close()
            raise
        self.record = ClusterRecord(
            name="default",
            address=self.head.ready.address,
            dashboard_url=self.head.ready.dashboard_url,
            token=self.token,
            nodes=(
                RecordedNode(
                    site=None,
                    route=Route(python=sys.executable),
                    process=self.head.process,
                    node_id=self.head.ready.node_id,
                ),
            ),
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_STATE_HOME", str(self.state))
            write_record(self.record)

    @property
    def environment(self):
        """For a ``weatherproof`` process, in which ``--address default`` means this cluster."""
        return os.environ | {"XDG_STATE_HOME": str(self.state)}

    @property
    def driver_environment(self):
        """For a program that calls ``ray.init()`` itself: it joins, and contacts nothing else."""
        return self.environment | {
            "RAY_ADDRESS": self.record.address,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled://",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_ENABLE_AUTO_CONNECT": "0",
        }

    @contextmanager
    def joined(self):
        """With this process as a driver. No other Ray can run in it meanwhile."""
        engine = open_engine(address="default", dashboard=False, workers=0)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("XDG_STATE_HOME", str(self.state))
                asyncio.run(engine.start())
            yield self
        finally:
            engine.stop()

    def write_sites(self, path):
        path.write_text(json.dumps({"sites_version": 1, "sites": SITES}))
        return path

    def add_nodes(self, *nodes):
        """Start them together. Each is a dictionary of ``site``, ``cpus`` and perhaps ``gpus``."""
        started = [self._launch(join=self.record.address, **node) for node in nodes]
        return [node.wait_until_ready() for node in started]

    def add_node(self, site, cpus=2, gpus=0):
        return self.add_nodes({"site": site, "cpus": cpus, "gpus": gpus})[0]

    def close(self):
        for node in self.nodes:
            node.launcher.terminate()
        for node in self.nodes:
            node.launcher.wait(PATIENCE_SEC)
        shutil.rmtree(self.state)

    def _launch(self, **options):
        start = StartNode(token=self.token, detach=False, **options)
        prctl = ctypes.CDLL(None).prctl
        launcher = subprocess.Popen(
            LAUNCHER,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={k: v for k, v in self.environment.items() if k != "CUDA_VISIBLE_DEVICES"},
            # So that a killed pytest leaves no cluster.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # noqa: PLW1509
        )
        self.nodes.append(Node(start.site, launcher))
        with launcher.stdin:
            launcher.stdin.write(Request(start=start).model_dump_json() + "\nrecorded\n")
        return self.nodes[-1]


@functools.cache
def shared_cluster():
    """Cached, since pytest makes a fixture anew for each module that imports it."""
    cluster = RayCluster()
    atexit.register(cluster.close)
    cluster.add_nodes({"site": "ray_cpu", "cpus": 2}, {"site": "ray_gpu", "cpus": 2, "gpus": 1})
    return cluster


def close_shared_cluster():
    if shared_cluster.cache_info().currsize:
        cluster = shared_cluster()
        shared_cluster.cache_clear()
        atexit.unregister(cluster.close)
        cluster.close()


@pytest.fixture(scope="module")
def ray_cluster():
    return shared_cluster()
