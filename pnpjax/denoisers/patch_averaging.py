"""Aggregation of patch estimates that have a weight for each pixel, for K-SVD and PLOW."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from pnpjax._arrays import Shape, matmul
from pnpjax.denoisers.noise_units import Image
from pnpjax.linalg.cosines import build_dct_matrix
from pnpjax.linalg.patches import add_patches, take_patches

Plane = Float[Array, "h w"]
Rows = Float[Array, "patches pixels"]


def map_decorrelated_channels(denoise_plane: Callable[[Plane], Plane], image: Image) -> Image:
    """Apply `denoise_plane` to each coefficient of the orthonormal DCT across channels."""
    transform = jnp.asarray(build_dct_matrix(image.shape[2]), image.dtype)
    planes = lax.map(denoise_plane, jnp.moveaxis(matmul(image, transform.T), 2, 0))
    return matmul(jnp.moveaxis(planes, 0, 2), transform)


def extract_rows(image: Array, corners: Int[Array, "*batch 2"], side: int) -> Array:
    """Return the flattened `side`×`side` patch at each corner."""
    return take_patches(image, corners, (side, side)).reshape(*corners.shape[:-1], -1)


def sample_corners(shape: Shape, side: int, max_count: int) -> Int[Array, "count 2"]:
    """Return the corners of a fixed pseudo-random subset of the patches of an image."""
    positions = tuple(length - side + 1 for length in shape)
    total = positions[0] * positions[1]
    indices = np.random.default_rng(0).choice(total, min(max_count, total), replace=False)
    return jnp.asarray(np.stack(np.unravel_index(indices, positions), 1), jnp.int32)


def average_patches(
    estimate_batch: Callable[[PyTree], tuple[Int[Array, "patches 2"], Rows, Array]],
    batches: PyTree,
    like: Plane,
    side: int,
) -> Plane:
    """Average overlapping patches, one batch at a time. They must cover the image.

    `estimate_batch` maps one slice of `batches` to the corners, the flattened patches, and positive
    weights that broadcast to the patches.
    """

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def add_batch(sums: tuple[Plane, Plane], batch: PyTree) -> tuple[tuple[Plane, Plane], None]:
        corners, rows, weights = estimate_batch(batch)
        terms = weights * rows, jnp.broadcast_to(weights, rows.shape)
        total, weight = (
            add_patches(image, corners, term.reshape(-1, side, side))
            for image, term in zip(sums, terms, strict=True)
        )
        return (total, weight), None

    (total, weight), _ = lax.scan(add_batch, (jnp.zeros_like(like),) * 2, batches)
    return total / weight
