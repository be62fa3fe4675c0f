"""A user's project in a temporary folder, driven through the API or the real command."""

import json
import re
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

import weatherproof
from weatherproof.conductor.planning.catalog import LIBRARY

COMMAND = str(Path(sys.executable).with_name("weatherproof"))

# A Ray worker takes the title of its class, or of the last call that it began.
SITE_ACTOR = r"ray::(SiteActor|hold|queue|build|run|stop|cancel)"
CRITIC_ACTOR = r"ray::(CriticActor|watch|judge)"
RUNNER = r"\./runner"

SLOW_LEAK = """\
---
spec_id: slow_leak
spec_kind: problem
spec_version: 1.0.0
---
# A long run that starts to leak

```python spec
nx: Int = 200000
steps: Int = 1000000
good_for: Int = 1000
x = axis(cells=nx, length=1, boundary=periodic)
u: State[Cell["1"]] = 2 + sin(2 * pi * x)

def step(u, t, dt, n):
    return (u[i - 1] + u[i + 1]) / 2 * where(n < good_for, 1, 0.999)

integrate(step, steps=steps, dt=0.5 * "s")
conserved(mass=integral(u))
```
"""
SLOW_LEAK_TESTS = """\
```yaml
cases:
  long: {CASE}
tests:
  keeps_mass:
    cases: long
    require: [drift(mass) <= 1e-9]
```
"""


@dataclass
class Run:
    result: weatherproof.RunResult
    events: list

    @property
    def statuses(self):
        return {node.spec_id: node.status for node in self.result.nodes}

    def named(self, event):
        return [one for one in self.events if one.event == event]

    def did(self, phase):
        return {event.spec_id for event in self.named("phase_started") if event.phase == phase}

    def path(self, spec_id):
        return next(node.path for node in self.result.nodes if node.spec_id == spec_id)

    def file(self, spec_id, name="verdict.json"):
        return json.loads((self.path(spec_id) / name).read_text())

    def test(self, spec_id, name):
        return next(test for test in self.file(spec_id)["tests"] if test["name"] == name)


@dataclass
class Project:
    root: Path
    started: list = field(default_factory=list)

    @property
    def workspace(self):
        return self.root / "workspace"

    def adopt(self, spec_id):
        """Copy a library spec into the project, where it takes the library's place."""
        (source,) = LIBRARY.glob(f"*/{spec_id}")
        return Path(shutil.copytree(source, self.root / "spec" / spec_id))

    def edit(self, spec_id, old, new, file="controlled_spec.md"):
        """Give the line that was changed."""
        folder = self.root / "spec" / spec_id
        path = (folder if folder.exists() else self.adopt(spec_id)) / file
        text = path.read_text()
        assert text.count(old) == 1, f"{old!r} stands {text.count(old)} times in {path}"
        path.write_text(text.replace(old, new))
        return text[: text.index(old)].count("\n") + 1

    def write_slow_leak(self, case=""):
        folder = self.root / "spec" / "slow_leak"
        folder.mkdir(parents=True)
        (folder / "controlled_spec.md").write_text(SLOW_LEAK)
        (folder / "tests.md").write_text(SLOW_LEAK_TESTS.replace("CASE", case))
        (folder / "deps.yaml").write_text("spec_id: slow_leak\nspec_kind: problem\n")

    def write_target(self, name, line):
        path = self.root / "spec" / "targets" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"target: {name}\nbackend: fortran\n{line}\n")

    def write_sites(self, sites, **targets):
        (self.root / "sites.yaml").write_text(json.dumps({"sites": sites, "targets": targets}))

    def run(self, *args, listener=None, **options):
        events = []

        def hear(event):
            events.append(event)
            if listener:
                listener(event)

        return Run(weatherproof.run(*args, on_event=hear, **options), events)

    def command(self, *args, **options):
        return subprocess.run(
            [COMMAND, *args], capture_output=True, text=True, check=False, timeout=300, **options
        )

    def start(self, *args):
        process = subprocess.Popen(
            [COMMAND, *args, "--stdout-format", "jsonl"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        deadline = threading.Timer(300, process.kill)  # so that a hang fails, and only its test
        deadline.daemon = True
        deadline.start()
        return process


def read_until(process, wanted):
    events = []
    for line in process.stdout:
        events.append(json.loads(line))
        if wanted(events):
            return events
    raise AssertionError(f"the run ended first: {process.stderr.read()}")


def to_the_end(process):
    return read_until(process, lambda events: events[-1]["event"] == "run_finished")


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def titled(pattern, processes):
    """Those whose command line starts so. Any process may end while we look."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if re.match(pattern, " ".join(process.cmdline())):
                found.append(process)
    return found
