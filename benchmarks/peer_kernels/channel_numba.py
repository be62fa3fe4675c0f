"""shallow_water2d_channel with its default flow, which has no forcing, in Numba with fast-math.

Each slope and each flux is computed once, into rolling rows, by loops small enough for LLVM to
vectorise. `stages` sweeps the grid once for each stage of RK4. `wavefront` takes all four in one
sweep, each two rows behind the last, so that only the state goes to memory.
"""

import numba as nb
import numpy as np

VARIANTS = ("wavefront", "stages")
G, LENGTH = 9.80616, 6e6
F0 = 2 * 7.292e-5 * np.sin(np.pi / 4)
BETA = 2 * 7.292e-5 * np.cos(np.pi / 4) / 6.37122e6
FLAGS = {"fastmath": True, "error_model": "numpy"}
helper = nb.njit(_nrt=False, **FLAGS)  # or each view of a row is reference-counted


@helper
def limited(behind, here, ahead):
    """A cell's values at its lower and upper edges."""
    a, b = here - behind, ahead - here
    half = min(max(0.25 * (a + b), min(0.0, max(a, b))), max(0.0, min(a, b)))
    return here - half, here + half


@helper
def rusanov(h0, m0, t0, h1, m1, t1):
    """Twice the flux of depth, normal momentum and tangential momentum."""
    both = 1 / (h0 * h1)
    u0, u1 = m0 * h1 * both, m1 * h0 * both
    s = max(abs(u0) + np.sqrt(G * h0), abs(u1) + np.sqrt(G * h1))
    return (
        m0 + m1 - s * (h1 - h0),
        m0 * u0 + m1 * u1 + 0.5 * G * (h0 * h0 + h1 * h1) - s * (m1 - m0),
        t0 * u0 + t1 * u1 - s * (t1 - t0),
    )


@helper
def edges(behind, here, ahead, low, high, count):
    for i in range(count):
        low[i], high[i] = limited(behind[i], here[i], ahead[i])


@helper
def x_faces(h0, u0, v0, h1, u1, v1, fh, fu, fv, count):
    for i in range(count):
        fh[i], fu[i], fv[i] = rusanov(h0[i], u0[i], v0[i], h1[i], u1[i], v1[i])


@helper
def y_faces(ha, hb, hc, ua, ub, uc, va, vb, vc, h0, u0, v0, fh, fu, fv, count):
    """Between rows a and b. The upper edge of row a is replaced by that of row b."""
    for i in range(count):
        h1, h = limited(ha[i], hb[i], hc[i])
        u1, u = limited(ua[i], ub[i], uc[i])
        v1, v = limited(va[i], vb[i], vc[i])
        fh[i], fv[i], fu[i] = rusanov(h0[i], v0[i], u0[i], h1, v1, u1)
        h0[i], u0[i], v0[i] = h, u, v


@helper
def update(stage, q, fx, south, north, turn, other, total, out, dt, count):
    scale = 0.5 * count / LENGTH
    for i in range(count):
        k = scale * (fx[i] - fx[i + 1] + south[i] - north[i]) + turn * other[i]
        if stage == 0:
            total[i], out[i] = k, q[i] + dt / 2 * k
        elif stage == 3:
            out[i] = q[i] + dt / 6 * (total[i] + k)
        else:
            total[i], out[i] = total[i] + 2 * k, q[i] + dt / 2 * stage * k


@nb.njit(inline="always")
def row(rows, j):
    """Whole arrays and rings alike have two ghost rows, and two ghost cells at each end."""
    return rows[(j + 2) % len(rows)]


@helper
def close(rows, j, n):
    """Fill the ghosts that depend on row j."""
    new = row(rows, j)
    for m in range(3):
        new[m, 0], new[m, 1] = new[m, n], new[m, n + 1]
        new[m, n + 2], new[m, n + 3] = new[m, 2], new[m, 3]
    if j < 2 or j >= n - 2:
        ghost = row(rows, -1 - j if j < 2 else 2 * n - 1 - j)
        for m in range(3):
            for i in range(n + 4):
                ghost[m, i] = -new[m, i] if m == 2 else new[m, i]


