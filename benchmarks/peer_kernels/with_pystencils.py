"""The workloads in pystencils, which builds with fast-math."""

import numpy as np
import pystencils as ps
import sympy as sp
from pystencils.jit import CpuJit

from peer_kernels.workloads import LAM, STAR, G, R, halo_driver, symbolic_divergence

VARIANTS = {
    "swe": ("split", "fused", "fused-auto", "split-auto"),
    "heat": ("simd", "nt", "nt-block", "auto"),
}


def ghosted(n, dims, count):
    """Arrays with one ghost layer whose interior rows start on a cache line."""
    ld, arrays = (n + 2 + 7) // 8 * 8, []
    size = (n + 2) ** (dims - 1) * ld
    for k in range(count):
        raw = np.ones(size + 1024)
        start = (-(raw.ctypes.data // 8) - 1) % 512 + 40 * (k % 12)  # staggered within a page
        arrays.append(
            raw[start : start + size].reshape((n + 2,) * (dims - 1) + (ld,))[..., : n + 2]
        )
    return arrays


def build(work, n, threads, variant):
    def compile_kernel(assignments, ghosts=1):
        cfg = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, ghost_layers=ghosts)
        cfg.jit = CpuJit(objcache=None)  # default flags: -Ofast -march=native
        cfg.cpu.openmp.enable = threads > 1
        cfg.cpu.openmp.num_threads = threads
        if "auto" not in variant:  # explicit AVX2 intrinsics
            cfg.cpu.vectorize.enable = True
            cfg.cpu.vectorize.assume_inner_stride_one = True
            cfg.cpu.vectorize.assume_aligned = cfg.cpu.vectorize.use_nontemporal_stores = (
                "nt" in variant and ghosts == 1
            )
        if "block" in variant:
            cfg.cpu.loop_blocking = (None, 32, None)
        return ps.create_kernel(assignments, cfg).compile()

    field = ps.Field.create_from_numpy_array
    if work == "heat":
        a, b = ghosted(n, 3, 2)
        u, v = field("u", a), field("v", b)
        around = sum(u.neighbor(ax, k) for ax in range(3) for k in (-1, 1))
        kernel = compile_kernel([ps.Assignment(v.center, (1 - 6 * R) * u.center + R * around)])
        return halo_driver([a], [b], lambda s, d: kernel(u=s[0], v=d[0]))

    arrays, split = ghosted(n, 2, 8), "split" in variant
    names = ["h", "hu", "hv", "k", "ku", "kv", "r", "c"]
    *f, r, c = [field(s, arrays[0]) for s in names]
    q = {o: [g[o] for g in f[:3]] for o in STAR}
    if split:
        h = f[0].center
        cell = compile_kernel(
            [ps.Assignment(r.center, 1 / h), ps.Assignment(c.center, sp.sqrt(G * h))], 0
        )
        aux, head = {o: (r[o], c[o]) for o in STAR}, []
    else:
        aux = {o: sp.symbols(f"r{i} c{i}") for i, o in enumerate(STAR)}
        head = [
            ps.Assignment(s, e)
            for o in STAR
            for s, e in zip(aux[o], (1 / q[o][0], sp.sqrt(G * q[o][0])), strict=False)
        ]
    div = symbolic_divergence(q, aux, lambda a, b: sp.Max(a, b, evaluate=False))

    def stage(second):
        values = [q[0, 0][k] - 0.5 * LAM * div[k] for k in range(3)]
        body = [
            ps.Assignment(g.center, 0.5 * (g.center + v) if second else v)
            for g, v in zip(f[3:], values, strict=False)
        ]
        kernel = compile_kernel(ps.simp.sympy_cse(ps.AssignmentCollection(body, head)))

        def sweep(src, dst):
            if split:
                cell(h=src[0], r=arrays[6], c=arrays[7])
            kernel(**dict(zip(names, src + dst + arrays[6:], strict=False)))

        return sweep

    return halo_driver(arrays[:3], arrays[3:6], stage(False), stage(True))
