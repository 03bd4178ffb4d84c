"""Restoration of the detail that an estimated noise level includes, in a nearly clean cube."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import matmul
from pnpjax.denoisers.noise_level import estimate_sigma
from pnpjax.hyperspectral.band_noise import Levels
from pnpjax.hyperspectral.subspace import Subspace

Values = Float[Array, "rows columns bands"]

_FULL_RANK_FRACTION, _FULL_RANK = 1 / 3, 11
# Ratios of the noise level to a band's standard deviation.
_CLEAN_BAND_RATIO, _CLEAN_SCENE_RATIO, _NOISY_BAND_RATIO = 0.015, 0.027, 0.25
_TEXTURE_WEIGHT = 0.16
_MIN_ODDS = 0.02


class DetailModel(NamedTuple):
    """For each band, the odds that what a method removes is detail rather than noise.

    An estimated noise level covers everything that no other band predicts. If a fraction d of that
    is detail, the error is least when d of the residual is restored. The odds d / (1 − d) are high
    only if the signal fills so many components that more are likely to lie below the noise. They
    then grow as the estimated noise gets fainter, and as it departs from white noise in space.

    Attributes:
        odds: The part that depends on the noise levels.
        texture_weight: The weight of the part that a tile's residual gives, or `None` for 0.
        precision: The inverse covariance of the whitened spectra.
    """

    odds: np.ndarray
    texture_weight: np.ndarray | None
    precision: np.ndarray

    @classmethod
    def from_subspace(cls, subspace: Subspace, variances: Levels) -> Self | None:
        """The model for bands of these `variances` over the noise's, or `None` if negligible."""
        rank, full_rank = subspace.rank(), _FULL_RANK_FRACTION * len(subspace.axes)
        typical = np.median(variances)
        saturation = 1 / (1 + (full_rank / rank) ** 8)
        odds = saturation * (_CLEAN_BAND_RATIO**2 * variances) ** 4
        # In a nearly clean scene, only the bands that are visibly noisy are denoised.
        cleanliness = np.minimum(_CLEAN_SCENE_RATIO**2 * typical, _NOISY_BAND_RATIO**2 * variances)
        odds += cleanliness**4 * (rank >= min(full_rank, _FULL_RANK))
        weight = saturation * _TEXTURE_WEIGHT * typical
        if max(weight / 10, odds.max()) < _MIN_ODDS:
            return None
        precision = subspace.axes / np.maximum(subspace.variances, 1e-3) @ subspace.axes.T
        texture_weight = None if weight / 10 < _MIN_ODDS else np.asarray(weight, np.float32)
        return cls(
            np.float32(np.minimum(odds, 1e9)), texture_weight, np.asarray(precision, np.float32)
        )


@jax.jit
def compute_detail_fractions(
    model: DetailModel, estimate: ArrayLike, white: ArrayLike
) -> Float[Array, " bands"]:
    """The fraction of each band's residual to restore. `white` is a tile with white noise."""
    odds = jnp.asarray(model.odds)
    if model.texture_weight is not None:
        residuals = jnp.stack([matmul(white, model.precision), jnp.subtract(white, estimate)])
        odds += model.texture_weight * jax.lax.map(_measure_texture, residuals).prod(0)
    return odds / (1 + odds)


def _measure_texture(bands: Values) -> Float[Array, " bands"]:
    """The variance that white noise does not explain, over that which it does."""
    variances = bands.var((0, 1)) + jnp.finfo(bands.dtype).tiny
    return 1 / jnp.clip(estimate_sigma(bands, per_channel=True) ** 2 / variances, 0.01, 1) - 1
