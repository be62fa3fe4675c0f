"""YAML is read as its author meant it, or refused at its line."""

import contextlib
from pathlib import Path
from typing import Literal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from weatherproof.schemas import yaml_nodes
from weatherproof.schemas.base import Model
from weatherproof.schemas.binding import read_binding
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.yaml_files import load_model, to_model
from weatherproof.schemas.yaml_nodes import parse_yaml


class Host(Model):
    release: str = ""
    slots: int = 1
    wait: float | None = None
    shared: bool = False
    executes: tuple[Literal["cpu", "gpu"], ...] = ("cpu",)


class Hosts(Model):
    hosts_version: Literal[1]
    hosts: dict[str, Host] = {}
    routes: dict[str, str | list[str]] = {}


@pytest.fixture(autouse=True, params=["libyaml", "python"])
def parser(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    if request.param == "python":
        monkeypatch.setattr(yaml_nodes, "_LOADER", yaml.BaseLoader)


def load(folder: Path, text: str) -> Hosts:
    (folder / "hosts.yaml").write_text(text, encoding="utf-8")
    return load_model(folder / "hosts.yaml", Hosts, reason="hosts_invalid")


@pytest.mark.parametrize("indent", ["  ", "\t", "\xa0\xa0"])
def test_the_model_decides_what_a_scalar_means(tmp_path: Path, indent: str) -> None:
    text = """---
hosts_version: "1"
hosts:
  no: &first
    release: 1.10
    wait: 1e-3
    shared: yes
    executes:
  on: {<<: *first, slots: 010}
  bare:
routes: {a: 1, b: [no, true]}
---"""
    first = Host(release="1.10", wait=0.001, shared=True)
    assert load(tmp_path, text.replace("  ", indent)) == Hosts(
        hosts_version=1,
        hosts={"no": first, "on": first.model_copy(update={"slots": 10}), "bare": Host()},
        routes={"a": "1", "b": ["no", "true"]},
    )


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("hosts:\n  a: {slot: 2}", "3:7", "hosts_invalid.*did you mean `slots`"),
        ("hosts:\n\ta:\n\t\tslots: true", "4:10", "hosts.a.slots.*integer"),
        ("hosts:\n  a: {executes: [cpu, 'GPU']}", "3:24", "did you mean `gpu`"),
        ("hosts:\n  a: {executes: cpu}", "3:17", r"write `\[cpu\]`"),
        ("hosts: [a]", "2:1", "should be a mapping"),
        ("routes: {a: [b, [c]]}", "2:17", r"routes.a\[1\]"),
        ("hosts:\nhosts:", "3:1", "first on line 2.*duplicate_key"),
        ("hosts:\n  a:\n\tslots: 2", "4:1", "width of a tab"),
        ("routes:\n  a: >=1", "3:7", "yaml_syntax.*quotes"),
        ("routes: [a,\n  b", "2:9", "yaml_syntax"),
        ("routes: !!python/name:os.system", "2:9", "tags are not supported"),
        ("routes: &a [*a]", "2:13", "anchor"),
        ("routes: \x07", "2:9", "U.0007"),
        ("---\na: 1", "3:1", "second YAML document"),
        pytest.param("a: " + "[" * 100_000, "2:[0-9]+", "yaml_too_deep", id="deep"),
        pytest.param(CHAIN, "101:12", "yaml_too_deep", id="chain"),
        pytest.param(BOMB, "8:10", "yaml_too_large", id="aliases"),
    ],
)
def test_refusals(tmp_path: Path, text: str, place: str, words: str) -> None:
    with pytest.raises(WeatherproofError, match=f"(?s)hosts.yaml:{place}: .*{words}"):
        load(tmp_path, "hosts_version: 1\n" + text)


def test_a_newer_format_is_refused_before_its_new_keys(tmp_path: Path) -> None:
    with pytest.raises(WeatherproofError, match=r"`hosts_version` is 2.*format_too_new"):
        load(tmp_path, "novel: 1\nhosts_version: 2")


def test_an_empty_file_lacks_its_keys(tmp_path: Path) -> None:
    with pytest.raises(WeatherproofError, match="has no `hosts_version`"):
        load(tmp_path, "")


PIECES = [*"[]{},:-?|>'\"#!%\\\t\n \x85", "hosts: ", "a: ", "&a ", "*a", "<<: ", "1", "\\ud800"]


def test_any_text_is_read_or_refused() -> None:
    @settings(derandomize=True, database=None, deadline=None, max_examples=200)
    @given(st.lists(st.sampled_from(PIECES)).map("".join))
    def check(text: str) -> None:
        with contextlib.suppress(WeatherproofError):
            to_model(parse_yaml(text.split("\n"), "a.yaml"), Hosts, reason="hosts_invalid")

    check()


def test_a_fence_that_was_pasted_with_the_text_is_named() -> None:
    with pytest.raises(WeatherproofError, match=r"a\.yaml:1:1: this is a fence of Markdown"):
        parse_yaml(["```yaml", "a: 1", "```"], "a.yaml")


def test_a_binding_takes_the_longest_id_that_a_spec_may_have(tmp_path):
    (path := tmp_path / "binding.yaml").write_text(f"spec: {'a' * 54}")
    assert read_binding(path).value.spec == "a" * 54
