"""Blurring and resizing over the last two axes, as products with matrices that NumPy makes.

XLA would compile several kernels to fill each matrix.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pnpjax._arrays import Shape, matmul

Planes = Float[Array, "*n h w"]
Resized = Float[Array, "*n rows columns"]
Weights = Float[np.ndarray, "*widths count side"]


def blur_gaussian(
    x: Planes,
    width: float | np.ndarray,
    shape: Shape = (),
    *,
    width_index: Int[Array, ""] | None = None,
) -> Resized:
    """Gaussian means at each pixel, or on a grid of `shape`. `width_index` selects a width."""

    def make_matrix(side: int, count: int) -> Array | Weights:
        matrices = make_gaussian_matrix(side, count, width)
        return matrices if width_index is None else jnp.asarray(matrices)[width_index]

    return _apply_matrices(make_matrix, x, shape or x.shape[-2:])


def upsample_lanczos(x: Planes) -> Resized:
    """Twice as many pixels a side, by Lanczos interpolation. Even indices hold `x` itself."""

    def make_matrix(side: int, count: int) -> Weights:
        d = np.arange(count)[:, None] / 2 - np.arange(side)
        return _normalize_rows(np.sinc(d) * np.sinc(d / 3) * (abs(d) < 3))

    return _apply_matrices(make_matrix, x, (2 * x.shape[-2], 2 * x.shape[-1]))


def upsample_linear(x: Planes, shape: Shape) -> Resized:
    """On a finer grid of this `shape`, by linear interpolation."""
    return _apply_matrices(
        lambda *sizes: _normalize_rows(np.maximum(1 - abs(_compute_distances(*sizes)), 0)), x, shape
    )


def make_gaussian_matrix(side: int, count: int, width: float | np.ndarray) -> Weights:
    """The weights of `count` evenly spaced Gaussian means of `side` values, for each width."""
    return _normalize_rows(
        np.exp(-((_compute_distances(side, count) / np.expand_dims(width, (-2, -1))) ** 2) / 2)
    )


def _apply_matrices(
    make_matrix: Callable[[int, int], Array | Weights], x: Planes, shape: Shape
) -> Resized:
    rows, columns = map(make_matrix, x.shape[-2:], shape, strict=True)
    return matmul(rows, matmul(x, columns.T))


def _compute_distances(side: int, count: int) -> Float[np.ndarray, "count side"]:
    return ((np.arange(count) + 0.5) * (side / count) - 0.5)[:, None] - np.arange(side)


def _normalize_rows(weights: Weights) -> Weights:
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
