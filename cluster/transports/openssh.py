"""The OpenSSH transport: one login in the foreground, which every later script shares."""

import math
import os
import re
import signal
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from weatherproof.cluster.transports import ssh_config
from weatherproof.cluster.transports.here import ProcessChannel
from weatherproof.cluster.transports.transport import LOGIN_COMMAND, Channel, Script, Transport
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError

_KEEP_LOGIN = "10m"
_SSH_FAILED = 255
_CHATTER = re.compile(r"debug\d: |OpenSSH_|Authenticated (to|using) |Transferred: |Bytes per ")
_PLAIN = ("-T", "-oRemoteCommand=none", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no")


class _SharedChannel(ProcessChannel):
    def exit_code(self) -> int | None:
        return None if (code := self.process.wait()) == _SSH_FAILED or code < 0 else code

    def close(self) -> None:
        self.process.kill()  # only our end of the session: the login stays
        self.process.wait()


class OpenSsh(Transport):
    def log_in(self, *, interactive: bool) -> None:
        """Makes one attempt at most, and none while an earlier login lasts."""
        folder = _private_folder()
        with FileLock(folder / f"{content_id(self._socket)}.lock"):
            if self._is_logged_in():
                return
            with suppress(FileNotFoundError):
                if stat.S_ISSOCK(Path(self._socket).lstat().st_mode):  # its ssh was killed
                    Path(self._socket).unlink()
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                code, said = self._attempt(Path(scratch), interactive)
        if code != 0:
            raise self._explain_refusal(said, interactive)

    def forwarding(self, netloc: str) -> list[str]:
        """The command that joins its input and output to a port, by the shared login if any."""
        return [*self._ssh, "-oControlMaster=no", "-W", netloc, "--", self.where]

    def _connect(self) -> Channel:
        if not self._is_logged_in():
            raise self._login_needed()
        # If the login ends just now, ssh would make a new one. A proxy that fails forbids that.
        shared = ("-oControlMaster=no", "-oProxyCommand=false", "-oBatchMode=yes")
        return _SharedChannel([*self._ssh, *_PLAIN, *shared, "--", self.where, LOGIN_COMMAND])

    def _explain_silence(self, script: Script, exit_code: int | None) -> WeatherproofError:
        if exit_code is None and not self._is_logged_in():
            return self._login_needed()
        return super()._explain_silence(script, exit_code)

    @cached_property
    def _settings(self) -> ssh_config.Settings:
        return ssh_config.resolve(self.where, self.site.ssh_config)

    @cached_property
    def _socket(self) -> str:
        """The user's own if there is one, so that a login made by hand serves us too."""
        if paths := self._settings["controlpath"]:
            return paths[0]
        route = [self._settings[name] for name in ("user", "hostname", "port", "proxyjump")]
        return str(_private_folder() / content_id(repr(route), self.site.ssh_config or ""))

    @property
    def _ssh(self) -> list[str]:
        config = ("-F", self.site.ssh_config) if self.site.ssh_config else ()
        return ["ssh", *config, "-S", self._socket.replace("%", "%%")]

    def _is_logged_in(self) -> bool:
        argv = [*self._ssh, "-O", "check", "--", self.where]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return done.returncode == 0

    def _attempt(self, scratch: Path, interactive: bool) -> tuple[int, str]:
        patience = math.ceil(self.site.link_timeout_sec)
        theirs = ["~/.ssh/config", "/etc/ssh/ssh_config"]
        if self.site.ssh_config:
            theirs = [str(Path(self.site.ssh_config).absolute())]
        # In a file, since ssh passes its -F on to the jumps and not its -o. The first value wins.
        lines = [
            f"StrictHostKeyChecking {'ask' if interactive else 'yes'}",
            f"BatchMode {'no' if interactive else 'yes'}",
            "NoHostAuthenticationForLocalhost no",
            "NumberOfPasswordPrompts 1",
            f"ConnectTimeout {patience}",
            f"ServerAliveInterval {math.ceil(patience / 3)}",
            *('Include "{}"'.format(path.replace('"', r"\"")) for path in theirs),
        ]
        (scratch / "config").write_text("\n".join(lines) + "\n")
        keep = self._settings["controlpersist"][0]
        argv = [*self._ssh, "-F", str(scratch / "config"), *_PLAIN, "-fN", "-oControlMaster=yes"]
        argv += [f"-oControlPersist={_KEEP_LOGIN if keep == 'no' else keep}", "--", self.where]
        argv.insert(1, "-v")  # else, with ControlPersist, ssh discards all that a jump says
        # Not a pipe: the ssh that stays behind would hold it open.
        log, said, unfinished, nowhere = scratch / "said", "", "", subprocess.DEVNULL
        with (
            log.open("wb") as sink,
            log.open(errors="replace") as source,
            subprocess.Popen(argv, stdin=nowhere, stdout=nowhere, stderr=sink) as ssh,
        ):
            while ssh.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    ssh.wait(0.05)
                *lines, unfinished = (unfinished + source.read()).split("\n")
                said += (news := "".join(f"{line}\n" for line in lines if not _CHATTER.match(line)))
                if interactive:  # the instructions for a second factor come this way
                    print(news, end="", file=sys.stderr, flush=True)
        if ssh.returncode == -signal.SIGINT:  # at the prompt, where it is the user's way out
            raise KeyboardInterrupt
        return ssh.returncode, said

    def _explain_refusal(self, said: str, interactive: bool) -> WeatherproofError:
        notes = [line for line in said.splitlines() if line.strip()][-5:]
        if "HOST IDENTIFICATION HAS CHANGED" in said or "REVOKED HOST KEY" in said:
            return ssh_config.changed_key(f"{self.where}, or of a jump to it,", *notes)
        if "Host key verification failed" in said:
            return ssh_config.unknown_key(f"{self.where}, or of a jump to it,", *notes)
        if "Permission denied" not in said and "Too many authentication" not in said:
            return ssh_config.unreachable(self.where, *notes)
        if not interactive and ("password" in said or "keyboard-interactive" in said):
            return self._login_needed(*notes)
        return WeatherproofError(
            "ssh_auth_failed",
            f"{self.where} refused the login",
            hint="try it with `ssh`; it is not tried again, since failed logins lock accounts",
            notes=tuple(notes),
        )

    def _login_needed(self, *notes: str) -> WeatherproofError:
        return WeatherproofError(
            "ssh_login_needed",
            f"there is no login to {self.where}, or it has ended",
            hint="run `weatherproof sites` in a terminal to log in, and then run this again",
            notes=notes,
        )


def _private_folder() -> Path:
    """The same for all of a user's processes, and short enough for a socket's path."""
    folder = Path(f"/tmp/weatherproof-ssh-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise WeatherproofError(
            "ssh_config_unusable",
            f"{folder}, where logins are shared, is not yours alone",
            hint="remove it",
        )
    return folder


TRANSPORT = OpenSsh
