"""Starting a script over SSH: streams, logins and host keys."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from weatherproof.cluster.transports import log_in, open_transport, quote
from weatherproof.cluster.transports.known_hosts import entries_for
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site

over_ssh = pytest.mark.parametrize("transport", ["fabric", "openssh"])


def run(entry, script="true", stdin=b""):
    site = Site(**entry)
    log_in(site, interactive=False)
    return asyncio.run(open_transport(site).run(script, stdin))


def add_to_config(sshd, line):
    sshd.config.write_text(f"{sshd.config.read_text()}{line}\n")


@pytest.mark.parametrize("transport", [None, "fabric", "openssh"])
def test_bytes_pass_unharmed_through_a_jump_a_banner_and_csh(make_sshd, transport):
    entry = make_sshd(jump=make_sshd(), csh=True).site(transport) if transport else {}
    data, word = bytes(range(256)) * 4096, 'it\'s "$a" `b` !\\n\n\x01\x7f é'
    done = run(entry, f"cat; printf %s {quote(word)} >&2; exit 3", data)
    assert (done.exit_code, done.stdout, done.stderr) == (3, data, word)


@over_ssh
@pytest.mark.parametrize("where", ["host", "jump"])
@pytest.mark.parametrize("fault", ["unknown", "changed"])
def test_a_host_key_is_verified_at_every_hop(make_sshd, transport, where, fault):
    jump = make_sshd()
    host = make_sshd(jump=jump)
    suspect = jump if where == "jump" else host
    add_to_config(suspect, "StrictHostKeyChecking no")
    if fault == "changed":
        suspect.change_host_key()
    else:
        suspect.known_hosts.write_text("")
    with pytest.raises(WeatherproofError, match=f"ssh_host_key_{fault}"):
        run(host.site(transport))
    assert "publickey" not in suspect.log.read_text()


@over_ssh
def test_several_jumps_and_an_rsa_host_key_work(make_sshd, transport):
    first, second, host = make_sshd(), make_sshd(), make_sshd()
    rsa = host.folder / "rsa_key"
    subprocess.run(["ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", rsa], check=True)
    with (host.folder / "sshd_config").open("a") as config:
        config.write(f"HostKey {rsa}\n")
    host.kill()
    host.start()
    host.known_hosts.write_text(f"[127.0.0.1]:{host.port} {Path(f'{rsa}.pub').read_text()}")
    add_to_config(host, f"ProxyJump {first.host},{second.host}")
    host.config.write_text(f"Include {first.config} {second.config}\n{host.config.read_text()}")
    assert run(host.site(transport)).exit_code == 0
    assert (first.connections(), second.connections()) == (1, 1)


@over_ssh
def test_hashed_and_revoked_keys_are_understood(sshd, transport):
    line = sshd.known_hosts.read_text()
    sshd.known_hosts.write_text(f"{line}@revoked {line}")
    with pytest.raises(WeatherproofError, match="ssh_host_key_changed"):
        run(sshd.site(transport))
    sshd.known_hosts.write_text(line)
    subprocess.run(["ssh-keygen", "-qHf", sshd.known_hosts], check=True, capture_output=True)
    assert run(sshd.site(transport)).exit_code == 0


def test_latin_1_in_sshs_files_does_no_harm(sshd):
    for path, line in (
        (sshd.config, b"IdentityFile /cl\xe9\n"),
        (sshd.known_hosts, b"|1|\xe9|\xe9 ssh-ed25519 AAAA\n"),
        (sshd.folder / "client_key.pub", b"# Jos\xe9\n"),
    ):
        path.write_bytes(path.read_bytes() + line)
    assert run(sshd.site()).exit_code == 0


def test_known_hosts_have_wildcards_and_exceptions(tmp_path):
    (tmp_path / "known").write_text("# a b c\n*.centre,!old.centre k A\n[n?]:22 k B\n|1|x k C\n\n")
    names = ("Login.centre", "old.centre", "[n1]:22", "n:22")
    keys = [[entry.key for entry in entries_for(name, [tmp_path / "known"])] for name in names]
    assert keys == [["A"], [], ["B"], []]


@pytest.mark.parametrize("line", ["ProxyCommand false", "CertificateFile /dev/null", None])
def test_what_fabric_cannot_honour_points_to_openssh(sshd, line):
    if line:
        add_to_config(sshd, line)
    else:
        sshd.known_hosts.write_text(f"@cert-authority {sshd.known_hosts.read_text()}")
    with pytest.raises(WeatherproofError, match=r"(?s)ssh_config_unusable.*transport: openssh"):
        run(sshd.site())


@over_ssh
def test_a_host_that_is_down_is_unreachable(sshd, transport):
    sshd.kill()
    with pytest.raises(WeatherproofError, match="site_unreachable"):
        run(sshd.site(transport))


@over_ssh
def test_a_wrong_key_is_refused(make_sshd, transport):
    sshd, other = make_sshd(), make_sshd()
    for name in ("client_key", "client_key.pub"):
        (sshd.folder / f"other_{name}").write_bytes((other.folder / name).read_bytes())
    (sshd.folder / "other_client_key").chmod(0o600)
    sshd.config.write_text(sshd.config.read_text().replace("/client_key", "/other_client_key"))
    with pytest.raises(WeatherproofError, match="ssh_auth_failed"):
        run(sshd.site(transport))


def test_fabric_tries_a_refused_login_only_once(make_sshd):
    sshd = make_sshd(password=True)
    transport = open_transport(Site(**sshd.site()))
    for _ in range(3):
        with pytest.raises(WeatherproofError, match=r"(?s)ssh_auth_failed.*wants password"):
            asyncio.run(transport.run("true"))
    assert sshd.connections() == 1


@pytest.mark.parametrize("own_control_path", [True, False])
def test_one_login_is_shared_and_never_made_again_unasked(make_sshd, monkeypatch, own_control_path):
    sshd = make_sshd(password=True)
    if not own_control_path:
        sshd.config.write_text(sshd.config.read_text().replace("ControlPath", "# ControlPath"))
    for name, value in sshd.environment.items():
        monkeypatch.setenv(name, value)
    site = Site(**sshd.site("openssh"))
    with pytest.raises(WeatherproofError, match="ssh_login_needed"):
        log_in(site, interactive=False)
    for _ in range(2):
        log_in(site, interactive=True)
        assert asyncio.run(open_transport(site).run("echo in")).stdout == b"in\n"
    transport = open_transport(site)
    subprocess.run([*transport._ssh, "-O", "exit", "--", transport.where], check=True)
    with pytest.raises(WeatherproofError, match="ssh_login_needed"):
        asyncio.run(open_transport(site).run("true"))
    assert sshd.connections() == 2


def test_a_login_that_ends_at_the_last_moment_is_not_made_again(sshd, monkeypatch):
    transport = open_transport(Site(**sshd.site("openssh")))
    answers = iter([True, False])
    monkeypatch.setattr(transport, "_is_logged_in", lambda: next(answers))
    with pytest.raises(WeatherproofError, match="ssh_login_needed"):
        asyncio.run(transport.run("true"))
    assert sshd.connections() == 0


@over_ssh
def test_a_login_that_never_reaches_bash_is_explained(make_sshd, transport):
    sshd = make_sshd(csh=True)
    Path(sshd.folder / "csh").write_text("#!/bin/sh\necho account expired >&2; exit 1\n")
    with pytest.raises(WeatherproofError, match=r"(?s)site_shell_failed.*account expired"):
        run(sshd.site(transport))
