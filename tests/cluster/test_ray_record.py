"""Which cluster an address means, and that its token stays private."""

import stat

import pytest

from weatherproof.cluster.nodes.jobs_api import JobsAPI
from weatherproof.cluster.nodes.record import find_cluster, record_path, write_record
from weatherproof.schemas.clusters import ClusterRecord
from weatherproof.schemas.errors import WeatherproofError

RECORD = ClusterRecord(name="default", address="127.0.0.1:7000", token="a-secret")


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    write_record(RECORD)


def test_a_record_is_private_and_found_by_name_or_address():
    path = record_path("default")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert [find_cluster(name) for name in (None, "default", RECORD.address)] == [RECORD] * 3
    assert RECORD.token not in repr(RECORD)


def test_a_foreign_cluster_needs_a_token(tmp_path, monkeypatch):
    for remedy in (
        lambda: monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / "token")),
        lambda: (tmp_path / "token").write_text("\n"),
        lambda: (tmp_path / "token").write_text("from-a-file\n"),
    ):
        with pytest.raises(WeatherproofError, match="cluster_token_missing"):
            find_cluster("127.0.0.1:7001")
        remedy()
    assert find_cluster("127.0.0.1:7001").token == "from-a-file"
    monkeypatch.setenv("RAY_AUTH_TOKEN", "direct")
    assert find_cluster("[::1]:7001") == ClusterRecord(address="[::1]:7001", token="direct")


@pytest.mark.parametrize("address", ["defualt", "", "../x", "ray://head:1", "head:0", "head:70000"])
def test_an_address_that_means_nothing(address):
    with pytest.raises(WeatherproofError, match="cluster_unknown"):
        find_cluster(address)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"token": "a-secret"', "damaged"),
        ('{"token": "a-secret"}', "damaged"),
        ("7", "damaged"),
        ('{"cluster_version": 2, "token": "a-secret"}', "`cluster_version` 2"),
    ],
)
def test_an_unusable_record_is_refused_without_showing_it(text, cause):
    record_path("default").write_text(text)
    with pytest.raises(WeatherproofError, match=cause) as refusal:
        find_cluster(None)
    assert "a-secret" not in str(refusal.value)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://127.0.0.1:x", "http://[::1", "http://a b"])
def test_a_malformed_url_of_the_jobs_api_is_refused(monkeypatch, url):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "theirs")
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", url)
    with pytest.raises(WeatherproofError, match="malformed"):
        JobsAPI("127.0.0.1:7001")
