"""The half of the node launcher that imports Ray, and so uses its private API.

Ray's defaults contact outside addresses. Only ``launcher`` may run this module: it sets the
environment that, with the settings here, prevents that.
"""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from weatherproof.schemas.clusters import (
    SITE_LABEL,
    ClusterRecord,
    NodeReady,
    NodeState,
    Reply,
    Request,
    StartNode,
)

_SYSTEM_CONFIG: dict[str, Any] = {
    "memory_monitor_refresh_ms": 0,  # it would kill our actors for a job's appetite
    "prestart_worker_first_driver": False,  # a Python for each core, where a run needs one a node
    "gcs_create_placement_group_retry_max_interval_ms": 200,  # each job waits for one
}
_PATIENCE_SEC = 20
_FAREWELL_SEC = 5


def _serve(start: StartNode, answer: int) -> None:
    from ray._private import node, parameter, ray_constants, services, utils

    folder = Path.cwd()
    # Ray would find its address by a route to a public DNS server. Our children keep the setting
    # that says "loopback" instead; they are told the node's address wherever it matters.
    _patch(ray_constants, "ENABLE_RAY_CLUSTER", True)
    _patch(services, "node_ip_address_from_perspective", lambda *_: start.ip)
    start_api_server = node.Node.start_api_server

    def start_quiet_api_server(self: node.Node, **options: bool) -> None:
        """It asks cloud metadata services, unless its home holds this file."""
        if not start.dashboard:
            return
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        real = dict(os.environ)
        os.environ.setdefault("PYTHONUSERBASE", str(Path.home() / ".local"))  # Ray may be there
        os.environ.update(HOME=str(folder), TMPDIR=str(folder))  # it leaves a socket behind, too
        try:
            start_api_server(self, **options)
        finally:
            os.environ.clear()
            os.environ.update(real)

    _patch(node.Node, "start_api_server", start_quiet_api_server)
    head = start.join is None
    if not head:  # Ray would import its web servers, only to learn that they are installed
        _patch(utils, "get_dashboard_dependency_error", lambda: None)
    ours = node.Node(
        parameter.RayParams(
            gcs_address=start.join,
            node_ip_address=start.ip,
            node_name=start.ip,
            num_cpus=start.cpus,
            num_gpus=start.gpus,
            resources={"TPU": 0},  # else Ray asks a metadata service whether there is one
            labels={SITE_LABEL: start.site} if start.site else {},
            object_store_memory=512 << 20,  # beyond it Ray spills to the folder
            temp_dir=str(folder),
            include_dashboard=head and start.dashboard,
            dashboard_host="127.0.0.1",
            dashboard_port=None,  # the usual one if it is free, else the next
            dashboard_agent_listen_port=0,  # any free one: a machine may hold several nodes
            no_monitor=True,  # the autoscaler
            _system_config=dict(_SYSTEM_CONFIG) if head else None,
        ),
        head=head,
        shutdown_at_exit=False,  # the launcher clears up
        spawn_reaper=False,
    )
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    url = f"http://{ours.webui_url}" if head and ours.webui_url else None
    _reply(
        answer,
        Reply(ready=NodeReady(node_id=ours.node_id, address=ours.gcs_address, dashboard_url=url)),
    )
    vital = {
        kind: processes[0].process
        for kind, processes in ours.all_processes.items()
        if kind in (ray_constants.PROCESS_TYPE_RAYLET, ray_constants.PROCESS_TYPE_GCS_SERVER)
    }
    while not stopping.is_set() and all(process.poll() is None for process in vital.values()):
        stopping.wait(0.2)
    if not head:  # a raylet that takes its leave spares the others a wait for missed heartbeats
        vital[ray_constants.PROCESS_TYPE_RAYLET].terminate()
        vital[ray_constants.PROCESS_TYPE_RAYLET].wait(_FAREWELL_SEC)


def _survey(cluster: ClusterRecord, answer: int) -> None:
    """Ask the head directly: joining as a driver would show as a job, and wait for a dead head."""
    from ray import _raylet

    client = _raylet.GcsClient(address=cluster.address)  # type: ignore[attr-defined]
    nodes = tuple(
        NodeState(
            site=node.labels.get(SITE_LABEL),
            head=node.is_head_node,
            hostname=node.node_manager_hostname,
            address=node.node_manager_address,
            node_id=node.node_id.hex(),
            alive=node.state == node.ALIVE,
            cpus=node.resources_total.get("CPU", 0),
            gpus=node.resources_total.get("GPU", 0),
            labels=dict(node.labels),
        )
        for node in client.get_all_node_info(timeout=_PATIENCE_SEC).values()
    )
    _reply(answer, Reply(nodes=nodes))


def _patch(owner: object, name: str, value: object) -> None:
    getattr(owner, name)  # if Ray has renamed it, stop here and not after an outside contact
    setattr(owner, name, value)


def _reply(answer: int, reply: Reply) -> None:
    with os.fdopen(answer, "w") as file:
        file.write(reply.model_dump_json() + "\n")


def _main() -> None:
    request = Request.model_validate_json(sys.stdin.read())
    if os.environ.get("RAY_USAGE_STATS_REPORT_URL") != "disabled://":
        sys.exit("start a node through weatherproof.cluster.nodes.launcher")
    answer = os.dup(1)
    os.dup2(2, 1)  # what Ray prints belongs in the log
    if request.start is not None:
        _serve(request.start, answer)
    elif request.survey is not None:
        _survey(request.survey, answer)


if __name__ == "__main__":
    _main()
