"""A site's fingerprint, and the refusal of compilers that will not do."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conductor import cuda_tools
from weatherproof.cluster.probe import probe, probe_toolchains
from weatherproof.cluster.runtime import describe_cpu
from weatherproof.cluster.tools.cuda import require_cuda
from weatherproof.cluster.tools.cxx import require_cxx
from weatherproof.cluster.tools.fortran import require_fortran
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site, Toolchain


def probe_with(language="fortran", **toolchain):
    site = Site(toolchains={"mine": Toolchain(**toolchain)})
    return asyncio.run(probe("here", site, languages=[language]))


def compiler_at(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(scope="module")
def gfortran():
    return require_fortran(probe_with())


@pytest.fixture
def bare_machine(gfortran, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))


def test_the_real_compiler_is_found_and_the_fingerprint_is_stable(gfortran):
    assert gfortran.family == "gfortran" and Path(gfortran.command).is_absolute()
    assert Path(gfortran.intrinsic_modules, "ieee_arithmetic.mod").exists()
    assert probe_with().fortran == gfortran and probe_with() == probe_with()


def test_no_compiler_is_an_error_only_where_one_is_needed(bare_machine):
    fingerprint = probe_with()
    assert (fingerprint.fortran, fingerprint.toolchain) == (None, "mine")
    with pytest.raises(WeatherproofError, match=r"compiler_missing\]\n.*run `.*gfortran`"):
        require_fortran(fingerprint)
    with pytest.raises(WeatherproofError, match="compiler_missing"):
        probe_with(fortran="gfortran-99")


def test_a_user_who_may_have_no_sudo_is_told_another_way(bare_machine, tmp_path, monkeypatch):
    fingerprint = probe_with()
    compiler_at(tmp_path / "apt-get", "exit 1")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(WeatherproofError, match=r"sudo apt-get.*module load.*micromamba create"):
        require_fortran(fingerprint)


def test_after_setup_lines_the_remedy_is_not_our_own_environment(tmp_path):
    for name in ("bash", "readlink", "chmod"):
        (tmp_path / name).symlink_to(shutil.which(name))
    site = Site(toolchains={"mine": Toolchain(setup=(f"PATH='{tmp_path}'",))})
    (found,) = asyncio.run(probe_toolchains("here", site, {"mine": ["fortran"]}))
    with pytest.raises(WeatherproofError, match="whose `setup` loads one"):
        found.require("fortran")


def test_a_compiler_under_the_virtual_environment_needs_no_path(gfortran, bare_machine, tmp_path):
    private = compiler_at(tmp_path / "gfortran/bin/gfortran", f"exec '{gfortran.command}' \"$@\"")
    assert require_fortran(probe_with()).command == private


def test_a_compiler_that_is_always_killed_is_not_called_broken(tmp_path):
    with pytest.raises(WeatherproofError, match="job_killed"):
        probe_with(fortran=compiler_at(tmp_path / "gfortran", "kill -KILL $$"))


def test_setup_lines_put_a_compiler_on_the_path(gfortran, tmp_path):
    loaded = compiler_at(tmp_path / "bin/f95", f"exec '{gfortran.command}' \"$@\"")
    found = require_fortran(probe_with(setup=(f"PATH='{tmp_path}/bin':$PATH",), fortran="f95"))
    assert found.command == loaded and str(tmp_path / "bin") in found.readable


@pytest.mark.parametrize(
    ("banner", "named"),
    [
        ("GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-22)", "gfortran 8.5.0"),
        ("NAG Fortran Compiler Release 7.2(Shin-Urayasu)", "NAG 7.2"),
    ],
)
def test_an_old_or_foreign_compiler_is_unsupported(tmp_path, banner, named):
    fingerprint = probe_with(fortran=compiler_at(tmp_path / "fc", f"echo '{banner}'"))
    with pytest.raises(WeatherproofError, match=f"{named}.*compiler_unsupported"):
        require_fortran(fingerprint)


@pytest.mark.parametrize("fails_on", ["--version", "-fopenmp"])
def test_a_broken_compiler_is_refused_with_its_complaint(gfortran, tmp_path, fails_on):
    script = f'[ "$1" = {fails_on} ] && {{ echo no libgomp >&2; exit 1; }}\n'
    broken = compiler_at(tmp_path / "fc", f"{script}exec '{gfortran.command}' \"$@\"")
    site = Site(toolchains={"mine": Toolchain(fortran=broken)})
    with pytest.raises(WeatherproofError, match=r"(?s)compiler_broken.*no libgomp"):
        asyncio.run(probe("here", site))
    assert asyncio.run(probe("here", site, languages=())).fortran is None


def test_the_nvcc_from_pip_works_in_a_job():
    wheel = next(Path(sys.prefix).glob("lib/*/site-packages/nvidia/cu*/bin/nvcc"), None)
    if wheel is None:
        pytest.skip("needs the `nvcc` extra, which .ci/run installs")
    found = require_cuda(probe_with("cuda", cuda=str(wheel)))
    assert found.family == "nvcc" and found.version.startswith("13.0.")


@pytest.mark.parametrize("by_setup", [False, True])
def test_nvcc_is_found_under_cuda_home(tmp_path, monkeypatch, by_setup):
    nvcc = cuda_tools.pretend_nvcc(tmp_path / "toolkit")
    # Only what a search needs, so that an nvcc on this machine's own PATH does not come first.
    (tmp_path / "few").mkdir()
    for name in ("bash", "readlink", "chmod", "bwrap"):
        if found := shutil.which(name):
            (tmp_path / "few" / name).symlink_to(Path(found).resolve())
    variables = {"PATH": tmp_path / "few", "CUDA_HOME": tmp_path / "toolkit"}
    lines = tuple(f"export {name}='{value}'" for name, value in variables.items())
    for name, value in () if by_setup else variables.items():
        monkeypatch.setenv(name, str(value))
    assert require_cuda(probe_with("cuda", setup=lines * by_setup)).command == nvcc


@pytest.mark.parametrize(
    ("language", "script", "complaint"),
    [
        ("cuda", "echo 'Cuda compilation tools, release 10.2, V10.2.89'", "10.2.89.*unsupported"),
        ("cxx", "echo 'clang version 7.0.1'", r"clang\+\+ 7.0.1.*unsupported"),
        (
            "cxx",
            "case $* in *-fsan*) echo no libasan >&2; exit 1;; *) echo clang version 15.0;; esac",
            "(?s)sanitizers.*compiler_broken.*no libasan",
        ),
    ],
)
def test_other_compilers_that_will_not_do_are_refused(tmp_path, language, script, complaint):
    require = {"cuda": require_cuda, "cxx": require_cxx}[language]
    with pytest.raises(WeatherproofError, match=complaint):
        require(probe_with(language, **{language: compiler_at(tmp_path / "bin/cc", script)}))
    with pytest.raises(WeatherproofError, match=rf"compiler_missing\]\n.*`{language}`"):
        probe_with(language, **{language: "no-such-compiler"})


@pytest.mark.parametrize(
    ("visible", "name"),
    [(None, "Old, small"), ("1,0", "New"), ("GPU-1a", "New"), ("", None), ("2", None)],
)
def test_the_gpu_is_the_one_that_a_job_would_get(tmp_path, monkeypatch, visible, name):
    cuda_tools.pretend_driver(tmp_path, ("Old, small", "7.5"), ("New", "9.0"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    gpu = asyncio.run(probe("here", Site(executes=("gpu",)), languages=())).machine.gpu
    assert (gpu and gpu.name) == name


def test_the_cpu_is_told_by_its_instructions_and_not_its_clock():
    cpuinfo = "model name\t: Chip\ncpu MHz\t: {}\nflags\t: {}\n".format
    assert describe_cpu(cpuinfo(1000, "sse avx")) == describe_cpu(cpuinfo(3000, "avx sse"))
    assert describe_cpu(cpuinfo(1000, "sse avx")) != describe_cpu(cpuinfo(1000, "sse"))


def test_importing_the_package_does_not_import_ray():
    code = "import sys, weatherproof.cluster.probe, weatherproof.cluster.engine.session;"
    subprocess.run([sys.executable, "-c", code + "assert 'ray' not in sys.modules"], check=True)
