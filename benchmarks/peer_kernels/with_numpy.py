"""The workloads in NumPy, which is too slow to race, but lets the tests try a peer's side."""

import numpy as np

from peer_kernels.workloads import LAM, G, R

VARIANTS = {"swe": ("roll",), "heat": ("roll",)}


def array_step(work):
    """One step in whole-array style."""

    def heat(q):
        (u,) = q
        s = sum(np.roll(u, 1, ax) + np.roll(u, -1, ax) for ax in range(3))
        return [(1 - 6 * R) * u + R * s]

    def euler(q):
        h, hu, hv = q
        u, v, c = hu / h, hv / h, np.sqrt(G * h)
        p = 0.5 * G * h * h
        out = list(q)
        for ax, un, f in ((1, u, (hu, hu * u + p, hv * u)), (0, v, (hv, hu * v, hv * v + p))):
            s = np.abs(un) + c
            s = np.maximum(s, np.roll(s, -1, ax))
            for k in range(3):
                face = 0.5 * (f[k] + np.roll(f[k], -1, ax) - s * (np.roll(q[k], -1, ax) - q[k]))
                out[k] = out[k] - LAM * (face - np.roll(face, 1, ax))
        return tuple(out)

    def swe(q):
        return tuple(0.5 * (a + b) for a, b in zip(q, euler(euler(q)), strict=False))

    return swe if work == "swe" else heat


def build(work, n, threads, variant):
    step, state = array_step(work), [None]

    def load(q):
        state[0] = q

    def run(steps):
        for _ in range(steps):
            state[0] = step(state[0])

    return load, run, lambda: state[0]
