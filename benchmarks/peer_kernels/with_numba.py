"""The workloads in Numba, with fast-math."""

import numba as nb
import numpy as np

from peer_kernels.workloads import LAM, G, R, halo_driver

VARIANTS = {"swe": ("rows", "fused"), "heat": ("plain", "block")}


def build(work, n, threads, variant):
    nb.set_num_threads(threads)
    flags = {"fastmath": True, "error_model": "numpy"}
    outer, helper = nb.njit(parallel=threads > 1, **flags), nb.njit(_nrt=False, **flags)
    dims, count = (2, 3) if work == "swe" else (3, 1)
    a, b = ([np.ones((n + 2,) * dims) for _ in range(count)] for _ in range(2))

    if work == "heat":
        tile = 32 if variant == "block" else n

        @helper
        def line(c, s, north, below, above, out):
            for i in range(n):
                out[i + 1] = (1 - 6 * R) * c[i + 1] + R * (
                    c[i] + c[i + 2] + s[i + 1] + north[i + 1] + below[i + 1] + above[i + 1]
                )
            out[0], out[n + 1] = out[n], out[1]  # while the row is in cache

        @outer
        def heat(u, v):
            for t in nb.prange(threads):
                for j0 in range(1, n + 1, tile):
                    for k in range(1 + t * n // threads, 1 + (t + 1) * n // threads):
                        for j in range(j0, min(j0 + tile, n + 1)):
                            line(
                                u[k, j], u[k, j - 1], u[k, j + 1], u[k - 1, j], u[k + 1, j], v[k, j]
                            )

        return halo_driver(a, b, lambda s, d: heat(s[0], d[0]), wrapped_axes=2)

    # One small loop per job: LLVM gives up vectorising loops that need many alias checks.
    @helper
    def cells(h, hu, hv, r, c):
        for i in range(n + 2):
            r[i] = 1 / h[i]
            c[i] = np.sqrt(G * h[i])

    @helper
    def faces(h0, m0, t0, r0, c0, h1, m1, t1, r1, c1, fh, fm, ft):
        for i in range(n + 1):
            u0, u1 = m0[i] * r0[i], m1[i] * r1[i]
            s = max(abs(u0) + c0[i], abs(u1) + c1[i])
            x = m0[i] + m1[i] - s * (h1[i] - h0[i])
            y = (
                m0[i] * u0
                + m1[i] * u1
                + 0.5 * G * (h0[i] * h0[i] + h1[i] * h1[i])
                - s * (m1[i] - m0[i])
            )
            z = t0[i] * u0 + t1[i] * u1 - s * (t1[i] - t0[i])
            fh[i], fm[i], ft[i] = x, y, z

    @helper
    def update(q, fx, south, north, out, second):
        if second:
            for i in range(n):
                d = fx[i + 1] - fx[i] + north[i + 1] - south[i + 1]
                out[i + 1] = 0.5 * (out[i + 1] + q[i + 1] - 0.5 * LAM * d)
        else:
            for i in range(n):
                out[i + 1] = q[i + 1] - 0.5 * LAM * (
                    fx[i + 1] - fx[i] + north[i + 1] - south[i + 1]
                )

    @nb.njit(**flags)
    def band(h, hu, hv, k, ku, kv, second, j0, j1):
        r, c, fx, fy = (
            np.empty((2, n + 2)),
            np.empty((2, n + 2)),
            np.empty((3, n + 2)),
            np.empty((2, 3, n + 2)),
        )
        cells(h[j0], hu[j0], hv[j0], r[j0 % 2], c[j0 % 2])
        for j in range(j0, j1 + 1):
            p, q = j % 2, 1 - j % 2
            cells(h[j + 1], hu[j + 1], hv[j + 1], r[q], c[q])
            faces(
                h[j],
                hv[j],
                hu[j],
                r[p],
                c[p],
                h[j + 1],
                hv[j + 1],
                hu[j + 1],
                r[q],
                c[q],
                fy[p, 0],
                fy[p, 2],
                fy[p, 1],
            )
            if j > j0:
                faces(
                    h[j],
                    hu[j],
                    hv[j],
                    r[p],
                    c[p],
                    h[j, 1:],
                    hu[j, 1:],
                    hv[j, 1:],
                    r[p, 1:],
                    c[p, 1:],
                    fx[0],
                    fx[1],
                    fx[2],
                )
                update(h[j], fx[0], fy[q, 0], fy[p, 0], k[j], second)
                update(hu[j], fx[1], fy[q, 1], fy[p, 1], ku[j], second)
                update(hv[j], fx[2], fy[q, 2], fy[p, 2], kv[j], second)

    @outer
    def rows(h, hu, hv, k, ku, kv, second):
        for t in nb.prange(threads):
            band(h, hu, hv, k, ku, kv, second, t * n // threads, (t + 1) * n // threads)

    @nb.njit(inline="always", **flags)
    def flux(h0, m0, t0, h1, m1, t1):
        u0, u1 = m0 / h0, m1 / h1
        s = max(abs(u0) + np.sqrt(G * h0), abs(u1) + np.sqrt(G * h1))
        return (
            m0 + m1 - s * (h1 - h0),
            m0 * u0 + m1 * u1 + 0.5 * G * (h0 * h0 + h1 * h1) - s * (m1 - m0),
            t0 * u0 + t1 * u1 - s * (t1 - t0),
        )

    @outer
    def fused(h, hu, hv, k, ku, kv, second):
        w = 0.5 if second else 0.0
        for jj in nb.prange(n):
            j = np.int64(jj) + 1
            for i in range(1, n + 1):
                x, y, z = h[j, i], hu[j, i], hv[j, i]
                e = flux(x, y, z, h[j, i + 1], hu[j, i + 1], hv[j, i + 1])
                o = flux(h[j, i - 1], hu[j, i - 1], hv[j, i - 1], x, y, z)
                u = flux(x, z, y, h[j + 1, i], hv[j + 1, i], hu[j + 1, i])
                d = flux(h[j - 1, i], hv[j - 1, i], hu[j - 1, i], x, z, y)
                k[j, i] = w * k[j, i] + (1 - w) * (x - 0.5 * LAM * (e[0] - o[0] + u[0] - d[0]))
                ku[j, i] = w * ku[j, i] + (1 - w) * (y - 0.5 * LAM * (e[1] - o[1] + u[2] - d[2]))
                kv[j, i] = w * kv[j, i] + (1 - w) * (z - 0.5 * LAM * (e[2] - o[2] + u[1] - d[1]))

    stage = rows if variant == "rows" else fused
    return halo_driver(a, b, lambda s, d: stage(*s, *d, False), lambda s, d: stage(*s, *d, True))
