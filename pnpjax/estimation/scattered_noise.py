"""White noise levels from scattered or transformed samples, on which no network can run.

The estimates are biased low, since mistaking texture for noise would smooth exact measurements.
Noise has equal power at middle and high frequencies, in every patch; texture does not.
"""

import math

import numpy as np
from jaxtyping import Float

Samples = Float[np.ndarray, "patches k c"]

_PATCH_PIXELS = 48
_PATCH_COUNT = 300
_MAX_RADIUS = 12
_QUANTILE = 0.1
_ROUGHNESS = 0.7  # the exponent of a texture's variogram


def estimate_white_variance(coefficients: Samples, variances: Float[np.ndarray, "... k"]) -> float:
    """The variance of white noise, from patches in a basis where a texture is uncorrelated.

    `variances` are a texture's in that basis, at any scale, and ratio along the last axis. What
    rises with them in the quietest patches is texture, and is taken off.

    >>> noise = 3 * np.random.default_rng(0).standard_normal((2000, 40, 1))
    >>> round(estimate_white_variance(noise, np.arange(1.0, 41)) ** 0.5)
    3
    """
    from scipy.special import gammaincinv

    count = coefficients.shape[1]
    if count < 4 or not coefficients.size:
        return 0.0
    fine, middle = slice(count * 2 // 5), slice(count * 3 // 5, count * 9 // 10)
    rows = coefficients[:, fine].reshape(-1, coefficients.shape[2])
    # Channels share their texture, so the weakest mixture of them holds the least.
    energies = (coefficients @ np.linalg.eigh(rows.T @ rows)[1][:, 0]) ** 2
    high, low = energies[:, fine].mean(axis=1), energies[:, middle].mean(axis=1)
    degrees_of_freedom = fine.stop
    level = (
        np.quantile(high, _QUANTILE)
        * degrees_of_freedom
        / (2 * gammaincinv(degrees_of_freedom / 2, _QUANTILE))
    )
    if not level > 0:
        return 0.0
    is_smooth = high + low <= np.quantile(high + low, 2 * _QUANTILE)
    ratio = low[is_smooth].sum() / max(high[is_smooth].sum(), np.finfo(float).tiny)
    texture_ratio = max(variances[..., middle].mean() / variances[..., fine].mean(), 1.1)
    return float(level * np.clip((texture_ratio - ratio) / (texture_ratio - 1), 0, 1))


def estimate_scattered_sigma(image: Float[np.ndarray, "h w c"]) -> float:
    """The standard deviation of white noise in an image in [0, 1], in which NaN marks gaps."""
    image = image[..., np.nanmax(image, (0, 1)) > np.nanmin(image, (0, 1))]
    values, offsets = _extract_patches(image)
    # Flat and clipped areas hide their noise.
    is_flat = np.mean(values == np.median(values, axis=1, keepdims=True), axis=1) > 0.75
    values, offsets = values[~is_flat.any(axis=1)], offsets[~is_flat.any(axis=1)]
    if not values.size:
        return 0.0
    values = values - values.mean(axis=1, keepdims=True)
    patterns, index = np.unique(offsets, axis=0, return_inverse=True)
    growth = np.abs(patterns[:, :, None] - patterns[:, None]) ** _ROUGHNESS
    centering = np.eye(_PATCH_PIXELS) - 1 / _PATCH_PIXELS
    variances, bases = np.linalg.eigh(-centering @ growth @ centering)
    coefficients = bases[index.ravel()].mT @ values
    return (
        estimate_white_variance(coefficients[:, 1:], variances[:, 1:]) ** 0.5
    )  # the first is the mean


def _extract_patches(image: Float[np.ndarray, "h w c"]) -> tuple[Samples, np.ndarray]:
    """The known pixels nearest to each point of a grid, and their offsets as complex numbers."""
    stride = max(math.isqrt(image.shape[0] * image.shape[1] // _PATCH_COUNT), 2)
    grid = np.mgrid[: image.shape[0] : stride, : image.shape[1] : stride].reshape(2, -1, 1)
    offsets = np.mgrid[-_MAX_RADIUS : _MAX_RADIUS + 1, -_MAX_RADIUS : _MAX_RADIUS + 1].reshape(
        2, -1
    )
    offsets = offsets[:, np.argsort(np.hypot(*offsets), kind="stable")]
    points = grid + offsets[:, None]
    inside = np.clip(points, 0, np.reshape(image.shape[:2], (2, 1, 1)) - 1)
    is_known = ~np.isnan(image[tuple(inside)]).any(axis=-1) & (inside == points).all(axis=0)
    is_full = is_known.sum(axis=1) >= _PATCH_PIXELS
    nearest = np.argsort(~is_known[is_full], axis=1, kind="stable")[:, :_PATCH_PIXELS]
    rows, columns = np.take_along_axis(inside[:, is_full], nearest[None], axis=2)
    return image[rows, columns].astype(float), (offsets[0] + 1j * offsets[1])[nearest]
