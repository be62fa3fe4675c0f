"""How the suite runs: its order, its marker, and which tests may not be skipped."""

import gc
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

_A_TOOL = re.compile(r"nvcc|nvrtc|cupy|g\+\+", re.IGNORECASE)
_CLUSTER = "ray_cluster"
"""The tests that use this fixture form one group. Each file's other tests form another."""
_LONGEST = (
    _CLUSTER,
    "conductor/test_running.py",  # it certifies the library, for which others would wait
    "cluster/test_lease.py",
    "conductor/test_sites.py",
    "cluster/test_faults.py",
    "kernels/cuda/test_library.py",
    "conductor/test_interruptions.py",
    "stress/test_stress.py",
    "conductor/test_clustering.py",
    "kernels/fortran/test_library.py",
    "cluster/test_engine.py",
    "conductor/test_dashboard.py",
    "test_docs.py",
)


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "exhaustive: one more variant of what is tested already, which only `make test-all` runs",
    )
    gc.set_threshold(50_000)  # as the command does
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, in every process
    # A shell makes a background job ignore Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _expose_private_gfortran(config)


def _expose_private_gfortran(config):
    """Tests call gfortran by name, and set-up may have put it off the PATH, beside another gcc."""
    private = Path(sys.prefix, "gfortran/bin/gfortran")
    if private.exists() and not hasattr(config, "workerinput"):  # a worker inherits the PATH
        folder = tempfile.TemporaryDirectory(prefix="gfortran-")
        config.add_cleanup(folder.cleanup)
        Path(folder.name, "gfortran").symlink_to(private)
        os.environ["PATH"] = f"{folder.name}:{os.environ['PATH']}"


@pytest.fixture(scope="session")
def working_sandbox(tmp_path_factory):
    """Code that a model wrote runs nowhere else."""
    from weatherproof.cluster.sandbox import find_sandbox

    sandbox = find_sandbox(tmp_path_factory.mktemp("sandbox"))
    if sandbox.bubblewrap is None:
        pytest.skip(f"needs the sandbox, and there is {sandbox.description}")


@pytest.fixture(scope="session")
def system_gfortran():
    """A job at another site, or after `setup` lines, sees neither our PATH nor our environment."""
    from weatherproof.cluster.toolchain import FIXED

    if shutil.which("gfortran", path=FIXED["PATH"]) is None:
        pytest.skip(f"needs a gfortran in {FIXED['PATH']}")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The longest groups first, so that no worker is left with one when the others have done."""
    gc.freeze()  # what has been imported and collected stays to the end
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            file = item.nodeid.partition("::")[0].removeprefix("tests/")
            item.add_marker(
                pytest.mark.xdist_group(_CLUSTER if _CLUSTER in item.fixturenames else file)
            )
    places = {name: place for place, name in enumerate(_LONGEST)}
    items.sort(key=lambda item: places.get(_group(item), len(places)))


def _group(item):
    return item.get_closest_marker("xdist_group").args[0]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Even an idle cluster takes a tenth of a core."""
    try:
        return (yield)
    finally:
        module = sys.modules.get("tests.cluster.ray_cluster")  # a device's tests cannot import it
        if module and nextitem and nextitem.path != item.path and _group(nextitem) != _CLUSTER:
            module.close_shared_cluster()


def _refuse_to_skip(report):
    """``.ci/run`` installs the CUDA tools, so there a test skipped for lack of one fails."""
    if report.skipped and isinstance(report.longrepr, tuple):  # an xfail is no tuple
        reason = report.longrepr[2]
        if os.environ.get("WEATHERPROOF_REQUIRE_CUDA_TOOLS") and _A_TOOL.search(reason):
            report.outcome, report.longrepr = "failed", f"no CUDA tool may be absent. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _refuse_to_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_to_skip((yield))
