"""Part of the engine: start a private Ray on this machine, lean or with its dashboard."""

import os
import shlex
import site
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from weatherproof.cluster.engine.settings import driver_options, patch
from weatherproof.cluster.process_tree import mark
from weatherproof.cluster.watchdog import WatchedFolder
from weatherproof.schemas.errors import WeatherproofError

_CONFIG = {
    "memory_monitor_refresh_ms": 0,  # it would kill our actors for a job's appetite
    "raylet_report_resources_period_milliseconds": 1000,  # there is no other node to tell
}
_WATCHED = {"metrics_report_interval_ms": 1000}  # many runs are over within Ray's ten seconds
_UNWATCHED = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "event_stats": False,
    "enable_core_worker_task_event_to_gcs": False,
}
_STAND_IN = (  # the raylet adds flags of its own after the files
    'for f; do case $f in /*) printf %s "$0" >"$f.new"; mv "$f.new" "$f";; esac; done; read -r _'
)
_LONGEST_PARENT = 28
"""Ray's sockets lie 78 characters further down, and a socket's path ends at 107."""


def start(
    folder: WatchedFolder,
    undo: ExitStack,
    stopping: threading.Event,
    vital: list[subprocess.Popen[bytes]],
    *,
    cpus: int,
    workers: int,
    dashboard: bool,
) -> str | None:
    """Gives the dashboard's URL, and adds to ``vital`` the processes that Ray cannot do without.

    Ray's processes die with the calling thread.
    """
    import ray
    from ray._private import node, services, utils

    # The monitor serves autoscaling, and the log monitor a driver that prints its workers' output.
    for unwanted in ("start_monitor", "start_log_monitor", *["start_api_server"] * (not dashboard)):
        patch(undo, node.Node, unwanted, lambda *_, **__: None)
    if not dashboard:  # Ray would import its web servers, only to learn that they are installed
        patch(undo, utils, "get_dashboard_dependency_error", lambda: None)
    kill = _kill_at_once(node.Node.kill_all_processes, folder)
    patch(undo, node.Node, "kill_all_processes", kill)
    launch = _launcher(folder, undo, stopping, vital, workers, dashboard)
    patch(undo, services, "ConsolePopen", launch)

    undo.callback(folder.kill_processes)
    undo.callback(ray.shutdown)
    context = ray.init(
        address="local",
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},  # else Ray asks a metadata service whether there is one
        object_store_memory=512 << 20,  # beyond it Ray spills to the folder
        include_dashboard=dashboard,
        dashboard_host="127.0.0.1",
        _temp_dir=str(folder.path),
        _system_config=_CONFIG | (_WATCHED if dashboard else _UNWATCHED),
        **driver_options(),
    )
    return f"http://{context.dashboard_url}" if dashboard else None


def _launcher(
    folder: WatchedFolder,
    undo: ExitStack,
    stopping: threading.Event,
    vital: list[subprocess.Popen[bytes]],
    workers: int,
    dashboard: bool,
) -> Callable[..., object]:
    """Start Ray's processes in sessions of their own, out of reach of the terminal's Ctrl-C."""
    log = undo.enter_context((folder.path / "output.log").open("ab"))
    closed = undo.enter_context(socket.socket())  # a port that no one else can answer on
    closed.bind(("127.0.0.1", 0))
    reaping = undo.enter_context(ExitStack())  # unwound after they have been killed

    def launch(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        if stopping.is_set():
            raise WeatherproofError("ray_stopped", "Ray was stopped while it was starting")
        options["env"] = options["env"] | mark(folder.path)
        if Path(command[0]).name == "raylet":
            command = _raylet(command, workers, closed.getsockname()[1], dashboard)
        elif any(Path(word).name == "dashboard.py" for word in command):
            options["env"] |= _private_home(folder.path) | {"DASHBOARD_METRIC_PORT": _free_port()}
        options |= {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, start_new_session=True, **options)
        folder.adopt_session(process.pid)
        reaping.callback(process.poll)
        if Path(command[0]).name in ("raylet", "gcs_server"):
            vital.append(process)
        return process

    return launch


def _free_port() -> str:
    """Two users of one login node may each have a dashboard. Ray would publish a 0 as it is."""
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return str(trial.getsockname()[1])


def _private_home(folder: Path) -> dict[str, str]:
    """The API server asks cloud metadata services, unless its home holds this file."""
    home = folder / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}


def _raylet(command: Sequence[str], workers: int, closed_port: int, dashboard: bool) -> list[str]:
    """Put idle shells in place of agents that nothing needs: they cost half of Ray's start-up.

    One serves the dashboard and the other ``runtime_env``. The raylet waits for each to write
    its ports to files, where -1 means "not in use", and ends if either does.
    """
    flags = {flag: value for flag, _, value in (word.partition("=") for word in command[1:])}

    def stand_in(port: int, *services: str) -> str:
        files = (f"{flags['--session_dir']}/{name}_port_{flags['--node_id']}" for name in services)
        return shlex.join(("/bin/sh", "-c", _STAND_IN, str(port), *files))

    changes = {
        "--dashboard_agent_command": (
            f"{flags['--dashboard_agent_command']} --listen-port=0"
            if dashboard
            else stand_in(-1, "metrics_agent", "metrics_export", "dashboard_agent_listen")
        ),
        "--runtime_env_agent_command": stand_in(closed_port, "runtime_env_agent"),
        "--num_prestart_python_workers": 0,  # we would wait for ever on one that died starting
        "--maximum_startup_concurrency": max(workers, 1),
    }
    kept = [word for word in command if word.partition("=")[0] not in changes]
    return kept + [f"{flag}={value}" for flag, value in changes.items()]


def _kill_at_once(kill_all: Callable[..., None], folder: WatchedFolder) -> Callable[..., None]:
    """Ray would ask each process in turn to leave. None of them holds anything worth saving."""

    def kill(*arguments: object, **options: object) -> None:
        folder.kill_processes()
        kill_all(*arguments, **options)

    return kill


def short_temporary_folder() -> Path:
    for name in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"):
        if len(os.fsencode(name)) <= _LONGEST_PARENT and os.access(name, os.W_OK):
            return Path(name)
    raise WeatherproofError(
        "ray_start_failed",
        "there is no temporary folder whose path is short enough for Ray's sockets",
        hint=f"set TMPDIR to a writable folder of at most {_LONGEST_PARENT} characters",
    )


def explain(error: BaseException, folder: Path | None = None) -> WeatherproofError:
    if isinstance(error, WeatherproofError):
        return error
    logs = [*folder.glob("*.log"), *folder.glob("session_2*/logs/*.err")] if folder else []
    return WeatherproofError(
        "ray_start_failed",
        f"Ray did not start: {type(error).__name__}: {error}",
        hint="check that the temporary folder has room and that loopback networking is up",
        notes=tuple(  # the logs are about to be removed
            f"{log.name}: {line}"
            for log in logs
            for line in log.read_text(errors="replace").splitlines()[:5]
        ),
    )
