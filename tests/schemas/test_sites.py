"""Reading sites.yaml, and placing targets."""

import os
from pathlib import Path

import pytest

from weatherproof.schemas.capacity import usable_cores, usable_memory
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site, load_sites

CENTRE = """\
sites_version: 1
sites:
  hpc:
    host: me@login-node
    workdir: jobs
    executes: [cpu]
    scheduler: slurm
    scheduler_directives: ["--partition=short"]
    queue_timeout_sec: 3600
    slots: 16
    toolchains:
      gnu: {setup: ["module load gcc/13"], fortran: gfortran}
      intel: {setup: ["module load oneapi"], fortran: ifx}
    transport: fabric
  local: {executes: [cpu], workdir: jobs}
  gpu_node: {transport: ray, executes: [gpu]}
targets:
  fortran_cpu: [hpc, local]
  cpp_gpu: gpu_node
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "sites.yaml").write_text(text)
        return load_sites(tmp_path / "sites.yaml")

    return write_and_load


def test_the_file_in_the_current_folder_is_optional(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_sites(None).place("fortran_cpu", "cpu", None) == ("local",)
    assert load_sites(None).sites["local"].slots is None
    with pytest.raises(WeatherproofError, match=r"sites\.yaml"):
        load_sites(Path("sites.yaml"))
    Path("sites.yaml").write_text(CENTRE)
    assert list(load_sites(None).sites) == ["hpc", "local", "gpu_node"]


def test_the_shipped_file_is_valid():
    assert load_sites(Path(__file__).parents[2] / "sites.yaml").sites["local"].is_local


def test_only_a_local_workdir_starts_at_the_file(load, tmp_path):
    sites = load(CENTRE).sites
    assert (sites["local"].workdir, sites["hpc"].workdir) == (str(tmp_path / "jobs"), "jobs")


@pytest.mark.parametrize(
    ("written", "pieces"),
    [
        ("$SCRATCH", ["", "SCRATCH", ""]),
        ("/scratch/${USER}_$$/$site", ["/scratch/", "USER", "_$/", "site", ""]),
        ("jobs/$USER", ["HERE/jobs/", "USER", ""]),
        ("~/$USER", ["HERE/home/", "USER", ""]),
        ("~", ["HERE/home"]),
    ],
)
def test_a_workdir_keeps_its_variables_and_gains_none(tmp_path, monkeypatch, written, pieces):
    (here := tmp_path / "$PROJECT").mkdir()
    monkeypatch.setenv("HOME", str(here / "home"))
    (here / "sites.yaml").write_text(f"sites: {{a: {{workdir: '{written}'}}}}")
    found = load_sites(here / "sites.yaml").sites["a"].workdir_pieces()
    assert found == [piece.replace("HERE", str(here)) for piece in pieces]


def test_a_directive_that_only_resembles_a_reserved_one_is_taken(load):
    load(CENTRE.replace("--partition=short", "--wait-all-nodes=1 --exclusive -A ocean"))


def test_placement(load):
    sites = load(CENTRE)
    assert sites.place("fortran_cpu", "cpu", None) == ("hpc", "local")
    assert sites.place("fortran_cpu", "cpu", "hpc") == ("hpc",)
    assert sites.place("numpy_cpu", "cpu", None) == ("local",)
    assert sites.place("cupy_gpu", "gpu", None) == ("gpu_node",)
    with pytest.raises(WeatherproofError, match=r"site_unknown\]\n.*did you mean `local`"):
        sites.place("fortran_cpu", "cpu", "locl")
    with pytest.raises(WeatherproofError, match=r"site_unsuitable\]\n.*`gpu_node`"):
        sites.place("cpp_gpu", "gpu", "local")
    with pytest.raises(WeatherproofError, match="site_unsuitable"):
        load("sites: {local: {}}").place("cpp_gpu", "gpu", None)


def test_a_mistyped_target_is_refused(load):
    load(CENTRE).check_targets(["fortran_cpu", "cpp_gpu"])
    with pytest.raises(WeatherproofError, match="did you mean `cpp_gpu`"):
        load(CENTRE.replace("cpp_gpu", "cp_gpu")).check_targets(["fortran_cpu", "cpp_gpu"])


def test_toolchains(load):
    hpc = load(CENTRE).sites["hpc"]
    assert hpc.toolchain()[0] == "gnu" and hpc.toolchain("intel")[1].fortran == "ifx"
    assert Site().toolchain()[0] == Site().toolchain("default")[0] == "default"
    with pytest.raises(WeatherproofError, match="did you mean `intel`"):
        hpc.toolchain("intl")


@pytest.mark.parametrize(
    ("right", "wrong", "line", "said"),
    [
        ("sites_version: 1", "sites_version: 2", 1, "format_too_new"),
        ("slots: 16", "slot: 16", 10, "did you mean `slots`"),
        ("slots: 16", "partition: short", 10, "as in `scheduler_directives"),
        ("slots: 16", "modules: [gcc]", 10, "as in `toolchains"),
        ("    workdir: jobs", "    workdir: /scratch/$(id -un)", 5, "starts no variable"),
        ("    workdir: jobs", "    workdir: ${SCRATCH:-/tmp}", 5, "starts no variable"),
        ("fortran: ifx", "fortran: $FC", 12, "not be expanded"),
        ("slots: 16", "slots: 0", 10, "greater than 0"),
        ("scheduler: slurm", "scheduler: slrum", 7, "did you mean `slurm`"),
        ("me@login-node", "-oProxyCommand=x", 4, "not an ssh destination"),
        ("host: me@login-node", "python: python3", 14, "no `host` to reach"),
        ("scheduler: slurm", "scheduler: none", 8, "no scheduler to go to"),
        ("--partition=short", "#SBATCH -p short", 8, "no option"),
        ("--partition=short", "-p short --output=log", 8, "cannot be honoured"),
        ("--partition=short", "--out=log", 8, "cannot be honoured"),
        ("--partition=short", "-Jmine", 8, "cannot be honoured"),
        ("[hpc, local]", "[hpc, locl]", 18, "did you mean `local`"),
        ("[hpc, local]", "[]", 18, "sites_invalid"),
        ("  hpc:", "  ../hpc:", 3, "sites_invalid"),
    ],
)
def test_a_mistake_is_shown_at_its_line(load, right, wrong, line, said):
    with pytest.raises(WeatherproofError, match=said) as raised:
        load(CENTRE.replace(right, wrong))
    assert raised.value.problem.location.line == line


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "350000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("1:cpu:/unseen", {"cpu/cpu.cfs_quota_us": "2000", "cpu/cpu.cfs_period_us": "1000"}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 8),
    ],
)
def test_usable_cores_honour_affinity_and_quota(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a", "memory/a/memory.limit_in_bytes")],
)
def test_usable_memory_honours_a_cap_on_any_group_above(tmp_path, membership, file):
    tree = {f"sys/fs/cgroup/{file}": "1000000", "sys/fs/cgroup/a/b/memory.max": "max"}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_memory(tmp_path) == 1_000_000 < usable_memory(tmp_path / "no groups")
