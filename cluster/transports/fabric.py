"""The Fabric transport: logs in with keys alone, and verifies the host key of every hop."""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import fabric
import paramiko
from paramiko.pkey import UnknownKeyType

from weatherproof.cluster.transports import ssh_config
from weatherproof.cluster.transports.known_hosts import entries_for, lines_of
from weatherproof.cluster.transports.transport import LOGIN_COMMAND, Channel, Transport
from weatherproof.schemas.errors import WeatherproofError

_MOST_HOPS = 8
_BEYOND_FABRIC = (
    *("proxycommand", "certificatefile", "pkcs11provider", "knownhostscommand"),
    "revokedhostkeys",
)
_USE_OPENSSH = "set `transport: openssh` for this site in sites.yaml"

# What it logs it also raises, and without a handler Python would print it over our own words.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Hop(paramiko.MissingHostKeyPolicy):
    """One host on the way. Paramiko is told of no host key, so that it asks us about each."""

    def __init__(self, destination: str, settings: ssh_config.Settings) -> None:
        self.name, self.settings = destination.removeprefix("ssh://"), settings
        for option in _BEYOND_FABRIC:
            if settings[option]:
                raise self._unsupported(f"sets `{option}`")
        self.host, self.user = settings["hostname"][0], settings["user"][0]
        self.port = int(settings["port"][0])
        listed = self.host if self.port == 22 else f"[{self.host}]:{self.port}"
        lists = " ".join(settings["userknownhostsfile"] + settings["globalknownhostsfile"])
        files = [Path(name).expanduser() for name in lists.split()]
        self._known = entries_for(next(iter(settings["hostkeyalias"]), listed), files)

    def negotiate(self, *args: Any, **options: Any) -> paramiko.Transport:
        """Ask first for a kind of host key that we know."""
        transport = paramiko.Transport(*args, **options)
        known = {entry.kind for entry in self._known if not entry.marker}
        security = transport.get_security_options()
        security.key_types = sorted(
            security.key_types,
            key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known,
        )
        return transport

    def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
        offered = f"it offers {key.get_name()} {key.fingerprint}"
        markers = {entry.marker for entry in self._known if entry.key == key.get_base64()}
        if "" in markers and "@revoked" not in markers:
            return
        others = [f"the known key is at {each.place}" for each in self._known if not each.marker]
        if others or "@revoked" in markers:
            raise ssh_config.changed_key(self.name, offered, *others)
        if any(entry.marker == "@cert-authority" for entry in self._known):
            raise self._unsupported("trusts it by a certificate authority")
        raise ssh_config.unknown_key(self.name, offered)

    def authenticate(self, transport: paramiko.Transport) -> None:
        """In place of paramiko's own way, which asks for a second factor on standard input."""
        notes: list[str] = []
        with closing(paramiko.Agent()) as agent:
            for key in self._keys(agent, notes):
                try:
                    if wanted := transport.auth_publickey(self.user, key):
                        notes.append(f"after the key it wants {' or '.join(wanted)}")
                        break
                except paramiko.SSHException as error:
                    notes.append(f"{key.get_name()} {key.fingerprint}: {error}")
                    if isinstance(error, paramiko.BadAuthenticationType):
                        break
                    if not transport.is_active():
                        break
                else:
                    return
        raise WeatherproofError(
            "ssh_auth_failed",
            f"{self.name} did not let `{self.user}` in with a key",
            hint=f"load the key with `ssh-add`; for a password or a second factor, {_USE_OPENSSH}",
            notes=tuple(notes) or ("no key was found",),
        )

    def _keys(self, agent: paramiko.Agent, notes: list[str]) -> Iterator[paramiko.PKey]:
        """The configured ones first, since a host counts wrong keys against us."""
        held = {} if self.settings["identityagent"] == ["none"] else agent.get_keys()
        unused = {key.get_base64(): key for key in held}
        for path in (Path(name).expanduser() for name in self.settings["identityfile"]):
            public = Path(f"{path}.pub")
            words = "".join(lines_of(public)[:1]).split()
            if len(words) > 1 and words[1] in unused:
                yield unused.pop(words[1])
            elif path.is_file():
                try:
                    yield paramiko.PKey.from_path(path)
                except (OSError, TypeError, ValueError, UnknownKeyType) as error:
                    notes.append(f"{path} cannot be used: {error}")
        if self.settings["identitiesonly"] != ["yes"]:
            yield from unused.values()

    def _unsupported(self, what: str) -> WeatherproofError:
        message = f"ssh's configuration of {self.name} {what}, which Fabric cannot honour"
        return WeatherproofError("ssh_config_unusable", message, hint=_USE_OPENSSH)


class _RawChannel:
    """Fabric's ``run`` would corrupt binary output."""

    def __init__(self, channel: paramiko.Channel, connections: ExitStack) -> None:
        self._channel, self._connections = channel, connections

    def send(self, data: bytes) -> None:
        self._channel.sendall(data)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def receive(self) -> bytes:
        return self._channel.recv(1 << 20)

    def receive_errors(self) -> bytes:
        return self._channel.recv_stderr(1 << 16)

    def exit_code(self) -> int | None:
        return None if (code := self._channel.recv_exit_status()) < 0 else code

    def close(self) -> None:
        with suppress(OSError, EOFError):  # a goodbye, on a link that has dropped already
            self._connections.close()


class Fabric(Transport):
    def _connect(self) -> Channel:
        with ExitStack() as connections:
            connection = None
            for hop in self._route(self.where):
                connection = self._open(hop, connection, connections)
            assert connection is not None
            try:
                channel = connection.transport.open_session(timeout=self.site.link_timeout_sec)
                channel.exec_command(LOGIN_COMMAND)
            except (OSError, EOFError, paramiko.SSHException) as error:
                raise ssh_config.unreachable(self.where, f"no session: {error}") from error
            return _RawChannel(channel, connections.pop_all())

    def _route(self, destination: str, depth: int = 0) -> list[_Hop]:
        if depth > _MOST_HOPS:
            message = f"the jumps to {self.where} go round in a circle"
            raise WeatherproofError("ssh_config_unusable", message)
        settings = ssh_config.resolve(destination, self.site.ssh_config)
        jumps = [
            f"ssh://{jump.removeprefix('ssh://')}"
            for value in settings["proxyjump"]
            for jump in value.split(",")
        ]
        route = self._route(jumps[0], depth + 1) if jumps else []
        route += [_Hop(jump, ssh_config.resolve(jump, self.site.ssh_config)) for jump in jumps[1:]]
        return [*route, _Hop(destination, settings)]

    def _open(self, hop: _Hop, gateway: Any, connections: ExitStack) -> Any:
        patience = self.site.link_timeout_sec
        connection = fabric.Connection(
            hop.host,
            user=hop.user,
            port=hop.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            gateway=gateway,
            connect_timeout=patience,
        )
        # Set afterwards, since Fabric would copy what it is given.
        connection.connect_kwargs = {
            "auth_strategy": hop,
            "transport_factory": hop.negotiate,
            "banner_timeout": patience,
            "auth_timeout": patience,
            "channel_timeout": patience,
        }
        connection.client.set_missing_host_key_policy(hop)
        connections.callback(connection.client.close)
        try:
            connection.open()
        except (OSError, EOFError, UnicodeError, paramiko.SSHException) as error:
            raise ssh_config.unreachable(hop.name, str(error) or "it hung up") from error
        if gateway is None:  # a command takes a quarter of the time
            connection.transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


TRANSPORT = Fabric
