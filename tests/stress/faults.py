"""What a seed stands for, and how each kind of fault is brought about."""

import errno
import os
import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.cluster.leftovers import living, mentioning
from tests.stress.stage import DISKS, FLAWS

_ROLES = {
    "actor": r"ray::|\S*python\S* \S*(setup|default)_worker\.py",
    "ray": r"\S*/(raylet|gcs_server) |/bin/sh -c for f;",
    "job": r"\S*(bwrap|gfortran|f951|/as|as |/ld|collect2|fortitude|\./runner|\./trial)",
    "helper": "",  # watchdogs, ssh, the agent and its commands, Slurm's clients
}
_EARLY = {"run_started": 1, "site_probed": 1, "ray_started": 1, "site_ready": 1}
_MOMENTS = {
    "empty": {"phase_finished": 6, "job_started": 25, "case_finished": 22, "verdict_stored": 2},
    "harness": {"phase_finished": 4, "job_started": 8, "case_finished": 6, "verdict_stored": 1},
    "built": {"tests_fixed": 2, "job_started": 6, "case_finished": 6, "verdict_stored": 1},
}
"""Events, and how many of each a run is sure to have."""
_LOOK_SEC = 0.02


@dataclass(frozen=True)
class Plan:
    seed: int
    kind: str
    """``kill``, ``link`` or ``disk``."""
    what: str
    """The victim's role; ``drop`` or ``silence``; or the disk."""
    site: str
    start: str
    flaw: str
    event: str
    number: int
    delay_sec: float
    """The fault comes so long after that many such events, or else as soon after as it can."""
    lasts_sec: float | None
    """For a disk. None if it is full until the run has ended."""


def draw(seed):
    rng = random.Random(seed)
    kind = rng.choices(("kill", "link", "disk"), (5, 2, 3))[0]
    whats = {"kill": ("conductor", *_ROLES), "link": ("drop", "drop", "silence"), "disk": DISKS}
    sites = {
        "local": 0 if kind == "link" else 12,
        "fabric": 2,
        "openssh": 2,
        "sbatch": 1,
        "srun": 1,
    }
    start = rng.choices(list(_MOMENTS), (1, 3, 6))[0]
    moments = _EARLY | _MOMENTS[start]
    event = rng.choices(list(moments), [count**0.5 for count in moments.values()])[0]
    return Plan(
        seed=seed,
        kind=kind,
        what=rng.choice(whats[kind]),
        site=rng.choices(list(sites), list(sites.values()))[0],
        start=start,
        flaw=rng.choice(list(FLAWS)),
        event=event,
        number=rng.randint(1, moments[event]),
        delay_sec=round(rng.uniform(0, 2) if event in _EARLY else rng.random() ** 3 / 4, 4),
        lasts_sec=rng.choice((None, None, round(rng.random(), 3))) if kind == "disk" else None,
    )


def strike(plan, stage, run):
    """Says what was hit; or gives None, if the run ended before there was anything to hit."""
    rng, attempt = random.Random(plan.seed), {"kill": _kill, "link": _cut, "disk": _fill}[plan.kind]
    run.await_event(plan.event, plan.number)
    pause = plan.delay_sec
    while not run.ends_within(pause):
        if hit := attempt(plan, stage, run, rng):
            return hit
        pause = _LOOK_SEC
    return None


def title(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(" ".join(process.cmdline()).split()) or process.name()
    return ""


def _kill(plan, stage, run, rng):
    victims = []
    with suppress(psutil.NoSuchProcess):  # any of them may end while we look
        command = psutil.Process(run.pid)
        conductor = [command, *command.children()]  # the supervisor, and the child that works
        if plan.what == "conductor":
            victims = conductor
        else:
            # Watchdogs and what runs at a site are not its descendants, but name its folders.
            marked = mentioning(f"{stage.root}/")
            family = {*command.children(recursive=True), *marked} - {*conductor}
            victims = [one for one in family if _role(title(one)) == plan.what]
        if victims := living(sorted(victims, key=lambda one: one.pid)):
            name = title(victim := rng.choice(victims))
            victim.kill()
            return name[:120]
    return None


def _role(name):
    return next(role for role, pattern in _ROLES.items() if re.match(pattern, name))


def _cut(plan, stage, *_):
    if not any(title(one).startswith("sshd") for one in stage.processes()):
        return None
    getattr(stage.sshd.relay, plan.what)()
    return plan.what


def _ballast(stage, disk):
    return stage.disks[disk] / "ballast"


def _fill(plan, stage, *_):
    assert os.path.ismount(stage.disks[plan.what])
    with _ballast(stage, plan.what).open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    if plan.lasts_sec is not None:
        time.sleep(plan.lasts_sec)
        free_the_disks(stage)
    return plan.what


def free_the_disks(stage):
    for disk in DISKS:
        _ballast(stage, disk).unlink(missing_ok=True)
