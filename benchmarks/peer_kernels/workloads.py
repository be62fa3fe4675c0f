"""What the peers share of shallow_water2d_flat (`swe`) and heat3d (`heat`)."""

G = 9.81
LAM = 0.05  # dt / dx
R = 0.1  # kappa dt / dx^2


def wrap(a, dims):
    """Fill one periodic ghost layer on the last `dims` axes (corners are not needed)."""
    for axis in range(a.ndim - dims, a.ndim):
        b = a.swapaxes(0, axis)
        b[0] = b[-2]
        b[-1] = b[1]


STAR = ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))


def symbolic_divergence(q, aux, maximum):
    """Twice the flux difference.  q[o] = (h, hu, hv) and aux[o] = (1/h, c) at offset o."""

    def side(o, k):
        (h, hu, hv), (r, c) = q[o], aux[o]
        un = q[o][k] * r
        f = [q[o][k], hu * un, hv * un]
        f[k] += 0.5 * G * h * h
        return f, abs(un) + c

    def face(a, b, k):
        (fa, sa), (fb, sb) = side(a, k), side(b, k)
        s = maximum(sa, sb)
        return [fa[m] + fb[m] - s * (q[b][m] - q[a][m]) for m in range(3)]

    c, w, e, s, n = STAR
    faces = face(c, e, 1), face(w, c, 1), face(c, n, 2), face(s, c, 2)
    return [fe - fw + fn - fs for fe, fw, fn, fs in zip(*faces, strict=False)]


def halo_driver(a, b, *sweeps, wrapped_axes=None):
    """Time loop over ghosted arrays. Each sweep takes a source and a destination.

    The leading ``wrapped_axes`` get their ghosts here; a sweep must fill those of the others.
    """
    dims = a[0].ndim
    inner = (slice(1, -1),) * dims

    def copies(fields):
        """The views are made once, since on a small grid that costs more than the copying."""
        turned = [f.swapaxes(0, axis) for f in fields for axis in range(wrapped_axes or dims)]
        return [pair for f in turned for pair in ((f[0], f[-2]), (f[-1], f[1]))]

    turns = [(a, copies(a)), (b, copies(b))]

    def load(fields):
        for place, field in zip(turns[0][0], fields, strict=True):
            place[inner] = field
            wrap(place, dims)

    def run(steps):
        for sweep in sweeps * steps:
            (source, ghosts), (destination, _) = turns
            for ghost, cells in ghosts:
                ghost[...] = cells
            sweep(source, destination)
            turns.reverse()

    return load, run, lambda: [f[inner] for f in turns[0][0]]
