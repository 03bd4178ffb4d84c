"""Linear and morphological filters of a stack of score maps."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from pnpjax._arrays import matmul

Maps = Float[Array, "maps rows columns"]


def blur_gaussian(maps: Maps, sigma: float) -> Maps:
    """Convolve each map with a Gaussian that is renormalized at the edges."""

    def build_matrix(length: int) -> np.ndarray:
        distances = abs(np.arange(length) - np.arange(length)[:, None]) / sigma
        weights = np.exp(-0.5 * distances**2) * (distances <= 4)
        return (weights / weights.sum(1, keepdims=True)).astype(maps.dtype)

    rows, columns = map(build_matrix, maps.shape[1:])
    return matmul(matmul(rows, maps), columns.T)


def erode_and_dilate(maps: Maps, radii: Int[np.ndarray, "maps 2 2"]) -> Maps:
    """The minimum of each map over one window, then the maximum over another.

    `radii[k]` holds the half height and half width of the two windows of map k. Equal windows give
    a morphological opening, which removes each peak that cannot hold the window. All maps share
    one loop body, so that it compiles once.
    """
    width = int(radii.max())

    def dilate_negated(maps: Maps, radius: Array) -> tuple[Maps, None]:
        maps = -maps
        for axis in (1, 2):
            padding = [(width * (index == axis),) * 2 for index in range(3)]
            padded, length = jnp.pad(maps, padding, constant_values=-np.inf), maps.shape[axis]
            shifted = (
                jnp.where(
                    abs(k - width) <= radius[:, axis - 1, None, None],
                    lax.slice_in_dim(padded, k, k + length, axis=axis),
                    -np.inf,
                )
                for k in range(2 * width + 1)
            )
            maps = functools.reduce(jnp.maximum, shifted)
        return maps, None

    return lax.scan(dilate_negated, maps, jnp.swapaxes(radii, 0, 1))[0]
