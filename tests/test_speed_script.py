"""`benchmarks/speed.py`: its check of answers, its choice of rival and its page. None is timed."""

import importlib
import math
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def speed(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module("speed")


def test_a_wrong_answer_is_seen(speed):
    random = np.random.default_rng(1)
    right = [1e5 * random.random((6, 6)), 1e-5 * random.random((6, 6)), np.zeros(6)]

    def changed(field, by):
        fields = [one.copy() for one in right]
        fields[field].flat[3] += by
        return fields

    assert speed.difference(right, changed(0, 1e-9)) < speed.TOLERANCE
    wrong = [changed(1, 1e-13), changed(2, 1e-30), changed(1, math.nan), changed(0, math.inf)]
    wrong += [[one.T for one in right], right[:2], [*right[:2], np.zeros((1, 6))]]
    assert all(speed.difference(right, fields) > speed.TOLERANCE for fields in wrong)


def test_a_peer_gives_the_state_that_it_reaches_from_ours(speed):
    n, steps = 8, 3
    work = speed.replace(speed.HEAT, parameters=dict.fromkeys(("nx", "ny", "nz"), n), steps=steps)
    (start,) = work.ours().start
    np.savez("start.npz", start)
    wave = 2 * np.cos(2 * np.pi * np.arange(n) / n) - 2
    gain = 1 + 0.1 * (wave + wave[:, None] + wave[:, None, None])
    exact = [np.fft.ifftn(np.fft.fftn(start) * gain**steps).real]
    with speed.Peer(sys.executable, "numpy", 1) as peer:
        assert peer.ask("build", "heat", "start.npz", 1, 0.0, []) == ["roll"]
        for taken in (steps - 1, steps):
            peer.ask("seconds", "roll", taken)
            agrees = speed.difference(exact, peer.answer("roll")) <= speed.TOLERANCE
            assert agrees == (taken == steps)
        with pytest.raises(SystemExit, match="numpy stopped"):
            peer.ask("build", "heat", "start.npz", 1, 0.0, ["no such variant"])


def test_the_best_of_each_peer_and_any_near_the_best_of_all_go_on(speed):
    rates = {("a", 1): 100, ("a", 2): 95, ("a", 3): 80, ("b", 1): 50, ("b", 2): 60}
    assert speed.finalists(rates) == [("a", 1), ("a", 2), ("b", 2)]


def test_only_a_whole_run_may_write_the_docs(speed, monkeypatch):
    monkeypatch.setattr(speed.os, "sched_getaffinity", lambda _: {0, 1})
    peers = ["--peers", sys.executable]
    assert speed.parse(peers).whole
    for part in ("--only=heat", "--against=numba", "--rounds=1"):
        assert not speed.parse([*peers, part]).whole


def test_the_page_is_rewritten_between_its_markers_alone(speed, tmp_path):
    report = importlib.import_module("speed_report")
    page, text = tmp_path / "performance.md", (ROOT / "docs/performance.md").read_text("utf-8")
    page.write_text(text, "utf-8")
    rivals = {"devito": ("slow", 5e7), "numba": ("quick", 2e8)}
    results = [
        speed.Result("Work, alone", [1.0, 1.2, 2.0], 1.3, rate=2.4e8, rivals=rivals),
        speed.Result("Memory", [2.5], 3, at_most=True),
    ]
    speed.publish(results, "A note.", tmp_path)
    written = page.read_text("utf-8")
    assert "| 240 | 200, Numba `quick` | 1.20 | 1.00 to 2.00 | at least 1.3: missed |" in written
    assert "| at most 3 |\n\nA note.\n" in written
    assert written.partition(report.BEGIN)[0] == text.partition(report.BEGIN)[0]
    assert written.partition(report.END)[2] == text.partition(report.END)[2]
    assert (tmp_path / report.CHART).read_bytes().startswith(b"\x89PNG")

    page.write_text(unmarked := text.replace(report.END, ""), "utf-8")
    with pytest.raises(SystemExit, match="must hold"):
        speed.publish(results, "", tmp_path)
    assert page.read_text("utf-8") == unmarked
