"""A client of Ray's Jobs API, over its REST interface.

Ray's own client imports Ray, sets no deadline, and would send the token through a proxy.
"""

import hashlib
import io
import json
import os
import re
import select
import shlex
import socket
import sys
import weakref
import zipfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus, client
from typing import Any
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from weatherproof.cluster.engine.joining import SETUP_HOOK, token_refused
from weatherproof.cluster.nodes.record import find_cluster
from weatherproof.cluster.nodes.tunnel import Tunnel
from weatherproof.schemas.clusters import ClusterRecord
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

GRACE_SEC = 120
"""How long a stopped job has to cancel its work at every site, before Ray kills it."""
CLUSTER_ADDRESS = "WEATHERPROOF_CLUSTER"
"""The variable that tells a job which cluster it is in."""
_PATIENCE_SEC = 60
_PYTHON = "WEATHERPROOF_PYTHON"


@dataclass(frozen=True)
class RayJob:
    job_id: str
    status: str
    exit_code: int | None
    message: str
    node_id: str | None
    metadata: Mapping[str, str]
    started_ms: int | None
    ended_ms: int | None

    @property
    def is_over(self) -> bool:
        return self.status not in ("PENDING", "RUNNING")


def brief_job() -> None:
    """Runs in a job's supervisor, whose environment the job inherits.

    The ``python`` on a node's ``PATH`` may not be Ray's; and the ``RAY_ADDRESS`` that a job gets is
    a guess from the process list, which on a shared machine may be someone else's cluster.
    """
    import ray

    os.environ[_PYTHON] = sys.executable
    os.environ[CLUSTER_ADDRESS] = ray.get_runtime_context().gcs_address


class JobsAPI:
    """For one thread at a time."""

    def __init__(self, address: str | None) -> None:
        cluster = find_cluster(address)
        self._address, self._token = cluster.address, cluster.token
        self._url = _url_of(cluster)
        # One connection serves every call, since through SSH each would be a login.
        self._connection: client.HTTPConnection
        self._place = self._url.geturl()
        if via := _machine_of_head(cluster):
            self._connection = Tunnel(via, self._url.netloc, _PATIENCE_SEC)
            self._place += f" on {via.host}"
        else:
            kind = client.HTTPSConnection if self._url.scheme == "https" else client.HTTPConnection
            self._connection = kind(self._url.netloc, timeout=_PATIENCE_SEC)
        weakref.finalize(self, _hang_up, self._connection)

    def submit(
        self,
        job_id: str,
        module: Sequence[str],
        files: Mapping[str, str],
        metadata: Mapping[str, str],
    ) -> None:
        """Run a Python module, with its arguments, in a folder of these files on the head."""
        package = io.BytesIO()
        with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        name = f"_ray_pkg_{hashlib.sha256(package.getvalue()).hexdigest()[:32]}.zip"
        self._call("GET", f"/api/packages/gcs/{name}")  # which keeps Ray from discarding it
        self._require("PUT", f"/api/packages/gcs/{name}", package.getvalue())
        settings = {
            SETUP_HOOK: f"{__name__}.{brief_job.__name__}",
            "RAY_JOB_STOP_SIGNAL": "SIGTERM",
            "RAY_JOB_STOP_WAIT_TIME_S": str(GRACE_SEC),
        }
        request = {
            "submission_id": job_id,
            "entrypoint": f'exec "${_PYTHON}" -P -m {shlex.join(module)}',
            "runtime_env": {"working_dir": f"gcs://{name}", "env_vars": settings},
            "metadata": dict(metadata),
        }
        self._require("POST", "/api/jobs/", json.dumps(request).encode())

    def jobs(self) -> list[RayJob]:
        listed = self._require("GET", "/api/jobs/")
        return [_job(fields) for fields in listed if fields.get("submission_id")]

    def job(self, job_id: str) -> RayJob | None:
        fields = self._call("GET", _path(job_id))
        return None if fields is None else _job(fields)

    def stop(self, job_id: str) -> None:
        """Only asks. A job whose supervisor has not started does not hear: ask again."""
        self._require("POST", f"{_path(job_id)}/stop")

    def forget(self, job_id: str) -> None:
        self._require("DELETE", _path(job_id))

    def log(self, job_id: str) -> str:
        return str(self._require("GET", f"{_path(job_id)}/logs")["logs"])

    def has_log(self, job: RayJob) -> bool:
        if job.node_id is None:
            return False
        query = urlencode({"node_id": job.node_id, "glob": f"*{job.job_id}*"})
        listed = self._require("GET", f"/api/v0/logs?{query}")["data"]["result"]
        return any(_log_name(job) in names for names in listed.values())

    def log_lines(self, job: RayJob, last: int = -1) -> Generator[bytes]:
        """What a job that has a log has printed so far, with no need to hold it all."""
        query = urlencode({"node_id": job.node_id, "filename": _log_name(job), "lines": last})
        with self._asking("GET", f"/api/v0/logs/file?{query}") as response:
            self._check(response)
            for line in response:  # noqa: UP028 (`yield from` would close the response)
                yield line

    def _require(self, method: str, path: str, body: bytes | None = None) -> Any:
        with self._asking(method, path, body) as response:
            self._check(response)
            return json.loads(response.read() or "{}")

    def _call(self, method: str, path: str) -> Any:
        """None if there is no such thing."""
        with self._asking(method, path) as response:
            if response.status == HTTPStatus.NOT_FOUND:
                return None
            self._check(response)
            return json.loads(response.read() or "{}")

    def _check(self, response: client.HTTPResponse) -> None:
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise token_refused(self._address)
        if response.status != HTTPStatus.OK:
            raise WeatherproofError(
                "submission_failed",
                f"the Jobs API at {self._place} answered with status {response.status}",
                hint="check `weatherproof cluster status`, and try again",
                notes=tuple(response.read(1 << 16).decode(errors="replace").splitlines()[-3:]),
            )

    @contextmanager
    def _asking(
        self, method: str, path: str, body: bytes | None = None
    ) -> Iterator[client.HTTPResponse]:
        if not (self._token.isascii() and self._token.isprintable()):
            raise token_refused(self._address)  # the library's own error would show it
        headers = {"Authorization": f"Bearer {self._token}"}
        connection, reusable = self._connection, False
        if connection.sock is not None and select.select([connection.sock], [], [], 0)[0]:
            _hang_up(connection)  # the other end has, since the last call
        try:
            try:
                connection.request(method, self._url.path.rstrip("/") + path, body, headers)
                with connection.getresponse() as response:
                    yield response
                    response.read()
                    reusable = not response.will_close
            finally:
                if not reusable:
                    _hang_up(connection)
        except (OSError, client.HTTPException, json.JSONDecodeError) as error:
            raise WeatherproofError(
                "cluster_unreachable",
                f"no Jobs API answers at {self._place}",
                hint="check `weatherproof cluster status`; a job goes on while you are cut off",
                notes=(f"{type(error).__name__}: {error}", *getattr(connection, "complaints", ())),
            ) from error


