"""This process's Ray: a private one on this machine, or a cluster that it joins.

Ray's defaults contact outside addresses, so it must never be started in any other way. This
package holds a driver's every use of Ray's private API.
"""

import asyncio
import atexit
import os
import re
import secrets
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from weatherproof.cluster.engine import embedded, joining
from weatherproof.cluster.engine import settings as engine_settings
from weatherproof.cluster.engine.disk import DiskWatch
from weatherproof.cluster.watchdog import WatchedFolder
from weatherproof.schemas.errors import WeatherproofError

_USERS_OWN = re.compile(
    r"PATH|LD_LIBRARY_PATH|HOME|TMPDIR|KRB5CCNAME|SLURM_CONF|"
    r"(SSH|XDG|MODULE|LMOD|BASH_FUNC|CUDA|CUPY)\S*"
)
_PATIENCE = "RAY_gcs_rpc_server_reconnect_timeout_s"
"""So long after its control store has died, Ray ends our process with exit code 1. We notice the
loss of our own Ray sooner, except while connecting to it; and that of a cluster when we need it."""
_OWN, _JOINED = {_PATIENCE: "180"}, {_PATIENCE: str(365 * 86400)}


@dataclass(frozen=True)
class Dashboard:
    url: str
    sign_in: str
    """Says where the token is, and does not hold it."""


@dataclass(frozen=True)
class _Wish:
    address: str | None
    dashboard: bool
    workers: int
    cpus: int


class Engine:
    """A claim on this process's one Ray, which runs until the last claim is given up.

    ``workers`` may start side by side, so that as many actors need not take turns. An embedded Ray
    has no agent for ``runtime_env``: give none to an actor.
    """

    _lock = threading.RLock()
    _shared: "_Life | None" = None

    def __init__(
        self, cpus: int, workers: int = 3, *, address: str | None = None, dashboard: bool = False
    ) -> None:
        self._wish = _Wish(address, dashboard, workers, cpus)
        self._life: _Life | None = None
        self.dashboard: Dashboard | None = None
        """Known once started: if one was asked for."""

    async def start(self) -> None:
        """Return once Ray is up. Cancelling this call does not stop it; ``stop`` does."""
        with self._lock:
            if self._life is None:
                life = Engine._shared or _Life(self._wish)
                if not life.serves(self._wish):
                    raise _in_use()
                life.claims += 1
                Engine._shared = self._life = life
            ready = self._life.ready
        self.dashboard = await asyncio.wrap_future(ready)

    @property
    def lost(self) -> bool:
        """Whether our own Ray has died. To send it anything large would then end this process."""
        return self._life is not None and any(p.poll() is not None for p in self._life.vital)

    def loss(self, reason: str, what: str, hint: str | None = None) -> WeatherproofError:
        """The error for the death of Ray or of an actor, with its likely cause if we saw one."""
        disk = self._life.disk if self._life else None
        if disk and disk.has_filled():
            return disk.error(reason, what)
        return WeatherproofError(reason, what, hint=hint)

    def actor_options(self) -> dict[str, Any]:
        """Once started: what puts an actor on our own node, where the user's keys and files are."""
        import ray

        return {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}

    def user_environment(self, *also: str) -> dict[str, str]:
        """For an actor to adopt, so that it finds the programs and logins that the user does.

        On a cluster, it starts with the variables of whoever started the node. A ``runtime_env``
        would not do, since actors that it makes on other machines would inherit that.
        """
        wanted = (name for name in os.environ if name in also or _USERS_OWN.fullmatch(name))
        return {name: os.environ[name] for name in wanted}

    def stop(self) -> None:
        """Return once nothing that we started is left. Actors are killed without notice."""
        with self._lock:
            life, self._life = self._life, None
            if life is not None:
                life.claims -= 1
                if life.claims == 0:
                    Engine._shared = None
                    life.stop()


def open_engine(*, address: str | None, dashboard: bool, workers: int) -> Engine:
    """With an address, or a recorded cluster's name, it joins; with none it starts its own Ray."""
    # Actors only wait and relay; it is each site's lease that counts the cores.
    return Engine(1, workers, address=address, dashboard=dashboard)


