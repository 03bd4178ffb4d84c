"""Rank filters of small neighborhoods, and the removal of salt-and-pepper noise.

The functions take NumPy or JAX arrays, and mirror their edges.
"""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from pnpjax._arrays import Scalar, get_namespace
from pnpjax._module import Module

Image = Float[Any, "h w *c"]

_IMPULSE_THRESHOLD = 4.5  # local medians of the deviation from the median filter


class ImpulseDenoiser(Module):
    """`denoiser` after `replace_impulses`."""

    denoiser: Callable[..., Any]

    def __call__(self, x: Float[Array, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return self.denoiser(eqx.filter_jit(replace_impulses)(x), sigma)


def replace_impulses(y: Image) -> Image:
    """`y` with its median at each value that `find_impulses` marks."""
    return get_namespace(y).where(find_impulses(y), filter_median(y), y)


def find_impulses(y: Image) -> Bool[Any, "h w *c"]:
    """The values that deviate from their median far more than their surroundings do."""
    deviation = abs(y - filter_median(y))
    level = typical = filter_median(deviation)
    for axis in (0, 1):
        level = functools.reduce(get_namespace(y).add, list_shifts(level, axis, 2)) / 5
    # Thin lines deviate from the median too, but each of their pixels has similar neighbors.
    similar_count = sum(
        (3 * abs(y - other) < deviation).astype("int8") for other in _list_neighbors(y)
    )
    threshold = _IMPULSE_THRESHOLD * level + typical.mean((0, 1))
    return (deviation > 3 * threshold) | ((deviation > threshold) & (similar_count < 2))


def filter_median(y: Image) -> Image:
    """The median of each 3×3 neighborhood.

    >>> filter_median(np.diag([0.0, 9, 0, 0])).max().item()
    0.0
    """
    column = list_shifts(y, 0, 1)
    return compute_median(
        _reduce_max(list_shifts(_reduce_min(column), 1, 1)),
        compute_median(*list_shifts(compute_median(*column), 1, 1)),
        _reduce_min(list_shifts(_reduce_max(column), 1, 1)),
    )


def compute_neighbor_bounds(y: Image) -> tuple[Image, Image]:
    """The minimum and the maximum of the eight neighbors of each pixel."""
    neighbors = _list_neighbors(y)
    return _reduce_min(neighbors), _reduce_max(neighbors)


def compute_local_range(y: Image, radius: int) -> Image:
    """The maximum minus the minimum of the square within `radius` of each pixel."""
    high = low = y
    for axis in (0, 1):
        high = _reduce_max(list_shifts(high, axis, radius))
        low = _reduce_min(list_shifts(low, axis, radius))
    return high - low


def list_shifts(y: Image, axis: int, radius: int) -> list[Any]:
    """`y` shifted by −`radius` to `radius` along `axis`."""
    padding = [(radius, radius) if index == axis else (0, 0) for index in range(y.ndim)]
    padded, leading = get_namespace(y).pad(y, padding, "reflect"), (np.s_[:],) * axis
    return [padded[*leading, k : k + y.shape[axis]] for k in range(2 * radius + 1)]


def _list_neighbors(y: Image) -> list[Any]:
    pixels = [pixel for row in list_shifts(y, 0, 1) for pixel in list_shifts(row, 1, 1)]
    return pixels[:4] + pixels[5:]


def compute_median(a: Image, b: Image, c: Image) -> Image:
    """The elementwise median of three arrays."""
    return _reduce_min([_reduce_max([c, _reduce_min([a, b])]), _reduce_max([a, b])])


def _reduce_min(arrays: list[Any]) -> Any:
    return functools.reduce(get_namespace(*arrays).minimum, arrays)


def _reduce_max(arrays: list[Any]) -> Any:
    return functools.reduce(get_namespace(*arrays).maximum, arrays)