def _url_of(cluster: ClusterRecord) -> SplitResult:
    text = (cluster.dashboard_url or "").strip()
    with suppress(ValueError):  # a bracket or a port that is amiss
        url = urlsplit(text)
        plain = re.fullmatch("[!-~]+", text)
        if plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise WeatherproofError(
        "cluster_unreachable",
        f"the URL of the Jobs API of the cluster at {cluster.address} is "
        + ("malformed" if text else "not known"),
        hint="set RAY_API_SERVER_ADDRESS to its dashboard's, such as http://127.0.0.1:8265",
    )


def _machine_of_head(cluster: ClusterRecord) -> Site | None:
    """Where to log in to, if the recorded URL means the loopback of another machine."""
    if not cluster.nodes:
        return None
    head = cluster.nodes[0]
    elsewhere = head.process.hostname != socket.gethostname()
    host = head.route.host or (head.process.hostname if elsewhere else None)
    return Site(host=host, transport="openssh", ssh_config=head.route.ssh_config) if host else None


def _hang_up(connection: client.HTTPConnection) -> None:
    connection.hang_up() if isinstance(connection, Tunnel) else connection.close()


def _path(job_id: str) -> str:
    return f"/api/jobs/{quote(job_id, safe='')}"


def _log_name(job: RayJob) -> str:
    return f"job-driver-{job.job_id}.log"


def _job(fields: Mapping[str, Any]) -> RayJob:
    return RayJob(
        job_id=fields["submission_id"],
        status=fields["status"],
        exit_code=fields.get("driver_exit_code"),
        message=fields.get("message") or "",
        node_id=fields.get("driver_node_id"),
        metadata=fields.get("metadata") or {},
        started_ms=fields.get("start_time"),
        ended_ms=fields.get("end_time"),
    )
