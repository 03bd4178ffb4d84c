"""Noise that adjacent bands share, as after spectral resampling or smoothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax.hyperspectral.band_noise import Levels, compute_noise_edge

Matrix = Float[np.ndarray, "bands bands"]

_ORDER = 6
_STEP_COUNT = 15
_MIN_CORRELATION = 0.05
_MIN_EXCESS_FRACTION = 0.1  # of the bands: components that independent noise leaves unexplained


def fit_band_covariance(
    covariance: Matrix,
    levels: Levels,
    pixel_count: float,
    count_noise_like: Callable[[np.ndarray], int],
) -> Matrix | None:
    """The noise covariance of a factor model whose noise is autoregressive along the bands.

    Regression between bands predicts shared noise, so it reports low `levels` and many weak
    components. This fits the model by expectation-maximization if those components have the spatial
    correlation of noise, and returns `None` unless the fit then explains most of them.

    Args:
        covariance: That of the spectra.
        levels: The noise levels under independence.
        pixel_count: The number of independent spectra behind `covariance`.
        count_noise_like: How many of the images along some axes have the correlation of noise.
    """
    band_count = len(levels)
    edge = compute_noise_edge(pixel_count, band_count)
    whitening: Any = np.diag(1 / np.maximum(levels, 1e-6))
    variances, axes = _decompose_whitened(covariance, whitening)
    rank = int(np.sum(variances > edge))
    min_excess = max(_MIN_EXCESS_FRACTION * band_count, 3)
    excess = count_noise_like(whitening.T @ axes[:, :rank]) if rank >= min_excess else 0
    if excess < min_excess:
        return None
    max_rank, fitted_rank, accepted = rank - excess // 2, rank - excess, None
    # Separate coefficients for each band converge from any start, but absorb weak signal
    # components. Shared ones do not, and are preferred if they explain the data too.
    for is_stationary in (False, True):
        for _ in range(_STEP_COUNT):
            # The expected noise has unit variance along the signal axes, and is the data elsewhere.
            factor = np.linalg.solve(whitening, axes)
            noise = factor * np.where(np.arange(band_count) < fitted_rank, 1, variances) @ factor.T
            whitening = _fit_autoregression(noise, is_stationary)
            variances, axes = _decompose_whitened(covariance, whitening)
            fitted_rank = min(int(np.sum(variances > edge)), max_rank)
        if np.sum(variances > edge) <= max_rank:
            accepted = np.linalg.inv(whitening.T @ whitening)
    if accepted is None:
        return None
    adjacent = np.diag(accepted, 1) / np.sqrt(np.diag(accepted)[1:] * np.diag(accepted)[:-1])
    return accepted if np.median(abs(adjacent)) > _MIN_CORRELATION else None


def _decompose_whitened(covariance: Matrix, whitening: Matrix) -> tuple[np.ndarray, Matrix]:
    variances, axes = np.linalg.eigh(whitening @ covariance @ whitening.T)
    return np.maximum(variances[::-1], 1e-9), axes[:, ::-1]


def _fit_autoregression(noise: Matrix, is_stationary: bool) -> Matrix:
    """The banded lower-triangular map from the bands to their innovations of unit variance."""
    count, levels = len(noise), np.sqrt(np.diag(noise))
    correlation = noise / np.outer(levels, levels)
    indices = np.arange(count - _ORDER)[:, None] + np.arange(_ORDER + 1)
    blocks = correlation[indices[:, :, None], indices[:, None, :]]
    blocks = blocks.mean(0, keepdims=True) if is_stationary else blocks
    factors = np.linalg.inv(np.linalg.cholesky(blocks + 1e-9 * np.eye(_ORDER + 1)))
    whitening = np.zeros((count, count))
    whitening[: _ORDER + 1, : _ORDER + 1] = factors[0]
    np.put_along_axis(whitening[_ORDER:], indices, factors[:, -1], 1)
    return whitening / levels
