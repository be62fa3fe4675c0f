"""The workloads in Devito."""

import devito as dv
import numpy as np

from peer_kernels.workloads import LAM, STAR, G, R, symbolic_divergence

VARIANTS = {"swe": ("fused", "cire", "split"), "heat": ("noblock", "autotune", "default")}


def build(work, n, threads, variant):
    dv.configuration["log-level"] = "ERROR"
    dv.configuration["language"] = "openmp" if threads > 1 else "C"
    dims = 2 if work == "swe" else 3
    grid = dv.Grid(shape=(n,) * dims, dtype=np.float64)
    t, space = grid.stepping_dim, grid.dimensions

    def periodic(f, when):
        eqs = []
        for ax in range(dims):
            for ghost, source in ((-1, n - 1), (n, 0)):
                at = [f[(when, *space[:ax], i, *space[ax + 1 :])] for i in (ghost, source)]
                eqs.append(dv.Eq(*at))
        return eqs

    if work == "heat":
        u = dv.TimeFunction(name="u", grid=grid, space_order=2)
        around = sum(u.subs(d, d + k * d.spacing) for d in space for k in (-1, 1))
        eqs = [*periodic(u, t), dv.Eq(u.forward, (1 - 6 * R) * u + R * around)]
        fields = [u]
    else:
        y, x = space

        def new(*names):
            return [
                dv.TimeFunction(name=s, grid=grid, space_order=2, save=dv.Buffer(1)) for s in names
            ]

        def stage(src, dst, base):
            eqs = [e for f in src for e in periodic(f, t)]
            q = {o: [f[t, y + o[0], x + o[1]] for f in src] for o in STAR}
            if variant == "split":
                eqs += [dv.Eq(r, 1 / src[0]), dv.Eq(c, dv.sqrt(G * src[0]))]
                eqs += periodic(r, t) + periodic(c, t)
                aux = {o: [f[t, y + o[0], x + o[1]] for f in (r, c)] for o in STAR}
            else:
                aux = {o: (1 / q[o][0], dv.sqrt(G * q[o][0])) for o in STAR}
            div = symbolic_divergence(q, aux, lambda a, b: dv.Max(a, b, evaluate=False))
            for k in range(3):
                value = q[0, 0][k] - 0.5 * LAM * div[k]
                eqs.append(dv.Eq(dst[k], 0.5 * (dst[k] + value) if base else value))
            return eqs

        fields, mid, (r, c) = new("h", "hu", "hv"), new("k", "ku", "kv"), new("rh", "cs")
        eqs = stage(fields, mid, False) + stage(mid, fields, True)

    options = {"cire": {"cire-mingain": 1, "blockrelax": True}, "noblock": {"blocklevels": 0}}
    op = dv.Operator(eqs, opt=("advanced", options.get(variant, {})))
    args, level = ({"nthreads": threads} if threads > 1 else {}), [0]

    def load(q):
        for f, a in zip(fields, q, strict=True):
            f.data[:] = a

    if variant in ("autotune", "cire"):
        load([1] * len(fields))
        tuned = op.arguments(time_M=9, autotune=("aggressive", "destructive"), **args)
        args.update({k: v for k, v in tuned.items() if "blk" in k and k.endswith("size")})

    def run(steps):
        op.apply(time_m=0, time_M=steps - 1, **args)
        level[0] = steps % 2

    def fetch():
        return [np.asarray(f.data[0 if work == "swe" else level[0]]) for f in fields]

    return load, run, fetch
