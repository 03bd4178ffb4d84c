"""STAR-S one block at a time, with dense matrices, transcribed from its equations."""

import numpy as np
from scipy.fft import dctn, idctn


def soft_threshold(x, t):
    return np.sign(x) * np.maximum(abs(x) - t, 0)


def list_block_indices(rows, columns):
    def list_windows(n):
        mirrored = np.pad(np.arange(n), (3, 3 + -n % 3), "symmetric")
        return [mirrored[k : k + 9] for k in range(0, len(mirrored) - 8, 3)]

    return [np.ix_(r, c) for r in list_windows(rows) for c in list_windows(columns)]


def solve_star(y, a, lam, beta, gamma1, gamma2, mu, steps):
    g, blocks = y @ a, list_block_indices(*y.shape[:2])

    def encode_block(block):
        return dctn(block, axes=(0, 1), norm="ortho").reshape(81, 9)

    b = [encode_block(g[index]) for index in blocks]
    p = [np.zeros((81, 9)) for _ in blocks]
    for _ in range(steps):
        s = soft_threshold(y - g @ a.T, mu)
        total, count = np.zeros_like(g), np.zeros_like(g)
        for i, index in enumerate(blocks):
            low = b[i] - p[i] / beta
            u, values, vh = np.linalg.svd(low[1:], full_matrices=False)
            low[1:] = u * soft_threshold(values, lam * gamma2 / beta) @ vh
            p[i] = p[i] + beta * (low - b[i])
            f = (lam * encode_block(g[index]) + beta * low + p[i]) / (lam + beta)
            b[i] = soft_threshold(f, lam * gamma1 / (lam + beta))
            np.add.at(total, index, idctn(b[i].reshape(9, 9, 9), axes=(0, 1), norm="ortho"))
            np.add.at(count, index, 1)
        g = ((y - s) @ a + lam * total) / (1 + lam * count)
        u, _, vh = np.linalg.svd(np.einsum("hwb,hwc->bc", y - s, g), full_matrices=False)
        a = u @ vh
    return g @ a.T, s
