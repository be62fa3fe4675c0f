"""warm_rain_column in Numba, with fast-math: each column takes all its steps while it is in cache.

The formulas are the library's. As one would by hand, it factors the diffusion matrix once, takes
the slope of saturation from its value, and works out no rate of rain where there is none.

cells    Newton's method finishes one cell before it starts the next.
levels   Each round of it goes through the column's unfinished cells, so that they overlap.
"""

import numba as nb
import numpy as np

VARIANTS = ("levels", "cells")

DT, K0 = 10.0, 10.0
RV, CPV, CVD, CL = 461.5, 1846.0, 717.0, 4218.0
CVV = CPV - RV
T0, E0 = 273.15, 610.78
L00 = 2.501e6 - (CPV - CL) * T0
EXPONENT = (CPV - CL) / RV
CHUNK = 64  # threads take turns along x, since some stretches have more rain than others

_FLAGS = {"fastmath": True, "error_model": "numpy"}
_inline = nb.njit(inline="always", **_FLAGS)
_helper = nb.njit(**_FLAGS)


def sounding(nz):
    """Pressure, density, thickness, and the factors of the diffusion matrix."""
    s = np.arange(2 * nz + 1) / (2 * nz)
    faces = 6000 * (s + 3 * s**2)[::2] / 4
    z, dz = (faces[1:] + faces[:-1]) / 2, np.diff(faces)
    temperature = 300 - 6.5e-3 * z
    p = 1e5 * (temperature / 300) ** (9.81 / (287 * 6.5e-3))
    rho = p / (287 * temperature)
    link = np.zeros(nz + 1)
    link[1:-1] = DT * (rho[1:] + rho[:-1]) / 2 * K0 * np.exp(-faces[1:-1] / 1000) / np.diff(z)
    below, above = -link[:-1] / (rho * dz), -link[1:] / (rho * dz)
    per_pivot, c = np.empty(nz), np.zeros(nz)
    for k in range(nz):
        per_pivot[k] = 1 / (1 - below[k] - above[k] - below[k] * c[k - 1])
        c[k] = above[k] * per_pivot[k]
    return p, rho, dz, below, per_pivot, c


@_inline
def saturation(t, rho):
    return E0 / (rho * RV * t) * (t / T0) ** EXPONENT * np.exp(L00 / RV * (1 / T0 - 1 / t))


@_inline
def heat_capacity(qv, liquid):
    return CVD * (1 - qv - liquid) + CVV * qv + CL * liquid


@_helper
def diffuse(qv, qc, below, per_pivot, c):
    v = w = 0.0
    for k in range(len(qv)):
        v, w = (qv[k] - below[k] * v) * per_pivot[k], (qc[k] - below[k] * w) * per_pivot[k]
        qv[k], qc[k] = v, w
    for k in range(len(qv) - 2, -1, -1):
        v, w = qv[k] - c[k] * v, qc[k] - c[k] * w
        qv[k], qc[k] = v, w


@_helper
def convert(t, qv, qc, qr, rho, p):
    for k in range(len(t)):
        v, cloud, rain = qv[k], qc[k], qr[k]
        e = t[k] * heat_capacity(v, cloud + rain) + v * L00
        rate, evaporated = 1e-3 * max(cloud - 1e-3, 0.0), 0.0
        if rain > 0:
            qs, r = saturation(t[k], rho[k]), rho[k] * rain * 1e-3
            rate += 2.2 * cloud * rain**0.875
            ventilation = 1.6 + 124.9 * r**0.2046
            resistance = 5.4e5 + 2.55e6 / (p[k] * 1e-2 * qs)
            drying = (1 - min(v / qs, 1.0)) * ventilation * r**0.525 / (rho[k] * 1e-3 * resistance)
            evaporated = min(DT * drying, rain, max(qs - v, 0.0))
        converted = min(DT * rate, cloud)
        v, cloud, rain = v + evaporated, cloud - converted, rain - evaporated + converted
        t[k], qv[k], qc[k], qr[k] = (e - v * L00) / heat_capacity(v, cloud + rain), v, cloud, rain


