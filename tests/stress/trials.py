"""Carry out a trial with the real command, and write down all that was seen. It judges nothing."""

import json
import random
import re
import subprocess
import tempfile
import threading
import time
from dataclasses import asdict

import weatherproof
from tests.conductor.project import COMMAND
from tests.stress import faults
from tests.stress.stage import FLAWS, STARTS
from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import WeatherproofError

HANG_SEC = 240
LINGERING_SEC = 60
_LINK_TIMEOUT_SEC = 6
_PRUNE = ("gc", "--keep-days", "0")
_ARTIFACTS = "pipelines/*/*/*/*/*"
_EXPECTED = re.compile(r"sshd?: |ssh .* -oControlMaster=yes ")
"""OpenSSH's shared login is meant to outlast a run, and the server's sessions are the server's."""


class Command:
    """One use of ``weatherproof``, which starts at once."""

    def __init__(self, stage, *words):
        self._words, self._deadline = words, time.monotonic() + HANG_SEC
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `finish`)
        self._process = subprocess.Popen(
            [COMMAND, *words, *(("--stdout-format", "jsonl") if words[0] == "run" else ["--json"])],
            cwd=stage.project,
            env=stage.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )
        self.pid, self._events, self._heard = self._process.pid, [], threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self._process.stdout as lines:
            for line in (line for line in lines if line.endswith(b"\n")):
                with self._heard:
                    try:
                        self._events.append(json.loads(line))
                    except ValueError:
                        self._events.append({"event": "garbage", "line": repr(line)})
                    self._heard.notify_all()

    def _count(self, name):
        return sum(event.get("event") == name for event in self._events)

    def await_event(self, name, number):
        with self._heard:
            while self._count(name) < number and not self.ends_within(0):
                self._heard.wait(0.2)

    def ends_within(self, seconds):
        """It has ended once it has said so, or has been going for too long."""
        time.sleep(seconds)
        late = time.monotonic() > self._deadline
        return bool(late or self._count("run_finished") or self._process.poll() is not None)

    def finish(self):
        """``exit`` is None if it hung."""
        try:
            code = self._process.wait(max(self._deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            code = None
            self._process.kill()
            self._process.wait()
        self._reader.join(LINGERING_SEC)
        with self._errors as errors:
            errors.seek(0)
            said = errors.read().decode(errors="replace")
        return {"words": self._words, "exit": code, "events": self._events, "stderr": said}


def fault_trial(stage, seed):
    plan = faults.draw(seed)
    with stage.set(plan.site, plan.start, plan.flaw):
        stage.write_sites(link_timeout_sec=_LINK_TIMEOUT_SEC)
        before, run = _stored(stage), Command(stage, "run", "--all")
        hit = faults.strike(plan, stage, run)
        at_the_fault = _stored(stage)
        struck = run.finish()
        left = _leftovers(stage)
        faults.free_the_disks(stage)
        stage.write_sites()
        stored = _stored(stage) | at_the_fault | before
        return {"plan": asdict(plan), "hit": hit} | _afterwards(stage, [struck], stored, left)


def crowd_trial(stage, seed):
    """Four conductors, and a ``gc`` that would remove all that it may, before and among them."""
    rng = random.Random(seed)
    start, flaw = rng.choices(list(STARTS), (1, 2, 3))[0], rng.choice(list(FLAWS))
    with stage.set("local", start, flaw):
        asked, runs, prunings = ["--all", "--all", "right", "wrong", None], [], []
        rng.shuffle(asked)
        for spec in asked:
            words = ("run", spec) if spec else _PRUNE
            (runs if spec else prunings).append(Command(stage, *words))
            time.sleep(rng.random() / 2)
        rng.choice(runs).await_event("verdict_stored", 1)
        prunings.append(Command(stage, *_PRUNE))
        runs, prunings = ([one.finish() for one in group] for group in (runs, prunings))
        plan = {"seed": seed, "kind": "crowd", "what": "", "site": "local"}
        plan |= {"start": start, "flaw": flaw}
        seen = _afterwards(stage, runs, _stored(stage), _leftovers(stage))
        return {"plan": plan, "hit": "crowd", "prunings": prunings} | seen


def _afterwards(stage, runs, stored, left):
    rerun, root = Command(stage, "run", "--all").finish(), stage.disks["workspace"]
    left += _leftovers(stage)
    left += [f"file {path}" for path in root.glob(".staging/*") if path.is_dir()]
    ids = [event["orchestration_id"] for run in runs for event in run["events"][:1]]
    folders = [root / "orchestrations" / name for name in ids if name]
    return {
        "runs": runs,
        "rerun": rerun,
        "verify": Command(stage, "verify").finish(),
        "ledgers": {folder.name: _ledger(folder) for folder in folders if folder.exists()},
        "stored": stored,
        "kept": _stored(stage),
        "left": left,
    }


def _ledger(folder):
    """Verified in this process, which saves the start of one more."""
    try:
        found = weatherproof.verify(folder.name, workspace=folder.parents[1])
        faults = [one.message for one in found.findings if one.status in ("fail", "warn")]
    except WeatherproofError as error:
        faults = [str(error)]
    lines = (folder / "ledger.jsonl").read_bytes().split(b"\n")[:-1]
    return {"faults": faults, "times": [json.loads(line)["time"] for line in lines]}


def _stored(stage):
    """Each source, binary, case and verdict, with a stamp that any rewriting would change."""
    found = {}
    for folder in (root := stage.disks["workspace"]).glob(_ARTIFACTS):
        files = (path.stat() for path in sorted(folder.rglob("*")))
        stamp = content_id(*(f"{one.st_ino} {one.st_size} {one.st_mtime_ns}" for one in files))
        one = {"stamp": stamp, "spec_id": folder.parents[3].name}
        found[str(folder.relative_to(root))] = one
        if folder.parent.name == "runs":
            one["status"] = json.loads((folder / "verdict.json").read_text())["status"]
        elif folder.parent.name == "cases":
            one["made"] = json.loads((folder / "case_meta.json").read_text())["files"]["case.bin"]
        elif folder.parent.name == "binary":
            one["made"] = folder.name
    return found


def _leftovers(stage):
    """Processes, allocations and files that are still there after a generous while."""
    deadline = time.monotonic() + LINGERING_SEC
    while True:
        names = (faults.title(one) for one in stage.processes())
        left = [f"process {name[:200]}" for name in names if not _EXPECTED.match(name)]
        if not left and stage.sshd and stage.slurm:
            left = [f"allocation {job} {state}" for job, state in stage.slurm.jobs().items()]
        if not left or time.monotonic() > deadline:
            break
        time.sleep(0.1)
    files = (path for disk in ("workdir", "tmp") for path in stage.disks[disk].iterdir())
    return left + [f"file {path}" for path in files if path.name != "ballast"]
