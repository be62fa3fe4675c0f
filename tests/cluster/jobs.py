"""Small jobs for the tests of leases, and a process that holds a lease until it is killed."""

import asyncio
import itertools
import os
import subprocess
import sys
from contextlib import contextmanager

from weatherproof.schemas.jobs import Job

# A child, a daemon in a session of its own, and an orphan with no environment.
BROOD = "sleep 600 & (setsid sleep 600 &); (env -i sleep 600 &); echo ready >flag"
AWKWARD_FOLDER = 'it\'s a "work" $dir %j\\ é*!'
_NUMBERS = itertools.count(100_000)
_HOLDER = """
import asyncio, os
from weatherproof.cluster.lease import Job, Site, open_lease
name, site = "there", Site.model_validate_json(os.environ["SITE"])
if site.transport == "ray":  # the name is its nodes' label
    from weatherproof.cluster.engine.session import open_engine
    asyncio.run(open_engine(address="default", dashboard=False, workers=0).start())
    name = "here"
lease = open_lease(name, site, claim="mine")
asyncio.run(lease.run(Job.model_validate_json(os.environ["JOB"])))
"""


def job(*scripts, **fields):
    commands = tuple(("sh", "-c", script) for script in scripts)
    return Job(**{"job_id": f"j{next(_NUMBERS)}", "kind": "run", "commands": commands, **fields})


async def until(condition):
    """For use under a timeout. Unlike ``eventually``, it lets a lease keep its pulse."""
    while not condition():
        await asyncio.sleep(0.1)


async def until_ready(lease, job_id):
    while not await lease.read(job_id, "flag", 0):
        await asyncio.sleep(0.01)


async def start_brood(lease, **fields):
    brood = job(f"{BROOD}; wait", **fields)
    await lease.start(brood)
    await until_ready(lease, brood.job_id)
    return brood.job_id


@contextmanager
def holder(site):
    """Runs a brood under the claim ``mine``, and gets SIGKILL on the way out."""
    variables = {"SITE": site.model_dump_json(), "JOB": job(f"{BROOD}; wait").model_dump_json()}
    with subprocess.Popen([sys.executable, "-c", _HOLDER], env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.kill()
