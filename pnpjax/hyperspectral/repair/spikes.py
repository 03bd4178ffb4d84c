"""Compiled tests of a tile for isolated spikes, in which one value contradicts its spectrum."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import matmul, pad_by_reflection
from pnpjax.denoisers.impulses import compute_median
from pnpjax.denoisers.noise_model import NoiseModel

Values = Float[Array, "rows columns bands"]
Levels = Float[Array, " bands"]

MIN_BANDS = 16  # with fewer, the other bands do not predict a value
HOT_THRESHOLD = 10.0  # standard deviations

_RIDGE = 1e-6  # times the number of bands: above the rounding error of a float32 Gram matrix
_SPECTRA_PER_BAND = 12
_COUNT_MARGIN = 4.0  # Poisson noise exceeds 5 standard deviations by about this many counts


class Regression(NamedTuple):
    """The regression of each band of a tile on all others.

    Attributes:
        standard: The tile less `mean`, over `scale`.
        mean: Each band's mean.
        scale: Each band's largest deviation from its mean.
        factor: The Cholesky factor of the regularized covariance of `standard`, from a sample.
        inverse: The inverse of `factor`.
        residual: Each value of `standard` less its prediction.
        sigma: The robust standard deviation of `residual` in each band.
        peak: The largest magnitude of `residual` in each band, over `sigma`. No spike is larger.
    """

    standard: Values
    mean: Levels
    scale: Levels
    factor: Float[Array, "bands bands"]
    inverse: Float[Array, "bands bands"]
    residual: Values
    sigma: Levels
    peak: Levels


@jax.jit
def regress_bands(tile: ArrayLike) -> Regression:
    """The `Regression` of a finite float32 tile."""
    mean, band_count = jnp.mean(tile, (0, 1)), jnp.shape(tile)[2]
    # Squares of the input's units could leave float32's range.
    scale = jnp.max(abs(tile - mean), (0, 1))
    standard = jnp.subtract(tile, mean) / jnp.where(scale > 0, scale, 1)
    spectra = standard.reshape(-1, band_count)
    sample = spectra[:: max(len(spectra) // (_SPECTRA_PER_BAND * band_count + 1000), 1) | 1]
    identity = np.eye(band_count, dtype=spectra.dtype)
    covariance = matmul(sample.T, sample) / len(sample)
    covariance += _RIDGE * band_count * identity * (covariance + 1 / len(spectra))
    factor = lax.linalg.cholesky(covariance, symmetrize_input=False)
    inverse = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    precision = matmul(inverse.T, inverse)
    residual = matmul(spectra, precision / jnp.sum(inverse**2, 0)).reshape(standard.shape)
    sigma = estimate_robust_sigma(residual)
    peak = abs(residual).max((0, 1)) / sigma
    return Regression(standard, mean, scale, factor, inverse, residual, sigma, peak)


def measure_spikes(regression: Regression, noise: NoiseModel | None = None) -> Values:
    """The height of each isolated spike in standard deviations, and 0 at other values.

    A spike departs from its spectrum and from its spatial neighbors by about the same amount, and
    no adjacent pixel or band shares it. Lines and features of two or more bands are not spikes.

    Args:
        regression: That of a tile with at least 16 bands.
        noise: If given, in the units of `regression.standard`. Its signal-dependent part raises
            the threshold at bright values.
    """
    tile, residual, sigma = regression.standard, regression.residual, regression.sigma
    jump = tile - filter_separable_median(tile)
    height, variance = abs(residual), sigma**2
    if noise is not None:
        step = jnp.min(abs(jump), (0, 1), where=jump != 0, initial=jnp.inf)  # 1 count, if quantized
        height -= _COUNT_MARGIN * jnp.maximum(noise.gain, jnp.minimum(step, 5 * sigma))
        variance += noise.gain * jnp.maximum(tile - residual - noise.dark_level, 0)
    size = jnp.minimum(height / jnp.sqrt(variance), abs(jump) / estimate_robust_sigma(jump))

    rows, columns, bands = tile.shape
    around = jnp.pad(residual, [(1, 1), (1, 1), (0, 0)])
    beside = jnp.pad(jump, [(0, 0), (0, 0), (1, 1)])
    neighbors = [around[i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
    neighbors[4:5] = beside[..., :bands], beside[..., 2:]
    largest = functools.reduce(jnp.maximum, (jnp.sign(residual) * other for other in neighbors))
    is_spike = (abs(jump - residual) < abs(jump) / 2) & (largest < abs(residual) / 3)
    return jnp.where(is_spike, size, 0)


def remove_hot_values(regression: Regression) -> Values:
    """`regression.standard`, with each spike above `HOT_THRESHOLD` replaced by its prediction."""
    if len(regression.peak) < MIN_BANDS or np.asarray(regression.peak).max() <= HOT_THRESHOLD:
        return regression.standard
    return _subtract_spikes(regression)


@jax.jit
def _subtract_spikes(regression: Regression) -> Values:
    is_hot = measure_spikes(regression) > HOT_THRESHOLD
    return regression.standard - is_hot * regression.residual


def estimate_robust_sigma(values: Values) -> Levels:
    """Each band's standard deviation about zero, from the trimmed mean magnitude of a sample."""
    sample = abs(values[:: 1 + values[..., 0].size // 4096]).reshape(-1, values.shape[2])

    def trim_outliers(_: int, sigma: Array) -> Array:
        is_kept = (sample <= 3 * sigma).astype(sample.dtype)
        return 1.27 * jnp.sum(is_kept * sample, 0) / is_kept.sum(0)

    sigma = lax.fori_loop(0, 4, trim_outliers, jnp.full(values.shape[2], jnp.inf, values.dtype))
    return jnp.maximum(sigma, 100 * jnp.finfo(values.dtype).eps)


@jax.jit
def filter_separable_median(cube: ArrayLike) -> Values:
    """The median of three adjacent values, along the columns and then along the rows."""
    result = pad_by_reflection(jnp.asarray(cube), [1, 1])
    for axis in (0, 1):
        length = result.shape[axis] - 2
        shifts = (lax.slice_in_dim(result, k, k + length, axis=axis) for k in range(3))
        result = compute_median(*shifts)
    return result
