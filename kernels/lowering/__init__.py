"""From a program to a plan of loop nests, for any compiled target. No pass reorders arithmetic."""

from collections.abc import Mapping

from weatherproof.kernels.lowering.halos import fit_halos
from weatherproof.kernels.lowering.inline import inline
from weatherproof.kernels.lowering.opaque import Served
from weatherproof.kernels.lowering.plan import Plan
from weatherproof.kernels.lowering.reusing import reuse_terms
from weatherproof.kernels.lowering.schedule import schedule
from weatherproof.schemas.graph import Program
from weatherproof.schemas.targets import Lowering


def lower(program: Program, options: Lowering, calls: Mapping[int, Served] | None = None) -> Plan:
    """``calls`` are the instances that routines serve. Every other is inlined."""
    flat = inline(program, calls or {}, fuse_stages=options.fuse_stages)
    actions = reuse_terms(schedule(flat, program.topology, options), program.topology, options)
    return fit_halos(program, flat, actions)
