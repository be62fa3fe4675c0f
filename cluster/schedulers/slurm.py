"""Slurm, by ``sbatch`` or by ``srun``: one task on one node, which holds all of a lease's jobs."""

import re

from weatherproof.cluster.schedulers.scheduler import Scheduler

_ASKS_FOR_CORES = re.compile(r"-c|--cpus-per-(task|gpu)")


class _Slurm(Scheduler):
    DEFAULT_WORKDIR = "~/.cache/weatherproof/jobs"  # the nodes do not share a temporary folder
    BATCH_SOURCES = ("slurm.sh", "slurm_batch.sh")
    JOB_ID = r"[1-9][0-9]*(_[0-9]+)?"

    def options(self) -> list[str]:
        words = self.directives()
        if self.site.slots and not any(map(_ASKS_FOR_CORES.match, words)):
            words.append(f"--cpus-per-task={self.site.slots}")
        return [*words, "--nodes=1", "--ntasks=1", "--chdir=/"]

    def allocation(self, variables: dict[str, str]) -> tuple[str | None, int | None]:
        cores = variables.get("SLURM_CPUS_ON_NODE", "")
        return variables.get("SLURM_JOB_ID"), int(cores) if cores.isdigit() else None


class Srun(_Slurm):
    SOURCES = ("host.sh", "slurm.sh", "srun.sh")


class Sbatch(_Slurm):
    SOURCES = ("host.sh", "slurm.sh", "mailbox.sh", "sbatch.sh")
    KEEPS_ITS_PLACE = True

    def options(self) -> list[str]:
        return [*super().options(), "--no-requeue", "--output=/dev/null"]
