"""A linear decoder, the noise level and the block grid, from block compressed measurements."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax.errors import InputError
from pnpjax.estimation import estimate_white_variance

_SPECTRAL_DECAY = 1.3  # a photograph's power falls as the squared frequency to this power


def fit_decoder(
    phi: Float[np.ndarray, "m n"], y: Float[np.ndarray, "blocks m c"], sigma: float | None
) -> tuple[np.ndarray, float]:
    """The Wiener matrix of a block, for a spectrum like a photograph's, and the noise."""
    from scipy.fft import dctn, idctn

    side = math.isqrt(phi.shape[1])
    power = (np.add.outer(np.arange(side) ** 2, np.arange(side) ** 2) + 0.1) ** -_SPECTRAL_DECAY
    spectra: Any = dctn(phi.reshape(-1, side, side), axes=(1, 2), norm="ortho")
    covariance = np.reshape(idctn(power * spectra, axes=(1, 2), norm="ortho"), phi.shape)  # pyright: ignore
    variances, basis = np.linalg.eigh(phi @ covariance.T)
    coefficients = basis.T @ y
    sigma = math.sqrt(estimate_white_variance(coefficients, variances)) if sigma is None else sigma
    strength = float(np.mean(coefficients**2) / variances.mean()) or 1.0
    damping = sigma**2 / strength + 1e-10 * variances[-1]
    return (covariance.T @ basis / (variances + damping)) @ basis.T, sigma


def find_block_grid(blocks: Float[np.ndarray, "blocks side side c"]) -> tuple[int, int]:
    """The rows and columns of blocks for which each block best continues the one above it."""
    count, bottoms, tops = len(blocks), blocks[:, -1], blocks[:, 0]
    widths = [width for width in range(1, count) if count % width == 0]
    jumps = [np.abs(bottoms[:-width] - tops[width:]).mean() for width in widths]
    unrelated = np.abs(bottoms - np.random.default_rng(0).permutation(tops)).mean()
    ranked = sorted([*jumps, unrelated])
    if not jumps or not min(jumps) < 0.8 * ranked[1]:
        raise InputError(f"cannot infer the grid of {count} blocks; pass shape=(H, W)")
    width = widths[int(np.argmin(jumps))]
    return count // width, width