@helper
def northward(source, j, upper, f, n):
    a, b, c = row(source, j), row(source, j + 1), row(source, j + 2)
    y_faces(
        a[0, 2:], b[0, 2:], c[0, 2:], a[1, 2:], b[1, 2:], c[1, 2:], a[2, 2:], b[2, 2:], c[2, 2:],
        upper[0], upper[1], upper[2], f[0], f[1], f[2], n,
    )  # fmt: skip


@helper
def advance_row(stage, j, first, q, source, out, total, work, dt, n):
    low, high, fx, own = work[0], work[1], work[2], work[3 + 3 * stage :]
    upper, south, north = own[2], own[(j - 1) % 2], own[j % 2]
    if first:
        a, b, c = row(source, j - 2), row(source, j - 1), row(source, j)
        for m in range(3):
            edges(a[m, 2:], b[m, 2:], c[m, 2:], low[m], upper[m], n)
        northward(source, j - 1, upper, south, n)
    northward(source, j, upper, north, n)
    here = row(source, j)
    for m in range(3):
        edges(here[m], here[m, 1:], here[m, 2:], low[m], high[m], n + 2)
    x_faces(
        high[0], high[1], high[2], low[0, 1:], low[1, 1:], low[2, 1:], fx[0], fx[1], fx[2], n + 1
    )
    f = F0 + BETA * LENGTH * ((j + 0.5) / n - 0.5)
    old, new, sums = row(q, j), row(out, j), row(total, j)
    for m, turn, other in ((0, 0.0, 0), (1, f, 2), (2, -f, 1)):
        update(
            stage, old[m, 2:], fx[m], south[m], north[m], turn, here[other, 2:], sums[m],
            new[m, 2:], dt, n,
        )  # fmt: skip
    close(out, j, n)


def wavefront(q, out, rings, totals, works, dt, n):
    bands = len(works)
    for band in nb.prange(bands):
        j0, j1 = np.int64(band) * n // bands, (np.int64(band) + 1) * n // bands
        for front in range(j0 - 6, j1 + 6):
            for stage in range(4):
                j, spare = front - 2 * stage, 6 - 2 * stage
                first = max(j0 - spare, 0)
                if first <= j < min(j1 + spare, n):
                    source = q if stage == 0 else rings[band, stage - 1]
                    to = out if stage == 3 else rings[band, stage]
                    total, work = totals[band], works[band]
                    advance_row(stage, j, j == first, q, source, to, total, work, dt, n)


def sweep(stage, q, source, out, total, works, dt, n):
    bands = len(works)
    for band in nb.prange(bands):
        j0, j1 = np.int64(band) * n // bands, (np.int64(band) + 1) * n // bands
        for j in range(j0, j1):
            advance_row(stage, j, j == j0, q, source, out, total, works[band], dt, n)


def build(shape, threads, variant, dt):
    n = shape[0]
    nb.set_num_threads(threads)
    outer = nb.njit(parallel=threads > 1, **FLAGS)(wavefront if variant == "wavefront" else sweep)

    def rows(*counts):
        """Each field's row is a whole number of cache lines."""
        size = (*counts, 3, (n + 11) // 8 * 8)
        raw = np.ones(np.prod(size) + 8)
        return raw[-(raw.ctypes.data // 8) % 8 :][: np.prod(size)].reshape(size)

    states, works = [rows(n + 4), rows(n + 4)], rows(threads, 15)
    if variant == "wavefront":
        rings, totals = rows(threads, 3, 6), rows(threads, 7)

        def step():
            outer(*states, rings, totals, works, dt, n)
            states.reverse()
    else:
        (q, a), b, total = states, rows(n + 4), rows(n + 4)

        def step():
            for stage, (source, out) in enumerate(((q, a), (a, b), (b, a), (a, q))):
                outer(stage, q, source, out, total, works, dt, n)

    def fetch():
        return [states[0][2:-2, m, 2 : n + 2] for m in range(3)]

    def load(fields):
        for place, field in zip(fetch(), fields, strict=True):
            place[...] = field
        for j in range(n):
            close(states[0], j, n)

    def run(steps):
        for _ in range(steps):
            step()

    return load, run, fetch