@_helper
def sediment(qr, rho, per_dz, per_mass, thinning, speed):
    left, fallen = DT, 0.0
    for _ in range(1000):
        fastest = 0.0
        for k in range(len(qr)):
            speed[k] = 36.34 * (rho[k] * qr[k] * 1e-3) ** 0.1364 * thinning[k] if qr[k] > 0 else 0.0
            fastest = max(fastest, speed[k] * per_dz[k])
        part, entering = left / max(1.0, left * fastest / 0.8), 0.0
        for k in range(len(qr) - 1, -1, -1):
            leaving = part * rho[k] * qr[k] * speed[k]
            qr[k] += (entering - leaving) * per_mass[k]
            entering = leaving
        left, fallen = left - part, fallen + entering
        if left <= 0:
            break
    return fallen


@_inline
def newton(t, e, water, rain, rho):
    qs = saturation(t, rho)
    slope = qs * ((EXPONENT - 1) + L00 / RV / t) / t
    capacity = heat_capacity(qs, water - qs + rain)
    return (t * capacity + qs * L00 - e) / (capacity + slope * (t * (CVV - CL) + L00))


@_inline
def settle(k, guess, e, t, qv, qc, qr, rho):
    water = qv[k] + qc[k]
    v = min(saturation(guess, rho[k]), water)
    t[k], qv[k], qc[k] = (e - v * L00) / heat_capacity(v, water - v + qr[k]), v, water - v


@_helper
def adjust_cells(t, qv, qc, qr, rho, energy, unfinished):
    for k in range(len(t)):
        guess = t[k]
        e = guess * heat_capacity(qv[k], qc[k] + qr[k]) + qv[k] * L00
        for _ in range(100):
            change = newton(guess, e, qv[k] + qc[k], qr[k], rho[k])
            guess -= change
            if abs(change) < 1e-6:
                break
        settle(k, guess, e, t, qv, qc, qr, rho)


@_helper
def adjust_levels(t, qv, qc, qr, rho, energy, unfinished):
    count = len(t)
    for k in range(count):
        energy[k], unfinished[k] = t[k] * heat_capacity(qv[k], qc[k] + qr[k]) + qv[k] * L00, k
    for _ in range(100):
        pending, count = count, 0
        for at in range(pending):
            k = unfinished[at]
            change = newton(t[k], energy[k], qv[k] + qc[k], qr[k], rho[k])
            t[k] -= change
            unfinished[count] = k
            count += abs(change) >= 1e-6
        if count == 0:
            break
    for k in range(len(t)):
        settle(k, t[k], energy[k], t, qv, qc, qr, rho)


def build(shape, threads, variant):
    nz, nx = shape
    nb.set_num_threads(threads)
    adjust = {"cells": adjust_cells, "levels": adjust_levels}[variant]
    profiles = sounding(nz)
    state, rain = np.empty((nx, 4, nz)), np.empty(nx)

    @_helper
    def share(thread, steps, state, rain, profiles):
        p, rho, dz, below, per_pivot, c = profiles
        per_dz, per_mass, thinning = 1 / dz, 1 / (rho * dz), np.sqrt(rho[0] / rho)
        scratch, unfinished = np.empty(nz), np.empty(nz, np.uint64)
        for first in range(thread * CHUNK, nx, threads * CHUNK):
            for i in range(first, min(first + CHUNK, nx)):
                t, qv, qc, qr = state[i, 0], state[i, 1], state[i, 2], state[i, 3]
                for _ in range(steps):
                    diffuse(qv, qc, below, per_pivot, c)
                    convert(t, qv, qc, qr, rho, p)
                    rain[i] += sediment(qr, rho, per_dz, per_mass, thinning, scratch)
                    adjust(t, qv, qc, qr, rho, scratch, unfinished)

    @nb.njit(parallel=threads > 1, **_FLAGS)
    def advance(steps, state, rain, profiles):
        for thread in nb.prange(threads):
            share(np.int64(thread), steps, state, rain, profiles)

    def load(fields):
        *levels, rain[:] = fields
        for number, field in enumerate(levels):
            state[:, number] = field.T

    def fetch():
        return [*(state[:, number].T.copy() for number in range(4)), rain.copy()]

    return load, lambda steps: advance(steps, state, rain, profiles), fetch
