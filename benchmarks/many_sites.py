"""Measure how quickly a remote run is stopped, and what a job costs. Run it as root, when idle:

    python -m venv /tmp/peers && /tmp/peers/bin/pip install reframe-hpc
    .venv/bin/python benchmarks/many_sites.py --peers /tmp/peers/bin/python

It starts the sshd and the Slurm of the tests, on loopback. It exits with 1 on a miss.
"""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

from scoring import score
from watching import stop_latency

from weatherproof.cluster.probe import probe
from weatherproof.conductor.sites.crew import Crew
from weatherproof.conductor.sites.dispatch import Dispatcher
from weatherproof.conductor.store.ledger import Ledger
from weatherproof.conductor.store.workspace import Workspace
from weatherproof.schemas.jobs import Job
from weatherproof.schemas.sites import Site

JOBS = 200
REFRAME_TEST = """\
import reframe as rfm
import reframe.utility.sanity as sn


@rfm.simple_test
class Trivial(rfm.RunOnlyRegressionTest):
    number = parameter(range({count}))
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "true"
    sanity_patterns = sn.assert_true(True)
"""


def stopping(options):
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    from tests.cluster.slurm import Slurm
    from tests.cluster.sshd import Sshd

    ways = [
        ("Fabric", "fabric", "none", 1000),
        ("OpenSSH", "openssh", "none", 1000),
        ("Fabric and srun", "fabric", "slurm-srun", 1000),
        ("Fabric and sbatch", "fabric", "slurm", 5000),
    ]
    with Slurm() as slurm, Sshd(slurm=slurm) as sshd:
        for name, transport, scheduler, target in ways:
            site = sshd.site(transport, scheduler=scheduler, workdir=str(Path("jobs").absolute()))
            Path("sites.yaml").write_text(json.dumps({"sites": {"far": site}}))
            latencies = [1e3 * stop_latency(2000 + 97 * n) for n in range(options.rounds)]
            yield f"a bad frame to a dead process, by {name} (ms)", latencies, "<=", target


async def _ours():
    """Seconds for each job, through a real site actor and the sandbox, once Ray is up."""
    site = Site()
    machine = (await probe("local", site, languages=())).machine
    job = Job(job_id="", kind="run", commands=(("true",),))
    with Workspace(Path("workspace")) as workspace:
        ledger = Ledger(workspace, None, command="run", specs=(), targets=())
        crew = Crew({"local": site}, ledger, "benchmark", None, dashboard=False)
        dispatcher = Dispatcher("local", crew, ledger, site.link_timeout_sec)

        async def one():
            async with dispatcher.pace.cases:
                result = await dispatcher.run(job, machine, lambda _: None)
            if result.ending != "finished":
                raise RuntimeError(f"a trivial job ended as {result}")

        try:
            await one()
            began = time.perf_counter()
            await asyncio.gather(*(one() for _ in range(JOBS)))
            return (time.perf_counter() - began) / JOBS
        finally:
            await dispatcher.close()
            await crew.close()


def _reframe(python):
    """Seconds for each job, less the time of a run with only one."""

    def timed(count):
        Path("trivial.py").write_text(REFRAME_TEST.format(count=count))
        argv = [python.with_name("reframe"), "-c", "trivial.py", "-r", "--prefix", "reframe"]
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(Path.cwd()), "RFM_AUTODETECT_FQDN": "0"}
        began = time.perf_counter()
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, env=environment)
        return time.perf_counter() - began

    timed(1)  # the first run also examines the machine
    return (timed(JOBS + 1) - timed(1)) / JOBS


def overhead(options):
    pairs = [(asyncio.run(_ours()), _reframe(options.peers)) for _ in range(options.rounds)]
    yield f"each of {JOBS} trivial local jobs (ms)", [1e3 * ours for ours, _ in pairs], "<=", 15
    yield "the same under ReFrame (ms)", [1e3 * theirs for _, theirs in pairs], None, None
    yield "ReFrame's time over ours", [theirs / ours for ours, theirs in pairs], None, None


if __name__ == "__main__":
    score(__doc__, (stopping, overhead), needing_peers=overhead)
