"""Small models in bash, and the command as a process of its own."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.leftovers import eventually

WEATHERPROOF = str(Path(sys.executable).with_name("weatherproof"))
MASS = {"physics": {"conserved": [{"name": "mass", "tolerance": 1e-6}]}}
HEALTHY = "echo step,mass; echo 0,1; echo 1,1; echo 2,1"
LEAKING = "echo step,mass; echo 0,1; echo 1,1; echo 2,0.5; echo 3,0.25"
FOR_EVER = "while :; do sleep 0.02; done"


def spec(**watch):
    return MASS | {"watch": watch}


def bash(*lines):
    return ["bash", "-c", "\n".join(lines)]


def until(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


def appears(name):
    eventually(Path(name).exists)


def holds(name, text):
    eventually(lambda: Path(name).exists() and text in Path(name).read_text())


def acts(report):
    return [(act.rule, act.action) for act in report.actions]


def troubles(report):
    return [finding.message for finding in report.findings if finding.status == "error"]


def among(processes, words):
    """Those whose command line holds the words."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (words in " ".join(process.cmdline()))
    return found


class Command:
    """``weatherproof watch spec.yaml ...``, writing to the files ``out`` and ``err``."""

    def __init__(self, *words, **options):
        with Path("out").open("wb") as out, Path("err").open("wb") as err:
            self.process = subprocess.Popen(
                [WEATHERPROOF, "watch", "spec.yaml", *map(os.fspath, words)],
                **{"stdout": out, "stderr": err, "start_new_session": True, **options},
            )

    def part(self, words):
        (found,) = among(psutil.Process(self.process.pid).children(recursive=True), words)
        return found

    def wait(self):
        return self.process.wait(90)
