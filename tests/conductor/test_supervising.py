"""Only an exit code that a command has chosen can read as a verdict."""

import json
import os
import signal
import subprocess
import sys

import pytest

_SUPERVISED = """
import os, select, signal, sys
from weatherproof.conductor.supervising import supervised
signal.signal(signal.SIGINT, signal.default_int_handler)
def work():
    {}
sys.exit(supervised(work, lambda error: print(error, flush=True)))
"""
_COUNTING = """heard, relayed = [], signal.getsignal(signal.SIGURG)
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    signal.signal(signal.SIGURG, lambda *_: (relayed(), os.write(1, b"%d" % len(heard))))
    os.write(1, b"0")
    while True: select.select([], [], [], 0.01)"""
_AS_RAY_DOES = """
import os, weatherproof
from weatherproof.conductor.cli import main
weatherproof.run = lambda *_, **__: os._exit(1)
main()
"""


def python(program, *words):
    argv = [sys.executable, "-c", program, *words]
    return subprocess.run(argv, capture_output=True, text=True, check=False, timeout=300)


@pytest.mark.parametrize(
    ("work", "code", "said"),
    [
        ("return 1", 1, ""),
        ("os._exit(0)", 3, "exit code 0 [conductor_lost]"),
        ("os.kill(os.getpid(), 9)", 3, "memory is short"),
    ],
)
def test_an_ending_is_passed_on_only_if_it_was_chosen(work, code, said):
    done = python(_SUPERVISED.format(work))
    assert (done.returncode, done.stderr) == (code, "")
    assert said in done.stdout and bool(said) == bool(done.stdout)


def test_an_interrupt_arrives_once_and_the_child_dies_with_its_parent():
    argv = [sys.executable, "-c", _SUPERVISED.format(_COUNTING)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert process.stdout.read(1) == b"0"
            os.killpg(process.pid, signal.SIGINT)
            assert process.stdout.read(1) == b"1"
            process.send_signal(signal.SIGINT)
            assert process.stdout.read(1) == b"2"
        finally:
            process.kill()
        assert process.communicate(timeout=300)[0] == b""


def test_a_run_that_ray_ends_is_no_warning():
    done = python(_AS_RAY_DOES, "run", "--all", "--stdout-format", "jsonl")
    last = json.loads(done.stdout)
    assert done.returncode == 3 and "Ray does that" in done.stderr
    assert (last["event"], last["problem"]["reason"]) == ("run_finished", "conductor_lost")
