"""The node launcher: start, stop or ask about Ray on this machine, as a line of input says.

The request comes on standard input because it holds the token. Ray runs in a child, under a
watchdog, so that nothing of the node outlives this process, even if it is killed.
"""

import os
import platform
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from weatherproof.cluster import process_tree
from weatherproof.cluster.engine import settings as engine_settings
from weatherproof.cluster.engine.embedded import short_temporary_folder
from weatherproof.cluster.watchdog import WatchedFolder
from weatherproof.schemas.capacity import usable_cores
from weatherproof.schemas.clusters import (
    REPLY_MARK,
    ClusterRecord,
    Host,
    NodeProcess,
    Reply,
    Request,
    StartNode,
)
from weatherproof.schemas.errors import WeatherproofError

LOOPBACK = "127.0.0.1"
_ENVIRONMENT = engine_settings.ENVIRONMENT | {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "180",  # ten Pythons start, maybe from a shared disk
    "DASHBOARD_METRIC_PORT": "0",  # any free one: a machine may hold several heads
    "RAY_agent_register_timeout_ms": "180000",
}
_START_SEC = 300
_CONNECT_SEC = 10
_FAREWELL_SEC = 8
_STOP_SEC = 45


def versions() -> dict[str, str]:
    """What must be the same on every node: Ray sends code and objects between them as pickles."""
    return {
        "Python": platform.python_version(),
        "Ray": version("ray"),
        "Weatherproof": version("weatherproof"),
    }


def require_same_versions(machine: str, theirs: Mapping[str, str]) -> None:
    if unlike := {name: ours for name, ours in versions().items() if theirs.get(name) != ours}:
        raise WeatherproofError(
            "cluster_version_mismatch",
            f"{machine} has "
            + "; ".join(f"{k} {theirs.get(k)}, and not our {ours}" for k, ours in unlike.items()),
            hint="install the same there, and name that environment in the site's `python`",
        )


def _start_time(pid: int) -> str | None:
    """None if there is no such process, or only its remains."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if not fields or fields[0] in b"ZX":
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}+{int(fields[19])}"


def _describe() -> Host:
    ssh = os.environ.get("SSH_CONNECTION", "").split()
    caller, address = (ssh[0], ssh[2]) if len(ssh) == 4 else (None, None)
    if "SLURM_STEP_ID" in os.environ:  # srun passes on the SSH_CONNECTION of the user's own login
        caller, address = os.environ.get("SLURM_LAUNCH_NODE_IPADDR"), None
    return Host(versions=versions(), cores=usable_cores(), address=address, caller=caller)


def _start(start: StartNode) -> None:
    if start.detach:
        _detach()
    os.chdir("/")
    ours = _reach(start.join) if start.join else LOOPBACK
    request = Request(start=start.model_copy(update={"ip": start.ip or ours}))
    with _runtime(request, start.token) as (folder, runtime):
        process = NodeProcess(
            hostname=socket.gethostname(),
            pid=os.getpid(),
            started=str(_start_time(os.getpid())),
            folder=str(folder),
        )
        _say(Reply(process=process))
        if not sys.stdin.readline():  # the caller has gone without recording us
            return
        _say(_hear(runtime, folder))
        with Path(os.devnull).open("r+b") as nowhere:  # SSH stays until its streams are closed
            for stream in range(3):
                os.dup2(nowhere.fileno(), stream)
        runtime.wait()


def _detach() -> None:
    """The parent stays to pass on what we say, since sshd closes our input when it exits."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        while said := os.read(reading, 1 << 16):
            os.write(1, said)
        sys.exit()
    os.setsid()
    os.dup2(writing, 1)
    os.close(writing)
    os.close(reading)


def _stop(node: NodeProcess) -> tuple[int, ...]:
    """Returns the survivors."""
    for number, patience in ((signal.SIGTERM, _STOP_SEC), (signal.SIGKILL, _FAREWELL_SEC)):
        if _is_running(node):
            with suppress(ProcessLookupError):
                os.kill(node.pid, number)
        deadline = time.monotonic() + patience
        while _is_running(node) and time.monotonic() < deadline:
            time.sleep(0.05)
    # A launcher that was killed leaves the clearing to its watchdog, which may have died with it.
    folder = Path(node.folder)
    survivors = process_tree.ProcessTree(folder).kill()
    with suppress(FileNotFoundError):
        process_tree.remove_folder(folder)
    return (*([node.pid] if _is_running(node) else []), *survivors)


