"""Reach a port on another machine's loopback, where a cluster's head serves its Jobs API."""

import socket
import subprocess
import tempfile
from http import client

from weatherproof.cluster.transports.openssh import OpenSsh
from weatherproof.schemas.sites import Site


class Tunnel(client.HTTPConnection):
    """HTTP through the system's ``ssh``, which ends when the connection does, or when we do."""

    def __init__(self, via: Site, netloc: str, timeout: float) -> None:
        super().__init__(netloc, timeout=timeout)
        self._argv = OpenSsh(via).forwarding(f"{self.host}:{self.port}")
        self._ssh: subprocess.Popen[bytes] | None = None
        self.complaints: tuple[str, ...] = ()
        """The last lines that ``ssh`` printed, once it has been closed."""

    def connect(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as ssh)
        self.sock, theirs = socket.socketpair()
        self.sock.settimeout(self.timeout)
        with theirs:
            self._ssh = subprocess.Popen(
                self._argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
            )

    def hang_up(self) -> None:
        """Apart from ``close``, which the library also calls while a response is being read."""
        self.close()
        if (ssh := self._ssh) is not None:
            self._ssh = None
            ssh.terminate()
            ssh.wait()
            with self._errors as errors:
                errors.seek(0)
                self.complaints = tuple(errors.read().decode(errors="replace").splitlines()[-3:])
