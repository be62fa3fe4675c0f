"""An sshd on loopback, with keys, known hosts and a client configuration of its own."""

import getpass
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import bcrypt
import pytest

from tests.cluster import daemons
from tests.cluster.relay import Relay

PASSWORD = "314159"
BANNER = "Welcome to the centre. <granted 7> Maintenance on Tuesday!"


class Sshd:
    """``jump``: another ``Sshd`` to go through. ``csh``: a talkative tcsh is the login shell.

    ``password``: one is wanted after the key, and ``environment`` has ssh type it.
    ``slurm``: sessions see that ``Slurm``. ``relayed``: clients go through ``self.relay``.
    """

    def __init__(self, *, jump=None, csh=False, password=False, slurm=None, relayed=False):
        self._jump, self._csh, self._password, self._slurm = jump, csh, password, slurm
        self._relayed = relayed
        self.port = daemons.free_port()
        self.host = f"host-{self.port}"
        self.environment = {}

    def __enter__(self):
        self._argv = [daemons.program("sshd"), "-D", "-e", "-f"]
        daemons.program("ssh")
        if os.geteuid() == 0:  # its service would have made this
            Path("/run/sshd").mkdir(exist_ok=True)
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sshd-")))
            self.config, self.known_hosts = self.folder / "config", self.folder / "known_hosts"
            self.log, self.home = self.folder / "log", self.folder / "home"
            self.relay = stack.enter_context(Relay(self.port)) if self._relayed else None
            self._configure_server()
            self._configure_client()
            self.start()
            stack.callback(self.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def site(self, transport="fabric", **keys):
        return {"host": self.host, "ssh_config": str(self.config), "transport": transport, **keys}

    def start(self):
        before = self._count("Server listening")
        self._process = daemons.start(
            self._argv, self.log, lambda: self._count("Server listening") > before
        )

    def kill(self):
        """With its sessions, though not what they run. A shared OpenSSH login ends with them."""
        daemons.kill(self._process, named="sshd")

    def connections(self):
        """How many have been made, whatever came of them."""
        return self._count("Connection from")

    def change_host_key(self):
        self.kill()
        self._make_key("host_key")
        self.start()

    def _count(self, words):
        return self.log.read_text().count(words) if self.log.exists() else 0

    def _make_key(self, name):
        (self.folder / name).unlink(missing_ok=True)
        argv = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name]
        subprocess.run(argv, check=True)

    def _script(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o700)
        return self.folder / name

    def _configure_server(self):
        self._make_key("host_key")
        self._make_key("client_key")
        self.home.mkdir()
        variables = {"HOME": self.home, "SLURM_CONF": "/dev/null"}  # unset, Slurm would ask DNS
        variables |= self._slurm.environment if self._slurm else {}
        lines = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.folder}/host_key",
            f"AuthorizedKeysFile {self.folder}/client_key.pub",
            "SetEnv " + " ".join(f"{name}={value}" for name, value in variables.items()),
            *("PidFile none", "UsePAM no", "StrictModes no", "PermitUserRC no"),
            *("PermitRootLogin yes", "KbdInteractiveAuthentication no", "LogLevel VERBOSE"),
            f"AuthenticationMethods publickey{',password' * self._password}",
        ]
        if self._csh:
            tcsh = daemons.program("tcsh")
            (self.folder / "banner").write_text(f"{BANNER}\n")
            (self.home / ".cshrc").write_text(f"cat {self.folder}/banner\nprintf 'no newline'\n")
            login = f'echo quota low >&2; exec {tcsh} -c "$SSH_ORIGINAL_COMMAND"'
            lines += [f"Banner {self.folder}/banner", f"ForceCommand {self._script('csh', login)}"]
        (self.folder / "sshd_config").write_text("\n".join(lines) + "\n")
        self._argv.append(self.folder / "sshd_config")
        if self._password:
            self._require_password()

    def _require_password(self):
        if os.geteuid() != 0:
            pytest.skip("only root's sshd can check a password")
        hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
        shadow = self.folder / "shadow"
        shadow.write_text(f"root:{hashed}:19000:0:99999:7:::\n")
        self._argv[:0] = daemons.in_private_mounts('mount --bind "$1" /etc/shadow', shadow)
        typist = self._script("typist", f"echo {PASSWORD}")
        self.environment = {"SSH_ASKPASS": str(typist), "SSH_ASKPASS_REQUIRE": "force"}

    def _configure_client(self):
        port = self.relay.port if self.relay else self.port
        key = (self.folder / "host_key.pub").read_text()
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {key}")
        lines = [
            *([f"Include {self._jump.config}"] if self._jump else []),
            f"Host {self.host}",
            *("HostName 127.0.0.1", f"Port {port}", f"User {getpass.getuser()}"),
            f"IdentityFile {self.folder}/client_key",
            f"UserKnownHostsFile {self.known_hosts}",
            f"ControlPath {self.folder}/login",
            *("GlobalKnownHostsFile /dev/null", "IdentitiesOnly yes", "IdentityAgent none"),
            *([f"ProxyJump {self._jump.host}"] if self._jump else []),
        ]
        self.config.write_text("\n".join(lines) + "\n")
