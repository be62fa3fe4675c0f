"""Part of the engine: join a running cluster as a driver, after asking whether that can work.

Ray's own client meets a bad address with minutes of retries, and some faults with an abort.
"""

import json
import os
import platform
from contextlib import ExitStack
from typing import Any

from weatherproof.cluster.engine.settings import driver_options
from weatherproof.schemas.errors import WeatherproofError

SETUP_HOOK = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"
"""Names a function that a worker calls as it starts."""
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_PATIENCE_SEC = 10.0


def job_settings() -> dict[str, str]:
    """What ties a submitted job's driver to that job, less the folder that actors would inherit."""
    if _JOB not in os.environ:
        return {}
    return {_JOB: json.dumps({"metadata": json.loads(os.environ[_JOB]).get("metadata")})}


def join(address: str, token: str, undo: ExitStack) -> str | None:
    """Gives the URL of the cluster's dashboard, if it has one."""
    import ray

    _examine(address, token)
    undo.callback(ray.shutdown)  # which ends this driver's actors, and nothing else
    try:
        place = ray.init(address=address, **driver_options()).dashboard_url
    except Exception as error:
        raise _unreachable(address, f"{type(error).__name__}: {error}") from error
    return f"http://{place}" if place else None


def _examine(address: str, token: str) -> None:
    import ray
    from ray._private import services
    from ray.core.generated.gcs_pb2 import GcsNodeInfo  # type: ignore[attr-defined]

    versions, nodes = _ask(address, token)
    theirs = f"Ray {versions.get('ray_version')} on Python {versions.get('python_version')}"
    ours = f"Ray {ray.__version__} on Python {platform.python_version()}"
    if theirs != ours:
        raise WeatherproofError(
            "cluster_version_mismatch",
            f"the cluster at {address} runs {theirs}, and this is {ours}",
            hint="use the environment that the cluster was started from, or `weatherproof submit`",
        )
    here = services.find_node_ids()  # type: ignore[no-untyped-call]
    if not any(
        node.state == GcsNodeInfo.ALIVE
        and node.node_id.hex() in here
        and os.access(node.raylet_socket_name, os.W_OK)
        for node in nodes
    ):
        raise WeatherproofError(
            "cluster_not_joined",
            f"this machine runs no node of the cluster at {address} that you may use",
            hint="send the run with `weatherproof submit`, or log in to one of the cluster's nodes",
        )


def _ask(address: str, token: str) -> tuple[dict[str, str], list[Any]]:
    """The cluster's versions and nodes, by calls that have a deadline."""
    import grpc  # type: ignore[import-untyped]
    from ray.core.generated import gcs_service_pb2, gcs_service_pb2_grpc

    requests: Any = gcs_service_pb2
    stubs: Any = gcs_service_pb2_grpc
    headers = [("authorization", f"Bearer {token}")]
    try:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            nodes = stubs.NodeInfoGcsServiceStub(channel)
            known = nodes.GetClusterId(requests.GetClusterIdRequest(), _PATIENCE_SEC, headers)
            headers.append(("ray_cluster_id", known.cluster_id.hex()))
            listed = nodes.GetAllNodeInfo(requests.GetAllNodeInfoRequest(), _PATIENCE_SEC, headers)
            key = requests.InternalKVGetRequest(namespace=b"cluster", key=b"CLUSTER_METADATA")
            store = stubs.InternalKVGcsServiceStub(channel)
            versions = store.InternalKVGet(key, _PATIENCE_SEC, headers).value
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            raise token_refused(address) from None
        raise _unreachable(address, error.details()) from None
    return json.loads(versions or "{}"), list(listed.node_info_list)


def token_refused(address: str) -> WeatherproofError:
    return WeatherproofError(
        "cluster_token_refused",
        f"the cluster at {address} refused the token",
        hint="set RAY_AUTH_TOKEN to the token that the cluster was started with",
    )


def _unreachable(address: str, cause: str) -> WeatherproofError:
    return WeatherproofError(
        "cluster_unreachable",
        f"no Ray cluster answers at {address}",
        hint="check the address, and `weatherproof cluster status`",
        notes=(cause,),
    )