class _Life:
    """One life of Ray, on its own thread: Ray's processes die with the thread that began them."""

    def __init__(self, wish: _Wish) -> None:
        self.claims = 0
        self.vital: list[subprocess.Popen[bytes]] = []
        self.disk: DiskWatch | None = None
        self.ready: Future[Dashboard | None] = Future()
        self.ready.set_running_or_notify_cancel()  # so that one waiter cannot cancel it for all
        self._ended: Future[None] = Future()
        self._stopping = threading.Event()
        self._wish = wish
        threading.Thread(target=self._live, name="ray-engine", daemon=True).start()

    def serves(self, wish: _Wish) -> bool:
        return wish.address == self._wish.address and (self._wish.dashboard or not wish.dashboard)

    def stop(self) -> None:
        self._stopping.set()
        self._ended.result()

    def _live(self) -> None:
        try:
            with ExitStack() as undo:
                self.ready.set_result(self._start(undo))
                self._stopping.wait()
        except BaseException as error:  # noqa: BLE001 (raised again in whoever waits)
            if self.ready.done():
                self._ended.set_exception(error)
                return
            self.ready.set_exception(embedded.explain(error))
        self._ended.set_result(None)

    def _start(self, undo: ExitStack) -> Dashboard | None:
        wish = self._wish
        if _already_running():  # the caller's own, which we borrow as it is
            if wish.address is not None or wish.dashboard:
                raise _in_use()
            return None
        folder = WatchedFolder(embedded.short_temporary_folder())
        undo.callback(folder.close)
        self.disk = DiskWatch(folder.path, undo)
        try:
            url, token = self._embed(folder, undo) if wish.address is None else self._join(undo)
        except Exception as error:
            if self.disk.has_filled() and not isinstance(error, WeatherproofError):
                raise self.disk.error("ray_start_failed", "Ray did not start") from error
            raise embedded.explain(error, folder.path) from error
        if not (wish.dashboard and url):
            return None
        path = folder.path / "token"
        path.touch(0o600)
        path.write_text(token + "\n")
        return Dashboard(url, f"sign in with the token in {path}")

    def _embed(self, folder: WatchedFolder, undo: ExitStack) -> tuple[str | None, str]:
        wish, token = self._wish, secrets.token_hex(32)
        self._prepare(undo, RAY_AUTH_TOKEN=token, RAY_TMPDIR=str(folder.path), **_OWN)
        url = embedded.start(
            folder,
            undo,
            self._stopping,
            self.vital,
            cpus=wish.cpus,
            workers=wish.workers,
            dashboard=wish.dashboard,
        )
        return url, token

    def _join(self, undo: ExitStack) -> tuple[str | None, str]:
        from weatherproof.cluster.nodes.record import find_cluster

        cluster = find_cluster(self._wish.address)
        self._prepare(undo, RAY_AUTH_TOKEN=cluster.token, **_JOINED, **joining.job_settings())
        url = joining.join(cluster.address, cluster.token, undo)
        if self._wish.dashboard and url is None:
            raise WeatherproofError(
                "usage",
                f"the cluster at {cluster.address} serves no dashboard",
                hint="leave out --dashboard, or start the cluster with one",
            )
        return cluster.dashboard_url or url, cluster.token

    def _prepare(self, undo: ExitStack, **settings: str) -> None:
        engine_settings.prepare(undo, settings)
        # Registered after Ray's own exit hook, so that it runs before.
        atexit.register(self.stop)
        undo.callback(atexit.unregister, self.stop)


def _already_running() -> bool:
    if "ray" not in sys.modules:
        return False
    import ray

    return bool(ray.is_initialized())


def _in_use() -> WeatherproofError:
    return WeatherproofError(
        "ray_in_use",
        "this process already uses a Ray with another address, or with no dashboard",
        hint="wait for the other run to end, or call `ray.shutdown()` if that Ray is your own",
    )
