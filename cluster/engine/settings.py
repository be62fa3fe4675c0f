"""Part of the engine: what keeps Ray quiet and private in this process, started or joined."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

_LOG = logging.getLogger(__name__)
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",  # an unknown scheme opens no socket
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the node's address is loopback, without a probe
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` uploads the folder
    "RAY_ENABLE_AUTO_CONNECT": "0",  # else a stray call would start Ray with its defaults
    "RAY_AUTH_MODE": "token",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would take over SIGTERM
    "RAY_worker_niceness": "0",
}


def patch(undo: ExitStack, owner: object, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def prepare(undo: ExitStack, settings: Mapping[str, str]) -> None:
    """Import Ray under our settings and these, which hold until ``undo`` is closed."""
    undo.callback(_reload_settings)
    undo.enter_context(_environment(settings))

    from ray._private import auto_init_hook, ray_constants, worker

    # Ray reads these at import, which may have happened before the environment was set.
    patch(undo, ray_constants, "ENABLE_RAY_CLUSTER", False)
    patch(undo, ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
    patch(undo, ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True)
    auto_init_hook.enable_auto_connect = False  # for good: a call may come after `stop`
    _reload_settings()

    # Ray's logger would warn of this thread, and print errors that callers get as exceptions.
    logger = logging.getLogger("ray")
    undo.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.CRITICAL)
    patch(undo, logger, "handlers", [])
    patch(undo, worker, "print_to_stdstream", lambda notice, **_: _LOG.info("%s", notice["lines"]))


def driver_options() -> dict[str, Any]:
    """For ``ray.init``."""
    import ray

    # Workers look for us where we are, and not in the current folder, which may hold anything.
    job: Any = ray.job_config.JobConfig(_py_driver_sys_path=[str(Path(__file__).parents[3])])
    job._runtime_env_has_working_dir = lambda: True
    return {"log_to_driver": False, "configure_logging": False, "job_config": job}


def _reload_settings() -> None:
    """Ray's core keeps the environment's settings, and the token, from when it first read them."""
    if raylet := sys.modules.get("ray._raylet"):
        raylet.Config.initialize("")
        raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Our settings for Ray in place of the user's, which are meant for some other cluster."""

    def take_settings() -> dict[str, str]:
        names = [name for name in os.environ if name.startswith(("RAY_", "PYTHONBREAKPOINT"))]
        return {name: os.environ.pop(name) for name in names}

    theirs = take_settings()
    os.environ.update(ENVIRONMENT, **settings)
    try:
        yield
    finally:
        take_settings()
        os.environ.update(theirs)
