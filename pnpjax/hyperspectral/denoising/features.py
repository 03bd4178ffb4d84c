"""Restoration of rare, narrow features, which a low-rank estimate leaves in its residual."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.hyperspectral.repair.spikes import estimate_robust_sigma

Values = Float[Array, "rows columns bands"]

_THRESHOLD = 5.0  # standard deviations
_QUANTILE, _QUANTILE_SIGMAS = 0.98, 2.054
_SAMPLE_COUNT = 4096
_MAX_OUTLIER_FRACTION = 0.01


@jax.jit
def restore_features(
    estimate: ArrayLike, y: ArrayLike, noise: NoiseModel, outliers: ArrayLike | None = None
) -> Values:
    """`estimate`, plus the Wiener estimate of the residual wherever that exceeds the noise.

    The residual's energy is tested in four windows: one value, three adjacent bands, 3×3 pixels
    of a band, and a whole spectrum. Each limit is extrapolated from the tile's own distribution of
    that energy, so it adapts to noise that is correlated or heavy-tailed. Where over 1% of the
    values were `outliers`, a narrow residual may be a missed one, so only broad ones are restored.

    Example:
        >>> y = np.random.default_rng(0).standard_normal((20, 20, 8), np.float32)
        >>> y[3, 4, 5] = 30
        >>> np.argwhere(restore_features(0 * y, y, NoiseModel(1.0)) > 20).tolist()
        [[3, 4, 5]]
    """
    residual = jnp.subtract(y, estimate)
    standard = residual / jnp.maximum(noise.compute_sigma(estimate), 0.2 * noise.sigma)
    energy = (standard / estimate_robust_sigma(standard)) ** 2
    windows = [
        energy,
        _average_three(energy, 2),
        _average_three(_average_three(energy, 0), 1),
        energy.mean(2, keepdims=True),
    ]
    indices = np.random.default_rng(0).integers(residual.shape, size=(_SAMPLE_COUNT, 3)).T
    samples = jnp.stack([window[*(indices % np.c_[list(window.shape)])] for window in windows])
    # The cube root of a chi-squared variable is close to normal (Wilson and Hilferty, 1931).
    median, high = jnp.cbrt(jnp.quantile(samples, jnp.array([0.5, _QUANTILE]), axis=1))
    limits = (median + _THRESHOLD / _QUANTILE_SIGMAS * (high - median)) ** 3
    if outliers is not None:
        is_dense = jnp.mean(jnp.not_equal(outliers, 0)) > _MAX_OUTLIER_FRACTION
        # One missed impulse can dominate a spectrum's energy, but not its clipped energy.
        is_broad = jnp.mean(jnp.minimum(energy, _THRESHOLD**2 / 4), 2, keepdims=True) > limits[-1]
        windows = [jnp.where(is_dense & ~is_broad, 1, window) for window in windows]
    significant = jnp.ones_like(energy)
    for window, limit in zip(windows, limits, strict=True):
        significant = jnp.maximum(significant, jnp.where(window > limit, window, 1))
    return jnp.asarray(estimate + (1 - 1 / significant) * residual)


def _average_three(values: Values, axis: int) -> Values:
    padded = jnp.pad(values, [(int(index == axis),) * 2 for index in range(3)], constant_values=1)
    length = values.shape[axis]
    return sum(jax.lax.slice_in_dim(padded, k, k + length, axis=axis) for k in range(3)) / 3  # pyright: ignore[reportReturnType]
