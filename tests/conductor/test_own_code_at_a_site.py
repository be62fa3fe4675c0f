"""Old Fortran, unedited, over a real sshd and Slurm."""

import pytest

from tests.cluster.servers import make_sshd, slurm, slurm_daemons
from tests.kernels.language.rig import write_spec
from weatherproof.conductor.integrity.verifying import verify

__all__ = ["make_sshd", "slurm", "slurm_daemons"]

pytestmark = pytest.mark.usefixtures("one_ray")

SPEC = """
def damp(q: Cell["K"], dt: Real["s"]) -> Cell["K"]:
    return q / (1 + dt / "s")
"""
TEST_CODE = """
x = axis(cells=4, length=1, boundary=periodic)
dt: Real["s"] = 1
q: Cell["K"] = x * "K"
damped = apply(damp, q, dt)
"""
TESTS = """
cases:
  base: {}
tests:
  halves: {cases: base, require: ["near(damped, q / 2, within=0)"]}
"""
# Its routine is in no module, and has the name of the spec's function.
FILES = {
    "share/machine.F": "      module machine\n      integer, parameter :: rk = 8\n      end\n",
    "share/one.inc": "      PARAMETER (ONE = 1)\n",
    "old physics/damp.f": """\
      SUBROUTINE DAMP(N,DELT,Q)
      USE MACHINE
      IMPLICIT REAL(RK) (A-H,O-Z)
      INCLUDE 'one.inc'
      DIMENSION Q(N)
      DO 10 I=1,N
   10 Q(I) = Q(I)/(ONE+DELT)
      END
""",
    "binding.yaml": """\
spec: damping
kind: rk
functions:
  damp:
    routine: DAMP
    arguments: {N: {size: points}, DELT: dt, Q: {in: q, out: result}}
""",
}


def test_it_is_certified_there_and_verified_here(empty, make_sshd, slurm):
    specs = empty.root / "spec"
    write_spec(specs, "damping", SPEC, kind="component", test_code=TEST_CODE, tests=TESTS)
    for name, text in FILES.items():
        (empty.root / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (empty.root / "mine" / name).write_text(text)
    site = make_sshd(slurm=slurm).site(**slurm.site(), workdir=str(empty.root / "jobs"), slots=2)
    empty.write_sites({"hpc": site})

    verdict = empty.run("damping", sources=["mine"], with_deps=False).file("damping")
    assert (verdict["status"], verdict["site"], verdict["producer"]) == ("pass", "hpc", "external")
    assert verify().findings == ()
