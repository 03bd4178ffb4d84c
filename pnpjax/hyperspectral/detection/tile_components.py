"""Principal components of one tile, in compiled single precision."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import matmul, safe_divide
from pnpjax.hyperspectral.components import MAX_COMPONENTS
from pnpjax.hyperspectral.detection.tubes import Mask
from pnpjax.hyperspectral.repair import spikes
from pnpjax.hyperspectral.scene import Scene, fill_invalid_pixels, reduce_to_float32
from pnpjax.linalg.tensor import Tensor

_RIDGE = 1e-6


class TileComponents(NamedTuple):
    """The leading components of a tile, and the RX distance in all others.

    Attributes:
        images: At unit variance, and zero beyond `rank`.
        deviations: Their standard deviations, relative to the first.
        remainder: The Mahalanobis distance in the components beyond `rank`.
        rank: The number of leading components.
    """

    images: Float[Array, "components rows columns"]
    deviations: Float[Array, " components"]
    remainder: Float[Array, "rows columns"]
    rank: Array


class StandardTile(NamedTuple):
    """A tile without hot values, its mask, and the fields of `spikes.Regression` that whiten it."""

    values: Tensor
    valid: Mask
    scale: Array
    factor: Array
    inverse: Array


def standardize_tile(part: Scene) -> StandardTile:
    """The argument of `compute_tile_components` for a part of a scene that has valid pixels."""
    fit = spikes.regress_bands(reduce_to_float32(fill_invalid_pixels(part.values(), part.valid))[0])
    valid = jax.device_put(part.valid)
    return StandardTile(spikes.remove_hot_values(fit), valid, fit.scale, fit.factor, fit.inverse)


@functools.partial(jax.jit, static_argnames="count")
def compute_tile_components(tile: StandardTile, count: int | None = None) -> TileComponents:
    """The first `count` components of a `tile`; by default, those above the noise.

    The variances of a real cube span ten orders of magnitude, so the spectra are whitened twice,
    which keeps the weak components accurate in float32.
    """
    *shape, band_count = tile.values.shape
    spectra = tile.values.reshape(-1, band_count)
    weights = tile.valid.ravel().astype(spectra.dtype)
    pixel_count = weights.sum()
    spectra -= matmul(weights, spectra) / pixel_count
    white = matmul(spectra * weights[:, None], tile.inverse.T)
    covariance = matmul(white.T, white) / pixel_count
    covariance += _RIDGE * band_count * np.eye(band_count, dtype=spectra.dtype)
    second = lax.linalg.cholesky(covariance, symmetrize_input=False)
    factor = safe_divide(tile.scale, tile.scale.max())[:, None] * matmul(tile.factor, second)
    _, deviations, rotation = lax.linalg.svd(factor)
    axes = lax.linalg.triangular_solve(second, rotation, lower=True)
    # With as many components as pixels, every pixel would be equally far from the mean.
    index = np.arange(band_count)
    axes = matmul(axes, tile.inverse).T * (index < pixel_count // 2)
    rank = _estimate_rank(deviations, pixel_count) if count is None else jnp.asarray(count)
    images, leading = matmul(spectra, axes), slice(count or MAX_COMPONENTS)
    remainder = jnp.sqrt(matmul(images**2, (index >= rank).astype(images.dtype))).reshape(shape)
    images = (images * (index < rank))[:, leading].T.reshape(-1, *shape)
    return TileComponents(images, safe_divide(deviations[leading], deviations[0]), remainder, rank)


def _estimate_rank(deviations: Array, pixel_count: Array) -> Array:
    """`Components.estimate_rank`, for descending standard deviations."""
    band_count = len(deviations)
    if band_count <= MAX_COMPONENTS:
        return jnp.asarray(band_count)
    median = deviations[jnp.minimum(band_count, pixel_count // 2).astype(int) // 2]
    edge = 1.05 * median * (1 + jnp.sqrt(band_count / pixel_count))
    return jnp.clip(jnp.sum(deviations > edge), 3, MAX_COMPONENTS)
