"""LLRT, NGMeet and LRTDTV in plain NumPy, with the settings of their authors' programs.

They are slow, and serve to measure what pnpjax's own settings change. Each takes a cube in [0, 1]
with white noise of one level `sigma`, between 10/255 and 30/255.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

ETA = 0.56


def soft_threshold(x, t):
    return np.sign(x) * np.maximum(abs(x) - t, 0)


def match_patches(guide, side, step, radius, count):
    patches = sliding_window_view(guide, (side, side))
    rows, columns = (sorted({*range(0, n, step), n - 1}) for n in patches.shape[:2])
    groups = []
    for i in rows:
        for j in columns:
            top, left = max(i - radius, 0), max(j - radius, 0)
            near = patches[top : i + radius + 1, left : j + radius + 1]
            distances = np.sum((near - patches[i, j]) ** 2, (2, 3))
            r, c = np.unravel_index(np.argsort(distances, None)[:count], distances.shape)
            groups.append([np.s_[a : a + side, b : b + side] for a, b in np.c_[top + r, left + c]])
    return groups


def run_nonlocal_step(x, noisy, groups, c, sigma, first_level=None):
    """The sum of the shrunk patches, how many cover each pixel, and the mean noise level."""
    total, cover, levels = np.zeros_like(x), np.zeros((*x.shape[:2], 1)), []
    for group in groups:
        left = abs(sigma**2 - np.mean((noisy[group[0]] - x[group[0]]) ** 2))
        levels.append(first_level or ETA * left**0.5)
        limit = 8 * c * len(group) ** 0.5 * levels[-1] ** 2
        matrix = np.stack([x[patch].ravel() for patch in group])
        mean = matrix.mean(0)
        matrix -= mean
        squares, u = np.linalg.eigh(matrix @ matrix.T)
        squares, u = squares[squares > limit], u[:, squares > limit]
        matrix = mean + (u * (1 + np.sqrt(1 - limit / squares)) / 2) @ (u.T @ matrix)
        for patch, row in zip(group, matrix, strict=True):
            total[patch] += row.reshape(x[patch].shape)
            cover[patch] += 1
    return total, cover, np.mean(levels)


def llrt(cube, sigma):
    y, sigma, bands = 255.0 * cube.astype(float), 255 * sigma, cube.shape[2]
    side, count, radius, step, c, lam, steps = (
        (7, 300, 30, 5, 10, 0.8, 5)
        if bands <= 50
        else (6, 400, 50, 5, 10, 20, 8)
        if bands <= 100
        else (5, 400, 50, 4, 15, 15, 8)
    )
    x, roughness = y, 2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(bands))
    for k in range(steps):
        if k % 2 == 0:
            count -= 10
            groups = match_patches(x.mean(2), side, step, radius, count)
        total, cover, level = run_nonlocal_step(x, y, groups, c * 2**0.5, sigma, k == 0 and sigma)
        copy, copy_dual, slopes, slope_dual = np.zeros((4, *y.shape))
        for a, b in np.outer(1.02 ** np.arange(20), [10, 1]):
            pull = b * slopes - slope_dual
            right = 0.05 * y + np.roll(pull, 1, 2) - pull + a * copy - copy_dual
            x = np.fft.irfft(np.fft.rfft(right) / (0.05 + a + b * roughness), bands)
            copy = (total + a * x + copy_dual) / (a + cover)
            copy_dual += a * (x - copy)
            differences = np.roll(x, -1, 2) - x
            slopes = soft_threshold(differences + slope_dual / b, lam * level**2 / (1.02 * b))
            slope_dual += b * (differences - slopes)
    return x / 255


def ngmeet(cube, sigma):
    y, bands, count = cube.astype(float), cube.shape[2], 150
    x, c = y, (5 if bands <= 100 else 8) * 2**0.5
    for k, rank in enumerate(range(6, 16, 2)):
        x = 0.9 * x + 0.1 * y
        basis = np.linalg.svd(x.reshape(-1, bands), full_matrices=False)[2][:rank].T
        if k % 2 == 0:
            count -= 10
            groups = match_patches((x @ basis).mean(2), 5, 4, 30, count)
        first_level = k == 0 and sigma * (rank / bands) ** 0.5
        total, cover, _ = run_nonlocal_step(x @ basis, y @ basis, groups, c, sigma, first_level)
        x = (total / cover) @ basis.T
    return x


def decompose_tucker(x, ranks, sweeps=2):
    def along(x, matrix, axis):
        return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)

    def leading(x, axis):
        unfolded = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
        return np.linalg.eigh(unfolded @ unfolded.T)[1][:, -ranks[axis] :]

    factors = [leading(x, axis) for axis in range(3)]
    for axis in sweeps * [0, 1, 2]:
        small = x
        for other in {0, 1, 2} - {axis}:
            small = along(small, factors[other].T, other)
        factors[axis] = leading(small, axis)
    for axis, factor in enumerate(factors):
        x = along(x, factor @ factor.T, axis)
    return x


def lrtdtv(cube, sigma):
    """The variant for Gaussian noise, whose dense term has the weight 1 / σ²."""
    y, axes = cube.astype(float), range(3)
    ranks = round(0.8 * y.shape[0]), round(0.8 * y.shape[1]), 10
    waves = np.ix_(*(2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(n)) for n in y.shape))
    z, (noise, m1, m2) = np.random.default_rng(0).random(y.shape), np.zeros((3, *y.shape))
    f, m3 = np.zeros((2, 3, *y.shape))
    for b in np.minimum(0.01 * 1.5 ** np.arange(50), 1e5):
        x = decompose_tucker((y - noise + z + (m1 - m2) / b) / 2, ranks)
        right = x + m2 / b + sum(np.roll(p, 1, k) - p for k, p in enumerate(f - m3 / b))
        z = np.fft.ifftn(np.fft.fftn(right) / (1 + sum(waves))).real
        differences = np.stack([np.roll(z, -1, k) - z for k in axes])
        f = soft_threshold(differences + m3 / b, 1 / b)
        noise = (b * (y - x) + m1) / (b + 2 / sigma**2)
        m1, m2, m3 = m1 + b * (y - x - noise), m2 + b * (x - z), m3 + b * (differences - f)
    return x