def _survey(cluster: ClusterRecord) -> Reply:
    """No nodes at all means that the head is certainly gone, and not just slow to answer."""
    if not _is_running(cluster.nodes[0].process):
        return Reply(nodes=())
    _reach(cluster.address)
    with _runtime(Request(survey=cluster), cluster.token) as (folder, runtime):
        return _hear(runtime, folder)


def _is_running(node: NodeProcess) -> bool:
    if node.hostname != socket.gethostname():  # one name may stand for several login nodes
        raise WeatherproofError(
            "cluster_unreachable",
            f"the node runs on {node.hostname}, and this is {socket.gethostname()}",
            hint=f"run the command again where it reaches {node.hostname}",
        )
    return _start_time(node.pid) == node.started


def _reach(address: str) -> str:
    """Our address on the way to the head. Ray would wait minutes for one that is not there."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SEC) as connection:
            return str(connection.getsockname()[0])
    except OSError as error:
        raise WeatherproofError(
            "cluster_unreachable",
            f"{socket.gethostname()} cannot reach the head at {address}: {error}",
            hint="check that the head is up, and that no firewall stands between the nodes",
        ) from error


@contextmanager
def _runtime(request: Request, token: str) -> Iterator[tuple[Path, subprocess.Popen[bytes]]]:
    folder = WatchedFolder(short_temporary_folder())
    try:
        # The user's settings for Ray are meant for some other cluster.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        environment |= _ENVIRONMENT | process_tree.mark(folder.path)
        environment |= {"RAY_AUTH_TOKEN": token, "RAY_TMPDIR": str(folder.path)}
        with (folder.path / "output.log").open("ab") as log:
            runtime = subprocess.Popen(
                (sys.executable, "-P", "-m", "weatherproof.cluster.nodes.starting"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder.path,
                env=environment,
                start_new_session=True,
            )
        folder.adopt_session(runtime.pid)
        try:
            assert runtime.stdin is not None
            runtime.stdin.write(request.model_dump_json().encode())
            runtime.stdin.close()
            yield folder.path, runtime
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            runtime.terminate()
            with suppress(subprocess.TimeoutExpired):  # it is killed next
                runtime.wait(_FAREWELL_SEC)
    finally:
        folder.close()


def _hear(runtime: subprocess.Popen[bytes], folder: Path) -> Reply:
    assert runtime.stdout is not None
    answered = select.select([runtime.stdout], [], [], _START_SEC)[0]
    if answered and (line := runtime.stdout.readline()):
        return Reply.model_validate_json(line)
    logs = [folder / "output.log", *folder.glob("session_2*/logs/*.err")]
    raise WeatherproofError(
        "ray_start_failed",
        f"Ray on {socket.gethostname()} "
        + ("ended with an error" if answered else f"did not answer within {_START_SEC} s"),
        hint="check that the temporary folder has room, and that the nodes can reach each other",
        notes=tuple(  # the logs are about to be removed
            f"{log.name}: {text}"
            for log in logs
            for text in log.read_text(errors="replace").splitlines()[-4:]
        ),
    )


def _say(reply: Reply) -> None:
    print(f"\n{REPLY_MARK}{reply.model_dump_json(exclude_defaults=True)}", flush=True)


def _main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    request = Request.model_validate_json(sys.stdin.readline())
    try:
        if request.start is not None:
            _start(request.start)
        elif request.stop is not None:
            _say(Reply(survivors=_stop(request.stop)))
        elif request.survey is not None:
            _say(_survey(request.survey))
        else:
            _say(Reply(host=_describe()))
    except WeatherproofError as error:
        _say(Reply(problem=error.problem))
        sys.exit(1)


if __name__ == "__main__":
    _main()
