"""Blur and smoothers as explicit matrices, built with SciPy and no FFT."""

import numpy as np
from scipy import ndimage

SHAPE = (12, 15)


def build_matrix(function, shape=SHAPE):
    basis = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.stack([np.ravel(function(pixel)) for pixel in basis], axis=1)


def build_blur_matrix(psf, shape=SHAPE):
    return build_matrix(lambda x: ndimage.convolve(x, psf, mode="wrap"), shape)


def build_smoother_matrix(smoother, shape=SHAPE):
    functions = {
        "identity": lambda x: x,
        "gradient": lambda x: [np.roll(x, -1, axis) - x for axis in (0, 1)],
        "laplacian": lambda x: -ndimage.laplace(x, mode="wrap"),
    }
    return build_matrix(functions[smoother], shape)


def solve_tikhonov(H, C, y, lam):
    return np.linalg.solve(H.T @ H + lam * C.T @ C, H.T @ np.ravel(y))


def make_problem(seed=0, sigma=0.05):
    """Return y, an asymmetric PSF of even height, and the blur matrix, for a smooth image."""
    rng = np.random.default_rng(seed)
    psf = np.outer([1, 3, 4, 2], [1, 3, 2]) * rng.uniform(0.8, 1.2, (4, 3))
    psf /= psf.sum()
    x = 1 + 4 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 1, mode="wrap")
    H = build_blur_matrix(psf)
    return (H @ x.ravel()).reshape(SHAPE) + sigma * rng.normal(size=SHAPE), psf, H
